"""A hanging chain takes the shape of least potential energy."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import brentq

import fitproof as fp

LINKS, LENGTH, SPAN = 20, 3.0, 2.0
link = LENGTH / LINKS

# The unknown is x0, y0, x1, y1, ...; joint[i] picks out the i-th joint's two coordinates.
joint = np.eye(2 * LINKS + 2).reshape(LINKS + 1, 2, -1)
energy = fp.Linear(link * (joint[:-1, 1] + joint[1:, 1]).sum(axis=0) / 2)
ends = [fp.Equal(joint[0], [-SPAN / 2, 0]), fp.Equal(joint[-1], [SPAN / 2, 0])]
# "At most" makes the problem convex, and gravity pulls each link taut anyway.
links = [fp.L2(transform=step) <= link for step in np.diff(joint, axis=0)]

chain = fp.minimize(energy, ends + links)
x, y = chain.x.reshape(-1, 2).T

a = brentq(lambda a: 2 * a * np.sinh(SPAN / (2 * a)) - LENGTH, 0.1, 10)
grid = np.linspace(-SPAN / 2, SPAN / 2, 201)
catenary = a * (np.cosh(grid / a) - np.cosh(SPAN / (2 * a)))
print(f"Energy {chain.objective:.4f}, {chain.status}")
print(f"The chain sags {-y.min():.4f}, and the catenary {-catenary.min():.4f}")

figure, panel = plt.subplots(figsize=(6, 3.3), layout="constrained")
panel.plot(grid, catenary, color="0.6", label="catenary")
panel.plot(x, y, "o", label=f"joints of {LINKS} links")
panel.set_aspect("equal")
panel.legend()
figure.savefig("chain.png")
