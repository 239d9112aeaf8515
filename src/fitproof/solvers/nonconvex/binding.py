"""Finish a smooth program by Newton's method on the constraints that bind."""

from collections.abc import Callable

import numpy as np

from fitproof.arrays import EPS, Floats, Mask, norm
from fitproof.program.nonconvex import Offer
from fitproof.solvers.nonconvex.descent import Valley
from fitproof.solvers.nonconvex.scaled import Scaled

_NEWTON_STEPS = 60
# In the solve's own units, a constraint this near to its end is taken to bind.
BINDS = 1e-7
# A step may leave the constraints by this much, which is well within what is feasible.
_MET = 1e-11
# A curvature or a multiplier below this share of the largest may be a zero.
_CLEAR = 1e-4
# Well above the noise of a gradient that is itself made of differences.
_DIFFERENCE_STEP = 1e-6


def polished(scaled: Scaled, theta: Floats, is_late: Callable[[], bool]) -> Offer:
    """Newton's method on the optimality conditions, with the constraints that bind held."""
    h, u = scaled.program.penalty, theta / scaled.units
    lower, upper = h.lower / scaled.units, h.upper / scaled.units
    u = np.where(u - lower <= BINDS, lower, np.where(upper - u <= BINDS, upper, u))
    binds, free = scaled.is_equal | (scaled.levels(u) >= -BINDS), (lower < u) & (u < upper)

    def conditions(u: Floats) -> tuple[Floats, Floats, Floats]:
        """The multipliers, what they leave of the slope with the levels, and the normals."""
        slope, normals = scaled.slope(u), scaled.normals(u)[binds]
        sides = np.where(u <= lower, -1.0, 0) + (u >= upper)
        sizes = _multipliers(slope, normals, scaled.is_equal[binds], sides, lower == upper)
        return sizes, np.append((slope + sizes @ normals)[free], scaled.levels(u)[binds]), normals

    (sizes, left, normals), hessian, latest = conditions(u), None, None
    for _ in range(_NEWTON_STEPS * bool(free.any())):
        if is_late() or not EPS**2 < norm(left) < np.inf:
            break
        is_fresh = hessian is None
        if hessian is None:
            hessian = latest = _hessian(scaled, u, sizes, binds, free)
        # At a flat minimum the slope is no scale, and the curvature would swamp the constraints.
        across, count, stiffness = normals[:, free], free.sum(), max(np.abs(hessian).max(), 1.0)
        K = np.block([[hessian / stiffness, across.T], [across, np.zeros((len(across),) * 2)]])
        if not np.isfinite(K).all():
            break
        trial, side = u.copy(), np.append(left[:count] / stiffness, left[count:])
        trial[free] -= np.linalg.lstsq(K, side, rcond=1e-15)[0][:count]
        found = conditions(trial := np.clip(trial, lower, upper))
        gain, step = norm(found[1]) / norm(left), np.abs(trial - u).max()
        if norm(found[1][count:]) > max(norm(left[count:]), _MET):
            gain = np.inf
        if gain < 1 and step < 0.1:
            u, (sizes, left, normals) = trial, found
        if step < 1e-12 or (is_fresh and not (gain < 0.9 and step < 0.1)):
            break
        hessian = hessian if gain < 0.1 else None
    multipliers = np.zeros(len(binds))
    multipliers[binds] = sizes
    pulls = np.append(
        sizes[~scaled.is_equal[binds]], (scaled.slope(u) + sizes @ normals)[~free & (lower < upper)]
    )
    least = _CLEAR * max(1.0, 0.0 if latest is None else np.abs(latest).max())
    is_held = norm(left) < BINDS * least / _CLEAR and (np.abs(pulls) > least).all()
    is_valley = is_held and _curves_up(latest, normals[:, free])
    kind = Valley if is_valley else Offer
    return kind(scaled.program.loss, scaled.theta(u), scaled.duals(multipliers))


def _curves_up(hessian: Floats | None, normals: Floats) -> bool:
    """Along all the ways that the constraints leave, of which there may be none."""
    from scipy.linalg import null_space

    ways = null_space(normals) if normals.size else np.eye(normals.shape[1])
    if not ways.size or hessian is None or not np.isfinite(hessian).all():
        return not ways.size
    return bool(np.linalg.eigvalsh(ways.T @ hessian @ ways)[0] > _CLEAR * np.abs(hessian).max())


def _multipliers(
    slope: Floats, normals: Floats, is_equal: Mask, sides: Floats, is_fixed: Mask
) -> Floats:
    """Those of the right signs that cancel most of the slope, with the bounds' help."""
    from scipy.optimize import nnls

    pushes = np.vstack([normals, -normals[is_equal], np.diag(sides)[sides != 0]])[:, ~is_fixed]
    if not (pushes.size and np.isfinite(pushes).all() and np.isfinite(slope).all()):
        return np.zeros(len(normals))
    scale = norm(slope) or 1.0
    found = scale * nnls(pushes.T, -slope[~is_fixed] / scale, maxiter=30 * len(pushes))[0]
    sizes = found[: len(normals)]
    sizes[is_equal] -= found[len(normals) :][: is_equal.sum()]
    return np.asarray(sizes)


def _hessian(scaled: Scaled, u: Floats, sizes: Floats, binds: Mask, free: Mask) -> Floats:
    """The Lagrangian's, by differences that step away from a bound."""

    def pull(u: Floats) -> Floats:
        return np.asarray((scaled.slope(u) + sizes @ scaled.normals(u)[binds])[free])

    is_near = u + _DIFFERENCE_STEP > scaled.program.penalty.upper / scaled.units
    steps, here = np.where(is_near, -_DIFFERENCE_STEP, _DIFFERENCE_STEP), pull(u)
    rows = np.array([pull(u + way) - here for way in np.diag(steps)[free]]) / steps[free, None]
    return np.asarray((rows + rows.T) / 2)
