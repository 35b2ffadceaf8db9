import asyncio
import re

import pytest

import sandtrail
from sandtrail.deepagents import SandtrailBackend


@pytest.fixture
def backend(workspace):
    return SandtrailBackend(workspace)


def test_both_streams_and_no_input(backend):
    response = backend.execute("echo out; echo err >&2; cat; exit 3")
    assert (response.output, response.exit_code, response.truncated) == ("out\nerr\n", 3, False)


def test_an_end_without_an_exit_code_is_explained(backend):
    timed_out, killed, refused = backend.execute("sleep 600", timeout=1), backend.execute("kill -SEGV $$"), backend.execute("")
    assert (timed_out.exit_code, killed.exit_code, refused.exit_code) == (124, 139, 125)
    assert "timed_out" in timed_out.output
    assert "SIGSEGV" in killed.output
    assert "refused" in refused.output


async def test_cancelling_a_call_kills_its_command(client, backend, workspace, name):
    await backend.aexecute(f"mkfifo /tmp/{name}")
    call = asyncio.create_task(backend.aexecute(f"echo $$ > /tmp/{name}; exec sleep 600", timeout=600))
    # This can only return if calls run side by side.
    pid = int((await backend.aexecute(f"cat /tmp/{name}")).output)
    (job,) = [job for job in workspace.jobs() if job.source.startswith(f"echo $$ > /tmp/{name}")]
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert client.job(job.id).wait().status == "cancelled"
    assert "No such process" in (await backend.aexecute(f"kill -0 {pid}")).output


def test_long_output_is_saved(backend, workspace):
    response = backend.execute("seq 300000; exit 2")
    assert (response.exit_code, response.truncated) == (2, True)
    assert response.output.startswith("1\n2\n")
    assert "\n300000\n" in response.output
    assert len(response.output) < 20000
    path = re.search(r"saved in (\S+)", response.output)[1]
    assert workspace.read(path).decode() == "".join(f"{n}\n" for n in range(1, 300001))


def test_file_errors(backend, name):
    root = f"/sandbox/{name}"
    backend.execute(f"mkdir {root}; cd {root}; echo a > file; echo b > locked; chmod 000 locked; ln -s locked link; ln -s loop loop")
    errors = {
        root: "is_directory",
        f"{root}/locked": "permission_denied",
        f"{root}/link": "permission_denied",
        f"{root}/loop": "invalid_path",
        "/usr/file": "invalid_path",
        "/sandbox/a\0": "invalid_path",
        "": "invalid_path",
        f"{root}/./file": None,
    }
    assert {response.path: response.error for response in backend.download_files(list(errors))} == errors
    assert {response.path: response.error for response in backend.upload_files([(path, b"") for path in errors])} == errors


@pytest.mark.parametrize("contract", ["langchain-tests", "deepagents"])
async def test_the_contract_decides_write_and_glob(workspace, name, contract):
    backend, root = SandtrailBackend(workspace, contract=contract), f"/sandbox/{name} 'x'"
    path = f"{root}/a.d/a.py"
    backend.write(path, "first")
    errors = [backend.write(path, "second").error, (await backend.awrite(path, "third")).error]
    found = backend.glob("a.*", root + "/")
    assert found == await backend.aglob("a.*", root)
    assert not found.truncated
    if contract == "deepagents":
        assert (errors, workspace.read(path), found.matches) == ([None, None], b"third", [{"path": path, "is_dir": False}])
        assert backend.glob(f"{name}*/*/*.py").matches == found.matches
        assert "under /sandbox" in backend.write("relative.py", "").error
    else:
        assert all("already exists" in error for error in errors)
        assert workspace.read(path) == b"first"
        assert found.matches == [{"path": "a.d", "is_dir": True}, {"path": "a.d/a.py", "is_dir": False}]


async def test_deepagents_own_folders_are_in_the_workspace(workspace, name):
    async with sandtrail.AsyncClient() as client:
        backend = SandtrailBackend(client.workspace(workspace.name))
    path = f"/conversation_history/{name}.md"
    assert (await backend.awrite(path, "first")).path == f"/sandbox/.deepagents{path}"
    assert backend.edit(path, "first", "second").error is None
    assert (await backend.aedit(path, "second", name)).error is None
    assert backend.download_files([path])[0].content == name.encode()
    assert backend.read(path).file_data["content"] == (await backend.aread(path)).file_data["content"] == name
    assert (
        len(backend.grep(name, "/conversation_history").matches) == len((await backend.agrep(name, "/conversation_history/")).matches) == 1
    )
