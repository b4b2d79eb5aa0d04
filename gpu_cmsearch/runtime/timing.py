"""The one loop by which work is timed. The work must end on the host, not in a GPU's queue."""

import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


def timed(work: Callable[[], Result]) -> tuple[float, Result]:
    """Return the time of one call, and its result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def best_run(work: Callable[[], Result], seconds: float, calls: int = 20) -> tuple[float, Result]:
    """Repeat until `seconds` or `calls` are used up. Return the best time, and the last result."""
    times = []
    while True:
        spent, result = timed(work)
        times.append(spent)
        if sum(times) >= seconds or len(times) >= calls:
            return min(times), result
        del result  # So that no call runs with less memory than the first.


def best_time(work: Callable[[], object], seconds: float) -> float:
    """Return the shortest time of as many calls as it takes to pass `seconds`."""
    return best_run(work, seconds)[0]
