"""The least risk for each expected return, with no short sales."""

import matplotlib.pyplot as plt
import numpy as np

import fitproof as fp

names = ["bonds", "gold", "property", "shares"]
gain = np.array([0.03, 0.04, 0.07, 0.10])
spread = np.array([0.05, 0.15, 0.12, 0.20])
correlation = np.array(
    [[1, 0.1, 0.2, 0.1], [0.1, 1, 0, -0.2], [0.2, 0, 1, 0.5], [0.1, -0.2, 0.5, 1]]
)
covariance = correlation * np.outer(spread, spread)


def safest(target):
    """Its objective is the variance: Quadratic is ½·wᵀQw."""
    rules = [fp.AtLeast(gain, target), fp.Equal(np.ones(4), 1), fp.NonNegative()]
    return fp.minimize(2 * fp.Quadratic(covariance), rules)


chosen = safest(0.07)
print(f"For a return of 7%, the least risk is {np.sqrt(chosen.objective):.2%} ({chosen.status}):")
for name, weight in zip(names, chosen.x, strict=True):
    print(f"  {name:9}{weight:6.1%}")

targets = np.linspace(0.035, 0.10, 27)
frontier = [safest(target) for target in targets]

figure, (left, right) = plt.subplots(1, 2, figsize=(8.5, 3.3), layout="constrained")
left.plot([100 * np.sqrt(each.objective) for each in frontier], 100 * targets, "k")
for name, risk, mean in zip(names, spread, gain, strict=True):
    left.plot(100 * risk, 100 * mean, "o", label=name)
left.set(xlabel="risk (standard deviation, %)", ylabel="expected return (%)")
right.stackplot(100 * targets, np.transpose([each.x for each in frontier]))
right.set(xlabel="expected return (%)", ylabel="share of the portfolio", xmargin=0, ymargin=0)
left.legend()
figure.savefig("portfolio.png")
