"""Fits in a loop share an encoder, and each is still the fit of its own rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import fitproof as fp


def _frame(n=150):
    rng = np.random.default_rng(0)
    x, t, g = rng.uniform(1, 3, n), rng.uniform(1, 2, n), rng.choice(list("abcd"), n)
    return pd.DataFrame({"y": rng.poisson(t * x), "x": x, "t": t, "g": g})


@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_each_fit_learns_its_own_levels(dtype):
    whole = _frame()
    parts = [whole, whole[whole.g != "a"], whole[::-1], whole.assign(g=whole.g.mask(whole.x > 2.8))]
    stored = [part.assign(g=part.g.astype(dtype).where(part.g.notna())) for part in parts]
    fits = [fp.regress("y ~ log(x) * g + offset(log(t))", part, "poisson") for part in stored]
    for fit, part in zip(fits, map(pd.DataFrame.dropna, parts), strict=True):
        options = {"family": sm.families.Poisson(), "offset": np.log(part.t)}
        expected = smf.glm("y ~ np.log(x) * g", part, **options).fit(tol=1e-13)
        np.testing.assert_allclose(fit.predict(part), expected.fittedvalues, rtol=1e-7)
        assert fit.coef["log(x)"] == pytest.approx(expected.params["np.log(x)"], rel=1e-6)


@pytest.mark.parametrize("cell", [np.nan, np.inf])
def test_a_long_array_that_lies_row_by_row_is_still_checked(cell):
    cells = np.random.default_rng(0).normal(size=(12_000, 3))
    cells[9000, 1] = cell
    frame = pd.DataFrame(cells, columns=["y", "a", "b"], copy=False)
    if np.isnan(cell):
        assert fp.regress("y ~ a + b", frame).n == 11_999
    else:
        with pytest.raises(fp.InputError, match="row 9000"):
            fp.regress("y ~ a + b", frame)
