"""What a paper takes from a fit: names, ratios, the forest plot, and advice that suits the fit."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.text import Text
from numpy.testing import assert_allclose

import fitproof as fp
from fitproof.display.document import Equation, Grid, Paragraph
from fitproof.display.language import language


def people(n=400):
    rng = np.random.default_rng(4)
    table = pd.DataFrame(
        {
            "sex": rng.choice(["female", "male"], n),
            "stage": rng.integers(1, 4, n),
            "age": rng.uniform(20, 70, n),
            "income": rng.normal(5e4, 2e4, n),
            "kind": rng.choice(["a", "b", "c"], n),
            "firm": np.arange(n) // 10,
        }
    )
    eta = 0.6 * (table.sex == "male") + 2e-5 * table.income + 0.3 * table.stage - 2
    shared = rng.normal(size=n // 10)[table.firm]
    return table.assign(
        ill=(rng.logistic(size=n) < eta).astype(int),
        wage=np.exp(0.03 * table.age + 0.5 * shared + 0.2 * rng.exponential(size=n) ** 2),
    )


TABLE = people()


def blocks(result, kind):
    found = result.document().sections
    return [block for section in found for block in section.blocks if isinstance(block, kind)]


def rows(fit, caption):
    (grid,) = (each for each in blocks(fit, Grid) if each.caption == caption)
    return {row[0]: dict(zip(grid.header, row, strict=True)) for row in grid.rows}


def prose(fit):
    return " ".join(block.text for block in blocks(fit, Paragraph))


def ticks(figure):
    return [label.get_text() for label in figure.axes[0].get_yticklabels()]


def test_a_report_names_levels_as_a_paper_does_and_attributes_do_not():
    fit = fp.regress("age ~ C(stage) * sex", TABLE)
    theirs = smf.ols("age ~ C(stage) * sex", TABLE).fit().params
    shown = rows(fit, "Coefficients")
    for label, name in {
        "stage: 3": "C(stage)[T.3]",
        "stage: 2 × sex: male": "C(stage)[T.2]:sex[T.male]",
    }.items():
        assert float(shown[label]["estimate"]) == pytest.approx(theirs[name], abs=1e-4)
        assert fit.coef[name] == pytest.approx(theirs[name])
    assert list(rows(fit, "Tests of terms")) == ["stage", "sex", "stage × sex"]
    assert blocks(fit, Equation)[0].pieces[-1].endswith("[stage = 3] × [sex = male]")
    with language("zh"):
        assert ticks(fit.plot("coefficients"))[2] == "sex：male"


def test_two_factors_of_one_column_keep_their_own_names():
    fit = fp.regress("wage ~ cut(age, c(0, 30, 99)) + cut(age, c(0, 50, 99))", TABLE)
    assert all(label.startswith("cut(age") for label in ticks(fit.plot("coefficients")))


def test_the_labels_of_a_stata_file_name_its_levels(tmp_path):
    labels = {"stage": {1: "early", 2: "middle", 3: "late"}}
    TABLE.to_stata(tmp_path / "people.dta", value_labels=labels)
    fit = fp.regress("age ~ stage", tmp_path / "people.dta")
    assert list(rows(fit, "Coefficients")) == ["Intercept", "stage: middle", "stage: late"]


def test_a_forest_plot_has_reference_rows_and_its_figures():
    formula = "ill ~ sex + C(stage) + income + poly(age, 2)"
    figure = fp.regress(formula, TABLE, "binomial").plot("forest", level=0.9)
    theirs = smf.logit(formula.replace("poly(age, 2)", "age + I(age**2)"), TABLE).fit(disp=0)
    logs = np.column_stack([theirs.params, theirs.conf_int(0.1)])[1:5]
    ratios = np.exp(logs * [[1], [1], [1], [1e4]])
    levels = ["sex: female", "sex: male", "stage: 1", "stage: 2", "stage: 3"]
    assert ticks(figure) == [*levels, "income, per 10,000"]
    drawn = figure.axes[0].lines[1].get_xdata()
    assert_allclose(drawn[[1, 3, 4, 5]], ratios[:, 0], rtol=1e-6)
    written = [each.get_text() for each in figure.findobj(Text)]
    assert written.count("reference") == 2
    assert {"{:.2f} ({:.2f} to {:.2f})".format(*row) for row in ratios} <= set(written)


@pytest.mark.parametrize("curve", ["poly(age, 2)", "ns(age, df=3)", "age + I(age**2)"])
def test_a_curve_has_no_ratio(curve):
    fit = fp.regress(f"ill ~ sex + {curve}", TABLE, "binomial")
    shown = rows(fit, "Coefficients")
    assert [name for name, row in shown.items() if row["odds ratio"] != "-"] == ["sex: male"]
    assert [row[0] for row in fit.blocks()[3].rows] == ["sex[T.male]"]
    assert len(fit.ratios()) == len(fit.coef) - 1


def test_a_ratio_per_dollar_is_given_for_more_with_or_without_the_rows(tmp_path):
    fit, path = fp.regress("ill ~ income", TABLE, "binomial"), tmp_path / "model.json"
    slope = smf.logit("ill ~ income", TABLE).fit(disp=0).params["income"]
    fit.save(path)
    for each in (fit, fp.load(path)):
        assert each.blocks()[3].rows[0][:2] == ("income, per 10,000", f"{np.exp(1e4 * slope):.4f}")
        assert "income per 10,000" in prose(each)
    assert fit.table()["odds_ratio"]["income"] == pytest.approx(np.exp(slope))
    label, ratio = replace(fp.load(path), steps=None).blocks()[3].rows[0][:2]  # An older file.
    step = float(label.split("per ")[1].replace(",", ""))
    assert step > 100
    assert ratio == f"{np.exp(step * slope):.4f}"


def test_multinomial_coefficients_stand_in_a_matrix():
    fit = fp.regress("kind ~ sex + income", TABLE, "multinomial")
    theirs = smf.mnlogit("y ~ sex + income", TABLE.assign(y=TABLE.kind.map(ord))).fit(disp=0)
    coefficients, ratios = (each for each in fit.blocks() if isinstance(each, Grid))
    assert list(coefficients.header[1:]) == ["b", "c"]
    estimates, errors = ([float(c.strip("()*")) for c in coefficients.rows[k][1:]] for k in (2, 3))
    assert_allclose([estimates, errors], [theirs.params.iloc[1], theirs.bse.iloc[1]], atol=1e-4)
    assert ratios.rows[2][0] == "income, per 10,000"
    expected = np.exp(1e4 * theirs.params.iloc[2])
    assert_allclose([*map(float, ratios.rows[2][1:])], expected, atol=5e-3)
    assert list(rows(fit, "Coefficients")) == ["Intercept", "", "sex: male", "income"]
    assert ticks(fit.plot("forest"))[::4] == ["b against a", "c against a"]


@pytest.mark.parametrize(
    ("response", "is_advised"),
    [("wage", True), ("log(wage)", False), ("shifted", False), ("mirrored", False)],
)
def test_a_logarithm_is_advised_only_where_it_could_help(response, is_advised):
    table = TABLE.assign(shifted=TABLE.wage - 5, mirrored=1e6 - TABLE.wage)
    words = prose(fp.regress(f"{response} ~ age", table))
    assert "do not look normal" in words
    assert ("logarithm" in words) == is_advised


def test_advice_leaves_out_what_the_fit_has_done():
    table = TABLE.assign(y=np.sin(TABLE.firm) * TABLE.age)
    plain, robust, clustered = (
        prose(fp.regress("y ~ age", table, **options))
        for options in ({}, {"cov": "HC3"}, {"cluster": "firm"})
    )
    assert 'cov="HC3"' in plain
    assert "cluster=" in plain
    assert 'cov="HC3"' not in robust
    assert "cluster=" in robust
    assert "cov=" not in clustered
    assert "cluster=" not in clustered


def test_overlap_is_put_down_to_powers_only_where_there_are_some():
    table = TABLE.assign(twin=TABLE.age + TABLE.stage)
    assert "usual for powers" in prose(fp.regress("wage ~ age + I(age**2)", table))
    assert "drop or combine" in prose(fp.regress("wage ~ age + twin", table))


def test_best_subsets_are_listed_by_size():
    fit = fp.regress("log(wage) ~ age + income + stage", TABLE, select="best")
    listed = rows(fit, "The best subset of each size")
    assert list(listed) == ["0", "1", "2", "3"]
    assert listed["1"]["terms"] == "age"


def test_curves_in_a_fits_report_keep_their_test_and_repeat_no_note(tmp_path):
    TABLE.assign(age=TABLE.age.mask(TABLE.index < 2)).to_csv(tmp_path / "t.csv", index=False)
    formula, file = "Surv(age, ill) ~ sex", tmp_path / "t.csv"
    fp.regress(formula, file, "cox").report(
        tmp_path / "r.md", also=[fp.kaplan_meier(formula, file)]
    )
    words = (tmp_path / "r.md").read_text("utf-8")
    assert "Log-rank test" in words
    assert words.count("read as missing: blanks in lines 2, 3.") == 1
