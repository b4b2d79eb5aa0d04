"""Text in a cell of a table, written so that pandas, R and spreadsheets all take it for text."""

import re

FORMULA_STARTS = "=+-@"
# Text that already has the apostrophe gets another, so that reading can tell the two apart.
_FORMULA = re.compile(f"'*[{re.escape(FORMULA_STARTS)}]")


def quoted(text: str) -> str:
    """Put `'` before what a spreadsheet would run as a formula, and quote a `"` as CSV does."""
    if _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if '"' in text else text


def unquoted(cell: str) -> str:
    """Undo `quoted`, and any padding. A quote that does not enclose the cell is part of it."""
    cell = cell.strip()
    if len(cell) > 1 and cell[0] == '"' == cell[-1] and '"' not in cell[1:-1].replace('""', ""):
        cell = cell[1:-1].replace('""', '"')
    return unguarded(cell)


def unguarded(cell: str) -> str:
    """Like `unquoted`, for a cell whose quotes a CSV reader has already removed."""
    cell = cell.strip()
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell
