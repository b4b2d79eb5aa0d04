"""The door of a database: inputs are read and joined here, and past it proteins are numbers."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.families import Family
from gpu_cmsearch.core.hits import Hits, Kind, positions
from gpu_cmsearch.core.ids import examples
from gpu_cmsearch.core.limits import MAX_PROTEINS
from gpu_cmsearch.core.pairs import Pairs, joined, renumbered
from gpu_cmsearch.core.record import Record
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.core.spellings import names_in_header
from gpu_cmsearch.database.chains import identical_chains
from gpu_cmsearch.database.families import by_protein, renumbered_columns
from gpu_cmsearch.database.inputs import (
    Inputs,
    described_sequences,
    load_alignments,
    load_embeddings,
    load_hits,
    load_id_map,
    load_labels,
    load_letters,
    load_links,
    load_structures,
)
from gpu_cmsearch.database.names import Names
from gpu_cmsearch.io.checksums import fingerprint
from gpu_cmsearch.runtime.progress import Progress
from gpu_cmsearch.similarity.embeddings import stack

logger = logging.getLogger(__name__)

_LEAST_OVERLAP = 0.1  # Of the smaller network. Below this the ids are taken not to match.


@dataclass
class _Side:
    """The sequences or the structures, by id.

    Attributes:
        raw: Each one's residues or chain, where given.
        uncompared: Those that have just come, and are in no table.
    """

    what: str
    members: set[str]
    raw: dict[str, Any]
    uncompared: list[str] = field(default_factory=list)

    def take(self, raw: Mapping[str, Any], tables: Sequence[Hits]) -> None:
        for name in raw.keys() & self.raw.keys():
            if not _same(raw[name], self.raw[name]):
                raise InputError(f"The database has another {self.what} under the id {name}.")
        self.members.update(*(table.ids for table in tables))
        self.uncompared += sorted(raw.keys() - self.members)
        self.raw |= raw
        self.members.update(raw)

    def check_comparable(self) -> None:
        """New proteins can be compared only with those whose raw data is at hand."""
        new, what = self.uncompared, self.what
        if new and (missing := sorted(self.members - self.raw.keys())):
            message = (
                f"{len(new):,} {what}s are in no hit table ({examples(new)}), and cannot be "
                f"compared with the {len(missing):,} that are known from tables alone "
                f"({examples(missing)})."
            )
            if len(new) == len(self.raw):
                raise InputError(
                    f"{message} Give --{what}-hits for the former or --{what}s for all."
                )
            logger.warning("%s", message)


def assemble(inputs: Inputs, old: Record, progress: Progress) -> Record:
    """Return a record extended by the inputs."""
    had = old.given

    def by_id(values: Sequence[Any]) -> dict[str, Any]:
        return {name: value for name, value in zip(had.ids, values, strict=True) if value}

    sequences = _Side("sequence", set(compress(had.ids, had.has_sequence)), by_id(had.sequences))
    structures = _Side("structure", set(compress(had.ids, had.has_structure)), by_id(had.chains))
    ends = zip(had.links.query, had.links.target, had.links.value, strict=True)
    links = {(had.ids[a], had.ids[b]): weight for a, b, weight in ends}

    # The small files go first, so that a fault in one shows at once.
    classes, new_links = load_labels(inputs.labels), load_links(inputs.links)
    names = Names(list(had.ids), load_id_map(inputs.id_map), dict(old.aliases))
    vectors = load_embeddings(inputs.embeddings)
    letters = load_letters(inputs.structure_letters, progress)
    alignments = load_alignments(inputs.alignments)
    fasta, descriptions = _sequences(inputs, names, sequences.raw)
    both = (*sequences.raw.items(), *fasta.items())
    families = {name: text for name, text in both if isinstance(text, Family)}
    names.learn(classes.aliases)
    tables = load_hits(
        inputs.sequence_hits, "sequence", inputs.columns[0], inputs.score[0], evalues=False
    )
    sequence_tables = [names.table(table, "sequence hits") for table in tables]
    tables = load_hits(inputs.structure_hits, "structure", inputs.columns[1], inputs.score[1])
    if chains := load_structures(inputs.structures, progress):
        logger.info("Read %s structures.", f"{len(chains):,}")
        chains = names.structures(chains, sequences.raw | fasta, structures.raw)
    for table in tables:
        names.learn(identical_chains(table, names.known, structures.members | chains.keys()))
    structure_tables = [names.table(table, "structure hits") for table in tables]
    links |= names.links(new_links)
    labels = by_id(had.labels) | names.matching(classes.codes, "label")
    vectors = names.matching(vectors, "embedding")
    descriptions = by_id(old.descriptions) | descriptions
    if len(names.known) > MAX_PROTEINS:
        raise LimitError(f"The inputs name more than {MAX_PROTEINS:,} proteins.")

    sequences.take(fasta, sequence_tables)
    structures.take(chains, structure_tables)
    residues = {name: chain.sequence for name, chain in structures.raw.items()} | sequences.raw
    alignments = by_protein(alignments, names, residues)
    sequences.take({n: str(text) for n, text in alignments.items() if n not in residues}, [])
    sequences.members.update(name for name, _ in links)
    structures.members.update(name for _, name in links)
    if not structures.members:
        if tables:
            raise InputError("The structure hits' file holds no hits, and so names no protein.")
        raise InputError("A database needs structures: give --structure-hits or --structures.")
    # A chain that no record is of supplies its sequence, unless tables or links say what it has.
    linked = {name for _, name in links} if fasta else set()
    lacking = () if fasta and sequence_tables else chains.keys() - sequences.raw.keys() - linked
    own = {name: chains[name].sequence for name in lacking}
    if fasta or sequence_tables or not own:
        _check_overlap(sequences.members, structures.members, links, own)
    sequences.take(own, [])
    sequences.check_comparable()
    structures.check_comparable()
    sequences.raw |= families | renumbered_columns(alignments, sequences.raw)
    letters = by_id(had.letters) | _fitting(names.matching(letters, "3Di string"), sequences.raw)

    ids = sorted(names.known)
    number = positions(ids, had.ids)

    def numbered(hits: Hits) -> Pairs:
        return Pairs.of(hits, positions(ids, hits.ids))

    def marks(*groups: Collection[str]) -> NDArray[np.bool_]:
        return np.fromiter(map(set().union(*groups).__contains__, ids), bool, len(ids))

    if had.embeddings is not None:
        vectors = {
            n: row for n, row in zip(had.ids, had.embeddings, strict=True) if row.any()
        } | vectors
    given = Sources(
        ids,
        marks(sequences.members, [name for name, row in vectors.items() if row.any()]),
        marks(structures.members),
        joined([*renumbered(had.sequence_pairs, number, number), *map(numbered, sequence_tables)]),
        joined(
            [*renumbered(had.structure_pairs, number, number), *map(numbered, structure_tables)]
        ),
        numbered(Hits.from_rows(Kind.SCORE, ((*ends, weight) for ends, weight in links.items()))),
        [labels.get(name, "") for name in ids],
        [sequences.raw.get(name, "") for name in ids],
        [structures.raw.get(name) for name in ids],
        [letters.get(name, "") for name in ids],
        stack(ids, vectors),
    )
    return Record(
        old.options,
        old.inputs + tuple(fingerprint(*file) for file in inputs.files()),
        given,
        marks(by_id(old.compare_sequence.tolist()), sequences.uncompared),
        marks(by_id(old.compare_structure.tolist()), structures.uncompared),
        [descriptions.get(name, "") for name in ids],
        old.group_names | classes.names,
        names.aliases(),
    )


def _sequences(
    inputs: Inputs, names: Names, known: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the given sequences by id, and the descriptions of those that have one."""
    records = list(described_sequences(inputs.sequences))
    if not records:
        return {}, {}
    logger.info("Read %s sequences.", f"{len(records):,}")
    ids = names.sequences({name: residues for name, residues, _ in records}, known)
    sequences, descriptions = {}, {}
    for to, (name, residues, description) in zip(ids, records, strict=True):
        names.learnt |= dict.fromkeys(names_in_header(f"{name} {description}"), to)
        sequences[to] = residues
        if description:
            descriptions[to] = description
    return sequences, descriptions


def _fitting(letters: Mapping[str, str], sequences: Mapping[str, str]) -> dict[str, str]:
    """Keep the 3Di strings that have a letter for each residue of their protein's sequence."""
    kept = {
        name: text for name, text in letters.items() if len(text) == len(sequences.get(name, ""))
    }
    same = [name for name, text in kept.items() if text == sequences[name]]
    if 2 * len(same) > len(kept):
        raise InputError(
            f"--structure-letters holds the amino acids of {examples(same)}, not 3Di letters. "
            "Those of a Foldseek database are its part _ss."
        )
    if others := sorted(letters.keys() - kept.keys()):
        message = (
            f"{len(others):,} of the 3Di strings have no sequence of their length in the database "
            f"({examples(others)})"
        )
        if not kept:
            raise InputError(f"{message}. Give --sequences with the residues that they spell.")
        logger.warning("%s, and are left out.", message)
    return kept


def _check_overlap(
    sequences: set[str],
    structures: set[str],
    links: Collection[tuple[str, str]],
    own: Collection[str],
) -> None:
    """Report how the two networks meet, and refuse networks that barely do.

    Args:
        own: The structures whose chains will supply their sequences.
    """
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
        ([name for name in lone_structures if name not in own], "a structure only"),
        (
            [name for name in lone_structures if name in own],
            "no record, and keep their chain's sequence",
        ),
    ):
        if lone:
            logger.info("%s proteins have %s: %s.", f"{len(lone):,}", what, examples(lone))


def _same(new: str | Chain, old: str | Chain) -> bool:
    if isinstance(new, Chain) and isinstance(old, Chain):
        return new.sequence == old.sequence and np.array_equal(new.xyz, old.xyz)
    return new == old
