"""Arrow's record batches as tab-separated text."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_cmsearch.io.quoting import SUSPECT_STARTS, quoted
from gpu_cmsearch.io.results.columns import numbers, strings
from gpu_cmsearch.runtime.threads import behind


def to_lines(
    batches: Iterable[pa.RecordBatch], header: bool = True
) -> Iterator[bytes | memoryview]:
    """Yield any header and then each batch's text, which is made while the next is searched."""
    first = next(batches := iter(batches))
    if header:
        yield ("\t".join(first.schema.names) + "\n").encode()
    yield from behind(to_text, filter(len, chain([first], batches)))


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


def _three_digits(array: pa.Array) -> pa.Array:
    """Format only the distinct roundings, of which there are few."""
    values = np.frombuffer(array.buffers()[1], np.float64)[array.offset :][: len(array)]
    present = np.isfinite(values)
    values = np.where(present, values, 1.0)
    exponents = np.floor(np.log10(values))
    codes = exponents * 1024 + np.rint(values * 10 ** (2 - exponents))
    encoded = numbers(codes.astype(np.int32), present).dictionary_encode()
    parts = (divmod(code, 1024) for code in encoded.dictionary.to_pylist())
    texts = [f"{float(f'{digits}e{exponent - 2}'):.3g}" for exponent, digits in parts]
    return strings(texts).take(encoded.indices)
