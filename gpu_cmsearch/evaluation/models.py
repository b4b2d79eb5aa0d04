"""Section 3.2 of the CMsearch paper: how good are the models built on each method's templates?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.evaluation.baselines import direct, grids
from gpu_cmsearch.evaluation.fold import FOLDS, Fold, Method, material_for, propagated, ranked
from gpu_cmsearch.evaluation.listing import Listing
from gpu_cmsearch.evaluation.protocol import DIRECT, RANKED, RAW
from gpu_cmsearch.evaluation.truth import PAPER_THRESHOLD, all_truths, label_truth
from gpu_cmsearch.evaluation.validation import ALL, DEPTH, Plan, View, deal, tune
from gpu_cmsearch.modelling import TOP
from gpu_cmsearch.modelling.aligners import Query
from gpu_cmsearch.modelling.builder import Builder, Model, for_each_query
from gpu_cmsearch.modelling.scores import Scores, score_model
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.progress import Progress, silent
from gpu_cmsearch.search.index import deriving_seconds
from gpu_cmsearch.similarity.comparisons import Work

ENTS = "ENTS-style"
BEST, FIRST = f"best of {TOP}", "first model"

_NO_MODEL = Scores(0.0, 0.0, np.nan)
_LISTED = 100  # So that hits with no coordinates can be passed over.
_QUICK_STRIDE = 16
_QUICK_MARGIN = 0.02  # Models that a quick search puts this near the best get the full search.


@dataclass(frozen=True)
class Rescues:
    """A baseline against this program, on the same queries.

    Attributes:
        ours: The queries with a TM-score above 0.6 by our templates alone: the paper's red points.
        theirs: Likewise by the baseline's alone: its blue points.
        our_mean, their_mean: The mean TM-scores over both those sets.
        p_value: Of the two-sided Wilcoxon signed-rank test on all paired TM-scores.
    """

    ours: int
    theirs: int
    our_mean: float
    their_mean: float
    p_value: float


@dataclass(frozen=True)
class Outcome:
    """One method's models, one a query.

    Attributes:
        modelled: The queries with a model. Any other has TM-score and GDT-HA 0, and no RMSD.
        mean, deviation: By the names of `Scores`.
    """

    modelled: int
    mean: dict[str, float]
    deviation: dict[str, float]
    rescues: Rescues | None
    tmscores: list[float]


@dataclass(frozen=True)
class ModelEvaluation:
    """The results of `evaluate_models`.

    Attributes:
        queries: In the order of each `Outcome.tmscores`.
        outcomes: For `BEST` and `FIRST`, by method. This program's is the first.
        estimates: The estimated TM-score of this program's first model of each query.
        tuned: The setting of the ENTS-style baseline in the even folds, and in the odd.
    """

    options: Options
    folds: int
    seed: int
    queries: list[str]
    outcomes: dict[str, dict[str, Outcome]]
    estimates: list[float]
    tuned: tuple[str, str]


def evaluate_models(
    sources: Sources,
    options: Options,
    *,
    raw: bool = False,
    folds: int = FOLDS,
    first_folds: int | None = None,
    seed: int = 0,
    backend: str = "auto",
    progress: Progress = silent,
) -> ModelEvaluation:
    """Hold each fold out, model its proteins on the rest, and score them by their own coordinates.

    Each method supplies its top ten templates, whatever their E-values. A model depends on its
    query and template alone, so all methods have the same aligners and intermediates.

    Args:
        raw: Rank by the propagated score alone.
        first_folds: Stop after so many folds, for a quicker result on fewer queries.
    """
    sources = sources.distinct()
    fold = deal(sources, folds, seed)
    count = min(int(fold.max()) + 1, first_folds or folds)
    known = zip(sources.chains, sources.sequences, strict=True)
    judged = np.array([bool(chain and sequence) for chain, sequence in known])
    judged &= (fold >= 0) & (fold < count)
    if not judged.any():
        raise InputError("Models need sequences and coordinates: build with --structures.")
    truths = all_truths(sources, label_truth(sources, None), None)
    views = [View(truth, ALL, truth.known) for truth in truths]
    material = material_for(sources, options, Work(backend, None, progress))
    device = get_backend(backend, count * deriving_seconds(sources, bool(material)))
    plan = Plan(sources, options, device.name, DEPTH, fold, views, {}, None, material)
    walks = grids()[ENTS]
    middle = list(walks)[len(walks) // 2]
    tuned = tune(plan, {ENTS: walks}, map, progress)[ENTS] if views else (middle, middle)

    ours: dict[str, Method] = {RAW: propagated} if raw else {RANKED: ranked}
    names, rows, estimates = [], [], []
    for number in range(count):
        part = Fold(sources, fold == number, options, device, _LISTED, None, material)
        methods = ours | {DIRECT: direct, ENTS: walks[tuned[number % 2]]}
        for protein, row, estimate in _model_fold(part, methods, sources.chains, judged):
            names.append(sources.ids[protein])
            rows.append(row)
            estimates.append(estimate)
            progress("Modelling queries", len(rows), int(judged.sum()))
    scores = np.array(rows)  # (queries, methods, best or first, measures)
    outcomes = {
        choice: {
            name: _outcome(scores[:, m, c], scores[:, 0, c, 0] if m else None)
            for m, name in enumerate(methods)
        }
        for c, choice in enumerate((BEST, FIRST))
    }
    return ModelEvaluation(options, int(fold.max()) + 1, seed, names, outcomes, estimates, tuned)


def _model_fold(
    fold: Fold, methods: Mapping[str, Method], natives: Sequence[Chain | None], judged: NDArray
) -> Iterator[tuple[int, list[tuple[Scores, Scores]], float]]:
    """Yield each judged protein, each method's best and first scores, and our first estimate."""
    listings = [method(fold) for method in methods.values()]
    builder = Builder(
        fold.rest,
        fold.networks,
        fold.options.embed,
        backend=fold.backend.name,
        profiles=fold.profiles,
    )

    def work(item: tuple[int, Query]) -> tuple[int, list[tuple[Scores, Scores]], float]:
        number, query = item
        protein = int(fold.held[number])
        lists = [
            [hit for hit in _hits(listing, number) if builder.can_use(len(query.sequence), hit)][
                :TOP
            ]
            for listing in listings
        ]
        built = builder.build(query, sorted(set().union(*lists)))
        models = [[built[hit] for hit in hits if hit in built] for hits in lists]
        estimate = max((model.estimate for model in models[0]), default=0.0)
        return protein, _best_and_first(models, natives[protein]), estimate

    queries = enumerate(builder.prepare(fold.queries))
    return for_each_query(work, (item for item in queries if judged[fold.held[item[0]]]))


def _hits(listing: Listing, query: int) -> list[int]:
    return listing.target[slice(*np.searchsorted(listing.query, [query, query + 1]))].tolist()


def _best_and_first(lists: list[list[Model]], native: Chain | None) -> list[tuple[Scores, Scores]]:
    """Score each list's best model, and the one that `model` would put first."""

    @cache
    def score(model: Model, stride: int = 1) -> Scores:
        return (native and score_model(model.chain, native, stride=stride)) or _NO_MODEL

    def judge(models: list[Model]) -> tuple[Scores, Scores]:
        if not models:
            return _NO_MODEL, _NO_MODEL
        first = score(max(models, key=lambda model: model.estimate))
        quick = [score(model, _QUICK_STRIDE).tmscore for model in models]
        close = (m for m, q in zip(models, quick, strict=True) if q >= max(quick) - _QUICK_MARGIN)
        return max(first, *map(score, close)), first

    return [judge(models) for models in lists]


def _outcome(scores: NDArray, ours: NDArray | None) -> Outcome:
    """Sum up (queries, measures), and compare them with our TM-scores if those are given."""
    columns = {
        name: column[~np.isnan(column)]
        for name, column in zip(Scores._fields, scores.T, strict=True)
    }
    return Outcome(
        len(columns["rmsd"]),
        {name: _mean(column) for name, column in columns.items()},
        {name: float(c.std(ddof=1)) if len(c) > 1 else np.nan for name, c in columns.items()},
        None if ours is None else rescues(ours, scores[:, 0]),
        scores[:, 0].tolist(),
    )


def rescues(ours: NDArray, theirs: NDArray) -> Rescues:
    """Compare two methods' TM-scores, query by query."""
    from scipy.stats import wilcoxon

    good, also_good = ours > PAPER_THRESHOLD, theirs > PAPER_THRESHOLD
    differ = good != also_good
    return Rescues(
        int((differ & good).sum()),
        int((differ & also_good).sum()),
        _mean(ours[differ]),
        _mean(theirs[differ]),
        float(wilcoxon(ours, theirs).pvalue) if (ours != theirs).any() else 1.0,
    )


def _mean(values: NDArray) -> float:
    return float(values.mean()) if len(values) else np.nan
