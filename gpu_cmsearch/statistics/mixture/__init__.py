"""A true maximum-likelihood fit of every pair of samples put together.

The likelihood of `statistics.gumbel` depends on a sample only through its weight N, its mean and
Z(λ), and over two samples N, N times the mean, and Z all add. So log Z and two derivatives are
tabulated once for each sample, at 46 values of λ around its own, and each pair is solved on the
quintic interpolants. A pair then costs the same whatever the size of its samples. Each sample
keeps its own censoring threshold. This runs on the CPU with either back end.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.runtime.threads import thread_map
from gpu_cmsearch.runtime.transpose import row_spans
from gpu_cmsearch.statistics.gumbel import (
    MIN_SCORES,
    GumbelFit,
    cut_tails,
    make_samples,
    tail_shares,
)
from gpu_cmsearch.statistics.gumbel.cpu import CHUNK_BYTES, fit_and_tabulate
from gpu_cmsearch.statistics.mixture.cpu import KNOTS, fit_pairs, quintics

_BLOCK_ROWS = 32


@dataclass(frozen=True, eq=False)
class Tabulated:
    """All that a mixture needs to know of each row's sample.

    Attributes:
        fit: The fit of each sample alone.
        summary: (rows, 3) the observed weight, the origin, and the mean above the origin.
        table: (rows, knots, 3) log(Z/N) about the origin, and two derivatives in log λ.
    """

    fit: GumbelFit
    summary: NDArray[np.float64]
    table: NDArray[np.float64]

    @classmethod
    def concatenate(cls, parts: Sequence["Tabulated"]) -> "Tabulated":
        """Put the rows of `parts` one after another."""
        return cls(
            GumbelFit.concatenate([part.fit for part in parts]),
            np.concatenate([part.summary for part in parts]),
            np.concatenate([part.table for part in parts]),
        )

    def select(self, rows: NDArray) -> "Tabulated":
        """Keep the rows that a mask or an index array picks."""
        return Tabulated(self.fit.select(rows), self.summary[rows], self.table[rows])

    @cached_property
    def pieces(self) -> NDArray[np.float64]:
        """The interpolants' coefficients."""
        return quintics(self.table)


def tabulate(
    scores: NDArray,
    mask: NDArray | None = None,
    *,
    tail: ArrayLike | None = None,
    min_scores: int = MIN_SCORES,
) -> Tabulated:
    """Fit and tabulate each row of `scores`. The arguments are those of `fit_gumbel`."""
    shares = tail_shares(tail, len(scores))

    def work(span: slice) -> Tabulated:
        block, rows = scores[span], span.stop - span.start
        used = None if mask is None else mask[span]
        samples = make_samples(block, used, None, np.full(rows, np.nan), np.zeros(rows))
        fits, table = fit_and_tabulate(cut_tails(samples, shares[span]), min_scores, KNOTS)
        return Tabulated(GumbelFit.from_columns(fits), fits[:, 3:], table)

    spans = row_spans(scores, CHUNK_BYTES // 8) or [slice(0, 0)]
    return Tabulated.concatenate(list(thread_map(work, spans)))


def fit_mixtures(
    first: Tabulated, second: Tabulated, weight: float = 1.0
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return μ and λ of every sample of `first` mixed with every sample of `second`.

    Both are (rows of `first`, rows of `second`). They are NaN where a sample has no fit of its
    own, or where the mixture's λ is over 50 times a sample's, which is past its table.

    Args:
        weight: How many times each score of `first` counts.
    """
    if not 0 < weight < np.inf:
        raise InputError(f"The mixing weight must be a positive number, not {weight}.")
    ours = np.column_stack([first.fit.lam, first.summary * (weight, 1, 1)])
    theirs = np.column_stack([second.fit.lam, second.summary])
    our_pieces, their_pieces = first.pieces, second.pieces
    mu, lam = np.empty((2, len(ours), len(theirs)))

    def work(start: int) -> None:
        rows = slice(start, start + _BLOCK_ROWS)
        mu[rows], lam[rows] = fit_pairs(ours[rows], our_pieces[rows], theirs, their_pieces)

    list(thread_map(work, range(0, len(ours), _BLOCK_ROWS)))
    return mu, lam
