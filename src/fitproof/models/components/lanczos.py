"""A few leading components of a large matrix, from products alone."""

import numpy as np
from scipy.linalg import solve_triangular

from fitproof.arrays import Floats, norm
from fitproof.lazy import lazy
from fitproof.models.components.centred import Centred
from fitproof.models.components.decomposition import SAFE_SHARE, Decomposition, Wanted
from fitproof.threads import checkpoint

# Where the count is not known: a larger batch wastes axes, and a smaller one restarts more often.
_FIRST_BATCH = 16
# The first is well inside the certificate's 1e-8. The second only has to rule out a missed axis.
_TOL, _GLANCE = 1e-11, 1e-3
# The whole variance may be this many times the rest before subtracting it costs too many digits.
_CANCELLING = 100
# Hundreds of products with fewer entries take less time than loading a kernel.
_COMPILED_ENTRIES = 1 << 18

# Blocks stand in for a Gram matrix, so they go on to near its accuracy: a residual of this share of
# its own variance, or of the second share of the first variance, which is about rounding.
_BLOCK_TOL, _BLOCK_FLOOR = 1e-13, 1e-14
# Spare vectors in a block widen the gap that sets the pace. Products take them in fours, and the
# narrowest block costs no more than reading the data.
_SPARE, _NARROWEST = 2, 8
# A basis of this share of the shorter side costs about as much as the Gram matrix. Blocks that need
# more steps than the most are slower than single vectors, and few converge in under the fewest.
_BASIS_SHARE, _FEWEST_STEPS, _MOST_STEPS = 0.25, 6, 24


def by_blocks(data: Centred, count: int) -> Decomposition | None:
    """Block Lanczos, which reads dense data once for many vectors. None where it is slow or unsafe.

    A random block that is wider than the count sees every wanted copy of a repeated variance.
    """
    (n, p), width = data.matrix.shape, max(-(-(count + _SPARE) // 4) * 4, _NARROWEST)
    # The Gram matrix's eigenvectors count too, the more as the data is square.
    share = _BASIS_SHARE + min(n / p, p / n, _BASIS_SHARE)
    steps = min(int(share * min(n, p)) // width, _MOST_STEPS)
    if steps < _FEWEST_STEPS:
        return None
    first, second = (data.adjoint, data.apply) if n < p else (data.apply, data.adjoint)
    block = np.random.default_rng(0).standard_normal((width, min(n, p)))
    basis = images = block[:0]
    unit, before = data.moments.total * (n - 1), np.inf
    for step in range(steps):
        checkpoint()
        for _ in range(2):
            columns, triangle = np.linalg.qr((block - block @ basis.T @ basis).T)
            block = np.ascontiguousarray(columns.T)
        if np.abs(triangle.diagonal()).min() < 0.1:  # The data has no new directions to give.
            return None
        basis, block = np.vstack([basis, block]), second(first(block) / unit)
        images = np.vstack([images, block])
        values, turns = np.linalg.eigh(projected := basis @ images.T)
        values, turns = values[::-1][:count], turns.T[::-1][:count]
        vectors = turns @ basis
        residuals = np.linalg.norm(turns @ images - values[:, None] * vectors, axis=1)
        excess = np.max(residuals / np.maximum(_BLOCK_TOL * values, _BLOCK_FLOOR * values[0]))
        if excess <= 1:
            if values[-1] < SAFE_SHARE * values[0]:
                return None
            axes = _orthonormal(first(vectors) if n < p else turns @ images)
            variances = values * data.moments.total
            return Decomposition.of(data.moments, axes, variances, Wanted(count), "lanczos")
        # The pace picks up as the basis grows, so each step that is left counts twice.
        left = steps - 1 - step
        is_slow = step >= 2 and np.log(excess) > 2 * left * np.log(before / excess)
        # It leaps once the basis has all the large variances, and the total limits their number.
        if is_slow and (1 - projected.trace()) / values[-1] > left * width / 2:
            break
        before = excess
    return None


def _orthonormal(axes: Floats) -> Floats:
    """Rows that are nearly square to each other, each cleared of those before it."""
    axes = axes / np.sqrt(np.einsum("ij,ij->i", axes, axes))[:, None]
    root = np.linalg.cholesky(axes @ axes.T)
    return np.asarray(solve_triangular(root, np.eye(len(root)), lower=True) @ axes)


def by_lanczos(data: Centred, wanted: Wanted, most: int) -> Decomposition | None:
    """Find axes in rounds, each apart from those before. None if it would take over `most`.

    A round keeps only the variances that are safe beside its largest. The last round looks for a
    variance that was missed, as a copy of a repeated one can be.
    """
    moments, rng = data.moments, np.random.default_rng(0)
    data.matrix.may_compile |= data.matrix.is_sparse and data.matrix.stored > _COMPILED_ENTRIES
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
        axes, variances = np.vstack([axes, rest.axes(found)]), np.append(variances, sizes)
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
        self.scores = data.apply(self.start)
        spread = norm(self.scores) / np.sqrt(moments.rows - 1)
        self.is_empty = spread <= moments.rounding * norm(self.start * moments.spreads)
        # ARPACK's tolerance is absolute for small eigenvalues, so they are brought above one.
        self.unit = spread**2
        # One reading gives a whole product, but with rounding that is a share of all the variance.
        is_level = moments.total < _CANCELLING * self.unit * len(self.start)
        self._is_fused = data.matrix.is_sparse and data.matrix.may_compile and is_level

    def _apart(self, v: Floats) -> Floats:
        for _ in range(2 if len(self.known) else 0):
            v = v - (v @ self.known.T) @ self.known
        return v

    def _times(self, v: Floats) -> Floats:
        if v.ndim == 1 and self._is_fused:
            image = self.data.gram_times(self._apart(v) / self.unit)
            return self._apart(image) / (self.data.moments.rows - 1)
        scores = self.data.apply(self._apart(v)) / self.unit
        return self._apart(self.data.adjoint(scores)) / (self.data.moments.rows - 1)

    @lazy
    def _known_scores(self) -> Floats:
        rows = self.data.moments.rows
        return self.data.apply(self.known) if len(self.known) else np.empty((0, rows))

    def _times_scores(self, u: Floats) -> Floats:
        if self._is_fused:
            image = self.data.row_gram_times(u) - (self._known_scores @ u) @ self._known_scores
            return np.asarray(image / self.unit / (self.data.moments.rows - 1))
        axis = self._apart(self.data.adjoint(u)) / self.unit
        return self.data.apply(axis) / (self.data.moments.rows - 1)

    def leading(self, count: int, tol: float) -> tuple[Floats, Floats]:
        """Up to `count` axes, or scores where those are shorter, and their falling variances."""
        from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

        is_wide = count < self.data.moments.rows < len(self.start)
        start = self.scores / norm(self.scores) if is_wide else self.start
        size, times = len(start), self._times_scores if is_wide else self._times
        operator = LinearOperator((size, size), times, dtype=np.float64)
        room = min(size, max(2 * count + 1, count + 20))
        try:
            values, vectors = eigsh(operator, count, which="LA", v0=start, ncv=room, tol=tol)
        except ArpackError:  # Many equal variances can leave it nothing to restart from.
            if count == 1:
                raise
            return self.leading(count // 2, tol)
        is_safe = values >= SAFE_SHARE * values.max()
        return vectors.T[is_safe][::-1], values[is_safe][::-1] * self.unit

    def axes(self, vectors: Floats) -> Floats:
        """One more product gives the tiny entries their own digits, which later rounds need."""
        if vectors.shape[1] == len(self.start):
            return _orthonormal(self._times(vectors))
        return _orthonormal(self._apart(self.data.adjoint(np.ascontiguousarray(vectors))))

    def exceeds(self, variance: float) -> bool:
        """Whether some direction here has more than this variance."""
        if self.leading(1, _GLANCE)[1][0] < variance * (1 - 2 * _GLANCE):
            return False
        return bool(self.leading(1, _TOL)[1][0] > variance * (1 + 10 * _TOL))
