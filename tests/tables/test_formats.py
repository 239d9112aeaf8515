"""Encodings, compressed files, files with value labels, and a sheet's percentages."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
import xlsxwriter
from numpy.testing import assert_allclose

import fitproof as fp
from fitproof.cli import main
from fitproof.tables.read import unpacking
from fitproof.tables.stream import parts

RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame({"y": RNG.normal(30, 9, 40).round(2), "x": RNG.uniform(1, 20, 40).round(1)})
COEF = np.polyfit(CLEAN.x, CLEAN.y, 1)[::-1]
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")


@pytest.fixture
def saved(tmp_path):
    def write(content):
        (tmp_path / "table").write_bytes(content)
        return tmp_path / "table"

    return write


WORDS = [
    *[(word, "cp1252") for word in ("T (°C)", "dose (µg)", "Größe", "Concentração", "€", "m²")],
    *[(word, "gb18030") for word in ("体重", "男", "温度(℃)", "人均GDP", "𠮷野")],
    *[(word, code) for word in ("T (°C)", "体重") for code in ("utf-8", "utf-16", "utf-16-le")],
]


@pytest.mark.parametrize(("word", "encoding"), WORDS)
def test_one_word_tells_the_encoding_wherever_it_stands(saved, word, encoding):
    table = fp.read_table(saved(TEXT.replace("x", word).encode(encoding)))
    assert list(table.frame) == ["y", word]
    assert any(encoding in note for note in table.notes) == (encoding != "utf-8")
    late = "y,g\n" + "1.5,east\n" * 30_000 + f"2.5,{word}\n"
    assert fp.read_table(saved(late.encode(encoding))).frame.g.iloc[-1] == word


def test_pieces_share_the_encoding_of_the_whole(saved, monkeypatch):
    monkeypatch.setattr(parts, "PIECE_BYTES", 100)
    text = CLEAN.assign(g=["a"] * 36 + ["Köln"] * 4).to_csv(index=False)
    fit = fp.regress("y ~ g", saved(text.encode("cp1252")), stream=True)
    assert "Köln" in str(fit.coef.index) + fit.summary()
    assert sum("cp1252" in note for note in fit.notes) == 1


def test_a_missing_column_points_to_the_encoding(saved):
    with pytest.raises(fp.InputError, match=r"no column 'доза'.*encoding="):
        fp.regress("y ~ доза", saved(TEXT.replace("x", "доза").encode("cp1251")))


def zipped(content, others=("README.txt", "__MACOSX/._table.csv")):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data/table.csv", content)
        for name in others:
            archive.writestr(name, "a,b\n1,2\n")
    return packed.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "zip": zipped,
}


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_compressed_files(saved, pack, monkeypatch, tmp_path):
    path = saved(packed := pack(TEXT.encode()))
    model, out = tmp_path / "model.json", tmp_path / "out.csv"
    for stream in (False, True):
        assert_allclose((fit := fp.regress("y ~ x", path, stream=stream)).coef, COEF)
        fit.save(model)
        flag = "--stream" if stream else "--no-stream"
        assert main(["predict", str(model), str(path), flag, "--output", str(out)]) == 0
        assert_allclose(pd.read_csv(out).fit, COEF[0] + COEF[1] * CLEAN.x)
    with pytest.raises(fp.InputError, match="Is it whole"):
        fp.read_table(saved(packed[:-30]))
    monkeypatch.setattr(unpacking, "MOST_UNPACKED_BYTES", 100)
    with pytest.raises(fp.InputError, match="past the limit"):
        fp.read_table(saved(packed))


def test_one_of_an_archives_files_is_chosen(saved):
    path = saved(zipped(TEXT, ["other.csv"]))
    with pytest.raises(fp.InputError, match=r"'other.csv'.*sheet="):
        fp.read_table(path)
    assert_allclose(fp.regress("y ~ x", path, sheet="table.csv").coef, COEF)


SURVEY = pd.DataFrame(
    {
        "arm": [2.0, 1, 3, 1, 2, 3],
        "age": [31.0, 45, 99, 28, 67, 39],
        "hours": [10.0, 40, 35, -8, 60, 20],
        "liking": [1.0, 2, 3, 4, 5, 3],
        "children": [0.0, 1, 2, 3, 4, 9],
        "region": [1.0, 2, 3, 4, 1, 2],
    }
)
LABELS = {
    "arm": {1: "placebo", 2: "low", 3: "high"},
    "age": {99: "Refused"},
    "hours": {-8: "Filtered out", 60: "60 or more"},
    "liking": {1: "Not at all", 3: "Somewhat", 5: "Very much"},
    "children": {0: "None", 9: "9+"},
    "region": {1: "north", 2: "south", 3: "east"},
}
WRITERS = {
    "dta 114": lambda path: SURVEY.to_stata(path, write_index=False, value_labels=LABELS),
    "dta 118": lambda path: SURVEY.to_stata(
        path, write_index=False, value_labels=LABELS, version=118
    ),
    "sav": lambda path: pyreadstat.write_sav(SURVEY, path, variable_value_labels=LABELS),
    "zsav": lambda path: pyreadstat.write_sav(
        SURVEY, path, variable_value_labels=LABELS, compress=True
    ),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_value_labels(tmp_path, write):
    write(path := tmp_path / "survey")
    table = fp.read_table(path)
    frame = table.frame
    assert frame.arm.tolist() == ["low", "placebo", "high", "placebo", "low", "high"]
    assert list(frame.arm.cat.categories) == ["placebo", "low", "high"]
    assert list(frame.region.cat.categories) == ["north", "south", "east", "4"]
    for name in ("age", "hours", "liking", "children"):
        assert_allclose(frame[name], SURVEY[name].replace([99, -8], np.nan))
    assert "99 ('Refused')" in " ".join(table.notes)
    assert fp.read_table(path, missing=[3, "low"]).frame.arm.count() == 2


@pytest.mark.parametrize("version", [114, 118])
def test_stata_labels_that_repeat_in_a_set_of_another_name(saved, version):
    frame = pd.DataFrame({"first": [1, 2, 3, 1], "other": [1, 2, 3, 3]})
    labels = {"first": {1: "yes", 2: "no", 3: "no"}}
    frame.to_stata(file := io.BytesIO(), write_index=False, value_labels=labels, version=version)
    # The name stands for the column, and then twice for its set.
    found = fp.read_table(saved(file.getvalue().replace(b"first", b"voted", 1))).frame
    assert found.to_dict("list") == {"voted": ["yes", "no", "no", "yes"], "other": [1, 2, 3, 3]}


def test_codes_that_spss_declares_missing(tmp_path):
    ranges = {"liking": [3], "hours": [{"lo": -9, "hi": -1}]}
    pyreadstat.write_sav(SURVEY, path := tmp_path / "survey", missing_ranges=ranges)
    assert fp.read_table(path).frame[["liking", "hours"]].count().tolist() == [4, 5]


def test_sas_and_the_extra(tmp_path, monkeypatch):
    pyreadstat.write_xport(CLEAN, path := tmp_path / "table")
    assert_allclose(fp.regress("y ~ x", path).coef, COEF)
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(fp.InputError, match=r"fitproof\[statistics\]"):
        fp.read_table(path)


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_a_labelled_file_that_is_cut_short(saved, write):
    write(path := saved(b""))
    with pytest.raises(fp.InputError, match="Cannot read"):
        fp.read_table(saved(path.read_bytes()[:300]))


@pytest.mark.parametrize(
    ("header", "style", "stored", "values"),
    [
        ("rate (%)", "0.00%", [0.0129, 0.07, 1.5], [1.29, 7, 150]),
        ("rate (%)", "0.0%", [0.0129, 0.07, 1.5], [1.29, 7, 150]),
        ("rate (%)", '0.0"%"', [0.5, 0.07, 1.5], [0.5, 0.07, 1.5]),
        ("rate (%)", "0.00", [0.5, 0.07, 1.5], [0.5, 0.07, 1.5]),
        ("rate", "0%", [0.5, 0.07, 1.5], [0.5, 0.07, 1.5]),
    ],
)
def test_a_sheets_percentages_are_those_of_its_csv(tmp_path, header, style, stored, values):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        sheet, shown = book.add_worksheet(), book.add_format({"num_format": style})
        sheet.write_row(0, 0, [header, "y"])
        sheet.write_column(1, 0, stored[:2], shown)
        sheet.write_formula(3, 0, "=3/2", shown, stored[2])
        sheet.write_column(1, 1, [1, 2, 4])
    assert fp.read_table(path).frame[header].tolist() == values


def test_percentages_in_an_open_document(tmp_path):
    cells = ['"string" office:string-value="rate (%)"']
    cells += [f'"percentage" office:value="{value}"' for value in (0.05, 0.125)]
    rows = "".join(
        f"<table:table-row><table:table-cell office:value-type={cell}/></table:table-row>"
        for cell in cells
    )
    with zipfile.ZipFile(path := tmp_path / "book.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        table = f'<table:table table:name="s">{rows}</table:table>'
        book.writestr("content.xml", f"<office:spreadsheet>{table}</office:spreadsheet>")
    assert fp.read_table(path).frame["rate (%)"].tolist() == [5, 12.5]


def test_a_labelled_event(tmp_path):
    frame, cox = CLEAN.assign(fate=np.arange(40) % 3 // 2), fp.families.Cox(event="fate")

    def fit(first):
        labels = {"fate": {first: "censored", first + 1: "Died"}}
        frame.assign(fate=frame.fate + first).to_stata(tmp_path / "t", value_labels=labels)
        return fp.regress("y ~ x", tmp_path / "t", cox)

    assert_allclose(fit(0).coef, fp.regress("y ~ x", frame, cox).coef)
    with pytest.raises(fp.InputError, match="fate == 'Died'"):
        fit(1)
