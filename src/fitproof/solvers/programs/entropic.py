"""Programs with an entropy in the objective, by Newton's method on the logarithms."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fitproof.arrays import SMALLEST, Floats
from fitproof.functions.entropy import NegativeEntropy
from fitproof.functions.kinked import Piecewise
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.stacked import Padded
from fitproof.program.budget import priced
from fitproof.program.point import Dual, Point
from fitproof.program.program import Piece, Program
from fitproof.program.smooth_part import offered_pull
from fitproof.solvers.solver import Solver

# A step lowers a logarithm by about one at most, so an entry can vanish in this many.
_STEPS = 150
# An entry below this share of the largest has its curvature capped, to keep the steps solvable.
_FAINT = 1e-12


def _is_entropy(piece: Piece) -> bool:
    return isinstance(piece.function, NegativeEntropy)


class Entropic(Solver):
    """Each step is a convex program with a quadratic for the entropy, and the other terms as they
    are. Its duals give the next point, which is positive however small: for linear constraints
    this is Newton's method on the dual.
    """

    name = "entropic"
    description = "Newton steps on the logarithms, each a convex program"
    runs, takes_many_steps = 1, True

    @classmethod
    def decline(cls, program: Program) -> str | None:
        return None if any(map(_is_entropy, program.pieces)) else "there is no Entropy to maximise"

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        h, skip = program.penalty, self.context.layout.count
        weight = sum(piece.weight for piece in program.pieces if _is_entropy(piece))
        rest = replace(program, pieces=tuple(p for p in program.pieces if not _is_entropy(p)))
        # The first step keeps w ≥ 0, and so shows whether there is any point, and of what size.
        ones = np.ones(len(h.l1) - skip)
        first = self.context.solve(
            _model(rest, weight, ones / np.e, 0 * ones - 1), start.theta, True
        )
        theta = first.point.theta
        w = np.maximum(theta[skip:], theta[skip:].mean() or 1.0)
        logs, lower = np.log(w), np.where(h.lower == 0, np.where(h.upper > 0, -np.inf, 0), h.lower)
        lower[:skip] = h.lower[:skip]
        rest = replace(rest, penalty=replace(h, lower=lower))
        for _ in range(_STEPS):
            found = self.context.solve(_model(rest, weight, w, logs), theta).point
            theta, duals = found.theta, iter(found.duals or ())
            point = self.loss.at(h.project(theta))
            point.duals = [
                Dual() if _is_entropy(p) else next(duals, Dual()) for p in program.pieces
            ]
            yield point
            is_still = np.abs(theta[skip:] - w).max() <= tol * w.max()
            if not found.duals or (is_still and self.context.shortfall(program, point, tol) <= 1):
                return
            at = self.loss.at(theta)
            at.duals = found.duals[:-1]
            pull = (offered_pull(*priced(rest, at)[:2]) - h.l1 - h.l2 * theta)[skip:]
            ends = np.log(np.maximum([h.lower[skip:], h.upper[skip:]], SMALLEST))
            step = np.clip(pull / weight - 1, *ends) - logs
            # No entry may go far past what the model gave it.
            room = np.log(np.maximum(np.maximum(theta[skip:], w), _FAINT * w.max())) + 1 - logs
            logs = logs + step * (room[step > room] / step[step > room]).min(initial=1)
            if np.abs(np.exp(logs) - w).max() <= 1e-15 * w.max() and np.abs(step).max() < 1e-9:
                return
            w = np.exp(logs)


def _model(rest: Program, weight: float, w: Floats, logs: Floats) -> Program:
    """With weight·Σ w·log w to second order."""
    skip, curvature = rest.loss.size - len(w), weight / np.maximum(w, _FAINT * w.max())
    costs = Padded(DenseMatrix((weight * (logs + 1) - curvature * w)[None]), skip)
    cost = Piece(Piecewise(np.ones(1), np.ones(1)), Design.of(costs))
    h = rest.penalty.weighted(l2=rest.penalty.l2 + np.pad(curvature, (skip, 0)))
    return Program(rest.loss, h, (*rest.pieces, cost), is_step=True)
