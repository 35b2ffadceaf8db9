"""Handles on a job and on a batch that have been submitted."""

import os
import time
from base64 import b64encode
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path
from typing import Literal

import httpx

from ._api import API
from ._errors import APIConnectionError
from ._inputs import Signal
from ._models import BatchProgress, Event, JobIDs, Result
from ._request import Request, to_json

# A wait has no heartbeat, so it is renewed before a proxy would take it for idle.
_WAIT_INTERVAL = 25.0
_MAX_INPUT = 1 << 20


class AsyncJob:
    """A job or a process."""

    def __init__(self, api: API, id: str) -> None:
        self._api, self.id = api, id

    async def result(self) -> Result:
        """Returns the job's state now."""
        return await self._api.fetch(Result, Request("GET /v1/jobs/{id}", {"id": self.id}))

    async def wait(self, timeout: float | None = None) -> Result:
        """Returns the result when the job ends. After `timeout` seconds it raises TimeoutError, and the job continues."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)

        async def attempt(_: bool) -> bytes | None:
            interval = min(_WAIT_INTERVAL, max(deadline - time.monotonic(), 0.001))
            try:
                return await self._api.once(Request("GET /v1/jobs/{id}", {"id": self.id}, {"wait": True}, timeout=interval))
            except APIConnectionError as error:
                if isinstance(error.__cause__, httpx.ReadTimeout | httpx.WriteTimeout):
                    return None
                raise

        while time.monotonic() < deadline:
            if answer := await self._api.retry(attempt):
                return Result.model_validate_json(answer)
        if (result := await self.result()).status in ("queued", "running"):
            raise TimeoutError(f"job {self.id} is still {result.status} after {timeout} seconds")
        return result

    async def follow(self, after: int = 0) -> AsyncGenerator[Event]:
        """Yields each event whose `seq` is above `after` exactly once, until the job ends, and resumes a broken stream."""
        kind = b""
        async with aclosing(self._api.lines(lambda: Request("GET /v1/jobs/{id}/events", {"id": self.id}, {"after": after}))) as lines:
            async for line in lines:
                name, _, value = line.partition(b": ")
                if name == b"event":
                    kind = value
                elif name == b"data" and kind == b"end":
                    return
                elif name == b"data" and kind == b"output":
                    event = Event.model_validate_json(value)
                    after = event.seq
                    yield event

    async def cancel(self) -> None:
        """Cancels the job for good, unless it has ended. `wait` returns once it has been killed."""
        await self._api.call(Request("POST /v1/jobs/{id}/cancel", {"id": self.id}))

    async def output(self, stream: Literal["stdout", "stderr"] = "stdout") -> bytes:
        """Returns all that the job has written to a stream so far, which a result cuts at 1 MiB."""
        return await self._api.call(Request("GET /v1/jobs/{id}/output", {"id": self.id}, {"stream": stream}))

    async def read(self, path: str) -> bytes:
        """Returns an output file."""
        return await self._api.call(Request("GET /v1/jobs/{id}/files/{path}", {"id": self.id, "path": path}))

    async def download(self, path: str, to: str | os.PathLike[str]) -> None:
        """Streams an output file into a local one."""
        await self._api.download(Request("GET /v1/jobs/{id}/files/{path}", {"id": self.id, "path": path}), Path(to))

    async def send(self, data: str | bytes) -> None:
        """Writes to a process's standard input."""
        data = data.encode() if isinstance(data, str) else data
        for start in range(0, len(data), _MAX_INPUT):
            await self._input(data_base64=b64encode(data[start : start + _MAX_INPUT]).decode())

    async def close_stdin(self) -> None:
        """Ends a process's standard input. To a terminal it sends Ctrl-D."""
        await self._input(close=True)

    async def signal(self, signal: Signal) -> None:
        """Signals a process and its process group."""
        await self._input(signal=signal)

    async def resize(self, rows: int, columns: int) -> None:
        """Changes the size of a process's terminal."""
        await self._input(resize={"rows": rows, "columns": columns})

    async def _input(self, **fields: object) -> None:
        await self._api.call(Request("POST /v1/jobs/{id}/input", {"id": self.id}, body=to_json(fields), timeout=None, repeatable=False))


class AsyncBatch:
    """Jobs that were submitted together."""

    def __init__(self, api: API, id: str) -> None:
        self._api, self.id = api, id

    async def progress(self) -> BatchProgress:
        """Counts the jobs by status and verdict."""
        return await self._api.fetch(BatchProgress, Request("GET /v1/batches/{id}", {"id": self.id}))

    async def results(self, skip: int = 0) -> AsyncGenerator[Result]:
        """Yields each result when its job ends, in the order of submission, and resumes a broken stream."""
        total = (await self.progress()).total
        if skip >= total:
            return
        stream = self._api.lines(lambda: Request("GET /v1/batches/{id}/results", {"id": self.id}, {"wait": True, "skip": skip}))
        async with aclosing(stream) as lines:
            async for line in lines:
                yield Result.model_validate_json(line)
                if (skip := skip + 1) == total:
                    return

    async def cancel(self) -> list[str]:
        """Cancels the jobs that have not ended, and returns their ids."""
        return (await self._api.fetch(JobIDs, Request("POST /v1/batches/{id}/cancel", {"id": self.id}))).ids
