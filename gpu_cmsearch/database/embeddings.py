"""Gives proteins their embeddings: those that the user has, and the model's for the rest."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.hits import positions
from gpu_cmsearch.core.ids import examples, join_ids
from gpu_cmsearch.core.limits import MAX_FEATURES
from gpu_cmsearch.core.sources import Queries, Sources
from gpu_cmsearch.database.inputs import File
from gpu_cmsearch.io.store import Store
from gpu_cmsearch.networks.space import Space
from gpu_cmsearch.runtime.progress import Progress
from gpu_cmsearch.similarity.language_model import LanguageModel, load_model

logger = logging.getLogger(__name__)

Vectors = dict[str, NDArray[np.float16]]


class LazyModel(NamedTuple):
    """A language model that is loaded only if it is needed, and the back end that it follows."""

    name: str
    backend: str

    def load(self) -> LanguageModel:
        return load_model(self.name, self.backend)


def load_embeddings(given: File | Mapping[str, ArrayLike] | None) -> Vectors:
    """Return one checked vector a protein. A matrix has a row a residue, and is averaged."""
    if isinstance(given, str | PathLike):
        from gpu_cmsearch.io.embeddings import read_embeddings

        given = read_embeddings(Path(given))
    vectors = {}
    for name, values in (given or {}).items():
        array = np.asarray(values, np.float32)
        if array.ndim not in (1, 2) or not array.size or not (np.abs(array) < 6e4).all():
            raise InputError(
                f"The embedding of {name} must be numbers within ±60,000, in 1 or 2 dimensions."
            )
        vectors[name] = np.atleast_2d(array).mean(axis=0).astype(np.float16)
    return vectors


def stack(
    ids: list[str],
    sequences: list[str],
    known: Vectors,
    model: LazyModel | None,
    progress: Progress,
) -> NDArray[np.float16] | None:
    """Return a row for each id: its known vector, the model's for its sequence, or zeros."""
    missing = [i for i, name in enumerate(ids) if name not in known and sequences[i]]
    if model is not None and missing:
        rows = model.load().embed([sequences[i] for i in missing], progress)
        known = known | {ids[i]: row for i, row in zip(missing, rows, strict=True)}
    widths = sorted({len(known[name]) for name in ids if name in known})
    if not widths:
        return None
    if len(widths) > 1:
        raise InputError(
            f"Embeddings must be of one model, but have {widths[0]} and {widths[-1]} features."
        )
    if widths[0] > MAX_FEATURES:
        raise LimitError(
            f"The embeddings have {widths[0]:,} features; the limit is {MAX_FEATURES:,}."
        )
    blank = np.zeros(widths[0], np.float16)
    return np.stack([known.get(name, blank) for name in ids])


def with_embeddings(
    sources: Sources,
    old: Sources | None,
    given: Vectors,
    model: LazyModel | None,
    id_map: Mapping[str, str],
    progress: Progress,
) -> Sources:
    """Return `sources` with the embeddings of `old`, those given, and the model's for the rest."""
    known = {}
    if old is not None and old.embeddings is not None:
        known = {name: row for name, row in zip(old.ids, old.embeddings, strict=True) if row.any()}
    names = join_ids(list(given), sources.ids, id_map)
    if given and (positions(sources.ids, names) < 0).all():
        raise InputError(
            f"No embedding matches a protein. They name {examples(given)}, and the other inputs "
            f"{examples(sources.ids)}. Use --id-map to relate them."
        )
    known |= dict(zip(names, given.values(), strict=True))
    rows = stack(sources.ids, sources.sequences, known, model, progress)
    if rows is None:
        if model is not None:
            raise InputError("--embed needs the sequences: give --sequences or --structures.")
        return sources
    if model is not None and known:
        check_model(model, sources.sequences, rows, [name in known for name in sources.ids])
    present = rows.any(axis=1)
    if lacking := [sources.ids[i] for i in np.flatnonzero(sources.has_sequence & ~present)]:
        logger.warning("%s proteins have no embedding: %s.", f"{len(lacking):,}", examples(lacking))
    return replace(sources, embeddings=rows, has_sequence=sources.has_sequence | present)


class QueryEmbedder:
    """Gives blocks of queries their embeddings, if the database has them and the queries can."""

    def __init__(
        self,
        store: Store,
        space: Space | None,
        model: LazyModel | None,
        given: File | Mapping[str, ArrayLike] | None,
        progress: Progress,
    ) -> None:
        self.given = load_embeddings(given)
        if self.given and space is None:
            raise InputError("The database has no embeddings to compare the queries' with.")
        self._store, self._space, self._model, self._progress = store, space, model, progress
        self._unchecked = None if self.given else model

    def embedded(self, queries: Queries) -> Queries:
        if self._space is None:
            return queries
        rows = stack(queries.ids, queries.sequences, self.given, self._model, self._progress)
        if rows is None:
            return queries
        if lacking := [queries.ids[i] for i in np.flatnonzero(~rows.any(axis=1))]:
            raise InputError(f"{len(lacking):,} queries have no embedding: {examples(lacking)}.")
        if rows.shape[1] != len(self._space.mean):
            raise InputError(
                f"The queries' embeddings have {rows.shape[1]:,} features, and the database's "
                f"{len(self._space.mean):,}: they are not of the same model."
            )
        if self._unchecked is not None:
            stored = self._store.read("sources/embeddings", np.ndarray)
            check_model(self._unchecked, self._space.sequences, stored, stored.any(axis=1))
            self._unchecked = None
        return replace(queries, embeddings=rows)


def check_model(model: LazyModel, sequences: list[str], rows: NDArray, usable: ArrayLike) -> None:
    """Embed one protein again, to prove that `rows` came from this model and our pooling."""
    choices = [i for i in np.flatnonzero(usable) if sequences[i]]
    if not choices:
        return
    shortest = min(choices, key=lambda i: len(sequences[i]))
    [fresh], stored = model.load().embed([sequences[shortest]]), rows[shortest].astype(float)
    if len(fresh) != len(stored) or np.linalg.norm(fresh - stored) > 0.02 * np.linalg.norm(stored):
        raise InputError(
            f"The stored or given embeddings are not what {model.name} gives. Build again with "
            "either --embed or --embeddings, or restore the model."
        )
