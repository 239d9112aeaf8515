"""The data and the penalty that the lasso scripts share."""

import numpy as np

rng = np.random.default_rng(0)
X = rng.standard_normal((100, 20))
y = X[:, :3].sum(1) + rng.standard_normal(100)
ALPHA = 0.1
