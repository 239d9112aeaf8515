"""What is left of a design's other columns, once each level of a factor has been fitted."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices
from fitproof.display.language import say
from fitproof.operators.coded import require_room, sums_by
from fitproof.operators.curvature import Diagonal
from fitproof.operators.levels import times
from fitproof.operators.split import Split
from fitproof.operators.triangular import CholeskyFactor, qr_of_blocks, safe_cholesky
from fitproof.threads import map_threads
from fitproof.threads import split as split_range

# So many rows of a Gram matrix are one thread's share of a sparse product.
_ROWS_AT_ONCE = 128
# A root that is never refined is made to keep two more digits than a factor that is.
_SPARE = 100
# One reference row among a million others is everyday, and leaves ten digits.
_EXACT_ROW = 1e-2


class Within:
    """Z - EM, where each level's columns E have been made orthogonal under a ridge.

    Attributes
    ----------
    mixing, squares, shrunk
        As `Split.orthogonal` gives them.
    means, gram
        M, which may be sparse; and the Gram matrix of what is left, with the ridge.
    before, lengths
        That matrix's diagonal before the levels were taken out, and the columns' uncentred lengths.
    """

    def __init__(self, given: Split, weights: Floats | None, own: Floats, ridge: Floats) -> None:
        """`own` is the ridge on the levels' columns, by level, and `ridge` that on the others."""
        split, self.mixing, self.squares, self.shrunk = given.orthogonal(weights, own)
        self.split, self.weights, self._own, self._ridge = split, weights, own, ridge
        (sums, outside), gram = split.sums(weights), split.rest.gram(weights)
        self.lengths = Diagonal(weights).lengths(split.rest, gram)
        self.before = gram.diagonal() + ridge
        self.means, self.gram = _divided(sums, self.squares), gram
        _subtract_squares(gram, _divided(sums, np.sqrt(self.squares)))
        has_dummies = split.values[0] is None and (split.places[:, 0] >= 0).all()
        self._is_constant_exact = bool(split.rest.intercept and has_dummies)
        if self._is_constant_exact:
            # What is left of the constant is the rows with no level, so nothing need cancel.
            gram[0] = gram[:, 0] = outside + (own[:, :1] * self.mixing[:, 0]).ravel() @ self.means
        gram[np.diag_indices_from(gram)] += ridge

    def cholesky(self, loose: bool, used: Indices | None = None) -> CholeskyFactor | None:
        """If it is safe. That of the `used` columns alone is held to more digits."""
        gram, before, lengths = self.gram, self.before, self.lengths
        if used is not None:
            gram, before, lengths = gram[np.ix_(used, used)], _SPARE * before[used], lengths[used]
        if not (gram.diagonal() > 0).all():
            return None
        cancelled = before / gram.diagonal()
        # The constant's row is exact, but its part of a gradient still cancels, unless refined.
        cancelled[:1] *= _EXACT_ROW if self._is_constant_exact else 1
        return safe_cholesky(gram, lengths, loose, np.maximum(cancelled, 1))

    def means_by_level(self) -> Floats:
        require_room(
            4 * self.squares.size, len(self.gram), say("The levels' means", "各水平的均值")
        )
        means = self.means.toarray() if sparse.issparse(self.means) else self.means
        return np.asarray(means.reshape(*self.squares.shape, len(self.gram)))

    def by_qr(self) -> tuple[Floats, Floats]:
        """M by level, and a root of the Gram matrix that does not square its condition number."""
        means, ridged = self.means_by_level(), self.mixing * np.sqrt(self._own)[:, :, None]
        # A second pass takes out the means' rounding, which would hide a redundant column.
        left = self._left(means) - times(ridged.swapaxes(1, 2), times(ridged, means))
        means, ridge = means + left / self.squares[:, :, None], self._ridge
        within = partial(self.split.within, np.pad(means, ((0, 1), (0, 0), (0, 0))))
        blocks = self.split.rest.matrix.row_blocks(least=2 * len(ridge))
        ridges = times(ridged, means)[ridged.any(axis=2)], np.diag(np.sqrt(ridge))[ridge > 0]
        return means, np.vstack([qr_of_blocks(within, blocks, self.weights, len(ridge)), *ridges])

    def _left(self, means: Floats) -> Floats:
        """EᵀW(Z - EM), by level."""
        split, padded = self.split, np.pad(means, ((0, 1), (0, 0), (0, 0)))
        left, weighted = (
            np.zeros(padded.shape),
            [each.scaled(self.weights) for each in split.layers],
        )
        for rows in split.rest.matrix.row_blocks(least=len(padded)):
            within = split.within(padded, rows)
            for j, each in enumerate(weighted):
                own = None if each is None else each[rows]
                left[:, j] += sums_by(split.codes[rows], within, len(left), own)
        return left[:-1]

    def root(self) -> tuple[Floats, Floats]:
        """M by level, and any root of the Gram matrix. Some rows may lack some columns."""
        used = np.flatnonzero(self.lengths)
        if (factor := self.cholesky(False, used)) is None:
            return self.by_qr()
        root = np.zeros((len(used), len(self.gram)))
        root[:, used] = factor.R
        return self.means_by_level(), root


def _divided(sums: Any, divisors: Floats) -> Any:
    if not sparse.issparse(sums):
        return sums / divisors.reshape(-1, 1)
    entries = sums.data / divisors.ravel().repeat(np.diff(sums.indptr))
    return sparse.csr_array((entries, sums.indices, sums.indptr), sums.shape)


def _subtract_squares(gram: Floats, rows: Any) -> None:
    if not sparse.issparse(rows):
        gram -= rows.T @ rows
        return
    columns = rows.T.tocsr()

    def subtract(part: slice) -> None:
        gram[part] -= (columns[part] @ rows).toarray()

    map_threads(subtract, split_range(len(gram), -(-len(gram) // _ROWS_AT_ONCE)))
