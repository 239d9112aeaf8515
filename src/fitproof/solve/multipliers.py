"""What an answer gives beside its coefficients: multipliers, a weight, support vectors."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fitproof.arrays import Floats, norm
from fitproof.certificate.dual_repair import repairable
from fitproof.certificate.hopeless import Farkas
from fitproof.certificate.offered import is_plain
from fitproof.functions.kinked import Kinked
from fitproof.program.budget import budgets, priced
from fitproof.program.nonconvex import is_convex
from fitproof.program.point import Dual, Point
from fitproof.program.program import Piece, Program
from fitproof.program.smooth_part import Sum, entropies, offered_pull
from fitproof.solve.normal_form import NormalForm
from fitproof.terms.constraints import Box, LinearConstraint
from fitproof.terms.loss import Loss
from fitproof.terms.piecewise_losses import Hinge
from fitproof.terms.term import Limit


def multipliers(form: NormalForm, program: Program, point: Point) -> tuple[Any, ...]:
    """Each constraint's multiplier, in the units of the user's objective."""
    duals = point.duals or [Dual(None, math.nan)] * len(program.pieces)
    return _by_constraint(form, duals, partial(_of_bounds, form, program, point))


def farkas_multipliers(form: NormalForm, proof: Farkas) -> tuple[Any, ...]:
    """The weights by which linear constraints add up to one that no point meets."""
    pieces, pull = form.program.pieces, proof.pull[form.layout.count :]
    duals = [Dual(proof.weights.get(p, np.zeros(p.design.shape[0]))) for p in pieces]
    return _by_constraint(form, duals, lambda _: form.weight * pull)


def _by_constraint(
    form: NormalForm, duals: Sequence[Dual], of_bounds: Callable[[Box], Floats]
) -> tuple[Any, ...]:
    found: list[Any] = []
    for constraint, places in zip(form.constraints, form.places, strict=True):
        own = [duals[place] for place in places]
        if isinstance(constraint, Box):
            found.append(of_bounds(constraint))
        elif not own:
            found.append(0.0)
        elif isinstance(constraint, Limit):
            found.append(
                form.weight * _of_limit(form, constraint, form.program.pieces[places[0]], own)
            )
        elif (u := own[0].u) is not None and isinstance(constraint, LinearConstraint):
            sources = constraint.sources(constraint.matrix(form.shape).shape[0])
            found.append(form.weight * np.bincount(sources, u))
        else:
            found.append(None if u is None else form.weight * u)
    return tuple(found)


def _of_limit(form: NormalForm, constraint: Limit, piece: Piece, duals: list[Dual]) -> Any:
    """A number; or one for each entry of a vector."""
    (weight, term), u = constraint.objective.parts[0], duals[0].u
    if piece.limit is not None or u is None:
        sizes = np.array([dual.multiplier for dual in duals])
        sizes = sizes[::2] - sizes[1::2] if len(sizes) > 1 and constraint.is_equality else sizes
        sizes /= 1 if isinstance(piece.function, Sum) else weight
        return sizes if len(sizes) > 1 else sizes.item()
    if constraint.sole is None:
        return u.item()
    # The limit became linear constraints. A smooth term at its least value has no finite
    # multiplier.
    function = form.piece_of(term).function
    return function.gauge(u) / abs(weight) if isinstance(function, Kinked) else math.inf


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
    if not is_convex(program) or (is_plain(program) and not point.duals):
        return offered_pull(program, point)
    program, point, _ = priced(program, point) if budgets(program) else (program, point, 0)
    if point.duals and (is_plain(program) or entropies(program)):
        return offered_pull(program, point)
    return -(repairable(program, point) if program.pieces else point).gradient


def details(form: NormalForm, point: Point, x: Floats, found: tuple[Any, ...]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    limits = [
        (each, m)
        for each, m in zip(form.constraints, found, strict=True)
        if isinstance(each, Limit)
    ]
    if len(limits) == len(form.objective.parts) == 1 and limits[0][0].sole:
        (_, term), (limit, multiplier) = form.objective.parts[0], limits[0]
        if isinstance(term, Loss) and not isinstance(limit.terms[0], Loss):
            result["penalty_weight"] = multiplier
        elif isinstance(limit.terms[0], Loss) and not isinstance(term, Loss):
            result["penalty_weight"] = 1 / multiplier if multiplier else math.inf
    if isinstance(form.term, Hinge) and form.bound_loss is not None:
        term = form.term
        rows = np.arange(len(term.y)) if term.weights is None else np.flatnonzero(term.weights)
        beyond = term.y[rows] * form.piece_of(term).argument(point.theta)
        # The margin is at 1, and a row on it is there only to the solve's tolerance.
        result["support_vectors"] = rows[beyond <= 1e-7]
        result["margin"] = 1 / length if (length := norm(x.ravel())) else math.inf
    return result
