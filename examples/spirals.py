"""Spectral clustering follows three spirals that k-means cuts across."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import fitproof as fp

rng = np.random.default_rng(0)
arm, radius = np.arange(900) % 3, np.linspace(0.2, 1, 900)
angle = 2 * np.pi * (radius + arm / 3)
points = radius[:, None] * np.c_[np.cos(angle), np.sin(angle)] + rng.normal(0, 0.015, (900, 2))

found = fp.spectral_clustering(points)  # It is not told how many clusters there are.
labels = {
    "Spectral clustering": found.labels,
    "k-means": KMeans(3, n_init=10, random_state=0).fit_predict(points),
}
agreement = {name: adjusted_rand_score(arm, each) for name, each in labels.items()}
print(f"{found.clusters} clusters found")
for name, score in agreement.items():
    print(f"{name}: adjusted Rand index {score:.3f}")

figure, panels = plt.subplots(1, 2, figsize=(7, 3.6), layout="constrained")
for panel, (name, each) in zip(panels, labels.items(), strict=True):
    panel.scatter(*points.T, c=[f"C{label}" for label in each], s=6)
    panel.set(title=name, aspect="equal", xticks=[], yticks=[])
figure.savefig("spirals.png")
