"""A real cluster on loopback loses a worker in the middle of a pass."""

import json

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import fitproof as fp
from fitproof.cli import main
from fitproof.models.regression import streaming


def test_the_answer_survives_a_lost_worker(tmp_path, monkeypatch, capsys):
    rng = np.random.default_rng(4)
    data = pd.DataFrame({"x": rng.normal(size=12_000), "g": rng.choice(list("abc"), 12_000)})
    data["y"] = 1 * (rng.logistic(size=len(data)) < data["x"] + (data["g"] == "b"))
    data.to_parquet(path := tmp_path / "t.parquet", row_group_size=1000)
    whole, alone = (fp.regress("y ~ x + g", path, "binomial", stream=s) for s in (False, True))
    ended = []

    def end_a_worker(tally):
        """In the first Newton pass, when one of twelve parts is done."""
        if tally.passes == 4 and tally.rows and not ended:
            ended.append(cluster.workers[0].process.process)
            cluster.workers[0].process.on_exit = lambda _: None  # So that it is not started again.
            cluster.sync(ended[0].kill)

    monkeypatch.setattr(streaming, "watching", lambda _: end_a_worker)
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster:
        words = ["regress", str(path), "y ~ x + g", "--family", "binomial", "--json"]
        lost = cluster.workers[0].worker_address
        assert main([*words, "--scheduler", cluster.scheduler_address]) == 0
        record = json.loads(capsys.readouterr().out)
        with Client(cluster) as client:
            assert lost not in client.nthreads()  # Its nanny may have started another.
            assert fp.pca(path, stream=True).solution.status == "optimal"
    assert not ended[0].is_alive()
    assert (record["status"], record["n"]) == ("optimal", len(data))
    for fit in (whole, alone):
        assert record["coef"] == pytest.approx(fit.coef.to_dict(), rel=1e-8)
        assert record["std_error"] == pytest.approx(fit.table()["std_error"].to_dict(), rel=1e-8)
        assert record["certificate"]["objective"] == pytest.approx(fit.solution.objective, rel=1e-8)
