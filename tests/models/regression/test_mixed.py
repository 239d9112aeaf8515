"""Random effects, against closed forms and the marginal model written out in full."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import fitproof as fp
from fitproof.operators.grouped import design


def schools(seed=0, n=240, groups=24):
    rng = np.random.default_rng(seed)
    g, h, x = rng.integers(groups, size=n), rng.integers(9, size=n), rng.normal(size=n)
    d = pd.DataFrame({"g": g, "h": h, "room": rng.integers(3, size=n), "x": x})
    level, slope = rng.normal(size=(2, groups))[:, g]
    rooms = rng.normal(size=3 * groups)[3 * g + d.room]
    d["y"] = rng.normal(2 + x + level + 0.6 * slope * x + rng.normal(size=9)[h] + 0.7 * rooms)
    d["n"] = rng.poisson(np.exp(0.5 + 0.4 * x + 0.6 * level))
    return d.assign(yes=1 * (rng.logistic(0.8 * x + level) > 0))


def indicators(codes):
    return pd.get_dummies(codes).to_numpy(float)


def marginal(d, covariance, start, reml=True):
    """Maximise the likelihood of y ~ N(Xb, V(θ)); give b, its errors, the likelihood and θ."""
    X, y = np.column_stack([np.ones(len(d)), d.x]), d.y.to_numpy()

    def at(theta):
        V = covariance(theta)
        solved = np.linalg.solve(V, np.column_stack([X, y]))
        information = X.T @ solved[:, :2]
        b = np.linalg.solve(information, X.T @ solved[:, 2])
        twice = np.linalg.slogdet(V)[1] + (y - X @ b) @ (solved[:, 2] - solved[:, :2] @ b)
        twice += reml * np.linalg.slogdet(information)[1] + (len(y) - 2 * reml) * np.log(2 * np.pi)
        return twice / 2, b, np.sqrt(np.diag(np.linalg.inv(information)))

    theta = optimize.minimize(lambda t: at(t)[0], start, jac="3-point", tol=1e-7).x
    value, b, errors = at(theta)
    return b, errors, -value, theta


def shapes(d):
    G, H, R = (Z @ Z.T for Z in map(indicators, (d.g, d.h, 3 * d.g + d.room)))
    one, x = np.eye(len(d)), d.x.to_numpy()

    def slopes(t):
        effects = np.column_stack([np.ones(len(d)), x]) @ [[t[0], 0], [t[1], t[2]]]
        return G * (effects @ effects.T) + t[3] ** 2 * one

    def sum_of(*parts):
        return lambda t: sum(sd**2 * part for sd, part in zip(t, parts, strict=True)), len(parts)

    return {
        "(1 | g)": sum_of(G, one),
        "(1 | g) + (1 | h)": sum_of(G, H, one),
        "(1 | g/room)": sum_of(G, R, one),
        "(x || g)": sum_of(G, G * np.outer(x, x), one),
        "(1 + x | g)": (slopes, 4),
    }


@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize("terms", list(shapes(schools(n=9))))
def test_gaussian_fits_maximise_the_marginal_likelihood(terms, reml, monkeypatch):
    d = schools(n=160)
    covariance, count = shapes(d)[terms]
    b, errors, log_likelihood, theta = marginal(d, covariance, np.ones(count), reml)
    for most_dense in (design._ALL_DENSE, 0):
        monkeypatch.setattr(design, "_ALL_DENSE", most_dense)
        fit = fp.regress(f"y ~ x + {terms}", d, reml=reml)
        assert fit.log_likelihood == pytest.approx(log_likelihood, abs=1e-6)
        assert_allclose(fit.coef, b, 1e-4)
        assert_allclose(fit.std_error, errors, 1e-3)
        assert fit.variance_components["sd"].iloc[-1] == pytest.approx(abs(theta[-1]), 1e-3)


def test_a_balanced_design_gives_the_analysis_of_variance():
    rng, groups, size = np.random.default_rng(3), 12, 5
    g = np.repeat(np.arange(groups), size)
    d = pd.DataFrame({"g": g, "y": rng.normal(2 * rng.normal(size=groups)[g])})
    means = d.groupby("g").y.mean()
    within, between = d.groupby("g").y.var().mean(), size * means.var()
    fit, variance = fp.regress("y ~ 1 + (1 | g)", d), (between - within) / size
    assert_allclose(fit.variance_components["variance"], [variance, within], 1e-5)
    assert fit.icc == pytest.approx(variance / (variance + within), 1e-5)
    test = stats.ttest_1samp(means, 0)
    assert fit.p_value["Intercept"] == pytest.approx(test.pvalue, 1e-4)
    shrunk = (1 - within / between) * (means - means.mean())
    assert_allclose(fit.random_effects["g"]["Intercept"], shrunk, 1e-5)


@pytest.mark.parametrize(("response", "family"), [("n", "poisson"), ("yes", "binomial")])
def test_generalised_fits_maximise_laplaces_approximation(response, family):
    d = schools(1)
    Z, y, is_count = indicators(d.g), d[response].to_numpy(), family == "poisson"

    def laplace(p):
        fixed, u = p[0] + p[1] * d.x.to_numpy(), np.zeros(Z.shape[1])
        for _ in range(25):
            mean = (np.exp if is_count else special.expit)(fixed + p[2] * Z @ u)
            curvature = 1 + p[2] ** 2 * Z.T @ (mean if is_count else mean * (1 - mean))
            u += np.clip((p[2] * Z.T @ (y - mean) - u) / curvature, -1, 1)
        rows = (stats.poisson if is_count else stats.bernoulli).logpmf(y, mean)
        return u @ u / 2 + np.log(curvature).sum() / 2 - rows.sum()

    best = optimize.minimize(laplace, [0, 0, 1], jac="3-point", tol=1e-8)
    fit = fp.regress(f"{response} ~ x + (1 | g)", d, family)
    assert_allclose([*fit.coef, *fit.variance_components["sd"]], best.x, atol=2e-4)
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-6)


def test_a_variance_of_zero_is_an_ordinary_answer():
    d = schools().assign(y=lambda d: d.y - d.groupby("g").y.transform("mean"))
    fit = fp.regress("y ~ 1 + (1 | g)", d)
    assert fit.variance_components["sd"].iloc[0] == 0
    assert fit.std_error["Intercept"] == pytest.approx(d.y.sem())
    assert "zero" in str(fit.summary())


def test_wild_scales_need_no_rescaling():
    d = schools()
    plain = fp.regress("y ~ x + (x | g)", d)
    wild = fp.regress("y ~ x + (x | g)", d.assign(x=1e6 * d.x + 2e9, y=1e-5 * d.y))
    assert wild.coef["x"] == pytest.approx(1e-11 * plain.coef["x"], 1e-5)
    assert wild.p_value["x"] == pytest.approx(plain.p_value["x"], 1e-3)


def test_a_new_group_is_predicted_at_the_population_level_also_after_saving(tmp_path):
    fit = fp.regress("y ~ x + (x | g)", schools())
    fit.save(tmp_path / "fit.json")
    rows = pd.DataFrame({"x": [2.0, 2.0], "g": [5, 999]})
    population = fit.coef @ [1, 2]
    for model in (fit, fp.load(tmp_path / "fit.json")):
        found = model.predict(rows)
        assert_allclose(found, [population + fit.random_effects["g"].loc["5"] @ [1, 2], population])
        assert found.attrs["notes"]


@pytest.mark.parametrize(
    ("formula", "family"),
    [("y ~ x + t + (x | g)", "gaussian"), ("n ~ x + t + (1 | g)", "poisson")],
)
def test_intervals_cover_at_their_level(formula, family):
    """t varies only between the groups, so the groups are its whole sample."""
    rng, covered, groups = np.random.default_rng(4), [], 30
    g = np.repeat(np.arange(groups), 8)
    for _ in range(150):
        x, (level, slope) = rng.normal(size=len(g)), 0.6 * rng.normal(size=(2, groups))[:, g]
        mean = 1 + 0.4 * x + 0.4 * (g % 2) + level
        d = {"g": g, "x": x, "t": g % 2, "y": rng.normal(mean + slope * x)}
        fit = fp.regress(formula, pd.DataFrame(d | {"n": rng.poisson(np.exp(mean))}), family)
        covered += [lower < 0.4 < upper for lower, upper in fit.conf_int().to_numpy()[1:]]
    assert 0.915 < np.mean(covered) < 0.98
