"""Newton's method on a marginal likelihood, and its Hessian at the end."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from fitproof.arrays import Floats
from fitproof.models.regression.groups.marginal import Height, Marginal
from fitproof.solvers.steps.lbfgs import InverseHessian
from fitproof.solvers.steps.line_search import backtrack

# Twice this is the square of a step in standard errors, so the step is 3e-5 of one.
SETTLED = 2e-9
_MOST_STEPS, _MOST_RESCALINGS = 200, 6
# Within about a standard error, a step's change of the gradient tells the curvature that is left
# out.
_CLOSE = 2.0
_DIFFERENCE = 1e-3
# Noise alone asks a loose smooth to shrink to a third of its variance or less. A second minimum
# counts if it is lower by more than the search's own error.
_KEPT, _OTHER = 0.5, 1e-3


def lowest(model: Marginal) -> tuple[Height, float]:
    """The point, and the fall that Newton's step still promises there.

    A stiff curve takes fast waves for noise, and that is a minimum too. So looser ones are tried.
    """
    rough = model.rough()
    guess = rough and _along(model, _descended(rough.model, rough)[0].x, 0 * rough.x, 0)
    best = _descended(model, guess or model.at(model.start))
    for k in range(max(len(each.looser) for each in model.components)):
        if (start := _loosened(model, best[0], k)) is not None:
            found = _descended(model, start)
            best = found if found[0].value < best[0].value - _OTHER else best
    return best


def _loosened(model: Marginal, here: Height, k: int) -> Height | None:
    """With each stiff smooth at its `k`th looser spread, if the data would keep it near there."""
    spreads = {
        j: each.looser[k]
        for j, each in enumerate(model.components)
        if each.looser and each.looser[k] > 4 * max(abs(here.variances.values[j][0]), each.first)
    }

    def at(model: Marginal, chosen: Iterable[int]) -> Height | None:
        x = here.x.copy()
        for j in chosen:
            x[here.variances.places[j]] = spreads[j]
        return _along(model, x, 0 * x, 0)

    if not spreads or (loose := at(here.quick, spreads)) is None:
        return None
    kept = [j for j in spreads if loose.spreads[j].item() > _KEPT * loose.learnt[j].item()]
    return at(model, kept) if kept else None


def _descended(model: Marginal, here: Height) -> tuple[Height, float]:
    here = _rescaled(model, here)
    inverse = [np.empty((0, 0))]
    memory = InverseHessian(min(len(here.x), 8), lambda gradient: inverse[0] @ gradient)
    for _ in range(_MOST_STEPS):
        here.refuse_exact_fit()
        inverse[0] = _inverse(here.curvature())
        step = -inverse[0] @ here.gradient
        if (fall := -float(here.gradient @ step)) <= SETTLED:
            break
        if fall > _CLOSE:
            memory.clear()
        elif (better := memory.direction(here.gradient)) is not None:
            step = better
        # No spread is trusted to move by more than twice its size, or a few of its unit.
        spreads = slice(here.variances.places[-1].stop)
        reach = 2 * np.abs(here.x[spreads]).max() + 3
        step = step / max(np.abs(step[spreads]).max() / reach, 1)
        found = backtrack(
            partial(_along, model, here.x, step),
            lambda trial: np.inf if trial is None else trial.value,
            here.value,
            slope=float(here.gradient @ step),
            allowance=1e-7 + 1e-12 * abs(here.value),
            tries=20,
        )
        if found is None or found.trial is None:
            if not len(memory):
                break
            memory.clear()
            continue
        memory.update(found.trial.x - here.x, found.trial.gradient - here.gradient)
        here = found.trial
    return here, fall


def _along(model: Marginal, x: Floats, step: Floats, length: float) -> Height | None:
    try:
        return model.at(x + length * step)
    except np.linalg.LinAlgError:
        return None


def _rescaled(model: Marginal, here: Height) -> Height:
    """Fellner and Schall's steps, which cross orders of magnitude where Newton's only double."""
    for _ in range(_MOST_RESCALINGS):
        pairs = zip(here.spreads, here.learnt, strict=True)
        ratios = [
            np.clip(a.diagonal() / np.maximum(b.diagonal(), 1e-300), 0.03, 1e6) for a, b in pairs
        ]
        if np.abs(np.log(np.concatenate(ratios))).max() < np.log(3):
            break
        values = [
            s * np.sqrt(ratio) for s, ratio in zip(here.variances.values, ratios, strict=True)
        ]
        theta = here.variances.with_values(values)
        found = _along(model, np.append(theta, here.x[len(theta) :]), 0 * here.x, 0)
        if found is None or found.value > here.value - 1:
            return here if found is None or found.value > here.value else found
        here = found
    return here


def _inverse(curvature: Floats) -> Floats:
    """With each eigenvalue taken as positive, so that a step leaves a saddle."""
    scale = np.sqrt(np.maximum(np.abs(curvature.diagonal()), 1e-300))[:, None]
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2 / scale / scale.T)
    return np.asarray((vectors / scale) / np.maximum(np.abs(values), 1e-8) @ (vectors / scale).T)


def neighbours(here: Height, places: Iterable[int], sign: float = 1) -> list[tuple[float, Height]]:
    """A small step along each of some parameters, and the criterion there."""
    steps = sign * _DIFFERENCE / np.sqrt(np.maximum(np.abs(here.curvature().diagonal()), 1e-4))
    return [
        (steps[k], here.model.at(here.x + steps * (np.arange(len(steps)) == k))) for k in places
    ]
