"""What profiles gain and risk on `scop40`: `python -m bench.profiles DATA PART`.

accuracy   32 folds beside phmmer, for all queries and for the untouched half
alone      proteins with no relatives, and databases of ten, beside BLOSUM62
drift      false neighbours, fusion partners and tags
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from bench import scop
from bench.figures import print_figures
from gpu_cmsearch import Database, Hits
from gpu_cmsearch.io.fasta import read_fasta
from gpu_cmsearch.io.hits import read_hits
from gpu_cmsearch.runtime.timing import timed
from tests.support.databases import rows
from tests.support.proteins import mutate, tagged

LEVELS = 0.001, 0.01, 0.1, 1


def accuracy(data, scratch, **options):
    seconds, db = timed(lambda: scop.build_scop(data, scratch / "db.h5", **options))
    print(f"build: {seconds:.0f} s")
    codes, folder = scop.labels(data), scop.folder(data)
    tables = {"phmmer": read_hits([folder / "phmmer.tblout.gz"], side="sequence")}
    subsets = {"untouched": [name for name, code in codes.items() if scop.untouched(code)]}
    with db:
        seconds, result = timed(lambda: db.evaluate(labels=codes, subsets=subsets, tables=tables))
    print(f"evaluate: {seconds:.0f} s")
    for report in result.reports:
        print_figures(report)


class Untouched:
    """The untouched half of `scop40`, by superfamily."""

    def __init__(self, data):
        folder, self.codes = scop.folder(data), scop.labels(data)
        self.sequences = read_fasta(folder / "sequences.fasta.gz")
        self.letters = read_fasta(folder / "3di.fasta.gz")
        self.hits = rows(read_hits([folder / "foldseek.tsv.gz"], side="structure")[0])
        self.groups = defaultdict(list)
        for name, code in self.codes.items():
            if scop.untouched(code):
                self.groups[code.rsplit(".", 1)[0]].append(name)

    def fold(self, name):
        return self.codes[name].split(".")[:2]


def direct_hits(path, sequences, hits, queries, **options):
    """Return (query, target, E-value) rows from a new database."""
    table = Hits.from_rows("evalue", [*hits, *((name, name, 1e-50) for name in sequences)])
    with Database.build(path, sequences=sequences, structure_hits=table, **options) as db:
        [pairs], names = db.read_queries(queries).pairs, list(queries)
        found = zip(pairs.query, pairs.target, pairs.evalues(len(db)), strict=True)
        return [(names[query], db.ids[target], evalue) for query, target, evalue in found]


def alone(data, scratch):
    half, rng = Untouched(data), np.random.default_rng(0)
    groups = [list(rng.permutation(group)) for group in half.groups.values() if group[1:]]
    queries = {name: half.sequences[name] for group in groups for name in group[1:4]}
    mates = {name: group[0] for group in groups for name in group[1:]}
    print("One protein of a superfamily is the target. Hits at E <=", *LEVELS)
    for size in (len(groups), 10):
        parts = np.array_split(
            rng.permutation([group[0] for group in groups]), len(groups) // size
        )[:20]
        for name in ("BLOSUM62", "profiles", "with 3Di"):
            true, false = [], []
            for part in parts:
                sequences, letters = (
                    {n: d[n] for n in part.tolist()} for d in (half.sequences, half.letters)
                )
                options = {"structure_letters": letters} if name == "with 3Di" else {}
                options["profiles"] = name != "BLOSUM62"
                for query, target, evalue in direct_hits(
                    scratch / "db.h5", sequences, [], queries, **options
                ):
                    true += [evalue] * (mates[query] == target)
                    false += [evalue] * (half.fold(query) != half.fold(target))
            rates = (sum(e <= x for e in false) / len(queries) / len(parts) for x in LEVELS)
            print(f"{size:4} proteins, {name}: true", *(sum(e <= x for e in true) for x in LEVELS))
            print(" " * 15 + "false a query", *(f"{rate:.4f}" for rate in rates), flush=True)


def drift(data, scratch):
    """Each victim gets a partner of another fold. The queries are the partners, mutated."""
    half, rng = Untouched(data), np.random.default_rng(0)
    names = [name for group in half.groups.values() for name in group[:6]]
    firsts = rng.permutation([group[0] for group in half.groups.values()]).tolist()
    pairs = [
        p
        for p in zip(firsts[::2], firsts[1::2], strict=False)
        if half.fold(p[0]) != half.fold(p[1])
    ]
    sequences, letters = ({name: d[name] for name in names} for d in (half.sequences, half.letters))
    hits = [row for row in half.hits if row[0] in sequences and row[1] in sequences]
    queries = {partner: mutate(rng, sequences[partner], 0.2) for _, partner in pairs}

    def fused(texts):
        return texts | {f"{a}+{b}": texts[a] + texts[b] for a, b in pairs}

    with_tags = {name: tagged(rng, text) for name, text in sequences.items()}
    cases = {
        "nothing": (sequences, hits, queries, letters),
        "a false neighbour": (
            sequences,
            hits + [(*pair, 1e-6) for pair in pairs],
            queries,
            letters,
        ),
        "the same, with no 3Di": (
            sequences,
            hits + [(*pair, 1e-6) for pair in pairs],
            queries,
            None,
        ),
        "a fusion of the two": (
            fused(sequences),
            hits + [("+".join(pair), name, 1e-20) for pair in pairs for name in pair],
            queries,
            fused(letters),
        ),
        "tags on all": (with_tags, hits, {n: tagged(rng, t) for n, t in queries.items()}, None),
    }
    print(f"Of {len(pairs)} partners, those that hit their victim at E <=", *LEVELS)
    for name, (*given, spelt) in cases.items():
        found = direct_hits(scratch / "db.h5", *given, structure_letters=spelt)
        evalues = [evalue for query, target, evalue in found if (target, query) in set(pairs)]
        print(f"{name:24}", *(sum(e <= x for e in evalues) for x in LEVELS), flush=True)


def main():
    parts = {part.__name__: part for part in (accuracy, alone, drift)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder that holds data/")
    parser.add_argument("part", choices=parts)
    parser.add_argument("--embeddings", type=Path, help="for accuracy: those of a language model")
    given = parser.parse_args()
    options = {"embeddings": given.embeddings} if given.embeddings else {}
    with tempfile.TemporaryDirectory() as scratch:
        parts[given.part](given.data, Path(scratch), **options)


if __name__ == "__main__":
    main()
