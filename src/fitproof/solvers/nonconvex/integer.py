"""Binary programs whose other terms are piecewise linear, by HiGHS."""

import math
from collections.abc import Iterator

import numpy as np

from fitproof.arrays import EPS, Floats
from fitproof.functions.kinked import Piecewise
from fitproof.functions.nonconvex import Count, Whole, ZeroOrOne
from fitproof.program.nonconvex import Offer, nonconvex_pieces
from fitproof.program.point import Point
from fitproof.program.program import FEASIBLE, Program
from fitproof.program.relaxations import Face, relaxation
from fitproof.program.standard_form import is_piecewise_linear, power_of_two
from fitproof.program.wild import Ordinary
from fitproof.solvers.nonconvex.base import NonConvexSolver
from fitproof.solvers.nonconvex.linear_program import LinearProgram
from fitproof.solvers.nonconvex.mixed_units import cost_step
from fitproof.solvers.nonconvex.root import at_root
from fitproof.solvers.programs.highs import within
from fitproof.solvers.solver import Context

# HiGHS stops at an absolute gap of 1e-6, so the objective is given this size.
_OBJECTIVE_SIZE = 1e5
# Each round is a whole search that cuts off at least one point. Ties could make it go on for ever.
_CUTS = 100


class MixedInteger(NonConvexSolver):
    """HiGHS's answer is checked in our own terms.

    If only its tolerances let it by, it is cut off.
    """

    name = "milp"
    description = "branch and cut by HiGHS"

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if not nonconvex_pieces(program, ZeroOrOne):
            return "there is no Binary"
        for piece in program.pieces:
            is_sum = isinstance(piece.function, Count) and piece.diagonal is not None
            if not (is_piecewise_linear(piece) or is_sum or isinstance(piece.function, Whole)):
                return f"{piece.label} is not piecewise linear"
        return "the loss is not piecewise linear" if program.has_loss else None

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        if (whole := at_root(program, self.context, tol)) is not None:
            yield whole
            return
        best, floor = branch_and_cut(program, self.context, tol)
        if floor == math.inf:
            if (relaxed := relaxation(program)) is not None:  # It can name the rows that conflict.
                self.context.solve(relaxed, start.theta, refuses=True)
            raise self.infeasible()
        if best is not None:
            yield Offer(self.loss, best.theta, best.duals, floor)


def with_intercepts(program: Program, theta: Floats, context: Context) -> Offer:
    """θ's zeros and ones, with the intercepts that suit them best."""
    if not context.layout.count:
        return Offer(program.loss, theta)
    face = Face.at(program, theta)
    point = context.solve(face.program, theta).point
    return Offer(program.loss, point.theta, face.whole_duals(point.duals))


def branch_and_cut(program: Program, context: Context, tol: float) -> tuple[Offer | None, float]:
    """The best point found, and a value that none is below: infinite if there is no point."""
    relaxed, skip = relaxation(program), context.layout.count
    assert relaxed is not None
    linear = LinearProgram.scaled(relaxed, skip)
    costs = np.abs(linear.cost[linear.cost != 0]) if linear.cost.any() else np.ones(1)
    best, value, floor, scale = None, math.inf, -math.inf, _OBJECTIVE_SIZE / costs.max()
    share, presolve, step = 1.0, True, cost_step(linear.cost, linear.is_whole > 0)
    scale = 1 / step if step else float(power_of_two(scale))
    for _ in range(_CUTS):
        found = linear.solve(scale, within(share * tol), context, presolve)
        if found.floor == math.inf and presolve and best is None:
            presolve = False  # Its reductions can lose a point to rounding, so search without.
            continue
        if found.x is None:
            return best, value if found.is_complete else floor
        theta = found.x[: program.loss.size] * linear.units
        theta[skip:] = np.round(theta[skip:])
        point = with_intercepts(program, theta, context)
        is_feasible = program.violation(point.theta) <= FEASIBLE
        if is_feasible and program.objective(point) < value:
            best, value = point, program.objective(point)
            context.record(value)
        ordinary = Ordinary.at(program, point, 1.0)
        size = ordinary.size if ordinary else max(abs(found.value), costs.min())
        finer = min(_OBJECTIVE_SIZE / size, 1e15 / costs.max())
        if (finer > 100 * scale and not step) or (ordinary and share == 1):
            # What decides the answer is so far below the dearest cost that it may be wrong.
            scale, share = max(finer, scale), ordinary.size / ordinary.whole if ordinary else 1.0
            continue
        floor = min(found.floor, value)
        is_close = value - floor <= max(share * tol, 4 * EPS) * abs(value)
        if not found.is_complete or (best and is_close):
            break
        if not is_feasible:
            for row, side in _broken_rows(program, point.theta):
                linear = linear.with_exact_row(row, side)
        linear = linear.without(theta[skip:], skip)
    return best, floor


def _broken_rows(program: Program, theta: Floats) -> Iterator[tuple[Floats, float]]:
    """Each linear constraint's worst row, if θ breaks it, as row·θ ≤ side."""
    for piece, share in zip(program.pieces, program.violations(theta), strict=True):
        is_linear = isinstance(piece.function, Piecewise) and piece.limit is None
        if share > FEASIBLE and is_linear and not piece.design.intercept:
            z = piece.argument(theta)
            worst = np.argmax(np.nan_to_num(piece.function.violation(z) / piece.reach(theta)))
            row, sign = piece.design.rows(np.array([worst])).dense()[0], np.sign(z[worst])
            yield sign * row, -sign * piece.argument(0 * theta)[worst]
