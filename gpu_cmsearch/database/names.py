"""Gives each protein one id, across all the inputs of a database."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.hits import Hits, range_owners
from gpu_cmsearch.core.ids import examples, join_ids, merge_copies
from gpu_cmsearch.core.spellings import chain_of_domain, essence, full
from gpu_cmsearch.database.chains import is_unlike, join_by_residues, one_each
from gpu_cmsearch.database.inputs import Link, check_ids

logger = logging.getLogger(__name__)
Value = TypeVar("Value")

_NEAR_ENOUGH = 30  # Residues by which copies may differ, and ranges still find the same domain.


@dataclass
class Names:
    """The ids met so far. Each input's names are joined to those of the inputs before it.

    Attributes:
        id_map: The user's.
        learnt: By their essence, other names that the inputs themselves have shown to mean an id.
        shifted: Those of them that count residues otherwise than the chain that is kept.
    """

    known: list[str]
    id_map: Mapping[str, str]
    learnt: dict[str, str]
    shifted: set[str] = field(default_factory=set)

    def learn(self, aliases: Mapping[str, str]) -> None:
        """Take pairs of names for one protein. The second is its id, unless the first is known."""
        known = set(self.known)
        for name, to in aliases.items():
            if name in known:
                name, to = essence(to), name
            self.learnt.setdefault(name, to)

    def aliases(self) -> dict[str, str]:
        """Return what has been learnt of the known proteins, and no rule would find again."""
        known = set(self.known)
        return {name: to for name, to in self.learnt.items() if to in known and name != essence(to)}

    def meant(self, names: Sequence[str]) -> list[str]:
        """Return the id of each name, none of which becomes known."""
        return self._suggested(names, ())

    def join(self, names: Sequence[str], what: str) -> list[str]:
        """Return the id of each name. Those that are new become known."""
        ids = merge_copies(self._suggested(names, ()), set(self.known))
        self._accept(dict(zip(names, ids, strict=True)), what)
        return ids

    def table(self, hits: Hits, what: str) -> Hits:
        ids = self.join(hits.ids, f"names in the {what}")
        if ids == hits.ids:
            return hits
        if hits.ranges is not None and (unknown := self._are_shifted(hits.ids, ids)).any():
            ends = unknown[range_owners(hits.query, hits.target)]
            pieces = hits.pieces and hits.pieces.emptied(ends.any(axis=1))
            hits = replace(hits, ranges=np.where(ends, 0, hits.ranges), pieces=pieces)
        return hits.renamed(ids)

    def sequences(self, records: Mapping[str, str], known: Mapping[str, str]) -> list[str]:
        """Return the id of each record. No rule joins one to a known id with other residues."""
        names = list(records)
        ids = self._suggested(names, known)
        if known:
            loose = zip(self._suggested(names, ()), records.values(), ids, strict=True)
            ids = [to if known.get(to) == residues else kept for to, residues, kept in loose]
        counts = Counter(ids)
        for at, name in enumerate(names):
            if counts[ids[at]] > 1 and name != ids[at]:
                self._refuse_if_mapped(name, "sequences")
                ids[at] = name
        self._accept(dict(zip(names, ids, strict=True)), "sequences")
        return ids

    def structures(
        self, chains: Mapping[str, Chain], sequences: Mapping[str, str], known: Mapping[str, Chain]
    ) -> dict[str, Chain]:
        """Return the chains by id. Later inputs may go on using the names that they came with."""
        names = list(chains)
        suggested = merge_copies(self._suggested(names, known), set(self.known))
        by_name, counts, doubted = dict(zip(names, suggested, strict=True)), Counter(suggested), []
        for name, to in by_name.items():
            if counts[to] > 1:
                self._refuse_if_mapped(name, "structures")
            mapped = name in self.id_map or to in self.id_map
            if not mapped and is_unlike(chains[name], sequences.get(to)):
                if full(name) != full(to):  # A rule that dropped something has guessed wrong.
                    by_name[name] = name
                elif counts[to] == 1:
                    doubted.append(to)
        if doubted:
            message = "%s structures have other residues than the sequences of their names: %s."
            logger.warning(message, f"{len(doubted):,}", examples(doubted))
        ids = join_by_residues(chains, by_name, sequences, known)
        kept = one_each(chains, ids, sequences, known)
        self._accept(ids, "structures")
        for name, to in ids.items():
            if name != to:
                self._learn_chain(name, chains[name], to, kept.get(to) or known[to])
        return kept

    def _learn_chain(self, name: str, chain: Chain, to: str, kept: Chain) -> None:
        forms = {essence(name), *[essence(f"{chain.file}_{chain.name}")] * bool(chain.file)}
        for form in forms:
            self.learnt.setdefault(form, to)
        if abs(len(chain) - len(kept)) > _NEAR_ENOUGH:
            self.shifted |= forms - {essence(f"{kept.file}_{kept.name}")}

    def _are_shifted(self, names: list[str], ids: list[str]) -> NDArray[np.bool_]:
        """Mark the names whose ranges say nothing of the protein that they are joined to."""
        parts = [chain_of_domain(name) for name in names]
        counts = Counter(to for to, part in set(zip(ids, parts, strict=True)) if part)
        return np.array(
            [
                counts[to] > 1 or bool(self.shifted and essence(name) in self.shifted)
                for name, to in zip(names, ids, strict=True)
            ]
        )

    def _suggested(self, names: Sequence[str], distinct_from: Collection[str]) -> list[str]:
        check_ids(names)
        given, known = set(names), set(self.known)
        if self.learnt:
            names = [
                n if n in known or n in self.id_map else self.learnt.get(essence(n), n)
                for n in names
            ]
            given.update(names)
        others = [name for name in self.known if name in given or name not in distinct_from]
        return join_ids(names, others, self.id_map)

    def _refuse_if_mapped(self, name: str, what: str) -> None:
        if name in self.id_map:
            raise InputError(f"The id map gives two of the {what} the same id.")

    def _accept(self, ids: Mapping[str, str], what: str) -> None:
        if changed := [f"{name} is {to}" for name, to in ids.items() if name != to]:
            count = f"{len(changed):,}"
            logger.info("Joined %s of the %s to other ids: %s.", count, what, examples(changed))
        self.known += sorted(set(ids.values()).difference(self.known))

    def links(self, links: Sequence[Link]) -> dict[tuple[str, str], float]:
        known, ends = set(self.known), []
        for end in (0, 1):
            names = sorted({link[end] for link in links})  # type: ignore[type-var]
            ends.append(dict(zip(names, self.join(names, "names in the links"), strict=True)))  # type: ignore[arg-type]
        if strangers := sorted(set(self.known) - known):
            logger.warning(
                "%s ids are in the links alone: %s.", f"{len(strangers):,}", examples(strangers)
            )
        return {(ends[0][a], ends[1][b]): weight for a, b, weight in links}

    def matching(self, given: Mapping[str, Value], what: str) -> dict[str, Value]:
        """Keep what is said of the known proteins, by their ids. Something must be."""
        if not given:
            return {}
        known, ids = set(self.known), self.meant(list(given))
        # What is said under the id itself comes last, and holds.
        found = sorted(zip(ids, given, strict=True), key=lambda pair: pair[0] == pair[1])
        matched = {to: given[name] for to, name in found if to in known}
        if not matched:
            raise InputError(
                f"No {what} matches a protein. The {what}s name {examples(given)}, and the other "
                f"inputs {examples(self.known)}. Use --id-map to relate them."
            )
        logger.info(
            "%ss match %s of %s proteins.",
            what[0].upper() + what[1:],
            f"{len(matched):,}",
            f"{len(known):,}",
        )
        return matched
