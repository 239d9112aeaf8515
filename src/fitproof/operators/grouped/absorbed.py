"""Solve with the Gram matrix of some factors' levels alone, which is singular.

The largest factor is eliminated exactly. What is left is factored if it is small or a narrow band,
and otherwise solved by conjugate gradients. Neither slows down on a barely connected graph, as
alternating projections do.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from fitproof.arrays import Floats, Indices, norm
from fitproof.lazy import lazy
from fitproof.operators.grouped.design import BlockDesign, Products
from fitproof.operators.grouped.stages import Stage, dense_rest, substituted
from fitproof.operators.hessian import conjugate_steps
from fitproof.operators.matrix import Product
from fitproof.operators.sparse_factors import bandwidth, symmetric_lu
from fitproof.threads import map_threads

# A dense factor of this side takes about as long as a sparse one of a thin graph.
_MOST_DENSE = 800
# Of a level's own weight, a smaller share that the other levels leave unexplained is rounding.
_REDUNDANT = 1e-11
# So many multiplications in a band take a second, by which time steps on most graphs have ended.
_MOST_IN_BAND = 3e9
# Steps that end by this count cost less than the search for a band.
_FEW_STEPS, _MOST_STEPS = 50, 50_000
# A level that meets more others than this, and ten times the usual number, would spoil a band.
_HUB = 50
_ACCURACY = 1e-13


@dataclass(frozen=True, eq=False)
class LevelSolver:
    """For factors none of which is nested in another, and no ordinary columns."""

    design: BlockDesign
    products: Products

    @lazy
    def _stages(self) -> list[Stage]:
        own = self.products
        return [
            Stage.of(squares, links, own.edge[: len(squares)], None, links)
            for squares, links in zip(own.squares, own.links, strict=True)
        ]

    @lazy
    def _left(self) -> Products:
        own = self.products
        return Products(
            [], [], own.wide, own.edge[self.design.ends[self.design.stages] :], own.corner
        )

    @lazy
    def _weights(self) -> Floats:
        """Each later level's, before any elimination."""
        wide = self._left.wide
        return np.append([] if wide is None else wide.diagonal(), self._left.corner.diagonal())

    @property
    def lengths(self) -> Floats:
        """Of every level's column."""
        own = (each.ravel() for each in self.products.squares)
        return np.asarray(np.sqrt(np.concatenate([*own, self._weights])))

    @property
    def is_dense(self) -> bool:
        return self.design.dense_size <= _MOST_DENSE or self.products.wide is None

    @lazy
    def _pivoted(self) -> tuple[Floats, Indices]:
        """The factor of the levels that are kept, each scaled to a weight of one, and those."""
        lengths = np.sqrt(self._weights)
        gram = dense_rest(self._stages, self._left) / lengths / lengths[:, None]
        if not gram.diagonal().max(initial=0) > _REDUNDANT:
            return gram[:0, :0], np.arange(0)
        triangle, order, rank, _ = lapack.dpstrf(gram, tol=_REDUNDANT)
        return np.asfortranarray(triangle[:rank, :rank]), order[:rank] - 1

    @property
    def rank(self) -> int | None:
        """None where the solver has no factor to tell it."""
        first = self.design.ends[self.design.stages]
        return first + len(self._pivoted[1]) if self.is_dense else None

    def solve(self, g: Floats, size: float = 0.0) -> Floats:
        """One of the solutions, for a vector or for columns.

        Where g = Zᵀu, and u has the length `size` under the weights' inverse, g's own rounding is
        left unsolved.
        """
        rest = partial(self._rest, size)
        return substituted(self._stages, g.reshape(len(g), -1), rest).reshape(g.shape)

    def _rest(self, size: float, own: Floats, taken: Floats) -> tuple[Floats, Floats]:
        found, lengths = np.zeros(own.shape), np.sqrt(self._weights)[:, None]
        if not self.is_dense:
            sizes = np.maximum(np.linalg.norm(np.hypot(own, taken) / lengths, axis=0), size)
            found = self._iterated(np.ascontiguousarray((own - taken).T), _ACCURACY * sizes).T
        elif len(kept := self._pivoted[1]):
            side = ((own - taken) / lengths)[kept]
            found[kept] = lapack.dpotrs(self._pivoted[0], side)[0] / lengths[kept]
        return found, found

    @lazy
    def _schur(self) -> Any:
        """Within the first factor. None where that would have far more entries than the rows."""
        (stage,), left = self._stages, self._left
        if stage.pairs > 8 * self.design.whole.shape[0]:
            return None
        edge = sparse.csr_array(left.edge - stage.links.T @ stage.edge)
        corner = sparse.csr_array(left.corner - stage.edge.T @ stage.edge)
        wide = left.wide - stage.links.T @ stage.links
        return sparse.block_array([[wide, edge], [edge.T, corner]], format="csr")

    def _times(self, x: Floats) -> Floats:
        if self._schur is not None:
            return np.asarray(self._schur @ x)
        (stage,), left = self._stages, self._left
        own, border = np.split(x, [len(left.edge)])
        whole = np.append(
            left.wide @ own + left.edge @ border, own @ left.edge + left.corner @ border
        )
        return np.asarray(whole - stage.adjoint(stage.apply(x[:, None])).ravel())

    def _by_diagonal(self, residual: Floats) -> Floats:
        return residual / self._diagonal

    @lazy
    def _diagonal(self) -> Floats:
        (stage,) = self._stages
        taken = np.append(
            stage.links.multiply(stage.links).sum(axis=0), (stage.edge**2).sum(axis=0)
        )
        left = self._weights - taken
        return np.where(left > _REDUNDANT * self._weights, left, np.inf)

    @lazy
    def _by_band(self) -> Product:
        """A factor of all but the hubs, where that is cheap."""
        if (schur := self._schur) is None:
            return self._by_diagonal
        counts = np.diff(schur.indptr)
        is_inner = (counts <= max(_HUB, 10 * np.median(counts))) & np.isfinite(self._diagonal)
        inner = np.flatnonzero(is_inner)
        band = schur[inner][:, inner]
        if not len(inner) or len(inner) * float(bandwidth(band)) ** 2 > _MOST_IN_BAND:
            return self._by_diagonal
        factor = symmetric_lu(band + sparse.diags_array(1e-9 * self._weights[inner]))

        def precondition(residual: Floats) -> Floats:
            found = self._by_diagonal(residual)
            found[inner] = factor.solve(residual[inner])
            return found

        return precondition

    def _iterated(self, sides: Floats, enough: Floats) -> Floats:
        """A few plain steps for each row of sides, and then the band for those that need more."""
        found, left = np.zeros(sides.shape), list(range(len(sides)))

        def is_solved(precondition: Product, most: int, k: int) -> bool:
            step, is_done = self._steps(
                sides[k] - self._times(found[k]), precondition, most, enough[k]
            )
            found[k] += step
            return is_done

        self._times(found[0])  # This forms the matrix, before the threads share it.
        if "_by_band" not in vars(self):
            by_diagonal = partial(np.multiply, 1 / self._diagonal)
            done = map_threads(partial(is_solved, by_diagonal, _FEW_STEPS), left)
            left = [k for k in left if not done[k]]
        if left:
            map_threads(partial(is_solved, self._by_band, _MOST_STEPS), left)
        return found

    def _steps(
        self, side: Floats, precondition: Product, most: int, enough: float
    ) -> tuple[Floats, bool]:
        best, least, found_at, lengths = np.zeros(len(side)), np.inf, 0, np.sqrt(self._weights)
        for count, (step, residual) in enumerate(conjugate_steps(self._times, side, precondition)):
            if (left := norm(residual / lengths)) < least:
                best, least, found_at = step.copy(), left, count
            # Past its rounding, the residual grows again along the null space.
            if least <= enough or (least <= 1e3 * enough and count > found_at + 10):
                return best, True
            if count == most:
                break
        return best, False


def connected_parts(design: BlockDesign, products: Products) -> list[tuple[Indices, Indices]]:
    """For each factor beside the largest: each level's part of the graph of the two."""
    from scipy.sparse.csgraph import connected_components

    blocks, found = design.given, []
    first = max(blocks, key=lambda block: block.count)
    for block, start in zip(blocks, design.starts, strict=False):
        if block is first:
            continue
        if not design.stages:
            own = design.starts[blocks.index(first)]
            table = products.corner[own : own + first.count, start : start + block.count]
        elif start >= design.ends[-1]:
            table = products.edge[: first.count, start - design.ends[-1] :][:, : block.count]
        else:
            table = products.links[0][:, start - first.count : start - first.count + block.count]
        if isinstance(table, np.ndarray) and (table.all(axis=0).any() or table.all(axis=1).any()):
            found.append((np.zeros(first.count, np.intp), np.zeros(block.count, np.intp)))
            continue
        table, size = sparse.csr_array(table), first.count + block.count
        starts = np.pad(table.indptr, (0, block.count), "edge")
        graph = sparse.csr_array((table.data, table.indices + first.count, starts), (size, size))
        parts = connected_components(graph, directed=False)[1].astype(np.intp)
        found.append((parts[: first.count], parts[first.count :]))
    return found
