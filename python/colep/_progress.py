"""A line of progress that a terminal and a notebook both redraw."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

SECONDS_BETWEEN_LINES = 1.0


@contextmanager
def meter(stage: str, unit: str, total: int, shown: bool) -> Iterator[Callable[[int], None]]:
    """Gives the function that counts units as done. Quick work prints nothing."""
    started = printed = time.monotonic()
    done = 0

    def advance(units: int) -> None:
        nonlocal done, printed
        done, now = done + units, time.monotonic()
        if shown and (
            now - printed >= SECONDS_BETWEEN_LINES or done == total and printed > started
        ):
            printed, rate = now, done / (now - started)
            left = timedelta(seconds=round((total - done) / rate))
            line = f"{stage}: {100 * done // total}%, {rate:.0f} {unit}/s, {left} left"
            print(f"\r{line:<60}", end="", file=sys.stderr, flush=True)

    try:
        yield advance
    finally:
        if printed > started:
            print(file=sys.stderr)
