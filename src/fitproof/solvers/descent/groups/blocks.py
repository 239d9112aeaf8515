"""The blocks that block descent sweeps: where they are, and their parts of the Hessian."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fitproof.arrays import Floats, Indices

# A larger block is not decomposed. Descent only finds its zeros, and Newton's method does the rest.
_LARGEST = 256
# Columns of very different lengths lose their small eigenvalues to rounding.
_WIDEST_RANGE = 1e8
# The least curvature, as a share of a block's largest: redundant columns must not divide by zero.
_FLATTEST = 1e-12


class BlockList:
    """The coefficients of a model, block by block.

    Attributes
    ----------
    slots, sizes
        Their columns in the design, and the number in each block.
    scales
        A multiple of each group's scale, in which its longest column has length one.
    """

    def __init__(self) -> None:
        self.slots: Indices = np.empty(0, np.intp)
        self.sizes: Indices = np.empty(0, np.intp)
        self.scales = np.empty(0)

    def extend(self, slots: Indices, sizes: Indices, scales: Floats) -> None:
        """Add blocks. The slots are everybody's, since the design may have changed."""
        self.slots, self.sizes = slots, np.append(self.sizes, sizes)
        self.scales = np.append(self.scales, scales)


class BlockHessians:
    """`edges`, `squares` and `bends`, as `kernels.block_descent` describes them."""

    def __init__(self) -> None:
        self.edges: Any = np.zeros((2, 1), np.int64)
        self.squares, self.bends, self.diagonal = np.empty(0), np.empty((2, 0)), np.empty(0)

    def __len__(self) -> int:
        return int(self.edges.shape[1] - 1)

    def extend(
        self, sizes: Indices, diagonal: Floats, hessians_of: Callable[[Indices], Floats]
    ) -> None:
        """Add blocks. `hessians_of` takes a row of entries for each of several blocks."""
        areas = np.where(sizes <= _LARGEST, 2 * sizes**2, 0)
        known, edges = len(self), self.edges[:, -1:] + np.cumsum([sizes, areas], axis=1)
        diagonal = np.maximum(diagonal, _FLATTEST * (diagonal == 0))
        self.edges, self.diagonal = (
            np.hstack([self.edges, edges]),
            np.append(self.diagonal, diagonal),
        )
        self.squares = np.append(self.squares, np.empty(areas.sum()))
        self.bends = np.hstack([self.bends, [0 * diagonal, diagonal * np.repeat(sizes, sizes)]])
        for size in np.unique(sizes[areas > 0]):
            firsts, places = self.edges[:, known + np.flatnonzero(sizes == size), None]
            entries = firsts + np.arange(size)
            hessians = hessians_of(entries)
            own = self.diagonal[entries]
            values, vectors = np.linalg.eigh(hessians)
            is_even = own.max(axis=1) <= _WIDEST_RANGE * own.min(axis=1)
            values = np.maximum(values, _FLATTEST * own.max(axis=1, keepdims=True))
            self.bends[:, entries] = values * is_even[:, None], _above(hessians, own)
            both = np.stack([hessians, vectors.transpose(0, 2, 1)], axis=1)
            self.squares[places + np.arange(2 * size**2)] = both.reshape(len(both), -1)


def _above(hessians: Floats, diagonals: Floats) -> Floats:
    """A diagonal above each Hessian, by Gershgorin's theorem on its correlations."""
    roots = np.sqrt(diagonals)
    return np.asarray(
        np.maximum(roots * (np.abs(hessians) / roots[:, None]).sum(axis=2), diagonals)
    )
