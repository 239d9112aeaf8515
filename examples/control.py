"""Move a cart one metre in one second, from rest to rest, with the least effort ∫u² dt."""

import matplotlib.pyplot as plt
import numpy as np

import fitproof as fp

STEPS, MOST_FORCE = 50, 4.5
dt = 1 / STEPS

# The unknown holds every position, speed and force. These three matrices pick them out.
position, speed, force = np.split(np.eye(3 * STEPS + 2), [STEPS + 1, 2 * STEPS + 2])
effort = dt * fp.SquaredL2(transform=force)
rules = [
    # x' = v and v' = u, by the trapezoid rule, with u constant in each step.
    fp.Equal(np.diff(position, axis=0) - dt * (speed[1:] + speed[:-1]) / 2, 0),
    fp.Equal(np.diff(speed, axis=0) - dt * force, 0),
    fp.Equal([position[0], speed[0], position[-1], speed[-1]], [0, 0, 1, 0]),
]

free = fp.minimize(effort, rules)
limited = fp.minimize(effort, [*rules, fp.Between(force, -MOST_FORCE, MOST_FORCE)])
print(f"Effort {free.objective:.4f} ({free.status}); calculus gives 12, with u = 6 - 12t")
print(f"With a force of at most {MOST_FORCE}, {limited.objective:.4f} ({limited.status})")

figure, panels = plt.subplots(1, 3, figsize=(9, 2.8), layout="constrained")
time = np.linspace(0, 1, STEPS + 1)
for name, plan in {"free": free, "limited": limited}.items():
    panels[0].plot(time, position @ plan.x, label=name)
    panels[1].plot(time, speed @ plan.x)
    panels[2].stairs(force @ plan.x, time, baseline=None, lw=1.5)
for panel, name in zip(panels, ("Position", "Speed", "Force"), strict=True):
    panel.set(title=name, xlabel="seconds")
panels[0].legend()
figure.savefig("control.png")
