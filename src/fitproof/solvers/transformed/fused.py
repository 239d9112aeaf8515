"""Total variation along a vector: denoising and the fused lasso."""

from collections.abc import Iterator

import numpy as np

from fitproof.program.point import Dual, Point
from fitproof.program.program import Program
from fitproof.solvers.solver import Solver, is_denoising
from fitproof.solvers.transformed.chain import Chain
from fitproof.solvers.transformed.proximal import descend
from fitproof.solvers.transformed.recognition import difference_order, not_transformed_l1


class Fused(Solver):
    """Any smooth loss, with total variation, L1, a ridge and bounds."""

    name = "fused"
    description = "the exact prox of total variation, then Newton steps on the fused runs"

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if reason := not_transformed_l1(program):
            return reason
        others = [piece for piece in program.pieces if difference_order(piece) != 1]
        return f"{others[0].label} is not total variation along a vector" if others else None

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        loss, weights = self.loss, [piece.weighted.high for piece in program.pieces]
        total = sum(weights[1:], weights[0])
        own = slice(loss.size - 1 - len(total), -1)
        chain = Chain(program.penalty, np.pad(total, (own.start, 1)))
        if is_denoising(loss) and start.duals is None:
            assert loss.offset is not None
            bend = loss.function.plain_curvature().diagonal(loss.size)
            points = iter([loss.at(chain.prox(bend, -bend * loss.offset))])
        else:
            points = descend(start, chain, tol)
        for point in points:
            u = chain.duals(point.theta, point.gradient)[own]
            np.divide(u, total, out=u, where=total > 0)
            point.duals = [Dual(u * each) for each in weights]
            yield point
