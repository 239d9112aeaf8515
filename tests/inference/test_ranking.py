"""ROC curves, concordance and the test of proportional hazards, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import survey
from scipy.stats import kendalltau
from sklearn import metrics

import fitproof as fp
from fitproof.inference.ranking import concordance


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ x + g"])
def test_roc_with_weights_and_ties(formula):
    table = survey("binomial")
    fit = fp.regress(formula, table, "binomial", table.w * 1e-12)
    given = {"y_true": table.y, "y_score": fit.fitted, "sample_weight": table.w}
    assert fit.auc == pytest.approx(metrics.roc_auc_score(**given))
    assert_allclose(fit.roc().T, metrics.roc_curve(**given, drop_intermediate=False))


def test_several_classes_average_each_against_the_rest():
    table = survey("gaussian")
    fit = fp.regress("g ~ y + x", table, "multinomial")
    assert fit.auc == pytest.approx(metrics.roc_auc_score(table.g, fit.fitted, multi_class="ovr"))
    expected = metrics.roc_curve(table.g == "c", fit.fitted["c"], drop_intermediate=False)
    assert_allclose(fit.roc("c").T, expected)


@pytest.mark.parametrize("n", [9, 16, 17, 200])
@pytest.mark.parametrize("seed", range(4))
def test_concordance_counts_every_pair(seed, n):
    rng = np.random.default_rng(seed)
    risk, time = rng.integers(0, 3 + seed**3, (2, n)).astype(float)
    event, w, strata = rng.random(n) < 0.7, rng.random(n), rng.integers(0, 1 + seed % 3, n)
    outlives = (time > time[:, None]) | ((time == time[:, None]) & ~event)
    pairs = np.outer(w * event, w) * outlives * (strata == strata[:, None])
    expected = np.average((1 + np.sign(risk[:, None] - risk)) / 2, weights=pairs)
    assert concordance(risk, time, event, w, strata) == pytest.approx(expected)


def test_concordance_of_many_uncensored_rows_is_kendalls():
    risk, noise = np.random.default_rng(0).normal(size=(2, 40000))
    ones = np.ones(40000)
    found = concordance(risk, noise - risk, ones > 0, ones, np.zeros(40000, int))
    assert 2 * found - 1 == pytest.approx(kendalltau(risk, risk - noise).statistic, rel=1e-12)


def score_and_information(table, X, risk):
    """Efron's, for the columns X and X·g(t), one event at a time."""
    score, information, surviving = 0, 0, 1.0
    for time in np.unique(table.time):
        Z = np.hstack([X, X * (1 - surviving)])
        failing = (table.time == time) & (table.event == 1)
        surviving *= 1 - failing.sum() / (table.time >= time).sum()
        for stratum in "uv":
            dead, present = (
                failing & (table.s == stratum),
                (table.time >= time) & (table.s == stratum),
            )
            score = score + (table.w * dead) @ Z
            for k in range(dead.sum()):
                shares, count = (
                    risk * table.w * (present - dead * k / dead.sum()),
                    table.w[dead].mean(),
                )
                score = score - count * np.average(Z, axis=0, weights=shares)
                information = information + count * np.cov(Z.T, aweights=shares, bias=True)
    return score, information


def test_proportional_hazards_is_the_score_test_of_a_drift():
    rng, table = np.random.default_rng(1), survey("gaussian", 80)
    time = np.ceil(rng.exponential(5 * np.exp(-0.4 * table.y)))
    table = table.assign(time=time, event=rng.binomial(1, 0.7, 80), s=rng.choice(["u", "v"], 80))
    fit = fp.regress("time ~ x + g", table, fp.families.Cox("event", "s"), "w")
    X = np.column_stack([table.x, table.g == "b", table.g == "c"])
    score, information = score_and_information(table, X, np.exp(X @ fit.coef))
    expected = []
    for drifting in ([3], [4, 5], [3, 4, 5]):
        used = [0, 1, 2, *drifting]
        expected.append(score[used] @ np.linalg.solve(information[np.ix_(used, used)], score[used]))
    assert_allclose(fit.proportional_hazards().statistic, expected, rtol=1e-6)
    assert "Proportional hazards" in str(fit.diagnostics())
    at_once = fp.regress("time ~ x", table.assign(time=1.0), fp.families.Cox("event"))
    assert at_once.proportional_hazards().p_value.isna().all()
