"""The alignments in HH-suite's `.hhr` reports."""

import re
from collections.abc import Iterator
from pathlib import Path

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.limits import brief
from gpu_cmsearch.io.hits import hhr
from gpu_cmsearch.io.hits.columns import Request
from gpu_cmsearch.io.text import Text, open_text
from gpu_cmsearch.modelling.given import Reported

# A report may show more sequences of either side. The first is the one that the profile is of.
_ROWS = [
    re.compile(rf"^{side} (?!Consensus ).*? (\d+) +([A-Za-z.-]+) +\d+ \(\d+\) *$", re.MULTILINE)
    for side in "QT"
]
_CONFIDENCE = re.compile(r"^Confidence.*", re.MULTILINE)


def read_alignments(path: Path) -> Iterator[Reported]:
    """Yield the alignments of a report, of several joined, or of a folder's `.hhr` files."""
    inside = (f for f in path.rglob("[!.]*") if f.name.lower().endswith((".hhr", ".hhr.gz")))
    files = sorted(inside) if path.is_dir() else [path]
    if not files:
        raise InputError(f"The folder {path} has no .hhr file.")
    for file in files:
        yield from _read(open_text(file))


def _read(text: Text) -> Iterator[Reported]:
    if not hhr.recognises(text.head):
        raise InputError(f"{text.path} is not an .hhr report of HH-suite.")
    queries = list(hhr.queries(text))
    hhr.read_queries(text, Request("sequence", None, None), queries)  # It refuses a cut report.
    for line, query, record in queries:
        parts = hhr.ALIGNMENT.split(record)  # Each heading gives five fields, then comes its body.
        for template, percent, body in zip(parts[2::6], parts[3::6], parts[6::6], strict=True):
            pieces = list(_pieces(text, line, template, body))
            if pieces:  # An alignment of one column may be printed with no residues.
                ours, theirs, starts, digits = zip(*pieces, strict=True)
                rows, chance = ("".join(ours), "".join(theirs)), float(percent) / 100
                yield Reported(query, template, chance, rows, starts[0], "".join(digits))


def _pieces(
    text: Text, line: int, template: str, body: str
) -> Iterator[tuple[str, str, tuple[int, int], str]]:
    """Yield both rows, their starts and the confidence, for each block of a wrapped alignment."""
    for block in body.split("\n\n"):
        ours, theirs = (row.search(block) for row in _ROWS)
        if not (ours or theirs):
            continue
        if not (ours and theirs and len(ours[2]) == len(theirs[2])):
            name = brief(template)
            raise text.error(line, f"the two rows of the alignment with {name} do not match.")
        margin, width = theirs.start(2) - theirs.start(), len(theirs[2])
        digits = "".join(_CONFIDENCE.findall(block))[margin : margin + width].ljust(width)
        first, second = (row[2].upper().replace(".", "-") for row in (ours, theirs))
        yield first, second, (int(ours[1]) - 1, int(theirs[1]) - 1), digits
