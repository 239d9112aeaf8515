from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cluster_shapes import blobs, moons, rings, spirals
from scipy import sparse
from scipy.linalg import eigh
from scipy.sparse.csgraph import laplacian as scipy_laplacian
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score as agreement

import fitproof as fp
from fitproof.display.language import language
from fitproof.models.clustering.graphs import given_graph
from fitproof.models.clustering.residuals import eigen_certificate

LAPLACIANS = ["random_walk", "symmetric", "unnormalized"]


def path(n):
    return sparse.diags_array([np.ones(n - 1)] * 2, offsets=[1, -1])


@pytest.mark.parametrize("shape", [spirals, moons, rings, blobs])
@pytest.mark.parametrize(("n", "unit"), [(150, 1e-3), (400, 1e4), (1200, 1)])
def test_defaults_find_the_shapes(shape, n, unit):
    X, truth = shape(n, n)
    for clusters in (truth.max() + 1, None):
        assert agreement(truth, fp.spectral_clustering(unit * X, clusters).labels) > 0.95


@pytest.mark.parametrize(("unit", "offset"), [(1e-200, 0), (1e130, 0), (1, 1e9)])
def test_extreme_units(unit, offset):
    X, truth = moons(200, 0)
    data = np.c_[X * unit + offset, np.ones(200)]
    data.flags.writeable = False
    assert agreement(truth, fp.spectral_clustering(data).labels) == 1


def test_moons_that_touch():
    X, truth = moons(1000, 2, noise=0.1)
    assert agreement(truth, fp.spectral_clustering(X).labels) > 0.95


def test_noise_between_many_points_does_not_join_the_arms():
    X, truth = spirals(25_000, 0, noise=0.04, even=False)
    assert agreement(truth, fp.spectral_clustering(X, 3, 10).labels) > 0.97


@pytest.mark.parametrize("laplacian", LAPLACIANS)
@pytest.mark.parametrize("n", [60, 400])
def test_a_gaussian_graph_matches_the_textbook(laplacian, n):
    X = np.random.default_rng(n).normal(size=(n, 2))
    X[:5] = X[5]
    apart = cdist(X, X)
    W = np.exp(-(apart**2) / (2 * 0.5**2)) * (apart > 0)
    found = fp.spectral_clustering(X, 3, graph="gaussian", scale=0.5, laplacian=laplacian)
    L = scipy_laplacian(W, normed=laplacian != "unnormalized")
    assert found.eigenvalues == pytest.approx(eigh(L)[0][:4], abs=1e-9)
    cuts = np.array([W[found.labels == c][:, found.labels != c].sum() for c in range(3)])
    assert found.cut == pytest.approx(cuts.sum() / 2)
    assert found.ratio_cut == pytest.approx(sum(cuts / np.bincount(found.labels)))
    assert found.normalized_cut == pytest.approx(sum(cuts / np.bincount(found.labels, W.sum(1))))
    if laplacian == "random_walk":
        walked = W @ found.embedding / W.sum(1)[:, None]
        assert walked == pytest.approx(found.embedding * (1 - found.eigenvalues[:3]), abs=1e-5)


@pytest.mark.parametrize(("n", "unit"), [(20, 1e-100), (6000, 1e50)])
def test_a_path_has_its_closed_form(n, unit):
    found = fp.spectral_clustering(unit * path(n), 2, graph="precomputed", laplacian="unnormalized")
    exact = 2 - 2 * np.cos(np.pi * np.arange(3) / n)
    assert found.eigenvalues / unit == pytest.approx(exact, rel=1e-6)
    assert found.cut / unit == pytest.approx(1)


def test_hubs_and_random_graphs():
    rng, n = np.random.default_rng(0), 4000
    start = np.repeat(np.arange(n), 6)
    end = (2 * rng.integers(n // 2, size=6 * n) + start % 2 + (rng.random(6 * n) < 0.03)) % n
    W = sparse.csr_array((np.ones(6 * n), (start, end)), shape=(n, n))
    found = fp.spectral_clustering(W + W.T, 2, graph="precomputed")
    assert agreement(np.arange(n) % 2, found.labels) > 0.99
    star = sparse.csr_array((np.ones(n), (np.zeros(n, int), np.arange(n))), shape=(n, n))
    found = fp.spectral_clustering(star + star.T, graph="precomputed")
    assert found.eigenvalues[1:] == pytest.approx(1)


def test_the_certificate_rejects_a_wrong_vector():
    graph, wave = given_graph(path(50)), np.cos(np.pi * (np.arange(50) + 0.5) / 50)[:, None] / 5
    assert eigen_certificate(graph, "unnormalized", wave, 1e-8).optimal
    assert not eigen_certificate(graph, "unnormalized", np.roll(wave, 1), 1e-8).optimal
    assert not eigen_certificate(graph, "unnormalized", np.c_[wave, wave], 1e-8).optimal


def test_an_unreachable_tolerance_is_reported():
    with pytest.warns(fp.StoppedWarning):
        found = fp.spectral_clustering(path(30), 2, graph="precomputed", tol=1e-30)
    assert "stopped" in found.summary()


@pytest.mark.parametrize("neighbors", [None, 3, 10])
def test_two_groups_of_repeated_points(neighbors):
    table = pd.read_csv(Path(__file__).parents[1] / "data/hard/two-groups-of-repeated-points.csv")
    found = fp.spectral_clustering(table, 2, neighbors, columns=["u", "v"])
    assert agreement(table["label"], found.labels) == 1


def test_extra_parts_join_their_closest():
    X = np.random.default_rng(0).normal(size=(200, 2)) + np.repeat([0, 30, 200, 230], 50)[:, None]
    assert agreement(np.arange(200) // 100, fp.spectral_clustering(X, 2).labels) == 1
    assert fp.spectral_clustering(X).clusters == 4


def test_strays_use_up_no_cluster():
    W = sparse.block_diag([path(100), path(2), np.zeros((1, 1))])
    found = fp.spectral_clustering(W, 2, graph="precomputed")
    assert (found.cut, sorted(found.sizes)) == (1, [50, 53])
    X, truth = moons(400, 0)
    far = np.random.default_rng(0).uniform(-20, 20, (8, 2))
    assert agreement(truth, fp.spectral_clustering(np.r_[X, far], 2).labels[:400]) == 1


@pytest.mark.parametrize("graph", ["neighbors", "gaussian"])
@pytest.mark.parametrize("laplacian", LAPLACIANS)
def test_tiny_data_gets_every_cluster_asked_for(graph, laplacian):
    for n in (1, 2, 3, 7):
        X = np.random.default_rng(n).normal(size=(n, 1))
        for k in (None, 1, n):
            found = fp.spectral_clustering(np.r_[X, X], k, graph=graph, laplacian=laplacian)
            assert len(set(found.labels)) == (k or found.clusters)
            assert "optimal" in found.summary()


def test_one_blob_is_one_cluster():
    assert fp.spectral_clustering(np.random.default_rng(0).normal(size=(500, 2))).clusters == 1


def test_many_columns_in_different_units():
    truth = np.arange(300) % 3
    X = np.random.default_rng(0).normal(size=(300, 20)) + 3 * truth[:, None]
    X[:, 0] = 1e6 * np.random.default_rng(1).normal(size=300)
    found = fp.spectral_clustering(X, standardize=True)
    assert agreement(truth, found.labels) == 1
    assert (found.predict(X) == found.labels).all()


def test_predict_by_name_and_by_weights():
    (X, truth), (new, expected) = moons(300, 0), moons(100, 1)
    found = fp.spectral_clustering({"a": X[:, 0], "b": X[:, 1]})
    predicted = found.predict({"b": new[:, 1], "a": new[:, 0]})
    assert agreement(np.r_[truth, expected], np.r_[found.labels, predicted]) == 1
    with pytest.raises(fp.InputError, match="3 columns"):
        found.predict(np.ones((1, 3)))
    found = fp.spectral_clustering(path(10), 2, graph="precomputed")
    assert (found.predict(np.eye(10)) == found.labels).all()
    with pytest.raises(fp.InputError, match="no weight"):
        found.predict(np.zeros((1, 10)))


def test_summary_and_plot_in_chinese():
    found = fp.spectral_clustering(moons(150, 0)[0])
    with language("zh"):
        assert "分为 2 类" in found.summary()
        assert [len(line.get_xdata()) for line in found.plot().axes[0].lines] == [75, 75]


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (np.ones((5, 2)), {"clusters": 2}, "distinct"),
        (np.eye(3), {"clusters": 1.5}, "whole number"),
        (np.eye(3), {"laplacian": "other"}, "laplacian"),
        (np.eye(3), {"scale": 0}, "scale"),
        ([[np.nan, 1]], {}, "NaN"),
        (path(3), {}, "sparse"),
        (-path(3), {"graph": "precomputed"}, "negative"),
        (np.tri(3), {"graph": "precomputed"}, "symmetric"),
        (np.ones((2, 3)), {"graph": "precomputed"}, "square"),
        (np.arange(5001)[:, None], {"graph": "gaussian"}, "at most"),
    ],
)
def test_refusals(data, options, cause):
    with pytest.raises(fp.InputError, match=cause):
        fp.spectral_clustering(data, **options)


@pytest.mark.parametrize("standardize", [False, True])
def test_each_cluster_has_a_profile(standardize):
    noise = np.random.default_rng(0).normal(size=(90, 2)).round(1)
    table = pd.DataFrame(noise + np.outer(np.arange(90) < 30, [30, 0]), columns=["far", "same"])
    found = fp.spectral_clustering(table, 2, standardize=standardize)
    means = table.groupby(found.labels).mean()
    pd.testing.assert_frame_equal(found.table(), means, check_index_type=False)
    gap = (means.far[1] - means.far[0]) / table.far.std(ddof=0)
    assert f"Cluster 1 has high far ({gap:+.1f})." in found.summary()
