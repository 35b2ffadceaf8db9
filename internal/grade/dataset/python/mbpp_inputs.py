"""Restores the tuples, sets and complex numbers in the inputs of MBPP+, which its file can hold only as JSON."""

from collections.abc import Callable
from typing import cast

Convert = Callable[[object], object]


def items(value: object) -> list[object]:
    return list(cast(list[object], value))


def as_tuple(value: object) -> object:
    return tuple(items(value))


def list_of_tuples(value: object) -> object:
    return [as_tuple(item) for item in items(value)]


def tuple_of_tuples(value: object) -> object:
    return as_tuple(list_of_tuples(value))


def tuple_of_tuples_and_scalars(value: object) -> object:
    return tuple(as_tuple(item) if isinstance(item, list) else item for item in items(value))


def nested_tuples(value: object) -> object:
    return tuple(map(nested_tuples, value)) if isinstance(value, list) else value


def dict_of_tuples(value: object) -> object:
    return {key: as_tuple(item) for key, item in cast(dict[str, object], value).items()}


def sets_or_empty_dicts(value: object) -> object:
    return [set(item) if item and isinstance(item, list) else {} for item in items(value)]


def as_float(value: object) -> object:
    return float(cast(str, value))


def as_complex(value: object) -> object:
    return complex(cast(str, value))


# Each row has a conversion, the position of the argument that it applies to (None for all), and the tasks' numbers.
CONVERSIONS: list[tuple[Convert, int | None, set[int]]] = [
    (as_tuple, None, {2, 116, 132, 143, 222, 261, 273, 394, 399, 421, 424, 429, 470, 560, 579, 596, 616, 630}),
    (as_tuple, None, {726, 740, 744, 809}),
    (as_tuple, 0, {250, 307, 405, 446, 617, 720, 763, 808}),
    (as_tuple, 1, {106, 750}),
    (list_of_tuples, None, {63, 64, 70, 94, 120, 237, 272, 299, 400, 409, 417, 438, 473, 614, 780}),
    (list_of_tuples, 0, {75, 413, 444, 753}),
    (tuple_of_tuples, None, {259, 401, 445}),
    (tuple_of_tuples_and_scalars, 0, {278}),
    (nested_tuples, None, {580, 615, 791}),
    (dict_of_tuples, 0, {722}),
    (sets_or_empty_dicts, 0, {115}),
    (as_float, 0, {124}),
    (as_complex, 1, {124}),
    (as_complex, 0, {252}),
]


def restore(task: int, arguments: list[object]) -> list[object]:
    for convert, position, tasks in CONVERSIONS:
        if task in tasks:
            arguments = [convert(value) if position in (None, at) else value for at, value in enumerate(arguments)]
    return arguments
