"""Simpler methods to measure against, and the settings that each may choose from."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.core.numbering import numbering
from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.evaluation.fold import Fold, Method, propagated, structure_only
from gpu_cmsearch.evaluation.listing import Listing
from gpu_cmsearch.evaluation.walk import random_walk
from gpu_cmsearch.networks.graph import symmetric
from gpu_cmsearch.runtime.sparse import entry_rows, from_entries, through

# Six settings for every method that has any, this program's included.
_FINE = (0.1, 0.3, 0.5, 0.7, 0.9, 0.97)
_COARSE = (0.5, 0.8, 0.95)


def grids() -> dict[str, dict[str, Method]]:
    """Return each baseline's candidates, by a description of their settings."""

    def grid(method: Callable[..., Listing], **values: Sequence[float]) -> dict[str, Method]:
        points = [dict(zip(values, point, strict=True)) for point in product(*values.values())]
        return {
            ", ".join(f"{name} {value}" for name, value in point.items()): partial(method, **point)
            for point in points
        }

    return {
        "best hit + neighbours": {"": best_hit_and_neighbours},
        "sequence network": grid(partial(propagated, beta=0.0), alpha=_FINE),
        "structure network": grid(structure_only, beta=_FINE),
        "ENTS-style": grid(random_walk, onward=_FINE),
        "ENTS-style + Z": grid(random_walk, onward=_COARSE, cluster=(0.5, 0.6)),
        "CMsearch raw, tuned": grid(propagated, alpha=(0.5, 0.8), beta=_COARSE),
    }


def direct(fold: Fold) -> Listing:
    """Rank by the query's own sequence hits."""
    return _through_links(fold, fold.queries.pairs)


def without_profiles(fold: Fold) -> Listing:
    """Rank by the hits that the queries have in the database's own sequence network."""
    return _through_links(fold, fold.given.pairs)


def by_tm_score(fold: Fold) -> Listing:
    """Rank by the mean TM-score with the query's own structure."""
    assert fold.queries.structure_hits is not None
    scores = _strengths([fold.queries.structure_hits], len(fold.held), len(fold.rest))
    return Listing.of_matrix(scores, fold.depth)


def from_table(fold: Fold, tables: Sequence[Pairs]) -> Listing:
    """Rank by another tool's hits, which are numbered as in the whole database."""
    asked, kept = (
        numbering(np.bincount(part, minlength=fold.size) > 0) for part in (fold.held, fold.kept)
    )
    return _through_links(fold, [table.renumbered(asked, kept) for table in tables])


def best_hit_and_neighbours(fold: Fold) -> Listing:
    """List the best direct hit, and then its structure hits, closest first."""
    hits, size = direct(fold), len(fold.rest)
    best = hits.select(np.diff(hits.query, prepend=-1) != 0)
    neighbours = symmetric(_strengths(fold.rest.structure_pairs, size, size))[best.target]
    owner = entry_rows(neighbours)
    # The best hit's strength sets the scale, so that a pooled list has the surest queries first.
    scores = best.score[owner] * neighbours.data / (1 + neighbours.data)
    entries = zip(
        (best.query[owner], neighbours.indices, scores),
        (best.query, best.target, best.score),
        strict=True,
    )
    rows, columns, values = map(np.concatenate, entries)
    return Listing.of_matrix(
        from_entries(rows, columns, values, (len(fold.held), size)), fold.depth
    )


def _through_links(fold: Fold, tables: Sequence[Pairs]) -> Listing:
    """Pass each hit to the protein's own structure, or to those that it is linked to."""
    size = len(fold.rest)
    hits = _strengths(tables, len(fold.held), size)
    scores = through(hits, from_entries(*fold.rest.all_links(), (size, size)))
    return Listing.of_matrix(scores, fold.depth)


def _strengths(tables: Sequence[Pairs], rows: int, size: int) -> csr_array:
    """Return positive scores in the tables' own order. Tables of E-values, if any, go alone."""
    by_evalue = [table for table in tables if table.kind.sign > 0]
    total = csr_array((rows, size))
    for table in by_evalue or tables:
        matrix = from_entries(table.query, table.target, _strength(table, size), (rows, size))
        total = total.maximum(matrix)
    return total


def _strength(table: Pairs, size: int) -> NDArray[np.float64]:
    if (evalues := table.evalues(size)) is not None:
        return np.log1p(1 / evalues)
    return np.exp(np.arcsinh(table.value)) if table.kind == Kind.SCORE else table.value
