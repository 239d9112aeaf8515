import json

import pandas as pd
import pytest

from fitproof.cli import main

RATINGS = "007,1.10,5\n007,2,3\n7,1.1,1\n7,2,3\n8,1.10,5\n8,1.1,1\n9,2,3\n9,1.1,\n"


@pytest.fixture
def file(tmp_path):
    (tmp_path / "r.csv").write_text("用户,电影,评分\n" + RATINGS, encoding="gb18030")
    return str(tmp_path / "r.csv")


def test_ids_stay_as_typed(file, capsys):
    assert main(["recommend", file, "--user", "007,9", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    pairs = [(row["user"], row["item"]) for row in found["recommendations"]]
    assert pairs == [("007", "1.1"), ("9", "1.10"), ("9", "1.1")]
    assert (found["n"], found["status"]) == (7, "optimal")


def test_output_and_plot(file, tmp_path):
    output, plot = tmp_path / "out.csv", tmp_path / "p.png"
    assert main(["recommend", file, "-n", "1", "--output", str(output), "--plot", str(plot)]) == 0
    written = pd.read_csv(output, dtype=str)
    assert dict(zip(written["user"], written["item"], strict=True)) == {
        "007": "1.1",
        "7": "1.10",
        "8": "2",
        "9": "1.10",
    }
    assert plot.stat().st_size


def test_a_new_user_is_told(file, capsys):
    assert main(["recommend", file, "--user", "nobody"]) == 0
    assert "falls back to biases" in capsys.readouterr().err


def test_named_columns_and_a_long_list(tmp_path, capsys):
    file = tmp_path / "r.csv"
    file.write_text("s,when,b,a\n" + "".join(f"{k % 5},0,{k % 7},{k % 30:03}\n" for k in range(90)))
    assert main(["recommend", str(file)]) == 2
    assert "--columns" in capsys.readouterr().err
    assert main(["recommend", str(file), "--columns", "a,b,s"]) == 0
    printed = capsys.readouterr().out
    assert "019" in printed
    assert "Users not shown: 10" in printed


@pytest.mark.parametrize(
    "options",
    [["-n", "0"], ["--columns", "a,b"], ["--columns", "用户,用户,评分"], ["--output", "o.xls"]],
)
def test_bad_options(file, options):
    assert main(["recommend", file, *options]) == 2
