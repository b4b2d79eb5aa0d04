"""The thread pool for kernels that release the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from gpu_cmsearch.core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""Like `map`: applies a picklable function to picklable items, and yields the results in order."""

_thread = threading.local()
_blas_lock, _blas_limits = threading.Lock(), list[Any]()


def thread_count() -> int:
    """Return `NUMBA_NUM_THREADS`, or else the number of cores that this process may use."""
    if setting := os.environ.get("NUMBA_NUM_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise InputError(f"NUMBA_NUM_THREADS must be a positive number, not {setting!r}.")
        return int(setting)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `work(item)` in order, computed on all threads and a little ahead of the reader.

    Within the work of another such call, whose threads have the cores, it is a plain `map`.
    """
    if getattr(_thread, "in_pool", False):
        yield from map(work, items)
        return
    threads = thread_count()
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads, initializer=lambda: setattr(_thread, "in_pool", True))
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            while pending and (len(pending) > 2 * threads or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS from starting threads, until the last thread that asked for that is done."""
    with _blas_lock:
        _blas_limits.append(None if _blas_limits else _blas().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _blas_lock:
            if limit := _blas_limits.pop():
                limit.restore_original_limits()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def behind(work: Callable[[Item], Result], items: Iterable[Item], by: int = 1) -> Iterator[Result]:
    """Yield `work(item)` in order, computed on other threads while the next `by` items are made."""
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(by)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > by:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def split(costs: ArrayLike, budget: float) -> list[slice]:
    """Cut a list of positive costs into runs that pass `budget` by at most their last member."""
    costs = np.asarray(costs, np.float64)
    run = (np.cumsum(costs) - costs) // budget
    edges = [*np.flatnonzero(np.diff(run, prepend=-1)).tolist(), len(costs)]
    return list(map(slice, edges[:-1], edges[1:]))
