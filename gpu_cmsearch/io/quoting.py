"""Text in a cell of a table, written so that pandas, R and spreadsheets all take it for text."""

_FORMULA_STARTS = ("=", "+", "-", "@")
SUSPECT_STARTS = b"=+-@'"
"""Text that starts with none of these, and holds no `"`, is written as it is."""


def _is_formula(text: str) -> bool:
    """Text that already has the apostrophe gets another, so that reading can tell them apart."""
    return text.lstrip("'").startswith(_FORMULA_STARTS)


def quoted(text: str) -> str:
    """Put `'` before what a spreadsheet would run as a formula, and quote a `"` as CSV does."""
    if _is_formula(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if '"' in text else text


def all_quoted(texts: list[str]) -> list[str]:
    """Apply `quoted` to each text, at next to no cost where none needs it."""
    joined = "\n" + "\n".join(texts)
    if '"' in joined or any(c in joined and f"\n{c}" in joined for c in SUSPECT_STARTS.decode()):
        return [quoted(text) for text in texts]
    return texts


def unquoted(cell: str) -> str:
    """Undo `quoted`, and any padding. A quote that does not enclose the cell is part of it."""
    cell = cell.strip()
    if len(cell) > 1 and cell[0] == '"' == cell[-1] and '"' not in cell[1:-1].replace('""', ""):
        cell = cell[1:-1].replace('""', '"')
    return unguarded(cell)


def unguarded(cell: str) -> str:
    """Like `unquoted`, for a cell whose quotes a CSV reader has already removed."""
    cell = cell.strip()
    return cell[1:] if cell[:1] == "'" and _is_formula(cell) else cell
