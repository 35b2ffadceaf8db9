#!/usr/bin/env python3
"""Submit a batch over HTTP, follow each job's output, and collect the files that the jobs made.

    . ~/.local/state/sandtrail/dev/env    # or set SANDTRAIL_API_URL and SANDTRAIL_API_KEY
    python3 examples/pipeline.py results/

It needs only the standard library. Restart the API while it runs, and it goes on where it was.
"""

import base64
import http.client
import json
import os
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
import uuid
from pathlib import Path

PROGRAM = """
import sys, time
low, high = int(sys.argv[1]), int(sys.argv[2])
primes = []
for start in range(low, high, 250):
    primes += [n for n in range(max(start, 2), start + 250) if all(n % d for d in range(2, int(n**0.5) + 1))]
    print(f"{len(primes)} primes from {low} to {start + 250}")
    time.sleep(0.2)
open(f"primes-{low}.txt", "w").write("".join(f"{p}\\n" for p in primes))
"""


def request(path, body=None, headers=None):
    headers = {"Authorization": f"Bearer {os.environ['SANDTRAIL_API_KEY']}", **(headers or {})}
    # The API sends a heartbeat every few seconds, so a longer silence is a lost connection.
    return urllib.request.urlopen(urllib.request.Request(os.environ["SANDTRAIL_API_URL"] + path, body, headers), timeout=30)


def persist(attempt):
    """Call attempt until it succeeds, through lost connections and an API that is busy or away."""
    for pause in (0.2, 0.5, 1, 2, 4, 8, 15, 30):
        try:
            return attempt()
        except urllib.error.HTTPError as refusal:
            if refusal.code < 500 and refusal.code != 429:
                sys.exit(f"refused: {refusal.read().decode()}")
            print(f"the API answered {refusal.code}; trying again", file=sys.stderr)
        except (OSError, http.client.HTTPException) as error:
            print(f"lost the connection ({error}); resuming", file=sys.stderr)
        time.sleep(pause)
    sys.exit("the API stays out of reach")


def fetch(path, body=None):
    def attempt():
        with request(path, body) as response:
            return response.read()

    return persist(attempt)


def events(response):
    """Yield the fields of each server-sent event. One that was cut short has no blank line, and is dropped."""
    fields = {}
    for line in response:
        if line == b"\n":
            yield fields
            fields = {}
        else:
            name, _, value = line.decode().rstrip("\n").partition(": ")
            fields[name] = value


def follow(job):
    """Print a job's output, each byte once, and return its status."""
    last = "0"

    def attempt():
        nonlocal last
        with request(f"/v1/jobs/{job}/events", headers={"Last-Event-ID": last}) as response:
            for event in events(response):
                if event.get("event") == "end":
                    return json.loads(event["data"])["status"]
                if event.get("event") == "output":
                    sys.stdout.buffer.write(base64.b64decode(json.loads(event["data"])["data_base64"]))
                    sys.stdout.buffer.flush()
                    last = event["id"]
        raise ConnectionError("the stream stopped before the job's end")

    return persist(attempt)


def collect(job, folder):
    for file in json.loads(fetch(f"/v1/jobs/{job}/files"))["files"]:
        if file["role"] == "output":
            # The job chose the path, so only its last part is used.
            (folder / Path(file["path"]).name).write_bytes(fetch(f"/v1/jobs/{job}/files/{urllib.parse.quote(file['path'])}"))


def main():
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "results")
    folder.mkdir(parents=True, exist_ok=True)
    run = uuid.uuid4()
    # With keys, sending the batch again after a lost answer runs nothing twice.
    jobs = [
        {"runtime": "python", "code": PROGRAM, "args": [str(low), str(low + 1000)], "outputs": ["primes-*.txt"], "key": f"{run}/{low}"}
        for low in range(0, 3000, 1000)
    ]
    batch = json.loads(fetch("/v1/batches", "\n".join(map(json.dumps, jobs)).encode()))
    for job in batch["jobs"]:
        if (status := follow(job)) != "succeeded":
            sys.exit(f"job {job} ended as {status}")
        collect(job, folder)
    print(f"batch {batch['id']} is done, and its files are in {folder}", file=sys.stderr)


if __name__ == "__main__":
    main()
