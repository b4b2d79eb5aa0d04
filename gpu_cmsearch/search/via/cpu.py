"""`Tracer`'s primitive on the CPU."""

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.runtime.jit import kernel


def trace(
    seeds: csr_array, sequence: csr_array, links: csr_array, structure: csr_array, columns: NDArray
) -> NDArray[np.int32]:
    # Only a query's candidates can take a path: all other structures stay at infinity.
    size, out = structure.shape[0] + 1, np.empty(columns.shape, np.int32)
    scratch = np.full(size, np.inf), np.empty(size, np.int32)
    _trace(*map(_arrays, (seeds, sequence, links, structure)), columns, scratch, out)
    return out


def _arrays(matrix: csr_array) -> tuple[NDArray, NDArray, NDArray]:
    return np.asarray(matrix.indptr, np.int32), np.asarray(matrix.indices, np.int32), matrix.data


@njit(inline="always")
def _offer(
    matrix: tuple, row: int, strength: float, seed: int, best: NDArray, origin: NDArray
) -> None:
    starts, columns, values = matrix
    for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
        column = np.uint32(columns[at])
        if strength * values[at] > best[column]:
            best[column], origin[column] = strength * values[at], seed


@kernel
def _trace(
    seeds: tuple,
    sequence: tuple,
    links: tuple,
    structure: tuple,
    columns: NDArray,
    scratch: tuple,
    out: NDArray,
) -> None:
    best, origin = scratch
    for query in range(len(columns)):
        strongest, most = -1, 0.0
        for column in columns[query]:
            best[column] = 0.0
        for at in range(seeds[0][query], seeds[0][query + 1]):
            seed, strength = seeds[1][at], seeds[2][at]
            if strength > most:
                strongest, most = seed, strength
            _offer(links, seed, strength, seed, best, origin)
            for edge in range(sequence[0][seed], sequence[0][seed + 1]):
                _offer(
                    links,
                    sequence[1][edge],
                    strength * sequence[2][edge],
                    seed,
                    best,
                    origin,
                )
        if seeds[0][query + 1] - seeds[0][query] > 1:
            for column in columns[query]:
                if column >= 0 and best[column] > 0:
                    _offer(structure, column, best[column], origin[column], best, origin)
        for place, column in enumerate(columns[query]):
            out[query, place] = origin[column] if 0 < best[column] < np.inf else strongest
            best[column] = np.inf
