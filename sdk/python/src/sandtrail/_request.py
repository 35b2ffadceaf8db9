"""The routes that the SDK uses, and a request to one of them."""

import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, Literal
from urllib.parse import quote

import httpx

from ._endpoint import Endpoint

Route = Literal[
    "POST /v1/jobs",
    "GET /v1/jobs",
    "GET /v1/jobs/{id}",
    "GET /v1/jobs/{id}/events",
    "GET /v1/jobs/{id}/output",
    "GET /v1/jobs/{id}/files/{path}",
    "POST /v1/jobs/{id}/input",
    "POST /v1/jobs/{id}/cancel",
    "POST /v1/jobs/cancel",
    "POST /v1/batches",
    "GET /v1/batches/{id}",
    "GET /v1/batches/{id}/results",
    "POST /v1/batches/{id}/cancel",
    "POST /v1/contents",
    "POST /v1/contents/missing",
    "GET /v1/runtimes",
    "GET /v1/webhooks/secret",
    "GET /v1/webhooks/{id}",
    "POST /v1/webhooks/{id}/resend",
    "GET /v1/snapshots",
    "DELETE /v1/snapshots/{id}",
    "GET /v1/workspaces",
    "POST /v1/workspaces",
    "DELETE /v1/workspaces/{name}",
    "POST /v1/workspaces/{name}/fork",
    "POST /v1/workspaces/{name}/pause",
    "POST /v1/workspaces/{name}/snapshots",
    "GET /v1/workspaces/{name}/jobs",
    "GET /v1/workspaces/{name}/files/{path}",
    "PUT /v1/workspaces/{name}/files/{path}",
    "DELETE /v1/workspaces/{name}/files/{path}",
    "GET /v1/workspaces/{name}/stat",
    "GET /v1/workspaces/{name}/folder",
    "PUT /v1/workspaces/{name}/folder",
    "POST /v1/workspaces/{name}/move",
    "GET /v1/workspaces/{name}/archive",
    "PUT /v1/workspaces/{name}/archive",
    "POST /v1/workspaces/{name}/previews",
    "DELETE /v1/workspaces/{name}/previews",
]
Query = Mapping[str, str | int | Sequence[str] | None]

_CONNECT_TIMEOUT = 10.0
# The API reads this much of a body even if it refuses the request.
_MAX_UNSTREAMED = 256 << 10


@dataclass(frozen=True)
class Request:
    route: Route
    path: Mapping[str, str] = field(default_factory=dict)
    query: Query = field(default_factory=dict)
    body: bytes | Path | None = None
    content_type: str = "application/json"
    timeout: float | None = 60
    """The longest silence. Streams have a heartbeat every 5 seconds."""
    repeatable: bool = True
    """Whether it may be sent again after a try that may have taken effect."""

    def open_body(self) -> AbstractContextManager[BinaryIO | None]:
        """Opens a body that is streamed."""
        if isinstance(self.body, Path):
            return self.body.open("rb")
        return BytesIO(self.body) if self.body and len(self.body) > _MAX_UNSTREAMED else nullcontext()

    def build(self, endpoint: Endpoint) -> httpx.Request:
        """Leaves out a body that is a file."""
        method, template = self.route.split()
        for name, value in self.path.items():
            # No escaping keeps these from changing the route.
            if value in ("", ".", ".."):
                raise ValueError(f"{value!r} is not a usable {name}")
        return httpx.Request(
            method,
            endpoint.url + template.format_map({name: quote(value, safe="") for name, value in self.path.items()}),
            params={name: value for name, value in self.query.items() if value is not None},
            headers={"Authorization": f"Bearer {endpoint.key}", "Content-Type": self.content_type},
            content=self.body if isinstance(self.body, bytes) else None,
            extensions={"timeout": httpx.Timeout(self.timeout, connect=_CONNECT_TIMEOUT).as_dict()},
        )


def to_json(value: object) -> bytes:
    return json.dumps(value, allow_nan=False, ensure_ascii=False, default=_as_container).encode()


def _as_container(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray | memoryview):
        return list(value)
    raise TypeError(f"this field cannot hold a value of the type {type(value).__name__}: {value!r:.60}")
