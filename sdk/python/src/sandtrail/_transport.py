"""The only code that differs between the sync and the async client.

All other logic is written once, as coroutines on a Transport. The methods of BlockingTransport block instead of
suspending, so `complete` can run such a coroutine in the caller's own thread, with no event loop.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import cache, partial
from typing import BinaryIO, Protocol, TypeVar

import httpx

T = TypeVar("T")
Exchange = tuple[httpx.Response, AsyncIterator[bytes]]
"""A response and its body, which has not been read."""

_CHUNK = 1 << 20
# Every wait holds a connection, so a limit could keep a cancellation from being sent.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20)
# An API on this machine is reached directly, whatever HTTP_PROXY says.
_NO_PROXY = {"all://127.0.0.1": None, "all://localhost": None}
_ssl_context = cache(httpx.create_ssl_context)


class Transport(Protocol):
    def send(self, request: httpx.Request, file: BinaryIO | None) -> AbstractAsyncContextManager[Exchange]:
        """Sends a request. If there is a file, it is streamed as the body."""

    async def sleep(self, seconds: float) -> None: ...

    async def in_thread(self, work: Callable[[], T]) -> T:
        """Runs blocking work without holding up an event loop."""

    async def uninterrupted(self, work: Awaitable[T]) -> T:
        """Lets work finish even if the caller's task is cancelled, and only then raises the cancellation."""

    async def close(self) -> None: ...


def _blocking_client() -> httpx.Client:
    return httpx.Client(limits=_LIMITS, mounts=_NO_PROXY, verify=_ssl_context())


def _with_body(request: httpx.Request, file: BinaryIO) -> httpx.Request:
    request.headers.pop("Content-Length", None)
    chunks = iter(partial(file.read, _CHUNK), b"")
    return httpx.Request(request.method, request.url, headers=request.headers, content=chunks, extensions=request.extensions)


def _upload(request: httpx.Request, file: BinaryIO) -> httpx.Response:
    with _blocking_client() as http:
        return http.send(_with_body(request, file))


class AsyncTransport:
    def __init__(self) -> None:
        self._http = httpx.AsyncClient(limits=_LIMITS, mounts=_NO_PROXY, verify=_ssl_context())

    @asynccontextmanager
    async def send(self, request: httpx.Request, file: BinaryIO | None) -> AsyncGenerator[Exchange]:
        if file:
            # asyncio discards an answer that comes before the body has been sent, as when the disk is full. After a
            # cancellation the caller closes the file, which ends the thread.
            response = await asyncio.to_thread(_upload, request, file)
        else:
            response = await self._http.send(request, stream=True)
        try:
            yield response, response.aiter_bytes()
        finally:
            if not response.is_closed:
                await response.aclose()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.to_thread(work)

    async def uninterrupted(self, work: Awaitable[T]) -> T:
        task = asyncio.ensure_future(work)
        try:
            return await asyncio.shield(task)
        finally:
            while not task.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([task])

    async def close(self) -> None:
        await self._http.aclose()


class BlockingTransport:
    def __init__(self) -> None:
        self._http = _blocking_client()

    @asynccontextmanager
    async def send(self, request: httpx.Request, file: BinaryIO | None) -> AsyncGenerator[Exchange]:
        response = self._http.send(_with_body(request, file) if file else request, stream=True)
        try:
            yield response, _BlockingChunks(response.iter_bytes())
        finally:
            response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    async def in_thread(self, work: Callable[[], T]) -> T:
        return work()

    async def uninterrupted(self, work: Awaitable[T]) -> T:
        return await work

    async def close(self) -> None:
        self._http.close()


class _BlockingChunks(AsyncIterator[bytes]):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks

    async def __anext__(self) -> bytes:
        for chunk in self._chunks:
            return chunk
        raise StopAsyncIteration


def complete(work: Coroutine[None, None, T]) -> T:
    """Runs a coroutine whose transport is a BlockingTransport."""
    try:
        work.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    work.close()
    raise RuntimeError("a blocking call tried to suspend")
