"""Each test also checks, by the proxy's count, that its fault happened."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

import sandtrail


@pytest.mark.parametrize(("kind", "sent"), [("drop_answer", 1), ("drop_request", 2)])
def test_a_job_runs_once(client, fault, name, kind, sent):
    lost = fault(kind, "POST /v1/jobs")
    result = lost.client().run(cmd="echo once", labels={"test": name})
    assert (result.stdout, lost.matched()) == ("once\n", sent)
    assert [job.id for job in client.jobs(labels={"test": name})] == [result.id]


def test_a_job_with_the_callers_key_runs_once(client, fault, name):
    lost = fault("drop_answer", "POST /v1/jobs", times=2)
    result = lost.client().run(cmd="true", key=name, labels={"test": name})
    assert (result.key, lost.matched()) == (name, 3)
    assert [job.id for job in client.jobs(labels={"test": name})] == [result.id]


def test_a_job_that_was_cancelled_before_the_retry_stays_so(client, fault, name):
    held = fault("hold_answer", "POST /v1/jobs")
    with ThreadPoolExecutor() as pool:
        result = pool.submit(held.client().run, cmd="sleep 600", labels={"test": name})
        held.await_held()
        job = client.job(next(client.jobs(labels={"test": name})).id)
        job.cancel()
        job.wait()
        held.release()
        assert (result.result().id, result.result().status) == (job.id, "cancelled")


@pytest.mark.parametrize(("own_keys", "sent"), [(False, 1), (True, 2)])
def test_a_batch_runs_once(client, fault, name, own_keys, sent):
    lost = fault("drop_answer", "POST /v1/batches")
    results = lost.client().run_batch({"cmd": f"echo {n}", "labels": {"test": name}, "key": f"{name}{n}" * own_keys} for n in range(2))
    assert ([result.stdout for result in results], lost.matched()) == (["0\n", "1\n"], sent)
    assert len(list(client.jobs(labels={"test": name}))) == 2


def test_a_workspace_is_opened_forked_and_closed_once(client, fault, name):
    lost = fault("drop_answer", "(POST|DELETE) /v1/workspaces.*", times=3)
    with lost.client().create_workspace(name, setup="echo ran >> log", labels={"test": name}) as workspace:
        fork = workspace.fork(f"{name}-fork")
        assert fork.read("log") == b"ran\n"
        fork.close()
        assert lost.matched() == 4
    assert len(list(client.jobs(labels={"test": name}))) == 2


def test_a_lost_answer_does_not_hide_that_a_name_is_taken(fault, workspace):
    lost = fault("drop_answer", ".* /v1/workspaces.*")
    with pytest.raises(sandtrail.ConflictError, match="workspace_exists"):
        lost.client().create_workspace(workspace.name)
    assert lost.matched() == 2


def test_opening_is_repeated_only_without_a_setup(client, fault, name):
    lost = fault("drop_answer", "POST /v1/workspaces")
    with pytest.raises(sandtrail.SandtrailError, match="setup may have run"):
        lost.client().create_workspace(name, setup="exit 1")
    assert lost.matched() == 1
    lost = fault("drop_request", "POST /v1/workspaces")
    with lost.client().create_workspace(name) as workspace:
        assert (workspace.info().state, lost.matched()) == ("open", 2)


def test_what_cannot_be_repeated_is_not(fault, workspace, name):
    lost = fault("drop_answer", "POST .*/(input|move|snapshots)", times=3)
    broken = lost.client().workspace(workspace.name)
    process = broken.start(cmd="cat")
    broken.write(name, "")
    for call in (lambda: process.send("once"), lambda: broken.move(name, f"{name}-moved"), broken.snapshot):
        with pytest.raises(sandtrail.APIConnectionError) as error:
            call()
        assert error.value.may_have_run
    assert lost.matched() == 3
    process.close_stdin()
    assert process.wait().stdout == "once"


def test_a_rate_limit_is_retried_even_then(fault, workspace, name):
    limited = fault("refuse", "POST .*/move", status=429)
    workspace.write(name, "moved")
    limited.client().workspace(workspace.name).move(name, f"{name}-moved")
    assert (workspace.read(f"{name}-moved"), limited.matched()) == (b"moved", 2)


@pytest.mark.parametrize(("status", "sent"), [(503, 3), (400, 1)])
def test_retries_end(fault, status, sent):
    down = fault("refuse", "GET /v1/runtimes", times=100, status=status)
    with pytest.raises(sandtrail.APIError, match="refused by the proxy") as error:
        down.client(retries=2).runtimes()
    assert (error.value.status, down.matched()) == (status, sent)


@pytest.mark.parametrize("kind", ["cut_answer", "end_answer"])
def test_follow_resumes_as_long_as_it_gets_further(client, fault, workspace, kind):
    process = workspace.start(cmd="cat")
    for n in range(5):
        process.send(f"{n}\n")
    process.close_stdin()
    whole = list(process.follow())
    cut = fault(kind, "GET .*/events", times=100, bytes=350)
    assert list(cut.client(retries=1).job(process.id).follow()) == whole
    assert cut.matched() > 2


@pytest.mark.parametrize("kind", ["cut_answer", "end_answer"])
def test_batch_results_resume(fault, workspace, kind):
    cut = fault(kind, "GET .*/results", times=100, bytes=1500)
    results = cut.client(retries=1).run_batch({"cmd": f"echo {n}", "workspace": workspace.name} for n in range(6))
    assert [result.stdout for result in results] == [f"{n}\n" for n in range(6)]
    assert cut.matched() > 2


def test_a_stream_that_gets_no_further_fails(fault, workspace):
    cut = fault("cut_answer", "GET .*/events", times=100, bytes=20)
    with pytest.raises(sandtrail.APIConnectionError):
        list(cut.client(retries=1).job(workspace.run(cmd="echo a").id).follow())
    assert cut.matched() == 2


def test_transfers_start_again(fault, workspace, name, tmp_path):
    data = random.randbytes(2 << 20)
    (tmp_path / "in").write_bytes(data)
    lost, cut = fault("drop_answer", "PUT .*"), fault("cut_answer", "GET .*", bytes=1 << 20)
    lost.client().workspace(workspace.name).write(name, tmp_path / "in")
    cut.client().workspace(workspace.name).download(name, tmp_path / "out")
    assert ((tmp_path / "out").read_bytes(), lost.matched(), cut.matched()) == (data, 2, 2)
