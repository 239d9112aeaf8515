"""Multiplicative errors, the choice between the two kinds, and parameters that get no test."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, stats

import fitproof as fp
from fitproof.display.language import language

noise = np.random.default_rng(5).normal(size=40)
x = np.geomspace(0.01, 100, 40)
u = np.linspace(0.2, 4, 40)
POWER = {"x": x, "y": 8 * x**0.75 * np.exp(0.5 * noise)}


@pytest.mark.parametrize(
    ("kind", "column", "predictor"), [("power", x, np.log(x)), ("exponential", u, u)]
)
def test_a_law_is_the_regression_of_the_logarithm(kind, column, predictor):
    y = POWER["y"]
    fit = fp.fit_curve(kind, {"x": column, "y": y}, errors="multiplicative")
    oracle = sm.OLS(np.log(y), sm.add_constant(predictor)).fit()
    a, b = np.exp(oracle.params[0]), oracle.params[1]
    assert fit.solution.status == "optimal"
    assert_allclose(fit.coef, [a, b])
    assert_allclose(fit.std_error, oracle.bse * [a, 1])
    assert_allclose(fit.conf_int(0.9), [np.exp(oracle.conf_int(0.1)[0]), oracle.conf_int(0.1)[1]])
    assert_allclose(fit.p_value, [np.nan, oracle.pvalues[1]])
    assert_allclose(fit.fitted, np.exp(oracle.fittedvalues))
    bands = np.exp(oracle.get_prediction().summary_frame())
    for interval, prefix in {"confidence": "mean", "prediction": "obs"}.items():
        wanted = bands[["mean", f"{prefix}_ci_lower", f"{prefix}_ci_upper"]]
        assert_allclose(fit.predict(column, interval), wanted)
    law = stats.lognorm(np.sqrt(oracle.ssr / 40), scale=fit.fitted)
    assert fit.aic == pytest.approx(6 - 2 * law.logpdf(y).sum())


def saturation(x, a, b):
    return np.array([a * each / (b + each) for each in x])


@pytest.mark.parametrize("model", ["y ~ a*x/(b + x)", saturation])
def test_any_curve_takes_multiplicative_errors(model):
    y = saturation(x, 5, 2) * np.exp(0.3 * noise)
    fit = fp.fit_curve(model, {"x": x, "y": y}, errors="multiplicative")
    best, covariance = optimize.curve_fit(
        lambda x, a, b: np.log(saturation(x, a, b)), x, np.log(y), [5, 2], xtol=1e-12
    )
    assert_allclose(fit.coef, best, rtol=1e-5)
    assert_allclose(fit.covariance, covariance, rtol=1e-3)
    assert fit.multipliers == ("a",)


def test_growing_errors_are_found_reported_and_saved(tmp_path):
    fit = fp.fit_curve(data=POWER)
    assert (fit.model, fit.errors) == ("power", "multiplicative")
    assert [panel.get_yscale() for panel in fit.plot().axes] == ["log", "linear"]
    fit.report(tmp_path / "fit.md")
    assert "within a factor of" in (tmp_path / "fit.md").read_text("utf-8")
    fit.save(tmp_path / "fit.json")
    loaded = fp.load(tmp_path / "fit.json")
    assert loaded.summary() == fit.summary()
    pd.testing.assert_frame_equal(loaded.predict(x, "prediction"), fit.predict(x, "prediction"))
    with language("zh"):
        assert "乘性误差" in loaded.summary()


def test_even_errors_stay_additive_and_the_simpler_curve_wins():
    fit = fp.fit_curve(data={"x": u, "y": 3 * np.exp(0.8 * u) + noise})
    assert (fit.model, fit.errors) == ("exponential", "additive")


@pytest.mark.parametrize(
    ("kind", "y", "truth"),
    [
        ("logistic4", 2 + 5 / (1 + np.exp(-3 * (u - 2.5))), [7, 3, 2.5, 2]),
        ("hill", 1 + 8 / (1 + (u / 1.5) ** 4), [1, 4, 1.5, 9]),
    ],
)
def test_the_four_parameter_curves(kind, y, truth):
    assert_allclose(fp.fit_curve(kind, {"x": u, "y": y}).coef, truth)


def test_multiplicative_errors_need_a_positive_response():
    with pytest.raises(fp.InputError, match=r"row 0.*positive response"):
        fp.fit_curve("power", {"x": u, "y": u - 0.2}, errors="multiplicative")
    with pytest.raises(fp.InputError, match="errors must be one of"):
        fp.fit_curve("power", POWER, errors="log")


@pytest.mark.parametrize(
    ("model", "y", "bounds", "untested"),
    [
        ("y ~ (a + b)*x", 2 * u + noise / 20, {"b": (0, None)}, "ab"),
        ("y ~ a*exp(b*x) + c", 2 * u + noise - np.polyval(np.polyfit(u, noise, 2), u), None, "abc"),
        ("logistic", np.exp(u + u * u / 20) + noise / 20, None, "ac"),
    ],
)
def test_an_undetermined_parameter_is_not_tested(model, y, bounds, untested):
    fit = fp.fit_curve(model, {"x": u, "y": y}, bounds=bounds)
    assert "".join(fit.p_value.index[fit.p_value.isna()]) == untested
    assert "The data cannot determine" in fit.summary()


def test_a_lad_parameter_that_rests_on_one_row_is_not_tested():
    data = {"x": u, "z": 1.0 * (np.arange(40) == 7), "y": np.exp(u / 2) + noise / 10}
    fit = fp.fit_curve("y ~ a*exp(b*x) + c*z", data, loss="absolute")
    assert fit.p_value.isna().tolist() == [False, False, True]
