"""Least squares and ridge, by a factorisation and iterative refinement."""

from collections.abc import Iterator

import numpy as np

from fitproof.arrays import EPS, Floats, norm
from fitproof.operators.triangular import CholeskyFactor
from fitproof.program.least_squares import LeastSquares
from fitproof.program.point import Point
from fitproof.program.program import Program
from fitproof.solvers.smooth.ridged import is_better_iterated, is_settled
from fitproof.solvers.solver import Solver, not_smooth

# Past this condition number, a plain solve loses more than four digits.
_WELL_CONDITIONED = 1e4


class DirectLeastSquares(Solver):
    """Cholesky's method on the Gram matrix when that is safe, and refined QR when it is not."""

    name = "least_squares"
    description = "a direct solve: the Gram matrix when safe, refined QR when not"
    loss: LeastSquares
    _is_first = True

    @classmethod
    def decline(cls, program: Program) -> str | None:
        loss = program.loss
        if not isinstance(loss, LeastSquares):
            return "the loss is not a sum of squares"
        if is_better_iterated(loss, program.penalty):
            return "a ridge on such sparse data is solved sooner by iterating"
        if (reason := not_smooth(program)) or loss.design.is_factorable:
            return reason
        return None if loss.whole_hessian.is_direct else "too many columns"

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        penalty = program.penalty
        loss = self.loss
        is_first, self._is_first = self._is_first, False
        if is_first and is_settled(start, penalty, tol):
            yield start
            return
        hessian = loss.whole_hessian
        factor = hessian.factor(penalty.l2)
        # Where a factor is eliminated the moments are never formed, and a pass is cheap.
        if is_cheap := hessian.split is not None:
            theta = factor.solve(-loss.design.adjoint(hessian.curvature.times(loss.offset)))
        else:
            theta = factor.solve(-loss.moments[-1, :-1])
        well_conditioned = factor.condition <= _WELL_CONDITIONED
        is_cheap = is_cheap or loss.is_small or start.has_gradient
        if well_conditioned and factor.from_gram and not is_cheap:
            yield loss.at(theta)
            return
        exactly = loss.is_small or not (well_conditioned or factor.from_gram)
        yield from self._refine(theta, penalty.l2, factor, exactly)

    def _refine(
        self, theta: Floats, ridge: Floats, factor: CholeskyFactor, exactly: bool
    ) -> Iterator[Point]:
        """Each step gains as many digits as the factor holds, up to those of the gradient."""
        loss, last, point = self.loss, np.inf, None
        lengths = loss.norms
        # A step that does not halve the last one ends this far sooner.
        for count in range(20):
            if count < 2:
                theta = factor.shortest(theta, skip=int(loss.design.intercept))
            if not exactly:
                point = loss.evaluate(theta)
            elif factor.condition <= _WELL_CONDITIONED and not loss.has_wild_rows:
                point = loss.evaluate_finely(theta, point)
            else:
                point = loss.evaluate_closely(theta)
            step = factor.solve(-point.gradient - ridge * theta)
            size = norm(lengths * step)
            if size <= 2 * EPS * norm(lengths * theta) or size > last / 2:
                yield point.with_tail(step) if exactly else point
                return
            yield point
            theta, last = theta + step, size
