"""Random programs for a back end, and their meaning in plain NumPy."""

import numpy as np
from scipy.sparse import csr_array

from gpu_cmsearch.runtime.arrays import primitives
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.solvers.program import Product, Program


def random_sparse(rng, rows, columns):
    """Rows from empty to full, with unsorted columns and absolute sums of about 1."""
    lengths = np.minimum(rng.pareto(0.7, rows) * 3, columns).astype(int)
    lengths[rng.integers(rows)] = columns
    indices = np.concatenate([rng.choice(columns, size, replace=False) for size in lengths])
    data = rng.uniform(-1, 2, len(indices)) / np.repeat(lengths, lengths)
    indptr = np.append(0, np.cumsum(lengths))
    return csr_array((data, indices.astype(np.int32), indptr.astype(np.int32)), (rows, columns))


def random_program(rng, n, m, panels=5):
    """Steps on `panels` panels of n rows, a crossing, and steps on as many of m rows."""
    shapes = [(n, n), (m, m), (m, n)]
    matrices = (*(random_sparse(rng, *shape) for shape in shapes), csr_array((m, m)))
    cleared = tuple(p for p in range(1, 2 * panels) if rng.random() < 0.5)
    written = {0, *cleared}
    steps = []

    def terms(choices):
        chosen = rng.permutation(sorted(choices))[: rng.integers(len(choices) + 1)]
        return tuple((int(p), rng.uniform(-1, 1) / len(chosen) ** 0.5) for p in chosen)

    def advance(source, side, matrix):
        out = int(rng.choice([p for p in side if p != source]))
        ready = written & set(side)
        add, spread = terms(ready), terms(ready - {source, out})
        if matrix is None or matrix == 3:
            add += ((source, 0.5),)
        steps.append(Product(out, matrix, source, rng.uniform(1, 2), add, spread))
        written.add(out)
        return out

    last = 0
    for matrix in (0, 0, None, 0):
        last = advance(last, range(panels), matrix)
    for matrix in (2, 1, 3, 1, None, 1):
        last = advance(last, range(panels, 2 * panels), matrix)
    start_rows, result_rows = (rng.permutation(size).astype(np.int32) for size in (n, m))
    heights = (n,) * panels + (m,) * panels
    return Program(matrices, heights, cleared, tuple(steps), last, start_rows, result_rows)


def interpret(program, starts):
    """Return the (rows, m) solution in float64."""
    rows = starts.shape[0]
    panels = {p: np.zeros((program.heights[p], rows)) for p in (0, *program.cleared)}
    panels[0][program.start_rows] = starts.toarray().T
    for step in program.steps:
        out = np.zeros((program.heights[step.out], rows))
        if step.matrix is not None:
            out += step.scale * (program.matrices[step.matrix] @ panels[step.source])
        panels[step.out] = out + sum(weight * panels[p] for p, weight in step.add)
        for p, weight in step.spread:
            panels[p] += weight * panels[step.out]
    return panels[program.result][program.result_rows].T


def solver_primitives(backend):
    return primitives("gpu_cmsearch.solvers", get_backend(backend).xp)
