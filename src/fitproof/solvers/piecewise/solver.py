"""Interior-point solvers for LAD, quantile, minimax, hinge and linearly constrained problems."""

from collections.abc import Iterator

import numpy as np

from fitproof.solvers.piecewise.minimax import add_worst_rows
from fitproof.solvers.piecewise.screening import screen_rows
from fitproof.solvers.piecewise.whole import solve_rows
from fitproof.solvers.solver import Solver
from fitproof.terms.convex import MaxAbs, Piecewise
from fitproof.terms.least_squares import is_square
from fitproof.terms.program import Program
from fitproof.terms.smooth import Point

_MOST_COLUMNS = 1500


class InteriorPoint(Solver):
    """Mehrotra's method, then an exact finish.

    On tall data it solves with only the rows that matter.
    """

    name = "interior_point"
    description = "an interior-point method on the rows that matter, finishing on a vertex"

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if not program.loss.is_quadratic:
            return "the loss is neither a sum of squares nor piecewise linear"
        for piece in program.pieces:
            if piece.limit is not None or not (
                is_square(piece.function) or isinstance(piece.function, Piecewise | MaxAbs)
            ):
                return f"it does not handle {piece.label}"
            if (
                isinstance(piece.function, Piecewise)
                and (np.isinf(piece.function.low) & np.isinf(piece.function.high)).any()
            ):
                return "it does not handle equalities"
        if sum(isinstance(piece.function, MaxAbs) for piece in program.pieces) > 1:
            return "it handles one MaxError"
        if all(piece.is_smooth for piece in program.pieces):
            return "no term is piecewise linear"
        if not all(matrix.is_explicit for matrix in program.matrices):
            return "it would make an operator dense"
        return "too many columns" if program.loss.size > _MOST_COLUMNS else None

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        kinked = [k for k, piece in enumerate(program.pieces) if not piece.is_smooth]
        k = max(
            kinked,
            key=lambda k: (
                isinstance(program.pieces[k].function, MaxAbs),
                program.pieces[k].design.shape[0],
            ),
        )
        piece, n = program.pieces[k], program.pieces[k].design.shape[0]
        if isinstance(piece.function, MaxAbs):
            yield (yield from add_worst_rows(program, k, start.theta))
        elif n > 200 * program.loss.size + 4000 and not piece.is_constraint:
            yield (yield from screen_rows(program, k, start.theta))
        else:
            yield (yield from solve_rows(program, start.theta))
