"""Fails when openapi.json has a route, a field or a type that the SDK lacks, or the reverse."""

import json
import os
import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Required, Union, get_args, get_origin, is_typeddict

import pytest
from pydantic import BaseModel

from sandtrail import _inputs, _models, _request

CHECKOUT = Path(os.environ["TEST_CHECKOUT"])
SPEC = json.loads((CHECKOUT / "openapi.json").read_text())
SCHEMAS = SPEC["components"]["schemas"]
SCHEMA_NAMES = {
    "BatchProgress": "Progress",
    "Created": "ClientBatch",
    "JobSpec": "Job",
    "JobSummary": "Summary",
    "WebhookTry": "WebhookOutcome",
    "WorkspaceInfo": "Workspace",
    "WorkspaceLimits": "Limits",
    "WorkspaceOptions": "WorkspaceSpec",
}
# These are arguments of their own, or of no use to the SDK.
LEFT_OUT = {"WorkspaceOptions": {"name", "from"}, "Created": {"jobs"}, "JobIDs": {"batch"}}
TYPES = [
    kind
    for module in (_inputs, _models)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and (is_typeddict(kind) or issubclass(kind, BaseModel)) and kind.__module__ == module.__name__
    if name not in ("Model", "JobOptions", "Program")
]


def test_routes():
    unsupported = re.compile("|".join((CHECKOUT / "sdk/unsupported-routes.txt").read_text().splitlines()[1:]))
    routes = {f"{method.upper()} {path}" for path, item in SPEC["paths"].items() for method in item}
    used = set(get_args(_request.Route))
    assert used <= routes
    assert {route for route in routes - used if not unsupported.fullmatch(route)} == set()


def json_types(annotation):
    """Returns the JSON types that an annotation allows."""
    origin = get_origin(annotation) or annotation
    if origin in (Annotated, Required):
        return json_types(get_args(annotation)[0])
    if origin in (Union, UnionType):
        return set().union(*map(json_types, get_args(annotation)))
    simple = {bool: "boolean", int: "integer", float: "number", list: "array", Sequence: "array", NoneType: "null"}
    return {"string" if origin in (str, bytes, datetime, Literal) else simple.get(origin, "object")}


@pytest.mark.parametrize("kind", TYPES, ids=lambda kind: kind.__name__)
def test_fields(kind):
    schema = SCHEMAS[SCHEMA_NAMES.get(kind.__name__, kind.__name__)]
    wanted = {name: value for name, value in schema["properties"].items() if name not in LEFT_OUT.get(kind.__name__, ())}
    if is_typeddict(kind):
        fields = kind.__annotations__
        # One field takes a content in any form.
        wanted = {
            name: value
            for name, value in wanted.items()
            if re.sub("_base64$|_blob$", "", name.replace("_blobs", "s")) not in fields.keys() - {name}
        }
        assert set(schema.get("required", [])) & wanted.keys() == kind.__required_keys__
    else:
        fields = {field.alias or name: field.annotation for name, field in kind.model_fields.items()}
        assert {field.alias or name for name, field in kind.model_fields.items() if field.is_required()} <= set(schema.get("required", []))
    assert fields.keys() == wanted.keys()
    for name, value in wanted.items():
        if declared := "object" if "$ref" in value else value.get("type"):
            assert (declared[0] if isinstance(declared, list) else declared) in json_types(fields[name]), name
