"""What a user's own function needs of a solve: a start, and a check of its gradient."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fitproof.arrays import Floats
from fitproof.errors import InputError
from fitproof.program.dust import DUST
from fitproof.program.nonconvex import NonConvexPiece
from fitproof.program.program import Piece, Program
from fitproof.program.smooth_part import lengths, level_and_slope, with_parts
from fitproof.terms.term import Constraint, Objective
from fitproof.terms.user_function import Smooth, UserFunction


def has_smooth(objective: Objective, constraints: Sequence[Constraint]) -> bool:
    held = [term for each in constraints for term in each.terms]
    return any(isinstance(term, Smooth) for term in [*held, *(t for _, t in objective.parts)])


def missing_start() -> InputError:
    return InputError(
        "Smooth needs start=, the coefficients to descend from, which also give the unknown's "
        "shape. Pass it to minimize or Problem.solve."
    )


def _user_pieces(program: Program) -> list[Piece]:
    """Those that hold a user's function, but for an equality's mirror."""
    own = (piece for piece in with_parts(program) if isinstance(piece.function, UserFunction))
    return [piece for piece in own if not getattr(piece, "is_mirror", False)]


def confine(program: Program, start: Floats | None) -> None:
    """Tell each function's differences of the bounds, and of the start's size."""
    h = program.penalty
    for source in (piece.function.source for piece in _user_pieces(program)):
        size = len(source.extent)
        source.lower, source.upper = h.lower[-size:], h.upper[-size:]
        source.extent = source.extent if start is None else _extent(start)


def _extent(start: Floats) -> Floats:
    """An entry such as cos(π/2) tells nothing of a length."""
    sizes = np.abs(start)
    return np.where(sizes <= DUST * sizes.max(initial=0), 0, sizes)


def anchored(program: Program, start: Floats) -> Program:
    """With the size of the start's coefficients noted in each non-convex piece."""
    extent = _extent(start)
    pieces = (
        replace(piece, extent=extent) if isinstance(piece, NonConvexPiece) else piece
        for piece in program.pieces
    )
    return replace(program, pieces=tuple(pieces))


def check_start(program: Program, start: Floats) -> None:
    """A gradient that is wrong by a factor is right where it is zero, so look nearby as well."""
    if not _user_pieces(program):
        return
    start = program.penalty.project(start)
    if not all(_is_finite(piece, start) for piece in _user_pieces(program)):
        raise InputError(
            "Smooth's value or gradient is not finite at the start. Start where both are."
        )
    check_gradients(program, start, "the start")
    # Far enough for a slope to show, and near enough to stay where the function is defined.
    check_gradients(program, start + 1e-3 * lengths(program, start, 1e-3), "a point near the start")


def check_gradients(program: Program, theta: Floats, where: str) -> None:
    for piece in _user_pieces(program):
        theta = program.penalty.project(theta)
        own = np.arange(len(theta) - piece.design.shape[0], len(theta))
        if piece.function.source.has_gradient and _is_finite(piece, theta):
            piece.function.check(theta[own], program.penalty.take(own), where)


def _is_finite(piece: Piece, theta: Floats) -> bool:
    with np.errstate(all="ignore"):
        return bool(np.isfinite(np.append(*level_and_slope(piece, theta))).all())
