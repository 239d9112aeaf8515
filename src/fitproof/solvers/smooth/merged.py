"""Newton's method on a sum of smooth terms."""

from collections.abc import Iterator

from fitproof.functions.kinked import Piecewise
from fitproof.program.joined import join
from fitproof.program.point import Point
from fitproof.program.program import Program
from fitproof.solvers.smooth.newton import Newton
from fitproof.solvers.solver import Solver, not_smooth


class SmoothSum(Solver):
    """For a ridge under a transform, a quadratic and a linear cost, or losses of several kinds."""

    name = "newton_sum"
    description = "damped Newton steps on a sum of smooth terms"

    @classmethod
    def decline(cls, program: Program) -> str | None:
        for piece in program.pieces:
            is_linear = isinstance(piece.function, Piecewise) and piece.function.is_linear
            if piece.limit is not None or not (piece.is_smooth or is_linear):
                return f"it does not handle {piece.label}"
        if not program.pieces:
            return "there is only one smooth term"
        penalty = program.penalty
        return not_smooth(program) if penalty.has_l1 or penalty.has_bounds else None

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        whole = join(program, start)
        for point in Newton(whole.loss).run(Program(whole.loss, program.penalty), whole, tol):
            yield program.loss.at(point.theta)
