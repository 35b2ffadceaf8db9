"""Judges one test of APPS or LiveCodeBench, by the rules of that data set's runner."""

import json
import marshal
import math
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal

EXIT_ACCEPT = 42


def livecodebench_output(got: str, expected: str) -> bool:
    """Lines must be the same, or hold exactly the same decimal numbers."""
    ours, theirs = ([line.strip() for line in text.strip().split("\n")] for text in (got, expected))
    return len(ours) == len(theirs) and all(
        a == b or list(map(Decimal, a.split())) == list(map(Decimal, b.split())) for a, b in zip(ours, theirs)
    )


def livecodebench_result(got: object, expected: object) -> bool:
    return (list(got) if isinstance(got, tuple) else got) == expected


def apps_output(got: str, expected: str) -> bool:
    """APPS tries ever looser comparisons. The last ones ignore the order of lines and of words, and repeats."""
    lines = got.splitlines()
    if expected.strip() in ("\n".join(lines).strip(), "\n".join(line.strip() for line in lines).strip()):
        return True
    ours, theirs = [line for line in lines if line], [line.strip() for line in expected.split("\n") if line]
    if theirs in (lines, ours):
        return True
    with suppress(ValueError):
        pairs = zip(map(float, ours), map(float, theirs), strict=True)
        if all(a == b or abs(a - b) <= 1e-8 + 1e-5 * abs(b) < math.inf for a, b in pairs):
            return True

    def same_sets(read: Callable[[str], object]) -> bool:
        found = {frozenset(map(read, line.split())) for line in ours if line.strip()}
        return found == {frozenset(map(read, line.split())) for line in theirs}

    return same_sets(str) or same_sets(lambda word: round(float(word), 3))


def apps_result(got: object, expected: object) -> bool:
    """APPS has many answers inside a list of one, and has made strings of the keys that were numbers."""
    first = expected[0] if isinstance(expected, list) and expected else expected
    if isinstance(first, dict):
        with suppress(ValueError):
            expected = [{int(key): value for key, value in first.items()}]
    got = list(got) if isinstance(got, tuple) else got
    if got == expected:
        return True
    if not isinstance(expected, list) or not expected:
        return False
    if isinstance(got, list) and got and isinstance(got[0], tuple):
        got = [list(item) for item in got]
    return bool(got == expected[0])


def read(path: str) -> str:
    with open(path, encoding="utf-8", errors="replace", newline="") as file:
        return file.read()


def main(data_set: str, name: str) -> None:
    sys.set_int_max_str_digits(0)
    output, answer = sys.stdin.buffer.read(), read(sys.argv[2])
    got: object
    if name:
        expected = json.loads(answer)
        got = ..., "an exit before the function returned"
        with suppress(EOFError, TypeError, ValueError):
            got = marshal.loads(output)
            if (apps_result if data_set == "apps" else livecodebench_result)(got, expected):
                os._exit(EXIT_ACCEPT)
    else:
        expected, got = answer, output.decode(errors="replace")
        with suppress(ArithmeticError, ValueError):  # A word is not a number.
            if (apps_output if data_set == "apps" else livecodebench_output)(got, expected):
                os._exit(EXIT_ACCEPT)
    from values import reject, show

    reject(f"input {show(read(sys.argv[1]))}: expected {show(expected)}, got {show(got)}")
