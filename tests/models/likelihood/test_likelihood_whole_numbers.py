"""Whole numbers as counts and as rounded measurements."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import fitproof as fp

random = np.random.default_rng(7)
COUNTS = {
    "poisson": random.poisson(2, 200),
    "geometric": random.geometric(0.25, 200),
    "overdispersed": random.negative_binomial(1, 1 / 11, 200),
    "extra zeros": random.poisson(4, 500) * (random.random(500) < 0.7),
}
MEASUREMENTS = {
    "heights": (1, random.normal(170, 7, 200)),
    "weights": (5, random.lognormal(5, 0.2, 200)),
    "incomes": (100, random.lognormal(9, 0.7, 200)),
    "lifetimes": (1, random.exponential(150, 200)),
}


@pytest.mark.parametrize("name", COUNTS)
def test_counts_are_counts(name):
    ranking = fp.maximum_likelihood(None, COUNTS[name])
    assert ranking.best.discrete
    assert "norm" in ranking.fits


@pytest.mark.parametrize("name", MEASUREMENTS)
def test_rounded_measurements_are_not(name):
    step, exact = MEASUREMENTS[name]
    best = fp.maximum_likelihood(None, step * np.round(exact / step)).best
    assert (best.discrete, best.step) == (False, step)


@pytest.mark.parametrize("name", ["norm", "gamma", "uniform", "pareto"])
def test_a_rounded_fit_maximises_the_probability_of_the_intervals(name, tmp_path):
    x = 10 * np.round(MEASUREMENTS["weights"][1] / 10)
    fit = fp.maximum_likelihood(["poisson", name], x).fits[name]
    free = ~fit.coef.index.isin(fit.fixed)

    def depth(values):
        theta = fit.coef.to_numpy(copy=True)
        theta[free] = values
        law = getattr(stats, name)(*theta)
        return -np.log(np.maximum(law.cdf(x + 5) - law.cdf(x - 5), 1e-300)).sum()

    found = fit.coef[free].to_numpy()
    assert fit.log_likelihood == pytest.approx(-depth(found), rel=1e-10)
    assert optimize.minimize(depth, 0.99 * found, method="Nelder-Mead").fun > depth(found) - 1e-8
    fit.save(tmp_path / "fit.json")
    assert "rounded to the nearest 10" in fp.load(tmp_path / "fit.json").summary()


def test_counted_values_equal_repeated_ones():
    x, names = 5 * COUNTS["geometric"], ["nbinom", "gamma"]
    values, counts = np.unique(x, return_counts=True)
    counted = fp.maximum_likelihood(names, values, weights=counts)
    repeated = fp.maximum_likelihood(names, x)
    assert_allclose(counted.table(), repeated.table())
    assert_allclose(counted.best.table(), repeated.best.table())
    assert counted.best.bic == pytest.approx(2 * np.log(200) - 2 * counted.best.log_likelihood)
