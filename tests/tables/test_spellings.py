"""Files as people save them give the clean file's result, or a message that names the cause."""

import datetime
import io
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from oracle import DATA, EXAMPLES

import fitproof as fp
from fitproof.cli import main
from fitproof.tables.read import files

CLEAN = pd.read_csv(EXAMPLES / "glucose.csv")
COEF = np.linalg.lstsq(np.c_[np.ones(27), CLEAN.iloc[:, :-1]], CLEAN["glucose"])[0]


@pytest.fixture
def saved(tmp_path):
    def write(text, name="t.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def numbers(saved, cells, separator=",", **options):
    rows = [f'"{cell}"{separator}{k}' for k, cell in enumerate(cells)]
    table = fp.read_table(saved("\n".join([f"x{separator}y", *rows])), **options)
    return fp.regress("y ~ 0 + x", table).training.estimate.sample.X[:, 0].tolist()


def workbook(path, **sheets):
    with xlsxwriter.Workbook(
        path, {"default_date_format": "dd/mm/yy", "strings_to_formulas": False}
    ) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for k, row in enumerate(rows):
                sheet.write_row(k, 0, row)
    return path


ROWS = [list(CLEAN.columns), *CLEAN.to_numpy().tolist()]


def ods(path):
    def cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string" office:string-value="{value}"/>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    rows = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in ROWS)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml",
            "<office:spreadsheet><table:table "
            f'table:name="s">{rows}</table:table></office:spreadsheet>',
        )


WRITERS = {
    "xlsx": lambda path: workbook(path, notes=[["Fasting values"]], data=[["Table 1"], [], *ROWS]),
    "xls": lambda path: path.write_bytes((DATA / "sheets" / "glucose.xls").read_bytes()),
    "ods": ods,
    "parquet": CLEAN.to_parquet,
    "spaces": lambda path: CLEAN.to_csv(path, sep=" ", index=False),
    "aligned": lambda path: path.write_text(CLEAN.to_string(index=False)),
    "aligned commas": lambda path: path.write_text(CLEAN.to_string(index=False, decimal=",")),
    "spaced headers": lambda path: path.write_text(
        CLEAN.rename(columns={"insulin": "blood insulin"}).to_string(index=False, col_space=16)
    ),
    "units row": lambda path: path.write_text(
        CLEAN.to_csv(index=False).replace("\n", "\nmmol/L,mmol/L,μU/mL,%,\n", 1), "utf-8"
    ),
    "joined": lambda path: path.write_text(
        CLEAN[:9].to_csv(index=False) + CLEAN[9:].to_csv(index=False)
    ),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_every_kind_of_file_gives_the_clean_result_whatever_its_name(kind, tmp_path):
    WRITERS[kind](tmp_path / "table.dat")
    np.testing.assert_allclose(
        fp.regress("glucose ~ .", tmp_path / "table.dat").coef, COEF, rtol=1e-9
    )


def test_standard_input_is_read_once_and_written_out_again(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO((EXAMPLES / "glucose.csv").read_bytes()))
    )
    assert main(["pca", "-", "--output", str(tmp_path / "out.csv")]) == 0
    assert pd.read_csv(tmp_path / "out.csv")["glucose"].equals(CLEAN["glucose"])


def test_the_ward_table():
    fit = fp.regress("血糖 ~ . - 序号", DATA / "sheets" / "ward-table.xlsx")
    assert (fit.n, fit.coef.iloc[0]) == (25, pytest.approx(5.694519581497727))
    for words in ("'—' in line", "a blank in line", "a summary of other rows", "a footnote"):
        assert words in " ".join(fit.notes)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "999", "12,345,678"], [1234.5, 999, 12345678]),
        (["30.175,85", "1.234,5", "2"], [30175.85, 1234.5, 2]),
        (["1.234,5", "999", "2.000"], [1234.5, 999, 2000]),
        (["1 234", "1\u202f000\u202f000", "5"], [1234, 1e6, 5]),
        (["1'234.50", "12,34,567", "2"], [1234.5, 1234567, 2]),
        (["12.3%", "0", "−4 %", "５％"], [0.123, 0, -0.04, 0.05]),
        (["12,3%", "7%", "1%"], [0.123, 0.07, 0.01]),
        (["$1,200.00", "($35.10)", "-$2.00", "4.00"], [1200, -35.1, -2, 4]),
        (["¥12", "15-", "+3"], [12, -15, 3]),
        (["1,5E-3", "2", "3"], [0.0015, 2, 3]),
    ],
)
def test_numbers_as_people_write_them(saved, cells, values):
    assert numbers(saved, cells) == values


@pytest.mark.parametrize("cells", [["1,234", "2,500", "17"], ["3.79", "1,234", "6.02"]])
def test_a_mark_that_may_be_either_needs_the_option(saved, cells):
    with pytest.raises(fp.InputError, match=r"'1,234'.*line \d.*--decimal"):
        numbers(saved, cells)
    assert 1234 in numbers(saved, cells, decimal=".")


def test_a_header_in_percent_keeps_its_unit(saved):
    frame = fp.read_table(saved("rate (%),share\n8.2%,8.2%\n7,7%\n")).frame
    assert frame.to_numpy().tolist() == [[8.2, 0.082], [7, 0.07]]


def test_margins_are_found_in_any_column(saved):
    table = fp.read_table(
        saved(
            "x,y,id\n,%,\n"
            + "".join(f"{k},{k * k},{k}\n" for k in range(1, 8))
            + "4,20,Mean\n,,Fasting values\n"
        )
    )
    assert table.frame["x"].tolist() == list(range(1, 8))


def test_other_columns_settle_the_mark_and_an_unused_column_may_stay_in_doubt(saved):
    assert fp.read_table(saved('a,b\n"1,234",0.5\n17,2.25\n')).frame["a"].tolist() == [1234, 17]
    assert fp.regress("c ~ b", saved('a,b,c\n"1,234",1,2\n17,2,3\n5,3,5\n')).n == 3


@pytest.mark.parametrize(
    ("cells", "culprit"),
    [
        (["5%", "7%", "0.3", "9%"], "0.3"),
        (["1.5", "12,34", "2.5"], "12,34"),
        (["$5", "$6", "€7"], "€7"),
        (["4", "5²", "6"], "5²"),
    ],
)
def test_a_cell_unlike_the_others_is_named(saved, cells, culprit):
    with pytest.raises(fp.InputError, match=f"'{culprit}' in row"):
        numbers(saved, cells)


DAYS = [
    datetime.datetime(2024, 1, 5),
    datetime.datetime(2024, 2, 29),
    datetime.datetime(2025, 12, 1),
]
SINCE = [(day - datetime.datetime(1970, 1, 1)).days for day in DAYS]
FORMS = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y年%m月%d日",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%m/%d/%y",
    "%d %b %Y",
    "%B %d, %Y",
    "%d-%b-%y",
    "%Y-%m-%dT%H:%M:%SZ",
    "%m/%d/%Y %I:%M %p",
    "%a, %d %b %Y",
]


@pytest.mark.parametrize("form", FORMS)
def test_dates_count_in_days(saved, form):
    assert numbers(saved, [*(day.strftime(form) for day in DAYS), "—"]) == SINCE


def test_dates_of_every_source_agree(tmp_path):
    y = [1.0, 2.0, 4.0]
    fit = fp.regress(
        "y ~ day", workbook(tmp_path / "t.xlsx", s=[["day", "y"], *zip(DAYS, y, strict=True)])
    )
    np.testing.assert_allclose(fit.coef, np.polyfit(SINCE, y, 1)[::-1])
    assert "1970-01-01" in fit.summary()
    for days in (
        DAYS,
        pd.DatetimeIndex(DAYS, tz="UTC").tz_convert("Asia/Shanghai"),
        [d.date() for d in DAYS],
    ):
        np.testing.assert_allclose(fit.predict({"day": days}), fit.fitted)


def test_months_and_times_of_day(saved):
    assert numbers(saved, ["1970-02", "Mar 1970", "1970年4月", "1970/1/2 6:00 pm"]) == [
        31,
        59,
        90,
        1.75,
    ]
    with pytest.raises(fp.InputError, match="holds times"):
        numbers(saved, ["1:30", "2:45", "3:00"])


def test_day_or_month_first_needs_the_option(saved):
    cells = ["01/01/1970", "01/02/1970", "03/01/1970"]
    with pytest.raises(fp.InputError, match=r"'01/02/1970'.*line 3.*--date-order dmy"):
        numbers(saved, cells)
    assert numbers(saved, cells, date_order="dmy") == [0, 31, 2]
    assert numbers(saved, cells, date_order="mdy") == [0, 1, 59]
    with pytest.raises(fp.InputError, match=r"'2024-02-30'.*not a date"):
        numbers(saved, ["2024-01-01", "2024-02-30", "2024-03-01"])


def test_which_sheet(tmp_path):
    path = workbook(tmp_path / "t.xlsx", 甲=ROWS[:9], 乙=ROWS)
    with pytest.raises(fp.InputError, match=r"'甲', '乙'.*--sheet"):
        fp.read_table(path)
    assert [len(fp.read_table(path, sheet=each).frame) for each in ("乙", 1, "2")] == [27, 8, 27]
    with pytest.raises(fp.InputError, match="no sheet '丙'"):
        fp.read_table(path, sheet="丙")


def test_merged_cells_hold_for_each_of_their_rows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range(0, 0, 1, 0, "group")
        sheet.merge_range(0, 1, 0, 2, "measured")
        sheet.write_row(1, 1, ["x", "y"])
        for first, name in ((2, "a"), (4, "b")):
            sheet.merge_range(first, 0, first + 1, 0, name)
        for row in range(2, 6):
            sheet.write_row(row, 1, [row, row * row])
    frame = fp.read_table(tmp_path / "t.xlsx").frame
    assert (list(frame), frame["group"].tolist()) == (["group", "x", "y"], list("aabb"))


def test_damaged_and_oversized_workbooks_are_refused(tmp_path):
    whole = workbook(tmp_path / "t.xlsx", s=ROWS).read_bytes()
    (tmp_path / "t.xlsx").write_bytes(whole[:900])
    with pytest.raises(fp.InputError, match="as a workbook"):
        fp.read_table(tmp_path / "t.xlsx")
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "x"), sheet.write(1_000_000, 16_000, 1)
    with pytest.raises(fp.InputError, match="past the limit"):
        fp.read_table(tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    "formula",
    [
        "血糖(mmol/L) ~ body weight + log(胰岛素(μU/mL))",
        "血糖 ～ body weight ＋ log（胰岛素）",
        "血糖（mmol/L）~ `body weight` + log(胰岛素 (μU/mL))",
    ],
)
def test_headers_work_as_they_stand_and_without_their_units(formula):
    data = CLEAN.rename(
        columns={
            "glucose": "血糖(mmol/L)",
            "insulin": "胰岛素(μU/mL)",
            "cholesterol": "body weight",
        }
    )
    expected = fp.regress("glucose ~ cholesterol + log(insulin)", CLEAN).coef
    np.testing.assert_allclose(fp.regress(formula, data).coef, expected)
    assert fp.fit_curve("血糖 ~ a*body weight^b", data).curve.columns == ("body weight",)


def test_a_header_that_is_also_arithmetic_stays_arithmetic():
    data = CLEAN.assign(**{"log(insulin)": 1.0, "insulin + cholesterol": 2.0})
    formula = "glucose ~ log(insulin) + insulin + cholesterol"
    assert fp.regress(formula, data).coef.equals(fp.regress(formula, CLEAN).coef)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_long_file_is_read_as_a_short_one_is(tmp_path, monkeypatch, ending):
    table = CLEAN.astype(object).assign(k=["NA"] + [1] * 26, word=[*[None] * 20, *"甲乙丙丁戊己庚"])
    table.to_csv(
        path := tmp_path / "t.csv", index=False, lineterminator=ending, encoding="utf-8-sig"
    )
    short = fp.read_table(path)
    monkeypatch.setattr(files, "LONG_BYTES", 100)
    pd.testing.assert_frame_equal(fp.read_table(path).frame, short.frame)
    assert fp.read_table(path).notes == short.notes


def test_predictions_go_to_a_sheet_with_text_as_text(saved, tmp_path):
    fp.regress("glucose ~ insulin", CLEAN).save(tmp_path / "m.json")
    new = saved("id,insulin\n=1+1,4.5\n007,\nhttp://a.b,2\n")
    assert (
        main(["predict", str(tmp_path / "m.json"), str(new), "--output", str(tmp_path / "o.xlsx")])
        == 0
    )
    frame = pd.read_excel(tmp_path / "o.xlsx", engine="calamine")
    assert (frame["id"].tolist(), frame["fit"].isna().tolist()) == (
        ["=1+1", "007", "http://a.b"],
        [False, True, False],
    )
    assert b"<f>" not in zipfile.ZipFile(tmp_path / "o.xlsx").read("xl/worksheets/sheet1.xml")
