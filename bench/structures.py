"""Measures the built-in structure comparer.

    python -m bench.structures DATA structures   # 1,000 PDB files, from reading to TM-scores
    python -m bench.structures DATA filter       # the filter alone, for some chains among all

The filter's settings were chosen on domains outside the first 1,000 of this script's shuffle.
"""

import argparse
import csv
import gzip
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import psutil

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.io.structures import read_structures
from gpu_cmsearch.runtime.progress import silent
from gpu_cmsearch.runtime.timing import timed
from gpu_cmsearch.similarity.blocks import BlockRunner
from gpu_cmsearch.similarity.prefilter import choose_pairs
from gpu_cmsearch.similarity.structure import compare_structures
from tests.support.proteins import write_pdbs

Scores = dict[frozenset[str], float]


def shuffled_chains(folder: Path) -> dict[str, Chain]:
    """Return every domain, in a fixed random order."""
    with gzip.open(folder / "sequences.fasta.gz", "rt") as file:
        records = [record.splitlines() for record in file.read().split(">")[1:]]
    letters = {lines[0].split()[0]: "".join(lines[1:]) for lines in records}
    with h5py.File(folder / "ca.h5") as file:
        ids = file["ids"].asstr()[:]
        traces = np.split(file["xyz_tenths"][:] / 10, file["offsets"][1:-1])
    order = np.random.default_rng(0).permutation(len(ids))
    return {ids[i]: Chain(letters[ids[i]], traces[i]) for i in order}


def reference_scores(folder: Path) -> Scores:
    with gzip.open(folder / "tmscores.tsv.gz", "rt") as file:
        rows = list(csv.reader(file, delimiter="\t"))[1:]
    return {frozenset(row[:2]): (float(row[2]) + float(row[3])) / 2 for row in rows}


def cpu_seconds() -> float:
    """The CPU time of this process and of its children, living or ended."""
    process = psutil.Process()
    return sum(sum(p.cpu_times()[:4]) for p in [process, *process.children(recursive=True)])


def measured(what: str, work: Callable[[], Any]) -> Any:
    """Print the wall and CPU time of some work, and return its result."""
    before = cpu_seconds()
    wall, result = timed(work)
    cpu, load = cpu_seconds() - before, os.getloadavg()[0]
    print(f"{what}: {wall:.1f} s, {cpu:.1f} CPU s (load {load:.1f})", flush=True)
    return result


def print_recall(reference: Scores, found: set[frozenset[str]]) -> None:
    for cut in (0.6, 0.5):
        wanted = [pair for pair, score in reference.items() if score > cut]
        hit = sum(pair in found for pair in wanted)
        print(f"Pairs above {cut}: {hit:,} of {len(wanted):,} aligned ({hit / len(wanted):.1%})")


def nearest_scores(scores: Scores, k: int = 10) -> dict[str, list[float]]:
    """Return each protein's best k scores above 0.45."""
    lists = defaultdict(list)
    for pair, score in scores.items():
        for name in pair if score > 0.45 else ():
            lists[name].append(score)
    return {name: sorted(values, reverse=True)[:k] for name, values in lists.items()}


def measure_structures(folder: Path, size: int, scratch: Path) -> None:
    sample = dict(list(shuffled_chains(folder).items())[:size])
    reference = {p: s for p, s in reference_scores(folder).items() if p <= sample.keys()}
    write_pdbs(scratch / "pdb", sample)
    hits = measured(
        f"Reading and comparing {size:,} files",
        lambda: compare_structures(
            read_structures([scratch / "pdb"]), checkpoint=scratch / "blocks"
        ),
    )
    rows = zip(hits.query, hits.target, hits.value, strict=True)
    found = {frozenset((hits.ids[q], hits.ids[t])): value for q, t, value in rows}
    print(f"Aligned {len(found):,} pairs, {(hits.value > 0.6).sum():,} of them above 0.6")
    print_recall(reference, set(found))
    again = [found.get(pair, 0) > 0.6 for pair, score in reference.items() if score > 0.6]
    print(f"Pairs above 0.6 that are also scored above 0.6: {np.mean(again):.1%}")

    ours = nearest_scores(found)
    matched = [
        rank < len(ours.get(name, ())) and ours[name][rank] >= score - 0.01
        for name, best in nearest_scores(reference).items()
        for rank, score in enumerate(best)
    ]
    print(f"Places in the table's nearest 10 filled as well, to 0.01: {np.mean(matched):.1%}")


def measure_filter(folder: Path, size: int, scratch: Path) -> None:
    chains = shuffled_chains(folder)
    new = set(list(chains)[:size])
    names = sorted(chains, key=lambda name: len(chains[name]))
    is_new = np.array([name in new for name in names])
    pairs = measured(
        f"Filtering {size:,} chains among {len(names):,}",
        lambda: choose_pairs(
            [chains[n].xyz for n in names], is_new, BlockRunner(None, silent, None)
        ),
    )
    print(f"Chose {len(pairs):,} pairs")
    reference = {pair: score for pair, score in reference_scores(folder).items() if pair & new}
    print_recall(reference, {frozenset((names[i], names[j])) for i, j in pairs})


MEASURES = {
    "structures": (measure_structures, 1000),
    "filter": (measure_filter, 200),
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the built-in structure comparer.")
    parser.add_argument("data", type=Path, help="the folder that holds data/cath10k")
    parser.add_argument("what", choices=MEASURES)
    parser.add_argument("--size", type=int, help="the number of domains")
    arguments = parser.parse_args()
    measure, size = MEASURES[arguments.what]
    with tempfile.TemporaryDirectory() as scratch:
        measure(arguments.data / "data" / "cath10k", arguments.size or size, Path(scratch))


if __name__ == "__main__":
    main()
