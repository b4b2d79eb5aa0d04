"""Results as JSON, and lists of ids."""

import json
import math
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any

from gpu_cmsearch.io.delimited import column_key, find_header, open_table, rows
from gpu_cmsearch.runtime.atomic import atomic_path

_ID_NAMES = ("id", "ids", "query", "queries", "name", "protein", "domain")


def write_json(path: Path, result: Any) -> None:
    """Write a dataclass or plain values. JSON has no NaN or infinity, so those become null."""
    with atomic_path(path) as partial:
        text = json.dumps(_plain(result), indent=2, allow_nan=False)
        partial.write_text(text + "\n", encoding="utf-8")


def read_ids(path: Path) -> list[str]:
    """Return the ids in a list: the first column, or the one that a header names."""
    text = open_table(path)
    separator, header = find_header(text.head, lambda keys: any(k in _ID_NAMES for k in keys))
    keys = [column_key(cell) for cell in header.cells] if header else []
    at = next((i for i, key in enumerate(keys) if key in _ID_NAMES), 0)
    below = (row for row in rows(text, separator) if not header or row.line > header.line)
    return [text.check_id(line, cells[at]) for line, cells in below if any(cells[at : at + 1])]


def _plain(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
