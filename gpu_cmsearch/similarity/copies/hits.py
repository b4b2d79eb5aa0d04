"""Finds copies by tables of hits, in which a copy scores nearly as a protein does with itself."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.core.limits import MAX_SEQUENCE_LENGTH
from gpu_cmsearch.core.pairs import LEAST_EVALUE, Pairs, pair_ends, pair_keys
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.runtime.jit import kernel

_SAME_SEQUENCE = 0.85  # The share of its own score that 90% identity leaves a protein.
# For one shape, and for two structures that are the same: a TM-score, and a share of the own score.
_ONE_SHAPE, _SAME_STRUCTURE = (0.75, 0.5), (0.98, 0.9)
# -ln E of a protein of 150 residues on itself, by a sequence search and by Foldseek.
_USUAL_SEQUENCE, _USUAL_STRUCTURE = 200.0, 50.0


class Shares(NamedTuple):
    """Of a table's rows.

    Attributes:
        values: The row's score over the larger that its two proteins have on themselves.
        sure: Both self hits are known, and the scale has not run out. Otherwise the value is a
            guess, which may be too high.
    """

    values: NDArray[np.float64]
    sure: NDArray[np.bool_]


def shares(table: Pairs, size: int, usual: float = _USUAL_SEQUENCE) -> Shares:
    """Return how close each pair is. Probabilities and TM-scores are taken as they are."""
    if table.kind in (Kind.PROB, Kind.TMSCORE):
        return Shares(table.value, np.full(len(table), table.kind == Kind.TMSCORE))
    scores, own = _scores(table), table.query == table.target
    best, known = np.zeros(size), np.zeros(size, bool)
    for end in table.query, table.target:
        np.maximum.at(best, end, scores)
    known[table.query[own]] = True
    if table.kind == Kind.SCORE:  # A scale that is unknown, but for these.
        usual = np.median(best[known]) if known.any() else np.inf
    best = np.where(known, best, best.clip(usual)).clip(1e-9)
    if table.kind != Kind.SCORE:
        known &= best < -np.log(LEAST_EVALUE)
    larger = np.maximum(best[table.query], best[table.target])
    return Shares(scores / larger, known[table.query] & known[table.target])


def own_scores(given: Sources) -> NDArray[np.float64]:
    """Return each protein's score on itself by sequence, which grows with its length, or 0."""
    scores = np.zeros(len(given))
    for table in given.sequence_pairs:
        own = table.select(table.query == table.target)
        scores[own.query] = _scores(own)
    return scores


def joined(leaders: NDArray, given: Sources, free: NDArray[np.bool_], order: NDArray) -> NDArray:
    """Return the leaders after the `free` proteins have joined those that they are copies of.

    A sequence hit that is not `sure` needs the structures to be the same, too. That is enough
    where either protein is in no sequence search.
    """
    if not free.any():
        return leaders
    size = len(given)
    same = _keys(given.structure_pairs, size, _SAME_STRUCTURE, sure=True)
    pairs = [same[~given.has_sequence[np.stack(pair_ends(same))].all(axis=0)]]
    for table in given.sequence_pairs:
        close, sure = shares(table, size)
        rows = np.flatnonzero((close >= _SAME_SEQUENCE) & (table.query != table.target))
        keys = pair_keys(table.query[rows], table.target[rows])
        pairs.append(keys[sure[rows] | np.isin(keys, same)])
    one, other = pair_ends(np.concatenate(pairs))
    graph = _graph(leaders[one], leaders[other], size)
    leaders, free = leaders.copy(), free.copy()
    _stars(graph.indptr, graph.indices, order, free, leaders)
    return leaders


def parted_by_shape(
    leaders: NDArray, given: Sources, tabled: NDArray[np.bool_], order: NDArray
) -> NDArray:
    """Split the groups whose members the tables of structure hits do not join in one shape.

    Args:
        tabled: The proteins that those name. Two that have coordinates need no row.
    """
    everyone, size = np.arange(len(given)), len(given)
    placed = np.fromiter(map(bool, given.chains), bool, size)
    doubted = (leaders != everyone) & tabled & ~(placed & placed[leaders])
    if not doubted.any():
        return leaders
    from scipy.sparse.csgraph import connected_components

    one, other = pair_ends(_keys(given.structure_pairs, size, _ONE_SHAPE, sure=False))
    within = leaders[one] == leaders[other]
    ends = np.append(one[within], everyone[~doubted]), np.append(other[within], leaders[~doubted])
    part = connected_components(_graph(*ends, size), directed=False)[1]
    return order[np.unique(part[order], return_index=True)[1]][part]


def runs(given: Sources, members: NDArray, leaders: NDArray) -> NDArray:
    """Return `Copies.runs` of some members: one each, if its hit on the leader has ranges."""
    wanted, found = np.bincount(members, minlength=len(given)) > 0, [np.zeros((0, 4), np.int32)]
    for table in given.sequence_pairs:
        rows = np.flatnonzero(wanted[table.query] & (leaders[table.query] == table.target))
        if table.ranges is not None:
            rows = rows[(table.ranges[rows] > 0).all(axis=1)]
            firsts = table.ranges[rows][:, ::2]
            firsts = firsts - firsts.min(axis=1, keepdims=True) + 1
            length = np.full(len(rows), MAX_SEQUENCE_LENGTH)
            found.append(np.column_stack([table.query[rows], firsts, length]))
            wanted[table.query[rows]] = False
    return np.vstack(found)


def _scores(table: Pairs) -> NDArray[np.float64]:
    evalues = table.evalues(1)
    return table.value if evalues is None else -np.log(evalues)


def _keys(tables: Iterable[Pairs], size: int, marks: tuple[float, float], sure: bool) -> NDArray:
    """Return the pairs of structures that reach a TM-score, or a share of their own scores."""
    keys = [np.zeros(0, np.int64)]
    for table in tables:
        close = shares(table, size, _USUAL_STRUCTURE)
        rows = (close.values >= marks[table.kind != Kind.TMSCORE]) & (close.sure | (not sure))
        rows &= table.query != table.target
        keys.append(pair_keys(table.query[rows], table.target[rows]))
    return np.concatenate(keys)


def _graph(one: NDArray, other: NDArray, size: int) -> csr_array:
    ends = np.append(one, other), np.append(other, one)
    return csr_array((np.ones(len(ends[0]), bool), ends), (size, size))


@kernel
def _stars(
    starts: NDArray, neighbours: NDArray, order: NDArray, free: NDArray, leaders: NDArray
) -> None:
    """Give each leader its free neighbours, and theirs, whom a list that was cut may lack."""
    for leader in order:
        if leaders[leader] != leader:
            continue
        free[leader], own = False, neighbours[starts[leader] : starts[leader + 1]]
        for member in own:
            if free[member]:
                free[member], leaders[member] = False, leader
        for member in own:
            for at in range(starts[member], starts[member + 1] if leaders[member] == leader else 0):
                if free[neighbours[at]]:
                    free[neighbours[at]], leaders[neighbours[at]] = False, leader
