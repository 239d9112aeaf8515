"""Whole processes on small data, where importing and compiling take nearly all of the time."""

import json
import tempfile
from functools import partial

from benchmarks.case import Case
from benchmarks.environments import ROOT, python

_TABLE = str(ROOT / "examples" / "glucose.csv")
_STATSMODELS = f"""import pandas, statsmodels.formula.api as smf
table = pandas.read_csv({_TABLE!r})
fit = smf.ols("glucose ~ " + " + ".join(table.columns.drop("glucose")), table).fit()
fit.summary()
print(fit.params["Intercept"])"""
_DATA = """import numpy as np
rng = np.random.default_rng(0)
X = rng.standard_normal({shape})
y = X[:, :3].sum(1) + rng.standard_normal(len(X))
"""
_OUR_LASSO = """import fitproof as fp
print(fp.minimize(fp.SquaredError(X, y) + len(y) * 0.1 * fp.L1(), intercept=True).x[0])"""
_THEIR_LASSO = """from sklearn.linear_model import Lasso
print(Lasso(0.1).fit(X, y).coef_[0])"""


def _regress() -> Case:
    def ours() -> float:
        printed = python("-m", "fitproof", "regress", _TABLE, "glucose ~ .", "--json")
        return json.loads(printed)["coef"]["Intercept"]

    return Case(ours, {"statsmodels": lambda: float(python("-c", _STATSMODELS))}, target=1)


def _lasso(shape: tuple[int, int], is_first: bool) -> Case:
    """The first run after installing has no compiled kernels."""
    data = _DATA.format(shape=shape)

    def ours() -> float:
        with tempfile.TemporaryDirectory() as empty:
            cache = {"NUMBA_CACHE_DIR": empty} if is_first else {}
            return float(python("-c", data + _OUR_LASSO, **cache))

    peers = {"scikit-learn": lambda: float(python("-c", data + _THEIR_LASSO))}
    return Case(ours, peers, within=1e-3)


CASES = {
    "startup_regress": _regress,
    "startup_lasso": partial(_lasso, (100, 20), is_first=False),
    "startup_first_lasso": partial(_lasso, (100, 20), is_first=True),
    "startup_first_large_lasso": partial(_lasso, (2_000, 5_000), is_first=True),
}
