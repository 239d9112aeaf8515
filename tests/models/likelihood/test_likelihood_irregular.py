"""Likelihoods with no smooth peak: the right estimate and no invented error, or a refusal."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fitproof as fp

RANDOM = np.random.default_rng(2)
NORMAL, SKEWED = RANDOM.normal(size=61), RANDOM.gamma(4, 2, 150)
STEEP, EVEN = 10 + RANDOM.gamma(0.5, 1, 30), np.linspace(1, 2, 30)


def normal(x, mu, sigma):
    return -(((x - mu) / sigma) ** 2 + np.log(2 * np.pi)) / 2 - np.log(sigma)


def mixture(x, share, mu, sigma):
    return np.logaddexp(np.log(share) + normal(x, mu, sigma), np.log1p(-share) + normal(x, 0, 1))


@pytest.mark.parametrize(
    ("distribution", "sample", "free", "culprit"),
    [
        ("normal", [3.0], None, "scale"),
        ("gamma", [2, 2, 2], None, "a"),
        ("weibull", [2, 2, 2], None, "c"),
        ("logistic", [2, 2, 2], None, "scale"),
        ("exponential", [0, 0], None, "scale"),
        (normal, [2, 2, 2], None, "sigma"),
        ("gamma", [0, 1, 2, 3], None, "a"),
        ("gamma", STEEP, "loc", "loc"),
        ("weibull", STEEP, "loc", "loc"),
        ("lognormal", STEEP[:8], "loc", "loc"),
        (mixture, [*NORMAL[:12], 30], None, "sigma"),
        ("t", EVEN, None, "df"),
        ("t", EVEN * 1e9, None, "df"),
        ("nbinom", [3, 4, 4, 5], None, "n"),
        ("binomial", [0, 1, 1, 9, 14], None, "n"),
        ("skewnorm", STEEP, None, "a"),
    ],
)
def test_a_likelihood_with_no_maximum_is_refused(distribution, sample, free, culprit):
    with pytest.raises(fp.UnboundedError, match=rf"\b{culprit} (goes|nears|=)") as caught:
        fp.maximum_likelihood(distribution, sample, free=free)
    assert culprit in caught.value.columns


def test_a_free_threshold_finds_the_interior_peak():
    fit = fp.maximum_likelihood("gamma", SKEWED + 1e6, free="loc")
    assert fit.solution.status == "local"
    assert_allclose(fit.coef - [0, 1e6, 0], stats.gamma.fit(SKEWED, 4, loc=0, scale=2), atol=1e-3)


@pytest.mark.parametrize(("distribution", "name"), [("normal", "loc"), (normal, "mu")])
def test_an_estimate_on_a_bound(distribution, name):
    fit = fp.maximum_likelihood(distribution, NORMAL, bounds={name: (1, None)})
    scale = np.sqrt(np.mean((NORMAL - 1) ** 2))
    assert (fit.coef[name], fit.irregular, fit.solution.status) == (1, {name: "bound"}, "local")
    assert_allclose(fit.coef, [1, scale], rtol=1e-9)
    assert_allclose(fit.std_error, [np.nan, scale / np.sqrt(122)], rtol=1e-7)


def test_a_bound_that_does_not_bind_changes_nothing():
    bounds = {"mu": (NORMAL.mean() - 1e-3, 1e9), "sigma": (0, None)}
    fit = fp.maximum_likelihood(normal, NORMAL, bounds=bounds, start={"sigma": 1e4})
    assert_allclose(fit.coef, [NORMAL.mean(), NORMAL.std()], rtol=1e-8)
    assert fit.conf_int().loc["mu", "lower"] == bounds["mu"][0]


@pytest.mark.parametrize(("name", "value"), [("poisson", 0), ("bernoulli", 1), ("geom", 1)])
def test_constant_counts_put_the_estimate_on_its_bound(name, value):
    fit = fp.maximum_likelihood(name, [value] * 5)
    assert (fit.coef.iloc[0], fit.log_likelihood) == (value, 0)
    assert fit.std_error.isna().all()


def test_a_users_edges_are_found_exactly():
    def flat(x, a, b):
        return np.where((x >= a) & (x <= b), -np.log(b - a), -np.inf)

    fit = fp.maximum_likelihood(flat, NORMAL)
    assert fit.coef.tolist() == [NORMAL.min(), NORMAL.max()]
    assert fit.irregular == {"a": "edge", "b": "edge"}
    assert fit.table().drop(columns="estimate").isna().all(axis=None)


def test_a_users_kink_has_an_interval_but_no_error():
    fit = fp.maximum_likelihood(lambda x, m, b: -abs(x - m) / b - np.log(2 * b), NORMAL)
    median = np.median(NORMAL)
    assert_allclose(fit.coef, [median, abs(NORMAL - median).mean()], rtol=1e-9)
    assert fit.std_error.isna().all()
    for limit in fit.conf_int().loc["m"]:
        fall = 61 * np.log(abs(NORMAL - limit).mean() / fit.coef["b"])
        assert fall == pytest.approx(1.920729, abs=1e-5)


def test_whole_number_parameters_match_a_full_search():
    sample = np.random.default_rng(0).binomial(30, 0.5, 100)
    trials = np.arange(sample.max(), 3000)
    heights = stats.binom.logpmf(sample[:, None], trials, sample.mean() / trials).sum(axis=0)
    fit = fp.maximum_likelihood("binomial", sample)
    assert (fit.coef["n"], fit.irregular) == (trials[heights.argmax()], {"n": "whole"})
    assert fit.std_error.isna().all()
    assert fp.maximum_likelihood("geom", sample, free="loc").coef["loc"] == sample.min() - 1


@pytest.mark.parametrize(
    ("distribution", "message"),
    [
        (lambda x, a, b: normal(x, a * b, 1), "cannot determine a and b"),
        (lambda x, a, b: normal(x, a + b, 1), "cannot determine a and b"),
        (lambda x, a, b: normal(x, a, 1), "cannot determine b:"),
        (lambda x, a, b: stats.uniform.logpdf(x, a, b), "both move that end"),
    ],
)
def test_parameters_that_cannot_be_settled_are_named(distribution, message):
    with pytest.raises(fp.InputError, match=message):
        fp.maximum_likelihood(distribution, SKEWED)


def test_a_mixture_needs_no_start():
    def two(x, w, m1, s1, m2, s2):
        return np.logaddexp(np.log(w) + normal(x, m1, s1), np.log1p(-w) + normal(x, m2, s2))

    fit = fp.maximum_likelihood(two, np.concatenate([NORMAL, 100 + SKEWED]))
    parts = sorted([(fit.coef["m1"], fit.coef["s1"]), (fit.coef["m2"], fit.coef["s2"])])
    known = [(NORMAL.mean(), NORMAL.std()), (100 + SKEWED.mean(), SKEWED.std())]
    assert_allclose(parts, known, rtol=1e-7)


@pytest.mark.parametrize("size", [1e4, 1e14, 1e37])
def test_a_wild_value_in_a_straight_tail_counts_only_by_its_side(size):
    x = np.append(np.random.default_rng(0).logistic(5, 1, 50), size)
    fit = fp.maximum_likelihood("logistic", x, {"scale": 1})
    assert np.tanh((x - fit.coef["loc"]) / 2).sum() == pytest.approx(0, abs=1e-7)
    assert fit.log_likelihood == pytest.approx(stats.logistic.logpdf(x, fit.coef["loc"]).sum())


def test_a_wild_value_that_hides_the_rest_is_refused_by_name():
    def curved_tail(x, centre):
        return -np.hypot(1, x - centre) - np.log1p((x - centre) ** 2) * centre**2

    x = np.append(np.random.default_rng(0).normal(5, 1, 50), -1e15)
    with pytest.raises(fp.InputError, match="lost in rounding"):
        fp.maximum_likelihood(curved_tail, x)


def test_the_cuts_of_a_truncated_family_lie_on_the_samples_ends():
    x = stats.truncnorm.rvs(-1, 2, size=200, random_state=0)
    fit = fp.maximum_likelihood("truncnorm", x)
    assert fit.irregular == {"a": "edge", "b": "edge"}
    np.testing.assert_allclose(fit.distribution.support(), [x.min(), x.max()])
    # Between known ends it is an exponential family, whose estimate matches two moments.
    np.testing.assert_allclose(fit.distribution.stats(), [x.mean(), x.var()], rtol=1e-6)


def test_a_stopped_fit_names_the_parameter(monkeypatch):
    def distance(x, centre):
        return -abs(x - centre)

    # A search that never leaves its start, on the side of the peak.
    monkeypatch.setattr("fitproof.models.likelihood.estimate.search", lambda _, start, *rest: start)
    monkeypatch.setattr("fitproof.models.likelihood.irregular.refuse_runaway", lambda *_: None)
    with pytest.warns(fp.StoppedWarning, match="still rises as centre changes"):
        fit = fp.maximum_likelihood(distance, np.arange(51.0), start={"centre": 10.5})
    assert fit.solution.status == "stopped"
