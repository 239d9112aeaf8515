"""What the driver asks of a solver."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

from fitproof.terms.separable import Separable
from fitproof.terms.smooth import Point, SmoothLoss

Solved = tuple[Separable, Point]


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
    def decline(cls, loss: SmoothLoss, penalty: Separable) -> str | None:
        """Why this solver does not take the problem, if it does not. Every term must count."""

    @abstractmethod
    def run(self, penalty: Separable, start: Point, tol: float) -> Iterator[Point]:
        """Yield a feasible point after each good piece of work, until there is no more to gain.

        If the last point is not good enough, the driver runs again from it, with its gradient
        known.
        """

    def look_ahead(self, solved: Sequence[Solved], upcoming: Sequence[Separable]) -> int:
        """Prepare for a path's next penalties, and say how many to run before they are judged."""
        return 1

    def is_finished(self, penalty: Separable, point: Point, tol: float) -> bool:
        """Whether the coefficients of a certified point are right as well."""
        return True


def not_smooth(penalty: Separable) -> str | None:
    """The reason for a solver of smooth problems to decline."""
    if penalty.has_l1:
        return "the L1 penalty is not smooth"
    return "it does not handle bounds" if penalty.has_bounds else None
