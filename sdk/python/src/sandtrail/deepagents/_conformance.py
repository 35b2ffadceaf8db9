"""What the suite in langchain-tests asks of `write` and `glob`, and BaseSandbox no longer does."""

import posixpath
import shlex
from contextlib import suppress
from dataclasses import replace

from deepagents.backends.protocol import FileInfo, GlobResult, WriteResult
from deepagents.backends.utils import compile_grep_include_glob

from .._errors import InvalidRequestError, NotFoundError
from .._workspace import AsyncWorkspace
from ._tools import execute, relocate

# The listing stays below the size at which a result's output is cut, and within the time that deepagents gives a glob.
_MAX_LISTING = 1_000_000
_LISTING_SECONDS = 5


async def refuse_overwrite(workspace: AsyncWorkspace, path: str) -> WriteResult | None:
    """deepagents may still replace its own files. A path that is wrong in another way is left for the write to report."""
    if path.startswith("/") and relocate(path) == path:
        with suppress(NotFoundError, InvalidRequestError):
            await workspace.stat(posixpath.normpath(path))
            return WriteResult(error=f"File '{path}' already exists. Edit it, or delete it and write it again.")
    return None


async def relative_with_folders(workspace: AsyncWorkspace, files: GlobResult, pattern: str, path: str | None) -> GlobResult:
    """Adds the folders that match, and makes paths relative to `path`. A search of the whole box stays as it is."""
    root = "/" + (path or "").removeprefix("/")
    if files.matches is None or root == "/":
        return files
    command = f"set -o pipefail; cd {shlex.quote(root)} && find . -mindepth 1 -type d -print0 2>/dev/null | head -c {_MAX_LISTING}"
    listing = await execute(workspace, command, _LISTING_SECONDS)
    folders = [folder.removeprefix("./") for folder in listing.output.split("\0")[:-1]]
    matches = [FileInfo(path=folder, is_dir=True) for folder in filter(compile_grep_include_glob(pattern), folders)]
    matches += [FileInfo(path=file["path"].removeprefix(root.rstrip("/") + "/"), is_dir=False) for file in files.matches]
    return replace(files, matches=sorted(matches, key=lambda match: match["path"]), truncated=files.truncated or listing.exit_code != 0)
