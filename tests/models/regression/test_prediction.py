"""Predictions and their intervals, against closed forms, statsmodels and simulation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from family_oracle import FAMILIES, SLOPES, F, simulate
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import fitproof as fp

WITH_ERRORS = [name for name in FAMILIES if name != "minimax"]


def fitted(name, n=120, seed=0, **options):
    data = simulate(name, n, seed)
    return fp.regress("y ~ a + b", data, FAMILIES[name], **options), data


@pytest.mark.parametrize("name", FAMILIES)
def test_each_row_gets_one_answer_and_gaps_are_counted(name):
    fit, data = fitted(name)
    new = (
        data[["a", "b"]].head(4).set_axis(list("zyyx")).assign(a=lambda t: t.a * [1, np.nan, 1, 1])
    )
    for interval in (None, "confidence")[: 1 + (name != "minimax")]:
        found = fit.predict(new, interval)
        assert list(found.index) == list("zyyx")
        assert found.attrs == {"incomplete": 1}
        assert np.isnan(found.to_numpy()[1]).all()
        whole = fit.predict(data, interval).to_numpy()
        assert_allclose(found.to_numpy()[[0, 2, 3]], whole[[0, 2, 3]], rtol=1e-12)
        assert len(fit.predict(new[:0], interval)) == 0
        assert fit.predict(new.assign(b="NA"), interval).attrs == {"incomplete": 4}
    assert_allclose(fit.predict(data), fit.fitted, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("name", WITH_ERRORS)
def test_confidence_intervals_are_the_delta_method_on_the_links_scale(name):
    fit, data = fitted(name)
    link = dict.fromkeys(["poisson", "negative_binomial", "gamma", "cox", "weibull"], np.log)
    link |= dict.fromkeys(["binomial", "firth", "multinomial", "ordinal"], special.logit)
    link |= {"quasi_poisson": np.log, "tweedie": np.log, "quasi_binomial": special.logit}
    link |= {"probit": special.ndtri, "cloglog": lambda p: np.log(-np.log(1 - p))}
    link = (link | {"inverse_gamma": lambda mean: -1 / mean}).get(name, np.positive)

    def linked(step):
        moved = fp.Fit(**vars(fit) | {"parameters": fit.parameters + step})
        return link(moved.predict(data[:5]).to_numpy())

    steps = 1e-5 * np.eye(len(fit.parameters))
    slopes = np.stack([(linked(step) - linked(-step)) / 2e-5 for step in steps], axis=-1)
    error = np.sqrt((slopes @ fit.covariance.to_numpy() * slopes).sum(axis=-1))
    half = stats.t.ppf(0.9, fit.df or np.inf) * error
    found = fit.predict(data[:5], "confidence", 0.8)
    assert_allclose(link(found["lower"].to_numpy()), linked(0) - half, atol=1e-8)
    assert_allclose(link(found["upper"].to_numpy()), linked(0) + half, atol=1e-8)


@pytest.mark.parametrize("name", WITH_ERRORS)
def test_far_rows_give_no_nan_and_no_warning(name):
    found = fitted(name)[0].predict({"a": [-1e4, 1e4], "b": [0, 0]}, "confidence")
    assert (found["lower"].to_numpy() <= found["fit"].to_numpy()).all()
    assert (found["fit"].to_numpy() <= found["upper"].to_numpy()).all()


@pytest.mark.parametrize("name", ["gaussian", "poisson", "ordinal", "cox", "weibull"])
def test_a_timestamp_changes_no_interval(name):
    data = simulate(name).assign(a=lambda t: (t.a * 20).round())
    late = data.assign(a=data.a + 1.7e9)
    near, far = (
        fp.regress("y ~ a + b", t, FAMILIES[name]).predict(t, "confidence") for t in (data, late)
    )
    assert_allclose(far, near, rtol=1e-6, atol=1e-7)


def test_a_new_rows_weight_sets_its_prediction_interval():
    fit, data = fitted("gaussian", weights="w")
    other = smf.wls("y ~ a + b", data, weights=data.w).fit().get_prediction(data, weights=data.w)
    assert_allclose(fit.predict(data, "prediction")[["lower", "upper"]], other.conf_int(obs=True))
    assert fit.predict(data.assign(w=np.nan), "prediction").attrs == {"incomplete": len(data)}
    assert fit.predict(data[["a", "b"]], "confidence").notna().all(axis=None)
    with pytest.raises(fp.InputError, match="no column 'w'"):
        fit.predict(data[["a", "b"]], "prediction")
    with pytest.raises(fp.InputError, match="naming a column"):
        fitted("gaussian", weights=data.w.to_numpy())[0].predict(data, "prediction")


@pytest.mark.parametrize("kind", [F.Poisson, F.NegativeBinomial])
def test_counts_follow_the_new_exposure(kind):
    data = simulate("negative_binomial")
    fit = fp.regress("y ~ a + offset(o)", data, kind(exposure="w"))
    assert_allclose(fit.predict(data.assign(w=3 * data.w)), 3 * fit.fitted)
    assert (fit.predict(data.assign(w=0), "prediction") == 0).all(axis=None)
    with pytest.raises(fp.InputError, match=r"'w' has -1.* in row 0"):
        fit.predict(data.assign(w=-1))


@pytest.mark.parametrize("kind", [F.Poisson, F.NegativeBinomial])
def test_count_intervals_are_quantiles_of_the_gamma_mixture(kind):
    fit = fp.regress("y ~ a", simulate("negative_binomial"), kind(exposure="w"), cov="classical")
    new = {"a": np.linspace(-2, 2, 30), "w": np.geomspace(1e-3, 1e6, 30)}
    mean, found = fit.predict(new, "confidence"), fit.predict(new, "prediction", 0.9)
    own = 1 / fit.statistics.get("theta", np.inf)
    size = 1 / (own + (1 + own) * (np.log(mean.upper / mean.fit) / special.ndtri(0.975)) ** 2)
    law = stats.nbinom(size, size / (size + mean.fit))
    assert_array_equal(found[["lower", "upper"]].T, [law.ppf(0.05), law.ppf(0.95)])


@pytest.mark.parametrize(
    "name", ["gaussian", "bayesian", "huber", "mm", "poisson", "negative_binomial", "weibull"]
)
def test_prediction_intervals_cover_at_their_level(name):
    new = simulate(name, 2000, 999)
    if name == "weibull":  # Its simulated times are censored.
        luck = np.random.default_rng(0).exponential(size=len(new))
        new["y"] = np.exp(new[["a", "b"]] @ SLOPES) * luck**0.7
    found = [fitted(name, 100, seed)[0].predict(new, "prediction", 0.9) for seed in range(20)]
    covered = np.mean([new.y.between(each.lower, each.upper) for each in found])
    # An interval of whole numbers cannot hit its level exactly.
    assert 0.875 < covered < (0.97 if name in ("poisson", "negative_binomial") else 0.925)


def test_cox_compares_with_the_average_row():
    data = simulate("cox").assign(a=lambda t: t.a + 2020)
    fit = fp.regress("y ~ a + b", data, F.Cox("event"))
    centred = data[["a", "b"]] - data[["a", "b"]].mean()
    assert_allclose(fit.predict(data), np.exp(centred @ fit.coef))


@pytest.mark.parametrize(
    ("name", "options", "request_", "cause"),
    [
        ("binomial", {}, ["prediction"], "one class or another"),
        ("ordinal", {}, ["prediction"], "one class or another"),
        ("cox", {}, ["prediction"], "survival curves"),
        ("lad", {}, ["prediction"], "one quantile"),
        ("minimax", {}, ["confidence"], "no standard errors"),
        ("huber", {}, ["prediction", 0.999], "too few"),
        ("gaussian", {"penalty": "ridge", "alpha": 1}, ["confidence"], "penalised"),
        ("gaussian", {}, [["confidence"]], "interval must be"),
        ("gaussian", {}, ["confidence", 95], "level must be"),
    ],
)
def test_an_interval_without_meaning_is_refused(name, options, request_, cause):
    fit, data = fitted(name, **options)
    with pytest.raises(fp.InputError, match=cause):
        fit.predict(data, *request_)


def efron_survival(data, risk, row, time):
    """One event time after another, within the row's stratum."""
    own, hazard = data.g == data.g[row], 0.0
    for moment in set(data.y[own & (data.event > 0) & (data.y <= time)]):
        dead, sums = own & (data.y == moment) & (data.event > 0), data.w * risk
        left = sums[own & (data.y >= moment)].sum()
        left -= np.arange(dead.sum()) / dead.sum() * sums[dead].sum()
        hazard += data.w[dead].mean() * (1 / left).sum()
    return np.exp(-hazard * risk[row]) if time <= data.y[own].max() else np.nan


@pytest.mark.parametrize("options", [{}, {"penalty": "ridge", "alpha": 0.1}])
def test_cox_curves_use_efrons_baseline_in_each_stratum(options):
    data = simulate("cox").assign(y=lambda t: np.ceil(4 * t.y), g=lambda t: t.g % 3)
    data.loc[data.g == 1, "event"] = 0
    late = data.assign(a=data.a + 2020, g=data.g.map({0: "z", 1: "y", 2: "x"}))
    fit = fp.regress("y ~ a + b + offset(o)", late, F.Cox("event", "g"), "w", **options)
    risk, times = np.exp(data[["a", "b"]] @ fit.coef + data.o), [5, 0, 1, 2.5, 1e3]
    expected = [[efron_survival(data, risk, row, time) for row in range(4)] for time in times]
    assert_allclose(fit.survival(late[:4], times), expected, rtol=1e-9)
    assert list(fit.survival(late[:1]).index) == [0, *sorted(set(data.y[data.event > 0]))]
    assert fit.survival(late[:2].assign(g=["x", None]), 1).attrs == {"incomplete": 1}
    with pytest.raises(fp.InputError, match="'new' in row 0, a level"):
        fit.survival(late.assign(g="new"))


def test_weibull_curves():
    fit, data = fitted("weibull")
    law = stats.weibull_min(1 / fit.scale, scale=np.exp(fit.coef @ [1, data.a[0], data.b[0]]))
    curve = fit.survival(data[:1])[0]
    assert_allclose(curve, law.sf(curve.index))
    assert fit.predict(data)[0] == pytest.approx(law.mean())
    with pytest.raises(fp.InputError, match="negative"):
        fit.survival(data, pd.Series([1, -1]))
    with pytest.raises(fp.InputError, match="cox or weibull"):
        fitted("gaussian")[0].survival(data)


def test_a_single_value_in_a_dict_serves_every_row():
    fit = fp.regress(
        "y ~ x + g", {"y": [1, 3, 12, 14, 16], "x": [0, 1, 0, 1, 2], "g": list("aabbb")}
    )
    assert_allclose(fit.predict({"x": 3, "g": "b"}), [18])
    assert_allclose(fit.predict({"x": [3, 4], "g": "a"}), [7, 9])
