"""The README's accuracy from FASTA holds on a part of `scop40`, by the commands that a user runs.

The README's figures are means over all queries, and this test's are means over a random sixteenth.
They differ by sampling error, which is the queries' standard deviation over the root of their
number. A figure fails if it is more than 2.5 such errors below the README's. By chance, that
happens to one of the four for about one seed in forty; and the seed is fixed, so the same code
always gets the same verdict.

That allows about 0.04 of top hit and 0.06 of each sensitivity: enough to notice a step of the
search that has stopped working, though not a small loss. A larger sample would have less error
but more bias: all its queries are missing from the database at once, and some are relatives.
"""

import csv
import gzip
import re
from collections import Counter
from itertools import groupby, takewhile
from pathlib import Path

import numpy as np

from gpu_cmsearch.io.fasta import read_fasta
from gpu_cmsearch.io.labels import read_labels
from tests.support.proteins import write_fasta

README = Path(__file__).parent.parent / "README.md"
HELD_OUT, SEED, STANDARD_ERRORS = 1 / 16, 0, 2.5
LEVELS = {"Family": 4, "Superfamily": 3, "Fold": 2}  # The fields that two SCOP codes share.


def claimed():
    """Return the figures of the README's row for this program from FASTA, by column."""
    text = README.read_text("utf-8")
    [header] = re.findall(r"^\|.*\| Top hit \|$", text, re.M)
    [row] = re.findall(r"^\|.*gpu-cmsearch, from FASTA\**\s*\|.*", text, re.M)
    cells = zip(header.split("|"), row.replace("*", "").split("|"), strict=True)
    return {name.strip(): float(cell) for name, cell in cells if re.match(r" \.\d", cell)}


def hold_out(data, folder):
    """Write the queries, and the database's inputs without them. Return the ids of both."""
    records = gzip.decompress((data / "sequences.fasta.gz").read_bytes()).decode().split(">")[1:]
    sequences = {r.split()[0]: "".join(r.splitlines()[1:]) for r in records}
    rng = np.random.default_rng(SEED)
    held = set(rng.choice(sorted(sequences), int(len(sequences) * HELD_OUT), replace=False))
    write_fasta(folder / "queries.fasta", {n: s for n, s in sequences.items() if n in held})
    write_fasta(folder / "db.fasta", {n: s for n, s in sequences.items() if n not in held})
    letters = read_fasta(data / "3di.fasta.gz")
    write_fasta(folder / "3di.fa", {n: s for n, s in letters.items() if n not in held})
    with gzip.open(data / "foldseek.tsv.gz", "rt") as table:
        rows = [row for row in table if held.isdisjoint(row.split("\t", 2)[:2])]
    (folder / "foldseek.tsv").write_text("".join(rows))
    return held, sequences.keys() - held


def judge(hits, codes, targets):
    """Return each metric's value for every query that counts, by the rules of `evaluate`."""
    sizes = Counter(codes[name][:depth] for name in targets for depth in LEVELS.values())
    values = {name: [] for name in (*LEVELS, "Top hit")}
    for query, rows in groupby(hits, lambda row: row["query"]):
        code = codes[query]

        def shared_fields(row, code=code):
            return max(depth for depth in range(5) if codes[row["target"]][:depth] == code[:depth])

        # Among equal scores, the false hits go first.
        listed = sorted((-float(r["score"]), shared_fields(r)) for r in rows if r["target"])
        ahead = Counter(takewhile(lambda depth: depth >= 2, (depth for _, depth in listed)))
        if sizes[code[:3]]:
            values["Top hit"].append(ahead[4] + ahead[3] > 0)
        within = {depth: sizes[code[:depth]] for depth in LEVELS.values()}
        relatives = {depth: count - within.get(depth + 1, 0) for depth, count in within.items()}
        if all(relatives.values()):
            for name, depth in LEVELS.items():
                values[name].append(ahead[depth] / relatives[depth])
    return values


def test_the_readme_has_the_figures_that_are_guarded():
    assert claimed().keys() == {*LEVELS, "Top hit"}


def test_held_out_sequences_reach_the_readmes_accuracy(shared, cli, tmp_path):
    data = shared / "data" / "scop40"
    held, targets = hold_out(data, tmp_path)
    for command in (
        "build db.h5 --sequences db.fasta --structure-hits foldseek.tsv --structure-letters 3di.fa",
        "search db.h5 queries.fasta --top 1000 --max-evalue inf -o hits.tsv",
    ):
        cli(*command.split(), cwd=tmp_path)
    with (tmp_path / "hits.tsv").open() as file:
        hits = list(csv.DictReader(file, delimiter="\t"))
    assert {row["query"] for row in hits} == held

    codes = {n: tuple(code.split(".")) for n, code in read_labels(data / "labels.tsv").items()}
    claims, short = claimed(), {}
    for name, values in judge(hits, codes, targets).items():
        mean, error = np.mean(values), np.std(values, ddof=1) / np.sqrt(len(values))
        print(f"{name}: {mean:.3f} ± {error:.3f} of {len(values)} queries; README {claims[name]}")
        if mean < claims[name] - STANDARD_ERRORS * error:
            short[name] = mean
    assert not short
