"""Gradient descent, SGD, conjugate gradients, BFGS and L-BFGS on one logistic fit."""

import matplotlib.pyplot as plt
import numpy as np

import fitproof as fp

rng = np.random.default_rng(0)
X = rng.normal(size=(500, 10)) + rng.normal(size=(500, 1))
y = rng.random(500) < 1 / (1 + np.exp(-X @ np.linspace(-1, 1, 10)))

problem = fp.Problem(fp.Logistic(X, y) + 0.5 * fp.SquaredL2(), intercept=True)
solutions = {
    name: problem.solve(solver=name) for name in ("gradient_descent", "cg", "bfgs", "lbfgs")
}
solutions["sgd"] = problem.solve(solver="sgd", tol=1e-4)  # Its later digits come very slowly.
solutions["default"] = problem.solve()
for name, solution in solutions.items():
    steps = solution.history["iteration"].max()
    print(f"{name:17} {steps:4} iterations, objective {solution.objective:.6f}, {solution.status}")

first, *others = solutions.values()
figure, panel = plt.subplots(figsize=(7, 4), layout="constrained")
first.plot(*others, ax=panel)
figure.savefig("solvers.png")
