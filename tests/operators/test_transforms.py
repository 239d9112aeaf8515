"""Laws that every structured operator obeys, and each transform against its definition."""

import numpy as np
import pytest
import pywt
from oracle import assert_close
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import fitproof as fp
from fitproof.operators.convert import as_matrix
from fitproof.operators.design import Design
from fitproof.operators.image_gradient import Gradient
from fitproof.operators.kronecker import Kronecker
from fitproof.operators.stacked import Padded, Stacked
from fitproof.operators.wavelet import Wavelet

A, B = (np.random.default_rng(0).normal(size=shape) for shape in ((5, 3), (4, 6)))
OPERATORS = {
    **{f"difference {k}": lambda k=k: fp.Difference(k).matrix((9,)) for k in (1, 2, 3, 4)},
    "image difference": lambda: fp.Difference(2).matrix((5, 2, 3)),
    "gradient": lambda: Gradient((4, 5, 3)),
    "padded": lambda: Padded(as_matrix(A), 2),
    "stacked": lambda: Stacked([Design.of(as_matrix(A), True), Design.of(as_matrix(B.T))]),
    "implicit": lambda: as_matrix(aslinearoperator(A)),
    "small wavelet": lambda: Wavelet("db2").matrix((21,)),
    "large wavelet": lambda: Wavelet("sym4").matrix((17, 19, 2)),
    "small kronecker": lambda: Kronecker(A, sparse.csr_array(B)).matrix,
    "implicit kronecker": lambda: Kronecker(aslinearoperator(A), B).matrix,
}


@pytest.mark.parametrize("name", OPERATORS)
def test_adjoint_batches_and_entries_agree(name):
    M, rng = OPERATORS[name](), np.random.default_rng(1)
    w, u = rng.normal(size=(3, M.shape[1])), rng.normal(size=(3, M.shape[0]))
    assert_close(u @ M.apply(w).T, M.adjoint(u) @ w.T, 1e-13)
    assert_close(M.apply(w[1]), M.dense() @ w[1], 1e-13)
    assert_close(M.adjoint(u[1]), u[1] @ M.dense(), 1e-13)
    if M.is_explicit:
        assert_close(M.squared_norms(u[0] ** 2), u[0] ** 2 @ M.dense() ** 2, 1e-13)
        assert_close(M.absolute_apply(w[0] ** 2), np.abs(M.dense()) @ w[0] ** 2, 1e-13)


@pytest.mark.parametrize("shape", [(1,), (2,), (7,), (1001,), (1, 9), (31, 18), (13, 27, 3)])
@pytest.mark.parametrize("name", ["haar", "db4", "sym5", "sym20", "coif3"])
def test_a_wavelet_is_orthonormal_at_any_size(name, shape):
    T, w = Wavelet(name).matrix(shape), np.random.default_rng(0).normal(size=shape).ravel()
    assert T.shape == (w.size, w.size)
    assert_close(T.adjoint(T.apply(w)), w, 1e-14)


@pytest.mark.parametrize("name", ["haar", "db3", "sym4"])
def test_a_wavelet_is_pywavelets_on_each_channel(name):
    image = np.random.default_rng(0).normal(size=(32, 64, 2))
    found = Wavelet(name).matrix(image.shape).apply(image.ravel()).reshape(image.shape)
    expected = pywt.coeffs_to_array(pywt.wavedec2(image[..., 1], name, "periodization"))[0]
    assert_close(found[..., 1], expected, 1e-10)


def test_a_constant_has_only_coarse_coefficients():
    wavelet, shape = Wavelet("db2", levels=2), (8, 12, 3)
    coefficients = wavelet.matrix(shape).apply(np.ones(288))
    assert_close(coefficients, 4 * (1 - wavelet.details(shape)), 1e-13)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["db99"], "no discrete wavelet 'db99'"),
        (["morl"], "no discrete wavelet"),
        (["bior2.2"], "not orthogonal"),
        (["dmey"], "not orthogonal"),
        ([4], "must be text"),
        (["haar", 0], "levels"),
    ],
)
def test_bad_wavelets_are_refused(arguments, message):
    with pytest.raises(fp.InputError, match=message):
        Wavelet(*arguments)


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array, aslinearoperator])
def test_kronecker_is_numpys(wrap):
    assert_close(Kronecker(wrap(A), wrap(B)).matrix.dense(), np.kron(A, B), 1e-14)


def test_a_large_kronecker_is_never_formed():
    rng = np.random.default_rng(0)
    left, right, W = (rng.normal(size=shape) for shape in ((300, 200), (400, 250), (200, 250)))
    M = Kronecker(left, right).matrix
    assert not M.is_explicit
    assert_close(M.apply(W.ravel()), (left @ W @ right.T).ravel(), 1e-13)


def test_a_kronecker_of_bands_goes_by_blocks():
    rng = np.random.default_rng(0)
    left, right = (np.triu(np.tril(rng.normal(size=s), 9), -9) for s in ((110, 70), (100, 200)))
    M = Kronecker(sparse.csr_array(left), sparse.csr_array(right)).matrix
    W, U = rng.normal(size=(70, 200)), rng.normal(size=(110, 100))
    assert not M.is_explicit
    assert_close(M.apply(W.ravel()), (left @ W @ right.T).ravel(), 1e-13)
    assert_close(M.adjoint(U.ravel()), (left.T @ U @ right).ravel(), 1e-13)


def test_kronecker_as_a_transform_is_the_formed_matrix():
    loss = fp.SquaredError(None, np.random.default_rng(0).normal(size=(3, 6)))
    found, expected = (
        fp.minimize(loss + 0.1 * fp.L1(transform=T), tol=1e-8)
        for T in (Kronecker(A, B), np.kron(A, B))
    )
    assert found.x.shape == (3, 6)
    assert_close(found.x, expected.x)
