"""Gives each protein one id, across all the inputs of a database."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.hits import Hits
from gpu_cmsearch.core.ids import examples, join_ids
from gpu_cmsearch.database.inputs import Link, check_ids

logger = logging.getLogger(__name__)
Value = TypeVar("Value")


@dataclass
class Names:
    """The ids met so far. Each input's names are joined to those of the inputs before it."""

    known: list[str]
    id_map: Mapping[str, str]

    def join(
        self, names: Sequence[str], what: str, distinct_from: Collection[str] = ()
    ) -> list[str]:
        """Return the id of each name. No rule joins a name to a different id of `distinct_from`."""
        check_ids(names)
        given = set(names)
        others = [name for name in self.known if name in given or name not in distinct_from]
        ids = join_ids(names, others, self.id_map)
        if changed := [f"{a} is {b}" for a, b in zip(names, ids, strict=True) if a != b]:
            logger.info(
                "Joined %s of the %s to other ids: %s.",
                f"{len(changed):,}",
                what,
                examples(changed),
            )
        self.known += sorted(set(ids).difference(self.known))
        return ids

    def table(self, hits: Hits, what: str) -> Hits:
        ids = self.join(hits.ids, f"names in the {what}")
        return hits if ids == hits.ids else hits.renamed(ids)

    def keyed(
        self, raw: dict[str, Value], what: str, distinct_from: Collection[str]
    ) -> dict[str, Value]:
        joined = dict(zip(self.join(list(raw), what, distinct_from), raw.values(), strict=True))
        if len(joined) < len(raw):
            raise InputError(f"The id map gives two of the {what} the same id.")
        if raw:
            logger.info("Read %s %s.", f"{len(raw):,}", what)
        return joined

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
        known, ids = set(self.known), join_ids(list(given), self.known, self.id_map)
        matched = {
            name: value for name, value in zip(ids, given.values(), strict=True) if name in known
        }
        if not matched:
            raise InputError(
                f"No {what} matches a protein. The {what}s name {examples(given)}, and the other "
                f"inputs {examples(self.known)}. Use --id-map to relate them."
            )
        logger.info(
            "%ss match %s of %s proteins.", what.title(), f"{len(matched):,}", f"{len(known):,}"
        )
        return matched
