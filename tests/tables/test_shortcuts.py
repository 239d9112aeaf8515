"""What is kept from one step or one fit for the next never changes an answer."""

import numpy as np
import pandas as pd
import pytest

import fitproof as fp
from fitproof.tables import read_table
from fitproof.tables.formula.design import model_data


def test_a_formula_used_again_learns_afresh():
    formula, y = "y ~ g + center(x)", [1.0, 3, 2, 5, 9, 4]
    first = fp.regress(formula, {"y": y, "g": list("ababab"), "x": [1, 2, 4, 3, 8, 0]})
    before = first.encoder.to_dict()
    second = fp.regress(formula, {"y": y, "g": list("cdcdcd"), "x": [9, 2, 4, 3, 8, 4]})
    assert first.encoder.to_dict() == before
    assert second.encoder.factors["g"].levels == ["c", "d"]
    assert second.encoder.factors["center(x)"].state == {"center(x)": [5.0, 1.0]}


def test_a_column_changed_after_reading_is_coded_again():
    table = read_table({"y": [1.0, 3, 2, 5, 9, 4], "g": list("ababab")})
    table.frame.loc[0, "g"] = "b"
    assert model_data("y ~ g", table).X.ravel().tolist() == [1, 1, 0, 1, 0, 1]


@pytest.mark.parametrize("dtype", [object, "str", "category"])
@pytest.mark.parametrize("last", ["west", " west "])
def test_a_long_column_of_labels_gives_the_dummies_of_pandas(dtype, last):
    rng = np.random.default_rng(0)
    # Two of the labels are equal, yet different objects.
    labels = np.array(["north", "east", "".join(["ea", "st"]), None, "gone", last], object)
    frame = pd.DataFrame({"g": pd.Series(rng.choice(labels, 5000), dtype=object)})
    frame["y"] = np.where(frame.g == "gone", np.nan, rng.normal(size=5000))
    expected = pd.get_dummies(frame.dropna().g.str.strip(), dtype=float)
    found = model_data(
        "y ~ 0 + g", read_table(frame.assign(g=pd.Series(frame.g.tolist(), dtype=dtype)))
    )
    assert sorted(found.names) == ["g[east]", "g[north]", "g[west]"]
    assert np.array_equal(found.X, expected[[name[2:-1] for name in found.names]])


def test_a_fit_reads_only_the_text_that_it_uses():
    words = {"g": list("abcabcab"), "h": ["yes", "Yes", "no", "no"] * 2}
    data = pd.DataFrame(words, dtype=object).assign(y=[1.0, 3, 2, 5, 9, 4, 4, 7])
    with_g, with_h = fp.regress("y ~ g", data, cluster="g"), fp.regress("y ~ h", data)
    assert (with_g.notes, len(with_h.notes)) == ((), 1)
    for fit in (with_g, with_h):
        pd.testing.assert_frame_equal(fit.training.table.frame, read_table(data).frame)
    assert with_g.predict(data).tolist() == pytest.approx(data.groupby("g").y.transform("mean"))


def test_unused_text_still_shows_a_total():
    x, y = [1.5, 2.25, 4, 3, 8, 2, 6], [3.0, 1, 4.5, 1, 5, 9, 2]
    data = pd.DataFrame({"name": [*"abcdefg", "\ufeffTotal"], "x": [*x, 4], "y": [*y, 3]})
    with pytest.raises(fp.InputError, match="labelled 'Total'"):
        fp.regress("y ~ x", data)


def test_gaps_are_found_in_a_frame_that_lies_row_by_row():
    cells = np.random.default_rng(0).normal(size=(5000, 3))
    cells[[0, 2048, 4999], [0, 1, 2]] = np.nan
    table = read_table(pd.DataFrame(cells, columns=list("yab"), copy=False))
    assert model_data("y ~ .", table).rows.tolist() == [*range(1, 2048), *range(2049, 4999)]


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ a + `b c`",
        "y ~ 0 + `b c` + a",
        "y ~ .",
        "log(y / `b c`) ~ a",
        "I(y > 2) ~ a + `b c`",
        "cbind(y, `b c` - y) ~ a",
        "cbind(y - 1, `b c` - 9) ~ a",
    ],
)
def test_bare_numbers_give_the_model_of_a_table_that_needs_reading(formula):
    frame = pd.DataFrame(
        {"a": [1, 2, 4, 3, 8, 0], "y": [1.0, 3, 2, 5, 9, 4], "b c": np.r_[3:9] ** 2}
    )
    quick, usual = fp.regress(formula, frame), fp.regress(formula, frame.reindex(range(7)))
    assert quick.encoder.to_dict() == usual.encoder.to_dict()
    pd.testing.assert_frame_equal(quick.table(), usual.table(), check_exact=True)
    # The same formula must learn levels where a column has turned into words.
    words = fp.regress(formula, frame.assign(a=list("uvuvvu")))
    assert words.encoder.factors["a"].levels == ["u", "v"]
