"""The phase command: what it prints and writes, and how it exits."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fitproof as fp
from fitproof.cli import main

RANDOM = np.random.default_rng(0)
A, X, IMAGE = RANDOM.normal(size=(30, 3)), np.array([1.0, -2, 3]), RANDOM.random((6, 8))
FOURIER = fp.Fourier(IMAGE.shape, 4, padding=1.5)


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(A, columns=["a", "b", "c"])
    table.to_csv("A.csv", index=False)
    table.assign(size=abs(A @ X)).to_csv("both.csv", index=False)
    np.save("b.npy", abs(A @ X))
    np.save("wrong.npy", abs(A @ X)[::-1])
    np.save("masks.npy", FOURIER.masks)
    np.save("spectra.npy", FOURIER.magnitudes(IMAGE))
    np.save("plain.npy", abs(np.fft.fft2(IMAGE, (12, 16))))
    Path("text.npy").write_text("1,2,3")
    return lambda line: (main(["phase", *line.split()]), *capsys.readouterr())


def test_tables_in_and_out(command):
    line = "both.csv --column size --matrix both.csv --columns a,b,c --output x.csv"
    status, out, err = command(line)
    assert (status, err) == (0, "")
    assert "Verdict: optimal" in out
    assert np.allclose(pd.read_csv("x.csv")["value"], X)


def test_an_image_from_padded_spectra(command):
    assert command("spectra.npy --masks masks.npy --output x.npy --plot x.png")[0] == 0
    assert np.allclose(np.load("x.npy"), IMAGE)
    assert Path("x.png").read_bytes().startswith(b"\x89PNG")
    command("spectra.npy --masks masks.npy --output x.csv")
    table = pd.read_csv("x.csv")
    assert np.allclose(table["real"], IMAGE[table["axis_0"], table["axis_1"]])


def test_json(command):
    record = json.loads(command("b.npy --matrix A.csv --method lift --json")[1])
    assert (record["recovered"], record["status"]) == (True, "optimal")
    assert record["x"]["value"] == pytest.approx(X)
    assert record["rank_one_share"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("line", "expected", "words"),
    [
        ("plain.npy --shape 6,8 --real", 0, "flips and shifts"),
        ("wrong.npy --matrix A.csv --restarts 3", 1, "not recovered"),
        ("b.npy", 2, "one of --matrix"),
        ("both.csv --matrix A.csv", 2, "--column"),
        ("b.npy --matrix A.csv --column size", 2, "no names"),
        ("text.npy --matrix A.csv", 2, "not a whole .npy"),
        ("absent.npy --matrix A.csv", 2, "Cannot read"),
        ("plain.npy --shape 6,x", 2, "whole number"),
        ("b.npy --matrix A.csv --output b.npy", 2, "overwrite"),
    ],
)
def test_doubts_failures_and_refusals(command, line, expected, words):
    status, _, err = command(line)
    assert status == expected
    assert words in err
