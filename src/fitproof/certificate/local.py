"""Judge a point of a non-convex program: its feasibility, its stationarity and any lower bound."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitproof.arrays import EPS
from fitproof.certificate.duality import Bound, on_ordinary_scale
from fitproof.certificate.stationarity import rank_stationarity, stationarity
from fitproof.functions.nonconvex import Stiefel, ZeroOrOne
from fitproof.functions.spectral import MatrixRank
from fitproof.program.nonconvex import Offer, is_convex, pieces_of
from fitproof.program.point import Point
from fitproof.program.program import FEASIBLE, Program
from fitproof.program.relaxations import Face, has_faces, relaxation
from fitproof.program.trace_form import TraceForm
from fitproof.program.wild import Ordinary

JudgeConvex = Callable[[Program, Point], Bound]


@dataclass(frozen=True)
class LocalBound(Bound):
    """A bound that a stationary point also satisfies.

    Attributes
    ----------
    stationarity
        For L0 and Binary, the gap of the convex program left when their pattern is fixed.
    """

    stationarity: float = math.inf

    def shortfall(self, tol: float) -> float:
        return max(min(self.gap, self.stationarity) / tol, self.violation / FEASIBLE)


def judge_locally(program: Program, point: Point, judge_convex: JudgeConvex) -> Bound:
    """Everything is recomputed but the floor of an exhaustive search: only a search could check it.

    That floor counts for nothing if the point itself is below it.
    """
    if is_convex(program):
        return judge_convex(program, point)
    objective, violation = program.objective(point), program.violation(point.theta)
    if not math.isfinite(objective):
        return LocalBound(math.inf, math.inf, True, violation=violation)
    attained, rounding, lower = True, 0.0, -math.inf
    if has_faces(program):
        face = Face.at(program, point.theta)
        on_face = judge_convex(face.program, face.point(point))
        attained, left = on_face.attained, float(on_face.gap)
        if (face.program.penalty.lower == face.program.penalty.upper).all():
            left = 0.0  # Nothing is left to choose.
        rounding = on_face.rounding + _rounding(program, point)
    elif pieces_of(program, MatrixRank):
        left, rounding = rank_stationarity(program, point), _rounding(program, point)
    else:
        left = stationarity(program, point)
    for piece in pieces_of(program, Stiefel)[:1]:
        if (form := TraceForm.of(program, piece)) is not None:
            W = piece.function.matrix(point.theta)
            lower, rounding = form.lower_bound(W) - form.rounding, 2 * form.rounding
    if isinstance(point, Offer):
        lower = max(lower, _relaxed_bound(program, point, judge_convex))
        if point.floor <= objective + 1e-9 * abs(objective) + rounding:
            lower = max(lower, point.floor)
    excess = max(objective - lower, 0.0)
    bound = LocalBound(objective, excess, attained, rounding, 0.0, violation, stationarity=left)
    return on_ordinary_scale(bound, Ordinary.at(program, point, 1.0))


def _rounding(program: Program, point: Point) -> float:
    """What rounding θ can add to the loss."""
    loss = program.loss
    return loss.rounding(point) + 4 * EPS * float(np.abs(point.value))


def _relaxed_bound(program: Program, point: Offer, judge_convex: JudgeConvex) -> float:
    if point.relaxed is None or not pieces_of(program, ZeroOrOne):
        return -math.inf
    relaxed = relaxation(program)
    if relaxed is None:
        return -math.inf
    bound = judge_convex(relaxed, point.relaxed)
    return bound.objective - bound.excess if math.isfinite(bound.objective) else -math.inf
