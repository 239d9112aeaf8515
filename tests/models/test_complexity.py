"""Errors against degree and penalty, checked by NumPy's polynomials and by closed forms."""

import io

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.polynomial import Polynomial

import fitproof as fp
from fitproof.models.complexity.curves import bias_variance, choose_degree, error_curve


def wave(n, seed=0, origin=0.0):
    x = np.linspace(0, 1, n)
    truth = np.sin(2 * np.pi * x)
    noise = np.random.default_rng(seed).normal(0, 0.3, n)
    return pd.DataFrame({"x": origin + 30 * x, "y": truth + noise, "f": truth})


def squares(train, test, degree):
    return np.mean((Polynomial.fit(train.x, train.y, degree)(test.x) - test.y) ** 2)


@pytest.mark.parametrize("origin", [0, 1995])
def test_ten_points_up_to_degree_nine(origin):
    train, test = wave(10, origin=origin), wave(100, 1, origin)
    table = error_curve("y ~ x", train, 9, test=test).table()
    assert list(table.test) == pytest.approx([squares(train, test, d) for d in range(10)])
    assert list(table.train[:9]) == pytest.approx([squares(train, train, d) for d in range(9)])
    assert table.train[9] == 0


@pytest.mark.parametrize("origin", [0, 1995])
def test_the_choice_follows_leave_one_out_errors(origin):
    data = wave(10, origin=origin)
    left_out = np.array(
        [[squares(data.drop(i), data.loc[[i]], d) for i in range(10)] for d in range(9)]
    )
    error, reach = left_out.mean(axis=1), left_out.std(axis=1, ddof=1) / np.sqrt(10)
    choice = choose_degree("y ~ x", data)
    assert list(choice.table().cv[:9]) == pytest.approx(error)
    assert np.isnan(choice.table().cv[9])
    assert "From degree 9 on" in choice.summary()
    assert choice.degree == error.argmin()
    assert choice.fit.rss / 10 == pytest.approx(squares(data, data, choice.degree))
    simplest = np.argmax(error <= error.min() + reach[error.argmin()])
    assert choose_degree("y ~ x", data, rule="cv_1se").degree == simplest


def test_an_exact_polynomial_gets_its_own_degree():
    x = np.arange(1990.0, 2020)
    assert choose_degree("y ~ x", {"x": x, "y": 1e-9 * (x - 2001.3) ** 2}).degree == 2


def test_a_skewed_predictor_keeps_every_degree():
    x, y = np.geomspace(1e-3, 1e3, 25), np.random.default_rng(0).normal(size=25)
    with mpmath.workdps(150):
        powers = mpmath.matrix([[mpmath.mpf(value) ** k for k in range(11)] for value in x])
        exact = float(mpmath.qr_solve(powers, mpmath.matrix(y))[1]) ** 2 / 25
    assert error_curve("y ~ x", {"x": x, "y": y}).errors["train"][10] == pytest.approx(exact)


def test_other_terms_and_offsets_stay_in_the_model():
    data = wave(60).assign(g=["u", "v"] * 30, z=np.cos(np.arange(60.0)))
    data = data.assign(y=data.y + 4 * (data.g == "v") + data.z).rename(columns={"x": "剂量 (mg)"})
    choice = choose_degree("y ~ g + `剂量 (mg)` + offset(z)", data, 6)
    assert choice.degree >= 3
    assert choice.fit.coef["g[T.v]"] == pytest.approx(4, abs=0.3)
    assert choice.fit.rss / 60 == pytest.approx(choice.table().train[choice.degree])


def test_degree_zero_keeps_the_same_rows():
    data = {"x": [1, 2, 3, 4, 5, 6, None], "y": [1, -1, 0, 0, -1, 1, 700]}
    choice = choose_degree("y ~ x", data, 1)
    assert (choice.degree, choice.fit.n) == (0, 6)


def test_test_rows_use_the_training_transforms():
    train, test = wave(30), wave(20, 1).assign(y=lambda d: 3 * d.y + 1)
    test.loc[0, "y"] = test.loc[1, "x"] = np.nan
    plain = error_curve("y ~ x", train, 3, test=test.dropna())
    scaled = error_curve("scale(y) ~ scale(x)", train, 3, test=test)
    assert scaled.errors["test"] * train.y.var() == pytest.approx(plain.errors["test"])
    assert "2 test rows left out" in scaled.summary()


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_a_penalty_means_what_it_does_in_regress(penalty):
    data, formula = wave(40), "y ~ poly(x, 6)"
    curve = error_curve(formula, data, penalty=penalty, cv=4)
    search = fp.regress(formula, data, penalty=penalty, cv=4).cross_validation
    assert curve.values == pytest.approx(search.strengths[::3])
    assert curve.errors["cv"] == pytest.approx(2 * search.error[::3], rel=1e-5)
    fit = fp.regress(formula, data, penalty=penalty, alpha=curve.best)
    assert curve.table().train[curve.best] == pytest.approx(fit.rss / 40)


def test_bias_and_variance_of_polynomials_have_closed_forms():
    data = wave(10, origin=1995)
    split = bias_variance("y ~ x", data, 9, truth="f", noise_sd=0.3, resamples=20_000).table()
    exact = data.assign(y=data.f)
    bias = [squares(exact, exact, d) for d in range(10)]
    assert list(split.bias_squared) == pytest.approx(bias, abs=1e-3)
    assert list(split.variance) == pytest.approx(0.09 * np.arange(1, 11) / 10, rel=0.04)
    assert list(split.total) == pytest.approx(split.bias_squared + split.variance + 0.09)


def test_ridge_trades_variance_for_bias_as_its_shrinkage_says():
    data = wave(30).eval("f = x / 10")
    options = {"truth": "f", "noise_sd": 1, "resamples": 150}
    split = bias_variance("y ~ x", data, penalty="ridge", alphas=[1, 4], **options).table()
    kept = 1 / (1 + split.index.to_numpy())
    assert list(split.bias_squared) == pytest.approx((1 - kept) ** 2 * data.f.var(ddof=0), rel=0.1)
    assert list(split.variance) == pytest.approx((1 + kept**2) / 30, rel=0.3)


def test_the_truth_may_be_a_column_an_array_or_a_function():
    data = wave(20)
    data.loc[3, "y"] = np.nan
    truths = ["f", data.f.to_numpy(), lambda frame: frame.f]
    first, *rest = (bias_variance("y ~ x", data, 4, truth=truth).table() for truth in truths)
    assert all(first.equals(other) for other in rest)
    assert first.noise[0] == pytest.approx((data.y - data.f).var())
    assert not first.equals(bias_variance("y ~ x", data, 4, truth="f", seed=1).table())


def test_without_the_truth_a_stand_in_is_named():
    data = wave(80)
    split, choice = bias_variance("y ~ x", data), choose_degree("y ~ x", data)
    assert split.stand_in == choice.degree
    assert split.errors["noise"][0] == pytest.approx(choice.fit.residual_sd**2)
    assert "truth is unknown" in split.summary()
    options = {"penalty": "ridge", "alphas": [1], "resamples": 2}
    ridge = fp.regress("y ~ x", data, penalty="ridge", alpha=1)
    noise = bias_variance("y ~ x", data, **options).errors["noise"]
    assert noise == pytest.approx(ridge.rss / (80 - 1.5))


def test_results_plot_their_own_numbers():
    data = wave(12).rename(columns={"x": r"$\bad{$"})
    formula = r"y ~ `$\bad{$`"
    choice, split = choose_degree(formula, data), bias_variance(formula, data, truth="f")
    for result in (choice, choice.curve, split):
        figure = result.plot()
        figure.savefig(io.BytesIO())
        assert list(figure.axes[0].lines[0].get_ydata()) == list(result.table().iloc[:, 0])
    assert choice.points == pytest.approx(data.iloc[:, :2].to_numpy().T)


@pytest.mark.parametrize(
    ("function", "formula", "options", "message"),
    [
        (choose_degree, "y ~ x + f", {}, "variable="),
        (choose_degree, "y ~ poly(x, 2)", {}, "plain numeric"),
        (choose_degree, "y ~ x * f", {"variable": "x"}, "part of"),
        (choose_degree, "y ~ 0 + x", {}, "intercept"),
        (choose_degree, "y ~ x", {"max_degree": 10}, "9 at most"),
        (choose_degree, "y ~ x", {"max_degree": 2.5}, "whole number"),
        (choose_degree, "y ~ x", {"rule": "best"}, "cv_1se"),
        (choose_degree, "C(y) ~ x", {}, "a number"),
        (error_curve, "y ~ x", {"alphas": [1]}, "without a penalty"),
        (error_curve, "y ~ x", {"penalty": "ridge", "max_degree": 3}, "poly"),
        (error_curve, "y ~ x", {"test": {"x": [1.0]}}, "no column 'y'"),
        (bias_variance, "y ~ x", {"truth": [1, 2]}, "10 values"),
        (bias_variance, "y ~ .", {"truth": "f", "variable": "x"}, "is the truth"),
        (bias_variance, "y ~ x", {"resamples": 1}, "resamples"),
    ],
)
def test_refusals(function, formula, options, message):
    with pytest.raises(fp.InputError, match=message):
        function(formula, wave(10), **options)
