"""A growth curve, fitted with no starting values, with its confidence and prediction bands."""

import numpy as np

import fitproof as fp

rng = np.random.default_rng(1)
day = np.arange(10, 71, 2)
height = 180 / (1 + np.exp(-0.11 * (day - 30))) + rng.normal(0, 8, len(day))

fit = fp.fit_curve("height ~ a / (1 + exp(-b*(day - c)))", {"day": day, "height": height})
print(fit)

figure = fit.plot()
figure.savefig("curve.png")
