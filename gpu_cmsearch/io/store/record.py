"""The schema of the record, as docs/store.md gives it. Every stored name is spelled out here."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.choices import Solver
from gpu_cmsearch.core.families import Family, columns_of
from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.core.pieces import Pieces
from gpu_cmsearch.core.record import InputFile, Record
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.core.version import __version__
from gpu_cmsearch.io.store.group import Group
from gpu_cmsearch.runtime.arrays import offsets


class Places(NamedTuple):
    """Where a format version keeps each part."""

    settings: str
    proteins: str
    sequence_hits: str
    structure_hits: str
    links: str
    cache: str


PLACES = {
    1: Places(
        "index/options", "sources", "sources/sequence_pairs", "sources/structure_pairs",
        "sources/links", "",
    ),
    2: Places(
        "record/settings", "record/proteins", "record/sequence_hits", "record/structure_hits",
        "record/links", "cache/",
    ),
}  # fmt: skip


def pack_record(record: Record) -> dict[str, Any]:
    given, options = record.given, record.options
    return {
        "program": f"gpu-cmsearch {__version__}",
        "inputs": tuple(
            {"role": f.role, "name": f.name, "sha256": f.sha256} for f in record.inputs
        ),
        "settings": {
            "preset": options.preset,
            "solver": options.solver,
            "alpha": options.alpha,
            "beta": options.beta,
            "neighbours": options.neighbours,
            "joint": options.joint,
            "sequence_threshold": options.sequence_threshold,
            "structure_threshold": options.structure_threshold,
            "tol": options.tol,
            "embed": options.embed,
            "profiles": options.profiles,
        },
        "proteins": {
            "ids": given.ids,
            "has_sequence": given.has_sequence,
            "has_structure": given.has_structure,
            "compare_sequence": record.compare_sequence,
            "compare_structure": record.compare_structure,
            "labels": given.labels,
            "sequences": given.sequences,
            "letters": given.letters,
            "alignments": _pack_families(given.sequences),
            "descriptions": record.descriptions,
            "chains/sequences": [chain.sequence if chain else "" for chain in given.chains],
            "chains/xyz": np.concatenate(
                [np.zeros((0, 3), np.float32), *(c.xyz for c in given.chains if c)]
            ),
            "chains/plddt": _confidences(given.chains),
            "embeddings": given.embeddings,
        },
        "groups": {"codes": list(record.group_names), "names": list(record.group_names.values())},
        "aliases": {"names": list(record.aliases), "ids": list(record.aliases.values())},
        "sequence_hits": tuple(map(pack_hits, given.sequence_pairs)),
        "structure_hits": tuple(map(pack_hits, given.structure_pairs)),
        "links": pack_hits(given.links),
    }


def _pack_families(sequences: list[str]) -> dict[str, Any] | None:
    own = [number for number, sequence in enumerate(sequences) if isinstance(sequence, Family)]
    columns = columns_of([sequences[number] for number in own])
    return {"proteins": np.array(own, np.int32), "columns": columns} if own else None


def _read_sequences(proteins: Group) -> list[str]:
    sequences, first = proteins.text("sequences"), 0
    if "alignments" in proteins:
        own, columns = map(proteins["alignments"].array, ("proteins", "columns"))
        for number in own.tolist():
            span = slice(first, first + len(sequences[number]))
            sequences[number], first = Family.packed(sequences[number], columns[span]), span.stop
    return sequences


def _confidences(chains: list[Chain | None]) -> NDArray[np.float32] | None:
    if all(chain is None or chain.plddt is None for chain in chains):
        return None
    present = (np.full(len(c), np.nan) if c.plddt is None else c.plddt for c in chains if c)
    return np.concatenate(list(present), dtype=np.float32)


def read_chains(group: Group, wanted: NDArray[np.bool_] | None = None) -> list[Chain | None]:
    """Return all chains, or the `wanted` ones with None for the others."""
    xyz, plddt, sequences = group.array("xyz"), group.optional("plddt"), group.text("sequences")
    starts = offsets(np.fromiter(map(len, sequences), np.int64))
    chains: list[Chain | None] = [None] * len(sequences)
    for number in np.flatnonzero((np.diff(starts) > 0) & (wanted is None or wanted)).tolist():
        span = slice(starts[number], starts[number + 1])
        predicted = plddt is not None and not np.isnan(plddt[span.start])
        chains[number] = Chain(sequences[number], xyz[span], plddt[span] if predicted else None)
    return chains


def read_record(file: Group, places: Places) -> Record:
    proteins = file[places.proteins]
    ids, letters, descriptions = (
        read_column(proteins, n) for n in ("ids", "letters", "descriptions")
    )
    given = Sources(
        ids=ids,
        has_sequence=proteins.array("has_sequence"),
        has_structure=proteins.array("has_structure"),
        sequence_pairs=tuple(map(read_hits, file.numbered(places.sequence_hits))),
        structure_pairs=tuple(map(read_hits, file.numbered(places.structure_hits))),
        links=read_hits(file[places.links]),
        labels=proteins.text("labels"),
        sequences=_read_sequences(proteins),
        chains=read_chains(proteins["chains"]),
        letters=letters,
        embeddings=proteins.optional("embeddings"),
    )
    # Version 1 does not say which hits the program made, so all of its hits count as given.
    sequence, structure = (
        np.zeros(len(given), bool) if places == PLACES[1] else proteins.array(name)
        for name in ("compare_sequence", "compare_structure")
    )
    inputs = (
        InputFile(*map(f.value, ("role", "name", "sha256"))) for f in file.numbered("record/inputs")
    )
    return Record(
        read_settings(file[places.settings]),
        tuple(inputs),
        given,
        sequence,
        structure,
        descriptions,
        read_group_names(file),
        read_aliases(file),
    )


def read_column(proteins: Group, name: str) -> list[str]:
    """Read a text of each protein. Version 1 lacks some."""
    lacking = name in ("letters", "descriptions") and name not in proteins
    return [""] * len(proteins.array("has_sequence")) if lacking else proteins.text(name)


def read_group_names(file: Group) -> dict[str, str]:
    return _read_mapping(file, "record/groups", "codes", "names")


def read_aliases(file: Group) -> dict[str, str]:
    return _read_mapping(file, "record/aliases", "names", "ids")


def _read_mapping(file: Group, name: str, keys: str, values: str) -> dict[str, str]:
    if name not in file:
        return {}
    return dict(zip(file[name].text(keys), file[name].text(values), strict=True))


def read_settings(group: Group) -> Options:
    numbers = "alpha", "beta", "neighbours", "sequence_threshold", "structure_threshold", "tol"
    stored = {name: group.value(name) for name in (*numbers, "joint", "embed", "profiles")}
    given = {name: value for name, value in stored.items() if value is not None}
    return replace(Options.of(group.value("preset")), solver=Solver(group.value("solver")), **given)


def pack_hits(hits: Pairs) -> dict[str, Any]:
    packed: dict[str, Any] = {"kind": hits.kind, "query": hits.query, "target": hits.target}
    if pieces := hits.pieces:
        packed["pieces"] = {
            "starts": pieces.starts,
            "ranges": pieces.ranges,
            "run_starts": pieces.run_starts,
            "runs": pieces.runs,
        }
    return packed | {"value": hits.value, "ranges": hits.ranges, "tmscores": hits.tmscores}


def read_hits(group: Group) -> Pairs:
    pieces = None
    if "pieces" in group:
        pieces = Pieces(*map(group["pieces"].array, ("starts", "ranges", "run_starts", "runs")))
    query, target, value = map(group.array, ("query", "target", "value"))
    ranges, tmscores = map(group.optional, ("ranges", "tmscores"))
    return Pairs(Kind(group.value("kind")), query, target, value, ranges, pieces, tmscores=tmscores)
