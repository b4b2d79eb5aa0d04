"""Alignments as queries: `python -m bench.alignments DATA PART`, with `scop40`'s alignments.

peer     all against all beside hhsearch, which needs Debian's hhsuite
search   against the rest of scop40, beside their first sequences, and alignments of junk
terms    what each term of the column score adds
read     an alignment of 100,000 rows
"""

import argparse
import re
import shutil
import subprocess
import tarfile
import tempfile
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from bench import scop
from bench.commands import run, run_program
from gpu_cmsearch import Database, Hits
from gpu_cmsearch.calibration.alignments import ColumnComparer
from gpu_cmsearch.calibration.assess import assess
from gpu_cmsearch.calibration.relations import LabelRelations
from gpu_cmsearch.calibration.schemes import Settings
from gpu_cmsearch.cli.console import print_table
from gpu_cmsearch.core.hits import positions
from gpu_cmsearch.core.labels import Labels, Relation
from gpu_cmsearch.io.fasta import read_alignments, read_fasta
from gpu_cmsearch.io.hits import read_hits
from gpu_cmsearch.profiles.scoring import Terms
from gpu_cmsearch.runtime.threads import thread_count
from gpu_cmsearch.runtime.timing import timed
from gpu_cmsearch.statistics.roc import roc_n
from tests.support.databases import rows
from tests.support.families import a3m_text, diverged
from tests.support.proteins import KINDS_OF_JUNK

LEVELS = 0.01, 0.1, 1, 10
HEADS = ["Before the first false", "Top hit", "ROC1", "Mates at E ≤ 0.01", "1"]
HEADS += [f"False at E ≤ {LEVELS[0]}", *map(str, LEVELS[1:])]


class Judge:
    """Judges (queries, targets) E-values, for all queries and for those of the untouched half."""

    def __init__(self, codes, queries, targets):
        self.queries, self.targets, self.rows = queries, targets, []
        labels = Labels.from_codes([codes[name] for name in (*queries, *targets)])
        places = np.arange(len(queries))[:, None], len(queries) + np.arange(len(targets))
        self.relation = labels.relations(*places)
        self.relation[np.equal.outer(queries, targets)] = Relation.UNKNOWN
        self.halves = {"all": slice(None), "untouched": [scop.untouched(codes[n]) for n in queries]}

    def add(self, name, query, target, evalue, merit=None):
        evalues, merits = np.full((2, *self.relation.shape), np.inf)
        at = positions(self.queries, query), positions(self.targets, target)
        np.minimum.at(evalues, at, evalue)
        np.minimum.at(merits, at, evalue if merit is None else -np.array(merit))
        for half, chosen in self.halves.items():
            relation, e, x = self.relation[chosen], evalues[chosen], -merits[chosen]
            true, false = relation >= Relation.SIMILAR, relation == Relation.DISSIMILAR
            ahead = (true & (x > np.where(false, x, -np.inf).max(axis=1, keepdims=True))).sum(1)
            mates, judged = true.sum(axis=1), true | false
            shares = ahead[mates > 0] / mates[mates > 0]
            found = [
                shares.mean(),
                (shares > 0).mean(),
                roc_n(x[judged], true[judged], len(x)).value,
            ]
            found += [(e[true] <= level).sum() / len(x) for level in (0.01, 1)]
            found += [(e[false] <= level).sum() / len(x) for level in LEVELS]
            self.rows.append([half, name, *(f"{figure:.3f}" for figure in found)])

    def add_direct(self, name, db, queries):
        self.add(name, *zip(*direct_hits(db, queries), strict=True))

    def print(self):
        print_table(["Queries", "Method", *HEADS], sorted(self.rows, key=lambda r: r[0]), left=2)


def direct_hits(db, queries):
    [pairs], names = db.read_queries(queries).pairs, list(queries)
    ends = [names[i] for i in pairs.query], [db.ids[i] for i in pairs.target]
    return list(zip(*ends, pairs.evalues(len(db)), strict=True))


def self_hits(names):
    return Hits.from_rows("evalue", [(name, name, 1e-50) for name in names])


def held_out(families, codes, scratch):
    """Let `build` compare the sequences, as it does by default, with a quarter left out in turn."""
    names, found = list(families), []
    part, judge = np.random.default_rng(1).permutation(len(names)) % 4, Judge(codes, names, names)
    judge.relation[part[:, None] == part] = Relation.UNKNOWN
    for number in range(4):
        asked = {name: families[name] for name in compress(names, part == number)}
        rest = {name: family for name, family in families.items() if name not in asked}
        with Database.build(
            scratch / "part.h5", alignments=rest, structure_hits=self_hits(rest)
        ) as db:
            found += direct_hits(db, asked)
    judge.add("gpu-cmsearch", *zip(*found, strict=True))
    return judge


def unpacked(data, scratch):
    with tarfile.open(scop.folder(data) / "alignments.tar.gz") as archive:
        archive.extractall(scratch, filter="data")
    return scratch / "alignments"


def peer(data, scratch):
    """Each side has the alignments and nothing else: no structures, and no hits among them."""
    folder, threads = unpacked(data, scratch), thread_count()
    families = read_alignments(folder)
    names = list(families)
    own = self_hits(names)
    judge, path = Judge(scop.labels(data), names, names), scratch / "db.h5"
    with Database.build(path, alignments=folder, sequence_hits=own, structure_hits=own) as db:
        judge.add_direct("gpu-cmsearch", db, families)
        judge.add_direct("first sequences", db, {n: str(family) for n, family in families.items()})
    run("search", path, folder)  # Compiles whatever is left.
    ours = run("search", path, folder, "-o", scratch / "hits.tsv")

    def tool(line):
        subprocess.run(line.split(), cwd=scratch, check=True, capture_output=True)

    tool("ffindex_build -s db_a3m.ffdata db_a3m.ffindex alignments")
    tool("ffindex_apply db_a3m.ffdata db_a3m.ffindex -i db_hhm.ffindex -d db_hhm.ffdata -- "
         "hhmake -i stdin -o stdout -v 0")  # fmt: skip
    # Debian keeps it off the path.
    translate = shutil.which("cstranslate") or "/usr/libexec/hhsuite/cstranslate-sse3"
    tool(f"{translate} -f -x 0.3 -c 4 -I a3m -i db_a3m -o db_cs219")
    # One process for all queries, which are HMMs already, and no more than the scores.
    files = "-i", scratch / "db_hhm", "-d", scratch / "db", "-o", scratch / "out"
    options = f"-cpu {threads} -norealign -alt 1 -p 0 -E 1e6 -Z 200 -z 200 -B 0 -b 0 -v 0".split()
    theirs = run_program("hhsearch_omp", *files, *options)
    found = []
    for report in (scratch / "out.ffdata").read_text().split("\0")[:-1]:
        hits = re.findall(r"(?m)^ *\d+ (\S+) +([\d.]+) +(\S+) +\S+ +-?[\d.]+ ", report)
        found += [(report.split()[1], name, float(e), float(chance)) for name, chance, e in hits]
    query, target, evalue, chance = zip(*found, strict=True)
    judge.add("hhsearch, by E-value", query, target, evalue)
    judge.add(
        "by probability",
        query,
        target,
        evalue,
        np.array(chance) - 1e-6 * np.log(np.clip(evalue, 1e-300, None)),
    )
    judge.print()
    print("With the database's sequences compared, and only pairs of two quarters judged:")
    judge = held_out(families, scop.labels(data), scratch)
    judge.add("hhsearch, by E-value", query, target, evalue)
    judge.print()
    print(f"{threads} threads. gpu-cmsearch: {ours}. hhsearch: {theirs}.")
    print(f"That is {theirs.seconds / ours.seconds:.1f} times as fast.")


def without(data, path, names):
    """Build `scop40` less some domains."""
    folder = scop.folder(data)
    texts, letters = (read_fasta(folder / f"{name}.fasta.gz") for name in ("sequences", "3di"))
    hits = rows(read_hits([folder / "foldseek.tsv.gz"], side="structure")[0])
    kept = {name for name in texts if name not in names}
    return Database.build(
        path,
        sequences={name: texts[name] for name in kept},
        structure_letters={name: letters[name] for name in kept},
        structure_hits=Hits.from_rows("evalue", [r for r in hits if kept.issuperset(r[:2])]),
    )


def search(data, scratch):
    families, rng = scop.alignments(data), np.random.default_rng(1)
    with without(data, scratch / "db.h5", families) as db:
        judge = Judge(scop.labels(data), list(families), db.ids)
        firsts = {name: str(family) for name, family in families.items()}
        for name, queries in {"first sequences": firsts, "alignments": families}.items():
            judge.add_direct(f"{name}, direct", db, queries)
            seconds, found = timed(lambda queries=queries: db.search(queries, top=1000))
            found = found.filter(found["target"].is_valid())
            judge.add(name, *(found[key].to_pylist() for key in ("query", "target", "evalue")))
            print(f"{name}: {seconds:.1f} s")
        judge.print()

        table, some = [], rng.choice(list(firsts.values()), 200).tolist()
        for kind, make in KINDS_OF_JUNK.items():
            texts = (a3m_text(f"q{n}", diverged(rng, make(rng, t), 20)) for n, t in enumerate(some))
            (scratch / "junk.a3m").write_text("//\n".join(texts))
            evalues = db.search(scratch / "junk.a3m", top=1000)["evalue"].drop_null().to_numpy()
            table.append([kind, *(f"{(evalues <= e).sum() / len(some):.3f}" for e in LEVELS)])
        print_table(["Alignments of junk", *HEADS[-4:]], table)


def terms(data, scratch):
    families, codes, whole = scop.alignments(data), scop.labels(data), Terms()
    letters, extras = (
        read_fasta(scop.folder(data) / "3di.fasta.gz"),
        ("structure", "conservation", "motifs"),
    )
    alone = replace(whole, **dict.fromkeys(extras, 0))
    cases = {
        "residues, of first sequences": (alone, {n: str(f) for n, f in families.items()}, None)
    }
    cases["residues"] = alone, families, None
    for name in extras:
        cases[f"and {name}"] = replace(alone, **{name: getattr(whole, name)}), families, None
    cases |= {
        "all four": (whole, families, None),
        "with states from 3Di": (whole, families, letters),
    }
    half, table = {n: code for n, code in codes.items() if scop.untouched(code)}, []
    for name, (weights, given, spelt) in cases.items():
        scores = ColumnComparer(given, letters=spelt, terms=weights).among()
        found = (assess(scores, LabelRelations(c), [Settings()], folds=1) for c in (codes, half))
        rocs = (
            roc for f in found for roc in (f.results["subject"].roc1, f.results["subject"].roc50)
        )
        table.append([name, *(f"{roc.value:.3f}" for roc in rocs)])
    print_table(["Terms", "ROC1", "ROC50", "Untouched: ROC1", "ROC50"], table)


def read(data, scratch):
    rng, family = np.random.default_rng(1), max(scop.alignments(data).values(), key=len)[:300]
    (path := scratch / "deep.a3m").write_text(a3m_text("q", diverged(rng, family, 100_000)))
    print(f"100,000 rows of 300 columns: {timed(lambda: read_alignments(path))[0]:.1f} s")


def main():
    parts = {part.__name__: part for part in (peer, search, terms, read)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder that holds data/")
    parser.add_argument("part", choices=parts)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts[given.part](given.data, Path(scratch))


if __name__ == "__main__":
    main()
