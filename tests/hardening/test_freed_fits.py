"""A fit that is dropped frees its rows at once, so a loop of large fits never holds two."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest

import fitproof as fp


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x", {}),
        ("y ~ x + C(g)", {"cluster": "h"}),
        ("count ~ x + z", {"family": "negative_binomial"}),
        ("y ~ x + z", {"penalty": "lasso"}),
        ("y ~ x + z", {"select": "both"}),
        ("y ~ x", {"family": "mm"}),
        ("y ~ x", {"family": "quantile"}),
        ("Surv(time, event) ~ x", {}),
        ("y ~ x | g + h", {"cluster": "g"}),
        ("count ~ x | g", {"family": "poisson"}),
        ("y ~ 1 | g | x ~ z", {}),
        ("y ~ x + (1 | g)", {}),
        ("event ~ x + (1 | g)", {"family": "binomial"}),
        ("y ~ s(x)", {}),
    ],
)
def test_no_cycle_keeps_the_rows(formula, options):
    random, n = np.random.default_rng(0), 400
    z, g = random.normal(size=n), random.integers(30, size=n)
    x = z + random.normal(size=n)
    data = pd.DataFrame({"z": z, "g": g, "h": random.integers(9, size=n), "x": x})
    data["y"], data["count"] = x + g / 9 + random.normal(size=n), random.poisson(1 + g / 9)
    data["time"], data["event"] = random.exponential(size=n), 1 * (data.y > 1.5)
    gc.disable()
    try:
        fit = fp.regress(formula, data, **options)
        str(fit.summary())
        rows = weakref.ref(fit.training.estimate.sample.matrix)
        del fit
        assert rows() is None
    finally:
        gc.enable()
