"""What is sent to the API. The names are those of its JSON; docs/jobs.md describes them."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal, Required, TypedDict

from ._models import Blob

Content = str | bytes | os.PathLike[str]
"""Text, bytes, or a local file, which is streamed. A `str` is always the text itself, never a file's name."""

Signal = Literal[
    "SIGHUP", "SIGINT", "SIGQUIT", "SIGABRT", "SIGKILL", "SIGUSR1", "SIGUSR2",
    "SIGPIPE", "SIGALRM", "SIGTERM", "SIGCONT", "SIGSTOP", "SIGTSTP", "SIGWINCH",
]  # fmt: skip


class Limits(TypedDict, total=False):
    """Times and sizes need a unit, as in "500ms" and "64MiB"."""

    wall: str
    cpu: str
    setup: str
    memory: str
    output: str
    disk: str
    processes: int
    cpus: float


class Network(TypedDict, total=False):
    mode: Literal["none", "filtered", "host"]
    allow: Sequence[str]
    deny: Sequence[str]


class Terminal(TypedDict):
    rows: int
    columns: int


class Cell(TypedDict, total=False):
    context: str
    restart: bool


class Validator(TypedDict, total=False):
    runtime: Required[str]
    code: str | bytes
    args: Sequence[str]
    files: Mapping[str, str | bytes]
    limits: Limits


class Checker(TypedDict, total=False):
    case_sensitive: bool
    space_change_sensitive: bool
    float_tolerance: float
    float_absolute_tolerance: float
    float_relative_tolerance: float
    program: Validator
    interactive: bool
    passes: int
    output_file: str
    junit: str
    stdout_report: bool
    stop_on_failure: bool


class Test(TypedDict, total=False):
    name: str
    stdin: Content | Blob
    expected: Content | Blob
    files: Mapping[str, Content | Blob]
    args: Sequence[str]
    checker_args: Sequence[str]
    group: str
    hidden: bool
    score: float
    scoring: Literal["pass-fail", "bounded", "unbounded"]


class TestCase(TypedDict, total=False):
    name: Required[str]
    score: float


class Group(TypedDict, total=False):
    rule: Literal["sum", "min", "max", "mean", "all"]
    score: float
    requires: Sequence[str]
    stop_on_failure: bool


class Repo(TypedDict, total=False):
    url: Required[str]
    ref: str
    path: str
    credential: str
    depth: int


# "from" is a keyword, so this one cannot be written as a class.
Environment = TypedDict(
    "Environment",
    {"from": Literal["devcontainer", "toolchains", "runtime"], "config": str, "allow": Sequence[str], "secrets": Sequence[str]},
    total=False,
)


class Check(TypedDict, total=False):
    name: str
    cmd: Required[str]


class WorkspaceOptions(TypedDict, total=False):
    """The fields that a workspace and a job have in common."""

    runtime: str
    image: str
    packages: Sequence[str]
    mounts: Sequence[str]
    network: Network
    limits: Limits
    labels: Mapping[str, str]
    setup: str
    env: Mapping[str, str]
    secrets: Mapping[str, str]
    user: str
    repos: Sequence[Repo]
    environment: Environment
    isolation: Literal["pooled", "fresh", "vm"]


class JobOptions(WorkspaceOptions, total=False):
    """The fields of a job that do not say what it runs or where."""

    code_sha256: str
    file_name: str
    args: Sequence[str]
    stdin: Content | Blob
    close_stdin: bool
    files: Mapping[str, Content | Blob]
    file_modes: Mapping[str, str]
    links: Mapping[str, str]
    outputs: Sequence[str]
    workdir: str
    diff: bool
    checks: Sequence[Check]
    skills: str
    compile_args: Sequence[str]
    sources: Sequence[str]
    merge_stderr: bool
    login: bool
    credentials: Sequence[str]
    terminal: Terminal
    tests: Sequence[Test]
    groups: Mapping[str, Group]
    checker: Checker
    same_tests: bool
    test_cases: Sequence[TestCase]
    webhook: str
    priority: Literal["high", "normal", "low"]
    key: str
    attempts: int


class Program(JobOptions, total=False):
    """A job for a workspace that is already chosen. It has exactly one of `code`, `cmd` and `code_url`."""

    code: str | bytes
    cmd: str
    code_url: str


class JobSpec(Program, total=False):
    """A whole job."""

    workspace: str
    from_snapshot: str
    process: bool
    cell: Cell
