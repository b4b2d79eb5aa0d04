"""Tables of similar, dissimilar and unknown pairs."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from gpu_cmsearch.calibration.relations import PairRelations
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.labels import Relation
from gpu_cmsearch.core.limits import brief
from gpu_cmsearch.io.delimited import column_key, read_table
from gpu_cmsearch.io.quoting import all_quoted
from gpu_cmsearch.io.text import peek

if TYPE_CHECKING:
    from gpu_cmsearch.calibration.labeller import LabelledPairs

logger = logging.getLogger(__name__)

_BY_MODEL = "# Model-labelled by gpu-cmsearch. The other pairs of these proteins are dissimilar."
_HEADER = "query\ttarget\trelation\tsource\tscore"  # By which such a table is known.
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

    if by_model := any(column_key(line) == column_key(_HEADER) for line in peek(path)):
        logger.info("The relations in %s are model-labelled.", path)
    pairs = []
    for line, cells in read_table(path, _COLUMNS, is_data=is_data):
        if not is_data(cells):
            raise InputError(
                f"{path}, line {line}: {brief(cells[2])!r} is not similar, dissimilar or unknown."
            )
        pairs.append((cells[0], cells[1], _WORDS[column_key(cells[2])]))
    return PairRelations(pairs, Relation.DISSIMILAR if by_model else unlisted, by_model)


def relation_lines(blocks: "Iterable[LabelledPairs]") -> Iterator[str]:
    """Yield the labeller's table as text."""
    yield f"{_BY_MODEL}\n{_HEADER}\n"
    sources = "superfamily", "model"
    words = [relation.name.lower() for relation in Relation]
    for block in blocks:
        columns = (column.tolist() for column in (block.relation, block.score, block.by_model))
        rows = zip(all_quoted(block.first), all_quoted(block.second), *columns, strict=True)
        yield "".join(
            f"{a}\t{b}\tsimilar\tself\t\n"
            if a == b
            else f"{a}\t{b}\t{words[relation]}\t{sources[model]}\t{score:.2f}\n"
            for a, b, relation, score, model in rows
        )
