"""Factor a Hessian by first eliminating its widest factor, whose own block is diagonal.

With E that factor's columns and Z the rest, D = EᵀWE and M = D⁻¹EᵀWZ holds each level's means. What
is left to factor is the Gram matrix of Z - EM: the other columns within the levels. Where a level
has slopes too, its columns are first made orthogonal, so that D stays diagonal.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import EPS, Floats, Indices
from fitproof.display.language import say
from fitproof.operators.coded import require_room, with_zero
from fitproof.operators.levels import LevelRoots, times
from fitproof.operators.split import Split
from fitproof.operators.triangular import (
    DATA_ROUNDING,
    CholeskyFactor,
    is_safe,
    ranked_qr,
)
from fitproof.operators.within import Within
from fitproof.threads import map_threads
from fitproof.threads import split as split_range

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
    def of(cls, split: Split, weights: Floats | None, ridge: Floats, loose: bool) -> "Elimination":
        left = Within(split, weights, with_zero(ridge)[split.places], ridge[split.others])
        means, squares, shrunk = left.means, left.squares, left.shrunk
        if (within := left.cholesky(loose)) is None:
            means, root = left.by_qr()
            means, within = (
                means.reshape(squares.size, len(left.gram)),
                ranked_qr(root, left.lengths),
            )
        kept = np.sort(np.append(split.places[np.isfinite(squares)], split.others[within.kept]))
        # A Gram matrix loses digits as the square of what its root does.
        lost = (left.before[within.kept] / np.einsum("ij,ij->j", within.R, within.R)).max(initial=1)
        condition = within.condition * float(lost if within.from_gram else np.sqrt(lost))
        if from_gram := within.from_gram and is_safe(shrunk**2, loose):
            condition = max(condition, shrunk**2)
        else:
            condition = (condition**0.5 if within.from_gram else condition) * shrunk
        size, rests = len(ridge), (split, left.mixing, squares, means, within)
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
        require_room(2 * self.size, len(root), say("The coefficients' errors", "系数的标准误"))
        blocks = self.mixing / np.sqrt(self.squares)[:, None]
        shared, own = self._lifted(root), LevelRoots(self.size, self.split.places, blocks)
        return (shared[self.kept], own.rows(self.kept)) if len(self.redundant) else (shared, own)

    def inverse_root(self) -> Floats:
        shared, own = self.split_inverse_root()
        return own.whole(shared)

    def null_space(self) -> Floats:
        require_room(
            self.size,
            4 * len(self.redundant),
            say("Telling which columns are redundant", "判断哪些列冗余"),
        )
        return np.asarray(self.relations().T.toarray())

    def relations(self) -> Any:
        changes, places = self.within.null_space(), self.split.places
        require_room(
            self.size,
            4 * changes.shape[1],
            say("Telling which columns are redundant", "判断哪些列冗余"),
        )
        lifted = self._lifted(changes)
        # A level's part in a relation is no more than the rounding of its terms, or it is real.
        terms = (abs(self.means) @ np.abs(changes)).reshape(*places.shape, changes.shape[1])
        sizes = np.sqrt(self.squares)[:, :, None]
        terms = (terms * np.where(sizes < np.inf, sizes, 0)).max(axis=1, keepdims=True)
        terms = (terms + EPS * terms.max(axis=0, initial=0)) / sizes
        rounding = 1e3 * DATA_ROUNDING * times(np.abs(self.mixing), terms)[places >= 0]
        lifted[places[places >= 0]] *= np.abs(lifted[places[places >= 0]]) > rounding
        levels, slots = np.nonzero(np.isinf(self.squares) & (places >= 0))
        rows, parts = np.nonzero(entries := self.mixing[levels, :, slots])
        at = rows, places[levels[rows], parts]
        own = sparse.csr_array((entries[rows, parts], at), (len(levels), self.size))
        columns = np.append(self.split.others[self.within.redundant], places[levels, slots])
        return sparse.vstack([sparse.csr_array(lifted.T), own], "csr")[np.argsort(columns)]
