"""Which depots to open, and which of them should supply each shop."""

import matplotlib.pyplot as plt
import numpy as np

import fitproof as fp

SITES, SHOPS, CAPACITY = 7, 25, 150
rng = np.random.default_rng(3)
sites, shops = rng.uniform(0, 100, (SITES, 2)), rng.uniform(0, 100, (SHOPS, 2))
rent, demand = rng.integers(1500, 3000, SITES), rng.integers(5, 25, SHOPS)
distance = np.linalg.norm(sites[:, None] - shops, axis=2)

# The unknown holds a yes or no for each site, then the load from each site to each shop.
# These two arrays pick them out.
unknowns = np.eye(SITES + SITES * SHOPS)
is_open, load = unknowns[:SITES], unknowns[SITES:].reshape(SITES, SHOPS, -1)
cost = fp.Linear(np.r_[rent, distance.ravel()])
rules = [
    fp.AtLeast(load.sum(axis=0), demand),
    fp.AtMost(load.sum(axis=1) - CAPACITY * is_open, 0),
    fp.NonNegative(),
    fp.Binary(range(SITES)),
]

best = fp.minimize(cost, rules)
chosen, loads = is_open @ best.x == 1, load @ best.x
print(f"Open sites {np.flatnonzero(chosen)}, for {best.objective:,.0f} in all ({best.status})")
print(f"Rent is {rent[chosen].sum():,}, and they send {loads.sum(axis=1)[chosen].round()}")

figure, panel = plt.subplots(figsize=(6, 4.2), layout="constrained")
for site, shop in np.argwhere(loads > 1e-6):
    panel.plot(*np.c_[sites[site], shops[shop]], color="0.7", lw=loads[site, shop] / 8)
panel.plot(*shops.T, "ko", ms=4, label="shop")
panel.plot(*sites[chosen].T, "C0s", ms=10, label="open")
panel.plot(*sites[~chosen].T, "C1s", ms=10, mfc="none", label="left closed")
panel.set(aspect="equal", xticks=[], yticks=[])
figure.legend(loc="outside right upper")
figure.savefig("depots.png")
