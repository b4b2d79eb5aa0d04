"""Annotating yeast with `scop40`, in each format and beside phmmer: python -m bench.proteome DATA

phmmer's domains are its alignments, taken by rising independent E-value wherever most of one is not
yet covered. It needs the extra `bench`, and Chromium to time the page.
"""

import tempfile
from collections import defaultdict
from pathlib import Path

import pandas as pd
import typer

from bench import scop
from bench.commands import run
from bench.fasta import CPU, hmmer
from gpu_cmsearch.core.choices import Format
from gpu_cmsearch.io.fasta import read_fasta
from gpu_cmsearch.runtime.timing import timed
from tests.support.browser import chromium
from tests.support.proteins import write_fasta

LEVELS = 0.001, 0.01, 0.1


def print_annotated(name, path, apart):
    """With `apart`, the table's rows are distinct domains already."""
    table = pd.read_csv(path, sep="\t").sort_values("evalue")
    for level in LEVELS:
        covered, domains = defaultdict(set), 0
        for row in table[table["evalue"] <= level].itertuples():
            own = set(range(int(row.query_start), int(row.query_end) + 1))
            if apart or 2 * len(own & covered[row.query]) < len(own):
                covered[row.query] |= own
                domains += 1
        residues = sum(map(len, covered.values()))
        counts = f"{len(covered):,} proteins, {domains:,} domains, {residues:,} residues"
        print(f"{name:14}E <= {level}: {counts}")


def main(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch, yeast = Path(folder), read_fasta(data / "data/proteomes/yeast.fasta.gz")
        scop.build_scop(data, path := scratch / "db.h5", labels=scop.labels(data)).close()
        queries = write_fasta(scratch / "q.fasta", yeast)
        few = write_fasta(scratch / "few.fasta", dict(list(yeast.items())[:10]))
        targets = write_fasta(
            scratch / "db.fasta", read_fasta(scop.folder(data) / "sequences.fasta.gz")
        )
        theirs = hmmer(queries, targets, scratch / "phmmer.tsv", domains=True)
        print(
            f"{len(yeast):,} proteins, {sum(map(len, yeast.values())):,} residues. phmmer: {theirs}"
        )
        for form in Format:
            out = scratch / f"out.{form}"
            for fasta in (few, queries):  # The first compiles the kernels.
                cost = run("search", path, fasta, "--format", form, "-o", out, *CPU)
            ratio, size = theirs.seconds / cost.seconds, out.stat().st_size / 1e6
            print(f"{form:12}{cost!s:18}{ratio:.2f}x, a file of {size:.1f} MB", flush=True)
        print_annotated("gpu-cmsearch", scratch / "out.domains", apart=True)
        print_annotated("phmmer", scratch / "phmmer.tsv", apart=False)
        with chromium() as browser:
            seconds, _ = timed(lambda: browser.get((scratch / "out.html").as_uri()))
            assert browser.find_elements("css selector", "tr.row")
            print(f"The page opens in {seconds:.2f} s.")


if __name__ == "__main__":
    typer.run(main)
