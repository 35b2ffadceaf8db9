import os
import uuid

import httpx
import pytest
from e2b import CommandExitException, NotFoundException, Sandbox, SandboxException, SandboxQuery, SandboxState, TimeoutException


def serve(sandbox):
    server = sandbox.commands.run("python3 -m http.server 8000", background=True, timeout=0, envs={"PYTHONUNBUFFERED": "1"})
    next(iter(server))
    return server


def test_create_list_connect_and_kill(create):
    metadata = {"run": f"{uuid.uuid4()} é&=+%"}
    first = create(metadata=metadata, memory_mb=256, idempotency_key=metadata["run"][:36])
    assert create(metadata=metadata, idempotency_key=metadata["run"][:36]).sandbox_id == first.sandbox_id
    second = create("bash", metadata=metadata)
    pages = Sandbox.list(SandboxQuery(metadata=metadata), limit=1)
    assert [info.sandbox_id for _ in range(2) for info in pages.next_items()] == [second.sandbox_id, first.sandbox_id]
    assert not pages.has_next
    info = first.get_info()
    assert (info.template_id, info.memory_mb, info.metadata, info.state) == ("base", 256, metadata, SandboxState.RUNNING)

    again = Sandbox.connect(first.sandbox_id, timeout=900)
    assert again.get_info().end_at > info.end_at
    running = again.commands.run("sleep 1000", background=True)
    [metric] = first.get_metrics()
    assert 0 < metric.mem_used < metric.mem_total == 256 << 20
    assert first.kill() and not first.kill() and not first.is_running()
    with pytest.raises(TimeoutException, match="was killed"):
        running.wait()
    with pytest.raises(NotFoundException):
        Sandbox.connect(first.sandbox_id)


def test_a_time_out_kills_or_pauses(create):
    killed, paused = create(), create(lifecycle={"on_timeout": "pause"})
    resuming = create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    for sandbox in (killed, paused, resuming):
        sandbox.files.write("kept", "yes")
        sandbox.set_timeout(0)
    assert not killed.is_running() and not paused.is_running()
    with pytest.raises(NotFoundException):
        killed.get_info()
    assert paused.get_info().state == SandboxState.PAUSED
    assert paused.connect().files.read("kept") == "yes"
    assert resuming.files.read("kept") == "yes"
    assert resuming.get_info().state == SandboxState.RUNNING


def test_a_pause_keeps_files_and_lists_no_process(create):
    sandbox = create()
    for turn in "12":
        sandbox.files.write("turn", turn, metadata={"turn": turn})
        sandbox.commands.run("sleep 1000", background=True)
        with pytest.raises(SandboxException, match="does not support keeping memory"):
            sandbox.pause(mode="full")
        assert sandbox.pause() and not sandbox.pause()
        with pytest.raises(TimeoutException, match="paused"):
            sandbox.commands.run("true")
        sandbox.connect()
        assert (sandbox.files.read("turn"), sandbox.files.get_info("turn").metadata) == (turn, {"turn": turn})
        assert sandbox.commands.list() == []
        assert sandbox.commands.run("whoami; pwd").stdout == "user\n/home/user\n"


def test_snapshots_and_forks(create):
    sandbox, name = create(envs={"A": "1"}), f"snapshot-{uuid.uuid4()}"
    sandbox.files.write("state", "first")
    snapshot = sandbox.create_snapshot(name=name)
    sandbox.files.write("state", "second")
    assert [found.snapshot_id for found in Sandbox.list_snapshots(sandbox_id=sandbox.sandbox_id).next_items()] == [snapshot.snapshot_id]
    assert create(name, envs={"B": "2"}).commands.run("echo $(cat state) $A $B $USER").stdout == "first 1 2 user\n"
    for fork in sandbox.fork(count=2):
        assert fork.commands.run("echo $(cat state) $A; echo forked > state").stdout == "second 1\n"
        fork.kill()
    assert sandbox.files.read("state") == "second"
    assert Sandbox.delete_snapshot(name) and not Sandbox.delete_snapshot(snapshot.snapshot_id)
    with pytest.raises(SandboxException, match="was not found"):
        create(snapshot.snapshot_id)


def test_an_allowed_image_is_a_template(create):
    assert create("sandtrail/node").commands.run("node -p 'os.userInfo().homedir'").stdout == "/home/user\n"


@pytest.mark.parametrize(
    ("options", "reaches"),
    [
        ({}, ["one", "two"]),
        ({"allow_internet_access": False}, []),
        ({"network": {"deny_out": ["0.0.0.0/0"], "allow_out": ["one.test"]}}, ["one"]),
        ({"network": {"deny_out": ["127.0.0.0/8"]}}, []),
    ],
)
def test_the_internet_is_reached_through_the_guard(create, options, reaches):
    proxied = "curl --silent --fail http://$host.test/ >/dev/null && echo $host"
    assert create(**options).commands.run(f"for host in one two three; do {proxied}; done; true").stdout.split() == reaches


def test_ports(create):
    public, private = create(), create(network={"allow_public_traffic": False})
    for sandbox in (public, private):
        sandbox.files.write("page", sandbox.sandbox_id)
        serve(sandbox)
    assert httpx.get(f"http://{public.get_host(8000)}/page").text == public.sandbox_id
    assert httpx.get(f"http://{public.get_host(8000)}/v1/key").status_code == 404
    assert httpx.get(f"http://{public.get_host(8001)}/").status_code == 502
    url = f"http://{private.get_host(8000)}/page"
    assert httpx.get(url).status_code == 403
    assert httpx.get(url, headers={"e2b-traffic-access-token": public.traffic_access_token}).status_code == 403
    assert httpx.get(url, headers={"e2b-traffic-access-token": private.traffic_access_token}).text == private.sandbox_id
    public.pause()
    assert "paused" in httpx.get(f"http://{public.get_host(8000)}/page").text


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"template": "nowhere"}, "images.allow does not cover the image nowhere"),
        ({"mcp": {"any": {}}, "template": "base"}, "mcp"),
        ({"volume_mounts": {"/data": "volume"}}, "volumeMounts"),
        ({"network": {"allow_out": ["192.0.2.1"]}}, "addresses in network.allowOut"),
        ({"network": {"egress_proxy": {"address": "proxy.test:1080"}}}, "egressProxy"),
        ({"memory_mb": 1 << 20}, "ceiling"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(create, options, named):
    metadata = {"refused": str(uuid.uuid4())}
    with pytest.raises(SandboxException, match=named):
        create(metadata=metadata, **options)
    assert Sandbox.list(SandboxQuery(metadata=metadata)).next_items() == []


def test_refusals_in_a_sandbox(sandbox):
    with pytest.raises(SandboxException, match="updating a sandbox's network"):
        sandbox.update_network({})
    with pytest.raises(SandboxException, match='the user "root"'):
        sandbox.commands.run("id", user="root")
    with pytest.raises(SandboxException, match="file calls on /etc/passwd"):
        sandbox.files.read("/etc/passwd")
    with pytest.raises(CommandExitException):
        sandbox.commands.run("touch /etc/mine")


def test_another_tenant_finds_nothing(sandbox):
    stranger = {"api_key": os.environ["TEST_STRANGER_KEY"]}
    snapshot = sandbox.create_snapshot(name="private")
    assert Sandbox.list(**stranger).next_items() == Sandbox.list_snapshots(**stranger).next_items() == []
    assert not Sandbox.kill(sandbox.sandbox_id, **stranger) and not Sandbox.delete_snapshot(snapshot.snapshot_id, **stranger)
    for call in (Sandbox.connect, Sandbox.get_info, Sandbox.pause, Sandbox.fork, Sandbox.create_snapshot, Sandbox.get_metrics):
        with pytest.raises(NotFoundException):
            call(sandbox.sandbox_id, **stranger)
    with pytest.raises(NotFoundException):
        Sandbox.set_timeout(sandbox.sandbox_id, 0, **stranger)
    for template in (snapshot.snapshot_id, "private"):
        with pytest.raises(SandboxException, match="template"):
            Sandbox.create(template, **stranger)
    assert sandbox.is_running() and Sandbox.delete_snapshot("private")
