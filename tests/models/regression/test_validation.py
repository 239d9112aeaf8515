"""Held-out measures, against refits by hand and scikit-learn's scores."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.model_selection import GroupKFold, KFold

import fitproof as fp
from fitproof.cli import main
from fitproof.display.document import Grid, Paragraph
from fitproof.models.regression.presentation import validation

FOLDS = list(KFold(4, shuffle=True, random_state=0).split(np.arange(120)))


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 4)), columns=list("abcd"))
    eta = frame.a - 0.5 * frame.b
    return frame.assign(
        y=eta + rng.normal(size=120),
        sick=(eta + rng.logistic(size=120) > 0.5) * 1,
        kind=np.array(["p", "q", "r"])[np.digitize(eta + rng.logistic(size=120), [-1, 1])],
        count=rng.poisson(np.exp(eta / 2)),
        time=rng.exponential(np.exp(-eta)),
        seen=rng.random(120) < 0.8,
        firm=np.arange(120) // 6,
        w=rng.uniform(0.5, 2, 120),
    )


def by_hand(formula, rows, **options):
    fits = [(fp.regress(formula, rows.iloc[a], **options), rows.iloc[b]) for a, b in FOLDS]
    return pd.concat([fit.predict(new) for fit, new in fits]).sort_index()


def test_leaving_one_out_gives_the_closed_form(rows):
    exact = sm.OLS(rows.y, sm.add_constant(rows[["a", "b"]])).fit()
    errors = exact.get_influence().resid_press
    found = fp.regress("y ~ a + b", rows).validate(cv=120)
    assert_allclose([found.rmse, found.mae], [np.mean(errors**2) ** 0.5, np.mean(abs(errors))])
    assert_allclose(found.r_squared, metrics.r2_score(rows.y, rows.y - errors))
    assert_allclose(found.table().loc["rmse", "baseline"], rows.y.std(ddof=0) * 120 / 119)
    assert_allclose(found.table().loc["r_squared", "fitted"], exact.rsquared)


@pytest.mark.parametrize(
    "options",
    [{"select": "both"}, {"select": "best"}, {"penalty": "lasso", "cv": 3}, {"family": "huber"}],
    ids=str,
)
def test_each_fold_repeats_the_whole_fit(rows, options):
    formula = "y ~ a + b + c + d"
    found = fp.regress(formula, rows, weights="w", **options).validate(FOLDS)
    expected = by_hand(formula, rows, weights="w", **options)
    assert_allclose(found.predictions["fit"], expected, atol=1e-6)
    assert_allclose(found.mae, np.average(abs(rows.y - expected), weights=rows.w), rtol=1e-6)


def test_a_binomial_fit_has_the_usual_scores(rows):
    found = fp.regress("sick ~ a + b", rows, "binomial").validate(FOLDS)
    y, chance = rows.sick, by_hand("sick ~ a + b", rows, family="binomial")
    assert_allclose(found.log_loss, metrics.log_loss(y, chance), rtol=1e-6)
    assert_allclose(found.accuracy, metrics.accuracy_score(y, chance > 0.5))
    assert_allclose(found.confusion(0.3), metrics.confusion_matrix(y, chance > 0.3))
    areas = [metrics.roc_auc_score(y[own], chance[own]) for _, own in FOLDS]
    pairs = [y[own].sum() * (1 - y[own]).sum() for _, own in FOLDS]
    assert_allclose(found.auc, np.average(areas, weights=pairs))
    assert_allclose(found.table()["baseline"][:2], [1 - y.mean(), 0.5])


def test_several_classes_are_scored_and_shared_evenly(rows):
    fit = fp.regress("kind ~ a + b", rows, "multinomial")
    found, chances = fit.validate(FOLDS), by_hand("kind ~ a + b", rows, family="multinomial")
    assert_allclose(found.log_loss, metrics.log_loss(rows.kind, chances), rtol=1e-6)
    assert_allclose(found.confusion(), metrics.confusion_matrix(rows.kind, chances.idxmax(axis=1)))
    counts = pd.crosstab(fit.validate().predictions["fold"], rows.kind)
    assert (counts.max() - counts.min() <= 1).all()
    assert fit.validate(seed=1).log_loss == fit.validate(seed=1).log_loss != fit.validate().log_loss


def test_families_add_their_own_losses(rows):
    found = fp.regress("count ~ a", rows, "poisson").validate(FOLDS)
    mean = by_hand("count ~ a", rows, family="poisson")
    assert_allclose(found.mean_deviance, metrics.mean_poisson_deviance(rows["count"], mean), 1e-6)
    family = fp.families.Quantile(0.8)
    found, upper = (
        fp.regress("y ~ a", rows, family).validate(FOLDS),
        by_hand("y ~ a", rows, family=family),
    )
    assert_allclose(found.check_loss, metrics.mean_pinball_loss(rows.y, upper, alpha=0.8), 1e-6)


@pytest.mark.parametrize("family", ["cox", "weibull"])
def test_concordance_counts_the_pairs_within_each_fold(rows, family):
    formula = "Surv(time, seen) ~ a + b"
    risk = by_hand(formula, rows, family=family).to_numpy() * (1 if family == "cox" else -1)
    time, seen, right = rows.time.to_numpy(), rows.seen.to_numpy(), []
    for _, own in FOLDS:
        right += [risk[i] > risk[j] for i in own for j in own if seen[i] and time[i] < time[j]]
    assert_allclose(fp.regress(formula, rows, family).validate(FOLDS).concordance, np.mean(right))


def test_clusters_stay_whole(rows):
    fit = fp.regress("y ~ a", rows, cluster="firm")
    for cv in (5, GroupKFold(5)):
        found = fit.validate(cv)
        assert (found.predictions["fold"].groupby(rows.firm).nunique() == 1).all()
        assert not found.notes
    assert "part some clusters" in fit.validate(FOLDS).notes[0]


def test_listed_folds_count_the_rows_that_were_dropped(rows):
    gappy = rows.assign(a=rows.a.mask(rows.index % 7 == 0))
    found = fp.regress("y ~ a", gappy).validate(FOLDS).predictions["fit"]
    assert_allclose(found, by_hand("y ~ a", gappy).dropna())
    assert fp.regress("y ~ a", rows).validate("time").predictions.index[0] == 60


def test_a_table_of_counts_is_dealt_case_by_case():
    table = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [300, 100, 100, 300]})
    found = fp.regress("y ~ x", table, "binomial", weights="n").validate()
    assert_allclose(found.confusion(), [[300, 100], [100, 300]])
    assert found.log_loss == pytest.approx(-0.75 * np.log(0.75) - 0.25 * np.log(0.25), abs=0.01)


@pytest.mark.parametrize("options", [{}, {"select": "best"}])
@pytest.mark.parametrize("lone", ["a", "z"])
def test_a_level_that_training_lacks_gets_the_average_effect(options, lone):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"g": [lone, *["m", "n"] * 15], "y": rng.normal(size=31)})
    frame["y"] += 5 * (frame.g == "n")
    found = fp.regress("y ~ g", frame, **options).validate(cv=31)
    assert_allclose(found.predictions["fit"][0], frame.y[1:].mean())
    assert "For 1 held-out row" in found.notes[0]


@pytest.mark.parametrize("options", [{}, {"select": "forward"}, {"select": "backward"}])
def test_a_separated_fold_is_predicted_and_named(options):
    x = np.arange(20.0)
    frame = pd.DataFrame({"x": x, "y": ((x >= 10) | (x == 3)) * 1})
    found = fp.regress("y ~ x", frame, "binomial", **options).validate(cv=20)
    assert found.folds == 20
    assert "In 1 fold the training rows were separated" in found.notes[0]
    assert found.predictions["class"][3] == "0"
    assert np.isfinite(found.log_loss)


@pytest.mark.parametrize("family", ["multinomial", fp.families.Ordinal(["o", "p", "q", "r"])])
def test_a_class_that_training_lacks_counts_as_wrong(rows, family):
    frame = rows.assign(kind=rows.kind.mask(rows.index == 5, "o"))
    found = fp.regress("kind ~ c", frame, family).validate(4)
    assert found.predictions["P(o)"][5] == 0
    assert "the class o" in found.notes[-1]
    assert found.confusion().to_numpy().sum() == 120
    assert found.log_loss < 1.5


def test_refusals_name_their_cause(rows, tmp_path):
    fit = fp.regress("y ~ a + b + c + d", rows[:7])
    with pytest.raises(fp.InputError, match="2 of the 2 folds cannot be fitted"):
        fit.validate(2)
    for options in ({"cv": 1}, {"cv": "x"}, {"cv": 2.5}, {"cv": True}, {"seed": -1}):
        with pytest.raises(fp.InputError, match=next(iter(options))):
            fit.validate(**options)
    fit.save(tmp_path / "m.json")
    with pytest.raises(fp.InputError, match="needs the rows"):
        fp.load(tmp_path / "m.json").validate()


def test_selection_from_pure_noise_shows_no_skill():
    rng, tables = np.random.default_rng(2), []
    for _ in range(4):
        frame = pd.DataFrame(rng.normal(size=(60, 25))).add_prefix("x")
        frame["y"] = rng.normal(size=60)
        tables.append(fp.regress("y ~ .", frame, select="forward").validate(5).table())
    mean = sum(tables) / len(tables)
    assert mean.loc["r_squared", "held_out"] < 0 < 0.15 < mean.loc["r_squared", "fitted"]


def test_a_classifiers_report_shows_it_within_a_bound(rows, monkeypatch):
    def section(fit):
        return [s for s in fit.document().sections if s.title == validation.HELD_OUT]

    fit = fp.regress("sick ~ a", rows, "binomial")
    grid = next(block for block in section(fit)[0].blocks if isinstance(block, Grid))
    assert grid.rows[0][1] == f"{fit.validate().accuracy:.4f}"
    assert not section(fp.regress("y ~ a", rows))
    monkeypatch.setattr(validation, "_REPORT_EFFORT", 0)
    first = section(fit)[0].blocks[0]
    assert isinstance(first, Paragraph)
    assert "only the first of 5" in first.text


def test_it_prints_pickles_and_reports(rows, tmp_path):
    found = fp.regress("kind ~ a", rows, "multinomial").validate(3)
    assert "准确率" in found.summary("zh")
    assert "Each" not in found.summary("zh")
    assert pickle.loads(pickle.dumps(found)).auc == found.auc
    found.report(tmp_path / "v.md")
    assert "Confusion table" in (tmp_path / "v.md").read_text("utf-8")
    assert not hasattr(found, "rmse")


def test_predict_gives_the_class_beside_its_chances(rows):
    new = rows[:9].assign(a=rows.a[:9].mask(rows.index[:9] == 2))
    fit = fp.regress("kind ~ a", rows, "multinomial")
    found, chances = fit.predict(new, classes=True), fit.predict(new)
    assert list(found) == ["P(p)", "P(q)", "P(r)", "class"]
    assert pd.isna(found["class"][2])
    assert list(found["class"].dropna()) == list(chances.dropna().idxmax(axis=1))
    found = fp.regress("sick ~ a", rows, "binomial").predict(rows, "confidence", classes=True)
    assert list(found) == ["fit", "lower", "upper", "class"]
    assert ((found["class"] == "1") == (found["fit"] >= 0.5)).all()
    with pytest.raises(fp.InputError, match="no classes"):
        fp.regress("y ~ a", rows).predict(new, classes=True)


def test_the_commands(rows, tmp_path, capsys):
    table, model = str(tmp_path / "t.csv"), str(tmp_path / "m.json")
    rows.to_csv(table, index=False)
    words = ["regress", table, "kind ~ a", "--family", "multinomial", "--validate", "--json"]
    assert not main([*words, "--cv", "3", "--seed", "4", "--save", model])
    record = json.loads(capsys.readouterr().out)["validation"]
    fit = fp.regress("kind ~ a", rows, "multinomial")
    assert record["held_out"]["auc"] == pytest.approx(fit.validate(3, 4).auc)
    assert record["confusion"]["p"]["q"] == fit.validate(3, 4).confusion().loc["p", "q"]
    assert not main(["predict", model, table, "--classes"])
    last = [line.split(",")[-1] for line in capsys.readouterr().out.splitlines()]
    assert last == ["class", *fit.fitted.idxmax(axis=1)]
