"""What one timing holds, and how its compiling and copying are measured."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from gpu_cmsearch.runtime.arrays import to_host
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.runtime.timing import best_time, timed


@dataclass(frozen=True)
class Timing:
    """One task, at one size and precision, on one back end. Times are in seconds.

    Attributes:
        task: A solver, or `gumbel`.
        size: The structures in the network, or the scores in a fit.
        items: The queries solved, or the rows fitted, in one call.
        rate: Items a second, from host arrays to host arrays, once compiled and set up.
        compile: Compiling the kernels, or loading them from the cache, at their first use.
        setup: Ordering, expanding or factoring a problem, and putting it on the device.
        transfer: Copying one call's input to the device and its results back.
        compute: The call without those copies.
        bytes_moved: What the call's steps would read and write if nothing stayed in a cache and
            no zero was skipped. None for dense algebra, which memory does not bound.
        bandwidth_share: `bytes_moved / compute`, over the device's measured copy rate.
        error: The largest difference from the reference; relative, for a fit.
        agrees: The error is within what the tolerance and the precision allow.
    """

    task: str
    size: int
    backend: str
    precision: str
    items: int
    rate: float
    compile: float
    setup: float
    transfer: float
    compute: float
    bytes_moved: int | None
    bandwidth_share: float | None
    error: float
    agrees: bool


def first_use(work: Callable[[], Any]) -> float:
    """Return how much longer the first call of some small work takes than the second."""
    return max(timed(work)[0] - timed(work)[0], 0.0)


def transfer_time(backend: Backend, sent: Sequence[NDArray], returned: Sequence[NDArray]) -> float:
    """Return the time that it takes to copy some arrays to a device, and others from it."""
    resident = [backend.xp.asarray(array) for array in returned]

    def copy() -> None:
        for array in sent:
            backend.xp.asarray(array)
        for array in resident:  # These wait for the copies before them.
            to_host(array)

    return best_time(copy, 0.1)
