"""Runs pytest in a child of the supervisor, beside the submission's code, and tells the supervisor what happens.

Some functions are imported by name so that a test which replaces them with mocks does not disturb the reporting.
"""

import math
import os
import random
import resource
import sys
import traceback
from collections.abc import Container, Generator
from json import dumps
from os import getpid, write
from pathlib import Path
from time import monotonic, process_time

import pytest

MAX_MESSAGE = 800


class Selection:
    """Says what one child is to run."""

    def __init__(self, harness: set[str], hidden_files: set[str], hidden: bool, timeout: float) -> None:
        self.harness, self.hidden_files, self.hidden, self.timeout = harness, hidden_files, hidden, timeout
        # The ids of the listed tests, or None while the list is being made.
        self.listed: Container[str] | None = None
        self.finished: set[str] = set()
        # The starts of the ids of tests whose file or folder cannot be loaded.
        self.broken: set[str] = set()


def scope_of(node: pytest.Item | pytest.Collector) -> str:
    """Returns what the ids of all tests in a collector start with."""
    if node.nodeid in ("", "."):
        return ""
    return node.nodeid + ("/" if isinstance(node, pytest.Directory) else "::")


def number_from_mark(item: pytest.Item, name: str, default: float) -> float:
    mark = item.get_closest_marker(name)
    if mark is None:
        return default
    value = mark.args[0] if mark.args else None
    if not isinstance(value, (int, float)) or not math.isfinite(value) or value < 0 or (value == 0 and name == "timeout"):
        raise ValueError(f"{item.nodeid}: the mark {name} needs a positive number, as in {name}(2), not {value!r}")
    return value


class Reporter:
    """A pytest plugin. Each event is a line that starts with the token, so that stray writes are not taken for one."""

    def __init__(self, selection: Selection, pipe: int, token: str) -> None:
        self.selection, self.pipe, self.token = selection, pipe, token
        self.root, self.pid = os.getcwd() + "/", getpid()
        self.failure: tuple[str, str] | None = None

    def send(self, *event: str | float) -> None:
        if getpid() != self.pid:
            os._exit(0)  # The code under test has forked, and its copy has returned into pytest.
        write(self.pipe, f"\n{self.token}{dumps([str(field) for field in event])}\n".encode())

    def describe(self, error: BaseException) -> tuple[str, str]:
        """Returns a verdict, and the exception with the last line of the submission that it passed through."""
        while error.__cause__ and type(error).__module__.startswith("_pytest"):
            error = error.__cause__
        places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        text = str(error)
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno or 0))
            text = error.msg
        message = f"{type(error).__name__}: {text[:MAX_MESSAGE]}".removesuffix(": ")
        for file, line in reversed(places):
            name = file.removeprefix(self.root)
            if name != file and name not in self.selection.harness:
                first, newline, rest = message.partition("\n")
                message = f"{first} ({name}, line {line}){newline}{rest}"
                break
        if isinstance(error, (AssertionError, pytest.fail.Exception, pytest.skip.Exception)):
            return "WA", message
        return "MLE" if isinstance(error, MemoryError) else "RTE", message

    @pytest.hookimpl(wrapper=True)
    def pytest_load_initial_conftests(self) -> Generator[None, None, None]:
        sys.path.insert(0, self.root.rstrip("/"))
        try:
            yield
        except BaseException as error:
            self.send("abort", *self.describe(error))
            raise

    def pytest_configure(self, config: pytest.Config) -> None:
        for mark in ("weight(points): what the test is worth", "timeout(seconds): its CPU time", "hidden: students see only its verdict"):
            config.addinivalue_line("markers", mark)

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        name = str(collection_path).removeprefix(self.root)
        if collection_path.is_dir():
            wanted = name + "/" not in self.selection.broken and any(own.startswith(name + "/") for own in self.selection.harness)
        else:
            wanted = name + "::" not in self.selection.broken and name in self.selection.harness
        return None if wanted else True

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        self.send("enter", scope_of(collector))

    def pytest_exception_interact(self, node: pytest.Item | pytest.Collector, call: pytest.CallInfo[object]) -> None:
        if isinstance(node, pytest.Collector) and call.excinfo:
            self.send("fail", scope_of(node), *self.describe(call.excinfo.value))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped:
            self.send("fail", report.nodeid + "::", "WA", "the file was skipped")

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.send("abort", *self.describe(excinfo.value))

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.send("abort", *self.describe(excinfo.value))

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        try:
            return (yield)
        except SystemExit as error:
            self.send("abort", *self.describe(error))
            raise

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        self.send("enter", "")
        selection, chosen = self.selection, []
        for item in items:
            hidden = item.nodeid.partition("::")[0] in selection.hidden_files or item.get_closest_marker("hidden") is not None
            if hidden != selection.hidden or item.nodeid in selection.finished:
                continue
            if selection.listed is None or item.nodeid in selection.listed:
                chosen.append(item)
            else:
                self.send("extra", item.nodeid)
        items[:] = chosen

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        timeout, weight = number_from_mark(item, "timeout", self.selection.timeout), number_from_mark(item, "weight", 1)
        self.send("start", item.nodeid, timeout, weight)
        self.failure, cpu, wall = None, process_time(), monotonic()
        result = yield
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        self.send("end", *(self.failure or ("AC", "")), process_time() - cpu, monotonic() - wall, memory)
        return result

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not report.passed and not self.failure:
            self.failure = self.describe(call.excinfo.value) if call.excinfo else ("WA", str(report.longrepr)[:MAX_MESSAGE])
        return report

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        if exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED):
            self.send("done")


def run(selection: Selection, pipe: int, token: str) -> int:
    """Returns pytest's exit code."""
    random.seed(0)  # Parameters that are drawn at random must give the same tests in every job.
    options = ["--rootdir=.", "--capture=no", "--tb=native", "--no-summary", "--maxfail=0", "--continue-on-collection-errors"]
    unused = ["-pno:cacheprovider", "-pno:faulthandler", "-pno:timeout"]
    return pytest.main([*options, *unused, "."], plugins=[Reporter(selection, pipe, token)])
