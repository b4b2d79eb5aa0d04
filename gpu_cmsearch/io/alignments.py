"""Multiple alignments in A3M, A2M, Stockholm and Clustal. Each stands for its first protein."""

import logging
import re
import string
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.limits import brief
from gpu_cmsearch.io.records import MAX_RECORD_BYTES, Record, headed, too_long
from gpu_cmsearch.io.sequence_formats import CLUSTAL, STOCKHOLM
from gpu_cmsearch.io.text import Block, Text

logger = logging.getLogger(__name__)

A3M = "A3M"
_PREDICTION = re.compile(r"(?:ss|sa|aa)_(?:pred|conf|dssp|cons)(?:\s|$)", re.IGNORECASE)
_CONSENSUS = re.compile(r"(?:\S*[_-])?consensus(?:[/_]\S*)?(?:\s|$)", re.IGNORECASE)
# ColabFold's: the chains' lengths, then how many copies there are of each.
_LENGTHS = re.compile(r"^[ \t]*#(\d{1,9}(?:,\d{1,9})*)[ \t]+\d[\d,]*[ \t]*$", re.MULTILINE)
_END = re.compile(r"^[ \t]*(?://|#A3M#)[ \t]*$", re.MULTILINE)
_NULS = re.compile(rb"^\0+", re.MULTILINE)
_INSERTION = re.compile(r"[A-Z][a-z]+[A-Z]")
_NUL_HEADER = "\0"
_COMMENT = re.compile(r"^[ \t]*(?:[#;]|//).*", re.MULTILINE)
_NOT_COLUMNS = str.maketrans("", "", string.ascii_lowercase + string.whitespace + ".*\0")
_CLUSTAL_BANNER = re.compile(r"CLUSTAL\b(?!\s+\S+$)|.* multiple sequence alignment", re.IGNORECASE)


def is_a3m(text: Text) -> bool:
    """Tell whether text with `>` headers has what only an A3M has.

    Gaps, lower case and equal lengths are no proof, for separate proteins may have any of them.
    """
    above, *records = ("\n" + "\n".join(line.strip() for line in text.head)).split("\n>")
    if _LENGTHS.search(above) or _END.search(above) or any(map(_PREDICTION.match, records)):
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
    columns = {_columns(row) for row in rows}
    if len(columns) != 1 or 2 * max(columns) <= len(rows[0]):
        return False
    if ended or len({len(row.rstrip("*")) for row in rows}) == 1:
        return ended
    if "-" in "".join(rows):
        return any(row != row.upper() for row in rows)
    return len(rows) > 2 and rows[0].isupper() and any(map(_INSERTION.search, rows))


def first_rows(text: Text, form: str) -> Iterator[Record]:
    """Yield the first protein row of each alignment in a file."""
    count, name = 0, ""
    for record in _a3m(text) if form == A3M else _interleaved(text, form):
        count, name = count + 1, name or brief("".join(record[1].split()[:1]))
        yield record
    if count == 1:
        logger.info("%s is an alignment (%s): read only its first row, %s.", text.path, form, name)
    elif count:
        logger.info(
            "%s holds %s alignments (%s): read only the first row of each.",
            *(text.path, f"{count:,}", form),
        )


def _columns(body: str) -> int:
    return len(body.translate(_NOT_COLUMNS))


def _a3m(text: Text) -> Iterator[Record]:
    """An alignment ends at a NUL, `//` or a `#` line, or above a gapless row of a new width."""
    marks = b"\n>" + _NUL_HEADER.encode() + b"\n"
    text.blocks = (
        Block(_NULS.sub(marks, block.data), block.line) if b"\0" in block.data else block
        for block in text.blocks
    )
    above, records = headed(text)
    query, misfits, added = _Query(text, _LENGTHS.search(above)), 0, 0
    for line, record in records:
        header, _, body = record[1:].partition("\n")
        ends, following = header == _NUL_HEADER, None
        if ends or "#" in body or "/" in body:
            following = _LENGTHS.search(body)
            ends = ends or bool(following or _END.search(body))
            body = _COMMENT.sub("", body)
        row = line - added, header.strip(), body
        if header == _NUL_HEADER:
            added += marks.count(b"\n")
        elif _CONSENSUS.match(row[1]):
            query.consensus = query.consensus or row
        elif not _PREDICTION.match(row[1]):
            columns = _columns(body)
            if query.first is None or (columns and columns == query.width):
                query.add(row, columns)
            elif "-" not in body and body.isupper():
                yield from query.records()
                query = _Query(text, None)
                query.add(row, columns)
            else:
                misfits += 1
        if ends:
            yield from query.records()
            query = _Query(text, following)
    yield from query.records()
    if misfits:
        logger.warning(
            "%s: %s rows are not as wide as the first, and were passed over too. If they are "
            "other alignments, put a line '//' before each; if separate proteins, name it .fasta.",
            *(text.path, f"{misfits:,}"),
        )


class _Query:
    """The first protein row of an A3M, or of a ColabFold complex the first row of each chain."""

    def __init__(self, text: Text, lengths: re.Match[str] | None) -> None:
        self._text = text
        self._ends = [0, *accumulate(map(int, lengths[1].split(",") if lengths else ()))]
        self._chains = [""] * (len(self._ends) - 1) if len(self._ends) > 2 else []
        self.first: Record | None = None
        self.consensus: Record | None = None  # It serves where there is no other row.
        self.width = 0

    def add(self, row: Record, columns: int) -> None:
        if self.first is None:
            self.first, self.width = row, columns
            if ":" in row[2]:
                self._chains = []
        if all(self._chains):
            return
        if columns != self._ends[-1]:
            sizes = f"{columns:,} columns, but the '#' line above gives {self._ends[-1]:,}"
            raise self._text.error(row[0], f"the row has {sizes}.")
        cells = row[2].translate(_NOT_COLUMNS)
        for i, (start, end) in enumerate(pairwise(self._ends)):
            self._chains[i] = self._chains[i] or cells[start:end].strip("-")

    def records(self) -> Iterator[Record]:
        if self.first and self._chains:
            if not all(self._chains):
                raise self._text.error(self.first[0], "a chain of this complex has no row.")
            yield *self.first[:2], ":".join(self._chains)
        elif row := self.first or self.consensus:
            yield row


class _Row:
    """The first protein row of an alignment whose rows may be continued in later blocks."""

    def __init__(self, text: Text) -> None:
        self._text = text
        self.name, self.line, self._size = "", 0, 0
        self._parts: list[str] = []
        self._descriptions: dict[str, str] = {}
        self.due = True  # This block has not had its part. Another row may have the same name.

    def describe(self, name: str, description: str) -> None:
        if len(self._descriptions) < 10:
            self._descriptions.setdefault(name, description)

    def add(self, line: int, words: Sequence[str]) -> None:
        if not self.name and not (_PREDICTION.match(words[0]) or _CONSENSUS.match(words[0])):
            self.name, self.line = words[0], line
        if words[0] == self.name and self.due:
            self._parts.append("".join(words[1:]).replace("_", "-"))
            self._size, self.due = self._size + len(self._parts[-1]), False
            if self._size > MAX_RECORD_BYTES:
                size = f"over {MAX_RECORD_BYTES:,} characters"
                raise too_long(self._text, self.line, self.name, size)

    def record(self) -> Record:
        header = f"{self.name} {self._descriptions.get(self.name, '')}"
        return self.line, header, "".join(self._parts)


def _interleaved(text: Text, form: str) -> Iterator[Record]:
    row, started = _Row(text), False
    for number, line in enumerate(text.lines(), 1):
        line = line.strip(' \t\n\0"\ufeff').rstrip(",;")
        words = line.split()
        starts = (
            line.upper().replace(" ", "").startswith("#STOCKHOLM")
            if form == STOCKHOLM
            else _CLUSTAL_BANNER.match(line[:200]) and not line.startswith("#")
        )
        if starts and row.name and form == STOCKHOLM:
            raise text.error(number, "the Stockholm alignment above this one has no '//' line.")
        if starts or line == "//":
            if row.name:
                yield row.record()
            row, started = _Row(text), True
        elif not line.strip("*:. \t") or line.startswith("#=GC"):
            row.due = True
        elif line.startswith("#"):
            if words[0] == "#=GS" and words[2:3] == ["DE"]:
                row.describe(words[1], " ".join(words[3:]))
        elif started and len(words) > 1:
            row.add(number, words)
        elif started:
            raise text.error(number, f"this row of a {form} alignment lacks its name or residues.")
    if row.name and form != CLUSTAL:
        raise text.cut_short("a Stockholm alignment ends with '//', which is missing")
    if row.name:
        yield row.record()
    if not started:
        raise InputError(f"{text.path} lacks the first line of a {form} alignment.")
