"""Coefficients that rest on too few rows or clusters, or that the data leave undetermined."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from family_oracle import FAMILIES, simulate
from numpy.testing import assert_allclose
from scipy import stats

import fitproof as fp
from fitproof.estimators import LinearRegression
from fitproof.models.regression.presentation.interpretation import interpret
from fitproof.tables.stream import parts

SCHOOL = np.repeat(np.arange(30), 10)


def schools(treated, seed=0):
    rng = np.random.default_rng(seed)
    y, x = rng.normal(size=300) + rng.normal(size=30)[SCHOOL], rng.normal(size=300)
    trait = rng.normal(size=30)[SCHOOL]
    found = {"school": SCHOOL, "treated": (treated > SCHOOL) * 1, "x": x, "trait": trait}
    return pd.DataFrame(found | {"y": y + x + 3 * trait, "noise": y})


def untested(fit):
    assert fit.p_value.isna().equals(fit.conf_int().lower.isna())
    return list(fit.p_value.index[fit.p_value.isna()])


def words(fit, lang="en"):
    return " ".join(fit.summary(lang=lang).split())


@pytest.mark.parametrize("clusters", [1, 2])
@pytest.mark.parametrize("name", [n for n, f in FAMILIES.items() if "cluster" in f.covariances])
def test_one_or_two_treated_clusters_give_no_test(name, clusters):
    data = simulate(name, 300).assign(school=SCHOOL % 15, treated=(clusters > SCHOOL % 15) * 1)
    fit = fp.regress("y ~ a + treated", data, FAMILIES[name], cluster="school")
    assert untested(fit) == [each for each in fit.names if each.endswith("treated")]
    assert list(fit.term_tests().p_value.isna()) == [False, True]
    assert "one or two clusters" in words(fit)


@pytest.mark.parametrize(
    ("family", "cov"),
    [*(("gaussian", f"HC{k}") for k in range(4)), ("huber", "HC1"), ("mm", None), ("lad", None)],
)
def test_one_or_two_rows_give_no_test(family, cov):
    data = simulate(family).assign(f=["a"] * 2 + ["b", "c"] * 58 + ["c", "z"])
    reference = fp.regress("y ~ a + f", data[:-1], family, cov=cov)
    assert untested(reference) == ["Intercept", "f[T.b]", "f[T.c]"]
    level = fp.regress("y ~ a + f", data[2:], family, cov=cov)
    assert untested(level) == ["f[T.z]"]
    assert list(level.predict(data[-2:], "confidence").lower.isna()) == [False, True]
    data.loc[0, ["b", "y"]] = 100, -40
    assert untested(fp.regress("y ~ a + b", data, family, cov=cov)) == ["b"]


@pytest.mark.parametrize("treated", [3, 5])
def test_a_few_treated_clusters_get_the_test_of_bell_and_mccaffrey(treated):
    data = schools(treated)
    fit = fp.regress("noise ~ treated", data, cluster="school")
    X = np.column_stack([np.ones(300), data.treated])
    pull, rest = np.linalg.pinv(X)[1], np.eye(300) - X @ np.linalg.pinv(X)
    sums = (pull * (np.arange(30)[:, None] == SCHOOL)) @ rest
    sizes = np.linalg.eigvalsh(sums @ sums.T)
    error = np.linalg.norm(sums @ data.noise) * np.sqrt(pull @ pull / sizes.sum())
    reach = stats.t.ppf(0.975, sizes.sum() ** 2 / (sizes @ sizes)) * error
    assert fit.conf_int().upper["treated"] - fit.coef["treated"] == pytest.approx(reach, rel=0.1)
    assert fit.f_p_value == pytest.approx(fit.p_value["treated"])
    assert "Bell and McCaffrey" in words(fit)


def test_four_treated_clusters_keep_the_level():
    fits = (fp.regress("noise ~ treated + x", schools(4, s), cluster="school") for s in range(150))
    shares = np.mean([fit.p_value[1:] < 0.05 for fit in fits], axis=0)
    assert ((shares > 0.01) & (shares < 0.1)).all()


def test_unit_dummies_with_errors_clustered_by_unit(tmp_path):
    data, formula = schools(0), "y ~ x + C(school)"
    fit = fp.regress(formula, data, cluster="school")
    other = smf.ols(formula, data).fit(cov_type="cluster", cov_kwds={"groups": SCHOOL}, use_t=True)
    assert fit.p_value.dropna().to_dict() == pytest.approx({"x": other.pvalues["x"]}, 1e-6, 0)
    fit.save(tmp_path / "m.json")
    loaded = fp.load(tmp_path / "m.json")
    assert loaded.table().equals(fit.table())
    assert loaded.term_tests().equals(fit.term_tests())
    assert "一两个聚类" in words(loaded, "zh").replace(" ", "")


def test_a_level_whose_rows_are_all_alike_has_no_robust_test():
    data = schools(1).assign(y=lambda d: d.y.where(d.treated == 0, 1.0))
    assert untested(fp.regress("y ~ 0 + C(treated)", data, cov="HC1")) == ["C(treated)[1]"]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + treated + I(school == 9)", {"cluster": "school"}),
        ("y ~ treated + I(x == top) + I(x < -1.9)", {"cov": "HC2"}),
        ("y ~ trait + x + C(school)", {}),
    ],
)
def test_a_streamed_fit_is_judged_alike(formula, options, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PIECE_BYTES", 6000)
    data = schools(4).assign(top=lambda d: d.x.max()).sample(frac=1, random_state=0)
    data.to_csv(tmp_path / "t.csv", index=False)
    streamed = fp.regress(formula, tmp_path / "t.csv", stream=True, **options)
    whole = fp.regress(formula, data, **options)
    assert 0 < len(untested(whole)) < len(whole.names)
    pd.testing.assert_frame_equal(streamed.table(), whole.table(), rtol=1e-6)
    pd.testing.assert_frame_equal(streamed.term_tests(), whole.term_tests(), rtol=1e-6)


@pytest.mark.parametrize("formula", ["y ~ trait + x + C(school)", "y ~ C(school) + x + trait"])
def test_a_fixed_trait_is_left_out_by_name(formula):
    data = schools(0)
    fit = fp.regress(formula, data)
    whole, small = (smf.ols(f"y ~ x + {term}", data).fit() for term in ("C(school)", "trait"))
    assert fit.aliased == ("trait",)
    assert fit.p_value.dropna().to_dict() == pytest.approx({"x": whole.pvalues["x"]}, 1e-6, 0)
    assert "the data show a relation with x." in " ".join(interpret(fit))
    assert "do not determine" in " ".join(str(fp.side_by_side([fit])).split())
    tests = fit.term_tests().loc["C(school)"]
    assert_allclose(list(tests[["statistic", "p_value", "df"]]), whole.compare_f_test(small))


def test_the_likelihood_ratio_of_dummies_allows_for_the_trait():
    data = schools(0).assign(y=np.random.default_rng(0).poisson(5, 300))
    fit = fp.regress("y ~ trait + C(school)", data, "poisson", cov="classical")
    whole, small = (
        smf.glm(f"y ~ {term}", data, family=sm.families.Poisson()).fit().deviance
        for term in ("C(school)", "trait")
    )
    assert_allclose(fit.term_tests()[["df", "statistic"]], [[0, np.nan], [28, small - whole]])


@pytest.mark.parametrize("empty", ["ap", "aq", "bp", "cq"])
def test_only_estimable_coefficients_are_tested_beside_an_empty_cell(empty):
    data = schools(0).assign(f=np.resize(list("abc"), 300), h=np.resize(list("pq"), 300))
    data = data[data.f + data.h != empty]
    fit, X = fp.regress("y ~ f * h + x", data), smf.ols("y ~ f * h + x", data).data.orig_exog
    estimable = X.columns[np.isclose((np.linalg.pinv(X) @ X.to_numpy()).diagonal(), 1)]
    assert set(fit.p_value.dropna().index) == set(estimable)
    sides = ("f", "h", "f + h", "C(f + h)")
    f, h, both, cells = (smf.ols(f"y ~ x + {side}", data).fit().ssr for side in sides)
    falls = np.array([(h - both) / 2, f - both, both - cells]) / fit.residual_sd**2
    assert_allclose(fit.term_tests().statistic[["f", "h", "f:h"]], falls)


def test_an_estimator_does_not_test_the_parts_of_a_total():
    data = schools(5)[["x", "trait", "treated"]].assign(total=lambda d: d.x + d.trait)
    assert untested(LinearRegression().fit(data, schools(5).y).result_) == ["x", "trait"]
