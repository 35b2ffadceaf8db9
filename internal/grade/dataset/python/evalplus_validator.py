"""Compares what a sample returned with the reference solution's answers. The rules are imported only if needed."""

import marshal
import os
import sys

EXIT_ACCEPT = 42

with open(sys.argv[2], "rb") as file:
    answers = marshal.loads(file.read())
unequal = []
try:
    results = marshal.loads(sys.stdin.buffer.read())
    for position, ((kind, result), (answer, tolerance)) in enumerate(zip(results, answers, strict=True)):
        if (got := marshal.loads(result)) != (expected := marshal.loads(answer)):
            unequal.append((position, kind, got, expected, tolerance))
except (EOFError, TypeError, ValueError):
    from values import reject

    reject("the sample exited before its tests ended")
if unequal:
    from evalplus_rules import check

    with open(sys.argv[1], "rb") as file:
        check(file.read(), unequal)
os._exit(EXIT_ACCEPT)
