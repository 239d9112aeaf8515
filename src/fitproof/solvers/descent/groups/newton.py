"""Newton's system on the coefficients at which a group penalty is smooth."""

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from fitproof.arrays import Floats
from fitproof.operators.matrix import Product
from fitproof.program.grouped import Grouped
from fitproof.threads import checkpoint

# Redundant columns make the system singular. The least of these that lets it be factored is added.
_DAMPINGS = (1e-14, 1e-11, 1e-8)
# The penalty's curvature changes along the step, so more digits than these would be wasted.
_ROUGHLY = 1e-3


def factored_step(H: Floats, scales: Floats, penalty: Grouped, x: Floats, pull: Floats) -> Floats:
    """By Cholesky's method, given the loss's Hessian on columns divided by their scales."""
    diagonal, radial = _curvature(penalty, x)
    together = penalty.groups == penalty.groups[:, None]
    H = H + np.diag(diagonal / scales**2) - np.outer(radial / scales, radial / scales) * together
    for damping in _DAMPINGS:
        damped = H + np.diag(damping * (H.diagonal() + (H.diagonal() == 0)))
        step, failed = lapack.dposv(damped, pull / scales, overwrite_a=True)[1:]
        if not failed:
            return np.asarray(step / scales)
    return np.zeros(len(pull))


def iterated_step(
    times: Product, bends: Floats, penalty: Grouped, x: Floats, pull: Floats, limit: int
) -> Floats:
    """By conjugate gradients, given products with the loss's Hessian, and its diagonal."""
    diagonal, radial = _curvature(penalty, x)
    scales = np.sqrt(bends + diagonal)

    def scaled_times(scaled: Floats) -> Floats:
        checkpoint()
        d = scaled / scales
        own = diagonal * d - radial * penalty.sums(radial * d)[penalty.groups]
        return np.asarray((times(d) + own) / scales)

    operator = LinearOperator((len(x), len(x)), scaled_times, dtype=float)
    return np.asarray(cg(operator, pull / scales, rtol=_ROUGHLY, maxiter=limit)[0] / scales)


def _curvature(penalty: Grouped, x: Floats) -> tuple[Floats, Floats]:
    """d and r, where the penalty's Hessian is diag(d) less r·rᵀ within each group."""
    bends = penalty.bends(x)
    totals = penalty.sums(bends * x * x)[penalty.groups]
    return bends + penalty.l2, bends * x / np.sqrt(np.where(totals > 0, totals, 1))
