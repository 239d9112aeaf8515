"""Total variation on images, against CVXPY models written here."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import ndimage, sparse
from scipy.sparse.linalg import aslinearoperator
from threadpoolctl import threadpool_limits

import fitproof as fp
from fitproof.certificate.judge import judge
from fitproof.program.point import Dual

ANISOTROPIC = fp.L1(transform=fp.Difference(1))


def picture(shape, noise=0.1):
    i, j = np.indices(shape)[:2]
    clean = 0.2 + 0.6 * (np.hypot(i / shape[0] - 0.4, j / shape[1] - 0.5) < 0.3)
    return clean + noise * np.random.default_rng(0).standard_normal(shape)


def variation(x, shape, isotropic=True):
    """Of a flat CVXPY variable."""
    at = np.arange(x.size).reshape(shape[0], shape[1], -1)
    below, right = np.vstack([at[1:], at[-1:]]), np.hstack([at[:, 1:], at[:, -1:]])
    steps = cp.vstack(
        [
            x[other[..., c].ravel()] - x[at[..., c].ravel()]
            for other in (below, right)
            for c in range(at.shape[2])
        ]
    )
    return cp.sum(cp.norm(steps, axis=0) if isotropic else cp.abs(steps))


def brackets(solution, objective, constraints=()):
    least = cp.Problem(cp.Minimize(objective), list(constraints)).solve("CLARABEL")
    assert solution.status == "optimal"
    assert solution.certificate.lower_bound <= least + 1e-7 * abs(least)
    assert solution.objective == pytest.approx(least, rel=1.01e-4)


@pytest.mark.parametrize("bounded", [False, True])
@pytest.mark.parametrize("isotropic", [True, False])
@pytest.mark.parametrize("shape", [(12, 9), (7, 8, 3), (1, 9), (9, 1)])
def test_denoising(shape, isotropic, bounded):
    image = picture(shape)
    objective = fp.SquaredError(None, image) + 0.1 * (fp.TV() if isotropic else ANISOTROPIC)
    solution, x = fp.minimize(objective, [fp.Box(0.3, 0.6)] * bounded), cp.Variable(image.size)
    assert (solution.solver, solution.x.shape) == ("tv_denoise", shape)
    model = cp.sum_squares(x - image.ravel()) / 2 + 0.1 * variation(x, shape, isotropic)
    brackets(solution, model, [x >= 0.3, x <= 0.6] * bounded)
    assert not bounded or solution.x.min() == 0.3


def test_bands_on_threads_give_the_answer_of_one():
    objective = fp.SquaredError(None, picture((200, 10, 2))) + 0.3 * fp.TV()
    with threadpool_limits(1):
        alone = fp.minimize(objective)
    with threadpool_limits(2):
        assert np.array_equal(fp.minimize(objective).x, alone.x)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_denoising_follows_the_units(unit):
    image = picture((10, 10))
    plain, scaled = (
        fp.minimize(fp.SquaredError(None, s * image) + 0.1 * s * fp.TV()) for s in (1.0, unit)
    )
    assert scaled.status == "optimal"
    assert scaled.x / unit == pytest.approx(plain.x, abs=1e-9)


SHAPE = (20, 18)  # More pixels than an operator's Gram matrix is formed for.


def blur():
    units = np.eye(np.prod(SHAPE)).reshape(-1, *SHAPE)
    blurred = ndimage.uniform_filter(units, (1, 3, 3), mode="constant")
    return sparse.csr_array(np.round(blurred.reshape(len(units), -1), 12))


@pytest.mark.parametrize(
    "case",
    ["deblur", "anisotropic", "inpaint", "l1", "poisson", "tv_limit", "error_limit", "equal"],
)
def test_restoration(case):
    image, x, A = picture(SHAPE, 0.03).ravel(), cp.Variable(np.prod(SHAPE)), blur()
    mask = sparse.eye_array(x.size, format="csr")[np.random.default_rng(1).random(x.size) < 0.5]
    y, counts, tv = A @ picture(SHAPE, 0).ravel() + image / 10, np.round(9 * image**2), fp.TV()
    error, fit = fp.SquaredError(aslinearoperator(A), y), cp.sum_squares(A @ x - y) / 2
    same, total = aslinearoperator(sparse.eye_array(x.size)), variation(x, SHAPE)
    ours, theirs = {
        "deblur": ([error + 0.01 * tv], [fit + 0.01 * total]),
        "anisotropic": ([error + 0.01 * ANISOTROPIC], [fit + 0.01 * variation(x, SHAPE, False)]),
        "inpaint": (
            [fp.SquaredError(aslinearoperator(mask), mask @ image) + 0.02 * tv],
            [cp.sum_squares(mask @ (x - image)) / 2 + 0.02 * total],
        ),
        "l1": ([fp.AbsoluteError(same, image) + 0.7 * tv], [cp.norm1(x - image) + 0.7 * total]),
        "poisson": (
            [fp.Poisson(same, counts) + tv],
            [cp.sum(cp.exp(x)) - counts @ x + total],
        ),
        "tv_limit": ([error, [tv <= 15]], [fit, [total <= 15]]),
        "error_limit": ([tv, [error <= 0.2]], [total, [fit <= 0.2]]),
        "equal": (
            [tv, [fp.Equal(aslinearoperator(mask), mask @ image)]],
            [total, [mask @ (x - image) == 0]],
        ),
    }[case]
    solution = fp.minimize(*ours, shape=SHAPE)
    assert solution.solver == "primal_dual"
    brackets(solution, *theirs)


@pytest.mark.parametrize("is_blurred", [False, True])
def test_no_dual_lifts_the_bound_above_the_optimum(is_blurred):
    image, x, random = picture(SHAPE), cp.Variable(np.prod(SHAPE)), np.random.default_rng(0)
    A = blur() if is_blurred else sparse.eye_array(x.size)
    loss = fp.SquaredError(aslinearoperator(A) if is_blurred else None, image.ravel())
    program = fp.Problem(loss + 0.1 * fp.TV(), shape=SHAPE).form.program
    model = cp.sum_squares(A @ x - image.ravel()) / 2 + 0.1 * variation(x, SHAPE)
    least = cp.Problem(cp.Minimize(model)).solve("CLARABEL")
    slopes = program.pieces[0].argument(x.value)
    for size in (1e-3, 1.0, 1e3):
        point = program.loss.at(x.value + 0.01 * random.standard_normal(x.size))
        point.duals = [Dual(size * (slopes + 1e-3 * random.standard_normal(len(slopes))))]
        for tol in (1e-4, 0.05, 1.0):
            bound = judge([program], [point], tol)[0]
            assert bound.objective - bound.excess <= least < bound.objective


@pytest.mark.parametrize("case", ["blur", "coarse", "mask"])
def test_restoration_by_the_image_kernel(case, monkeypatch):
    monkeypatch.setattr("fitproof.solvers.splitting.images._FEWEST_PIXELS", 0)
    monkeypatch.setattr("fitproof.operators.design._SPARSE_FACTOR_COLUMNS", 0)
    shape = (12, 15, 2) if case == "mask" else SHAPE
    image, x = picture(shape, 0.03).ravel(), cp.Variable(np.prod(shape))
    if case == "mask":
        weights = np.random.default_rng(1).integers(0, 3, x.size)
        A, loss = sparse.diags_array(weights**0.5), fp.SquaredError(None, image, weights=weights)
    else:
        A = 3 * blur()[:: 1 + (case == "coarse")]
        loss = fp.SquaredError(aslinearoperator(A), A @ image)
    isotropic, bounded = case != "coarse", case != "blur"
    objective = loss + 0.05 * (fp.TV() if isotropic else ANISOTROPIC)
    solution = fp.minimize(objective, [fp.Box(0.25, None)] * bounded, shape=shape)
    assert solution.solver == "tv_restore"
    model = cp.sum_squares(A @ (x - image)) / 2 + 0.05 * variation(x, shape, isotropic)
    brackets(solution, model, [x >= 0.25] * bounded)
