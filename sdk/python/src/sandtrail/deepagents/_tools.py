"""The shell and the file transfers of a backend, as calls on a workspace."""

import logging
import posixpath
import stat

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileOperationError, FileUploadResponse

from .._errors import APIError, InvalidRequestError, NotFoundError, SandtrailError
from .._jobs import AsyncJob
from .._models import Result
from .._submission import run
from .._workspace import AsyncWorkspace

_ARTIFACTS = "/sandbox/.deepagents"
# deepagents saves long messages in these folders, which cannot be made because a box's root is read-only.
_ARTIFACT_FOLDERS = ("/large_tool_results/", "/conversation_history/", "/blobs/")
_EXCERPT = 8000
_MAX_LINKS = 40
# As `enqueue run` and a shell report them. The numbers are Linux's, whatever system the agent runs on.
_EXIT_CODES = {"timed_out": 124, "cancelled": 130, "out_of_memory": 137}
_SIGNALS = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM"
_SIGNAL_EXIT_CODES = {f"SIG{name}": code for code, name in enumerate(_SIGNALS.split(), 129)}


def relocate(path: str) -> str:
    """Returns where a path that deepagents or the model gave is in the workspace."""
    return _ARTIFACTS + path if f"{path}/".startswith(_ARTIFACT_FOLDERS) else path


async def execute(workspace: AsyncWorkspace, command: str, timeout: int) -> ExecuteResponse:
    """A timeout of 0 leaves only the operator's ceiling."""
    # A process waits for no other job, so that an agent's calls run side by side.
    job = {"workspace": workspace.name, "cmd": command, "process": True, "close_stdin": True, "merge_stderr": True}
    try:
        result = await run(workspace._api, job | {"limits": {"wall": f"{timeout}s" if timeout else None}})
    except InvalidRequestError as error:
        return ExecuteResponse(f"The command was refused: {error.detail}", exit_code=125)
    # The file tools parse the output, so notices cannot go in it.
    for notice in result.notices:
        logging.getLogger("sandtrail").warning("workspace %s: %s", workspace.name, notice)
    output = await _save_output(workspace, result) if result.truncated else result.stdout
    if result.status not in ("succeeded", "failed") or result.signal:
        output += f"\n[{result.status}: {result.message}]"
    return ExecuteResponse(output, _exit_code(result), truncated=result.truncated or result.status == "output_limit")


def _exit_code(result: Result) -> int:
    if result.status not in ("succeeded", "failed"):
        return _EXIT_CODES.get(result.status, 125)
    return _SIGNAL_EXIT_CODES.get(result.signal or "", 125) if result.exit_code is None else result.exit_code


async def _save_output(workspace: AsyncWorkspace, result: Result) -> str:
    """Returns the start and the end of a long output, and says where all of it is."""
    path = f"{_ARTIFACTS}/output/{result.id}.txt"
    output = await AsyncJob(workspace._api, result.id).output()
    try:
        await workspace.write(path, output)
        note = f"The output has {len(output)} bytes. All of it is saved in {path}"
    except APIError as error:
        note = f"The output has {len(output)} bytes, and could not be saved: {error.detail}"
    return f"{result.stdout[:_EXCERPT]}\n[...]\n{result.stdout[-_EXCERPT:]}\n{note}\n"


async def upload(workspace: AsyncWorkspace, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
    responses = []
    for path, content in files:
        error: str | None
        try:
            if not (error := await _refusal(workspace, relocate(path), stat.S_IWUSR)):
                await workspace.write(posixpath.normpath(relocate(path)), content)
        except (SandtrailError, UnicodeError) as failure:
            error = _file_error(failure, missing="invalid_path")
        responses.append(FileUploadResponse(path, error))
    return responses


async def download(workspace: AsyncWorkspace, paths: list[str]) -> list[FileDownloadResponse]:
    responses = []
    for path in paths:
        content = None
        error: str | None
        try:
            if not (error := await _refusal(workspace, relocate(path), stat.S_IRUSR)):
                content = await workspace.read(posixpath.normpath(relocate(path)))
        except (SandtrailError, UnicodeError) as failure:
            error = _file_error(failure, missing="file_not_found")
        responses.append(FileDownloadResponse(path, content, error))
    return responses


async def _refusal(workspace: AsyncWorkspace, path: str, permission: int) -> FileOperationError | None:
    """Refuses what the shell would, since the API's file routes ignore a file's mode."""
    if not path.startswith("/"):
        return "invalid_path"
    for _ in range(_MAX_LINKS):
        try:
            info = await workspace.stat(posixpath.normpath(path))
        except NotFoundError:
            return None
        if info.type == "folder":
            return "is_directory"
        if info.target is None:
            return None if int(info.mode, 8) & permission else "permission_denied"
        path = posixpath.join(posixpath.dirname(path), info.target)
    return "invalid_path"


def _file_error(error: Exception, missing: FileOperationError) -> str:
    """deepagents wants no exception for a file, and takes a message where none of its own words fits."""
    if isinstance(error, NotFoundError) and error.code == "no_file":
        return missing
    return "invalid_path" if isinstance(error, InvalidRequestError | UnicodeError) else str(error)
