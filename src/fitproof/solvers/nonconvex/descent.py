"""What descents on a smooth, non-convex objective share."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from fitproof.arrays import LARGEST, Floats
from fitproof.errors import UnboundedError
from fitproof.program.nonconvex import Offer, nonconvex_pieces
from fitproof.program.point import Point
from fitproof.program.program import FEASIBLE, Program
from fitproof.program.smooth_part import lengths
from fitproof.solvers.nonconvex.base import NonConvexSolver
from fitproof.solvers.solver import Context

# A descent that has gone this many times as far out as its start will not come to rest.
_RUNAWAY = 1e30
# As a share of θ: far enough off a saddle for its slope to show, and near enough to stay in a
# valley.
_NUDGE = 1e-3


def refuse_runaway(context: Context, start: Floats, theta: Floats, value: float) -> None:
    """Raise UnboundedError if a descent has left every scale of the problem behind."""
    is_far = np.abs(theta).max() > _RUNAWAY * max(np.abs(start).max(), 1.0)
    if is_far or value < -(LARGEST**2):
        moved = np.abs(theta - start)
        names = context.names(np.flatnonzero(moved >= 1e-6 * moved.max()))
        raise UnboundedError(
            f"The objective improves without end along {', '.join(names[:10])}: it was still "
            f"improving with a coefficient at {np.abs(theta).max():.3g}. "
            "Add bounds or a penalty, or start elsewhere.",
            names,
        )


class Valley(Offer):
    """A point from which the objective is known to curve upwards in every way that is open."""


class LocalDescent(NonConvexSolver):
    """Descends, and then again from points nearby, which leads off a peak or a saddle."""

    runs = 3

    @abstractmethod
    def descend(self, program: Program, theta: Floats, tol: float) -> Offer:
        """Go downhill from θ, which may break the constraints, until nothing more is gained."""

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        yield (best := self.descend(program, start.theta, tol))
        random = np.random.default_rng(0)
        while not (isinstance(best, Valley) or self.context.is_late()):
            sizes = lengths(program, best.theta, 0.1) + 0.1 * nonconvex_pieces(program)[0].extent
            nudge = _NUDGE * sizes * random.standard_normal(len(sizes))
            nearby = (program.penalty.project(best.theta + way) for way in (nudge, -nudge))
            with self.context.unrecorded():
                ends = (self.descend(program, theta, tol) for theta in nearby)
                other = next((end for end in ends if _is_better(program, end, best)), None)
            if other is None:
                return
            self.context.record(program.objective(other))
            yield (best := other)


def _is_better(program: Program, point: Point, than: Point) -> bool:
    if program.violation(point.theta) > FEASIBLE:
        return False
    value, before = program.objective(point), program.objective(than)
    has_moved = np.abs(point.theta - than.theta).max() > _NUDGE * np.abs(than.theta).max()
    is_lower = bool(has_moved) and value < before - 1e-12 * abs(before)
    return is_lower or program.violation(than.theta) > FEASIBLE
