"""The main job, FASTA in and hits out, as whole commands with start-up included.

    python -m bench.fasta DATA peers   # 8,332 queries beside HMMER, MMseqs2 and DIAMOND
    python -m bench.fasta DATA sizes   # one query, a proteome, a giant, a large database
    python -m bench.fasta DATA kernel  # the scan alone, beside Opal

They need the extra `bench`, and `peers` needs the programs mmseqs and diamond.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from bench.cath import domains, labels
from bench.commands import run, run_program
from bench.figures import print_figures
from bench.fitted_proteins import unfitted_cath
from gpu_cmsearch import Database, Hits
from gpu_cmsearch.align.sequence import scan, score_pairs
from gpu_cmsearch.align.tables import Tables
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.io.fasta import read_fasta
from gpu_cmsearch.io.hits import read_hits
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.lanes import register_bytes
from gpu_cmsearch.runtime.threads import thread_count, thread_map
from gpu_cmsearch.runtime.timing import best_time
from tests.support.proteins import mutate, write_fasta, write_pdbs

CPU = "--backend", "numpy"
_HMMER = """
import sys
import pyhmmer
from pyhmmer.easel import Alphabet, SequenceFile

def read(path):
    with SequenceFile(path, digital=True, alphabet=Alphabet.amino()) as file:
        return file.read_block()

given, rounds = (read(sys.argv[1]), read(sys.argv[2])), int(sys.argv[5])
options = {"cpus": int(sys.argv[4]), "E": 10}
if rounds == 1:
    results = pyhmmer.phmmer(*given, **options)
else:
    results = (last.hits for last in pyhmmer.jackhmmer(*given, max_iterations=rounds, **options))
with open(sys.argv[3], "w") as out:
    domains = sys.argv[6] == "True"
    print("query", "target", "evalue", *["query_start", "query_end"] * domains, sep="\\t", file=out)
    for query, hits in zip(given[0], results):
        for hit in hits.reported:
            found = ((d.i_evalue, d.alignment.hmm_from, d.alignment.hmm_to) for d in hit.domains)
            for row in found if domains else [[hit.evalue]]:
                print(query.name, hit.name, *row, sep="\\t", file=out)
"""


def hmmer(queries, targets, out, rounds=1, domains=False):
    """Run phmmer, or with more rounds jackhmmer. List its hits, or each one's domains."""
    return run_program(
        sys.executable, "-c", _HMMER, queries, targets, out, thread_count(), rounds, domains
    )


def cath(data):
    """Return the sequences of `cath10k`, and the timed queries among them."""
    folder = data / "data" / "cath10k"
    sequences = read_fasta(folder / "sequences.fasta.gz")
    names = (folder / "queries8332.txt").read_text().split()
    return sequences, {name: sequences[name] for name in names}


def build_cath(data, scratch):
    """Build from coordinates, and return the database and the two FASTA files."""
    sequences, queries = cath(data)
    files = write_fasta(scratch / "db.fasta", sequences), write_fasta(scratch / "q.fasta", queries)
    folder = write_pdbs(scratch / "pdb", domains(data))
    print(
        "build:",
        run("build", scratch / "db.h5", "--sequences", files[0], "--structures", folder, *CPU),
    )
    print(f"The file has {(scratch / 'db.h5').stat().st_size / 1e6:.0f} MB.")
    one = write_fasta(scratch / "one.fasta", dict([next(iter(queries.items()))]))
    run("search", scratch / "db.h5", one, *CPU)  # Compiles the kernels.
    return scratch / "db.h5", *files


def peers(data, scratch):
    """Each tool's database and index are made beforehand, and not timed.

    A peer's later rounds draw on the whole database, and so on proteins that are held out from us.
    """
    database, targets, queries = build_cath(data, scratch)
    run_program("mmseqs", "createdb", targets, scratch / "mm")
    run_program("mmseqs", "createindex", scratch / "mm", scratch / "tmp", "-s", 7.5)
    run_program("diamond", "makedb", "--in", targets, "-d", scratch / "dm")

    def mmseqs(out, rounds=1):
        return run_program(
            *("mmseqs", "easy-search", queries, scratch / "mm", out, scratch / "tmp"),
            *("-s", 7.5, "-e", 10, "--num-iterations", rounds, "--threads", thread_count()),
            *("--db-load-mode", 2, "--format-output", "query,target,evalue", "--format-mode", 4),
        )

    def diamond(out):
        return run_program(
            *("diamond", "blastp", "-q", queries, "-d", scratch / "dm", "-o", out),
            *("--ultra-sensitive", "-e", 10, "-k", 300, "-c", 1, "--threads", thread_count()),
            *("--outfmt", 6, "qseqid", "sseqid", "evalue"),
        )

    programs = {
        "phmmer": partial(hmmer, queries, targets),
        "jackhmmer": partial(hmmer, queries, targets, rounds=3),
        "MMseqs2": mmseqs,
        "MMseqs2, 3 rounds": partial(mmseqs, rounds=3),
        "DIAMOND": diamond,
    }
    ours, tables = run("search", database, queries, "-o", scratch / "hits.tsv", *CPU), {}
    print(f"{'gpu-cmsearch':20}{ours}")
    for name, program in programs.items():
        cost = program(out := scratch / f"{len(tables)}.tsv")
        print(f"{name:20}{cost!s:20}{cost.seconds / ours.seconds:5.2f}x", flush=True)
        columns = "query,target,evalue" if program is diamond else None
        tables[name] = read_hits([out], side="sequence", columns=columns)

    with Database.open(database) as db:
        subsets = {"unfitted": sorted(unfitted_cath(data) & read_fasta(queries).keys())}
        result = db.evaluate(
            labels=labels(data), subsets=subsets, tables=tables, folds=8, backend="numpy"
        )
    print("\nThose of the queries that no weights were fitted on, each held out of the database:")
    print_figures(result.reports[-1])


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
