"""Delimited text as people and spreadsheets save it.

Cells are separated by tabs, semicolons, commas or spaces, and may be quoted or padded. Title
lines, `# ` comments and empty rows are passed over. A header is matched whatever its letter case,
spaces and punctuation.
"""

import csv
import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.io.quoting import unguarded, unquoted
from gpu_cmsearch.io.resaved import restore_table
from gpu_cmsearch.io.text import Text, open_text

logger = logging.getLogger(__name__)

SPACES = " "  # As a separator: any run of spaces and tabs.
SEPARATORS = ("\t", ";", ",")
_NUMBER = re.compile(r"[-+]?((\d++[.,]?\d*+|[.,]\d++)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_COMMENT = re.compile(r'[\s"]*#+"?([\s,;]|$)')  # `#name` can be an id.


class Row(NamedTuple):
    """A row's line in the file, counted from 1, and its cells without quotes or padding."""

    line: int
    cells: list[str]


def column_key(name: str) -> str:
    """Reduce a column's name to what identifies it: `E-Value` is `evalue`."""
    return re.sub(r"[^a-z0-9]", "", name.lower().replace("%", "percent"))


def find_column(keys: Sequence[str], names: Iterable[str]) -> int | None:
    """Return the column that has the first of `names`, given each column's `column_key`."""
    return next((keys.index(name) for name in names if name in keys), None)


def number(cell: str) -> float | None:
    """Return the number in a cell, which may have a decimal comma, or None."""
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None


def is_comment(line: str) -> bool:
    """Tell whether a line is a comment."""
    return _COMMENT.match(line) is not None


def is_remark(cells: Sequence[str]) -> bool:
    """Tell whether a row is `#words` and nothing more."""
    return cells[0].startswith("#") and not any(cells[1:])


def split(line: str, separator: str) -> list[str]:
    """Return the cells of one line."""
    if separator in (SPACES, "\t"):  # Tools write bare quotes into these: they protect nothing.
        cells = line.split() if separator == SPACES else line.split("\t")
    else:
        cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator), [])
    if '"' not in line and "'" not in line:
        return [cell.strip() for cell in cells]
    return [unquoted(cell) if '"' in cell or "'" in cell else cell.strip() for cell in cells]


def open_table(path: Path) -> Text:
    """Open a table for its one reading."""
    text = open_text(path)
    restore_table(text)
    return text


def find_header(
    head: Sequence[str], is_header: Callable[[list[str]], bool]
) -> tuple[str, Row | None]:
    """Return the separator of a table that starts with the lines `head`, and its header if any."""
    lines = [line for line in head if line.strip() and not is_comment(line)]
    for separator in (*SEPARATORS, SPACES):
        for at, line in enumerate(head, 1):
            cells = split(line.lstrip("# "), separator)
            below = head[at : at + 3] or [line.lstrip("# ")]
            if separator == SPACES and not any(len(cells) == len(row.split()) for row in below):
                continue  # A title may hold the words of a header.
            if is_header([column_key(cell) for cell in cells]):
                return separator, Row(at, cells)
    return _usual_separator(lines), None


def _usual_separator(lines: Sequence[str]) -> str:
    # In order of trust: a comma may be a decimal mark, and a title may hold anything.
    counts = {s: sum(s in line for line in lines) for s in SEPARATORS}
    for separator, count in counts.items():
        at_end = any(separator in line for line in lines[-1:])
        if count > 0.6 * max(counts.values()) and (at_end or 2 * count >= len(lines)):
            return separator
    return SPACES


def rows(text: Text, separator: str) -> Iterator[Row]:
    """Yield the rows that are neither empty nor comments."""
    lines = ("\n" if is_comment(line) else line for line in text.lines())
    if separator in (SPACES, "\t"):
        found: Iterable[Row] = (Row(at, split(line, separator)) for at, line in enumerate(lines, 1))
    else:
        found = _quoted_rows(text, lines, separator)
    return (row for row in found if any(row.cells))


def _quoted_rows(text: Text, lines: Iterable[str], separator: str) -> Iterator[Row]:
    # Strict, so that a quote left open is an error and does not swallow the rows below it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield Row(line, [unguarded(c) if "'" in c else c.strip() for c in cells])
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            size = f"{csv.field_size_limit():,} characters"
            raise text.error(line, f"a cell has over {size}, or a quote is left open.") from None
        raise text.error(line, f"a quoted cell is malformed ({error}).") from None


def read_table(
    path: Path,
    columns: Mapping[str, Collection[str]],
    *,
    required: int | None = None,
    is_data: Callable[[list[str]], bool] = lambda cells: True,
) -> list[Row]:
    """Read a table of modest size. Each row has one cell for each of `columns`, in their order.

    Args:
        columns: Each column's name, and the other names that a header may give it, as
            `column_key` writes them. With no header, the file's first columns are these.
        required: How many of the first columns no row may leave empty; by default all. The other
            cells are "" where absent.
        is_data: With no header, tells the first row from titles or an unknown header above it.
    """
    names = list(columns)
    required = len(names) if required is None else required

    def places(keys: list[str]) -> list[int | None]:
        return [find_column(keys, (name, *others)) for name, others in columns.items()]

    text = open_table(path)
    separator, header = find_header(text.head, lambda keys: None not in places(keys)[:required])
    at = places([column_key(cell) for cell in header.cells]) if header else range(len(names))
    table = [
        Row(line, [cells[i] if i is not None and i < len(cells) else "" for i in at])
        for line, cells in rows(text, separator)
        if header is None or (line > header.line and cells != header.cells)
        if not is_remark(cells)
    ]
    if header is None and table:
        table = list(
            dropwhile(lambda r: not all(r.cells[:required]) or not is_data(r.cells), table)
        )
        if not table:
            raise InputError(f"{path} has no row of {', '.join(names[:required])}.")
        if table[0].line > 1:
            logger.info("%s: the rows start on line %d.", path, table[0].line)
    for line, cells in table:
        if not all(cells[:required]):
            raise text.error(line, f"the {names[cells.index('')]} is missing.")
        for cell in filter(None, cells):
            text.check_id(line, cell)
    return table
