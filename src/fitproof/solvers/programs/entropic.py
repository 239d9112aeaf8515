"""Programs with an entropy in the objective, by Newton's method on the logarithms."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fitproof.arrays import SMALLEST, Floats
from fitproof.functions.kinked import Piecewise
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.stacked import Padded
from fitproof.program.point import Dual, Point
from fitproof.program.program import Piece, Program
from fitproof.program.smooth_part import (
    entropies,
    is_linear_constraint,
    is_smooth_cost,
    offered_pull,
)
from fitproof.solvers.programs.entropy_dual import by_duals
from fitproof.solvers.solver import Solver

# A step lowers a logarithm by about one at most, so an entry can vanish in this many.
_STEPS = 150
# An entry below this share of the largest has its curvature capped, to keep the steps solvable.
_FAINT = 1e-12


class Entropic(Solver):
    """Each step is a convex program, with a quadratic in the entropy's place.

    Its duals give the next point, which is positive however small. With linear terms alone this is
    Newton's method on the dual, which on a few rows is first tried directly.
    """

    name = "entropic"
    description = "Newton steps on the logarithms, each a convex program"
    runs, takes_many_steps = 1, True

    @classmethod
    def decline(cls, program: Program) -> str | None:
        for piece in program.pieces:
            if not (is_smooth_cost(piece) or is_linear_constraint(piece)):
                return f"it does not handle {piece.label}"
        return None if entropies(program) else "there is no Entropy"

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        h, skip, own = program.penalty, self.context.layout.count, entropies(program)
        point = None if skip else by_duals(program, self.context)
        if point is not None and self.context.shortfall(program, point, tol) <= 1:
            yield point
            return
        weight = sum(piece.weight for piece in own)
        rest = replace(program, pieces=tuple(p for p in program.pieces if p not in own))
        # The first step keeps w ≥ 0, and so shows whether there is any point, and of what size.
        logs = np.full(len(h.l1) - skip, -1.0)
        theta = self.context.solve(_model(rest, weight, logs), start.theta, True).point.theta
        logs = np.log(np.maximum(theta[skip:], theta[skip:].mean() or 1.0))
        ends = np.log(np.maximum([h.lower[skip:], h.upper[skip:]], SMALLEST))
        lower = np.where((h.lower == 0) & (h.upper > 0), -np.inf, h.lower)
        rest = replace(rest, penalty=replace(h, lower=lower))
        for _ in range(_STEPS):
            w, found = np.exp(logs), self.context.solve(_model(rest, weight, logs), theta).point
            if not found.duals:
                return
            theta, duals = found.theta, iter(found.duals)
            point = self.loss.at(h.project(theta))
            point.duals = [Dual() if piece in own else next(duals) for piece in program.pieces]
            yield point
            move = np.abs(theta[skip:] - w).max() / w.max()
            if move <= tol and self.context.shortfall(program, point, tol) <= 1:
                return
            found.duals = found.duals[:-1]
            pull = (offered_pull(rest, found) - h.l1 - h.l2 * theta)[skip:]
            step = np.clip(pull / weight - 1, *ends) - logs
            # No entry may go far past what the model gave it.
            room = np.log(np.maximum(np.maximum(theta[skip:], w), _FAINT * w.max())) + 1 - logs
            logs = logs + step * (room[step > room] / step[step > room]).min(initial=1)
            if np.abs(step).max() < _FAINT:
                return


def _model(rest: Program, weight: float, logs: Floats) -> Program:
    """With weight·Σ w·log w to second order at these logarithms, and L1 as the cost that it is."""
    h, w, skip = rest.penalty, np.exp(logs), rest.loss.size - len(logs)
    curvature = weight / np.maximum(w, _FAINT * w.max())
    costs = DenseMatrix((weight * (logs + 1) - curvature * w + h.l1[skip:])[None])
    cost = Piece(Piecewise(np.ones(1), np.ones(1)), Design.of(Padded(costs, skip)))
    h = h.weighted(0 * h.l1, h.l2 + np.pad(curvature, (skip, 0)))
    return Program(rest.loss, h, (*rest.pieces, cost), is_step=True)
