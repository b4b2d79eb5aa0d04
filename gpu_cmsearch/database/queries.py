"""From a hit table, sequences or structures to `Queries`."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar, cast

import numpy as np

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.hits import Hits, merge, positions
from gpu_cmsearch.core.ids import examples, join_ids
from gpu_cmsearch.core.numbering import Protein
from gpu_cmsearch.core.pairs import Pairs, stacked
from gpu_cmsearch.core.sources import Queries
from gpu_cmsearch.core.spellings import essence
from gpu_cmsearch.database.contents import Contents
from gpu_cmsearch.database.inputs import (
    Named,
    Structures,
    Tables,
    Vectors,
    as_sequences,
    as_structures,
    load_embeddings,
    load_hits,
    load_id_map,
    load_sequences,
    load_structures,
)
from gpu_cmsearch.profiles.matching import Profiles
from gpu_cmsearch.runtime import costs
from gpu_cmsearch.similarity.comparisons import Work
from gpu_cmsearch.similarity.embeddings import check_model, embed_missing, stack
from gpu_cmsearch.similarity.matching import Subjects
from gpu_cmsearch.similarity.sequence import Comparer
from gpu_cmsearch.similarity.structure import against, against_members, prepare

logger = logging.getLogger(__name__)

Item = TypeVar("Item")


QueryInput = Tables | Named | Structures | Queries
"""Sequences or structures, as files or by id; hit tables against the database; or what
`read_queries` gave."""


class Asking(NamedTuple):
    """How queries are read: see `Database.read_queries`."""

    columns: str | None = None
    score: str | None = None
    id_map: Named | None = None
    embeddings: Vectors | None = None
    only: str | None = None


def read(queries: QueryInput, how: Asking, joint: bool, contents: Contents, work: Work) -> Queries:
    """Read queries of any kind, and compare sequences or structures with the database's."""
    if isinstance(queries, Queries):
        return queries if how.only is None else just_one(queries, how.only, len(contents.ids))
    embedder = QueryEmbedder(contents, how.embeddings, work)
    if (structures := as_structures(queries)) is not None:
        chains = just(how.only, load_structures(structures, work.progress))
        return embedder.embedded(from_structures(chains, contents, joint, work))
    if (given := as_sequences(queries)) is not None:
        sequences = just(how.only, load_sequences(given))
        return embedder.embedded(
            from_sequences(sequences, contents.searched(work), contents, joint, work)
        )
    tables = load_hits(cast(Tables, queries), "sequence", how.columns, how.score)
    contents.index(work).networks.weighting.check(table.kind for table in tables if len(table))
    batch = from_tables(tables, contents, load_id_map(how.id_map), embedder.given)
    if members := contents.members(work):
        batch = members.gathered(batch)
    return embedder.embedded(read(batch, how, joint, contents, work))


def from_tables(
    tables: Sequence[Hits],
    contents: Contents,
    id_map: Mapping[str, str],
    others: Iterable[str] = (),
) -> Queries:
    """Take the proteins that were searched, and `others`, as queries, sorted by id."""
    tables, ids = merge(tables), contents.ids
    names = sorted(
        {table.ids[i] for table in tables for i in table.searched.tolist()}.union(others)
    )
    pairs, among, strangers, rows = [], [], set(), 0
    for table in tables:
        named = np.flatnonzero(np.bincount(table.target, minlength=len(table.ids)))
        known = np.full(len(table.ids), -1, Protein)
        given = [table.ids[i] for i in named]
        meant = _targets(given, names, contents, id_map)
        known[named] = positions(ids, meant)
        asked = positions(names, table.ids)
        strangers |= {table.ids[i] for i in named[(known[named] < 0) & (asked[named] < 0)]}
        rows += int(((known < 0) & (asked < 0))[table.target].sum())
        pairs.append(Pairs.of(table, asked, known, repeats=True))
        among.append(Pairs.of(table, asked, np.where(known < 0, asked, -1)))
    if strangers:
        some = examples(sorted(strangers))
        message = f"{rows:,} rows name targets that are not in the database ({some})"
        if not any(map(len, pairs)):
            raise InputError(
                f"No hit matches the database: {message}, which has ids such as {examples(ids)}. "
                "Search the queries against the database's sequences, or give --id-map."
            )
        logger.warning("%s, and are left out.", message)
    return Queries(names, tuple(pairs), tuple(among), [""] * len(names))


def _targets(
    given: list[str], queries: list[str], contents: Contents, id_map: Mapping[str, str]
) -> list[str]:
    """Return the id of each target, which must not depend on how other queries spell it."""
    ids, known = contents.ids, set(contents.ids)
    if known.issuperset(given):
        return given
    aliases = contents.store.aliases()
    learnt = {name: to for name in given if aliases and (to := aliases.get(essence(name)))}
    id_map = {**learnt, **id_map}
    meant = dict(zip(given, join_ids(given, ids, id_map), strict=True))
    if left := [name for name, to in meant.items() if to not in known]:
        meant |= dict(zip(left, join_ids(left, ids, id_map), strict=True))
    if not known.isdisjoint(given):
        # The table spells ids as the database does, so a query `1abc_B` is not its `1abc`.
        own = meant.keys() & set(queries).difference(id_map, id_map.values())
        if apart := sorted(n for n in own if n != meant[n] and essence(n) != essence(meant[n])):
            logger.warning(
                "Hits on these queries are not taken for hits on the database's proteins: %s. "
                "If they are the same, give --id-map.",
                examples(f"{name} ({meant[name]})" for name in apart),
            )
            meant |= {name: name for name in apart}
    if changed := [f"{name} is {to}" for name, to in meant.items() if name != to]:
        logger.info("Joined %s targets to other ids: %s.", f"{len(changed):,}", examples(changed))
    return list(meant.values())


def from_sequences(
    sequences: Mapping[str, str], subjects: Subjects, contents: Contents, joint: bool, work: Work
) -> Queries:
    """Compare sequences with the database's, and for a joint search with each other."""
    queries, comparer = Queries.of(sequences, isinstance(subjects, Profiles)), Comparer(*work)
    texts = queries.sequences
    among = (comparer.pairs(texts, comparer.subjects(texts)),) if joint else ()
    seconds = costs.aligning(sum(map(len, texts)) * len(subjects.sequences.codes))
    entry = contents.entry(subjects, work.runner.device(work.backend, seconds)[0], work)
    return replace(entry.all_compared(queries, work.progress, work.mapper), among=among)


def from_structures(
    chains: Mapping[str, Chain], contents: Contents, joint: bool, work: Work
) -> Queries:
    """Compare chains with the database's, and their sequences with its sequences."""
    if not len((theirs := contents.spelt(work)).spelling):
        raise InputError(
            "The database holds no coordinates to compare structures with. Build it with "
            "--structures, or give the queries' sequences."
        )
    have = np.count_nonzero(theirs.sequences.lengths[contents.copies.leading])
    if have < (structures := contents.index(work).networks.weighting.structures):
        logger.warning(
            "Only %s of the database's %s structures have coordinates to compare with. The others "
            "can be reached only through those, or by sequence.",
            *(f"{have:,}", f"{structures:,}"),
        )
    sequences = load_sequences({name: chain.sequence for name, chain in chains.items()})
    queries, everyone = Queries.of(sequences), np.ones(len(chains), bool)
    if contents.has_sequences():
        queries = from_sequences(sequences, contents.subjects(work), contents, joint, work)
    ours = prepare(queries.ids, list(chains.values()), everyone, work.progress)
    hits = against(ours, everyone, theirs, work.runner, work.backend)
    if (members := contents.members(work)) is None:
        return replace(queries, structure_hits=contents.renumbered(hits))
    query, leader = members.worth_superposing(queries, hits)
    if (members.copies.structures[leader] > 1).any():
        given = query, leader, members.copies, contents.store.chains, work.runner, work.backend
        hits = stacked(hits.kind, [hits, against_members(ours, *given)]).best()
    return members.with_structure_hits(queries, contents.renumbered(hits))


def just(wanted: str | None, queries: dict[str, Item]) -> dict[str, Item]:
    """Keep the query with this id, or all if there is none."""
    if wanted is not None and wanted not in queries:
        raise InputError(f"There is no query {wanted}. The queries are {examples(queries)}.")
    return queries if wanted is None else {wanted: queries[wanted]}


def just_one(queries: Queries, wanted: str, database_size: int) -> Queries:
    """Keep the query with this id."""
    if not queries.ids:
        raise InputError("The queries' file holds no hits, and so names no protein.")
    just(wanted, dict.fromkeys(queries.ids))
    return queries.select(np.array([name == wanted for name in queries.ids]), database_size)


class QueryEmbedder:
    """Gives blocks of queries their embeddings, if the database has them and the queries can."""

    def __init__(self, contents: Contents, given: Vectors | None, work: Work) -> None:
        self.given, self._space = load_embeddings(given), contents.index(work).networks.space
        if self.given and self._space is None:
            raise InputError("The database has no embeddings to compare the queries' with.")
        self._contents, self._model, self._work = contents, contents.options.embed, work
        self._checked = bool(self.given)

    def embedded(self, queries: Queries) -> Queries:
        if self._space is None:
            return queries
        backend, rows = self._work.backend, stack(queries.ids, self.given)
        rows = embed_missing(rows, queries.sequences, self._model, backend, self._work.progress)
        if rows is None:
            return queries
        if lacking := [queries.ids[i] for i in np.flatnonzero(~rows.any(axis=1))]:
            raise InputError(f"{len(lacking):,} queries have no embedding: {examples(lacking)}.")
        if rows.shape[1] != len(self._space.mean):
            raise InputError(
                f"The queries' embeddings have {rows.shape[1]:,} features, and the database's "
                f"{len(self._space.mean):,}: they are not of the same model."
            )
        if self._model and not self._checked:
            stored = self._contents.distinct(self._work).embeddings
            assert stored is not None
            check_model(self._model, backend, self._space.sequences, stored)
            self._checked = True
        return replace(queries, embeddings=rows)
