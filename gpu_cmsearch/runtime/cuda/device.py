"""What the current device has."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import cupy


@dataclass(frozen=True)
class Properties:
    name: str
    memory_bytes: int
    generation: int  # The major part of the compute capability.


def properties() -> Properties:
    """Return the current device's name, memory and generation."""
    return _properties(cupy.cuda.Device().id)


@cache
def _properties(device: int) -> Properties:
    found = cupy.cuda.runtime.getDeviceProperties(device)
    return Properties(
        found["name"].decode(),
        found["totalGlobalMem"],
        found["major"],
    )


def free_bytes() -> int:
    """Return what the driver and CuPy's pool have free, within the pool's limit if it has one."""
    pool = cupy.get_default_memory_pool()
    free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
    limit = pool.get_limit()
    return min(free, limit - pool.used_bytes()) if limit else free


def scratch_bytes() -> int:
    """Return what one launch may take as working memory. More would not keep more threads busy."""
    return min(free_bytes() // 4, 1 << 30)


def describe() -> str:
    return f"{properties().name}, {properties().memory_bytes / 2**30:.0f} GiB"


def in_scratch(starts: cupy.ndarray) -> Iterator[tuple[int, int, int]]:
    """Yield runs of jobs that have room together: the first, the one after, and their words.

    Args:
        starts: The `offsets` of the 4-byte words that each job needs.
    """
    first = 0
    while first < len(starts) - 1:
        room = starts[first : first + 1] + scratch_bytes() // 4
        last = max(int(cupy.searchsorted(starts, room, "right")[0]) - 1, first + 1)
        yield first, last, int(starts[last] - starts[first])
        first = last
