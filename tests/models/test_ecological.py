"""Goodman's regression against SciPy, and the bounds against the tables behind the totals."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import lsq_linear

import fitproof as fp
from fitproof.models.ecological import ecological_regression


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("weighted", [True, False])
def test_rates_match_bounded_least_squares_and_bounds_hold_the_truth(seed, weighted):
    rng = np.random.default_rng(seed)
    people = rng.integers(1, [60, 400], size=(15, 2))
    size = people.sum(axis=1)
    share = people[:, 0] / size
    hits = rng.binomial(people, np.column_stack([rng.random(15), np.minimum(seed * share / 3, 1)]))
    outcome = hits.sum(axis=1) / size
    fit = ecological_regression(share, outcome, size, weighted=weighted)
    root = np.sqrt(size) if weighted else np.ones(15)
    A, b = root[:, None] * people / size[:, None], root * outcome
    free = np.linalg.lstsq(A, b)[0]
    assert list(fit.rates) == pytest.approx(lsq_linear(A, b, (0, 1), method="bvls").x, abs=1e-8)
    assert list(fit.unconstrained) == pytest.approx(free)
    assert fit.was_constrained == ((free < 0) | (free > 1)).any()
    assert fit.solution.status == "optimal"
    truth = hits.sum(axis=0) / people.sum(axis=0)
    assert ((fit.bounds.lower <= truth) & (truth <= fit.bounds.upper)).all()


def test_bounds_worked_out_on_paper():
    share = pd.Series([0.8, 0.25, 0.0], ["north", "south", "east"])
    fit = ecological_regression(share, [0.9, 0.1, 0.3], [100, 200, 100])
    expected = [[70 / 80, 1, 0.5, 1], [0, 0.4, 0, 20 / 150], [np.nan, np.nan, 0.3, 0.3]]
    np.testing.assert_allclose(fit.districts.iloc[:, 3:], expected)
    np.testing.assert_allclose(fit.bounds, [[70 / 130, 100 / 130], [40 / 270, 70 / 270]])
    assert list(fit.districts.index) == list(share.index)
    assert fit.outside_bounds == ("group", "others")
    assert "outside its logical bounds" in fit.summary()
    figure = fit.plot()
    figure.savefig(io.BytesIO())
    lines = figure.axes[1].collections[0].get_segments()
    for (b, w), x, y in zip(np.swapaxes(lines, 1, 2), share, [0.9, 0.1, 0.3], strict=True):
        assert b * x + w * (1 - x) == pytest.approx([y, y])


def test_an_impossible_rate_is_held_at_its_limit_and_reported():
    fit = ecological_regression([0.1, 0.2, 0.3], [0.2, 0.4, 0.6], [1, 1, 1])
    assert fit.rates["group"] == 1
    assert fit.unconstrained["group"] == pytest.approx(2)
    assert "outside [0, 1]" in fit.summary()


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_rates_on_the_limits_raise_no_alarm(unit):
    share = np.array([0.1, 0.3, 0.7, 0.9])
    fit = ecological_regression(share, share, unit * np.arange(1, 5))
    assert list(fit.rates) == pytest.approx([1, 0], abs=1e-12)
    assert not fit.was_constrained
    assert fit.outside_bounds == ()


@pytest.mark.parametrize(
    ("share", "outcome", "size", "message"),
    [
        ([20, 60], [0.1, 0.2], [5, 5], "share .* Divide percentages by 100"),
        ([0.2, 0.6], [1, 3], [5, 5], "outcome .* 3 at district 1.* counts by size"),
        ([0.2, -0.6], [0.1, 0.2], [5, 5], "from 0 to 1"),
        ([0.3, 0.1 + 0.2, 0.9], [0.1, 0.2, 0.3], [5, 5, 0], "cannot be told apart"),
        ([0.2], [0.1], [5], "at least two"),
        ([0.2, np.nan], [0.1, 0.2], [5, 5], "NaN at district 1"),
        ([0.2, 0.6], [0.1], [5, 5], "outcome has 1 entries"),
        ([0.2, 0.6], [0.1, 0.2], [5, -5], "size must not be negative"),
        (pd.Series([0.2, 0.6]), pd.Series([0.1, 0.2], [1, 0]), [5, 5], "different row labels"),
    ],
)
def test_refusals(share, outcome, size, message):
    with pytest.raises(fp.InputError, match=message):
        ecological_regression(share, outcome, size)
