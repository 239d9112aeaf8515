"""Estimates, errors and intervals against closed forms and mpmath."""

import math

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import fitproof as fp

RANDOM = np.random.default_rng(5)
POSITIVE, COUNTS = RANDOM.gamma(3, 2, 41), RANDOM.negative_binomial(3, 0.3, 41)
HEAVY, SHARES = RANDOM.standard_t(3, 41), RANDOM.beta(2, 5, 41)
UNITS = [(1e-9, 0), (1, 0), (1e9, 0), (1, 1e9)]


@pytest.fixture(autouse=True)
def many_digits():
    with mp.workdps(90):
        yield


def exact(values):
    return [mp.mpf(float(value)) for value in values]


def mean(values):
    values = list(values)
    return mp.fsum(values) / len(values)


def rms(values, centre=0):
    return mp.sqrt(mean((value - centre) ** 2 for value in values))


def lognormal(x):
    logs = [mp.log(v) for v in x]
    s, scale = rms(logs, mean(logs)), mp.exp(mean(logs))
    return {"s": (s, s / mp.sqrt(2)), "scale": (scale, scale * s)}


def inverse_gaussian(x):
    shape = 1 / mean(1 / v - 1 / mean(x) for v in x)
    mu = mean(x) / shape
    return {"mu": (mu, mu * mp.sqrt(2 + mu)), "scale": (shape, shape * mp.sqrt(2))}


def laplace(x):
    median = sorted(x)[len(x) // 2]
    return {"loc": (median, mp.nan), "scale": (mean(abs(v - median) for v in x),) * 2}


# Each parameter's estimate, and its standard error times √n.
CLOSED = {
    "normal": lambda x: {
        "loc": (mean(x), rms(x, mean(x))),
        "scale": (rms(x, mean(x)), rms(x, mean(x)) / mp.sqrt(2)),
    },
    "exponential": lambda x: {"scale": (mean(x),) * 2},
    "lognormal": lognormal,
    "inverse gaussian": inverse_gaussian,
    "laplace": laplace,
    "uniform": lambda x: {"loc": (min(x), mp.nan), "scale": (max(x) - min(x), mp.nan)},
    "pareto": lambda x: {
        "b": (1 / mean(mp.log(v / min(x)) for v in x),) * 2,
        "scale": (min(x), mp.nan),
    },
    "rayleigh": lambda x: {"scale": (rms(x) / mp.sqrt(2), rms(x) / mp.sqrt(8))},
    "halfnorm": lambda x: {"scale": (rms(x), rms(x) / mp.sqrt(2))},
}


@pytest.mark.parametrize(("unit", "offset"), UNITS)
@pytest.mark.parametrize("name", CLOSED)
def test_continuous_closed_forms(name, unit, offset):
    sample = POSITIVE * unit + offset
    fit, known = fp.maximum_likelihood(name, sample), CLOSED[name](exact(sample))
    estimates, errors = np.array(list(known.values()), float).T
    assert fit.solution.status == "optimal"
    assert fit.k == len(known)
    assert_allclose(fit.coef[list(known)], estimates, rtol=1e-12)
    assert_allclose(fit.std_error[list(known)], errors / 41**0.5, rtol=1e-5 if offset else 1e-7)


@pytest.mark.parametrize(
    ("name", "sample", "fixed", "estimate", "variance"),
    [
        ("poisson", COUNTS, None, lambda m: m, lambda mu: mu),
        ("poisson", COUNTS + 10**12, None, lambda m: m, lambda mu: mu),
        ("geometric", COUNTS + 1, None, lambda m: 1 / m, lambda p: p * p * (1 - p)),
        ("geometric", COUNTS, {"loc": -1}, lambda m: 1 / (m + 1), lambda p: p * p * (1 - p)),
        ("bernoulli", COUNTS > 5, None, lambda m: m, lambda p: p * (1 - p)),
        ("binomial", COUNTS, {"n": 90}, lambda m: m / 90, lambda p: p * (1 - p) / 90),
    ],
)
def test_discrete_closed_forms(name, sample, fixed, estimate, variance):
    fit = fp.maximum_likelihood(name, sample, fixed)
    free, value = fit.names[-2], estimate(sample.mean())
    assert fit.coef[free] == pytest.approx(value, rel=1e-13)
    assert fit.std_error[free] == pytest.approx(math.sqrt(variance(value) / 41), rel=1e-6)


LOG_GAMMA = mp.loggamma
DENSITIES = {
    "gamma": lambda x, a, s: (a - 1) * mp.log(x) - x / s - a * mp.log(s) - LOG_GAMMA(a),
    "weibull": lambda x, c, s: mp.log(c / x) + c * mp.log(x / s) - (x / s) ** c,
    "beta": lambda x, a, b: (a - 1) * mp.log(x) + (b - 1) * mp.log(1 - x) - mp.log(mp.beta(a, b)),
    "t": lambda x, df, m, s: (
        -mp.log(mp.beta(df / 2, 0.5) * s * mp.sqrt(df))
        - (df + 1) / 2 * mp.log(1 + ((x - m) / s) ** 2 / df)
    ),
    "nbinom": lambda k, n, p: mp.log(mp.binomial(k + n - 1, k)) + n * mp.log(p) + k * mp.log(1 - p),
}


def newton_in_mpmath(density, sample, theta):
    """The maximum nearest theta, its errors, and its log-likelihood."""
    x, theta, size = exact(sample), exact(theta), len(theta)
    unit, h = mp.eye(size), mp.mpf(10) ** -30

    def at(step):
        return mp.fsum(
            density(v, *(t * (1 + h * s) for t, s in zip(theta, step, strict=True))) for v in x
        )

    for _ in range(2):
        top, ahead = at([0] * size), [at(unit[i, :]) for i in range(size)]
        slope = mp.matrix([(ahead[i] - at(-unit[i, :])) / (2 * h) for i in range(size)])
        information = mp.matrix(size)
        for i in range(size):
            for j in range(i + 1):
                bend = ahead[i] + ahead[j] - top - at(unit[i, :] + unit[j, :])
                information[i, j] = information[j, i] = bend / h**2
        inverse = information**-1
        theta = [t * (1 + step) for t, step in zip(theta, inverse * slope, strict=True)]
    errors = [abs(t) * mp.sqrt(inverse[i, i]) for i, t in enumerate(theta)]
    return np.array(theta, float), np.array(errors, float), float(top)


@pytest.mark.parametrize(
    ("name", "sample"),
    [
        *((name, POSITIVE * u + o) for name in ("gamma", "weibull") for u, o in UNITS),
        *(("t", HEAVY * u + o) for u, o in UNITS),
        ("gamma", POSITIVE**20),
        ("beta", SHARES),
        ("beta", SHARES * 1e-9),
        ("beta", 0.3 + SHARES * 1e-4),
        ("nbinom", COUNTS),
        ("nbinom", (COUNTS + 1) * 10**9),
    ],
)
def test_solved_families_match_mpmath(name, sample):
    fit = fp.maximum_likelihood(name, sample)
    free = fit.coef.drop(list(fit.fixed))
    estimates, errors, height = newton_in_mpmath(DENSITIES[name], sample, free)
    # A beta's shapes can be too large for its equations, and are then searched for.
    is_solved = name in ("gamma", "weibull") or (name == "beta" and free.sum() < 1e4)
    assert fit.solution.status == ("optimal" if is_solved else "local")
    assert fit.solution.certificate.stationary
    assert_allclose(free, estimates, rtol=1e-8)
    assert_allclose(fit.std_error[free.index], errors, rtol=1e-5)
    assert fit.log_likelihood == pytest.approx(height, abs=1e-6)
    assert fit.aic == pytest.approx(2 * len(free) - 2 * height, abs=1e-5)
    assert fit.bic == pytest.approx(math.log(41) * len(free) - 2 * height, abs=1e-5)


def normal(x, mu, sigma):
    return -(((x - mu) / sigma) ** 2 + np.log(2 * np.pi * sigma**2)) / 2


@pytest.mark.parametrize(("unit", "offset"), UNITS)
@pytest.mark.parametrize("distribution", ["normal", normal])
def test_the_normal_profile_intervals(distribution, unit, offset):
    sample = HEAVY * unit + offset
    fit = fp.maximum_likelihood(distribution, sample)
    centre, spread = (sample - offset).mean(), (sample - offset).std()
    fall = stats.chi2.ppf(0.9, 1) / 41
    reach = spread * math.sqrt(math.expm1(fall))
    ratios = [
        optimize.brentq(lambda r: 2 * math.log(r) + r**-2 - 1 - fall, *ends)
        for ends in ((0.1, 1), (1, 10))
    ]
    limits = fit.conf_int(0.9).to_numpy()
    assert fit.coef.iloc[1] == pytest.approx(spread, rel=1e-8, abs=0)
    assert_allclose(fit.std_error, spread / np.sqrt([41, 82]), rtol=1e-6)
    assert_allclose(limits[0] - offset, [centre - reach, centre + reach], atol=1e-6 * spread)
    assert_allclose(limits[1], spread * np.array(ratios), rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "sample"), [(stats.gamma, POSITIVE), (stats.genextreme, POSITIVE), (stats.t, HEAVY)]
)
def test_a_refit_at_each_limit_falls_by_half_of_chi_squared(family, sample):
    fit = fp.maximum_likelihood(family, sample)
    for name, limits in fit.conf_int().dropna().iterrows():
        for limit in limits[np.isfinite(limits)]:
            others, held = fit.coef.drop([*fit.fixed, name]), fit.coef.to_dict() | {name: limit}

            def depth(values, held=held, names=others.index):
                return -family.logpdf(sample, **held | dict(zip(names, values, strict=True))).sum()

            best = optimize.minimize(depth, others * 1.1, method="Nelder-Mead", tol=1e-6)
            assert fit.log_likelihood + best.fun == pytest.approx(1.920729, abs=1e-4)


def test_an_interval_that_never_closes_is_infinite():
    sample = stats.t.ppf(np.linspace(0.005, 0.995, 60), 6)
    fit = fp.maximum_likelihood("t", sample)
    assert fit.log_likelihood - fp.maximum_likelihood("norm", sample).log_likelihood < 1.92
    assert fit.conf_int().loc["df", "upper"] == np.inf


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", ["gumbel_r", "fisk", "genextreme", "invgamma"])
def test_no_start_is_needed_in_any_units(name, seed):
    random, family = np.random.default_rng(seed), getattr(stats, name)
    shapes = [random.uniform(-0.4, 0.3) if name == "genextreme" else 10 ** random.uniform(0, 1)]
    scale = 10 ** random.uniform(-9, 9)
    loc = 0 if family.a == 0 else scale * 10 ** random.uniform(0, 7)
    truth = family(*shapes[: family.numargs], loc, scale)
    fit = fp.maximum_likelihood(family, sample := truth.rvs(80, random))
    assert fit.solution.status == ("optimal" if name == "gumbel_r" else "local")
    assert fit.log_likelihood >= truth.logpdf(sample).sum()
    assert fit.log_likelihood == pytest.approx(fit.distribution.logpdf(sample).sum())


@pytest.mark.parametrize("name", ["gamma", "laplace", "logistic", "nbinom"])
def test_weights_count_as_repeats(name):
    sample, counts = COUNTS + 1, np.arange(41) % 4
    weighted = fp.maximum_likelihood(name, sample, weights=counts)
    repeated = fp.maximum_likelihood(name, np.repeat(sample, counts))
    assert_allclose(weighted.table(), repeated.table(), rtol=1e-7)
    assert (weighted.n, weighted.n_weightless) == (counts.sum(), 11)
    vast = fp.maximum_likelihood(name, sample, weights=counts * 1e12)
    assert_allclose(vast.coef, weighted.coef, rtol=1e-8)
    assert_allclose(vast.std_error, weighted.std_error / 1e6, rtol=1e-6)
    widths = vast.conf_int().diff(axis=1)["upper"][smooth := vast.std_error.notna()]
    assert_allclose(widths, 2 * 1.959964 * vast.std_error[smooth], rtol=1e-4)


def test_a_held_shape_leaves_a_closed_form_for_the_scale():
    fit = fp.maximum_likelihood(stats.gamma, POSITIVE, {"a": 2, "loc": -1})
    assert_allclose(fit.coef, [2, -1, (POSITIVE.mean() + 1) / 2], rtol=1e-9)
    assert (fit.fixed, fit.k) == (("a", "loc"), 1)


def test_with_everything_held_the_likelihood_is_evaluated():
    fit = fp.maximum_likelihood("logistic", HEAVY, {"loc": 1, "scale": 2})
    assert fit.log_likelihood == pytest.approx(stats.logistic.logpdf(HEAVY, 1, 2).sum())
    assert fit.k == 0


def test_a_function_of_one_number_at_a_time():
    def poisson(k, rate):
        return k * math.log(rate) - rate - math.lgamma(k + 1)

    fit = fp.maximum_likelihood(poisson, COUNTS, discrete=True)
    assert fit.coef["rate"] == pytest.approx(COUNTS.mean(), rel=1e-9)
    assert fit.total_probability == pytest.approx(1)


def test_rare_events_keep_their_skewed_interval():
    fit = fp.maximum_likelihood("poisson", [0, 1], weights=[1e12 - 3, 3])
    events = fit.conf_int().loc["mu"].to_numpy() * 1e12
    assert fit.std_error["mu"] * 1e12 == pytest.approx(3**0.5, rel=1e-6)
    assert_allclose(events - 3 - 3 * np.log(events / 3), 1.920729, rtol=1e-5)
