"""A file's numbers that name things are told apart as they were typed, as a frame's text is."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fitproof as fp
from fitproof.tables.stream import parts

N, CODES = 400, ["1", "2", "01", "001"]


@pytest.fixture
def frame():
    """The padded codes come late, past the rows that are sampled and the first pieces."""
    rng = np.random.default_rng(0)
    g = np.append(np.resize(CODES[:2], N - 80), np.resize(CODES, 80))
    return pd.DataFrame({"g": g, "x": rng.normal(size=N), "y": rng.exponential(size=N), "e": 1})


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("gap", [None, "", "NA"])
def test_padded_codes_stay_apart(frame, stream, gap, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PIECE_BYTES", 3000)
    if gap is not None:
        frame.loc[N - 1, "g"] = None
    frame.to_csv(path := tmp_path / "t.csv", index=False, na_rep=gap or "")
    means = frame.groupby("g").y.mean().rename("C(g)[{}]".format)
    coef = fp.regress("y ~ 0 + C(g)", path, stream=stream).coef
    assert list(coef.index) == list(means.index)
    assert_allclose(coef, means)
    found = fp.regress("y ~ x", path, cluster="g", stream=stream)
    assert_allclose(found.std_error, fp.regress("y ~ x", frame, cluster="g").std_error)


def test_padded_classes_of_a_response_stay_apart(frame, tmp_path):
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    found, whole = (fp.regress("g ~ x", data, "multinomial") for data in (path, frame))
    assert found.family.levels == whole.family.levels == ("001", "01", "1", "2")
    assert_allclose(found.coef, whole.coef)
    ranked = fp.families.Ordinal(levels=CODES)
    assert_allclose(*(fp.regress("g ~ x", data, ranked).coef for data in (path, frame)))


@pytest.mark.parametrize("stream", [False, True])
def test_a_padded_third_class_is_not_merged_into_two(frame, stream, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PIECE_BYTES", 3000)
    frame.replace({"2": "0", "001": "1"}).to_csv(path := tmp_path / "t.csv", index=False)
    with pytest.raises(fp.InputError, match="two classes, but 'g' has 3"):
        fp.regress("g ~ x", path, "binomial", stream=stream)


def test_padded_strata_stay_apart_in_a_sheet(frame, tmp_path):
    frame.to_excel(tmp_path / "t.xlsx", index=False, engine="xlsxwriter")
    coded = frame.assign(g=frame.g.factorize()[0])
    family = fp.families.Cox("e", "g")
    assert_allclose(*(fp.regress("y ~ x", d, family).coef for d in (tmp_path / "t.xlsx", coded)))


def test_a_column_that_was_changed_is_taken_as_it_is(frame, tmp_path):
    frame.to_csv(tmp_path / "t.csv", index=False)
    table = fp.read_table(tmp_path / "t.csv")
    table.frame["g"] = np.arange(N) % 3
    assert len(fp.regress("y ~ C(g)", table).coef) == 3


def test_new_rows_in_a_file_are_matched_as_typed(tmp_path):
    levels = ["3.1", "3.10", "3.2"]
    fit = fp.regress("y ~ C(g)", {"g": levels * 2, "y": [0, 1, 3, 2, 3, 5]})
    (path := tmp_path / "t.csv").write_text("g,z\n3.10,1\n3.2,1\n")
    assert_allclose(fit.predict(path), [2, 4])
    path.write_text("g,z\n3.10,1\n3.10,1\nNA,1\n")
    assert_allclose(fit.predict(path), [2, 2, np.nan])
    path.write_text("g,z\n3.1,1\n3.2,1\n")
    assert_allclose(fit.predict(path), [1, 4])
    other = fp.regress("y ~ C(g)", {"g": ["3.9", "3.10"] * 2, "y": [0, 1, 2, 3]})
    with pytest.raises(fp.InputError, match=r"'3\.1' in row 0.*not seen"):
        other.predict(path)


def test_zeros_that_only_pad_a_dose_make_no_difference(tmp_path):
    fit = fp.regress("y ~ C(g)", {"g": [0.5, 1.25, 2] * 2, "y": [0, 1, 3, 2, 3, 5]})
    (path := tmp_path / "t.csv").write_text("g;z\n0,50;1\n1,25;1\n2,00;1\n")
    assert_allclose(fit.predict(path), [1, 2, 4])


def test_padded_codes_stay_apart_in_a_folder_read_whole(frame, tmp_path):
    for k in range(2):
        frame[k * N // 2 : (k + 1) * N // 2].to_csv(tmp_path / f"{k}.csv", index=False)
    coef = fp.regress("y ~ 0 + C(g)", tmp_path, stream=False).coef
    assert_allclose(coef, frame.groupby("g").y.mean())
