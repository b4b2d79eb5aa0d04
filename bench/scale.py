"""Time `build` and `search` on simulated tables: python -m bench.scale SIZE [SIZE ...]

Each runs as a whole command in its own process. The time a query takes is measured apart, in a
process that has searched once already.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import typer

from bench.commands import run
from gpu_cmsearch import Database, Hits
from gpu_cmsearch.benchmark.simulation import simulate
from gpu_cmsearch.runtime.timing import timed


def write_table(path: Path, hits: Hits, rows: np.ndarray) -> Path:
    ids = pa.array(hits.ids)
    columns = {
        "query": ids.take(hits.query[rows]),
        "target": ids.take(hits.target[rows]),
        hits.kind: hits.value[rows],
    }
    options = pyarrow.csv.WriteOptions(delimiter="\t", quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns), path, options)
    return path


def write_tables(folder: Path, size: int, queries: int) -> tuple[Path, Path, Path]:
    """Write the sequence and structure hits of `size` proteins, and the hits of further queries."""
    universe = simulate(size + queries)
    sequence, structure = universe.sequence_hits, universe.structure_hits
    known, asked = (sequence.query < size), (sequence.target < size)
    return (
        write_table(folder / "sequence.tsv", sequence, known & asked),
        write_table(
            folder / "structure.tsv",
            structure,
            np.maximum(structure.query, structure.target) < size,
        ),
        write_table(
            folder / "queries.tsv", sequence, ~known & (asked | (sequence.query == sequence.target))
        ),
    )


def main(sizes: list[int], queries: int = 1000) -> None:
    print("| Proteins | Graph entries | `build` | `search` | A query | A query and entry |")
    for size in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            sequence, structure, asked = write_tables(folder, size, queries)
            path = folder / "db.h5"
            build = run("build", path, "--sequence-hits", sequence, "--structure-hits", structure)
            search = run("search", path, asked, "-o", folder / "hits.tsv")
            with Database.open(path) as db:
                batch = db.read_queries(asked)
                db.search(batch.select(np.arange(queries) == 0, size))
                each = timed(partial(db.search, batch))[0] / queries
                entries = db.index.networks.gamma.nnz + db.index.networks.delta.nnz
        times = f"{each * 1e3:.2f} ms | {each / entries * 1e9:.2f} ns"
        print(f"| {size:,} | {entries:,} | {build} | {search} | {times} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
