"""Reading a large matrix in pieces: by rows, or by columns although it is stored by rows."""

import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

IN_MEMORY_BYTES = 256 << 20
_BLOCK_BYTES = 16 << 20
_LARGEST_CHUNK_BYTES = 32 << 20


def row_spans(matrix: Any, chunk_bytes: int) -> list[slice]:
    """Cut a matrix's rows into spans of about `chunk_bytes`, along an HDF5 dataset's own chunks."""
    rows, columns = matrix.shape
    row_bytes = max(columns, 1) * max(matrix.dtype.itemsize, 4)
    step = max(chunk_bytes // row_bytes, 1)
    stored = (getattr(matrix, "chunks", None) or (1,))[0]
    if isinstance(stored, int):  # A stored chunk is decompressed once for each span that meets it.
        step = min(-(-step // stored) * stored, max(_LARGEST_CHUNK_BYTES // row_bytes, step))
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def column_blocks(matrix: Any, rows: NDArray) -> Iterator[tuple[NDArray, NDArray]]:
    """Yield indices of columns, a few at a time, and `matrix[rows][:, columns].T`.

    `rows` ascend. A large dataset passes through a temporary file of its own size, in tiles, since
    reading it once for each block of columns would take quadratic time.
    """
    columns = matrix.shape[1]
    step = min(max(_BLOCK_BYTES // (4 * max(len(rows), 1)), 1), columns)

    def blocks(source: Any, picked: Any) -> Iterator[tuple[NDArray, NDArray]]:
        for start in range(0, columns, step):
            block = np.ascontiguousarray(source[:, start : start + step][picked].T)
            yield np.arange(start, start + len(block)), block

    if isinstance(matrix, np.ndarray) or matrix.nbytes <= IN_MEMORY_BYTES:
        yield from blocks(matrix[:], rows)
        return
    import h5py

    spans = row_spans(matrix, _BLOCK_BYTES)
    with tempfile.TemporaryFile() as spill, h5py.File(spill, "w") as file:
        tiled = file.create_dataset(
            "tiled", matrix.shape, matrix.dtype, chunks=(spans[0].stop, step)
        )
        for span in spans:
            tiled[span] = matrix[span]
        yield from blocks(tiled, rows)
