"""Compares structures with TM-align, on the pairs that a filter finds worth its time."""

import logging
from collections.abc import Collection, Mapping
from importlib.metadata import version
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.chains import MAX_CHAIN_LENGTH, MIN_CHAIN_LENGTH, Chain
from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.hits import Hits, Kind, range_owners
from gpu_cmsearch.core.ids import examples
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

log = logging.getLogger(__name__)

SMALL_SET = 32
"""Up to this many chains, every pair is aligned."""

LOW_PLDDT = 50
"""AlphaFold's "very low" band, where coordinates mean nothing. Above it a fold may be right."""

MIN_STRETCH = 5
"""A shorter dip in confidence is a loop's tip, and a shorter rise amid disorder is noise."""

MIN_CONFIDENT = 20
"""Fewer residues than this, left of a prediction, would match any helix or hairpin."""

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
    chain's ten nearest from about 0.45 up. Stretches of low pLDDT are left out, and count in
    neither score, but ranges are in the numbering of the whole chains.

    Args:
        new: If given, only pairs with a member among these ids are compared.
        checkpoint: A folder for finished blocks, from which the same call resumes.
        mapper: Runs the blocks, in place of this computer's cores.
    """
    _check(chains, new or ())
    kept = {name: at for name, chain in chains.items() if (at := _confident(chain)) is not None}
    unsure = sorted(name for name, at in kept.items() if len(at) < MIN_CONFIDENT)
    xyz = {name: chain.xyz for name, chain in chains.items()}
    xyz |= {name: xyz[name][at] for name, at in kept.items()}
    # TM-align is not quite symmetric. In this order a pair's score is the same in any set.
    names = sorted(chains.keys() - unsure, key=lambda name: (len(xyz[name]), name))
    traces = [xyz[name] for name in names]
    names += unsure
    wanted = set(names if new is None else new)
    is_new = np.array([name in wanted for name in names], bool)
    if unsure := [name for name in unsure if name in wanted]:
        log.warning(
            "Predictions with fewer than %d confident residues (pLDDT of %d or more) are compared "
            "with no structure: %s (%s in all).",
            *(MIN_CONFIDENT, LOW_PLDDT, examples(unsure), f"{len(unsure):,}"),
        )
    runner = BlockRunner(checkpoint, progress, mapper)
    rows = _align(traces, _pairs(traces, is_new[: len(traces)], runner), runner)
    if kept:
        _renumber(rows, [kept.get(name) for name in names])
    turn = ~is_new[rows["query"]]  # A row's query is a new chain.
    rows["query"][turn], rows["target"][turn] = rows["target"][turn], rows["query"][turn]
    rows["ranges"][turn] = np.roll(rows["ranges"][turn], 2, axis=1)
    return as_hits(Kind.TMSCORE, names, rows, np.flatnonzero(is_new))


def _confident(chain: Chain) -> NDArray[np.intp] | None:
    """Return the positions of the residues to compare, or None for all of them."""
    if chain.plddt is None:
        return None
    keep = ~_in_stretches(chain.plddt < LOW_PLDDT)
    return None if keep.all() else np.flatnonzero(_in_stretches(keep))


def _in_stretches(marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Unmark the runs shorter than `MIN_STRETCH`."""
    run = np.cumsum(np.diff(marked, prepend=marked[:1]))
    return marked & (np.bincount(run)[run] >= MIN_STRETCH)


def _renumber(rows: NDArray, kept: list[NDArray[np.intp] | None]) -> None:
    """Turn ranges that count the compared residues into those of the whole chains, in place."""
    tables = [np.empty(0, np.intp) if at is None else np.append(0, at + 1) for at in kept]
    sizes, numbers = np.array([len(table) for table in tables]), np.concatenate(tables)
    starts = np.cumsum(sizes) - sizes
    chain = range_owners(rows["query"], rows["target"])
    cut = sizes[chain] > 0
    rows["ranges"][cut] = numbers[starts[chain[cut]] + rows["ranges"][cut]]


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
