"""The FASTA search on a GPU: python -m bench.gpu_search [DATA]

It times the scan, and 8,332 queries from an open database and as a whole command, and checks both
against the CPU. The proteins are `cath10k`, or else simulated.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from bench.fasta import cath
from gpu_cmsearch import Database
from gpu_cmsearch.align.sequence import scan
from gpu_cmsearch.align.tables import Tables
from gpu_cmsearch.benchmark.simulation import PAPER_PROTEINS, PAPER_QUERIES, split_universe
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.io.results.text import to_lines
from gpu_cmsearch.runtime.arrays import to_device, to_host
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.timing import best_time, timed
from tests.support.proteins import write_fasta

SIZES = PAPER_PROTEINS, PAPER_QUERIES
SECONDS = 3  # For which a timing is repeated.
_CHECKED = 200  # Queries.


def job(data):
    """Return a database's sequences and structure hits, and the queries."""
    if data is None:
        return split_universe(*SIZES)[:3]
    sequences, queries = cath(data)
    return sequences, data / "data/cath10k/tmscores.tsv.gz", queries


def time_scan(sequences, queries):
    ours = Sequences.of(list(queries.values()))
    tables = Tables.of(Sequences.of(sorted(sequences.values(), key=len)))
    there = to_device((ours, tables), get_backend("cupy").xp)
    some = Sequences(ours.codes, ours.starts[: _CHECKED + 1])
    same = np.array_equal(to_host(scan(*there)[:_CHECKED]), scan(some, tables))
    seconds = best_time(lambda: to_host(scan(*there)[0]), SECONDS)
    rate = len(ours.codes) * len(tables.positions) / seconds / 1e12
    print(f"Scan: {rate:.2f} TCUPS, against a target of 3. Equal to the CPU's: {same}")
    return same


def agrees(db, queries):
    """Rounding may reorder a list, so its confident hits are compared as a set."""
    some = dict(list(queries.items())[:_CHECKED])

    def listed(backend, limit):
        rows = db.search(some, backend=backend, top=1000, max_evalue=limit).to_pylist()
        return {(row["query"], row["target"]) for row in rows if row["rank"]}

    same = listed("numpy", 0.9) <= listed("cupy", 1) <= listed("numpy", 1.1)
    print(f"Hits at E <= 1 agree with the CPU's: {same}")
    return same


def search(db, fasta, out):
    with out.open("wb") as file:
        file.writelines(to_lines(db.stream(fasta, backend="cupy")))


def time_commands(db, fasta, out):
    """The first run of each compiles: for the GPU, into an empty cache of its own."""
    environment = os.environ | {"CUPY_CACHE_DIR": str(out.with_name("kernels"))}
    for backend, runs in ("cupy", 4), ("numpy", 2):
        command = [sys.executable, "-m", "gpu_cmsearch", "search", db.path, fasta, "-o", out]
        run = partial(
            subprocess.run,
            [*command, "--backend", backend],
            env=environment,
            check=True,
            capture_output=True,
        )
        first, *later = (timed(run)[0] for _ in range(runs))
        where = get_backend(backend).describe()
        print(f"The whole command on {where}: {min(later):.2f} s; the first time, {first:.0f} s")


def main(data=None):
    sequences, structure_hits, queries = job(data)
    print(get_backend("cupy").describe())
    same = time_scan(sequences, queries)
    with tempfile.TemporaryDirectory() as scratch:
        fasta, out = write_fasta(Path(scratch, "queries.fasta"), queries), Path(scratch, "hits.tsv")
        inputs = {"sequences": sequences, "structure_hits": structure_hits, "backend": "cupy"}
        build = partial(Database.build, Path(scratch, "db.h5"), **inputs)
        build().close()
        seconds, db = timed(build)
        print(f"Build: {seconds:.1f} s")
        jobs = {f"{len(queries):,} queries": fasta}
        jobs["One query"] = write_fasta(
            Path(scratch, "one.fasta"), dict([next(iter(queries.items()))])
        )
        if data:
            jobs["Yeast"] = data / "data/proteomes/yeast.fasta.gz"
        with db:
            for name, file in jobs.items():
                search(db, file, out)
                seconds = best_time(partial(search, db, file, out), SECONDS)
                print(f"{name}, FASTA to table: {seconds:.3f} s", flush=True)
            time_commands(db, fasta, out)
            return 0 if agrees(db, queries) and same else 1


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
