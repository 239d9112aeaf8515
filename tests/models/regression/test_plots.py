"""A fit's plots show its numbers, and draw for every family and awkward name."""

import gc
import io
import warnings
import weakref

import numpy as np
import pandas as pd
import pytest
from family_oracle import FAMILIES, F, simulate
from matplotlib.font_manager import get_font_names
from numpy.testing import assert_allclose

import fitproof as fp
from fitproof.display.figures import new_figure, plain, short


def fit_of(name, formula="y ~ a + b", **options):
    return fp.regress(formula, simulate(name), FAMILIES[name], **options)


def draw(figure):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # A missing glyph, or a collapsed layout.
        figure.savefig(io.BytesIO(), format="raw", dpi=30)


def legend(panel):
    return [text.get_text() for text in panel.get_legend().get_texts()]


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_has_its_usual_plot(name):
    binary = ["binomial", "firth", "probit", "cloglog", "quasi_binomial"]
    classes = dict.fromkeys([*binary, "multinomial", "ordinal"], "false positive rate")
    others = {"cox": "y", "weibull": "y"} | dict.fromkeys(
        ["poisson", "quasi_poisson", "negative_binomial", "gamma", "inverse_gamma", "tweedie"],
        "linear predictor",
    )
    fit = fit_of(name)
    assert fit.plot().axes[0].get_xlabel() == (classes | others).get(name, "fitted value")
    draw(fit.plot("diagnostics"))
    assert len(fit.plot("coefficients").axes[0].get_yticks()) == 2 + 2 * (name == "multinomial")


def test_the_influential_row_is_named():
    data = simulate("gaussian", 30).rename(index="patient {}".format)
    data.loc["patient 7", ["a", "y"]] = 6, -5
    fit = fp.regress("y ~ a", data)
    panel, checks = fit.plot().axes[3], fit.diagnostics()
    assert f"patient 7 (D {checks.cooks_distance.max():.2g})" in [t.get_text() for t in panel.texts]
    assert_allclose(panel.lines[0].get_data(), [checks.leverage, checks.studentized_residual])


def test_many_rows_are_thinned_but_keep_their_outlier():
    data = simulate("gaussian", 50_000)
    data.loc[123, "y"] = 40
    fit = fp.regress("y ~ a", data)
    drawn = fit.plot().axes[0].lines[0].get_ydata()
    assert len(drawn) < 15_000
    assert drawn.max() == fit.diagnostics().studentized_residual[123]


@pytest.mark.parametrize(
    ("formula", "rows"), [("y ~ 1", 30), ("twice ~ a", 30), ("y ~ a", 2), ("y ~ C(g)", 13)]
)
def test_degenerate_fits_draw(formula, rows):
    fit = fp.regress(formula, simulate("gaussian").eval("twice = 2 * a")[:rows])
    for kind in ("diagnostics", "coefficients"):
        figure = fit.plot(kind)
        draw(figure)
        assert figure.axes[0].lines


@pytest.mark.parametrize(("name", "scale"), [("gaussian", np.asarray), ("binomial", np.exp)])
def test_coefficients_show_their_intervals(name, scale):
    fit = fit_of(name)
    panel = fit.plot("coefficients", level=0.8).axes[0]
    assert_allclose(panel.lines[1].get_xdata(), scale(fit.coef[1:]))
    ends = np.array(panel.collections[0].get_segments())[:, :, 0]
    assert_allclose(ends, scale(fit.conf_int(0.8)[1:]))


def test_of_many_coefficients_the_clearest_are_shown():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 60))).add_prefix("x")
    data["y"] = data.x59 + data.pop("x0")
    labels = fp.regress("y ~ .", data).plot("coefficients").axes[0].get_yticklabels()
    assert (len(labels), labels[-1].get_text()) == (40, "x59")


@pytest.mark.parametrize("name", ["gaussian", "multinomial", "cox"])
def test_the_path_passes_through_the_fit(name):
    fit = fit_of(name, "y ~ g + a", penalty="lasso", cv=3)
    (path, error), search = fit.plot().axes, fit.cross_validation
    standardised = fit.solution.x.T * simulate(name)[["g", "a"]].std(ddof=0).to_numpy()
    assert legend(path)[0].split()[0] == "a"
    drawn = path.lines[0].get_ydata()[search.best_index]
    assert abs(drawn) == pytest.approx(np.abs(standardised).max(), rel=1e-5)
    assert_allclose(error.lines[0].get_data(), [search.strengths, search.error])


def test_roc_shows_the_curve_and_its_area():
    fit = fit_of("binomial")
    panel = fit.plot().axes[0]
    assert_allclose(panel.lines[0].get_xydata(), fit.roc().iloc[:, :2])
    assert legend(panel) == [f"1: AUC {fit.auc:.3f}"]
    assert len(legend(fit_of("ordinal").plot().axes[0])) == 4


@pytest.mark.parametrize("name", ["cox", "weibull"])
def test_survival_curves_fall_with_risk(name):
    fit, new = fit_of(name), {"a": [0, 1], "b": [0, 0]}
    low, middle, high = (line.get_ydata()[20] for line in fit.plot().axes[0].lines)
    assert low > middle > high
    lines = fit.plot("survival", new=new, times=[1, 0.5]).axes[0].lines
    assert_allclose([line.get_ydata() for line in lines], fit.survival(new, [0.5, 1]).T)


def test_each_stratum_has_a_curve():
    data = simulate("cox").assign(site=["north", "_south"] * 60)
    panel = fp.regress("y ~ a", data, F.Cox("event", "site")).plot().axes[0]
    assert legend(panel) == ["_south, median risk", "north, median risk"]


def test_a_loaded_fit_draws_its_coefficients(tmp_path):
    fit_of("poisson").save(tmp_path / "model.json")
    assert fp.load(tmp_path / "model.json").plot().axes[0].get_xlabel().startswith("rate ratio")


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("pie", {}, "The plots are"),
        ("coefficients", {"colour": 1}, "no option 'colour'"),
        ("path", {}, "penalty"),
        ("roc", {}, "no classes"),
        ("survival", {}, "cox or weibull"),
    ],
)
def test_a_plot_that_does_not_apply_is_refused(kind, options, message):
    with pytest.raises(fp.InputError, match=message):
        fit_of("gaussian").plot(kind, **options)


def test_names_are_never_mathtext():
    name = r"$\nonsense{$ " + "long " * 40
    data = simulate("gaussian").assign(group=[name, "$a$"] * 60).set_axis([name] * 120)
    fit = fp.regress("y ~ group", data)
    draw(fit.plot())
    draw(fit.plot("coefficients"))
    assert plain("$5\nto $6") == r"\$5 to \$6"
    assert len(short("血" * 100)) <= 16


@pytest.mark.skipif(not any("CJK" in name for name in get_font_names()), reason="no CJK font")
def test_chinese_has_glyphs():
    figure = fp.regress(
        "血糖 ~ 年龄", simulate("gaussian").rename(columns={"y": "血糖", "a": "年龄"})
    ).plot("coefficients")
    draw(figure)
    assert figure.axes[0].get_yticklabels()[0].get_text() == "年龄"


def test_a_figure_shows_in_a_notebook_and_is_freed():
    figure = new_figure()[0]
    assert figure._repr_png_().startswith(b"\x89PNG")
    left = weakref.ref(figure)
    del figure
    gc.collect()
    assert left() is None
