"""A long, plain file is predicted without pandas, and must come out as any other file does."""

import csv
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fitproof as fp
from fitproof.cli import main
from fitproof.cli.plain_predict import _predicted_plainly
from fitproof.tables.write import plain_file

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": RANDOM.normal(size=200).round(3),
        "my z": RANDOM.integers(1, 900, 200),
        "g": RANDOM.choice(["very good", "fair", "好"], 200),
        "month": RANDOM.integers(1, 5, 200),
        "note": RANDOM.choice(["007", "Y", "N", "a-b", ""], 200),
        "y": RANDOM.poisson(3, 200) + 1,
    }
).assign(note=lambda d: d.note.where(d.index > 0, "Y"))
TEXT = TABLE.to_csv(index=False, lineterminator="\n")
LAST = "1.5,3,fair,1,Y,2\n"


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setattr(plain_file, "LONG_BYTES", 1000)
    monkeypatch.setattr(plain_file, "_BLOCK_BYTES", 1500)

    def make(formula="y ~ x + g", text=TEXT, **options):
        fit = fp.regress(formula, TABLE, **options)
        fit.save(tmp_path / "model.json")
        (tmp_path / "in.csv").write_bytes(text.encode(errors="surrogateescape"))
        return fit, [tmp_path / name for name in ("model.json", "in.csv", "out.csv")]

    return make


@pytest.mark.parametrize(
    ("formula", "family", "text"),
    [
        ("y ~ x + g", "gaussian", TEXT),
        ("log(y) ~ 0 + g*C(month) + log(`my z`):g + I(x^2)", "huber", TEXT.replace("\n", "\r\n")),
        ('y ~ x*C(g, Treatment("very good"))', "poisson", "\ufeff" + TEXT[:-1]),
        ("I(y > 3) ~ x + month", "binomial", TEXT),
        ("y ~ g", "gamma", TEXT),
    ],
    ids=["plain", "interactions", "reference", "chance", "levels only"],
)
def test_it_gives_the_fits_own_predictions_beside_the_cells_as_typed(files, formula, family, text):
    fit, paths = files(formula, text, family=family)
    assert _predicted_plainly(*paths)
    lines = paths[2].read_bytes().decode("utf-8-sig").splitlines()
    typed, added = zip(*(line.rsplit(",", 1) for line in lines), strict=True)
    assert (list(typed), added[0]) == (TEXT.splitlines(), "fit")
    assert_allclose(np.array(added[1:], float), fit.predict(TABLE), rtol=1e-12)


@pytest.mark.parametrize(
    "form",
    [
        {"index": False},
        {"na_rep": "NA"},
        {"index": False, "quoting": csv.QUOTE_NONNUMERIC},
        {"index": False, "quoting": csv.QUOTE_ALL, "na_rep": "NA"},
    ],
    ids=["blanks", "labelled rows", "text in quotes", "all in quotes"],
)
def test_gaps_and_quotes_come_out_as_from_the_careful_reader(files, form, capsys):
    table = TABLE.assign(note=TABLE.note.replace("a-b", 'a, "b"'))
    table.loc[[3, 150], "g"], table.loc[[0, 3, 199], "x"] = None, np.nan
    text = table.to_csv(**form).replace('"NA"', "NA").replace(',"",', ",,")
    text = text.replace('\n"",', "\n,")
    fit, paths = files("y ~ I(x > 0) + x + g", text)
    assert _predicted_plainly(*paths)
    assert "No prediction for 4 of 200 rows" in capsys.readouterr().err
    found = pd.read_csv(paths[2])
    assert_allclose(found.fit, fit.predict(table), rtol=1e-12)
    assert main(["predict", *map(str, paths[:2]), "--output", str(paths[2]), "--lang=en"]) == 0
    pd.testing.assert_frame_equal(found, pd.read_csv(paths[2]))


@pytest.mark.parametrize(
    "row",
    [
        *(LAST.replace("1.5", cell) for cell in ('"NA"', "?", "1e999", " 1.5", "1.5 kg", "9e9")),
        *(LAST.replace("fair", cell) for cell in ("new", '"NA"', "Fair", 'fa"ir')),
        *(LAST.replace("Y", cell) for cell in ("Total", "=A1", "Y,Y", "\udcff", "Y\r")),
        *(LAST.replace("Y", f'"{cell}"') for cell in ("Total", "=A1", " @x", "a\nb", 'a"b')),
        "\n" + LAST,
        TEXT.splitlines(keepends=True)[0],
    ],
)
def test_any_other_row_leaves_the_file_to_the_careful_reader(files, row):
    total = row.replace("9e9", str(TABLE.x.sum() + 1e4))
    _, paths = files(text=TEXT + LAST.replace("1.5", "1e4") + total)
    assert not _predicted_plainly(*paths)
    assert sorted(each.name for each in paths[0].parent.iterdir()) == ["in.csv", "model.json"]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ poly(x, 2)", {}),
        ("y ~ center(x)", {}),
        ("y ~ x + offset(month)", {}),
        ("y ~ x + I(2*x)", {}),
        ('y ~ I(g == "fair")', {}),
        ("y ~ x", {"family": fp.families.Poisson(exposure="month")}),
        ("g ~ x", {"family": "multinomial"}),
    ],
)
def test_any_other_model_is_loaded(files, formula, options):
    assert not _predicted_plainly(*files(formula, **options)[1])


def test_a_subtotal_with_no_label_is_refused_as_in_a_short_file(files, capsys):
    numbers = TABLE[["x", "my z", "month", "y"]].abs()
    rows = [numbers[:80], numbers[40:80].sum().round(3).to_frame().T, numbers[80:]]
    _, paths = files("y ~ x + `my z`", pd.concat(rows).to_csv(index=False, lineterminator="\n"))
    assert main(["predict", str(paths[0]), str(paths[1]), "--output", str(paths[2])]) != 0
    assert "Line 82 holds the totals" in capsys.readouterr().err
    assert not paths[2].exists()


def test_a_changed_model_is_refused(files, capsys):
    _, (model, table, _) = files()
    model.write_text(model.read_text("utf-8").replace('"fair"', '"fine"'), "utf-8")
    assert main(["predict", str(model), str(table)]) == 2
    assert "checksum" in capsys.readouterr().err


def test_it_imports_neither_pandas_nor_scipy(files):
    _, (model, table, _) = files(text=TEXT + TEXT.split("\n", 1)[1] * 300)
    code = "import sys, fitproof.cli as c; c.main(sys.argv[1:]); print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code, "predict", model, table], capture_output=True)
    *rows, modules = run.stdout.decode().splitlines()
    assert len(rows) == 1 + 301 * len(TABLE)
    assert not {"cyclopts", "pandas", "scipy"} & set(modules.split())
