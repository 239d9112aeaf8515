"""A whole start spares the search only where its fit leaves no doubt."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

import fitproof as fp
from fitproof.models.curves import solve

X, NOISE = np.linspace(0.1, 10, 50), np.random.default_rng(0).normal(0, 0.05, 50)
DECAY, Y = "y ~ a*exp(-b*x) + c", 5 * np.exp(-0.6 * X) + 1 + NOISE


class Searched(Exception):
    pass


@pytest.fixture(autouse=True)
def no_search(monkeypatch):
    def search(*_):
        raise Searched

    monkeypatch.setattr(solve, "search", search)


PEAK = "y ~ a*exp(-(x - b)^2/c^2)"
WAVE = "y ~ a*sin(w*x + p) + b*x"
NUMPY = {"exp": np.exp, "sin": np.sin, "x": X}


def peak(place, height=5.0):
    return height * np.exp(-((X - place) ** 2))


@pytest.mark.parametrize(
    ("source", "truth"),
    [
        ("a*exp(-b*x) + c", {"a": 5, "b": 0.6, "c": 1}),
        ("V*x/(K + x)", {"V": 3, "K": 0.8}),
        ("a*(x - 0.1)**b", {"a": 2, "b": 0.5}),
        ("a*exp(-(x - b)**2/c**2)", {"a": 5, "b": 4, "c": 1}),
        ("a*exp(-x/t)*sin(w*x + p)", {"a": 5, "t": 4, "w": 1.3, "p": 1}),
    ],
)
@pytest.mark.parametrize("weights", [None, 1 + X])
def test_a_good_start_needs_no_search(source, truth, weights):
    def shape(_, *values):
        return eval(source, NUMPY | dict(zip(truth, values, strict=True)))

    y, start = shape(X, *truth.values()) + NOISE, [1.1 * each for each in truth.values()]
    fit = fp.fit_curve(f"y ~ {source}", {"x": X, "y": y}, start, weights=weights)
    sigma = None if weights is None else weights**-0.5
    best, covariance = curve_fit(shape, X, y, start, sigma, ftol=1e-14, xtol=1e-14)
    assert_allclose(fit.coef, best, rtol=1e-7)
    assert_allclose(fit.std_error, np.sqrt(covariance.diagonal()), rtol=1e-4)
    assert fit.solution.status == "local"
    assert fit.solution.certificate.stationarity < 1e-20


def test_a_monotone_curve_needs_no_search_where_its_rows_fall_in_groups():
    x = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], 4)
    y = np.tile([210, 210, 160, 160], 6) * x / (0.06 + x) + 100 * NOISE[:24]
    fit = fp.fit_curve("y ~ V*x/(K + x)", {"x": x, "y": y}, [200, 0.1])
    best, _ = curve_fit(lambda x, v, k: v * x / (k + x), x, y, [200, 0.1], ftol=1e-14)
    assert_allclose(fit.coef, best, rtol=1e-6)


def test_exact_data_held_values_idle_bounds_and_long_tables_need_no_search():
    x = np.linspace(0, 10, 30_000)
    for data in ({"x": X, "y": Y - NOISE}, {"x": x, "y": 5 * np.exp(-0.6 * x) + 1}):
        fit = fp.fit_curve(DECAY, data, {"a": 1, "b": 2}, fixed={"c": 1}, bounds={"b": (0, 9)})
        assert_allclose(fit.coef, [5, 0.6, 1], rtol=1e-12)


@pytest.mark.parametrize(
    ("model", "y", "start"),
    [
        pytest.param(DECAY, Y + 2 * np.sin(2 * X), [4, 0.5, 1], id="structure"),
        pytest.param(DECAY, Y + 50 * NOISE, [4, 0.5, 1], id="faint"),
        pytest.param(DECAY, Y + 9 * (np.arange(50) == 20), [4, 0.5, 1], id="one row"),
        pytest.param("y ~ a*exp(-b*x + d) + c", Y, [4, 0.5, 0.1, 1], id="undetermined"),
        pytest.param(PEAK, peak(2) + peak(8, 5.1) + NOISE, [5, 2, 1], id="the lower peak"),
        pytest.param(WAVE, np.sin(9 * X) + 50 * X + NOISE, [0.2, 8.1, 4, 50], id="side lobe"),
        pytest.param(WAVE, np.sin(X + 3) + X + NOISE, [1, 1, 0.1, 1], id="twin"),
    ],
)
def test_a_fit_in_doubt_is_searched(model, y, start):
    with pytest.raises(Searched):
        fp.fit_curve(model, {"x": X, "y": y}, start)


@pytest.mark.parametrize("kind", [dict, partial(pd.DataFrame, copy=False)])
def test_what_is_found_later_ignores_changes_to_the_callers_arrays(kind):
    expected = fp.fit_curve(DECAY, {"x": X, "y": Y}, [4, 0.5, 1], weights=1 + X)
    x, y, weights = X.copy(), Y.copy(), 1 + X
    fit = fp.fit_curve(DECAY, kind({"x": x, "y": y}), [4, 0.5, 1], weights=weights)
    x[:], y[:], weights[:], fit.solution.x[:] = 0, 0, 1, 1
    for each in (pickle.loads(pickle.dumps(fit)), fit):
        assert each.table().equals(expected.table())
        assert each.residuals.equals(expected.residuals)
