"""The commands give in pieces what they give in memory."""

import io
import json
import socket
import sys

import numpy as np
import pandas as pd
import pytest

import fitproof as fp
from fitproof.cli import main, source
from fitproof.tables.stream import parts, pieces

rng = np.random.default_rng(3)
DATA = pd.DataFrame({"y": rng.random(300), "x": rng.random(300).round(4)})
DATA["g"] = ["01", "北,方"] * 50 + ["01"] * 100 + ["1", "=b"] * 50
DATA.loc[150, "x"] = np.nan


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(parts, "PIECE_BYTES", 1500)
    DATA.to_csv("t.csv", index=False)
    DATA.to_parquet("t.parquet", row_group_size=100)
    (tmp_path / "parts").mkdir()
    DATA[:100].to_csv("parts/0.csv", index=False)
    DATA[100:200][["g", "x", "y"]].to_csv("parts/1.csv", index=False, sep=";")
    DATA[200:].to_parquet("parts/2.parquet")
    fp.regress("y ~ x + C(g)", DATA).save("m.json")


def printed(capsys, *words):
    assert main(words) == 0
    return capsys.readouterr()


def table(text):
    return pd.read_csv(io.StringIO(text), dtype={"g": str})


def test_regress_streams_by_size_or_when_told(capsys, monkeypatch):
    def record(*words):
        return json.loads(printed(capsys, "regress", "t.csv", "y ~ x", "--json", *words).out)

    whole, streamed = record(), record("--stream")
    assert streamed["coef"] == pytest.approx(whole["coef"], rel=1e-10)
    assert ("pieces" in str(whole), "pieces" in str(streamed)) == (False, True)
    monkeypatch.setattr(pieces, "LARGE_BYTES", 100)
    assert (record(), record("--no-stream")) == (streamed, whole)


@pytest.mark.parametrize("data", ["t.csv", "t.parquet", "parts"])
def test_results_stand_beside_their_rows(data, capsys):
    for command in (["predict", "m.json", "--interval", "prediction"], ["pca", "--columns", "x,y"]):
        printed(capsys, *command, "t.csv", "--output", "whole.csv")
        printed(capsys, *command, data, "--output", "cut.csv", "--stream")
        pd.testing.assert_frame_equal(pd.read_csv("cut.csv"), pd.read_csv("whole.csv"), rtol=1e-9)
    cut = printed(capsys, "predict", "m.json", data, "--stream")
    pd.testing.assert_frame_equal(
        table(cut.out), table(printed(capsys, "predict", "m.json", "t.csv").out)
    )
    assert "No prediction for 1 of 300 rows" in cut.err


def test_a_late_fault_leaves_the_old_output(tmp_path, capsys):
    (tmp_path / "parts" / "3.csv").write_text("y,x,g\n1,2,01\n1,2,new\n")
    (tmp_path / "o.csv").write_text("old")
    before = set(tmp_path.iterdir())
    assert main(["predict", "m.json", "parts", "--output", "o.csv"]) == 2
    assert "line 3 of '3.csv'" in capsys.readouterr().err
    assert ((tmp_path / "o.csv").read_text(), set(tmp_path.iterdir())) == ("old", before)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("predict m.json parts --output parts/0.csv", "overwrite"),
        ("pca parts --output parts/../parts/1.csv", "overwrite"),
        ("regress parts y~x --save parts/2.parquet", "overwrite"),
        ("predict m.json parts --output o.xlsx", "Write it as .csv"),
        ("pca parts --output o.xlsx", "Write it as .csv"),
        ("predict m.json parts --json", "cannot stream"),
        ("regress absent.csv y~x --stream", "Cannot read 'absent.csv'"),
        ("regress t.csv y~x --stream --family lad", "would need about"),
        ("regress t.csv y~x --scheduler nonsense", "takes an address"),
        ("regress t.csv y~x --scheduler nonsense --no-stream", "not both"),
    ],
)
def test_refusals(words, cause, capsys):
    assert main(words.split()) == 2
    assert cause in capsys.readouterr().err


def test_a_scheduler_that_cannot_be_reached(capsys, monkeypatch):
    monkeypatch.setattr(source, "_PATIENCE_SECONDS", 0.3)
    with socket.socket() as ours:  # Bound, so that the port is no one else's, but deaf.
        ours.bind(("127.0.0.1", 0))
        words = ["regress", "t.csv", "y ~ x", "--scheduler", f"127.0.0.1:{ours.getsockname()[1]}"]
        assert main(words) == 2
        assert "No Dask scheduler answers" in capsys.readouterr().err
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert main(words) == 2
        assert "fitproof[dask]" in capsys.readouterr().err
