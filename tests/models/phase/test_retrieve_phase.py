"""Planted signals are found, optima match other solvers', and failure is called failure."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import least_squares
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import fitproof as fp
from fitproof.display.language import language

METHODS = ["amplitude", "intensity", "lift"]
KINDS = [(float, float), (complex, complex), (complex, float)]


def planted(rows, size, seed=0, noise=0.0, kinds=(complex, complex)):
    random = np.random.default_rng(seed)
    A, x = (
        random.normal(size=(*shape, 2)) @ [1, 1j if kind is complex else 0]
        for shape, kind in zip([(rows, size), (size,)], kinds, strict=True)
    )
    return A, x, abs(abs(A @ x) + noise * random.normal(size=rows))


def assert_found(result, x, within=1e-9):
    assert result.recovered
    assert fp.phase_distance(result.x, x) < within


@pytest.mark.parametrize("seed", range(20))
def test_64_complex_entries_from_256_magnitudes(seed):
    A, x, b = planted(256, 64, seed)
    assert_found(fp.retrieve_phase(A, b), x)


def test_an_image_from_six_masks():
    image = np.random.default_rng(0).random((128, 128))
    A = fp.Fourier(image.shape, 6)
    assert np.allclose(fp.retrieve_phase(A, A.magnitudes(image)).x, image)


def test_one_bright_point_is_located():
    image = np.zeros((12, 12))
    image[3, 7] = 1
    A = fp.Fourier(image.shape, 6)
    assert_found(fp.retrieve_phase(A, abs(A @ image)), image, 1e-6)


@pytest.mark.parametrize("kinds", KINDS)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("unit", [1e-40, 1, 1e40])
def test_every_method_in_any_units(method, kinds, unit):
    A, x, b = planted(50, 8, kinds=kinds)
    columns = np.logspace(-8, 8, 8)
    A = A * columns
    A.flags.writeable = False
    result = fp.retrieve_phase(A, unit * b, method, real=kinds[1] is float)
    assert (result.x.dtype, result.solution.status) == (kinds[1], "optimal")
    assert fp.phase_distance(result.x * columns, unit * x) < 1e-9


@pytest.mark.parametrize("method", METHODS)
def test_rows_of_very_different_sizes(method):
    A, x, b = planted(80, 16)
    rows = np.logspace(-12, 12, 80)
    assert_found(fp.retrieve_phase(rows[:, None] * A, rows * b, method), x)


@pytest.mark.filterwarnings("ignore:Phase retrieval stopped short")
@pytest.mark.parametrize("seed", range(4))
def test_errors_in_huge_rows_do_not_replace_the_signal(seed):
    A, x, b = planted(80, 16, seed, noise=1e-3)
    rows = np.logspace(-12, 12, 80)
    assert_found(fp.retrieve_phase(rows[:, None] * A, rows * b), x, 3e-3)


def test_small_rows_that_hold_only_noise_do_not_mislead():
    A, x, _ = planted(160, 8)
    A[80:] *= 1e-5
    b = abs(abs(A @ x) + 0.01 * np.random.default_rng(1).normal(size=160))
    assert_found(fp.retrieve_phase(A, b, noise=0.01), x, 0.01)


@pytest.mark.parametrize("form", [np.float32, np.int8, sparse.coo_array, aslinearoperator])
def test_every_form_of_a_matrix(form):
    A, x, _ = planted(40, 6, kinds=(float, float))
    A = np.rint(3 * A)
    assert_found(fp.retrieve_phase(form(A), abs(A @ x).astype(np.float32)), x, 1e-6)


def test_large_operators_and_sparse_matrices_are_not_written_out():
    random = np.random.default_rng(0)
    x = random.normal(size=800)
    matrix = sparse.random_array((4000, 800), density=0.02, rng=random, format="csr")
    matrix.data -= 0.5
    for A in (matrix, 1e9 * fp.Fourier(800, 5)):
        assert_found(fp.retrieve_phase(A, abs(A @ x)), x)
    for adjoint in (None, lambda y: 2 * matrix.T @ y):
        with pytest.raises(fp.InputError, match="rmatvec"):
            fp.retrieve_phase(LinearOperator(matrix.shape, matrix.dot, adjoint), abs(matrix @ x))


@pytest.mark.parametrize("method", METHODS)
def test_the_smallest_problems(method):
    assert fp.retrieve_phase([[2]], [6], method).x == pytest.approx([3])
    assert fp.retrieve_phase([[2j]], [6], method).x == pytest.approx([3])
    assert_found(fp.retrieve_phase(planted(20, 3)[0], np.zeros(20), method), np.zeros(3))


@pytest.mark.parametrize("power", [1, 2])
def test_noisy_optima_match_scipy(power):
    A, x, b = planted(80, 8, noise=0.2)
    result = fp.retrieve_phase(A, b, METHODS[power - 1])
    other = least_squares(
        lambda v: abs(A @ v.view(complex)) ** power - b**power, x.view(float), ftol=1e-14
    )
    assert result.solution.status == "local"
    assert result.solution.objective == pytest.approx(other.cost, rel=1e-8)
    assert_found(result, other.x.view(complex), 1e-5)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("kinds", KINDS)
@pytest.mark.parametrize("penalty", [None, 0, 30, 1e6])
def test_the_lift_matches_cvxpy(kinds, penalty):
    A, _, b = planted(30, 4, noise=0.05, kinds=kinds)
    real = kinds[1] is float
    result = fp.retrieve_phase(A, b, "lift", real=real, penalty=penalty)
    lifted, proof = result.lifted, result.solution.certificate
    X = cp.Variable((4, 4), symmetric=real, hermitian=not real)
    seen, trace = cp.diag(A @ X @ A.conj().T), cp.trace(X)
    seen, trace = (cp.real(each) if each.is_complex() else each for each in (seen, trace))
    objective = cp.sum_squares(seen - b**2) / 2 + lifted.penalty * trace
    best = cp.Problem(cp.Minimize(objective), [X >> 0]).solve(cp.CLARABEL)
    assert result.solution.status == "optimal"
    assert proof.lower_bound <= best * (1 + 1e-7)
    assert proof.objective == pytest.approx(best, rel=1e-6)
    assert np.allclose(lifted.matrix, X.value, atol=1e-3)
    values, vectors = np.linalg.eigh(lifted.matrix)
    assert fp.phase_distance(lifted.leading, values[-1] ** 0.5 * vectors[:, -1]) < 1e-8
    assert lifted.rank_one_share == pytest.approx(values[-1] / values.sum())


@pytest.mark.parametrize("penalty", [None, 0])
@pytest.mark.parametrize("noise", [1e-12, 1e-10, 1e-8, 1e-5, 0.1])
def test_the_lift_is_proved_at_every_level_of_noise(noise, penalty):
    A, x, b = planted(80, 12, noise=noise)
    result = fp.retrieve_phase(A, b, "lift", penalty=penalty)
    assert result.solution.status == "optimal"
    assert_found(result, x, noise)


def failure(*arguments, **options):
    with pytest.warns(fp.StoppedWarning, match="not recovered"):
        result = fp.retrieve_phase(*arguments, **options)
    assert (result.recovered, result.solution.status) == (False, "stopped")
    return result.outcome.name


@pytest.mark.parametrize("method", METHODS)
def test_magnitudes_of_no_signal_are_a_failure(method):
    A, _, b = planted(48, 8)
    assert failure(A, b[::-1], method, restarts=4) == "CHANCE"


def test_the_stated_noise_is_held_to():
    A, x, b = planted(128, 16, noise=0.2)
    assert_found(fp.retrieve_phase(A, b, noise=0.2, restarts=1), x, 0.05)
    assert failure(A, b, noise=0.1) == "ABOVE_NOISE"
    assert failure(A, b, restarts=0) == "UNCONFIRMED"
    assert failure(A, b[::-1], noise=100, restarts=2) == "CHANCE"


def test_a_complex_signal_is_not_passed_off_as_a_real_one():
    A, _, b = planted(400, 6, kinds=(float, complex))
    assert failure(A, b) == "LARGE_RESIDUAL"


def test_a_stuck_search_never_claims_the_signal():
    claims = []
    for seed in range(12):
        A, x, b = planted(60, 24, seed)
        with warnings.catch_warnings(action="ignore", category=fp.StoppedWarning):
            result = fp.retrieve_phase(A, b, restarts=2)
        assert result.recovered == (fp.phase_distance(result.x, x) < 1e-6)
        claims.append(result.recovered)
    assert not all(claims)


def test_repeated_rows_do_not_count_as_new_ones():
    A, _, b = planted(8, 8)
    assert failure(np.tile(A, (5, 1)), np.tile(b, 5)) == "RIVAL"


def test_twins_are_named():
    image = np.random.default_rng(0).random((8, 8))
    A = fp.Fourier(image.shape, padding=2)
    with pytest.warns(UserWarning, match="flips and shifts"):
        result = fp.retrieve_phase(A, A.magnitudes(image), real=True)
    assert not result.recovered
    assert min(fp.phase_distance(result.x, each) for each in (image, image[::-1, ::-1])) < 1e-8
    A, _, b = planted(60, 5, kinds=(float, complex))
    with pytest.warns(UserWarning, match="conjugate"):
        assert not fp.retrieve_phase(A, b, real=False).recovered


A, _, B = planted(24, 3)


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ((A[:5], B[:5]), {}, "at least 6"),
        ((A[:, [0, 1, 1]], B), {}, "linearly dependent"),
        ((A * [1, 0, 1], B), {}, "Entry 1 of the signal is never measured"),
        ((np.kron(np.eye(2), A), [*B, *B]), {}, "links entries 0 and 3"),
        ((fp.Fourier((4, 6)), B), {}, "shifts and flips"),
        ((fp.Fourier(6, padding=4), B), {}, "one-dimensional"),
        ((fp.Fourier(6, 4), B.reshape(6, 4)), {}, r"shape \(4, 6\)"),
        ((A, -B), {}, "negative"),
        ((A, A @ [1, 1, 1]), {}, "complex numbers"),
        ((A, B[1:]), {}, "23 entries"),
        ((A * np.nan, B), {}, "NaN"),
        ((B, B), {}, "rows and columns"),
        ((A, B, "flow"), {}, "method must"),
        ((A, B), {"penalty": 1}, "needs method"),
        ((A, B), {"noise": -1}, "noise must"),
        ((A, B), {"real": "yes"}, "real must"),
        ((fp.Fourier(300, 4), np.ones(1200), "lift"), {}, "up to 256"),
    ],
)
def test_refusals_name_their_cause(arguments, options, words):
    with pytest.raises(fp.InputError, match=words):
        fp.retrieve_phase(*arguments, **options)


@pytest.mark.parametrize(("shape", "panels"), [((12,), 3), ((3, 4), 6), ((2, 2, 3), 6)])
def test_it_describes_and_draws_itself(shape, panels):
    operator, x = fp.Fourier(shape, 6), planted(1, 12)[1]
    result = fp.retrieve_phase(operator, operator.magnitudes(x), "lift")
    assert np.asarray(result).shape == shape
    assert "Verdict: optimal" in result.summary()
    assert len(result.plot().axes) == panels
    with language("zh"):
        assert "该信号能再现全部幅值" in result.summary()
