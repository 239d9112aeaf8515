"""Ten variables are all correlated, but each depends directly on its two neighbours alone."""

import matplotlib.pyplot as plt
import numpy as np

import fitproof as fp

p = 10
step = np.roll(np.eye(p), 1, axis=1)
precision = np.eye(p) - 0.45 * (step + step.T)  # A ring.
sample = np.random.default_rng(0).multivariate_normal(
    np.zeros(p), np.linalg.inv(precision), 1000, method="cholesky"
)

fit = fp.graphical_lasso(sample)
print(fit)
parameters, unrestricted = p + len(fit.edges), p * (p + 1) // 2
print(f"The network has {parameters} parameters, where a full covariance has {unrestricted}")

figure, panels = plt.subplots(1, 2, figsize=(7, 3.1), layout="constrained")
tables = {"Correlations": np.corrcoef(sample.T), "Partial correlations": fit.partial_correlations}
for panel, (name, table) in zip(panels, tables.items(), strict=True):
    colours = panel.imshow(table, cmap="RdBu_r", vmin=-1, vmax=1)
    panel.set(title=name, xticks=range(p), yticks=range(p))
figure.colorbar(colours)
figure.savefig("gaussian_network.png")
