"""Turns a job into the API's JSON, and uploads the contents that are too large to travel in it."""

import hashlib
import os
from base64 import b64encode
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from ._api import API
from ._inputs import Content
from ._models import Blob, ContentList
from ._request import Request, to_json

_Form = Literal["text", "base64", "blob"]

_MAX_INLINE = 1 << 20
_SUFFIXES: dict[_Form, str] = {"text": "", "base64": "_base64", "blob": "_blob"}
_FILE_FIELDS: dict[_Form, str] = {"text": "files", "base64": "files_base64", "blob": "file_blobs"}


def as_body(content: Content) -> bytes | Path:
    if isinstance(content, str):
        return content.encode()
    return Path(content) if isinstance(content, os.PathLike) else bytes(memoryview(content))


async def upload(api: API, content: Content) -> Blob:
    """Sends the content only if the tenant lacks it."""
    body = as_body(content)
    blob = await api.transport.in_thread(partial(_describe, body))
    missing = await api.fetch(ContentList, Request("POST /v1/contents/missing", body=to_json({"contents": [blob.model_dump()]})))
    if not missing.contents:
        return blob
    request = Request("POST /v1/contents", body=body, content_type="application/octet-stream", timeout=None)
    return (await api.fetch(ContentList, request)).contents[0]


def _describe(body: bytes | Path) -> Blob:
    if isinstance(body, bytes):
        return Blob(sha256=hashlib.sha256(body).hexdigest(), size=len(body))
    with body.open("rb") as file:
        return Blob(sha256=hashlib.file_digest(file, "sha256").hexdigest(), size=file.tell())


async def encode(api: API, fields: Mapping[str, object], blobs: bool = True) -> dict[str, object]:
    """Encodes a job, a test, a checker or its program. What it does not know is passed on, for the API to refuse."""
    encoded: list[tuple[str, object]] = []
    for name, value in fields.items():
        if name in ("code", "stdin", "expected"):
            form, value = await _encode_content(api, value, blobs and name != "code")
            encoded.append((name + _SUFFIXES[form], value))
        elif name == "files" and isinstance(value, Mapping):
            files: dict[str, dict[str, object]] = {}
            for path, content in value.items():
                if not isinstance(content, str | bytes | bytearray | os.PathLike | Blob):
                    raise TypeError(f"the file {path!r} must be a str, bytes, a Path or a Blob, not {type(content).__name__}")
                form, content = await _encode_content(api, content, blobs)
                files.setdefault(_FILE_FIELDS[form], {})[path] = content
            encoded += files.items()
        elif name == "tests" and isinstance(value, Sequence):
            encoded.append((name, [await encode(api, test) if isinstance(test, Mapping) else test for test in value]))
        elif name in ("checker", "program") and isinstance(value, Mapping):
            encoded.append((name, await encode(api, value, blobs=False)))
        else:
            encoded.append((name, value))
    result: dict[str, object] = {}
    for name, value in encoded:
        if name in result:
            raise TypeError(f"{name} is given twice, once by itself and once through the field that takes any content")
        result[name] = value
    return result


async def _encode_content(api: API, value: object, blobs: bool) -> tuple[_Form, object]:
    if blobs and (isinstance(value, os.PathLike) or (isinstance(value, str | bytes) and len(value) > _MAX_INLINE)):
        value = await upload(api, value)
    if isinstance(value, Blob):
        return "blob", value.model_dump()
    if isinstance(value, bytes | bytearray):
        return "base64", b64encode(value).decode()
    return "text", value
