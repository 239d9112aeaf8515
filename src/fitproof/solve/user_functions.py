"""What a user's own function needs of a solve: a start, and a check of its gradient."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fitproof.arrays import Floats
from fitproof.errors import InputError
from fitproof.program.dust import DUST
from fitproof.program.nonconvex import NonConvexPiece, nonconvex_pieces
from fitproof.program.program import Program
from fitproof.program.smooth_part import lengths, level_and_slope
from fitproof.terms.term import Constraint, Limit, Objective
from fitproof.terms.user_function import Smooth, UserFunction


def has_smooth(objective: Objective, constraints: Sequence[Constraint]) -> bool:
    held = [each.term for each in constraints if isinstance(each, Limit)]
    return any(isinstance(term, Smooth) for term in [*held, *(t for _, t in objective.parts)])


def missing_start() -> InputError:
    return InputError(
        "Smooth needs start=, the coefficients to descend from, which also give the unknown's "
        "shape. Pass it to minimize or Problem.solve."
    )


def anchored(program: Program, start: Floats) -> Program:
    """With the size of the start's coefficients noted in each non-convex piece."""
    extent = np.abs(start)
    extent[extent <= DUST * extent.max(initial=0)] = (
        0  # As cos(π/2) is: it tells nothing of a length.
    )
    pieces = (
        replace(piece, extent=extent) if isinstance(piece, NonConvexPiece) else piece
        for piece in program.pieces
    )
    return replace(program, pieces=tuple(pieces))


def check_start(program: Program, start: Floats) -> None:
    """A gradient that is wrong by a factor is right where it is zero, so look nearby as well."""
    if not nonconvex_pieces(program, UserFunction):
        return
    start = program.penalty.project(start)
    if not all(_is_finite(piece, start) for piece in nonconvex_pieces(program, UserFunction)):
        raise InputError(
            "Smooth's value or gradient is not finite at the start. Start where both are."
        )
    check_gradients(program, start, "the start")
    # Far enough for a slope to show, and near enough to stay where the function is defined.
    check_gradients(program, start + 1e-3 * lengths(program, start, 1e-3), "a point near the start")


def check_gradients(program: Program, theta: Floats, where: str) -> None:
    for piece in nonconvex_pieces(program, UserFunction):
        theta = program.penalty.project(theta)
        own = np.arange(len(theta) - piece.design.shape[0], len(theta))
        if _is_finite(piece, theta):
            piece.function.check(theta[own], program.penalty.take(own), where)


def _is_finite(piece: NonConvexPiece, theta: Floats) -> bool:
    return bool(np.isfinite(np.append(*level_and_slope(piece, theta))).all())
