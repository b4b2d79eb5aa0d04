"""The FASTA search on a GPU: python -m bench.gpu_search [DATA] [--stand-in]

It times the scan, and 8,332 queries from an open database, and checks both against the CPU. The
proteins are `cath10k`, or else simulated.

With --stand-in, which needs no device, it counts the host's part of that search instead. The
aligner's results are then the CPU's, replayed, and all other kernels run on the emulator.
"""

import argparse
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from bench.fasta import cath
from gpu_cmsearch import Database
from gpu_cmsearch.align.sequence import cpu, scan
from gpu_cmsearch.align.tables import Tables
from gpu_cmsearch.benchmark.simulation import PAPER_PROTEINS, PAPER_QUERIES, split_universe
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.io import results
from gpu_cmsearch.runtime.arrays import to_device, to_host
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.threads import one_behind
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


def search(db, fasta, out, mapper=one_behind):
    with out.open("wb") as file:
        file.writelines(mapper(results.to_text, db.stream(fasta, backend="cupy")))


def count_host(db, fasta, out, queries):
    from tests.support.backends import emulating
    from tests.support.host_kernels import HostKernel

    with emulating() as gpu, ExitStack() as patches:
        from gpu_cmsearch.align.sequence import cuda

        gpu.budget = 80 << 30  # An H100's.
        launch_scan, launch_align, emulate = cuda.scan, cuda.align, HostKernel.run

        def replayed(twin, arguments):
            with gpu.working(0):
                fetched, arguments = gpu.fetched, to_host(arguments)
                gpu.fetched = fetched
                return twin(*arguments), arguments

        def replay_scan(*arguments):
            out = launch_scan(*arguments)
            out._data[:] = replayed(cpu.scan, arguments)[0]
            return out

        def replay_align(*arguments):
            launch_align(*arguments)
            for array, filled in zip(
                arguments[3:], replayed(cpu.align, arguments)[1][3:], strict=True
            ):
                array._data[:] = filled

        def run(kernel, *arguments):
            if not kernel.name.startswith(("scan<", "align<")):
                emulate(kernel, *arguments)

        patches.enter_context(patch.multiple(cuda, scan=replay_scan, align=replay_align))
        patches.enter_context(patch.object(HostKernel, "run", run))
        db.search(dict(list(queries.items())[:50]), backend="cupy")  # Loads it, and the kernels.
        gpu.sent = gpu.fetched = gpu.operations = gpu.seconds = 0
        # On one thread, so that none of the writing hides behind the imitated device.
        seconds, _ = timed(lambda: search(db, fasta, out, map))
        print(f"The host's own time, reading and writing included: {seconds - gpu.seconds:.2f} s")
        print(f"Calls to CuPy, whose cost is not in that: {gpu.operations:,}")
        print(f"Sent {gpu.sent / 1e6:.1f} MB, fetched {gpu.fetched / 1e6:.1f} MB")
        print(f"Wrote {out.read_bytes().count(10):,} rows")
        return agrees(db, queries)


def main(data=None, stand_in=False):
    sequences, structure_hits, queries = job(data)
    with tempfile.TemporaryDirectory() as scratch:
        fasta, out = write_fasta(Path(scratch, "queries.fasta"), queries), Path(scratch, "hits.tsv")
        inputs = {"sequences": sequences, "structure_hits": structure_hits}
        build = partial(Database.build, Path(scratch, "db.h5"), **inputs)
        if stand_in:
            with build(backend="numpy") as db:
                return 0 if count_host(db, fasta, out, queries) else 1
        print(get_backend("cupy").describe())
        same = time_scan(sequences, queries)
        seconds, db = timed(partial(build, backend="cupy"))
        with db:
            first = timed(partial(search, db, fasta, out))[0]
            print(f"Build: {seconds:.1f} s. First search: {first:.1f} s. Both may compile kernels.")
            seconds = best_time(partial(search, db, fasta, out), SECONDS)
            print(
                f"{len(queries):,} queries, FASTA to table: {seconds:.2f} s, against a target of 2"
            )
            return 0 if agrees(db, queries) and same else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", nargs="?", type=Path, help="the folder of real data")
    parser.add_argument("--stand-in", action="store_true")
    sys.exit(main(**vars(parser.parse_args())))
