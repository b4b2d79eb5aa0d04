"""Works out from a table's first lines how it is laid out."""

from collections.abc import Sequence
from itertools import dropwhile
from typing import NamedTuple

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.io.delimited import (
    Row,
    column_key,
    find_header,
    is_comment,
    is_remark,
    number,
    split,
)
from gpu_cmsearch.io.hits.cells import Layout
from gpu_cmsearch.io.hits.columns import (
    DEFAULT_COLUMNS,
    MEANINGS,
    Request,
    choose_value,
    find,
    find_alignment,
    listing,
    names_ids,
    parse_columns,
)
from gpu_cmsearch.io.sequence_formats import sequence_format
from gpu_cmsearch.io.text import Text

FIELDS = "# Fields:"


class TableFormat(NamedTuple):
    """A table's form.

    Attributes:
        start: The line of the first row, or of whatever follows the titles and the header.
        header: The header's line, which joined files repeat; "" if there is none.
        may_be_ungapped: The alignment's columns have names that BLAST gives to gapped letters,
            and DIAMOND or people to letters without their gaps.
    """

    form: str
    separator: str
    names: list[str]
    width: int
    start: int
    header: str
    layout: Layout
    may_be_ungapped: bool


def find_shape(text: Text, request: Request, fields: str | None) -> TableFormat:
    """Name the columns by `# Fields:`, a header, `--columns` or BLAST's default, in that order."""
    head = ["" if FIELDS in line else line for line in text.head]
    separator, header = find_header(head, lambda keys: not fields and names_ids(keys))
    rows = [
        row
        for row in (Row(at, split(line, separator)) for at, line in enumerate(head, 1))
        if any(row.cells) and not is_comment(head[row.line - 1]) and row != header
    ]
    if fields:
        form, names = "table with # Fields:", split(fields.removeprefix(FIELDS), ",")
        rows = list(dropwhile(lambda row: _is_title(row.cells) and row.line < len(head), rows))
        separator = separator if rows else "\t"  # The first queries may all be without a hit.
    elif header:
        form, names = "table with a header", header.cells
        # Above the header only what has a row's form is a row, as in a file that was sorted.
        rows = [
            row
            for row in rows
            if row.line > header.line
            or (_filled(row.cells) == _filled(names) and _has_number(row.cells[2:]))
        ]
        rows = [row for row in rows if row.line != header.line and not is_remark(row.cells)]
    else:
        first = next((i for i, row in enumerate(rows) if not _is_title(row.cells)), None)
        if first is None and rows:
            raise _unknown(text, request, rows[0])
        rows = rows[first:]
        form, names = _name_columns(text, request, rows)
    width = len(rows[0].cells) if rows else len(names)
    if header and rows and _filled(rows[0].cells) == len(names) + 1 and _counts_up(rows):
        names = ["", *names]  # R writes row numbers, and no header for them.
    if (rows and not _filled(rows[0].cells) <= len(names)) or width < _filled(names):
        raise text.error(
            rows[0].line,
            f"the row has {width} columns, but {len(names)} are named: {listing(names)}.",
        )
    keys = [column_key(name) for name in names]
    query, target = find(keys, "query"), find(keys, "target")
    if query is None or target is None:
        raise InputError(f"{text.path} lacks the query's or the target's id: {listing(names)}.")
    ends = [find(keys, role) for role in ("qstart", "qend", "tstart", "tend")]
    ranges = tuple(at for at in ends if at is not None) if None not in ends else ()
    value = choose_value(text, names, request)
    alignment = find_alignment(keys) if ranges and request.side == "structure" else ()
    layout = Layout(query, target, value, ranges, () if {*alignment} & {*value.at} else alignment)
    doubted = ("qseq",) if fields else ("qseq", "queryseq")
    may_be_ungapped = any(keys[at] in doubted for at in alignment)
    start = rows[0].line if rows else len(head) + 1
    line = head[header.line - 1].strip() if header else ""
    return TableFormat(form, separator, names, width, start, line, layout, may_be_ungapped)


def _name_columns(text: Text, request: Request, rows: Sequence[Row]) -> tuple[str, list[str]]:
    if request.columns:
        return "table with --columns", parse_columns(request.columns)
    if not rows:
        asked = (request.score or "").partition("=")[0]
        return "empty table", ["query", "target", *dict.fromkeys([*MEANINGS, column_key(asked)])]
    cells = rows[0].cells[: _filled(rows[0].cells)]
    numbers = [number(cell) for cell in cells[2:]]
    if len(cells) == 12 and all(n is not None and n.is_integer() for n in numbers[1:8]):
        return "12-column table", DEFAULT_COLUMNS.split()
    if len(cells) == 3 and request.score:
        return "3-column table", ["query", "target", "score"]
    raise _unknown(text, request, rows[0])


def _unknown(text: Text, request: Request, row: Row) -> InputError:
    starts = [line.lstrip() for line in text.head]
    if sequence_format(text.head):
        return InputError(f"{text.path} holds sequences, not hits.")
    if any(line.startswith(("ATOM  ", "HEADER  ", "data_")) for line in starts):
        return InputError(f"{text.path} holds a structure, not hits.")
    return text.error(
        row.line,
        f"cannot tell what these {_filled(row.cells)} columns are. Add a header such as 'query "
        f"target evalue', or name them with {request.option('columns')}. Of HMMER's and BLAST's "
        "output only the tables are read, HMMER's with their # lines. A sequence needs a '>' "
        "line above it.",
    )


def _filled(cells: Sequence[str]) -> int:
    """Count the cells up to the last that is not empty."""
    return max((i for i, cell in enumerate(cells, 1) if cell), default=0)


def _has_number(cells: Sequence[str]) -> bool:
    return any(number(cell) is not None for cell in cells)


def _is_title(cells: Sequence[str]) -> bool:
    return sum(map(bool, cells)) < 3 or not _has_number(cells)


def _counts_up(rows: Sequence[Row]) -> bool:
    firsts = [row.cells[0] for row in rows]
    return all(map(str.isdecimal, firsts)) and len(set(firsts)) == len(firsts)
