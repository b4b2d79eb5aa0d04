"""Ranked hits as Arrow's record batches. docs/reference.md gives the columns."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpu_cmsearch.io.results.catalogue import Catalogue
from gpu_cmsearch.io.results.columns import numbers, picked
from gpu_cmsearch.search.alignments import HitAlignments
from gpu_cmsearch.search.ranked import Ranked


class _Rows:
    """Some hits in order of query, with an empty row put in for each query that has none."""

    def __init__(self, hits: Ranked, shown: NDArray | slice) -> None:
        self._shown, query = shown, hits.owners[hits.region[shown]]
        empty = np.flatnonzero(np.bincount(query, minlength=len(hits.ids)) == 0)
        self._at = np.searchsorted(query, empty)
        self.query = np.insert(query, self._at, empty)

    def all(self, values: NDArray, absent: float) -> NDArray:
        return np.insert(values[self._shown], self._at, absent)

    def numbers(self, values: NDArray, absent: float) -> pa.Array:
        values = self.all(values, absent)
        return numbers(values, values != absent)

    def texts(self, items: list[str], places: NDArray) -> pa.Array:
        return picked(items, self.all(places, -1))

    def ranges(self, side: str, ranges: NDArray) -> dict[str, pa.Array]:
        ends = {f"{side}_start": ranges[:, 0], f"{side}_end": ranges[:, 1]}
        return {name: self.numbers(residues, 0) for name, residues in ends.items()}


def hit_table(hits: Ranked, proteins: Catalogue) -> pa.RecordBatch:
    """List the hits. A query with none gets one row, of rank 0 and otherwise empty."""
    rows = _Rows(hits, slice(None))
    columns = {
        "query": picked(hits.ids, rows.query),
        "target": rows.texts(proteins.ids, hits.target),
        "rank": numbers(rows.all(hits.rank, 0)),
        "score": rows.numbers(hits.score, -np.inf),
        "evalue": rows.numbers(hits.evalue, np.inf),
        "direct_evalue": rows.numbers(hits.direct_evalue, np.inf),
        "via": rows.texts(proteins.ids, hits.via),
    }
    if hits.tmscores is not None:
        columns["qtmscore"], columns["ttmscore"] = (
            rows.numbers(side.round(4), -1) for side in hits.tmscores.T
        )
    columns |= rows.ranges("query", hits.bounds[hits.region])
    columns |= rows.ranges("target", hits.ranges[:, 2:])
    columns["label"] = rows.texts(proteins.labels, proteins.label_holders(hits))
    columns["description"] = rows.texts(proteins.descriptions, hits.target)
    columns["copies"] = rows.numbers(hits.copies, 0)
    return _batch(columns)


def domain_table(hits: Ranked, proteins: Catalogue) -> pa.RecordBatch:
    """List each region that has a hit, along its query. A query with none gets a domain 0."""
    best, bounds = hits.best(), hits.bounds[hits.region]
    owners, rows = hits.owners[hits.region[best]], _Rows(hits, best)
    number = np.zeros(len(hits.region), np.int32)
    number[best] = np.arange(len(best)) - np.searchsorted(owners, owners) + 1
    namers = proteins.namers(hits)[hits.region]
    return _batch(
        {
            "query": picked(hits.ids, rows.query),
            "domain": numbers(rows.all(number, 0)),
            **rows.ranges("query", bounds),
            "superfamily": rows.texts(proteins.superfamilies, namers),
            "name": rows.texts(proteins.names, namers),
            "evalue": rows.numbers(hits.evalue, np.inf),
            "target": rows.texts(proteins.ids, hits.target),
            **rows.ranges("target", hits.ranges[:, 2:]),
            "label": rows.texts(proteins.labels, proteins.label_holders(hits)),
            "description": rows.texts(proteins.descriptions, hits.target),
            "copies": rows.numbers(hits.copies, 0),
        }
    )


def blast_table(hits: Ranked, proteins: Catalogue, aligned: HitAlignments) -> pa.RecordBatch:
    """List the aligned hits as BLAST's `-outfmt 6` does: each once, and a target's together."""
    query, rows = hits.owners[hits.region], np.flatnonzero(aligned.lengths)
    rows = rows[np.lexsort((-hits.score[rows], query[rows]))]
    pairs = query[rows].astype(np.int64) << 32 | hits.target[rows]
    _, best, pair = np.unique(pairs, return_index=True, return_inverse=True)
    spans = aligned.ranges[rows].astype(np.int64)
    keys = np.stack([spans[:, 0] << 32 | spans[:, 1], spans[:, 2] << 32 | spans[:, 3], pair])
    order = np.lexsort(keys)
    distinct = np.sort(order[np.diff(keys[:, order], prepend=-1).any(axis=0)])
    rows = rows[distinct[np.argsort(best[pair[distinct]], kind="stable")]]
    ends = zip(("qstart", "qend", "sstart", "send"), aligned.ranges.T, strict=True)
    return _batch(
        {
            "qseqid": picked(hits.ids, query),
            "sseqid": picked(proteins.ids, hits.target),
            "pident": numbers(
                (100 * aligned.identical / aligned.lengths.clip(1)).round(3).astype("f4")
            ),
            "length": numbers(aligned.lengths.astype(np.int32)),
            "mismatch": numbers(aligned.paired - aligned.identical),
            "gapopen": numbers(aligned.gaps),
            **{name: numbers(residues) for name, residues in ends},
            "evalue": numbers(hits.evalue),
            "bitscore": numbers(aligned.bits.round(1).astype(np.float32)),
        }
    ).take(numbers(rows))


def _batch(columns: dict[str, pa.Array]) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
