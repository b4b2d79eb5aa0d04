"""From a superposition to an alignment and its scores."""

from dataclasses import dataclass

import numpy as np

from gpu_cmsearch.align.structure.candidates import (
    Motions,
    fit,
    squared,
    tm_distance,
    whole_jobs,
)
from gpu_cmsearch.align.structure.traces import Traces
from gpu_cmsearch.runtime.arrays import Array, namespace, primitives

_REACH = 5.5  # Å past d0. Further pairs are not aligned, so alignments are as long as TM-align's.
_STRETCH_COST = 0.2  # For each residue of either chain that the matching stretch takes in.
# A domain is taken to be its matching stretch and so many more residues, and at least so long.
_MARGIN, _SMALLEST_DOMAIN = 20, 100
_CHOICE_COST = 0.02  # For each factor of e by which a chain is longer, as it has more to offer.
_ROOM = 60  # A pair has a domain score if one chain has so many residues beside that domain.


@dataclass(frozen=True, eq=False)
class Scoring:
    """One alignment for each candidate, the moving chain's side first.

    Attributes:
        tmscores: (candidates, 3) by the length of each chain, and the domain score.
        stretches: (candidates, 4) the first and last residues, from 1, of the part that matches.
        partners, terms: For each residue of the moving chains. See `candidates`.
    """

    tmscores: Array
    stretches: Array
    partners: Array
    terms: Array


def score(traces: Traces, found: Motions, moving: Array, fixed: Array, fits: int) -> Scoring:
    """Align by the candidates' motions, and maximise each score in so many `fits`."""
    xp, points, kernels = namespace(moving), traces.points, primitives(__package__, moving)
    jobs, partners = whole_jobs(traces, moving[found.pair], fixed[found.pair])
    lengths = jobs[:, 1:4:2]
    distances = tm_distance(lengths[:, 1])
    squares = squared(distances)
    kernels.pair_up(points, jobs, found.motions, squares, partners)
    motions = fit(points, jobs, partners, squares, found.motions, 2)[0]
    least = squares / (squares + squared(distances + _REACH))
    terms, stretches = kernels.trim(points, jobs, motions, squares, least, _STRETCH_COST, partners)

    def tmscore(jobs: Array, length: Array) -> Array:
        return fit(points, jobs, partners, squared(tm_distance(length)), motions, fits)[1] / length

    spans = stretches[:, 1::2] + 1 - stretches[:, ::2]
    domains = xp.minimum(lengths, (spans + _MARGIN).clip(_SMALLEST_DOMAIN))
    part, skipped = jobs.copy(), (stretches[:, 0] - 1).clip(0)
    part[:, 0] += skipped
    part[:, 4] += skipped
    part[:, 1] = stretches[:, 1] - skipped
    domain = tmscore(part, domains.mean(axis=1)) - _CHOICE_COST * xp.log(lengths / domains).sum(1)
    domain *= (lengths - domains).max(axis=1) >= _ROOM
    scores = xp.stack([tmscore(jobs, lengths[:, 0]), tmscore(jobs, lengths[:, 1]), domain], axis=1)
    return Scoring(scores.clip(0, 1).astype(np.float32), stretches, partners, terms)
