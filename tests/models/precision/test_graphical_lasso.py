"""The graphical lasso and the plain estimate, against answers that owe them nothing."""

import cvxpy as cp
import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn import covariance as sk
from sklearn.model_selection import KFold

import fitproof as fp
from fitproof.certificate.precision import certify_precision
from fitproof.display.language import language


def chain(n, p, rho=0.6, seed=0):
    """Each column depends on the last alone, so the true network is a line."""
    X = np.random.default_rng(seed).standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = rho * X[:, j - 1] + np.sqrt(1 - rho**2) * X[:, j]
    return X


def moments(X):
    return np.cov(X, rowvar=False, bias=True)


def assert_stationary(S, P, alpha, slack=1e-3):
    units = np.sqrt(np.outer(np.diag(S), np.diag(S)))
    pull = np.linalg.inv(P * units) * units - S
    weights = alpha * (1 - np.eye(len(S)))
    excess = np.where(P != 0, np.abs(pull - weights * np.sign(P)), np.abs(pull) - weights)
    assert (excess / units).max() < slack


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("n", [5, 60])
def test_it_matches_cvxpy(n, diagonal):
    X = chain(n, 7) * np.linspace(0.5, 2, 7)
    P, weights = cp.Variable((7, 7), symmetric=True), 0.1 * (1 - (not diagonal) * np.eye(7))
    value = cp.trace(moments(X) @ P) - cp.log_det(P) + cp.sum(cp.multiply(weights, cp.abs(P)))
    best = cp.Problem(cp.Minimize(value)).solve(solver="CLARABEL")
    fit = fp.graphical_lasso(X, 0.1, penalize_diagonal=diagonal)
    assert fit.solution.status == "optimal"
    assert fit.solution.objective == pytest.approx(best, abs=1e-6)
    assert fit.solution.certificate.lower_bound <= best + 1e-7
    assert_allclose(fit.precision, P.value, atol=1e-3 * P.value.max())
    assert not fit.precision[np.abs(P.value) < 1e-6].any()
    assert_allclose(fit.covariance @ fit.precision, np.eye(7), atol=1e-10)


def test_the_hard_case():
    name = "graphical-lasso-fewer-rows-than-columns"
    case = oracle.hard_cases()[name]
    fit = fp.graphical_lasso(pd.read_csv(oracle.DATA / "hard" / f"{name}.csv"), **case["call"])
    expected = np.array(case["expect"]["precision"])
    assert_allclose(fit.precision, expected, atol=1e-4 * expected.max())
    assert_array_equal(fit.precision != 0, expected != 0)


@pytest.mark.parametrize(("n", "p", "alpha"), [(300, 80, 0.003), (60, 90, 0.3)])
def test_dense_and_split_networks_match_scikit_learn(n, p, alpha):
    S = moments(chain(n, p, 0.4))
    expected = sk.graphical_lasso(S, alpha, tol=1e-7, enet_tol=1e-9)[1]
    assert_allclose(fp.graphical_lasso(covariance=S, alpha=alpha).precision, expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(60))
def test_awkward_tables_are_proved(seed):
    random = np.random.default_rng(seed)
    n, p = random.integers(2, 30), random.integers(2, 30)
    X = chain(n, p, random.choice([0, 0.7, 0.99]), seed) * 10 ** random.uniform(-1, 1, p)
    X = np.column_stack([X, -X[:, : seed % 3]])
    alpha = 10 ** random.uniform(-3, 0)
    fit = fp.graphical_lasso(X, alpha)
    assert fit.solution.status == "optimal"
    assert_array_equal(fit.precision, fit.precision.T)
    assert_stationary(moments(X), fit.precision, alpha)


@pytest.mark.parametrize("unit", [1e-120, 1e120])
def test_a_common_unit_scales_the_answer(unit):
    X = chain(8, 12)
    found = fp.graphical_lasso(X * unit, 0.1 * unit**2).precision
    assert_allclose(found * unit**2, fp.graphical_lasso(X, 0.1).precision, rtol=1e-8)


@pytest.mark.parametrize("alpha", ["ebic", "cv"])
def test_a_chosen_alpha_ignores_units_and_means(alpha):
    X, units = np.round(chain(80, 6) * 1024), 2.0 ** np.array([-300, -20, 0, 7, 60, 300])
    plain, moved = fp.graphical_lasso(X, alpha), fp.graphical_lasso((X + 2.0**50) * units, alpha)
    assert moved.alpha == pytest.approx(plain.alpha)
    assert_allclose(moved.precision * np.outer(units, units), plain.precision, rtol=1e-9)
    again = fp.graphical_lasso(X, plain.alpha, standardize=True, refit=plain.refitted)
    assert_array_equal(again.precision, plain.precision)


def test_a_given_alpha_holds_under_mixed_units():
    X = chain(50, 6) * [1e-9, 1e-3, 1, 1, 1e4, 1e12]
    assert_stationary(moments(X), fp.graphical_lasso(X, 0.1).precision, 0.1)


def test_ebic_is_its_formula_and_finds_a_chain():
    X = chain(500, 12)
    fit = fp.graphical_lasso(X)

    # On a chain, the greatest likelihood is that of the neighbouring pairs over their overlaps.
    def best(Y):
        return multivariate_normal(Y.mean(0), moments(Y)).logpdf(Y).sum()

    pairs = sum(best(X[:, j : j + 2]) for j in range(11))
    likelihood = pairs - sum(best(X[:, [j]]) for j in range(1, 11))
    expected = -2 * likelihood + len(fit.edges) * (np.log(500) + 2 * np.log(12))
    assert fit.path["ebic"].min() == pytest.approx(expected, rel=1e-5)
    strongest = {(a, b) for a, b, *_ in fit.edges.to_numpy()}
    assert strongest == {(f"x{j}", f"x{j + 1}") for j in range(11)}
    assert multivariate_normal(X.mean(0), fit.covariance).logpdf(X).sum() == pytest.approx(
        likelihood
    )
    shrunken = fp.graphical_lasso(X, refit=False)
    assert_stationary(
        np.corrcoef(X.T), shrunken.precision * np.outer(X.std(0), X.std(0)), fit.alpha
    )
    assert fit.path["edges"].iloc[0] == 0
    assert fp.graphical_lasso(covariance=moments(X), n=500).alpha == pytest.approx(fit.alpha)
    assert fp.graphical_lasso(chain(200, 12, rho=0)).edges.empty


def test_cross_validation_scores_held_out_rows():
    X = chain(60, 5)
    fit, total = fp.graphical_lasso(X, "cv", cv=KFold(3), standardize=False), 0
    for train, test in KFold(3).split(X):
        W = sk.graphical_lasso(moments(X[train]), fit.alpha, tol=1e-9, enet_tol=1e-11)[0]
        total -= multivariate_normal(X[train].mean(0), W).logpdf(X[test]).sum()
    assert fit.path["cv"].min() == pytest.approx(total / 60, rel=1e-4)


def test_a_rare_indicator_survives_cross_validation():
    X = np.column_stack([chain(30, 4), np.arange(30) == 3])
    assert np.isfinite(fp.graphical_lasso(X, "cv").path["cv"]).all()


def test_a_constant_column_is_named_unless_its_diagonal_is_penalised():
    data = {"a": [1, 2, 4], "flat": [0.1] * 3, "b": [3, 1, 2]}
    for alpha in (0.1, None):
        with pytest.raises(fp.UnboundedError, match="flat") as caught:
            fp.graphical_lasso(data, alpha)
        assert caught.value.columns == ("flat",)
    fit = fp.graphical_lasso(data, 0.1, penalize_diagonal=True)
    assert fit.precision.loc["flat"].tolist() == pytest.approx([0, 10, 0])


def test_one_column_and_other_kinds_of_array():
    assert_allclose(fp.graphical_lasso([[0], [4]]).precision, [[0.25]])
    X = np.round(10 * chain(20, 8))[::2, ::2]
    X.flags.writeable = False
    expected = fp.graphical_lasso(X, 3).precision
    for kind in (np.int8, np.float32):
        assert_allclose(fp.graphical_lasso(X.astype(kind), 3).precision, expected)
    single = moments(chain(5, 20)).astype(np.float32)
    assert fp.graphical_lasso(covariance=single, alpha=0.05).solution.status == "optimal"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either data"),
        ({"data": [[1, 2]]}, "one row"),
        ({"data": chain(9, 3), "alpha": -1}, "alpha"),
        ({"data": chain(9, 3), "alpha": "aic"}, "ebic"),
        ({"data": chain(9, 3) * 1e-170}, "Rescale"),
        ({"data": chain(5, 12) * 1e12, "alpha": 0.1}, "lost in rounding"),
        ({"data": np.zeros((2, 5001))}, "at most 5000"),
        ({"covariance": np.eye(2)}, "give n="),
        ({"covariance": np.eye(2), "alpha": "cv"}, "needs the rows"),
        ({"covariance": np.ones((2, 3))}, "square"),
        ({"covariance": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"covariance": [[1, 2], [2, 1]]}, "negative eigenvalue"),
        ({"covariance": [[1, 0], [0, -1]]}, "negative variance"),
        ({"covariance": [[1, np.nan], [0, 1]]}, "NaN at row 0, column 1"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(fp.InputError, match=message):
        fp.graphical_lasso(**options)


def test_a_time_limit_gives_a_definite_answer_with_a_true_gap():
    X = chain(10, 20)
    with pytest.warns(fp.StoppedWarning, match="time limit"):
        early = fp.graphical_lasso(X, 0.01, time_limit=0).solution
    assert early.status == "stopped"
    assert np.linalg.eigvalsh(early.x)[0] > 0
    best = fp.graphical_lasso(X, 0.01).solution.objective
    assert early.certificate.lower_bound <= best < early.objective
    with pytest.warns(fp.StoppedWarning, match="search"):
        assert "time limit" in fp.graphical_lasso(X, time_limit=0).summary()


def test_the_certificate_trusts_neither_point():
    S, weights = moments(chain(40, 5)), 0.1 * (1 - np.eye(5))
    fit = fp.graphical_lasso(covariance=S, alpha=0.1)
    P, W = fit.precision, fit.covariance
    assert certify_precision(S, weights, P, W, 1e-4).optimal
    assert not certify_precision(S, weights, 1.1 * P, W, 1e-4).optimal
    assert not certify_precision(S, weights, -P, W, 1e-4).feasible
    assert certify_precision(S, weights, P, 9 * np.eye(5), 1).lower_bound <= fit.solution.objective


def test_plain_partial_correlations_are_those_of_residuals():
    X = chain(50, 4)
    fit = fp.gaussian_precision(X * [1e-100, 1, 1e100, 1])
    others = np.column_stack([np.ones(50), X[:, 2:]])
    left = X[:, :2] - others @ np.linalg.lstsq(others, X[:, :2], rcond=None)[0]
    assert fit.solution.status == "optimal"
    assert fit.partial_correlations[0, 1] == pytest.approx(np.corrcoef(left.T)[0, 1])
    assert_allclose(fp.graphical_lasso(X, 0).precision, np.linalg.inv(moments(X)))


def test_the_plain_estimate_names_what_is_singular():
    data = pd.DataFrame(chain(30, 3), columns=list("abc")).eval("total = a + c")
    with pytest.raises(fp.UnboundedError) as caught:
        fp.gaussian_precision(data)
    assert caught.value.columns == ("a", "c", "total")
    with pytest.raises(fp.UnboundedError, match="from 4 rows"):
        fp.gaussian_precision(chain(4, 6))


@pytest.mark.parametrize("p", [1, 2, 70])
def test_it_describes_and_draws_itself(p):
    names = [f"$v_{j}" for j in range(p)]
    fit = fp.graphical_lasso(pd.DataFrame(chain(150, p), columns=names))
    assert list(fit.precision.index) == names
    assert fit.nodes["degree"].sum() == 2 * len(fit.edges)
    assert "Verdict: optimal" in fit.summary()
    with language("zh"):
        assert "图套索" in fit.summary()
    figure = fit.plot()
    figure.draw_without_rendering()
    assert len(figure.axes[0].texts) == min(p, 60)


@pytest.mark.parametrize(("parents", "pull"), [(range(9), 1.3), ([0] * 9, 2.5)])
def test_strong_correlations_leave_only_chance_edges(parents, pull):
    truth = {(f"x{parent}", f"x{child}") for child, parent in enumerate(parents, 1)}
    false = 0
    for X in np.random.default_rng(0).normal(size=(5, 300, 10)):
        for child, parent in enumerate(parents, 1):
            X[:, child] += pull * X[:, parent]
        fit = fp.graphical_lasso(X)
        found = {(a, b) for a, b, *_ in fit.edges.to_numpy()}
        assert truth <= found
        false += len(found - truth)
    # Each end of 5·36 absent edges passes EBIC's price with the chance 0.0013: 0.5 are expected.
    assert false <= 2
    again = fp.graphical_lasso(X, fit.alpha, standardize=True, refit=fit.refitted)
    assert_array_equal(again.precision, fit.precision)
    assert len(fp.graphical_lasso(X, fit.alpha, standardize=True, refit=True).edges) > 14
