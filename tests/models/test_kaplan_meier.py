"""Kaplan-Meier curves and the log-rank test, against R's survival, statsmodels and definitions."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.duration.survfunc import SurvfuncRight, survdiff

import fitproof as fp
from fitproof.cli import main

FORMULA = "Surv(time, status) ~ arm"
SMALL = pd.DataFrame({"time": [1, 2, 3, 4, 1, 2, 3, 4], "status": [1, 1, 1, 1, 1, 0, 0, 0]})
SMALL["arm"] = np.repeat(["a", "b"], 4)


def trial(n=120, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"arm": rng.choice(list("abc"), n), "site": rng.integers(3, size=n)})
    data["time"] = np.ceil(rng.exponential(np.where(data.arm == "a", 20, 10)))
    data["start"] = np.floor(data.time * rng.uniform(-1, 0.9, n)).clip(lower=0)
    return data.assign(status=rng.binomial(1, 0.7, n), w=rng.uniform(0.3, 3, n))


def product_limit(data, w, at):
    chance = 1.0
    for time in np.unique(data.time[data.time <= at]):
        ended = w @ ((data.time == time) & (data.status == 1))
        chance *= 1 - ended / (w @ ((data.start < time) & (data.time >= time)))
    return chance


def test_curves_and_tests_are_those_of_statsmodels():
    data = trial()
    found = fp.kaplan_meier(FORMULA, data)
    for arm, rows in data.groupby("arm"):
        known, own = SurvfuncRight(rows.time, rows.status), found.life_table().loc[arm]
        own = own[own.events > 0]
        assert_allclose(own.at_risk, known.n_risk)
        assert_allclose(own.estimate, known.surv_prob, atol=1e-14)
        assert_allclose(own.std_error, known.surv_prob_se)
    test = found.log_rank
    assert_allclose([test.statistic, test.p_value], survdiff(data.time, data.status, data.arm))
    within = fp.kaplan_meier(FORMULA + " + strata(site)", data)
    known = survdiff(data.time, data.status, data.arm, strata=data.site)
    assert within.log_rank.statistic == pytest.approx(known[0])
    assert within.median.equals(found.median)
    assert pickle.loads(pickle.dumps(found)).table().equals(found.table())


def test_a_median_is_midway_along_a_flat_half_and_may_not_be_reached():
    found = fp.kaplan_meier(FORMULA, SMALL)
    assert_allclose(found.table()[["median", "lower"]], [[2.5, 1], [np.nan, 1]])
    assert_allclose(found.quantile(0.4).estimate, [2, np.nan])
    assert_allclose(found.survival([0, 2.5, 9]), [[1, 1], [0.5, 0.75], [0, np.nan]])
    assert "did not reach" in found.summary()


@pytest.mark.parametrize("scale", ["log", "log-log", "plain"])
def test_bands_are_symmetric_on_their_scale(scale):
    row = fp.kaplan_meier("Surv(time, status) ~ 1", trial(), level=0.9, interval=scale)
    row = row.life_table(10).iloc[0]
    link = {"log": np.log, "log-log": lambda s: -np.log(-np.log(s)), "plain": lambda s: s}[scale]
    half = stats.norm.ppf(0.95) * row.std_error * link(row.estimate + 1e-20j).imag * 1e20
    assert_allclose(link(row[["lower", "upper"]]), link(row.estimate) + np.array([-half, half]))


def test_whole_weights_count_rows_and_a_split_row_is_the_same_row():
    data = trial().assign(w=lambda d: np.ceil(d.w))
    weighted = fp.kaplan_meier(FORMULA, data, "w")
    copies = data.loc[data.index.repeat(data.w)]
    early = copies.assign(start=0.0, time=copies.time / 2, status=0)
    halves = pd.concat([early, copies.assign(start=copies.time / 2)])
    for other in (
        fp.kaplan_meier(FORMULA, copies),
        fp.kaplan_meier("Surv(start, time, status) ~ arm", halves),
    ):
        assert other.log_rank.statistic == pytest.approx(weighted.log_rank.statistic)
        one, two = (k.life_table([0, 5, 20]).drop(columns="censored") for k in (weighted, other))
        assert_allclose(one, two)


def test_sampling_weights_get_the_jackknife_and_the_robust_score_test():
    data = trial(40)
    w, formula = data.w.to_numpy(), "Surv(start, time, status) ~ "
    row = fp.kaplan_meier(formula + "1", data, "w").life_table(9).iloc[0]
    slopes = [product_limit(data, w * (1 + 1e-20j * one), 9).imag * 1e20 for one in np.eye(40)]
    assert_allclose(
        [row.estimate, row.std_error], [product_limit(data, w, 9), np.hypot.reduce(slopes)]
    )

    def excess(w):
        events, z = data[data.status == 1], (data.arm == "a").to_numpy()
        sets = [((data.start < t) & (data.time >= t)).to_numpy() for t in events.time]
        return w[events.index] @ (z[events.index] - [w @ (z & s) / (w @ s) for s in sets])

    scores = np.array([excess(w * (1 + 1e-20j * one)).imag * 1e20 for one in np.eye(40)])
    found = fp.kaplan_meier(formula + "I(arm == 'a')", data, "w").log_rank
    assert found.statistic == pytest.approx(excess(w) ** 2 / (scores @ scores))


@pytest.mark.parametrize(
    ("status", "values", "mark"),
    [
        ("status", [1, 2], "status = 2"),
        ("status", [False, True], "status = True"),
        ("status == 'dead'", ["alive", "dead"], "status == 'dead'"),
        ("status == 1", [2, 1], "status == 1"),
    ],
)
def test_status_is_read_as_in_r(status, values, mark):
    data = SMALL.assign(status=np.array(values)[SMALL.status])
    found = fp.kaplan_meier(f"Surv(time, {status}) ~ arm", data)
    assert found.table().events.tolist() == [4, 1]
    assert mark in found.summary()


def test_a_subset_and_a_cut_choose_and_group_the_rows():
    data = trial()
    found = fp.kaplan_meier("Surv(time, status) ~ cut(w, c(0, 1, 3))", data, subset="site > 0")
    rows = data[data.site > 0]
    assert found.table().n.tolist() == [sum(rows.w <= 1), sum(rows.w > 1)]
    assert found.log_rank.statistic == pytest.approx(
        survdiff(rows.time, rows.status, rows.w > 1)[0]
    )


def test_groups_that_no_event_compares_have_no_test():
    assert fp.kaplan_meier(FORMULA + " + strata(arm)", SMALL).log_rank.df == 0
    censored = fp.kaplan_meier(FORMULA, SMALL.assign(status=0))
    assert np.isnan(censored.log_rank.p_value)
    assert "no event has two groups" in censored.summary()


@pytest.mark.parametrize(
    ("formula", "changes", "options", "cause"),
    [
        ("time ~ arm", {}, {}, "Surv.time, status"),
        (FORMULA, {"status": np.arange(300) % 3}, {}, r"Surv\(time, status == 2\)"),
        (FORMULA, {"status": ["alive", "dead"] * 150}, {}, "status == 'dead'"),
        (FORMULA, {"time": -1.0}, {}, "not negative"),
        ("Surv(arm, status) ~ 1", {}, {}, "must be a time"),
        ("Surv(start, time, status) ~ 1", {"start": 5}, {}, "later than 'start'"),
        ("Surv(time, status) ~ w", {}, {}, "300 groups"),
        ("Surv(time, status) ~ offset(w)", {}, {}, "makes no groups"),
        (FORMULA, {}, {"interval": "logit"}, "log-log"),
        (FORMULA, {"status": [1, 2] * 150}, {"subset": "status == 1"}, "always 1"),
        (FORMULA, {}, {"level": 95}, "level"),
    ],
)
def test_refusals_name_the_cause(formula, changes, options, cause):
    with pytest.raises(fp.InputError, match=cause):
        fp.kaplan_meier(formula, trial(300).assign(**changes), **options)


def test_the_plot_has_bands_marks_and_numbers_at_risk():
    curves, numbers = fp.kaplan_meier(FORMULA, SMALL).plot().axes
    assert len(curves.collections) == 2
    marks = [line.get_xdata().tolist() for line in curves.lines if line.get_marker() == "|"]
    assert marks == [[], [2, 3, 4]]
    assert [each.get_text() for each in numbers.texts] == list("44321" * 2)


@pytest.mark.parametrize(
    ("lang", "words"), [("en", "The median of time"), ("zh", "中位生存时间为")]
)
def test_the_command_gives_the_same_curves_and_writes_its_files(tmp_path, capsys, lang, words):
    file, output, report = (tmp_path / name for name in ("trial.csv", "out.csv", "report.html"))
    trial().to_csv(file, index=False)
    options = ["--times=5,10", f"--output={output}", f"--report={report}", f"--lang={lang}"]
    assert main(["survival", str(file), FORMULA, "--json", *options]) == 0
    record, found = json.loads(capsys.readouterr().out), fp.kaplan_meier(FORMULA, trial())
    assert record["median"] == found.median.to_dict()
    assert record["log_rank"]["p_value"] == found.log_rank.p_value
    assert record["life_table"]["b"]["estimate"] == found.survival([5, 10])["b"].tolist()
    assert_allclose(pd.read_csv(output, index_col=[0, 1]), found.life_table([5, 10]))
    assert words in report.read_text("utf-8")


@pytest.mark.parametrize("strata", ["", " + strata(site)"])
def test_titles_replace_no_part_of_another_name_or_of_a_level(strata):
    data = pd.DataFrame(
        {"t": np.arange(1.0, 13), "e": 1, "a": [1, 2] * 6, "site": [0] * 6 + [1] * 6}
    )
    data["myC(a)"] = ["C(a)=1", "C(a)=1", "other"] * 4
    curves = fp.kaplan_meier(f"Surv(t, e) ~ C(a) + `myC(a)`{strata}", data)
    expected = [f"a={a}, myC(a)={level}" for a in (1, 2) for level in ("C(a)=1", "other")]
    assert [row[0] for row in curves.blocks()[1].rows] == expected
