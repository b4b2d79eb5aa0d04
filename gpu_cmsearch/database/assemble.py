"""From inputs to `Sources`: one name a protein, and the comparisons that no table supplies."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.hits import Hits, Kind, merge, positions
from gpu_cmsearch.core.ids import examples, join_ids
from gpu_cmsearch.core.limits import MAX_PROTEINS
from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.database.embeddings import LazyModel, load_embeddings, with_embeddings
from gpu_cmsearch.database.inputs import Inputs, Link, check_ids, load_id_map
from gpu_cmsearch.runtime.progress import Progress
from gpu_cmsearch.runtime.threads import Mapper
from gpu_cmsearch.similarity.sequence import Comparer

logger = logging.getLogger(__name__)
Value = TypeVar("Value")

_LEAST_OVERLAP = 0.1  # Of the smaller network. Below this the ids are taken not to match.


@dataclass
class _Side:
    """The sequences or the structures, by id."""

    members: set[str] = field(default_factory=set)
    tables: list[Hits] = field(default_factory=list)
    raw: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, ids: list[str], has: Any, pairs: Iterable[Pairs], raw: Sequence[Any]) -> "_Side":
        tables = [table.named(ids) for table in pairs]
        return cls(
            set(compress(ids, has)), tables, {i: r for i, r in zip(ids, raw, strict=True) if r}
        )

    def take(self, raw: Mapping[str, Any], tables: Sequence[Hits], what: str) -> list[str]:
        """Add new data. Return the proteins of `raw` that are yet to be compared."""
        for name in raw.keys() & self.raw.keys():
            if not _same(raw[name], self.raw[name]):
                raise InputError(f"The database has another {what} under the id {name}.")
        self.tables += tables
        self.members.update(*(table.ids for table in tables))
        waiting = sorted(raw.keys() - self.members)
        self.raw |= raw
        self.members.update(raw)
        return waiting


def assemble(
    inputs: Inputs,
    old: Sources | None,
    model: LazyModel | None,
    comparer: Comparer,
    checkpoint: Path,
    progress: Progress,
    mapper: Mapper | None,
) -> Sources:
    """Return the sources of a new database, or `old` extended. `model` embeds sequences."""
    sequences, structures = _Side(), _Side()
    labels: dict[str, str] = {}
    links: dict[tuple[str, str], float] = {}
    if old is not None:
        sequences = _Side.of(old.ids, old.has_sequence, old.sequence_pairs, old.sequences)
        structures = _Side.of(old.ids, old.has_structure, old.structure_pairs, old.chains)
        labels = {name: code for name, code in zip(old.ids, old.labels, strict=True) if code}
        ends = zip(old.links.query, old.links.target, old.links.value, strict=True)
        links = {(old.ids[a], old.ids[b]): weight for a, b, weight in ends}

    names = _Names(list(old.ids) if old else [], load_id_map(inputs.id_map))
    new_labels, new_links = inputs.read_labels(), inputs.read_links()
    vectors = load_embeddings(inputs.embeddings)
    fasta = names.keyed(inputs.read_sequences(), "sequences", distinct_from=sequences.raw)
    sequence_tables = [names.table(t, "sequence hits") for t in inputs.read_hits("sequence")]
    structure_tables = inputs.read_hits("structure")
    chains = names.keyed(inputs.read_structures(progress), "structures", structures.raw)
    structure_tables = [names.table(table, "structure hits") for table in structure_tables]
    links |= names.links(new_links)
    labels |= names.labels(new_labels)
    if len(names.known) > MAX_PROTEINS:
        raise LimitError(f"The inputs name more than {MAX_PROTEINS:,} proteins.")

    new_sequences = sequences.take(fasta, sequence_tables, "sequence")
    new_chains = structures.take(chains, structure_tables, "structure")
    sequences.members.update(name for name, _ in links)
    structures.members.update(name for _, name in links)
    if not structures.members:
        raise InputError("A database needs structures: give --structure-hits or --structures.")
    own = {} if fasta else {n: c.sequence for n, c in chains.items() if n not in sequences.raw}
    if fasta or sequence_tables or not own:
        _check_overlap(sequences.members, structures.members, links)
    new_sequences += sequences.take(own, [], "sequence")

    if model is not None:
        model.load()  # If it cannot be had, say so before hours of comparing.
    running = {"checkpoint": checkpoint, "progress": progress, "mapper": mapper}
    if new_sequences:
        _compare_sequences(sequences, new_sequences, comparer)
    if new_chains:
        _compare_structures(structures, new_chains, running)
    sources = _numbered(sorted(names.known), sequences, structures, labels, links)
    return with_embeddings(sources, old, vectors, model, names.id_map, progress)


@dataclass
class _Names:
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

    def labels(self, labels: Mapping[str, str]) -> dict[str, str]:
        if not labels:
            return {}
        known, ids = set(self.known), join_ids(list(labels), self.known, self.id_map)
        matched = {
            name: code for name, code in zip(ids, labels.values(), strict=True) if name in known
        }
        if not matched:
            raise InputError(
                f"No label matches a protein. The labels name {examples(labels)}, and the other "
                f"inputs {examples(self.known)}. Use --id-map to relate them."
            )
        logger.info("Labels match %s of %s proteins.", f"{len(matched):,}", f"{len(known):,}")
        return matched


def _check_overlap(
    sequences: set[str], structures: set[str], links: Collection[tuple[str, str]]
) -> None:
    """Report how the two networks meet, and refuse networks that barely do."""
    both = sequences & structures
    lone_sequences = sorted(sequences - both - {name for name, _ in links})
    lone_structures = sorted(structures - both - {name for _, name in links})
    linked = len(sequences) - len(lone_sequences), len(structures) - len(lone_structures)
    if max(linked) < _LEAST_OVERLAP * min(len(sequences), len(structures)):
        raise InputError(
            f"The two networks barely meet: only {linked[0]:,} of {len(sequences):,} sequences "
            f"match one of {len(structures):,} structures. Unmatched sequences: "
            f"{examples(lone_sequences)}. Unmatched structures: {examples(lone_structures)}. "
            "Relate the ids with --id-map or --links."
        )
    logger.info("%s sequences match %s structures.", *(f"{count:,}" for count in linked))
    for lone, what in (
        (
            lone_sequences,
            "a sequence only, so they pass scores on but are no hits "
            "(--links can say that they have structures)",
        ),
        (lone_structures, "a structure only"),
    ):
        if lone:
            logger.info("%s proteins have %s: %s.", f"{len(lone):,}", what, examples(lone))


def _compare_sequences(side: _Side, new: list[str], comparer: Comparer) -> None:
    _check_comparable(side, new, "sequence")
    fresh = {name: side.raw[name] for name in new}
    built_in = (table for table in side.tables if table.kind == Kind.PVALUE)
    searched = {table.ids[i] for table in built_in for i in table.searched.tolist()}
    side.tables.append(comparer.compare(fresh, dict(sorted(side.raw.items()))))
    if earlier := {name: side.raw[name] for name in sorted(searched & side.raw.keys())}:
        side.tables.append(comparer.compare(earlier, fresh))


def _compare_structures(side: _Side, new: list[str], running: dict[str, Any]) -> None:
    from gpu_cmsearch.similarity.structure import compare_structures

    _check_comparable(side, new, "structure")
    side.tables.append(compare_structures(side.raw, new=new, **running))


def _check_comparable(side: _Side, new: list[str], what: str) -> None:
    """New proteins can be compared only with those whose raw data is at hand."""
    if missing := sorted(side.members - side.raw.keys()):
        message = (
            f"{len(new):,} {what}s are in no hit table ({examples(new)}), and cannot be compared "
            f"with the {len(missing):,} that are known from tables alone ({examples(missing)})."
        )
        if len(new) == len(side.raw):
            raise InputError(f"{message} Give --{what}-hits for the former or --{what}s for all.")
        logger.warning("%s", message)


def _numbered(
    ids: list[str],
    sequences: _Side,
    structures: _Side,
    labels: Mapping[str, str],
    links: Mapping[tuple[str, str], float],
) -> Sources:
    def pairs(tables: Iterable[Hits]) -> tuple[Pairs, ...]:
        merged = [(Pairs.of(table), positions(ids, table.ids)) for table in merge(tables)]
        return tuple(table.renumbered(number, number) for table, number in merged if len(table))

    def marks(members: set[str]) -> np.ndarray:
        return np.fromiter(map(members.__contains__, ids), bool, len(ids))

    given = Hits.from_rows(Kind.SCORE, ((*ends, weight) for ends, weight in links.items()))
    number = positions(ids, given.ids)
    return Sources(
        ids,
        marks(sequences.members),
        marks(structures.members),
        pairs(sequences.tables),
        pairs(structures.tables),
        Pairs.of(given).renumbered(number, number),
        [labels.get(name, "") for name in ids],
        [sequences.raw.get(name, "") for name in ids],
        [structures.raw.get(name) for name in ids],
    )


def _same(new: str | Chain, old: str | Chain) -> bool:
    if isinstance(new, Chain) and isinstance(old, Chain):
        return new.sequence == old.sequence and np.array_equal(new.xyz, old.xyz)
    return new == old
