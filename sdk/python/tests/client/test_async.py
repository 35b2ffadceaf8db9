"""The two clients share their logic, so these tests are for what the async transport does its own way."""

import asyncio
import random

import pytest

import sandtrail


async def test_calls_run_side_by_side(name, tmp_path):
    data = random.randbytes(3 << 20)
    (tmp_path / "in").write_bytes(data)
    async with sandtrail.AsyncClient() as client:
        async with await client.create_workspace(name, runtime="python") as workspace:
            await workspace.run(cmd="mkfifo pipe")
            reader, writer = await workspace.start(cmd="cat pipe"), workspace.run(code="open('pipe', 'w').write('met')")
            read, written = await asyncio.gather(reader.wait(), writer)
            assert (read.stdout, written.status) == ("met", "succeeded")
            await workspace.write("big", tmp_path / "in")
            await workspace.download("big", tmp_path / "out")
            assert (tmp_path / "out").read_bytes() == data
        assert name not in [info.name for info in await client.workspaces()]


async def test_an_upload_that_is_refused_early_says_why(name):
    async with sandtrail.AsyncClient(retries=0) as client:
        with pytest.raises(sandtrail.NotFoundError, match="no_workspace"):
            await client.workspace(name).write("big", bytes(64 << 20))


async def test_retrying_and_resuming(fault, workspace):
    lost = fault("drop_answer", "POST /v1/batches")
    async with lost.client(sandtrail.AsyncClient) as client:
        batch = await client.submit_batch({"cmd": f"echo {n}", "workspace": workspace.name} for n in range(3))
    cut = fault("cut_answer", "GET .*/results", times=2, bytes=1000)
    async with cut.client(sandtrail.AsyncClient) as client:
        assert [result.stdout async for result in client.batch(batch.id).results()] == ["0\n", "1\n", "2\n"]
    assert (lost.matched(), cut.matched()) == (1, 3)


@pytest.mark.parametrize("route", ["POST /v1/jobs", "GET /v1/batches/[^/]*"])
async def test_cancelling_a_task_cancels_its_job(fault, name, route):
    held = fault("hold_answer", route)
    job = {"cmd": "sleep 600", "labels": {"test": name}, "limits": {"wall": "10m"}}
    async with held.client(sandtrail.AsyncClient) as client:
        task = asyncio.create_task(client.run_batch([job]) if "batches" in route else client.run(**job))
        await asyncio.to_thread(held.await_held)
        task.cancel()
        await asyncio.to_thread(held.release)
        with pytest.raises(asyncio.CancelledError):
            await task
        assert [(await client.job(job.id).wait()).status async for job in client.jobs(labels={"test": name})] == ["cancelled"]


async def test_the_sync_client_works_inside_an_event_loop(workspace):
    assert [event.data for event in workspace.submit(cmd="echo a").follow()] == [b"a\n"]


@pytest.mark.parametrize("kind", ["Client", "Job", "Batch", "Workspace"])
def test_both_clients_have_the_same_methods(kind):
    def public(name):
        return {method for method in dir(getattr(sandtrail, name)) if not method.startswith("_")} - {"id", "name"}

    assert public(kind) == public(f"Async{kind}")
