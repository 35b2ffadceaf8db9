"""Runs a sample, and then tests that are assertions, as HumanEval and MBPP have them."""

import os
import sys
from contextlib import suppress


def describe(error: AssertionError, source: str) -> str:
    """Returns the assertion that failed, with its message and the values of its local variables."""
    import ast
    import reprlib

    line, variables, trace = 0, {}, error.__traceback__
    while trace:
        if trace.tb_frame.f_code.co_filename == "sample.py":
            line, variables = trace.tb_lineno, trace.tb_frame.f_locals
        trace = trace.tb_next
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Assert) and node.lineno <= line <= (node.end_lineno or 0):
            names = {part.id for part in ast.walk(node.test) if isinstance(part, ast.Name)}
            shown = [
                f"{name} = {reprlib.repr(value)}"
                for name, value in variables.items()
                if name in names and not callable(value) and not isinstance(value, type(sys))
            ]
            where = " where " + ", ".join(shown) if shown else ""
            message = f" ({error})" if error.args else ""
            return f"assert {ast.unparse(node.test):.600} failed{where}{message}"
    return repr(error)


def main(source: str) -> None:
    """Prints the word from standard input only after the tests return, so a sample that exits early does not pass."""
    report, out = sys.stdin.read(), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    module = sys.modules["sample"] = type(sys)("sample")
    write, leave = os.write, os._exit
    try:
        exec(compile(source, "sample.py", "exec"), vars(module))
    except AssertionError as error:
        report = "an assertion failed"
        with suppress(Exception):  # The values to show are the sample's, and may fail in any way.
            report = describe(error, source)
    write(out, report[:1000].encode(errors="replace"))
    leave(0)
