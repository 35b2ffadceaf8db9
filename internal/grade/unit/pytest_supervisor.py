"""Runs a teacher's pytest tests in child processes, and prints the report. suite.go describes its input.

No code of the submission or of the harness runs in this process.
"""

import contextlib
import ctypes
import gc
import importlib.util
import json
import os
import resource
import select
import shutil
import signal
import sys
import time
from base64 import b64decode
from collections.abc import Iterable
from typing import NoReturn

import pytest_child

PR_SET_DUMPABLE = 4
POLL_SECONDS = 0.1
# The least CPU time for importing one file of tests, with all that it imports.
LOAD_SECONDS = 10.0
# What a child must leave of the job's memory, since the whole job ends if that runs out.
SPARE_MEMORY = 48 << 20
MAX_EVENT = 1 << 20


def report(line: dict[str, str | float | dict[str, int]]) -> None:
    print(json.dumps(line), flush=True)


class Plan:
    """The open or the hidden part of the tests."""

    def __init__(self, lines: Iterable[bytes]) -> None:
        self.harness: set[str] = set()
        self.expected: set[str] = set()
        self.files: dict[str, bytes] = {}
        # The name and time limit of each test, by its id.
        self.tests: dict[str, tuple[str, float]] = {}
        for line in lines:
            kind, *encoded = line.rstrip(b"\n").split(b"\t")
            key, *rest = (b64decode(field) for field in encoded)
            if kind == b"file":
                self.files[key.decode()] = rest[0]
            elif kind == b"test":
                self.tests[key.decode()] = (rest[0].decode(), float(rest[1]))
            else:
                (self.harness if kind == b"harness" else self.expected).add(key.decode())


class Stopwatch:
    """Measures a process's CPU time, and its time by the clock less the time that it waited for a processor."""

    def __init__(self, pid: int, limit: float) -> None:
        self.pid, self.limit = pid, limit
        self.began = self.read()

    def read(self) -> tuple[float, float]:
        waited = 0.0
        with contextlib.suppress(OSError), open(f"/proc/{self.pid}/schedstat", "rb") as file:  # gVisor has no such file.
            waited = int(file.read().split()[1]) / 1e9
        with open(f"/proc/{self.pid}/stat", "rb") as file:
            ticks = sum(map(int, file.read().rpartition(b")")[2].split()[11:15]))
        return ticks / os.sysconf("SC_CLK_TCK"), time.monotonic() - waited

    def elapsed(self) -> tuple[float, float]:
        cpu, wall = self.read()
        return cpu - self.began[0], max(wall - self.began[1], 0)

    def excess(self) -> str:
        """Says which limit has been passed, if any."""
        cpu, wall = self.elapsed()
        if cpu > self.limit:
            return f"it passed its CPU time limit of {self.limit:g}s"
        return f"it passed its wall time limit of {3 * self.limit + 1:g}s" if wall > 3 * self.limit + 1 else ""


class Phase:
    """Runs the open or the hidden tests. One child runs tests until one kills it, and the next child takes the rest."""

    def __init__(self, selection: pytest_child.Selection, tests: dict[str, tuple[str, float]] | None, memory: int) -> None:
        self.selection, self.tests, self.memory = selection, tests, memory
        selection.listed = tests
        self.done = False
        # The test that is running, if any, and otherwise the scope that is being loaded.
        self.current, self.scope, self.weight = "", "", 1.0
        self.cause: tuple[str, str] | None = None

    def run(self) -> None:
        while not self.done and "" not in self.selection.broken and not (self.tests and self.tests.keys() <= self.selection.finished):
            self.run_child()
        if self.tests:
            self.fail_scope("", "RTE", "the test was not found")

    def record(self, test: str, verdict: str, message: str, cpu: float = 0, wall: float = 0, memory: int = 0) -> None:
        self.selection.finished.add(test)
        usage = {"cpu_ms": round(cpu * 1000), "wall_ms": round(wall * 1000), "memory_bytes": memory}
        line: dict[str, str | float | dict[str, int]] = {"name": test, "verdict": verdict, "message": message, "usage": usage}
        if self.tests is None:
            line |= {"id": test, "weight": self.weight, "timeout": self.watch.limit, "hidden": self.selection.hidden}
        elif test in self.tests:
            line["name"] = self.tests[test][0]
        report(line)

    def fail_scope(self, scope: str, verdict: str, message: str, cpu: float = 0, wall: float = 0) -> None:
        self.selection.broken.add(scope)
        for test in [scope.rstrip(":") or "the harness"] if self.tests is None else self.tests:
            if (self.tests is None or test.startswith(scope)) and test not in self.selection.finished:
                self.record(test, verdict, message, cpu, wall)

    def become_child(self, pipe: int, token: str) -> NoReturn:
        code = 1
        try:
            os.setsid()
            null = os.open(os.devnull, os.O_RDWR)
            for stream in range(3):
                os.dup2(null, stream)
            limit = max(self.memory - SPARE_MEMORY, self.memory // 2)
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
            code = pytest_child.run(self.selection, pipe, token)
        finally:
            os._exit(code)

    def run_child(self) -> None:
        token, (events, pipe) = os.urandom(16).hex(), os.pipe()
        pid = os.fork()
        if pid == 0:
            os.close(events)
            self.become_child(pipe, token)
        os.close(pipe)
        self.current, self.scope, self.cause = "", "", None
        self.watch = Stopwatch(pid, max(self.selection.timeout, LOAD_SECONDS))
        excess = self.follow(pid, events, token.encode())
        cpu, wall = self.watch.elapsed()
        for kill in (os.kill, os.killpg):
            with contextlib.suppress(ProcessLookupError):
                kill(pid, signal.SIGKILL)
        _, status, usage = os.wait4(pid, 0)
        os.close(events)
        if self.done:
            return
        code = os.waitstatus_to_exitcode(status)
        ended = f"the process exited early, with code {code}" if code >= 0 else f"the process was killed: {signal.strsignal(-code)}"
        verdict, message = ("TLE", excess) if excess else self.cause or ("RTE", ended)
        if self.current:
            self.record(self.current, verdict, message, cpu, wall, usage.ru_maxrss * 1024)
        else:
            # A scope that kills a second child could not be left out, so the phase ends.
            scope = "" if self.scope in self.selection.broken else self.scope
            self.fail_scope(scope, verdict, "while the tests were loaded: " + message, cpu, wall)

    def follow(self, pid: int, events: int, token: bytes) -> str:
        """Takes a child's events until it is done or has ended, or returns the limit that it passed."""
        pending = b""
        while not self.done:
            # Waking for each event would cost more than most tests do.
            time.sleep(0.005)
            ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
            data = os.read(events, MAX_EVENT) if select.select([events], [], [], 0 if ended else POLL_SECONDS)[0] else b""
            *lines, pending = (pending[-MAX_EVENT:] + data).split(b"\n")
            for line in lines:
                if line.startswith(token):
                    self.handle(pid, json.loads(line.removeprefix(token)))
            if ended:
                break
            if excess := self.watch.excess():
                return excess
        return ""

    def handle(self, pid: int, event: list[str]) -> None:
        match event:
            case ["enter", scope]:
                self.scope, self.watch = scope, Stopwatch(pid, max(self.selection.timeout, LOAD_SECONDS))
            case ["start", test, timeout, weight] if test not in self.selection.finished:
                limit = self.tests[test][1] if self.tests else float(timeout)
                self.current, self.weight, self.watch = test, float(weight), Stopwatch(pid, limit)
            case ["end", verdict, message, cpu, wall, memory] if self.current:
                if float(cpu) > self.watch.limit:
                    verdict, message = "TLE", f"it passed its CPU time limit of {self.watch.limit:g}s"
                self.record(self.current, verdict, message, float(cpu), float(wall), int(memory))
                self.current, self.watch.limit = "", self.watch.limit + LOAD_SECONDS
            case ["extra", test]:
                self.record(test, "WA", "it is not on the list, and was not run")
            case ["fail", scope, verdict, message]:
                self.fail_scope(scope, verdict, message)
            case ["abort", verdict, message]:
                self.cause = self.cause or (verdict, message)
            case ["done"]:
                self.done = True


def remove_look_alikes(plan: Plan) -> None:
    """Removes the submission's modules that would be imported in place of a library's."""
    allowed = plan.expected | {name.partition("/")[0].partition(".")[0] for name in plan.harness}
    found = []
    for name in sorted(os.listdir()):
        module = name.partition(".")[0]
        importable = name.endswith((".py", ".so")) or os.path.exists(name + "/__init__.py")
        if importable and module.isidentifier() and module not in allowed and (module in sys.modules or importlib.util.find_spec(module)):
            found.append(name)
            (shutil.rmtree if os.path.isdir(name) else os.remove)(name)
    if found:
        report({"notice": f"ignored {', '.join(found)} (a library has that name)"})


def main() -> None:
    # Other processes of the job can then neither trace this one nor open its streams.
    if ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) != 0:
        sys.exit("error: the supervisor cannot protect itself from tracing")
    listing, timeout, memory = sys.argv[1] == "list", float(sys.argv[2]), int(sys.argv[3])
    # The submission's code can write to the home folder, so nothing more is imported from there.
    sys.path[:] = [folder for folder in sys.path if folder and not (folder + "/").startswith(os.getcwd() + "/")]
    with open("plan", "rb") as file:
        plan = Plan(file)
    os.makedirs("work", exist_ok=True)
    os.chdir("work")
    remove_look_alikes(plan)
    gc.freeze()  # A child's collector would otherwise copy every page that it inherited.
    if listing or plan.tests:
        Phase(pytest_child.Selection(plan.harness, set(), False, timeout), None if listing else plan.tests, memory).run()

    hidden = Plan(sys.stdin.buffer)
    for name, content in hidden.files.items():
        os.makedirs(os.path.dirname(name), exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            os.remove(name)  # It could be a link to this process's standard output.
        with open(name, "xb") as target:
            target.write(content)
    if listing or hidden.tests:
        selection = pytest_child.Selection(plan.harness | hidden.files.keys(), set(hidden.files), True, timeout)
        Phase(selection, None if listing else hidden.tests, memory).run()
    os._exit(0)  # Finalising pytest's modules takes longer than many suites do.


main()
