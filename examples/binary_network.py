"""A network of yes/no variables, found by an L1 logistic regression of each on the others."""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np

import fitproof as fp

p, n = 10, 2000
step = np.roll(np.eye(p), 1, axis=1)
coupling = 0.5 * (step + step.T)  # A ring, and one link across it that favours disagreement.
coupling[0, 5] = coupling[5, 0] = -0.5

# Ising's model: the chance of a state s is proportional to exp(½·sᵀJs).
states = np.array(list(product([-1, 1], repeat=p)))
odds = np.exp(0.5 * ((states @ coupling) * states).sum(axis=1))
sample = np.random.default_rng(0).choice(states, n, p=odds / odds.sum())

# Given the rest, the log odds of variable j are 2·J[j]·s. The strength is above the noise's pull.
strength = np.sqrt(n * np.log(p))
found = np.zeros((p, p))
for j in range(p):
    others = np.arange(p) != j
    loss = fp.Logistic(sample[:, others], sample[:, j])
    found[j, others] = fp.minimize(loss + strength * fp.L1(), intercept=True).x / 2

edges = np.argwhere(np.triu((found != 0) & (found.T != 0)))  # Both ends must agree.
parameters, unrestricted = p + len(edges), 2**p - 1
print("Edges:", ", ".join(f"{i}-{j}" for i, j in edges))
print(f"The network has {parameters} parameters, where a table of chances has {unrestricted}")

figure, panel = plt.subplots(figsize=(3.8, 3.8), layout="constrained")
angle = 2 * np.pi * np.arange(p) / p
places = np.c_[np.sin(angle), np.cos(angle)]
for i, j in edges:
    panel.plot(*places[[i, j]].T, "C0-" if found[i, j] > 0 else "C3--", lw=8 * abs(found[i, j]))
for j, place in enumerate(places):
    panel.text(*place, j, ha="center", va="center", bbox={"boxstyle": "circle", "fc": "white"})
panel.set_axis_off()
figure.savefig("binary_network.png")
