"""The sparse operations equal their dense definitions, on each back end."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from gpu_cmsearch.runtime import sparse
from gpu_cmsearch.runtime.arrays import to_device, to_host
from gpu_cmsearch.runtime.backends import get_backend


@given(seed=st.integers(0, 2**32), rows=st.integers(0, 5), density=st.sampled_from([0, 0.2, 0.9]))
def test_each_operation_equals_its_dense_definition(backend, seed, rows, density):
    rng, xp = np.random.default_rng(seed), get_backend(backend).xp

    def draw(*shape):
        return rng.integers(1, 5, shape) * (rng.random(shape) < density) / 4

    def check(operation, *arguments, expected):
        found = to_host(operation(*to_device(arguments, xp)))
        np.testing.assert_array_equal(found.toarray() if hasattr(found, "nnz") else found, expected)

    a, b, links = draw(rows, 9), draw(rows, 9), draw(9, 4)
    matrix = csr_array(a)
    check(sparse.row_sums, matrix, expected=a.sum(axis=1))
    check(sparse.some_rows, matrix, slice(rows // 2, 4), expected=a[rows // 2 : 4])
    check(sparse.larger, matrix, csr_array(b), expected=np.maximum(a, b))
    check(sparse.through, matrix, csr_array(links), expected=(a[..., None] * (links > 0)).max(1))
    places = np.argsort(np.argsort(-a, kind="stable"))
    check(sparse.nearest, matrix, 2, 1.0, expected=a * ((places < 2) | (a >= 1)))
    columns = rng.integers(-1, 9, (rows, 6), np.int32)
    check(
        sparse.cells, matrix, columns, expected=np.take_along_axis(a, columns, 1) * (columns >= 0)
    )

    ends, values, expected = (
        rng.integers(3, size=(2, 8 * rows)),
        rng.normal(size=8 * rows),
        0 * links,
    )
    for row, column, value in zip(*ends, values, strict=True):
        expected[row, column] = max(expected[row, column], value)
    check(sparse.from_entries, *ends, values, (9, 4), expected=expected)
