"""What the API answers with. The names are those of its JSON; docs/jobs.md describes them.

Unknown fields are ignored and unknown words are let through, so that the SDK keeps working with a later server.
"""

from datetime import datetime
from typing import Literal

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field, JsonValue, SkipValidation, model_validator

Status = Literal[
    "queued", "running", "succeeded", "failed", "timed_out", "out_of_memory",
    "output_limit", "compile_failed", "setup_failed", "cancelled", "rejected", "error",
]  # fmt: skip
Verdict = Literal["AC", "WA", "TLE", "MLE", "OLE", "RTE", "CE", "JE"]


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, fields: object) -> object:
        """The API may write an empty list as null, which here gets the field's default."""
        return {name: value for name, value in fields.items() if value is not None} if isinstance(fields, dict) else fields


class Problem(Model):
    title: str
    status: int
    code: str
    detail: str
    field: str | None = None
    reason: str | None = None
    position: int | None = None


class Blob(Model):
    """Content that the tenant has stored. A job can take it in place of the bytes."""

    sha256: str
    size: int


class Usage(Model):
    wall_ms: int
    cpu_ms: int
    memory_bytes: int


class SecurityEvent(Model):
    type: SkipValidation[
        Literal["limit_exceeded", "syscall_denied", "network_denied", "secret_masked", "code_hash_mismatch", "policy_rejected"]
    ]
    time: datetime | None = None
    limit: str | None = None
    syscall: str | None = None
    destination: str | None = None
    port: int | None = None
    secret: str | None = None
    reason: str | None = None
    count: int | None = None


class SkippedFile(Model):
    path: str
    reason: str


class TestResult(Model):
    name: str
    verdict: SkipValidation[Verdict]
    score: float
    hidden: bool = False
    message: str = ""
    stdout: str = ""
    stderr: str = ""
    usage: Usage | None = None


class Table(Model):
    """The first rows of a data frame."""

    columns: list[str] = []
    index: list[JsonValue] = []
    rows: list[list[JsonValue]] = []
    total_rows: int


class CellOutput(Model):
    """One thing that a cell displayed, in each form that it has. `main` marks the value of the last expression."""

    main: bool = False
    text: str | None = None
    html: str | None = None
    markdown: str | None = None
    latex: str | None = None
    svg: str | None = None
    png: Base64Bytes | None = Field(None, alias="png_base64", repr=False)
    jpeg: Base64Bytes | None = Field(None, alias="jpeg_base64", repr=False)
    pdf: Base64Bytes | None = Field(None, alias="pdf_base64", repr=False)
    data: JsonValue = Field(None, alias="json")
    table: Table | None = None


class CellError(Model):
    name: str
    value: str
    traceback: str


class CellResult(Model):
    execution_count: int = 0
    outputs: list[CellOutput] = []
    error: CellError | None = None

    @property
    def text(self) -> str | None:
        """The value of the cell's last expression, as text."""
        return next((output.text for output in self.outputs if output.main), None)


class Checkout(Model):
    """A repository as it was checked out. `patch` names the job's changes to it, among the result's files."""

    url: str
    ref: str | None = None
    commit: str
    path: str
    patch: str | None = None


class EnvironmentResult(Model):
    source: SkipValidation[Literal["devcontainer", "toolchains"]] = Field(alias="from")
    image_digest: str | None = None
    build: str | None = None
    user: str | None = None


class CheckResult(Model):
    name: str
    status: SkipValidation[Status]
    exit_code: int | None = None
    message: str = ""
    usage: Usage | None = None
    output: str
    truncated: bool = False


class Result(Model):
    """A job's state, and once it has ended its outcome."""

    id: str
    status: SkipValidation[Status]
    exit_code: int | None = None
    signal: str | None = None
    message: str = ""
    limit: str | None = None
    notices: list[str] = []
    stdout: str
    stderr: str
    truncated: bool
    setup_output: str = ""
    compile_output: str = ""
    file_blobs: dict[str, Blob] = {}
    """The output files that are too large for `files`. Fetch them with the job's `read` or `download`."""
    skipped_files: list[SkippedFile] = []
    repos: list[Checkout] = []
    environment: EnvironmentResult | None = None
    checks: list[CheckResult] = []
    cell: CellResult | None = None
    verdict: SkipValidation[Verdict | None] = None
    score: float | None = None
    max_score: float | None = None
    tests: list[TestResult] = []
    usage: Usage | None = None
    security_events: list[SecurityEvent] = []
    key: str | None = None
    batch: str | None = None
    attempt: int
    host: str | None = None
    workspace: str | None = None
    labels: dict[str, str] = {}
    code_sha256: str | None = None
    spec_sha256: str | None = None
    image_digest: str | None = None
    checker_image_digest: str | None = None
    submitted_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    erased_at: datetime | None = None
    binary_stdout: Base64Bytes | None = Field(None, alias="stdout_base64", repr=False)
    binary_stderr: Base64Bytes | None = Field(None, alias="stderr_base64", repr=False)
    text_files: dict[str, str] = Field({}, alias="files", repr=False)
    binary_files: dict[str, Base64Bytes] = Field({}, alias="files_base64", repr=False)

    @property
    def stdout_bytes(self) -> bytes:
        return self.binary_stdout or self.stdout.encode()

    @property
    def stderr_bytes(self) -> bytes:
        return self.binary_stderr or self.stderr.encode()

    @property
    def files(self) -> dict[str, bytes]:
        """The files that `outputs` matched, except those in `file_blobs`."""
        return {path: text.encode() for path, text in self.text_files.items()} | self.binary_files


class Event(Model):
    """A piece of a job's output. `data` may begin or end inside a character."""

    seq: int
    time: datetime
    attempt: int
    phase: SkipValidation[Literal["setup", "compile", "run"]]
    stream: SkipValidation[Literal["stdout", "stderr", "restart", "stdin", "control", "pid"]]
    data: Base64Bytes = Field(b"", alias="data_base64")


class JobSummary(Model):
    id: str
    status: SkipValidation[Status]
    exit_code: int | None = None
    verdict: SkipValidation[Verdict | None] = None
    runtime: str | None = None
    key: str | None = None
    batch: str | None = None
    labels: dict[str, str] = {}
    submitted_at: datetime
    finished_at: datetime | None = None


class BatchProgress(Model):
    id: str
    total: int
    ended: int
    done: bool
    statuses: dict[SkipValidation[Status], int]
    verdicts: dict[SkipValidation[Verdict], int] = {}


class WorkspaceLimits(Model):
    wall: str | None = None
    cpu: str | None = None
    setup: str | None = None
    memory: str | None = None
    output: str | None = None
    disk: str | None = None
    processes: int | None = None
    cpus: float | None = None


class WorkspaceInfo(Model):
    name: str
    state: SkipValidation[Literal["open", "paused", "expired", "lost"]]
    host: str
    runtime: str
    image_digest: str
    limits: WorkspaceLimits
    opened_at: datetime
    used_at: datetime


class WorkspaceJob(Model):
    id: str
    status: SkipValidation[Status]
    process: bool
    source: str
    pid: int | None = None


class FileInfo(Model):
    path: str
    path_bytes: Base64Bytes | None = Field(None, alias="path_base64")
    """The exact path, only when it is not UTF-8."""
    type: SkipValidation[Literal["file", "folder", "link", "other"]]
    size: int
    mode: str
    """In octal, such as "755"."""
    modified_at: datetime
    target: str | None = None


class Snapshot(Model):
    id: str
    workspace: str
    created_at: datetime
    files: int
    bytes: int
    encrypted: bool
    labels: dict[str, str] = {}
    notices: list[str] = []


class Preview(Model):
    url: str
    expires_at: datetime


class RuntimeInfo(Model):
    name: str
    extensions: list[str] = []
    versions: list[str] = []


class WebhookTry(Model):
    time: datetime
    status: int | None = None
    error: str | None = None


class WebhookDelivery(Model):
    url: str
    state: SkipValidation[Literal["waiting", "due", "delivered", "failed"]]
    next_try_at: datetime | None = None
    tries: list[WebhookTry] = []


class Created(Model):
    id: str


class JobIDs(Model):
    ids: list[str] = []


class JobPage(Model):
    jobs: list[JobSummary] = []
    next_cursor: str | None = None


class ContentList(Model):
    contents: list[Blob] = []


class FolderPage(Model):
    entries: list[FileInfo] = []
    next: str | None = None


class WorkspaceList(Model):
    workspaces: list[WorkspaceInfo] = []


class WorkspaceJobList(Model):
    jobs: list[WorkspaceJob] = []


class SnapshotList(Model):
    snapshots: list[Snapshot] = []


class RuntimeList(Model):
    runtimes: list[RuntimeInfo] = []


class WebhookSecret(Model):
    secret: str
