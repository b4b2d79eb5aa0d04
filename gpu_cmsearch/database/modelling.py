"""Searches a database with sequences, and models each on its best templates."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from numbers import Integral
from pathlib import Path
from typing import Any

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.choices import choose
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.ids import examples, join_ids
from gpu_cmsearch.database.inputs import (
    File,
    Several,
    Structures,
    load_sequences,
    load_structures,
    paths_in,
)
from gpu_cmsearch.database.searching import Searchable
from gpu_cmsearch.io.hits.hhr_alignments import read_alignments
from gpu_cmsearch.modelling import MAX_EVALUE, TOP, Aligner
from gpu_cmsearch.modelling.aligners import Query
from gpu_cmsearch.modelling.builder import MAX_QUERY_LENGTH, Builder, for_each_query
from gpu_cmsearch.modelling.given import by_pair, carry_over
from gpu_cmsearch.modelling.prediction import Prediction, RankedModel
from gpu_cmsearch.modelling.scores import score_model
from gpu_cmsearch.runtime.progress import Progress, silent

logger = logging.getLogger(__name__)

_SPARE_HITS = 100  # Listed beyond `top`, to replace hits that cannot be templates.


def predict(
    database: Searchable,
    queries: Several,
    *,
    top: int = TOP,
    max_evalue: float = MAX_EVALUE,
    hhr: File | Sequence[File] | None = None,
    natives: Structures | None = None,
    aligner: str | None = None,
    backend: str = "auto",
    progress: Progress = silent,
) -> Iterator[Prediction]:
    """Read and check all the input, and return each query's prediction, in order, as it is made.

    Args:
        queries: FASTA, or sequences by id.
        top: The most templates for a query.
        hhr: Reports of HH-suite, or folders of them, whose alignments compete with the others.
        natives: The queries' true structures, by which models are scored and never chosen.
        aligner: Take this aligner's alignment, in place of the most promising.
    """
    if not (isinstance(top, Integral) and top >= 1):
        raise InputError(f"top must be a whole number from 1 up, not {top!r}.")
    only = None if aligner is None else choose(Aligner, aligner, "aligner")
    sources, embed = database.sources_by(backend, progress), database.options.embed
    if not any(sources.chains):
        raise InputError("The database has no coordinates to model on: build it with --structures.")
    if (only == Aligner.EMBEDDING and not embed) or (only == Aligner.HHR and not hhr):
        needed = "--hhr" if only == Aligner.HHR else "a database built with --embed"
        raise InputError(f"The aligner {only} needs {needed}.")
    sequences = load_sequences(queries)
    reports = (row for path in paths_in(hhr) for row in read_alignments(Path(path)))
    reported = by_pair(reports, list(sequences), sources.ids) if hhr else {}
    truths = _natives(natives, list(sequences), progress)
    batch = database.read_queries(sequences, backend=backend, progress=progress)
    blocks = database.stream(batch, top=top + _SPARE_HITS, max_evalue=max_evalue, backend=backend)
    builder = Builder(
        sources, database.index.networks, embed, backend=backend, profiles=database.profiles
    )
    number = {name: i for i, name in enumerate(sources.ids)}

    def work(item: tuple[Query, list[dict[str, Any]]]) -> Prediction:
        query, rows = item
        name, hits = rows[0]["query"], {number[row["target"]]: row for row in rows if row["rank"]}
        templates = [hit for hit in hits if builder.can_use(query, hit)][:top]
        given = {
            template: [
                found
                for row in reported.get(name, {}).get(template, ())
                if (found := carry_over(row, query.sequence, builder.library.sequence(template)))
            ]
            for template in templates
        }
        built = builder.build(replace(query, given=given), templates, only)
        if not built:
            chains = [sources.chains[hit] for hit in hits]
            return Prediction(name, [], _reason(query, chains, bool(templates), max_evalue, only))
        native = truths.get(name)
        models = [
            RankedModel(
                model,
                hits[template]["rank"],
                hits[template]["evalue"],
                score_model(model.chain, native) if native else None,
            )
            for template, model in built.items()
        ]
        if native and models[0].scores is None:
            logger.warning("%s is not scored: its native structure has another sequence.", name)
        return Prediction(name, sorted(models, key=lambda found: -found.model.estimate))

    def run() -> Iterator[Prediction]:
        rows = (row for block in blocks for row in block.to_pylist())
        listed = (list(group) for _, group in groupby(rows, lambda row: row["query"]))
        items = zip(builder.prepare(batch), listed, strict=True)
        for done, prediction in enumerate(for_each_query(work, items), 1):
            yield prediction
            progress("Modelling queries", done, len(batch))

    return run()


def _natives(given: Structures | None, queries: list[str], progress: Progress) -> dict[str, Chain]:
    chains = load_structures(given, progress)
    named = dict(zip(join_ids(list(chains), queries), chains.values(), strict=True))
    lacking = [name for name in queries if name not in named]
    if chains and len(lacking) == len(queries):
        raise InputError(
            f"No native structure is named as a query. The structures are {examples(chains)}, and "
            f"the queries {examples(queries)}."
        )
    if chains and lacking:
        logger.info("No native structure for %s queries: %s.", len(lacking), examples(lacking))
    return named


def _reason(
    query: Query, chains: list[Chain | None], tried: bool, max_evalue: float, only: Aligner | None
) -> str:
    """Say why a query whose hits have these chains got no model."""
    if len(query.sequence) > MAX_QUERY_LENGTH:
        return f"longer than {MAX_QUERY_LENGTH:,} residues: model its domains apart"
    if not chains:
        return f"no hit with an E-value of at most {max_evalue:g}"
    if not any(chains):
        return "no hit has coordinates"
    if not tried:
        return "too long to align with its hits: model its domains apart"
    return f"no {only} alignment to any template" if only else "no alignment to any template"
