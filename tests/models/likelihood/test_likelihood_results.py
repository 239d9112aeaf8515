"""Input, rankings, summaries, plots and saved fits."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fitproof as fp
from fitproof.display.language import language
from fitproof.models.saving.file import _digest

TESTS = Path(__file__).parents[2]
WAITS = np.random.default_rng(3).gamma(3, 2, 300)
COUNTS = np.random.default_rng(3).negative_binomial(2, 0.3, 300)


def exponential(x, rate):
    return np.log(rate) - rate * x


@pytest.mark.parametrize(
    ("distribution", "sample", "options", "message"),
    [
        ("gamma", [1, -2.5, 3], {}, "holds -2.5, which is outside the support of gamma"),
        ("lognormal", [0, 1, 2], {}, "holds 0, which is outside"),
        ("beta", [0.2, 0.4, 7], {}, "holds 7, which is outside"),
        ("geom", [0, 1, 2], {}, "holds 0, which is outside"),
        ("binom", [1, 12], {"fixed": {"n": 10}}, "holds 12, which is outside"),
        ("poisson", [1, 2.5], {}, "holds 2.5, but poisson takes only whole"),
        ("gama", WAITS, {}, "Did you mean 'gamma'"),
        (stats.gamma(2), WAITS, {}, "has its parameters already"),
        (3, WAITS, {}, "distribution must be"),
        ([], WAITS, {}, "is empty"),
        (["poisson", "normal"], WAITS, {}, "poisson is discrete and norm is continuous"),
        (["gamma", "lognorm"], -WAITS, {}, "No candidate fits"),
        (lambda x, a: exponential(x, a).sum(), WAITS, {}, "not their sum"),
        (lambda x, *a: x, WAITS, {}, "each under its own name"),
        (exponential, WAITS, {"start": {"rate": -1}}, "start="),
        ("norm", [], {}, "is empty"),
        ("norm", [1, np.inf], {}, "inf in row 1"),
        ("norm", ["a", "b"], {}, "real numbers"),
        ("norm", np.ones((3, 2)), {}, "one-dimensional"),
        ("norm", "x", {}, "data="),
        ("norm", [1, 2], {"weights": [1, -1]}, "cannot be negative"),
        ("norm", [1, 2], {"weights": [1]}, "has 1 entries"),
        ("norm", WAITS, {"fixed": {"mu": 0}}, "the parameters are 'loc', 'scale'"),
        ("norm", WAITS, {"fixed": {"scale": -1}}, "scale must lie between"),
        ("norm", WAITS, {"fixed": {"scale": 0}}, "not ones that norm allows"),
        ("norm", WAITS, {"fixed": {"loc": 0}, "free": "loc"}, "both fixed and free"),
        ("norm", WAITS, {"bounds": {"loc": (2, 1)}}, "lower < upper"),
        ("binom", COUNTS, {"fixed": {"n": 99.5}}, "whole number"),
    ],
)
def test_bad_input_is_named(distribution, sample, options, message):
    with pytest.raises(fp.InputError, match=message):
        fp.maximum_likelihood(distribution, sample, **options)


def test_missing_values_are_left_out_and_counted():
    fit = fp.maximum_likelihood("normal", pd.Series([1, None, 2, 6], name="wait", dtype="Int64"))
    assert (fit.n, fit.coef["loc"]) == (3, 3)
    assert "1 row left out for a missing value." in fit.summary()
    assert "norm fitted to wait" in fit.summary()


def test_any_layout_is_read_and_left_unchanged():
    def careless(x, rate):
        x *= rate
        return np.log(rate) - x

    sample = WAITS.astype(np.float32)[::-3]
    sample.flags.writeable = False
    fit = fp.maximum_likelihood(careless, sample)
    assert fit.coef["rate"] == pytest.approx(1 / sample.mean(dtype=float), rel=1e-9)


def test_a_ranking_orders_by_aic_and_explains_its_refusals():
    def unscaled(x, mu):
        return -((x - mu) ** 2)

    ranking = fp.maximum_likelihood(["norm", exponential, "beta", unscaled, "伽马分布"], WAITS)
    table = ranking.table()
    assert list(table.index) == ["gamma", "norm", "exponential"]
    normal = stats.norm.logpdf(WAITS, WAITS.mean(), WAITS.std()).sum()
    assert table.loc["norm", "aic"] == pytest.approx(4 - 2 * normal)
    assert table["weight"].sum() == pytest.approx(1)
    assert "outside the support" in ranking.refused["beta"]
    assert "about 1.77, not 1" in ranking.refused["unscaled"]
    assert "Not ranked: beta." in ranking.summary()


def test_the_usual_candidates_can_be_held_to_one_kind():
    assert list(fp.maximum_likelihood(None, COUNTS, discrete=True).fits) == ["nbinom", "poisson"]
    measured = fp.maximum_likelihood(None, COUNTS, discrete=False)
    assert not any(fit.discrete for fit in measured.fits.values())
    assert fp.maximum_likelihood(None, WAITS).best.name == "gamma"


@pytest.mark.parametrize("distribution", ["exponential", exponential])
def test_the_plot_shows_the_fitted_density_and_quantiles(distribution):
    density, quantiles = fp.maximum_likelihood(distribution, WAITS).plot().axes
    known = stats.expon(scale=WAITS.mean())
    x, y = density.lines[0].get_data()
    assert_allclose(y, known.pdf(x), rtol=1e-7)
    expected, observed = quantiles.lines[1].get_data()
    assert_allclose(observed, np.sort(WAITS))
    assert_allclose(known.cdf(expected), (np.arange(300) + 0.5) / 300, atol=1e-3)


def test_a_ranking_speaks_chinese():
    ranking = fp.maximum_likelihood(None, COUNTS)
    with language("zh"):
        assert "结论：局部最优" in ranking.summary()
        assert ranking.plot().axes[0].get_ylabel() == "概率"


@pytest.mark.parametrize("distribution", ["gamma", "uniform", "laplace", exponential])
def test_a_saved_fit_prints_as_it_did(distribution, tmp_path):
    fit = fp.maximum_likelihood(distribution, WAITS)
    fit.save(tmp_path / "fit.json")
    loaded = fp.load(tmp_path / "fit.json")
    assert loaded.summary() == fit.summary()
    assert loaded.conf_int(0.9, "wald").equals(fit.conf_int(0.9, "wald"))
    for needs_sample in (loaded.plot, lambda: loaded.conf_int(0.9)):
        with pytest.raises(fp.InputError, match="A saved fit"):
            needs_sample()


def test_files_of_earlier_releases_load():
    """Each was fitted to 1, 2, 3, 6. They are never regenerated."""
    saved = {path.stem: fp.load(path) for path in (TESTS / "data/distributions").glob("*.json")}
    assert saved["normal"].distribution.var() == pytest.approx(3.5)
    assert saved["poisson"].std_error["mu"] == pytest.approx(0.75**0.5)
    assert saved["uniform"].coef.tolist() == [1, 5]
    assert saved["function"].coef["rate"] == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    "change", [{"name": "describe"}, {"name": "gamma"}, {"fixed": ["df"]}, {"statistics": {}}]
)
def test_entries_that_disagree_are_refused(change, tmp_path):
    document = json.loads((TESTS / "data/distributions/normal.json").read_text())
    document["model"] |= change
    (file := tmp_path / "fit.json").write_text(
        json.dumps(document | {"sha256": _digest(document["model"])})
    )
    with pytest.raises(fp.InputError, match="is damaged"):
        fp.load(file)


def test_the_manuals_examples_run(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    page, names = (TESTS.parent / "docs/distributions.md").read_text("utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["ranking"].best.name == "gamma"
