"""What networks are made from, in a database and in a batch of queries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.copies import Copies
from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.core.numbering import Protein, numbering
from gpu_cmsearch.core.pairs import Pairs, renumbered, stacked

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Queries:
    """Proteins that are searched for.

    Attributes:
        pairs: Their hits against the database's proteins, one table a kind, on the host.
        among: Their hits against each other, which only a joint search uses.
        sequences: "" where a query came as a row of a table, and a `Family` for an alignment.
        embeddings: (queries, features) from the database's language model, if there is one.
        structure_hits: Their TM-scores with the database's proteins, if they are structures.
        by_profile: Their `pairs` are, or will be, hits on the database's profiles.
        members: Their hits on the members of groups of copies, whose leaders stand for them in the
            other tables. The value says which is best, and `reported` has a row's E-value.
    """

    ids: list[str]
    pairs: tuple[Pairs, ...]
    among: tuple[Pairs, ...]
    sequences: list[str]
    embeddings: NDArray[np.float16] | None = None
    structure_hits: Pairs | None = None
    by_profile: bool = False
    members: Pairs | None = None

    @classmethod
    def of(cls, sequences: Mapping[str, str], by_profile: bool = False) -> "Queries":
        """Return sequences that have yet to be compared with anything."""
        return cls(list(sequences), (), (), list(sequences.values()), by_profile=by_profile)

    def __len__(self) -> int:
        return len(self.ids)

    def select(self, keep: NDArray[np.bool_], database_size: int) -> "Queries":
        """Keep the queries that a mask picks."""
        number, proteins = numbering(keep), np.arange(database_size, dtype=Protein)
        structure_hits = self.structure_hits
        return Queries(
            _picked(self.ids, keep),
            renumbered(self.pairs, number, proteins),
            renumbered(self.among, number, number),
            _picked(self.sequences, keep),
            None if self.embeddings is None else self.embeddings[keep],
            None if structure_hits is None else structure_hits.renumbered(number, proteins),
            self.by_profile,
            None if self.members is None else self.members.renumbered(number, proteins),
        )


@dataclass(frozen=True, eq=False)
class Sources:
    """Proteins and their hits. Lists and arrays have one entry a protein, in the order of `ids`.

    Attributes:
        ids: Sorted.
        has_sequence: The protein was named in the sequence hits, or its sequence was given.
        has_structure: Likewise. Only these proteins are reported as hits.
        sequence_pairs: One table a kind. Likewise `structure_pairs`.
        links: The user's (sequence, structure, weight). A protein that is not the sequence of any
            of these is linked to its own structure, if it has one.
        labels: Fold codes, "" where unknown. Likewise `sequences`; `chains` has None. A sequence
            that came with an alignment is a `Family`.
        letters: Foldseek's 3Di letter for each residue of `sequences`, or "".
        embeddings: (proteins, features) from a language model; zeros where there is no sequence.
        copies: The groups that have yet to be left to their leaders: see `distinct`.
    """

    ids: list[str]
    has_sequence: NDArray[np.bool_]
    has_structure: NDArray[np.bool_]
    sequence_pairs: tuple[Pairs, ...]
    structure_pairs: tuple[Pairs, ...]
    links: Pairs
    labels: list[str]
    sequences: list[str]
    chains: list[Chain | None]
    letters: list[str]
    embeddings: NDArray[np.float16] | None = None
    copies: Copies | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def distinct(self) -> "Sources":
        """Return what is searched: each group of copies as its leader, with its hits and links.

        The other members keep their numbers and nothing else.
        """
        if (copies := self.copies) is None or not copies.any:
            return replace(self, copies=None)
        leading, links, own = copies.leading, self.links, copies.of_leaders
        if len(links):  # A member's own link must outlast another member's given ones.
            links = stacked(Kind.SCORE, [links, Pairs(Kind.SCORE, *self.all_links())])
            ends = copies.leaders[links.query], copies.leaders[links.target]
            links = Pairs(Kind.SCORE, *ends, links.value)
        return Sources(
            self.ids,
            self.has_sequence & leading,
            self.has_structure & leading,
            tuple(copies.for_groups(copies.among_leaders(t)) for t in self.sequence_pairs),
            tuple(map(copies.among_leaders, self.structure_pairs)),
            links.best(),
            own(copies.shared(self.labels), ""),
            own(self.sequences, ""),
            own(self.chains, None),
            own(self.letters, ""),
            None if self.embeddings is None else self.embeddings * leading[:, None],
        )

    @property
    def hit_count(self) -> int:
        return sum(map(len, self.sequence_pairs + self.structure_pairs))

    def all_links(self) -> tuple[NDArray, NDArray, NDArray]:
        """Return the sequence, structure and weight of each entry of X'."""
        own = self.has_structure.copy()
        own[self.links.query] = False
        same, given = np.flatnonzero(own), self.links.select(self.links.value > 0)
        weights = np.append(np.ones(len(same)), given.value)
        return np.append(same, given.query), np.append(same, given.target), weights

    def testable(self) -> NDArray[np.bool_]:
        """Mark the proteins that can be held out: those whose sequence links to a structure."""
        linked = np.zeros(len(self), bool)
        linked[self.all_links()[0]] = True
        return linked & self.has_sequence

    def split(
        self, held: NDArray[np.bool_], structure_hits: Pairs | None = None
    ) -> tuple["Sources", Queries, NDArray[Protein]]:
        """Hold proteins out. Nothing of their structures or labels is left in the database.

        Args:
            structure_hits: If given, the queries are structures, and have their rows of this.

        Returns:
            The database without them or the structures that they link to; the same proteins as
            queries of it, with their own sequence hits; and the old number of each protein left.
        """
        if self.copies is not None:
            return self.distinct().split(held, structure_hits)
        keep = ~held
        keep[self.links.target[held[self.links.query] & (self.links.value > 0)]] = False
        kept, asked = numbering(keep), numbering(held)
        rest = Sources(
            _picked(self.ids, keep),
            self.has_sequence[keep],
            self.has_structure[keep],
            renumbered(self.sequence_pairs, kept, kept),
            renumbered((replace(t, pieces=None) for t in self.structure_pairs), kept, kept),
            self.links.renumbered(kept, kept),
            _picked(self.labels, keep),
            _picked(self.sequences, keep),
            _picked(self.chains, keep),
            _picked(self.letters, keep),
            None if self.embeddings is None else self.embeddings[keep],
        )
        own = [table.select(table.query != table.target) for table in self.sequence_pairs]
        queries = Queries(
            _picked(self.ids, held),
            renumbered(own, asked, kept),
            renumbered(own, asked, asked),
            list(map(str, _picked(self.sequences, held))),  # Without their alignments.
            None if self.embeddings is None else self.embeddings[held],
            None if structure_hits is None else structure_hits.renumbered(asked, kept),
        )
        return rest, queries, np.flatnonzero(keep).astype(Protein)


class Compared(NamedTuple):
    """The structure hits that some of a database's own proteins would have as queries."""

    asked: NDArray[np.bool_]
    hits: Pairs


def assign_folds(eligible: NDArray[np.bool_], folds: int, seed: int) -> NDArray[np.int32]:
    """Deal the eligible proteins at random into folds of equal size. The others get -1."""
    fold = np.full(len(eligible), -1, np.int32)
    fold[eligible] = np.random.default_rng(seed).permutation(int(eligible.sum())) % folds
    return fold


def _picked(items: Sequence[Item], keep: NDArray[np.bool_]) -> list[Item]:
    return list(compress(items, keep.tolist()))
