"""Effects after a bar, against the same model with a column for each level."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import lsqr

import fitproof as fp
from fitproof.operators.grouped import absorbed

DUMMIES = "x + z + C(firm) + C(year)"


def panel(seed=0, firms=40, years=8):
    rng = np.random.default_rng(seed)
    firm, year = np.divmod(np.arange(firms * years), years)
    own = rng.normal(size=firms)[firm]
    d = pd.DataFrame({"firm": firm, "year": year, "x": rng.normal(own), "z": rng.normal(0 * own)})
    level = 0.5 * d.x - 0.3 * d.z + 0.3 * own + 0.05 * year
    d = d.assign(y=rng.normal(level), n=rng.poisson(np.exp(1 + level)), w=rng.uniform(1, 3, len(d)))
    d["yes"] = 1 * (rng.logistic(level) > 0)
    return d.sample(frac=0.85, random_state=seed).reset_index(drop=True)


def assert_slopes(fit, reference, rtol=1e-7, charge=1):
    assert_allclose(fit.coef[["x", "z"]], reference.params[["x", "z"]], rtol)
    assert_allclose(fit.std_error[["x", "z"]], charge**0.5 * reference.bse[["x", "z"]], rtol)


@pytest.mark.parametrize("weights", [None, "w"])
def test_least_squares_equals_the_fit_with_dummies(weights):
    d = panel()
    fit = fp.regress("y ~ x + z | firm + year", d, weights=weights)
    reference = smf.wls(f"y ~ {DUMMIES}", d, weights=d.w if weights else 1).fit()
    assert_slopes(fit, reference)
    assert fit.solution.status == "optimal"
    assert fit.df_residual == reference.df_resid
    assert_allclose(fit.predict(d), reference.fittedvalues, atol=1e-9)


def test_the_effects_add_up_to_the_fit_and_the_within_r_squared_leaves_them_out():
    d = panel()
    fit = fp.regress("y ~ x + z | firm + year", d)
    effects = sum(
        fit.absorbed[name].loc[d[name].astype(str)].to_numpy() for name in ("firm", "year")
    )
    full, empty = (smf.ols(f"y ~ {terms}", d).fit() for terms in (DUMMIES, "C(firm) + C(year)"))
    assert_allclose(effects + d[["x", "z"]] @ fit.coef[["x", "z"]], full.fittedvalues, atol=1e-9)
    assert fit.statistics["within_r_squared"] == pytest.approx(1 - full.ssr / empty.ssr)


@pytest.mark.parametrize(
    ("response", "family", "theirs"),
    [("n", "poisson", sm.families.Poisson()), ("yes", "binomial", sm.families.Binomial())],
)
def test_generalised_fits_equal_those_with_dummies(response, family, theirs):
    d = panel(firms=30, years=14)
    d = d[d.groupby("firm")[response].transform("nunique") > 1]
    fit = fp.regress(f"{response} ~ x + z | firm + year", d, family, cov="classical")
    reference = smf.glm(f"{response} ~ {DUMMIES}", d, family=theirs).fit(tol=1e-12)
    assert_slopes(fit, reference, 1e-6, charge=(len(d) - 1) / reference.df_resid)  # fixest's factor
    assert fit.log_likelihood == pytest.approx(reference.llf)


def sandwich(X, residuals, codes):
    sums = pd.DataFrame(X * residuals[:, None]).groupby(np.asarray(codes)).sum().to_numpy()
    bread = np.linalg.inv(X.T @ X)
    return bread @ sums.T @ sums @ bread


def test_clustered_errors_do_not_charge_for_effects_nested_in_the_clusters():
    d = panel()
    fit = fp.regress("y ~ x + z | firm + year", d, cluster="firm")
    X = np.column_stack([smf.ols(f"{v} ~ C(firm) + C(year)", d).fit().resid for v in "xz"])
    residuals, n = smf.ols(f"y ~ {DUMMIES}", d).fit().resid.to_numpy(), len(d)
    factor = 40 / 39 * (n - 1) / (n - 2 - 8)
    assert_allclose(fit.std_error**2, factor * np.diag(sandwich(X, residuals, d.firm)), 1e-8)


def test_an_interaction_after_the_bar_has_an_effect_for_each_pair():
    d = panel().assign(half=lambda d: d.year // 4)
    d = d[d.groupby(["firm", "half"]).y.transform("size") > 1]
    cells = d.assign(cell=2 * d.firm + d.half)
    assert_slopes(fp.regress("y ~ x + z | firm^half", d), smf.ols("y~x+z+C(cell)", cells).fit())


def test_singletons_and_groups_that_never_vary_are_left_out_and_counted():
    d = panel()
    more = pd.concat([d, d.head(3).assign(firm=[100, 101, 102])], ignore_index=True)
    fit = fp.regress("y ~ x + z | firm + year", more)
    assert fit.n == len(d)
    assert any("3 " in note for note in fit.notes)
    d.loc[d.firm == 0, "n"] = 0
    assert fp.regress("n ~ x | firm", d, "poisson").n == (d.firm != 0).sum()


def test_a_predictor_that_the_effects_explain_is_named():
    d = panel().assign(age=lambda d: 3.1 * d.year + d.firm % 7)
    fit = fp.regress("y ~ x + z + age | firm + year", d)
    assert "age" in fit.aliased
    assert_slopes(fit, smf.ols(f"y ~ {DUMMIES}", d).fit())


def test_a_variable_that_is_fixed_within_the_levels_has_no_effect_of_its_own():
    d = panel().assign(treated=lambda d: d.firm % 2, post=lambda d: 1 * (d.year > 3))
    fit = fp.regress("y ~ x + x:treated | firm", d)
    assert list(fit.effects().table().index) == ["x"]
    assert_allclose(fit.effects("x", by="treated").table()["estimate"], fit.coef.cumsum())
    for ask in (fit.effects, fit.means):
        with pytest.raises(fp.InputError, match="never changes within a level of 'firm'"):
            ask("treated")


@pytest.mark.parametrize("terms", ["treated:post", "treated * post + x"])
def test_a_report_reads_a_difference_in_differences(terms, tmp_path):
    d = panel().assign(treated=lambda d: d.firm % 2, post=lambda d: 1 * (d.year > 3))
    fp.regress(f"y ~ {terms} | firm + year", d).report(tmp_path / "fit.md")
    text = (tmp_path / "fit.md").read_text("utf-8")
    assert "a difference in differences" in text
    assert "one at a time" not in text


def test_an_unseen_level_has_no_prediction_and_a_saved_model_predicts_alike(tmp_path):
    d = panel()
    fit = fp.regress("y ~ x + z | firm + year", d)
    fit.save(tmp_path / "fit.json")
    rows = d.head(3).assign(firm=[1, 999, 2])
    found = fp.load(tmp_path / "fit.json").predict(rows)
    assert list(np.isnan(found)) == [False, True, False]
    assert_allclose(found, fit.predict(rows))


@pytest.mark.parametrize("route", ["dense", "banded", "iterative"])
def test_every_route_finds_the_slope_on_a_barely_connected_graph(route, monkeypatch):
    if route != "dense":
        monkeypatch.setattr(absorbed, "_MOST_DENSE", 0)
    if route == "iterative":
        monkeypatch.setattr(absorbed, "_MOST_IN_BAND", 0)
    rng, n = np.random.default_rng(1), 3000
    worker = np.arange(n) // 5
    firm = (worker // 4 + (rng.random(n) < 0.15)) % 150
    x = rng.normal(np.sin(firm / 9))
    d = pd.DataFrame({"x": x, "y": rng.normal(x + firm / 20), "worker": worker, "firm": firm})
    levels = sparse.hstack([sparse.eye(600).tocsr()[worker], sparse.eye(150).tocsr()[firm]])
    x, y = (
        v - levels @ lsqr(levels, v, atol=1e-14, btol=1e-14, iter_lim=20_000)[0] for v in (d.x, d.y)
    )
    assert fp.regress("y ~ x | worker + firm", d).coef["x"] == pytest.approx(x @ y / (x @ x), 1e-8)


@pytest.mark.parametrize("cluster", [None, "firm", ["firm", "year"]])
def test_intervals_cover_at_their_level(cluster):
    """Clustered errors face noise and a predictor that both trend within each firm."""
    rng, covered, d = np.random.default_rng(2), [], panel(firms=40, years=25)
    for _ in range(300):
        trends = rng.normal(size=(2, 40))[:, d.firm] * (d.year.to_numpy() - 12) / 8
        x, noise = rng.normal(size=(2, len(d))) + trends * bool(cluster)
        fit = fp.regress(
            "y ~ x | firm + year", d.assign(x=x, y=x + d.firm + noise), cluster=cluster
        )
        lower, upper = fit.conf_int().loc["x"]
        covered.append(lower < 1 < upper)
    assert 0.915 < np.mean(covered) < 0.98
