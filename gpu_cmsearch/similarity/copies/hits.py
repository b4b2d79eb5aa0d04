"""Finds copies by tables of hits, in which a copy scores nearly as a protein does with itself."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.core.limits import MAX_SEQUENCE_LENGTH
from gpu_cmsearch.core.pairs import LEAST_EVALUE, Pairs, pair_keys
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.runtime.jit import kernel
from gpu_cmsearch.runtime.sparse import from_entries
from gpu_cmsearch.similarity.copies.residues import LONGEST_UNPAIRED

_SAME_SEQUENCE = 0.85  # The share of its own score that 90% identity leaves a protein.
# For one shape, for a close one, and for the same structure. Other kinds of score go by shares.
_MARKS = {Kind.TMSCORE: (0.75, 0.9, 0.98), Kind.PROB: (0.99, 0.999, np.inf)}
_OTHER_MARKS = 0.5, 0.7, 0.9
# A pair of proteins is apart; or alike; or so close that what is close to one may join the other.
_APART, _ALIKE, _CLOSE = 1, 2, 3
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
        usual = np.median(best[known if known.any() else best > 0]) if (best > 0).any() else 1.0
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
    size, edges = len(given), list[Pairs]()
    for table in given.structure_pairs:
        close, sure = shares(table, size, _USUAL_STRUCTURE)
        edges.append(table.select((close >= _MARKS.get(table.kind, _OTHER_MARKS)[2]) & sure))
    same = np.concatenate([np.zeros(0, np.int64), *(pair_keys(t.query, t.target) for t in edges)])
    edges = [t.select(~(given.has_sequence[t.query] & given.has_sequence[t.target])) for t in edges]
    grades = [np.full(len(table), _CLOSE) for table in edges]
    for table in given.sequence_pairs:
        close, sure = shares(table, size)
        copy = (close >= _SAME_SEQUENCE) & _end_to_end(table, size)
        doubted = np.flatnonzero(copy & ~sure)
        copy[doubted] = np.isin(pair_keys(table.query[doubted], table.target[doubted]), same)
        edges.append(table)
        grades.append(np.where(copy, _CLOSE, _APART))
    return _gathered(leaders, free, edges, grades, order, leaders)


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
    edges, grades = [], []
    for table in given.structure_pairs:
        rows = leaders[table.query] == leaders[table.target]
        close = shares(table, size, _USUAL_STRUCTURE).values[rows]
        edges.append(Pairs(table.kind, table.query[rows], table.target[rows], close))
        grades.append(
            _APART + np.searchsorted(_MARKS.get(table.kind, _OTHER_MARKS)[:2], close, "right")
        )
    return _gathered(np.where(doubted, everyone, leaders), doubted, edges, grades, order, everyone)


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


def _end_to_end(table: Pairs, size: int) -> NDArray[np.bool_]:
    """Mark the rows whose ranges, if known, leave little of those of the two self hits."""
    whole = np.ones(len(table), bool)
    if table.ranges is not None:
        own, spans = table.query == table.target, np.zeros((size, 2), np.int32)
        spans[table.query[own]] = table.ranges[own, :2]
        for ends, (first, last) in (
            (table.query, table.ranges.T[:2]),
            (table.target, table.ranges.T[2:]),
        ):
            left = np.maximum(first - spans[ends, 0], spans[ends, 1] - last)
            whole &= (left <= LONGEST_UNPAIRED) | (first == 0) | (spans[ends, 0] == 0)
    return whole


def _gathered(
    leaders: NDArray,
    free: NDArray[np.bool_],
    tables: list[Pairs],
    grades: list[NDArray],
    order: NDArray,
    nodes: NDArray,
) -> NDArray:
    """Let the `free` proteins join leaders, by graded rows whose ends stand for their `nodes`."""
    size, leaders, graph = len(leaders), leaders.copy(), csr_array((len(leaders),) * 2)
    hopeful = np.zeros(size, bool)
    for table, grade in zip(tables, grades, strict=True):
        rows = (grade > _APART) & (table.query != table.target)
        hopeful[nodes[table.query[rows]]] = hopeful[nodes[table.target[rows]]] = True
    for table, grade in zip(tables, grades, strict=True):
        one, other = nodes[table.query], nodes[table.target]
        values = np.where(hopeful[one] & hopeful[other], grade, 0.0)
        graph = graph.maximum(from_entries(one, other, values, graph.shape))
    graph = graph.maximum(graph.T.tocsr())
    _stars(graph.indptr, graph.indices, graph.data, order, free.copy(), leaders, np.full(size, -1))
    return leaders


@kernel
def _stars(
    starts: NDArray,
    neighbours: NDArray,
    grades: NDArray,
    order: NDArray,
    free: NDArray,
    leaders: NDArray,
    judged: NDArray,
) -> None:
    """Give each leader the free proteins that are like it.

    A list that was cut short may lack some. So one with no row at all joins through a close member.
    """
    for leader in order:
        if leaders[leader] != leader:
            continue
        free[leader] = False
        for at in range(starts[leader], starts[leader + 1]):
            other = neighbours[at]
            judged[other] = leader
            if free[other] and grades[at] >= _ALIKE:
                free[other], leaders[other] = False, leader
        for at in range(starts[leader], starts[leader + 1]):
            member = neighbours[at]
            if leaders[member] != leader or grades[at] < _CLOSE:
                continue
            for further in range(starts[member], starts[member + 1]):
                other = neighbours[further]
                if free[other] and grades[further] == _CLOSE and judged[other] != leader:
                    free[other], leaders[other] = False, leader
