"""What the driver asks of a solver."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from scipy import sparse

from fitproof.arrays import Floats
from fitproof.functions.row_losses import HalfSquare
from fitproof.functions.smooth import RowSum
from fitproof.operators.design import Design
from fitproof.operators.sparse import Identity, SparseMatrix
from fitproof.program.layout import Layout
from fitproof.program.point import Dual, Point, SmoothLoss
from fitproof.program.program import Piece, Program
from fitproof.program.ray import Ray

Solved = tuple[Program, Point]


@dataclass(frozen=True, eq=False)
class InnerSolution:
    """The end of a convex solve within another.

    Attributes
    ----------
    value, lower
        The objective and a certified bound on it. Infinite if no point was found; if none exists.
    falls
        Whether the objective falls for ever.
    """

    point: Point
    value: float
    lower: float
    falls: bool = False


class Clue(NamedTuple):
    """What a solver ran off with: a dual for each piece, or a direction."""

    duals: Sequence[Dual] | None = None
    way: Floats | None = None


class Context(ABC):
    """What the driver lends to a solver.

    Attributes
    ----------
    weight
        The user's objective over the program's.
    tol
        The gap that the user asked for. A run may be asked for less.
    settle
        A gap that will do, if it falls only slowly towards the tolerance. Usually zero.
    options
        What the user gave as `solver=`, if it was more than a name.
    """

    layout: Layout
    weight: float
    deadline: float
    tol: float
    settle: float
    options: Any

    @abstractmethod
    def solve(self, program: Program, start: Floats, refuses: bool = False) -> InnerSolution:
        """Solve a convex program. One with no answer raises the user's error if this `refuses`."""

    @abstractmethod
    def refuse_if_shown(self, program: Program, clue: Clue) -> None:
        """Raise if the clue proves that a convex program is infeasible or unbounded."""

    @abstractmethod
    def separated(self, program: Program, entries: Iterable[Any]) -> Exception:
        """The error for a loss that falls for ever as these entries of θ run off."""

    @abstractmethod
    def shortfall(self, program: Program, point: Point, tol: float) -> float:
        """How many times too far a point is from being proved, for a solver that cannot tell."""

    @abstractmethod
    def offered_shortfall(self, program: Program, point: Point, tol: float) -> float:
        """The same by the point's duals as they stand, which is quick. Infinite if they fail."""

    @abstractmethod
    def show_gap(self, value: float, floor: float) -> None:
        """Tell whoever watches a search how far its best value is above its bound."""

    @abstractmethod
    def is_late(self) -> bool:
        """Whether the time limit has passed."""

    @abstractmethod
    def record(self, objective: float, gradient_norm: float = math.nan) -> None:
        """Add a row to the history."""

    @abstractmethod
    def unrecorded(self) -> AbstractContextManager[None]:
        """Leave what is done inside out of the history."""

    @abstractmethod
    def names(self, entries: Iterable[Any]) -> list[str]:
        """What the user calls these entries of θ."""

    @property
    @abstractmethod
    def constraints(self) -> list[str]:
        """The constraints as the user wrote them."""


class Solver(ABC):
    """An algorithm prepared for one loss.

    It keeps what it can reuse from one penalty to the next.

    Attributes
    ----------
    keeps_history
        Whether it records its own iterations. Otherwise each point that it yields is one.
    takes_many_steps
        Whether a long run is usual for it, and so no sign of separation.
    is_silent_if_hopeless
        Whether to yield nothing means that it takes the program for infeasible or unbounded.
    runs
        The most times that the driver runs it on one program.
    excuse
        Why it ended short, if not for time or rounding.
    plans_again
        Whether to look ahead again from where `run_ahead` ends short, and not run the rest singly.
    """

    name: ClassVar[str]
    description: ClassVar[str]
    takes_nonconvex: ClassVar[bool] = False
    must_be_named: ClassVar[bool] = False
    keeps_history: ClassVar[bool] = False
    takes_many_steps: ClassVar[bool] = False
    is_silent_if_hopeless: ClassVar[bool] = False
    runs: ClassVar[int] = 100
    context: Context
    excuse = ""
    plans_again = False

    def __init__(self, loss: SmoothLoss) -> None:
        self.loss = loss

    @classmethod
    @abstractmethod
    def decline(cls, program: Program) -> str | None:
        """Why this solver does not take the problem, if it does not. Every term must count."""

    @classmethod
    def defers(cls, program: Program) -> bool:
        """Whether the next solver in the table that takes this problem should go first."""
        return False

    @classmethod
    def leads_path(cls, program: Program) -> bool:
        """Whether it goes first on a path, even where it would leave one solve to others."""
        return False

    @abstractmethod
    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        """Yield a point within the bounds after each good piece of work, while there is a gain.

        A point carries a dual for each piece. If the last point is not good enough, the driver runs
        again from it, with its gradient known.
        """

    def look_ahead(self, solved: Sequence[Solved], upcoming: Sequence[Program]) -> int:
        """Prepare for a path's next penalties, and say how many to run before they are judged."""
        return 1

    def run_ahead(self, ray: Ray, start: Point, tol: float) -> Sequence[Point] | None:
        """Answers to the first of those penalties, where they can be found together."""
        return None

    def with_duals(self, program: Program, theta: Floats) -> Point:
        """Anyone's θ as a point, with the duals that best show it to be stationary."""
        return self.loss.at(theta)

    def is_finished(self, program: Program, point: Point, tol: float) -> bool:
        """Whether the coefficients of a certified point are right as well."""
        return True


def is_denoising(loss: SmoothLoss) -> bool:
    """Whether the loss is ½ Σ weight·(θ + offset)²."""
    design = loss.design
    return loss.is_quadratic and isinstance(design.matrix, Identity) and not design.intercept


def ridge_pieces(program: Program) -> list[Piece]:
    """The ridge as a piece, if there is one, for a solver that treats all terms alike."""
    if not program.penalty.has_l2:
        return []
    ridge = program.penalty.l2
    picker = SparseMatrix(sparse.eye_array(len(ridge), format="csr")[ridge > 0])
    return [Piece(RowSum(HalfSquare(), 0 * ridge[ridge > 0], ridge[ridge > 0]), Design.of(picker))]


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
