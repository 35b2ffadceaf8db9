"""Turns a sample's values into plain data, and reports failures. A run that needs neither does not import this."""

import os
import reprlib
import sys
from collections.abc import Set as AbstractSet
from numbers import Number
from typing import BinaryIO, NoReturn

SCALARS = {type(None), bool, int, float, complex, str, bytes}


def plain(value: object) -> object:
    """Returns an equal value of built-in types. If there is none, it returns (..., text), which equals no answer."""
    if type(value) in SCALARS:
        return value
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, tuple):
        return tuple(plain(item) for item in value)
    if isinstance(value, AbstractSet):
        return frozenset(plain(item) for item in value)
    if isinstance(value, str):
        return "".join(value)
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    if type(value).__module__ == "numpy" and getattr(value, "shape", None) == () and hasattr(value, "item"):
        value = value.item()
        if type(value) in SCALARS:
            return value
    if isinstance(value, Number):
        for kind in float, int, complex:
            try:
                if (number := kind(value)) == value:  # type: ignore[arg-type, call-overload]
                    return number
            except (ArithmeticError, TypeError, ValueError):
                continue
    return ..., show(value)


class ShortRepr(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlist = self.maxtuple = self.maxset = self.maxfrozenset = self.maxdict = 12
        self.maxstring = self.maxlong = self.maxother = 80

    def repr_int(self, x: int, level: int) -> str:
        # Writing a huge number in decimal takes quadratic time.
        return super().repr_int(x, level) if x.bit_length() < 10_000 else f"<an integer of {x.bit_length()} bits>"

    def repr_tuple(self, x: tuple[object, ...], level: int) -> str:
        return str(x[1]) if len(x) == 2 and x[0] is ... else super().repr_tuple(x, level)


def show(value: object) -> str:
    """Returns a short form of a value, on one line."""
    text = ShortRepr().repr(value).replace("\n", " ")
    return text if len(text) <= 250 else text[:250] + "..."


def show_call(name: str, arguments: list[object]) -> str:
    return f"{name}({', '.join(map(show, arguments)):.300})"


def fail(errors: BinaryIO, error: BaseException, where: str) -> NoReturn:
    """Ends the process, with one line that names the error."""
    cause = f"{type(error).__name__}: {error!s:.300}".replace("\n", " ").removesuffix(": ")
    errors.write(f"{cause}, {where}\n".encode(errors="replace"))
    errors.flush()
    os._exit(1)


def reject(message: str) -> NoReturn:
    """Ends a validator with the verdict WA."""
    with open(sys.argv[3] + "judgemessage.txt", "w", encoding="utf-8", errors="replace") as feedback:
        feedback.write(message)
    os._exit(43)
