"""Planted clusters, each as (points, labels)."""

import numpy as np
from sklearn import datasets


def spirals(n, seed, noise=0.01, turns=1.0, even=True):
    rng = np.random.default_rng(seed)
    labels = np.arange(n) % 3
    t = np.linspace(0.2, 1, n) if even else np.sqrt(rng.uniform(0.04, 1, n))
    angle = 2 * np.pi * (turns * t + labels / 3)
    arms = t[:, None] * np.c_[np.cos(angle), np.sin(angle)]
    return arms + noise * rng.standard_normal((n, 2)), labels


def moons(n, seed, noise=0.06):
    return datasets.make_moons(n, noise=noise, random_state=seed)


def rings(n, seed, noise=0.04, even=True):
    if even:
        return datasets.make_circles(n, noise=noise, factor=0.5, random_state=seed)
    rng = np.random.default_rng(seed)
    labels, angle = np.arange(n) % 2, rng.uniform(0, 2 * np.pi, n)
    circles = (1 - 0.6 * labels[:, None]) * np.c_[np.cos(angle), np.sin(angle)]
    return circles + noise * rng.standard_normal((n, 2)), labels


def blobs(n, seed, spreads=(0.15, 0.5, 1.2), shares=(0.5, 0.3, 0.2)):
    sizes = [round(n * share) for share in shares]
    centres = [[0, 0], [3, 0], [2, 7]]
    return datasets.make_blobs(sizes, centers=centres, cluster_std=spreads, random_state=seed)
