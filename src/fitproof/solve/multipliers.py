"""What an answer gives beside its coefficients: multipliers, a weight, support vectors."""

import math
from typing import Any

import numpy as np

from fitproof.arrays import Floats, norm
from fitproof.certificate.dual_repair import repairable
from fitproof.certificate.offered import takes_offers
from fitproof.functions.kinked import Kinked
from fitproof.program.point import Dual, Point
from fitproof.program.program import Piece, Program
from fitproof.program.smooth_part import is_differentiable, level_and_slope
from fitproof.solve.normal_form import NormalForm
from fitproof.terms.constraints import Box
from fitproof.terms.loss import Loss
from fitproof.terms.piecewise_losses import Hinge
from fitproof.terms.term import Limit


def multipliers(form: NormalForm, program: Program, point: Point) -> tuple[Any, ...]:
    """Each constraint's multiplier, in the units of the user's objective."""
    found: list[Any] = []
    for constraint, place in zip(form.constraints, form.places, strict=True):
        if isinstance(constraint, Box):
            found.append(_of_bounds(form, program, point, constraint))
        elif place is None:
            found.append(0.0)
        else:
            dual = point.duals[place] if point.duals else Dual(None, math.nan)
            if isinstance(constraint, Limit):
                found.append(form.weight * _of_limit(form, constraint, program.pieces[place], dual))
            else:
                found.append(None if dual.u is None else form.weight * dual.u)
    return tuple(found)


def _of_limit(form: NormalForm, constraint: Limit, piece: Piece, dual: Dual) -> float:
    if piece.limit is not None or dual.u is None:
        return dual.multiplier / constraint.weight
    # The limit became linear constraints. A smooth term at its least value has no finite
    # multiplier.
    function = form.piece_of(constraint.term).function
    return (
        function.gauge(dual.u) / abs(constraint.weight)
        if isinstance(function, Kinked)
        else math.inf
    )


def _of_bounds(form: NormalForm, program: Program, point: Point, box: Box) -> Floats:
    h, theta, own = program.penalty, point.theta, box.separable(form.shape)
    pull = _pull(program, point)
    unbounded = type(h)(h.l1, h.l2, np.full(len(theta), -np.inf), np.full(len(theta), np.inf))
    rest = (pull - unbounded.nearest_slope(theta, pull))[form.layout.count :]
    x = theta[form.layout.count :]
    return np.asarray(
        (form.weight * rest * np.where(rest > 0, x == own.upper, x == own.lower)).reshape(
            form.shape
        )
        + 0.0
    )


def _pull(program: Program, point: Point) -> Floats:
    """What the separable penalty and the bounds must hold against."""
    if not takes_offers(program, point):
        return -(repairable(program, point) if program.pieces else point).gradient
    pull, theta = np.zeros(len(point.theta)), point.theta
    for piece, dual in zip(program.pieces, point.duals or (), strict=True):
        if is_differentiable(piece):
            weight = piece.weight if piece.limit is None else dual.multiplier
            pull -= weight * piece.design.adjoint(level_and_slope(piece, theta)[1])
        elif dual.u is not None:
            pull -= piece.design.adjoint(dual.u)
    return pull


def details(form: NormalForm, point: Point, x: Floats, found: tuple[Any, ...]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    limits = [
        (each, m)
        for each, m in zip(form.constraints, found, strict=True)
        if isinstance(each, Limit)
    ]
    if len(limits) == len(form.objective.parts) == 1:
        (_, term), (limit, multiplier) = form.objective.parts[0], limits[0]
        if isinstance(term, Loss) and not isinstance(limit.term, Loss):
            result["penalty_weight"] = multiplier
        elif isinstance(limit.term, Loss) and not isinstance(term, Loss):
            result["penalty_weight"] = 1 / multiplier if multiplier else math.inf
    if isinstance(form.term, Hinge) and form.bound_loss is not None:
        term = form.term
        rows = np.arange(len(term.y)) if term.weights is None else np.flatnonzero(term.weights)
        beyond = term.y[rows] * form.piece_of(term).argument(point.theta)
        # The margin is at 1, and a row on it is there only to the solve's tolerance.
        result["support_vectors"] = rows[beyond <= 1e-7]
        result["margin"] = 1 / length if (length := norm(x.ravel())) else math.inf
    return result
