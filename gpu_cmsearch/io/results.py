"""Ranked hits as Arrow tables and as tab-separated text."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.io.quoting import SUSPECT_STARTS, quoted
from gpu_cmsearch.runtime.threads import one_behind
from gpu_cmsearch.search.searcher import Ranked

SCHEMA = pa.schema(
    {
        "query": pa.string(),
        "target": pa.string(),
        "rank": pa.int32(),
        "score": pa.float32(),
        "evalue": pa.float64(),
        "direct_evalue": pa.float64(),
        "via": pa.string(),
    }
)
_TMSCORES = [pa.field(name, pa.float32()) for name in ("qtmscore", "ttmscore")]


def strings(items: Sequence[str]) -> pa.Array:
    """Return text as an Arrow array. `pa.array` would import pandas, which takes long."""
    encoded = [item.encode() for item in items]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(items), buffers)


def to_batch(hits: Ranked, proteins: pa.Array, scores: Pairs | None = None) -> pa.RecordBatch:
    """Name the hits. A query with none gets one row, of rank 0 and otherwise empty.

    Args:
        scores: The structure hits of all queries, if they are structures. They add two columns.
    """
    query = hits.query - np.int32(hits.first)
    empty = np.flatnonzero(np.bincount(query, minlength=len(hits.ids)) == 0)
    at = np.searchsorted(query, empty)

    def column(values: NDArray, absent: float) -> pa.Array:
        values = np.insert(values, at, absent)
        return _numbers(values, values != absent)

    arrays = [
        strings(hits.ids).take(_numbers(np.insert(query, at, empty))),
        proteins.take(column(hits.target, -1)),
        _numbers(np.insert(hits.rank, at, 0)),
        column(hits.score, -np.inf),
        column(hits.evalue, np.inf),
        column(hits.direct_evalue, np.inf),
        proteins.take(column(hits.via, -1)),
    ]
    if scores is None:
        return pa.RecordBatch.from_arrays(arrays, schema=SCHEMA)
    arrays += [column(side.round(4), -1) for side in _tmscores(hits, scores).T]
    return pa.RecordBatch.from_arrays(arrays, schema=pa.schema([*SCHEMA, *_TMSCORES]))


def _tmscores(hits: Ranked, scores: Pairs) -> NDArray[np.float32]:
    """Return each hit's two TM-scores, or -1 if it is no structure hit."""
    own = scores.block(hits.first, hits.first + len(hits.ids))
    assert own.tmscores is not None
    known = own.query.astype(np.int64) << 32 | own.target
    wanted = (hits.query - hits.first).astype(np.int64) << 32 | hits.target
    rows = np.where(np.isin(wanted, known), np.searchsorted(known, wanted), -1)
    return np.append(own.tmscores[:, :2], np.full((1, 2), -1, np.float32), axis=0)[rows]


def to_lines(batches: Iterable[pa.RecordBatch]) -> Iterator[bytes | memoryview]:
    """Yield the header and then each batch's text, which is made while the next is searched."""
    batches = iter(batches)
    first = list(islice(batches, 1))
    yield ("\t".join((first[0].schema if first else SCHEMA).names) + "\n").encode()
    yield from one_behind(to_text, chain(first, batches))


def to_text(batch: pa.RecordBatch) -> memoryview:
    """Return the rows as lines. E-values have three digits, and a missing value is empty.

    Text is written as `quoting.quoted` says.
    """
    cells = [_cells(array) for array in batch.columns]
    tab, line_end, nothing = strings(["\t", "\n", ""])
    cells[-1] = pc.binary_join_element_wise(cells[-1], nothing, line_end, null_handling="replace")
    _, offsets, text = pc.binary_join_element_wise(*cells, tab, null_handling="replace").buffers()
    return memoryview(text)[: np.frombuffer(offsets, np.int32)[len(batch)]]


def _cells(array: pa.Array) -> pa.Array:
    if array.type == pa.float64():
        return _three_digits(array)
    if array.type != pa.string() or not _may_need_quoting(array):
        return array.cast(pa.string())
    encoded = array.dictionary_encode()
    return strings([quoted(text) for text in encoded.dictionary.to_pylist()]).take(encoded.indices)


def _may_need_quoting(array: pa.Array) -> bool:
    _, offsets, buffer = array.buffers()
    data = buffer.to_pybytes() if buffer is not None else b""
    if b'"' in data:
        return True
    if not any(character in data for character in SUSPECT_STARTS):
        return False
    starts = np.frombuffer(offsets, np.int32)[array.offset :][: len(array)]
    firsts = np.frombuffer(data, np.uint8).take(starts, mode="clip").tobytes()
    return any(character in firsts for character in SUSPECT_STARTS)


def _numbers(values: NDArray, valid: NDArray | None = None) -> pa.Array:
    bits = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [bits, pa.py_buffer(values)])


def _three_digits(array: pa.Array) -> pa.Array:
    """Format only the distinct roundings, of which there are few."""
    values = np.frombuffer(array.buffers()[1], np.float64)[array.offset :][: len(array)]
    present = np.isfinite(values)
    values = np.where(present, values, 1.0)
    exponents = np.floor(np.log10(values))
    codes = exponents * 1024 + np.rint(values * 10 ** (2 - exponents))
    encoded = _numbers(codes.astype(np.int32), present).dictionary_encode()
    parts = (divmod(code, 1024) for code in encoded.dictionary.to_pylist())
    texts = [f"{float(f'{digits}e{exponent - 2}'):.3g}" for exponent, digits in parts]
    return strings(texts).take(encoded.indices)
