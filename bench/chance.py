"""Hits of sequences that have no homologs: python -m bench.chance DB FASTA

DB must hold its sequences. The queries are made from proteins drawn from FASTA, or from nothing.
Each figure is hits a query, so it should be at most its E-value.
"""

from pathlib import Path

import numpy as np
import typer

from gpu_cmsearch import Database
from gpu_cmsearch.io.fasta import read_fasta
from tests.support.proteins import KINDS_OF_JUNK

LEVELS = 0.01, 0.1, 1, 10


def main(database: Path, fasta: Path, queries: int = 2000, seed: int = 0) -> None:
    rng, proteins = np.random.default_rng(seed), list(read_fasta(fasta).values())
    drawn = [proteins[i] for i in rng.permutation(len(proteins))[:queries]]
    print(f"{'E-value':16}" + "".join(f"{level:8}" for level in LEVELS * 2))
    print(f"{'':16}{'final':>8}{'direct':>32}")
    with Database.open(database) as db:
        size = db.index.networks.weighting.sequences
        for kind, make in KINDS_OF_JUNK.items():
            batch = db.read_queries({f"q{n}": make(rng, text) for n, text in enumerate(drawn)})
            final = db.search(batch, top=1000)["evalue"].drop_null().to_numpy()
            found = final, batch.pairs[0].evalues(size)
            rates = [(evalues <= level).sum() / len(drawn) for evalues in found for level in LEVELS]
            print(f"{kind:16}" + "".join(f"{rate:8.3f}" for rate in rates), flush=True)


if __name__ == "__main__":
    typer.run(main)
