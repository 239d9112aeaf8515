"""Blocks of columns, one for each grouping, beside some ordinary columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fitproof.arrays import Floats, Indices
from fitproof.lazy import lazy
from fitproof.operators.coded import CodedMatrix, Codes, as_coded
from fitproof.operators.curved import CurvedMatrix, by_codes
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.matrix import Matrix

# A dense matrix of this side is factored before a sparse one is set up.
_ALL_DENSE = 150
# A table of level by level is no dearer than a sparse matrix while it has so many cells a row.
_CELLS_A_ROW, _FEW_CELLS = 2, 50_000


@dataclass(frozen=True, eq=False)
class Block:
    """Each level of a grouping has a column for each row of `values`, or else one of ones."""

    codes: Indices
    count: int
    values: Floats | None = None

    @property
    def depth(self) -> int:
        return 1 if self.values is None else len(self.values)

    @property
    def size(self) -> int:
        return self.count * self.depth

    def coded(self, start: int) -> list[Codes]:
        """A level's columns stand together."""
        places = start + self.depth * np.arange(self.count)
        rows = [None] if self.values is None else self.values
        return [Codes(self.codes, places + j, values) for j, values in enumerate(rows)]

    def parents_in(self, other: "Block") -> Indices | None:
        """Each level's level in another grouping, if this one is nested in that."""
        return None if other.count > self.count else self.level_values(other.codes)

    def level_values(self, values: NDArray[Any]) -> NDArray[Any] | None:
        """Each level's value, if the rows' `values` never change within a level."""
        found = np.zeros(self.count, values.dtype)
        for rows in (slice(4096), slice(None)):  # A few rows are enough to refute most.
            found[self.codes[rows]] = values[rows]
            if not np.array_equal(found[self.codes[rows]], values[rows]):
                return None
        return found


@dataclass(frozen=True, eq=False)
class Products:
    """ZᵀWZ, by the parts of a `BlockDesign`.

    Attributes
    ----------
    squares, links
        For each stage: each level's own square, and the sparse rows that tie the block to the
        later sparse ones.
    wide
        The other sparse blocks against each other, or None.
    edge, corner
        The border against all the sparse blocks' columns, and against itself.
    """

    squares: list[Floats]
    links: list[Any]
    wide: Any
    edge: Floats
    corner: Floats


class BlockDesign:
    """Z = [the blocks, the ordinary columns], with the blocks in the order of their elimination.

    The largest block comes first, and then each that it is nested in. The Gram matrix of each of
    those `stages` is block-diagonal when its turn comes. Other wide blocks follow, and are sparse
    too. The narrow ones and the ordinary columns make the dense *border*.

    Attributes
    ----------
    starts
        Where each block's columns start, in the caller's order, and then the ordinary ones.
    """

    def __init__(self, blocks: Sequence[Block], ordinary: Matrix) -> None:
        rows, self.given = ordinary.shape[0], blocks
        by_size = sorted(range(len(blocks)), key=lambda k: (-blocks[k].count, -blocks[k].depth))
        stages, wide, narrow = by_size[:1], list[int](), list[int]()
        if sum(each.size for each in blocks) <= _ALL_DENSE:
            stages, narrow, by_size = [], by_size, []
        for k in by_size[1:]:
            cells = blocks[k].size * blocks[by_size[0]].size
            if cells <= max(_CELLS_A_ROW * rows, _FEW_CELLS) and blocks[k].size <= _ALL_DENSE:
                narrow.append(k)
            else:
                is_large = blocks[k].size > 2 * _ALL_DENSE
                is_parent = is_large and blocks[stages[-1]].parents_in(blocks[k]) is not None
                (stages if is_parent else wide).append(k)
        order = [*stages, *wide, *narrow]
        ends = [0, *accumulate(blocks[k].size for k in order)]
        self.starts = [*(ends[order.index(k)] for k in range(len(blocks))), ends[-1]]
        self.sparse, self.stages = [blocks[k] for k in (*stages, *wide)], len(stages)
        self.ends = ends[: len(self.sparse) + 1]
        self.size = ends[-1] + ordinary.shape[1]
        self.border = _beside([blocks[k] for k in narrow], ordinary)
        self.whole = _beside([blocks[k] for k in order], ordinary)

    @property
    def dense_size(self) -> int:
        """The columns that are left after the stages."""
        return self.size - self.ends[self.stages]

    def products(self, weights: Floats | None, is_one_of_many: bool = False) -> Products:
        squares, links, edges = [], [], []
        for k, block in enumerate(self.sparse):
            own = block.coded(0)
            square = np.empty((block.count, block.depth, block.depth))
            for i, j in zip(*np.triu_indices(block.depth), strict=True):
                sums = own[i].totals(own[i].scaled(own[j].scaled(weights)))
                square[:, i, j] = square[:, j, i] = sums
            squares.append(square)
            links.append(self._links(k, weights))
            sides = [self._coded_border.by_level(each, each.scaled(weights), False) for each in own]
            edges.append(sides[0] if block.depth == 1 else np.hstack(sides).reshape(block.size, -1))
        rows, width = self.border.shape
        if is_one_of_many and weights is not None and isinstance(self.border, CurvedMatrix):
            corner = self.border.gram_again(weights)
        else:
            none = np.empty((rows, 0))
            corner = self.border.gram(weights, False, none) if width else np.empty((0, 0))
        edge = edges[0] if len(edges) == 1 else np.vstack([np.empty((0, width)), *edges])
        count = self.stages
        wide = symmetric([*map(block_diagonal, squares[count:])], links[count:])
        return Products(squares[:count], links[:count], wide, edge, corner)

    @lazy
    def _coded_border(self) -> CodedMatrix | CurvedMatrix:
        return by_codes(self.border)

    @lazy
    def straight(self) -> CodedMatrix:
        """The whole; or, where the border has curves, the blocks before it."""
        if not isinstance(self.border, CurvedMatrix):
            return as_coded(self.whole)
        return as_coded(_beside(self.sparse, DenseMatrix(np.empty((self.border.shape[0], 0)))))

    def _links(self, k: int, weights: Floats | None) -> Any:
        block, start = self.sparse[k], self.ends[k + 1]
        pairs = zip(self.sparse[k + 1 :], self.ends[k + 1 :], strict=False)
        later = [each for other, end in pairs for each in other.coded(end - start)]
        rows, columns, entries = [], [], []
        for own, other in product(block.coded(0), later):
            rows.append(own.places.astype(np.int32)[own.codes])
            columns.append(other.places.astype(np.int32)[other.codes])
            sums = own.scaled(other.scaled(weights))
            entries.append(np.ones(len(own.codes)) if sums is None else sums)
        shape = block.size, self.ends[-1] - start
        if not later:
            return sparse.csr_array(shape)
        at, joined = (_joined(rows), _joined(columns)), _joined(entries)
        return sparse.coo_array((joined, at), shape).tocsr()


def _joined(parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _beside(blocks: Sequence[Block], ordinary: Matrix) -> Matrix:
    if not blocks:
        return ordinary
    ends, width = [0, *accumulate(each.size for each in blocks)], ordinary.shape[1]
    moved = by_codes(ordinary).renumbered(
        np.append(ends[-1] + np.arange(width), -1), ends[-1] + width
    )
    plain = moved.plain if isinstance(moved, CurvedMatrix) else moved
    own = [each for block, start in zip(blocks, ends, strict=False) for each in block.coded(start)]
    found = CodedMatrix(plain.numbers, plain.places, [*own, *plain.factors], plain.shape[1])
    return moved.with_plain(found) if isinstance(moved, CurvedMatrix) else found


def block_diagonal(blocks: Floats) -> Any:
    """A sparse matrix with a square for each level."""
    count = len(blocks)
    return sparse.bsr_array((blocks, np.arange(count), np.arange(count + 1))).tocsr()


def symmetric(squares: Sequence[Any], links: Sequence[Any]) -> Any:
    """One sparse matrix, from each block's own part and its rows against the later blocks."""
    if len(squares) < 2:
        return squares[0] if squares else None
    rest = symmetric(squares[1:], links[1:])
    return sparse.block_array([[squares[0], links[0]], [links[0].T, rest]], format="csr")
