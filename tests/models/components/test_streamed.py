"""Streamed PCA agrees with PCA in memory."""

from dataclasses import replace

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fitproof as fp
from fitproof.models.components import streamed
from fitproof.tables.stream import parts

N = 900
rng = np.random.default_rng(2)
X = rng.normal(size=(N, 4)) @ rng.normal(size=(4, 4)) * [1, 1e-3, 1e3, 1] + [0, 0, 0, 1.7e9]
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(same=0.1, word="w", none=np.nan)
FRAME.loc[:350, "b"] = np.nan


@pytest.mark.parametrize(
    "options", [{}, {"scale": True, "components": 0.9}, {"columns": ["c", "a"]}]
)
@pytest.mark.parametrize("source", ["csv", "parquet", "dask"])
def test_tables_agree(source, options, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PIECE_BYTES", 15_000)
    FRAME.to_csv(tmp_path / "csv", index_label="id")
    FRAME.to_parquet(tmp_path / "parquet", row_group_size=301)
    data = dd.from_pandas(FRAME, npartitions=3) if source == "dask" else tmp_path / source
    ours, theirs = (fp.pca(data, stream=stream, **options) for stream in (True, False))
    assert (ours.solution.status, ours.n) == ("optimal", theirs.n)
    assert_allclose(ours.explained_variance, theirs.explained_variance, rtol=1e-8)
    pd.testing.assert_frame_equal(ours.components, theirs.components, atol=1e-8)
    pd.testing.assert_frame_equal(ours.scores, theirs.scores, atol=1e-8)
    assert [n for n in theirs.rows.notes if "eft out" in n and n not in ours.rows.notes] == []


def test_a_first_column_that_stops_counting_is_a_measurement(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PIECE_BYTES", 5000)
    frame = pd.DataFrame({"t": np.r_[: N - 1, 5], "a": X[:, 0]})
    frame.to_csv(tmp_path / "t.csv", index=False)
    assert list(fp.pca(tmp_path / "t.csv", stream=True).components) == ["t", "a"]


@pytest.mark.parametrize("values", [X, X[:3], np.c_[X, X[:, 2]], (X[:, :3] * 9).astype(np.int32)])
def test_arrays_agree(values):
    ours = fp.pca(da.from_array(values, ((0, 1, len(values) - 1), 2)))
    theirs = fp.pca(values)
    assert (ours.solution.status, ours.passes) == ("optimal", 2)
    assert_allclose(ours.explained_variance, theirs.explained_variance, rtol=1e-8)
    assert_allclose(ours.scores, theirs.scores, atol=1e-7)
    assert_allclose(ours.transform(values), ours.scores, atol=1e-8)


def test_the_certificate_reads_the_rows(monkeypatch):
    right = streamed.from_root

    def wrong(*arguments):
        found = right(*arguments)
        return replace(found, variances=found.variances * [1, 1, 1, 1.001])

    monkeypatch.setattr(streamed, "from_root", wrong)
    with pytest.warns(fp.StoppedWarning):
        assert fp.pca(da.from_array(X, 300)).solution.status == "stopped"


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (X[:1], "at least 2"),
        (X[:, 0], "rows and columns"),
        (0 * X, "constant"),
        (X * 1e-200, "Rescale"),
        (np.r_[X, [[np.nan] * 4]], "row 900"),
    ],
)
def test_refusals(values, words):
    with pytest.raises(fp.InputError, match=words):
        fp.pca(da.from_array(values, 300))
