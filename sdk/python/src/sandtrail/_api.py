"""Sends requests, repeats those that can safely be repeated, and resumes streams."""

import random
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import httpx
from pydantic import ValidationError

from ._endpoint import Endpoint
from ._errors import APIConnectionError, APIError, NotFoundError, error_for
from ._models import Model, Problem
from ._request import Request
from ._transport import Transport

T = TypeVar("T")
M = TypeVar("M", bound=Model)

DEFAULT_RETRIES = 7
_FIRST_DELAY, _LONGEST_DELAY = 0.1, 5.0
_TEMPORARY_STATUSES = (408, 429, 502, 503, 504)


def may_have_run(error: APIError | APIConnectionError) -> bool:
    return error.may_have_run if isinstance(error, APIConnectionError) else error.status >= 500


@dataclass(frozen=True)
class API:
    endpoint: Endpoint
    transport: Transport
    retries: int

    def __post_init__(self) -> None:
        if self.retries < 0:
            raise ValueError("retries must be 0 or more")

    @asynccontextmanager
    async def open(self, request: Request) -> AsyncGenerator[AsyncIterator[bytes]]:
        """Makes one try, and gives the body of a successful answer."""
        try:
            with request.open_body() as file:
                async with self.transport.send(request.build(self.endpoint), file) as (response, chunks):
                    if not response.is_success:
                        raise _refusal(response, await _join(chunks))
                    yield chunks
        except httpx.TransportError as error:
            raise self.lost(request, repr(error), not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)) from error

    def lost(self, request: Request, cause: str, sent: bool = True) -> APIConnectionError:
        return APIConnectionError(
            f"{request.route.format_map(request.path)} got no whole answer from {self.endpoint.url} (set by {self.endpoint.source}): {cause}",
            sent,
        )

    async def once(self, request: Request) -> bytes:
        async with self.open(request) as chunks:
            return await _join(chunks)

    async def back_off(self, error: APIError | APIConnectionError, failures: int) -> None:
        """Waits before the next try, or raises the error if there should be none. `failures` counts the earlier ones."""
        if failures >= self.retries or (isinstance(error, APIError) and error.status not in _TEMPORARY_STATUSES):
            raise error
        delay = min(_FIRST_DELAY * 2 ** min(failures, 10), _LONGEST_DELAY) * random.uniform(0.75, 1.25)
        await self.transport.sleep(max(delay, error.retry_after if isinstance(error, APIError) else 0))

    async def retry(self, attempt: Callable[[bool], Awaitable[T]], repeatable: bool = True) -> T:
        """`attempt` is told whether an earlier try may have taken effect."""
        uncertain, failures = False, 0
        while True:
            try:
                return await attempt(uncertain)
            except (APIError, APIConnectionError) as error:
                uncertain = uncertain or may_have_run(error)
                if isinstance(error, APIConnectionError):
                    error.may_have_run = uncertain
                if uncertain and not repeatable:
                    error.add_note("It was not sent again, because it may have taken effect.")
                    raise
                await self.back_off(error, failures)
                failures += 1

    async def call(self, request: Request) -> bytes:
        return await self.retry(lambda _: self.once(request), request.repeatable)

    async def fetch(self, model: type[M], request: Request) -> M:
        return model.model_validate_json(await self.call(request))

    async def delete(self, request: Request, missing_code: str) -> None:
        """Does not report as missing what an earlier try may have deleted."""

        async def attempt(uncertain: bool) -> None:
            try:
                await self.once(request)
            except NotFoundError as error:
                if not uncertain or error.code != missing_code:
                    raise

        await self.retry(attempt)

    async def download(self, request: Request, to: Path) -> None:
        """Starts again after a cut. The local file is left alone if the request is refused."""

        async def attempt(_: bool) -> None:
            async with self.open(request) as chunks:
                with to.open("wb") as file:
                    async for chunk in chunks:
                        await self.transport.in_thread(partial(file.write, chunk))

        await self.retry(attempt)

    async def lines(self, resume: Callable[[], Request]) -> AsyncGenerator[bytes]:
        """Yields a stream's whole lines until the caller stops, and reconnects with `resume()` whenever it ends."""
        failures = 0
        while True:
            request = resume()
            try:
                async with self.open(request) as chunks:
                    partial_line: list[bytes] = []
                    async for chunk in chunks:
                        *ends, rest = chunk.split(b"\n")
                        for end in ends:
                            yield b"".join([*partial_line, end])
                            partial_line.clear()
                        partial_line.append(rest)
                        # A heartbeat, or a position that has moved, shows that this connection worked.
                        if chunk.strip() in (b"", b":") or resume() != request:
                            failures = 0
                raise self.lost(request, "the stream ended early")
            except (APIError, APIConnectionError) as error:
                await self.back_off(error, failures)
                failures += 1


async def _join(chunks: AsyncIterator[bytes]) -> bytes:
    return b"".join([chunk async for chunk in chunks])


def _refusal(response: httpx.Response, body: bytes) -> APIError:
    try:
        problem = Problem.model_validate_json(body)
    except ValidationError:
        detail = f"the answer is not Sandtrail's: {body[:200].decode(errors='replace')!r}"
        problem = Problem(title=response.reason_phrase, status=response.status_code, code="unexpected_answer", detail=detail)
    error = error_for(problem)
    if (seconds := response.headers.get("Retry-After", "")).isdecimal():
        error.retry_after = int(seconds)
    return error
