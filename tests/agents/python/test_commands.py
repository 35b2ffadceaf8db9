import pytest
from e2b import CommandExitException, InvalidArgumentException, NotFoundException, PtySize, SandboxException, TimeoutException


def test_output_exit_code_and_variables(sandbox):
    with pytest.raises(CommandExitException) as failure:
        sandbox.commands.run('echo "$SHARED $OWN"; echo é >&2; cat; exit 3', envs={"OWN": "'$(x)"})
    assert (failure.value.stdout, failure.value.stderr, failure.value.exit_code) == ("by all '$(x)\n", "é\n", 3)
    assert sandbox.commands.run("seq 200000").stdout == "".join(f"{n}\n" for n in range(1, 200001))


def test_the_working_folder_and_the_profile(sandbox):
    sandbox.files.write(".profile", "export FROM_PROFILE=yes")
    assert sandbox.commands.run("pwd -P; echo ~ $FROM_PROFILE").stdout == "/home/user\n/home/user yes\n"
    assert [sandbox.commands.run("pwd", cwd=cwd).stdout for cwd in ("/", "/workspace")] == ["/\n", "/workspace\n"]
    with pytest.raises(InvalidArgumentException, match="/home/user/absent does not exist"):
        sandbox.commands.run("pwd", cwd="absent")


def test_a_background_command(sandbox):
    command = sandbox.commands.run("echo $$; exec cat", background=True, stdin=True, envs={"OWN": "1"})
    assert next(iter(command))[0] == f"{command.pid}\n"
    command.disconnect()
    [listed] = sandbox.commands.list()
    assert (listed.pid, listed.args, listed.envs["OWN"]) == (command.pid, ["-l", "-c", "echo $$; exec cat"], "1")
    again = sandbox.commands.connect(command.pid)
    sandbox.commands.send_stdin(command.pid, "x" * 3_000_000)
    sandbox.commands.stream_input(command.pid, ["a", b"b"])
    sandbox.commands.close_stdin(command.pid)
    assert again.wait().stdout == "x" * 3_000_000 + "ab"
    with pytest.raises(NotFoundException):
        sandbox.commands.connect(command.pid)


def test_kill_and_time_out(sandbox):
    command = sandbox.commands.run("sleep 1000", background=True)
    with pytest.raises(SandboxException, match="input has been closed"):
        command.send_stdin("unread")
    assert command.kill() and not command.kill()
    with pytest.raises(CommandExitException) as failure:
        command.wait()
    assert failure.value.exit_code == -1
    with pytest.raises(TimeoutException):
        sandbox.commands.run("exec sleep 1001", timeout=1)
    sandbox.commands.run("while pgrep -fx 'sleep 1001'; do sleep 0.05; done")


def test_a_terminal(sandbox):
    terminal = sandbox.pty.create(PtySize(rows=24, cols=80))
    sandbox.pty.resize(terminal.pid, PtySize(rows=30, cols=100))
    sandbox.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    shown = []
    assert terminal.wait(on_pty=shown.append).exit_code == 0
    assert b"30 100" in b"".join(shown)
