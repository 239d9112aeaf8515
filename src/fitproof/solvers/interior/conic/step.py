"""One cone program: the step from θ that minimises a model of the program.

Kinked and piecewise quadratic terms are modelled exactly, and other smooth ones to second order.
Everything is scaled to the size that it has at θ, so a second step sharpens the first.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fitproof.arrays import Floats, norm, typical
from fitproof.functions.entropy import NegativeEntropy
from fitproof.functions.kinked import Piecewise
from fitproof.functions.row_losses import CappedSquare, HalfSquare
from fitproof.functions.smooth import RowSum
from fitproof.operators.curvature import Diagonal
from fitproof.operators.design import Design
from fitproof.operators.hessian import Hessian
from fitproof.operators.lean import Lean, above, beside
from fitproof.program.budget import Budget
from fitproof.program.least_squares import is_square
from fitproof.program.point import Dual
from fitproof.program.program import Piece, Program
from fitproof.program.smooth_part import linear_costs
from fitproof.solvers.interior.conic import cones
from fitproof.solvers.solver import Clue, ridge_pieces
from fitproof.solvers.steps.cone_program import Cone, ConeAnswer, solve_cone_program

_WHOLE = {"presolve_enable": False, "chordal_decomposition_enable": False}
_TOLERANCES = ("tol_gap_abs", "tol_gap_rel", "tol_feas")
_CLOSE = {
    **_WHOLE,
    **dict.fromkeys(_TOLERANCES, 1e-13),
    **dict.fromkeys(("iterative_refinement_reltol", "iterative_refinement_abstol"), 1e-15),
}
# Little regularisation gives the most digits, but can break down on equalities.
_CLOSELY = [{**_CLOSE, "static_regularization_constant": each} for each in (1e-11, 1e-8)]
# Enough to show what binds.
_ROUGHLY = [{**_WHOLE, **dict.fromkeys(_TOLERANCES, 1e-9)}]


@dataclass(frozen=True, eq=False)
class ConeStep:
    """A cone program's answer.

    Attributes
    ----------
    pieces, duals
        The program's own pieces, and then its other terms as pieces.
    scale, size
        How far each coefficient must move to matter, and the objective's size.
    """

    theta: Floats
    pieces: list[Piece]
    duals: list[Dual]
    scale: Floats
    size: float


def all_pieces(program: Program) -> list[Piece]:
    pieces = [*program.pieces, *program.separable_pieces, *ridge_pieces(program)]
    return [*pieces, Piece.of(program.loss)] if program.has_loss else pieces


def is_exact(piece: Piece) -> bool:
    """Whether a piece's model is the piece itself."""
    function = piece.function
    if isinstance(piece, Budget):
        return all(map(is_exact, function.parts))
    return not piece.is_smooth or (
        isinstance(function, RowSum) and isinstance(function.loss, HalfSquare | CappedSquare)
    )


def conic_step(
    program: Program,
    theta: Floats,
    deadline: float,
    scales: tuple[Floats, float] | None = None,
    is_rough: bool = False,
    doubt: Callable[[Clue], None] | None = None,
) -> ConeStep | None:
    """None if the model is infeasible or unbounded, or if time has run out.

    `scales` may give the step's `scale` and `size`. `doubt` is told why there seems no answer.
    """
    if time.monotonic() >= deadline:
        return None
    pieces = all_pieces(program)
    scale, size = scales or _scales(program, pieces, theta)
    loose = np.flatnonzero(program.penalty.lower < program.penalty.upper)
    columns = Lean.listed(scale[loose], loose, np.arange(len(loose)), (len(theta), len(loose)))
    free_scale = scale * (columns.counts > 0)
    matrices, arguments, models = zip(
        *(_model(piece, theta, free_scale, size) for piece in pieces), strict=True
    )
    A, whole = above(matrices), cones.of_sum(models)
    G = beside([whole.on_z @ A @ columns, whole.on_own]).without_zeros()
    constant = whole.on_z @ np.concatenate(arguments) + whole.constant
    cost = np.append(whole.cost @ A @ columns, whole.own_cost) / size
    squares = np.append(np.zeros(len(loose)), whole.root**2) / size
    found = _clarabel(
        squares, cost, G, constant, whole.cones, deadline, _ROUGHLY if is_rough else _CLOSELY
    )
    if found is None:
        return None
    move, y = columns @ found.x[: len(loose)], found.duals * size
    if not (found.is_infeasible or found.is_endless):
        moved = program.penalty.project(theta + move)
        return ConeStep(moved, pieces, _duals(pieces, models, y), scale, size)
    if doubt is not None and found.is_endless:
        doubt(Clue(way=move))
    elif doubt is not None:
        doubt(Clue(_duals(pieces, models, y, partial(_slope, theta))[: len(program.pieces)]))
    return None


def _duals(
    pieces: list[Piece],
    models: Sequence[cones.ConeModel],
    cone_duals: Floats,
    of_smooth: Callable[[Piece, Floats], Floats | None] = lambda piece, u: None,
) -> list[Dual]:
    """Each piece's dual, from those of its own cones."""

    def slope(piece: Piece, u: Floats) -> Floats | None:
        return of_smooth(piece, u) if piece.is_smooth else u

    ends = np.cumsum([len(model.constant) for model in models])[:-1]
    duals = []
    for piece, model, y in zip(pieces, models, np.split(cone_duals, ends), strict=True):
        multiplier = 0.0 if piece.limit is None else model.limit_dual(y)
        u = model.cost - y @ model.on_z
        if isinstance(piece, Budget):
            own = zip(piece.function.parts, np.split(u, np.cumsum(model.lengths)), strict=False)
            duals.append(Dual(None, multiplier, tuple(Dual(slope(*each)) for each in own)))
        else:
            duals.append(Dual(slope(piece, u), multiplier))
    return duals


def _slope(theta: Floats, piece: Piece, u: Floats) -> Floats | None:
    """A square's dual on its own rows, from that on the rows of its model."""
    if not is_square(piece.function):
        return None
    z, weight = piece.argument(theta), 1.0 if piece.limit else piece.weight
    curvature, design = piece.function.curvature(z), piece.design
    pull = np.sqrt(weight) * (u[1:] @ _root(design, curvature))
    way = Hessian(design, curvature).solve(pull, 0 * pull).direction
    return np.asarray(curvature.diagonal(len(z)) * (weight * u[0] * z + design.apply(way)))


def _model(
    piece: Piece, theta: Floats, scale: Floats, size: float
) -> tuple[Lean, Floats, cones.ConeModel]:
    """The matrix and the value at θ of the model's argument, and the model."""
    if isinstance(piece, Budget):
        return _budget_model(piece, theta, scale)
    function, z, limit = piece.function, piece.argument(theta), piece.limit
    weight = 1.0 if limit else piece.weight
    if piece.is_smooth and not _is_capped(piece):
        value, slope = function.evaluate(z)
        root = _root(piece.design, function.curvature(z))
        root = root.with_values(root.values * np.sqrt(weight))
        A = above([Lean.of(weight * piece.design.adjoint(slope)[None]), root])
        z = np.zeros(A.shape[0])
        if limit:
            return A, z, cones.of_quadratic_below(root.shape[0], limit - value, limit)
        model = cones.of_quadratic(root.shape[0], np.sqrt(size))
    else:
        A = piece.design.lean()
        unit = np.maximum(A.lengths(scale), np.abs(z))
        unit[unit == 0] = unit.max() or 1.0
        if piece.is_smooth:
            weights = weight * Diagonal(function.weights).diagonal(len(z))
            model = cones.of_capped_square(
                Piecewise(*function.loss.dual_limits(function.y)), weights, unit
            )
        elif isinstance(function, NegativeEntropy):
            model = cones.of_entropy(weight, np.where(z > 0, z, unit / len(z)))
        else:
            model = cones.of_kinked(function.scaled(weight), unit)
    return A, z, model if piece.limit is None else model.limited(limit or 0.0, piece.limit)


def _budget_model(
    piece: Budget, theta: Floats, scale: Floats
) -> tuple[Lean, Floats, cones.ConeModel]:
    parts, size = piece.function.parts, piece.size_at(theta)
    matrices, arguments, models = zip(
        *(_model(part, theta, scale, size) for part in parts), strict=True
    )
    # A model to second order leaves out the value at θ.
    spent = sum(part.value_at(theta) for part in parts if part.is_smooth and not _is_capped(part))
    model = cones.of_sum(models).limited((piece.limit or 0.0) - spent, size)
    return above(matrices), np.concatenate(arguments), model


def _is_capped(piece: Piece) -> bool:
    return isinstance(piece.function, RowSum) and isinstance(piece.function.loss, CappedSquare)


def _root(design: Design, curvature: Any) -> Lean:
    """A sparse B with BᵀB the Hessian, in as few entries as is easy."""
    n, p = design.shape
    if isinstance(curvature, Diagonal) and (n <= p or design.matrix.stored <= p * p):
        return design.lean().scaled(np.sqrt(curvature.diagonal(n)))
    return Lean.of(Hessian(design, curvature).root)


def _scales(program: Program, pieces: list[Piece], theta: Floats) -> tuple[Floats, float]:
    """How far each coefficient can move before some term changes by its own size."""
    held, broken = np.zeros(len(theta)), np.zeros(len(theta))
    for piece in program.pieces:
        if piece.is_constraint:
            stiffness = _stiffness(piece, theta, piece.limit or 0.0)
            held += stiffness
            broken += stiffness * (piece.violation(theta) > 1e-6)
    # Where θ is far from feasible, its own objective says little about the answer's.
    away = theta + np.divide(1, np.sqrt(broken), out=np.zeros(len(theta)), where=broken > 0)
    costs = [piece for piece in pieces if not piece.is_constraint]
    size = sum(abs(piece.value_at(theta)) for piece in costs)
    if broken.any():
        size += sum(
            abs(piece.value_at(away))
            for piece in costs
            if piece.transform is not None or not piece.is_smooth
        )
    if not 0 < size < np.inf:  # Then it is what a typical move within the constraints costs.
        size = typical(np.abs(linear_costs(program))[held > 0] / np.sqrt(held[held > 0])) or 1.0
    stiffness = held + cost_stiffness(program, pieces, theta, size)
    return np.divide(1, np.sqrt(stiffness), out=np.ones(len(theta)), where=stiffness > 0), size


def cost_stiffness(program: Program, pieces: list[Piece], theta: Floats, size: float) -> Floats:
    """1/distance² for each coefficient, where that distance costs `size` or spans its bounds."""
    width = program.penalty.upper - program.penalty.lower
    costs = (_stiffness(p, theta, size / abs(p.weight)) for p in pieces if not p.is_constraint)
    return sum(costs, np.divide(1, width**2, out=np.zeros(len(theta)), where=width > 0))


def _stiffness(piece: Piece, theta: Floats, size: float) -> Floats:
    """1/distance² for each coefficient, where that distance changes the piece by `size`."""
    rows = piece.design.shape[0]
    if isinstance(piece, Budget):
        size = piece.size_at(theta)
        each = (_stiffness(p, theta, size / abs(p.weight)) for p in piece.function.parts)
        return sum(each, np.zeros(len(theta)))
    if isinstance(piece.function, NegativeEntropy):
        return piece.design.squared_norms(None) / size**2
    if piece.is_smooth:
        weights = piece.function.plain_curvature().diagonal(rows)
        if not is_exact(piece):
            weights = piece.function.curvature(piece.argument(theta)).diagonal(rows)
        return piece.design.squared_norms(weights) / size
    if size:
        pulls = piece.design.squared_norms(piece.function.steepness(rows) ** 2)
        return np.asarray(pulls * rows**0.5 / size / size)
    reach = 0.0 if piece.offset is None else norm(piece.offset)
    return piece.design.squared_norms(None) / reach**2 if reach else np.zeros(len(theta))


def _clarabel(
    squares: Floats,
    cost: Floats,
    G: Lean,
    constant: Floats,
    listed: list[Cone],
    deadline: float,
    tries: Sequence[Mapping[str, Any]],
) -> ConeAnswer | None:
    """Minimise ½ Σ squares·x² + cost·x with G x + constant in the cones."""
    if not all(np.isfinite(each).all() for each in (squares, cost, G.values, constant)):
        return None
    P = Lean.diagonal(squares).without_zeros()
    for options in tries:
        found = solve_cone_program(P, cost, -G, constant, listed, deadline, options)
        if found is None or not found.has_broken_down:
            break
    return found
