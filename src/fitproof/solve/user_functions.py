"""What a user's own function needs of a solve: a start, and a check of its gradient."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fitproof.arrays import Floats
from fitproof.errors import InputError
from fitproof.terms.nonconvex import NonConvexPiece, pieces_of
from fitproof.terms.program import Program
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
    extent = float(np.abs(start).max())
    pieces = (
        replace(piece, extent=extent) if isinstance(piece, NonConvexPiece) else piece
        for piece in program.pieces
    )
    return replace(program, pieces=tuple(pieces))


def check_gradients(program: Program, theta: Floats, where: str) -> None:
    for piece in pieces_of(program, UserFunction):
        own = np.arange(len(theta) - piece.design.shape[0], len(theta))
        bounds = program.penalty.take(own)
        piece.function.check(bounds.project(theta[own]), bounds, where)
