"""The network command: what it prints and writes, and how it exits."""

import json

import numpy as np
import pandas as pd
import pytest

from fitproof.cli import main

A, B, C = np.random.default_rng(0).standard_normal((3, 300))
TABLE = pd.DataFrame({"语文": A, "=b": A + B, "c": 1000 * (A + B + C), "word": "x", "flat": 2.5})
LINKED = "--columns", "语文,=b,c"


@pytest.fixture
def command(capsys, tmp_path):
    TABLE.to_csv(file := tmp_path / "marks.csv", index=False)

    def run(*arguments):
        return main(["network", str(file), *map(str, arguments)]), *capsys.readouterr()

    return run


def test_edges_are_printed_written_and_drawn(command, tmp_path):
    edges, picture = tmp_path / "edges.csv", tmp_path / "network.png"
    status, out, _ = command(*LINKED, "--output", edges, "--plot", picture)
    assert status == 0
    assert "语文 – =b" in out
    assert picture.read_bytes().startswith(b"\x89PNG")
    strongest = pd.read_csv(edges).head(2)
    assert set(strongest["source"] + strongest["target"]) == {"语文'=b", "'=bc"}


def test_json_holds_the_inverse_at_alpha_zero(command):
    record = json.loads(command(*LINKED, "--alpha", 0, "--json")[1])
    expected = np.linalg.inv(TABLE[record["columns"]].cov(ddof=0))
    np.testing.assert_allclose(record["precision"], expected, rtol=1e-8)
    assert (record["status"], len(record["edges"])) == ("optimal", 3)


def test_the_scale_of_alpha_follows_its_option(command):
    def standardized(*options):
        return json.loads(command(*LINKED, *options, "--json")[1])["standardized"]

    assert standardized("--alpha", "cv")
    assert standardized("--alpha", 0.1, "--standardize")
    assert not standardized("--alpha", 0.1)
    assert not standardized("--no-standardize")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [((), 1, "flat"), (("--alpha", "big"), 2, "alpha"), (("--output", "e.xls"), 2, ".csv")],
)
def test_refusals(command, arguments, status, message):
    found, out, err = command(*arguments)
    assert (found, out) == (status, "")
    assert message in err


def test_no_file_in_an_input_folder_is_overwritten(tmp_path, capsys):
    (part := tmp_path / "part.csv").write_text("a,b\n1,2\n2,1\n3,5\n4,3\n")
    assert main(["network", str(tmp_path), "--output", str(part)]) == 2
    assert "would overwrite" in capsys.readouterr().err
