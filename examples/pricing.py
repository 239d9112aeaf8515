"""Fit demand to past sales, then find the price that maximises profit."""

import matplotlib.pyplot as plt
import numpy as np

import fitproof as fp

COST = 6.0
rng = np.random.default_rng(0)
price = np.linspace(7, 25, 19)
sold = 2000 * np.exp(-price / 8) + rng.normal(0, 15, len(price))

demand = fp.fit_curve("sold ~ a*exp(-b*price)", {"price": price, "sold": sold})
a, b = demand.coef["a"], demand.coef["b"]


def profit(p):
    return (p - COST) * a * np.exp(-b * p)


# The bounds keep the answer among the prices that have been tried.
best = fp.maximize(fp.Smooth(lambda p: profit(p[0])), [fp.Box(7, 25)], start=[10.0])
print(f"Demand is {a:.0f}·exp(-{b:.4f}·price)")
print(f"The best price is {best.x[0]:.2f}, for a profit of {best.objective:.0f} ({best.status})")
print(f"By calculus, cost + 1/b = {COST + 1 / b:.2f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
grid = np.linspace(7, 25, 100)
left.plot(price, sold, "o", grid, demand.predict(grid))
left.set(xlabel="price", ylabel="sold")
right.plot(grid, profit(grid), "C1", best.x, best.objective, "ko")
right.set(xlabel="price", ylabel="profit")
figure.savefig("pricing.png")
