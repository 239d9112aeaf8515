"""The shortest tour of twelve cities as a 0/1 problem, beside its relaxation's bound."""

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np

import fitproof as fp

CITIES = 12
places = np.random.default_rng(35).uniform(0, 100, (CITIES, 2))
roads = np.array(list(combinations(range(CITIES), 2)))
lengths = np.linalg.norm(places[roads[:, 0]] - places[roads[:, 1]], axis=1)

# Two roads meet at each city, and no group of k cities holds k roads, which would close a loop.
meets = [(roads == city).any(axis=1) for city in range(CITIES)]
groups = [group for k in range(3, CITIES // 2 + 1) for group in combinations(range(CITIES), k)]
inside = [np.isin(roads, group).all(axis=1) for group in groups]
rules = [fp.Equal(meets, 2), fp.AtMost(inside, [len(group) - 1 for group in groups]), fp.Binary()]

problem = fp.Problem(fp.Linear(lengths), rules)
tour, relaxed = problem.solve(), problem.relax().solve()
print(f"The shortest tour is {tour.objective:.2f} long ({tour.status})")
print(f"With fractions of roads allowed, {relaxed.objective:.2f}: no tour can be shorter")

figure, panels = plt.subplots(1, 2, figsize=(7.5, 3.8), layout="constrained")
for panel, name, answer in zip(panels, ("Tour", "Relaxation"), (tour, relaxed), strict=True):
    for road, used in zip(roads, answer.x.round(6), strict=True):
        if used:
            panel.plot(*places[road].T, "C0-" if used == 1 else "C1--")
    panel.plot(*places.T, "ko")
    panel.set(title=f"{name}: {answer.objective:.2f}", aspect="equal", xticks=[], yticks=[])
figure.savefig("tour.png")
