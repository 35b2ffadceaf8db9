"""Runs one cell: python3 -P -c THIS INTERPRETER_SOURCE CODE_FILE RESULT_FILE CONTEXT keep|restart

Three processes take part. The job's own hands its streams to the context's supervisor, and starts that if there is none.
The supervisor passes them to its child, the interpreter, and stops the cell if the job's process dies.
"""

import fcntl
import json
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from typing import NoReturn

CONTEXTS = "/tmp/.sandtrail-cells"
# A cell that is still running this many seconds after its interrupt is killed, with its interpreter.
INTERRUPT_GRACE = 5
# A request is the descriptors of the three streams, the result file, the code, and the JSON of the job's settings.
# The supervisor adds its connection to the job.
REQUEST_FILES = 6
# The supervisor first answers TAKEN, and then with one of the others.
TAKEN, SUCCEEDED, FAILED, DIED = b"t", b"s", b"f", b"d"


def detach_streams() -> None:
    null = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(null, stream)
    os.close(null)


class Interpreter:
    """The supervisor's child, which leads a process group."""

    def __init__(self, *unneeded: int) -> None:
        self.channel, own_end = socket.socketpair()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.setpgid(0, 0)
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                for descriptor in (self.channel.detach(), *unneeded):
                    os.close(descriptor)
                exec(compile(sys.argv[1], "<interpreter>", "exec"), {"__name__": "interpreter", "channel": own_end})
            finally:
                os._exit(1)
        own_end.close()

    def has_died(self) -> bool:
        return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def end(self) -> None:
        self.signal(signal.SIGKILL)
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        self.channel.close()

    def run(self, files: list[int], job: socket.socket) -> bytes:
        try:
            socket.send_fds(self.channel, [TAKEN], [*files, job.fileno()])
            deadline = None
            # A process that the cell forked may keep the channel open after the interpreter's death.
            while not self.has_died() and (deadline is None or time.monotonic() < deadline):
                ready = select.select([self.channel] if deadline else [self.channel, job], [], [], 0.2)[0]
                if self.channel in ready:
                    return self.channel.recv(1) or DIED
                if ready:
                    self.signal(signal.SIGINT)
                    deadline = time.monotonic() + INTERRUPT_GRACE
        except OSError:
            pass
        return DIED


def supervise(listener: socket.socket, lock: int) -> NoReturn:
    interpreter = None
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        while True:
            with listener.accept()[0] as job, suppress(OSError):
                if interpreter and interpreter.has_died():
                    interpreter.end()
                    interpreter = None
                interpreter = interpreter or Interpreter(listener.fileno(), lock, job.fileno())
                job.send(TAKEN)
                files = socket.recv_fds(job, 1, REQUEST_FILES)[1]
                answer = interpreter.run(files, job) if len(files) == REQUEST_FILES else FAILED
                for descriptor in files:
                    os.close(descriptor)
                if answer == DIED:
                    interpreter.end()
                    interpreter = None
                job.send(answer)
    finally:
        if interpreter:
            interpreter.end()
        os._exit(0)


class Context:
    """Its supervisor holds the lock for as long as it lives, and the lock's file has that process's id."""

    def __init__(self, name: str) -> None:
        os.makedirs(CONTEXTS, exist_ok=True)
        self.address = f"{CONTEXTS}/{name}.socket"
        self.lock = os.open(f"{CONTEXTS}/{name}.lock", os.O_RDWR | os.O_CREAT, 0o600)

    def try_lock(self) -> bool:
        try:
            fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        os.truncate(self.lock, 0)
        return True

    def stop(self) -> None:
        signalled = None
        while not self.try_lock():
            if (pid := os.pread(self.lock, 20, 0)) and pid != signalled:
                with suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGTERM)
                signalled = pid
            time.sleep(0.01)

    def start(self) -> None:
        with socket.socket(socket.AF_UNIX) as listener:
            with suppress(FileNotFoundError):
                os.unlink(self.address)
            listener.bind(self.address)
            listener.listen(128)
            if os.fork() == 0:
                os.setsid()
                os.pwrite(self.lock, b"%d" % os.getpid(), 0)
                detach_streams()
                supervise(listener, self.lock)
        os.close(self.lock)


def connect(name: str) -> socket.socket:
    """Returns once it is this cell's turn."""
    while True:
        context = Context(name)
        if context.try_lock():
            context.start()
        else:
            os.close(context.lock)
        supervisor = socket.socket(socket.AF_UNIX)
        with suppress(ConnectionError, FileNotFoundError):
            supervisor.connect(context.address)
            if supervisor.recv(1) == TAKEN:
                return supervisor
        supervisor.close()
        time.sleep(0.01)


def main(code_file: str, result_file: str, name: str, mode: str) -> int:
    if mode == "restart":
        context = Context(name)
        context.stop()
        os.close(context.lock)
        if os.path.getsize(code_file) == 0:
            return 0
    supervisor = connect(name)
    result, settings = os.open(result_file, os.O_WRONLY | os.O_APPEND), os.memfd_create("settings")
    os.pwrite(settings, json.dumps({"folder": os.getcwd(), "variables": dict(os.environ)}).encode(), 0)
    answer = DIED
    with suppress(ConnectionError):
        socket.send_fds(supervisor, [TAKEN], [0, 1, 2, result, os.open(code_file, os.O_RDONLY), settings])
        answer = supervisor.recv(1) or DIED
    if answer == DIED:
        value = "the interpreter ended while it ran the cell, so its variables are gone"
        error = {"name": "InterpreterDied", "value": value, "traceback": f"InterpreterDied: {value}"}
        os.write(result, json.dumps({"error": error}).encode() + b"\n")
    return int(answer != SUCCEEDED)


sys.exit(main(*sys.argv[2:]))
