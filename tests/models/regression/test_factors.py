"""Factors held as codes give what their dummies give, and a great many levels are no obstacle."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from family_oracle import FAMILIES, simulate
from numpy.testing import assert_allclose

import fitproof as fp
from fitproof.functions import risk_sets, softmax
from fitproof.inference import sandwich
from fitproof.models.regression import saved_format
from fitproof.models.regression.families import cox
from fitproof.models.regression.fitting import errors
from fitproof.models.regression.selection import candidates
from fitproof.operators import split
from fitproof.operators.crossed import CrossedMatrix
from fitproof.operators.design import Design
from fitproof.operators.level_summaries import LevelTriangle
from fitproof.solvers.descent import coordinates
from fitproof.tables.formula import encoder

FORMULAS = {
    "crossed": "y ~ a + b + unit + c + offset(o)",
    "no intercept": "y ~ 0 + unit + a",
    "slopes by level": "y ~ b + c + a:unit",
    "a basis by level": "y ~ poly(a, 2)*c + unit",
    "empty cells": "y ~ a + town*c",
    "cells and an intercept": "y ~ a + town:c",
    "a trait of each level": "y ~ trait + a + unit",
    "nested": "y ~ a + region + unit",
    "far from zero": "y ~ stamp + unit + c",
    "a line for each level": "y ~ b + c + a*unit",
    "lines and no intercept": "y ~ 0 + unit + I(b + 50):unit + a",
    "lines and a trait": "y ~ trait + unit*a",
    "a few cells for each level": "y ~ b + I(a > 0)*unit",
    "two slopes and no level": "y ~ c + a:unit + b:unit",
}
VARIED = [
    FORMULAS[name]
    for name in ("slopes by level", "empty cells", "nested", "far from zero", "lines and a trait")
]


def table(name="gaussian", n=900):
    data, random = simulate(name, n), np.random.default_rng(1)
    unit, town = np.arange(n) % 30, random.integers(15, size=n)
    c = np.where(town == 4, random.integers(2, size=n), random.integers(4, size=n))
    return data.assign(
        unit=[f"u{k:02}" for k in unit],
        town=[f"t{k:02}" for k in town],
        region=[f"r{k // 10}" for k in unit],
        c=np.array(list("pqrs"))[c],
        trait=np.sqrt(unit + 0.1),
        stamp=1.7e9 + 1e3 * data.b,
    )


@pytest.fixture
def both(monkeypatch):
    """The same call on dummies, and then on codes with the covariance kept split."""

    def run(*arguments, few=0, **options):
        monkeypatch.setattr(encoder, "_codes_pay", lambda *_: False)
        dense = fp.regress(*arguments, **options)
        monkeypatch.setattr(encoder, "_codes_pay", lambda *_: True)
        monkeypatch.setattr(encoder, "_LEVELS_A_PAIR", 1)
        monkeypatch.setattr(errors, "_FEW_PARAMETERS", few)
        return fp.regress(*arguments, **options), dense

    return run


def same(found, expected, rtol=1e-6):
    if isinstance(expected, pd.DataFrame):
        assert found.index.equals(expected.index)
        found, expected = (each.select_dtypes("number") for each in (found, expected))
    assert_allclose(found, expected, rtol=rtol, atol=1e-9)


def same_fits(coded, dense, data):
    assert (coded.solution.status, coded.aliased) == (dense.solution.status, dense.aliased)
    # Adjusted p-values are of another fit, without the penalty, and in pieces only on demand.
    tables = (f.table().drop(columns="adjusted_p_value", errors="ignore") for f in (coded, dense))
    same(*tables, 1e-5)
    assert coded.statistics == pytest.approx(dense.statistics, rel=1e-6, abs=1e-9, nan_ok=True)
    same(coded.fitted, dense.fitted)
    if dense.root is not None:
        same(coded.covariance, dense.covariance, 1e-5)
        same(coded.term_tests(), dense.term_tests(), 1e-5)
        same(*(fit.predict(data[:40], "confidence") for fit in (coded, dense)), 1e-5)


@pytest.mark.parametrize("formula", FORMULAS.values(), ids=FORMULAS)
@pytest.mark.parametrize(("name", "weights"), [("gaussian", None), ("gamma", "w")])
def test_codes_give_what_dummies_give(name, weights, formula, both, tmp_path):
    data = table(name)
    coded, dense = both(formula, data, name, weights)
    assert coded.own_errors is not None
    same_fits(coded, dense, data)
    same(coded.standardized_coef, dense.standardized_coef)
    ours, theirs = coded.diagnostics(), dense.diagnostics()
    for check in ("vif", "gvif", "leverage", "studentized_residual", "cooks_distance"):
        same(getattr(ours, check), getattr(theirs, check), 1e-5)
    if name == "gaussian":
        for check in ("autocorrelation", "unequal_variance"):
            same(getattr(ours, check)[1:], getattr(theirs, check)[1:])
    coded.save(tmp_path / "model.json")
    loaded = fp.load(tmp_path / "model.json")
    assert loaded.predict(data, "prediction").equals(coded.predict(data, "prediction"))


@pytest.mark.parametrize("name", [name for name in FAMILIES if name not in ("minimax", "lad")])
def test_every_family(name, both, tmp_path):
    data = table(name)
    coded, dense = both("y ~ a + b + unit + c", data, FAMILIES[name])
    same_fits(coded, dense, data)
    if (distances := dense.diagnostics().cooks_distance) is not None:
        same(coded.diagnostics().cooks_distance, distances, 1e-5)
    coded.save(tmp_path / "model.json")
    assert fp.load(tmp_path / "model.json").table().equals(coded.table())


@pytest.mark.parametrize(
    ("name", "formula", "options"),
    [
        ("gaussian", "y ~ a + town + c + region", {"cov": "HC3", "weights": "w"}),
        ("poisson", "y ~ town + c + I(a > 0)", {}),
        ("quasi_poisson", "y ~ 0 + c * region + a + b", {"cov": "HC2"}),
        ("gamma", "y ~ stamp + poly(a, 7) + town + region", {"cov": "HC1"}),
        ("huber", "y ~ a + b + town + region", {}),
        ("binomial", "y ~ a + town + c", {"penalty": "lasso", "alpha": 0.01}),
    ],
)
def test_factors_with_few_mixes_are_read_as_one(name, formula, options, both):
    data = table(name, 4000).sort_values("town")
    coded, dense = both(formula, data, name, few=300, **options)
    assert isinstance(coded.training.recipe.sample.matrix, CrossedMatrix)
    same_fits(coded, dense, data)


@pytest.mark.parametrize("name", ["ordinal", "weibull", "negative_binomial", "firth"])
def test_slopes_by_level_in_other_families(name, both):
    formula, data = "y ~ b + unit + a:unit", table(name)
    same_fits(*both(formula, data, FAMILIES[name], cov="HC0" * (name != "firth") or None), data)


@pytest.mark.parametrize("name", ["minimax", "lad"])
@pytest.mark.parametrize("formula", ["y ~ a + unit + c", "y ~ c + (a + b)*unit"])
def test_linear_programs_by_level(formula, name, both):
    coded, dense = both(formula, table(name), FAMILIES[name])
    assert coded.solution.status == "optimal"
    same(coded.solution.objective, dense.solution.objective, 1e-9)
    assert name == "minimax" or (coded.residuals.abs() < 1e-12).sum() >= len(coded.coef)


def test_trends_by_level_need_no_search_unless_one_is_separated(monkeypatch):
    random, year = np.random.default_rng(0), 2001 + np.arange(800) // 100
    data = pd.DataFrame(
        {"y": 1 + random.poisson(4, 800), "year": year, "unit": np.arange(800) % 100}
    )
    late = data.y.where((data.unit != 7) | (year == 2008), 0)
    with pytest.raises(fp.UnboundedError, match=r"T\.7"):
        fp.regress("y ~ year*C(unit)", data.assign(y=late), "poisson")
    monkeypatch.delattr("fitproof.solve.separation.escape_direction")
    assert fp.regress("y ~ year*C(unit)", data, "poisson").solution.status == "optimal"


def test_mm_with_slopes_by_level_ends_where_its_equations_hold(both):
    data = table("mm")
    fit = both("y ~ b + a*unit", data, "mm")[0]
    pulls = fit.robustness_weights * fit.residuals
    same([pulls.groupby(data.unit).sum(), (pulls * data.a).groupby(data.unit).sum()], 0)


def test_past_its_limit_cox_keeps_the_other_errors(both, monkeypatch, tmp_path):
    data, formula = table("cox"), "y ~ a + unit + c"
    dense = both(formula, data, FAMILIES["cox"])[1]
    monkeypatch.setattr(cox, "MOST_COUPLED", 0)
    fit = fp.regress(formula, data, FAMILIES["cox"])
    is_level = fit.coef.index.str.startswith("unit")
    same(fit.table()[~is_level], dense.table()[~is_level])
    assert fit.std_error[is_level].isna().all()
    assert "too many levels" in fit.summary()
    fit.report(tmp_path / "report.md")
    fit.save(tmp_path / "model.json")
    assert fp.load(tmp_path / "model.json").table().equals(fit.table())
    with pytest.raises(fp.InputError, match="too many levels"):
        fit.predict(data, "confidence")
    with pytest.raises(fp.InputError, match="only be"):
        fp.regress(formula, data, FAMILIES["cox"], cluster="g")
    with pytest.raises(fp.InputError, match="barely determine"):
        fp.regress(formula, data, fp.families.Cox(FAMILIES["cox"].event, "region"))


@pytest.mark.parametrize("weights", [None, "w"])
def test_cox_sums_its_risk_sets_by_level(weights, both, monkeypatch):
    monkeypatch.setattr(risk_sets, "_MANY_ENTRIES", 0)
    monkeypatch.setattr(risk_sets, "_PRODUCTS_AT_ONCE", 20_000)
    data = table("cox").assign(y=lambda rows: rows.y.round(1))
    family = fp.families.Cox(FAMILIES["cox"].event, "town")
    coded, dense = both("y ~ a:c + unit", data, family, weights)
    same_fits(coded, dense, data)
    same(coded.proportional_hazards(), dense.proportional_hazards())
    with pytest.raises(fp.InputError, match="no information"):
        fp.regress("y ~ a + town", data, family)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gaussian", {"cov": "HC3", "weights": "w"}),
        ("binomial", {"cluster": "g"}),
        ("negative_binomial", {"family": "poisson"}),
        ("gaussian", {"select": "both"}),
        ("gaussian", {"penalty": "lasso"}),
        ("gaussian", {"penalty": "ridge", "alpha": 0.1}),
        ("poisson", {"penalty": "ridge", "alpha": 0.1}),
        ("poisson", {"penalty": "lasso", "alpha": 0.01}),
        ("binomial", {"penalty": "group_lasso", "alpha": 0.002}),
    ],
)
def test_errors_selection_and_penalties(name, options, both):
    data = table(name)
    same_fits(*both("y ~ a + b + unit + c", data, few=300, **{"family": name} | options), data)


@pytest.mark.parametrize(
    "formula", ["y ~ stamp + trait + unit + c + offset(o)", "y ~ 0 + unit + a"]
)
@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_condensed_folds_lose_what_their_rows_do(formula, penalty, both, monkeypatch):
    monkeypatch.setattr("fitproof.solve.path.GRID_SIZE", 8)
    coded, dense = both(formula, table(), weights="w", penalty=penalty, cv=3)
    assert len(coded.training.estimate.form.term.training_rows(np.arange(900)).y) < 50
    same(coded.cross_validation.error, dense.cross_validation.error)
    same(*(fit.cross_validation.path.objective for fit in (coded, dense)))


@pytest.mark.parametrize("response", ["y", "I(2*a + trait)"])
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_a_search_by_level_takes_the_same_steps(response, direction, both, monkeypatch):
    monkeypatch.setattr(candidates, "_LEVELS_A_TERM", 1)
    formula = f"{response} ~ trait + a + stamp + unit + c"
    fits = both(formula, table(), weights="w", select=direction)
    ours, theirs = ([(s.term, s.df, s.value) for s in fit.selection.steps] for fit in fits)
    assert ours == [pytest.approx(step) for step in theirs]


def test_a_lasso_eliminates_its_active_levels(both, monkeypatch):
    monkeypatch.setattr(coordinates, "_GRAM_ALWAYS", 10)
    data = table("poisson")
    same_fits(*both("y ~ a + unit + c", data, "poisson", penalty="lasso", alpha=1e-4), data)


@pytest.mark.parametrize("ones", [False, True])
def test_gram_matrices_found_together(ones, both):
    data = table()
    matrix = both("y ~ b + c + a:unit + town", data)[0].training.estimate.sample.matrix
    Z, weights = Design(matrix, ones, np.zeros(matrix.shape[1])), data[["w", "trait"]].to_numpy().T
    same(Z.grams(weights), [Z.dense().T * each @ Z.dense() for each in weights], 1e-12)


@pytest.mark.parametrize(
    ("formula", "name", "options"),
    [
        *((formula, "gaussian", {"weights": "w"}) for formula in VARIED),
        ("y ~ stamp + town + unit", "gaussian", {"cov": "HC3"}),
        ("y ~ c + a*unit", "gaussian", {"cluster": "g"}),
        ("y ~ a + unit + c", "gaussian", {"penalty": "lasso", "alpha": 0.01}),
        ("y ~ trait + a + unit", "poisson", {"cluster": "unit"}),
        ("y ~ 0 + unit + a", "poisson", {}),
        ("y ~ b + a*unit", "gamma", {}),
    ],
)
def test_pieces_keep_their_factors_as_codes(formula, name, options, both, tmp_path):
    """The last two pieces each lack half of the levels."""
    data = table(name)
    parts = data[:300], *(part for _, part in data[300:].groupby(data.unit[300:] < "u15"))
    for k, part in enumerate(parts):
        part.to_parquet(tmp_path / f"{k}.parquet")
    data = pd.concat(parts, ignore_index=True)
    dense = both(formula, data, name, few=300, **options)[1]
    streamed = fp.regress(formula, tmp_path, name, stream=True, **options)
    assert isinstance(streamed.stream.estimate.curvature, LevelTriangle)
    same_fits(streamed, dense, data)


@pytest.mark.parametrize("name", ["gaussian", "binomial"])
def test_pieces_cross_validate_on_codes(name, tmp_path, monkeypatch):
    monkeypatch.setattr("fitproof.solve.path.GRID_SIZE", 6)
    table(name).to_parquet(tmp_path / "rows.parquet")
    errors = []
    for as_codes in (True, False):
        monkeypatch.setattr(encoder, "_codes_pay", lambda *_, answer=as_codes: answer)
        fit = fp.regress("y ~ a + unit + c", tmp_path, name, penalty="lasso", cv=3, stream=True)
        errors.append(fit.cross_validation.error)
    same(*errors, 1e-4)


def test_a_row_gets_the_same_bits_from_codes(monkeypatch):
    data = table()
    fit = fp.regress("y ~ poly(a, 2)*c + b + unit:b", data)
    coded = fit.predict(data)
    monkeypatch.setattr(encoder.Encoder, "_coded_count", lambda *_: 0)
    assert fit.predict(data).equals(coded)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gaussian", {"cov": "HC1"}),
        ("gaussian", {"cov": "HC3"}),
        ("gaussian", {"cluster": "unit"}),
        ("poisson", {"cluster": "g"}),
        ("weibull", {"cov": "HC0"}),
        ("ordinal", {"cluster": "unit"}),
        ("huber", {"cov": "HC1"}),
        ("quantile", {}),
        ("mm", {}),
    ],
)
def test_robust_errors_by_level(name, options, both, tmp_path):
    data = table(name)
    coded, dense = both("y ~ a + b + unit + c", data, FAMILIES[name], **options)
    assert coded.ties is not None
    same_fits(coded, dense, data)
    coded.save(tmp_path / "model.json")
    loaded = fp.load(tmp_path / "model.json")
    same(loaded.covariance, coded.covariance)
    same(loaded.term_tests(), coded.term_tests())
    assert loaded.predict(data, "confidence").equals(coded.predict(data, "confidence"))


@pytest.mark.parametrize("formula", VARIED)
@pytest.mark.parametrize("options", [{"cov": "HC2"}, {"cluster": "triple"}])
def test_robust_errors_of_each_kind_of_term(formula, options, both, monkeypatch):
    monkeypatch.setattr(sandwich, "_MANY_SHARED", 0)
    data = table().assign(triple=np.arange(900) // 5)
    same_fits(*both(formula, data, weights="w", **options), data)


def test_no_level_is_tested_against_a_reference_of_one_row(both):
    data = table().query("unit != 'u00' or index == 0")
    coded, dense = both("y ~ a + unit", data, cov="HC1")
    assert coded.std_error.filter(like="unit").isna().all()
    same_fits(coded, dense, data)


@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}, {"penalty": "ridge", "alpha": 0.1}])
def test_levels_too_small_for_their_slopes(options, both, monkeypatch, tmp_path):
    """Some have one row, and some never vary in a. The second factor's means are sparse."""
    monkeypatch.setattr(split, "_DENSE_ENTRY", np.inf)
    monkeypatch.setattr(saved_format, "_MOST_WRITTEN_OUT", 0)
    monkeypatch.setattr("fitproof.inference.moments._FEW_SHARES", np.inf)
    data = table()[(np.arange(900) % 30 < 26) | (np.arange(900) < 30)]
    data = data.assign(a=data.a.where(~data.unit.isin(["u03", "u07"]), 2.5))
    coded, dense = both("y ~ trait + town + (a + b)*unit", data, **options)
    assert len(coded.aliased) == 11 * ("penalty" not in options)
    same_fits(coded, dense, data)
    coded.save(tmp_path / "model.json")
    assert fp.load(tmp_path / "model.json").predict(data).equals(coded.predict(data))
    if coded.aliased:
        with pytest.raises(fp.InputError, match=r"a:unit\[T.u03\]' followed from"):
            coded.predict(data.assign(a=0.0))


def test_a_line_for_each_of_ten_thousand_levels():
    random, n, levels = np.random.default_rng(0), 60_000, 10_000
    data = pd.DataFrame({"unit": np.arange(n) % levels, "x": random.normal(size=n)})
    data["y"] = np.cos(data.unit) * data.x + np.sin(data.unit) + random.normal(size=n)
    fit = fp.regress("y ~ 0 + C(unit) + x:C(unit)", data)
    x, y = (data[name] - data.groupby("unit")[name].transform("mean") for name in "xy")
    squares = np.bincount(data.unit, x * x)
    slopes = np.bincount(data.unit, x * y) / squares
    variance = ((y - slopes[data.unit] * x) ** 2).sum() / (n - 2 * levels)
    assert fit.solution.status == "optimal"
    same(fit.coef[levels:], slopes, 1e-10)
    same(fit.std_error[levels:], np.sqrt(variance / squares), 1e-10)
    same(fit.term_tests().statistic.iloc[-1], slopes**2 @ squares / variance / levels)


@pytest.mark.parametrize("options", [{"cov": "HC1"}, {"cluster": "pair"}, {"cluster": "block"}])
def test_pooled_shares_leave_the_degrees_of_freedom(options, both):
    """The levels are small and unequal, and one row lies far out."""
    random, n = np.random.default_rng(0), 2400
    unit, x = np.sort(random.integers(300, size=n)), np.append(40, random.normal(size=n - 1))
    data = pd.DataFrame({"unit": unit, "x": x[::-1] + np.sin(unit), "y": random.normal(size=n)})
    data = data.assign(pair=np.arange(n) // 2, block=random.integers(400, size=n))
    coded, dense = both("y ~ x + C(unit)", data, **options)
    same(coded.std_error, dense.std_error)
    assert np.isfinite(dense.support.parameters.df).sum() > 50
    same(coded.support.parameters.df, dense.support.parameters.df, 5e-3)
    same(coded.support.parameters.widening, dense.support.parameters.widening, 1e-3)
    assert coded.predict(data, "confidence").isna().equals(dense.predict(data, "confidence").isna())


def test_overdispersed_errors_cover_among_many_levels():
    random, held = np.random.default_rng(0), []
    unit = np.arange(12_000) % 400
    for _ in range(4):
        x, effects = random.normal(size=len(unit)), random.normal(0, 0.3, 400)
        y = random.poisson(np.exp(2 + 0.3 * x + effects[unit]) * random.gamma(3, 1 / 3, len(x)))
        fit = fp.regress("y ~ 0 + x + C(unit)", {"y": y, "x": x, "unit": unit}, "poisson")
        assert fit.cov == "overdispersed"
        ends = fit.conf_int()[1:]
        held.append((ends.lower < 2 + effects) & (2 + effects < ends.upper))
    assert np.mean(held) == pytest.approx(0.955, abs=0.02)


@pytest.mark.parametrize("formula", ["y ~ a + unit", "y ~ I(a + 3)*unit"])
def test_overdispersed_errors_by_level_are_at_least_hc3(formula, both):
    data = table("negative_binomial")
    fit, sandwich = both(formula, data, "poisson")[0], both(formula, data, "poisson", cov="HC3")[1]
    assert (fit.cov, fit.own_errors is None) == ("overdispersed", False)
    widths = [
        np.log(e.upper / e.lower) for e in (f.predict(data, "confidence") for f in (fit, sandwich))
    ]
    for ratio in (fit.std_error / sandwich.std_error, widths[0] / widths[1]):
        assert ratio.min() > 1 - 1e-9
        assert ratio.median() < 1.4


@pytest.mark.parametrize("weight", [1e-6, 1e-10, 1e-18])
def test_a_reference_level_of_little_weight_keeps_its_digits(weight, both):
    data = table()
    weights = np.where(data.unit == "u00", weight, 1)
    coded, dense = both("y ~ a + unit", data, weights=weights)
    same(coded.coef, dense.coef, 1e-8)


def test_two_factors_with_rare_references_need_no_qr():
    random, n = np.random.default_rng(0), 40_000
    g, h = random.integers(1, 200, n), random.integers(1, 150, n)
    g[:2] = h[2:4] = 0
    x, of_g, of_h = random.normal(size=n), np.sin(np.arange(200)), np.sqrt(np.arange(150))
    data = {"y": 2 * x + of_g[g] + of_h[h], "x": x, "g": g, "h": h}
    fit = fp.regress("y ~ x + C(g) + C(h)", data)
    assert fit.training.estimate.form.loss.whole_hessian.factor().from_gram
    same(fit.coef, np.r_[0, 2, of_g[1:], of_h[1:]], 1e-10)


def test_against_statsmodels(both):
    data = table()
    fit, other = both("y ~ a + unit + c", data)[0], smf.ols("y ~ a + unit + c", data).fit()
    same(fit.coef, other.params[fit.coef.index], 1e-10)
    same(fit.std_error, other.bse[fit.coef.index], 1e-10)
    small = both("y ~ a + region", data)[0]
    expected = other.compare_f_test(smf.ols("y ~ a + region", data).fit())[:2]
    same(fp.compare(small, fit).iloc[-1][["statistic", "p_value"]].tolist(), expected)
    with pytest.raises(fp.InputError, match="not nested"):
        fp.compare(both("y ~ a + town", data)[0], fit)


def test_twenty_thousand_levels_take_memory_for_rows_plus_levels(tmp_path):
    random, n, levels = np.random.default_rng(0), 100_000, 20_000
    data = pd.DataFrame({"unit": np.arange(n) % levels, "x": random.normal(size=n)})
    data["y"] = 2 * data.x + np.sin(data.unit) + random.normal(size=n)
    tracemalloc.start()
    fit = fp.regress("y ~ x + C(unit)", data)
    checks, ends = fit.diagnostics(), fit.predict(data, "prediction")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    x, y = (data[name] - data.groupby("unit")[name].transform("mean") for name in "xy")
    slope = x @ y / (x @ x)
    variance = ((y - slope * x) ** 2).sum() / (n - levels - 1)
    assert fit.solution.status == "optimal"
    same([fit.coef["x"], fit.std_error["x"]], [slope, np.sqrt(variance / (x @ x))], 1e-10)
    same(checks.leverage, 1 / 5 + x**2 / (x @ x))
    same(ends.fit, data.y - (y - slope * x))
    assert peak < 600 * n
    assert len(fit.summary().splitlines()) < 30
    fit.report(tmp_path / "report.md")
    assert len((tmp_path / "report.md").read_text("utf-8")) < 20_000


def test_quantile_errors_hold_with_few_rows_a_level():
    random, z = np.random.default_rng(0), []
    for _ in range(10):
        data = pd.DataFrame(random.normal(size=(360, 11))).add_prefix("x")
        fit = fp.regress("x0 ~ .", data.assign(g=pd.Categorical(np.arange(360) % 60)), "quantile")
        z += list((fit.coef / fit.std_error).filter(like="x"))
    assert 0.7 < np.std(z) < 1.15


def test_mm_withstands_bad_leverage_among_many_levels():
    random, n = np.random.default_rng(0), 6000
    unit, x, is_bad = np.arange(n) % 500, random.normal(size=n), random.random(n) < 0.25
    y = 2 * x + 5 * random.normal(size=500)[unit] + random.normal(size=n)
    data = {"y": y - 60 * is_bad, "x": x + 8 * is_bad, "unit": pd.Categorical(unit)}
    assert fp.regress("y ~ x + unit", data, "mm").coef["x"] == pytest.approx(2, abs=0.1)


def test_mm_withstands_bad_leverage_beside_slopes_by_level():
    random, n = np.random.default_rng(0), 4000
    unit, (x, z), is_bad = np.arange(n) % 100, random.normal(size=(2, n)), random.random(n) < 0.2
    y = 2 * x + 5 * np.sin(unit) + 3 * np.cos(unit) * z + random.normal(size=n)
    data = {"y": y - 60 * is_bad, "x": x + 8 * is_bad, "z": z, "unit": pd.Categorical(unit)}
    fit = fp.regress("y ~ x + z*unit", data, "mm")
    assert fit.solution.status == "local"
    assert fit.coef["x"] == pytest.approx(2, abs=0.1)


def test_a_tall_quantile_fit_is_the_one_on_all_rows():
    random = np.random.default_rng(0)
    X = random.normal(size=(8000, 2))
    loss = fp.Quantile(X, X[:, 0] + np.exp(X[:, 1] / 2) * random.standard_t(3, 8000), 0.8)
    expected = fp.minimize(loss, intercept=True, solver="clarabel")
    for start in (None, expected, [50.0, -50.0]):
        found = fp.minimize(loss, intercept=True, start=start)
        assert found.status == "optimal"
        assert found.objective == pytest.approx(expected.objective, rel=1e-8)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ trait + a + unit + c", {"weights": "w"}),
        ("y ~ 0 + unit + b + a:unit", {"cov": "HC0"}),
        ("y ~ a + unit", {"cluster": "triple"}),
    ],
)
def test_a_multinomial_fit_eliminates_its_levels(formula, options, both, monkeypatch, tmp_path):
    monkeypatch.setattr(softmax, "_A_MIXED_ENTRY", 0)
    data = table("multinomial", 1800).assign(triple=np.arange(1800) // 3)
    coded, dense = both(formula, data, "multinomial", **options)
    assert coded.level_roots.depth >= 2
    same_fits(coded, dense, data)
    coded.save(tmp_path / "model.json")
    assert fp.load(tmp_path / "model.json").table().equals(coded.table())


def test_thousands_of_levels_of_three_classes():
    """Each level has the classes 1, 2 and 3 times, in some order."""
    unit, rank = np.arange(39_000) // 6, np.tile([0, 1, 1, 2, 2, 2], 6500)
    fit = fp.regress("y ~ 0 + C(unit)", {"y": (rank + unit) % 3, "unit": unit}, "multinomial")
    counts = 1 + (np.arange(3)[:, None] - np.arange(6500)) % 3
    assert fit.solution.status == "optimal"
    same(fit.coef, np.log(counts[1:] / counts[0]).ravel())
    same(fit.std_error, np.sqrt(1 / counts[1:] + 1 / counts[0]).ravel())


def test_too_many_coupled_coefficients_need_a_given_prior():
    unit = np.arange(39_000) % 13_000
    data = {"y": np.sin(np.arange(39_000)), "unit": unit}
    with pytest.raises(fp.InputError, match=r"13,000 coefficients.*prior_precision"):
        fp.regress("y ~ 0 + C(unit)", data, "bayesian")
    fit = fp.regress("y ~ 0 + C(unit)", data, fp.families.Bayesian(13_000))
    same(fit.coef, np.bincount(unit, data["y"]) / (4 - 1 / 13_000))
    assert np.isfinite(fit.log_evidence)
