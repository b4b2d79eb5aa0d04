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
    text.blocks = (repaired(block) for block in text.blocks)
    text.retyped = True


def from_cells(line: str, separator: str) -> str:
    """Join a row's cells. Where the first is one word, the line was cut at its spaces."""
    row = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator), [""])
    if len(line) > csv.field_size_limit():
        return line.rstrip(separator).strip('"')
    while row and not row[-1]:
        row.pop()
    return (separator if row and len(row[0].split()) > 1 else " ").join(row)


def of_report(head: Sequence[str]) -> Repair | None:
    """Return what repairs text that is laid out with spaces, if its first lines need it."""
    lines = [line for line in head if line.strip()]
    if not lines:
        return None
    body = lines[_TITLE_LINES:] or lines
    indent = min(len(line) - len(line.lstrip(" \t")) for line in body)
    margin = re.compile(rf"^[ \t]{{0,{indent}}}")
    separator = _separator([line[indent:] for line in body], head)
    if separator is None:
        return partial(margin.sub, "") if indent else None
    return lambda line: from_cells(margin.sub("", line), separator)


def restore_table(text: Text) -> None:
    """Repair a table each of whose rows is a single cell: quoted, or followed by empty ones."""
    lines = [line for line in text.head if line.strip() and not line.startswith("#")]
    for mark in _SEPARATORS:
        if 2 * sum(line.endswith((mark, '"')) for line in lines) > len(lines):
            one_cell = re.compile(rf'("(?:[^"]|"")*+"|[^"{mark}]*+){mark}*')
            if all(map(one_cell.fullmatch, lines)):
                apply(text, partial(from_cells, separator=mark))
                return


def _separator(lines: Sequence[str], head: Sequence[str]) -> str | None:
    for mark in _SEPARATORS:
        if (
            2 * sum(line.endswith(mark) for line in lines) > len(lines)
            or any(line and not line.strip(mark) for line in head)
            or any(line.startswith((f"#{mark}", f'"#"{mark}')) for line in head)
        ):
            return mark
    return "," if any(line.startswith('"') for line in lines) else None
