"""Compares structures with TM-align, on the pairs that a filter finds worth its time."""

from collections.abc import Collection, Mapping
from importlib.metadata import version
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.chains import MAX_CHAIN_LENGTH, MIN_CHAIN_LENGTH, Chain
from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.hits import Hits, Kind
from gpu_cmsearch.runtime.progress import Progress, silent
from gpu_cmsearch.runtime.threads import Mapper
from gpu_cmsearch.similarity.blocks import (
    HIT,
    BlockRunner,
    as_hits,
    pair_blocks,
    process_map,
    unordered,
)
from gpu_cmsearch.similarity.tmalign import align_pairs

SMALL_SET = 32
"""Up to this many chains, every pair is aligned."""

_BLOCK_CELLS = 500_000  # Products of two lengths: about a second of TM-align.


def compare_structures(
    chains: Mapping[str, Chain],
    *,
    new: Collection[str] | None = None,
    checkpoint: Path | None = None,
    progress: Progress = silent,
    mapper: Mapper | None = None,
) -> Hits:
    """Return the mean of TM-align's two scores, with each unordered pair once and no self pairs.

    Past `SMALL_SET` chains, only the pairs likely to score 0.6 or more are aligned, and each
    chain's ten nearest from about 0.45 up.

    Args:
        new: If given, only pairs with a member among these ids are compared.
        checkpoint: A folder for finished blocks, from which the same call resumes.
        mapper: Runs the blocks, in place of this computer's cores.
    """
    _check(chains, new or ())
    # TM-align is not quite symmetric. In this order a pair's score is the same in any set.
    names = sorted(chains, key=lambda name: (len(chains[name]), name))
    traces = [chains[name].xyz for name in names]
    wanted = set(names if new is None else new)
    is_new = np.array([name in wanted for name in names], bool)
    runner = BlockRunner(checkpoint, progress, mapper)
    rows = _align(traces, _pairs(traces, is_new, runner), runner)
    turn = ~is_new[rows["query"]]  # A row's query is a new chain.
    rows["query"][turn], rows["target"][turn] = rows["target"][turn], rows["query"][turn]
    rows["ranges"][turn] = np.roll(rows["ranges"][turn], 2, axis=1)
    return as_hits(Kind.TMSCORE, names, rows, np.flatnonzero(is_new))


def _check(chains: Mapping[str, Chain], new: Collection[str]) -> None:
    for name in new:
        if name not in chains:
            raise InputError(f"{name} is named as new, but has no structure.")
    for name, chain in chains.items():
        if len(chain) < MIN_CHAIN_LENGTH:
            raise InputError(
                f"{name} has {len(chain)} residues; TM-align needs {MIN_CHAIN_LENGTH}."
            )
        if len(chain) > MAX_CHAIN_LENGTH:
            raise LimitError(
                f"{name} has {len(chain):,} residues; the limit for a structure is "
                f"{MAX_CHAIN_LENGTH:,}. Cut it into domains."
            )


def _pairs(
    traces: list[NDArray], is_new: NDArray[np.bool_], runner: BlockRunner
) -> NDArray[np.int32]:
    """Return the pairs (i, j), i < j, to align."""
    if len(traces) <= SMALL_SET or not is_new.any():
        grid = np.meshgrid(np.flatnonzero(is_new), np.arange(len(traces)))
        return unordered(np.stack(grid, axis=-1).reshape(-1, 2))
    from gpu_cmsearch.similarity.prefilter import choose_pairs  # A small set need not load Numba.

    return choose_pairs(traces, is_new, runner)


def _align(traces: list[NDArray], pairs: NDArray[np.int32], runner: BlockRunner) -> NDArray:
    lengths = np.array([len(trace) for trace in traces], np.int64)
    # tmtools holds the GIL. Starting processes takes about as long as two blocks do.
    local: Mapper = process_map if lengths[pairs].prod(axis=1).sum() > 2 * _BLOCK_CELLS else map
    blocks = pair_blocks(pairs, lengths, traces, _BLOCK_CELLS)
    inputs: list[str | NDArray] = [version("tmtools"), pairs, *traces]
    rows = runner.run("Aligning structures", align_pairs, *blocks, inputs=inputs, local=local)
    return np.concatenate([np.empty(0, HIT), *rows])
