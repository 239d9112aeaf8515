"""Interior-point solvers for LAD, quantile, minimax, hinge and linearly constrained problems."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import filterfalse

import numpy as np

from fitproof.arrays import Floats
from fitproof.functions.kinked import MaxAbs, Piecewise
from fitproof.operators.split import Split
from fitproof.program.least_squares import is_square
from fitproof.program.point import Point
from fitproof.program.program import Piece, Program
from fitproof.program.summed import summed
from fitproof.solvers.interior.piecewise.all_rows import Work, solve_rows
from fitproof.solvers.interior.piecewise.minimax import add_worst_rows
from fitproof.solvers.interior.piecewise.screening import screen_rows
from fitproof.solvers.solver import Clue, Solver

# Each of some tens of steps factors a p × p matrix, here in 1e9 operations.
_MOST_COLUMNS = 1500
# On so few columns a factor is cheap, and one solve beats several rounds of adding columns.
_FEW_COLUMNS = 200
# The row that stands for those screened out has every level, so each step would take their cube.
_MOST_SCREENED_LEVELS = 700

# A round is a whole solve, which a few dozen more columns make hardly dearer.
_LEAST_GROWTH = 50


class InteriorPoint(Solver):
    """Mehrotra's method, then an exact finish.

    On tall data it solves with only the rows that matter.
    """

    name = "interior_point"
    description = "an interior-point method on the rows that matter, finishing on a vertex"
    runs = 5  # Each run goes to the end. One that gains every time is following an endless ray.

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if not program.loss.is_quadratic:
            return "the loss is neither a sum of squares nor piecewise linear"
        for piece in filterfalse(_is_handled, program.pieces):
            return f"it does not handle {piece.label}"
        if sum(isinstance(piece.function, MaxAbs) for piece in program.pieces) > 1:
            return "it handles one MaxError"
        if all(piece.is_smooth for piece in program.pieces):
            return "no term is piecewise linear"
        if not all(matrix.is_explicit for matrix in program.matrices):
            return "it would make an operator dense"
        is_narrow = program.loss.size <= _MOST_COLUMNS or _is_sparse_in_few_rows(program)
        return None if is_narrow or _is_split(program) else "too many columns"

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        if _is_sparse_in_few_rows(program):
            yield (yield from add_pulled_columns(program, start.theta, _solve))
        else:
            may_fail = any(p.is_constraint or not p.function.is_bounded for p in program.pieces)
            doubt = partial(self.context.refuse_if_shown, program) if may_fail else None
            yield (yield from _solve(program, start.theta, doubt))


def _solve(program: Program, theta: Floats, doubt: Callable[[Clue], None] | None = None) -> Work:
    def rank(k: int) -> tuple[bool, bool, int]:
        piece = program.pieces[k]
        return isinstance(piece.function, MaxAbs), not piece.is_smooth, piece.design.shape[0]

    k = max(range(len(program.pieces)), key=rank)
    if isinstance(program.pieces[k].function, MaxAbs):
        return add_worst_rows(program, k, theta)
    # Screening takes three solves or more, which pays only if each is on a small share of the rows.
    is_tall = program.pieces[k].design.shape[0] > 200 * program.loss.size + 4000
    if program.loss.size > _MOST_SCREENED_LEVELS and _is_split(program):
        is_tall = False
    if is_tall and program.loss.size and not program.pieces[k].is_constraint:
        return screen_rows(program, k, theta)
    return solve_rows(program, theta, doubt=doubt)


def _is_split(program: Program) -> bool:
    """Whether it is one loss alone, whose widest factor each step can eliminate."""
    piece, h = program.pieces[0], program.penalty
    is_alone = len(program.pieces) == 1 and not (program.has_loss or h.has_l1 or h.has_bounds)
    return (
        is_alone
        and isinstance(piece.function, Piecewise | MaxAbs)
        and Split.of(piece.design) is not None
    )


def _is_handled(piece: Piece) -> bool:
    function = piece.function
    if isinstance(function, Piecewise):
        has_equalities = (np.isinf(function.low) & np.isinf(function.high)).any()
        return piece.limit is None and not has_equalities
    return piece.limit is None and (is_square(function) or isinstance(function, MaxAbs))


def _is_sparse_in_few_rows(program: Program) -> bool:
    """Whether an L1 penalty on many columns will leave few: at most one for each row."""
    h, rows = program.penalty, sum(matrix.shape[0] for matrix in program.matrices)
    is_plain = not any(
        piece.is_constraint or not piece.function.is_bounded for piece in program.pieces
    )
    penalised = np.count_nonzero(h.l1)
    return bool(
        is_plain
        and penalised > _FEW_COLUMNS
        and len(h.l1) - penalised < _FEW_COLUMNS
        and (rows <= _MOST_COLUMNS or len(h.l1) <= _MOST_COLUMNS)
    )


def add_pulled_columns(
    program: Program, theta: Floats, solve: Callable[[Program, Floats], Work]
) -> Work:
    """Hold most columns at zero, and free those that the duals pull, until none is pulled."""
    h = program.penalty
    held = (theta == 0) & (h.l1 > 0)
    while True:
        point = yield from solve(replace(program, penalty=h.held(held)), theta)
        theta = point.theta
        pull = h.imbalance(theta, summed(program, point).gradient) / np.where(held, h.l1, np.inf)
        wanted = np.argsort(-pull)[: max(_LEAST_GROWTH, np.count_nonzero(theta))]
        if not pull[wanted[0]] > 1e-10:
            return point
        held[wanted[pull[wanted] > 0]] = False
        # From a third of the columns on, the rounds to come would cost more than one on all.
        if len(held) <= min(3 * int((~held).sum()), _MOST_COLUMNS):
            held[:] = False
