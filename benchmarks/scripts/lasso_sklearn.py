"""A small lasso with scikit-learn."""

from sklearn.linear_model import Lasso

from benchmarks.scripts.small_data import ALPHA, X, y

print(Lasso(ALPHA).fit(X, y).coef_)
