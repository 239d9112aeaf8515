"""Penalised regression against CVXPY on columns that the test standardises itself."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import Case, assert_close, survey
from sklearn.linear_model import Lasso
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fitproof as fp

KINDS = {"gaussian": "squared", "binomial": "logistic", "poisson": "poisson"}
RATIOS = {"ridge": 0.0, "lasso": 1.0, "elastic_net": 0.3}
FORMULA = "y ~ x + z + g"

every_family = pytest.mark.parametrize("family", KINDS)
every_penalty = pytest.mark.parametrize("penalty", RATIOS)


def columns(table):
    return np.column_stack([table.x, table.z, table.g == "b", table.g == "c"])


@pytest.mark.parametrize("extras", [False, True])
@every_penalty
@every_family
def test_matches_cvxpy(family, penalty, extras):
    table, alpha, ratio = survey(family), 0.05, RATIOS[penalty]
    X, weights = columns(table), table.w.to_numpy() if extras else np.ones(len(table))
    mean = np.average(X, axis=0, weights=weights)
    spread = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=weights))
    offset = np.log(table.t.to_numpy()) * extras
    case = Case(KINDS[family], (X - mean) / spread, table.y.to_numpy(), weights / weights.sum())
    x, b = case.but(offset=offset, l1=alpha * ratio, l2=alpha * (1 - ratio) / 2).by_cvxpy()
    options = {"weights": "w"} if extras else {}
    options |= {"l1_ratio": ratio} if penalty == "elastic_net" else {}
    formula = FORMULA + " + offset(log(t))" * extras
    fit = fp.regress(formula, table, family, penalty=penalty, alpha=alpha, **options)
    assert_close(fit.coef.iloc[1:] * spread, x, 1e-5)
    assert_close(fit.predict(table), case.but(offset=offset).mean(x, b), 1e-5)
    np.testing.assert_array_equal(fit.coef.iloc[1:] == 0, np.abs(x) < 1e-7)
    assert fit.std_error.isna().all()
    assert (fit.alpha, fit.solution.status) == (alpha, "optimal")


def test_held_out_errors_match_a_scikit_learn_pipeline():
    table, folds = survey("gaussian"), KFold(5)
    search = fp.regress(FORMULA, table, penalty="lasso", cv=folds).cross_validation
    for k in (0, 10, 30, 99):
        model = make_pipeline(StandardScaler(), Lasso(search.strengths[k], tol=1e-12))
        scoring = "neg_mean_squared_error"
        scores = cross_val_score(model, columns(table), table.y, cv=folds, scoring=scoring)
        assert search.error[k] == pytest.approx(-scores.mean() / 2, rel=1e-7)


@every_penalty
@every_family
def test_the_chosen_alpha_is_the_one_that_is_fitted(family, penalty):
    table = survey(family)
    fit = fp.regress(FORMULA, table, family, "w", penalty=penalty, cv=3)
    search = fit.cross_validation
    assert fit.alpha == search.strengths[search.error.argmin()]
    assert_close(fit.coef.iloc[1:], search.solution.x, 1e-6)
    assert "chosen by cross-validation" in str(fit)


def test_the_one_standard_error_rule_penalises_more():
    fit = fp.regress(FORMULA, survey("gaussian"), penalty="lasso", alpha="cv_1se", cv=4)
    assert fit.alpha == fit.cross_validation.one_se > fit.cross_validation.best


@every_penalty
def test_the_choice_ignores_the_units_of_columns_and_weights(penalty):
    table = survey("gaussian")
    other = table.assign(x=table.x * 1e9, z=table.z * 1e-9 + 1e-6, w=table.w * 1e-12)
    fits = [fp.regress(FORMULA, t, weights="w", penalty=penalty, cv=3) for t in (table, other)]
    assert_close(fits[1].fitted, fits[0].fitted, 1e-6)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_the_choice_follows_the_units_of_the_response(penalty, scale):
    table = survey("gaussian")
    plain = fp.regress(FORMULA, table, penalty=penalty, cv=3)
    scaled = fp.regress(FORMULA, table.assign(y=table.y * scale), penalty=penalty, cv=3)
    assert_close(scaled.coef / scale, plain.coef, 1e-6)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_an_elastic_net_finds_a_clear_effect_in_any_units(scale):
    table = survey("gaussian").assign(y=lambda t: scale * (t.y + t.x))
    assert fp.regress(FORMULA, table, penalty="elastic_net", cv=3).r_squared > 0.95


@pytest.mark.parametrize("value", [0.0, 0.1, 1e9 + 0.1])
@every_penalty
@every_family
def test_a_constant_column_gets_no_coefficient(family, penalty, value):
    table, options = survey(family).assign(same=value), {"penalty": penalty, "alpha": 0.02}
    fit = fp.regress("y ~ x + same + z", table, family, "w", **options)
    assert fit.coef.get("same", 0) == 0
    assert_close(fit.fitted, fp.regress("y ~ x + z", table, family, "w", **options).fitted, 1e-6)


def test_a_level_with_one_row_does_not_upset_the_folds():
    table = survey("binomial")
    table.loc[0, "g"] = "rare"
    fit = fp.regress(FORMULA, table, "binomial", penalty="lasso", cv=3)
    assert np.isfinite(fit.cross_validation.error).all()
    assert fit.coef["x"] > 0


@every_penalty
def test_a_penalty_fits_separated_classes(penalty):
    table = survey("binomial").assign(y=lambda t: t.x > 50)
    fit = fp.regress(FORMULA, table, "binomial", penalty=penalty, cv=3)
    assert ((fit.fitted > 0.5) == table.y).mean() > 0.97


def test_a_lasso_finds_the_signal_among_more_columns_than_rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(40, 120))).add_prefix("v")
    table = table.assign(y=3 * table.v5 - 2 * table.v77 + 0.1 * rng.normal(size=40))
    coef = fp.regress("y ~ .", table, penalty="lasso", cv=4).coef
    assert_allclose(coef[["v5", "v77"]], [3, -2], atol=0.15)
    assert (coef == 0).sum() > 80


@every_penalty
def test_nothing_to_penalise_or_to_explain(penalty):
    table = survey("gaussian")
    assert_allclose(fp.regress("y ~ 1", table, penalty=penalty, cv=3).coef, [table.y.mean()])
    flat = fp.regress("y ~ x", table.assign(y=2.5), penalty=penalty, cv=3)
    assert flat.coef.tolist() == [2.5, 0]


@every_family
def test_an_alpha_of_zero_is_no_penalty(family):
    table = survey(family)
    fit = fp.regress(FORMULA, table, family, penalty="lasso", alpha=0)
    assert_allclose(fit.coef, fp.regress(FORMULA, table, family).coef)
