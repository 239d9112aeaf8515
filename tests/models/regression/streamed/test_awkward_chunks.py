"""What one chunk cannot tell by itself is still read as the whole table would be."""

import tracemalloc
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fitproof as fp
from fitproof.tables.columns.options import ReadOptions
from fitproof.tables.formula import survey
from fitproof.tables.stream import pieces

N = 600
rng = np.random.default_rng(1)
BASE = pd.DataFrame({"y": rng.normal(size=N), "x": rng.normal(size=N)})
THIRD = np.arange(N) // 200


def by_third(*choices):
    return np.concatenate([rng.choice(np.array(each, object), 200) for each in choices])


def folder_of(frame, root, suffix="csv"):
    (folder := root / "parts").mkdir()
    for k in range(3):
        getattr(frame[k == THIRD], f"to_{suffix}")(folder / f"{k}.{suffix}", index=False)
    return folder


def agree(formula, data, whole, **options):
    ours, theirs = (
        fp.regress(formula, data, stream=True, **options),
        fp.regress(formula, whole, **options),
    )
    pd.testing.assert_frame_equal(ours.table(), theirs.table(), rtol=1e-8, atol=1e-10)
    pd.testing.assert_series_equal(ours.fitted, theirs.fitted, rtol=1e-7)


TEXTS = {
    "codes, then words": ("C(v)", by_third(["01", "02"], ["02", "03"], ["01", "X"])),
    "words, then codes": ("v", by_third(["a", "b"], ["a", "b", "07"], ["07", "08"])),
    "gaps, then numbers": ("v", by_third(["NA"], [1, 2, 5], [1, 2])),
    "numbers, then gaps": ("v", by_third([1.5, 2], [3, "NA"], ["NA"])),
    "blanks, then words": ("v", by_third([None], ["a", "b"], ["c", None])),
    "NA, a word": ("v", by_third(["NA"], ["EU", "NA"], ["NA"])),
    "truths": ("v", by_third([True], [True, False, None], [False])),
    "dates": ("scale(v)", by_third(["2024-01-05"], ["2024-02-01", "1500-03-01"], ["2999-01-01"])),
    "rare": ("poly(v, 2)", np.r_[np.zeros(N - 2), 1, 2]),
}


@pytest.mark.parametrize("case", TEXTS)
def test_a_column_that_looks_different_in_each_file(case, tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 50)
    term, values = TEXTS[case]
    frame = BASE.assign(v=values)
    frame.to_csv(whole := tmp_path / "whole.csv", index=False)
    agree(f"y ~ x + {term}", folder := folder_of(frame, tmp_path), whole)
    assert_allclose(
        fp.regress(f"y ~ {term}", folder, stream=False).coef, fp.regress(f"y ~ {term}", whole).coef
    )


STORED = {
    "ordered": pd.Categorical(by_third(["lo"], ["hi", "lo"], ["mid"]), ["mid", "lo", "hi"], True),
    "categories": pd.Categorical(by_third(["b"], ["a", None], ["c"]), ["z", "c", "a", "b"]),
    "moments": pd.date_range("2020", periods=N, freq="7h", tz="Asia/Shanghai"),
    "days": pd.date_range("2020", periods=N).date,
    "lengths": pd.to_timedelta(rng.random(N), "D"),
    "nullable": pd.array(by_third([1, 2], [None, 4], [None]), "Int64"),
}


@pytest.mark.parametrize("case", STORED)
def test_stored_types(case, tmp_path):
    frame = BASE.assign(v=STORED[case])
    frame.to_parquet(whole := tmp_path / "whole.parquet", row_group_size=200)
    for data in (whole, folder_of(frame, tmp_path, "parquet")):
        agree("y ~ .", data, whole)
    if case != "days":  # Dask turns these into text.
        frame.index = pd.Index([f"r{k // 2:03}" for k in range(N)])
        found = fp.regress("y ~ .", dd.from_pandas(frame, npartitions=3)).fitted
        assert list(found.index) == list(frame.dropna().index)
        assert_allclose(found, fp.regress("y ~ .", frame).fitted, atol=1e-9)


def test_a_named_index_is_the_first_column(tmp_path):
    BASE.assign(t=rng.random(N)).set_index("t").to_parquet(path := tmp_path / "t.parquet")
    agree("y ~ .", path, path)


def test_dask_frames_take_the_reading_options():
    frame = BASE.assign(v=by_third(["1,234"], ["2,500"], ["9,125"]))
    agree("y ~ v", dd.from_pandas(frame, npartitions=3), frame, decimal=",")


def test_a_rare_count_is_not_lost_from_the_sample(monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 20)
    frame = BASE.assign(y=np.isin(np.arange(N), [5, 300, 555]) * 2)
    agree("y ~ x", dd.from_pandas(frame, npartitions=3), frame, family="poisson")


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("unit", [1e-200, 1e-90, 1e90, 1e200])
def test_extreme_units_agree_or_are_refused_alike(unit, family):
    frame = BASE.assign(x=BASE["x"] * unit, y=(BASE["y"] > 0) * 1.0, z=rng.random(N))
    lazy = dd.from_pandas(frame, npartitions=3)
    if 1e-100 < unit < 1e100:
        agree("y ~ x + z", lazy, frame, family=family)
        return
    for data in (frame, lazy):
        with pytest.raises(fp.InputError, match="Rescale"):
            fp.regress("y ~ x + z", data, family)


@pytest.mark.parametrize(
    ("last", "words"),
    [
        ("y,x,z\n1,2,3\n", r"only one of '0.csv' and '3.csv' has 'z'"),
        ("y,x\n1,2024-01-01\n", r"line 2 of '3.csv', which is not a number like the others"),
        ("y,x\n1,2\n1,1e200\n", r"line 3 of '3.csv'. Rescale"),
        ("1,2\n3,4\n", r"In '3.csv': Line 1 looks like a row of data"),
    ],
)
def test_a_file_unlike_the_others_is_named(last, words, tmp_path):
    (folder_of(BASE, tmp_path) / "3.csv").write_text(last)
    with pytest.raises(fp.InputError, match=words):
        fp.regress("y ~ .", tmp_path / "parts")


def test_notes_name_their_files(tmp_path):
    (folder_of(BASE, tmp_path) / "3.csv").write_text("x,y\n1,2\nNA,3\n")
    assert (
        "'3.csv': In column 'x', read as missing: 'NA' in line 3."
        in fp.regress("y ~ x", tmp_path / "parts").notes
    )


def test_progress_counts_rows_as_they_go_by(tmp_path):
    for data in (folder_of(BASE, tmp_path), dd.from_pandas(BASE, npartitions=3)):
        chunks, seen = pieces.pieces_of(data, ReadOptions()).chunks, []
        chunks.tally.watcher = lambda tally, seen=seen: seen.append((tally.passes, tally.rows))
        assert chunks.sum(len) == N
        assert seen == [(1, 0), (1, 200), (1, 400), (1, 600)]


@pytest.mark.parametrize("stream", [True, False])
def test_a_report_spares_its_source_and_no_namesake(stream, tmp_path):
    BASE.to_csv(source := tmp_path / "data.md", index=False)
    (tmp_path / "out").mkdir()
    (namesake := tmp_path / "out" / "data.md").write_text("old")
    for fit in (fp.regress("y ~ x", source, stream=stream), fp.pca(source, stream=stream)):
        with pytest.raises(fp.InputError, match="overwrite"):
            fit.report(tmp_path / "out" / ".." / "data.md")
    fit.report(namesake)
    assert "Principal" in namesake.read_text("utf-8")


def test_a_column_that_the_formula_takes_away(tmp_path):
    frame = BASE.assign(id=[f"n{k}" for k in range(N)], z=rng.random(N))
    agree("y ~ . - id + x:z", folder_of(frame, tmp_path), frame)


def test_many_levels_do_not_swell_a_chunk(tmp_path):
    rows = 200_000
    frame = pd.DataFrame({"y": rng.normal(size=rows), "g": rng.integers(100, size=rows)})
    frame.to_parquet(path := tmp_path / "t.parquet")
    tracemalloc.start()
    fit = fp.regress("y ~ 0 + C(g)", path, stream=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * rows * 100  # Less than one copy of the model matrix.
    assert_allclose(fit.fitted, frame.groupby("g")["y"].transform("mean"), atol=1e-12)


@pytest.mark.parametrize("later", [["5", "7"], ["5‰", "7‰"]])
def test_a_percent_sign_in_only_some_chunks_is_refused(tmp_path, later):
    folder = folder_of(BASE.assign(v=by_third(["5%", "7%"], ["0"], later)), tmp_path)
    for read in (partial(fp.regress, "y ~ v"), partial(fp.regress, "y ~ v", stream=False), fp.pca):
        with pytest.raises(fp.InputError, match=r"has '\d[%‰]?' in line .* one unit throughout"):
            read(folder)
