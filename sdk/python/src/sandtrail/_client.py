"""The async client."""

from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from typing import Self, Unpack

from ._api import API, DEFAULT_RETRIES
from ._encoding import upload
from ._endpoint import find_endpoint
from ._inputs import Content, JobSpec, WorkspaceOptions
from ._jobs import AsyncBatch, AsyncJob
from ._models import (
    Blob,
    JobPage,
    JobSummary,
    Result,
    RuntimeInfo,
    RuntimeList,
    Snapshot,
    SnapshotList,
    Status,
    WebhookDelivery,
    WebhookSecret,
    WorkspaceInfo,
    WorkspaceList,
)
from ._opening import open_workspace
from ._request import Request
from ._submission import run, run_batch, submit, submit_batch
from ._transport import AsyncTransport, Transport
from ._workspace import AsyncWorkspace


class AsyncClient:
    """A client for asyncio.

    Without arguments it uses SANDTRAIL_API_URL and SANDTRAIL_API_KEY, or else the running `worker dev`. `retries` is
    how often a request is sent again after a temporary failure.
    """

    _transport: type[Transport] = AsyncTransport

    def __init__(self, url: str | None = None, api_key: str | None = None, *, retries: int = DEFAULT_RETRIES) -> None:
        self._api = API(find_endpoint(url, api_key), self._transport(), retries)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Closes the client's connections. Its jobs and workspaces continue."""
        await self._api.transport.close()

    async def run(self, **job: Unpack[JobSpec]) -> Result:
        """Runs a job and returns its result, whatever its status. Interrupting the call cancels the job."""
        return await run(self._api, job)

    async def submit(self, **job: Unpack[JobSpec]) -> AsyncJob:
        """Returns as soon as the job is safely stored."""
        return await submit(self._api, job)

    async def submit_batch(self, jobs: Iterable[JobSpec], *, webhook: str | None = None) -> AsyncBatch:
        """Submits all of the jobs or none. `webhook` is told when all have ended."""
        return await submit_batch(self._api, jobs, webhook)

    async def run_batch(self, jobs: Iterable[JobSpec]) -> list[Result]:
        """Runs jobs side by side, and returns their results in the same order. Interrupting the wait cancels them."""
        return await run_batch(self._api, jobs)

    def job(self, id: str) -> AsyncJob:
        """Returns a handle on an earlier job."""
        return AsyncJob(self._api, id)

    def batch(self, id: str) -> AsyncBatch:
        """Returns a handle on an earlier batch."""
        return AsyncBatch(self._api, id)

    async def jobs(
        self, *, key: str | None = None, batch: str | None = None, labels: Mapping[str, str] | None = None, statuses: Sequence[Status] = ()
    ) -> AsyncGenerator[JobSummary]:
        """Yields the tenant's jobs that match."""
        query = {"key": key, "batch": batch, "label": [f"{name}={value}" for name, value in (labels or {}).items()], "status": statuses}
        cursor = None
        while True:
            page = await self._api.fetch(JobPage, Request("GET /v1/jobs", query={**query, "cursor": cursor}))
            for job in page.jobs:
                yield job
            if not (cursor := page.next_cursor):
                return

    async def upload(self, content: Content) -> Blob:
        """Stores content that many jobs will use. It is deleted after a day if none does."""
        return await upload(self._api, content)

    async def create_workspace(self, name: str, *, from_snapshot: str | None = None, **options: Unpack[WorkspaceOptions]) -> AsyncWorkspace:
        """Opens a workspace. Raises ConflictError if the name is taken, and WorkspaceOpenError if, say, its setup fails."""
        await open_workspace(self._api, name, {"from": from_snapshot, **options})
        return AsyncWorkspace(self._api, name, options.get("runtime"))

    def workspace(self, name: str) -> AsyncWorkspace:
        """Returns a handle on an earlier workspace."""
        return AsyncWorkspace(self._api, name)

    async def workspaces(self) -> list[WorkspaceInfo]:
        """Lists the tenant's workspaces by name."""
        return (await self._api.fetch(WorkspaceList, Request("GET /v1/workspaces"))).workspaces

    async def snapshots(self) -> list[Snapshot]:
        """Lists the tenant's snapshots, oldest first."""
        return (await self._api.fetch(SnapshotList, Request("GET /v1/snapshots"))).snapshots

    async def delete_snapshot(self, id: str) -> None:
        """Deletes a snapshot. The workspaces that started from it lose nothing."""
        await self._api.delete(Request("DELETE /v1/snapshots/{id}", {"id": id}), "no_snapshot")

    async def runtimes(self) -> list[RuntimeInfo]:
        """Lists the languages, with the versions that live workers have."""
        return (await self._api.fetch(RuntimeList, Request("GET /v1/runtimes"))).runtimes

    async def webhook_secret(self) -> str:
        """Returns the secret that `verify_webhook` needs."""
        return (await self._api.fetch(WebhookSecret, Request("GET /v1/webhooks/secret"))).secret

    async def webhook_delivery(self, id: str) -> WebhookDelivery:
        """Shows each try of a job's or a batch's webhook."""
        return await self._api.fetch(WebhookDelivery, Request("GET /v1/webhooks/{id}", {"id": id}))

    async def resend_webhook(self, id: str) -> WebhookDelivery:
        """Has a job's or a batch's webhook sent again."""
        return await self._api.fetch(WebhookDelivery, Request("POST /v1/webhooks/{id}/resend", {"id": id}, repeatable=False))
