"""What reports say, and that nothing stays in English when Chinese is asked for."""

import re
from dataclasses import astuple
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.text import Text
from oracle import survey

import fitproof as fp
from fitproof.display.document import Grid, Paragraph, Picture
from fitproof.display.language import language, local
from fitproof.display.text import number
from fitproof.models.regression.presentation.report_tables import tests_grid as grid_of_tests

# One-letter names, so that any longer run of letters is fitproof's own.
TABLE = survey("gaussian").assign(
    e=survey("binomial").y, k=survey("poisson").y, c=np.arange(150) % 12, d=lambda t: 2 * t.x
)
TABLE.loc[3, "y"], TABLE.loc[5, "z"] = 12.0, np.nan
NAMES = """AIC BIC AUC ROC VIF OR RR HR TR HC MM SD log logit exp poly family mm cov cluster penalty
lasso negative binomial loss huber weights Logistic Poisson Cox Weibull Huber Firth Lasso Cook Wald
Shapiro Wilk Breusch Pagan Durbin Watson Dean Lawless Duncan Davis Goodman mathdefault times
Holm"""
F = fp.families
CASES = {
    "gaussian": ("y ~ x + z + g + d", {}),
    "stepwise": ("y ~ x + z + g + c + d", {"select": "both"}),
    "by p": ("y ~ x + z + c", {"select": fp.Stepwise(criterion="p")}),
    "best": ("y ~ x + z + c", {"select": "best"}),
    "nothing selected": ("y ~ c", {"select": "forward"}),
    "robust errors": ("log(t) ~ x*g + poly(z, 2)", {"cov": "HC3"}),
    "clusters": ("y ~ 0 + x + g", {"cluster": "c"}),
    "exact": ("d ~ x", {}),
    "lasso": ("y ~ x + z + g", {"penalty": "lasso", "cv": 3}),
    "ridge": ("e ~ x + z", {"family": "binomial", "penalty": "ridge", "alpha": 0.1}),
    "net": ("g ~ x + z", {"family": "multinomial", "penalty": "elastic_net", "alpha": 0.01}),
    "groups": ("y ~ x + g", {"penalty": "group_lasso", "alpha": "cv_1se", "cv": 3}),
    "binomial": ("C(e) ~ x + g", {"family": "binomial"}),
    "firth": ("e ~ x", {"family": F.Binomial(firth=True)}),
    "poisson": ("k ~ x + g", {"family": F.Poisson("t"), "cov": "HC0", "weights": "w"}),
    "negative binomial": ("k ~ z", {"family": "negative_binomial"}),
    "multinomial": ("g ~ x + y", {"family": "multinomial"}),
    "ordinal": ("w ~ x + g", {"family": "ordinal"}),
    "cox": ("t ~ x + z", {"family": F.Cox("e", "g")}),
    "weibull": ("t ~ x + z", {"family": F.Weibull("e")}),
    "quantile": ("y ~ x", {"family": F.Quantile(0.8)}),
    **{
        name: ("y ~ x + g", {"family": name})
        for name in ("huber", "mm", "lad", "minimax", "bayesian")
    },
}


@cache
def fitted(case):
    """Fitted in English, so that a stored text has to be translated when it is shown."""
    formula, options = CASES[case]
    return fp.regress(formula, TABLE, **options)


def strings(value):
    if isinstance(value, str):
        return [local(value)]
    if not isinstance(value, list | tuple):
        return []
    return [text for each in value for text in strings(each)]


def in_figure(figure):
    return [label.get_text() for label in figure.findobj(Text)]


def blocks_of(document):
    return [block for section in document.sections for block in section.blocks]


def texts(document, draw=False):
    found = [document.title, *(local(section.title) for section in document.sections)]
    for block in blocks_of(document):
        if isinstance(block, Picture):
            found += [block.caption, *(in_figure(block.draw()) if draw else [])]
        else:
            found += strings(astuple(block))
    return found


def english(shown):
    return set(re.findall("[A-Za-z]{2,}", " ".join(shown))) - set(NAMES.split())


def grid(document, caption):
    (found,) = (b for b in blocks_of(document) if isinstance(b, Grid) and b.caption == caption)
    return pd.DataFrame(found.rows, columns=found.header).set_index(found.header[0])


def prose(fit):
    return " ".join(b.text for b in blocks_of(fit.document()) if isinstance(b, Paragraph))


@pytest.mark.parametrize("case", CASES)
def test_no_english_is_left_in_chinese(case):
    fit = fitted(case)
    with language("zh"):
        shown = [fit.summary(), *texts(fit.document(), draw=True)]
        shown += in_figure(fit.plot("coefficients"))
        if fit.penalty is None:
            shown.append(fit.diagnostics().summary())
        if fit.root is not None:
            shown += strings(astuple(grid_of_tests(fit.term_tests())))
    assert english(shown) == set()


@pytest.mark.parametrize("case", CASES)
def test_a_loaded_model_reports_the_same_coefficients_in_english(case, tmp_path):
    fitted(case).save(tmp_path / "model.json")
    whole, loaded = fitted(case).document(), fp.load(tmp_path / "model.json").document()
    table = grid(loaded, "Coefficients")
    assert table.equals(grid(whole, "Coefficients")[table.columns])
    pictures = [block.caption for block in blocks_of(loaded) if isinstance(block, Picture)]
    assert pictures == ["Forest plot of the ratios"] * (fitted(case).family.ratio is not None)
    assert not re.search(r"[一-鿿]|\bnan\b", " ".join(texts(whole) + texts(loaded)))


def test_a_curve_reports_its_ends_and_survives_loading(tmp_path):
    x = np.arange(1.0, 9)
    y = 2 * x + np.resize([0.1, -0.1], 8)
    fit = fp.fit_curve("y ~ a + b*x", {"x": x, "y": y})
    first, last = map(number, np.polyval(np.polyfit(x, y, 1), [1, 8]))
    assert f"x = 1, where the curve gives {first}, to 8, where it gives {last}." in prose(fit)
    fit.save(tmp_path / "curve.json")
    loaded = fp.load(tmp_path / "curve.json").document()
    assert grid(loaded, "Parameters").equals(grid(fit.document(), "Parameters"))


def test_notes_are_saved_in_english(tmp_path):
    with language("zh"):
        fp.regress("y ~ z", TABLE).save(tmp_path / "model.json")
    assert fp.load(tmp_path / "model.json").notes == ("1 row left out for a missing value.",)


OTHERS = {
    "degree": lambda: fp.choose_degree("y ~ z", TABLE, 3),
    "alphas": lambda: fp.error_curve("y ~ x + z", TABLE, penalty="ridge", test=TABLE),
    "bias": lambda: fp.bias_variance("y ~ x", TABLE, 3, resamples=5),
    "ecological": lambda: fp.ecological_regression([0.1, 0.2, 0.3], [0.1, 0.5, 0.9], [9, 9, 9]),
    "curve": lambda: fp.fit_curve("y ~ a + b*log(z)", TABLE),
    "minimax curve": lambda: fp.fit_curve("log(t) ~ a*x + b*z", TABLE, loss="minimax"),
    "diagnostics": lambda: fitted("cox").diagnostics(),
}


@pytest.mark.parametrize("case", OTHERS)
def test_other_results_speak_chinese(case):
    result = OTHERS[case]()
    with language("zh"):
        assert english([result.summary(), *texts(result.document(), draw=True)]) == set()


def test_a_comparison_speaks_chinese():
    fits = [fp.regress(f"e ~ {right}", TABLE, "binomial") for right in ("x", "x + g")]
    with language("zh"):
        assert set(fp.compare(*fits)["test"]) == {"似然比 χ²"}


def test_the_tables_agree_with_statsmodels():
    document, rows = fp.regress("y ~ x + z", TABLE).document(), TABLE.dropna()
    other, overlap = smf.ols("y ~ x + z", rows).fit(), rows.x.corr(rows.z) ** 2
    low, high = other.conf_int().loc["x"]
    assert grid(document, "Coefficients").loc["x"].tolist() == [
        number(other.params["x"]),
        number(other.bse["x"]),
        number(other.params["x"] * rows.x.std() / rows.y.std()),
        f"{other.tvalues['x']:.3f}",
        "<0.0001" if other.pvalues["x"] < 1e-4 else f"{other.pvalues['x']:.4f}",
        f"({number(low)}, {number(high)})",
        f"{1 / (1 - overlap):.3f}",
    ]
    variance = grid(document, "Analysis of variance")
    squares = other.ess, other.ssr, other.centered_tss
    assert variance["sum of squares"].tolist() == list(map(number, squares))
    assert variance["df"].tolist() == ["2", "146", "148"]
    assert variance.loc["Regression", "F"] == f"{other.fvalue:.3f}"


def test_a_fall_is_read_with_its_interval_turned_round():
    other = smf.ols("I(-y) ~ x", TABLE).fit()
    low, high = other.conf_int().loc["x"]
    reading = f"is lower by {-other.params['x']:#.3g} (95% CI {-high:#.3g} to {-low:#.3g})"
    assert reading in prose(fp.regress("y ~ x", TABLE.assign(y=-TABLE.y)))


def test_a_ratio_is_read_in_a_step_that_suits_the_units():
    table = TABLE.assign(x=TABLE.x * 5e3)
    ratio = np.exp(1e4 * smf.logit("e ~ x", table).fit(disp=0).params["x"])
    reading = f"x is higher by 10,000, multiply the odds of e = 1 by {ratio:.2f} ("
    assert reading in prose(fp.regress("e ~ x", table, "binomial"))


@pytest.mark.parametrize("right", ["x + I(x**2)", "x*g", "poly(x, 2)", "0 + g"])
def test_a_coefficient_that_cannot_move_alone_is_not_read_alone(right):
    words = prose(fp.regress(f"y ~ {right}", TABLE))
    assert "cannot be read one at a time" in words
    assert "On average, where" in words
    assert not re.search("is (higher|lower) by", words.partition("On average")[0])


def test_a_report_after_selection_cautions_and_describes_every_candidate():
    fit = fitted("stepwise")
    assert "c" not in fit.selection.selected
    assert "p-values are optimistic" in prose(fit)
    described = [b for b in fit.document().sections[0].blocks if isinstance(b, Grid)]
    assert "c" in [row[0] for each in described for row in each.rows]


def test_a_measure_is_left_unread_where_it_would_mislead():
    assert "accounts for" not in prose(fp.regress("t ~ 0 + x", TABLE))
    weighted = prose(fp.regress("y ~ x", TABLE, weights="w"))
    assert "weighted by w" in weighted
    assert "typically" not in weighted
