"""`compare`: the solvers' cost, their error in eq. 8, and the homologs that each finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from gpu_cmsearch.core.choices import Solver, choose
from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.evaluation.fold import FOLDS, Method, propagated
from gpu_cmsearch.evaluation.measurement import Bench, Run, halved
from gpu_cmsearch.evaluation.summary import Report
from gpu_cmsearch.evaluation.truth import all_truths, label_truth
from gpu_cmsearch.evaluation.validation import ALL, DEPTH, Plan, View, cross_validate, deal
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.progress import Progress, silent
from gpu_cmsearch.runtime.threads import Mapper
from gpu_cmsearch.search.index import deriving_seconds

ALPHAS, BETAS = (0.5, 0.9), (0.5, 0.9, 0.97)
_LOOSER = (1e-2, 1e-4)  # Tolerances that trace error against time.
_MOST_ROWS, _MOST_ENTRIES = 500, 1 << 23  # Of the rows that are solved in full.


@dataclass(frozen=True)
class Homologs:
    """How many homologs each equation finds at one α and β: a report for each truth."""

    alpha: float
    beta: float
    reports: list[Report]


@dataclass(frozen=True)
class Comparison:
    """The results of `compare`.

    Attributes:
        rows: The held-out queries that `runs` were measured on.
        runs: The sweep. `tolerances` has the database's own α and β, at several tolerances.
        skipped: Why a solver is missing.
    """

    options: Options
    hardware: str
    rows: int
    top: int
    runs: list[Run]
    tolerances: list[Run]
    homologs: list[Homologs]
    skipped: list[str]


def compare(
    sources: Sources,
    options: Options,
    *,
    alphas: Sequence[float] = ALPHAS,
    betas: Sequence[float] = BETAS,
    solvers: Sequence[str] | None = None,
    sample: int | None = 1000,
    top: int = 100,
    labels: Mapping[str, str] | None = None,
    tm_thresholds: Sequence[float] | None = None,
    seed: int = 0,
    backend: str = "auto",
    mapper: Mapper | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Run the solvers on held-out queries, for each α and β.

    Args:
        solvers: By default all, but `bartels-stewart` only where it takes seconds.
        sample: About how many queries to count homologs on; None for all. Time and error are
            measured on the first fold's.
        top: The hits of each row that overlap and correlation look at.
        labels, tm_thresholds, mapper: As for `evaluate`.
    """
    if top < 1 or (sample is not None and sample < 1):
        raise InputError("top and sample must be at least 1.")
    sweep = [options.changed(alpha=a, beta=b) for a, b in dict.fromkeys(product(alphas, betas))]
    chosen = [choose(Solver, name, "solver") for name in dict.fromkeys(solvers or Solver)]
    by_label, sources = label_truth(sources, labels), sources.distinct()
    truths = all_truths(sources, by_label, tm_thresholds)
    device = get_backend(backend, len(sweep) * deriving_seconds(sources))
    fold = deal(sources, max(FOLDS, len(sources) // _MOST_ROWS), seed)
    views = [View(truth, ALL, truth.known) for truth in truths]
    plan = Plan(sources, options, device.name, DEPTH, fold, views, {})

    problem, starts = plan.open(0).attached
    rows = min(sample or _MOST_ROWS, max(1, _MOST_ENTRIES // max(problem.links.shape[1], 1)))
    bench = Bench(problem, starts[:rows], device, top)
    if Solver.BARTELS_STEWART in chosen and not bench.factorise(asked=bool(solvers)):
        chosen.remove(Solver.BARTELS_STEWART)
    runs: list[Run] = []
    for done, point in enumerate(sweep):
        progress("Timing solvers", done, len(sweep))
        runs += bench.measure(point, chosen, [options.tol])
    looser = [tol for tol in _LOOSER if tol > options.tol]
    tolerances = list(bench.measure(options, chosen, [*looser, options.tol]))

    homologs = []
    count = int(fold.max()) + 1
    count = min(count, -(-sample // int(np.count_nonzero(fold == 0)))) if sample else count
    for point in sweep if truths else ():
        methods = {name: (method, method) for name, method in _equations(point).items()}
        try:
            reports = cross_validate(
                replace(plan, methods=methods), count, seed, mapper or map, progress
            )
        except LimitError as error:
            bench.skip(f"homologs at alpha {point.alpha}, beta {point.beta}", error)
        else:
            homologs.append(Homologs(point.alpha, point.beta, reports))
    return Comparison(
        options,
        device.describe(),
        bench.starts.shape[0],
        top,
        runs,
        tolerances,
        homologs,
        bench.skipped,
    )


def _equations(point: Options) -> dict[str, Method]:
    method = partial(propagated, alpha=point.alpha, beta=point.beta)
    matched = partial(propagated, alpha=halved(point.alpha), beta=halved(point.beta))
    return {
        "exact": partial(method, solver=Solver.EXACT),
        "two-step": partial(method, solver=Solver.TWO_STEP),
        "two-step, matched": partial(matched, solver=Solver.TWO_STEP),
    }
