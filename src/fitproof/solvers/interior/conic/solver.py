"""Any small convex program, as a sequence of cone programs."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fitproof.arrays import Floats
from fitproof.functions.entropy import NegativeEntropy
from fitproof.functions.kinked import GroupNorm, MaxAbs, Piecewise
from fitproof.functions.norm_cones import NormCones
from fitproof.functions.spectral import NuclearNorm, SemidefiniteCone
from fitproof.program.budget import Budget, budgets
from fitproof.program.point import Point
from fitproof.program.program import FEASIBLE, NoLoss, Program
from fitproof.program.smooth_part import with_parts
from fitproof.program.wild import Ordinary
from fitproof.solvers.interior.conic.finish import can_finish, finished
from fitproof.solvers.interior.conic.polish import polish
from fitproof.solvers.interior.conic.refinement import refined
from fitproof.solvers.interior.conic.step import ConeStep, all_pieces, conic_step, is_exact
from fitproof.solvers.solver import Solver
from fitproof.solvers.steps.line_search import backtrack, towards

# Far more than Newton's method needs, unless there is no optimum to find.
_STEPS = 60
# A refinement gains about twelve digits of the objective, and the largest entry squared has 280.
_REFINEMENTS = 25
# Rounds that only sharpen a huge multiplier show no gain.
_PATIENCE = 5
# A gap this far inside the tolerance leaves the coefficients right as well.
_WELL_INSIDE = 1e-3
# Clarabel's factor can be many times larger than the data. Beyond this, splitting is the safer bet.
_MOST_ENTRIES, _MOST_COLUMNS = 2_000_000, 30_000
# A semidefinite cone costs the sixth power of its side. A nuclear norm has faster ways.
_WIDEST_CONE = 50
_KINKED = Piecewise | MaxAbs | GroupNorm | NormCones | NuclearNorm | SemidefiniteCone


class Conic(Solver):
    """Clarabel sees only linear, second-order and semidefinite cones, on which it reaches twelve
    digits. A small program is first tried with fewer, and finished by Newton's method.

    A logistic or Poisson loss gets there by Newton's method, each step a cone program.
    """

    name = "clarabel"
    description = "cone programs solved by Clarabel, then polished to exact zeros"
    is_silent_if_hopeless = True

    @classmethod
    def decline(cls, program: Program) -> str | None:
        for piece in (pieces := with_parts(program)):
            function = piece.function
            if not (piece.is_smooth or isinstance(function, _KINKED | NegativeEntropy)):
                return f"it does not handle {piece.label}"
            side = (
                sum(function.shape) * 2
                if isinstance(function, NuclearNorm)
                else getattr(function, "side", 0)
            )
            if side > _WIDEST_CONE:
                return f"the matrix of {piece.label} is too large"
        matrices = [program.loss.design.matrix, *(piece.design.matrix for piece in pieces)]
        if not all(matrix.is_explicit for matrix in matrices):
            return "it would make an operator dense"
        entries = sum(matrix.stored for matrix in matrices)
        is_large = entries > _MOST_ENTRIES or program.loss.size > _MOST_COLUMNS
        # No other solver takes a sum under a limit.
        return "the problem is too large" if is_large and not budgets(program) else None

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        theta, last = start.theta, None
        exact = all(map(is_exact, all_pieces(program)))
        solve = partial(conic_step, deadline=self.context.deadline)
        doubt = partial(self.context.refuse_if_shown, program)
        if can_finish(program):
            if (rough := solve(program, theta, is_rough=True, doubt=doubt)) is None:
                return
            with np.errstate(all="ignore"):
                point = finished(program, rough)
            if point is not None and self._is_proved(program, point, tol):
                yield point
                return
            if self.context.is_late():
                yield from self._refine(program, rough)
                return
        for _ in range(_STEPS):
            step = solve(program, theta, doubt=doubt)
            if step is None:
                theta, before = _towards_feasible(program, theta, self.context.deadline), theta
                if theta is before:
                    break
                continue
            gain, theta = (0.0, step.theta) if exact else _search(program, theta, step)
            last = step
            yield program.loss.at(theta)
            if gain <= 1e-12 * step.size:
                break
        if last is None:
            return
        last = replace(last, theta=polish(program, replace(last, theta=theta), tol, solve))
        yield from self._refine(program, last)

    def _is_proved(self, program: Program, point: Point, tol: float) -> bool:
        """A finished point's duals mostly do as they stand."""
        has_sums = any(isinstance(piece, Budget) for piece in program.pieces)
        judges = [self.context.offered_shortfall] * (not has_sums) + [self.context.shortfall]
        return any(shortfall(program, point, tol) <= _WELL_INSIDE for shortfall in judges)

    def _refine(self, program: Program, last: ConeStep) -> Iterator[Point]:
        """The step's answer; and beside wild terms, better ones until the others are right too."""
        before, idle = (math.inf, math.inf), 0
        for _ in range(_REFINEMENTS):
            point = program.loss.at(last.theta)
            point.duals = last.duals[: len(program.pieces)]
            yield point
            scale = Ordinary.at(program, point, self.context.tol)
            if scale is None:
                return
            shortfall = self.context.shortfall(program, point, self.context.tol)
            idle = 0 if shortfall < before[0] / 2 or scale.size < before[1] / 2 else idle + 1
            if shortfall <= (_WELL_INSIDE if before[0] > 1 else 1) or idle > _PATIENCE:
                return
            before = shortfall, scale.size
            if (better := refined(program, last, scale.size, self.context.deadline)) is None:
                return
            last = better


def _search(program: Program, theta: Floats, step: ConeStep) -> tuple[float, Floats]:
    """Halve the step until it lowers the objective plus a charge on the curved constraints."""
    pairs = zip(program.pieces, step.duals, strict=False)
    curved = [
        (piece, 2 * dual.multiplier + 1e-6 * step.size / (abs(piece.limit) or 1.0))
        for piece, dual in pairs
        if piece.limit is not None and not is_exact(piece)
    ]
    exact = replace(program, pieces=tuple(filter(is_exact, program.pieces)))

    def merit(point: Floats) -> float:
        charges = (charge * max(piece.breach(point), 0) for piece, charge in curved)
        return program.objective(program.loss.at(point)) + sum(charges)

    start = merit(theta)
    # A full step meets the exact constraints, and is worth its cost unless that is wild.
    allowance = 100 * step.size if exact.violation(theta) > 100 * FEASIBLE else 1e-11 * step.size
    found = backtrack(towards(theta, step.theta), merit, start, allowance=allowance)
    if found is None:
        return 0.0, theta
    return max(abs(start - found.value), allowance * (allowance > step.size)), found.trial


def _towards_feasible(program: Program, theta: Floats, deadline: float) -> Floats:
    """A curved constraint's model can be infeasible far from the answer.

    Then lower that term alone.
    """
    broken = [
        p
        for p in program.pieces
        if p.limit is not None and not is_exact(p) and p.violation(theta) > 0
    ]
    if not broken:
        return theta
    kept = [piece for piece in program.pieces if piece.is_constraint and is_exact(piece)]
    shares = [
        replace(part, limit=None, weight=part.weight / (abs(piece.limit or 0) or 1))
        for piece in broken
        for part in (piece.function.parts if isinstance(piece, Budget) else [piece])
    ]
    lowering = Program(NoLoss.on_unknowns(len(theta)), program.penalty.bounds(), (*kept, *shares))
    step = conic_step(lowering, theta, deadline)
    gain, moved = (0.0, theta) if step is None else _search(lowering, theta, step)
    return moved if gain > 1e-10 else theta
