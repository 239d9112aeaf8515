"""R's functions in a formula, and subset=, against columns that were made by hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fitproof as fp
from fitproof.cli import main
from fitproof.tables import model_data

RNG = np.random.default_rng(0)
D = pd.DataFrame(
    {
        "x": RNG.uniform(1, 9, 60),
        "z": np.where(np.arange(60) % 7 == 3, np.nan, RNG.normal(size=60)),
        "g": RNG.choice(list("abc"), 60),
        "k": RNG.integers(1, 5, 60),
        "d": pd.date_range("2019-11-20 22:00", periods=60, freq="101h", tz="Asia/Shanghai"),
        "y": np.where(np.arange(60) % 11 == 5, np.nan, RNG.normal(size=60)),
    }
)


def category(values, levels):
    return pd.Categorical(pd.Series(values).where(pd.Series(values).isin(levels)), levels)


BY_HAND = {
    "log(x, 2)": np.log2(D.x),
    "log(x, base=3)": np.log(D.x) / np.log(3),
    "pmin(x, 5, k + 2)": np.minimum(np.minimum(D.x, 5), D.k + 2),
    "as.numeric(k %in% 2:3 & !g %in% c('a'))": 1.0 * (D.k.isin([2, 3]) & (D.g != "a")),
    "I(x > median(x))": 1.0 * (D.x > D.x.median()),
    "sin(pi * k %% 3 / 4)": np.sin(np.pi * D.k % 3 / 4),
    "ifelse(x > 3, log(x - 3), 0)": np.log((D.x - 3).where(D.x > 3, 1)),
    "ifelse(is.na(z), 0, z)": D.z.fillna(0),
    "ifelse(g == 'a', z, 1)": D.z.where(D.g == "a", 1),
    "ifelse(x > 5, 'high', g)": D.g.where(D.x <= 5, "high"),
    "relevel(factor(k), ref='3')": category(D.k, [3, 1, 2, 4]),
    "factor(g, levels=c('c', 'a'))": category(D.g, ["c", "a"]),
    "factor(k, labels=c('u', 'v', 'v', 'w'))": D.k.map({1: "u", 2: "v", 3: "v", 4: "w"}),
    "interaction(k > 2, g)": D.g + (D.k > 2).astype(str),
    "cut(x, 3)": pd.cut(D.x, 3),
    "cut(k, c(1, 2, Inf))": pd.cut(D.k, [1, 2, np.inf]),
    "cut(k, c(2, 3, 4), right=FALSE, include.lowest=T)": pd.cut(D.k, [2, 3, 5], right=False),
    "cut(x, quantile(x), include.lowest=TRUE)": pd.qcut(D.x, 4),
    "lag(y)": D.y.shift(),
    "lag(g, 2)": D.g.shift(2),
    "diff(log(x), 3)": np.log(D.x).diff(3),
    "lag(diff(z), by=g)": D.z.diff().groupby(D.g).shift(),
    "year(d)": D.d.dt.year,
    "C(month(d))": D.d.dt.month.astype("category"),
    "I(weekday(d) + 10 * day(d) + quarter(d))": D.d.dt.day_of_week
    + 1
    + 10 * D.d.dt.day
    + D.d.dt.quarter,
    "I(d >= '2020-03-01')": 1.0 * (D.d >= "2020-03-01"),
}


@pytest.mark.parametrize("term", BY_HAND)
def test_a_term_fits_and_predicts_as_its_column(term, tmp_path):
    made = D.assign(made=BY_HAND[term])
    fit, expected = fp.regress(f"y ~ {term}", D), fp.regress("y ~ made", made)
    assert_allclose(fit.coef, expected.coef, rtol=1e-9)
    fit.save(tmp_path / "model.json")
    found = fp.load(tmp_path / "model.json").predict(D.iloc[:25])
    assert_allclose(found, expected.predict(made.iloc[:25]), rtol=1e-9)
    assert_allclose(fp.regress(fit.formula, D).coef, fit.coef)


def test_intervals_are_named_as_in_r():
    fit = fp.regress("y ~ 0 + cut(k + 2002, 3)", D)
    assert [name[-12:-1] for name in fit.names] == ["(2003,2004]", "(2004,2005]", "(2005,2006]"]


def test_a_natural_spline_is_rs_also_beyond_its_ends():
    table = fp.read_table({"x": [1, 2, 4, 7, 11, 16], "y": [1, 3, 2, 5, 4, np.nan]})
    encoder = model_data("y ~ splines::ns(x, df=3)", table).encoder
    found = encoder.encode(fp.read_table({"x": [-2, 5, 20]})).matrix.dense()
    # predict(splines::ns(x, df=3), c(-2, 5, 20))
    expected = [
        [0.275859449656, -0.731627236044, 0.455767786388],
        [-0.00678010408383, 0.586680441086, -0.361878008453],
        [-0.779416930102, 0.501931858096, 1.27748507201],
    ]
    assert_allclose(found, expected, rtol=1e-9)


def test_a_row_beyond_bs_costs_no_other_row():
    fit = fp.regress("y ~ bs(x, df=4)", D)
    found = fit.predict({"x": [D.x[0], 50]})
    assert_allclose(found, [fit.fitted[0], np.nan])
    assert found.attrs["incomplete"] == 1


def test_the_command_predicts_by_the_cells_and_not_by_their_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit = fp.regress("x ~ factor(k, labels=c(4, 3, 2, 1))", D)
    fit.save("model.json")
    D[["k", "x"]].to_csv("new.csv", index=False)
    assert main(["predict", "model.json", "new.csv", "--output", "out.csv"]) == 0
    assert_allclose(pd.read_csv("out.csv")["fit"], D.groupby("k").x.transform("mean"))


SUBSETS = {
    "x >= 3": D.x >= 3,
    "z > 0 | g == 'a'": (D.z > 0) | (D.g == "a"),
    "!(z > 0) && k != 2": (D.z <= 0) & (D.k != 2),
    "g %in% c('a', 'b') & !is.na(z)": D.g.isin(["a", "b"]) & D.z.notna(),
}


@pytest.mark.parametrize(
    "right",
    [
        "ns(x, knots=4, Boundary.knots=c(2, 8)) + month(d)",
        "factor(g, levels=c('c', 'a')) + ifelse(x > 3, x, 0) + I(k %in% 1:2)",
    ],
)
def test_a_table_in_pieces_gives_the_same_fit(right, tmp_path):
    for start in (0, 20, 40):
        D[start : start + 20].to_csv(tmp_path / f"{start}.csv", index=False)
    found, expected = (fp.regress(f"y ~ {right}", tmp_path, stream=s) for s in (True, False))
    assert_allclose(found.table(), expected.table(), rtol=1e-8)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("subset", SUBSETS)
def test_a_subset_fits_as_its_rows_do(subset, stream, tmp_path):
    D.drop(columns="d").to_csv(tmp_path / "d.csv", index=False)
    formula, rows = "y ~ scale(x) + relevel(g, 'b')", SUBSETS[subset]
    fit = fp.regress(formula, tmp_path / "d.csv", subset=subset, stream=stream)
    expected = fp.regress(formula, D[rows])
    assert_allclose(fit.table(), expected.table(), rtol=1e-8)
    assert f"{(~rows).sum()} rows left out by the subset {subset}." in fit.notes
    assert set(expected.notes) <= set(fit.notes)


def test_rows_outside_the_subset_neither_place_breaks_nor_are_refused():
    formula = "y ~ cut(log(x - 3), 3) + ns(k, 2)"
    found, expected = fp.regress(formula, D, subset="x > 3"), fp.regress(formula, D[D.x > 3])
    assert_allclose(found.coef, expected.coef)


@pytest.mark.parametrize(
    ("right", "options", "cause"),
    [
        ("x", {"subset": "g = 'a'"}, "== for equality"),
        ("x", {"subset": "x > 100"}, "No row meets"),
        ("x", {"subset": "x + 1"}, "neither true nor false"),
        ("x", {"subset": "g %in% c('a', 'typo')"}, "has no 'typo'"),
        ("x", {"subset": "__import__('os')"}, "not allowed"),
        ("lag(x, -1)", {}, "whole number"),
        ("diff(y)", {}, "holds the response"),
        ("I(x * max(x, 3))", {}, "write pmax"),
        ("month(x)", {}, "no column of dates"),
        ("cut(x, c(1, 1, 9))", {}, "all different"),
        ("cut(x, 3, labels=c('a', 'b'))", {}, "3 labels"),
        ("log(cut(x, 3))", {}, "labels, not numbers"),
        ("relevel(g, 'typo')", {}, "reference is none"),
        ("ns(x, knots=20)", {}, "inside the range"),
        *((term, {"stream": True}, "memory") for term in ("lag(x)", "ns(x, 3)", "cut(x, 3)")),
    ],
)
def test_misuse_is_refused(right, options, cause, tmp_path):
    D.to_csv(tmp_path / "d.csv", index=False)
    with pytest.raises(fp.InputError, match=cause):
        fp.regress(f"y ~ {right}", tmp_path / "d.csv", **options)
