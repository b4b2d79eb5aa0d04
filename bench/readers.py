"""How fast hit files are read, beside pandas: `python -m bench.readers DATA`.

Real rows from DATA are repeated under new ids until each file is large enough.
"""

import argparse
import gzip
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gpu_cmsearch.core.ids import join_ids
from gpu_cmsearch.io.hits import read_hits

_COLD_START = """
import sys, time, numpy
start = time.perf_counter()
from gpu_cmsearch.io.hits import read_hits
read_hits([sys.argv[1]], side="sequence")
print(time.perf_counter() - start)
"""


def fastest(work: Callable[[], object], repeats: int) -> float:
    """Return the least time in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def write_tables(data: Path, folder: Path, rows: int) -> list[tuple[str, Path, dict]]:
    """Return each table's name, its path, and how pandas reads the same columns."""

    def grow(name: str, head: bytes, body: bytes, tail: bytes = b"") -> Path:
        copies = -(-rows // body.count(b"\n"))
        text = b"".join(body.replace(b"d1", b"%dx" % i) for i in range(copies))
        (folder / name).write_bytes(head + text + tail)
        return folder / name

    header, _, body = gzip.decompress(
        (data / "data/scop40/foldseek.tsv.gz").read_bytes()
    ).partition(b"\n")
    short = grow("short.tsv", header + b"\n", body)
    packed = folder / "short.tsv.gz"
    packed.write_bytes(gzip.compress(short.read_bytes(), 1))
    filler = b"\t0.331\t145\t89\t3\t2\t140\t3\t145"
    wide = [re.split(b"(?<=\t)(?=\\d)", line, maxsplit=1) for line in body.splitlines()]
    blast = grow("blast.tsv", b"", b"".join(a[:-1] + filler + b"\t" + b + b"\n" for a, b in wide))
    lines = gzip.decompress((data / "data/scop40/phmmer.tblout.gz").read_bytes()).splitlines(True)
    body = b"".join(line for line in lines if not line.startswith(b"#"))
    hmmer = grow("phmmer.tblout", b"".join(lines[:3]), body, b"# [ok]\n")
    named = {"sep": "\t", "usecols": ["query", "target", "evalue"], "engine": "pyarrow"}
    spaced = {"sep": r"\s+", "header": None, "comment": "#", "usecols": [0, 2, 4]}
    return [
        ("4 columns", short, named),
        ("4 columns, gzipped", packed, named),
        ("12 columns, with ranges", blast, {"sep": "\t", "header": None, "engine": "pyarrow"}),
        ("HMMER --tblout", hmmer, spaced),
    ]


def read_with_pandas(path: Path, options: dict) -> None:
    """Read a table and number its ids, with no checks."""
    import pandas as pd

    table = pd.read_csv(path, **options)
    pd.factorize(pd.concat([table.iloc[:, 0], table.iloc[:, 1]]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds data/ and formats/")
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    print(f"{'million rows a second':26}{'read_hits':>10}{'pandas':>10}")
    with tempfile.TemporaryDirectory() as folder:
        for name, path, peer in write_tables(options.data, Path(folder), options.rows):
            read = partial(read_hits, [path], side="sequence")
            rows = len(read()[0]) / 1e6
            ours = rows / fastest(read, options.repeats)
            theirs = rows / fastest(partial(read_with_pandas, path, peer), options.repeats)
            print(f"{name:26}{ours:10.1f}{theirs:10.1f}", flush=True)

    known = [f"d{i}a_" for i in range(1_000_000)]
    for name, names in (("exact", known[::-1]), ("one unknown", [*known[1:], "pdb/new.pdb"])):
        print(f"Joining a million ids, {name}: {fastest(partial(join_ids, names, known), 1):.2f} s")
    command = [sys.executable, "-c", _COLD_START, str(options.data / "formats/phmmer.tblout")]
    cold = min(float(subprocess.check_output(command)) for _ in range(3))
    print(f"Importing the readers after NumPy, and reading a small table: {cold:.3f} s")


if __name__ == "__main__":
    main()
