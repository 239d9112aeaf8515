"""A report's sentences must be true of the fit: their numbers, their scale and their claims."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import fitproof as fp
from fitproof.display.document import Equation, Paragraph
from fitproof.display.language import language


def made(n=240):
    rng = np.random.default_rng(7)
    x, z, g = rng.uniform(1, 3, n), rng.uniform(1, 3, n), rng.choice(["a", "b", "c"], n)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": g,
            "d": pd.date_range("2000-01-01", periods=n, freq="MS"),
            "amount": rng.gamma(20, 0.5 / (0.3 - 0.05 * x - 0.01 * x * z)),
            "bowl": 4 * (x - x.mean()) ** 2 + rng.normal(size=n),
            "ill": 1 * (rng.normal(size=n) < x - 2),
            "count": rng.poisson(z * np.exp(0.3 * x)),
            "noise": 5 + rng.normal(size=n),
            "walk": rng.normal(size=n).cumsum(),
        }
    )


TABLE = made()


def words(result, lang="en"):
    with language(lang):
        sections = result.document().sections
    return " ".join(b.text for each in sections for b in each.blocks if isinstance(b, Paragraph))


def number_after(opening, text):
    return float(re.search(re.escape(opening) + r" (-?[\d.]*\d)", text)[1])


@pytest.mark.filterwarnings("ignore:The InversePower link")
@pytest.mark.parametrize("right", ["x * z", "x + z"])
def test_under_the_inverse_link_an_effect_is_told_of_the_mean(right):
    peer = smf.glm(f"amount ~ {right}", TABLE, family=sm.families.Gamma()).fit()
    slopes = -(peer.fittedvalues**2) * (peer.params["x"] + peer.params.get("x:z", 0) * TABLE.z)
    text = words(fp.regress(f"amount ~ {right}", TABLE, fp.families.Gamma(link="inverse")))
    told = number_after("where x is higher by 1, the mean of amount is higher by", text)
    assert told == pytest.approx(slopes.mean(), rel=5e-3)
    assert "inverse of the mean" not in text


def test_a_logged_response_under_the_inverse_link_keeps_its_direction():
    text = words(fp.regress("log(amount) ~ x", TABLE, fp.families.Gamma(link="inverse")))
    assert "where x is higher by 1, the typical amount is higher by" in text


def test_a_probit_is_told_as_a_chance():
    slope = smf.probit("ill ~ x", TABLE).fit(disp=0).get_margeff().margeff[0]
    text = words(fp.regress("ill ~ x", TABLE, fp.families.Binomial(link="probit")))
    assert number_after("P(ill = 1) is higher by", text) == pytest.approx(slope, rel=5e-3)


def test_an_outer_quantile_of_a_logarithm_is_not_called_typical():
    fit = fp.regress("log(amount) ~ x", TABLE, fp.families.Quantile(0.9))
    told = number_after("the 0.9 quantile of amount is higher by", words(fit))
    assert told == pytest.approx(100 * np.expm1(fit.coef["x"]), rel=5e-3)


def test_a_narrow_interval_gets_the_digits_that_it_needs():
    table = TABLE.assign(y=0.1051 * TABLE.x + 1e-3 * TABLE.noise)
    ends = re.search(r"CI ([\d.]+) to ([\d.]+)", words(fp.regress("y ~ x", table))).groups()
    peer = smf.ols("y ~ x", table).fit().conf_int().loc["x"]
    assert_allclose(list(map(float, ends)), peer, atol=1e-5)


def test_terms_picked_from_noise_are_not_claimed():
    table = pd.DataFrame(np.random.default_rng(3).normal(size=(60, 26))).add_prefix("x")
    fit = fp.regress("x0 ~ .", table, select="both")
    assert fit.statistics["f_p_value"] < 0.05 < fit.adjusted_p_value.min()
    assert "show a relation" not in words(fit)
    assert "are related" not in words(fit)
    assert "no clear relation with any single one" in words(fit)
    assert "模型整体有统计学意义" not in words(fit, "zh")
    clear = fp.regress("x0 ~ .", table.assign(x0=table.x0 + 2 * table.x1), select="both")
    assert "Allowing for the choice of terms, the data show a relation with x1." in words(clear)


def test_a_curve_is_tested_whole_and_its_flat_average_is_not_a_finding():
    fit = fp.regress("bowl ~ x + I(x^2) + noise", TABLE)
    text = words(fit)
    assert "Over all its coefficients, the data show a relation with x (p <0.0001)" in text
    assert "so the direction is in doubt" in text
    assert "First, the terms that can be read" in text
    (equation,) = (b for s in fit.document().sections for b in s.blocks if isinstance(b, Equation))
    assert "x²" in repr(equation)
    assert "I(x ** 2)" in fit.coef


def test_levels_that_differ_only_from_each_other_are_not_called_unrelated():
    g = np.repeat(["a", "b", "c"], [4, 60, 60])
    table = pd.DataFrame({"g": g, "y": np.tile([-1, 1], 62) + 0.3 * (g == "b") - 0.3 * (g == "c")})
    text = words(fp.regress("y ~ g", table))
    assert f"g as a whole (p {smf.ols('y ~ g', table).fit().f_pvalue:.4f})" in text
    assert "no clear relation" not in text


def test_equal_means_without_an_intercept_are_no_relation():
    text = words(fp.regress("noise ~ g - 1", TABLE))
    assert "are related" not in text
    assert "show a relation" not in text


def test_classes_have_a_test_of_their_interaction_and_a_held_out_accuracy():
    fit = fp.regress("g ~ x * ill", TABLE, "multinomial")
    text = words(fit)
    assert f"interaction of x and ill (p {fit.test('x:ill = 0').p_value:.4f})" in text
    assert f"Of held-out cases, {fit.validate(seed=0).accuracy:.1%} are put in" in text
    assert text.count("where x is higher by 1") == 1


@pytest.mark.parametrize(
    ("call", "values"), [("lag(x)", TABLE.x.shift()), ("year(d)", TABLE.d.dt.year)]
)
def test_a_lag_or_a_date_part_has_one_effect_through_all_its_terms(call, values):
    right = "{0} + I({0}^2) + I({0} * z) + z + x"
    fit = fp.regress(f"count ~ {right.format(call)}", TABLE, "poisson")
    written_out = fp.regress(f"count ~ {right.format('v')}", TABLE.assign(v=values), "poisson")
    b, rows = written_out.coef, written_out.fitted.index
    slopes = b["v"] + 2 * b["I(v ** 2)"] * values[rows] + b["I(v * z)"] * TABLE.z[rows]
    found = fit.effects().table()
    assert list(found.index) == [call, "z", "x"]
    assert found.estimate[call] == pytest.approx((slopes * written_out.fitted).mean(), rel=1e-6)
    assert_allclose(found, written_out.effects().table(), rtol=1e-5)
    means = fit.means(call, at={call: values[1:3].tolist()}).table()
    assert_allclose(means, written_out.means("v", at={"v": values[1:3].tolist()}).table(), 1e-6)


def test_a_column_and_its_lag_are_no_curve():
    fit = fp.regress("count ~ x + lag(x)", TABLE, "poisson")
    text = words(fit)
    assert "cannot" not in text
    told = number_after("where x is higher by 1, multiply the mean of count by", text)
    assert told == pytest.approx(np.exp(fit.coef["x"]), rel=5e-3)


def test_a_date_counts_in_days_and_is_no_partner_of_its_month():
    text = words(fp.regress("walk ~ d + I(month(d) == 12)", TABLE))
    assert "where d is 1,000 days later" in text
    assert " at d = " not in text


def test_advice_on_a_series_knows_the_limits_of_its_tools():
    lasting = fp.regress("walk ~ x", TABLE, cov="HAC", lags=2)
    left = sm.tsa.acf(lasting.residuals, nlags=3)[3]
    assert f"the correlation is still {left:.2f} beyond that" in words(lasting)
    assert "this test can miss" in words(fp.regress("noise ~ lag(noise)", TABLE))
    assert "this test can miss" not in words(fp.regress("noise ~ lag(x)", TABLE))


def test_a_level_of_one_row_is_named_in_a_cox_model():
    table = TABLE.assign(g=TABLE.g.mask(TABLE.index == 5, "lone"), died=1)
    text = words(fp.regress("Surv(amount, died) ~ g + x", table))
    assert "only one row has g = lone" in text
    assert "no single row decides" not in text


def test_only_a_term_that_lost_rows_is_blamed():
    table = TABLE.assign(z=TABLE.z.mask(TABLE.index == 5))
    notes = [fp.regress(f"noise ~ z + cut(x, c({low}, 2, 3))", table).notes for low in (1, 1.5)]
    assert notes[0] == ("1 row left out for a missing value.",)
    assert "or no value of cut(x" in notes[1][0]


def test_means_of_counts_say_their_exposure_and_take_another():
    fit = fp.regress("count ~ g", TABLE, fp.families.Poisson(exposure="z"))
    totals = TABLE.groupby("g")[["count", "z"]].sum()
    rates = totals["count"] / totals["z"]
    assert_allclose(fit.means("g", at={"z": 1000}).table()["response"], 1000 * rates)
    usual = TABLE.z.mean()
    assert_allclose(fit.means("g").table()["response"], usual * rates)
    assert f"Taken at z = {usual:.6g}" in words(fit.means("g"))
    assert "of log E(count)." in words(fit.means("g"))
    for bad, message in ((0, "log.z.* -inf"), ("many", "at= must set")):
        with pytest.raises(fp.InputError, match=message):
            fit.means("g", at={"z": bad})


def test_survival_curves_are_named_by_their_columns():
    term = "factor(ill, labels=c('well', 'sick'))"
    curves = fp.kaplan_meier(f"Surv(amount, x > 1.2) ~ {term} + cut(z, 2)", TABLE)
    assert "estimate of amount by ill, z" in str(curves)
    assert "ill=sick, z=(" in str(curves)
    assert curves.median.index.name == f"{term}, cut(z, 2)"


def test_plots_say_where_a_pair_is_taken_and_give_a_hazard_its_scale():
    pairs = fp.regress("noise ~ g * ill", TABLE).means("g", by="ill").pairs()
    assert pairs.plot().axes[0].get_yticklabels()[0].get_text() == "a - b, ill = 0"
    (panel,) = fp.regress("Surv(noise, x > 1.2) ~ ill", TABLE).plot("effects").axes
    low, high = panel.get_ylim()
    assert sum(low <= tick <= high for tick in panel.get_yticks()) >= 3


def test_a_report_names_levels_for_a_binary_column_and_an_empty_cell(tmp_path):
    data = made()
    data["treated"] = np.arange(len(data)) % 2
    data["h"] = np.where((data.x > 2) & (data.g != "c"), "v", "u")
    fit = fp.regress("I(z + treated) ~ treated + g * h", data)
    fit.report(tmp_path / "report.md")
    text = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "where treated is 1 rather than 0" in text
    assert "explain them: g = c × h = v." in text
    assert "explain them: g[T.c]:h[T.v]." in " ".join(str(fit).split())


def test_an_interval_across_zero_keeps_its_signs():
    table = TABLE.assign(y=-TABLE.bowl - 0.05 * TABLE.x)
    peer = smf.ols("y ~ x + I(x**2)", table).fit().t_test([0, 1, 2 * table.x.mean()])
    low, high = peer.conf_int()[0]
    assert low < peer.effect[0] < 0 < high
    fit = fp.regress("y ~ x + I(x^2)", table)
    for lang, pattern in {
        "en": r"differs by (\S+) \(95% CI (\S+) to (\+\S+),",
        "zh": r"相应变化 (\S+)（95% 置信区间 (\S+)～(\+[\d.]+)，",
    }.items():
        told = re.search(pattern, words(fit, lang)).groups()
        assert_allclose(list(map(float, told)), [peer.effect[0], low, high], 5e-3)


def test_a_logarithm_in_an_interaction_is_read_by_shares():
    table = TABLE.assign(income=np.exp(4 * TABLE.x))
    peer = smf.ols("np.log(amount) ~ np.log(income) * g", table).fit()
    rises = peer.predict(table.assign(income=1.1 * table.income)) - peer.fittedvalues
    text = words(fp.regress("log(amount) ~ log(income) * g", table))
    told = number_after("where income is 10% higher, the typical amount is higher by", text)
    assert told == pytest.approx(100 * np.expm1(rises.mean()), rel=5e-3)
    assert "curved" not in text


def test_under_a_link_an_interactions_test_names_its_scale():
    assert "on the scale of log E(count)." in words(fp.regress("count ~ x * g", TABLE, "poisson"))
    assert "on the scale of" not in words(fp.regress("count ~ x * g", TABLE))


def test_a_line_for_all_levels_has_no_levels_colour():
    figure = fp.regress("noise ~ x * g + z", TABLE).plot("effects")
    of_levels = {line.get_color() for line in figure.legends[0].legend_handles}
    assert len(of_levels) == 3
    assert figure.axes[2].lines[-1].get_color() not in of_levels


@pytest.mark.parametrize("right", ["sick", "sick * z"])
@pytest.mark.parametrize("dtype", [bool, "boolean"])
def test_a_column_of_truths_is_read_as_true_and_false(right, dtype):
    fit = fp.regress(f"x ~ {right}", TABLE.assign(sick=TABLE.ill.astype(dtype)))
    assert "where sick is true rather than false" in words(fit).lower()
