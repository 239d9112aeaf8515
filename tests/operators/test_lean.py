"""Lean matrices against NumPy, on both sides of the size at which SciPy does their work."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse

from fitproof.operators.lean import Lean, above, along_diagonal, beside


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (1, 1), (7, 5), (120, 90)])
@pytest.mark.parametrize("share", [0, 0.4, 1])
def test_each_operation_agrees_with_numpy(shape, share):
    rng = np.random.default_rng(0)
    A, B = rng.normal(size=(2, *shape)) * (rng.random((2, *shape)) < share)
    a, b = Lean.of(A), Lean.of(sparse.csc_array(B))
    u, w = rng.normal(size=shape[0]), rng.normal(size=shape[1])
    rows = np.tile(np.arange(shape[0])[::-2], 2)
    for found, expected in [
        (a + -b, A - B),
        (a @ Lean.of(B.T), A @ B.T),
        (a[rows], A[rows]),
        (a.scaled(u * (u > 0)).without_zeros()[u > -1], (A * np.maximum(u, 0)[:, None])[u > -1]),
        (above([a, b, a]), np.vstack([A, B, A])),
        (beside([a, Lean.zeros(*shape), b]), np.hstack([A, 0 * A, B])),
        (along_diagonal([a, b]), linalg.block_diag(A, B)),
    ]:
        assert_allclose(found.toarray(), expected, atol=1e-12)
        assert_array_equal(found.tocsr().toarray(), found.toarray())
    for found, expected in [
        (a @ w, A @ w),
        (u @ a, u @ A),
        (B.T @ a, B.T @ A),
        (B + a, A + B),
        (a.lengths(w), np.linalg.norm(A * w, axis=1)),
    ]:
        assert_allclose(found, expected, atol=1e-12)


def test_repeated_entries_are_added_up_in_a_copy():
    given = sparse.csr_array(([1.0, 2, 4], [1, 0, 1], [0, 3]), (1, 2))
    assert Lean.of(given).toarray().tolist() == [[2, 5]]
    assert given.data.tolist() == [1, 2, 4]
