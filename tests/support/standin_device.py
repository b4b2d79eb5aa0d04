"""The stand-in's device: memory with a budget, streams, events and raw kernels.

Launches and asynchronous copies run as late as CUDA allows, so a missing wait gives a wrong answer.
"""

import math
import threading
import weakref
from contextlib import ExitStack

import numpy as np
from cupy.cuda.memory import OutOfMemoryError

from tests.support.host_kernels import HostKernel

DEFAULT_SHARED = 48 << 10
MAX_SHARED = 227 << 10
_lock = threading.RLock()  # Host builds of kernels keep their state in globals.


class Gpu:
    """The state of the device. Tests may set the sizes.

    Attributes:
        budget: Bytes in use past which an allocation raises `OutOfMemoryError`.
        hidden: Bytes of the budget that are reported free but cannot be had, as when another
            process takes them first.
        sent, fetched: Bytes copied to the device, and from it.
    """

    def reset(self):
        self.budget = 1 << 30
        self.hidden = 0
        self.generation = 9
        self.allocations = weakref.WeakSet()
        self.peak = 0
        self.launches = self.sent = self.fetched = 0
        self.queues = [Queue()]
        self._thread = threading.local()

    @property
    def used(self):
        with _lock:
            return sum(allocation.size for allocation in self.allocations)

    @property
    def streams(self):
        return vars(self._thread).setdefault("streams", [Stream.null])

    @property
    def stream(self):
        return self.streams[-1]

    def synchronize(self):
        for queue in self.queues:
            queue.run()


gpu = Gpu()


class Allocation:
    """Counts against the budget while an array or a view holds it."""

    def __init__(self, size):
        total = gpu.used + size
        if total > gpu.budget - gpu.hidden:
            raise OutOfMemoryError(size, gpu.used, 0)
        self.size = size
        gpu.peak = max(gpu.peak, total)
        with _lock:
            gpu.allocations.add(self)


class Queue:
    def __init__(self):
        self.pending, self.done = [], 0

    def mark(self):
        """Return a function that completes all the work queued so far."""
        with _lock:
            end = self.done + len(self.pending)
        return lambda: self.run(end)

    def run(self, end=math.inf):
        with _lock:
            while self.pending and self.done < end:
                self.done += 1
                self.pending.pop(0)()


class Stream:
    """Blocking streams wait for the default stream and it for them, so they share its queue."""

    def __init__(self, null=False, non_blocking=False):
        self._own = Queue() if non_blocking else None
        if non_blocking:
            gpu.queues.append(self._own)

    @property
    def _queue(self):
        return self._own or gpu.queues[0]

    def _submit(self, work):
        self._queue.pending.append(work)

    def __enter__(self):
        gpu.streams.append(self)
        return self

    def __exit__(self, *error):
        gpu.streams.pop()

    def synchronize(self):
        self._queue.run()

    def record(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        self._submit(event._complete)


Stream.null = Stream(null=True)


class Event:
    def __init__(self, block=False, disable_timing=False):
        self._complete = lambda: None

    def record(self, stream=None):
        self._complete = (stream or gpu.stream)._queue.mark()

    def synchronize(self):
        self._complete()


class Device(ExitStack):
    def __init__(self, device=0):
        super().__init__()
        self._id = device

    @property
    def id(self):
        return self._id

    @property
    def mem_info(self):
        return gpu.budget - gpu.used, gpu.budget

    def synchronize(self):
        gpu.synchronize()


def device_properties(device):
    return {
        "name": b"Stand-in",
        "totalGlobalMem": gpu.budget,
        "major": gpu.generation,
        "sharedMemPerBlockOptin": MAX_SHARED,
    }


class MemoryPool:
    """A pool that keeps nothing back."""

    def used_bytes(self):
        return gpu.used

    def free_bytes(self):
        return 0

    def get_limit(self):
        return 0

    def free_all_blocks(self):
        gpu.synchronize()


class RawModule:
    def __init__(self, *, code, options=(), name_expressions=()):
        self._code, self._names = code, name_expressions

    def get_function(self, name):
        assert name in self._names, f"{name} is not among the name expressions"
        return RawKernel(HostKernel(self._code, name))


class RawKernel:
    """Unlike CuPy's, checks each argument against the C++ signature."""

    def __init__(self, kernel):
        self._kernel = kernel
        self._shared_limit = DEFAULT_SHARED

    @property
    def max_dynamic_shared_size_bytes(self):
        return self._shared_limit

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, size):
        assert size <= MAX_SHARED, "no device has that much shared memory"
        self._shared_limit = size

    def __call__(self, grid, block, args, *, shared_mem=0):
        kernel = self._kernel
        grid, block = ((*shape, 1, 1)[:3] for shape in (grid, block))
        assert min(*grid, *block) > 0, "an empty grid or block"
        assert grid[0] < 2**31, "the grid is too long"
        assert max(grid[1:]) < 2**16, "the grid is too high"
        assert math.prod(block) <= 1024, "the block is too large"
        assert shared_mem <= self._shared_limit, "too much shared memory"
        for place, (value, wanted) in enumerate(zip(args, kernel.signature, strict=True)):
            if _type_of(value) != wanted and not (value is None and wanted.endswith("*")):
                raise TypeError(f"{kernel.name} takes {wanted} at {place}, not {_type_of(value)}")
        values = [getattr(value, "_data", value) for value in args]
        gpu.launches += 1
        gpu.stream._submit(lambda: kernel.run(grid, block, shared_mem, values))


def _type_of(value):
    if hasattr(value, "_data"):
        return value.dtype.str[1:] + "*"
    return value.dtype.str[1:] if isinstance(value, np.generic) else type(value).__name__


gpu.reset()
