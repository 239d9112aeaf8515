"""Triangular factors of a Hessian: by Cholesky when that is safe, and by QR when it is not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from fitproof.arrays import EPS, Floats, Indices, every, norm
from fitproof.operators.design import Design
from fitproof.operators.levels import LevelRoots
from fitproof.operators.matrix import Product
from fitproof.threads import checkpoint, map_threads, own_threads, split

# A Gram matrix this well conditioned leaves ten digits in coefficients and standard errors.
_SAFE_CONDITION = 1e6

# A column is redundant if this relative change in the data makes it so. Spreadsheets keep 15
# digits.
DATA_ROUNDING = 32 * EPS


@dataclass(frozen=True, eq=False)
class CholeskyFactor:
    """RᵀR = H on the columns kept. Each other column is a combination of earlier ones.

    Attributes
    ----------
    condition
        The factor by which solving magnifies rounding, for columns of unit length.
    from_gram
        Whether H was conditioned well enough for Cholesky's method.
    combinations
        For each column left out, its coefficients on the columns kept.
    """

    R: Floats
    size: int
    kept: Indices
    condition: float
    from_gram: bool
    combinations: Floats

    @property
    def redundant(self) -> Indices:
        if len(self.kept) == self.size:
            return self.kept[:0]
        return np.delete(np.arange(self.size), self.kept)

    @property
    def order(self) -> Indices:
        """The columns, in the order that "earlier" refers to."""
        return np.arange(self.size)

    def solve(self, g: Floats) -> Floats:
        """A solution of H d = g that is zero on the redundant columns."""
        if len(self.kept) == self.size > 0:
            return lapack.dpotrs(self.R, g)[0]  # type: ignore[no-any-return]
        d = np.zeros(self.size)
        if len(self.kept):
            d[self.kept] = lapack.dpotrs(self.R, g[self.kept])[0]
        return d

    def inverse_root(self) -> Floats:
        """R⁻¹, so that H⁻¹ = R⁻¹R⁻ᵀ on the columns kept."""
        return np.asarray(lapack.dtrtri(self.R)[0]) if len(self.R) else np.empty((0, 0))

    def split_inverse_root(self) -> tuple[Floats, LevelRoots | None]:
        """A root of H⁻¹ on the columns kept: those that all share, and any of single levels."""
        return self.inverse_root(), None

    def null_space(self) -> Floats:
        """The directions that H sends to zero, one for each redundant column."""
        null = np.zeros((self.size, len(self.redundant)))
        null[self.kept] = -self.combinations
        null[self.redundant] = np.eye(null.shape[1])
        return null

    def relations(self) -> Any:
        """The same, as the rows of a sparse matrix."""
        return sparse.csr_array(self.null_space().T)

    def shortest(self, theta: Floats, skip: int) -> Floats:
        """Of the points with the same H θ, the one whose θ[skip:] has the least norm."""
        if len(self.kept) == self.size:
            return theta
        null = self.null_space()
        null /= np.linalg.norm(null[skip:], axis=0)
        return theta - null @ np.linalg.lstsq(null[skip:], theta[skip:])[0]


def safe_cholesky(
    gram: Floats, uncentred: Floats, loose: bool = False, cancelled: Floats | None = None
) -> CholeskyFactor | None:
    """Factor a Gram matrix, unless that would lose digits or hide a redundant column.

    `cancelled` is the factor by which forming it has magnified the rounding of each diagonal entry.
    """
    size, norms = len(gram), np.sqrt(gram.diagonal())
    if size == 0:
        return CholeskyFactor(gram, 0, np.arange(0), 1.0, True, gram)
    # A column with under four digits above its rounding is left to QR, which can call it redundant.
    if not every(norms > 1e4 * DATA_ROUNDING * uncentred):
        return None
    R, failed = lapack.dpotrf(gram.T)  # The columns' lengths have no say in its rounding.
    if failed:
        return None
    # Rounding is spread over the entries, so it is the inverse's norm that magnifies it.
    reciprocal = left = lapack.dpocon(R / norms, 1.0)[0]
    if cancelled is not None:
        left = lapack.dpocon(R / (norms * np.sqrt(cancelled)), 1.0)[0]
    if not (left > 0 and is_safe(1 / left, loose)):
        return None
    return CholeskyFactor(R, size, np.arange(size), 1 / reciprocal, True, R[:, :0])


def is_safe(condition: float, loose: bool) -> bool:
    return condition < _SAFE_CONDITION * (1e4 if loose else 1)


def damped_cholesky(M: Floats, dampings: Sequence[float]) -> tuple[Product, bool]:
    """Solve with M, its diagonal raised by the first of these shares that lets it be factored.

    Also says whether any did. For an iteration that corrects its own steps.
    """
    for damping in dampings:
        damped = np.array(M, order="F")
        np.fill_diagonal(damped, M.diagonal() + damping * M.diagonal())
        R, failed = lapack.dpotrf(damped, overwrite_a=True, clean=False)
        if not failed:
            break
    return lambda g: np.asarray(lapack.dpotrs(R, g)[0]), not failed


def ranked_qr(root: Floats, uncentred: Floats) -> CholeskyFactor:
    """Factor rootᵀroot, leaving out each column that earlier ones explain to within rounding."""
    size = root.shape[1]
    R = _upper(root)
    if len(R) == size > 0 and R.diagonal().all():
        inverse = lapack.dtrtri(R)[0]
        with np.errstate(all="ignore"):
            if (DATA_ROUNDING * (uncentred @ np.abs(inverse)) < 1).all():
                return _from_qr(R, inverse, size, np.arange(size), np.empty((size, 0)))
    return _skip_redundant(R, uncentred)


def _skip_redundant(root: Floats, uncentred: Floats) -> CholeskyFactor:
    """Gram-Schmidt, twice over, in the columns' own order."""
    size, most = root.shape[1], min(root.shape)
    basis, R, inverse = np.zeros((most, len(root))), np.zeros((most, size)), np.zeros((most, most))
    kept: list[int] = []
    for j in range(size):
        k, rest = len(kept), root[:, j].copy()
        for _ in range(2):
            along = basis[:k] @ rest
            rest -= along @ basis[:k]
            R[:k, j] += along
        combination, pivot = inverse[:k, :k] @ R[:k, j], norm(rest)
        noise = DATA_ROUNDING * (uncentred[j] + np.abs(combination) @ uncentred[kept])
        if k < most and pivot > noise:
            basis[k], R[k, j] = rest / pivot, pivot
            inverse[:k, k], inverse[k, k] = -combination / pivot, 1 / pivot
            kept.append(j)
    k = len(kept)
    combinations = inverse[:k, :k] @ np.delete(R[:k], kept, axis=1)
    noises = DATA_ROUNDING * (np.delete(uncentred, kept) + uncentred[kept] @ np.abs(combinations))
    doubt = np.outer(np.linalg.norm(inverse[:k, :k], axis=1), noises)
    combinations[np.abs(combinations) <= doubt] = 0
    return _from_qr(R[:k, kept], inverse[:k, :k], size, np.array(kept, np.intp), combinations)


def _from_qr(R: Floats, inverse: Floats, size: int, kept: Indices, rest: Floats) -> CholeskyFactor:
    condition = (np.linalg.norm(R, axis=0) @ np.abs(inverse)).max(initial=1.0)
    return CholeskyFactor(np.asfortranarray(R), size, kept, float(condition), False, rest)


def _upper(A: Floats) -> Floats:
    """The R of A = QR."""
    if min(A.shape) == 0:
        return A[:0]
    factored = lapack.dgeqrt(min(16, *A.shape), A)[0]
    return np.asarray(np.triu(factored[: A.shape[1]]))


def tall_qr(design: Design, weights: Floats | None, beside: Floats | None = None) -> Floats:
    """The R of √D [Z, beside] = QR, from one block of rows at a time."""
    width = design.shape[1] + (beside is not None)

    def entries(rows: slice) -> Floats:
        extra = [] if beside is None else [beside[rows]]
        return np.column_stack([design.rows(rows).dense(), *extra])

    return qr_of_blocks(entries, design.matrix.row_blocks(least=2 * width), weights, width)


def qr_of_blocks(
    entries: Callable[[slice], Floats], blocks: list[slice], weights: Floats | None, width: int
) -> Floats:
    """The R of √D A = QR. `entries` makes each block of A's rows afresh."""

    def fold(share: slice) -> Floats:
        R = np.empty((0, width))
        for rows in blocks[share]:
            checkpoint()
            block = entries(rows)
            if weights is not None:
                block *= np.sqrt(weights[rows])[:, None]
            R = _upper(np.vstack([R, block]))
        return R

    with own_threads() as count:
        parts = map_threads(fold, split(len(blocks), count))
    return parts[0] if len(parts) == 1 else _upper(np.vstack(parts))
