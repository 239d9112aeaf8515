"""Two-stage least squares, against closed forms and fixest's values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import fitproof as fp


def panel(n=240, seed=0):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame(rng.normal(size=(n, 5)), columns=["x", "z1", "z2", "z3", "e"])
    d["firm"], d["year"] = np.arange(n) % 30, rng.integers(12, size=n)
    d["w"] = rng.uniform(0.5, 2, n)
    d["p"] = d.z1 + 0.5 * d.z2 + 0.5 * d.x + 0.6 * d.e + rng.normal(size=n) + d.firm % 3
    d["q"] = d.z3 - d.z2 + 0.4 * d.e + rng.normal(size=n)
    d["y"] = 1 + d.x + 2 * d.p - d.q + d.e * (1 + 0.5 * abs(d.x)) + d.firm % 4
    return d


def words(result):
    return " ".join(str(result).split())


# From feols: the coefficient of p, its error, and the first stage's Wald F.
FIXEST = [
    ("", {}, [2.5157497739, 0.1264740330, 80.5443589632]),
    ("", {"cov": "robust", "weights": "w"}, [2.4872045829, 0.1355132835, 93.7895665767]),
    ("", {"cov": "HAC", "lags": 3}, [2.5157497739, 0.1260460436, 77.7090071491]),
    ("firm + year |", {"cluster": "firm"}, [2.6429417834, 0.1411997936, 93.2086107316]),
    ("firm |", {"cluster": ["firm", "year"]}, [2.599394562, 0.1343314036, 160.665151973]),
]


@pytest.mark.parametrize(("absorbed", "options", "expected"), FIXEST)
def test_agrees_with_fixest(absorbed, options, expected):
    fit = fp.regress(formula := f"y ~ x | {absorbed} p ~ z1 + z2", panel(), **options)
    assert_allclose([fit.coef["p"], fit.std_error["p"], fit.first_stage_f], expected, 1e-7)
    assert fit.solution.status == "optimal"
    assert fit.formula.split() == formula.split()


def test_sargan_and_wu_hausman_agree_with_fixest():
    fit = fp.regress("y ~ x | p ~ z1 + z2", panel())
    assert_allclose([fit.sargan_statistic, fit.wu_hausman_statistic], [36.723474946, 5.216366858])
    both = fp.regress("y ~ x | firm | p + q ~ z1 + z2 + z3", panel(), weights="w")
    assert_allclose(both.std_error, [0.10149311455, 0.07691705046, 0.06360098097])
    assert_allclose(both.wu_hausman_statistic, 8.831230326)
    assert_allclose(fit.table().iloc[0, :2], [2.2492201807, 0.19177687])
    assert "The instruments disagree" in words(fit)


def test_hansen_is_the_least_of_the_two_step_criterion():
    d = panel()
    fit = fp.regress("y ~ x | p ~ z1 + z2 + z3", d, cov="robust")
    X, Z = (np.column_stack([np.ones(240), d[c]]) for c in (["x", "p"], ["x", "z1", "z2", "z3"]))
    scores = Z * fit.residuals.to_numpy()[:, None]
    whitened = np.linalg.solve(np.linalg.cholesky(scores.T @ scores), Z.T)
    assert_allclose(fit.hansen_statistic, np.linalg.lstsq(whitened @ X, whitened @ d.y)[1])


def test_the_conditional_f_is_sanderson_and_windmeijers():
    d = panel()
    fit = fp.regress("y ~ x | p + q ~ z1 + z2 + z3", d)
    d["left"] = fp.regress("p ~ x | q ~ z1 + z2 + z3", d).residuals
    plain = fp.regress("left ~ x + z1 + z2 + z3", d).test("z1 = z2 = z3 = 0").statistic
    assert_allclose(fit.first_stage.loc["p", "f_statistic"], plain * 3 / 2)


def test_an_endogenous_factor_with_weights_an_offset_and_absorbed_effects():
    d = panel()
    d["size"] = pd.cut(d.p, [-99, 0, 2, 99], labels=["a", "b", "c"])
    d.loc[0, "firm"], d.loc[1, "z1"] = 99, np.nan
    right = "size ~ z1 + I(z1^2) + z2"
    fit = fp.regress(f"y ~ x + offset(q) | firm + year | {right}", d, weights="w")
    written = fp.regress(f"y ~ x + offset(q) + C(firm) + C(year) | {right}", d[2:], weights="w")
    d = d[2:]
    shared = [pd.get_dummies(d.firm), pd.get_dummies(d.year, drop_first=True), d.x]
    X = np.column_stack([*shared, d["size"] == "b", d["size"] == "c"]).astype(float)
    Z, root = np.column_stack([*shared, d.z1, d.z1**2, d.z2]), np.sqrt(d[["w"]].to_numpy())
    fits = root * Z @ np.linalg.lstsq(root * Z, root * X)[0]
    beta = np.linalg.lstsq(fits, root[:, 0] * (d.y - d.q))[0]
    for each in (fit, written):
        assert_allclose(each.coef[list(fit.names)], beta[-3:])
        assert_allclose(each.predict(d.drop(columns=["z1", "z2"])), X @ beta + d.q)
        assert_allclose(each.residuals, d.y - d.q - X @ beta)
    assert_allclose(fit.table(), written.table().loc[list(fit.names)], 1e-6)


def anderson_rubin(d, value, instruments, **options):
    fit = fp.regress(f"u ~ x + {' + '.join(instruments)}", d.assign(u=d.y - value * d.p), **options)
    return fit.test(" = ".join([*instruments, "0"])).p_value


@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}, {"cov": "HC3"}, {"cluster": "firm"}])
def test_a_weak_interval_ends_where_the_instruments_test_rejects(options):
    d = panel().eval("y = y + q")
    fit = fp.regress("y ~ x | p ~ z2 + z3", d, **options)
    assert fit.first_stage.loc["p", "weak"]
    ends = [anderson_rubin(d, end, ["z2", "z3"], **options) for end in fit.conf_int(0.9).loc["p"]]
    assert_allclose(ends, 0.1, 1e-6)
    assert_allclose(fit.table().loc["p", "p_value"], anderson_rubin(d, 0, ["z2", "z3"], **options))


def test_the_other_endogenous_coefficient_is_profiled_out():
    d = panel()
    fit = fp.regress("y ~ x | p + q ~ z2 + z3", d)
    rest = d.assign(y=d.y - fit.conf_int().loc["p", "upper"] * d.p, p=d.q)
    best = optimize.minimize_scalar(
        lambda value: stats.f.isf(anderson_rubin(rest, value, ["z2", "z3"]), 2, 236), (-1, -0.9)
    )
    assert_allclose(2 * best.fun, stats.f.isf(0.05, 1, 236), 1e-6)


def test_two_rays_and_an_empty_set_are_said_and_saved(tmp_path):
    d = panel()
    rays = fp.regress("y ~ x | p ~ z3", d)
    assert rays.conf_int().loc["p"].tolist() == [-np.inf, np.inf]
    assert "(-∞, -2.065]" in words(rays)
    assert "[6.314, ∞)" in words(rays)
    empty = fp.regress("y ~ x | p ~ z2 + z3", d.assign(y=d.y + 3 * d.z3 + d.q))
    assert empty.conf_int().loc["p"].isna().all()
    assert "is empty" in words(empty)
    for fit in (rays, empty, fp.regress("y ~ x | firm | p + q ~ z2 + z3", d, cluster="firm")):
        fit.save(tmp_path / "fit.json")
        loaded = fp.load(tmp_path / "fit.json")
        assert (str(loaded), loaded.formula) == (str(fit), fit.formula)
        assert_allclose(loaded.predict(d), fit.predict(d))
        fit.report(tmp_path / "fit.md")
        assert "Anderson" in (tmp_path / "fit.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("strength", [0.0, 0.15, 1.0])
def test_intervals_cover(strength):
    rng, covered = np.random.default_rng(1), 0
    for _ in range(150):
        z1, z2, u, v = rng.normal(size=(4, 100))
        p = strength * (z1 + z2) + 0.95 * u + 0.3 * v
        fit = fp.regress("y ~ 1 | p ~ z1 + z2", {"y": p + u, "p": p, "z1": z1, "z2": z2})
        lower, upper = fit.conf_int().loc["p"]
        covered += lower <= 1 <= upper
    assert covered >= 136  # Fewer has a chance of 1% at 95%.


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ x | p + q ~ z1", "Too few instruments: 1 for the 2"),
        ("y ~ x | p ~ x", "Too few instruments: 0"),
        ("y ~ x | p ~ I(2 * x)", "Of no use as an instrument"),
        ("y ~ x | firm | p ~ I(firm^2)", "absorbed effects and the other terms"),
        ("y ~ x | p ~ p + z1", "p is endogenous"),
        ("y ~ x + x:p | p ~ z1", "x:p is endogenous"),
        ("y ~ x | p ~ I(p + x)", "give p exactly"),
        ("y ~ x | firm | I(firm^2) ~ z1", "nothing is left to instrument"),
    ],
)
def test_refusals(formula, cause):
    with pytest.raises(fp.InputError, match=cause):
        fp.regress(formula, panel())


def test_redundant_columns_are_left_out_and_named():
    d = panel().eval("twice = 2 * x + 1").eval("again = z1 - x")
    fit = fp.regress("y ~ x + twice | p ~ z1 + z2 + again", d)
    assert fit.aliased == ("twice",)
    assert_allclose(fit.predict(d), d.y - fit.residuals)
    assert "Of no use as an instrument: again" in words(fit)
    assert_allclose([fit.std_error["p"], fit.first_stage_f], FIXEST[0][2][1:])


def test_nothing_that_needs_a_likelihood_or_strong_instruments_is_given():
    fit = fp.regress("y ~ x | p ~ z3", d := panel())
    assert (fit.log_likelihood, fit.aic, fit.bic) == (None, None, None)
    assert_allclose(fit.term_tests().loc["p", "p_value"], anderson_rubin(d, 0, ["z3"]))
    assert fit.effects().table()["p_value"].isna().tolist() == [False, True]
    assert "instruments are weak" in words(fit.test("p = 2"))
    with pytest.raises(fp.InputError, match="weak"):
        fit.predict(d, "confidence")
    few = fp.regress("y ~ x | p ~ z1 + z2 + z3", d, cluster=d.firm % 3)
    assert few.conf_int().loc["p"].tolist() == [-np.inf, np.inf]


def test_an_interval_follows_the_columns_units():
    fits = [
        fp.regress("y ~ x | p + q ~ z2 + z3", d, cov="robust").conf_int().loc["p"]
        for d in (panel(), panel().eval("p = p * 1e8").eval("y = y * 1e-6"))
    ]
    assert_allclose(fits[0], fits[1] * 1e14, 1e-6)


def test_validation_refits_both_stages():
    d, train, test = panel(), np.arange(160), np.arange(160, 240)
    formula = "y ~ x | firm | p ~ z1 + z2"
    errors = d.y[test] - fp.regress(formula, d.iloc[train]).predict(d.iloc[test])
    found = fp.regress(formula, d).validate([(train, test)]).table()
    assert_allclose(found.loc["rmse", "held_out"], np.sqrt(np.mean(errors**2)))


def test_columns_far_from_zero_keep_their_digits():
    fit = fp.regress("I(y + 1e7) ~ I(x + 1e8) | p ~ I(z1 + 1e7) + z2", panel())
    assert_allclose([fit.coef["p"], fit.std_error["p"], fit.first_stage_f], FIXEST[0][2], 1e-7)
