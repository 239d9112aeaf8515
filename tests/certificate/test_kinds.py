"""A certificate claims only what its kind proves, and one rule gives every verdict."""

import ast
import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import fitproof as fp
from fitproof.certificate.certificate import (
    by_closed_form,
    by_duality,
    by_eigen_residual,
    by_stationarity,
)
from fitproof.certificate.verdict import verdict
from fitproof.models.components.centred import Centred
from fitproof.models.components.residual import certify
from fitproof.models.saving.file import _digest

DATA = Path(__file__).parent.parent / "data"
_RNG = np.random.default_rng(0)
X = _RNG.normal(size=(40, 4))
Y = X @ [2.0, 0.0, -1.0, 0.0] + _RNG.normal(0, 0.3, 40)
TABLE = {"x": X[:, 0], "y": Y, "z": np.exp(X[:, 0]) + _RNG.normal(0, 0.1, 40)}
BOWL = fp.Smooth(lambda w: float(np.cosh(w - 1).sum()), lambda w: np.sinh(w - 1))
RUNS = {
    "lasso": lambda: fp.minimize(fp.SquaredError(X, Y) + fp.L1()),
    "subset": lambda: fp.minimize(fp.SquaredError(X, Y), [fp.L0() <= 2]),
    "orthonormal": lambda: fp.minimize(fp.Quadratic(X.T @ X), [fp.Orthonormal()], shape=(4, 2)),
    "smooth": lambda: fp.minimize(BOWL, start=[0.0, 3.0]),
    "regression": lambda: fp.regress("y ~ x", TABLE),
    "mm": lambda: fp.regress("y ~ x", TABLE, "mm"),
    "curve": lambda: fp.fit_curve("z ~ a*exp(b*x)", TABLE),
    "sparse curve": lambda: fp.fit_curve("y ~ a + b*x + c*x^2", TABLE, penalty=2 * fp.L0()),
    "normal": lambda: fp.maximum_likelihood("norm", Y),
    "logistic": lambda: fp.maximum_likelihood("logistic", Y),
    "cauchy": lambda: fp.maximum_likelihood("cauchy", Y),
    "network": lambda: fp.graphical_lasso(X, 0.1),
    "completion": lambda: fp.complete_matrix(np.where(X > 1, np.nan, X), exact=True),
    "pca": lambda: fp.pca(X, 2),
    "clusters": lambda: fp.spectral_clustering(X + 20 * (np.arange(40) % 2)[:, None], 2),
    "phase": lambda: fp.retrieve_phase(X, np.abs(X @ np.ones(4))),
    "noisy phase": lambda: fp.retrieve_phase(X, np.abs(10 * X.sum(axis=1) + Y / 50), noise=0.1),
}
KINDS = {
    "duality_gap": ["lasso", "orthonormal", "regression", "network", "completion", "phase"],
    "exhaustive_search": ["subset", "sparse curve"],
    "closed_form": ["normal", "logistic"],
    "stationarity": ["smooth", "mm", "curve", "cauchy", "noisy phase"],
    "eigen_residual": ["pca", "clusters"],
}


@pytest.mark.parametrize(("kind", "name"), [(k, name) for k in KINDS for name in KINDS[k]])
def test_each_model_names_its_evidence(kind, name):
    result = RUNS[name]()
    solution = getattr(result, "solution", result)
    proof, has_bound = solution.certificate, kind not in ("stationarity", "eigen_residual")
    assert proof.kind == kind
    assert solution.status == verdict(proof) == ("local" if kind == "stationarity" else "optimal")
    if has_bound:
        assert proof.lower_bound == pytest.approx(proof.objective, rel=1e-3, abs=1e-12)
    else:
        assert proof.lower_bound == -math.inf
        assert "bound" not in str(proof)
        assert result is solution or "It is proved" not in str(result.summary())


def test_the_least_components_pass_too_and_so_no_bound_is_claimed():
    values, vectors = np.linalg.eigh(np.cov(X.T))
    data = Centred.of(X, list("abcd"), False)
    leading = fp.pca(X, 2).decomposition
    proof = certify(data, replace(leading, axes=vectors.T[1::-1], variances=values[1::-1]))
    assert proof.optimal
    assert proof.lower_bound <= values[:2].sum() < proof.objective


@pytest.mark.parametrize(
    ("proof", "status", "words"),
    [
        (by_duality(2, 2, 0, 1e-8), "optimal", ""),
        (by_duality(2, 1, 0.5, 1e-8, stationarity=0), "local", ""),
        (by_duality(2, 1, 0.5, 1e-8), "stopped", "a gap of 5.0e-01"),
        (by_duality(2, 2, 0, 1e-8, violation=3, feasible=False), "stopped", "broken by 3"),
        (by_duality(2, -math.inf, math.nan, 1e-8), "stopped", "no bound on its gap"),
        (by_stationarity(2, 0, math.inf), "local", ""),
        (by_stationarity(2, 1e-3, 1e-8), "stopped", "a stationarity of 1.0e-03"),
        (by_stationarity(2, math.nan, 1e-8), "stopped", "no bound on its stationarity"),
        (by_closed_form(2, 0, 1e-8), "optimal", ""),
        (by_closed_form(2, 1e-3, 1e-8), "stopped", "a stationarity of 1.0e-03"),
        (by_eigen_residual(2, 0, 0, 1e-8, 1e-8), "optimal", ""),
        (by_eigen_residual(2, 0.1, 0, 1e-8, 1e-8), "stopped", "a residual of 1.0e-01"),
        (by_eigen_residual(2, 0, 0.1, 1e-8, 1e-8), "stopped", "orthonormal only to 1.0e-01"),
    ],
)
def test_the_verdict_and_its_one_warning(proof, status, words, recwarn):
    assert verdict(proof) == status
    assert verdict(proof, is_finished=False) == "stopped"
    assert not recwarn
    assert verdict(proof, "It", "of this") == status
    assert [each.category for each in recwarn] == [fp.StoppedWarning] * (status == "stopped")
    for each in recwarn:
        assert words in str(each.message)
        assert str(each.message).endswith(": of this.")
        assert each.filename == __file__


def test_a_kind_without_a_bound_cannot_be_given_one():
    for proof in (by_stationarity(2, 0, 1e-8), by_eigen_residual(2, 0, 0, 1e-8, 1e-8)):
        with pytest.raises(ValueError, match="no lower bound"):
            replace(proof, lower_bound=1.0)


def test_anyones_answer_gets_the_kind_of_the_bound_that_judges_it():
    problem = fp.Problem(fp.SquaredError(X, Y), [fp.L0() <= 2])
    proof = problem.certify([0.0, 1.0, 0.0, 1.0])
    assert proof.kind == "exhaustive_search"
    assert proof.lower_bound == pytest.approx(problem.solve().objective)


def test_only_the_judge_builds_a_certificate():
    package = Path(fp.__file__).parent
    builders = {
        path.relative_to(package).as_posix()
        for path in package.rglob("*.py")
        if "Certificate(" in (text := path.read_text("utf-8"))
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Certificate"
    }
    assert {each for each in builders if not each.startswith("certificate/")} == {
        "models/saving/kinds.py"
    }


@pytest.mark.parametrize(
    ("file", "kind"),
    [
        ("models/gaussian", "duality_gap"),
        ("models/lasso", "duality_gap"),
        ("models/firth", "stationarity"),
        ("models/mm", "stationarity"),
        ("models_2/curve", "duality_gap"),
        ("curves/penalised", "stationarity"),
        ("distributions/normal", "closed_form"),
        ("distributions/function", "stationarity"),
    ],
)
def test_a_released_file_loads_with_its_kind(file, kind):
    path = DATA / f"{file}.json"
    saved, found = json.loads(path.read_text("utf-8"))["model"]["solution"], fp.load(path).solution
    assert "kind" not in saved["certificate"]
    assert (found.certificate.kind, found.status) == (kind, saved["status"])


@pytest.mark.parametrize("name", ["regression", "mm", "sparse curve", "normal"])
def test_a_kind_is_saved_and_is_the_one_inferred_without_it(name, tmp_path):
    fit, path = RUNS[name](), tmp_path / "model.json"
    fit.save(path)
    assert fp.load(path).solution.certificate == fit.solution.certificate
    document = json.loads(path.read_text("utf-8"))
    assert document["model"]["solution"]["certificate"].pop("kind") == fit.solution.certificate.kind
    path.write_text(json.dumps(document | {"version": 2, "sha256": _digest(document["model"])}))
    assert fp.load(path).solution.certificate == fit.solution.certificate
