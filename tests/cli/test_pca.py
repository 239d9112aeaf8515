import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from fitproof.cli import main


@pytest.fixture
def file(tmp_path):
    frame = pd.DataFrame(load_iris().data, columns=["萼长", "b", "c", "d"]).assign(kind="iris")
    frame.loc[150] = [1, np.nan, 1, 1, "unknown"]
    frame.to_csv(tmp_path / "t.csv", index=False)
    return str(tmp_path / "t.csv")


def test_a_share_of_the_correlations(file, capsys):
    assert main(["pca", file, "--scale", "--components", "0.9", "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert record["explained_variance"] == pytest.approx({"PC1": 2.918498, "PC2": 0.9140305})
    assert record["components"]["PC1"]["萼长"] == pytest.approx(0.5210659)
    assert record["status"] == "optimal"


def test_scores_are_written_beside_their_rows(file, tmp_path, capsys):
    output, plot = tmp_path / "o.csv", tmp_path / "p.png"
    assert (
        main(["pca", file, "--components", "2", "--output", str(output), "--plot", str(plot)]) == 0
    )
    assert "1 row left out" in capsys.readouterr().out
    assert plot.stat().st_size
    written = pd.read_csv(output)
    assert list(written)[-3:] == ["kind", "PC1", "PC2"]
    assert written["PC1"][0] == pytest.approx(-2.684126)
    assert np.isnan(written["PC1"][150])


def test_chosen_columns(file, capsys):
    assert main(["pca", file, "--columns", "c, d", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["n"] == 151


def test_bad_input(file):
    for options in (["--components", "9"], ["--columns", "kind"], ["--output", file]):
        assert main(["pca", file, *options]) == 2
