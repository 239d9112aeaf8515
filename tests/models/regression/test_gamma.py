"""The Gamma family gives only a loss, a link and a variance. All else must follow from those."""

import cvxpy as cp
import mpmath
import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from family_oracle import simulate
from numpy.testing import assert_allclose
from scipy import stats

import fitproof as fp
from fitproof.functions.row_losses import GammaLoss

DATA = simulate("gamma", 150).assign(c=lambda rows: np.array(list("pqr"))[rows.index % 3])
FORMULA = "y ~ a + b + c"


def ours(formula=FORMULA, data=DATA, **options):
    return fp.regress(formula, data, "gamma", **options)


def theirs(formula=FORMULA, data=DATA, fit=(), **options):
    family = sm.families.Gamma(sm.families.links.Log())
    return smf.glm(formula, data, family=family, **options).fit(tol=1e-14, use_t=True, **dict(fit))


@pytest.mark.parametrize("weighted", [False, True])
def test_estimates_and_errors(weighted):
    fit = ours(FORMULA + " + offset(o)", weights="w" if weighted else None)
    other = theirs(offset=DATA.o, var_weights=DATA.w if weighted else None)
    names = fit.coef.index
    assert fit.solution.status == "optimal"
    assert_allclose(fit.coef, other.params[names], rtol=1e-6)
    assert_allclose(fit.std_error, other.bse[names], rtol=1e-6)
    assert_allclose(fit.p_value, other.pvalues[names], rtol=1e-4)
    assert_allclose(
        [fit.deviance, fit.null_deviance, fit.dispersion],
        [other.deviance, other.null_deviance, other.scale],
        rtol=1e-6,
    )
    shape = (DATA.w if weighted else 1) * len(DATA) / fit.deviance
    likelihood = stats.gamma.logpdf(DATA.y, shape, scale=fit.fitted / shape).sum()
    assert fit.aic == pytest.approx(2 * 6 - 2 * likelihood)
    assert_allclose(fit.ratios()["mean_ratio"], np.exp(fit.coef[1:]))


def test_the_likelihood_keeps_its_digits_where_the_noise_is_tiny():
    data = DATA.assign(y=np.exp(DATA.a + 1e-6 * DATA.b))
    fit = ours("y ~ a", data)
    with mpmath.workdps(50):
        k = mpmath.mpf(len(data)) / fit.deviance
        peak = k * mpmath.log(k) - k - mpmath.loggamma(k)
    expected = len(data) * (float(peak) - 0.5) - np.log(data.y).sum()
    assert fit.log_likelihood == pytest.approx(expected, rel=1e-12)


def test_a_sandwich_uses_the_expected_information():
    fit = ours("y ~ a + b", cov="HC0")
    Z = np.column_stack([np.ones(len(DATA)), DATA.a, DATA.b])
    moves = (Z * (DATA.y / fit.fitted - 1).to_numpy()[:, None]) @ np.linalg.inv(Z.T @ Z)
    assert_allclose(fit.covariance, moves.T @ moves, rtol=1e-8)


def test_terms_are_tested_by_f_on_the_deviance():
    whole, small = theirs(), theirs("y ~ a + b")
    f = (small.deviance - whole.deviance) / 2 / whole.scale
    expected = [f, stats.f.sf(f, 2, whole.df_resid)]
    by_term, nested = ours().term_tests().loc["c"], fp.compare(ours("y ~ a + b"), ours()).iloc[-1]
    for found in by_term, nested:
        assert found.test == "F"
        assert_allclose([found.statistic, found.p_value], expected, rtol=1e-5)
    assert ours().f_statistic == pytest.approx(
        (whole.null_deviance - whole.deviance) / 4 / whole.scale, rel=1e-6
    )


def test_diagnostics():
    found, other = ours().diagnostics(), theirs()
    leverage = other.get_hat_matrix_diag(observed=False)
    pearson, deviance, slack = other.resid_pearson, other.resid_deviance, 1 - leverage
    assert_allclose(found.leverage, leverage)
    assert_allclose(
        found.cooks_distance, (pearson / slack) ** 2 * leverage / other.scale / 5, rtol=1e-4
    )
    without = (other.deviance - deviance**2 / slack) / (other.df_resid - 1)
    sizes = np.sqrt((deviance**2 + leverage * pearson**2 / slack) / without)
    assert_allclose(found.studentized_residual, np.sign(pearson) * sizes, rtol=1e-4)
    assert found.normality is None


@pytest.mark.parametrize("select", ["forward", "backward", "both"])
def test_selection_keeps_the_real_effects(select):
    assert ours(select=fp.Stepwise(select, "bic")).selection.selected == ("a", "b")


def test_a_lasso():
    fit = ours("y ~ a + b + o", penalty="lasso", alpha=0.1)
    X, w, level = DATA[["a", "b", "o"]].to_numpy(), cp.Variable(3), cp.Variable()
    eta = X @ w + level
    loss = cp.sum(cp.multiply(DATA.y.to_numpy(), cp.exp(-eta)) + eta) / len(X)
    cp.Problem(cp.Minimize(loss + 0.1 * X.std(axis=0) @ cp.abs(w))).solve("CLARABEL")
    assert fit.solution.status == "optimal"
    assert_allclose(fit.coef, [level.value, *w.value], atol=1e-4)
    assert ours(penalty="lasso").coef["a"] > 0.4


@pytest.mark.parametrize("shape", [0.5, 20])
def test_prediction_intervals_hold_new_amounts(shape):
    random, held = np.random.default_rng(1), []
    for _ in range(20):
        a = random.normal(size=260)
        y = random.gamma(shape, np.exp(a) / shape)
        ends = ours("y ~ a", {"y": y[:60], "a": a[:60]}).predict({"a": a[60:]}, "prediction")
        held.append((ends.lower <= y[60:]) & (y[60:] <= ends.upper))
    assert np.mean(held) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize(
    "options", [{}, {"weights": "w", "cov": "HC3"}, {"cluster": "g"}, {"penalty": "ridge"}]
)
def test_a_table_in_pieces(options, tmp_path):
    for k in range(3):
        DATA.iloc[50 * k : 50 * k + 50].to_parquet(tmp_path / f"{k}.parquet")
    options = options | ({"alpha": 0.1} if "penalty" in options else {})
    streamed, whole = ours(data=tmp_path, **options), ours(**options)
    assert streamed.passes
    # Adjusted p-values need the rows, so a fit in pieces has none.
    expected = whole.table().drop(columns="adjusted_p_value", errors="ignore")
    assert_allclose(streamed.table().to_numpy(), expected.to_numpy(), rtol=1e-5)
    assert streamed.statistics == pytest.approx(whole.statistics, rel=1e-6)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_the_unit_moves_the_intercept_alone(unit):
    fit, plain = ours(data=DATA.assign(y=DATA.y * unit)), ours()
    assert fit.solution.status == "optimal"
    assert_allclose(fit.coef[1:], plain.coef[1:], rtol=1e-7)
    assert_allclose(fit.std_error, plain.std_error, rtol=1e-7)


def test_refusals():
    with pytest.raises(fp.InputError, match=r"'y' must be above zero.*row 3 holds 0"):
        ours(data=DATA.assign(y=DATA.y.mask(DATA.index == 3, 0)))
    with pytest.raises(fp.InputError, match='one of "log", "inverse"'):
        fp.families.Gamma(link="square")


def test_the_gap_is_fenchels():
    random = np.random.default_rng(0)
    eta, y, u = random.normal(size=20), random.gamma(2, size=20), 1 - random.gamma(2, size=20)
    best = np.log(y / (1 - u))
    (here, _), (there, slope) = GammaLoss().evaluate(eta, y), GammaLoss().evaluate(best, y)
    assert_allclose(slope, u)
    assert_allclose(GammaLoss().fenchel_gap(eta, y, u), here - there - u * (eta - best))
    assert np.isinf(GammaLoss().fenchel_gap(eta, y, u + 5)).all()
