"""Any binary program: relax it, round the answer, and improve that by flips and swaps."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fitproof.arrays import Floats
from fitproof.functions.nonconvex import Stiefel, Whole, ZeroOrOne
from fitproof.program.nonconvex import Offer, nonconvex_pieces
from fitproof.program.point import Point
from fitproof.program.program import FEASIBLE, NoLoss, Program
from fitproof.program.relaxations import is_exact_on_binaries, relaxation
from fitproof.program.standard_form import is_piecewise_linear
from fitproof.solvers.nonconvex.base import NonConvexSolver
from fitproof.solvers.nonconvex.integer import branch_and_cut, with_intercepts
from fitproof.solvers.solver import Context
from fitproof.solvers.steps.line_search import is_lower

# Each random rounding costs a whole local search, and is one more chance of a better point.
_ROUNDINGS = 8
# Swaps are tried among this many of the zeros, and of the ones, whose flips cost least.
_SWAPPED = 25

# By how much the constraints are broken, and the objective.
Score = tuple[float, float]


class Rounding(NonConvexSolver):
    """The relaxation gives the lower bound. If no rounding is feasible, milp looks for a point."""

    name = "rounding"
    description = "the relaxation's answer, rounded and then improved by flips and swaps"

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if not nonconvex_pieces(program, ZeroOrOne):
            return "there is no Binary"
        return "it does not handle Orthonormal" if nonconvex_pieces(program, Stiefel) else None

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        relaxed, guide = None, start.theta
        if (convex := relaxation(program)) is not None:
            found = self.context.solve(convex, guide)
            if found.lower == math.inf:
                raise self.infeasible()
            relaxed, guide = found.point, found.point.theta
        search, best, least = _Flips(program, self.context), None, math.inf
        for theta in self._starts(program, start.theta, guide):
            if best is not None and self.context.is_late():
                break
            point = search.improve(theta)
            if program.violation(point.theta) <= FEASIBLE and program.objective(point) < least:
                best, least = point, program.objective(point)
                self.context.record(least)
        if best is None and (feasible := self._any_point(program, tol)) is not None:
            best = search.improve(feasible.theta)
        if best is not None:
            yield Offer(self.loss, best.theta, best.duals, relaxed=relaxed)

    def _starts(self, program: Program, start: Floats, guide: Floats) -> list[Floats]:
        """The nearest point, the user's own, and seeded draws with the relaxed answer's chances."""
        skip = self.context.layout.count
        cuts = np.random.default_rng(0).uniform(size=(_ROUNDINGS, len(guide)))
        choices = [guide > 0.5, start > 0.5, *(guide > cuts)]
        distinct = {choice[skip:].tobytes(): choice[skip:] for choice in choices}
        return [program.penalty.project(np.append(guide[:skip], c)) for c in distinct.values()]

    def _any_point(self, program: Program, tol: float) -> Offer | None:
        """A point that meets the linear constraints, if the search from it then meets the rest."""
        exact = [piece for piece in nonconvex_pieces(program) if is_exact_on_binaries(piece)]
        pieces = (
            piece
            for piece in program.pieces
            if piece.is_constraint and (is_piecewise_linear(piece) or piece in exact)
        )
        h = replace(program.penalty, l1=0 * program.penalty.l1, l2=0 * program.penalty.l2)
        linear = Program(NoLoss.on_unknowns(self.loss.size), h, tuple(pieces))
        with self.context.unrecorded():
            point, floor = branch_and_cut(linear, self.context, tol)
        if floor == math.inf:
            raise self.infeasible()
        return point


class _Flips:
    """Local search that first mends the constraints, and then lowers the objective."""

    def __init__(self, program: Program, context: Context) -> None:
        loss, h = program.loss, program.penalty
        self.pieces = [p for p in program.with_loss if not isinstance(p.function, Whole)]
        self.columns = [piece.design.compressed().tocsc() for piece in self.pieces]
        self.reaches = [piece.reach(np.ones(loss.size)) for piece in self.pieces]
        self.program, self.context, self.own = program, context, h.l1 + h.l2 / 2
        self.loose = np.flatnonzero((h.lower == 0) & (h.upper == 1))

    def improve(self, theta: Floats) -> Offer:
        while True:
            point = with_intercepts(self.program, theta, self.context)
            theta = self._sweep(point.theta.copy())
            if (theta == point.theta).all():
                return point

    def _sweep(self, theta: Floats) -> Floats:
        """Make every flip that gains; or, where none does, every swap."""
        arguments = [piece.argument(theta) for piece in self.pieces]
        here, has_moved = self._score(theta, arguments), False

        def attempt(move: Sequence[int]) -> float:
            nonlocal theta, arguments, here, has_moved
            trial, moved = self._flipped(theta, arguments, move)
            score = self._score(trial, moved)
            mends = is_lower(score[0], here[0])
            gains = score[0] <= here[0] and is_lower(score[1], here[1])
            if mends or (gains and (here[0] or self.program.violation(trial) <= FEASIBLE)):
                theta, arguments, here, has_moved = trial, moved, score, True
            return score[1]

        costs = [attempt([j]) for j in self.loose.tolist() if not self.context.is_late()]
        if has_moved or self.context.is_late():
            return theta
        ranked = self.loose[np.argsort(costs)]
        ones, zeros = (ranked[theta[ranked] == side][:_SWAPPED] for side in (1, 0))
        for i, j in itertools.product(ones, zeros):
            if theta[i] != theta[j] and not self.context.is_late():
                attempt([i, j])
        return theta

    def _flipped(
        self, theta: Floats, arguments: list[Floats], move: Sequence[int]
    ) -> tuple[Floats, list[Floats]]:
        theta, arguments = theta.copy(), [z.copy() for z in arguments]
        for j in move:
            theta[j] = 1 - theta[j]
            for z, matrix in zip(arguments, self.columns, strict=True):
                at = slice(*matrix.indptr[j : j + 2])
                z[matrix.indices[at]] += (2 * theta[j] - 1) * matrix.data[at]
        return theta, arguments

    def _score(self, theta: Floats, arguments: list[Floats]) -> Score:
        broken, value = 0.0, float(self.own @ theta)
        for piece, z, reach in zip(self.pieces, arguments, self.reaches, strict=True):
            if piece.limit is not None:
                broken += max(piece.level(z) - piece.limit, 0) / (abs(piece.limit) or 1.0)
            elif piece.is_constraint:
                shares = piece.function.violation(z) / reach
                broken += shares[shares > 1e-13].sum()
            else:
                value += piece.weight * piece.level(z)
        return (math.inf, math.inf) if math.isnan(broken + value) else (broken, value)
