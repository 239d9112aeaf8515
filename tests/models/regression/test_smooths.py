"""Smooth terms, against SciPy's smoothing spline and the curves behind the data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special
from scipy.interpolate import make_smoothing_spline

import fitproof as fp


def wave(seed=0, n=300, turns=1, noise=0.3):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    truth = np.sin(2 * np.pi * turns * x)
    return pd.DataFrame({"x": x, "truth": truth, "y": rng.normal(truth, noise)})


def test_with_a_knot_at_each_value_it_is_the_smoothing_spline_that_reml_chooses():
    x = np.linspace(0, 1, 18) ** 1.3
    y = np.random.default_rng(1).normal(np.sin(6 * x), 0.2)

    def smoother(log_weight):
        return np.array(
            [make_smoothing_spline(x, e, lam=np.exp(log_weight))(x) for e in np.eye(18)]
        )

    def restricted(log_weight):
        # Wahba's form: the residual maker has two zero eigenvalues, for the straight line.
        rest = np.eye(18) - smoother(log_weight)
        return np.log(y @ rest @ y) - np.log(np.linalg.eigvalsh(rest)[2:]).mean()

    best = smoother(optimize.minimize_scalar(restricted, bounds=(-14, 0)).x)
    fit = fp.regress("y ~ s(x, k=18)", pd.DataFrame({"x": x, "y": y}))
    assert_allclose(fit.fitted, best @ y, atol=1e-4)
    assert fit.smooths["edf"].iloc[0] == pytest.approx(np.trace(best) - 1, 1e-3)


def test_a_straight_line_costs_one_degree_of_freedom():
    d = pd.DataFrame({"x": np.repeat(np.arange(30.0), 2)})
    d["y"] = 2 * d.x + np.tile([1, -1], 30)
    fit = fp.regress("y ~ s(x)", d)
    assert fit.smooths["edf"].iloc[0] == pytest.approx(1, abs=1e-3)
    assert_allclose(fit.fitted, 2 * d.x, atol=1e-6)


@pytest.mark.parametrize(("n", "turns"), [(300, 1), (2000, 14), (30_000, 3)])
def test_the_default_basis_follows_the_curve(n, turns):
    d = wave(n=n, turns=turns)
    assert np.std(fp.regress("y ~ s(x)", d).fitted - d.truth) < 0.3 * np.sqrt(25 * turns / n)


def test_curves_by_a_factor_beside_random_effects_predict_alike_after_saving(tmp_path):
    rng, d = np.random.default_rng(2), wave(n=1200)
    d = d.assign(kind=rng.choice(["up", "down"], len(d)), g=rng.integers(20, size=len(d)))
    d["truth"] = np.where(d.kind == "up", d.truth, 1 - d.x**2) + rng.normal(size=20)[d.g]
    fit = fp.regress("y ~ kind + s(x, by=kind) + (1 | g)", d.assign(y=rng.normal(d.truth, 0.3)))
    assert len(fit.smooths) == 2
    assert np.std(fit.fitted - d.truth) < 0.07
    fit.save(tmp_path / "fit.json")
    assert_allclose(fp.load(tmp_path / "fit.json").predict(d), fit.fitted, atol=1e-9)


def test_a_binomial_smooth_finds_the_chances():
    d = wave(n=4000).assign(chance=lambda d: special.expit(2 * d.truth))
    d["yes"] = np.random.default_rng(3).binomial(1, d.chance)
    assert np.std(fp.regress("yes ~ s(x)", d, "binomial").fitted - d.chance) < 0.03


def test_the_band_covers_across_the_curve_and_the_test_holds_its_size():
    covered, flagged = [], []
    for seed in range(150):
        d = wave(seed, 150)
        band = fp.regress("y ~ s(x)", d).predict(d, interval="confidence")
        covered.append(np.mean((band["lower"] < d.truth) & (d.truth < band["upper"])))
        noise = fp.regress("y ~ s(x)", d.assign(y=d.y - d.truth))
        flagged.append(noise.smooths["p_value"].iloc[0] < 0.05)
    assert 0.93 < np.mean(covered) < 0.985
    assert np.mean(flagged) < 0.09


@pytest.mark.parametrize(("n", "groups"), [(900, 8), (12_000, 200)])
def test_a_poisson_smooth_beside_groups_has_the_leverages_of_its_written_columns(n, groups):
    rng, d = np.random.default_rng(4), wave(n=n)
    d = d.assign(g=rng.integers(groups, size=n), kind=rng.choice(list("abc"), n), z=rng.random(n))
    d["count"] = rng.poisson(np.exp(d.truth + d.z**3 + 0.5 * rng.normal(size=groups)[d.g]))
    fit = fp.regress("count ~ kind + s(x, k=9) + s(z, k=6) + (1 | g)", d, "poisson")
    estimate = fit.training.estimate
    X = np.column_stack([np.ones(n), estimate.sample.X, pd.get_dummies(d.g)]).astype(float)
    coef = np.append(fit.coef, fit.random_effects["g"]["Intercept"])
    assert_allclose(np.exp(X @ coef), fit.fitted, 1e-9)
    # At the mode each ridge's weight is its pull over its coefficient.
    ridges = X.T @ (d["count"] - fit.fitted) / coef
    assert_allclose(ridges[-groups:], fit.variance_components["sd"].iloc[0] ** -2, 1e-4)
    ridges[[0, 1, 2, 3, 11]] = 0  # The intercept, the kinds, and each curve's straight line.
    rows = X * np.sqrt(np.asarray(fit.fitted))[:, None]
    hat = np.einsum("ij,ji->i", rows, np.linalg.solve(rows.T @ rows + np.diag(ridges), rows.T))
    assert_allclose(fit.diagnostics().leverage, hat, 1e-5)


def test_fast_waves_in_counts_are_not_taken_for_noise():
    d = wave(n=3000, turns=15)
    d["count"] = np.random.default_rng(5).poisson(np.exp(1 + d.truth))
    assert np.std(np.log(fp.regress("count ~ s(x)", d, "poisson").fitted) - d.truth) < 0.15
