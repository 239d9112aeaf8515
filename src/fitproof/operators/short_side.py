"""The Gram matrix of the shorter side of dense data, and its factors, in half a square."""

from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Floats, some
from fitproof.lazy import lazy
from fitproof.operators.chosen_rows import ChosenRows
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.matrix import BLOCK_ENTRIES
from fitproof.operators.packed import ABSORBED, Packed
from fitproof.threads import map_threads, own_threads, split, sum_threads

# Below this side, squares are quick to work on whole, and their memory is of no concern.
LARGE_SIDE = 500
# Rows or columns that are read at a time. The fewest lose little of BLAS's speed.
_SHALLOW, _DEEP = 128, 512
# Half of so many, 8 MB, are of no concern.
_ANY_ENTRIES = 1 << 21


@dataclass(frozen=True, eq=False)
class ShortSide:
    """For B = √weights·X·scale, G is BᵀB if it `is_tall`, and otherwise BBᵀ.

    Beside an intercept, tall X is taken less its means. Wide X is as the design has centred it.
    """

    design: Design
    weights: Floats
    scale: Floats | None = None

    @property
    def is_tall(self) -> bool:
        return self.design.shape[0] > self.design.shape[1]

    @property
    def size(self) -> int:
        return self.design.matrix.shape[self.is_tall]

    @lazy
    def roots(self) -> Floats:
        return np.sqrt(self.weights)

    @lazy
    def _is_weighted(self) -> bool:
        return some(self.weights != 1)

    @lazy
    def means(self) -> Floats:
        if not self.design.intercept:
            return np.zeros(self.design.shape[1])
        return self.design.matrix.adjoint(self.weights / self.weights.sum())

    @lazy
    def runs(self) -> list[slice]:
        """Blocks of the longer side, a few of which fit beside half a square in X's room."""
        long = self.design.matrix.shape[not self.is_tall]
        depth = max(_SHALLOW, min(long // 24, _DEEP), 2 * BLOCK_ENTRIES // self.size)
        return split(long, 2 * -(-long // (2 * depth)) if long > depth else 1)

    def centred(self, rows: slice) -> Floats:
        """A copy of these rows of X - means."""
        return np.subtract(self.design.matrix.rows(rows).dense(), self.means, order="C")

    def _block(self, at: slice) -> Floats:
        """Part of a matrix whose columns have the Gram matrix G. It may be a view of X."""
        matrix = self.design.matrix
        assert isinstance(matrix, DenseMatrix | ChosenRows)
        if self.is_tall:
            block = self.centred(at)
            if self._is_weighted:
                block *= self.roots[at, None]
            return block if self.scale is None else np.multiply(block, self.scale, out=block)
        block = matrix.band(at) if isinstance(matrix, ChosenRows) else matrix.block(slice(None), at)
        if self._is_weighted:
            block = block * self.roots[:, None]
        return (block if self.scale is None else block * self.scale[at]).T

    def gram(self) -> Packed:
        def of_block(at: slice) -> Floats:
            return (block := self._block(at)).T @ block

        def of_runs(share: slice) -> Packed:
            G = Packed(self.size)
            for at in self.runs[share]:
                G.add(block := self._block(at), block)
                del block
            return G

        if self.size < LARGE_SIDE:
            return Packed.of(sum_threads(of_block, self.runs))
        # Where there is no room for a triangle on each thread, they share the panels of one.
        room = max(self.design.matrix.stored // 2, _ANY_ENTRIES) // self.size**2
        with own_threads() as count:
            G, *others = map_threads(of_runs, split(len(self.runs), count if count <= room else 1))
        for other in others:
            G.flat += other.flat
        return G

    def root(self, alpha: float, extra: Floats | None = None) -> Packed:
        """R with RᵀR = G + αI, by QR, which squares nothing. G takes in any `extra` rows too."""
        R = Packed(self.size)
        R.shift(np.sqrt(alpha))
        for at in split(long := self.runs[-1].stop, min(len(self.runs), -(-long // ABSORBED))):
            R.absorb(np.array(self._block(at), order="C"))
        if extra is not None:
            R.absorb(extra.copy())
        return R
