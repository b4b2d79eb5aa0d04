"""Searches a database with sequences, and models each region on its own best templates."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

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
from gpu_cmsearch.modelling.builder import Builder, for_each_query
from gpu_cmsearch.modelling.given import by_pair, own_alignments
from gpu_cmsearch.modelling.prediction import Prediction, RankedModel
from gpu_cmsearch.modelling.regions import Listed, ceilings, listed_regions, modelled
from gpu_cmsearch.modelling.scores import native_part, score_model
from gpu_cmsearch.runtime.progress import Progress, silent
from gpu_cmsearch.search.ranked import Ranked
from gpu_cmsearch.search.regions import cut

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
        top: The most templates for a region of a query.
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
    blocks = database.ranked(batch, top + _SPARE_HITS, max_evalue, backend)
    networks = database.index.networks
    builder = Builder(sources, networks, embed, backend=backend, profiles=database.profiles)
    library = builder.library

    def model(
        name: str, hits: Ranked, region: Listed, direct: dict[int, float]
    ) -> list[RankedModel]:
        sequence, length = sequences[name], region.bounds[1] + 1 - region.bounds[0]
        rows = {
            library.template(int(hits.node[row]), length, int(hits.target[row])): row
            for row in region.rows
        }
        templates = [template for template in rows if builder.can_use(length, template)][:top]
        residues = modelled(sequence, region, templates, library)
        query = builder.query("".join(sequence[place] for place in residues.tolist()), direct)
        given = {
            template: own_alignments(reported.get(name, {}), sequence, residues, template, library)
            for template in templates
        }
        native = truths.get(name) and native_part(sequence, truths[name], residues + 1)
        most, models = ceilings(len(sequence), region, residues), []
        for template, built in builder.build(replace(query, given=given), templates, only).items():
            confidence, row = np.minimum(built.confidence, most), rows[template]
            built = replace(built, residues=residues + 1, confidence=confidence)
            scores = score_model(built.chain, native) if native else None
            models.append(RankedModel(built, int(hits.rank[row]), float(hits.evalue[row]), scores))
        return sorted(models, key=lambda found: -found.model.estimate)

    def work(item: tuple[str, Ranked, list[tuple[Listed, dict[int, float]]]]) -> Prediction:
        name, hits, regions = item
        if not (models := [found for region in regions for found in model(name, hits, *region)]):
            return Prediction(
                name, [], _reason(hits, [r for r, _ in regions], builder, max_evalue, only)
            )
        if name in truths and not any(found.scores for found in models):
            logger.warning("%s is not scored: its native structure has another sequence.", name)
        return Prediction(name, models)

    def items() -> Iterator[Any]:
        direct = builder.direct_hits(cut(batch, networks).rows)
        for hits in blocks:
            own = list(islice(direct, len(hits.owners)))
            for name, regions in zip(hits.ids, listed_regions(hits), strict=True):
                yield name, hits, [(region, own[region.number]) for region in regions]

    def run() -> Iterator[Prediction]:
        for done, prediction in enumerate(for_each_query(work, items()), 1):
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
    hits: Ranked, regions: list[Listed], builder: Builder, max_evalue: float, only: Aligner | None
) -> str:
    """Say why a query with these regions got no model."""
    if not regions:
        return f"no hit with an E-value of at most {max_evalue:g}"
    lengths = ((r.bounds[1] + 1 - r.bounds[0], row) for r in regions for row in r.rows)
    tried = [(n, builder.library.template(int(hits.node[row]), n)) for n, row in lengths]
    if not any(builder.library.chain(template) for _, template in tried):
        return "no hit has coordinates"
    if not any(builder.can_use(*pair) for pair in tried):
        return "too long to align with its hits: model its domains apart"
    return f"no {only} alignment to any template" if only else "no alignment to any template"
