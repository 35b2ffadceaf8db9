"""Hashes answers that are too large to store. Values that Python finds equal, such as 1 and 1.0, get the same hash."""

import hashlib
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import cast

from values import SCALARS, plain, show

CHUNK = 1 << 14
KINDS = SCALARS | {type(...), list, tuple, frozenset, dict}


def digest(value: object) -> tuple[object, str, bytes]:
    """Returns what stands for a value: a short form to show, and its hash."""
    return ..., show(value), hash_of(value)


def hash_of(value: object) -> bytes:
    total = hashlib.sha256()
    for part in parts([value]):
        total.update(b"%d:" % len(part))
        total.update(part)
    return total.digest()


def parts(values: Iterable[object]) -> Iterator[bytes]:
    values = iter(values)
    while chunk := list(islice(values, CHUNK)):
        yield from chunk_parts(chunk)


def chunk_parts(chunk: list[object]) -> Iterator[bytes]:
    """Encodes values of one kind together, since a loop over millions of them would take longer than the sample."""
    try:
        text = "\0".join(cast(list[str], chunk))
    except TypeError:
        pass
    else:
        yield b"strings %d" % len(chunk)
        if text.count("\0") >= len(chunk):
            yield lengths(chunk)
        yield text.encode(errors="surrogatepass")
        return
    kinds = set(map(type, chunk))
    if not kinds <= KINDS:
        yield from chunk_parts([value if type(value) in KINDS else plain(value) for value in chunk])
    elif kinds <= {bool, int, float} and (numbers := doubles(cast(list[float], chunk))):
        yield b"numbers"
        yield numbers
    elif kinds in ({list}, {tuple}):
        yield kinds.pop().__name__.encode()
        yield lengths(chunk)
        yield from parts(chain.from_iterable(cast(list[list[object]], chunk)))
    elif len(chunk) > 1:
        for value in chunk:
            yield from chunk_parts([value])
    else:
        yield from single_parts(chunk[0])


def lengths(chunk: list[object]) -> bytes:
    return array("q", map(len, cast(list[str], chunk))).tobytes()


def doubles(numbers: list[float]) -> bytes:
    """Returns the numbers as doubles, or nothing if that would change one."""
    try:
        packed = array("d", numbers)
    except OverflowError:
        return b""
    if packed.tolist() != numbers:
        return b""
    if 0 in numbers:
        packed = array("d", [number + 0.0 for number in packed])  # This turns -0.0 into 0.0.
    return packed.tobytes()


def single_parts(value: object) -> Iterator[bytes]:
    yield type(value).__name__.encode()
    if isinstance(value, int):
        yield value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True)
    elif isinstance(value, dict | frozenset):
        yield b"".join(sorted(map(hash_of, value.items() if isinstance(value, dict) else value)))
    else:
        yield repr(value).encode()
