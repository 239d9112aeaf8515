"""PCA, GraphicalLasso and SpectralClustering against scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import DATA, assert_close, draw, hard_cases
from scipy import sparse
from sklearn import cluster, covariance, datasets, decomposition
from sklearn.metrics import adjusted_rand_score

from fitproof import InputError
from fitproof.estimators import PCA, GraphicalLasso, SpectralClustering


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("count", [None, 2, 0.8, "mle"])
def test_pca(count, whiten, form):
    X = draw("squared").X * [9, 5, 3, 1, 1, 1] + 4
    ours, theirs = PCA(count, whiten=whiten), decomposition.PCA(count, whiten=whiten)
    scores = ours.fit_transform(form(X))
    assert_close(scores, theirs.fit_transform(X), 1e-10)
    for name in (each for each in vars(theirs) if each.endswith("_") and each[0] != "_"):
        assert_close(getattr(ours, name), getattr(theirs, name), 1e-10)
    assert_close(ours.inverse_transform(scores), theirs.inverse_transform(scores), 1e-10)
    assert ours.score(X) == pytest.approx(theirs.score(X))


def test_pca_of_far_data_keeps_its_digits_and_names():
    case = hard_cases()["pca-survey-coordinates"]
    table = pd.read_csv(DATA / "hard" / "pca-survey-coordinates.csv", float_precision="round_trip")
    scores = PCA(case["call"]["n_components"]).set_output(transform="pandas").fit_transform(table)
    assert_allclose(scores.var(), case["expect"]["explained_variance"], case["expect"]["rtol"])
    assert scores.columns[0] == "pca0"


@pytest.mark.parametrize("options", [{}, {"assume_centered": True}, {"covariance": "precomputed"}])
def test_graphical_lasso(options):
    X = draw("squared").X
    given = np.cov(X.T) if "covariance" in options else X
    tight = {"tol": 1e-10, "enet_tol": 1e-12, "max_iter": 1000}
    ours = GraphicalLasso(0.1, **options, **tight).fit(given)
    theirs = covariance.GraphicalLasso(0.1, **options, **tight).fit(given)
    for name in ("precision_", "covariance_", "location_"):
        assert_close(getattr(ours, name), getattr(theirs, name), 1e-6)
    assert ours.costs_[-1][0] == pytest.approx(theirs.costs_[-1][0])
    assert ours.score(X) == pytest.approx(theirs.score(X))
    assert len(ours.result_.edges) == np.count_nonzero(np.triu(theirs.precision_, 1))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"gamma": 0.3, "n_init": 20},
        {"affinity": "nearest_neighbors", "n_neighbors": 50},
        {"affinity": "laplacian", "assign_labels": "discretize"},
        {"assign_labels": "cluster_qr"},
        {"n_components": 2},
    ],
    ids=str,
)
def test_spectral_clustering(options):
    X = datasets.make_blobs(120, centers=[[0, 0], [5, 0], [2, 5]], random_state=0)[0]
    ours = SpectralClustering(3, random_state=0, **options).fit(X)
    theirs = cluster.SpectralClustering(3, random_state=0, **options).fit(X)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    assert abs(ours.affinity_matrix_ - theirs.affinity_matrix_).max() < 1e-12


@pytest.mark.parametrize(
    "model", [SpectralClustering(None, affinity="self_tuning"), SpectralClustering(2, gamma=50)]
)
def test_rings_far_from_the_origin_are_found(model):
    X, rings = datasets.make_circles(300, noise=0.03, factor=0.4, random_state=0)
    assert adjusted_rand_score(model.fit_predict(X + 1e9), rings) == 1


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_pca_reads_large_data_in_place_and_still_checks_it(kind):
    X = (np.random.default_rng(0).random((40_003, 77)) * np.arange(1, 78) + 1e3).astype(kind)
    model = PCA(9).fit(X)
    assert model.solution_.status == "optimal"
    expected = np.linalg.eigvalsh(np.cov(X.T))[::-1][:9]
    assert model.explained_variance_ == pytest.approx(expected, rel=1e-11)
    for bad in (np.nan, np.inf, *[1e200] * (kind == np.float64)):
        X[31_000, 5] = bad
        with pytest.raises(InputError, match="row 31000, column 5"):
            PCA(9).fit(X)
