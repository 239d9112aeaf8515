"""95% intervals hold the true slopes about 95% of the time."""

import numpy as np
import pytest
from family_oracle import FAMILIES, SLOPES, simulate

import fitproof as fp

# Quantile intervals come from three fits, and an MM fit from a search.
TRIALS = {"mm": 40, "quantile": 80, "lad": 80}


def coverage(name, trials, rows=200):
    held = []
    for seed in range(trials):
        fit = fp.regress("y ~ a + b", simulate(name, rows, seed), FAMILIES[name])
        lower, upper = fit.conf_int().filter(regex=r"^(1:)?[ab]$", axis=0).to_numpy().T
        held.append((lower <= SLOPES) & (upper >= SLOPES))
    return np.mean(held)


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "minimax"])
def test_intervals_cover(name):
    trials = TRIALS.get(name, 120)
    three_errors = 3 * np.sqrt(0.95 * 0.05 / (2 * trials))
    assert coverage(name, trials) == pytest.approx(0.95, abs=three_errors)
