"""With no start, the search reaches the lowest valley, in any units."""

import numpy as np
import pytest
import random_curves
from oracle import DATA, hard_cases
from scipy.optimize import least_squares

import fitproof as fp

CASES = {name: case for name, case in hard_cases().items() if case["task"] == "curve"}
NUMPY = {name: getattr(np, name) for name in ("exp", "sin", "cos", "log", "tanh", "maximum")}
ZOO = {
    "a*exp(-x/t)*cos(w*x + p) + c": {"a": 2, "t": 0.7, "w": 43, "p": 1, "c": 5},
    "d + (a - d)/(1 + (x/c)**b)": {"d": 1, "a": 0.1, "c": 0.2, "b": 2.5},
    "a*exp(-b*exp(-c*x))": {"a": 3, "b": 8, "c": 7},
    "V*x/(K + x)": {"V": 2, "K": 0.05},
    "a*sin(w*x + p) + b*sin(v*x + q)": {"a": 1, "w": 20, "p": 1, "b": 0.4, "v": 90, "q": 4},
    "a + b*x + c*maximum(x - k, 0)": {"a": 1, "b": 1, "c": -3, "k": 0.37},
    "K/(1 + (K/P - 1)*exp(-r*x))": {"K": 1, "P": 0.01, "r": 9},
    "1 - exp(-(x/s)**k)": {"s": 0.4, "k": 3},
    "(a + b*x)/(1 + c*x + d*x**2)": {"a": 1, "b": 4, "c": -2, "d": 5},
}


def sample(source, seed=0):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.random(100))
    truth = eval(source, NUMPY | ZOO[source] | {"x": x})
    return x, truth + 0.02 * np.ptp(truth) * rng.normal(size=len(x))


@pytest.mark.parametrize("kind", random_curves.KINDS)
def test_named_curves_beat_the_truth_in_99_percent_of_draws(kind):
    options = {"degree": 3} if kind == "polynomial" else {}
    draws = [random_curves.draw(kind, seed) for seed in range(100)]
    wins = [fp.fit_curve(kind, data, **options).rss <= rss * (1 + 1e-6) for data, rss in draws]
    assert sum(wins) >= 99


@pytest.mark.parametrize("name", CASES)
def test_hard_cases(name):
    case = CASES[name]
    fit = fp.fit_curve(f"y ~ {case['call']['model']}", DATA / "hard" / f"{name}.csv")
    expect = case["expect"]
    assert fit.rss == pytest.approx(expect["objective"], rel=expect["rtol"])
    np.testing.assert_allclose(fit.fitted, expect["fitted"], rtol=expect["rtol"])
    assert fit.solution.status == "local"


@pytest.mark.parametrize("source", ZOO)
def test_no_start_matches_scipy_started_at_the_truth(source):
    (x, y), truth = sample(source), ZOO[source]
    oracle = least_squares(
        lambda p: eval(source, NUMPY | dict(zip(truth, p, strict=True)) | {"x": x}) - y,
        list(truth.values()),
        ftol=1e-14,
        xtol=1e-14,
    )
    fit = fp.fit_curve(f"y ~ {source}", {"x": x, "y": y})
    assert fit.rss <= 2 * oracle.cost * (1 + 1e-8)


@pytest.mark.parametrize("source", [each for each in ZOO if not each.startswith("1")])
def test_units_change_nothing(source):
    x, y = sample(source)
    plain = fp.fit_curve(f"y ~ {source}", {"x": x, "y": y})
    scaled = fp.fit_curve(f"y ~ {source}", {"x": x * 3e7, "y": y * 7e-11})
    np.testing.assert_allclose(scaled.fitted / 7e-11, plain.fitted, atol=1e-6)


def test_the_same_seed_gives_the_same_bits():
    data = dict(zip("xy", sample("a*exp(-b*exp(-c*x))"), strict=True))
    one, other = (fp.fit_curve("y ~ a*exp(-b*exp(-c*x))", data).coef for _ in range(2))
    assert one.equals(other)


def test_a_wave_comes_with_positive_size_and_frequency_and_a_phase_within_a_turn():
    x = np.arange(200.0)
    fit = fp.fit_curve("y ~ a*sin(w*x + p)", {"x": x, "y": -2 * np.sin(-0.9 * x + 20)})
    np.testing.assert_allclose(fit.coef, [2, 0.9, -20 % (2 * np.pi)], rtol=1e-9)


def test_a_start_decides_which_term_is_which():
    x = np.linspace(0, 5, 60)
    data = {"x": x, "y": np.exp(-x) + 3 * np.exp(-6 * x)}
    for start, expected in [([1, 2, 1, 4], [1, 1, 3, 6]), ([2, 4, 2, 2], [3, 6, 1, 1])]:
        fit = fp.fit_curve("y ~ a*exp(-b*x) + c*exp(-d*x)", data, start)
        np.testing.assert_allclose(fit.coef, expected, rtol=1e-8)


def test_a_poor_start_is_improved_on_and_says_so():
    x = np.linspace(0, 10, 200)
    fit = fp.fit_curve("y ~ a*sin(w*x)", {"x": x, "y": np.sin(7 * x)}, {"a": 1, "w": 1})
    assert fit.coef["w"] == pytest.approx(7)
    assert "start led to a worse fit" in fit.summary()


def test_a_narrow_peak_among_many_rows_is_found():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1000, 30_000)
    y = 5 * np.exp(-((x - 613) ** 2) / (2 * 0.8**2)) + rng.normal(0, 0.2, len(x))
    fit = fp.fit_curve("gaussian", {"x": x, "y": y})
    np.testing.assert_allclose(fit.coef, [5, 613, 0.8], rtol=0.03)


def test_a_faint_wave_among_many_rows_is_found():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 100, 20_000)
    fit = fp.fit_curve(
        "y ~ a*sin(w*x + p)", {"x": x, "y": 0.12 * np.sin(31 * x + 2) + rng.normal(size=len(x))}
    )
    np.testing.assert_allclose(fit.coef, [0.12, 31, 2], rtol=0.25)
    assert fit.coef["w"] == pytest.approx(31, abs=0.01)


def test_data_drawn_from_the_searchs_own_seed_are_sampled_fairly():
    x = np.random.default_rng(0).random(60_000) * 100
    fit = fp.fit_curve(
        "y ~ a*exp(-x/t)*sin(w*x)", {"x": x, "y": 3 * np.exp(-x / 30) * np.sin(5 * x)}
    )
    np.testing.assert_allclose(fit.coef, [3, 30, 5])


def test_timestamps_are_refused_with_advice_or_given_an_origin():
    x = 1.7e9 + np.arange(50) * 3600.0
    data = {"x": x, "y": 3 * np.exp((x - x[0]) / 5e4)}
    with pytest.raises(fp.InputError, match="from an origin"):
        fp.fit_curve("y ~ a*exp(b*x)", data)
    assert fp.fit_curve("exponential", data).coef["b"] == pytest.approx(2e-5, rel=1e-10)
