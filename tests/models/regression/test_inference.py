"""Robust errors, tests of terms, comparisons and effect sizes, against statsmodels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from oracle import survey
from scipy import stats

import fitproof as fp

LINKS = {"binomial": sm.families.Binomial(), "poisson": sm.families.Poisson()}
LINEAR = survey("gaussian").assign(site=np.arange(150) % 12)
# Enough rows and clusters that the usual tests hold, uncorrected.
AMPLE = 2400


def glm(formula, table, family, **options):
    return smf.glm(formula, table, family=LINKS[family]).fit(tol=1e-13, **options)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cov", ["HC0", "HC1", "HC2", "HC3", "cluster"])
def test_robust_errors_and_their_overall_test(cov, weights):
    table = survey("gaussian", AMPLE).assign(site=np.arange(AMPLE) % 120)
    cluster, options = ("site", {"groups": table.site}) if cov == "cluster" else (None, None)
    fit = fp.regress("y ~ g + x + z", table, weights=weights, cov=cov, cluster=cluster)
    model = smf.wls("y ~ g + x + z", table, weights=table.w if weights else 1.0)
    other = model.fit(cov_type=cov, cov_kwds=options, use_t=True)
    assert_allclose(fit.covariance, other.cov_params())
    assert_allclose(fit.p_value, other.pvalues)
    assert_allclose([fit.f_statistic, fit.f_p_value], [other.fvalue, other.f_pvalue])
    whole = other.f_test("g[T.b] = 0, g[T.c] = 0")
    assert fit.term_tests().p_value["g"] == pytest.approx(whole.pvalue)


@pytest.mark.parametrize("family", LINKS)
def test_robust_errors_of_a_likelihood(family):
    table = survey(family, AMPLE).assign(site=np.arange(AMPLE) % 12)
    fit = fp.regress("y ~ x + z", table, family, cov="HC0")
    other = glm("y ~ x + z", table, family, cov_type="HC0")
    assert_allclose(fit.std_error, other.bse, rtol=1e-6)
    assert fit.wald_p_value == pytest.approx(other.wald_test("x, z", scalar=True).pvalue, rel=1e-4)
    assert "lr_statistic" not in fit.statistics
    options = {"groups": table.site, "use_correction": False}
    other = glm("y ~ x + z", table, family, cov_type="cluster", cov_kwds=options)
    found = fp.regress("y ~ x + z", table, family, cluster="site").std_error
    assert_allclose(found, other.bse * np.sqrt(12 / 11), rtol=1e-6)


@pytest.mark.parametrize("formula", ["y ~ x + z + t", "y ~ x + C(site)"])
def test_too_few_clusters_give_no_overall_test(formula):
    fit = fp.regress(formula, LINEAR.assign(site=LINEAR.site % 3), cluster="site")
    assert np.isnan(fit.f_p_value)
    assert fit.term_tests().p_value["x"] == pytest.approx(fit.p_value["x"])
    assert "too few clusters" in str(fit)


@pytest.mark.parametrize(
    ("formula", "table", "options", "message"),
    [
        ("y ~ x", LINEAR[:2], {"cov": "HC1"}, "leave none"),
        ("y ~ x", LINEAR.assign(site=1), {"cluster": "site"}, "two clusters"),
        ("y ~ x", LINEAR, {"cov": "HC4"}, "HC3"),
    ],
)
def test_robust_errors_that_do_not_exist_are_refused(formula, table, options, message):
    with pytest.raises(fp.InputError, match=message):
        fp.regress(formula, table, **options)


@pytest.mark.parametrize("formula", ["y ~ x * g + z", "y ~ x * z * g"])
def test_terms_of_least_squares_get_type_two_tests(formula):
    found = fp.regress(formula, LINEAR, weights="w").term_tests()
    expected = sm.stats.anova_lm(smf.wls(formula, LINEAR, weights=LINEAR.w).fit(), typ=2)
    expected = expected.loc[found.index, ["df", "F", "PR(>F)"]]
    assert_allclose(found[["df", "statistic", "p_value"]], expected, rtol=1e-6)


@pytest.mark.parametrize("family", LINKS)
def test_terms_of_a_likelihood_get_likelihood_ratios(family):
    table = survey(family)
    sides = ("x * g", "x + g", "g", "x", "1")
    full, main, g, x, null = (glm(f"y ~ {side}", table, family).deviance for side in sides)
    fit = fp.regress("y ~ x * g", table, family, cov="classical")
    gains = [g - main, x - main, main - full]
    assert_allclose(fit.term_tests().p_value, stats.chi2.sf(gains, [1, 2, 2]), rtol=1e-6)
    assert fit.lr_p_value == pytest.approx(stats.chi2.sf(null - full, 5), rel=1e-6, abs=0)
    found = fp.compare(fit, fp.regress("y ~ x", table, family))
    assert found.p_value.iloc[1] == pytest.approx(stats.chi2.sf(x - full, 4))


def test_a_multinomial_term_is_tested_in_every_equation():
    table = LINEAR.assign(code=pd.factorize(LINEAR.g, sort=True)[0])
    full, rest = (smf.mnlogit(f"code ~ {s}", table).fit(disp=0) for s in ("y + z", "z"))
    fit = fp.regress("g ~ y + z", table, "multinomial")
    assert fit.term_tests().p_value["y"] == pytest.approx(
        stats.chi2.sf(2 * (full.llf - rest.llf), 2)
    )
    robust, names = fp.regress("g ~ y + z", table, "multinomial", cov="HC0"), ["b:y", "c:y"]
    b, V = robust.coef[names], robust.covariance.loc[names, names]
    assert robust.term_tests().statistic["y"] == pytest.approx(b @ np.linalg.solve(V, b))
    assert_allclose(fit.fitted[["a", "b", "c"]], full.predict(), rtol=1e-6)
    assert_allclose(fit.residuals, pd.get_dummies(table.g) - full.predict(), atol=1e-7)
    assert_allclose(fit.confusion(), full.pred_table())


def test_terms_that_explain_each_other_have_no_test():
    found = fp.regress("y ~ x + twin + z", LINEAR.assign(twin=2 * LINEAR.x)).term_tests()
    assert list(found.df) == [0, 0, 1]
    expected = smf.ols("y ~ x + z", LINEAR).fit().pvalues
    assert_allclose(found.p_value, [np.nan, np.nan, expected["z"]])


def test_nested_linear_models_in_any_order():
    formulas = ["y ~ 1", "y ~ I(x + z)", "y ~ x + z", "y ~ poly(x, 2) + z + g"]
    found = fp.compare(*(fp.regress(formula, LINEAR) for formula in formulas[::-1]))
    plain = [*formulas[:3], "y ~ x + I(x**2) + z + g"]
    expected = sm.stats.anova_lm(*(smf.ols(formula, LINEAR).fit() for formula in plain))
    assert_allclose(found[["rss", "statistic"]], expected[["ssr", "F"]])
    assert_allclose(found.p_value, stats.f.sf(expected.F, expected.df_diff, 144))


def test_an_offset_is_nested_in_its_own_column():
    found = fp.compare(fp.regress("y ~ offset(t)", LINEAR), fp.regress("y ~ t", LINEAR))
    expected = smf.ols("y ~ t", LINEAR).fit().f_test("t = 1").pvalue
    assert found.p_value.iloc[1] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"formula": "y ~ z + t"}, "not nested"),
        ({"formula": "y ~ x + z + offset(t)"}, "not nested"),
        ({"formula": "y ~ 0 + x + z + t"}, "not nested"),
        ({"formula": "y ~ I(2 * x)"}, "same model"),
        ({"formula": "t ~ x + z"}, "response"),
        ({"data": LINEAR[1:]}, "different rows"),
        ({"weights": "w"}, "weights"),
        ({"formula": "w ~ x + z", "family": "poisson"}, "family"),
        ({"family": "huber"}, "term_tests"),
        ({"cov": "HC1"}, "term_tests"),
        ({"penalty": "ridge", "alpha": 1}, "penalised"),
    ],
)
def test_fits_that_cannot_be_compared(changes, message):
    other = fp.regress(**{"formula": "y ~ x + z", "data": LINEAR} | changes)
    with pytest.raises(fp.InputError, match=message):
        fp.compare(fp.regress("y ~ x", LINEAR), other)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_standardized_coefficients_are_those_of_standardized_columns(family):
    table = survey(family)
    scaled = table.assign(**{name: table[name] / table[name].std() for name in "xz"})
    if family == "gaussian":
        other = smf.ols("y ~ x + z", scaled.assign(y=table.y / table.y.std())).fit()
    else:
        other = glm("y ~ x + z", scaled, family)
    assert_allclose(fp.regress("y ~ x + z", table, family).standardized_coef, other.params[1:])


def test_the_odds_ratio_of_a_two_by_two_table_is_woolfs():
    table = {"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "count": [30, 10, 15, 25]}
    fit = fp.regress("y ~ x", table, "binomial", "count")
    reach = stats.norm.ppf(0.95) * np.sqrt(1 / 30 + 1 / 10 + 1 / 15 + 1 / 25)
    expected = 5 * np.exp([0, -reach, reach])
    assert_allclose(fit.ratios(0.9), [expected])
    assert_allclose(fit.table(0.9).loc["x", "odds_ratio":], expected)
    assert_allclose(fit.confusion(), [[30, 15], [10, 25]])
    assert_allclose(fit.confusion(0.2), [[0, 45], [0, 35]])


def test_robustness_weights_are_hubers():
    fit = fp.regress("y ~ x", LINEAR, "huber")
    expected = np.minimum(1, 1.345 * fit.scale / fit.residuals.abs())
    assert_allclose(fit.robustness_weights, expected)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.ratios(), "differences"),
        (lambda fit: fit.roc(), "no classes"),
        (lambda fit: fit.confusion(), "no classes"),
        (lambda fit: fit.proportional_hazards(), "Cox"),
        (lambda fit: fit.robustness_weights, "huber"),
        (lambda fit: replace(fit, kept_training=None).diagnostics(), "loaded"),
        (lambda _: fp.regress("y ~ x", LINEAR, "minimax").term_tests(), "minimax"),
        (lambda _: fp.regress("g ~ x", LINEAR, "multinomial").roc(), "level="),
    ],
)
def test_what_has_no_meaning_is_refused(ask, message):
    with pytest.raises(fp.InputError, match=message):
        ask(fp.regress("y ~ x", LINEAR))
