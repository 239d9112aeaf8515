"""Absorbed, mixed and smooth fits in words, tables and plots, and through the commands."""

import hashlib
import io
import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import DATA

import fitproof as fp
from fitproof.cli import main
from fitproof.display.document import Paragraph, Picture
from fitproof.models.saving.plain_model import PlainModel

KEPT = DATA / "models_3"
KINDS = {
    "absorbed": ("y ~ x + z | g", "gaussian", "Linear fixed-effects model", "线性固定效应模型"),
    "mixed": ("y ~ x + (x | g)", "gaussian", "Linear mixed model", "线性混合效应模型"),
    "smooth": ("y ~ x + s(t)", "gaussian", "Additive model", "可加模型"),
    "logit": ("won ~ x + (1 | g)", "binomial", "Logistic mixed model", "Logistic 混合效应模型"),
    "counts": ("k ~ x + s(t) + (1 | g)", "poisson", "Poisson additive mixed", "Poisson 可加混合"),
}


@cache
def rows():
    """Twelve groups of ten. `z` is constant within a group, and `k` is overdispersed."""
    rng, g = np.random.default_rng(3), np.repeat(np.arange(12), 10)
    x, t = np.tile(np.arange(10.0), 12), rng.uniform(0, 6, 120)
    own = rng.normal(size=12)[g]
    y = own + x * (0.5 + 0.3 * rng.normal(size=12)[g]) + 2 * np.sin(t) + rng.normal(size=120)
    won = rng.random(120) < 1 / (1 + np.exp(1 - 1.5 * own - 0.2 * x))
    k = rng.poisson(np.exp(2 + 0.5 * own + np.sin(t)) * rng.gamma(2, 0.5, 120))
    labels = [f"{each:03}" for each in g]
    return pd.DataFrame({"y": y, "won": 1 * won, "k": k, "x": x, "t": t, "z": g**2, "g": labels})


@cache
def fitted(kind):
    return fp.regress(KINDS[kind][0], rows(), KINDS[kind][1])


def flat(result, lang="en"):
    return " ".join(result.summary(lang).split())


def blocks_of(fit, kind):
    return [b for part in fit.document().sections for b in part.blocks if isinstance(b, kind)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_summary_names_the_model_and_reads_the_same_when_loaded(kind, tmp_path):
    fit = fitted(kind)
    fit.save(tmp_path / "model.json")
    loaded = fp.load(tmp_path / "model.json")
    for lang, title in zip(("en", "zh"), KINDS[kind][2:], strict=True):
        assert title in fit.summary(lang).splitlines()[0]
        assert title in loaded.summary(lang).splitlines()[0]
    assert loaded.summary() == fit.summary()
    for each in (fit, loaded):
        words = flat(each) + " ".join(b.text for b in blocks_of(each, Paragraph))
        assert not any(part in words for part in ("s(t)[", "Bell", "robust (HC3)"))
        assert not any("ROC" in b.caption for b in blocks_of(each, Picture))
        assert each.plot().axes


def test_a_balanced_mixed_model_shows_the_analysis_of_variances_numbers():
    data, by_group = rows(), rows().groupby("g")["y"]
    within, between = by_group.var().mean(), 10 * by_group.mean().var()
    fit, variance = fp.regress("y ~ 1 + (1 | g)", data), (between - within) / 10
    assert fit.table()["df"].tolist() == pytest.approx([11], rel=1e-4)
    words = flat(fit)
    shown = words.partition("g 12 Intercept")[2].split()[:2]
    assert list(map(float, shown)) == pytest.approx([variance**0.5, variance], abs=1e-4)
    assert f"intraclass correlation {variance / (variance + within):.4f}" in words
    assert all(part in words for part in ("+ u(g)", " 11.0 ", "(REML)", "Satterthwaite"))
    assert "(ML)" in flat(fp.regress("y ~ 1 + (1 | g)", data, reml=False))


def test_answers_on_the_boundary_are_said_in_words():
    data = rows()
    noise = pd.Series(np.random.default_rng(0).normal(size=120))
    centred = data["x"] - 4.5
    noise -= noise.groupby(data["g"]).transform("mean")
    noise -= centred * (noise * centred).groupby(data["g"]).transform("sum") / 82.5
    none = fp.regress("y ~ x + (1 | g)", data.assign(y=noise))
    assert "is estimated as zero" in flat(none)
    assert "方差估计为零" in none.summary("zh")
    one = fp.regress("y ~ x + (x | g)", data.assign(y=noise + data["z"] / 50 * (10 - data["x"])))
    assert "have a correlation of -1" in flat(one)


def test_absorbed_factors_are_listed_with_what_they_explain():
    data, words = rows(), flat(fitted("absorbed"))
    x, y = (data[name] - data.groupby("g")[name].transform("mean") for name in "xy")
    assert f"within R² {x.corr(y) ** 2:.4f}" in words
    assert all(part in words for part in ("x + α(g)", " g 12 ", "explain z wholly"))
    assert "(HC1)" in flat(fp.regress("k ~ x | g", data, "poisson"))
    assert "too far from zero" in flat(fp.regress("won ~ x | g", data, "binomial"))


def test_overdispersion_scales_a_mixed_fits_errors_by_the_factor_that_is_told():
    plain = fp.regress(KINDS["counts"][0], rows(), "poisson", cov="classical")
    factor = fitted("counts").std_error["x"] / plain.std_error["x"]
    assert f"the model's own times {factor:.2f}" in flat(fitted("counts"))


def test_the_plot_of_random_effects_has_each_group_in_order_with_its_interval():
    fit = fitted("mixed")
    effects, errors = fit.random_effects["g"], fit.random_effects_std_error["g"]
    for panel, name in zip(fit.plot("random_effects").axes, effects, strict=True):
        order = effects[name].sort_values().index
        assert [label.get_text() for label in panel.get_yticklabels()] == list(order)
        ends = np.array(panel.collections[0].get_segments())[:, :, 0]
        assert_allclose(ends.mean(axis=1), effects[name][order])
        assert_allclose(np.ptp(ends, axis=1), 2 * 1.959964 * errors[name][order], rtol=1e-6)


def test_thousands_of_groups_stay_short_and_keep_their_extremes():
    rng, g = np.random.default_rng(1), np.repeat(np.arange(3000), 3)
    data = {"g": g, "x": rng.normal(size=9000), "y": rng.normal(size=3000)[g] + rng.random(9000)}
    mixed, absorbed = fp.regress("y ~ x + (1 | g)", data), fp.regress("y ~ x | g", data)
    assert max(len(each.summary().splitlines()) for each in (mixed, absorbed)) < 40
    drawn, effects = mixed.plot().axes[0].lines[-1].get_xdata(), mixed.random_effects["g"]
    assert len(drawn) < 1000
    assert_allclose(drawn[[0, -1]], effects["Intercept"].agg(["min", "max"]))
    assert sum(bar.get_height() for bar in absorbed.plot("absorbed").axes[0].patches) == 3000


def test_a_smooth_is_drawn_as_it_predicts():
    fit = fitted("smooth")
    t, curve = fit.plot("smooths").axes[0].lines[-1].get_data()
    assert_allclose(curve + fit.coef["Intercept"], fit.predict({"t": t, "x": 0 * t}), atol=1e-9)
    assert [each.get_text() for each in fit.plot("forest").axes[0].get_yticklabels()] == ["x"]


@pytest.mark.parametrize(
    ("kind", "plot", "options", "cause"),
    [
        ("smooth", "random_effects", {}, "no random effects"),
        ("mixed", "absorbed", {}, "no absorbed effects"),
        ("mixed", "smooths", {}, "no smooths"),
        ("mixed", "random_effects", {"of": "h"}, "It has: g"),
    ],
)
def test_a_plot_of_what_the_fit_lacks_is_refused(kind, plot, options, cause):
    with pytest.raises(fp.InputError, match=cause):
        fitted(kind).plot(plot, **options)


def test_side_by_side_has_a_papers_rows():
    both = fp.side_by_side([fitted(kind) for kind in ("absorbed", "mixed", "smooth")])
    words, spread = flat(both), fitted("mixed").variance_components
    assert f"SD of x (g) {spread['sd'][1]:.4f}" in words
    assert f"correlation of Intercept, x (g) {spread['correlation'][1]:.3f}" in words
    assert f"s(t), edf {fitted('smooth').smooths['edf'].iloc[0]:.2f}***" in words
    assert all(part in words for part in ("g effects yes no no", "Fitted by REML: (2), (3)"))
    assert list(both.table().index) == ["x", "Intercept"]


def test_two_stages_are_named_wherever_they_show(command):
    fit = fp.regress("y ~ 1 | g | x ~ t", rows())
    assert fit.summary().startswith("Two-stage least-squares regression of y")
    assert "Two-stage least squares: (1). Weak instruments" in flat(fp.side_by_side([fit]))
    record = json.loads(command("regress", "rows.csv", "y ~ 1 | g | x ~ t", "--json")[1])
    assert record["first_stage"]["x"]["weak"] is True


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows().to_csv("rows.csv", index=False)
    return lambda *words: (main(list(words)), *capsys.readouterr())


def test_the_command_gives_the_new_tables_and_the_groups_effects(command):
    formula = "y ~ x + s(t) + (x | g)"
    options = "--no-reml", "--json", "--group-effects", "effects.csv"
    status, printed, _ = command("regress", "rows.csv", formula, *options)
    record, fit = json.loads(printed), fp.regress(formula, rows(), reml=False)
    assert (status, record["reml"], record["n_groups"]) == (0, False, {"g": 12})
    sd = [each["sd"] for each in record["variance_components"]]
    assert_allclose(sd, fit.variance_components["sd"], rtol=1e-5)
    assert record["smooths"]["s(t)"]["edf"] == pytest.approx(fit.smooths["edf"].iloc[0], 1e-5)
    written = pd.read_csv("effects.csv")
    assert list(written) == ["group", "level", "term", "effect", "std_error"]
    wide = written.pivot(index="level", columns="term", values="effect")
    assert list(wide.index) == list(range(12))
    assert_allclose(wide, fit.random_effects["g"], atol=1e-5)
    status, _, refusal = command("regress", "rows.csv", "y ~ x", "--group-effects", "none.csv")
    assert (status, "needs a formula with groups" in refusal) == (2, True)


@pytest.mark.parametrize("options", [(), ("--stream",)])
@pytest.mark.parametrize(("kind", "note"), [("absorbed", "not predicted"), ("mixed", "of a group")])
def test_the_command_predicts_with_the_groups_and_counts_new_ones(kind, note, options, command):
    fit = fitted(kind)
    fit.save("model.json")
    new = pd.DataFrame({"x": [1.0, 2, 3, 4], "z": 0, "g": ["007", "099", "001", "098"]})
    new.to_csv("new.csv", index=False)
    status, printed, remarks = command("predict", "model.json", "new.csv", *options)
    assert_allclose(pd.read_csv(io.StringIO(printed))["fit"], fit.predict(new))
    assert (status, len(remarks.splitlines())) == (0, 1)
    assert f"2 rows are {note}" in remarks


@pytest.mark.parametrize("name", ["absorbed", "mixed", "smooth"])
def test_a_model_with_groups_is_never_a_plain_sum(name):
    assert PlainModel.of(KEPT / f"{name}.json") is None


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        ("absorbed", ("absorbed", 0, "labels"), ["0"] * 6),
        ("absorbed", ("absorbed", 0, "anchor"), 4),
        ("absorbed", ("absorbed", 0, "grouping"), {"source": "unit"}),
        ("absorbed", ("absorbed", 0, "values", "values", 0), "nan"),
        ("mixed", ("random", 0, "root", "shape"), [1, 4]),
        ("mixed", ("random", 0, "root", "values", 0), "nan"),
        ("mixed", ("random", 0, "doubt", "own", "shape"), [2, 12]),
        ("mixed", ("residual_sd",), -1.0),
        ("smooth", ("smooths", 0, "name"), "s(a)"),
        ("smooth", ("smooths", 0, "places"), [2, 3]),
        ("smooth", ("smooths", 0, "places"), [2, 3, 4, 99]),
    ],
)
def test_a_damaged_file_is_refused(name, path, value, tmp_path):
    document = json.loads((KEPT / f"{name}.json").read_text("utf-8"))
    entry = document["model"]["groups"]
    for key in path[:-1]:
        entry = entry[key]
    entry[path[-1]] = value
    text = json.dumps(document["model"], sort_keys=True, separators=(",", ":"))
    document["sha256"] = hashlib.sha256(text.encode()).hexdigest()
    (tmp_path / "m.json").write_text(json.dumps(document), "utf-8")
    with pytest.raises(fp.InputError, match=r"m\.json"):
        fp.load(tmp_path / "m.json")
