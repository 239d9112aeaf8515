"""Factor a Hessian by first eliminating its widest factor, whose own block is diagonal.

With E that factor's columns and Z the rest, D = EᵀWE and M = D⁻¹EᵀWZ holds each level's means. What
is left to factor is the Gram matrix of Z - EM: the other columns within the levels. Where a level
has slopes too, its columns are first made orthogonal, so that D stays diagonal.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices
from fitproof.operators.coded import require_room, sums_by, with_zero
from fitproof.operators.curvature import Diagonal
from fitproof.operators.levels import LevelRoots, times
from fitproof.operators.split import Split
from fitproof.operators.triangular import (
    DATA_ROUNDING,
    CholeskyFactor,
    is_safe,
    qr_of_blocks,
    ranked_qr,
    safe_cholesky,
)
from fitproof.threads import map_threads
from fitproof.threads import split as split_range

# One reference row among a million others is everyday, and leaves ten digits.
_EXACT_ROW = 1e-2
# So many columns of a root stay in the cache while the means are multiplied by them.
_COLUMNS_AT_ONCE = 128


@dataclass(frozen=True, eq=False)
class Elimination(CholeskyFactor):
    """Its triangle, `R` and `combinations`, is that of the other columns within the levels.

    Attributes
    ----------
    mixing
        For each level, the triangle by which its columns make the orthogonal ones.
    squares, means
        D by level, and M, which may be sparse. A redundant column's square is infinite here, so
        that it takes no part.
    """

    split: Split
    mixing: Floats
    squares: Floats
    means: Any
    within: CholeskyFactor

    @classmethod
    def of(cls, given: Split, weights: Floats | None, ridge: Floats, loose: bool) -> "Elimination":
        own_ridge, rest = with_zero(ridge)[given.places], given.rest
        split, mixing, squares, shrunk = given.orthogonal(weights, own_ridge)
        (sums, outside), schur = split.sums(weights), rest.gram(weights)
        lengths, before = (
            Diagonal(weights).lengths(rest, schur),
            schur.diagonal() + ridge[split.others],
        )
        means, exact = _divided(sums, squares), np.zeros(len(schur), bool)
        _subtract_squares(schur, _divided(sums, np.sqrt(squares)))
        if rest.intercept and split.values[0] is None and (split.places[:, 0] >= 0).all():
            # What is left of the constant is the rows with no level, so nothing need cancel.
            schur[0] = schur[:, 0] = outside + (own_ridge[:, :1] * mixing[:, 0]).ravel() @ means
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
            ridged = mixing * np.sqrt(own_ridge)[:, :, None]
            means = _corrected(split, weights, ridged, squares, means)
            within = ranked_qr(_root(split, weights, ridged, ridge[split.others], means), lengths)
            means = means.reshape(squares.size, len(schur))
        kept = np.sort(np.append(split.places[np.isfinite(squares)], split.others[within.kept]))
        # A Gram matrix loses digits as the square of what its root does.
        lost = (before[within.kept] / np.einsum("ij,ij->j", within.R, within.R)).max(initial=1)
        condition = within.condition * float(lost if within.from_gram else np.sqrt(lost))
        from_gram = within.from_gram and is_safe(shrunk**2, loose)
        condition = max(condition, shrunk**2 if from_gram else shrunk)
        size, rests = len(ridge), (given, mixing, squares, means, within)
        return cls(within.R, size, kept, condition, from_gram, within.combinations, *rests)

    @property
    def order(self) -> Indices:
        return np.append(self.split.own, self.split.others)

    def solve(self, g: Floats) -> Floats:
        d, places, others = np.empty(self.size + 1), self.split.places, self.split.others
        own = np.einsum("lij,li->lj", self.mixing, with_zero(g)[places])
        d[others] = self.within.solve(g[others] - own.ravel() @ self.means)
        own = own / self.squares - (self.means @ d[others]).reshape(own.shape)
        d[places] = np.einsum("lij,lj->li", self.mixing, own)
        return d[:-1]

    def _lifted(self, changes: Floats) -> Floats:
        """Changes of the other coefficients, with those of the levels that make up for them."""
        whole, width = np.empty((self.size + 1, changes.shape[1])), changes.shape[1]
        whole[self.split.others] = changes

        def fill(columns: slice) -> None:
            # A root is a triangle, so its first columns need few of the means.
            used = np.flatnonzero(changes[:, columns].any(axis=1)).max(initial=-1) + 1
            means = self.means if used == len(changes) else self.means[:, :used]
            own = (means @ -changes[:used, columns]).reshape(*self.squares.shape, -1)
            whole[self.split.places, columns] = times(self.mixing, own) if len(own[0]) > 1 else own

        if width:
            map_threads(fill, split_range(width, -(-width // _COLUMNS_AT_ONCE)))
        return whole[:-1]

    def split_inverse_root(self) -> tuple[Floats, LevelRoots]:
        root = self.within.inverse_root()
        if len(root) < len(self.split.others):
            root, known = np.zeros((len(self.split.others), len(root))), root
            root[self.within.kept] = known
        require_room(2 * self.size, len(root), "The coefficients' errors")
        blocks = self.mixing / np.sqrt(self.squares)[:, None]
        shared, own = self._lifted(root), LevelRoots(self.size, self.split.places, blocks)
        return (shared[self.kept], own.rows(self.kept)) if len(self.redundant) else (shared, own)

    def inverse_root(self) -> Floats:
        shared, own = self.split_inverse_root()
        return own.whole(shared)

    def null_space(self) -> Floats:
        require_room(self.size, 4 * len(self.redundant), "Telling which columns are redundant")
        return np.asarray(self.relations().T.toarray())

    def relations(self) -> Any:
        changes, places = self.within.null_space(), self.split.places
        require_room(self.size, 4 * changes.shape[1], "Telling which columns are redundant")
        lifted = self._lifted(changes)
        # A level's part in a relation is no more than the rounding of its terms, or it is real.
        terms = (abs(self.means) @ np.abs(changes)).reshape(*places.shape, changes.shape[1])
        sizes = np.sqrt(self.squares)[:, :, None]
        terms = (terms * np.where(sizes < np.inf, sizes, 0)).max(axis=1, keepdims=True) / sizes
        rounding = 1e3 * DATA_ROUNDING * times(np.abs(self.mixing), terms)[places >= 0]
        lifted[places[places >= 0]] *= np.abs(lifted[places[places >= 0]]) > rounding
        levels, slots = np.nonzero(np.isinf(self.squares) & (places >= 0))
        rows, parts = np.nonzero(entries := self.mixing[levels, :, slots])
        at = rows, places[levels[rows], parts]
        own = sparse.csr_array((entries[rows, parts], at), (len(levels), self.size))
        columns = np.append(self.split.others[self.within.redundant], places[levels, slots])
        return sparse.vstack([sparse.csr_array(lifted.T), own], "csr")[np.argsort(columns)]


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

    map_threads(subtract, split_range(len(gram), -(-len(gram) // _COLUMNS_AT_ONCE)))


def _corrected(
    split: Split, weights: Floats | None, ridged: Floats, squares: Floats, means: Any
) -> Floats:
    """A second pass takes out the means' rounding, which would hide a redundant column."""
    require_room(4 * means.shape[0], means.shape[1], "Telling which columns are redundant")
    means = means.toarray() if sparse.issparse(means) else means
    means = means.reshape(*squares.shape, len(split.others))
    padded = np.pad(means, ((0, 1), (0, 0), (0, 0)))
    left, weighted = np.zeros(padded.shape), [each.scaled(weights) for each in split.layers]
    for rows in split.rest.matrix.row_blocks(least=len(padded)):
        within = split.within(padded, rows)
        for j, each in enumerate(weighted):
            left[:, j] += sums_by(
                split.codes[rows], within, len(left), None if each is None else each[rows]
            )
    pulled = times(ridged.swapaxes(1, 2), times(ridged, means))
    return np.asarray(means + (left[:-1] - pulled) / squares[:, :, None])


def _root(
    split: Split, weights: Floats | None, ridged: Floats, ridge: Floats, means: Floats
) -> Floats:
    """B with BᵀB the Gram matrix within the levels, made without squaring the condition number."""
    blocks = split.rest.matrix.row_blocks(least=2 * len(ridge))
    within = partial(split.within, np.pad(means, ((0, 1), (0, 0), (0, 0))))
    ridges = times(ridged, means)[ridged.any(axis=2)], np.diag(np.sqrt(ridge))[ridge > 0]
    return np.vstack([qr_of_blocks(within, blocks, weights, len(ridge)), *ridges])
