"""The steps from a database's sources to its profiles."""

from itertools import pairwise

import numpy as np

import gpu_cmsearch as cm
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.evaluation.fold import material_for
from gpu_cmsearch.networks.weights import Weighting
from gpu_cmsearch.similarity.comparisons import Work


def sources_of(folder, **inputs):
    with cm.Database.build(folder / "db.h5", profiles=False, backend="numpy", **inputs) as db:
        return db.sources


def material_of(sources):
    return material_for(sources, Options.of(), Work("numpy"))


def relatives_of(folder, **inputs):
    sources = sources_of(folder, **inputs)
    weighting = Weighting("sensitive", len(sources), len(sources))
    return material_of(sources).relatives(sources, weighting, "numpy")


def listed(paths):
    """Return each alignment's paired residues."""
    return [
        [(i + k, j + k) for i, j, size in paths.runs[a:b].tolist() for k in range(size)]
        for a, b in pairwise(paths.starts)
    ]


def direct_evalues(db, queries):
    """Return (queries, proteins), with infinity for no hit."""
    [pairs] = db.read_queries(queries, backend="numpy").pairs
    evalues = np.full((len(queries), len(db)), np.inf)
    evalues[pairs.query, pairs.target] = pairs.evalues(len(db))
    return evalues
