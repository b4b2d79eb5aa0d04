"""Small simulated databases, as `Hits` and as files."""

import numpy as np

from gpu_cmsearch.benchmark.simulation import simulate
from gpu_cmsearch.core.hits import Hits


def rows(hits):
    return [
        (hits.ids[q], hits.ids[t], v)
        for q, t, v in zip(hits.query, hits.target, hits.value.tolist(), strict=True)
    ]


def write_table(path, column, table):
    path.write_text(
        f"query\ttarget\t{column}\n" + "".join(f"{q}\t{t}\t{v!r}\n" for q, t, v in table)
    )
    return path


class World:
    """A universe whose first `known` proteins are the database, and whose others are queries."""

    def __init__(self, size=600, known=500, seed=0):
        universe = simulate(size, seed)
        self.ids, self.labels = universe.ids, dict(zip(universe.ids, universe.labels, strict=True))
        inside = set(self.ids[:known])
        sequence, structure = rows(universe.sequence_hits), rows(universe.structure_hits)
        self.sequence = [row for row in sequence if inside.issuperset(row[:2])]
        self.structure = [row for row in structure if inside.issuperset(row[:2])]
        self.asked = [row for row in sequence if row[0] not in inside and row[1] in inside]
        self.among = [row for row in sequence if inside.isdisjoint(row[:2])]

    def inputs(self):
        return {
            "sequence_hits": evalues(self.sequence),
            "structure_hits": tm_scores(self.structure),
        }

    def write(self, folder):
        """Return the files of sequence hits, structure hits and queries."""
        return (
            write_table(folder / "sequence.tsv", "evalue", self.sequence),
            write_table(folder / "structure.tsv", "tmscore", self.structure),
            write_table(folder / "queries.tsv", "evalue", self.asked),
        )

    def same_fold(self, table):
        """Tell for each hit of a search whether it has the query's fold."""
        ends = zip(table["query"].to_pylist(), table["target"].to_pylist(), strict=True)
        return np.array(
            [self.labels[q].split(".")[1] == self.labels[t].split(".")[1] for q, t in ends]
        )


def evalues(table):
    return Hits.from_rows("evalue", table)


def tm_scores(table):
    return Hits.from_rows("tmscore", table)


def hits_only(table):
    """Drop the rows that report a query with no hit."""
    return table.filter(table["target"].is_valid())
