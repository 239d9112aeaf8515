"""penalty="group_lasso" in regress."""

import cvxpy as cp
import numpy as np
import pytest
from oracle import assert_close, survey

import fitproof as fp

FORMULA = "y ~ x + z + g + noise"


def table_for(family):
    table = survey("gaussian" if family == "lad" else family)
    return table.assign(noise=np.random.default_rng(1).choice(list("pqrs"), len(table)))


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "lad"])
def test_given_alpha_agrees_with_cvxpy(family):
    table, alpha = table_for(family), 0.05
    dummies = [table.g == level for level in "bc"] + [table.noise == level for level in "qrs"]
    X, y = np.column_stack([table.x, table.z, *dummies]).astype(float), table.y.to_numpy()
    shares = (table.w / table.w.sum()).to_numpy()
    spread = np.sqrt(shares @ (X - shares @ X) ** 2)
    w, b = cp.Variable(7), cp.Variable()
    eta = X / spread @ w + b
    losses = {
        "gaussian": cp.square(eta - y) / 2,
        "binomial": cp.logistic(eta) - cp.multiply(y, eta),
        "poisson": cp.exp(eta) - cp.multiply(y, eta),
        "lad": cp.abs(eta - y),
    }[family]
    norms = cp.norm1(w[:2]) + 2**0.5 * cp.norm(w[2:4]) + 3**0.5 * cp.norm(w[4:])
    cp.Problem(cp.Minimize(shares @ losses + alpha * norms)).solve(cp.CLARABEL)

    fit = fp.regress(FORMULA, table, family, weights="w", penalty="group_lasso", alpha=alpha)
    found = fit.coef.to_numpy()[1:]
    assert_close(found * spread, w.value, 1e-3)
    np.testing.assert_array_equal(found == 0, np.abs(w.value) < 1e-5)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial", "ordinal", "huber"])
def test_cross_validation_keeps_or_drops_whole_factors(family):
    table = table_for("binomial" if family == "binomial" else "gaussian")
    if family in ("multinomial", "ordinal"):
        table["y"] = np.digitize(table.y, [-0.7, 0.4])
    fit = fp.regress(FORMULA, table, family, penalty="group_lasso", alpha="cv_1se", cv=3)
    again = fp.regress(FORMULA, table, family, penalty="group_lasso", alpha=fit.alpha)
    assert_close(again.coef, fit.coef, 1e-6)
    assert fit.solution.x[0].any()
    for factor in (fit.solution.x[2:4], fit.solution.x[4:]):
        assert factor.all() or not factor.any()
    assert "group lasso" in str(fit.summary())


def test_single_columns_give_the_lasso():
    table = table_for("gaussian").assign(constant=2.0)
    lasso, grouped = (
        fp.regress("y ~ x + z + t + constant", table, penalty=kind, cv=3)
        for kind in ("lasso", "group_lasso")
    )
    assert grouped.alpha == pytest.approx(lasso.alpha)
    assert_close(grouped.coef, lasso.coef)
