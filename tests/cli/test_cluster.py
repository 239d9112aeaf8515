import json

import pandas as pd
import pytest
from cluster_shapes import moons

from fitproof.cli import main


@pytest.fixture
def file(tmp_path):
    X, truth = moons(200, 0)
    table = pd.DataFrame({"横": X[:, 0], "纵": X[:, 1], "kind": [f"k{each}" for each in truth]})
    table.loc[3, "横"] = None
    table.to_csv(tmp_path / "t.csv", index=False)
    return str(tmp_path / "t.csv")


def test_clusters_are_written_beside_their_rows(file, tmp_path, capsys):
    assert main(["cluster", file, "--output", str(tmp_path / "out.csv"), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["sizes"], found["status"]) == ([100, 99], "optimal")
    written = pd.read_csv(tmp_path / "out.csv")
    assert written.index[written["cluster"].isna()].tolist() == [3]
    assert len(written.dropna().groupby(["kind", "cluster"])) == 2


def test_options_and_refusals(file, capsys):
    assert main(["cluster", file, "--clusters", "3", "--columns", "纵", "--neighbors", "12"]) == 0
    assert "200 rows: 3 clusters" in capsys.readouterr().out
    assert main(["cluster", file, "--clusters", "0"]) == 2
    assert main(["cluster", file, "--output", file]) == 2


@pytest.mark.parametrize(
    ("options", "scaling"),
    [([], "range"), (["--standardize"], "deviation"), (["--no-standardize"], "none")],
)
def test_columns_in_different_units(options, scaling, file, capsys):
    table = pd.read_csv(file)
    table.assign(横=1000 * table["横"]).to_csv(file, index=False)
    assert main(["cluster", file, "--json", *options]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["scaling"] == scaling
    assert scaling == "none" or found["sizes"] == [100, 99]
