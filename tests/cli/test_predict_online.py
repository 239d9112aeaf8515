import numpy as np

from fitproof.cli import main
from fitproof.estimators import OnlineLinearRegression


def test_predict_refuses_an_online_estimator_by_name(tmp_path, capsys):
    x = np.arange(5.0)
    OnlineLinearRegression().fit(x[:, None], x**2).save(tmp_path / "model.json")
    (tmp_path / "new.csv").write_text("x\n1\n2\n")
    assert main(["predict", str(tmp_path / "model.json"), str(tmp_path / "new.csv")]) == 2
    assert "online estimator" in capsys.readouterr().err
