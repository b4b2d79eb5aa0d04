"""Compares structures: a filter picks pairs by their letters, and the aligner scores them."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.chains import MAX_CHAIN_LENGTH, MIN_CHAIN_LENGTH, Chain
from gpu_cmsearch.core.copies import Copies
from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.hits import Hits
from gpu_cmsearch.core.ids import examples
from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.runtime.arrays import expand_ranges
from gpu_cmsearch.runtime.progress import Progress, silent
from gpu_cmsearch.runtime.threads import Mapper
from gpu_cmsearch.similarity.blocks import BlockRunner
from gpu_cmsearch.similarity.prefilter import choose_pairs
from gpu_cmsearch.similarity.spelling import LOW_PLDDT, MIN_CONFIDENT, Spelt, spell_chains
from gpu_cmsearch.similarity.superposing import superpose

log = logging.getLogger(__name__)

SMALL_SET = 32
"""Up to this many chains, every pair is aligned and listed."""

LEAST_SCORE = 0.45
"""What a hit of a larger set reaches. An edge of the default network needs 0.48."""


def compare_structures(
    chains: Mapping[str, Chain],
    *,
    new: Collection[str] | None = None,
    checkpoint: Path | None = None,
    progress: Progress = silent,
    mapper: Mapper | None = None,
    backend: str = "auto",
) -> Hits:
    """Return each unordered pair once, with no self pairs. The value is the mean of two TM-scores.

    `tmscores` has both and the likeness, `ranges` the part that matches, and `pieces` the
    alignment. Past `SMALL_SET` chains, a pair is listed if its letters pass the filter and its mean
    or its domain score reaches `LEAST_SCORE`. Stretches of low pLDDT are left out, and count in
    no score, but residues are numbered as in the whole chains.

    Args:
        new: If given, only pairs with a member among these ids are compared, and it is their query.
        checkpoint: A folder for finished blocks, from which the same call resumes.
        mapper: Runs the blocks, in place of this computer. `backend` is then chosen where they run.
    """
    for name in new or ():
        if name not in chains:
            raise InputError(f"{name} is named as new, but has no structure.")
    names, wanted = sorted(chains), set(chains if new is None else new)
    is_new = np.array([name in wanted for name in names], bool)
    spelt = prepare(names, [chains[name] for name in names], is_new, progress)
    found = among(spelt, is_new, BlockRunner(checkpoint, progress, mapper), backend)
    searched = np.flatnonzero(is_new)
    return Hits.from_codes(
        found.kind,
        names,
        found.query,
        found.target,
        found.value,
        searched=searched,
        ranges=found.ranges,
        pieces=found.pieces,
        tmscores=found.tmscores,
    )


def prepare(
    names: Sequence[str], chains: Sequence[Chain | None], new: NDArray[np.bool_], progress: Progress
) -> Spelt:
    """Check and spell the chains, and say which of the `new` ones cannot be compared."""
    for name, chain in zip(names, chains, strict=True):
        if chain is not None and len(chain) < MIN_CHAIN_LENGTH:
            raise InputError(
                f"{name} has {len(chain)} residues; a structure needs {MIN_CHAIN_LENGTH}."
            )
        if chain is not None and len(chain) > MAX_CHAIN_LENGTH:
            raise LimitError(
                f"{name} has {len(chain):,} residues; the limit for a structure is "
                f"{MAX_CHAIN_LENGTH:,}. Cut it into domains."
            )
    spelt = spell_chains(chains, progress)
    left_out = np.setdiff1d(np.flatnonzero(new), spelt.spelling.proteins).tolist()
    if unsure := [names[i] for i in left_out if chains[i]]:
        log.warning(
            "Predictions with fewer than %d confident residues (pLDDT of %d or more) are compared "
            "with no structure: %s (%s in all).",
            *(MIN_CONFIDENT, LOW_PLDDT, examples(unsure), f"{len(unsure):,}"),
        )
    return spelt


def among(spelt: Spelt, new: NDArray[np.bool_], runner: BlockRunner, backend: str) -> Pairs:
    """Return the hits between proteins of which one, the query, is `new`."""
    pairs = _unordered_pairs(spelt, new[spelt.spelling.proteins], runner, backend)
    found = superpose(spelt, spelt, pairs, _least(spelt), runner, backend)
    return found.turned(~new[found.query]).best()


def _unordered_pairs(
    spelt: Spelt, new: NDArray[np.bool_], runner: BlockRunner, backend: str
) -> NDArray[np.int32]:
    """Return each pair once. With the later chain first, its score is the same in any set."""
    everyone = np.arange(len(new))
    pairs = _chosen(spelt, everyone[new], spelt, everyone, runner, backend)
    picked = _chosen(spelt, everyone[~new], spelt, everyone[new], runner, backend)
    low, high = np.sort(np.concatenate([pairs, picked])).T
    codes = np.sort((high.astype(np.int64) << 32 | low)[low != high])
    codes = codes[np.diff(codes, prepend=-1) > 0]
    return np.stack([codes >> 32, codes & 0xFFFFFFFF], axis=1, dtype=np.int32)


def against(
    queries: Spelt, asking: NDArray[np.bool_], subjects: Spelt, runner: BlockRunner, backend: str
) -> Pairs:
    """Return the hits of the `asking` proteins of one set on those of another, without pieces."""
    chains, everyone = np.flatnonzero(asking[queries.spelling.proteins]), len(subjects.spelling)
    pairs = _chosen(queries, chains, subjects, np.arange(everyone), runner, backend)
    found = superpose(queries, subjects, pairs, _least(subjects), runner, backend)
    return replace(found, pieces=None).best()


def against_members(
    queries: Spelt,
    query: NDArray,
    leader: NDArray,
    copies: Copies,
    chains: Callable[[NDArray[np.bool_]], Sequence[Chain | None]],
    runner: BlockRunner,
    backend: str,
) -> Pairs:
    """Return the hits of some queries on the other members of some leaders' groups.

    Args:
        chains: Returns those of the proteins that are marked.
    """
    first = copies.starts[leader]
    row, at = expand_ranges(first + 1, first + copies.structures[leader])
    members = spell_chains(
        chains(np.bincount(copies.members[at], minlength=len(copies.leaders)) > 0)
    )
    pairs = np.stack([queries.chain_of(query[row]), members.chain_of(copies.members[at])], axis=1)
    found = superpose(queries, members, pairs[(pairs >= 0).all(axis=1)], 0, runner, backend)
    return replace(found, pieces=None)


def _least(subjects: Spelt) -> float:
    return LEAST_SCORE if len(subjects.spelling) > SMALL_SET else 0.0


def _chosen(
    queries: Spelt,
    asking: NDArray,
    subjects: Spelt,
    offered: NDArray,
    runner: BlockRunner,
    backend: str,
) -> NDArray:
    if _least(subjects):
        return choose_pairs(queries.spelling, asking, subjects.spelling, offered, runner, backend)
    return np.stack(np.meshgrid(asking, offered), axis=-1).reshape(-1, 2)
