"""Ridge, lasso and elastic net on correlated columns, and why only a diamond gives zeros."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import fitproof as fp

# a, b and c are nearly one column, and share the effect equally. d, e and f are noise.
rng = np.random.default_rng(4)
X = rng.normal(size=(60, 6))
X[:, :3] = rng.normal(size=(60, 1)) + 0.1 * X[:, :3]
y = X[:, :3].sum(axis=1) + rng.normal(size=60)
data = pd.DataFrame(X, columns=list("abcdef")).assign(y=y)

fits = {"least squares": fp.regress("y ~ .", data)}
for penalty in ("ridge", "lasso", "elastic_net"):
    fits[penalty] = fp.regress("y ~ .", data, penalty=penalty, alpha=0.3)
slopes = pd.DataFrame({name: fit.coef.drop("Intercept") for name, fit in fits.items()})
print(slopes.round(3))

# The same penalties as limits, on two coefficients whose free fit is (2, 0.5).
A = np.array([[1.0, 0.3], [0.3, 1.0]])
free = np.array([2.0, 0.5])
loss = fp.SquaredError(A, A @ free)
disc = fp.minimize(loss, [fp.L2() <= 1])
diamond = fp.minimize(loss, [fp.L1() <= 1])
print(f"in the disc: {disc.x.round(3)}; in the diamond: {diamond.x.round(3)}")

figure, (bars, *panels) = plt.subplots(
    1, 3, figsize=(9.5, 3), layout="constrained", width_ratios=[1.6, 1, 1]
)
slopes.plot.bar(ax=bars, rot=0, width=0.8, title="Coefficients")
bars.legend(fontsize="small")
grid = np.stack(np.meshgrid(np.linspace(-1.3, 3, 200), np.linspace(-1.8, 2.2, 200)), axis=-1)
height = 0.5 * (((grid - free) @ A.T) ** 2).sum(axis=-1)
for panel, name, order, best in zip(
    panels, ("Disc", "Diamond"), (2, 1), (disc, diamond), strict=True
):
    panel.contourf(*grid.T, np.linalg.norm(grid, order, axis=-1).T, [0, 1], colors="lightblue")
    panel.contour(*grid.T, height.T, best.objective * np.array([0.1, 0.45, 1]), colors="0.5")
    panel.plot(*free, "k+", *best.x, "ro")
    panel.set(title=f"{name}: ({best.x[0]:.2f}, {best.x[1]:.2f})", aspect="equal")
figure.savefig("penalties.png")
