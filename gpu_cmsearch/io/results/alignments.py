"""Hits and their alignments as text to read."""

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.tables import BLOSUM62
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.io.results.catalogue import Catalogue
from gpu_cmsearch.runtime.jit import kernel
from gpu_cmsearch.search.alignments import GAP, HitAlignments
from gpu_cmsearch.search.ranked import Ranked

_WIDTH = 60
_MARGINS = np.array([list(f"    {name:14}".encode()) for name in ("query", "", "target")], np.uint8)
_LINE = _MARGINS.shape[1] + _WIDTH + 8


def similar_letters() -> NDArray[np.bool_]:
    """Mark the pairs of ASCII letters that BLOSUM62 scores above 0."""
    codes = Sequences.of([bytes(range(128)).decode()]).codes
    return BLOSUM62[codes][:, codes] > 0


def alignment_text(hits: Ranked, proteins: Catalogue, aligned: HitAlignments) -> str:
    """Return each query's regions from its first residue on, and their hits."""
    out = np.empty(((aligned.lengths + _WIDTH - 1) // _WIDTH).sum() * (3 * _LINE + 1), np.uint8)
    ends = np.zeros(len(hits.region) + 1, np.int64)
    _lay_out(aligned.rows, aligned.starts, aligned.ranges, similar_letters(), _MARGINS, out, ends)
    blocks, edges = str(out[: ends[-1]].data, "ascii"), ends.tolist()
    heads, namers = _heads(hits, proteins, aligned), proteins.namers(hits).tolist()
    counts, bounds = np.bincount(hits.region, minlength=len(namers)), hits.bounds.tolist()
    parts = [
        [f"Query {name}, {len(sequence):,} residues\n\n"]
        for name, sequence in zip(hits.ids, hits.sequences, strict=True)
    ]
    for first in hits.best().tolist():
        region = hits.region[first]
        where, namer = "Residues {}-{}".format(*bounds[region]), namers[region]
        where = where if bounds[region][0] else "All residues"
        what = f": {proteins.superfamilies[namer]} {proteins.names[namer]}" if namer >= 0 else ""
        own = parts[hits.owners[region]]
        own.append(f"{where}{what.rstrip()}\n\n")
        for hit in range(first, first + counts[region]):
            own += heads[hit], blocks[edges[hit] : edges[hit + 1]]
    return "".join("".join(own) + ("" if own[1:] else "No hit.\n\n") for own in parts)


def _heads(hits: Ranked, proteins: Catalogue, aligned: HitAlignments) -> list[str]:
    """Return the lines above each alignment."""
    numbers: list[NDArray] = [hits.rank, hits.target, proteins.label_holders(hits), hits.via]
    numbers += hits.evalue, hits.direct_evalue, aligned.identical, aligned.lengths, hits.copies
    heads = []
    for rank, target, holder, via, evalue, direct, same, length, copies in zip(
        *(column.tolist() for column in numbers), strict=True
    ):
        label = proteins.labels[holder] if holder >= 0 else ""
        title = "  ".join(
            filter(None, (proteins.ids[target], label, proteins.descriptions[target]))
        )
        facts = f"E = {evalue:.3g}"
        facts += f", direct E = {direct:.3g}" if direct < np.inf else ""
        facts += f", reached through {proteins.ids[via]}" if via >= 0 else ""
        facts += f", {same / length:.0%} identical over {length}" if length else ", no alignment"
        facts += f", one of {copies:,} copies" if copies > 1 else ""
        heads.append(f"  {rank}. {title}\n    {facts}\n\n")
    return heads


@kernel
def _lay_out(
    rows: NDArray,
    starts: NDArray,
    ranges: NDArray,
    similar: NDArray,
    margins: NDArray,
    out: NDArray,
    ends: NDArray,
) -> None:
    """Write blocks of three lines, as BLAST does, and where each hit's text ends."""
    at = 0
    for hit in range(len(ranges)):
        i, j = ranges[hit, 0], ranges[hit, 2]
        for first in range(starts[hit], starts[hit + 1], _WIDTH):
            stop = min(first + _WIDTH, starts[hit + 1])
            at, i = _row(rows[0, first:stop], i, margins[0], out, at)
            at = _copy(margins[1], out, at)
            for column in range(first, stop):
                a, b = rows[0, column], rows[1, column]
                out[at] = a if a == b else 43 if similar[a, b] else 32  # "+" or " "
                at += 1
            while out[at - 1] == 32:
                at -= 1
            out[at] = 10
            at, j = _row(rows[1, first:stop], j, margins[2], out, at + 1)
            out[at], at = 10, at + 1
        ends[hit + 1] = at


@kernel
def _row(letters: NDArray, residue: int, margin: NDArray, out: NDArray, at: int) -> tuple[int, int]:
    """Write a line that starts at a residue. Return where it ends, and the next residue."""
    at = _copy(margin, out, at)
    _digits(residue, out, at - 1)
    at = _copy(letters, out, at)
    for letter in letters:
        residue += letter != GAP
    out[at], at, power = 32, at + 2, 10
    while power < residue:
        at, power = at + 1, power * 10
    _digits(residue - 1, out, at)
    out[at] = 10
    return at + 1, residue


@kernel
def _copy(text: NDArray, out: NDArray, at: int) -> int:
    for place, letter in enumerate(text):
        out[at + place] = letter
    return at + len(text)


@kernel
def _digits(number: int, out: NDArray, stop: int) -> None:
    while number:
        stop -= 1
        out[stop], number = 48 + number % 10, number // 10
