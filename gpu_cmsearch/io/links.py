"""Tables that pair ids: links between sequences and structures, and id maps."""

import math
from pathlib import Path

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.limits import brief
from gpu_cmsearch.io.delimited import number, read_table

_LINK_COLUMNS = {
    "sequence": ("sequenceid", "sequencename", "seq", "seqid", "query"),
    "structure": ("structureid", "structurename", "struct", "structid", "pdb", "pdbid", "target"),
    "weight": ("linkweight", "w", "score", "value", "strength"),
}
_MAP_COLUMNS = {
    "name": ("from", "old", "oldid", "oldname", "alias", "source", "file", "filename"),
    "id": ("to", "new", "newid", "newname", "target"),
}


def read_links(path: Path) -> list[tuple[str, str, float]]:
    """Return (sequence id, structure id, weight) for each link. A missing weight is 1."""
    table = read_table(
        path,
        _LINK_COLUMNS,
        required=2,
        is_data=lambda cells: not cells[2] or number(cells[2]) is not None,
    )
    links: dict[tuple[str, str], float] = {}
    for line, (sequence, structure, cell) in table:
        weight = number(cell) if cell else 1.0
        if weight is None or not 0 <= weight < math.inf:
            raise InputError(
                f"{path}, line {line}: the weight {brief(cell)!r} is not a number from 0 up."
            )
        if links.setdefault((sequence, structure), weight) != weight:
            raise InputError(
                f"{path}, line {line}: {brief(sequence)} and {brief(structure)} "
                "already have another weight."
            )
    return [(*pair, weight) for pair, weight in links.items()]


def read_id_map(path: Path) -> dict[str, str]:
    """Return the id that each name stands for."""
    ids: dict[str, str] = {}
    for line, (name, meant) in read_table(path, _MAP_COLUMNS):
        if ids.setdefault(name, meant) != meant:
            raise InputError(
                f"{path}, line {line}: {brief(name)} already stands for {brief(ids[name])}."
            )
    return ids
