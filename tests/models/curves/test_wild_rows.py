"""One huge response must not decide, or hide, what the other rows say."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fitproof as fp

x = np.linspace(0.2, 4, 30)
CURVES = {
    "y ~ a*x^b": 2 * x**0.7,
    "y ~ a*x + b*x^2": x + x * x / 3,
    "y ~ a*x*exp(-(x - b)^2)": 3 * x * np.exp(-((x - 2) ** 2)),
}


def sample(model):
    random = np.random.default_rng(list(CURVES).index(model))
    return CURVES[model] + random.normal(0, 0.05, len(x)), random


@pytest.mark.parametrize("loss", ["absolute", "huber"])
@pytest.mark.parametrize("model", CURVES)
def test_a_more_extreme_outlier_leaves_a_robust_curve_as_it_was(model, loss):
    y, random = sample(model)
    clean, row = fp.fit_curve(model, {"x": x, "y": y}), random.integers(30)
    found = []
    for size in (1e4, 1e12, 1e37):
        y[row] = size
        found.append(fp.fit_curve(model, {"x": x, "y": y}, loss=loss).coef)
    assert_allclose(found[0], clean.coef, atol=0.05)
    assert_allclose(found[1:], [found[0]] * 2, rtol=1e-7)


@pytest.mark.parametrize("loss", ["squared", "absolute", "huber", "minimax"])
@pytest.mark.parametrize("model", CURVES)
def test_a_row_that_no_parameter_affects_leaves_the_answer_as_it_was(model, loss):
    y, random = sample(model)
    before = fp.fit_curve(model, {"x": x, "y": y}, loss=loss)
    huge = 10 ** random.uniform(4, 37)
    after = fp.fit_curve(model, {"x": np.append(x, 0), "y": np.append(y, huge)}, loss=loss)
    assert_allclose(after.coef, before.coef, rtol=1e-6)
    assert after.solution.status == before.solution.status
    assert after.solution.objective > 1e-3 * huge


def test_a_huge_row_that_a_bound_holds_back_leaves_the_other_parameters_right():
    y = sample("y ~ a*x^b")[0]
    data = {"x": np.append(x, 1), "y": np.append(y, 1e30)}
    held = fp.fit_curve("y ~ 2*x^b", {"x": x, "y": y}).coef["b"]
    assert_allclose(fp.fit_curve("y ~ a*x^b", data, bounds={"a": (0, 2)}).coef, [2, held])


def test_a_narrow_peak_is_no_outlier():
    u = np.linspace(0, 10, 101)
    y = 1e6 * np.exp(-((u - 3.02) ** 2) / 0.005) + np.random.default_rng(0).normal(size=101)
    fit = fp.fit_curve("gaussian", {"x": u, "y": y}, loss="absolute")
    assert_allclose(fit.coef, [1e6, 3.02, 0.05], rtol=1e-3)
