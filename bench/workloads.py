"""The graphs that the propagation benchmarks time."""

from pathlib import Path

from gpu_cmsearch.benchmark.simulation import PAPER_PROTEINS
from gpu_cmsearch.benchmark.workloads import Workload, from_hits, generated
from gpu_cmsearch.io.hits import read_hits

STRUCTURE_HITS = {"cath10k": "tmscores.tsv.gz", "scop40": "foldseek.tsv.gz"}


def workload(name: str, data: Path | None = None) -> Workload:
    """Return `cath10k` or `scop40` from the data folder, or `generated`."""
    if name == "generated":
        return generated(PAPER_PROTEINS)
    assert data is not None, f"{name} needs the data folder"
    folder = data / "data" / name
    [sequence] = read_hits([folder / "phmmer.tblout.gz"], side="sequence")
    [structure] = read_hits([folder / STRUCTURE_HITS[name]], side="structure")
    queries = (folder / "queries8332.txt").read_text().split() if name == "cath10k" else None
    return from_hits(sequence, structure, queries)
