"""Gaussian, binomial and Poisson regression against statsmodels."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from oracle import EXAMPLES, survey

import fitproof as fp

FAMILIES = ["gaussian", "binomial", "poisson"]
every_family = pytest.mark.parametrize("family", FAMILIES)


def by_statsmodels(formula, table, family, weights=None, offset=None):
    weights = np.ones(len(table)) if weights is None else table[weights]
    if family == "gaussian":
        shifted = table if offset is None else table.assign(y=table.y - offset)
        return smf.wls(formula, shifted, weights=weights).fit()
    kind = sm.families.Binomial() if family == "binomial" else sm.families.Poisson()
    model = smf.glm(formula, table, family=kind, freq_weights=weights, offset=offset)
    return model.fit(start_params=model.fit(tol=1e-13).params)


@pytest.mark.parametrize("has_offset", [False, True])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("formula", ["y ~ x + z + g", "y ~ 0 + x + z", "y ~ x * g", "y ~ 1"])
@every_family
def test_matches_statsmodels(family, formula, weights, has_offset):
    table = survey(family)
    offset = np.log(table.t) if has_offset else None
    fit = fp.regress(
        formula + " + offset(log(t))" * has_offset, table, family, weights, "classical"
    )
    other = by_statsmodels(formula, table, family, weights, offset)
    names = list(fit.coef.index)
    assert sorted(names) == sorted(other.params.index)
    assert_allclose(fit.coef, other.params[names], rtol=1e-7)
    assert_allclose(fit.std_error, other.bse[names], rtol=1e-7)
    assert_allclose(fit.p_value, other.pvalues[names], rtol=1e-5)
    assert_allclose(fit.conf_int(0.9), other.conf_int(0.1).loc[names], rtol=1e-6)
    assert_allclose(fit.covariance, other.cov_params().loc[names, names], rtol=1e-6)
    assert_allclose(fit.residuals, other.model.endog - other.fittedvalues, atol=1e-8)
    assert_allclose(fit.predict(table), fit.fitted, atol=1e-12)
    found, expected = [fit.n, fit.log_likelihood, fit.aic], [len(table), other.llf, other.aic]
    if family == "gaussian":
        expected[-1] += 2  # We count σ as a parameter.
        found += [fit.r_squared, fit.adj_r_squared, fit.residual_sd**2]
        expected += [other.rsquared, other.rsquared_adj, other.scale]
        if formula != "y ~ 1":
            assert_allclose([fit.f_statistic, fit.f_p_value], [other.fvalue, other.f_pvalue])
    else:
        found, expected = [*found, fit.deviance], [*expected, other.deviance]
        if "Intercept" in names:
            assert_allclose(fit.null_deviance, other.null_deviance)
    assert_allclose(found, expected, rtol=1e-8, atol=1e-12)


def test_the_glucose_summary():
    text = " ".join(str(fp.regress("glucose ~ .", EXAMPLES / "glucose.csv").summary()).split())
    equation = (
        "glucose = 5.9433 + 0.1424 cholesterol + 0.3515 triglyceride - 0.2706 insulin "
        "+ 0.6382 hba1c"
    )
    for part in (equation, "R² 0.6008", "Verdict: optimal"):
        assert part in text


def test_exposure_is_an_offset():
    table = survey("poisson")
    fit = fp.regress("y ~ x", table, fp.families.Poisson(exposure="t"))
    other = by_statsmodels("y ~ x", table, "poisson", offset=np.log(table.t))
    assert_allclose(fit.coef, other.params)
    assert_allclose(fit.predict(table.assign(t=2 * table.t)), 2 * other.fittedvalues)


@every_family
def test_predictions_keep_the_new_rows_order_and_gaps(family):
    table, new = survey(family), survey(family, 4, seed=1).set_axis(list("dcba")).drop(columns="y")
    new.loc["c", "x"], new["g"] = np.nan, "b"
    predicted = fp.regress("y ~ x + g", table, family).predict(new)
    assert list(predicted.index) == list("dcba")
    assert_allclose(predicted, by_statsmodels("y ~ x + g", table, family).predict(new))


@pytest.mark.parametrize(("interval", "prefix"), [("confidence", "mean"), ("prediction", "obs")])
def test_prediction_intervals(interval, prefix):
    table, new = survey("gaussian"), survey("gaussian", 5, seed=1)
    found = fp.regress("y ~ x + z", table).predict(new, interval, level=0.9)
    expected = smf.ols("y ~ x + z", table).fit().get_prediction(new).summary_frame(0.1)
    assert_allclose(found, expected[["mean", f"{prefix}_ci_lower", f"{prefix}_ci_upper"]])


@every_family
def test_every_kind_of_table_gives_the_same_fit_and_is_unchanged(family, tmp_path):
    table = survey(family)
    table.to_csv(tmp_path / "表.csv", index=False)
    before, columns = table.copy(deep=True), table.to_dict("list")
    expected = fp.regress("y ~ x + g", table, family, "w").coef
    for data in (columns, pl.DataFrame(columns), tmp_path / "表.csv", str(tmp_path / "表.csv")):
        assert_allclose(fp.regress("y ~ x + g", data, family, table.w.to_numpy()).coef, expected)
    pd.testing.assert_frame_equal(table, before)


def test_a_fit_outlives_changes_to_its_table():
    table = survey("gaussian")
    expected, fit = fp.regress("y ~ x", table).residuals, fp.regress("y ~ x", table)
    table.loc[:, ["x", "y"]] = 0.0
    assert_allclose(fit.residuals, expected)
    assert str(pickle.loads(pickle.dumps(fit))) == str(fit)


def test_incomplete_and_weightless_rows_are_left_out_and_counted():
    table = survey("gaussian")
    table.loc[[3, 4], "x"], table.loc[5, "w"], table.loc[6, "z"] = np.nan, 0, np.nan
    fit, kept = fp.regress("y ~ x", table, weights="w"), table.drop([3, 4, 5])
    assert_allclose(fit.std_error, by_statsmodels("y ~ x", kept, "gaussian", "w").bse)
    assert list(fit.fitted.index) == list(kept.index)
    assert "2 rows left out for a missing value" in str(fit)
    assert "1 row left out for a weight of zero" in str(fit)


@every_family
def test_redundant_columns_are_named_and_left_out(family):
    table = survey(family).assign(total=lambda t: t.x + t.z, constant=0.1, nothing=0.0)
    fit = fp.regress("y ~ constant + x + z + total + nothing + t", table, family)
    assert list(fit.aliased) == ["constant", "total", "nothing"]
    assert "constant, total, nothing" in str(fit)
    assert_allclose(fit.std_error, by_statsmodels("y ~ x + z + t", table, family).bse)
    assert_allclose(fit.predict(table), fit.fitted)
    with pytest.raises(fp.InputError, match="total"):
        fit.predict(table.assign(total=0.0))


@pytest.mark.parametrize("scale", [1e-9, 1e12])
def test_units_change_no_test(scale):
    table = survey("gaussian")
    other = table.assign(y=table.y * scale, x=table.x / scale, w=table.w * 1e-12)
    plain, scaled = (fp.regress("y ~ x + g", each, weights="w") for each in (table, other))
    assert_allclose(scaled.p_value, plain.p_value, rtol=1e-8)
    assert scaled.r_squared == pytest.approx(plain.r_squared)


def test_the_later_of_two_words_is_the_success():
    table = survey("binomial")
    fit = fp.regress("y ~ x", table.assign(y=np.where(table.y, "yes", "no")), "binomial")
    assert_allclose(fit.coef, by_statsmodels("y ~ x", table, "binomial").params)
    assert "P(y = yes)" in str(fit)


def test_as_many_coefficients_as_rows_leave_no_errors():
    fit = fp.regress("y ~ x", {"x": [1, 2], "y": [3, 5]})
    assert_allclose(fit.coef, [1, 2])
    assert fit.std_error.isna().all()
    assert "as many coefficients as rows" in str(fit)


@pytest.mark.parametrize(("family", "y"), [("gaussian", 0.1), ("poisson", 3)])
def test_a_constant_response_shows_no_effect(family, y):
    fit = fp.regress("y ~ x", survey(family).assign(y=y), family)
    assert_allclose(fit.fitted, y)
    assert not fit.p_value["x"] < 0.99
    assert "Verdict: optimal" in str(fit)


def test_explicit_folds_number_the_tables_own_rows():
    table = survey("gaussian")
    table.loc[:9, "x"] = np.nan
    options = {"formula": "y ~ x + z", "penalty": "lasso"}
    found = fp.regress(data=table, cv=[(range(100), range(100, 130))], **options)
    expected = fp.regress(data=table[10:], cv=[(range(90), range(90, 120))], **options)
    assert_allclose(found.cross_validation.error, expected.cross_validation.error)


def test_a_saturated_table_of_counts_may_lack_a_cell():
    fit = fp.regress("y ~ a * b", {"a": list("ppq"), "b": list("uvu"), "y": [3, 5, 8]}, "poisson")
    assert_allclose(np.exp(fit.coef), [3, 8 / 3, 5 / 3])


TABLE = survey("poisson", 30)
BAD_CALLS = {
    "unknown column": ({"formula": "y ~ x + height"}, "height"),
    "unknown response": ({"formula": "height ~ x"}, "height"),
    "no response": ({"formula": "x + z"}, "~"),
    "code": ({"formula": "y ~ __import__('os').getpid()"}, "__import__|getpid"),
    "words as response": ({"formula": "g ~ x"}, "needs numbers"),
    "many classes": ({"formula": "g ~ x", "family": "binomial"}, "two classes"),
    "one class": ({"data": TABLE.assign(y=1), "family": "binomial"}, "one class"),
    "negative count": ({"data": TABLE.assign(y=-1), "family": "poisson"}, "negative"),
    "infinity": ({"data": TABLE.assign(x=np.inf)}, "x"),
    "no rows": ({"data": TABLE[:0]}, "no .*rows"),
    "few rows": ({"formula": "y ~ x + z + t", "data": TABLE[:3]}, "only 3"),
    "missing file": ({"data": "absent.csv"}, "absent.csv"),
    "unknown family": ({"family": "gumbel"}, "gumbel.*gaussian"),
    "unknown weights": ({"weights": "mass"}, "mass"),
    "short weights": ({"weights": [1, 2]}, "weights"),
    "negative weight": ({"data": TABLE.assign(w=-1.0), "weights": "w"}, "negative"),
    "unknown penalty": ({"penalty": "l3"}, "l3.*lasso"),
    "alpha alone": ({"alpha": 0.1}, "penalty"),
    "negative alpha": ({"penalty": "lasso", "alpha": -1}, "alpha"),
    "unknown rule": ({"penalty": "lasso", "alpha": "aic"}, "cv_1se"),
    "large ratio": ({"penalty": "elastic_net", "l1_ratio": 2}, "l1_ratio"),
    "folds alone": ({"cv": 5}, "cv"),
    "folds past the end": ({"penalty": "lasso", "cv": [([0, 1], [30])]}, "30 rows"),
    "ratio of a lasso": ({"penalty": "lasso", "l1_ratio": 0.2}, "l1_ratio"),
}


@pytest.mark.parametrize("name", BAD_CALLS)
def test_bad_input_is_refused_by_name(name):
    changes, message = BAD_CALLS[name]
    with pytest.raises(fp.InputError, match=message):
        fp.regress(**{"formula": "y ~ x", "data": TABLE} | changes)


def test_bad_requests_of_a_fit_are_refused_by_name():
    fit = fp.regress("y ~ x + z", TABLE)
    with pytest.raises(fp.InputError, match="z"):
        fit.predict(TABLE[["x"]])
    with pytest.raises(fp.InputError, match="level"):
        fit.conf_int(95)
    with pytest.raises(fp.InputError, match="interval"):
        fit.predict(TABLE, interval="wide")


def test_a_small_regression_loads_no_heavy_library(tmp_path):
    survey("binomial").to_csv(tmp_path / "table.csv", index=False)
    script = (
        "import sys, fitproof as fp\n"
        f"for family in {FAMILIES}: str(fp.regress('y ~ x + g', sys.argv[1], family))\n"
        "print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, tmp_path / "table.csv"]
    loaded = set(subprocess.check_output(command, text=True).split())
    assert "fitproof" in loaded
    assert not loaded & {"numba", "sklearn", "cvxpy", "matplotlib", "scipy.stats", "scipy.optimize"}


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("cbind(y, x) ~ x", "binomial"),
    ],
)
def test_functions_of_r_are_answered_with_what_to_write(formula, advice):
    with pytest.raises(fp.InputError, match=advice):
        fp.regress(formula, {"y": [1, 3, 2], "x": [1, 2, 3]}, "gaussian")


def test_options_that_agree_with_the_penalty_are_accepted():
    data = {"y": [1, 3, 2, 6], "x": [-1, 1, -1, 1]}
    lasso = fp.regress("y ~ x", data, penalty="lasso", alpha=0.5, l1_ratio=1, cv=np.int64(10))
    ridge = fp.regress("y ~ x", data, penalty="ridge", alpha=0.5, l1_ratio=0)
    assert (lasso.coef["x"], ridge.coef["x"]) == pytest.approx((1.5 - 0.5, 1.5 / (1 + 0.5)))


@pytest.mark.parametrize(
    "family", [fp.families.Poisson(np.ones(3)), fp.families.Cox("e", strata=["x", "e", "y"])]
)
def test_a_family_takes_its_columns_by_name(family):
    with pytest.raises(fp.InputError, match="must be the name of one column"):
        fp.regress("y ~ x", {"y": [1, 3, 2], "x": [1, 2, 3], "e": [1, 1, 1]}, family)


def test_the_null_cox_model_keeps_the_offset():
    data = {"y": [1, 2, 3], "x": [1, 0, 2], "e": [1, 1, 1], "r": [1, 2, 4]}
    fit = fp.regress("y ~ x + offset(log(r))", data, fp.families.Cox("e"))
    assert fit.null_log_likelihood == pytest.approx(np.log(1 / 7 * 2 / 6))
