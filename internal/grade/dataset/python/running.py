"""What every run of a sample needs. It is kept short, because compiling is most of the cost of a short run."""

import marshal
import os
import sys
from typing import BinaryIO

MARSHAL_VERSION = 4


def take_stream(fd: int) -> BinaryIO:
    """Returns the only way to write to a standard stream. What the sample prints there is discarded."""
    stream = os.fdopen(os.dup(fd), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), fd)
    return stream


def load(source: str, names: dict[str, object]) -> dict[str, object]:
    """Runs code as a module that starts with the given names, and returns the module's variables."""
    name = str(names.get("__name__", "sample"))
    module = sys.modules[name] = type(sys)(name)
    vars(module).update(names)
    exec(compile(source, "sample.py", "exec"), vars(module))
    return vars(module)


def encode(value: object) -> bytes:
    """Returns a value as data that holds no code, for the validator's box."""
    # marshal would take numpy's values for bytes.
    if "numpy" not in sys.modules:
        try:
            return marshal.dumps(value, MARSHAL_VERSION)  # type: ignore[arg-type]
        except ValueError:
            pass
    from values import plain

    return marshal.dumps(plain(value), MARSHAL_VERSION)  # type: ignore[arg-type]
