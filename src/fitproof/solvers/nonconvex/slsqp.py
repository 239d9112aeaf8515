"""Small smooth programs under smooth constraints: SciPy's SLSQP, and then Newton's method."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fitproof.arrays import EPS, LARGEST, Floats, Mask, norm
from fitproof.functions.nonconvex import Curved
from fitproof.program.nonconvex import Offer
from fitproof.program.point import Dual
from fitproof.program.program import FEASIBLE, Program
from fitproof.program.smooth_part import (
    is_differentiable,
    is_linear_constraint,
    lengths,
    level_and_slope,
    smooth_part,
)
from fitproof.program.standard_form import power_of_two
from fitproof.solvers.nonconvex.base import not_only
from fitproof.solvers.nonconvex.descent import LocalDescent, Valley, refuse_runaway

# Each of SLSQP's steps is dense, and takes the cube of these.
_MOST_COLUMNS, _MOST_ROWS = 200, 1000
_STEPS, _NEWTON_STEPS = 300, 60
# In the solve's own units: SLSQP's goal, and how near to its end a constraint is taken to bind.
_GOAL, _BINDS = 1e-13, 1e-7
# A Newton step may leave the constraints by this much, which is well within what is feasible.
_MET = 1e-11
# Where SLSQP goes astray, it starts again with first steps that are this many times shorter.
_CAUTIONS, _FAR = (1.0, 30.0, 1e3), 1e8
# A curvature or a multiplier below this share of the largest may be a zero.
_CLEAR = 1e-4
# Well above the noise of a gradient that is itself made of differences.
_DIFFERENCE_STEP = 1e-6


class Slsqp(LocalDescent):
    """SLSQP compares values, and so stops at half the digits. Newton's steps give the rest."""

    name = "slsqp"
    description = "SciPy's sequential least squares, finished by Newton steps on what binds"
    runs = 1

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if reason := not_only(program, Curved, "Smooth or indefinite Quadratic"):
            return reason
        for piece in program.pieces:
            if not (is_differentiable(piece) or is_linear_constraint(piece)):
                return f"{piece.label} is not smooth"
        if program.penalty.has_l1:
            return "the L1 penalty is not smooth"
        rows = sum(p.design.shape[0] for p in program.pieces if is_linear_constraint(p))
        if program.loss.size > _MOST_COLUMNS or rows + len(program.pieces) > _MOST_ROWS:
            return "the problem is too large"
        return None if any(p.is_constraint for p in program.pieces) else "there is no constraint"

    def descend(self, program: Program, theta: Floats, tol: float) -> Offer:
        with np.errstate(all="ignore"):
            scaled, before = _Scaled.at(program, theta), program.objective(self.loss.at(theta))
            most = before + 1e-9 * abs(before) if program.violation(theta) == 0 else np.inf
            for caution in _CAUTIONS:
                rough = self._roughly(replace(scaled, size=caution * scaled.size), theta)
                found = _polished(_Scaled.at(program, rough), rough, self.context.is_late)
                value = program.objective(found)
                if program.violation(found.theta) <= FEASIBLE and value <= most:
                    self.context.record(value)
                    return found
                if self.context.is_late():
                    break
        return Offer(self.loss, theta)  # The next solver does better from the start.

    def _roughly(self, scaled: "_Scaled", theta: Floats) -> Floats:
        from scipy.optimize import Bounds, minimize

        program, units, seen = scaled.program, scaled.units, deque[Floats](maxlen=4)

        def watch(u: Floats) -> None:
            value = scaled.value(u) * scaled.size
            self.context.record(value)
            is_far = np.abs(u).max() > _FAR
            if is_far and (is_met := program.violation(u * units) <= 1e-3):
                refuse_runaway(self.context, theta, u * units, value)
            seen.append(u.copy())
            is_still = len(seen) == seen.maxlen and np.ptp(seen, axis=0).max() < _BINDS
            if is_still or (is_far and not is_met) or self.context.is_late():
                raise _Ended(u)

        limits = [
            {
                "type": kind,
                "fun": lambda u, at=at: -np.nan_to_num(scaled.levels(u)[at], nan=LARGEST),
                "jac": lambda u, at=at: -scaled.normals(u)[at],
            }
            for kind, at in (("eq", scaled.is_equal), ("ineq", ~scaled.is_equal))
            if at.any()
        ]
        box = Bounds(program.penalty.lower / units, program.penalty.upper / units)
        options = {"maxiter": _STEPS, "ftol": _GOAL}
        try:
            u = minimize(
                scaled.value,
                theta / units,
                (),
                "SLSQP",
                scaled.slope,
                None,
                None,
                box,
                limits,
                callback=watch,
                options=options,
            ).x
        except _Ended as ended:
            u = ended.args[0]
        return scaled.theta(u) if np.isfinite(u).all() else theta


class _Ended(Exception):
    """Ends SLSQP, whose callback could not do so before SciPy 1.17."""


@dataclass(frozen=True, eq=False)
class _Scaled:
    """The program on u = θ/units, as levels ≤ 0 or = 0, with each slope near one at a point.

    The units are powers of two, so a bound stays exact. The curved limits come first.

    Attributes
    ----------
    curved, linear
        The places of the limits, but for mirrors; and each linear piece's place, rows and signs.
    A, b
        The linear levels are A θ + b.
    """

    program: Program
    units: Floats
    size: float
    curved: list[int]
    linear: list[tuple[int, Mask, Floats]]
    A: Floats
    b: Floats
    is_equal: Mask
    reaches: Floats

    @classmethod
    def at(cls, program: Program, theta: Floats) -> "_Scaled":
        pieces, units = program.pieces, power_of_two(lengths(program, theta, 0.1))
        mirrors = [getattr(piece, "is_mirror", False) for piece in pieces] + [False]
        curved = [k for k, p in enumerate(pieces) if p.limit is not None and not mirrors[k]]
        linear, A, b = [], [np.zeros((0, len(theta)))], [np.zeros(0)]
        is_equal = [np.array([mirrors[k + 1] for k in curved], bool)]
        for k, piece in enumerate(pieces):
            if is_linear_constraint(piece):
                below, above = np.isinf(piece.function.low), np.isinf(piece.function.high)
                rows, signs = below | above, np.where(above, 1.0, -1.0)[below | above]
                linear.append((k, rows, signs))
                A.append(signs[:, None] * piece.design.dense()[rows])
                b.append(signs * piece.argument(0 * theta)[rows])
                is_equal.append((below & above)[rows])
        fields = curved, linear, np.vstack(A), np.concatenate(b), np.concatenate(is_equal)
        plain, u = cls(program, units, 1.0, *fields, np.ones(len(fields[-1]))), theta / units
        size = max(norm(plain.slope(u)), 1e-3 * abs(plain.value(u)))
        reaches = np.maximum(np.linalg.norm(plain.normals(u), axis=1), 1e-3 * abs(plain.levels(u)))
        reaches[~(reaches > 0) | (reaches == np.inf)] = 1
        return cls(program, units, size if 0 < size < np.inf else 1.0, *fields, reaches)

    def theta(self, u: Floats) -> Floats:
        return self.program.penalty.project(u * self.units)

    def value(self, u: Floats) -> float:
        value = self.program.objective(self.program.loss.at(self.theta(u))) / self.size
        return value if value < LARGEST else LARGEST

    def slope(self, u: Floats) -> Floats:
        return smooth_part(self.program, self.theta(u))[1] * self.units / self.size

    def levels(self, u: Floats) -> Floats:
        theta, pieces = self.theta(u), [self.program.pieces[k] for k in self.curved]
        own = [piece.level(piece.argument(theta)) - (piece.limit or 0.0) for piece in pieces]
        return np.asarray(np.append(own, self.A @ theta + self.b) / self.reaches)

    def normals(self, u: Floats) -> Floats:
        theta, pieces = self.theta(u), [self.program.pieces[k] for k in self.curved]
        own = [piece.design.adjoint(level_and_slope(piece, theta)[1]) for piece in pieces]
        return np.asarray(np.vstack([*own, self.A]) * self.units / self.reaches[:, None])

    def duals(self, multipliers: Floats) -> list[Dual]:
        found, sizes = [Dual()] * len(self.program.pieces), multipliers * self.size / self.reaches
        for k, size in zip(self.curved, sizes.tolist(), strict=False):
            found[k + (size < 0)] = Dual(None, abs(size))
        sizes = sizes[len(self.curved) :]
        for k, rows, signs in self.linear:
            u = np.zeros(len(rows))
            u[rows], sizes = signs * sizes[: len(signs)], sizes[len(signs) :]
            found[k] = Dual(u)
        return found


def _polished(scaled: _Scaled, theta: Floats, is_late: Callable[[], bool]) -> Offer:
    """Newton's method on the optimality conditions, with the constraints that bind held."""
    h, u = scaled.program.penalty, theta / scaled.units
    lower, upper = h.lower / scaled.units, h.upper / scaled.units
    u = np.where(u - lower <= _BINDS, lower, np.where(upper - u <= _BINDS, upper, u))
    binds, free = scaled.is_equal | (scaled.levels(u) >= -_BINDS), (lower < u) & (u < upper)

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
    is_held = norm(left) < _BINDS * least / _CLEAR and (np.abs(pulls) > least).all()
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


def _hessian(scaled: _Scaled, u: Floats, sizes: Floats, binds: Mask, free: Mask) -> Floats:
    """The Lagrangian's, by differences that step away from a bound."""

    def pull(u: Floats) -> Floats:
        return np.asarray((scaled.slope(u) + sizes @ scaled.normals(u)[binds])[free])

    is_near = u + _DIFFERENCE_STEP > scaled.program.penalty.upper / scaled.units
    steps, here = np.where(is_near, -_DIFFERENCE_STEP, _DIFFERENCE_STEP), pull(u)
    rows = np.array([pull(u + way) - here for way in np.diag(steps)[free]]) / steps[free, None]
    return np.asarray((rows + rows.T) / 2)
