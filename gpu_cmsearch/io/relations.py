"""Tables of similar, dissimilar and unknown pairs."""

from pathlib import Path

from gpu_cmsearch.calibration.relations import PairRelations
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.labels import Relation
from gpu_cmsearch.core.limits import brief
from gpu_cmsearch.io.delimited import column_key, read_table

_COLUMNS = {
    "query": ("id1", "protein1", "domain1", "first", "a"),
    "target": ("subject", "id2", "protein2", "domain2", "second", "b"),
    "relation": ("relationship", "label", "class", "category", "status"),
}
# No numbers: 0 means dissimilar in some tables and unknown in others.
_WORDS = {
    word: relation
    for relation, words in {
        Relation.SIMILAR: "similar homolog homologous related true",
        Relation.DISSIMILAR: "dissimilar nonhomolog nonhomologous unrelated false",
        Relation.UNKNOWN: "unknown undefined na",
    }.items()
    for word in words.split()
}


def read_relations(path: Path, unlisted: Relation = Relation.UNKNOWN) -> PairRelations:
    """Read rows of two ids and `similar`, `dissimilar` or `unknown`."""

    def is_data(cells: list[str]) -> bool:
        return column_key(cells[2]) in _WORDS

    pairs = []
    for line, cells in read_table(path, _COLUMNS, is_data=is_data):
        if not is_data(cells):
            raise InputError(
                f"{path}, line {line}: {brief(cells[2])!r} is not similar, dissimilar or unknown."
            )
        pairs.append((cells[0], cells[1], _WORDS[column_key(cells[2])]))
    return PairRelations(pairs, unlisted)
