"""L1 under an orthonormal transform T is a lasso on c = Tw."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fitproof.arrays import Floats
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.implicit import ImplicitMatrix
from fitproof.operators.matrix import Matrix, is_orthonormal
from fitproof.program.point import Dual, Point, SmoothLoss
from fitproof.program.program import Program
from fitproof.solvers.solver import Solver, is_denoising
from fitproof.solvers.transformed.chain import Chain
from fitproof.solvers.transformed.generalised import GeneralisedLasso
from fitproof.solvers.transformed.proximal import descend
from fitproof.solvers.transformed.recognition import not_transformed_l1

# Sparse data is made dense in the new basis only up to 2 MB, where its products are still cheap.
_MOST_ENTRIES = 1 << 18
# The duals come back through T uncorrected, so it must be orthonormal to rounding.
_ORTHONORMAL = 1e-13


class OrthonormalBasis(Solver):
    """Any smooth loss, with L1 under a wavelet or any other orthonormal transform, and a ridge."""

    name = "orthonormal_basis"
    description = "a lasso on the transformed coefficients, in closed form for denoising"

    _tried: Program | None = None

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if reason := not_transformed_l1(program):
            return reason
        h, T = program.penalty, program.pieces[0].transform
        if len(program.pieces) > 1 or h.has_l1 or h.has_bounds or np.ptp(h.l2[-T.shape[1] :]):
            return "it takes no other penalty than a plain ridge, and no bounds"
        if program.loss.size - T.shape[1] != program.loss.design.intercept:
            return "the loss has several intercepts"
        return None if is_orthonormal(T, _ORTHONORMAL) else "the transform is not orthonormal"

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        # Columns of very different sizes mix in the new basis. Factors, if affordable, do not mind.
        if program is self._tried and GeneralisedLasso.decline(program) is None:
            return
        self._tried = program
        loss, piece = self.loss, program.pieces[0]
        T, first = piece.transform, int(loss.design.intercept)
        h = replace(program.penalty, l1=np.pad(piece.weighted.high, (first, 0)))
        chain = Chain(h, np.zeros(loss.size))

        def turned(theta: Floats) -> Floats:
            return np.append(theta[:first], T.apply(theta[first:]))

        if is_denoising(loss) and loss.function.weights is None:
            assert loss.offset is not None
            found = iter([chain.prox(np.ones(loss.size), -T.apply(loss.offset))])
        else:
            inner = _in_basis(loss, T).at(turned(start.theta))
            found = (point.theta for point in descend(inner, chain, tol))
        for c in found:
            point = loss.at(np.append(c[:first], T.adjoint(c[first:])))
            point.duals = [Dual((h.nearest_slope(c, -turned(point.gradient)) - h.l2 * c)[first:])]
            yield point


def _in_basis(loss: SmoothLoss, T: Matrix) -> SmoothLoss:
    """The loss with X Tᵀ in place of X."""
    X = loss.design.matrix
    turned: Matrix = ImplicitMatrix(
        X.shape, lambda c: X.apply(T.adjoint(c)), lambda u: T.apply(X.adjoint(u))
    )
    if X.is_explicit and (not X.is_sparse or X.shape[0] * X.shape[1] <= _MOST_ENTRIES):
        X.require_finite()
        turned = DenseMatrix(T.apply(X.dense()))
    return loss.on(replace(loss.design, matrix=turned, shift=T.apply(loss.design.shift)))
