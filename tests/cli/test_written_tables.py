"""What --output stores: dates as dates, and text as text."""

import csv
from dataclasses import replace
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest
from oracle import DATA
from python_calamine import CalamineWorkbook
from xlsxwriter import Workbook

from fitproof.cli import main
from fitproof.tables.columns.options import ReadOptions
from fitproof.tables.read.layout import TextLayout
from fitproof.tables.read.written import as_written
from fitproof.tables.write.results import with_results, write_results

MODEL = str(DATA / "models" / "lad.json")
DAYS = [date(2024, 3, 25), date(2024, 1, 2)]


def third_column(source, *command):
    output = source.with_name("out.xlsx")
    assert main([*(command or ["predict", MODEL]), str(source), "--output", str(output)]) == 0
    sheet = CalamineWorkbook.from_path(output).get_sheet_by_index(0, load_merged_cells=False)
    return [row[2] for row in sheet.to_python()[1:]]


def with_cells(folder, cells):
    with (folder / "new.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [[k * k, k % 2, cell] for k, cell in enumerate(cells)]
        csv.writer(file).writerows([["a", "b", "when"], *rows])
    return folder / "new.csv"


@pytest.mark.parametrize(
    ("cells", "stored"),
    [
        (["2024-03-25", "2024-01-02"], DAYS),
        (["2024/3/25", "2024/1/2"], DAYS),
        (["2024年3月25日", "2024年1月2日"], DAYS),
        (["25/03/2024", "02/01/2024"], DAYS),
        (["3/25/2024", "1/2/2024"], DAYS),
        (["25 Mar 2024", "January 2, 2024"], DAYS),
        (["2024-03-25", "2024-01-02", "", "NA", "soon"], [*DAYS, "", "NA", "soon"]),
        (["2024-03-25", "1899-01-02"], [DAYS[0], "1899-01-02"]),
        (
            ["2024-03-25 14:30", "2024-01-02T01:02:03.5"],
            [datetime(2024, 3, 25, 14, 30), datetime(2024, 1, 2, 1, 2, 3, 500_000)],
        ),
    ],
)
def test_dates_beyond_doubt_are_stored_as_dates(tmp_path, cells, stored):
    assert third_column(with_cells(tmp_path, cells)) == stored


@pytest.mark.parametrize(
    "cells",
    [
        ["01/02/2024", "03/04/2024"],
        ["25/03/24", "26/03/24"],
        ["2024-03", "2024-04"],
        ["1-2-3", "10.1.12"],
        ["MARCH1", "SEPT2"],
        ["2024-01-05", "2024-13-77"],
        ["2024-01-05", "call back", "paid"],
        ["2024-01-05T10:00+08:00", "2024-01-05T10:00Z"],
        ["2024-01-05 10:00:00.123456", "2024-01-05 10:00:00.123457"],
    ],
)
def test_what_a_sheet_would_guess_at_or_cut_stays_text(tmp_path, cells):
    assert third_column(with_cells(tmp_path, cells)) == cells


def test_the_dates_of_a_workbook_and_of_parquet_come_back(tmp_path):
    moments = [date(2024, 3, 25), datetime(2024, 1, 2, 8, 15, 1), date(1961, 12, 31)]
    with Workbook(tmp_path / "new.xlsx", {"default_date_format": "d/m/yy h:mm"}) as book:
        sheet = book.add_worksheet()
        for k, row in enumerate(
            [("a", "b", "when"), *zip([1, 2, 4], [3, 1, 2], moments, strict=True)]
        ):
            sheet.write_row(k, 0, row)
    frame = pd.DataFrame({"a": [1, 2, 4], "b": [3, 1, 2], "when": pd.to_datetime(moments)})
    frame.to_parquet(tmp_path / "new.parquet")
    for name in ("new.xlsx", "new.parquet"):
        assert third_column(tmp_path / name) == third_column(tmp_path / name, "pca") == moments


def test_a_carriage_return_in_a_cell_does_not_split_its_row(tmp_path):
    cells, output = ["one\rtwo", "three\r\nfour"], tmp_path / "out.csv"
    pd.DataFrame({"a": [1, 2], "b": [3, 1], "when": cells}).to_parquet(tmp_path / "new.parquet")
    assert main(["predict", MODEL, str(tmp_path / "new.parquet"), "--output", str(output)]) == 0
    with output.open(encoding="utf-8-sig", newline="") as file:
        assert [row["when"] for row in csv.DictReader(file)] == cells


def test_a_named_order_leaves_no_doubt(tmp_path):
    source = with_cells(tmp_path, ["01/02/2024", "03/04/2024"])
    found = third_column(source, "predict", MODEL, "--date-order", "dmy")
    assert found == [date(2024, 2, 1), date(2024, 4, 3)]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("odd", ["x", " padded", 'say "so"', "two\nlines"])
def test_cells_come_out_as_typed_whichever_reader_takes_them(tmp_path, monkeypatch, ending, odd):
    monkeypatch.setattr("fitproof.tables.write.results._ROWS_AT_ONCE", 4)
    kept = ["-2", "-3,5", "007", "", "-", "中文", "a,b", "-5%", odd]
    guarded = ["=1+1", "-1-2", "@a", "＝1", "\u3000+x", "\t=2"]
    with (tmp_path / "new.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [[k * k, k % 2, cell] for k, cell in enumerate(kept + guarded)]
        writer = csv.writer(file, lineterminator=ending, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([["a", "b", "note"], *rows])
    output = tmp_path / "out.csv"
    assert main(["predict", MODEL, str(tmp_path / "new.csv"), "--output", str(output)]) == 0
    with output.open(encoding="utf-8-sig", newline="") as file:
        assert [row["note"] for row in csv.DictReader(file)] == kept + [f"'{c}" for c in guarded]


def test_numbers_are_written_as_python_prints_them(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=2000) * 10.0 ** rng.integers(-9, 19, 2000)
    values = [*values.tolist(), 0.0, -0.0, 3.0, 1e-4, 1e9, 1e16, np.inf, -np.inf]
    write_results(tmp_path / "out.csv", pd.DataFrame({"fit": [*values, np.nan]}))
    lines = (tmp_path / "out.csv").read_text("utf-8-sig").splitlines()
    assert lines == ["fit", *map(repr, values), '""']


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("mark", [",", ";", "\t", "|"])
def test_lines_are_copied_only_where_their_cells_would_be_written_the_same(mark, ending):
    plain = ["1", "-2.5", "-1e-3", "", "a b", "北京", "a=b", "007", "x-", "é "]
    odd = ["=1", "-a", "-1-1", "+1", "@a", " a", '"a"', 'a"b', "＝1", "\u3000=1", "\x85=1", "\x1b"]
    odd += ["\xa0+a", "-", "-1,5", f"a{mark}b", f"a{ending}b", ending, "\u2003@"]
    for cell in plain + odd:
        for row in ([cell, "1", "2"], ["1", cell, "2"], ["1", "2", cell]):
            rows = [["a", "b", "c"], *[["3", "4", "5"]] * 4, row, ["6", "7", "8"]]
            text = "".join(mark.join(each) + ending for each in rows).encode()
            written = as_written(replace(TextLayout.of(text, ReadOptions()), content=text))
            results = pd.DataFrame({"fit": 0.5}, written.lines)
            by_cells = with_results(replace(written, verbatim=None), results)
            assert with_results(written, results) == by_cells
            assert cell in odd or written.verbatim is not None
