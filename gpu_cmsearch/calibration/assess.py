"""How well each scheme ranks a database's own proteins, and how honest its E-values are."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.calibration.fit import Calibrator
from gpu_cmsearch.calibration.relations import Relations, shuffled
from gpu_cmsearch.calibration.schemes import Fitting, Scheme, Settings
from gpu_cmsearch.calibration.scores import ScoreMatrix
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.labels import Relation
from gpu_cmsearch.runtime.progress import Progress, silent
from gpu_cmsearch.statistics.roc import Roc, roc_n

RAW = "raw scores"
FALSE_PER_QUERY = 50
EVALUES = 10.0 ** (np.arange(-12, 9) / 4)
"""The E-values, 0.001 to 100, at which false hits are counted."""


@dataclass(frozen=True, eq=False)
class SchemeResult:
    """One scheme's pooled list of all queries' hits.

    Attributes:
        roc50, roc1: ROC_n with n = 50 and 1 times the number of queries.
        by_class: ROC50 of the queries of each class that has a true pair.
        false_hits: Dissimilar subjects per query up to each of `EVALUES`; None for raw scores.
    """

    settings: Settings | None
    roc50: Roc
    roc1: Roc
    by_class: dict[str, Roc]
    false_hits: NDArray[np.float64] | None

    def false_hits_at(self, evalue: float) -> float:
        """Return the false hits per query at one of `EVALUES`; NaN for raw scores."""
        (at,) = np.flatnonzero(np.isclose(EVALUES, evalue))
        return np.nan if self.false_hits is None else float(self.false_hits[at])


@dataclass(frozen=True, eq=False)
class Assessment:
    """Each scheme's `SchemeResult`, by name. Queries with no known relation are not counted."""

    results: dict[str, SchemeResult]
    queries: int
    folds: int

    def as_dict(self) -> dict[str, Any]:
        """Return the figures as plain values, for JSON."""

        def plain(roc: Roc) -> dict[str, float]:
            return {"value": roc.value, "error": roc.error, "true_pairs": roc.total}

        schemes = {
            name: {
                "settings": result.settings and asdict(result.settings),
                "roc50": plain(result.roc50),
                "roc1": plain(result.roc1),
                "roc50_by_class": {key: plain(roc) for key, roc in result.by_class.items()},
                "false_hits": None if result.false_hits is None else result.false_hits.tolist(),
            }
            for name, result in self.results.items()
        }
        levels = EVALUES.tolist()
        return {"queries": self.queries, "folds": self.folds, "evalues": levels, "schemes": schemes}


def paper_schemes(fitting: Fitting) -> list[Settings]:
    """Return the schemes and weights of the paper's figures."""
    weights = {Scheme.MIXED: (1.0, 2.0, 4.0)}
    return [Settings(s, weight, fitting) for s in Scheme for weight in weights.get(s, (1.0,))]


def assess(
    scores: ScoreMatrix,
    relations: Relations,
    schemes: Sequence[Settings] | None = None,
    *,
    decoys: Mapping[str, ScoreMatrix] | None = None,
    folds: int = 4,
    seed: int = 0,
    backend: str = "auto",
    progress: Progress = silent,
) -> Assessment:
    """Search with each protein in turn, by each scheme, and score the pooled lists.

    Args:
        schemes: By default `paper_schemes` with the default fit.
        decoys: Named matrices of shuffled proteins. The scheme `decoy` runs once with each.
        folds: The queries are cut at random into this many parts, and each is held out of the
            backgrounds, means and calibration set that it is judged by. 1 holds nothing out.
    """
    if not 1 <= folds <= len(scores.queries):
        raise InputError(f"There can be 1 to {len(scores.queries):,} folds, not {folds}.")
    variants: dict[str, tuple[Settings, ScoreMatrix | None]] = {}
    for settings in paper_schemes(Fitting()) if schemes is None else schemes:
        if settings.scheme != Scheme.DECOY:
            variants[settings.name] = (settings, None)
            continue
        variants |= {f"{settings.name} {k}": (settings, m) for k, m in (decoys or {}).items()}
    if not variants:
        raise InputError("The scheme decoy needs scores of shuffled proteins: give --decoys.")

    related = relations.between(scores.queries, scores.subjects)
    classes = np.array(relations.classes(scores.queries))
    tallies = {name: _Tally(classes) for name in (RAW, *variants)}
    for rows, block, _ in scores.blocks():
        tallies[RAW].add(rows, block, related(rows))
    part = np.argsort(shuffled(scores.queries, seed, "folds")) % folds
    for fold in range(folds):
        wanted = part == fold
        held_out = list(compress(scores.queries, wanted)) if folds > 1 else []
        calibrator = Calibrator(scores, relations, held_out, seed, backend, silent)
        for done, (name, variant) in enumerate(variants.items(), fold * len(variants) + 1):
            for rows, block in calibrator.calibration(*variant).log_evalues(
                scores, wanted=wanted, relations=relations, backend=backend
            ):
                tallies[name].add(rows, -block, related(rows))
            progress("Assessing schemes", done, folds * len(variants))
    results = {RAW: tallies[RAW].result(None)}
    if not results[RAW].roc50.total:
        raise InputError("No pair of the score matrix is known to be similar, so there is no ROC.")
    results |= {name: tallies[name].result(settings) for name, (settings, _) in variants.items()}
    return Assessment(results, tallies[RAW].overall.queries, folds)


class _Pool:
    """The true positives of a pooled list, and only as many false ones as ROC50 can reach."""

    def __init__(self, most_queries: int) -> None:
        self.queries = 0
        self._keep = FALSE_PER_QUERY * most_queries + 1
        self._floor = -np.inf
        self._true: list[NDArray] = []
        self._false: list[NDArray] = []

    def add(self, scores: NDArray, similar: NDArray, dissimilar: NDArray) -> None:
        self.queries += int((similar | dissimilar).any(axis=1).sum())
        self._true.append(scores[similar])
        self._false.append(scores[dissimilar & (scores > self._floor)])
        if sum(map(len, self._false)) > 2 * self._keep:
            best = np.partition(np.concatenate(self._false), -self._keep)[-self._keep :].copy()
            self._false, self._floor = [best], best[0]

    def roc(self, false_per_query: int) -> Roc:
        scores = np.concatenate(self._true + self._false)
        truth = np.arange(len(scores)) < sum(map(len, self._true))
        return roc_n(scores, truth, false_per_query * max(self.queries, 1))


class _Tally:
    """One scheme's pools and counts, filled a block of queries at a time."""

    def __init__(self, classes: NDArray) -> None:
        self._classes = classes
        self.overall = _Pool(len(classes))
        names, sizes = np.unique(classes[classes != ""], return_counts=True)
        self._pools = {str(name): _Pool(size) for name, size in zip(names, sizes, strict=True)}
        self._false_hits = np.zeros(len(EVALUES))

    def add(self, rows: NDArray, scores: NDArray, relations: NDArray) -> None:
        """Count `scores`, which are -ln E or raw."""
        similar, dissimilar = relations >= Relation.SIMILAR, relations == Relation.DISSIMILAR
        self.overall.add(scores, similar, dissimilar)
        for name, pool in self._pools.items():
            ours = self._classes[rows] == name
            pool.add(scores[ours], similar[ours], dissimilar[ours])
        log_evalues = np.sort(-scores[dissimilar & (scores >= -np.log(EVALUES[-1]))])
        self._false_hits += np.searchsorted(log_evalues, np.log(EVALUES), side="right")

    def result(self, settings: Settings | None) -> SchemeResult:
        by_class = {name: pool.roc(FALSE_PER_QUERY) for name, pool in self._pools.items()}
        return SchemeResult(
            settings,
            self.overall.roc(FALSE_PER_QUERY),
            self.overall.roc(1),
            {name: roc for name, roc in by_class.items() if roc.total},
            None if settings is None else self._false_hits / self.overall.queries,
        )
