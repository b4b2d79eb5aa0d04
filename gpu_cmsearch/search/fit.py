"""Fits a `Ranker` to the database's own proteins, held out and searched for as new queries."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.choices import Preset, Solver
from gpu_cmsearch.core.numbering import Column, Protein
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.sources import Compared, Sources, assign_folds
from gpu_cmsearch.networks.build import Networks, build_networks
from gpu_cmsearch.networks.weights import sigmoid
from gpu_cmsearch.profiles.matching import make_profiles
from gpu_cmsearch.profiles.relatives import Material
from gpu_cmsearch.runtime.arrays import to_host
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.runtime.progress import Progress
from gpu_cmsearch.search.backgrounds import fit_backgrounds
from gpu_cmsearch.search.candidates import Candidates, Finder
from gpu_cmsearch.search.orphans import orphan_edges
from gpu_cmsearch.search.ranker import KNOTS, Ranker, features, log_odds
from gpu_cmsearch.search.regions import cut
from gpu_cmsearch.search.sequences import by_profiles
from gpu_cmsearch.search.unrelated import chance_unrelated, different_folds

# Queries are held out until their work, in graph entries, reaches a budget.
_FEWEST_QUERIES, _MOST_QUERIES, _BUDGET = 1024, 8192, 1e10
_MOST_PROFILE_QUERIES = 3000
_FOLDS = 8  # So that a held-out query meets most of the database.
_POOL = 1000  # Candidates for each. False hits come in clusters, which a short list would cut.
_FITTED_PLACES = 400  # Of a list, those that the weights are fitted to.
_SEED = 20160615
_ORPHAN_ALLOWANCE = 1.5  # An orphan may get this many times E false hits.

# A small database says little by itself, so each fit starts from what cath10k and scop40 gave.
_PRIOR_WEIGHTS = {
    Preset.SENSITIVE: np.array([5.7, 0.47, 0.49, 0.1, 0.04]),
    Preset.PAPER: np.array([4.0, 0.7, 0.0, 0.0, 0.0]),
}
# Where direct hits know more than BLOSUM62 does, by embeddings or by profiles.
_PRIOR_WEIGHTS_OF_BETTER_HITS = np.array([5.7, 0.47, 0.49, 0.7, 0.04])
_PRIOR_WEIGHTS_OF_STRUCTURES = {
    Preset.SENSITIVE: np.array([3.0, 0.42, 0.35, 0.1, 0.04, 12.0]),
    Preset.PAPER: np.array([4.0, 0.7, 0.0, 0.0, 0.0, 0.0]),
}
_PRIOR_PRECISION = 200.0  # Of each weight: one over its variance.
_PRIOR_QUERIES = 30  # What the prior of the E-values counts for.
_PRIOR_LOG_EVALUE = 3.5  # At even odds. It falls by two for each unit of log-odds.


@dataclass(frozen=True, eq=False)
class _Trial:
    """A block of held-out queries, with a row for each region and the whole database's columns."""

    proteins: NDArray[Protein]
    counted: NDArray[np.bool_]
    found: Candidates
    share: float  # Of the database's structures, those that were left to be found.


def fit_ranker(
    sources: Sources,
    networks: Networks,
    options: Options,
    backend: Backend,
    progress: Progress,
    structures: Compared | None = None,
    material: Material | None = None,
) -> Ranker:
    """Hold out a sample of proteins, at most an eighth of the database at a time, and fit.

    Args:
        structures: If given, the fit is for queries that are structures, and is made with these.
        material: If given, the fit is for queries that are searched against profiles. Each fold
            makes its own of this.
    """
    size, prior = len(networks.targets), _PRIOR_WEIGHTS[options.preset]
    if (networks.space is not None or material) and options.preset != Preset.PAPER:
        prior = _PRIOR_WEIGHTS_OF_BETTER_HITS
    if structures is not None:
        prior = _PRIOR_WEIGHTS_OF_STRUCTURES[options.preset]
    # The direct and the iterative solvers give the same scores as their fast twins.
    options = replace(
        options, solver=Solver.EXACT if options.settings().sylvester else Solver.TWO_STEP
    )
    trials = list(_trials(sources, networks, options, backend, progress, structures, material))
    if not trials:
        return Ranker(
            np.zeros(size, np.float32), prior, _evalues(np.zeros(len(KNOTS)), 0, size), 0, 0.0
        )
    proteins = np.concatenate([trial.proteins for trial in trials])
    counted = np.concatenate([trial.counted for trial in trials])
    found = _stacked([trial.found for trial in trials])
    columns, scores = found.columns, found.scores
    chance = chance_unrelated(sources, networks, proteins, columns, backend, bool(structures))
    by_label = different_folds(sources, proteins, networks.targets[columns])
    labelled = (columns >= 0) & ~np.isnan(by_label)
    false = np.where(labelled, by_label, chance)
    # In a crowd of close relatives, each counts for little: as a query, and as a hit.
    asking, votes = networks.votes[proteins], networks.votes[networks.targets].astype(np.float32)
    importance, queries = asking[:, None].astype(np.float32) * votes[columns], asking[counted].sum()

    def backgrounds(rows: slice) -> NDArray[np.float32]:
        return fit_backgrounds(
            columns[rows], scores[rows], false[rows], asking[rows], size, backend
        )

    # Each half is scored with the other half's backgrounds, as a new query's scores are in none.
    halves = slice(0, None, 2), slice(1, None, 2)
    terms = [np.empty(columns.shape, np.float32) for _ in prior]
    for rows, others in (halves, halves[::-1]):
        half = replace(found, **{name: array[rows] for name, array in _ranked_by(found).items()})
        for term, values in zip(terms, features(half, backgrounds(others)), strict=True):
            term[rows] = values
    # Only labels can improve the weights: the structure network would just reward its own hubs.
    fitted = labelled.any() and options.preset != Preset.PAPER
    weights = _fit_weights(terms, false, labelled * importance, prior) if fitted else prior

    shares = np.concatenate([np.full(len(trial.proteins), trial.share) for trial in trials])
    counts = _counts(log_odds(terms, weights, found), false * importance / shares[:, None])

    levels, finder = backgrounds(slice(None)), Finder(networks, options, backend)
    # A structure's chance hits are direct ones, which no homolog pushes down.
    made_up = () if structures else orphan_edges(sources, networks, found, counted, chance)
    for orphans, number in made_up:
        blocks = map(to_host, finder.follow(orphans, _POOL))
        hits = sum(
            _counts(log_odds(features(b, levels), weights, b), (b.columns >= 0) * votes[b.columns])
            for b in blocks
        )
        counts = np.maximum(counts, hits * queries / number / _ORPHAN_ALLOWANCE)
    told = float(labelled.sum() / max((columns >= 0).sum(), 1))
    return Ranker(levels, weights, _evalues(counts, queries, size), len(np.unique(proteins)), told)


def _counts(odds: NDArray, false: NDArray) -> NDArray:
    """Return the false hits from each of `KNOTS` up."""
    knots = np.searchsorted(KNOTS, odds, "right").clip(1) - 1
    return np.cumsum(np.bincount(knots.ravel(), false.ravel(), len(KNOTS))[::-1])[::-1]


def _trials(
    sources: Sources,
    networks: Networks,
    options: Options,
    backend: Backend,
    progress: Progress,
    structures: Compared | None,
    material: Material | None,
) -> Iterator[_Trial]:
    eligible = sources.testable() if structures is None else structures.asked
    if material:
        eligible &= np.fromiter(map(bool, sources.sequences), bool)
    count = int(eligible.sum())
    entries = networks.gamma.nnz + networks.delta.nnz
    wanted = int(np.clip(_BUDGET / max(entries, 1), _FEWEST_QUERIES, _MOST_QUERIES))
    # Each fold makes its own profiles or learns its own metric, which is the larger cost.
    if material:
        wanted = min(wanted, _MOST_PROFILE_QUERIES)
    elif networks.space is not None or structures:
        wanted = min(wanted, _MOST_QUERIES // 2)
    per_fold = max(1, min(-(-count // _FOLDS), wanted))
    fold = assign_folds(eligible, max(1, -(-count // per_fold)), _SEED)
    folds = min(fold.max(initial=-1) + 1, max(1, round(wanted / per_fold)))
    for number in range(folds):
        what = " of structures" if structures else " of profiles" if material else ""
        progress(f"Fitting E-values{what}", number, folds)
        rest, queries, old = sources.split(fold == number, structures.hits if structures else None)
        if not rest.has_structure.any():
            continue
        inner = build_networks(rest, options)
        inner = inner.for_structures if structures else inner
        if material:
            if not any(rest.sequences):
                continue
            inner = inner.for_profiles
            profiles = make_profiles(rest, material.only(old), inner.weighting, backend)
            queries = by_profiles(queries, profiles, inner, backend)
        whole = np.append(networks.columns_like(inner, old), -1).astype(Column)
        regions, share = cut(queries, inner), len(inner.targets) / len(networks.targets)
        held = np.flatnonzero(fold == number).astype(Protein)[regions.query]
        for found in map(to_host, Finder(inner, options, backend).find(regions, _POOL)):
            rows = slice(found.first, found.first + len(found.columns))
            found = replace(found, columns=whole[found.columns])
            yield _Trial(held[rows], regions.counted[rows], found, share)


def _ranked_by(found: Candidates) -> dict[str, Any]:
    """Return the arrays that `features` reads."""
    arrays = (
        (name, getattr(found, name))
        for name in ("columns", "scores", "edges", "likeness", "further")
    )
    return {name: array for name, array in arrays if array is not None}


def _stacked(blocks: list[Candidates]) -> Candidates:
    width = max(block.columns.shape[1] for block in blocks)

    def padded(array: NDArray, fill: int) -> NDArray:
        return np.pad(array, ((0, 0), (0, width - array.shape[1])), constant_values=fill)

    stacked: dict[str, Any] = {
        name: np.vstack([padded(getattr(b, name), -(name == "columns")) for b in blocks])
        for name in _ranked_by(blocks[0])
    }
    return replace(blocks[0], **stacked)


def _fit_weights(
    terms: list[NDArray], false: NDArray, importance: NDArray, prior: NDArray
) -> NDArray:
    """Logistic regression by Newton's method, drawn towards `prior`, with no slope far below it.

    Places in a list are sampled ever more thinly, since its head matters most.
    """
    places = np.unique(np.geomspace(1, _FITTED_PLACES, 24).astype(int)) - 1
    places = places[places < false.shape[1]]
    picked = importance[:, places] > 0
    counts = importance[:, places][picked]
    x = np.stack([term[:, places][picked] for term in terms], axis=1).astype(np.float64)
    y = 1 - false[:, places][picked]
    weights, free = prior.copy(), np.ones(len(prior), bool)
    for _ in range(20):
        # No BLAS here: its sums would depend on the number of threads.
        p = sigmoid(np.einsum("ij,j->i", x, weights))
        slope = np.einsum("ij,i->j", x, counts * (y - p)) - _PRIOR_PRECISION * (weights - prior)
        curve = np.einsum("ij,ik->jk", x * (counts * p * (1 - p))[:, None], x)
        curve += _PRIOR_PRECISION * np.eye(len(prior))
        step = np.linalg.solve(curve[np.ix_(free, free)], slope[free])
        weights[free] += step / max(1.0, np.abs(step).max())
        low = np.append(False, weights[1:] < prior[1:] / 4)
        weights[low], free = prior[low] / 4, free & ~low
        if np.abs(step).max() < 1e-6:
            break
    return weights


def _evalues(counts: NDArray, queries: float, size: int) -> NDArray[np.float64]:
    """Return log E at `KNOTS`, from the non-homologs that `queries` queries got from each up.

    One more is counted everywhere, because a sample cannot vouch for a rate below one in its size.
    The prior speaks for the rare high scores; even a small sample has enough of the low ones.
    """
    most = 3 + size / (1 + queries)
    prior = most * sigmoid(_PRIOR_LOG_EVALUE - np.log(most) - 2 * KNOTS)
    smooth = np.log((counts + _PRIOR_QUERIES * prior + 1) / (queries + _PRIOR_QUERIES))
    return smooth - 2e-3 * KNOTS  # Falls strictly, so that E-values keep the scores' order.
