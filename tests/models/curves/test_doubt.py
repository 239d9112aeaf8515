"""A whole start spares the search only where its fit leaves no doubt."""

import numpy as np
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


def test_a_good_start_needs_no_search():
    fit = fp.fit_curve(DECAY, {"x": X, "y": Y}, [4, 0.5, 1])
    best, covariance = curve_fit(lambda x, a, b, c: a * np.exp(-b * x) + c, X, Y, [4, 0.5, 1])
    assert_allclose(fit.coef, best, rtol=1e-6)
    assert_allclose(fit.std_error, np.sqrt(covariance.diagonal()), rtol=1e-4)


@pytest.mark.parametrize(
    ("model", "y", "start"),
    [
        pytest.param(DECAY, Y + 0.2 * np.sin(2 * X), [4, 0.5, 1], id="structure"),
        pytest.param(DECAY, Y + 20 * NOISE, [4, 0.5, 1], id="faint"),
        pytest.param(DECAY, Y + (np.arange(50) == 20), [4, 0.5, 1], id="one row"),
        pytest.param(DECAY, Y, [4, 0.05, 1], id="ran far"),
        pytest.param("y ~ a*exp(-b*x + d) + c", Y, [4, 0.5, 0.1, 1], id="undetermined"),
        pytest.param("y ~ a*sin(b*x)", 5 * np.sin(0.1 * X) + NOISE, [5, 0.1], id="wave"),
        pytest.param(
            "y ~ a*exp(-(x - b)^2)", 5 * np.exp(-((X - 4) ** 2)) + NOISE, [5, 4], id="peak"
        ),
    ],
)
def test_a_fit_in_doubt_is_searched(model, y, start):
    with pytest.raises(Searched):
        fp.fit_curve(model, {"x": X, "y": y}, start)
