"""A sparse matrix on the device, with its rows dealt out to the slots of the step kernel."""

import cupy
import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.runtime.cuda.copies import upload

SLOTS = 32  # In a block, as in kernels/propagate.cu.
SLOT_ENTRIES = 64  # Longer rows are split. On an H100, 32 is 4% slower and 128 no faster.
READ_AHEAD = 8  # Entries that the kernel may read past the last.


class DeviceMatrix:
    """CSR columns and weights, and the slots that stand in for the row pointers.

    Attributes:
        blocks: Blocks of `SLOTS` slots.
        split_blocks: How many blocks, from the first, hold parts of split rows.
    """

    def __init__(self, matrix: csr_array, dtype: np.dtype) -> None:
        slots, self.split_blocks = deal_rows(matrix.indptr)
        self.blocks = len(slots) // SLOTS
        self.slots = upload(slots, np.int32)
        self.columns = upload_list(matrix.indices, np.int32)
        self.weights = upload_list(matrix.data, dtype)


def upload_list(values: NDArray | list, dtype: DTypeLike) -> cupy.ndarray:
    """Return a device copy of rows or weights, with the padding that the step kernel needs."""
    padded = np.zeros(len(values) + READ_AHEAD, dtype)
    padded[: len(values)] = values
    return upload(padded, dtype)


def deal_rows(indptr: NDArray) -> tuple[NDArray[np.int32], int]:
    """Return (row, begin, end, parts) for each slot, and how many blocks hold split rows.

    A row is cut into a power of two of equal parts, by its length alone, so that its sum has a
    fixed order. Rows of more parts come first: they start early, and none straddles two blocks.
    Otherwise rows keep their order, so that those of a block share neighbours in its L1 cache.
    """
    begins, lengths = indptr[:-1], np.diff(indptr).astype(np.int64)
    doublings = np.searchsorted(SLOT_ENTRIES << np.arange(SLOTS.bit_length() - 1), lengths)
    order = np.argsort(-doublings.astype(np.int8), kind="stable")
    counts = 1 << doublings[order]
    row, parts = np.repeat(order, counts), np.repeat(counts, counts)
    part = np.arange(len(row)) % parts
    begin, length = begins[row], lengths[row]

    slots = np.zeros((-(-len(row) // SLOTS) * SLOTS, 4), np.int32)
    used = slots[: len(row)]
    used[:, 0] = row
    used[:, 1] = begin + length * part // parts
    used[:, 2] = begin + length * (part + 1) // parts
    used[:, 3] = parts * (part == 0)
    return slots, -(-int(np.count_nonzero(parts > 1)) // SLOTS)
