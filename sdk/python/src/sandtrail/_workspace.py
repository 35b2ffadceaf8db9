"""A handle on a workspace."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self, Unpack

from ._api import API
from ._encoding import as_body
from ._errors import NotFoundError
from ._inputs import Content, JobOptions, Program, WorkspaceOptions
from ._jobs import AsyncJob
from ._models import FileInfo, FolderPage, Preview, Problem, Result, Snapshot, WorkspaceInfo, WorkspaceJob, WorkspaceJobList, WorkspaceList
from ._opening import open_workspace
from ._request import Query, Request, Route, to_json
from ._submission import run, submit


class AsyncWorkspace:
    """A box whose files and processes last between jobs. Leaving its `async with` block closes it.

    A path is relative to /sandbox, or starts with /sandbox or /tmp.
    """

    def __init__(self, api: API, name: str, runtime: str | None = None) -> None:
        self._api, self.name, self._runtime = api, name, runtime

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(NotFoundError):
            await self._api.transport.uninterrupted(self.close())

    async def run(self, **job: Unpack[Program]) -> Result:
        """Runs a job after the workspace's earlier ones, and cancels it if interrupted. `runtime` defaults to the workspace's."""
        return await run(self._api, await self._job(job))

    async def submit(self, **job: Unpack[Program]) -> AsyncJob:
        """Queues a job after the workspace's earlier ones."""
        return await submit(self._api, await self._job(job))

    async def start(self, **job: Unpack[Program]) -> AsyncJob:
        """Starts a process, which runs beside other jobs and can be sent input."""
        return await submit(self._api, await self._job(dict(process=True, **job)))

    async def run_cell(self, code: str, *, context: str = "default", restart: bool = False, **job: Unpack[JobOptions]) -> Result:
        """Runs code in IPython. Cells of one context share their variables, until `restart` clears them."""
        return await run(self._api, await self._job(dict(code=code, cell={"context": context, "restart": restart}, **job)))

    async def _job(self, fields: Mapping[str, object]) -> dict[str, object]:
        job = dict[str, object](workspace=self.name, **fields)
        if not job.get("runtime") and not job.get("cmd"):
            job["runtime"] = self._runtime = self._runtime or (await self.info()).runtime
        return job

    async def info(self) -> WorkspaceInfo:
        """Returns the workspace's state, runtime and limits."""
        for info in (await self._api.fetch(WorkspaceList, Request("GET /v1/workspaces"))).workspaces:
            if info.name == self.name:
                return info
        raise NotFoundError(Problem(title="Not Found", status=404, code="no_workspace", detail=f"no such workspace: {self.name}"))

    async def jobs(self) -> list[WorkspaceJob]:
        """Lists the jobs and processes that have not ended."""
        return (await self._api.fetch(WorkspaceJobList, self._request("GET /v1/workspaces/{name}/jobs"))).jobs

    async def read(self, path: str, *, offset: int | None = None, length: int | None = None) -> bytes:
        """Returns a file, or a range of it."""
        request = self._file_request("GET /v1/workspaces/{name}/files/{path}", path, {"offset": offset, "length": length})
        content = await self._api.call(request if length != 0 else replace(request, query={"offset": offset, "length": 1}))
        return content[:length]  # To the API, a length of 0 means the whole file.

    async def download(self, path: str, to: str | os.PathLike[str]) -> None:
        """Streams a file into a local one."""
        await self._api.download(self._file_request("GET /v1/workspaces/{name}/files/{path}", path), Path(to))

    async def write(self, path: str, content: Content, *, mode: str | None = None) -> None:
        """Writes a file, and makes its folders. `mode` is octal, such as "755"."""
        request = self._file_request("PUT /v1/workspaces/{name}/files/{path}", path, {"mode": mode, "open": False})
        await self._api.call(replace(request, body=as_body(content), content_type="application/octet-stream"))

    async def remove(self, path: str, *, recursive: bool = False) -> None:
        """Removes a file, a link or a folder, which must be empty unless `recursive` is set."""
        await self._api.delete(self._file_request("DELETE /v1/workspaces/{name}/files/{path}", path, {"recursive": recursive}), "no_file")

    async def move(self, path: str, to: str) -> None:
        """Renames a file, a link or a folder."""
        await self._api.call(replace(self._request("POST /v1/workspaces/{name}/move", {"path": path, "to": to}), repeatable=False))

    async def stat(self, path: str) -> FileInfo:
        """Describes a file, a folder, or a link itself."""
        return await self._api.fetch(FileInfo, self._request("GET /v1/workspaces/{name}/stat", {"path": path}))

    async def list_folder(self, path: str = "/sandbox") -> list[FileInfo]:
        """Lists all of a folder's entries by name."""
        entries: list[FileInfo] = []
        after = None
        while True:
            page = await self._api.fetch(FolderPage, self._request("GET /v1/workspaces/{name}/folder", {"path": path, "after": after}))
            entries += page.entries
            if not (after := page.next):
                return entries

    async def make_folder(self, path: str) -> None:
        """Makes a folder and its parents."""
        await self._api.call(self._request("PUT /v1/workspaces/{name}/folder", {"path": path}))

    async def upload_archive(self, path: str, tar: bytes | os.PathLike[str]) -> None:
        """Unpacks a tar archive into a folder."""
        request = self._request("PUT /v1/workspaces/{name}/archive", {"path": path})
        await self._api.call(replace(request, body=as_body(tar), content_type="application/x-tar"))

    async def download_archive(self, path: str, to: str | os.PathLike[str], *, globs: Sequence[str] = ()) -> None:
        """Streams a folder, or what `globs` match in it, into a local tar archive."""
        await self._api.download(self._request("GET /v1/workspaces/{name}/archive", {"path": path, "glob": globs}), Path(to))

    async def preview(self, port: int, *, lifetime: str | None = None) -> Preview:
        """Makes a URL at which anyone who has it reaches a port. `lifetime` is "1h" by default."""
        body = to_json({"port": port, "lifetime": lifetime})
        return await self._api.fetch(Preview, replace(self._request("POST /v1/workspaces/{name}/previews"), body=body))

    async def revoke_previews(self) -> None:
        """Ends all of the workspace's preview URLs."""
        await self._api.call(self._request("DELETE /v1/workspaces/{name}/previews"))

    async def snapshot(self) -> Snapshot:
        """Keeps the files as they are now, until the snapshot is deleted."""
        return await self._api.fetch(Snapshot, replace(self._request("POST /v1/workspaces/{name}/snapshots"), repeatable=False))

    async def fork(self, name: str, **options: Unpack[WorkspaceOptions]) -> "AsyncWorkspace":
        """Opens a workspace with a copy of this one's files."""
        await open_workspace(self._api, name, options, fork_of=self.name)
        return AsyncWorkspace(self._api, name, options.get("runtime", self._runtime))

    async def pause(self) -> None:
        """Ends the processes, saves the files and frees the host. Any use resumes the workspace."""
        await self._api.call(self._request("POST /v1/workspaces/{name}/pause"))

    async def close(self) -> None:
        """Cancels the workspace's jobs, discards its files and frees its name."""
        await self._api.delete(self._request("DELETE /v1/workspaces/{name}"), "no_workspace")

    def _request(self, route: Route, query: Query | None = None) -> Request:
        # A call may have to wait until a worker has resumed the workspace.
        return Request(route, {"name": self.name}, query or {}, timeout=None)

    def _file_request(self, route: Route, path: str, query: Query | None = None) -> Request:
        return replace(self._request(route, query), path={"name": self.name, "path": path})
