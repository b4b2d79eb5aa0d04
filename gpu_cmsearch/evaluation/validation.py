"""Running methods over folds, and choosing their settings without the queries that test them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.core.sources import Sources, assign_folds
from gpu_cmsearch.evaluation.fold import Fold, Method
from gpu_cmsearch.evaluation.metrics import Scored, score_listing
from gpu_cmsearch.evaluation.summary import Report, summarise
from gpu_cmsearch.evaluation.truth import Truth
from gpu_cmsearch.profiles.relatives import Material
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.progress import Progress
from gpu_cmsearch.runtime.threads import Mapper

ALL = "all"
DEPTH = 1000
_PILOT_FOLDS = 4


@dataclass(frozen=True, eq=False)
class View:
    """A truth, and the proteins that are judged by it."""

    truth: Truth
    subset: str
    counted: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Plan:
    """All that a worker needs to score any fold.

    Attributes:
        fold: Each protein's fold, or -1.
        methods: Each method's form for the even folds, and for the odd.
        structure_hits, material: As for `Fold`.
    """

    sources: Sources
    options: Options
    backend: str
    depth: int
    fold: NDArray[np.int32]
    views: Sequence[View]
    methods: Mapping[str, tuple[Method, Method]]
    structure_hits: Pairs | None = None
    material: Material | None = None

    def open(self, number: int) -> Fold:
        """Hold a fold out."""
        backend = get_backend(self.backend)
        held = self.fold == number
        more = self.structure_hits, self.material
        return Fold(self.sources, held, self.options, backend, self.depth, *more)


def deal(
    sources: Sources, folds: int, seed: int, groups: NDArray | None = None
) -> NDArray[np.int32]:
    """Return each protein's fold, or -1. Proteins that share a group from 0 up stay together."""
    if folds < 2:
        raise InputError(f"Cross-validation needs at least 2 folds, not {folds}.")
    groups = np.arange(len(sources)) if groups is None else groups
    eligible = sources.testable() & (groups >= 0)
    present = np.bincount(groups[eligible], minlength=len(sources)) > 0
    if present.sum() < 2:
        raise InputError(
            "Cross-validation needs at least two proteins, or two labelled folds if those are held "
            "out whole, that have both a sequence and a structure."
        )
    return np.where(eligible, assign_folds(present, folds, seed)[groups], -1).astype(np.int32)


def score_fold(plan: Plan, number: int) -> dict[str, list[Scored]]:
    """Return each method's metrics on one fold, in each view."""
    fold, scored = plan.open(number), {}
    targets = fold.kept[fold.rest.has_structure]
    if not len(targets):
        raise InputError("Holding out a fold leaves no structure in the database: use more folds.")
    for name, forms in plan.methods.items():
        listing = forms[number % 2](fold).to_proteins(fold.kept)
        scored[name] = [
            score_listing(listing, view.truth, fold.held, targets, view.counted[fold.held])
            for view in plan.views
        ]
    return scored


def cross_validate(
    plan: Plan, count: int, seed: int, mapper: Mapper, progress: Progress
) -> list[Report]:
    """Score the first `count` folds, and return a report for each view."""
    folds = _run(plan, count, mapper, partial(progress, "Cross-validating"))
    return [
        summarise(
            view.truth.name,
            view.subset,
            {name: [fold[name][i] for fold in folds] for name in plan.methods},
            seed,
        )
        for i, view in enumerate(plan.views)
    ]


def tune(
    plan: Plan, grids: Mapping[str, Mapping[str, Method]], mapper: Mapper, progress: Progress
) -> dict[str, tuple[str, str]]:
    """Return each method's best setting for the even folds, and for the odd, by the first view.

    Every setting is run on a few folds. The even folds get the setting with the highest AUPRC on
    the odd ones among those, and the reverse.
    """
    candidates = {
        f"{name}: {setting}": (method, method)
        for name, grid in grids.items()
        for setting, method in grid.items()
    }
    pilot = replace(plan, views=plan.views[:1], methods=candidates)
    count = min(_PILOT_FOLDS, int(plan.fold.max()) + 1)
    area: dict[tuple[str, int], float] = defaultdict(float)
    for number, fold in enumerate(_run(pilot, count, mapper, partial(progress, "Tuning"))):
        for name, [scored] in fold.items():
            area[name, number % 2] += np.nansum(scored.values["auprc"])

    def best(name: str, parity: int) -> str:
        return max(grids[name], key=lambda setting: area[f"{name}: {setting}", parity])

    return {name: (best(name, 1), best(name, 0)) for name in grids}


def _run(
    plan: Plan, count: int, mapper: Mapper, report: Callable[[int, int], None]
) -> list[dict[str, list[Scored]]]:
    folds = []
    report(0, count)
    for fold in mapper(partial(score_fold, plan), range(count)):
        folds.append(fold)
        report(len(folds), count)
    return folds
