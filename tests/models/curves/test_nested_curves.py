"""The F test of nested curves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import fitproof as fp

X = np.linspace(0.1, 5, 30)
DATA = {"x": X, "y": 3 * np.exp(-X) + 0.2 + np.random.default_rng(0).normal(0, 0.1, 30)}
DECAY, WITH_FLOOR = "y ~ a*exp(-b*x)", "y ~ a*exp(-b*x) + c"


def least(curve, start):
    return 2 * optimize.least_squares(lambda p: curve(*p) - DATA["y"], start, ftol=1e-14).cost


@pytest.mark.parametrize(("small", "fixed"), [(DECAY, None), (WITH_FLOOR, {"c": 0})])
def test_it_is_the_extra_sum_of_squares_test(small, fixed):
    table = fp.compare(fp.fit_curve(WITH_FLOOR, DATA), fp.fit_curve(small, DATA, fixed=fixed))
    without = least(lambda a, b: a * np.exp(-b * X), [3, 1])
    whole = least(lambda a, b, c: a * np.exp(-b * X) + c, [3, 1, 0])
    F = (without - whole) / (whole / 27)
    assert table["parameters"].tolist() == [2, 3]
    assert_allclose(table[["statistic", "p_value"]].iloc[1], [F, stats.f.sf(F, 1, 27)], rtol=1e-6)


@pytest.mark.parametrize(
    ("other", "options", "cause"),
    [
        ("y ~ a + b*x + c*x^2", {}, "not nested"),
        (WITH_FLOOR, {"loss": "huber"}, "least-squares"),
        (WITH_FLOOR, {"weights": X}, "differ in their rows"),
        (WITH_FLOOR, {"bounds": {"c": (0, 0.1)}}, "at a bound"),
    ],
)
def test_what_it_cannot_test_is_refused(other, options, cause):
    with pytest.raises(fp.InputError, match=cause):
        fp.compare(fp.fit_curve(DECAY, DATA), fp.fit_curve(other, DATA, **options))
