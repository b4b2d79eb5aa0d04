"""Runs a comparison as independent blocks, with progress, and resumes it after an interruption."""

import logging
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.hits import Hits, Kind
from gpu_cmsearch.runtime.checkpoint import Checkpoint
from gpu_cmsearch.runtime.progress import Progress
from gpu_cmsearch.runtime.threads import Mapper, split, thread_count

log = logging.getLogger(__name__)

HIT = np.dtype([("query", "i4"), ("target", "i4"), ("value", "f8"), ("ranges", "i4", 4)])
"""A row of a comparer's result, with the meanings of `Hits`."""


class ChainPairs(NamedTuple):
    """A block of pairs: (pairs, 2) chain numbers, and what is needed of each chain named."""

    pairs: NDArray[np.int32]
    chains: dict[int, Any]


@dataclass(frozen=True)
class BlockRunner:
    """Where blocks run, who is told of their progress, and where their results are kept.

    Attributes:
        mapper: Takes the place of every stage's own way of using this computer's cores.
    """

    checkpoint: Path | None
    progress: Progress
    mapper: Mapper | None

    def run(
        self,
        stage: str,
        work: Callable[[Any], NDArray],
        item: Callable[[int], Any],
        sizes: Sequence[int],
        *,
        inputs: Iterable[str | NDArray],
        local: Mapper,
    ) -> list[NDArray]:
        """Return `work(item(b))` for every block b. Items are made only as they are needed.

        Args:
            sizes: Each block's units of progress. The split must not depend on the core count.
            inputs: Everything that the results depend on.
            local: The mapper that suits `work` on this computer.
        """
        results: dict[int, NDArray] = {}
        store = None
        if self.checkpoint is not None:
            store = Checkpoint(self.checkpoint, [stage, np.array(sizes), *inputs])
            results = {b: kept for b in range(len(sizes)) if (kept := store.load(b)) is not None}
        done, total = sum(sizes[block] for block in results), sum(sizes)
        if results:
            log.info("%s: resuming with %s of %s done", stage, f"{done:,}", f"{total:,}")
        self.progress(stage, done, total)

        if missing := [block for block in range(len(sizes)) if block not in results]:
            computed = (self.mapper or local)(work, map(item, missing))
            for block, result in zip(missing, computed, strict=True):
                if store is not None:
                    store.save(block, result)
                results[block] = result
                done += sizes[block]
                self.progress(stage, done, total)
        return [results[block] for block in range(len(sizes))]


def as_hits(kind: Kind, names: Sequence[str], rows: NDArray, searched: NDArray) -> Hits:
    """Make `Hits` of `HIT` rows that index into `names`."""
    query, target, value, ranges = (rows[field].copy() for field in HIT.names or ())
    return Hits.from_codes(kind, names, query, target, value, searched=searched, ranges=ranges)


def pair_blocks(
    pairs: NDArray[np.int32], lengths: NDArray, chains: Sequence[Any], cells: int
) -> tuple[Callable[[int], ChainPairs], list[int]]:
    """Cut pairs into blocks of about so many products of two lengths: `run`'s items and sizes."""
    blocks = [pairs[rows] for rows in split(lengths[pairs].prod(axis=1), cells)]

    def item(block: int) -> ChainPairs:
        return ChainPairs(blocks[block], {i: chains[i] for i in np.unique(blocks[block]).tolist()})

    return item, [len(block) for block in blocks]


def unordered(pairs: NDArray) -> NDArray[np.int32]:
    """Return each of the (pairs, 2) once, as i < j, in ascending order and without self pairs."""
    low, high = np.sort(pairs[pairs[:, 0] != pairs[:, 1]].astype(np.int64)).T
    codes = np.unique(low << 32 | high)
    return np.stack([codes >> 32, codes & 0xFFFFFFFF], axis=1).astype(np.int32)


def process_map(work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """A `Mapper` for work that holds the GIL.

    Joblib's workers, unlike those of `multiprocessing`, do not run the caller's script again, so
    they work from a notebook or a script with no `__main__` guard.
    """
    from joblib import Parallel, delayed

    parallel = Parallel(
        thread_count(),
        backend="loky",
        return_as="generator",
        batch_size=1,
        max_nbytes=None,
        initializer=_follow_parent,
        initargs=(os.getpid(),),
    )
    results = parallel(delayed(work)(item) for item in items)
    try:
        for result in results:  # noqa: UP028 (`yield from` would close it before the lines below)
            yield result
    finally:
        with warnings.catch_warnings(action="ignore"):  # Joblib would warn of cancelled tasks.
            results.close()


def _follow_parent(parent: int) -> None:
    """End this worker with its parent, which cannot clean up if it is killed outright."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C the parent kills it, with no noise.

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":  # Elsewhere a launcher may stand between the two.
        threading.Thread(target=watch, daemon=True).start()
