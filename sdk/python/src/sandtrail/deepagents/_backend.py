"""Adapts a workspace to deepagents' interface for sandboxes."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Literal, TypeVar

from deepagents.backends.protocol import (
    EditResult,
    ExecuteResponse,
    FileDownloadResponse,
    FileUploadResponse,
    GlobResult,
    GrepResult,
    ReadResult,
    WriteResult,
)
from deepagents.backends.sandbox import BaseSandbox

from .._sync import Workspace
from .._transport import AsyncTransport, BlockingTransport, Transport, complete
from .._workspace import AsyncWorkspace
from ._conformance import refuse_overwrite, relative_with_folders
from ._tools import download, execute, relocate, upload

T = TypeVar("T")


def _explained(result: WriteResult) -> WriteResult:
    if result.error and result.error.endswith("invalid_path"):
        return WriteResult(error=f"{result.error}. Give an absolute path under /sandbox or /tmp.")
    return result


class SandtrailBackend(BaseSandbox):
    """Gives an agent its file tools and its shell inside a workspace, whose image must have `python3`.

    `timeout` is how many seconds a command may run, unless the call gives its own. Cancelling a call kills its command.
    The backend does not close the workspace.

    `contract` chooses between two that disagree. Under that of "langchain-tests", `write` refuses a file that exists,
    and `glob` gives files and folders relative to the folder that it searches. Under that of "deepagents", `write`
    replaces the file, and `glob` gives the absolute paths of files.
    """

    def __init__(
        self,
        workspace: Workspace | AsyncWorkspace,
        *,
        timeout: int = 120,
        contract: Literal["langchain-tests", "deepagents"] = "langchain-tests",
    ) -> None:
        if not isinstance(workspace, Workspace | AsyncWorkspace):
            raise TypeError(f"workspace must be what create_workspace or workspace returns, not a {type(workspace).__name__}")
        if timeout < 0:
            raise ValueError("timeout must be 0 or more")
        if contract not in ("langchain-tests", "deepagents"):
            raise ValueError(f'contract must be "langchain-tests" or "deepagents", not {contract!r}')
        self._follows_suite = contract == "langchain-tests"
        self._default_folder = None if self._follows_suite else "/sandbox"
        self._workspace = workspace._inner if isinstance(workspace, Workspace) else workspace
        self._timeout = timeout

    @property
    def id(self) -> str:
        return self._workspace.name

    async def _call(self, transport: Transport, work: Callable[[AsyncWorkspace], Awaitable[T]]) -> T:
        # deepagents calls both kinds of method, from any thread and event loop, so each call has its own connections.
        try:
            return await work(AsyncWorkspace(replace(self._workspace._api, transport=transport), self.id))
        finally:
            await transport.close()

    async def _execute(self, transport: Transport, command: str, timeout: int | None) -> ExecuteResponse:
        return await self._call(transport, lambda workspace: execute(workspace, command, self._timeout if timeout is None else timeout))

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return complete(self._execute(BlockingTransport(), command, timeout))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return await self._execute(AsyncTransport(), command, timeout)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return complete(self._call(BlockingTransport(), lambda workspace: upload(workspace, files)))

    async def aupload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return await self._call(AsyncTransport(), lambda workspace: upload(workspace, files))

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return complete(self._call(BlockingTransport(), lambda workspace: download(workspace, paths)))

    async def adownload_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return await self._call(AsyncTransport(), lambda workspace: download(workspace, paths))

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        files = super().glob(pattern, path or self._default_folder)
        if not self._follows_suite:
            return files
        return complete(self._call(BlockingTransport(), lambda workspace: relative_with_folders(workspace, files, pattern, path)))

    async def aglob(self, pattern: str, path: str | None = None) -> GlobResult:
        files = await super().aglob(pattern, path or self._default_folder)
        if not self._follows_suite:
            return files
        return await self._call(AsyncTransport(), lambda workspace: relative_with_folders(workspace, files, pattern, path))

    # The tools below relocate paths, because deepagents saves long messages with them and the model reads those with them.

    def write(self, file_path: str, content: str) -> WriteResult:
        if self._follows_suite and (refusal := complete(self._call(BlockingTransport(), partial(refuse_overwrite, path=file_path)))):
            return refusal
        return _explained(super().write(relocate(file_path), content))

    async def awrite(self, file_path: str, content: str) -> WriteResult:
        if self._follows_suite and (refusal := await self._call(AsyncTransport(), partial(refuse_overwrite, path=file_path))):
            return refusal
        return _explained(await super().awrite(relocate(file_path), content))

    def edit(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> EditResult:
        return super().edit(relocate(file_path), old_string, new_string, replace_all)

    async def aedit(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> EditResult:
        return await super().aedit(relocate(file_path), old_string, new_string, replace_all)

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        return super().read(relocate(file_path), offset, limit)

    async def aread(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        return await super().aread(relocate(file_path), offset, limit)

    def grep(self, pattern: str, path: str | None = None, glob: str | None = None, *, max_count: int | None = None) -> GrepResult:
        return super().grep(pattern, relocate(path) if path else self._default_folder, glob, max_count=max_count)

    async def agrep(self, pattern: str, path: str | None = None, glob: str | None = None, *, max_count: int | None = None) -> GrepResult:
        return await super().agrep(pattern, relocate(path) if path else self._default_folder, glob, max_count=max_count)
