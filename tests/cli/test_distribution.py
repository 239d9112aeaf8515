"""The distribution command: what it prints and writes, and how it exits."""

import json

import numpy as np
import pandas as pd
import pytest

import fitproof as fp
from fitproof.cli import main

RANDOM = np.random.default_rng(3)
WAITS, VISITS = RANDOM.gamma(3, 2, 300), RANDOM.negative_binomial(2, 0.3, 300)


@pytest.fixture
def command(capsys, tmp_path):
    file = tmp_path / "waits.csv"
    table = pd.DataFrame({"wait": WAITS, "visits": VISITS, "same": 2.5, "word": "a"})
    table.reindex(range(301)).fillna({"same": 2.5}).to_csv(file, index=False)

    def run(*arguments):
        return main(["distribution", str(file), *map(str, arguments)]), *capsys.readouterr()

    return run


def test_one_fit_is_printed_saved_and_drawn(command, tmp_path):
    model, picture = tmp_path / "fit.json", tmp_path / "fit.png"
    status, out, err = command("wait", "normal", "--save", model, "--plot", picture)
    assert (status, err) == (0, "")
    for part in (f"{WAITS.mean():.4f}", "1 row left out for a missing value", "Verdict: optimal"):
        assert part in out
    assert fp.load(model).coef["scale"] == pytest.approx(WAITS.std())
    assert picture.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("held", [["a=2,loc=-1"], ["a=2", "--fixed", "loc=-1"]])
def test_parameters_are_held(command, held):
    record = json.loads(command("wait", "gamma", "--json", "--fixed", *held)[1])
    assert record["coef"] == pytest.approx({"a": 2, "loc": -1, "scale": (WAITS.mean() + 1) / 2})
    assert (record["std_error"]["a"], record["fixed"]) == (None, ["a", "loc"])


def test_loc_is_freed_and_weights_count(command):
    out = command("wait", "expon", "--free", "loc", "--weights", "visits", "--json")[1]
    least = WAITS[VISITS > 0].min()
    scale = np.average(WAITS, weights=VISITS) - least
    assert json.loads(out)["coef"] == pytest.approx({"loc": least, "scale": scale})


@pytest.mark.parametrize(
    ("arguments", "best"),
    [
        (["wait"], "gamma"),
        (["wait", "normal", "weibull"], "weibull_min"),
        (["visits"], "nbinom"),
        (["visits", "--no-discrete"], "expon"),
    ],
)
def test_several_are_ranked(command, arguments, best):
    record = json.loads(command(*arguments, "--json")[1], parse_constant=pytest.fail)
    assert record["distribution"] == next(iter(record["ranking"])) == best


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["waits", "normal"], 2, "Did you mean 'wait'"),
        (["word", "normal"], 2, "not a number"),
        (["wait", "poisson"], 2, "whole numbers"),
        (["wait", "gamma", "--fixed", "loc"], 2, "as name=value"),
        (["wait", "gamma", "--fixed", "loc=x"], 2, "finite number"),
        (["same", "normal"], 1, "scale nears 0"),
    ],
)
def test_refusals(command, arguments, status, message):
    found, out, err = command(*arguments)
    assert (found, out) == (status, "")
    assert message in err
