"""Time every command and public function on generated input: python -m bench.interfaces

The first pass, on the small input, starts with no compiled kernels.
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import gpu_cmsearch as cm
from bench.commands import run
from bench.scale import write_tables
from gpu_cmsearch.benchmark.workloads import generated, gumbel_scores
from gpu_cmsearch.runtime.timing import timed
from tests.support import proteins
from tests.support.families import write_families

SIZES = {"small": (1_000, 100, 4), "large": (30_000, 3_000, 40)}  # Proteins, queries, families.


def write_inputs(folder: Path, size: int, queries: int, families: int) -> None:
    write_tables(folder, size, queries)
    header, first, *_ = (folder / "queries.tsv").read_text().splitlines()
    (folder / "one.tsv").write_text(f"{header}\n{first}\n")
    chains = proteins.make_families(families, 6, seed=7)
    asked = {name: chains.pop(name).sequence for name in list(chains) if name.endswith("m5")}
    proteins.write_pdbs(folder / "pdb", chains)
    proteins.write_fasta(folder / "queries.fasta", asked)
    write_families(folder / "alignments", folder / "families.tsv", 3 * families)
    (folder / "codes.tsv").write_text(
        "".join(f"{n}\ta.{proteins.family(n)[1:]}.1.1\n" for n in chains)
    )
    ids = [f"p{i}" for i in range(queries + 200)]
    with h5py.File(folder / "scores.h5", "w") as file:
        file.update(scores=gumbel_scores(len(ids), len(ids)), ids=np.array(ids, "S"))
    (folder / "labels.tsv").write_text("".join(f"{x}\ta.{i // 5}.1.1\n" for i, x in enumerate(ids)))


def commands(f: Path) -> Iterator[tuple[str, list[Any]]]:
    """Yield each command's name and arguments, in an order in which they can run."""
    db, raw, queries, fasta = (f / name for name in ("db", "raw", "queries.tsv", "queries.fasta"))
    tables = ["--sequence-hits", f / "sequence.tsv", "--structure-hits", f / "structure.tsv"]
    yield "`build`, tables", ["build", db, *tables]
    yield "`info`", ["info", db]
    yield "`search`, one query", ["search", db, f / "one.tsv"]
    yield "`search`, all queries", ["search", db, queries]
    query, target, _ = (f / "one.tsv").read_text().replace('"', "").split()[3:]
    yield "`explain`", ["explain", db, queries, query, target]
    yield "`evaluate --raw --folds 4`", ["evaluate", db, "--raw", "--folds", 4]
    yield "`compare`, one α and β", ["compare", db, "--alpha", 0.5, "--beta", 0.9, "--sample", 100]
    yield "`add`, the queries' hits", ["add", db, "--sequence-hits", queries]
    yield "`build`, PDB files", ["build", raw, "--structures", f / "pdb"]
    yield "`search`, FASTA", ["search", raw, fasta]
    yield "`search`, one structure", ["search", raw, f / "pdb" / "f0_m0.pdb"]
    yield "`search`, alignments", ["search", raw, f / "alignments"]
    yield "`label`", ["label", f / "pdb", "--labels", f / "codes.tsv"]
    aligned = f / "alignments", "--labels", f / "families.tsv"
    yield "`calibrate`, alignments", ["calibrate", *aligned, "-o", f / "c"]
    yield "`model`", ["model", raw, fasta, "--max-evalue", 1, "-o", tempfile.mkdtemp(dir=f)]
    yield "`calibrate`", ["calibrate", f / "scores.h5", "--labels", f / "labels.tsv", "-o", f / "c"]


def functions(folder: Path, size: int, queries: int) -> Iterator[tuple[str, Callable[[], Any]]]:
    job, scores = generated(size), gumbel_scores(queries, size)
    graphs = job.gamma, job.delta, job.links, job.rows[:queries]
    for solver in ("exact", "two-step"):
        yield f"`propagate`, `{solver}`", lambda s=solver: cm.propagate(*graphs, solver=s)
    yield "`fit_gumbel`", lambda: cm.fit_gumbel(scores)
    yield (
        "`Database.open`, one search",
        lambda: cm.Database.open(folder / "db").search(folder / "one.tsv"),
    )
    db = cm.Database.open(folder / "db")
    db.search(folder / "one.tsv")
    yield "`search` again, one query", lambda: db.search(folder / "one.tsv")
    yield "`search` again, all queries", lambda: db.search(folder / "queries.tsv")


def main() -> None:
    rows: dict[str, list[str]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        folders = {name: Path(scratch, name) for name in SIZES}
        for name, folder in folders.items():
            folder.mkdir()
            write_inputs(folder, *SIZES[name])
        cache = {"NUMBA_CACHE_DIR": str(Path(scratch, "cache"))}
        for size in ("small", "small", "large"):
            for name, arguments in commands(folders[size]):
                rows.setdefault(name, []).append(str(run(*arguments, **cache)))
            for name, call in functions(folders[size], *SIZES[size][:2]):
                rows.setdefault(name, []).append(f"{timed(call)[0]:.3f} s")
        rows["`--help`"] = ["", str(run("--help")), ""]
        rows["`demo`"] = ["", "", str(run("demo", **cache))]
    print("| | First | Small | Large |\n|---|--:|--:|--:|")
    for name, costs in rows.items():
        print("|", " | ".join([name, *costs]), "|")


if __name__ == "__main__":
    main()
