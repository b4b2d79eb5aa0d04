"""Gives each protein one id, across all the inputs of a database."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.hits import Hits
from gpu_cmsearch.core.ids import examples, join_ids, merge_copies
from gpu_cmsearch.core.spellings import plain_name
from gpu_cmsearch.database.chains import join_by_residues, one_each
from gpu_cmsearch.database.inputs import Link, check_ids

logger = logging.getLogger(__name__)
Value = TypeVar("Value")


@dataclass
class Names:
    """The ids met so far. Each input's names are joined to those of the inputs before it.

    Attributes:
        id_map: The user's.
        learnt: Other names that the inputs themselves have shown to mean an id.
    """

    known: list[str]
    id_map: Mapping[str, str]
    learnt: dict[str, str]

    def join(self, names: Sequence[str], what: str) -> list[str]:
        """Return the id of each name. Those that are new become known."""
        ids = merge_copies(self._suggested(names, ()), set(self.known))
        self._accept(dict(zip(names, ids, strict=True)), what)
        return ids

    def table(self, hits: Hits, what: str) -> Hits:
        ids = self.join(hits.ids, f"names in the {what}")
        return hits if ids == hits.ids else hits.renamed(ids)

    def sequences(self, names: Sequence[str], distinct_from: Collection[str]) -> list[str]:
        """Return the id of each record. No rule joins one to a different id of `distinct_from`."""
        ids = self._suggested(names, distinct_from)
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
        by_name = dict(zip(names, suggested, strict=True))
        counts = Counter(suggested)
        for name in names:
            if counts[by_name[name]] > 1:
                self._refuse_if_mapped(name, "structures")
        ids = join_by_residues(chains, by_name, sequences, known)
        kept = one_each(chains, ids, known)
        self._accept(ids, "structures")
        self.learnt |= {name: to for name, to in ids.items() if name != to}
        return kept

    def _suggested(self, names: Sequence[str], distinct_from: Collection[str]) -> list[str]:
        check_ids(names)
        given, known = set(names), set(self.known)
        if self.learnt:
            names = [
                n if n in known or n in self.id_map else self.learnt.get(plain_name(n), n)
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
        known, ids = set(self.known), self._suggested(list(given), ())
        # What is said under the id itself comes last, and holds.
        found = sorted(zip(ids, given, strict=True), key=lambda pair: pair[0] == pair[1])
        matched = {to: given[name] for to, name in found if to in known}
        if not matched:
            raise InputError(
                f"No {what} matches a protein. The {what}s name {examples(given)}, and the other "
                f"inputs {examples(self.known)}. Use --id-map to relate them."
            )
        logger.info(
            "%ss match %s of %s proteins.", what.title(), f"{len(matched):,}", f"{len(known):,}"
        )
        return matched
