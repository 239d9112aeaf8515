"""Errors, bands, diagnostics, saving and plots of a fitted curve."""

import pickle
from pathlib import Path

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.optimize import curve_fit

import fitproof as fp
from fitproof.tables.formula.expressions import FUNCTIONS

rng = np.random.default_rng(0)
x = np.linspace(0.2, 4, 40)
DATA = pd.DataFrame({"x": x, "y": 3 * np.exp(-0.8 * x) + 1 + rng.normal(0, 0.05, 40)})
DATA["w"] = rng.uniform(0.5, 2, 40)
DECAY = "y ~ a*exp(-b*x) + c"
SAVED = Path(__file__).parents[2] / "data" / "curves"


def decay(x, a, b, c):
    return a * np.exp(-b * x) + c


def slopes(x, a, b, c):
    return np.column_stack([np.exp(-b * x), -a * x * np.exp(-b * x), np.ones(len(x))])


@pytest.mark.parametrize("weights", [None, "w"])
def test_estimates_errors_and_bands_match_scipy(weights):
    w = np.ones(40) if weights is None else DATA["w"].to_numpy()
    best, covariance = curve_fit(decay, x, DATA["y"], [3, 1, 1], w**-0.5, jac=slopes, ftol=1e-15)
    fit = fp.fit_curve(DECAY, DATA, weights=weights)
    np.testing.assert_allclose(fit.coef, best, rtol=1e-7)
    np.testing.assert_allclose(fit.covariance, covariance, atol=1e-6 * covariance.max())
    variance = np.einsum("ij,jk,ik->i", slopes(x, *best), covariance, slopes(x, *best))
    noise = w @ (DATA["y"] - decay(x, *best)) ** 2 / 37
    for interval, extra in [("confidence", 0), ("prediction", noise / w)]:
        upper = decay(x, *best) + stats.t.ppf(0.95, 37) * np.sqrt(variance + extra)
        np.testing.assert_allclose(fit.predict(DATA, interval, 0.9)["upper"], upper, rtol=1e-6)
    normal = stats.norm.logpdf(fit.residuals, scale=np.sqrt(fit.rss / 40 / w)).sum()
    assert (fit.log_likelihood, fit.aic) == pytest.approx((normal, 8 - 2 * normal))


STEPS = {"floor", "ceil", "ceiling", "sign"}
SMOOTH = sorted(set(FUNCTIONS) - STEPS - {"minimum", "maximum", "pmin", "pmax", "power", "I"})
MPMATH = {"abs": abs, "square": lambda u: u * u, "exp2": lambda u: 2**u}
MPMATH["as.numeric"] = lambda u: u
MPMATH["log2"] = lambda u: mpmath.log(u, 2)


@pytest.mark.parametrize("name", SMOOTH)
def test_every_functions_derivative_matches_mpmath(name):
    function = MPMATH.get(name) or getattr(mpmath, name.replace("arc", "a"))
    u = np.linspace(0.1, 0.9, 9)
    y = [float(function(mpmath.mpf(0.7 * each))) + 1e-3 * (-1) ** k for k, each in enumerate(u)]
    fit = fp.fit_curve(f"y ~ {name}(b*u)", {"u": u, "y": y}, {"b": 0.7})
    b = fit.coef["b"]
    exact = [float(mpmath.diff(lambda t, each=each: function(t * each), b)) for each in u]
    assert fit.std_error["b"] == pytest.approx(fit.residual_sd / np.linalg.norm(exact), rel=1e-8)


@pytest.mark.parametrize(
    "pair",
    [("squared", "gaussian"), ("absolute", "lad"), ("huber", "huber"), ("minimax", "minimax")],
)
def test_a_curve_that_is_linear_in_its_parameters_is_the_regression_and_is_proved(pair):
    fit = fp.fit_curve("y ~ a + b*log(x) + c*x", DATA, loss=pair[0], weights="w")
    regression = fp.regress("y ~ log(x) + x", DATA, pair[1], "w")
    assert fit.solution.status == "optimal"
    np.testing.assert_allclose(fit.table(), regression.table(), rtol=1e-4, atol=1e-12)


def test_diagnostics_are_those_of_the_tangent_regression():
    fit = fp.fit_curve(DECAY, DATA)
    oracle = sm.OLS(fit.residuals, slopes(x, *fit.coef)).fit().get_influence()
    found = fit.diagnostics()
    np.testing.assert_allclose(found.cooks_distance, oracle.cooks_distance[0], rtol=1e-6)
    np.testing.assert_allclose(found.studentized_residual, oracle.resid_studentized_external)
    assert "Least-squares curve of y" in found.summary()
    assert "VIF" not in found.summary()


@pytest.mark.parametrize(
    ("source", "named", "simpler"),
    [
        ("a*b*x + c", ("a", "b"), "a*x + c"),
        ("a*exp(d - b*x) + c", ("a", "d"), "a*exp(-b*x) + c"),
        ("a*x + b*x + c", ("a", "b"), "a*x + c"),
    ],
)
def test_parameters_that_cannot_be_told_apart_are_named_and_the_rest_keep_their_errors(
    source, named, simpler
):
    fit, oracle = fp.fit_curve(f"y ~ {source}", DATA), fp.fit_curve(f"y ~ {simpler}", DATA)
    assert fit.undetermined == named
    assert fit.std_error[list(named)].isna().all()
    assert fit.std_error["c"] == pytest.approx(oracle.std_error["c"])
    np.testing.assert_allclose(fit.predict([9], "confidence"), oracle.predict([9], "confidence"))
    assert "cannot determine" in fit.summary()


def test_a_limit_that_is_never_reached_gets_no_errors():
    fit = fp.fit_curve("y ~ V*x/(K + x)", {"x": x, "y": x + 0.01 * x**2}, bounds={"K": (0, None)})
    assert fit.undetermined == ("V", "K")
    assert fit.rss == pytest.approx(sm.OLS(x + 0.01 * x**2, x).fit().ssr, rel=1e-6)


def test_a_row_that_the_data_do_not_determine_is_refused():
    fit = fp.fit_curve("y ~ a*x + b*z", DATA.assign(z=2 * x))
    assert fit.predict({"x": 1, "z": 2})[0] == pytest.approx(x @ DATA["y"] / (x @ x))
    with pytest.raises(fp.InputError, match="do not determine"):
        fit.predict({"x": 1, "z": 3})


def test_intervals_cover():
    hits = []
    for seed in range(150):
        y = decay(x, 3, 0.8, 1) + np.random.default_rng(seed).normal(0, 0.05, 40)
        ends = fp.fit_curve(DECAY, {"x": x, "y": y}).conf_int()
        hits.append((ends["lower"] < [3, 0.8, 1]) & (ends["upper"] > [3, 0.8, 1]))
    assert 0.91 < np.mean(hits) < 0.99


def test_incomplete_rows_are_counted_in_the_fit_and_kept_in_predictions():
    holed = DATA.assign(x=DATA["x"].mask(DATA.index == 3))
    fit = fp.fit_curve(DECAY, holed)
    assert (fit.n, fit.notes) == (39, ("1 row left out for a missing value.",))
    assert fit.predict(holed).isna().tolist() == (DATA.index == 3).tolist()


FITS = {
    "weighted": lambda: fp.fit_curve(DECAY, DATA, weights="w"),
    "huber": lambda: fp.fit_curve(DECAY, DATA, loss="huber", bounds={"c": (1.1, None)}),
    "function": lambda: fp.fit_curve(decay, DATA, fixed={"a": 3}),
    "compared": lambda: fp.fit_curve("y ~ x", DATA),
    "penalised": lambda: fp.fit_curve(DECAY, DATA, penalty=0.1 * fp.L1()),
}


@pytest.mark.parametrize("name", FITS)
def test_saving_keeps_everything_and_plots_draw(name, tmp_path):
    fit, interval = FITS[name](), None if name == "penalised" else "prediction"
    fit.save(tmp_path / "curve.json")
    for copy in (fp.load(tmp_path / "curve.json"), pickle.loads(pickle.dumps(fit))):
        assert copy.summary() == fit.summary()
        assert copy.predict(DATA, interval).equals(fit.predict(DATA, interval))
    lines = fit.plot().axes[0].lines
    np.testing.assert_allclose(lines[0].get_ydata(), DATA["y"])
    np.testing.assert_allclose(lines[1].get_ydata(), fit.predict(lines[1].get_xdata()))


@pytest.mark.parametrize("name", FITS)
def test_files_of_version_2_still_predict_the_same(name):
    expected = pd.read_csv(SAVED / "predictions.csv")
    np.testing.assert_allclose(fp.load(SAVED / f"{name}.json").predict(expected), expected[name])


def test_the_printed_equation_gives_the_fitted_values():
    year = np.arange(2000.0, 2025)
    fit = fp.fit_curve("y ~ polynomial(x, 2)", {"x": year, "y": np.sin(year / 9)})
    printed = fit.blocks()[2].pieces
    values = eval(" ".join(printed).removeprefix("y = ").replace("^", "**"), {"x": year})
    np.testing.assert_allclose(values, fit.fitted, atol=0.02 * fit.residual_sd)
