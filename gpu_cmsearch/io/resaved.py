"""Text whose lines were indented, or became the rows of a spreadsheet and were saved again."""

import csv
import re
from collections.abc import Callable, Sequence
from functools import partial

from gpu_cmsearch.io.text import Block, Text

Repair = Callable[[str], str]
"""Returns a line as it was first written."""

_SEPARATORS = ",;\t"
_TITLE_LINES = 3


def apply(text: Text, repair: Repair) -> None:
    """Repair the lines of a file that has not been read yet."""

    def repaired(block: Block) -> Block:
        lines = block.data.decode(errors="replace").split("\n")[:-1]
        return Block("".join(repair(line) + "\n" for line in lines).encode(), block.line)

    text.head = [repair(line) for line in text.head]
    text.blocks = map(repaired, text.blocks)
    text.retyped = True


def from_cells(line: str, separator: str) -> str:
    """Join a row's cells. Where the first is one word, the line was cut at its spaces."""
    if len(line) > csv.field_size_limit():
        return line.rstrip(separator).strip('"')
    row = next(csv.reader([line], delimiter=separator), [])
    while row and not row[-1]:
        row.pop()
    return (separator if row and len(row[0].split()) > 1 else " ").join(row)


def of_report(head: Sequence[str]) -> Repair | None:
    """Return what repairs text that is laid out with spaces, if its first lines need it."""
    lines = [line for line in head if line.strip()]
    body = lines[_TITLE_LINES:] or lines
    indent, margin = _indent(body), " " * len(_indent([line[::-1] for line in body]))
    mark = _separator([line.removeprefix(indent) for line in body], head)
    if mark:
        return lambda line: from_cells(line.removeprefix(indent), mark)
    return (
        (lambda line: line.removeprefix(indent).removesuffix(margin)) if indent + margin else None
    )


def single_space(text: Text) -> None:
    """Drop every second line, if a report has got an empty one after each of its own."""
    filled = [at % 2 for at, line in enumerate(text.head, 1) if line.strip()][_TITLE_LINES:]
    if len(set(filled)) != 1 or len(filled) < 2 * _TITLE_LINES:
        return

    def closed(block: Block) -> Block:
        lines = enumerate(block.data.splitlines(keepends=True), block.line)
        kept = (line for at, line in lines if at % 2 == filled[0] or line.strip())
        return Block(b"".join(kept), block.line)

    text.head = [
        line for at, line in enumerate(text.head, 1) if at % 2 == filled[0] or line.strip()
    ]
    text.blocks = map(closed, text.blocks)


def restore_table(text: Text) -> None:
    """Repair a table that is indented, or each of whose rows has become a single cell."""
    _unindent(text)
    lines = [line for line in text.head if line.strip(' ",;\t') and not line.startswith("#")]
    lines = lines[1:] or lines  # The first may be a title.
    for mark in _SEPARATORS:
        if 2 * sum(line.endswith((mark, '"')) for line in lines) > len(lines):
            one_cell = re.compile(rf'("(?:[^"]|"")*+"|[^"{mark}]*+){mark}*')
            cells = [match[1] for line in lines if (match := one_cell.fullmatch(line))]
            if len(cells) == len(lines) and re.search(r"[\t ,;]", cells[-1]):
                apply(text, partial(from_cells, separator=mark))
                return


def _unindent(text: Text) -> None:
    """Indenting by a tab is an empty column, so only a title, which has no tab, may lack it."""
    lines = [line for line in text.head if line.strip()]
    titles = [line for line in lines[:_TITLE_LINES] if "\t" not in line and line[0] != " "]
    if indent := _indent([line for line in lines if line not in titles]):
        start = b"\n" + indent.encode()
        text.head = [line.removeprefix(indent) for line in text.head]
        text.blocks = (
            Block((b"\n" + data).replace(start, b"\n")[1:], line) for data, line in text.blocks
        )


def _indent(lines: Sequence[str]) -> str:
    """Return the spaces and tabs that all the lines start with."""
    indent = min(
        (line[: len(line) - len(line.lstrip(" \t"))] for line in lines), key=len, default=""
    )
    return indent if all(line.startswith(indent) for line in lines) else ""


def _separator(lines: Sequence[str], head: Sequence[str]) -> str | None:
    for mark in _SEPARATORS:
        if 2 * sum(line.endswith(mark) for line in lines) > len(lines) or any(
            line.lstrip().startswith((f"#{mark}target", f'"#"{mark}"target')) for line in head
        ):
            return mark
    return "," if any(line.startswith('"') for line in lines) else None
