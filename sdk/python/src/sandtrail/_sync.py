"""The sync client. Each class wraps its async counterpart on a blocking transport, and takes its signatures from it."""

from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from functools import wraps
from typing import Concatenate, Generic, ParamSpec, Self, TypeVar

from ._api import DEFAULT_RETRIES
from ._client import AsyncClient
from ._jobs import AsyncBatch, AsyncJob
from ._transport import BlockingTransport, complete
from ._workspace import AsyncWorkspace

A = TypeVar("A")
T = TypeVar("T")
W = TypeVar("W")
P = ParamSpec("P")


class _Wrapper(Generic[A]):
    def __init__(self, inner: A) -> None:
        self._inner = inner


def _blocking(method: Callable[Concatenate[A, P], Coroutine[None, None, T]]) -> Callable[Concatenate[_Wrapper[A], P], T]:
    return _wrapping(method, lambda result: result)


def _wrapping(
    method: Callable[Concatenate[A, P], Coroutine[None, None, T]], wrap: Callable[[T], W]
) -> Callable[Concatenate[_Wrapper[A], P], W]:
    @wraps(method)
    def call(self: _Wrapper[A], /, *args: P.args, **kwargs: P.kwargs) -> W:
        return wrap(complete(method(self._inner, *args, **kwargs)))

    return call


def _iterating(method: Callable[Concatenate[A, P], AsyncGenerator[T]]) -> Callable[Concatenate[_Wrapper[A], P], Generator[T]]:
    @wraps(method)
    def call(self: _Wrapper[A], /, *args: P.args, **kwargs: P.kwargs) -> Generator[T]:
        return _iterate(method(self._inner, *args, **kwargs))

    return call


def _iterate(items: AsyncGenerator[T]) -> Generator[T]:
    try:
        while True:
            yield complete(items.asend(None))
    except StopAsyncIteration:
        return
    finally:
        complete(items.aclose())


class Job(_Wrapper[AsyncJob]):
    """A job or a process."""

    @property
    def id(self) -> str:
        return self._inner.id

    result = _blocking(AsyncJob.result)
    wait = _blocking(AsyncJob.wait)
    follow = _iterating(AsyncJob.follow)
    cancel = _blocking(AsyncJob.cancel)
    output = _blocking(AsyncJob.output)
    read = _blocking(AsyncJob.read)
    download = _blocking(AsyncJob.download)
    send = _blocking(AsyncJob.send)
    close_stdin = _blocking(AsyncJob.close_stdin)
    signal = _blocking(AsyncJob.signal)
    resize = _blocking(AsyncJob.resize)


class Batch(_Wrapper[AsyncBatch]):
    """Jobs that were submitted together."""

    @property
    def id(self) -> str:
        return self._inner.id

    progress = _blocking(AsyncBatch.progress)
    results = _iterating(AsyncBatch.results)
    cancel = _blocking(AsyncBatch.cancel)


def _workspace(inner: AsyncWorkspace) -> "Workspace":
    return Workspace(inner)


class Workspace(_Wrapper[AsyncWorkspace]):
    """A box whose files and processes last between jobs. Leaving its `with` block closes it.

    A path is relative to /sandbox, or starts with /sandbox or /tmp.
    """

    @property
    def name(self) -> str:
        return self._inner.name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        complete(self._inner.__aexit__())

    run = _blocking(AsyncWorkspace.run)
    submit = _wrapping(AsyncWorkspace.submit, Job)
    start = _wrapping(AsyncWorkspace.start, Job)
    run_cell = _blocking(AsyncWorkspace.run_cell)
    info = _blocking(AsyncWorkspace.info)
    jobs = _blocking(AsyncWorkspace.jobs)
    read = _blocking(AsyncWorkspace.read)
    download = _blocking(AsyncWorkspace.download)
    write = _blocking(AsyncWorkspace.write)
    remove = _blocking(AsyncWorkspace.remove)
    move = _blocking(AsyncWorkspace.move)
    stat = _blocking(AsyncWorkspace.stat)
    list_folder = _blocking(AsyncWorkspace.list_folder)
    make_folder = _blocking(AsyncWorkspace.make_folder)
    upload_archive = _blocking(AsyncWorkspace.upload_archive)
    download_archive = _blocking(AsyncWorkspace.download_archive)
    preview = _blocking(AsyncWorkspace.preview)
    revoke_previews = _blocking(AsyncWorkspace.revoke_previews)
    snapshot = _blocking(AsyncWorkspace.snapshot)
    fork = _wrapping(AsyncWorkspace.fork, _workspace)
    pause = _blocking(AsyncWorkspace.pause)
    close = _blocking(AsyncWorkspace.close)


class _BlockingClient(AsyncClient):
    _transport = BlockingTransport


class Client(_Wrapper[AsyncClient]):
    """A client whose calls block. Threads can share it.

    Without arguments it uses SANDTRAIL_API_URL and SANDTRAIL_API_KEY, or else the running `worker dev`. `retries` is
    how often a request is sent again after a temporary failure.
    """

    def __init__(self, url: str | None = None, api_key: str | None = None, *, retries: int = DEFAULT_RETRIES) -> None:
        super().__init__(_BlockingClient(url, api_key, retries=retries))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def job(self, id: str) -> Job:
        """Returns a handle on an earlier job."""
        return Job(self._inner.job(id))

    def batch(self, id: str) -> Batch:
        """Returns a handle on an earlier batch."""
        return Batch(self._inner.batch(id))

    def workspace(self, name: str) -> Workspace:
        """Returns a handle on an earlier workspace."""
        return Workspace(self._inner.workspace(name))

    close = _blocking(AsyncClient.close)
    run = _blocking(AsyncClient.run)
    submit = _wrapping(AsyncClient.submit, Job)
    submit_batch = _wrapping(AsyncClient.submit_batch, Batch)
    run_batch = _blocking(AsyncClient.run_batch)
    jobs = _iterating(AsyncClient.jobs)
    upload = _blocking(AsyncClient.upload)
    create_workspace = _wrapping(AsyncClient.create_workspace, Workspace)
    workspaces = _blocking(AsyncClient.workspaces)
    snapshots = _blocking(AsyncClient.snapshots)
    delete_snapshot = _blocking(AsyncClient.delete_snapshot)
    runtimes = _blocking(AsyncClient.runtimes)
    webhook_secret = _blocking(AsyncClient.webhook_secret)
    webhook_delivery = _blocking(AsyncClient.webhook_delivery)
    resend_webhook = _blocking(AsyncClient.resend_webhook)
