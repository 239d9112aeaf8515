"""A file as people save it gives the clean table, or a message that names the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fitproof as fp
from fitproof.errors import InputError
from fitproof.tables import model_data, read_table

CLEAN = pd.DataFrame(
    {
        "ward": ["east", "None", "west", "north", "east", "west", "None", "east"],
        "dose": [1.25, 3.5, 0.75, 8.25, 4.5, 6.75, 2.25, 9.5],
        "age": [31, 45, 52, 28, 67, 39, 58, 44],
        "y": [5.13, 7.41, 4.22, 11.37, 8.05, 9.96, 6.58, 12.84],
    }
)
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")
LINES = TEXT.splitlines()


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return write_and_read


SAME_TABLE = {
    "clean": TEXT,
    "bom": TEXT.encode("utf-8-sig"),
    "utf-16 with tabs": TEXT.replace(",", "\t").encode("utf-16"),
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "decimal commas": TEXT.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "padding": TEXT.replace(",", " , ").replace("\n", " \n"),
    "trailing separators": TEXT.replace("\n", ",,\n"),
    "title": "Trial results, 2024\n\n" + TEXT,
    "details above": "Exported,2024-05-01,by the ward\n" + TEXT,
    "padded title": "Trial results,,,\n,,,\n" + TEXT,
    "empty rows": "\n".join([*LINES[:3], "", ",,,", "  ", *LINES[3:]]),
    "footnote": TEXT + "\nTaken from the ward's records\n",
    "footnote without a gap": TEXT + "Source: records,,,\n",
    "total": TEXT + "Total,36.75,364,65.56\n",
    "mean and total": TEXT + "合计,36.75,364,65.56\nAverage,4.59,45.5,8.2\n",
    "rule under the header": "\n".join([LINES[0], "-,-,-,-", *LINES[1:]]),
    "index": CLEAN.to_csv(),
}


@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_resaved_file_gives_the_clean_table(read, content):
    assert read(content).frame.to_dict("list") == CLEAN.to_dict("list")


REFUSED = {
    "": "empty",
    "a,b\n": "no rows",
    "1,2\n3,4\n": "not a header",
    TEXT + "east,1.5,9.1\n": "Line 10 has 3 of the header's 4",
    TEXT + "east,1,5,40,9.1\n": "Line 10 .* no header",
    TEXT + 'east,"1.5,40,9.1\n': "quote",
    TEXT + ",36.75,364,65.56\n": "Line 10 holds the totals",
    TEXT + "Total,1,2,3\n": "Line 10 is labelled 'Total'",
    "\n".join([*LINES[:5], ",13.75,156,28.13", *LINES[5:]]): "Line 6 holds the totals",
    "a;b\n1.234;2\n5.678;3\n": "'1.234' may set off decimals or thousands",
    TEXT.replace("west", '"'): "stray quote in line 4",
    "PK\x03\x04": "as a workbook",
    "a,b\n1,\0\0\0\n": "not text",
}


@pytest.mark.parametrize(("content", "message"), REFUSED.items(), ids=REFUSED.values())
def test_doubtful_file_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_options_settle_what_the_file_leaves_open(read):
    assert read("a;b\n1,234;2\n", decimal=",").frame["a"].tolist() == [1.234]
    assert list(read("доза,y\n1,2\n".encode("cp1251"), encoding="cp1251").frame) == ["доза", "y"]
    with pytest.raises(InputError, match="encoding"):
        read(TEXT, encoding="no-such-codec")


def test_chinese_headers_in_gbk(read):
    content = TEXT.replace("ward,dose,age,y", "病区,剂量(mg),年龄,血糖").encode("gbk")
    assert list(read(content).frame) == ["病区", "剂量(mg)", "年龄", "血糖"]


@pytest.mark.parametrize("name", ["Zoë Lânî-Biçsîrî", "São Paulo", "东区", "Москва"])
def test_utf8_is_never_taken_for_another_encoding(read, name):
    assert read(TEXT.replace("east", name)).frame["ward"][0] == name


def test_invisible_differences_make_no_new_level(read):
    table = read("g,y\nSão Paulo,1\nSão\xa0Paulo,2\nSa\u0303o  Paulo ,4\n")
    assert set(table.frame["g"]) == {"São Paulo"}


def test_mistyped_cell_in_a_dropped_row_makes_no_categories(read):
    with pytest.raises(InputError, match="'x' has '2o'"):
        model_data("y ~ x", read("x,y\n1,4\n2o,\n2,5\n3,9\n"))


def test_notes_list_skipped_lines_and_missing_marks(read):
    table = read("Title\nx,y\n1,2.5\n—,3\nNA,4\n,5\n7,6\n9,1\n3,2\nMean,3.4\n")
    np.testing.assert_array_equal(table.frame["x"], [1, np.nan, np.nan, np.nan, 7, 9, 3])
    assert table.notes == (
        "Skipped line 1: above the header.",
        "Skipped line 10: a summary of other rows.",
        "In column 'x', read as missing: '—' in line 4, 'NA' in line 5, a blank in line 6.",
    )


def test_rows_that_only_look_like_margins_are_kept(read):
    assert len(read(TEXT + "Average,2.5,30,6.1\n").frame) == 9
    assert len(read("x\n1\n\n3\n").frame) == 3
    assert len(read("ward,y\neast,\nwest,\n").frame) == 2
    assert len(read("x,z\n-1,-1\n1,-1\n-1,1\n1,1\n0,0\n0,0\n").frame) == 6


@pytest.mark.parametrize("cell", ["4..5", "4.5 mg", "<0.1", '"4,5"', "45%", '"1,23.5"'])
def test_mistyped_cell_is_refused_only_when_used(read, cell):
    table = read(TEXT.replace(",4.5,", f",{cell},"))
    assert model_data("y ~ age", table).X.shape == (8, 1)
    for formula in ("y ~ dose", "y ~ log(dose)", "dose ~ age", "y ~ ."):
        with pytest.raises(InputError, match=f"'dose' has '{cell.strip(chr(34))}' .*line 6"):
            model_data(formula, table)


@pytest.mark.parametrize(("mark", "gap"), [(".", ""), (",", ""), (".", "NA"), (",", "NA")])
def test_numbers_are_correctly_rounded(read, mark, gap):
    rng = np.random.default_rng(0)
    values = rng.normal(size=500) * 10.0 ** rng.integers(-30, 30, size=500)
    rows = "".join(f"{value!r};1\n".replace(".", mark) for value in values.tolist())
    np.testing.assert_array_equal(read(f"x;y\n{gap};1\n{rows}").frame["x"][1:], values)


def test_late_mark_in_a_long_file(read):
    table = read("x;y\n" + "1,5;2\n" * 300_000 + "NA;3\n")
    assert table.frame["x"].sum() == 450_000


def test_long_row_at_the_start_of_one_of_pandas_pieces(read):
    with pytest.raises(InputError, match="line 262146"):
        read("x,y\n" + "1,2\n" * 2**18 + "3,4,5\n1,2\n")


def test_frames_and_dicts_agree_and_stay_unchanged():
    columns = {"y": [1.0, 2, 4, 3], "x": ["1.5", "—", " 2", "7"], "g": ["b", "a", None, "a "]}
    columns["flag"] = [True, None, False, True]
    frame = pd.DataFrame(columns)
    for data in (columns, frame, frame.convert_dtypes(), pl.DataFrame(columns)):
        table = read_table(data)
        assert read_table(table) is table
        assert model_data("y ~ .", table).X.tolist() == [[1.5, 1, 1], [7, 0, 1]]
    pd.testing.assert_frame_equal(frame, pd.DataFrame(columns))


def test_polars_enum_keeps_its_order():
    sizes = pl.Series(["high", "low", "mid"], dtype=pl.Enum(["low", "mid", "high"]))
    table = read_table(pl.DataFrame({"y": [1, 2, 3], "size": sizes}))
    assert model_data("y ~ size", table).names == ("size[T.mid]", "size[T.high]")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"a": [1, 2], "b": [1]}, "differ in length"),
        ({"a": object()}, "flat sequence"),
        (np.ones((2, 2)), "not ndarray"),
        ("no-such-file.csv", "Cannot read"),
    ],
)
def test_other_data_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        read_table(data)


@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize("groups", [2, 3, 20])
def test_a_total_over_subtotals_is_refused_though_none_has_a_label(groups, is_first, tmp_path):
    random, size = np.random.default_rng(groups), 6
    rows = pd.DataFrame(random.uniform(10, 100, (groups * size, 3)).round(1), columns=[*"xzy"])
    parts = [rows[start : start + size] for start in range(0, len(rows), size)]
    body = [each for part in parts for each in (part, part.sum().round(1).to_frame().T)]
    total = rows.sum().round(1).to_frame().T
    table = pd.concat([total, *body] if is_first else [*body, total], ignore_index=True)
    table.to_csv(tmp_path / "table.csv", index=False)
    for data in (table, tmp_path / "table.csv"):
        with pytest.raises(fp.InputError, match="holds the totals"):
            fp.regress("y ~ x + z", data)
