"""Which pairs are homologs: by TM-score, by labels, or by a list."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.calibration.relations import PairRelations
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.hits import Kind, positions
from gpu_cmsearch.core.ids import examples, join_ids
from gpu_cmsearch.core.labels import Labels, Relation
from gpu_cmsearch.core.numbering import Protein
from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.networks.graph import symmetric
from gpu_cmsearch.runtime.sparse import from_entries

PAPER_THRESHOLD = 0.6
"""The TM-score above which the CMsearch paper counts a homolog, or a good model."""

LEVELS = {
    "family": Relation.SAME_FAMILY,
    "superfamily": Relation.SIMILAR,
    "fold": Relation.SAME_FOLD,
}
"""The levels at which sensitivity is measured, where labels have them."""


@dataclass(frozen=True, eq=False)
class TmTruth:
    """A homolog's TM-score with the query's structure is above a threshold. All else is false."""

    name: str
    known: NDArray[np.bool_]
    similar: csr_array
    levels: tuple[str, ...] = ()

    @classmethod
    def of(cls, sources: Sources, threshold: float) -> "TmTruth":
        if not 0 < threshold < 1:
            raise InputError(
                f"A TM-score threshold lies between 0 and 1, and {threshold} does not."
            )
        scores = tm_scores(sources)
        if scores is None:
            raise InputError(
                "The database has no TM-scores to judge hits by: give labels as the truth instead."
            )
        sequence, structure, weight = sources.all_links()
        links = from_entries(sequence, structure, weight, scores.shape)
        # The mean of 0.55 and 0.65 rounds to just above 0.6.
        similar = (links > 0) @ (scores > threshold + 1e-12)
        similar.sum_duplicates()  # Sorted rows are looked up by bisection.
        return cls(f"TM-score > {threshold:g}", sources.testable(), similar)

    def relations(self, query: NDArray, target: NDArray) -> NDArray[np.int8]:
        if not len(query):  # SciPy would return a sparse array.
            return np.zeros(0, np.int8)
        return self.similar[query, target] * np.int8(Relation.SIMILAR)

    def totals(self, queries: NDArray, targets: NDArray) -> NDArray[np.int64]:
        return _similar_totals(self.similar[queries], targets)


@dataclass(frozen=True, eq=False)
class LabelTruth:
    """A homolog is of the query's superfamily, and a false hit is of another fold."""

    labels: Labels
    name: str = "labels"

    @property
    def known(self) -> NDArray[np.bool_]:
        return self.labels.superfamily >= 0

    @property
    def levels(self) -> tuple[str, ...]:
        return tuple(LEVELS)[0 if (self.labels.family >= 0).any() else 1 :]

    def relations(self, query: NDArray, target: NDArray) -> NDArray[np.int8]:
        return self.labels.relations(query, target)

    def totals(self, queries: NDArray, targets: NDArray) -> NDArray[np.int64]:
        totals = np.zeros((len(queries), len(Relation)), np.int64)
        targets, closer = targets[self.known[targets]], np.zeros(len(queries), np.int64)
        for name, level in LEVELS.items():
            group = getattr(self.labels, name)
            sizes = np.bincount(group[targets] + 1, minlength=group.max() + 2)
            within = np.where(group[queries] >= 0, sizes[group[queries] + 1], 0)
            totals[:, level], closer = within - closer, within
        return totals


@dataclass(frozen=True, eq=False)
class PairTruth:
    """A list says which pairs are similar and which dissimilar. `listed` is less `unlisted`."""

    name: str
    known: NDArray[np.bool_]
    listed: csr_array
    unlisted: Relation
    levels: tuple[str, ...] = ()

    @classmethod
    def of(cls, sources: Sources, given: PairRelations) -> "PairTruth":
        if not (listed := given.listed(sources.ids, sources.ids)).nnz:
            raise InputError(
                f"The relations name no pair of the database, which has {examples(sources.ids)}."
            )
        listed.sum_duplicates()
        if given.unlisted != Relation.DISSIMILAR and not (listed.data < 0).any():
            raise InputError(
                "No pair is known to be dissimilar. For a table of similar pairs alone, give "
                "--unlisted dissimilar."
            )
        name = "model-labelled pairs" if given.by_model else "relations"
        return cls(name, given.known(sources.ids), listed, given.unlisted)

    def relations(self, query: NDArray, target: NDArray) -> NDArray[np.int8]:
        if not len(query):
            return np.zeros(0, np.int8)
        found = self.listed[query, target] + np.int8(self.unlisted)
        return np.where(self.known[query] & self.known[target], found, np.int8(Relation.UNKNOWN))

    def totals(self, queries: NDArray, targets: NDArray) -> NDArray[np.int64]:
        return _similar_totals(self.listed[queries] >= Relation.SIMILAR - self.unlisted, targets)


def _similar_totals(similar: csr_array, targets: NDArray) -> NDArray[np.int64]:
    totals = np.zeros((similar.shape[0], len(Relation)), np.int64)
    totals[:, Relation.SIMILAR] = similar @ np.bincount(targets, minlength=similar.shape[1])
    return totals


Truth = TmTruth | LabelTruth | PairTruth
"""The relations among a database's proteins, by their numbers.

`known` marks the proteins whose hits can be judged. `levels` names those of `LEVELS` that apply.
`totals` is (queries, relations): how many of the targets stand so, for the relations in `LEVELS`.
"""


def tm_scores(sources: Sources) -> csr_array | None:
    """Return the symmetric matrix of TM-scores, without its diagonal, if there are any."""
    for table in sources.structure_pairs:
        if table.kind == Kind.TMSCORE:
            values = table.value * (table.query != table.target)
            return symmetric(from_entries(table.query, table.target, values, (len(sources),) * 2))
    return None


def structure_hits(sources: Sources) -> Pairs:
    """Return the hits that each protein would have if its structure were the query."""
    for table in sources.structure_pairs:
        if table.kind == Kind.TMSCORE:
            return table.both_ways()
    raise InputError("Queries that are structures need a database with TM-scores.")


def numbers_of(names: Sequence[str], sources: Sources, what: str) -> NDArray[Protein]:
    """Return the number of the protein that each name denotes, or -1. Some name must match."""
    number = positions(sources.ids, join_ids(names, sources.ids))
    if not (number >= 0).any():
        raise InputError(
            f"No id in {what} is in the database. The former has {examples(names) or 'none'}, and "
            f"the latter {examples(sources.ids)}."
        )
    return number


def label_truth(sources: Sources, labels: Mapping[str, str] | None) -> LabelTruth | None:
    """Return the truth by `labels`, or else by the database's own, if it has any."""
    codes = list(sources.labels)
    if labels is not None:
        numbers = numbers_of(list(labels), sources, "the labels").tolist()
        given = dict(zip(numbers, labels.values(), strict=True))
        codes = [given.get(number, "") for number in range(len(sources))]
    if (copies := sources.copies) is not None:
        codes = list(copies.shared(codes))
    linked = sources.links.select(sources.links.value > 0)
    for sequence, structure in zip(linked.query.tolist(), linked.target.tolist(), strict=True):
        codes[sequence] = codes[sequence] or codes[structure]
    return LabelTruth(Labels.from_codes(codes)) if any(codes) else None


def all_truths(
    sources: Sources, by_label: LabelTruth | None, thresholds: Sequence[float] | None
) -> list[Truth]:
    """Return a truth for each threshold (by default the paper's, if usable), then the labels."""
    if thresholds is None:
        has_scores = any(table.kind == Kind.TMSCORE for table in sources.structure_pairs)
        thresholds = [PAPER_THRESHOLD] * has_scores
    truths: list[Truth] = [TmTruth.of(sources, value) for value in dict.fromkeys(thresholds)]
    return [*truths, by_label] if by_label else truths
