"""Quadratic models of a loss on a growing list of groups, held as a Gram matrix or as columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices, aligned_zeros
from fitproof.operators.curvature import Curvature
from fitproof.operators.design import Design
from fitproof.operators.hessian import Hessian
from fitproof.operators.matrix import BLOCK_ENTRIES
from fitproof.solvers.descent.groups.blocks import Blocks
from fitproof.threads import map_threads, split

# A sweep takes the blocks and the gradient. It adds to a response that is linear in the change.
Sweep = Callable[..., float]
# About a tenth of a second of work on the entries.
_ENTRIES_AT_A_TIME = 3e8


class Model(ABC):
    """H = ZᵀDZ on the design's columns `slots`, each divided by its unit.

    Attributes
    ----------
    means
        Where the intercept follows each move, it changes by -means·change.
    """

    design: Design
    # What a model with new curvature costs, in steps of the solver.
    refresh_cost = 1.0

    def __init__(self, curvature: Curvature) -> None:
        self.curvature, self.blocks = curvature, Blocks()
        self.slots: Indices = np.empty(0, np.intp)
        self.units, self.means = np.empty(0), np.empty(0)

    def cover(self, design: Design, slots: Indices, units: Floats, sizes: Indices) -> None:
        """Take in the blocks that have been added to the list since the last call."""
        known = len(self.slots)
        self.design, self.slots, self.units = design, slots, units
        if len(slots) > known:
            self.blocks.extend(sizes[len(self.blocks) :], self._add(known), self._hessians)

    @abstractmethod
    def _add(self, known: int) -> Floats:
        """Store the columns after the known ones, and give their part of H's diagonal."""

    @abstractmethod
    def _hessians(self, entries: Indices) -> Floats:
        """H's block for each row of entries."""

    @property
    @abstractmethod
    def patience(self) -> int:
        """How many sweeps to try before a Newton step."""

    @abstractmethod
    def sweeper(self) -> tuple[Sweep, Floats]:
        """The sweep, and its response to no change."""

    @abstractmethod
    def curve(self, change: Floats, response: Floats) -> float:
        """changeᵀ·H·change."""

    @abstractmethod
    def times(self, change: Floats) -> Floats:
        """H·change in full precision and in the design's own units."""


class GramModel(Model):
    """For few columns, many rows, or a loss whose rows interact."""

    H: Floats = np.empty((0, 0))

    def _add(self, known: int) -> Floats:
        slots, units = self.slots, self.units
        design, ranks = self.design.columns(np.sort(slots)), np.argsort(np.argsort(slots))
        if design.matrix.is_sparse or 2 * known < len(slots):
            rows = self.curvature.gram(design)[ranks[known:]]
        else:
            added = self.design.columns(slots[known:]).dense().T
            rows = design.adjoint(self.curvature.times(added))
        rows = rows[:, ranks] / units / units[known:, None]
        self.H = np.ascontiguousarray(np.block([[self.H, rows[:, :known].T], [rows]]))
        self.refresh_cost = len(slots) / 60
        return self.H.diagonal()[known:]

    def _hessians(self, entries: Indices) -> Floats:
        return self.H[entries[:, :, None], entries[:, None]]

    @property
    def patience(self) -> int:
        return int(min(5 + len(self.H) / 16, 1 + _ENTRIES_AT_A_TIME / self.H.size))

    def sweeper(self) -> tuple[Sweep, Floats]:
        from fitproof.kernels.block_descent import sweep_gram

        response = np.zeros(len(self.H))
        return partial(_call, sweep_gram, (self.H,)), response

    def curve(self, change: Floats, response: Floats) -> float:
        return float(change @ response)

    def times(self, change: Floats) -> Floats:
        return np.asarray(self.units * (self.H @ (self.units * change)))


class ColumnModel(Model):
    """The weighted columns in single precision, which halves the memory that a sweep reads.

    That rounds only the step: the gradient that it starts from comes from the data.
    """

    def __init__(self, curvature: Curvature) -> None:
        super().__init__(curvature)
        self._dense: Any = None
        self._sparse: Any = None

    def _add(self, known: int) -> Floats:
        n, size = self.design.shape[0], len(self.slots)
        roots = np.sqrt(self.curvature.diagonal(n))
        store = self._add_sparse if self.design.matrix.is_sparse else self._add_dense
        # Projecting this direction out of the columns lets the intercept follow each move.
        constant = roots / (np.linalg.norm(roots) or 1.0) * self.design.intercept
        means, squares = store(slice(known, size), roots, constant)
        self.means = np.append(self.means, means)
        return np.maximum(squares - means**2, 1e-6 * squares)

    def _add_sparse(self, new: slice, roots: Floats, constant: Floats) -> tuple[Floats, Floats]:
        block = self.design.columns(self.slots[new]).compressed().T
        block = sparse.diags_array(1 / self.units[new]) @ block @ sparse.diags_array(roots)
        block = sparse.csr_array(block, dtype=np.float32)
        self._sparse = sparse.vstack([self._sparse, block], "csr") if new.start else block
        return block @ constant, block.astype(float).power(2).sum(axis=1)

    def _add_dense(self, new: slice, roots: Floats, constant: Floats) -> tuple[Floats, Floats]:
        n = self.design.shape[0]
        if self._dense is None or new.stop > len(self._dense):
            # Zeros fill each column out to whole cache lines.
            larger = aligned_zeros((new.stop + new.stop // 3, n + -n % 16), np.float32)
            larger[: new.start] = self._dense[: new.start] if new.start else 0
            self._dense = larger

        def fill(part: slice) -> Floats:
            block = self.design.columns(self.slots[new][part]).dense().T
            self._dense[new][part, :n] = block = block * roots / self.units[new][part, None]
            return np.array([block @ constant, np.einsum("ij,ij->i", block, block)])

        count = new.stop - new.start
        means, squares = np.hstack(map_threads(fill, split(count, count * n // BLOCK_ENTRIES)))
        return means, squares

    def _hessians(self, entries: Indices) -> Floats:
        count, size = entries.shape
        if self._dense is not None:
            parts = split(count, entries.size * self._dense.shape[1] // BLOCK_ENTRIES)
            grams = np.concatenate(map_threads(lambda at: self._grams(entries[at]), parts))
        else:
            grams = self._sparse_grams(entries)
        means = self.means[entries]
        hessians = grams - means[:, :, None] * means[:, None]
        # Rounding must not leave the model flatter than the sweeps find it.
        return np.asarray(hessians + 1e-6 * grams * np.eye(size))

    def _grams(self, entries: Indices) -> Floats:
        columns = self._dense[entries].astype(float)
        return np.asarray(columns @ columns.transpose(0, 2, 1))

    def _sparse_grams(self, entries: Indices) -> Floats:
        """One product gives them all, once no two blocks share a row of the data."""
        size, stack = entries.shape[1], self._sparse[entries.ravel()].tocoo()
        keys = stack.row.astype(np.int64) // size * stack.shape[1] + stack.col
        places = np.unique(keys, return_inverse=True)[1]
        shape = entries.size, len(keys) + 1
        apart = sparse.csr_array((stack.data.astype(float), (stack.row, places)), shape)
        product, grams = (apart @ apart.T).tocoo(), np.zeros((entries.size, size))
        grams[product.row, product.col % size] = product.data
        return grams.reshape(-1, size, size)

    @property
    def patience(self) -> int:
        stored = (
            self._sparse.nnz * 8 if self._dense is None else self._dense[: len(self.slots)].size
        )
        return int(min(200, 2 + 4 * _ENTRIES_AT_A_TIME / max(stored, 1)))

    def sweeper(self) -> tuple[Sweep, Floats]:
        from fitproof.kernels.block_descent import sweep_columns

        n, csr = self.design.shape[0], self._sparse
        if csr is None:
            n = self._dense.shape[1]
            columns = self._dense.ravel(), np.empty(0, np.int32), np.arange(len(self.slots) + 1) * n
        else:
            columns = csr.data, np.asarray(csr.indices, np.int32), csr.indptr.astype(np.int64)
        data = *columns, self.means, aligned_zeros((2, n), np.float32)
        return partial(_call, sweep_columns, data), np.zeros(n + 1)

    def curve(self, change: Floats, response: Floats) -> float:
        return float(response[:-1] @ response[:-1] - response[-1] ** 2)

    def times(self, change: Floats) -> Floats:
        whole = np.zeros(self.design.shape[1])
        whole[self.slots] = change
        return Hessian(self.design, self.curvature).times(whole)[self.slots]


def _call(kernel: Sweep, data: tuple[Any, ...], *arguments: Any) -> float:
    return kernel(*arguments[:-1], *data, arguments[-1])
