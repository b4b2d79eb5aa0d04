"""All against all structures on a GPU: python -m bench.gpu_structures [DATA]

It checks a part against the CPU. The chains are `cath10k`, or else simulated.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from bench.cath import domains
from gpu_cmsearch import Database
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.timing import timed
from gpu_cmsearch.similarity.structure import compare_structures
from tests.support.proteins import make_families

SIMULATED = {"families": 200, "members": 50, "lengths": (60, 260), "noise": 2.0}
CHECKED = 500  # Chains.


def agrees(chains):
    """Rounding may send a weak pair to another local maximum, so a few may differ."""

    def scores(backend):
        hits = compare_structures(chains, backend=backend)
        return dict(zip(zip(hits.query, hits.target, strict=True), hits.value, strict=True))

    ours, theirs = scores("numpy"), scores("cupy")
    gaps = np.array([abs(theirs.get(pair, 0) - tm) for pair, tm in ours.items() if tm > 0.5])
    share = np.mean(gaps < 0.002)
    print(f"Of the CPU's {len(gaps):,} pairs above 0.5, {share:.2%} have its score to 0.002")
    return share >= 0.99


def main(data=None):
    chains = domains(data) if data else make_families(**SIMULATED)
    print(get_backend("cupy").describe())
    same = agrees(dict(list(chains.items())[:CHECKED]))
    seconds, hits = timed(lambda: compare_structures(chains, backend="cupy"))
    print(f"{len(chains):,} chains, {len(hits):,} hits: {seconds:.1f} s, against a target of 20")
    time_build(chains)
    return 0 if same else 1


def time_build(chains):
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "db.h5")
        seconds, db = timed(lambda: Database.build(path, structures=chains, backend="cupy"))
        db.close()
    print(f"The whole build: {seconds:.1f} s")


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
