import json

import numpy as np
import pandas as pd
import pytest

from fitproof.cli import main


@pytest.fixture
def file(tmp_path):
    year = np.arange(1960, 2021, 5)
    pd.DataFrame({"年份": year, "人口": 600 * np.exp(0.02 * (year - 1960))}).to_csv(
        tmp_path / "t.csv", index=False
    )
    return str(tmp_path / "t.csv")


def test_fit_save_and_predict(file, tmp_path, capsys):
    model = str(tmp_path / "m.json")
    assert main(["curve", file, "人口 ~ a*exp(b*年份)", "--json", "--save", model]) == 0
    assert json.loads(capsys.readouterr().out)["coef"]["b"] == pytest.approx(0.02)
    assert main(["predict", model, file, "--json", "--interval", "confidence"]) == 0
    assert json.loads(capsys.readouterr().out)["fit"][0] == pytest.approx(600)
    assert main(["predict", model, file, "--times", "3"]) == 2


def test_with_no_model_the_curves_are_ranked(file, capsys):
    assert main(["curve", file]) == 0
    assert "curve of 人口: exponential" in capsys.readouterr().out


def test_bounds_fixed_values_and_starts(file, capsys):
    options = ["--bounds", "b=:0.01", "--fixed", "c=0", "--start", "a=1", "--json"]
    assert main(["curve", file, "人口 ~ a*exp(b*(年份 - 1960)) + c", *options]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["coef"]["b"], found["at_bound"], found["fixed"]) == (0.01, ["b"], ["c"])
    assert main(["curve", file, "exponential", "--start", "a"]) == 2
