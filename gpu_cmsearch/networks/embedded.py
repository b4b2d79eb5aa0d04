"""Sequence hits and embeddings, combined into one similarity."""

from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.core.numbering import Protein
from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.networks.space import Space
from gpu_cmsearch.networks.weights import Weighting
from gpu_cmsearch.similarity.alignment import pair_log_pvalues

_NO_HIT = -5.0  # -ln E of a pair that the sequence search did not report.


def combine(
    tables: Sequence[Pairs],
    points: NDArray[np.int16],
    sequences: Sequence[str],
    count: int,
    space: Space,
    weighting: Weighting,
    cut: NDArray[np.bool_],
    xp: ModuleType = np,
) -> list[Pairs]:
    """Return the tables and each point's `count` neighbours, as E-values that include the cosine.

    Args:
        points, sequences: The queries'. Where a pair has both sequences, its Smith-Waterman score
            counts too, since search tools drop the weak hits that a close embedding would confirm.
        cut: The proteins of several domains. Their embeddings stand for no one domain.
        xp: Where the sequences are aligned. All else is on the host.
    """
    query, target = (ends.astype(Protein) for ends in space.neighbours(points, count))
    near = Pairs(Kind.EVALUE, query, target, np.full(len(query), np.exp(-_NO_HIT))).select(
        ~cut[target]
    )
    combined = []
    for table in (*tables, near):
        evidence = weighting.evidence(table)
        if any(sequences):
            aligned = -pair_log_pvalues(sequences, space.sequences, table.query, table.target, xp)
            aligned -= np.log(weighting.sequences)
            best = aligned if table is near else np.maximum(evidence, aligned)
            evidence = np.where(np.isfinite(aligned), best, evidence)
        cosines = space.evidence(points, table.query, table.target, weighting.profiles)
        evidence += cosines * ~cut[table.target]
        combined.append(replace(table, kind=Kind.EVALUE, value=np.exp(-evidence.clip(-700))))
    return combined
