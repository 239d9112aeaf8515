"""A few leading components of a large matrix, from products alone."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from fitproof.arrays import Floats, norm
from fitproof.models.components.centred import Centred
from fitproof.models.components.decomposition import SAFE_SHARE, Decomposition, Wanted

# Where the count is not known: a larger batch wastes axes, and a smaller one restarts more often.
_FIRST_BATCH = 16
# The first is well inside the certificate's 1e-8. The second only has to rule out a missed axis.
_TOL, _GLANCE = 1e-11, 1e-3


def by_lanczos(data: Centred, wanted: Wanted, most: int) -> Decomposition | None:
    """Find axes in rounds, each apart from those before. None if it would take over `most`.

    A round keeps only the variances that are safe beside its largest. The last round looks for a
    variance that was missed, as a copy of a repeated one can be.
    """
    moments, rng = data.moments, np.random.default_rng(0)
    axes, variances = np.empty((0, len(moments.scale))), np.empty(0)
    while True:
        rest, count = _Rest(data, axes, rng), wanted.among(variances, moments.total)
        if rest.is_empty:
            break
        if count <= len(axes):
            if not rest.exceeds(variances[count - 1]):
                break
            batch = min(count, _FIRST_BATCH)
        elif wanted.share is None:
            batch = count - len(axes)
        else:
            lacking = wanted.share * moments.total - variances.sum()
            fewest = int(lacking / variances[-1]) + 1 if len(axes) else 0
            if len(axes) + fewest > most:
                return None
            batch = max(fewest, len(axes) // 2, _FIRST_BATCH)
        found, sizes = rest.leading(batch, _TOL)
        axes, variances = np.vstack([axes, rest.polished(found)]), np.append(variances, sizes)
        order = np.argsort(-variances, kind="stable")
        axes, variances = axes[order], variances[order]
    return Decomposition.of(moments, axes, variances, wanted, "lanczos")


class _Rest:
    """The covariance in the directions that are square to some known axes."""

    def __init__(self, data: Centred, known: Floats, rng: np.random.Generator) -> None:
        self.data, self.known, self.rng = data, known, rng
        moments = data.moments
        probe = self._apart(np.asarray(rng.standard_normal(known.shape[1])))
        self.start = probe / norm(probe)
        spread = norm(data.apply(self.start)) / np.sqrt(moments.rows - 1)
        self.is_empty = spread <= moments.rounding * norm(self.start * moments.spreads)
        # ARPACK's tolerance is absolute for small eigenvalues, so they are brought above one.
        self.unit = spread**2

    def _apart(self, v: Floats) -> Floats:
        for _ in range(2):
            v = v - (v @ self.known.T) @ self.known
        return v

    def _times(self, v: Floats) -> Floats:
        scores = self.data.apply(self._apart(v)) / self.unit
        return self._apart(self.data.adjoint(scores)) / (self.data.moments.rows - 1)

    def leading(self, count: int, tol: float) -> tuple[Floats, Floats]:
        """Up to `count` axes and their falling variances."""
        size = len(self.start)
        operator = LinearOperator((size, size), self._times, dtype=np.float64)
        room = min(size, max(2 * count + 1, count + 20))
        try:
            values, vectors = eigsh(operator, count, which="LA", v0=self.start, ncv=room, tol=tol)
        except ArpackError:  # Many equal variances can leave it nothing to restart from.
            if count == 1:
                raise
            return self.leading(count // 2, tol)
        is_safe = values >= SAFE_SHARE * values.max()
        return vectors.T[is_safe][::-1], values[is_safe][::-1] * self.unit

    def polished(self, axes: Floats) -> Floats:
        """One more product gives the tiny entries their own digits, which later rounds need."""
        axes = self._times(axes)
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
        return np.asarray(solve_triangular(np.linalg.cholesky(axes @ axes.T), axes, lower=True))

    def exceeds(self, variance: float) -> bool:
        """Whether some direction here has more than this variance."""
        if self.leading(1, _GLANCE)[1][0] < variance * (1 - 2 * _GLANCE):
            return False
        return bool(self.leading(1, _TOL)[1][0] > variance * (1 + 10 * _TOL))
