"""EvalPlus's rules for a result that does not simply equal the reference solution's."""

import marshal
import math
from contextlib import suppress
from itertools import zip_longest
from typing import cast

from values import reject, show, show_call

RELATIVE_TOLERANCE = 1e-7


def close(got: object, expected: object, tolerance: float) -> bool:
    """Compares numbers, or rectangular arrays of them, as numpy's allclose does."""
    if isinstance(got, list | tuple) and isinstance(expected, list | tuple):
        rectangular = len({len(item) if isinstance(item, list | tuple) else -1 for item in expected}) <= 1
        return rectangular and len(got) == len(expected) and all(close(a, b, tolerance) for a, b in zip(got, expected))
    if isinstance(got, int | float | complex) and isinstance(expected, int | float | complex):
        return got == expected or abs(got - expected) <= tolerance + RELATIVE_TOLERANCE * abs(expected) < math.inf
    return False


def satisfies(oracle: str, arguments: bytes, got: object, expected: object, tolerance: float) -> bool:
    """Applies the rule of a problem that has more than one right answer."""
    if oracle == "set":
        return set(cast(list[object], got)) == set(cast(list[object], expected))
    if oracle == "not_none":
        return expected == (got if isinstance(got, bool) else got is not None)
    if oracle == "or_zero":
        return got == 0
    given = marshal.loads(arguments)
    if oracle == "root":
        value: float = sum(factor * math.pow(cast(float, got), power) for power, factor in enumerate(given[0]))
        return abs(value) <= tolerance
    if oracle == "or_pyramid_by_height":
        edge, height = given
        area: int = round(edge**2 + 2 * edge * math.sqrt((edge / 2) ** 2 + height**2))
        return abs(cast(float, got) - area) <= tolerance
    if oracle == "or_padded_digits":
        pairs = zip_longest(*(reversed(str(number)) for number in given), fillvalue="0")
        return got == sum(abs(int(a) - int(b)) for a, b in pairs)
    return oracle == "anything"


def passes(oracle: str, arguments: bytes, kind: str, got: object, expected: object, tolerance: float) -> bool:
    if oracle and satisfies(oracle, arguments, got, expected, tolerance):
        return True
    return bool(tolerance) and kind == type(expected).__name__ and close(got, expected, tolerance)


def check(inputs: bytes, unequal: list[tuple[int, str, object, object, float]]) -> None:
    """Rejects the first result that no rule accepts. Each has its position, its type's name and its answer."""
    name, oracle, cases = marshal.loads(inputs)
    for position, kind, got, expected, tolerance in unequal:
        arguments, _, hashed = cases[position]
        if hashed and isinstance(got, tuple) and isinstance(expected, tuple):
            # Equal values may be written differently, so only the hashes count.
            if got[2:] == expected[2:]:
                continue
            got, expected = got[:2], expected[:2]
        else:
            with suppress(Exception):  # A result of a type that the rule cannot take is wrong.
                if passes(oracle, arguments, kind, got, expected, tolerance):
                    continue
        wanted = "a root" if oracle == "root" else show(expected)
        reject(f"{show_call(name, marshal.loads(arguments))}: expected {wanted}, got {show(got)}")
