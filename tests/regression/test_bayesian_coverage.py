"""With the prior's precision integrated out, credible intervals hold what they claim."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fitproof as fp


@pytest.mark.parametrize(
    ("n", "sizes", "runs"),
    [(50, [0.1] * 5, 60), (50, [2, 0.1, 0.1, 0, 0], 40), (10, [1] * 6, 50), (15, [0.3] * 30, 25)],
    ids=["weak", "mixed", "few rows", "wide"],
)
def test_intervals_cover(n, sizes, runs):
    rng, slopes, responses = np.random.default_rng(5), [], []
    for _ in range(runs):
        X, truth = rng.normal(size=(n + 20, len(sizes))), sizes * rng.normal(size=len(sizes))
        data = pd.DataFrame(X).add_prefix("x").assign(y=X @ truth + rng.normal(size=n + 20))
        fit = fp.regress("y ~ .", data[:n], "bayesian")
        ends, new = fit.conf_int()[1:], fit.predict(data[n:], "prediction")
        slopes.append((ends.lower <= truth) & (truth <= ends.upper))
        responses.append(data.y[n:].between(new.lower, new.upper))
    assert np.mean(slopes) > 0.9
    assert 0.91 < np.mean(responses) < 0.99


def test_the_weights_unit_does_not_matter():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((20, 4)), columns=list("yabw"))
    fit, scaled = (fp.regress("y ~ a + b", data, "bayesian", w) for w in (data.w, 1e8 * data.w))
    assert_allclose(fit.table(), scaled.table(), rtol=1e-7)
