"""The predict command: a user's table comes back as it was, with predictions beside it."""

import csv
import io
import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import DATA

import fitproof as fp
from fitproof.cli import main

MODELS = DATA / "models"
ROWS = "a,b,g,w\n-0.5,0.25,u,1\n1,,v,2\n1,-1,v,2\n"


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(model, rows, *arguments):
        (tmp_path / "new.csv").write_text(rows, "utf-8")
        return main(
            ["predict", str(MODELS / f"{model}.json"), "new.csv", *arguments]
        ), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("model", "interval", "headers"),
    [
        ("gaussian", "prediction", ["fit", "lower", "upper"]),
        ("binomial", None, ["fit"]),
        ("multinomial", None, ["P(0)", "P(1)", "P(2)"]),
        (
            "multinomial",
            "confidence",
            [f"P({k}){s}" for s in ("", " lower", " upper") for k in "012"],
        ),
    ],
)
def test_the_output_holds_the_librarys_predictions(command, model, interval, headers):
    options = [] if interval is None else ["--interval", interval, "--level", "0.8"]
    status, out, err = command(model, ROWS, *options)
    found = pd.read_csv(io.StringIO(out))
    assert (status, list(found.columns[4:])) == (0, headers)
    assert "1 of 3 rows" in err
    expected = fp.load(MODELS / f"{model}.json").predict("new.csv", interval, 0.8)
    assert_allclose(found[headers].squeeze(), expected)


def test_survival_as_json(command):
    status, out, _ = command("cox", ROWS, "--times", "0.1, 0.5", "--json")
    record = json.loads(out, parse_constant=pytest.fail)
    expected = fp.load(MODELS / "cox.json").survival("new.csv", 0.5).iloc[0]
    assert (status, record["line"], record["incomplete"]) == (0, [2, 3, 4], 1)
    assert record["S(0.5)"] == [expected[0], None, expected[2]]


def test_cells_are_kept_as_typed_and_never_become_formulas(command, tmp_path):
    rows = 'id;a;b;=name;fit\n007;-0,50;1;=1+1;"x\ny"\n;;;;\n008;1,25;2;@张三;-2+3\n'
    status, out, _ = command("lad", rows, "--output", "out.csv")
    with open(tmp_path / "out.csv", encoding="utf-8-sig", newline="") as file:
        header, first, empty, last = csv.reader(file, delimiter=";")
    assert (status, out, empty) == (0, "", [""] * 6)
    assert header == ["id", "a", "b", "'=name", "fit", "new_fit"]
    assert first[:5] == ["007", "-0,50", "1", "'=1+1", "x\ny"]
    assert last[3:5] == ["'@张三", "'-2+3"]
    expected = fp.load(MODELS / "lad.json").predict({"a": [1.25], "b": [2]}).item()
    assert last[5] == repr(expected).replace(".", ",")


def test_no_escape_code_reaches_the_terminal(command):
    status, out, _ = command("lad", "a,b,note\n1,2,\x1b[31mred\n")
    assert (status, "\x1b" in out, "[31mred" in out) == (0, False, True)


@pytest.mark.parametrize(
    ("model", "arguments", "cause"),
    [
        ("lad", ["--output", "./new.csv"], "overwrite"),
        ("lad", ["--output", "absent/out.csv"], "folder"),
        ("lad", ["--output", "out.xls"], "writes .csv"),
        ("lad", ["--level", "0.9"], "only with --interval"),
        ("lad", ["--times", "1"], "cox or weibull"),
        ("cox", ["--times", "soon"], "takes numbers"),
        ("cox", ["--times", "1", "--interval", "prediction"], "log-log"),
        ("predictions", [], "not a saved"),
    ],
)
def test_bad_requests_exit_with_2_and_write_nothing(command, tmp_path, model, arguments, cause):
    status, out, err = command(model, ROWS, *arguments)
    assert (status, out, cause in err) == (2, "", True)
    assert [file.read_text() for file in tmp_path.iterdir()] == [ROWS]


def test_a_hard_link_to_the_input_is_not_overwritten(command, tmp_path):
    (tmp_path / "new.csv").touch()
    (tmp_path / "twin.csv").hardlink_to(tmp_path / "new.csv")
    assert command("lad", ROWS, "--output", "twin.csv")[0] == 2


@pytest.mark.parametrize("words", [[], ["regress"], ["predict"]])
def test_each_help_has_an_example(capsys, words):
    assert main([*words, "--help"]) == 0
    assert "Example: fitproof" in capsys.readouterr().out


def test_redirected_cells_stay_whole(command):
    note = "two\nlines\tof\u200cit"
    _, out, _ = command("lad", f'a,b,note\n1,2,"{note}"\n')
    assert next(csv.DictReader(io.StringIO(out)))["note"] == note
