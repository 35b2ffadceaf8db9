import asyncio
import io

import httpx
import pytest
from e2b import AsyncSandbox, FileNotFoundException, FilesystemEventType, FileType, InvalidArgumentException


def test_write_and_read(sandbox):
    content = bytes(range(256)) * 20_000
    assert sandbox.files.write("a/b é.bin", io.BytesIO(content), gzip=True).path == "/home/user/a/b é.bin"
    assert sandbox.files.read("/workspace/a/b é.bin", format="bytes") == content
    written = sandbox.files.write_files([{"path": "~/many/1", "data": ""}, {"path": "/tmp/2", "data": "two"}], metadata={"By": "me"})
    assert [(sandbox.files.read(file.path), file.metadata) for file in written] == [("", {"by": "me"}), ("two", {"by": "me"})]
    sandbox.files.write("many/1", "again")
    assert sandbox.files.get_info("many/1").metadata is None
    with pytest.raises(FileNotFoundException):
        sandbox.files.read("absent")


def test_folders_and_links(sandbox):
    assert sandbox.files.make_dir("tree/d") and not sandbox.files.make_dir("tree/d")
    sandbox.commands.run("echo 123 > d/f; ln -s /home/user/tree/d link; ln -s /etc/passwd out; touch z", cwd="tree")
    assert sandbox.files.rename("tree/z", "tree/e/z").path == "/home/user/tree/e/z"
    listed = {entry.path.removeprefix("/home/user/tree/"): entry for entry in sandbox.files.list("tree", depth=2)}
    assert list(listed) == ["d", "d/f", "e", "e/z", "link", "out"]
    assert (listed["d/f"].size, listed["d/f"].permissions, listed["d/f"].owner, listed["d"].type) == (4, "-rw-r--r--", "user", FileType.DIR)
    assert (listed["link"].symlink_target, listed["link"].symlink_target_type) == ("/home/user/tree/d", FileType.DIR)
    assert sandbox.files.read("tree/link/f") == "123\n"
    with pytest.raises(InvalidArgumentException, match="leads outside"):
        sandbox.files.read("tree/out")
    with pytest.raises(InvalidArgumentException, match="not a folder"):
        sandbox.files.list("tree/d/f")
    for wrong in (lambda: sandbox.files.write("tree/d", "x"), lambda: sandbox.files.read("tree/d"), lambda: sandbox.files.rename("tree/e/z", "tree/d")):
        with pytest.raises(InvalidArgumentException, match="tree/d is a folder"):
            wrong()
    with pytest.raises(InvalidArgumentException, match="a file is where a folder should be"):
        sandbox.files.write("tree/d/f/below", "x")
    for _ in range(2):
        sandbox.files.remove("tree")
    assert not sandbox.files.exists("tree")


def test_a_listing_of_several_pages(sandbox):
    sandbox.commands.run("mkdir wide; cd wide; touch {1000..3499}")
    assert [entry.name for entry in sandbox.files.list("wide")] == [str(n) for n in range(1000, 3500)]


def test_signed_urls(sandbox):
    upload, download = sandbox.upload_url("signed"), sandbox.download_url("signed", use_signature_expiration=600)
    assert httpx.post(upload, files={"file": b"content"}).status_code == 200
    assert httpx.get(download).text == "content"
    assert httpx.post(download, content=b"other").status_code == 401
    assert httpx.get(download.replace("path=signed", "path=other")).status_code == 401
    assert httpx.get(sandbox.download_url("signed", use_signature_expiration=-10)).status_code == 401


def test_a_polled_watcher(sandbox):
    sandbox.files.make_dir("polled/deep")
    watcher = sandbox.files.watch_dir("polled", recursive=True, include_entry=True)
    sandbox.commands.run("echo 1 > polled/deep/f")
    events = []
    while len(events) < 2:
        events += watcher.get_new_events()
    assert [(event.name, event.type) for event in events] == [("deep/f", FilesystemEventType.CREATE), ("deep/f", FilesystemEventType.WRITE)]
    assert events[1].entry.path == "/home/user/polled/deep/f"
    watcher.stop()


def test_a_streamed_watch(sandbox):
    async def first_event():
        connected, events = await AsyncSandbox.connect(sandbox.sandbox_id), asyncio.Queue()
        await connected.files.write("/tmp/streamed/f", "")
        watch = await connected.files.watch_dir("/tmp/streamed", on_event=events.put_nowait)
        await connected.files.remove("/tmp/streamed/f")
        event = await events.get()
        await watch.stop()
        return event.name, event.type

    assert asyncio.run(first_event()) == ("f", FilesystemEventType.REMOVE)
