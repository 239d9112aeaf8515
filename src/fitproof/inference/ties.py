"""How a sandwich ties the levels of a factor to each other."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices
from fitproof.lazy import lazy
from fitproof.operators.coded import sums_by
from fitproof.operators.levels import LevelRoots, lower_root

# Up to so many levels, a saved model keeps their covariance even if that takes their square.
_MOST_COMPACTED = 2000
# Past them it keeps so many entries a parameter, so that its size does not follow the rows.
_MOST_ENTRIES = 20


class Cells(NamedTuple):
    """A row of `sums` for each pair of a unit and a level that some row has."""

    units: Indices
    levels: Indices
    sums: Floats

    @classmethod
    def of_squares(cls, squares: Floats) -> "Cells":
        """A few units for each level, whose sums have these squares and products."""
        count, depth = squares.shape[:2]
        sums = lower_root(squares).swapaxes(1, 2).reshape(-1, depth)
        return cls(np.arange(count * depth), np.arange(count).repeat(depth), sums)

    def squares(self, count: int) -> Floats:
        """For each level, the sum of its cells' squares and products."""
        each = [sums_by(self.levels, self.sums, count, column) for column in self.sums.T]
        return np.stack(each, axis=1)

    def matrices(self, units: int, levels: int) -> list[Any]:
        """Each column of the sums, as a sparse matrix of units by levels."""
        at = self.units, self.levels
        return [sparse.coo_array((column, at), (units, levels)) for column in self.sums.T]

    def cross(self, of_units: Floats, count: int) -> Floats:
        """For each level, the sum over its cells of sums × the unit's row."""
        return np.stack([each.T @ of_units for each in self.matrices(len(of_units), count)], axis=1)


@dataclass(frozen=True, eq=False)
class Ties:
    """The covariance EEᵀ - less·lessᵀ, for a sparse E with a column for each unit.

    `less` is NaN in a saved model that has left this out.
    """

    rows: Indices
    columns: Indices
    values: Floats
    less: Floats

    @classmethod
    def of(cls, own: LevelRoots, cells: Cells, less: Floats) -> "Ties":
        """From scores along a bread's `own` columns. `less` is given by level."""
        values = np.einsum("cij,cj->ci", own.blocks[cells.levels], cells.sums).ravel()
        rows, columns = own.places[cells.levels].ravel(), cells.units.repeat(own.depth)
        if not (is_real := rows >= 0).all():
            rows, columns, values = rows[is_real], columns[is_real], values[is_real]
        return cls(rows, columns, values, own.times(less))

    @lazy
    def matrix(self) -> Any:
        shape = len(self.less), self.columns.max(initial=0) + 1
        return sparse.csr_array((self.values, (self.rows, self.columns)), shape)

    def scaled(self, factor: float) -> "Ties":
        return replace(self, values=self.values * factor, less=self.less * factor)

    def covariance(self) -> Floats:
        return np.asarray(_squared(self.matrix) - self.less @ self.less.T)

    def compacted(self) -> "Ties":
        """For saving: in a size that does not grow with the rows."""
        used = np.unique(self.rows)
        if len(used) > _MOST_COMPACTED and len(self.rows) > _MOST_ENTRIES * len(self.less):
            return Ties(used[:0], used[:0], np.empty(0), np.full((len(self.less), 1), np.nan))
        if len(self.rows) <= len(used) ** 2:
            return replace(self, columns=np.unique(self.columns, return_inverse=True)[1])
        squares = _squared(self.matrix[used])
        scale = np.sqrt(np.where(squares.diagonal() > 0, squares.diagonal(), 1))[:, None]
        values, vectors = np.linalg.eigh(squares / scale / scale.T)
        root = scale * vectors * np.sqrt(np.maximum(values, 0))
        rows, columns = used.repeat(len(used)), np.tile(np.arange(len(used)), len(used))
        return Ties(rows, columns, root.ravel(), self.less)


def _squared(E: Any) -> Floats:
    """BLAS is far quicker at an entry than a sparse product is."""
    if E.shape[0] * E.shape[1] <= 10 * E.nnz:
        return np.asarray((dense := E.toarray()) @ dense.T)
    return np.asarray((E @ E.T).toarray())
