import hashlib
import random
import signal
import subprocess
import sys

import pytest

import sandtrail


def test_a_failure_is_a_result(client):
    result = client.run(runtime="python", code="import sys; print(input(), sys.argv[1]); sys.exit(3)", stdin="é\u2028", args=["a b"])
    assert (result.status, result.exit_code, result.stdout) == ("failed", 3, "é\u2028 a b\n")
    assert result.usage.memory_bytes > 0
    assert result.started_at < result.finished_at


def test_bytes_go_in_and_out(client):
    data = bytes(range(256))
    result = client.run(cmd="cat; mkdir out; cp a b out", stdin=data, files={"a": data, "b": "é"}, outputs=["out/*"])
    assert result.stdout_bytes == data
    assert result.files == {"out/a": data, "out/b": "é".encode()}


def test_a_large_file_is_uploaded_once(client, fault, tmp_path):
    data = random.randbytes(3 << 20)
    (tmp_path / "in").write_bytes(data)
    uploads = fault("drop_request", "POST /v1/contents")
    result = uploads.client().run(cmd="sha256sum; cp in 'o ?#%'", stdin=data, files={"in": tmp_path / "in"}, outputs=["o*"])
    assert result.stdout.startswith(hashlib.sha256(data).hexdigest())
    assert uploads.matched() == 2
    client.job(result.id).download("o ?#%", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == data == client.job(result.id).read("o ?#%")
    assert client.run(cmd="wc -c", stdin=client.upload(data)).stdout == f"{len(data)}\n"


def test_graded_job(client):
    tests = [{"stdin": b"\xff", "expected": b"\xff"}, {"stdin": "a", "expected": "b"}]
    assert [test.verdict for test in client.run(cmd="cat", tests=tests).tests] == ["AC", "WA"]


def test_batch_results_keep_their_order(client):
    results = client.run_batch({"cmd": f"echo {n}", "priority": "high" if n % 2 else "low"} for n in range(6))
    assert [result.stdout for result in results] == [f"{n}\n" for n in range(6)]
    batch = client.batch(results[0].batch)
    assert batch.progress().statuses == {"succeeded": 6}
    assert [result.id for result in batch.results(skip=4)] == [result.id for result in results[4:]]


def test_a_batch_may_repeat_a_key(client, name):
    first, second = client.run_batch([{"cmd": "true", "key": name}] * 2)
    assert first.id == second.id


def test_cancel_a_batch_and_list_its_jobs(client, name):
    with client.workspace(name):
        batch = client.submit_batch([{"cmd": "sleep 600", "workspace": name, "labels": {"test": f"{name}&a=b"}}] * 101)
        cancelled = batch.cancel()
        assert {result.status for result in batch.results()} == {"cancelled"}
    assert [job.id for job in client.jobs(labels={"test": f"{name}&a=b"}, statuses=["cancelled"])] == sorted(cancelled)
    assert len(cancelled) == 101


def test_follow_wait_and_cancel(client):
    job = client.submit(cmd="echo started; sleep 600", limits={"wall": "10m"})
    first = next(job.follow())
    assert (first.stream, first.data) == ("stdout", b"started\n")
    with pytest.raises(TimeoutError, match="still running"):
        job.wait(timeout=0.05)
    job.cancel()
    assert list(job.follow(after=first.seq)) == []
    assert job.wait().status == job.wait(timeout=0).status == "cancelled"


def test_ctrl_c_cancels_the_job(client, fault, name):
    held = fault("hold_answer", "POST /v1/jobs")
    code = f"""
import os, signal, sandtrail
signal.signal(signal.SIGINT, signal.default_int_handler)
sandtrail.Client({held.url!r}, os.environ["TEST_API_KEY"]).run(cmd="sleep 600", key={name!r}, limits={{"wall": "10m"}})"""
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE, text=True) as caller:
        held.await_held()
        caller.send_signal(signal.SIGINT)
        assert caller.stderr.read().endswith("KeyboardInterrupt\n")
    (job,) = client.jobs(key=name)
    assert client.job(job.id).wait().status == "cancelled"


def test_errors_name_the_cause(client, name):
    with pytest.raises(sandtrail.InvalidRequestError) as error:
        client.run(cmd="cat", stdn="a")
    assert (error.value.code, error.value.field) == ("invalid", "stdn")
    with pytest.raises(sandtrail.InvalidRequestError, match="job 1: ") as error:
        client.run_batch([{"cmd": "true"}, {"cmd": "true", "limits": {"wall": "soon"}}])
    assert (error.value.position, error.value.field) == (1, "limits.wall")
    with pytest.raises(sandtrail.NotFoundError, match="no_job"):
        list(client.job("019b5560-6c4e-7a3b-9f1d-2c8e5a7b4d10").follow())
    client.run(cmd="true", key=name)
    with pytest.raises(sandtrail.ConflictError, match="key_taken"):
        client.run(cmd="false", key=name)
    with pytest.raises(TypeError, match="'a' must be"):
        client.run(cmd="true", files={"a": None})
    with pytest.raises(TypeError, match="bytes"):
        client.run(cmd=b"true")


def test_runtimes(client):
    assert "python" in [runtime.name for runtime in client.runtimes()]
