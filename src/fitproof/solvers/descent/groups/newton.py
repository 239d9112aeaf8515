"""A Newton step on the coefficients at which a group penalty is smooth."""

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from fitproof.arrays import EPS, Floats, Indices
from fitproof.program.grouped import Grouped
from fitproof.solvers.descent.groups.models import GramModel, Model
from fitproof.threads import checkpoint

_HALVINGS = 30
# About a tenth of a second of factoring.
_WORK = 2e9


def newton_steps(model: Model, x: Floats, gradient: Floats, penalty: Grouped) -> Floats:
    """Lower the model plus the penalty from x, where the model has this gradient.

    While steps end on new zeros, and are cheap, another follows.
    """
    size = int(np.count_nonzero(x)) or 1
    for _ in range(1 + min(size, int(_WORK / size**3)) * isinstance(model, GramModel)):
        moved = _search(model, x, gradient, penalty, _direction(model, x, gradient, penalty))
        if np.count_nonzero(moved) >= np.count_nonzero(x):
            return moved
        x, gradient = moved, gradient + model.times(moved - x)
    return x


def _direction(model: Model, x: Floats, gradient: Floats, penalty: Grouped) -> Floats:
    step, active = np.zeros(len(x)), np.flatnonzero(penalty.interior(x))
    if len(active):
        slope = gradient + penalty.nearest_slope(x, -gradient)
        system = active, penalty.take(active), x[active], -slope[active]
        if isinstance(model, GramModel):
            step[active] = _factored(model, *system)
        else:
            step[active] = _iterated(model, *system)
    return step


def _search(model: Model, x: Floats, gradient: Floats, penalty: Grouped, step: Floats) -> Floats:
    """Shorten the step until it is no worse, stopping on the way just past the first kink."""
    before, length, kink = penalty.value(x), 1.0, _first_kink(x, step, penalty) * (1 + 1e-9)
    for _ in range(_HALVINGS):
        trial = _stopped_at_zero(x, x + length * step, penalty)
        change = trial - x
        fall = change @ (gradient + model.times(change) / 2) + penalty.value(trial) - before
        if fall <= 8 * EPS * before:
            return trial
        length = length / 2 if length <= kink else max(length / 4, kink) if length > 0.1 else kink
    return x


def _first_kink(x: Floats, step: Floats, penalty: Grouped) -> float:
    """The share of the step at which a coefficient or a group first turns round."""
    squares = penalty.scale**2 * x
    sizes = np.append(penalty.sums(squares * x), x * x)
    rates = np.append(penalty.sums(squares * step), x * step * (penalty.l1 > 0))
    return float((-sizes[rates < 0] / rates[rates < 0]).min(initial=np.inf))


def _stopped_at_zero(x: Floats, trial: Floats, penalty: Grouped) -> Floats:
    """Zero the coefficients, and the groups, that have passed through their kink."""
    turned = penalty.sums(penalty.scale**2 * x * trial)[penalty.groups] < 0
    return np.where((turned & (penalty.scale > 0)) | ((x * trial < 0) & (penalty.l1 > 0)), 0, trial)


def _curvature(penalty: Grouped, x: Floats) -> tuple[Floats, Floats]:
    """d and r, where the penalty's Hessian is diag(d) less r·rᵀ within each group."""
    bends = penalty.bends(x)
    totals = penalty.sums(bends * x * x)[penalty.groups]
    return bends + penalty.l2, bends * x / np.sqrt(np.where(totals > 0, totals, 1))


def _factored(model: GramModel, active: Indices, penalty: Grouped, x: Floats, g: Floats) -> Floats:
    units, (diagonal, radial) = model.units[active], _curvature(penalty, x)
    together = penalty.groups == penalty.groups[:, None]
    H = np.diag(diagonal / units**2) - np.outer(radial / units, radial / units) * together
    H += model.H[np.ix_(active, active)]
    for damping in (1e-14, 1e-11, 1e-8):  # Redundant columns make H singular.
        damped = H + np.diag(damping * (H.diagonal() + (H.diagonal() == 0)))
        step, failed = lapack.dposv(damped, g / units, overwrite_a=True)[1:]
        if not failed:
            return np.asarray(step / units)
    return np.zeros(len(g))


def _iterated(model: Model, active: Indices, penalty: Grouped, x: Floats, g: Floats) -> Floats:
    """Conjugate gradients, on columns scaled to a curvature near one."""
    diagonal, radial = _curvature(penalty, x)
    units = np.sqrt(model.blocks.diagonal[active] * model.units[active] ** 2 + diagonal)
    whole = np.zeros(len(model.units))

    def times(scaled: Floats) -> Floats:
        checkpoint()
        d = whole[active] = scaled / units
        own = diagonal * d - radial * penalty.sums(radial * d)[penalty.groups]
        return np.asarray((model.times(whole)[active] + own) / units)

    operator = LinearOperator((len(g), len(g)), times, dtype=float)
    return np.asarray(cg(operator, g / units, rtol=1e-3, maxiter=model.patience)[0] / units)
