"""Effects, means and sentences where a formula or a design is not the plain one."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import fitproof as fp
from fitproof.display.document import Paragraph


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(3), 240
    d = pd.DataFrame({"x": rng.uniform(0, 10, n).round(1), "z": rng.uniform(1, 3, n)})
    d["g"], d["k"] = rng.choice(list("abcd"), n), rng.choice(["p", "q"], n)
    d["h"] = np.where((d.k == "p") ^ (rng.random(n) < 0.2), "u", "v")
    d["y"] = 6 + (d.x > 5) * (1 + d.z) + (d.h == "u") * (d.k == "p") + rng.normal(size=n)
    d["time"], d["event"] = rng.weibull(0.7, n) * d.z, 1 * (rng.random(n) < 0.7)
    d["start"], d["count"] = d.time * rng.uniform(0, 0.5, n), rng.poisson(5 * d.z)
    return d


def words(fit):
    blocks = (block for section in fit.document().sections for block in section.blocks)
    return " ".join(block.text for block in blocks if isinstance(block, Paragraph))


@pytest.mark.parametrize(
    "right",
    [
        "I(x > 5) + z + I((x > 5) * z)",
        "I((x > 5) * z) + z + factor(x > 5)",
        "I(x > 5) + z + I((x <= 5) * z)",
        "I(x > 5) + z + I(x <= 5):z",
        "I(x > 5) + z + ifelse(x > 5, z, 0)",
        "cut(x, c(-1, 5, 11)) + z + I((5 < x) * z)",
    ],
)
def test_a_step_acts_through_every_term_that_holds_it(data, right):
    peer = smf.ols("y ~ step * z", data.assign(step=1 * (data.x > 5))).fit()
    expected = peer.t_test([[0, 1, 0, data.z.mean()], [0, 0, 1, (data.x > 5).mean()]])
    fit = fp.regress(f"y ~ {right}", data)
    assert_allclose(fit.effects().table().iloc[:, :2].T, [expected.effect, expected.sd], 1e-7)
    slopes = fit.effects("z", at={"x": [1, 9]}).table().estimate
    assert_allclose(slopes, peer.params.iloc[2:].cumsum(), 1e-7)


def test_steps_within_other_terms(data):
    def effects(right):
        fit = fp.regress(f"y ~ {right}", data)
        return fit.coef.to_numpy()[1:], fit.effects().table().estimate.to_dict()

    (a,), found = effects("I((x > 5) * z)")
    assert found == pytest.approx({"x > 5": a * data.z.mean(), "z": a * (data.x > 5).mean()})
    (a, b), found = effects("floor(x) + I(floor(x)^2)")
    assert found == pytest.approx({"floor(x)": a + 2 * b * np.floor(data.x).mean()})
    (a, b), found = effects("x + I((x > 5.05) * (x - 5.05))")
    assert found == pytest.approx({"x": a + b * (data.x > 5.05).mean()})


def test_proportional_means_count_the_combinations_that_occur(data):
    for rows in (data, data[(data.h != "u") | (data.k != "q")]):
        fit = fp.regress("y ~ g + h * k", rows)
        expected = [fit.predict(rows.assign(g=level)).mean() for level in "abcd"]
        assert_allclose(fit.means("g", weights="proportional").table().estimate, expected)


def test_an_empty_cell_hides_no_more_than_it_must(data):
    fit = fp.regress("y ~ g * h + z", data[(data.g != "d") | (data.h != "v")])
    assert "among 3 means at once." in str(fit.means("g").pairs())
    assert "among 3 or 4 means at once, within each level of h." in " ".join(
        str(fit.means("g", by="h").pairs()).split()
    )
    assert "relation with h (p" in words(fit)
    line = fit.plot("effects", of="z").axes[0].lines[-1]
    assert_allclose(np.diff(line.get_ydata()), fit.coef["z"] * np.diff(line.get_xdata()), 1e-6)


def test_pairs_without_errors_claim_no_tests(data):
    assert "p-values" not in str(
        fp.regress("y ~ g", data, penalty="ridge", alpha=0.1).means("g").pairs()
    )


def test_a_weibull_mean_s_interval_allows_for_the_scale(data):
    fit = fp.regress("Surv(time, event) ~ g", data, "weibull")
    expected = fit.predict({"g": list("abcd")}, interval="confidence")
    assert_allclose(fit.means("g").table().loc[:, "response":], expected, 1e-9)


@pytest.mark.parametrize("left", ["log(y)", "log10(y)", "sqrt(y)"])
def test_means_are_carried_back_to_the_column(data, left):
    means, groups = fp.regress(f"{left} ~ h", data).means("h"), data.groupby("h").y
    if left == "sqrt(y)":
        expected = groups.agg(lambda y: np.sqrt(y).mean() ** 2)
    else:
        expected = groups.agg(lambda y: np.exp(np.log(y).mean()))
        assert_allclose(means.pairs().table().ratio, expected.u / expected.v)
    assert_allclose(means.table().response, expected)


def test_cox_means_and_headings_say_what_they_are_of(data):
    fit = fp.regress(formula := "Surv(start, time, event) ~ g", data)
    assert str(fit).startswith("Cox regression of events in (start, time]")
    assert "of events in (start, time]" in str(fp.kaplan_meier(formula, data))
    assert "Each level of h has" in str(fp.regress(f"{formula} + strata(h)", data))
    means = fit.means("g")
    assert "average row's" in " ".join(str(means).split())
    assert means.table().estimate[data.g].mean() == pytest.approx(0, abs=1e-12)


def test_each_level_is_read_among_several_classes(data):
    text = words(
        fp.regress("grade ~ g * z", data.assign(grade=np.digitize(data.y, [6, 9])), "ordinal")
    )
    assert all(f"where g is {level} rather than a" in text for level in "bcd")


def test_counts_are_drawn_at_the_prediction_s_exposure(data):
    usual = data.z.mean()
    for right, family in [("x + offset(log(z))", "poisson"), ("x", fp.families.Poisson("z"))]:
        (panel,) = fp.regress(f"count ~ {right}", data, family).plot("effects").axes
        assert_allclose(panel.lines[0].get_ydata(), data["count"] / data.z * usual)
        assert f"z = {usual:.3g}" in panel.get_ylabel()


def test_an_exposure_that_is_a_predictor_too_moves_the_count_both_ways(data):
    table = data.rename(columns={"z": "at risk"})
    fit = fp.regress("count ~ x + g + `at risk`", table, fp.families.Poisson("at risk"))
    rows = pd.DataFrame({"x": data.x.mean(), "g": list("abcd"), "at risk": 1.0})
    assert_allclose(fit.means("g", at={"at risk": 1}).table()["response"], fit.predict(rows))
    slopes = fit.predict(table) * (fit.coef["at risk"] + 1 / data.z)
    assert_allclose(fit.effects().table().estimate["at risk"], slopes.mean())


@pytest.mark.parametrize(
    "right", ["g", "g * z", "g + cut(z, 3)", "g + offset(log(z))", "g + z | k", "g + z + (1 | k)"]
)
def test_an_exposure_reads_as_its_offset(data, right):
    given = fp.regress(f"count ~ {right}", data, fp.families.Poisson("z"))
    written = fp.regress(f"count ~ offset(ln(z)) + {right}", data, "poisson")
    for reading in (
        lambda fit: fit.effects(),
        lambda fit: fit.effects("z", scale="link"),
        lambda fit: fit.effects("g", at={"z": [1.5, 2.5]}),
        lambda fit: fit.means("g"),
        lambda fit: fit.means("z", at={"z": [1.5, 2.5]}).pairs(),
    ):
        found, expected = reading(given), reading(written)
        pd.testing.assert_frame_equal(found.table(), expected.table())
        assert (found.title(), found.remarks()) == (expected.title(), expected.remarks())
    for found, expected in zip(
        *(fit.plot("effects").axes for fit in (given, written)), strict=True
    ):
        for a, b in zip(found.lines, expected.lines, strict=True):
            assert_allclose(a.get_xydata(), b.get_xydata())


def test_random_slopes_in_an_interaction_have_no_one_centre(data):
    d = data.assign(id=np.arange(len(data)) % 20)
    d = d.assign(arm=d.id % 2, y=d.y + d.x * np.sin(d.id))
    fit = fp.regress("y ~ x * arm + (x | id)", d)
    sd = fit.variance_components.set_index("term").sd["x"]
    assert f"lie within {1.959964 * sd:#.3g} of what the fixed terms give" in words(fit)


@pytest.mark.parametrize("stream", [False, True])
def test_notes_are_on_the_columns_in_use(data, tmp_path, stream):
    path = tmp_path / "a.csv"
    gaps = {f"other{k}": data.z.mask(data.index == k) for k in range(25)}
    data.assign(x=data.x.mask(data.index == 0), **gaps).to_csv(path, index=False)
    notes = fp.regress("y ~ x + other24", path, weights="other1", stream=stream).notes
    assert [note for note in notes if "column" in note] == [
        "In column 'x', read as missing: a blank in line 2.",
        "In column 'other1', read as missing: a blank in line 3.",
        "In column 'other24', read as missing: a blank in line 26.",
    ]


def test_gaps_are_listed_for_twenty_of_the_columns_in_use(data, tmp_path):
    gaps = {f"other{k}": data.z.mask(data.index == k) + data.x**0.5 * k for k in range(25)}
    data.assign(**gaps).to_csv(path := tmp_path / "a.csv", index=False)
    table = pickle.loads(pickle.dumps(fp.read_table(path)))
    assert len(table.notes) == 25
    notes = fp.regress("y ~ " + " + ".join(list(gaps)[2:]), table).notes
    assert notes[:20] == table.notes[2:22]
    assert notes[20] == "3 more columns have missing cells."


@pytest.mark.parametrize("values", [0, [1.5, 0]])
def test_a_value_beyond_the_intervals_is_refused(data, values):
    fit = fp.regress("y ~ z + cut(z, c(1, 2, 3))", data)
    with pytest.raises(fp.InputError, match="has no level for such a value"):
        fit.means("z", at={"z": values})
