"""Opens a workspace. The request has no idempotency key, so after a lost answer the SDK looks at what became of it."""

from collections.abc import Mapping

from ._api import API
from ._errors import ConflictError, NotFoundError, SandtrailError, WorkspaceOpenError
from ._jobs import AsyncJob
from ._models import Problem, Result, WorkspaceJob, WorkspaceJobList
from ._request import Request, to_json


async def open_workspace(api: API, name: str, fields: Mapping[str, object], fork_of: str | None = None) -> None:
    body = to_json(dict(name=name, **fields))
    if fork_of is None:
        request = Request("POST /v1/workspaces", body=body, timeout=None)
    else:
        request = Request("POST /v1/workspaces/{name}/fork", {"name": fork_of}, body=body, timeout=None)

    # Once the name is known to have been free, a workspace that has it after a lost answer is this call's.
    if await api.retry(lambda _: _pending_jobs(api, name)) is not None:
        raise ConflictError(Problem(title="Conflict", status=409, code="workspace_exists", detail=f"the workspace exists already: {name}"))

    async def attempt(uncertain: bool) -> None:
        if uncertain and await _has_opened(api, name):
            return
        if uncertain and fields.get("setup"):
            raise SandtrailError(
                f"the answer was lost and the workspace {name} is not open; its setup may have run, so it was not tried again"
            )
        try:
            result = Result.model_validate_json(await api.once(request))
        except ConflictError as error:
            # An earlier try can reach the API late.
            if uncertain and error.code == "workspace_exists":
                return await attempt(uncertain)
            raise
        if result.status != "succeeded":
            raise WorkspaceOpenError(result)

    await api.retry(attempt)


async def _pending_jobs(api: API, name: str) -> list[WorkspaceJob] | None:
    """Returns None if there is no such workspace."""
    try:
        return WorkspaceJobList.model_validate_json(await api.once(Request("GET /v1/workspaces/{name}/jobs", {"name": name}))).jobs
    except NotFoundError as error:
        if error.code != "no_workspace":
            raise
        return None


async def _has_opened(api: API, name: str) -> bool:
    """Waits for the opening job, if that still runs. The API cancels it when it sees that its caller has gone."""
    jobs = await _pending_jobs(api, name)
    if not jobs:
        return jobs is not None
    result = await AsyncJob(api, jobs[0].id).wait()
    if result.status not in ("succeeded", "cancelled"):
        raise WorkspaceOpenError(result)
    return result.status == "succeeded"
