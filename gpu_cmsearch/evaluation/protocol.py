"""`evaluate`: the cross-validation of section 3.1 of the CMsearch paper."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpu_cmsearch.calibration.relations import PairRelations
from gpu_cmsearch.core.choices import BackendName, Solver
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.hits import Hits
from gpu_cmsearch.core.ids import examples
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.evaluation.baselines import (
    by_tm_score,
    direct,
    from_table,
    grids,
    without_profiles,
)
from gpu_cmsearch.evaluation.fold import FOLDS, Method, material_for, propagated, ranked
from gpu_cmsearch.evaluation.summary import Report
from gpu_cmsearch.evaluation.truth import (
    PairTruth,
    all_truths,
    label_truth,
    numbers_of,
    structure_hits,
)
from gpu_cmsearch.evaluation.validation import ALL, DEPTH, Plan, View, cross_validate, deal, tune
from gpu_cmsearch.runtime import costs
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.progress import Progress, silent
from gpu_cmsearch.runtime.scheduler import Scheduler, connect
from gpu_cmsearch.runtime.threads import Mapper, thread_map
from gpu_cmsearch.search.index import deriving_seconds
from gpu_cmsearch.similarity.comparisons import Work

logger = logging.getLogger(__name__)

RANKED, RAW, DIRECT, BY_TM_SCORE = "CMsearch", "CMsearch raw", "direct search", "by TM-score"
PLAIN = "without profiles"
# Small folds leave cores idle while their graphs are built, so several run at once. Larger ones
# would multiply the memory for little gain.
_MOST_ROWS_FOR_THREADS = 2_000_000


@dataclass(frozen=True)
class Evaluation:
    """The results of `evaluate`.

    Attributes:
        reports: One for each truth and set of queries.
        tuned: The settings that each tuned method used in the even folds, and in the odd.
    """

    options: Options
    folds: int
    seed: int
    top: int
    whole_folds: bool
    reports: list[Report]
    tuned: dict[str, tuple[str, str]]


def evaluate(
    sources: Sources,
    options: Options,
    *,
    raw: bool = False,
    baselines: bool = False,
    structures: bool = False,
    labels: Mapping[str, str] | None = None,
    relations: PairRelations | None = None,
    tm_thresholds: Sequence[float] | None = None,
    subsets: Mapping[str, Sequence[str]] | None = None,
    tables: Mapping[str, Sequence[Hits]] | None = None,
    folds: int = FOLDS,
    whole_folds: bool = False,
    top: int = DEPTH,
    seed: int = 0,
    backend: str = "auto",
    scheduler: "Scheduler | None" = None,
    mapper: Mapper | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Hold each fold out in turn, search the rest with its sequences, and judge the hits.

    A group of copies is held out whole, and counts as one query and one hit.

    Args:
        raw: Rank by the propagated score alone. Otherwise the ranking of `search` is fitted anew
            in each fold and judged too, with its E-values.
        baselines: Also run the simpler methods. The direct search always runs.
        structures: The queries have their structures too, by their rows of the TM-scores. Only
            labels can judge them, and a ranking by TM-score runs beside them.
        labels: Codes by id, in place of the database's. They are truth, and no method sees them.
        relations: Similar and dissimilar pairs, as a further truth.
        tm_thresholds: Each is a truth. By default 0.6, if the database has TM-scores.
        subsets: Lists of ids to report on as well, by name.
        tables: Other tools' hits among the database's proteins, by name.
        whole_folds: Hold out the labels' whole folds, so that every judged hit is false.
        top: The hits listed for each query. Later ones count as not found.
        scheduler: A Dask scheduler's address, or a client, to run the folds. `backend` is then
            chosen on each worker.
        mapper: Another way to run them, like `map`.
    """
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}.")
    by_label, copies, sources = label_truth(sources, labels), sources.copies, sources.distinct()
    if structures and (baselines or tm_thresholds or not by_label):
        raise InputError(
            "--structures needs labels, since a query knows its TM-scores. It does not go with "
            "--tm-threshold or --baselines."
        )
    truths = all_truths(sources, by_label, () if structures else tm_thresholds)
    truths += [PairTruth.of(sources, relations)] if relations else []
    if not truths:
        raise InputError("The database has no TM-scores or labels to judge hits by: give --labels.")
    if whole_folds and (raw or not by_label):
        raise InputError("Holding out whole folds tests E-values: it needs labels, and not --raw.")
    fold = deal(sources, folds, seed, by_label.labels.fold if by_label and whole_folds else None)
    members = {ALL: np.ones(len(sources), bool)}
    for name, ids in (subsets or {}).items():
        marks = _marks(ids, sources, name)
        members[_unused(name, members)] = (
            marks if copies is None else np.bincount(copies.leaders, marks, len(marks)) > 0
        )
    views = [View(t, name, t.known & marks) for t in truths for name, marks in members.items()]

    fixed: dict[str, Method] = {} if raw else {RANKED: ranked}
    fixed |= {RAW: propagated, DIRECT: direct} | ({BY_TM_SCORE: by_tm_score} if structures else {})
    work = Work(backend if scheduler is None else "auto", None, progress)
    if material := None if structures else material_for(sources, options, work):
        fixed[PLAIN] = without_profiles
    candidates = grids() if baselines else {}
    for name, hits in (tables or {}).items():
        pairs = [_numbered(table, sources, name) for table in hits]
        pairs = pairs if copies is None else list(map(copies.among_leaders, pairs))
        fixed[_unused(name, fixed | candidates)] = partial(from_table, tables=pairs)

    seconds = costs.propagating(len(sources), sources.hit_count, options.solver, len(sources))
    seconds += 0 if raw and not material else folds * deriving_seconds(sources, bool(material))
    device = get_backend(backend, seconds).name if scheduler is None else backend
    own = structure_hits(sources) if structures else None
    plan, count = (
        Plan(sources, options, device, top, fold, views, {}, own, material),
        int(fold.max()) + 1,
    )
    with connect(scheduler, mapper) as mapper:
        mapper = mapper or _default_mapper(sources, options, raw and not material, device)
        chosen = tune(plan, candidates, mapper, progress) if candidates else {}
        methods = {name: (method, method) for name, method in fixed.items()}
        for name, (even, odd) in chosen.items():
            methods[name] = candidates[name][even], candidates[name][odd]
        reports = cross_validate(replace(plan, methods=methods), count, seed, mapper, progress)
    tuned = {name: settings for name, settings in chosen.items() if any(settings)}
    return Evaluation(options, count, seed, top, whole_folds, reports, tuned)


def _default_mapper(sources: Sources, options: Options, raw: bool, backend: str) -> Mapper:
    small = sources.hit_count <= _MOST_ROWS_FOR_THREADS
    light = raw and small and options.solver != Solver.BARTELS_STEWART
    return thread_map if light and backend == BackendName.NUMPY else map


def _unused(name: str, taken: Mapping[str, object]) -> str:
    if name in taken:
        raise InputError(f"The name {name!r} is already used in the report: choose another.")
    return name


def _marks(ids: Sequence[str], sources: Sources, name: str) -> np.ndarray:
    number = numbers_of(ids, sources, name)
    if strangers := [ids[i] for i in np.flatnonzero(number < 0).tolist()]:
        count = f"{len(strangers):,}"
        logger.warning(
            "%s ids of %s are not in the database: %s.", count, name, examples(strangers)
        )
    return np.bincount(number[number >= 0], minlength=len(sources)) > 0


def _numbered(hits: Hits, sources: Sources, name: str) -> Pairs:
    number = numbers_of(hits.ids, sources, name)
    if strangers := np.count_nonzero(number < 0):
        logger.info("Left out %s ids of %s that are not in the database.", f"{strangers:,}", name)
    return Pairs.of(hits, number)
