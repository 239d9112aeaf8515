"""The scaling and the count that are chosen by default."""

import numpy as np
import pytest
from cluster_shapes import moons, rings
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score as agreement

import fitproof as fp
from fitproof.estimators import SpectralClustering


def test_wines_in_their_own_units():
    X, truth = datasets.load_wine(return_X_y=True)
    found = fp.spectral_clustering(X)
    assert agreement(truth, found.labels) > 0.85
    assert "divided by its range" in " ".join(found.summary().split())
    assert (found.predict(X) == found.labels).all()
    assert agreement(truth, SpectralClustering(3).fit_predict(X)) > 0.85
    assert fp.spectral_clustering(X, standardize=False).scaling == "none"
    assert fp.spectral_clustering(X, 3, scale=50).scaling == "none"


@pytest.mark.parametrize("column", range(4))
@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_one_columns_unit_does_not_decide(column, unit):
    X, truth = datasets.load_iris(return_X_y=True)
    X[:, column] *= unit
    assert agreement(truth, fp.spectral_clustering(X, 3).labels) > 0.7


def test_a_fill_value_does_not_shrink_its_column():
    X, truth = moons(300, 0)
    X = np.r_[X * [1000, 1], [[0, 1e37]]]
    assert agreement(truth, fp.spectral_clustering(X, 2).labels[:-1]) == 1


def test_groups_along_one_column_keep_their_unit():
    truth = np.arange(450) % 3
    X = np.random.default_rng(1).normal(size=(450, 9))
    X[:, 0] += 10 * truth
    found = fp.spectral_clustering(X)
    assert (found.scaling, agreement(truth, found.labels)) == ("none", 1)


def test_a_flag_or_a_count_makes_no_clusters():
    rng, truth = np.random.default_rng(2), np.arange(400) % 2
    income = 1000 * (rng.normal(size=400) + 8 * truth)
    X = np.c_[income, 1e6 * rng.integers(0, 2, 400), rng.poisson(2, 400)]
    assert agreement(truth, fp.spectral_clustering(X).labels) > 0.95


def test_digits_are_counted():
    X, truth = datasets.load_digits(return_X_y=True)
    found = fp.spectral_clustering(X)
    assert found.clusters >= 7
    assert agreement(truth, found.labels) > 0.6


def test_one_very_clean_cut_hides_no_others():
    centres = [[0, 0], [6, 0], [0, 6], [60, 60]]
    X, truth = datasets.make_blobs(600, centers=centres, random_state=0)
    assert agreement(truth, fp.spectral_clustering(X).labels) > 0.95


def test_a_ring_is_not_cut_into_arcs():
    X, truth = rings(600, 1)
    blob = np.random.default_rng(0).normal(3, 0.1, (200, 2))
    found = fp.spectral_clustering(np.r_[X, blob])
    assert agreement(np.r_[truth, [2] * 200], found.labels) == 1


@pytest.mark.parametrize("law", ["normal", "uniform", "lognormal"])
@pytest.mark.parametrize("shape", [(200, 1), (300, 2), (150, 10), (100, 300)])
def test_noise_is_one_cluster(law, shape):
    X = getattr(np.random.default_rng(3), law)(size=shape)
    X[:, 0] *= 1000
    assert fp.spectral_clustering(X).clusters == 1


def test_a_long_blob_is_one_cluster():
    X = np.random.default_rng(4).uniform(size=(500, 2)) @ [[8, 6], [-0.6, 0.8]]
    assert fp.spectral_clustering(X).clusters == 1


def test_one_column_is_split_at_valleys_and_not_at_chance_gaps():
    rng = np.random.default_rng(5)
    counts = [fp.spectral_clustering(rng.lognormal(size=(60, 1))).clusters for _ in range(20)]
    assert counts.count(1) >= 18
    truth = np.arange(30) % 3
    X = (rng.normal(size=30) + 12 * truth)[:, None]
    assert agreement(truth, fp.spectral_clustering(X).labels) == 1
