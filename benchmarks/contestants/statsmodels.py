"""statsmodels."""

import numpy as np
from statsmodels.regression.linear_model import OLS

from benchmarks.workloads import Answer, Array


def ols(X: Array, y: Array) -> Answer:
    fit = OLS(y, np.column_stack([X, np.ones(len(y))]), hasconst=True).fit()
    _ = fit.bse
    return fit.params[:-1], fit.params[-1]
