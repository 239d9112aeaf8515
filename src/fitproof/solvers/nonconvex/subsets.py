"""L0 beside any convex terms."""

import math
from collections.abc import Iterator

import numpy as np

from fitproof.arrays import Floats
from fitproof.program.nonconvex import Offer, convex_part
from fitproof.program.point import Point
from fitproof.program.program import Program
from fitproof.program.relaxations import Face
from fitproof.solvers.nonconvex.base import NonConvexSolver
from fitproof.solvers.nonconvex.branching import branch
from fitproof.solvers.nonconvex.supports import Counting, SubsetFit, Supports
from fitproof.solvers.nonconvex.swaps import descend, first_fit
from fitproof.solvers.nonconvex.synthesis import MOST_ENTRIES, Synthesis


class SubsetSearch(NonConvexSolver):
    """Along a path it keeps its fits, and gives up proving once a proof has run over its budget."""

    name = "subset_search"
    description = "descent by additions, removals and swaps, then branch and bound"

    _convex: Program | None = None
    _synthesis: Synthesis | None = None
    _may_branch = True

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if reason := Counting.decline(program):
            return reason
        piece = Counting.of(program).piece
        if piece.diagonal is None and max(piece.design.shape) > MOST_ENTRIES:
            return f"the transform has more than {MOST_ENTRIES} rows or columns"
        return None

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        counting = Counting.of(program)
        supports, floor = self._prepare(convex_part(program), counting), -math.inf
        first = first_fit(supports, counting, self._entries(counting, start.theta))
        best = descend(supports, counting, first)
        if self._may_branch:
            found, floor = branch(supports, counting, best, tol)
            best = best if found is best else descend(supports, counting, found)
            self._may_branch = counting.cost(best) - floor <= 1e-3 * abs(floor) < math.inf
        if floor == math.inf:
            raise self.infeasible()
        if counting.cost(best) < math.inf:
            yield self._offer(program, counting, best, floor)

    def _prepare(self, convex: Program, counting: Counting) -> Supports:
        if self._convex is None or not _are_same(convex, self._convex):
            self._convex, scale = convex, counting.piece.diagonal
            if scale is None:
                synthesis = self._synthesis = Synthesis.of(convex, counting.piece)
                self._supports = Supports(synthesis.program, synthesis.counted, self.context)
            else:
                counted = np.append(np.zeros(self.loss.size - len(scale), bool), scale != 0)
                self._supports = Supports(convex, counted, self.context)
        return self._supports

    def _entries(self, counting: Counting, theta: Floats) -> Floats:
        """θ in the search's own coordinates."""
        if self._synthesis is None:
            return theta
        entries = self._synthesis.analysis @ theta
        entries[self._synthesis.counted] *= ~counting.piece.zeros(theta)
        return entries

    def _offer(self, program: Program, counting: Counting, best: SubsetFit, floor: float) -> Offer:
        theta, duals, synthesis = best.theta, best.duals, self._synthesis
        if synthesis is None:
            zeros = ~best.used[len(theta) - counting.piece.design.shape[0] :]
        else:
            theta, zeros = synthesis.basis @ theta, ~best.used[synthesis.counted]
            held = synthesis.analysis[synthesis.counted][zeros]
            if (zeros & ~counting.piece.zeros(theta)).any():
                theta = theta - np.linalg.lstsq(held, held @ theta)[0]
            theta = program.penalty.project(theta)
        face = Face.at(program, np.where(best.falls, 0, theta), zeros)
        if best.falls or synthesis is not None:
            duals = self.context.solve(face.program, theta, refuses=best.falls).point.duals
        return Offer(self.loss, theta, face.whole_duals(duals), floor)


def _are_same(a: Program, b: Program) -> bool:
    h, other = a.penalty, b.penalty
    return a.pieces == b.pieces and np.array_equal([h.l1, h.l2], [other.l1, other.l2])
