"""Every estimator behaves as scikit-learn expects one to."""

import inspect
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import draw
from sklearn import cluster, covariance, decomposition, linear_model, svm
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
)

import fitproof as fp
from fitproof import estimators as ours

THEIRS = {
    name: getattr(module, name)
    for module in (cluster, covariance, decomposition, linear_model, svm)
    for name in ours.__all__
    if hasattr(module, name) and not name.startswith("SGD")
}


# tests/online runs the SGD estimators' checks.
@pytest.mark.parametrize("name", [name for name in ours.__all__ if not name.startswith("SGD")])
def test_scikit_learns_checks(name):
    estimator = getattr(ours, name)()
    if name in ("LassoCV", "ElasticNetCV"):
        estimator.set_params(alphas=4, cv=3)
    check_estimator(estimator, on_skip=None)
    check_dataframe_column_names_consistency(name, estimator)


@pytest.mark.parametrize("name", THEIRS)
def test_parameters_and_defaults_are_scikit_learns(name):
    """Ours take the parameters of several of its releases, so they may have more."""
    if name in ("LassoCV", "ElasticNetCV", "LogisticRegression", "RidgeCV"):
        pytest.importorskip("sklearn", "1.9")  # Its own options were others before.
    own, theirs = (inspect.signature(k).parameters for k in (getattr(ours, name), THEIRS[name]))
    in_order = [each.name for each in theirs.values() if each.kind is each.POSITIONAL_OR_KEYWORD]
    assert list(own)[: len(in_order)] == in_order
    assert set(theirs) <= set(own)
    for each in theirs.values():
        if each.name != "solver" and each.default != "deprecated":
            assert own[each.name].default == each.default, each.name


@pytest.mark.parametrize("name", THEIRS)
def test_fitted_attributes_are_scikit_learns(name):
    if name in ("LassoCV", "ElasticNetCV"):
        pytest.importorskip("sklearn", "1.7")  # Its own options were others before.
    case = draw("squared")
    X, y = pd.DataFrame(case.X, columns=list("abcdef")), (case.y > 0).astype(int)
    options = {"alphas": 3} if name in ("LassoCV", "ElasticNetCV") else {}
    model, other = getattr(ours, name)(**options).fit(X, y), THEIRS[name](**options).fit(X, y)
    for attribute in (each for each in vars(other) if each.endswith("_") and each[0] != "_"):
        found = getattr(model, attribute)
        if attribute not in ("costs_", "n_iter_"):
            assert np.shape(found) == np.shape(getattr(other, attribute)), attribute
    assert model.solution_.status == "optimal"


def test_a_pipeline_is_searched_in_other_processes():
    case = draw("squared")
    model = ours.Regressor(fp.Huber, fp.L1(), loss_params={"delta": 2}, subject_to=[fp.Box(-1, 1)])
    grid = {"regressor__alpha": [1, 1e3], "regressor__penalty": [fp.L1(), fp.TV() + fp.L2()]}
    search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=3, error_score="raise")
    alone = clone(search).fit(case.X, case.y)
    with joblib.parallel_config("loky"):
        together = pickle.loads(pickle.dumps(search.set_params(n_jobs=2).fit(case.X, case.y)))
    assert together.best_params_["regressor__alpha"] == 1
    assert_allclose(together.cv_results_["mean_test_score"], alone.cv_results_["mean_test_score"])
    assert_allclose(together.predict(case.X), alone.predict(case.X))


def test_one_estimator_does_not_load_the_others():
    code = (
        "import sys; from fitproof.estimators import Lasso, LogisticRegression;"
        "print([m for m in sys.modules if m.startswith(('fitproof.models', 'sklearn.cluster'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ours.Lasso(-1), "alpha"),
        (ours.Lasso(positive="no"), "positive"),
        (ours.Ridge([1, 2]), "alpha"),
        (ours.Ridge(fit_intercept="no"), "fit_intercept"),
        (ours.ElasticNet(l1_ratio=2), "l1_ratio"),
        (ours.GroupLasso(groups=[0, 1]), "6"),
        (ours.LassoCV(alphas=0), "alphas"),
        (ours.LassoCV(cv=1), "split"),
        (ours.ElasticNetCV(l1_ratio=0), "List the alphas"),
        (ours.RidgeCV([0, 1]), "above zero"),
        (ours.RidgeCV(cv=3, alpha_per_target=True), "cv=None"),
        (ours.QuantileRegressor(quantile=1), "quantile"),
        (ours.LogisticRegression("l3"), "penalty"),
        (ours.LogisticRegression(C=0), "C must"),
        (ours.LogisticRegression(class_weight="even"), "class_weight"),
        (ours.LogisticRegression(class_weight={0: -1}), "class_weight"),
        (ours.LinearSVC(multi_class="crammer_singer"), "multi_class"),
        (ours.Regressor(fp.Hinge), "loss must"),
        (ours.Regressor("huber", loss_params={"epsilon": 1}), "loss_params"),
        (ours.Regressor("cox"), "two columns"),
        (ours.Regressor(penalty=fp.L1), "Call it"),
        (ours.Classifier("huber"), "loss must"),
        (ours.PCA(7), "components"),
        (ours.GraphicalLasso("cv"), "alpha"),
        (ours.SpectralClustering(assign_labels="best"), "assign_labels"),
    ],
    ids=str,
)
def test_what_cannot_be_honoured_is_refused(model, message):
    case = draw("squared")
    with pytest.raises(fp.InputError, match=message):
        model.fit(case.X, (case.y > 0).astype(int))
