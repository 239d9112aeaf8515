"""One cone program: the step from θ that minimises a model of the program.

Kinked and piecewise quadratic terms are modelled exactly, and other smooth ones to second order.
Everything is scaled to the size that it has at θ, so a second step sharpens the first.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, norm
from fitproof.functions.entropy import NegativeEntropy
from fitproof.functions.kinked import Piecewise
from fitproof.functions.row_losses import CappedSquare, HalfSquare
from fitproof.functions.smooth import RowSum
from fitproof.operators.curvature import Diagonal
from fitproof.operators.design import Design
from fitproof.operators.hessian import Hessian
from fitproof.program.budget import Budget
from fitproof.program.point import Dual
from fitproof.program.program import Piece, Program
from fitproof.solvers.interior.conic import cones
from fitproof.solvers.solver import ridge_pieces
from fitproof.solvers.steps.cone_program import Cone, solve_cone_program

_SETTINGS = {
    "presolve_enable": False,
    "chordal_decomposition_enable": False,
    **dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-13),
    **dict.fromkeys(("iterative_refinement_reltol", "iterative_refinement_abstol"), 1e-15),
}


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
    pieces = [*program.pieces, *program.separable_pieces(), *ridge_pieces(program)]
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
    program: Program, theta: Floats, deadline: float, scales: tuple[Floats, float] | None = None
) -> ConeStep | None:
    """None if the model is infeasible or unbounded, or if time has run out.

    `scales` may give the step's `scale` and `size`.
    """
    if time.monotonic() >= deadline:
        return None
    pieces = all_pieces(program)
    scale, size = scales or _scales(program, pieces, theta)
    loose = np.flatnonzero(program.penalty.lower < program.penalty.upper)
    columns = sparse.diags_array(scale, format="csc")[:, loose]
    matrices, arguments, models = zip(
        *(_model(piece, theta, columns, size) for piece in pieces), strict=True
    )
    on_step = sparse.vstack([model.on_z @ A for model, A in zip(models, matrices, strict=True)])
    G = sparse.hstack(
        [on_step, sparse.block_diag([model.on_own for model in models])], format="csc"
    )
    constant = np.concatenate(
        [m.on_z @ z + m.constant for m, z in zip(models, arguments, strict=True)]
    )
    step_cost = sum(A.T @ model.cost for model, A in zip(models, matrices, strict=True))
    cost = np.concatenate([step_cost, *(model.own_cost for model in models)]) / size
    squares = np.concatenate([np.zeros(len(loose)), *(model.root**2 for model in models)]) / size
    filled = [cone for model in models for cone in model.cones]
    found = _clarabel(squares, cost, G, constant, filled, deadline)
    if found is None:
        return None
    unknowns, cone_duals = found
    moved = program.penalty.project(theta + columns @ unknowns[: len(loose)])
    return ConeStep(moved, pieces, _duals(pieces, models, cone_duals * size), scale, size)


def _duals(
    pieces: list[Piece], models: Sequence[cones.ConeModel], cone_duals: Floats
) -> list[Dual]:
    """Each piece's dual, from those of its own cones."""
    ends = np.cumsum([len(model.constant) for model in models])[:-1]
    duals = []
    for piece, model, y in zip(pieces, models, np.split(cone_duals, ends), strict=True):
        multiplier = 0.0 if piece.limit is None else model.limit_dual(y)
        u = model.cost - model.on_z.T @ y
        if isinstance(piece, Budget):
            own = zip(piece.function.parts, np.split(u, np.cumsum(model.lengths)), strict=False)
            duals.append(
                Dual(None, multiplier, tuple(Dual(None if p.is_smooth else v) for p, v in own))
            )
        else:
            duals.append(Dual(None if piece.is_smooth else u, multiplier))
    return duals


def _model(
    piece: Piece, theta: Floats, columns: Any, size: float
) -> tuple[Any, Floats, cones.ConeModel]:
    """The matrix and the value at θ of the model's argument, and the model."""
    if isinstance(piece, Budget):
        return _budget_model(piece, theta, columns)
    function, z, limit = piece.function, piece.argument(theta), piece.limit
    weight = 1.0 if limit else piece.weight
    if piece.is_smooth and not _is_capped(piece):
        value, slope = function.evaluate(z)
        root = _root(piece.design, function.curvature(z)) * np.sqrt(weight)
        A = sparse.vstack([weight * piece.design.adjoint(slope)[None], root]) @ columns
        z, model = np.zeros(A.shape[0]), cones.of_quadratic(root.shape[0], np.sqrt(limit or size))
        limit = limit and limit - value
    else:
        A = piece.design.compressed() @ columns
        unit = np.maximum(np.sqrt((A * A).sum(axis=1)), np.abs(z))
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
    piece: Budget, theta: Floats, columns: Any
) -> tuple[Any, Floats, cones.ConeModel]:
    parts, size = piece.function.parts, piece.size_at(theta)
    matrices, arguments, models = zip(
        *(_model(part, theta, columns, size) for part in parts), strict=True
    )
    # A model to second order leaves out the value at θ.
    spent = sum(part.value_at(theta) for part in parts if part.is_smooth and not _is_capped(part))
    model = cones.of_sum(models).limited((piece.limit or 0.0) - spent, size)
    return sparse.vstack(matrices), np.concatenate(arguments), model


def _is_capped(piece: Piece) -> bool:
    return isinstance(piece.function, RowSum) and isinstance(piece.function.loss, CappedSquare)


def _root(design: Design, curvature: Any) -> Any:
    """A sparse B with BᵀB the Hessian, in as few entries as is easy."""
    n, p = design.shape
    if isinstance(curvature, Diagonal) and (n <= p or design.matrix.stored <= p * p):
        return sparse.diags_array(np.sqrt(curvature.diagonal(n))) @ design.compressed()
    return sparse.csr_array(Hessian(design, curvature).root)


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
    if not 0 < size < np.inf:
        size = 1.0
    stiffness = held + cost_stiffness(program, pieces, theta, size)
    return np.divide(1, np.sqrt(stiffness), out=np.ones(len(theta)), where=stiffness > 0), size


def cost_stiffness(program: Program, pieces: list[Piece], theta: Floats, size: float) -> Floats:
    """1/distance² for each coefficient, where that distance costs `size` or spans its bounds."""
    width = program.penalty.upper - program.penalty.lower
    costs = (_stiffness(p, theta, size / abs(p.weight)) for p in pieces if not p.is_constraint)
    return sum(costs, np.divide(1, width**2, out=np.zeros(len(theta)), where=width > 0))


def _stiffness(piece: Piece, theta: Floats, size: float) -> Floats:
    """1/distance² for each coefficient, where that distance changes the piece by `size`."""
    z = piece.argument(theta)
    if isinstance(piece, Budget):
        each = (
            _stiffness(p, theta, piece.size_at(theta) / abs(p.weight)) for p in piece.function.parts
        )
        return sum(each, np.zeros(len(theta)))
    if isinstance(piece.function, NegativeEntropy):
        return piece.design.squared_norms(None) / size**2
    if piece.is_smooth:
        weights = piece.function.plain_curvature().diagonal(len(z))
        if not is_exact(piece):
            weights = piece.function.curvature(z).diagonal(len(z))
        return piece.design.squared_norms(weights) / size
    if size:
        pulls = piece.design.squared_norms(piece.function.steepness(len(z)) ** 2)
        return np.asarray(pulls * len(z) ** 0.5 / size**2)
    reach = 0.0 if piece.offset is None else norm(piece.offset)
    return piece.design.squared_norms(None) / reach**2 if reach else np.zeros(len(theta))


def _clarabel(
    squares: Floats,
    cost: Floats,
    G: Any,
    constant: Floats,
    listed: list[Cone],
    deadline: float,
) -> tuple[Floats, Floats] | None:
    """Minimise ½ Σ squares·x² + cost·x with G x + constant in the cones. Gives x and the duals."""
    if not all(np.isfinite(each).all() for each in (squares, cost, G.data, constant)):
        return None
    # Little regularisation gives the most digits, but can break down on equalities.
    for regularisation in (1e-11, 1e-8):
        options = {**_SETTINGS, "static_regularization_constant": regularisation}
        P = sparse.diags_array(squares)
        found = solve_cone_program(P, cost, -G, constant, listed, deadline, options)
        if found is None or not found.has_broken_down:
            break
    return None if found is None else (found.x, found.duals)
