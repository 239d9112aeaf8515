"""Chunks of numbers for a loss, from a table or from Dask arrays."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import LARGEST, Floats, real_array, refuse_entry
from fitproof.errors import InputError
from fitproof.operators.chunked import CHUNK_ENTRIES, Chunked, is_dask
from fitproof.operators.summaries import Triangle

# Each chunk's summary is a p × p triangle, which at this width is 72 MB.
MOST_COLUMNS = 3000


@dataclass(frozen=True, eq=False)
class Block:
    """Rows of positive weight.

    `key` tells the block from all others, and `labels` are any clusters.
    """

    X: Floats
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
            name
            for name in ("X", "y", "weights", "offset", "labels")
            if getattr(self, name) is not None
        )
        return replace(self, **{name: getattr(self, name)[rows] for name in fields})

    def triangle(self, shift: Floats) -> Triangle:
        """Of the columns and then the target, which is y less any offset."""
        target = self.y if self.offset is None else self.y - self.offset
        return Triangle.of(np.column_stack([self.X, target]), self.weights, shift)

    def middle(self) -> Floats:
        """A shift for `triangle`."""
        return np.append(self.X[len(self) // 2], self.y[len(self) // 2])


def first_block(blocks: Chunked) -> Block:
    """A few of the first rows that count."""
    found: Block | None = blocks.earliest(_opening)
    if found is None:
        raise InputError("There are no rows of positive weight.")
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
