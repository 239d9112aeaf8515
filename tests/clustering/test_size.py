"""Size may change the method, and never the graph."""

import numpy as np
import pytest
from cluster_shapes import moons, rings
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score as agreement

import fitproof as fp
from fitproof.models.clustering import eigenvectors, k_means, multigrid, neighbours, tuning
from fitproof.models.clustering.graphs import neighbour_graph
from fitproof.models.clustering.request import Request

DEFAULTS = Request(None, None, "neighbors", None, "random_walk", None, 10, 1e-8, 0)


def weights_of(X, count=10):
    distances, which = neighbours.nearest(X, X, count + 1)
    return neighbour_graph(distances[:, 1:], which[:, 1:], np.ones(len(X)), None).weights


def test_the_graph_is_the_manuals():
    X = moons(200, 0, noise=0.1)[0]
    d = cdist(X, X) + np.diag(np.full(200, np.inf))
    ordered = np.sort(d)[:, :10]
    reach, spacing = ordered[:, -1], ordered.mean(axis=1)
    is_near = d <= reach[:, None]
    two = np.linalg.matrix_power(is_near + np.eye(200), 2)
    narrow, wide = (spacing / np.where(hops, spacing, np.inf).min(1) for hops in (two, two @ two))
    thinness = np.minimum(narrow * np.maximum(wide / np.exp(0.7), 1) ** 2, 50)
    t = np.clip(d**2 / np.outer(reach, reach), 1 / 3, 1 + 1 / 9)
    expected = (is_near | is_near.T) * np.exp(-9 * (t - 1 / 3)) / np.outer(thinness, thinness)
    assert weights_of(X).toarray() == pytest.approx(expected)


@pytest.mark.parametrize("copies", [2, 120])
def test_far_points_leave_a_groups_weights_alone(copies):
    X = moons(200, 0, noise=0.1)[0]
    many = np.vstack([X + np.array([10 * copy, 0]) for copy in range(copies)])
    assert weights_of(many)[:200, :200].toarray() == pytest.approx(weights_of(X).toarray())


def test_the_same_graphs_are_tried_at_every_size():
    assert tuning.ladder(100, DEFAULTS) == tuning.ladder(10**7, DEFAULTS)


@pytest.mark.parametrize(
    ("module", "threshold", "value"),
    [
        (neighbours, "_MOST_TREE_COLUMNS", 0),
        (eigenvectors, "_MOST_DIRECT", 10**6),
        (eigenvectors, "_LONG", 100),
        (multigrid, "_COARSEST", 100),
        (k_means, "_MOST_SAMPLED", 100),
    ],
)
def test_either_side_of_a_threshold_gives_one_answer(monkeypatch, module, threshold, value):
    X = moons(600, 2, noise=0.09)[0]
    usual = fp.spectral_clustering(X, 2, 15)
    monkeypatch.setattr(module, threshold, value)
    other = fp.spectral_clustering(X, 2, 15)
    assert (other.labels == usual.labels).all()
    assert other.volumes == pytest.approx(usual.volumes)
    assert other.eigenvalues == pytest.approx(usual.eigenvalues, rel=1e-6)


def test_a_wide_valley_parts_noisy_rings():
    X, truth = rings(9000, 0, noise=0.085)
    assert agreement(truth, fp.spectral_clustering(X, 2, 10).labels) > 0.95


@pytest.mark.parametrize("kind", ["plain", "far groups", "whole numbers", "one outlier", "few"])
def test_neighbours_in_many_columns_are_the_nearest(kind):
    X = np.random.default_rng(0).normal(size=(9 if kind == "few" else 503, 20))
    if kind == "far groups":
        X[:100] += 1e3
        X[100:200] -= 1e9
    if kind == "one outlier":
        X[7] = 1e40
    X = np.sign(X) * (X > 1) if kind == "whole numbers" else X
    distances, which = neighbours.nearest(X, X, 8)
    assert distances == pytest.approx(np.sort(cdist(X, X))[:, :8], rel=1e-12)
    assert distances == pytest.approx(np.linalg.norm(X[which] - X[:, None], axis=2), rel=1e-12)
    assert (np.diff(np.sort(which)) > 0).all()


def test_crowded_eigenvalues_are_exact(monkeypatch):
    X = np.random.default_rng(0).normal(size=(700, 30)) + np.arange(700)[:, None] % 2
    found = fp.spectral_clustering(X, 4, 10)
    monkeypatch.setattr(eigenvectors, "_MOST_DIRECT", 10**6)
    assert found.solution.status == "optimal"
    assert found.eigenvalues[-1] > eigenvectors._CROWDED
    assert found.eigenvalues == pytest.approx(fp.spectral_clustering(X, 4, 10).eigenvalues, 1e-10)


def test_k_means_is_as_tight_as_scikit_learns():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(600, 3)) + 4 * rng.normal(size=(7, 3))[rng.integers(7, size=600)]
    copies = rng.integers(1, 5, 600).astype(float)
    labels = k_means.k_means(X, copies, 7, 0)
    centres = np.array([np.average(X, 0, copies * (labels == j)) for j in range(7)])
    theirs = KMeans(7, n_init=10, random_state=0).fit(X, sample_weight=copies).inertia_
    assert copies @ ((X - centres[labels]) ** 2).sum(axis=1) <= 1.001 * theirs
