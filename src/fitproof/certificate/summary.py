"""The duality gaps of a whole batch of tall least-squares points, in a few matrix products."""

from collections.abc import Sequence

import numpy as np

from fitproof.arrays import EPS, Floats
from fitproof.program.least_squares import LeastSquares
from fitproof.program.separable import Separable


def shrunk_gaps(
    loss: LeastSquares, thetas: Floats, penalties: Sequence[Separable]
) -> tuple[Floats, Floats]:
    """The summary's objective at each θ, one a row, and a bound on its excess.

    The summary is triangular, so the intercept meets only its first row, and a dual of zero there
    is the whole repair. Any other free column makes this bound useless, though still true.
    """
    summary, first = loss.summary, int(loss.design.intercept)
    assert summary is not None
    if any(type(penalty) is not Separable for penalty in penalties):
        return np.zeros(len(thetas)), np.full(len(thetas), np.inf)
    residuals = summary.design.apply(thetas) + summary.offset
    u = residuals * (np.arange(residuals.shape[1]) >= first)
    v = -summary.design.adjoint(u)
    h = Separable(*np.array([(p.l1, p.l2, p.lower, p.upper) for p in penalties]).swapaxes(0, 1))
    least, most = h.dual_limits()
    inside = np.clip(v, least, most)
    shrink = np.divide(inside, v, out=np.ones_like(v), where=inside != v).min(axis=1)[:, None]
    excess = h.fenchel_gap(thetas, np.clip(shrink * v, least, most)).sum(axis=1)
    excess += ((residuals - shrink * u) ** 2).sum(axis=1) / 2
    objective = (residuals**2).sum(axis=1) / 2 + (h.l1 * np.abs(thetas) + h.l2 / 2 * thetas**2).sum(
        axis=1
    )
    return objective, excess + 4 * EPS * objective
