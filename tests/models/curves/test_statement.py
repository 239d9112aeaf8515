"""The ways to state a curve, and the refusals."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

import fitproof as fp

x = np.linspace(0.5, 5, 30)
noise = np.random.default_rng(0).normal(size=30)
y = 2 * np.exp(0.6 * x) + 0.1 * noise
DATA = {"x": x, "y": y}


@pytest.fixture(scope="module")
def plain():
    return fp.fit_curve("y ~ a*exp(b*x)", DATA)


def in_place(x, a, b):
    result = np.exp(b * x)
    result *= a
    return result


@pytest.mark.parametrize(
    "model",
    [
        "y = a*e^(b*x)",
        "a * np.exp(b * x)",
        "y ～ a＊exp（b＊x）",
        "exponential",
        "y ~ exponential(x)",
        lambda t, a, b: a * np.exp(b * t),
        in_place,
        lambda x, a, b: [a * math.exp(b * each) for each in x],
        lambda x, a=1.0, b=1.0: np.where(x > 0, a * np.exp(b * x), 0),
    ],
)
def test_every_spelling_gives_the_same_fit(model, plain):
    np.testing.assert_allclose(
        fp.fit_curve(model, DATA).table(), plain.table(), rtol=1e-6, atol=1e-30
    )


@pytest.mark.parametrize(
    "name", ["E", "I", "N", "S", "gamma", "e", "pi", "lambda", "a", "时间 (s)"]
)
def test_any_header_is_just_a_column(name, plain):
    data = {name: x, "y": y}
    np.testing.assert_allclose(fp.fit_curve(f"y ~ k*exp(r*`{name}`)", data).coef, plain.coef)
    np.testing.assert_allclose(fp.fit_curve("exponential", data).coef, plain.coef)


def test_several_columns_text_comparisons_and_a_transformed_response():
    group = np.array(["low", "high"] * 15)
    data = pd.DataFrame({"x": x, "g": group, "y": np.exp(np.where(group == "high", 3, 2) * x**0.7)})
    fit = fp.fit_curve('log(y) ~ (a + d*(g == "high"))*x^b', data)
    np.testing.assert_allclose(fit.coef, [2, 1, 0.7])
    assert fit.predict({"x": 1, "g": "low"})[0] == pytest.approx(2)


def test_a_function_that_solves_a_differential_equation(tmp_path):
    def growth(t, a, b):
        return solve_ivp(lambda _, u: b * u, (0, t.max()), [a], t_eval=t, rtol=1e-9).y[0]

    fit = fp.fit_curve(growth, DATA, start=[1, 0.5])
    oracle = fp.fit_curve("y ~ a*exp(b*x)", DATA)
    np.testing.assert_allclose(fit.coef, oracle.coef, rtol=1e-4)
    np.testing.assert_allclose(fit.std_error, oracle.std_error, rtol=1e-3)
    assert fit.plot().axes
    with pytest.raises(fp.InputError, match="holds no code"):
        fit.save(tmp_path / "model.json")


def test_a_function_that_acts_differently_on_symbols_is_not_trusted(plain):
    fit = fp.fit_curve(lambda x, a, b: a * np.exp(b * x * (1 + isinstance(x, np.ndarray))), DATA)
    assert fit.coef["b"] == pytest.approx(plain.coef["b"] / 2)


TRUTHS = {
    "line": 1 + 2 * x,
    "exponential": 2 * np.exp(0.6 * x),
    "power": 3 * x**0.4,
    "logistic": 5 / (1 + np.exp(-3 * (x - 2.5))),
    "gaussian": 4 * np.exp(-((x - 3) ** 2)),
    "hyperbola": 1 + 2 / (x - 0.2),
    "polynomial": x * (x - 2) * (x - 4),
}


@pytest.mark.parametrize("level", [0, 0.003])
@pytest.mark.parametrize("kind", TRUTHS)
def test_cross_validation_finds_the_true_curve(kind, level):
    fit = fp.fit_curve(data={"t": x, "v": TRUTHS[kind] + level * np.ptp(TRUTHS[kind]) * noise})
    assert fit.model == kind
    assert fit.ranking["cv_error"].is_monotonic_increasing
    assert "held-out RMSE" in fit.summary()


def test_the_held_out_error_of_a_line_is_its_leave_one_out_error():
    u, v = x[::3], y[::3]
    leverage = 1 / 10 + (u - u.mean()) ** 2 / np.sum((u - u.mean()) ** 2)
    press = (v - np.polyval(np.polyfit(u, v, 1), u)) / (1 - leverage)
    ranking = fp.fit_curve("y ~ x", {"x": u, "y": v}).ranking.set_index("model")
    assert ranking.loc["line", "cv_error"] == pytest.approx(np.sqrt(np.mean(press**2)))


def test_a_curve_that_is_undefined_stays_in_the_ranking_with_its_reason():
    ranking = fp.fit_curve("y ~ x", {"x": x - 2, "y": y}).ranking.set_index("model")
    assert ranking.loc["power", "remark"] == "undefined for these x"


REFUSALS = [
    ("y ~ a*exp(b*yeer)", {}, "Did you mean 'year'"),
    ("y ~ a*x + b*yearr", {}, "Did you mean 'year'"),
    ("y ~ a*exp(b*q)", {}, "uses no column"),
    ("y ~ 2*x", {}, "no parameters"),
    ("y ~ a*y + x", {}, "is the response"),
    ("y ~ a*__import__('os')", {}, "not allowed"),
    ("y ~ a*x[0]", {}, "not allowed"),
    ("y ~ a*log(x - 1)", {}, "undefined in row 0"),
    ("y ~ a*(x - 1)^b", {}, "Look at row 0"),
    ("y ~ a/(x - 0.5)", {}, "Look at row 0"),
    ("sigmoidal", {}, "named curves"),
    ("y ~ a*x ~ b", {}, "Write the curve"),
    ("y ~ a*x", {"start": {"x": 1}}, "a column"),
    ("y ~ a*x", {"start": {"a": np.nan}}, "finite"),
    ("y ~ a*x", {"start": [1, 2]}, "must be a dict"),
    ("y ~ a*x", {"bounds": {"a": (2, 1)}}, "lower, upper"),
    ("y ~ a*x", {"bounds": {"a": (0, 1)}, "start": {"a": 2}}, "outside"),
    ("y ~ a*x", {"fixed": {"a": 1}}, "nothing to fit"),
    ("y ~ a*x", {"loss": "cubic"}, "loss must"),
    ("y ~ a*x", {"delta": 1}, "only with"),
    ("y ~ a*x", {"degree": 2}, "only with"),
    ("y ~ a*x", {"penalty": "lasso"}, "fp.L1"),
    ("y ~ a*x^b", {"penalty": fp.L1([1, 1, 1])}, "factors"),
    ("y ~ x", {"fixed": {"a": 1}}, "need one curve"),
    ("y ~ " + "+".join(f"a{k}*x" for k in range(51)), {}, "limit of 50"),
    (lambda x, *p: x, {}, "a name for each"),
    (lambda x, a: math.exp(a * x), {}, "whole columns"),
    (lambda x, a: (a * x)[:3], {}, "each of the 30 rows"),
]


@pytest.mark.parametrize(("model", "options", "words"), REFUSALS)
def test_refusals_name_the_cause(model, options, words):
    with pytest.raises(fp.InputError, match=words):
        fp.fit_curve(model, DATA | {"year": x + 2000}, **options)


def test_few_rows_and_constant_data():
    with pytest.raises(fp.InputError, match="only 2 complete rows"):
        fp.fit_curve("logistic", {"x": [1, 2], "y": [1, 3]})
    exact = fp.fit_curve("exponential", {"x": [0, 1], "y": [2, 6]})
    np.testing.assert_allclose(exact.coef, [2, np.log(3)])
    assert exact.std_error.isna().all()
    for level in (0.0, 5.0):
        flat = fp.fit_curve("exponential", {"x": x, "y": 0 * x + level})
        np.testing.assert_allclose(flat.fitted, level)
        assert "Verdict" in flat.summary()
    assert fp.fit_curve("exponential", {"x": 0 * x + 1, "y": y}).undetermined == ("a", "b")
