"""Factor a Hessian by first eliminating its widest factor, whose own block is diagonal.

With E that factor's columns and Z the rest, D = EᵀWE and M = D⁻¹EᵀWZ holds each level's means. What
is left to factor is the Gram matrix of Z - EM: the other columns within the levels.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.operators.coded import CodedMatrix, Codes, by_code, require_room
from fitproof.operators.curvature import Diagonal
from fitproof.operators.design import Design
from fitproof.operators.levels import LevelRoots
from fitproof.operators.triangular import (
    DATA_ROUNDING,
    CholeskyFactor,
    qr_of_blocks,
    ranked_qr,
    safe_cholesky,
)

# With fewer levels than this the whole Gram matrix is as quick to factor.
_FEWEST_LEVELS = 24
# The means are dense, so they get 1 GB at most.
_MOST_MEANS = 1 << 27
# One reference row among a million others is everyday, and leaves ten digits.
_EXACT_ROW = 1e-2


@dataclass(frozen=True, eq=False)
class Split:
    """A design as one factor's columns, `own`, and the `others`, which make `rest`.

    `factor` numbers its levels as `own` does, with one more for the rows that have none of them.
    """

    own: Indices
    factor: Codes
    others: Indices
    rest: Design

    @classmethod
    def of(cls, design: Design) -> "Split | None":
        matrix, first = design.matrix, int(design.intercept)
        if not (isinstance(matrix, CodedMatrix) and matrix.factors):
            return None
        widest = max(matrix.factors, key=lambda each: np.count_nonzero(each.places >= 0))
        has_column, counts = widest.places >= 0, widest.totals(None)
        if np.count_nonzero(has_column) < _FEWEST_LEVELS:
            return None
        if design.intercept and not counts[~has_column].any():
            has_column[np.argmax(counts)] = False  # The intercept must keep some rows to itself.
        own = widest.places[has_column]
        others = np.setdiff1d(np.arange(design.shape[1]), own + first, assume_unique=True)
        rest = design.columns(others)
        if not rest.is_factorable or len(own) * len(others) > _MOST_MEANS:
            return None
        codes = np.where(has_column, has_column.cumsum() - 1, len(own))[widest.codes]
        return cls(own + first, Codes(codes, np.append(own, -1), widest.values), others, rest)

    def within(self, means: Floats, rows: slice) -> Floats:
        """Some rows of Z - EM. `means` has a last row of zeros."""
        part, taken = self.factor.rows(rows), means[self.factor.codes[rows]]
        return self.rest.rows(rows).dense() - (
            taken if part.values is None else taken * part.values[:, None]
        )


@dataclass(frozen=True, eq=False)
class Elimination(CholeskyFactor):
    """Its triangle, `R` and `combinations`, is that of the other columns within the levels.

    Attributes
    ----------
    squares, means
        D and M. An empty level's square is infinite here, so that it takes no part.
    """

    split: Split
    squares: Floats
    means: Floats
    within: CholeskyFactor

    @classmethod
    def of(cls, split: Split, weights: Floats | None, ridge: Floats, loose: bool) -> "Elimination":
        factor, rest, weighted = split.factor, split.rest, split.factor.scaled(weights)
        assert isinstance(rest.matrix, CodedMatrix)
        sums, gram = rest.matrix.by_level(factor, weighted, rest.intercept), rest.gram(weights)
        squares = factor.totals(factor.scaled(weighted))[:-1] + ridge[split.own]
        squares[squares == 0] = np.inf
        means, lengths = sums[:-1] / squares[:, None], Diagonal(weights).lengths(rest, gram)
        before = gram.diagonal() + ridge[split.others]
        schur, exact = gram - sums[:-1].T @ means, np.zeros(len(gram), bool)
        if rest.intercept and factor.values is None:
            # What is left of the constant is the rows with no level, so nothing need cancel.
            schur[0] = schur[:, 0] = sums[-1] + ridge[split.own] @ means
            exact[0] = True
        schur[np.diag_indices_from(schur)] += ridge[split.others]
        with np.errstate(all="ignore"):
            lost = np.where(schur.diagonal() > 0, before / schur.diagonal(), np.inf)
        # The constant's row is exact, but its part of a gradient still cancels, unless refined.
        cancelled = np.maximum(lost * np.where(exact, _EXACT_ROW, 1), 1)
        within = None
        if np.isfinite(lost).all():
            within = safe_cholesky(schur, lengths, loose, cancelled)
        if within is None:
            means = _corrected(split, weights, ridge[split.own], squares, means)
            within = ranked_qr(_root(split, weights, ridge, means), lengths)
        kept = np.sort(np.append(split.own[np.isfinite(squares)], split.others[within.kept]))
        # A Gram matrix loses digits as the square of what its root does.
        shrunk = (before[within.kept] / np.square(within.R).sum(axis=0)).max(initial=1)
        condition = within.condition * float(shrunk if within.from_gram else np.sqrt(shrunk))
        size, rests = len(ridge), (split, squares, means, within)
        return cls(within.R, size, kept, condition, within.from_gram, within.combinations, *rests)

    @property
    def order(self) -> Indices:
        return np.append(self.split.own, self.split.others)

    def solve(self, g: Floats) -> Floats:
        d, own, others = np.empty(self.size), self.split.own, self.split.others
        d[others] = self.within.solve(g[others] - g[own] @ self.means)
        d[own] = g[own] / self.squares - self.means @ d[others]
        return d

    def _lifted(self, changes: Floats) -> Floats:
        """Changes of the other coefficients, with those of the levels that make up for them."""
        whole = np.empty((self.size, changes.shape[1]))
        whole[self.split.others], whole[self.split.own] = changes, -self.means @ changes
        return whole

    def split_inverse_root(self) -> tuple[Floats, LevelRoots]:
        root = np.zeros((len(self.split.others), len(self.within.kept)))
        root[self.within.kept] = self.within.inverse_root()
        own = np.zeros(self.size)
        own[self.split.own] = self.squares**-0.5
        return self._lifted(root)[self.kept], LevelRoots.diagonal(own[self.kept])

    def inverse_root(self) -> Floats:
        shared, own = self.split_inverse_root()
        return own.whole(shared)

    def null_space(self) -> Floats:
        require_room(self.size, 4 * len(self.redundant), "Telling which columns are redundant")
        changes, empty = self.within.null_space(), self.split.own[np.isinf(self.squares)]
        null, lifted = np.zeros((self.size, len(self.redundant))), self._lifted(changes)
        # A level's part in a relation is no more than the rounding of its terms, or it is real.
        rounding = 1e3 * DATA_ROUNDING * (np.abs(self.means) @ np.abs(changes))
        lifted[self.split.own] *= np.abs(lifted[self.split.own]) > rounding
        null[:, np.searchsorted(self.redundant, self.split.others[self.within.redundant])] = lifted
        null[empty, np.searchsorted(self.redundant, empty)] = 1
        return null


def _corrected(
    split: Split, weights: Floats | None, ridge: Floats, squares: Floats, means: Floats
) -> Floats:
    """A second pass takes out the means' rounding, which would hide a redundant column."""
    padded, weighted = np.pad(means, ((0, 1), (0, 0))), split.factor.scaled(weights)
    left = np.zeros(padded.shape)
    for rows in split.rest.matrix.row_blocks(least=len(padded)):
        codes = split.factor.codes[rows]
        to_levels = by_code(codes, None if weighted is None else weighted[rows], len(left))
        left += to_levels @ split.within(padded, rows)
    return np.asarray(means + (left[:-1] - ridge[:, None] * means) / squares[:, None])


def _root(split: Split, weights: Floats | None, ridge: Floats, means: Floats) -> Floats:
    """B with BᵀB the Gram matrix within the levels, made without squaring the condition number."""
    blocks = split.rest.matrix.row_blocks(least=2 * len(split.others))
    within = partial(split.within, np.pad(means, ((0, 1), (0, 0))))
    own, others = np.sqrt(ridge[split.own]), np.sqrt(ridge[split.others])
    ridges = (means * own[:, None])[own > 0], np.diag(others)[others > 0]
    return np.vstack([qr_of_blocks(within, blocks, weights, len(others)), *ridges])
