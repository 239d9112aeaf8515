"""A dense matrix of any layout and dtype, read in blocks so that it is never copied whole."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from fitproof.arrays import LARGEST, Floats, Indices, Rows, every, refuse_entry
from fitproof.display.language import say
from fitproof.lazy import lazy
from fitproof.operators.exact import two_sum
from fitproof.operators.matrix import (
    BLOCK_ENTRIES,
    Matrix,
    bordered,
    centres,
    sample_rows,
    with_ones,
)
from fitproof.threads import in_cache, map_threads, own_threads, split, sum_threads

# The kernel is for a few vectors, where BLAS spends its time packing X. More repay the packing.
_FEW_VECTORS = 24
# By columns, each vector has its own loop. That wins for longer where BLAS would need a copy.
_FEW_BY_COLUMNS = {False: 12, True: 4}
_GRAM_DEPTH = 2048
# Up to here the data are in a cache, and one look at them costs less than to convert them once.
_LOOKED_AT = 1 << 21
# Past this, BLAS wakes its own threads for a dot product, and they then spin beside ours.
_FEW_ENTRIES = 10_000
# Weighting and packing an entry costs as much as the first number of multiplications.
_READING, _COSTLY = 100, 5e8
# In shorter rows, the set-up of a row and the columns left over beside wide tiles weigh too much.
_NARROW = 100
# So many cache lines are read in about a millisecond.
_FEW_TAKEN = 1 << 17
# Centred at a time, since a sample of the rows can be most of wide data.
_SAMPLED_COLUMNS = 2048


class DenseMatrix(Matrix):
    """The matrix `array - shift`, in double precision."""

    _is_part = False  # Of an array that the kernels read.

    def __init__(self, array: NDArray[Any], shift: Floats | None = None) -> None:
        self.array, self.shift = array, shift
        self.shape = (array.shape[0], array.shape[1])
        self.is_as_given = shift is None and array.dtype == np.float64 and 8 in array.strides
        self.is_as_given = self.is_as_given and min(array.strides) > 0

    @property
    def stored(self) -> int:
        return self.array.size

    def dense(self) -> Floats:
        return self.block(slice(None))

    def block(self, rows: slice, columns: slice = slice(None)) -> Floats:
        block = self.array[rows, columns]
        if self.shift is not None:
            return np.asarray(np.subtract(block, self.shift[columns], dtype=np.float64))
        return block if self.is_as_given else block.astype(np.float64)

    def _shares(self, size: int, is_converted: bool = True, vectors: int = 4) -> list[slice]:
        """Cut one side into a share for each thread, or into blocks where they are converted."""
        blocks = -(-self.stored // BLOCK_ENTRIES)
        if self._is_part and not is_converted and blocks <= 4:  # A thread has it already.
            return [slice(0, size)]
        if (is_converted and not self.is_as_given) or blocks == 1:
            return split(size, blocks)
        # To wake a thread takes as long as one vector's product with 4 MB.
        with own_threads() as count:
            return split(size, min(count, blocks * min(vectors, 4) // 8))

    @property
    def _is_compiled(self) -> bool:
        """Whether the kernels can read the array, and it is large enough to be worth compiling."""
        is_large = self._is_part or self.stored > 4 * BLOCK_ENTRIES
        is_readable = self.array.dtype in (np.float32, np.float64) and self.array.flags.aligned
        return self.may_compile and is_large and is_readable and self.shape[1] > 1

    def reads_in_place(self, vectors: int = 1) -> bool:
        """Whether a kernel gives products with so many vectors. BLAS is good at long lines."""
        is_long = self._by_columns or self.shape[1] > _NARROW
        is_plain = vectors == 1 and self.is_as_given and is_long
        most = _FEW_BY_COLUMNS[self.is_as_given] if self._by_columns else _FEW_VECTORS
        is_few = 0 < vectors <= most
        return is_few and not is_plain and self._is_compiled and self._padded is not None

    @property
    def _by_columns(self) -> bool:
        return self.array.strides[1] != self.array.itemsize

    @lazy
    def _padded(self) -> NDArray[Any] | None:
        """The rows, or else the columns, with the gaps between them, as a contiguous array."""
        lines = self.array.T if self._by_columns else self.array
        if lines.flags.c_contiguous:
            return lines
        pitch, step = lines.strides
        if step != lines.itemsize or pitch % step or pitch < step * lines.shape[1]:
            return None
        return as_strided(lines, (len(lines), pitch // step), writeable=False)

    def _kernels(self) -> Any:
        from fitproof.kernels import columnar, thin

        return columnar if self._by_columns else thin

    @property
    def _is_one_call(self) -> bool:
        return self.is_as_given and self.array.size <= _FEW_ENTRIES and not self._is_part

    @lazy
    def _whole_shift(self) -> Floats:
        return np.zeros(self.shape[1]) if self.shift is None else self.shift

    def apply(self, w: Floats) -> Floats:
        if self._is_one_call:
            return np.asarray(w @ self.array.T)
        if self.reads_in_place(_count(w)):
            shares = self._shares(self.shape[0], False, _count(w))
            return np.asarray(self._kernels().apply(self._padded, self._whole_shift, w, shares))
        shares = self._shares(self.shape[0], True, _count(w))
        parts = map_threads(lambda rows: w @ self.block(rows).T, shares)
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def adjoint(self, u: Floats) -> Floats:
        if self._is_one_call:
            return np.asarray(u @ self.array)
        n, p = self.shape
        multiply: Callable[[Floats, Floats], Floats] = np.matmul
        is_thin = p <= _NARROW and self._padded is not None
        has_long_rows = self.is_as_given and self.array.strides[1] == 8 and not is_thin
        if has_long_rows and self._is_compiled and u.ndim == 2 and len(u) <= _FEW_VECTORS:
            from fitproof.kernels.products import adjoint as multiply
        elif self.reads_in_place(_count(u)):
            return self._adjoint_in_place(u)
        shares = self._shares(max(n, p), True, _count(u))
        if n >= p:
            total: Floats = sum_threads(lambda at: multiply(u[..., at], self.block(at)), shares)
            return total
        parts = map_threads(lambda at: multiply(u, self.block(slice(None), at)), shares)
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def _adjoint_in_place(self, u: Floats, is_squared: bool = False) -> Floats:
        shares = self._shares(self.shape[0], False, 4 if is_squared else _count(u))
        return np.asarray(
            self._kernels().adjoint(self._padded, self._whole_shift, u, shares, is_squared)
        )

    def round_trip(self, w: Floats, offsets: Floats) -> tuple[Floats, Floats, Floats]:
        """For a block of rows, and each row s of w Xᵀ + offsets: s X, Σs and Σs²."""
        if (is_read := self.reads_in_place(len(w))) and not self._by_columns:
            from fitproof.kernels import thin

            return thin.round_trip(self._padded, self._whole_shift, w, offsets)
        block = self if is_read else DenseMatrix(self.dense())
        scores = block.apply(w) + offsets[:, None]
        return block.adjoint(scores), scores.sum(axis=1), np.einsum("ij,ij->i", scores, scores)

    def gram(self, weights: Floats | None, ones: bool, beside: Floats) -> Floats:
        n = self.shape[0]
        if self._is_compiled:
            from fitproof.kernels import products

            scale = np.broadcast_to(1.0, n) if weights is None else np.sqrt(weights)
            return products.gram(self.array, self._whole_shift, scale, ones, beside)

        def of_block(rows: slice) -> Floats:
            block, extra = self.block(rows), with_ones(ones, beside[rows])
            if len(extra) == 0:
                block = block if weights is None else block * np.sqrt(weights[rows])[:, None]
                return block.T @ block
            if weights is not None:
                root = np.sqrt(weights[rows])
                block, extra = block * root[:, None], extra * root
            return bordered(block.T @ block, extra @ block, extra @ extra.T, ones)

        total: Floats = sum_threads(of_block, self._gram_blocks())
        return total

    def _gram_blocks(self) -> list[slice]:
        is_small = self.stored <= 2 * BLOCK_ENTRIES  # Not worth waking a thread.
        return [slice(0, self.shape[0])] if is_small else self.row_blocks(least=1024)

    def gram_depth(self) -> int:
        """The most additions that one product passes through in `gram`, which bounds rounding."""
        if self._is_compiled:
            from fitproof.kernels.products import PANEL_ROWS

            return PANEL_ROWS + self.shape[0] // PANEL_ROWS + 1
        blocks = self._gram_blocks()
        return self.shape[0] // len(blocks) + 1 + len(blocks)

    def row_gram(self, scale: Floats, rough: bool = False) -> Floats:
        """BBᵀ for B = X·diag(scale). A `rough` one has seven digits, and takes half the time."""
        n, p = self.shape
        # Single precision has a short range, so the entries are brought near one.
        unit = (np.abs(self.block(slice(None, None, n // 8 + 1)) * scale).max() or 1.0) ** rough

        def of_block(at: slice) -> Any:
            block: Any = np.empty((n, at.stop - at.start), np.float32 if rough else np.float64)
            np.multiply(self.block(slice(None), at), scale[at] / unit, block, casting="same_kind")
            return block @ block.T

        # Narrower blocks would spend their time on adding up the results.
        with own_threads() as count:
            blocks = split(p, count * -(-p // (count * _GRAM_DEPTH)))
        return np.asarray(np.multiply(sum_threads(of_block, blocks), unit**2, dtype=np.float64))

    def squared_norms(self, weights: Floats | None) -> Floats:
        if self._is_compiled and self._padded is not None:
            each = np.ones(self.shape[0]) if weights is None else weights
            return self._adjoint_in_place(each, is_squared=True)

        def of_block(rows: slice) -> Any:
            block = self.block(rows)
            if weights is None:
                return np.einsum("ij,ij->j", block, block)
            return np.einsum("i,ij,ij->j", weights[rows], block, block)

        total: Floats = sum_threads(of_block, self._shares(self.shape[0]))
        return total

    def rows(self, rows: Rows) -> "DenseMatrix":
        if isinstance(rows, slice):
            part = DenseMatrix(self.array[rows], self.shift)
            part.may_compile = part._is_part = self._is_compiled
            return part
        if not self.array.flags.c_contiguous:
            return DenseMatrix(self.array[rows], self.shift)
        return DenseMatrix(self.array.take(rows, axis=0), self.shift)

    def columns(self, columns: Indices) -> "DenseMatrix":
        shift = None if self.shift is None else self.shift[columns]
        return DenseMatrix(_take_columns(self.array, columns), shift)

    def by_column(self) -> tuple[Floats, Any, Any]:
        n, p = self.shape
        return self.dense().T.flatten(), np.empty(0, np.int32), np.arange(p + 1) * n

    def centred(self, weights: Floats | None) -> tuple["DenseMatrix", Floats]:
        n, p = self.shape
        if p > _SAMPLED_COLUMNS:
            parts = (self.array[:, at] for at in split(p, -(-p // _SAMPLED_COLUMNS)))
            shift = np.concatenate([DenseMatrix(part).centred(weights)[1] for part in parts])
            return DenseMatrix(self.array, shift) if shift.any() else self, shift
        sample = self.array[sample_rows(n, weights)]
        sample = np.asarray(sample, np.float64, "F" if p < len(sample) else "K")
        with np.errstate(all="ignore"):
            total, square = np.add.reduce(sample), np.vecdot(sample.T, sample.T)
            # Centring such a column would gain under a bit.
            is_near = 3 / len(sample) * total * total <= square
            # The sample says nothing of a rare dummy, and to centre it would slow every product.
            may_look = weights is None and self.is_as_given and self.stored <= _LOOKED_AT
            may_look = may_look and len(sample) < n and not every(is_near)
            if may_look and every((sample == sample[0]) | is_near):
                with own_threads():  # The sample's squares are less than those of all rows.
                    is_near |= 3 / n * np.square(self.adjoint(np.ones(n))) <= square
            if every(is_near):
                return self, np.zeros(p)
            shift = centres(sample)
        return DenseMatrix(self.array, shift), shift

    def rounding(self) -> Floats | None:
        if self.shift is None:
            return None
        order: Any = "F" if self.shape[0] > self.shape[1] else "C"  # The long side goes innermost.
        return two_sum(self.array.astype(float, order, copy=False), -self.shift)[1]

    def require_finite(self, name: str = "X") -> None:
        if self.array.dtype.kind != "f":
            return
        if self.array.flags.forc:  # Nearly all data pass by their squares, in one quick read.
            with own_threads() if self.stored > _FEW_ENTRIES else nullcontext():
                if float(np.vdot(flat := self.array.ravel("K"), flat)) <= LARGEST**2:
                    return
        for rows in self.row_blocks():
            if not every(fine := np.abs(self.array[rows]) <= np.float64(LARGEST)):
                row, column = np.argwhere(~fine)[0] + (rows.start, 0)
                raise refuse_entry(
                    name,
                    self.array[row, column],
                    say(f"row {row}, column {column}", f"第 {row} 行第 {column} 列"),
                )


def repays_compiling(matrix: Matrix, grams: int = 1) -> bool:
    """Whether BLAS takes tens of milliseconds for so many Gram matrices of these dense data."""
    is_dense = isinstance(matrix, DenseMatrix)
    return is_dense and grams * matrix.stored * (min(matrix.shape) + _READING) > _COSTLY


def _count(vectors: Floats) -> int:
    return len(vectors) if vectors.ndim == 2 else 1


def _take_columns(array: NDArray[Any], columns: Indices) -> NDArray[Any]:
    # `take` reads row by row, which is far faster in C order, but copies any other array whole.
    if not array.flags.c_contiguous:
        return array[:, columns]
    # Each entry may cost a cache line of its own, and threads wait for those side by side.
    if min(array.size // 8, len(array) * len(columns)) < _FEW_TAKEN:
        return array.take(columns, axis=1)
    taken, runs = (
        np.empty((len(array), len(columns)), array.dtype),
        in_cache(len(array), len(columns)),
    )
    map_threads(lambda rows: array[rows].take(columns, axis=1, out=taken[rows]), runs)
    return taken
