"""Runs an EvalPlus problem's reference solution, and saves each suite's inputs and answers.

SUITE.in is for the sample's box. It holds the function's name, the oracle, and a Case for each input.
SUITE.ans is for the validator's box. It holds an Answer for each input.
"""

import json
import marshal
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import cast

from digests import digest
from mbpp_inputs import restore
from running import MARSHAL_VERSION, encode, load, take_stream
from values import fail, plain, show_call

# The arguments, the seconds that the reference took, and whether the result is to be sent as a digest.
Case = tuple[bytes, float, bool]
# The expected value, and the absolute tolerance.
Answer = tuple[bytes, float]

FLOAT_TOLERANCE = 1e-6
# An answer with more items or characters than this is kept as a digest, unless it needs more than ==.
MAX_WHOLE = 10_000


def is_large(value: object) -> bool:
    pending, size = [value], 0
    while pending and size <= MAX_WHOLE:
        value = pending.pop()
        if isinstance(value, int):
            size += value.bit_length() // 8
        elif isinstance(value, str | bytes | list | tuple | set | frozenset | dict):
            size += len(value)
            if size <= MAX_WHOLE and not isinstance(value, str | bytes):
                pending.extend(value.items() if isinstance(value, dict) else value)
    return size > MAX_WHOLE


def is_opaque(value: object) -> bool:
    if isinstance(value, list | tuple | frozenset | dict):
        return any(map(is_opaque, value.items() if isinstance(value, dict) else value))
    return value is ...


def is_floats(value: object) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(item, float) for item in value)
    return isinstance(value, float)


def answer(
    function: Callable[..., object], inputs: list[bytes], oracle: str, tolerance: float
) -> Iterator[tuple[Case, Answer]]:
    for arguments in inputs:
        given = marshal.loads(arguments)
        began = time.process_time()
        value = function(*given)
        seconds = time.process_time() - began
        if oracle == "not_none":
            value = value is not None
        # As in EvalPlus, the tolerance for floats then stays for the rest of the suite.
        if not tolerance and is_floats(value):
            tolerance = FLOAT_TOLERANCE
        if hashed := not oracle and not tolerance and is_large(value):
            value = digest(value)
        elif oracle == "root":
            value = math.nan  # Any result must then be checked, since none equals this.
        elif is_opaque(plain(value)):
            raise TypeError(f"a result of the type {type(value).__name__} cannot be compared outside its process")
        yield (arguments, seconds, hashed), (encode(value), tolerance)


def main(source: str, name: str, oracle: str, mbpp_task: int) -> None:
    digits = sys.get_int_max_str_digits()
    sys.set_int_max_str_digits(0)
    problem = json.loads(sys.stdin.buffer.read())
    sys.set_int_max_str_digits(digits)
    take_stream(1)
    errors, folder = take_stream(2), os.getcwd()
    for suite in "base", "plus":
        inputs: list[bytes] = []
        cases: list[Case] = []
        answers: list[Answer] = []
        try:
            function = cast(Callable[..., object], load(source, {})[name])
            inputs = [encode(restore(mbpp_task, arguments)) for arguments in problem[suite]]
            for case, expected in answer(function, inputs, oracle, problem["atol"]):
                cases.append(case)
                answers.append(expected)
        except BaseException as error:
            fail(errors, error, "in " + (show_call(name, marshal.loads(inputs[len(cases)])) if inputs else "loading"))
        with open(f"{folder}/{suite}.in", "wb") as file:
            marshal.dump((name, oracle, cases), file, MARSHAL_VERSION)
        with open(f"{folder}/{suite}.ans", "wb") as file:
            marshal.dump(answers, file, MARSHAL_VERSION)
