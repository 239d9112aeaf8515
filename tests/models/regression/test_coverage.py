"""95% intervals hold the true slopes about 95% of the time."""

import numpy as np
import pandas as pd
import pytest
from family_oracle import FAMILIES, SLOPES, simulate
from scipy.linalg import hadamard

import fitproof as fp

# A fit costs about the same for any number of slopes, so each gives eight independent intervals.
WIDTH, ROWS = 8, 800
# Quantile intervals come from three fits, and an MM fit from a search.
TRIALS = {"mm": 10, "quantile": 20, "lad": 20}
# Turning the two predictors together with noise gives every column a part of their effects.
TURN = hadamard(WIDTH) / np.sqrt(WIDTH)


def coverage(name, trials):
    held, truth = [], SLOPES @ TURN[:2]
    for seed in range(trials):
        data = simulate(name, ROWS, seed)
        noise = np.random.default_rng([1, seed]).normal(size=(ROWS, WIDTH - 2))
        X = pd.DataFrame(np.column_stack([data.a, data.b, noise]) @ TURN).add_prefix("x")
        rows = X.assign(y=data.y, event=data.event)
        fit = fp.regress("y ~ " + " + ".join(X), rows, FAMILIES[name])
        lower, upper = fit.conf_int().filter(regex=r"^(1:)?x\d$", axis=0).to_numpy().T
        held.append((lower <= truth) & (upper >= truth))
    return np.mean(held)


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "minimax"])
def test_intervals_cover(name):
    trials = TRIALS.get(name, 30)
    three_errors = 3 * np.sqrt(0.95 * 0.05 / (WIDTH * trials))
    assert coverage(name, trials) == pytest.approx(0.95, abs=three_errors)
