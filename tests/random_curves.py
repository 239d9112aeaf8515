"""Random named curves, in random units, with their true values."""

import numpy as np

KINDS = ["line", "polynomial", "hyperbola", "exponential", "power", "logistic", "gaussian"]


def _shape(kind, x, rng):
    low, span, sign = x.min(), np.ptp(x), rng.choice([-1, 1])
    inside, u = low + span * rng.uniform(0.05, 0.95), (x - low) / span
    if kind == "line":
        return rng.normal() + rng.normal() * u
    if kind == "polynomial":
        return np.polyval(rng.normal(size=4), 2 * u - 1)
    if kind == "hyperbola":
        return rng.normal() + 1 / (u - 0.5 + sign * (0.5 + 10 ** rng.uniform(-2, 0.5)))
    if kind == "exponential":
        return np.exp(sign * 10 ** rng.uniform(-1, 1.3) * u)
    if kind == "power":
        return (x / x.max()) ** (sign * 10 ** rng.uniform(-1, 0.8))
    if kind == "logistic":
        return 1 / (1 + np.exp(-sign * 10 ** rng.uniform(0.3, 2) * (x - inside) / span))
    return np.exp(-(((x - inside) / (span * 10 ** rng.uniform(-1.7, 0))) ** 2) / 2)


def draw(kind, seed):
    """The data, and the sum of squares that the true curve leaves."""
    rng = np.random.default_rng([KINDS.index(kind), seed])
    n = int(rng.choice([12, 30, 100]))
    u = np.linspace(0, 1, n) if rng.random() < 0.5 else np.sort(rng.random(n))
    offset = 10 ** rng.uniform(-2, 4) * (1 if kind == "power" else rng.choice([-1, 0, 1]))
    x = (u + offset) * 10 ** rng.uniform(-9, 9)
    truth = _shape(kind, x, rng) * rng.choice([-1, 1]) * 10 ** rng.uniform(-12, 12)
    noise = rng.normal(size=n) * np.ptp(truth) * 10 ** rng.uniform(-5, -0.7)
    return {"x": x, "y": truth + noise}, noise @ noise
