import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frame():
    rng, n = np.random.default_rng(0), 60
    return pd.DataFrame(
        {
            "y": rng.normal(size=n),
            "x": rng.uniform(1, 5, n),
            "z": rng.normal(size=n),
            "k": rng.integers(1, 4, n),
            "a": pd.Series(rng.choice(["b", "B", "a"], n), dtype=object),
            "b": pd.Series(rng.choice(["no", "yes"], n), dtype=object),
        }
    )
