"""Submits jobs so that none runs twice, however often a request has to be sent."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from uuid import uuid4

from ._api import API
from ._encoding import encode
from ._errors import AuthenticationError, SandtrailError
from ._jobs import AsyncBatch, AsyncJob
from ._models import Created, JobPage, JobSummary, Result
from ._request import Request, to_json


class _KeyedJob:
    """An encoded job with an idempotency key: the caller's own, or else a generated one."""

    def __init__(self, fields: dict[str, object]) -> None:
        self.generated_key = None if fields.get("key") else f"sdk-{uuid4()}"
        self.key = self.generated_key or fields["key"]
        self.json = to_json(fields | {"key": self.key})


async def _accepted(api: API, generated_key: str | None) -> JobSummary | None:
    """Finds the job of a try whose answer was lost.

    The key alone would not do: a job that was cancelled meanwhile has freed it, and a batch that is sent again is a
    second batch with a second webhook. It is all that there is for an API key that may not read.
    """
    if generated_key:
        with suppress(AuthenticationError):
            page = JobPage.model_validate_json(await api.once(Request("GET /v1/jobs", query={"key": generated_key})))
            return next(iter(page.jobs), None)
    return None


async def _send(api: API, job: _KeyedJob) -> AsyncJob:
    async def attempt(uncertain: bool) -> str:
        if uncertain and (found := await _accepted(api, job.generated_key)):
            return found.id
        return Created.model_validate_json(await api.once(Request("POST /v1/jobs", body=job.json))).id

    return AsyncJob(api, await api.retry(attempt))


async def submit(api: API, fields: Mapping[str, object]) -> AsyncJob:
    return await _send(api, _KeyedJob(await encode(api, fields)))


async def run(api: API, fields: Mapping[str, object]) -> Result:
    """Cancels the job if the caller is interrupted, even while the job is being submitted."""
    keyed = _KeyedJob(await encode(api, fields))
    async with _on_interruption(api, Request("POST /v1/jobs/cancel", body=to_json({"key": keyed.key}))):
        return await (await api.transport.uninterrupted(_send(api, keyed))).wait()


async def run_batch(api: API, jobs: Iterable[Mapping[str, object]]) -> list[Result]:
    """Cancels the jobs if the caller is interrupted while it waits for them."""
    batch = await submit_batch(api, jobs, None)
    async with _on_interruption(api, Request("POST /v1/batches/{id}/cancel", {"id": batch.id})):
        return [result async for result in batch.results()]


@asynccontextmanager
async def _on_interruption(api: API, cancellation: Request) -> AsyncGenerator[None]:
    try:
        yield
    except (asyncio.CancelledError, KeyboardInterrupt) as interruption:
        try:
            await api.transport.uninterrupted(api.call(cancellation))
        except SandtrailError as error:
            interruption.add_note(f"What was submitted could not be cancelled: {error}")
        raise


async def submit_batch(api: API, jobs: Iterable[Mapping[str, object]], webhook: str | None) -> AsyncBatch:
    keyed = [_KeyedJob(await encode(api, fields)) for fields in jobs]
    generated_key = next((job.generated_key for job in keyed if job.generated_key), None)
    body = b"\n".join(job.json for job in keyed)
    request = Request("POST /v1/batches", query={"webhook": webhook}, body=body, content_type="application/x-ndjson", timeout=None)

    async def attempt(uncertain: bool) -> str:
        if uncertain and (found := await _accepted(api, generated_key)) and found.batch:
            return found.batch
        return Created.model_validate_json(await api.once(request)).id

    return AsyncBatch(api, await api.retry(attempt))
