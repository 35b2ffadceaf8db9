"""Prints the median milliseconds of a command through our own API, and then through E2B's SDK, in one sandbox."""

import os
import statistics
import time
from collections.abc import Callable

import httpx
from e2b import Sandbox

ROUNDS = 300

with (
    Sandbox.create("bash", timeout=600) as sandbox,
    httpx.Client(base_url=os.environ["SANDTRAIL_API_URL"], headers={"Authorization": f"Bearer {os.environ['SANDTRAIL_API_KEY']}"}) as api,
):

    def through_our_api() -> str:
        return str(api.post("/v1/jobs?wait=true", json={"workspace": sandbox.sandbox_id, "cmd": "echo hello"}).json()["stdout"])

    def through_e2b() -> str:
        return str(sandbox.commands.run("echo hello").stdout)

    # The two take turns, so that changes in the machine's load affect both alike.
    times: dict[Callable[[], str], list[float]] = {through_our_api: [], through_e2b: []}
    for _ in range(ROUNDS):
        for run, taken in times.items():
            began = time.perf_counter()
            assert run() == "hello\n"
            taken.append(time.perf_counter() - began)
    print(*(1000 * statistics.median(taken) for taken in times.values()))
