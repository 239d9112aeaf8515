"""A plain array is fitted from its averages, and must give what its counted values give."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fitproof as fp

SHAPES = {"gamma": (3,), "lognorm": (0.5,), "weibull_min": (1.7,), "invgauss": (0.5,)}
SHAPES |= {"pareto": (3,), "beta": (2, 3)}
PLAIN = ["norm", "expon", "laplace", "logistic", "gumbel_r", "halfnorm", "rayleigh", "uniform"]


@pytest.mark.parametrize("size", [40, 10_500])
@pytest.mark.parametrize("name", [*SHAPES, *PLAIN])
def test_averages_agree_with_counted_values_and_with_scipy(name, size):
    law, unit = getattr(stats, name), 1 if name == "beta" else 3e5
    x = unit * law.rvs(*SHAPES.get(name, ()), size=size, random_state=0)
    plain = fp.maximum_likelihood(name, x)
    counted = fp.maximum_likelihood(name, x, weights=np.ones(size))
    assert plain.solution.status == "optimal"
    assert (plain.irregular, plain.fixed) == (counted.irregular, counted.fixed)
    assert_allclose(plain.coef, counted.coef, rtol=1e-11)
    assert_allclose(plain.std_error, counted.std_error, rtol=1e-9)
    assert plain.log_likelihood == pytest.approx(law.logpdf(x, *plain.coef).sum(), rel=1e-11)
    theirs = law.fit(x, **{f"f{each}": plain.coef[each] for each in plain.fixed})
    assert plain.log_likelihood >= law.logpdf(x, *theirs).sum() - 1e-8


@pytest.mark.parametrize("name", ["norm", "expon", "laplace", "gamma", "logistic", "uniform"])
@pytest.mark.parametrize("fixed", [{"loc": -2.0}, {"scale": 40.0}])
def test_held_values(name, fixed):
    x = stats.gamma.rvs(3, size=40, random_state=1)
    fit = fp.maximum_likelihood(name, x, fixed=fixed)
    counted = fp.maximum_likelihood(name, x, weights=np.ones(40), fixed=fixed)
    assert_allclose(fit.coef, counted.coef, rtol=1e-11)
    assert fit.log_likelihood == pytest.approx(fit.distribution.logpdf(x).sum(), rel=1e-11)


def test_a_later_profile_ignores_changes_to_the_callers_array():
    x = stats.gamma.rvs(3, size=40, random_state=1)
    fit, expected = fp.maximum_likelihood("gamma", x), fp.maximum_likelihood("gamma", x.copy())
    x[:] = 1
    assert_allclose(fit.sample.values, expected.sample.values)
    assert fit.summary() == expected.summary()
