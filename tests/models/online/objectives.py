"""The objectives as scikit-learn states them, and their minima by CVXPY."""

import cvxpy as cp
import numpy as np

LOSSES = {
    "squared_error": lambda z, y, e: cp.square(z - y) / 2,
    "huber": lambda z, y, e: cp.huber(z - y, e) / 2,
    "epsilon_insensitive": lambda z, y, e: cp.pos(cp.abs(z - y) - e),
    "squared_epsilon_insensitive": lambda z, y, e: cp.square(cp.pos(cp.abs(z - y) - e)),
    "hinge": lambda z, y, e: cp.pos(1 - cp.multiply(y, z)),
    "log_loss": lambda z, y, e: cp.logistic(-cp.multiply(y, z)),
    "squared_hinge": lambda z, y, e: cp.square(cp.pos(1 - cp.multiply(y, z))),
    "modified_huber": lambda z, y, e: cp.huber(cp.pos(1 - cp.multiply(y, z)), 2),
}
MARGINS = list(LOSSES)[4:]


def sample(loss, n=400, p=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) * (rng.random((n, p)) < 0.6)
    y = X[:, :3] @ [2, -1, 0.5] + 0.7 + rng.standard_normal(n)
    return X, np.sign(y) if loss in MARGINS else y


def _objective(model, X, y, weights, w, b):
    ratio = {"l1": 1, "elasticnet": model.l1_ratio}.get(model.penalty, 0)
    penalty = ratio * cp.norm1(w) + (1 - ratio) * cp.sum_squares(w) / 2
    losses = LOSSES[model.loss](X @ w + b, y, model.epsilon)
    return (
        cp.sum(cp.multiply(weights, losses)) / len(y) + model.alpha * bool(model.penalty) * penalty
    )


def reached(model, X, y, weights=1.0):
    return _objective(model, X, y, weights, model.coef_.ravel(), model.intercept_[0]).value


def least(model, X, y, weights=1.0):
    w, b = cp.Variable(X.shape[1]), cp.Variable() * float(model.fit_intercept)
    return cp.Problem(cp.Minimize(_objective(model, X, y, weights, w, b))).solve("CLARABEL")
