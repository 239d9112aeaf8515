"""The formulas for the information, against differences of the density."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fitproof as fp
from fitproof.models.likelihood.estimate import quietly
from fitproof.models.likelihood.information import known_peak
from fitproof.models.likelihood.newton import climb

VALUES = np.random.default_rng(0).gamma(3, 2, 60)
CONTINUOUS = "expon gamma halfnorm invgauss laplace lognorm norm pareto rayleigh weibull_min"


@pytest.mark.parametrize(
    ("name", "values", "fixed"),
    [(name, VALUES, None) for name in CONTINUOUS.split()]
    + [(name, np.ceil(VALUES), None) for name in ("geom", "poisson")]
    + [("binom", np.ceil(VALUES), {"n": 40}), ("bernoulli", 1.0 * (VALUES > 5), None)]
    + [
        ("norm", VALUES, {"loc": 1}),
        ("norm", VALUES, {"scale": 2}),
        ("gamma", VALUES, {"loc": -2}),
    ],
)
def test_formulas_agree_with_differences(name, values, fixed):
    chart = fp.maximum_likelihood(name, values, fixed=fixed).estimate.peak.chart
    with quietly():
        known, measured = known_peak(chart, 1e-8).basis, climb(chart, 1e-8, stay=True).basis
        assert known_peak(chart.moved(np.full(len(chart.free), 1e-5)), 1e-8) is None
    assert_allclose(known @ known.T, measured @ measured.T, rtol=1e-5, atol=1e-9)
