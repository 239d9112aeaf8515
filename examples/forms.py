"""One model, least absolute deviations, written directly and in slack, split and epigraph forms."""

import matplotlib.pyplot as plt
import numpy as np

import fitproof as fp

n = 30
rng = np.random.default_rng(0)
x = np.sort(rng.uniform(0, 10, n))
y = 1 + 0.5 * x + rng.laplace(0, 0.4, n)
y[-3:] -= 5
X, eye = np.c_[np.ones(n), x], np.eye(n)

# In each form the line's two coefficients come first, and cost nothing.
once, twice = np.r_[0, 0, np.ones(n)], np.r_[0, 0, np.ones(2 * n)]
forms = {
    # Σ|Xw - y|
    "direct": fp.Problem(fp.AbsoluteError(X, y)),
    # Σ|r|, with Xw - r = y
    "slack": fp.Problem(fp.L1(once), [fp.Equal(np.c_[X, -eye], y)]),
    # Σ(u + v), with Xw - u + v = y and u, v ≥ 0
    "split": fp.Problem(
        fp.Linear(twice),
        [fp.Equal(np.c_[X, -eye, eye], y), fp.Box(np.where(twice, 0, -np.inf), np.inf)],
    ),
    # Σt, with -t ≤ Xw - y ≤ t
    "epigraph": fp.Problem(
        fp.Linear(once), [fp.AtMost(np.c_[X, -eye], y), fp.AtLeast(np.c_[X, eye], y)]
    ),
}
answers = {name: problem.solve() for name, problem in forms.items()}
for name, answer in answers.items():
    print(
        f"{name:9}{answer.x.size:3} unknowns: objective {answer.objective:.8f}, line {answer.x[:2]}"
    )

figure, panel = plt.subplots(figsize=(6, 3.3), layout="constrained")
panel.vlines(x, y, X @ answers["direct"].x, color="0.75")
panel.plot(x, y, "ko", ms=4)
for width, (name, answer) in zip((9, 6.5, 4, 1.5), answers.items(), strict=True):
    panel.plot(x, X @ answer.x[:2], lw=width, label=name, zorder=1)
panel.legend()
figure.savefig("forms.png")
