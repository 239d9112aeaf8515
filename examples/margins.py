"""A support vector machine with a hard margin, with a soft one, and with no margin to be had."""

import matplotlib.pyplot as plt
import numpy as np

import fitproof as fp

rng = np.random.default_rng(1)
y = np.repeat([-1, 1], 30)
X = rng.normal(0, 0.7, (60, 2)) + 1.2 * y[:, None]

hard = fp.minimize(0.5 * fp.SquaredL2(), [fp.Hinge(X, y) <= 0], intercept=True)
soft = fp.minimize(0.5 * fp.SquaredL2() + 0.1 * fp.Hinge(X, y), intercept=True)
machines = {"Hard": hard, "Soft, C = 0.1": soft}
for name, machine in machines.items():
    print(f"{name}: margin {machine.margin:.3f}, {len(machine.support_vectors)} support vectors")

# One point in the midst of the other class leaves no hard margin.
try:
    fp.minimize(0.5 * fp.SquaredL2(), [fp.Hinge([*X, [1.2, 1.2]], [*y, -1]) <= 0], intercept=True)
except fp.InfeasibleError as error:
    refusal = str(error)
    print("With a stray point:", refusal)

figure, panels = plt.subplots(1, 2, figsize=(7.5, 3.7), layout="constrained")
across, up = np.meshgrid([-3.3, 3.3], [-3.3, 3.3])
for panel, (name, machine) in zip(panels, machines.items(), strict=True):
    score = machine.x[0] * across + machine.x[1] * up + machine.intercept
    panel.contour(across, up, score, [-1, 0, 1], colors="0.4", linestyles=["--", "-", "--"])
    panel.scatter(*X.T, c=np.where(y > 0, "C1", "C0"), s=14)
    panel.scatter(*X[machine.support_vectors].T, s=80, facecolors="none", edgecolors="k")
    panel.set(title=name, aspect="equal")
figure.savefig("margins.png")
