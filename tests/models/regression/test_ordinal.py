"""The order of an ordinal response's levels, and the test of proportional odds."""

import numpy as np
import pandas as pd
import pytest
from family_oracle import simulate
from numpy.testing import assert_allclose
from scipy.special import expit
from statsmodels.tools.numdiff import approx_fprime

import fitproof as fp
from fitproof.cli import main

WORDS = ["低", "中", "高", "极高"]


def made(n=400):
    rng = np.random.default_rng(2)
    x, g = rng.normal(size=n), rng.choice(["a", "b", "c"], n)
    y = np.digitize(x + rng.logistic(size=n) * np.where(g == "c", 3, 1), [-1.5, 0, 1.5])
    return pd.DataFrame({"x": x, "g": g, "y": y, "word": np.array(WORDS)[y]})


TABLE = made()


@pytest.mark.parametrize(
    "response",
    ["word", "shuffled", "relevel(cut(y, 3), ref='(1,2]')", "relevel(factor(y), ref='2')"],
)
def test_an_order_that_is_unknown_or_moved_for_a_reference_is_refused(response):
    table = TABLE.assign(shuffled=pd.Categorical(TABLE.y, [2, 0, 1, 3]))
    with pytest.raises(fp.InputError, match="no known order"):
        fp.regress(f"{response} ~ x", table, "ordinal")


@pytest.mark.parametrize("levels", [["低"], ["低", "中等", "较高"]])
def test_levels_that_miss_a_value_are_refused_as_they_were_given(levels):
    with pytest.raises(fp.InputError, match=f"one of the levels.*'{levels[-1]}', but row"):
        fp.regress("word ~ x", TABLE, fp.families.Ordinal(levels))


@pytest.mark.parametrize("comma", ",，、")
def test_the_command_takes_chinese_commas_and_states_the_order(comma, tmp_path, capsys):
    TABLE.to_csv(path := tmp_path / "t.csv", index=False)
    main(["regress", str(path), "word ~ x", "--family", "ordinal", "--levels", comma.join(WORDS)])
    assert "低 < 中 < 高 < 极高" in capsys.readouterr().out


def test_the_command_asks_for_the_order_by_its_own_option(tmp_path, capsys):
    TABLE.to_csv(path := tmp_path / "t.csv", index=False)
    main(["regress", str(path), "word ~ x", "--family", "ordinal"])
    assert "to highest, as --levels." in capsys.readouterr().err


def test_for_one_factor_the_test_of_proportional_odds_is_pearsons():
    cells = TABLE.groupby(["g", "y"]).size().reset_index(name="n")
    fit = fp.regress("y ~ g", cells, "ordinal", weights="n")
    observed = pd.crosstab(TABLE.g, TABLE.y).to_numpy()
    expected = fit.predict({"g": ["a", "b", "c"]}).to_numpy() * observed.sum(axis=1)[:, None]
    found = fit.diagnostics().proportional_odds
    assert found["df"].tolist() == [4, 4]
    assert_allclose(found["statistic"], ((observed - expected) ** 2 / expected).sum(), 1e-6)


def test_each_terms_odds_are_tested_by_the_score_of_the_wider_model():
    fit = fp.regress("y ~ x + g", TABLE, "ordinal")
    X = np.column_stack([TABLE.x, TABLE.g == "b", TABLE.g == "c"])

    def chances(theta, free):
        eta = np.tile(X @ theta[:3], (3, 1)) - theta[3:6, None]
        eta[1:] += theta[6:].reshape(2, -1) @ X[:, free].T
        return np.diff(expit(-eta), axis=0, prepend=0, append=1).ravel()

    found, seen = fit.diagnostics(), (np.arange(4)[:, None] == TABLE.y.to_numpy()).ravel()
    for term, free in {"x": [0], "g": [1, 2], "GLOBAL": [0, 1, 2]}.items():
        theta = np.r_[fit.coef, fit.thresholds, np.zeros(2 * len(free))]
        slopes = approx_fprime(theta, chances, 1e-5, (free,), centered=True)
        of_log = slopes / chances(theta, free)[:, None]
        score = seen @ of_log
        statistic = score @ np.linalg.solve(slopes.T @ of_log, score)
        assert_allclose(found.proportional_odds.loc[term][:2], [2 * len(free), statistic], 1e-6)
    assert "most clearly for g." in " ".join(found.summary().split())


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ 1", {}), ("y > 1 ~ x", {}), ("y ~ x", {"cluster": np.arange(400) // 8})],
)
def test_proportional_odds_have_no_test_where_none_holds(formula, options):
    assert fp.regress(formula, TABLE, "ordinal", **options).diagnostics().proportional_odds is None


@pytest.mark.parametrize("call", ["ordered({})", "factor({}, ordered=TRUE)"])
def test_r_s_ordered_factors(call):
    data = simulate("ordinal").assign(y=lambda t: 4 * t.y)  # As text, 12 would come before 4.
    data["word"] = data.y.map({0: "poor", 4: "fair", 8: "good", 12: "best"})
    expected = fp.regress("y ~ a + C(w)", data, "ordinal").parameters
    levels, labels = "levels=c('poor', 'fair', 'good', 'best')", "labels=c('d', 'c', 'b', 'a')"
    for inside in ("y", f"word, {levels}", f"y, {labels}"):
        fit = fp.regress(f"{call.format(inside)} ~ a + {call.format('w')}", data, "ordinal")
        assert_allclose(fit.parameters, expected)
    with pytest.raises(fp.InputError, match="no known order"):
        fp.regress(f"{call.format('word')} ~ a", data, "ordinal")
