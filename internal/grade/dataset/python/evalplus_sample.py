"""Calls a sample on each input of one EvalPlus suite, and prints what it returned. This box holds no answers."""

import marshal
import os
import sys
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NoReturn, cast

from running import encode, load, take_stream

if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # The public module takes longer to import than most samples take to run.

# A call may take this many times as long as the reference did.
TIME_FACTOR = 4


class Timer:
    """Bounds the time by the clock, less the time spent waiting for a processor, so a busy host changes no verdict."""

    def __init__(self, expired: Callable[[TimeoutError], NoReturn]) -> None:
        self.expired, self.limit, self.deadline = expired, 0.0, 0.0
        try:
            self.statistics: int | None = os.open("/proc/self/schedstat", os.O_RDONLY)
        except OSError:
            self.statistics = None
        signal.signal(signal.SIGALRM, lambda *_: self.check())

    def now(self) -> float:
        waited = 0 if self.statistics is None else int(os.pread(self.statistics, 99, 0).split()[1])
        return time.monotonic() - waited / 1e9

    def start(self, limit: float) -> None:
        self.limit, self.deadline = limit, self.now() + limit
        signal.setitimer(signal.ITIMER_REAL, limit)

    def stop(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)

    def check(self) -> None:
        if (left := self.deadline - self.now()) <= 0.001:
            self.expired(TimeoutError(f"it took longer than {self.limit:.3g} s"))
        signal.setitimer(signal.ITIMER_REAL, left)


def main(source: str) -> None:
    least_limit = float(sys.argv[1])
    name, oracle, cases = marshal.loads(sys.stdin.buffer.read())
    out, errors = take_stream(1), take_stream(2)
    arguments, results = b"", []

    def stop(error: BaseException) -> NoReturn:
        from values import fail, show_call

        fail(errors, error, "in " + (show_call(name, marshal.loads(arguments)) if arguments else "loading the sample"))

    timer = Timer(stop)
    try:
        timer.start(least_limit * len(cases) + 2)
        function = cast(Callable[..., object], load(source, {}).get(name))
        if function is None:
            raise NameError(f"there is no function {name}")
        for arguments, seconds, hashed in cases:
            given = marshal.loads(arguments)
            timer.start(max(least_limit, TIME_FACTOR * seconds))
            value = function(*given)
            timer.stop()
            kind = type(value).__name__
            if hashed:
                from digests import digest

                value = digest(value)
            elif oracle == "set" and not isinstance(value, list | tuple):
                value = set(cast(Iterable[object], value))
            results.append((kind, encode(value)))
    except BaseException as error:
        timer.stop()
        stop(error)
    out.write(encode(results))
    out.flush()
    os._exit(0)
