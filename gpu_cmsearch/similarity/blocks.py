"""Runs a comparison as independent blocks, with progress, and resumes it after an interruption."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.version import CACHE_VERSIONS
from gpu_cmsearch.runtime import costs
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.checkpoint import Checkpoint
from gpu_cmsearch.runtime.progress import Progress
from gpu_cmsearch.runtime.threads import Mapper

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BlockRunner:
    """Where blocks run, who is told of their progress, and where their results are kept.

    Attributes:
        mapper: Takes the place of every stage's own way of using this computer's cores.
    """

    checkpoint: Path | None
    progress: Progress
    mapper: Mapper | None

    def device(self, backend: str, cpu_seconds: float) -> tuple[str, int, Mapper]:
        """Choose a back end once for a whole stage, with its `block_scale` and its `map`.

        A mapper's workers may have other devices than ours, and choose for themselves.
        """
        if self.mapper is not None and (backend != "auto" or costs.repays_gpu(cpu_seconds)):
            return backend, 1, self.mapper
        chosen = get_backend(backend, cpu_seconds)
        return chosen.name, chosen.block_scale, chosen.map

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
            store = Checkpoint(
                self.checkpoint, [stage, str(CACHE_VERSIONS), np.array(sizes), *inputs]
            )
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


def as_record(**arrays: NDArray) -> NDArray:
    """Make one result of several arrays."""
    fields = [(name, array.dtype, array.shape) for name, array in arrays.items()]
    return np.array(tuple(arrays.values()), fields)
