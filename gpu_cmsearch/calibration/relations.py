"""Which pairs of proteins are similar, dissimilar, or neither, by their ids.

Only dissimilar pairs form backgrounds. Those that are neither are in no background and no count.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.hits import positions
from gpu_cmsearch.core.ids import join_ids
from gpu_cmsearch.core.labels import Labels, Relation, class_of
from gpu_cmsearch.core.limits import brief

Lookup = Callable[[NDArray], NDArray[np.int8]]
"""Given indices of rows, returns their (rows, columns) `Relation`s."""


def shuffled(ids: Sequence[str], seed: int, purpose: str) -> list[int]:
    """Return the indices of `ids` in a random order that does not depend on their present one."""
    keys = [hashlib.blake2b(f"{purpose} {seed} {name}".encode()).digest() for name in ids]
    return sorted(range(len(ids)), key=keys.__getitem__)


class Relations(ABC):
    """A symmetric relation between proteins, by id."""

    def between(self, rows: Sequence[str], columns: Sequence[str]) -> Lookup:
        """Prepare to look up `rows` against `columns`. A protein and itself count as unknown."""
        look_up, own = self._between(rows, columns), positions(columns, rows)

        def without_self(picked: NDArray) -> NDArray[np.int8]:
            found, has_self = look_up(picked), own[picked] >= 0
            found[has_self, own[picked][has_self]] = Relation.UNKNOWN
            return found

        return without_self

    @abstractmethod
    def _between(self, rows: Sequence[str], columns: Sequence[str]) -> Lookup: ...

    @abstractmethod
    def representatives(self, ids: Sequence[str]) -> list[int]:
        """Pick one protein of each fold, preferring the earlier; return their indices."""

    def classes(self, ids: Sequence[str]) -> list[str]:
        """Return each protein's structural class, or ""."""
        return [""] * len(ids)


class LabelRelations(Relations):
    """From SCOP, CATH or ECOD codes: similar in one superfamily, dissimilar in two folds."""

    def __init__(self, codes: Mapping[str, str]) -> None:
        self._codes = dict(codes)

    def _codes_of(self, ids: Sequence[str]) -> list[str]:
        return [self._codes.get(name, "") for name in join_ids(ids, list(self._codes))]

    def _between(self, rows: Sequence[str], columns: Sequence[str]) -> Lookup:
        labels = Labels.from_codes(self._codes_of(rows) + self._codes_of(columns))
        theirs = np.arange(len(rows), len(labels))
        return lambda picked: labels.relations(picked[:, None], theirs)

    def representatives(self, ids: Sequence[str]) -> list[int]:
        folds, first = np.unique(Labels.from_codes(self._codes_of(ids)).fold, return_index=True)
        return first[folds >= 0].tolist()

    def classes(self, ids: Sequence[str]) -> list[str]:
        return [class_of(code) for code in self._codes_of(ids)]


class PairRelations(Relations):
    """From a list of pairs, each in either order. Pairs that it lacks are `unlisted`.

    Attributes:
        by_model: The labeller made the list. Nothing is known of a protein that it does not name.
    """

    def __init__(
        self,
        pairs: Iterable[tuple[str, str, Relation]],
        unlisted: Relation = Relation.UNKNOWN,
        by_model: bool = False,
    ) -> None:
        index: dict[str, int] = {}
        codes = (
            (index.setdefault(a, len(index)), index.setdefault(b, len(index)), relation)
            for a, b, relation in pairs
        )
        first, second, found = np.fromiter(codes, np.dtype((np.int32, 3))).T
        self._ids, self.unlisted, self.by_model = list(index), unlisted, by_model
        size = len(index) + 1  # The last row and column are empty: they serve ids never listed.

        def listed_as(relation: int) -> csr_array:
            at = (found == relation) & (first != second)
            one_way = coo_array((at[at], (first[at], second[at])), (size, size)).tocsr()
            return (one_way + one_way.T).astype(np.int8)

        kinds = {relation: listed_as(relation) for relation in np.unique(found).tolist()}
        empty = csr_array((size, size), dtype=np.int8)
        for a, b in zip(*(sum(kinds.values(), empty) > 1).nonzero(), strict=True):
            pair = f"{brief(self._ids[a])}, {brief(self._ids[b])}"
            raise InputError(f"The pair {pair} is given two relations.")
        # Held as differences from `unlisted`, which is then what an absent entry means.
        self._table = sum((kind * np.int8(r - unlisted) for r, kind in kinds.items()), empty)
        self._similar = sum((kind for r, kind in kinds.items() if r >= Relation.SIMILAR), empty)

    def _places(self, ids: Sequence[str]) -> NDArray:
        return positions(self._ids, join_ids(ids, self._ids)) % (len(self._ids) + 1)

    def _between(self, rows: Sequence[str], columns: Sequence[str]) -> Lookup:
        table, (ours, theirs) = self.listed(rows, columns), map(self.known, (rows, columns))
        return lambda picked: np.where(
            ours[picked, None] & theirs,
            table[picked].toarray() + np.int8(self.unlisted),
            np.int8(Relation.UNKNOWN),
        )

    def listed(self, rows: Sequence[str], columns: Sequence[str]) -> csr_array:
        """Return each pair's `Relation` less `unlisted`, which holds where both are `known`."""
        return self._table[self._places(rows)][:, self._places(columns)]

    def known(self, ids: Sequence[str]) -> NDArray[np.bool_]:
        """Mark the proteins of which anything is known."""
        all_are = self.unlisted is not Relation.UNKNOWN and not self.by_model
        return all_are | (self._places(ids) < len(self._ids))

    def representatives(self, ids: Sequence[str]) -> list[int]:
        """With no folds to go by, pick proteins in turn so that no two are similar."""
        barred, picked = np.zeros(len(self._ids) + 1, bool), []
        barred[-1] = self.unlisted is Relation.UNKNOWN or self.by_model
        starts, neighbours = self._similar.indptr, self._similar.indices
        for i, place in enumerate(self._places(ids)):
            if not barred[place]:
                picked.append(i)
                barred[neighbours[starts[place] : starts[place + 1]]] = True
        return picked
