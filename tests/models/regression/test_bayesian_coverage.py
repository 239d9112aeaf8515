"""Under the default prior, intervals hold what they claim."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fitproof as fp


def draw(rng, n, effects, correlation=0.0):
    """Rows with unit noise, whose columns have units far apart; and the true coefficients."""
    places = np.arange(len(effects))
    root = np.linalg.cholesky(correlation ** np.abs(places - places[:, None]))
    X, units = rng.normal(size=(n, len(places))) @ root.T, 100.0 ** (places % 3 - 1)
    data = pd.DataFrame(X * units).add_prefix("x").assign(y=X @ effects + rng.normal(size=n))
    return data, np.append(0, effects / units)


def among_zeros(count, *effects):
    return np.pad(np.array(effects, float), (0, count - len(effects)))


CASES = {
    "weak": (50, np.array([0.1, -0.15, 0.05, 0, 0.1]), 0.0),
    "strong, few rows": (10, np.array([1, -1, 2, 0.5, -1.5, 1]), 0.0),
    "one large": (80, among_zeros(20, 0.9), 0.0),
    "wide, two large": (25, among_zeros(30, 3, -2), 0.0),
}
RUNS = 30


@pytest.mark.parametrize(("n", "effects", "correlation"), CASES.values(), ids=CASES)
def test_each_interval_covers(n, effects, correlation):
    rng, held, predicted = np.random.default_rng(5), 0, []
    for _ in range(RUNS):
        data, truth = draw(rng, n + 100, effects, correlation)
        fit = fp.regress("y ~ .", data[:n], "bayesian")
        ends, new = fit.conf_int(), fit.predict(data[n:], "prediction")
        held += (ends.lower <= truth) & (truth <= ends.upper)
        predicted.append(data.y[n:].between(new.lower, new.upper))
    assert held.min() >= stats.binom.ppf(0.001, RUNS, 0.95)
    assert held.mean() > 0.9 * RUNS
    assert 0.91 < np.mean(predicted) < 0.99


@pytest.mark.parametrize("n", [40, 200])
@pytest.mark.parametrize("size", [2, 1e6])
def test_a_lone_effect_is_estimated_as_if_the_zeros_were_known(n, size):
    data, _ = draw(np.random.default_rng(1), n, among_zeros(60, size))
    fit, told = fp.regress("y ~ .", data, "bayesian"), fp.regress("y ~ x0", data)
    assert fit.coef["x0"] == pytest.approx(told.coef["x0"], abs=told.std_error["x0"])
    assert fit.solution.status == "optimal"


def test_copies_of_a_column_share_its_large_effect():
    data, truth = draw(np.random.default_rng(2), 80, among_zeros(20, 2))
    fit = fp.regress("y ~ .", data.assign(twin=data.x0), "bayesian")
    assert fit.coef["twin"] == pytest.approx(fit.coef["x0"])
    assert fit.coef["twin"] == pytest.approx(truth[1] / 2, rel=0.15)
    assert fit.p_value["twin"] > 0.05


def test_the_weights_unit_does_not_matter():
    rng = np.random.default_rng(0)
    data, w = draw(rng, 30, among_zeros(8, 3))[0], rng.random(30)
    fit, scaled = (fp.regress("y ~ .", data, "bayesian", size * w) for size in (1, 1e8))
    assert_allclose(fit.table(), scaled.table(), rtol=1e-7)
