"""An upper triangle in little over half a square: a symmetric matrix, or a factor R of one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from fitproof.arrays import Floats
from fitproof.operators.in_place import add_product, divide, factor_corner
from fitproof.threads import checkpoint, map_threads, split

# Enough rows for BLAS to run near its full speed.
PANEL = 64
# So many rows share the fixed costs of a QR's update.
ABSORBED = 4 * PANEL
# Work on fewer columns is over before a thread has woken.
_SHARED = 600


class Panel(NamedTuple):
    """The rows from `start` to `stop`, in the columns from `start` on."""

    start: int
    stop: int
    rows: Floats

    @property
    def corner(self) -> Floats:
        return self.rows[:, : len(self.rows)]

    @property
    def rest(self) -> Floats:
        return self.rows[:, len(self.rows) :]


class Packed:
    """Entry (i, j) is at `flat[origins[i] + j]`. What lies below the diagonal means nothing."""

    def __init__(self, size: int) -> None:
        starts = np.arange(size) // PANEL * PANEL
        ends = np.cumsum(size - starts)
        self.size, self.origins, self.flat = size, ends - size, np.zeros(ends[-1])
        self.panels: list[Panel] = []
        for start in range(0, size, PANEL):
            stop = min(start + PANEL, size)
            rows = self.flat[self.origins[start] + start : ends[stop - 1]]
            self.panels.append(Panel(start, stop, rows.reshape(stop - start, -1)))

    @classmethod
    def of(cls, square: Floats) -> "Packed":
        packed = cls(len(square))
        for start, stop, rows in packed.panels:
            rows[:] = square[start:stop, start:]
        return packed

    def square(self) -> Floats:
        square = np.zeros((self.size, self.size))
        for start, stop, rows in self.panels:
            square[start:stop, start:] = rows
        return square

    def diagonal(self) -> Floats:
        return self.flat.take(self.origins + np.arange(self.size))

    def shift(self, alpha: float) -> None:
        self.flat[self.origins + np.arange(self.size)] += alpha

    def add(self, left: Floats, right: Floats, times: float = 1.0) -> None:
        """Add times·leftᵀright, which is symmetric, to as many of the last panels as it covers."""
        first = self.size - right.shape[1]

        def to_panel(panel: Panel) -> None:
            start, stop = panel.start - first, panel.stop - first
            add_product(panel.rows, left[:, start:stop].T, right[:, start:], times)

        _on_each(to_panel, [each for each in self.panels if each.start >= first], right.shape[1])

    def factor(self) -> bool:
        """Become R, by Cholesky's method. Gives whether every pivot was positive."""
        for panel in self.panels:
            if factor_corner(panel.rows, count := len(panel.rows)) < count:
                return False
            if panel.stop < self.size:
                divide(panel.rest, panel.corner, is_turned=True, on_left=True)
                self.add(panel.rest, panel.rest, -1.0)
        return True

    def unfactor(self) -> None:
        """As R, become RᵀR."""
        for panel in reversed(self.panels):
            self.add(panel.rest, panel.rest)
            panel.corner[:] = np.triu(panel.corner)
            panel.rows[:] = panel.corner.T @ panel.rows

    def absorb(self, block: Floats) -> None:
        """As R, become that of the QR of R above these rows, which are overwritten.

        They may lack the columns of the first panels, where they are zero.
        """
        first = self.size - block.shape[1]
        for panel in self.panels[first // PANEL :]:
            count, own = len(panel.rows), block[:, panel.start - first :]
            stacked = np.concatenate([np.triu(panel.corner).T, own[:, :count].T], axis=1).T
            stacked, T, _ = lapack.dgeqrt(count, stacked, overwrite_a=1)
            panel.corner[:] = stacked[:count]
            _reflect(panel.rest, own[:, count:], stacked[count:], np.triu(T))

    def absorb_shift(self, alpha: float) -> None:
        """As R, become the factor of RᵀR + αI."""
        for start in range(0, self.size, ABSORBED):
            block = np.eye(min(ABSORBED, self.size - start), self.size - start)
            self.absorb(np.multiply(block, np.sqrt(alpha), out=block))

    def halve(self, vectors: Floats, first: int = 0) -> Floats:
        """As R, overwrite each row v with R⁻ᵀv. They are zero before the entry `first`."""
        for panel in self.panels[first // PANEL :]:
            divide(own := vectors[:, panel.start : panel.stop], panel.corner)
            add_product(vectors[:, panel.stop :], own, panel.rest, -1.0)
        return vectors

    def solve(self, vectors: Floats) -> Floats:
        """As R, give (RᵀR)⁻¹v for each row v."""
        vectors = self.halve(np.array(vectors, order="C"))
        for panel in reversed(self.panels):
            own = vectors[:, panel.start : panel.stop]
            add_product(own, vectors[:, panel.stop :], panel.rest.T, -1.0)
            divide(own, panel.corner, is_turned=True)
        return vectors


def _reflect(top: Floats, bottom: Floats, V: Floats, T: Floats) -> None:
    """Multiply [top; bottom] by I - YTᵀYᵀ, for Y = [I; V]."""

    def of_columns(at: slice) -> None:
        along = top[:, at].copy()
        add_product(along, V.T, bottom[:, at])
        top[:, at] -= (along := T.T @ along)
        add_product(bottom[:, at], V, along, -1.0)

    _on_each(of_columns, split(width := top.shape[1], 1 + (width >= _SHARED)), width)


def _on_each(work: Callable[[Any], None], items: list[Any], width: int) -> None:
    checkpoint()
    if width >= _SHARED:
        map_threads(work, items)
    else:
        for item in items:
            work(item)
