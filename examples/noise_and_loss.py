"""Least squares, LAD and minimax: each is the most accurate under the noise that it assumes."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import fitproof as fp

ROWS, TRIALS, SLOPE = 200, 60, 2.0
rng = np.random.default_rng(0)
X = np.linspace(-1, 1, ROWS)[:, None]
noises = {  # Each has variance 1.
    "Gaussian": rng.normal(size=(TRIALS, ROWS)),
    "Laplace": rng.laplace(0, np.sqrt(0.5), (TRIALS, ROWS)),
    "uniform": rng.uniform(-np.sqrt(3), np.sqrt(3), (TRIALS, ROWS)),
}
losses = {"least squares": fp.SquaredError, "LAD": fp.AbsoluteError, "minimax": fp.MaxError}


def slope_error(loss, trials):
    """The root mean square error of the fitted slope."""
    slopes = [
        fp.minimize(loss(X, SLOPE * X[:, 0] + noise), intercept=True).x[0] for noise in trials
    ]
    return np.sqrt(np.mean((np.array(slopes) - SLOPE) ** 2))


errors = pd.DataFrame(
    {
        name: {kind: slope_error(loss, trials) for kind, trials in noises.items()}
        for name, loss in losses.items()
    }
)
print(errors.round(3))

figure, panel = plt.subplots(figsize=(6, 3.2), layout="constrained")
errors.plot.bar(ax=panel, rot=0, xlabel="noise", ylabel="error of the slope (RMS)")
figure.savefig("noise_and_loss.png")
