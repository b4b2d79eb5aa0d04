"""Tables of SCOP or CATH codes."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.labels import Classification
from gpu_cmsearch.io.delimited import Row, column_key, find_header, rows
from gpu_cmsearch.io.text import open_text

logger = logging.getLogger(__name__)

_CODE = re.compile(r"[a-z](\.\d+){1,3}|\d+(\.\d+){2,8}", re.IGNORECASE)
_UNLABELLED = {"", "na", "nan", "none", "null", "unknown", "unlabelled", "unlabeled"}
_ID_NAMES = ("id", "sid", "domainid", "domain", "proteinid", "protein", "name", "accession")
_CODE_NAMES = ("sccs", "code", "label", "scop", "scope", "cath", "scopcode", "cathcode")


def read_labels(path: Path) -> dict[str, str]:
    """Return the SCOP code (`a.1.1.2`) or CATH code (`1.10.490.10`) of each labelled id.

    The codes are in the column that a header names, or else the first that holds one. The ids are
    in the column that a header names, or else the first other one.
    """
    text = open_text(path)
    separator, header = find_header(
        text.head,
        lambda keys: len(keys) > 1 and any(key in _ID_NAMES + _CODE_NAMES for key in keys),
    )
    table = list(rows(text, separator))
    first = next((i for i, row in enumerate(table) if _code_columns(row)), None)
    if first is None:
        raise InputError(
            f"{path} has no row with an id and a SCOP code (a.1.1.2) or CATH code (1.10.490.10)."
        )
    keys, start = [], table[first].line
    if header and header.line < start:
        keys, start = [column_key(cell) for cell in header.cells], header.line + 1
    coded = _code_columns(table[first])
    code_at = next((i for i in coded if i < len(keys) and keys[i] in _CODE_NAMES), coded[0])
    others = [i for i in range(len(table[first].cells)) if i != code_at and keys[i : i + 1] != [""]]
    named = [i for name in _ID_NAMES for i in others if keys[i : i + 1] == [name]]
    id_at = (named or others or [0])[0]

    labels: dict[str, str] = {}
    for line, cells in table:
        if line < start or (header and cells == header.cells):
            continue
        if len(cells) <= code_at and text.unterminated and line == table[-1].line:
            raise text.cut_short(f"line {line} ends before its code")
        name, code = (cells[i] if i < len(cells) else "" for i in (id_at, code_at))
        if not _CODE.fullmatch(code):
            if column_key(code) in _UNLABELLED:
                continue
            raise text.error(line, f"{code!r} is not a SCOP or CATH code.")
        if labels.setdefault(text.check_id(line, name), code.lower()) != code.lower():
            raise text.error(line, f"{name} already has the code {labels[name]}.")
    logger.info("Read %s labels from %s.", f"{len(labels):,}", path)
    return labels


def _code_columns(row: Row) -> list[int]:
    """Return the columns that hold a code. A title's date, such as 1.12.2024, is none."""
    if sum(map(bool, row.cells)) < 2:
        return []
    return [
        i
        for i, cell in enumerate(row.cells)
        if _CODE.fullmatch(cell) and not re.fullmatch(r"\d\d?\.\d\d\.20\d\d", cell)
    ]


def read_classification(paths: Sequence[Path]) -> Classification:
    """Read the files of one classification."""
    return Classification({k: v for path in paths for k, v in read_labels(path).items()}, {}, {})
