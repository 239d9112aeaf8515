"""Diagnostics, tests of terms, comparisons and validation of fits with groups or smooths."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import fitproof as fp


def panel(seed=0, n=240, groups=24):
    rng = np.random.default_rng(seed)
    g, t, f = rng.integers(groups, size=n), rng.integers(6, size=n), rng.integers(3, size=n)
    x, u = rng.normal(size=n), rng.uniform(size=n)
    z = 0.6 * x + rng.normal(size=n)
    eta = 0.4 * x + 0.2 * (f == 1) + rng.normal(size=groups)[g] + 0.1 * t
    d = pd.DataFrame({"g": g, "t": t, "f": np.array(list("abc"))[f], "x": x, "z": z, "u": u})
    d["y"], d["c"] = eta + rng.normal(size=n), rng.poisson(np.exp(1 + eta / 2))
    d["b"] = (rng.logistic(size=n) < eta).astype(int)
    d["v"] = d["y"] + np.sin(6 * u)
    return d.assign(w=rng.uniform(0.5, 2, size=n), size=(g % 5) * 1.0)


DATA = panel()
HALVES = [(np.arange(k, 240, 2), np.arange(1 - k, 240, 2)) for k in (0, 1)]


def said(result):
    return " ".join(str(result).split())


def fits(*formulas, data=DATA, **options):
    return [fp.regress(formula, data, **options) for formula in formulas]


@pytest.mark.parametrize("factors", ["g", "g + t"])
def test_absorbed_rows_are_judged_as_with_indicators(factors):
    dummies = " + ".join(f"C({name})" for name in factors.split(" + "))
    found = fp.regress(f"y ~ x + z | {factors}", DATA).diagnostics()
    whole = smf.ols(f"y ~ x + z + {dummies}", DATA).fit()
    influence, slopes = whole.get_influence(), ["x", "z"]
    assert_allclose(found.leverage, influence.hat_matrix_diag)
    assert_allclose(found.studentized_residual, influence.resid_studentized_external)
    moves = influence.dfbeta[:, -2:]
    information = np.linalg.inv(whole.cov_params().loc[slopes, slopes])
    assert_allclose(found.cooks_distance, ((moves @ information) * moves).sum(axis=1) / 2, 1e-6)
    within = [smf.ols(f"{name} ~ {dummies}", DATA).fit().resid for name in slopes]
    assert_allclose(found.vif, 1 / (1 - np.corrcoef(within)[0, 1] ** 2))
    assert found.autocorrelation is None


def test_absorbed_counts_are_judged_as_with_indicators():
    ours, whole = (
        f.diagnostics() for f in fits("c ~ x | g + t", "c ~ x + C(g) + C(t)", family="poisson")
    )
    assert_allclose(ours.studentized_residual, whole.studentized_residual, atol=1e-5)
    assert ours.overdispersion == pytest.approx(whole.overdispersion)
    assert ours.overdispersion_test.p_value == pytest.approx(
        whole.overdispersion_test.p_value, 1e-4
    )


def test_a_mixed_fits_rows_are_judged_as_in_generalised_least_squares():
    fit = fp.regress("y ~ x + (1 + x || g) + (1 | t)", DATA, weights="w")
    found, X = fit.diagnostics(), np.column_stack([np.ones(240), DATA["x"]])
    level, slope, period, noise = fit.variance_components["variance"]
    g, t = (np.equal.outer(DATA[name].to_numpy(), DATA[name].to_numpy()) for name in "gt")
    V = g * (level + slope * np.outer(X[:, 1], X[:, 1])) + period * t + np.diag(noise / DATA["w"])

    def gls(rows):
        inverse, y = np.linalg.inv(V[np.ix_(rows, rows)]), DATA["y"].to_numpy()[rows]
        information = X[rows].T @ inverse @ X[rows]
        beta = np.linalg.solve(information, X[rows].T @ inverse @ y)
        return beta, information, (y - X[rows] @ beta) @ inverse @ (y - X[rows] @ beta)

    beta, information, squares = gls(np.arange(240))
    for row in (0, 7, 100):
        other, _, rest = gls(np.delete(np.arange(240), row))
        distance = (beta - other) @ information @ (beta - other) / 2
        assert found.cooks_distance[row] == pytest.approx(distance, 1e-5)
        assert found.studentized_residual[row] ** 2 == pytest.approx(
            237 * (squares / rest - 1), 1e-5
        )


def test_a_group_that_stands_apart_is_named():
    data = DATA.assign(y=DATA["y"] + 9 * (DATA["g"] == 3))
    found = fp.regress("y ~ x + (1 | g) + (1 | t)", data).diagnostics()
    assert found.outlying_groups[["group", "level"]].to_numpy().tolist() == [["g", "3"]]
    assert found.random_effects["p_value"][0] < 0.001
    assert "t has 6" in said(found)
    assert len(found.plot().axes) == 6


def test_advice_is_what_such_a_model_can_take():
    rng = np.random.default_rng(1)
    data = DATA.assign(y=DATA["y"] * np.exp(DATA["x"]), c=rng.poisson(rng.gamma(1, 9, 240)))
    measured = [said(f.diagnostics()) for f in fits("y ~ x | g", "y ~ x + (1 | g)", data=data)]
    counted = [
        said(f.diagnostics())
        for f in fits("c ~ x | g", "c ~ x + (1 | g)", data=data, family="poisson")
    ]
    for words, advice in zip(
        measured + counted, ["robust", "weights=", "quasi_poisson", "(1 | id)"], strict=True
    ):
        assert advice in words
        assert not any(other in words for other in ("HC3", '"mm"', "negative_binomial", "Durbin"))


def test_a_smooths_basis_is_checked_and_has_no_vif_or_standardised_coefficient():
    stiff, free = fits("v ~ x + z + s(u, k=3) + C(g)", "v ~ x + z + s(u)")
    assert stiff.diagnostics().smooths["is_too_small"].all()
    assert not free.diagnostics().smooths["is_too_small"].any()
    assert list(free.diagnostics().vif.index) == list(free.standardized_coef.index) == ["x", "z"]
    assert free.term_tests()["p_value"]["s(u)"] == free.smooths["p_value"]["s(u)"]


def test_mixed_terms_are_tested_as_in_lmertest():
    found = fp.regress("y ~ x + f + size + (1 | g)", DATA).term_tests()
    assert_allclose(found["df_denominator"], [218.185558, 217.455387, 22.400345], 1e-4)
    assert_allclose(found["p_value"], [5.19019e-6, 0.47680013, 0.99772075], 1e-4)


def test_absorbed_terms_are_tested_beside_the_groups():
    found = fp.regress("c ~ x + f | g", DATA, "poisson", cov="classical").term_tests()
    whole = smf.poisson("c ~ x + f + C(g)", DATA).fit(disp=0)
    statistics = whole.wald_test_terms(scalar=True).table["statistic"][["x", "f"]]
    charge = (whole.nobs - 1) / whole.df_resid  # fixest's factor
    assert_allclose(found["statistic"], statistics / charge, 1e-5)


@pytest.mark.parametrize(("y", "family"), [("y", "gaussian"), ("c", "quasi_poisson")])
def test_absorbed_fits_compare_as_their_indicators_do(y, family):
    ours = fp.compare(*fits(f"{y} ~ x + z | g + t", f"{y} ~ x", f"{y} ~ x | g", family=family))
    plain = fits(f"{y} ~ x + z + C(g) + C(t)", f"{y} ~ x", f"{y} ~ x + C(g)", family=family)
    numbers = fp.compare(*plain).drop(columns="test")
    assert_allclose(ours[numbers.columns], numbers, 1e-5)


def test_mixed_fits_compare_as_in_lme4_with_the_boundarys_mixture():
    found = fp.compare(*fits("y ~ x + f + (1 | g)", "y ~ x", "y ~ x + (1 | g)"))
    assert_allclose(found["aic"], [869.21407, 754.44254, 756.95075], 1e-7)
    assert_allclose(found["p_value"][1:], [3.2211668e-27 / 2, 0.47430975], 1e-5)
    assert "Refitted" in found["note"].iloc[2]
    counts = fp.compare(*fits("c ~ x", "c ~ x + (1 | g)", family="poisson"))
    assert counts["statistic"].iloc[1] == pytest.approx(149.40783, 1e-5)


def test_the_same_fixed_terms_keep_the_restricted_likelihood():
    small, large = fits("y ~ x + (1 | g)", "y ~ x + (x | g)")
    gain = 2 * (large.log_likelihood - small.log_likelihood)
    assert fp.compare(small, large)["p_value"].iloc[1] == pytest.approx(
        stats.chi2.sf(gain, [1, 2]).mean()
    )


def test_a_smooth_is_compared_on_effective_degrees_of_freedom():
    line, curve = fits("v ~ x + u", "v ~ x + s(u)")
    found = fp.compare(curve, line).iloc[1]
    assert found["parameters"] == pytest.approx(2 + curve.smooths["edf"].sum())
    assert found["df"] == pytest.approx(4.69, abs=0.3)  # mgcv's, on its own knots.
    assert found["statistic"] == pytest.approx(6.37, abs=0.5)


@pytest.mark.parametrize(
    ("formulas", "cause"),
    [
        (("y ~ z | g", "y ~ x + u | g"), "not nested"),
        (("y ~ x | t", "y ~ x | g"), "not nested"),
        (("y ~ x + offset(u) | g", "y ~ x + z | g"), "not nested"),
        (("y ~ x + (1 | t)", "y ~ x + z + (1 | g)"), "not nested"),
        (("y ~ x + (1 | g)", "y ~ x | g"), "not nested"),
        (("y ~ x | g", "y ~ x + C(g)"), "same model"),
        (("y ~ s(u)", "y ~ s(u) + (1 | g)"), "same kind"),
        (("y ~ x", "y ~ x | g^t"), "singletons"),
    ],
)
def test_comparisons_that_do_not_hold_are_refused(formulas, cause):
    with pytest.raises(fp.InputError, match=cause):
        fp.compare(*fits(*formulas))


def test_a_loaded_fit_keeps_its_tests_but_cannot_be_refitted(tmp_path):
    small, large = fits("y ~ 1 + (1 | g)", "y ~ x * f + (1 | g)")
    large.save(tmp_path / "m.json")
    pd.testing.assert_frame_equal(fp.load(tmp_path / "m.json").term_tests(), large.term_tests())
    with pytest.raises(fp.InputError, match="loaded without its rows"):
        fp.compare(small, fp.load(tmp_path / "m.json"))


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ x + size + offset(u) | g + t", "gaussian"),
        ("y ~ x + (x | g) + (1 | t)", "gaussian"),
        ("c ~ x + offset(u) + (1 | g)", "poisson"),
        ("c ~ f | g", "poisson"),
    ],
)
def test_each_fold_is_predicted_as_by_a_fit_to_the_others(formula, family):
    found = fp.regress(formula, DATA, family).validate(HALVES)
    each = [fp.regress(formula, DATA.iloc[a], family).predict(DATA.iloc[b]) for a, b in HALVES]
    expected = pd.concat(each).sort_index()
    pd.testing.assert_series_equal(found.predictions["fit"], expected.dropna(), check_names=False)
    assert (f"leave out {expected.isna().sum()} of" in said(found)) == expected.isna().any()


def test_new_groups_are_held_out_whole_when_asked_for():
    fit = fp.regress("y ~ x + (1 | g)", DATA)
    known, new = fit.validate(3), fit.validate(3, new_groups=True)
    assert (new.predictions.groupby(DATA["g"])["fold"].nunique() == 1).all()
    assert known.rmse < new.rmse
    assert "known groups" in said(known)
    assert "is of a new group" in said(new)
    with pytest.raises(fp.InputError, match="one of g"):
        fit.validate(new_groups="t")


@pytest.mark.parametrize("formula", ["y ~ x | g", "y ~ u | g | x ~ z"])
def test_absorbed_clusters_cannot_be_predicted_whole(formula):
    fit = fp.regress(formula, DATA, cluster="g")
    with pytest.raises(fp.InputError, match="new_groups=False"):
        fit.validate(3)
    with pytest.raises(fp.InputError, match="needs random effects"):
        fit.validate(3, new_groups=True)
    assert fit.validate(3, new_groups=False).rmse == fp.regress(formula, DATA).validate(3).rmse


@pytest.mark.parametrize("formula", ["y ~ u | x ~ z", "y ~ u | g | x ~ z"])
def test_two_stage_fits_are_validated_but_have_no_leverage_or_comparison(formula):
    fit = fp.regress(formula, DATA)
    each = [fp.regress(formula, DATA.iloc[a]).predict(DATA.iloc[b]) for a, b in HALVES]
    assert_allclose(fit.validate(HALVES).predictions["fit"], pd.concat(each).sort_index().dropna())
    found = fit.diagnostics()
    assert (found.leverage, found.cooks_distance, found.vif) == (None, None, None)
    assert "no projection" in said(found)
    assert found.plot().axes
    assert_allclose(fit.term_tests()["p_value"][["u", "x"]], fit.p_value[["u", "x"]])
    with pytest.raises(fp.InputError, match="two-stage"):
        fp.compare(fit, fp.regress("y ~ u", DATA))


def test_a_weakly_instrumented_term_gets_no_wald_test():
    one, several = fits("y ~ z | x ~ u", "y ~ z | f ~ u + w")
    assert one.term_tests().loc["x", "test"] == "Anderson-Rubin"
    assert one.term_tests().loc["x", "p_value"] == one.p_value["x"]
    assert np.isnan(several.term_tests().loc["f", "p_value"])
