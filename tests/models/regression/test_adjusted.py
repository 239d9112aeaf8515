"""P-values that allow for selection."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.multitest import multipletests

import fitproof as fp
from fitproof.cli import main
from fitproof.inference.multiplicity import holm, over_splits
from fitproof.models.regression.refitting import adjustment


def sample(seed, n, p, effect=0.0, family="gaussian"):
    """Neighbouring columns are correlated, and only x1 can matter. g is an idle factor."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p + 1))
    frame = pd.DataFrame((X[:, 1:] + X[:, :-1]) / 2**0.5).add_prefix("x")
    eta, frame["g"] = effect * frame.x1, rng.choice(list("uvw"), n)
    if family == "gaussian":
        return frame.assign(y=eta + rng.normal(size=n))
    return frame.assign(y=(eta + rng.logistic(size=n) > 0) * 1)


def test_the_two_corrections():
    p = np.array([0.01, 0.04, np.nan, 0.03, 0.5])
    assert_allclose(np.delete(holm(p), 2), multipletests(np.delete(p, 2), method="holm")[1])
    splits = np.column_stack([np.full(40, 0.01), np.append(1e-9, np.ones(39))])
    assert_allclose(over_splits(splits), [0.01 * (1 + np.log(4)), 1])


@pytest.mark.parametrize(
    ("options", "theirs"),
    [
        ({"select": "both"}, {}),
        ({"penalty": "lasso"}, {}),
        ({"select": "forward", "cov": "HC3"}, {"cov_type": "HC3", "use_t": True}),
    ],
)
def test_with_many_rows_it_is_holm_on_the_full_model(options, theirs):
    frame, formula = sample(0, 2000, 3, 0.08), "y ~ g + x0 + x1 + x2"
    tests = smf.ols(formula, frame).fit(**theirs).wald_test_terms(scalar=True).table[1:]
    found = fp.regress(formula, frame, **options).adjusted_p_value
    assert list(found.index) == list(tests.index)
    assert_allclose(found, multipletests(tests["pvalue"].astype(float), method="holm")[1], 1e-6)


def test_it_keeps_the_fits_clusters():
    frame = sample(1, 40, 3, 0.5).loc[lambda d: d.index.repeat(10)].reset_index()
    formula = "y ~ x0 + x1 + x2"
    full = fp.regress(formula, frame, cluster="index")
    found = fp.regress(formula, frame, cluster="index", select="both").adjusted_p_value
    assert_allclose(found, multipletests(full.p_value[1:], method="holm")[1])
    # Each row's copies would bear out in one half whatever the other had found.
    wide = sample(2, 40, 60).loc[lambda d: d.index.repeat(3)].reset_index()
    fit = fp.regress("y ~ .", wide, cluster="index", select=fp.Stepwise("forward", enter=1e-3))
    assert fit.p_value.min() < 0.01
    assert fit.adjusted_p_value.min() > 0.05


@pytest.mark.parametrize(
    ("n", "p", "family", "effect", "options", "runs"),
    [
        (150, 10, "gaussian", 1.0, {"select": "both"}, 100),
        (300, 6, "binomial", 1.5, {"penalty": "lasso", "alpha": 0.02}, 60),
        (70, 60, "gaussian", 1.5, {"select": fp.Stepwise("forward", enter=0.01)}, 4),
        (70, 300, "gaussian", 1.5, {"penalty": "lasso", "alpha": 0.2}, 4),
        (120, 200, "binomial", 3.5, {"penalty": "lasso", "alpha": 0.1}, 1),
    ],
)
def test_noise_is_seldom_flagged_and_a_clear_effect_is(n, p, family, effect, options, runs):
    fits = (
        fp.regress("y ~ .", sample(k, n, p, effect, family), family, **options) for k in range(runs)
    )
    flagged = pd.DataFrame([fit.adjusted_p_value for fit in fits]) < 0.05
    assert flagged.pop("x1").mean() >= 0.95
    assert flagged.any(axis=1).mean() <= 0.1  # Two standard errors above 5%, at 80 runs.


def test_a_quantiles_noise_is_seldom_flagged():
    """By Wald's tests, over a tenth of these fits would have a false finding."""
    family, options = fp.families.Quantile(0.9), {"penalty": "lasso", "alpha": 0.02}
    fits = (fp.regress("y ~ .", sample(k, 1000, 8, 0.6), family, **options) for k in range(150))
    flagged = pd.DataFrame([fit.adjusted_p_value for fit in fits]) < 0.05
    assert flagged.pop("x1").mean() >= 0.95
    assert flagged.any(axis=1).mean() <= 0.06


def test_a_quantile_is_tested_by_its_rank_scores():
    """With two groups, that is Mood's median test."""
    rng, group = np.random.default_rng(0), np.arange(2001) % 2
    frame = pd.DataFrame({"x": group, "y": rng.standard_cauchy(2001) + 0.3 * group})
    found = fp.regress("y ~ x", frame, "lad", penalty="lasso", alpha=0.02).adjusted_p_value["x"]
    mood = stats.median_test(frame.y[group == 0], frame.y[group == 1], correction=False)
    assert stats.norm.isf(found / 2) == pytest.approx(mood.statistic**0.5, rel=0.02)


def test_a_quantiles_only_column_is_tested_against_the_empty_model():
    fit = fp.regress("y ~ 0 + x1", sample(0, 5000, 2, 0.2), "lad", penalty="lasso", alpha=0.02)
    assert fit.adjusted_p_value["x1"] < 1e-10


def test_neighbours_of_several_effects_are_not_flagged():
    for seed in range(4):
        frame = sample(seed, 100, 150)
        true = [f"x{j}" for j in range(0, 60, 10)]
        frame["y"] += 1.5 * frame[true].sum(axis=1)
        found = fp.regress("y ~ .", frame, penalty="lasso", alpha=0.3).adjusted_p_value
        assert list(found.index[found < 0.05]) == true


def test_a_separated_full_model_still_has_tests():
    frame = sample(3, 400, 2, 2, "binomial")
    frame.loc[frame.index[frame.y == 0][:2], "g"] = "rare"
    found = fp.regress("y ~ .", frame, "binomial", penalty="lasso", alpha=0.02).adjusted_p_value
    assert found["x1"] < 1e-10 < 0.05 < found["g"]


def test_every_output_has_them(tmp_path, capsys):
    frame = sample(4, 100, 3, 1)
    frame["y"] += frame.g == "v"
    fit = fp.regress("y ~ .", frame, select="both")
    found, table = fit.adjusted_p_value, fit.table()["adjusted_p_value"]
    assert table["g[T.v]"] == table["g[T.w]"] == found["g"]
    assert np.isnan(table["Intercept"])
    assert "p (optimistic)  adjusted p" in fit.summary()
    assert "校正 P 值" in fit.summary("zh")
    fit.save(tmp_path / "m.json")
    assert fp.load(tmp_path / "m.json").adjusted_p_value.equals(found)
    frame.to_csv(tmp_path / "t.csv", index=False)
    assert not main(["regress", str(tmp_path / "t.csv"), "y ~ .", "--select", "both", "--json"])
    assert json.loads(capsys.readouterr().out)["adjusted_p_value"] == pytest.approx(dict(found))


def test_slow_ones_wait_until_they_are_asked_for(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(adjustment, "_QUICK", 0)
    frame = sample(5, 100, 3, 1)
    fit = fp.regress("y ~ .", frame, penalty="lasso", alpha=0.1)
    assert "--adjust" in fit.summary()
    assert "adjusted_p_value" not in fit.table()
    fit.save(tmp_path / "m.json")
    with pytest.raises(fp.InputError, match="saved without adjusted p-values"):
        _ = fp.load(tmp_path / "m.json").adjusted_p_value
    assert fit.adjusted_p_value["x1"] == fit.table()["adjusted_p_value"]["x1"] < 0.001
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    assert not main(["regress", str(path), "y ~ .", "--penalty", "lasso", "--adjust"])
    assert "Below 0.05: x1." in " ".join(capsys.readouterr().out.split())
    streamed = fp.regress("y ~ .", path, penalty="lasso", alpha=0.1, stream=True)
    assert_allclose(streamed.adjusted_p_value, fit.adjusted_p_value)


def test_fits_that_have_none_say_why():
    frame = sample(6, 60, 2)
    with pytest.raises(fp.InputError, match="had neither"):
        _ = fp.regress("y ~ .", frame).adjusted_p_value
    fit = fp.regress("y ~ .", frame, "minimax", penalty="lasso", alpha=0.01)
    with pytest.raises(fp.InputError, match="no standard errors"):
        _ = fit.adjusted_p_value
    assert "no adjusted p-values" in fit.summary()
