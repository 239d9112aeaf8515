"""The regress command: what it prints, and how it exits."""

import json
import subprocess
import sys

import pytest
from oracle import DATA, EXAMPLES, survey

import fitproof as fp
from fitproof.cli import main

GLUCOSE = EXAMPLES / "glucose.csv"


@pytest.fixture
def command(capsys):
    def run(*arguments):
        return main(["regress", *map(str, arguments)]), *capsys.readouterr()

    return run


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_the_summary_is_printed(command):
    status, out, err = command(GLUCOSE, "glucose ~ .")
    assert (status, err) == (0, "")
    for part in ("glucose = 5.9433 + 0.1424 cholesterol", "R² 0.6008", "Verdict: optimal"):
        assert part in out
    assert "\x1b" not in out


@pytest.mark.parametrize(
    "options",
    [
        {"family": "gaussian", "weights": "w"},
        {"family": "binomial"},
        {"family": "poisson", "penalty": "ridge", "alpha": 0.1},
        {"family": "gaussian", "penalty": "elastic_net", "l1_ratio": 0.8, "cv": 3, "seed": 4},
        {"family": "gaussian", "penalty": "lasso", "alpha": "cv_1se", "cv": "time"},
    ],
    ids="+".join,
)
def test_json_holds_the_same_fit_as_the_library(command, tmp_path, options):
    file = tmp_path / "table.csv"
    survey(options["family"]).to_csv(file, index=False)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    status, out, err = command(file, "y ~ x + g", "--json", *flags)
    record, fit = strict_json(out), fp.regress("y ~ x + g", file, **options)
    assert (status, err, record["status"]) == (0, "", "optimal")
    assert record["coef"] == fit.coef.to_dict()
    assert (record["n"], record["alpha"]) == (150, fit.alpha)
    assert record["std_error"]["x"] == (None if "penalty" in options else fit.std_error["x"])


def test_a_perfect_fit_is_still_valid_json(command, tmp_path):
    (tmp_path / "line.csv").write_text("x,y\n1,3\n2,5\n3,7\n4,9\n")
    status, out, err = command(tmp_path / "line.csv", "y ~ x", "--json")
    assert (status, err) == (0, "")
    assert strict_json(out)["coef"] == pytest.approx({"Intercept": 1, "x": 2})


def test_headers_and_levels_stay_text(command, tmp_path):
    table = survey("gaussian")[["y", "x", "g"]].replace({"b": "b\x1b[31m[bold]red"})
    table.rename(columns={"y": "血糖", "x": "剂量 (µg)"}).to_csv(tmp_path / "t.csv", index=False)
    status, out, _ = command(tmp_path / "t.csv", "血糖 ~ .")
    assert status == 0
    assert all(part in out for part in ("血糖 = ", "剂量 (µg)", "[bold]red"))
    assert "\x1b" not in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.csv", "y ~ x"], "absent.csv"),
        ([EXAMPLES, "y ~ x"], "examples"),
        ([GLUCOSE], "FORMULA"),
        ([GLUCOSE, "glucose ~ insuline"], "insuline"),
        ([GLUCOSE, "glucose ~ ("], "brackets"),
        ([GLUCOSE, "glucose ~ print(insulin)"], "print"),
        ([GLUCOSE, "glucose ~ .", "--family", "gamma"], "gamma"),
        ([GLUCOSE, "glucose ~ .", "--family", "binomial"], "two classes"),
        ([GLUCOSE, "glucose ~ .", "--penalty", "lasso", "--alpha", "nan"], "alpha"),
        ([GLUCOSE, "glucose ~ .", "--penalty", "lasso", "--cv", "2.5"], "cv"),
        ([GLUCOSE, "glucose ~ .", "--penalty", "lasso", "--seed=-1"], "seed"),
        ([GLUCOSE, "glucose ~ .", "--encoding", "klingon"], "klingon"),
        ([GLUCOSE, "glucose ~ .", "--colour"], "--colour"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(command, arguments, cause):
    status, out, err = command(*arguments)
    assert (status, out) == (2, "")
    assert cause.lower() in err.lower()


def test_no_answer_exits_with_1_and_no_traceback():
    file = DATA / "hard" / "separated-by-sum-of-two-columns.csv"
    arguments = ["regress", file, "y ~ exam + project", "--family", "binomial", "--json"]
    result = subprocess.run(
        [sys.executable, "-m", "fitproof", *arguments], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("fitproof: The classes are separated")
    assert "Traceback" not in result.stderr


def test_help_lists_the_options(command):
    status, out, _ = command("--help")
    assert status == 0
    assert all(option in out for option in ("--family", "--penalty", "--alpha", "--json"))
