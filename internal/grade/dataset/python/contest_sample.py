"""Runs a sample on one test of APPS or LiveCodeBench. This box holds no answers."""

import json
import os
import sys
from collections.abc import Callable
from importlib import import_module
from typing import cast

from running import encode, load, take_stream

# Each data set's runner lets a sample use some names without importing them. A later name replaces an earlier one.
LIVECODEBENCH_MODULES = (
    "string re datetime collections heapq bisect copy math random statistics itertools functools operator io sys json"
)
APPS_MODULES = "sys time itertools collections math fractions random heapq"
APPS_NAMES = {
    "sys": "stdin stdout",
    "itertools": "accumulate combinations permutations product",
    "collections": "ChainMap Counter OrderedDict defaultdict deque",
    "functools": "lru_cache",
    "math": "ceil cos exp fabs floor gcd log log2 sin sqrt tan",
    "typing": "List Tuple",
    "heapq": "",
}


def given_names(data_set: str, source: str) -> dict[str, object]:
    if data_set == "apps":
        modules, members = APPS_MODULES.split(), APPS_NAMES
    else:
        modules = LIVECODEBENCH_MODULES.split()
        members = dict.fromkeys([*modules, "builtins", "typing"], "")
        sys.setrecursionlimit(50_000)
    names: dict[str, object] = {}
    for name, listed in members.items():
        module = import_module(name)
        public = listed.split() or getattr(module, "__all__", [key for key in vars(module) if key[0] != "_"])
        names.update((key, getattr(module, key)) for key in public)
    names.update((name, import_module(name)) for name in modules)
    if data_set == "apps" and "np." in source:
        try:
            names["np"] = import_module("numpy")
        except ImportError:
            pass  # The sample then fails only if it really uses the name.
    return names


def read_arguments(data_set: str, text: str) -> list[object]:
    if data_set == "livecodebench":
        return [json.loads(line) for line in text.split("\n") if line.strip()]
    arguments = json.loads(text)
    try:
        # JSON has made strings of the keys.
        return [{int(key): value for key, value in arguments[0].items()}]
    except (AttributeError, LookupError, TypeError, ValueError):
        return list(arguments)


def main(source: str, data_set: str, name: str) -> None:
    """Calls the function of that name and prints its result. Without a name, the sample is a whole program."""
    sys.set_int_max_str_digits(0)
    names = given_names(data_set, source)
    if not name:
        try:
            load(source, names | {"__name__": "__main__"})
        except SystemExit:
            pass  # Only the output counts, whatever the exit code.
        return
    text = sys.stdin.read()
    out, errors, called = take_stream(1), take_stream(2), False
    try:
        variables = load(source, names)
        if "class Solution" in source:
            function = getattr(cast(type, variables["Solution"])(), name)
        elif (function := variables.get(name)) is None:
            raise NameError(f"there is no function {name}")
        arguments, called = read_arguments(data_set, text), True
        out.write(encode(cast(Callable[..., object], function)(*arguments)))
    except BaseException as error:
        from values import fail, show_call

        where = show_call(name, read_arguments(data_set, text)) if called else "loading the sample"
        fail(errors, error, "in " + where)
    out.flush()
    os._exit(0)
