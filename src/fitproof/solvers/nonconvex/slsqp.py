"""Small smooth programs under smooth constraints: SciPy's SLSQP, and then Newton's method."""

from collections import deque
from dataclasses import replace

import numpy as np

from fitproof.arrays import LARGEST, Floats
from fitproof.functions.nonconvex import Curved
from fitproof.program.nonconvex import Offer
from fitproof.program.program import FEASIBLE, Program
from fitproof.program.smooth_part import (
    is_differentiable,
    is_linear_constraint,
)
from fitproof.solvers.nonconvex.base import not_only
from fitproof.solvers.nonconvex.binding import BINDS, polished
from fitproof.solvers.nonconvex.descent import LocalDescent, refuse_runaway
from fitproof.solvers.nonconvex.scaled import Scaled

# Each of SLSQP's steps is dense, and takes the cube of these.
_MOST_COLUMNS, _MOST_ROWS = 200, 1000
_STEPS, _GOAL = 300, 1e-13
# Where SLSQP strays this far, it starts again with first steps that are this many times shorter.
_FAR, _CAUTIONS = 1e8, (1.0, 30.0, 1e3)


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
            scaled, before = Scaled.at(program, theta), program.objective(self.loss.at(theta))
            most = before + 1e-9 * abs(before) if program.violation(theta) == 0 else np.inf
            for caution in _CAUTIONS:
                rough = self._roughly(replace(scaled, size=caution * scaled.size), theta)
                found = polished(Scaled.at(program, rough), rough, self.context.is_late)
                value = program.objective(found)
                if program.violation(found.theta) <= FEASIBLE and value <= most:
                    self.context.record(value)
                    return found
                if self.context.is_late():
                    break
        return Offer(self.loss, theta)  # The next solver does better from the start.

    def _roughly(self, scaled: "Scaled", theta: Floats) -> Floats:
        from scipy.optimize import Bounds, minimize

        program, units, seen = scaled.program, scaled.units, deque[Floats](maxlen=4)

        def watch(u: Floats) -> None:
            value = scaled.value(u) * scaled.size
            self.context.record(value)
            is_far = np.abs(u).max() > _FAR
            if is_far and (is_met := program.violation(u * units) <= 1e-3):
                refuse_runaway(self.context, theta, u * units, value)
            seen.append(u.copy())
            is_still = len(seen) == seen.maxlen and np.ptp(seen, axis=0).max() < BINDS
            if is_still or (is_far and not is_met) or self.context.is_late():
                raise _Ended(u)

        limits = [
            {
                "type": kind,
                "fun": lambda u, at=at: -np.fmax(np.fmin(scaled.levels(u)[at], LARGEST), -LARGEST),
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
