"""Streamed, Dask and in-memory fits agree, with uneven and empty chunks."""

from itertools import pairwise
from types import SimpleNamespace

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import fitproof as fp
from fitproof.tables.formula import survey
from fitproof.tables.stream import parts, pieces

N, CUTS = 3000, [0, 0, 7, 900, 900, 2500, 2960, 3000]
rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "a": rng.normal(size=N),
        "b": np.sort(rng.uniform(1, 9, N)),
        "stamp": 1.7e12 + 1e3 * np.arange(N),
    }
)
DATA["g"] = [*rng.choice(["north", "Na", "10"], N - 30, p=[0.5, 0.4, 0.1]), *["east"] * 30]
DATA["total"], DATA["k"] = DATA["a"] + DATA["b"], rng.integers(0, 60, N)
eta = 0.5 * DATA["a"] - 0.1 * DATA["b"] + 0.4 * (DATA["g"] == "north")
DATA["y"], DATA["count"] = eta + rng.normal(size=N) * DATA["b"] / 5, rng.poisson(np.exp(eta + 1))
DATA["sick"] = np.where(rng.random(N) < 1 / (1 + np.exp(-eta)), "yes", "no")
DATA["w"], DATA["years"] = rng.uniform(0.5, 2, N) * (rng.random(N) < 0.95), rng.uniform(1, 3, N)
DATA.loc[[3, 1000, 2999], "a"] = np.nan
CHUNKS = [DATA.iloc[first:last] for first, last in pairwise(CUTS)]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(parts, "PIECE_BYTES", 120_000)
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 300)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    DATA.to_csv(root / "one.csv", index=False)
    with pq.ParquetWriter(root / "one.parquet", pa.Schema.from_pandas(DATA)) as writer:
        for chunk in CHUNKS:
            writer.write_table(pa.Table.from_pandas(chunk, writer.schema))
    (root / "folder").mkdir()
    for k, chunk in enumerate(CHUNKS):
        path = root / "folder" / f"{k}"
        chunk.to_parquet(f"{path}.parquet") if k % 2 else chunk.to_csv(f"{path}.csv", index=False)
    frame = dd.concat([dd.from_pandas(chunk, npartitions=1) for chunk in CHUNKS])
    return {
        "csv": root / "one.csv",
        "parquet": root / "one.parquet",
        "folder": root / "folder",
        "dask": frame,
    }


def same(streamed, whole):
    assert streamed.solution.status == "optimal"
    # In pieces, adjusted p-values would load the table, and so wait until they are asked for.
    expected = whole.table().drop(columns="adjusted_p_value", errors="ignore")
    pd.testing.assert_frame_equal(streamed.table(), expected, rtol=1e-8, atol=1e-10)
    assert streamed.aliased == whole.aliased
    for name in whole.statistics.keys() - {"auc"}:
        assert streamed.statistics[name] == pytest.approx(
            whole.statistics[name], rel=1e-8, abs=1e-10
        ), name
    assert_allclose(streamed.predict(DATA), whole.predict(DATA), rtol=1e-7, atol=1e-8)


MODELS = {
    "plain": ("y ~ a + b + stamp", {}),
    "factor": ("y ~ a*g + b + total", {"weights": "w"}),
    "transforms": (
        "y ~ poly(b, 3) + scale(a):g + scale(log(center(b) + 9)) + offset(a)",
        {"cov": "HC3"},
    ),
    "spline": ("y ~ 0 + bs(b, knots=[3, 5]) + C(k > 30)", {"cov": "HC1"}),
    "clusters": ("y ~ a + g", {"cluster": "k"}),
    "logistic": ("sick ~ a + g + stamp", {"family": "binomial", "weights": "w"}),
    "logistic offset": ("sick ~ a + offset(b/9)", {"family": "binomial", "cov": "HC2"}),
    "poisson": ("count ~ a + b + g", {"family": fp.families.Poisson("years"), "cluster": "k"}),
    "poisson plain": ("count ~ 0 + a + b", {"family": "poisson"}),
    "lasso": ("y ~ a + b + g + stamp", {"penalty": "lasso", "alpha": 0.03, "weights": "w"}),
    "ridge": ("count ~ a + b + total", {"family": "poisson", "penalty": "ridge", "alpha": 0.3}),
    "elastic": (
        "sick ~ a + b + g + k",
        {"family": "binomial", "penalty": "elastic_net", "alpha": 0.02},
    ),
    "groups": ("y ~ a + b + g + k", {"penalty": "group_lasso", "alpha": 0.03}),
}


@pytest.mark.parametrize("source", ["csv", "parquet", "folder", "dask"])
@pytest.mark.parametrize("model", MODELS)
def test_fits_agree(model, source, sources):
    formula, options = MODELS[model]
    same(
        fp.regress(formula, sources[source], stream=True, **options),
        fp.regress(formula, DATA, **options),
    )


def test_passes_are_few_and_rows_come_on_demand(sources, tmp_path):
    passes = [
        fp.regress(MODELS[m][0], sources["csv"], stream=True, **MODELS[m][1]).passes
        for m in ("plain", "factor", "logistic")
    ]
    assert passes[:2] == [1, 3]  # One finds the kinds of the text columns, and one their levels.
    assert passes[2] <= 9
    fit, whole = (
        fp.regress("y ~ a + g", sources["csv"], stream=stream) for stream in (True, False)
    )
    pd.testing.assert_series_equal(fit.residuals, whole.residuals)
    pd.testing.assert_series_equal(fit.diagnostics().leverage, whole.diagnostics().leverage)
    fit.save(tmp_path / "m.json")
    assert fp.load(tmp_path / "m.json").summary() == fit.summary()
    fit.report(tmp_path / "r.md")
    assert "3 passes" in (tmp_path / "r.md").read_text("utf-8")


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("sick", "binomial")])
def test_cross_validation_follows_the_curve_in_memory(response, family, sources):
    options = {"family": family, "penalty": "lasso"}
    fit, whole = (
        fp.regress(f"{response} ~ a + b + g + k + years", data, **options)
        for data in (sources["dask"], DATA)
    )
    ours, theirs = fit.cross_validation, whole.cross_validation
    assert_allclose(ours.strengths, theirs.strengths, rtol=1e-8)
    assert_allclose(ours.error, theirs.error, rtol=0.01)
    assert_allclose(ours.path.intercept, theirs.path.intercept, atol=0.05)
    same(fit, fp.regress(fit.formula, DATA, alpha=fit.alpha, **options))


def test_large_files_stream_by_themselves_and_others_load_if_there_is_room(sources, monkeypatch):
    assert not hasattr(fp.regress("y ~ a", sources["parquet"]), "passes")
    monkeypatch.setattr(pieces, "LARGE_BYTES", 1000)
    assert fp.regress("y ~ a", sources["parquet"]).passes == 1
    for data in sources.values():
        assert_allclose(
            fp.regress("y ~ a", data, "lad").coef, fp.regress("y ~ a", DATA, "lad").coef
        )
    with pytest.raises(fp.InputError, match=r"quantiles.*cannot stream.*GB"):
        fp.regress("y ~ bs(b, df=4)", sources["csv"], stream=True)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=10_000))
    for data in sources.values():
        with pytest.raises(fp.InputError, match=r"lad fit cannot stream.*would need about"):
            fp.regress("y ~ a", data, "lad")


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("1..5", r"'1\.\.5' in line 2802 of 'bad\.csv'"),
        ("inf", "line 2802 of"),
        ("1,2", r"bad\.csv.*[Ll]ine 2802"),
        ("-1", r"log\(b\).*line 2802 of"),
    ],
)
@pytest.mark.parametrize("formula", ["y ~ log(b)", "y ~ log(b) + g"])
def test_a_bad_row_is_named_with_its_file(formula, cell, words, tmp_path):
    rows = DATA.assign(b=DATA["b"].astype(object).where(DATA.index != 2800, "HERE"))
    (tmp_path / "bad.csv").write_text(rows.to_csv(index=False).replace("HERE", cell))
    with pytest.raises(fp.InputError, match=words):
        fp.regress(formula, tmp_path / "bad.csv", stream=True)


def test_a_file_as_people_save_it(tmp_path):
    rows = DATA[["b", "g", "y"]].replace({"g": {"north": "北\n方"}})
    text = (
        "表 1\n\n" + rows.to_csv(index=False, sep=";", decimal=",") + "Total;;1\nNote: made up;;\n"
    )
    (tmp_path / "t.csv").write_bytes(text.replace("\n", "\r\n").encode("gb18030"))
    assert_allclose(
        fp.regress("y ~ .", tmp_path / "t.csv", stream=True).coef, fp.regress("y ~ .", rows).coef
    )
    totals = DATA[["b", "k", "w", "years", "y", "count"]]
    pd.concat([totals, totals.sum().to_frame().T]).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(fp.InputError, match="totals"):
        fp.regress("y ~ .", tmp_path / "t.csv", stream=True)


def test_separation_is_refused_by_name():
    data = dd.from_pandas(
        DATA.assign(sick=DATA["sick"].where(DATA["g"] != "east", "yes")), npartitions=3
    )
    with pytest.raises(fp.UnboundedError, match=r"along g\[T\.east\], so"):
        fp.regress("sick ~ b + g", data, "binomial")
    assert (
        fp.regress("sick ~ b + g", data, "binomial", penalty="ridge", alpha=1e-6).solution.status
        == "optimal"
    )


X = DATA[["b", "k", "stamp", "years"]].to_numpy()
TERMS = {
    "none": (0 * fp.L1(), []),
    "lasso": (30 * fp.L1([1, 1, 0, 1]), []),
    "bounds": (2 * fp.SquaredL2(), [fp.NonNegative()]),
    "ball": (0 * fp.L1(), [fp.L2() <= 0.05]),
}


@pytest.mark.parametrize("terms", TERMS)
@pytest.mark.parametrize(
    ("loss", "y"),
    [
        (fp.SquaredError, DATA["y"]),
        (fp.Logistic, DATA["sick"] == "yes"),
        (fp.Poisson, DATA["count"]),
    ],
)
def test_dask_arrays_in_the_terms(loss, y, terms):
    (penalty, held), sizes, y = TERMS[terms], tuple(np.diff(CUTS)), y.to_numpy()
    extras = {"weights": DATA["w"].to_numpy(), "offset": DATA["b"].to_numpy() / 20}
    whole = fp.minimize(0.5 * loss(X, y, **extras) + penalty, held, True)
    found = fp.minimize(
        0.5 * loss(da.from_array(X, (sizes, 2)), da.from_array(y, 500), **extras) + penalty,
        held,
        True,
    )
    assert (found.status, found.objective) == ("optimal", pytest.approx(whole.objective, rel=1e-8))
    assert found.certificate.lower_bound <= whole.objective + 1e-10 * abs(whole.objective)
    assert_allclose(
        found.x * X.std(axis=0), whole.x * X.std(axis=0), atol=1e-5 if terms == "ball" else 1e-8
    )


def test_what_dask_arrays_cannot_do_says_so():
    lazy, y = da.from_array(X, (1000, 4)), DATA["count"].to_numpy()
    for call, words in [
        (lambda: fp.AbsoluteError(lazy, y), "cannot stream.*GB"),
        (lambda: fp.path(fp.Poisson(lazy, y), fp.L1()), "minimize alone"),
        (lambda: fp.Problem(fp.Poisson(lazy, y)).certify(np.zeros(4)), "minimize alone"),
        (lambda: fp.cross_validate(fp.SquaredError(lazy, y), fp.L1()), "held out"),
        (lambda: fp.SquaredError(lazy, DATA["a"].to_numpy()), "NaN at row 3"),
    ]:
        with pytest.raises(fp.InputError, match=words):
            call()


def test_codes_in_a_csv_file_meet_the_numbers_of_a_parquet_file(tmp_path):
    random = np.random.default_rng(3)
    table = pd.DataFrame({"y": random.normal(size=80), "g": ["01", "1", "2", "3"] * 20})
    table.loc[40:, "g"] = ["1", "2"] * 20
    table[:40].to_csv(tmp_path / "a.csv", index=False)
    table[40:].astype({"g": int}).to_parquet(tmp_path / "b.parquet")
    streamed = fp.regress("y ~ 0 + C(g)", tmp_path)
    assert_allclose(np.sort(streamed.coef), np.sort(table.groupby("g").y.mean()))
