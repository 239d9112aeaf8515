"""Pupils in schools: a random effect for each school, and a smooth for the hours of study."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import fitproof as fp

rng = np.random.default_rng(1)
school = np.repeat(np.arange(40), 30)
hours, programme = rng.uniform(0, 12, len(school)), school % 2
own = rng.normal(0, 4, 40)
score = rng.normal(60 + 3 * programme + own[school] + 12 * (1 - np.exp(-hours / 3)), 6)
pupils = pd.DataFrame({"school": school, "programme": programme, "hours": hours, "score": score})

fit = fp.regress("score ~ programme + s(hours) + (1 | school)", pupils)
print(fit)

# The programme goes to whole schools, so its sample is 40 schools and not 1,200 pupils.
alone = fp.regress("score ~ programme + s(hours)", pupils)
print(fp.side_by_side({"pupils alone": alone, "in schools": fit}))

grid = pd.DataFrame({"hours": np.linspace(0, 12, 100), "programme": 0, "school": -1})
curve = fit.predict(grid, interval="confidence")  # A new school is at the population's level.
effects = fit.random_effects["school"]["Intercept"].sort_values()
errors = fit.random_effects_std_error["school"]["Intercept"][effects.index]

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
left.plot(hours[programme == 0], score[programme == 0], ".", color="0.75", markersize=3)
left.fill_between(grid.hours, curve["lower"], curve["upper"], alpha=0.3)
left.plot(grid.hours, curve["fit"])
left.set(xlabel="hours of study", ylabel="score", title="An average school without the programme")
right.errorbar(np.arange(1, 41), effects, 1.96 * errors, fmt="o", markersize=3)
right.axhline(0, color="0.5", linewidth=0.8)
right.set(xlabel="school, by rank", ylabel="points", title="Each school's own effect")
figure.savefig("groups.png")
