"""Polynomials of degree 0, 1, 3 and 9 through ten noisy points, with their bias and variance."""

import matplotlib.pyplot as plt
import numpy as np

import fitproof as fp

NOISE = 0.3
rng = np.random.default_rng(1)
x = np.linspace(0, 1, 10)
truth = np.sin(2 * np.pi * x)
data = {"x": x, "y": truth + rng.normal(0, NOISE, 10)}

fits = {d: fp.regress(f"y ~ poly(x, {d})" if d else "y ~ 1", data) for d in (0, 1, 3, 9)}
for degree, fit in fits.items():
    print(f"degree {degree}: mean squared error on the ten points {np.mean(fit.residuals**2):.4f}")

split = fp.bias_variance("y ~ x", data, 9, truth=truth, noise_sd=NOISE, resamples=2000)
print(split)

figure, panels = plt.subplot_mosaic(
    "01e;39e", figsize=(9, 4), layout="constrained", width_ratios=[1, 1, 1.6]
)
grid = np.linspace(0, 1, 200)
for degree, fit in fits.items():
    panel = panels[str(degree)]
    panel.plot(grid, np.sin(2 * np.pi * grid), "--", color="0.6")
    panel.plot(x, data["y"], "o", grid, fit.predict({"x": grid}), ms=4)
    panel.set(title=f"Degree {degree}", ylim=(-1.8, 1.8))
split.table().plot(ax=panels["e"], marker=".", ylabel="mean squared error")
figure.savefig("polynomials.png")
