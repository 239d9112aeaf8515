"""A small lasso with fitproof."""

import fitproof as fp
from benchmarks.scripts.small_data import ALPHA, X, y

print(fp.minimize(fp.SquaredError(X, y) + len(y) * ALPHA * fp.L1(), intercept=True).x)
