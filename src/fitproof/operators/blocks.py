"""Chunks of numbers for a loss, from a table or from Dask arrays."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import LARGEST, Floats, real_array, refuse_entry
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.operators.chunked import CHUNK_ENTRIES, Chunked, is_dask
from fitproof.operators.coded import CodedMatrix
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.level_summaries import LevelTriangle, Summary
from fitproof.operators.matrix import Matrix
from fitproof.operators.summaries import Triangle

# Each chunk's summary is a p × p triangle, which at this width is 72 MB.
MOST_COLUMNS = 3000


@dataclass(frozen=True, eq=False)
class Block:
    """Rows of positive weight.

    X has codes only if it has some factor. `key` tells the block from all others, and `labels`
    are any clusters.
    """

    X: Floats | CodedMatrix
    y: Floats
    weights: Floats | None = None
    offset: Floats | None = None
    key: tuple[int, ...] = ()
    labels: Any = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def w(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def rows(self, rows: Any) -> "Block":
        fields = (
            name for name in ("y", "weights", "offset", "labels") if getattr(self, name) is not None
        )
        X = self.X.rows(rows) if isinstance(self.X, CodedMatrix) else self.X[rows]
        return replace(self, X=X, **{name: getattr(self, name)[rows] for name in fields})

    @property
    def matrix(self) -> Matrix:
        return self.X if isinstance(self.X, CodedMatrix) else DenseMatrix(self.X)

    def shifted(self, shift: Floats) -> "Shifted":
        """A factor's columns take no shift."""
        if isinstance(X := self.X, CodedMatrix):
            numbers = np.subtract(X.numbers.dense(), shift[X.places], order="F")
            return Shifted(X.with_numbers(numbers), shift)
        # Sums down the columns are much the faster so.
        return Shifted(np.subtract(X, shift, order="F"), shift)

    def triangle(self, shift: Floats) -> Summary:
        """Of the columns and then the target, which is y less any offset."""
        target = self.y if self.offset is None else self.y - self.offset
        if not isinstance(X := self.X, CodedMatrix):
            return Triangle.of(np.column_stack([X, target]), self.weights, shift)
        both = X.with_numbers(np.vstack([X.numbers.dense().T, target]).T)
        return replace(self, X=both).shifted(shift).triangle(self.weights)

    def middle(self) -> Floats:
        """A shift for `triangle`."""
        row = self.rows(slice(len(self) // 2, len(self) // 2 + 1))
        if not isinstance(X := row.X, CodedMatrix):
            return np.append(X, row.y)
        shift = np.append(np.zeros(X.shape[1]), row.y)
        shift[X.places] = X.numbers.dense()[0]
        return shift


@dataclass(frozen=True, eq=False)
class Shifted:
    """A block's design [1, X - shift]. `Z` is X - shift."""

    Z: Floats | CodedMatrix
    shift: Floats

    def apply(self, thetas: Floats) -> Floats:
        """For one θ, or for one in each row."""
        Z, slopes = self.Z, thetas[..., 1:]
        return (Z.apply(slopes) if isinstance(Z, CodedMatrix) else slopes @ Z.T) + thetas[..., :1]

    def adjoint(self, u: Floats) -> Floats:
        Z = self.Z
        return np.append(u.sum(), Z.adjoint(u) if isinstance(Z, CodedMatrix) else u @ Z)

    def reach(self) -> Floats:
        """A bound on the size of each column."""
        if not isinstance(Z := self.Z, CodedMatrix):
            return np.append(1.0, np.maximum(Z.max(axis=0), -Z.min(axis=0)))
        found = np.ones(Z.shape[1] + 1)
        found[Z.places] = np.abs(Z.numbers.dense()).max(axis=0)
        for factor in Z.factors:
            found[factor.places] = 1 if factor.values is None else np.abs(factor.values).max()
        return np.append(1.0, found[:-1])

    def triangle(self, weights: Floats | None) -> Summary:
        if isinstance(self.Z, CodedMatrix):
            return LevelTriangle.of(self.Z, weights, self.shift)
        return Triangle(Triangle.of(self.Z, weights, 0 * self.shift).R, self.shift)


def first_block(blocks: Chunked) -> Block:
    """A few of the first rows that count."""
    found: Block | None = blocks.earliest(_opening)
    if found is None:
        raise InputError(say("There are no rows of positive weight.", "没有权重为正的行。"))
    return found


def _opening(block: Block) -> list[Block]:
    return [block.rows(np.arange(min(len(block), 8)))] * bool(len(block))


def dask_blocks(X: Any, y: Any, weights: Any, offset: Any) -> Chunked:
    """The other arrays are cut where X's rows are."""
    da: Any = import_module("dask.array")

    X = X.to_dask_array(lengths=True) if hasattr(X, "to_dask_array") else X
    if X.ndim != 2 or not 0 < X.shape[1] <= MOST_COLUMNS:
        raise InputError(
            f"A Dask X must have rows and up to {MOST_COLUMNS:,} columns, not the shape {X.shape}."
        )
    X = (X[:].compute_chunk_sizes() if np.isnan(X.shape[0]) else X).rechunk({1: -1})
    columns = [list(X.to_delayed().ravel())]
    for name, values in {"y": y, "weights": weights, "offset": offset}.items():
        if values is None:
            columns.append([None] * X.numblocks[0])
            continue
        values = values.to_dask_array(lengths=True) if hasattr(values, "to_dask_array") else values
        values = values[:] if is_dask(values) else da.from_array(real_array(values, name), -1)
        values = values.compute_chunk_sizes() if np.isnan(values.shape[0]) else values
        if values.shape != X.shape[:1]:
            raise InputError(f"{name} has the shape {values.shape}, but X has {X.shape[0]} rows.")
        columns.append(list(values.rechunk(X.chunks[:1]).to_delayed()))
    from dask.delayed import delayed

    starts = np.cumsum([0, *X.chunks[0]]).tolist()
    return Chunked(
        [delayed(each) for each in zip(*columns, strict=True)], partial(_of_arrays, starts)
    )


def _of_arrays(starts: list[int], arrays: tuple[Any, ...], place: int) -> Iterator[Block]:
    # Wide chunks keep more rows than columns, or a summary would be larger than its rows.
    step = max(CHUNK_ENTRIES // arrays[0].shape[1], 4096)
    for first in range(0, arrays[0].shape[0], step):
        named = zip(("X", "y", "weights", "offset"), arrays, strict=True)
        checked: list[Any] = [
            each
            if each is None
            else _checked(each[first : first + step], name, starts[place] + first)
            for name, each in named
        ]
        block, weights = Block(*checked[:4]), checked[2]
        block = replace(block, key=(starts[place] + first,))
        if weights is not None and (weights < 0).any():
            raise InputError(
                f"weights is negative at row {block.key[0] + int(np.argmax(weights < 0))}."
            )
        yield block if weights is None or weights.all() else block.rows(weights > 0)


def _checked(values: Any, name: str, first: int) -> Any:
    array = real_array(values.toarray() if sparse.issparse(values) else values, name).astype(
        np.float64, copy=False
    )
    if not -LARGEST <= array.min() <= array.max() <= LARGEST:
        at = np.argwhere(~(np.abs(array) <= LARGEST))[0]
        raise refuse_entry(
            name,
            array[tuple(at)],
            f"row {first + at[0]}" + "".join(f", column {j}" for j in at[1:]),
        )
    return array
