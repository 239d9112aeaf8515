"""Eliminate the blocks whose Gram matrix has a small square for each level, and nothing else."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats
from fitproof.operators.grouped.design import Products, block_diagonal
from fitproof.operators.levels import inverse_lower, lower_root, times
from fitproof.operators.sparse import SparseMatrix

# SciPy takes as long for so many pairs of entries as a kernel takes to load.
MANY_PAIRS = 1_000_000


@dataclass(frozen=True, eq=False)
class Stage:
    """One block, whose coefficients are Λ·u in each level, with a ridge of 1 on u or with none.

    Attributes
    ----------
    whitener, root
        For each level: L⁻¹, where LLᵀ = ΛᵀGΛ + ridge for its square G; and R = ΛL⁻ᵀ.
    links, edge
        Rᵀ times its rows against the later sparse blocks, and against the border.
    pattern
        Those sparse rows as they came, with an entry wherever two levels meet.
    """

    scale: Floats
    whitener: Floats
    root: Floats
    links: Any
    edge: Floats
    pattern: Any

    @classmethod
    def of(
        cls, squares: Floats, links: Any, edge: Floats, scale: Floats | None, pattern: Any
    ) -> "Stage":
        """Without a `scale` Λ there is no ridge."""
        depth = squares.shape[1]
        if scale is None:
            scale = np.eye(depth)
        else:
            flat = squares.reshape(len(squares), -1) @ np.kron(scale, scale)
            squares = flat.reshape(squares.shape) + np.eye(depth)
        whitener = squares**-0.5 if depth == 1 else inverse_lower(lower_root(squares))
        turned = (whitener.reshape(-1, depth) @ scale.T).reshape(squares.shape)
        if depth == 1 or not links.nnz:
            data = links.data * turned[:, :, 0].ravel().repeat(np.diff(links.indptr))
            own = sparse.csr_array((data, links.indices, links.indptr), links.shape)
        else:
            own = block_diagonal(turned) @ links
        return cls(scale, whitener, turned.swapaxes(1, 2), own, by_level(turned, edge), pattern)

    @property
    def size(self) -> int:
        return len(self.edge)

    @property
    def pairs(self) -> float:
        """The products of entries that its links' Gram matrix takes."""
        return float(np.square(np.diff(self.links.indptr), dtype=float).sum())

    def adjoint(self, t: Floats) -> Floats:
        return np.vstack([self.links.T @ t, self.edge.T @ t])

    def apply(self, later: Floats) -> Floats:
        width = self.links.shape[1]
        found = self.edge @ later[width:]
        return np.asarray(found + self.links @ later[:width] if width else found)

    def dense_gram(self) -> Floats:
        """What it takes from the Gram matrix of all the later columns."""
        if not self.links.shape[1]:
            return self.edge.T @ self.edge
        links = SparseMatrix(self.links)
        links.may_compile = self.pairs > MANY_PAIRS
        return links.gram(None, False, self.edge)


def by_level(blocks: Floats, rows: Floats) -> Floats:
    """Each level's square times its own rows."""
    return times(blocks, rows.reshape(*blocks.shape[:2], rows.shape[1])).reshape(rows.shape)


def eliminated(products: Products, scales: Sequence[Floats | None]) -> tuple[list[Stage], Products]:
    """Each stage under its scale. The products that are left still hold the last stage's part."""
    stages: list[Stage] = []
    for scale, pattern in zip(scales, products.links, strict=True):
        left = _less(products, stages[-1]) if stages else products
        size = pattern.shape[0]
        stages.append(Stage.of(left.squares[0], left.links[0], left.edge[:size], scale, pattern))
        products = Products(
            left.squares[1:], left.links[1:], left.wide, left.edge[size:], left.corner
        )
    return stages, products


def _less(products: Products, stage: Stage) -> Products:
    """The stage is nested in the later ones, so their rows gain no entry."""
    fill, start = sparse.csr_array(stage.links.T @ stage.links), 0
    squares, links = [each.copy() for each in products.squares], []
    for square, link in zip(squares, products.links, strict=True):
        depth, end = square.shape[1], start + link.shape[0]
        own = fill[start:end, start:end]
        for i, j in np.ndindex(depth, depth):
            square[:, i, j] -= own.diagonal(j - i)[min(i, j) :: depth]
        links.append(link - fill[start:end, end:])
        start = end
    wide = None if products.wide is None else products.wide - fill[start:, start:]
    edge, corner = stage.links.T @ stage.edge, stage.edge.T @ stage.edge
    return Products(squares, links, wide, products.edge - edge, products.corner - corner)


def dense_rest(stages: Sequence[Stage], left: Products) -> Floats:
    """The Gram matrix of the columns after the stages, within those."""
    gram, width = (
        -stages[-1].dense_gram() if stages else np.zeros(left.corner.shape),
        len(left.edge),
    )
    if left.wide is not None:
        entries = left.wide.tocoo()
        gram[entries.row, entries.col] += entries.data
    gram[:width, width:] += left.edge
    gram[width:, :width] += left.edge.T
    gram[width:, width:] += left.corner
    return gram


def substituted(
    stages: Sequence[Stage], g: Floats, solve_rest: Callable[[Floats, Floats], Any]
) -> Floats:
    """Solve for u, with a column for each right side.

    `solve_rest` takes the right side of the columns after the stages, and what the stages take from
    it in the coefficients' own units. It gives their u, and their coefficients.
    """
    taken, start, parts = np.zeros(g.shape), 0, []
    for stage in stages:
        own, start = slice(start, start + stage.size), start + stage.size
        parts.append(
            by_level(stage.whitener, g[own]) - by_level(stage.root.swapaxes(1, 2), taken[own])
        )
        taken[start:] += stage.adjoint(parts[-1])
    u, coefficients = np.empty(g.shape), taken
    u[start:], coefficients[start:] = solve_rest(g[start:], taken[start:])
    for stage, part in zip(stages[::-1], parts[::-1], strict=True):
        part -= stage.apply(coefficients[start:])
        own, start = slice(start - stage.size, start), start - stage.size
        u[own] = by_level(stage.whitener.swapaxes(1, 2), part)
        coefficients[own] = by_level(stage.root, part)
    return u
