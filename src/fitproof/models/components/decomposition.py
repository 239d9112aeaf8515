"""Principal axes from the columns' moments and a Gram matrix or a triangle. No rows are needed."""

from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
from scipy import linalg

from fitproof.arrays import EPS, Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.components.singular import singular_pairs
from fitproof.operators.triangular import DATA_ROUNDING, safe_cholesky

# An eigenvalue of a Gram matrix that is this share of the largest still has ten digits.
SAFE_SHARE = 1e-6
# Entries this close count as equal: above an eigenvector's rounding, below any real difference.
_TIE = 1e-9


@dataclass(frozen=True, eq=False)
class ColumnMoments:
    """The columns' means and variances, and what each is divided by.

    The mean is `shift + remainder`. One double could not hold it to the precision of the scatter.
    """

    rows: int
    shift: Floats
    remainder: Floats
    variances: Floats
    scale: Floats

    @classmethod
    def of(
        cls, rows: int, shift: Floats, remainder: Floats, variances: Floats, is_scaled: bool
    ) -> "ColumnMoments":
        if not variances.any():
            raise InputError(
                say(
                    "Every column is constant, so there is no variance to explain.",
                    "所有列都是常数，没有可解释的方差。",
                )
            )
        scale = np.sqrt(np.where(is_scaled & (variances > 0), variances, 1.0))
        return cls(rows, shift, remainder, variances, scale)

    @property
    def spreads(self) -> Floats:
        """The standard deviations after scaling."""
        return np.asarray(np.sqrt(self.variances) / self.scale)

    @property
    def total(self) -> float:
        return float(self.spreads @ self.spreads)

    @property
    def rounding(self) -> float:
        """The share of a column's spread that centring and factoring may get wrong."""
        return float(DATA_ROUNDING + EPS * np.sqrt(max(self.rows, len(self.shift))))


@dataclass(frozen=True)
class Wanted:
    """A count of components, or with a `share` of the variance, the most that there can be."""

    count: int
    share: float | None = None

    @classmethod
    def of(cls, components: object, shape: tuple[int, int]) -> "Wanted":
        if shape[0] < 2:
            raise InputError(
                say(
                    f"PCA needs at least 2 complete rows, but data has {shape[0]}.",
                    f"主成分分析至少需要 2 个完整的行，但数据只有 {shape[0]} 行。",
                )
            )
        most = min(shape)
        if components is None:
            return cls(most)
        if isinstance(components, Integral):
            if 1 <= int(components) <= most and not isinstance(components, bool):
                return cls(int(components))
        elif isinstance(components, Real) and 0 < float(components) < 1:
            return cls(most, float(components))
        raise InputError(
            say(
                f"components must be a whole number from 1 to {most}, as the data has {shape[0]} "
                f"rows and {shape[1]} columns, or a share of the variance above 0 and below 1, "
                f"not {components!r}.",
                f"数据有 {shape[0]} 行、{shape[1]} 列，components 必须是 1 到 {most} 的整数，"
                f"或介于 0 和 1 之间的方差比例，不能是 {components!r}。",
            )
        )

    def among(self, variances: Floats, total: float) -> int:
        """How many to keep. It is more than there are if these falling variances are too few."""
        if self.share is None:
            return self.count
        reached = np.searchsorted(np.cumsum(variances), self.share * total * (1 - 1e-12))
        return min(int(reached) + 1, self.count)


@dataclass(frozen=True, eq=False)
class Decomposition:
    """Orthonormal `axes`, one to a row, with the falling `variances` along them."""

    moments: ColumnMoments
    axes: Floats
    variances: Floats
    method: str

    @classmethod
    def of(
        cls, moments: ColumnMoments, axes: Floats, variances: Floats, wanted: Wanted, method: str
    ) -> "Decomposition":
        """Keep what is wanted, and fix the signs. Past the axes given, the variance is zero."""
        count = wanted.among(variances, moments.total)
        axes, variances = axes[:count], variances[:count]
        if missing := count - len(axes):
            # Householder's Q is orthonormal even where the matrix has columns of zeros.
            basis = linalg.qr(np.pad(axes, ((0, missing), (0, 0))).T, mode="economic")[0]
            axes, variances = np.vstack([axes, basis.T[-missing:]]), np.pad(variances, (0, missing))
        return cls(moments, _signed(axes), variances, method)

    @property
    def labels(self) -> list[str]:
        return [f"PC{k + 1}" for k in range(len(self.axes))]

    @property
    def shares(self) -> Floats:
        """Of the variance of all the columns."""
        return self.variances / self.moments.total

    def restore(self, scores: Floats) -> Floats:
        """The rows, in the data's units, that have these scores and nothing else."""
        rows = scores @ (self.axes * self.moments.scale)
        rows += self.moments.remainder
        rows += self.moments.shift
        return rows


def _signed(axes: Floats) -> Floats:
    """The largest entry of each row is positive; of equals, the first, whatever the rounding."""
    sizes = np.abs(axes)
    leaders = np.argmax(sizes >= (1 - _TIE) * sizes.max(axis=1, keepdims=True), axis=1)
    return np.asarray(axes * np.sign(axes[np.arange(len(axes)), leaders])[:, None] + 0.0)


def safe_eigenpairs(
    gram: Floats, moments: ColumnMoments, wanted: Wanted
) -> tuple[Floats, Floats] | None:
    """The wanted eigenvectors, as rows, and variances; None if squaring has cost them digits."""
    size = len(gram)
    subset = (size - wanted.count, size - 1) if wanted.count < size // 5 else None
    values, vectors = linalg.eigh(gram, subset_by_index=subset, driver="evx" if subset else "evd")
    if len(values) < min(wanted.count, size):  # Bisection can lose its way among equal values.
        values, vectors = linalg.eigh(gram, driver="evd")
    variances = values[::-1] / (moments.rows - 1)
    count = min(wanted.among(variances, moments.total), moments.rows - 1, size)
    if variances[count - 1] < SAFE_SHARE * variances[0]:
        return None
    return vectors.T[::-1][:count], variances[:count]


def from_gram(moments: ColumnMoments, gram: Floats, wanted: Wanted) -> Decomposition | None:
    """From ZᵀZ, for the centred and scaled data Z. None if that cannot give every digit."""
    varies = moments.variances > 0
    inner = gram if varies.all() else gram[np.ix_(varies, varies)]

    def widened(rows: Floats) -> Floats:
        full = np.zeros((len(rows), len(gram)))
        full[:, varies] = rows
        return full

    if found := safe_eigenpairs(inner, moments, wanted):
        return Decomposition.of(moments, widened(found[0]), found[1], wanted, "covariance")
    # Where only the columns' units are far apart, Cholesky's factor is as good as QR's.
    triangle = safe_cholesky(inner, np.zeros(len(inner)))
    return None if triangle is None else from_root(moments, widened(triangle.R), wanted)


def from_root(moments: ColumnMoments, root: Floats, wanted: Wanted) -> Decomposition:
    """From any R with RᵀR = ZᵀZ, such as the triangle of Z's QR, or Z itself."""
    values, axes = singular_pairs(root, moments.rounding)
    rank = min(len(values), moments.rows - 1)
    variances = values[:rank] ** 2 / (moments.rows - 1)
    return Decomposition.of(moments, axes[:rank], variances, wanted, "svd")
