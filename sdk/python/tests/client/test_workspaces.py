import random
import tarfile
from urllib.parse import urlsplit

import httpx
import pytest

import sandtrail


def test_snapshot_fork_pause_and_close(client, name):
    with client.create_workspace(name, runtime="python", setup="echo 1 > state") as workspace:
        with pytest.raises(sandtrail.ConflictError, match="workspace_exists"):
            client.create_workspace(name)
        snapshot = workspace.snapshot()
        workspace.write("state", "2\n")
        with workspace.fork(f"{name}-fork") as fork:
            assert fork.read("state") == b"2\n"
        workspace.pause()
        assert workspace.info().state == "paused"
    assert name not in [info.name for info in client.workspaces()]
    with pytest.raises(sandtrail.NotFoundError, match="no_workspace"):
        workspace.write("state", "3")
    with client.create_workspace(name, from_snapshot=snapshot.id) as restored:
        assert restored.run(code="print(open('state').read(), end='')").stdout == "1\n"
    assert snapshot.id in [kept.id for kept in client.snapshots()]
    client.delete_snapshot(snapshot.id)
    with pytest.raises(sandtrail.NotFoundError, match="no_snapshot"):
        client.delete_snapshot(snapshot.id)


def test_a_workspace_that_does_not_open(client, name):
    with pytest.raises(sandtrail.WorkspaceOpenError, match="no luck") as error:
        client.create_workspace(name, setup="echo no luck; exit 3")
    assert error.value.result.status == "setup_failed"
    with pytest.raises(sandtrail.InvalidRequestError, match="runtme"):
        client.create_workspace(name, runtme="python")


def test_files(workspace, name):
    path = f"{name}/a b?c#d%2F+é"
    workspace.write(path, b"\x00\xff23", mode="750")
    assert workspace.read(f"/sandbox/{path}") == b"\x00\xff23"
    assert (workspace.read(path, offset=1, length=2), workspace.read(path, length=0)) == (b"\xff2", b"")
    assert (workspace.stat(path).mode, workspace.stat(path).size) == ("750", 4)
    workspace.make_folder(f"{name}/sub")
    workspace.move(path, f"{name}/moved&")
    assert [entry.type for entry in workspace.list_folder(name)] == ["file", "folder"]
    workspace.remove(name, recursive=True)
    with pytest.raises(sandtrail.NotFoundError, match="no_file"):
        workspace.remove(name)
    with pytest.raises(sandtrail.InvalidRequestError, match="inside /sandbox"):
        workspace.read("../jobs")
    with pytest.raises(ValueError, match="not a usable path"):
        workspace.remove("..")
    with pytest.raises(TypeError, match="workspace"):
        workspace.run(cmd="true", workspace="another")


def test_a_long_folder_is_listed_whole(workspace, name):
    workspace.run(cmd=f"mkdir {name}; cd {name}; touch {{1..1001}}")
    assert len({entry.path for entry in workspace.list_folder(name)}) == 1001


def test_large_files_and_archives(workspace, name, tmp_path):
    data = random.randbytes(5 << 20)
    (tmp_path / "in").write_bytes(data)
    workspace.write(f"{name}/big", tmp_path / "in")
    workspace.write(f"{name}/other", "")
    workspace.download_archive(name, tmp_path / "tar", globs=["b*"])
    with tarfile.open(tmp_path / "tar") as archive:
        assert [member.name for member in archive if member.isfile()] == ["big"]
    workspace.upload_archive(f"{name}/copy", tmp_path / "tar")
    workspace.download(f"{name}/copy/big", tmp_path / "out")
    with pytest.raises(sandtrail.NotFoundError):
        workspace.download(f"{name}/missing", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == data


def test_a_process_takes_input(workspace):
    process = workspace.start(cmd="wc -c")
    process.send(bytes((1 << 20) + 1))
    assert process.id in [job.id for job in workspace.jobs()]
    process.close_stdin()
    assert process.wait().stdout == "1048577\n"


def test_a_terminal_is_resized_and_signalled(workspace):
    process = workspace.start(cmd="read; stty size; exec sleep 600", terminal={"rows": 24, "columns": 80})
    process.resize(30, 100)
    process.send("\n")
    next(event for event in process.follow() if b"30 100" in process.output())
    process.signal("SIGTERM")
    assert process.wait().signal == "SIGTERM"


def test_preview(workspace, name):
    workspace.write(f"{name}/index.html", "hello")
    server = workspace.start(cmd="python3 -u -m http.server 8000", workdir=name)
    next(event for event in server.follow() if event.stream == "stdout")
    host = urlsplit(workspace.preview(8000, lifetime="1m").url)
    request = {"url": f"http://127.0.0.1:{host.port}/", "headers": {"Host": host.netloc}}
    assert httpx.get(**request).text == "hello"
    workspace.revoke_previews()
    assert httpx.get(**request).status_code == 404
    server.cancel()


def test_cells(client, name):
    with client.create_workspace(name, runtime="python-data") as workspace:
        assert workspace.run_cell("x = 6; print('set')").stdout == "set\n"
        assert workspace.run_cell("x * 7").cell.text == "42"
        table = workspace.run_cell("import pandas; pandas.DataFrame({'a': [x, None]})").cell.outputs[0].table
        assert (table.columns, table.rows) == (["a"], [[6], [None]])
        shown = workspace.run_cell("from IPython.display import *; display_png(b'\\x89PNG', raw=True); JSON({'a': 1})").cell.outputs
        assert (shown[0].png, shown[1].data) == (b"\x89PNG", {"a": 1})
        for options in ({"context": "other"}, {"restart": True}):
            result = workspace.run_cell("x", **options)
            assert (result.status, result.cell.error.name) == ("failed", "NameError")
