"""A3M, A2M and aligned FASTA: alignments whose rows have `>` headers."""

import re
import string
from collections.abc import Iterator
from itertools import accumulate, pairwise

from gpu_cmsearch.core.limits import MAX_SEQUENCE_LENGTH
from gpu_cmsearch.io.alignments.rows import CONSENSUS, PREDICTION, AlignedRows, cells_of
from gpu_cmsearch.io.records import Aligned, Record, chains, headed
from gpu_cmsearch.io.text import Block, Text

# ColabFold's: the chains' lengths, then how many copies there are of each.
_LENGTHS = re.compile(r"^[ \t]*#(\d{1,9}(?:,\d{1,9})*)[ \t]+\d[\d,]*[ \t]*$", re.MULTILINE)
_END = re.compile(r"^[ \t]*(?://|#A3M#)[ \t]*$", re.MULTILINE)
_NULS = re.compile(rb"^\0+", re.MULTILINE)
_INSERTION = re.compile(r"[A-Z][a-z]+[A-Z]")
_NUL_HEADER = "\0"
_COMMENT = re.compile(r"^[ \t]*(?:[#;]|//).*", re.MULTILINE)
_NOT_CELLS = re.compile(r"[^A-Za-z-]+")
_NO_SPACE = str.maketrans("", "", string.whitespace + ".")
_IF_OTHERS = (
    " If it starts another alignment, put a line '//' before it. If the rows are separate "
    "proteins, give them as one file that ends in .fasta."
)


def is_a3m(text: Text) -> bool:
    """Tell whether text with `>` headers has what only an A3M has.

    Gaps, lower case and equal lengths are no proof, for separate proteins may have any of them.
    """
    above, *records = ("\n" + "\n".join(line.strip() for line in text.head)).split("\n>")
    if _LENGTHS.search(above) or _END.search(above) or any(map(PREDICTION.match, records)):
        return True
    if any(record[2:3] == ";" for record in records):  # PIR, whose titles would pass for rows.
        return False
    rows, ended = [], False
    for record in records:
        body = record.partition("\n")[2]
        body, *later = re.split(r"(?m)^(?:\0|//$)", body, maxsplit=1)
        rows.append("".join(_COMMENT.sub("", body).split()))
        if ended := bool(later):
            break
    if not ended and len(text.head) >= 200:
        del rows[-1:]  # It may go on below the head.
    columns = {len(cells_of(row, insertions=True)) for row in rows}
    if len(columns) != 1 or 2 * max(columns) <= len(rows[0]):
        return False
    if ended or len({len(row.rstrip("*")) for row in rows}) == 1:
        return ended
    if "-" in "".join(rows):
        return any(row != row.upper() for row in rows)
    return len(rows) > 2 and rows[0].isupper() and any(map(_INSERTION.search, rows))


def has_gaps(text: Text) -> bool:
    """Tell whether any row in the first megabytes has a gap."""
    start = text.look_ahead(lambda block: True)
    return not re.search(rb"(?m)^>\w\w;", start) and bool(re.search(rb"(?m)^[A-Za-z.]*-", start))


def records(text: Text, insertions: bool) -> Iterator[Aligned]:
    """An alignment ends at a NUL, `//` or a `#` line, or above a gapless row of a new width.

    Args:
        insertions: Lower case and dots are in no column, as in A3M and A2M.
    """
    marks = b"\n>" + _NUL_HEADER.encode() + b"\n"
    text.blocks = (
        Block(_NULS.sub(marks, block.data), block.line) if b"\0" in block.data else block
        for block in text.blocks
    )
    above, pieces = headed(text)
    found, added = _Alignment(text, _LENGTHS.search(above), insertions), 0
    for line, piece in pieces:
        header, _, body = piece[1:].partition("\n")
        ends, following = header == _NUL_HEADER, None
        if ends or "#" in body or "/" in body or ";" in body:
            following = _LENGTHS.search(body)
            ends = ends or bool(following or _END.search(body))
            body = _COMMENT.sub("", body)
        row = line - added, header.strip(), body
        if header == _NUL_HEADER:
            added += marks.count(b"\n")
        elif "onsensus" in header.lower() and CONSENSUS.match(row[1]):
            found.consensus = found.consensus or row
        elif PREDICTION.match(row[1]):
            found.coming[row[1][:7].lower()] = row[0], body.translate(_NO_SPACE)
        else:
            cells, rows = cells_of(body, insertions), found.rows
            if rows.count and len(cells) != rows.width:
                if not insertions or "-" in body or not body.isupper():
                    raise rows.ragged(*row[:2], len(cells), _IF_OTHERS)
                coming, found.coming = found.coming, {}
                yield from found.records()
                found = _Alignment(text, None, insertions)
                found.coming, found.after = coming, rows if rows.count > 1 else None
            found.add(row, cells)
        if ends:
            yield from found.records()
            found = _Alignment(text, following, insertions)
    yield from found.records()


class _Alignment:
    """One protein's rows, or those of a complex, whose chains lie side by side.

    Attributes:
        coming: Rows of secondary structure, which are of the alignment that the next row is in.
        after: The rows above, if nothing but its width shows that this is another alignment.
    """

    def __init__(self, text: Text, lengths: re.Match[str] | None, insertions: bool) -> None:
        self._text, self._insertions, self.rows = text, insertions, AlignedRows(text)
        self._ends = [0, *accumulate(map(int, lengths[1].split(",") if lengths else ()))]
        self._first: Record | None = None
        self.consensus: Record | None = None  # It serves where there is no other row.
        self.coming: dict[str, tuple[int, str]] = {}
        self.after: AlignedRows | None = None

    def add(self, row: Record, cells: bytes) -> None:
        if self._first is None:
            self._first = row
            if len(self._ends) > 2 and b":" not in cells and len(cells) != self._ends[-1]:
                sizes = f"{len(cells):,} columns, but the '#' line above gives {self._ends[-1]:,}"
                raise self._text.error(row[0], f"the row has {sizes}.")
        self.rows.add(*row[:2], cells)
        if self.coming:
            self.rows.notes, self.coming = self.rows.notes | self.coming, {}

    def records(self) -> Iterator[Aligned]:
        if self._first is None:
            yield from [(*self.consensus, [])] if self.consensus else ()
            return
        (line, header, body), rows = self._first, self.rows
        if self.after and rows.count == 1:
            raise self.after.ragged(line, header, rows.width, _IF_OTHERS)
        notes = (rows.notes | self.coming).items()
        rows.notes = {name: note for name, note in notes if name.startswith("ss_")}
        size = sum(map(len, chains(self._text, line, header, body)))
        if not (0 < size <= MAX_SEQUENCE_LENGTH * len(self._ends) and rows.width):
            yield line, header, body, []  # Its fault is that of any sequence.
            return
        if ":" in body or len(self._ends) <= 2:
            if "-" in body:
                rows.check_first(header)
            parts = [self._signs(part) for part in body.split(":")]
            starts = [0, *accumulate(len(cells_of(part, True)) + 1 for part in parts)]
        else:
            parts = [rows.first_with_residues(*ends) for ends in pairwise(self._ends)]
            starts, body = self._ends, ":".join(parts)
            if not all(parts):
                raise self._text.error(line, "a chain of this complex has no row.")
        both = zip(parts, starts, strict=False)
        yield line, header, body, [rows.family(*own) for own in both if own[0].strip("-")]

    def _signs(self, row: str) -> str:
        """Keep a row's residues and gaps."""
        return _NOT_CELLS.sub("", row) if self._insertions else cells_of(row, False).decode()
