"""What the driver asks of a solver."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

from fitproof.terms.program import Program
from fitproof.terms.smooth import Point, SmoothLoss

Solved = tuple[Program, Point]


class Solver(ABC):
    """An algorithm prepared for one loss.

    It keeps what it can reuse from one penalty to the next.
    """

    name: ClassVar[str]
    description: ClassVar[str]

    def __init__(self, loss: SmoothLoss) -> None:
        self.loss = loss

    @classmethod
    @abstractmethod
    def decline(cls, program: Program) -> str | None:
        """Why this solver does not take the problem, if it does not. Every term must count."""

    @abstractmethod
    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        """Yield a point within the bounds after each good piece of work, until there is no more to
        gain.

        A point carries a dual for each piece. If the last point is not good enough, the driver runs
        again from it, with its gradient known.
        """

    def look_ahead(self, solved: Sequence[Solved], upcoming: Sequence[Program]) -> int:
        """Prepare for a path's next penalties, and say how many to run before they are judged."""
        return 1

    def is_finished(self, program: Program, point: Point, tol: float) -> bool:
        """Whether the coefficients of a certified point are right as well."""
        return True


def not_separable(program: Program) -> str | None:
    """The reason for a solver of a smooth loss, with L1, ridge and bounds, to decline."""
    if program.pieces:
        return f"it does not handle {program.pieces[0].label}"
    return None if program.has_loss else "there is no loss"


def not_smooth(program: Program) -> str | None:
    """The reason for a solver of a smooth loss, with at most a ridge, to decline."""
    if program.penalty.has_l1:
        return "the L1 penalty is not smooth"
    return "it does not handle bounds" if program.penalty.has_bounds else not_separable(program)


def not_kinked(program: Program) -> str | None:
    """The reason for a solver of a smooth loss with L1 or bounds to decline."""
    is_kinked = program.penalty.has_l1 or program.penalty.has_bounds
    return not_separable(program) or (None if is_kinked else "the problem is smooth")
