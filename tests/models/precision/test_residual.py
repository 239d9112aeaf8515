"""The residual estimators, against CVXPY and closed forms."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import fitproof as fp

RANDOM = np.random.default_rng(1)
X = RANDOM.standard_normal((30, 5)) @ (np.eye(5) + 0.6 * np.eye(5, k=1))
NORMS = {
    "frobenius": lambda R: cp.norm(R, "fro"),
    "l1": lambda R: cp.sum(cp.abs(R)),
    "max": lambda R: cp.max(cp.abs(R)),
}
CASES = [
    ("frobenius", "alpha", 0.2),
    ("l1", "alpha", 0.6),
    ("max", "alpha", 0.04),
    ("frobenius", "limit", 1.2),
    ("l1", "limit", 3.0),
    ("max", "limit", 0.5),
]


@pytest.mark.parametrize("rows", [30, 5])
@pytest.mark.parametrize(("norm", "option", "value"), CASES)
def test_it_matches_cvxpy(norm, option, value, rows):
    S, P = np.cov(X[:rows].T, bias=True), cp.Variable((5, 5), PSD=True)
    residual, size = NORMS[norm](S @ P - np.eye(5)), cp.sum(cp.abs(P))
    if option == "alpha":
        problem = cp.Problem(cp.Minimize(residual + value * size))
    else:
        problem = cp.Problem(cp.Minimize(size), [residual <= value])
    best = problem.solve(solver="CLARABEL")
    fit = fp.residual_precision(X[:rows], norm=norm, **{option: value})
    assert fit.solution.status == "optimal"
    assert fit.solution.objective == pytest.approx(best, rel=1e-5)
    assert np.linalg.eigvalsh(fit.precision)[0] > -1e-8
    assert not ((fit.precision != 0) & (np.abs(fit.precision) < 1e-7)).any()
    P.value = fit.precision
    assert problem.objective.value == pytest.approx(best, rel=1e-5)
    assert option == "alpha" or residual.value <= value * (1 + 1e-7)


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_a_diagonal_covariance_has_a_closed_form(unit):
    fit = fp.residual_precision(covariance=unit * np.diag([1, 4.0]), limit=0.2, norm="max")
    assert_allclose(fit.precision * unit, np.diag([0.8, 0.2]), rtol=1e-5)
    assert fit.solution.objective * unit == pytest.approx(1, rel=1e-5)
    assert fit.edges.empty


def test_standardising_removes_the_units():
    units = np.array([1e-8, 1, 1e3, 1, 1e9])
    plain, moved = (fp.residual_precision(Y, limit=1, standardize=True) for Y in (X, X * units))
    assert_allclose(moved.partial_correlations, plain.partial_correlations, atol=1e-5)


def test_a_zero_answer_implies_no_covariance():
    fit = fp.residual_precision(X, 100)
    assert not fit.precision.any()
    assert "singular" in fit.summary()
    with pytest.raises(fp.InputError, match="singular"):
        _ = fit.covariance


def test_refusals():
    for norm, limit in (("frobenius", 1.7), ("l1", 2.9), ("max", 0.2)):
        with pytest.raises(fp.InfeasibleError, match="Raise the limit"):
            fp.residual_precision(X[:3], limit=limit, norm=norm)
    with pytest.raises(fp.InputError, match="either alpha"):
        fp.residual_precision(X)
    with pytest.raises(fp.InputError, match="norm must"):
        fp.residual_precision(X, 1, norm="l2")
    with pytest.raises(fp.InputError, match="at most"):
        fp.residual_precision(covariance=np.eye(31), alpha=1)


def test_an_answer_on_the_cones_boundary_has_no_dust():
    random = np.random.default_rng(0)
    random.standard_normal((60, 10))
    wide = random.standard_normal((6, 10)) @ (np.eye(10) + 0.6 * np.eye(10, k=1))
    fit = fp.residual_precision(wide, limit=2.4)
    assert fit.solution.status == "optimal"
    assert fit.edges["precision"].abs().min() > 1e-7


def test_a_fill_value_is_refused():
    X = np.random.default_rng(0).normal(size=(50, 3))
    X[0, 2] = 9.96921e36
    with pytest.raises(fp.InputError, match="spread of 'x2'"):
        fp.residual_precision(X, 0.01)
