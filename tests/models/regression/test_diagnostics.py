"""Diagnostics against statsmodels, and against fits that leave a row out."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from oracle import EXAMPLES, survey
from scipy import stats
from statsmodels.stats.outliers_influence import variance_inflation_factor

import fitproof as fp

TABLE = survey("gaussian")


def words(found):
    return " ".join(str(found).split())


def test_a_linear_model():
    table = TABLE.set_axis([f"r{i}" for i in range(150)])
    table.loc["r3", "x"] = np.nan
    found = fp.regress("y ~ g + x + z", table).diagnostics()
    other = smf.ols("y ~ g + x + z", table).fit()
    influence, X = other.get_influence(), other.model.exog
    assert found.leverage.index.equals(other.resid.index)
    assert_allclose(found.leverage, influence.hat_matrix_diag)
    assert_allclose(found.studentized_residual, influence.resid_studentized_external)
    assert_allclose(found.cooks_distance, influence.cooks_distance[0])
    assert_allclose(found.vif, [variance_inflation_factor(X, j) for j in range(1, 5)])
    R, det = np.corrcoef(X[:, 1:].T), np.linalg.det
    assert found.gvif["g"] == pytest.approx(det(R[:2, :2]) * det(R[2:, 2:]) / det(R))
    assert_allclose(found.unequal_variance[1:], sm.stats.het_breuschpagan(other.resid, X)[:2])
    assert_allclose(found.normality[1:], stats.shapiro(other.resid))
    assert found.durbin_watson == pytest.approx(sm.stats.durbin_watson(other.resid))


def test_durbin_watson_is_judged_by_its_own_law():
    found = fp.regress("y ~ x + z", TABLE[:40]).diagnostics().autocorrelation
    X = sm.add_constant(TABLE[["x", "z"]][:40]).to_numpy()
    noise = np.random.default_rng(0).normal(size=(40, 20000))
    draws = sm.stats.durbin_watson(noise - X @ np.linalg.lstsq(X, noise)[0])
    share = (draws < found.statistic).mean()
    assert found.p_value == pytest.approx(2 * min(share, 1 - share), abs=0.03)


def test_many_rows_use_jarque_and_bera():
    fit = fp.regress("y ~ x", survey("gaussian", 5001))
    assert_allclose(fit.diagnostics().normality[1:], stats.jarque_bera(fit.residuals))


@pytest.mark.parametrize("family", ["Binomial", "Poisson", "NegativeBinomial"])
def test_a_generalised_linear_model(family):
    table = survey("binomial" if family == "Binomial" else "poisson")
    fit = fp.regress("y ~ z", table, getattr(fp.families, family)(), cov="classical")
    options = {"alpha": 1 / fit.theta} if family == "NegativeBinomial" else {}
    other = smf.glm("y ~ z", table, family=getattr(sm.families, family)(**options)).fit(tol=1e-14)
    found, h = fit.diagnostics(), other.get_hat_matrix_diag(observed=False)
    assert_allclose(found.leverage, h, rtol=1e-5)
    moved = h * other.resid_pearson**2 / (1 - h)
    assert_allclose(found.cooks_distance, moved / (1 - h) / 2, rtol=1e-5)
    assert_allclose(found.studentized_residual**2, other.resid_deviance**2 + moved, rtol=1e-5)
    if family != "Binomial":
        assert found.overdispersion == pytest.approx(other.pearson_chi2 / 148, rel=1e-5)


def test_the_25th_patient_is_named():
    found = fp.regress("glucose ~ .", EXAMPLES / "glucose.csv").diagnostics()
    assert found.influential.round(2).to_dict() == {24: 0.99}
    assert "0.99 for the 25th row (label 24, line 26 of the file)" in words(found)


def test_a_row_keeps_its_number_after_incomplete_ones_and_its_label_stays_text():
    table = TABLE.set_axis([f"<b>\x1b{i}" for i in range(150)])
    table.iloc[0, 0], table.iloc[11, -1] = np.nan, 50
    found = fp.regress("y ~ x", table).diagnostics()
    assert r"the 12th row (label <b>\x1b11)" in words(found)
    assert "<b>" not in found._repr_html_()


NOISE = np.random.default_rng(5).normal(size=150)


@pytest.mark.parametrize(
    ("y", "family", "sentence"),
    [
        (np.exp(NOISE), "gaussian", "do not look normal"),
        (NOISE * TABLE.z**2, "gaussian", 'use cov="HC3"'),
        (NOISE.cumsum(), "gaussian", "have similar errors"),
        (np.round(np.exp(NOISE + 1)), "poisson", "That is overdispersion"),
        (NOISE + 30 * np.eye(150)[7], "huber", "the 8th row"),
    ],
)
def test_a_planted_fault_is_reported_and_a_sound_model_is_not(y, family, sentence):
    sound = np.random.default_rng(0).poisson(3, 150) if family == "poisson" else NOISE
    for response, is_faulty in ((y, True), (sound, False)):
        found = fp.regress("y ~ z", TABLE.assign(y=response), family).diagnostics()
        assert (sentence in words(found)) == is_faulty


def test_far_and_overlapping_columns_change_nothing():
    table = TABLE.assign(x=TABLE.x.round(), z=(10 * TABLE.z).round())
    hard = table.assign(x=table.x + 1e10, z=1e4 * table.x + table.z, y=table.y * 1e-9)
    plain = fp.regress("y ~ x + z", table, weights="w").diagnostics()
    found = fp.regress("y ~ x + z", hard, weights=table.w * 1e-12).diagnostics()
    for name in ("leverage", "studentized_residual", "cooks_distance", "durbin_watson"):
        assert_allclose(getattr(found, name), getattr(plain, name), rtol=1e-7)


def test_a_gross_outlier_is_measured_against_the_other_rows():
    table = TABLE.assign(y=TABLE.y + 1e10 * np.eye(150)[0])
    rest = smf.ols("y ~ x", table[1:]).fit().get_prediction(table[:1])
    expected = (table.y[0] - rest.predicted_mean[0]) / rest.se_obs[0]
    found = fp.regress("y ~ x", table).diagnostics().studentized_residual[0]
    assert found == pytest.approx(expected, rel=1e-5)


def test_a_row_that_must_be_fitted_exactly_has_no_distance():
    found = fp.regress("y ~ x + one", TABLE.assign(one=np.eye(150)[2])).diagnostics()
    assert list(np.flatnonzero(found.cooks_distance.isna())) == [2]
    assert "1.00 for the 3rd row" in words(found)


@pytest.mark.parametrize(
    "table", [TABLE.assign(y=0.3 * TABLE.x - 15), TABLE.assign(y=0), TABLE[:3]]
)
def test_rounding_is_not_diagnosed(table):
    found = fp.regress("y ~ x", table).diagnostics()
    assert found.normality is None
    assert "cannot be checked" in words(found)


def test_other_likelihoods_approximate_the_move_without_a_row():
    table = TABLE.assign(y=pd.qcut(TABLE.y, 3, labels=False))
    fit = fp.regress("y ~ x", table, "ordinal")
    distances = fit.diagnostics().cooks_distance
    rest = fp.regress("y ~ x", table.drop(distances.idxmax()), "ordinal")
    move = fit.parameters - rest.parameters
    assert distances.max() == pytest.approx(move @ np.linalg.solve(fit.covariance, move) / 3, 0.2)


def test_a_penalised_fit_is_refused():
    with pytest.raises(fp.InputError, match="penalty"):
        fp.regress("y ~ x", TABLE, penalty="lasso", alpha=0.1).diagnostics()
