"""A dense lasso, a sparse lasso path and a logistic path, so that all their kernels compile."""

from scipy import sparse

import fitproof as fp
from benchmarks.scripts.small_data import ALPHA, X, y

print(fp.minimize(fp.SquaredError(X, y) + len(y) * ALPHA * fp.L1(), intercept=True).x)
# More columns than rows, as is usual for sparse data, so that no Gram matrix stands in for it.
wide = sparse.random(len(y), 1_000, density=0.05, format="csc", random_state=0)
print(fp.path(fp.SquaredError(wide, y), fp.L1(), intercept=True).x[-1])
print(fp.path(fp.Logistic(X, (y > 0).astype(float)), fp.L1(), intercept=True).x[-1])
