"""Exact kernels run as Python for small problems, and give the bits that machine code gives."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

import fitproof as fp
from fitproof.estimators import SGDClassifier, SGDRegressor
from fitproof.kernels import compile, denoise, entrywise, ratings
from fitproof.models.ratings.few import improve_few
from fitproof.solvers.stochastic import feeding

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 41)) + RANDOM.normal(size=(60, 1))
Y = X[:, :5].sum(1) + RANDOM.normal(size=60)
TABLE = {f"x{k}": X[:, k] for k in range(7)} | {"y": np.exp(Y / 4), "event": X[:, 9] < 1}
FITS = {
    "lasso": lambda: fp.path(fp.SquaredError(X, Y), fp.L1(), [50, 5, 0.1, 9]).x,
    "cox": lambda: fp.regress("y ~ .", TABLE, fp.families.Cox("event")).concordance,
    "late entry": lambda: fp.regress("Surv(y - 1, y, event) ~ .", TABLE).concordance,
    "quantile": lambda: fp.regress("y ~ .", TABLE, "quantile").std_error,
    "subset": lambda: fp.regress("y ~ .", TABLE, select="best").coef,
    "network": lambda: fp.graphical_lasso(X[:, :18], 0.05).precision,
    "groups": lambda: fp.minimize(fp.SquaredError(X, Y) + 9 * fp.GroupL2(np.arange(41) // 6)).x,
    "sparse groups": lambda: (
        fp.minimize(fp.SquaredError(X, Y) + 5 * fp.GroupL2(np.arange(41) // 6) + fp.L1()).x
    ),
    "sgd": lambda: SGDRegressor(loss="huber", penalty="l1").partial_fit(X[:, :9], Y).coef_,
    "sparse sgd": lambda: (
        SGDClassifier(loss="log_loss", fit_intercept=False)
        .partial_fit(sparse.csr_array(X * (X > 1)), Y > 0, [False, True])
        .coef_
    ),
    "steps": lambda: fp.minimize(fp.SquaredError(None, Y) + fp.TV()).x,
    "trend": lambda: fp.minimize(fp.SquaredError(None, Y) + fp.L1(transform=fp.Difference(2))).x,
}


@pytest.mark.parametrize("name", FITS)
def test_python_and_machine_code_give_the_same_bits(name, monkeypatch):
    compared = []

    def both_ways(call):
        def run(*arguments):
            copies = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
            with np.errstate(all="ignore"):
                expected = call.__wrapped__(*copies)
            compared.append(found := call(*arguments))
            np.testing.assert_equal([found, *arguments], [expected, *copies])
            return found

        return run

    monkeypatch.setattr(compile._usage, "seconds", np.inf)
    FITS[name]()
    for path, module in list(sys.modules.items()):
        for key, value in vars(module).items() if path.startswith("fitproof.kernels.") else ():
            if getattr(value, "__qualname__", "") == f"{key}_{compile._digest()}":
                monkeypatch.setattr(module, key, both_ways(value))
    FITS[name]()
    assert compared


@pytest.mark.parametrize(("cap", "soft"), [(0.7, 0.0), (np.inf, 0.3), (0.7, 0.2), (np.inf, 0.0)])
def test_a_few_entries_are_split_as_many_are(cap, soft):
    found = []
    for step in (entrywise.split_step, entrywise.split_few):
        state, dual, sums = X[0].copy(), np.empty(41), np.empty(3)
        target, settings = np.where(X[3] > 0.5, np.nan, X[2]), np.array([1, 2, 1.5, cap, soft])
        step(state, X[1], target, dual, settings, sums)
        found.append(np.r_[state, dual, sums])
    np.testing.assert_allclose(*found, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("isotropic", [True, False])
@pytest.mark.parametrize("is_weighted", [True, False])
def test_numpy_takes_an_images_steps_to_the_same_bits(
    channels, isotropic, is_weighted, monkeypatch
):
    monkeypatch.setattr(compile._usage, "seconds", np.inf)
    image, steps = X[: 12 * channels].reshape(12, channels, 41), np.abs(X[50:55, :3])
    stiffness, found = np.abs(image[::-1]) if is_weighted else np.empty((0, 0, 0)), []
    ways = (denoise.advance, denoise.measure), (denoise._advance_whole, denoise._measure_whole)
    for advance, measure in ways:
        state, terms = np.zeros((4, *image.shape)), (0.3, isotropic, -1.0, np.inf, np.empty(41))
        advance(state, image, stiffness, steps, *terms)
        found.append((state, measure(state, image, 2, 12, *terms)))
    np.testing.assert_array_equal(found[0][0], found[1][0])
    np.testing.assert_allclose(found[0][1], found[1][1], rtol=1e-12)


def test_a_few_ratings_are_improved_as_many_are():
    table = sparse.csr_array(X * (X > 1) * (np.arange(60) > 0)[:, None])
    features, ridge = np.vstack([X[:4].T, np.zeros(4)]), np.array([0.5, 0, 2, 2])
    few, many, scratch = X[:, :4].copy(), X[:, :4].copy(), np.empty((ratings.SCRATCH_ROWS, 4))
    fall = improve_few(table, table.data, features, ridge, 1.5, few)
    parts = table.data, table.indptr, table.indices, np.ascontiguousarray(features)
    assert fall == pytest.approx(ratings.improve_rows(*parts, ridge, 1.5, many, scratch), 1e-12)
    np.testing.assert_allclose(few, many, atol=1e-12)


@pytest.mark.parametrize("name", ["sgd", "sparse sgd"])
def test_a_few_rows_are_learnt_as_many_are(name, monkeypatch):
    few = FITS[name]()
    monkeypatch.setattr(feeding, "_FEW_ENTRIES", 0)
    np.testing.assert_allclose(FITS[name](), few, atol=1e-12)


def test_a_call_that_runs_over_is_undone(monkeypatch):
    @compile.exact_helper
    def wait():
        pass

    def endless(values):
        values[0] = 1
        while True:
            wait()

    monkeypatch.setattr(compile, "_usage", compile._Usage(0, compile._BEFORE_COMPILING - 0.01))
    monkeypatch.setattr(compile, "_is_cached", lambda _: False)
    assert compile._as_python(endless, (values := np.zeros(2),)) is None
    assert not values.any()


def test_first_small_problems_do_not_load_numba(tmp_path):
    script = """import sys, fitproof as fp
found = fp.minimize(fp.SquaredError([[1, 2], [3, 1], [0, 1.0]], [1, 2, 3]) + fp.L1())
fp.minimize(fp.SquaredError(None, [[1, 2, 0], [3, 1, 5], [0, 1, 4.0]]) + fp.TV())
fp.fit_ratings([k % 5 for k in range(20)], [k % 4 for k in range(20)], [k % 3 for k in range(20)])
fp.path(fp.Logistic([[1.0], [2], [3], [4]], [0, 1, 0, 1]), fp.L1(), [1, 0.5, 0.1])
print(found.status, "fitproof.kernels.gram_descent" in sys.modules, "numba" in sys.modules)"""
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)
    assert printed == "optimal True False\n"
