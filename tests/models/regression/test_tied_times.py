"""Times that differ by rounding are tied, times that truly differ are not, and zero is a time."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.duration.hazard_regression import PHReg

import fitproof as fp
from fitproof.estimators import Regressor

COX, WEIBULL = fp.families.Cox("event"), fp.families.Weibull("event")


def trial(n=150):
    rng = np.random.default_rng(3)
    x = rng.normal(size=n)
    steps = np.minimum(rng.geometric(1 / (1 + np.exp(1 - x))), 7)
    return pd.DataFrame({"x": x, "time": steps / 10, "event": (rng.random(n) < 0.8) * 1})


def subtracted(time, origin):
    entry = np.round(origin + np.random.default_rng(0).uniform(0, 30, len(time)), 1)
    return np.round(entry + time, 1) - entry


def efron(data, time):
    return PHReg(time, data[["x"]], data.event, ties="efron").fit().params


@pytest.mark.parametrize("origin", [50, 1990, 2_450_000])
@pytest.mark.parametrize("unit", [1, 1e-15, 365.25])
def test_ties_survive_subtraction(origin, unit):
    data = trial()
    blurred = data.assign(time=subtracted(data.time, origin) * unit)
    assert blurred.time.nunique() > data.time.nunique()
    fit, exact = (fp.regress("time ~ x", each, COX) for each in (blurred, data))
    expected = efron(data, data.time)
    arrays = fp.minimize(fp.Cox(data[["x"]], blurred.time, data.event))
    model = Regressor("cox").fit(data[["x"]], blurred[["time", "event"]])
    for found in (fit.coef, arrays.x, model.coef_):
        assert_allclose(found, expected, rtol=1e-6)
    assert fit.concordance == pytest.approx(exact.concordance)
    assert_allclose(fit.proportional_hazards(), exact.proportional_hazards())
    assert_allclose(fit.survival(data[:3]), exact.survival(data[:3]))
    seen = blurred.time.to_numpy()
    assert_allclose(fit.survival(data[:3], seen), exact.survival(data[:3], data.time))


@pytest.mark.parametrize("error", [-1e-14, 1e-14])
def test_a_curve_steps_at_the_time_that_was_meant(error):
    data, times = trial(), [0.1, 0.3 - 1e-9, 0.3, 0.7, 0.71]
    fit = fp.regress("time ~ x", data.assign(time=data.time + error), COX)
    expected = fp.regress("time ~ x", data, COX).survival(data[:2], times)
    assert_allclose(fit.survival(data[:2], times), expected)
    assert (expected.iloc[1] > expected.iloc[2]).all()


@pytest.mark.parametrize(
    "clock",
    [
        lambda rank: 1.7e9 + rank,
        lambda rank: 1.7e9 + rank / 1000,
        lambda rank: 1.7e12 + rank % 2 + 1e9 * (rank // 2),
        lambda rank: 1e-30 * rank,
        lambda rank: 1.5**rank,
        lambda rank: np.where(rank == rank.max(), 1e30, rank / 7),
    ],
    ids=["seconds", "milliseconds", "bursts", "tiny", "geometric", "fill"],
)
def test_times_that_truly_differ_stay_apart(clock):
    data = trial()
    rank = data.time.rank(method="first").to_numpy()
    fit = fp.regress("time ~ x", data.assign(time=clock(rank)), COX)
    assert_allclose(fit.coef, efron(data, rank), rtol=1e-6)


@pytest.mark.parametrize(
    "options", [{}, {"cov": "HC0", "weights": "w"}, {"penalty": "lasso", "alpha": 0.05}]
)
def test_rows_censored_at_zero_change_nothing(options):
    data = trial().assign(w=np.arange(150) % 3 + 1)
    data.loc[::10, ["time", "event"]] = 0
    fit, rest = (
        fp.regress("time ~ x", each, WEIBULL, **options) for each in (data, data[data.time > 0])
    )
    assert_allclose(fit.table(), rest.table(), rtol=1e-6)
    for name in ("log_likelihood", "null_log_likelihood", "scale", "bic"):
        assert getattr(fit, name) == pytest.approx(getattr(rest, name))
    assert_allclose(fit.residuals, rest.residuals.reindex(data.index, fill_value=0), atol=1e-6)


def test_an_event_at_zero_is_refused():
    data = trial()
    data.loc[4, ["time", "event"]] = 0, 1
    with pytest.raises(fp.InputError, match=r"above zero for an event.*row 4"):
        fp.regress("time ~ x", data, WEIBULL)
