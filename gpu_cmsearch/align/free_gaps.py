"""The best alignment through a table of scores when gaps cost nothing."""

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.runtime.jit import fast_math_kernel


@fast_math_kernel
def best_path(table: NDArray) -> NDArray:
    """Return the (2, pairs) alignment with the largest sum of table[i + 1, j + 1], last pair first.

    The table, of float32, is overwritten.
    """
    i, j = table.shape[0] - 1, table.shape[1] - 1
    table[0] = 0
    for k in range(i):
        diagonal, above, row = table[k, :-1], table[k, 1:], table[k + 1, 1:]
        for c in range(j):
            row[c] = max(row[c] + diagonal[c], above[c])
        # Floats that are not negative sort as their bits do, and an integer maximum is quicker.
        table[k + 1, 0] = 0
        bits, largest = row.view(np.int32), np.int32(0)
        for c in range(j):
            largest = max(largest, bits[c])
            bits[c] = largest
    path, count = np.empty((2, min(i, j)), np.int64), 0
    while i and j:
        if table[i, j] == table[i - 1, j]:
            i -= 1
        elif table[i, j] == table[i, j - 1]:
            j -= 1
        else:
            i, j = i - 1, j - 1
            path[0, count], path[1, count] = i, j
            count += 1
    return path[:, :count]
