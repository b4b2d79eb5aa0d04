"""The main job, FASTA in and hits out, as whole commands with start-up included.

    python -m bench.fasta DATA peers   # 8,332 queries beside phmmer, MMseqs2 and DIAMOND
    python -m bench.fasta DATA sizes   # one query, a proteome, a giant, a large database
    python -m bench.fasta DATA kernel  # the scan alone, beside Opal

They need the extra `bench`, and `peers` needs the programs mmseqs and diamond.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from bench.commands import run, run_program
from gpu_cmsearch import Database, Hits
from gpu_cmsearch.align.sequence import scan, score_pairs
from gpu_cmsearch.align.tables import Tables
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.io.fasta import read_fasta
from gpu_cmsearch.io.hits import read_hits
from gpu_cmsearch.io.labels import read_labels
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.lanes import register_bytes
from gpu_cmsearch.runtime.threads import thread_count, thread_map
from gpu_cmsearch.runtime.timing import best_time
from tests.support.proteins import mutate, write_fasta

CPU = "--backend", "numpy"
_PHMMER = """
import sys
import pyhmmer
from pyhmmer.easel import Alphabet, SequenceFile

def read(path):
    with SequenceFile(path, digital=True, alphabet=Alphabet.amino()) as file:
        return file.read_block()

with open(sys.argv[3], "w") as out:
    print("query", "target", "evalue", sep="\\t", file=out)
    for hits in pyhmmer.phmmer(read(sys.argv[1]), read(sys.argv[2]), cpus=int(sys.argv[4]), E=10):
        for hit in hits.reported:
            print(hits.query.name, hit.name, hit.evalue, sep="\\t", file=out)
"""


def cath(data):
    """Return the sequences of `cath10k`, and the timed queries among them."""
    folder = data / "data" / "cath10k"
    sequences = read_fasta(folder / "sequences.fasta.gz")
    names = (folder / "queries8332.txt").read_text().split()
    return sequences, {name: sequences[name] for name in names}


def build_cath(data, scratch):
    """Build from FASTA and TM-scores, and return the database and the two FASTA files."""
    sequences, queries = cath(data)
    files = write_fasta(scratch / "db.fasta", sequences), write_fasta(scratch / "q.fasta", queries)
    # Domains that resemble nothing are in no row of the table.
    own = scratch / "self.tsv"
    own.write_text("query\ttarget\ttmscore\n" + "".join(f"{n}\t{n}\t1\n" for n in sequences))
    tables = "--structure-hits", data / "data/cath10k/tmscores.tsv.gz", "--structure-hits", own
    print("build:", run("build", scratch / "db.h5", "--sequences", files[0], *tables, *CPU))
    one = write_fasta(scratch / "one.fasta", dict([next(iter(queries.items()))]))
    run("search", scratch / "db.h5", one, *CPU)  # Compiles the kernels.
    return scratch / "db.h5", *files


def peers(data, scratch):
    """Each tool's database and index are made beforehand, and not timed."""
    database, targets, queries = build_cath(data, scratch)
    threads, out = thread_count(), {name: scratch / f"{name}.tsv" for name in ("p", "m", "d")}
    run_program("mmseqs", "createdb", targets, scratch / "mm")
    run_program("mmseqs", "createindex", scratch / "mm", scratch / "tmp", "-s", 7.5)
    run_program("diamond", "makedb", "--in", targets, "-d", scratch / "dm")
    costs = {
        "gpu-cmsearch": run("search", database, queries, "-o", scratch / "hits.tsv", *CPU),
        "phmmer": run_program(sys.executable, "-c", _PHMMER, queries, targets, out["p"], threads),
        "MMseqs2": run_program(
            *("mmseqs", "easy-search", queries, scratch / "mm", out["m"], scratch / "tmp"),
            *("-s", 7.5, "-e", 10, "--threads", threads, "--db-load-mode", 2),
            *("--format-output", "query,target,evalue", "--format-mode", 4),
        ),
        "DIAMOND": run_program(
            *("diamond", "blastp", "-q", queries, "-d", scratch / "dm", "-o", out["d"]),
            *("--ultra-sensitive", "-e", 10, "-k", 300, "-c", 1, "--threads", threads),
            *("--outfmt", 6, "qseqid", "sseqid", "evalue"),
        ),
    }
    for name, cost in costs.items():
        print(
            f"{name:14}{cost!s:20}{cost.seconds / costs['gpu-cmsearch'].seconds:5.2f}x", flush=True
        )

    tables = {
        name: read_hits(
            [path], side="sequence", columns="query,target,evalue" if key == "d" else None
        )
        for name, (key, path) in zip(list(costs)[1:], out.items(), strict=True)
    }
    with Database.open(database) as db:
        labels, timed = read_labels(data / "data/cath10k/labels.tsv"), list(read_fasta(queries))
        result = db.evaluate(
            labels=labels, subsets={"timed": timed}, tables=tables, backend="numpy"
        )
    print(f"\nThe same queries, each held out of the database:\n{'':14}superfamily    fold top hit")
    for name, found in result.reports[-1].methods.items():
        values = (found[key].value for key in ("superfamily", "fold", "top_hit"))
        print(f"{name:17}" + "".join(f"{value:8.3f}" for value in values))


def sizes(data, scratch):
    database, _, queries = build_cath(data, scratch)
    rng, (sequences, timed) = np.random.default_rng(0), cath(data)
    yeast = read_fasta(data / "data/proteomes/yeast.fasta.gz")
    giant = "".join(list(yeast.values())[::40])[:35_000]
    short = {f"q{n}": text[:40] for n, text in enumerate(list(timed.values()) * 12)}
    inputs = {
        "one query": scratch / "one.fasta",
        "8,332 queries": queries,
        "the yeast proteome": write_fasta(scratch / "yeast.fasta", yeast),
        f"one query of {len(giant):,} residues": write_fasta(scratch / "giant.fasta", {"g": giant}),
        "10,000 queries of 40 residues": write_fasta(
            scratch / "few.fasta", dict(list(short.items())[:10_000])
        ),
        f"{len(short):,} of those": write_fasta(scratch / "many.fasta", short),
    }
    for name, path in inputs.items():
        runs = [run("search", database, path, *CPU) for _ in range(5 if name == "one query" else 1)]
        print(f"{name:32}{sorted(runs, key=lambda cost: cost.seconds)[len(runs) // 2]}", flush=True)

    # Ten mutated copies of the set, each with the networks of the original.
    with Database.open(database) as db:
        sources = db.sources
    ids = [f"{name}/{copy}x" for copy in range(10) for name in sources.ids]
    texts = [mutate(rng, sequences[name], 0.3) for _ in range(10) for name in sources.ids]

    def copied(pairs):
        shifts = np.repeat(np.arange(10) * len(sources), len(pairs))
        ends = (np.tile(end, 10) + shifts for end in (pairs.query, pairs.target))
        return Hits.from_codes(pairs.kind, ids, *ends, np.tile(pairs.value, 10))

    large = scratch / "large.h5"
    Database.build(
        large,
        sequences=dict(zip(ids, texts, strict=True)),
        sequence_hits=copied(sources.sequence_pairs[0]),
        structure_hits=copied(sources.structure_pairs[0]),
        backend="numpy",
    ).close()
    hundred = write_fasta(scratch / "hundred.fasta", dict(list(timed.items())[:100]))
    for name, path in (("one query", scratch / "one.fasta"), ("100 queries", hundred)):
        print(f"{f'{name}, {len(ids):,} proteins':32}{run('search', large, path, *CPU)}")


def kernel(data, scratch):
    import pyopal

    sequences, queries = cath(data)
    # The two score an unknown residue differently.
    targets = sorted((text.replace("X", "A") for text in sequences.values()), key=len)
    queries = [text.replace("X", "A") for text in list(queries.values())[:200]]
    ours, tables = Sequences.of(queries), Tables.of(Sequences.of(targets))
    opal, database = pyopal.Aligner("BLOSUM62", 12, 1), pyopal.Database(targets)
    cells = len(ours.codes) * len(tables.positions) / 1e9

    def exact():
        scores = scan(ours, tables).astype(np.int32)
        full = np.nonzero(scores == 255)
        scores[full] = score_pairs(ours, tables, *full)
        return scores

    def theirs():
        return list(thread_map(lambda text: opal.align(text, database, mode="score"), queries))

    assert exact().tolist() == [[hit.score for hit in row] for row in theirs()]
    rates = cells / best_time(exact, 3), cells / best_time(theirs, 10)
    print(
        f"Billions of cells a second, with {register_bytes()}-byte vectors and saturation redone:"
    )
    print(f"ours {rates[0]:.1f}, Opal {rates[1]:.1f}: {rates[0] / rates[1]:.1f}x")


def main():
    parts = {part.__name__: part for part in (peers, sizes, kernel)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder that holds data/")
    parser.add_argument("part", choices=parts)
    options = parser.parse_args()
    print(get_backend("numpy").describe())
    with tempfile.TemporaryDirectory() as scratch:
        parts[options.part](options.data, Path(scratch))


if __name__ == "__main__":
    main()
