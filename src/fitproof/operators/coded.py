"""Dense columns beside factors that are held as integer codes, and never written out."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import LARGEST, Floats, Indices, Rows
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.lazy import lazy
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.exact import Pair, two_product, two_sum
from fitproof.operators.matrix import Matrix
from fitproof.operators.memory import limit_passed
from fitproof.operators.sparse import SparseMatrix
from fitproof.threads import map_threads

# From a cache line of coefficients on, a level's are quicker to copy together than one by one.
_MANY_VECTORS = 8
# A sum by level over so many rows takes longer than waking a thread.
_THREADED_ROWS = 1 << 16


@dataclass(frozen=True, eq=False)
class Codes:
    """Columns of which each row has at most one: that of its level.

    Attributes
    ----------
    codes, values
        Each row's level, and its entry. None stands for ones.
    places
        Each level's column in the matrix; -1 for a level that has none.
    name
        Factors of one name have the same codes.
    """

    codes: Indices
    places: Indices
    values: Floats | None = None
    name: Hashable = None

    def scaled(self, u: Floats | None) -> Floats | None:
        """u times each row's entry."""
        if u is None or self.values is None:
            return self.values if u is None else u
        return u * self.values

    def totals(self, u: Floats | None) -> Floats:
        """The sum of u over each level's rows."""
        return np.asarray(np.bincount(self.codes, u, len(self.places)), np.float64)

    def picked(self, padded: Floats) -> Floats:
        """Each row's part of a product. `padded` is the coefficients and then a zero."""
        part = padded[..., self.places].take(self.codes, axis=-1)
        if self.values is not None:
            part *= self.values
        return part

    def rows(self, rows: Rows) -> "Codes":
        values = None if self.values is None else self.values[rows]
        return Codes(self.codes[rows], self.places, values, self.name)


class CodedMatrix(Matrix):
    """The columns `numbers` at their `places`, and those of some factors.

    Results have a spare last entry while they are built, which takes what goes to place -1.
    """

    is_sparse = True

    def __init__(
        self, numbers: DenseMatrix, places: Indices, factors: Sequence[Codes], width: int
    ) -> None:
        self.numbers, self.places, self.factors = numbers, places, factors
        self.shape = (numbers.shape[0], width)

    @property
    def stored(self) -> int:
        return self.shape[0] * (len(self.places) + len(self.factors))

    def apply(self, w: Floats) -> Floats:
        if w.ndim == 2 and len(w) >= _MANY_VECTORS:
            return self._apply_by_row(np.ascontiguousarray(w.T)).T
        padded, factors = with_zero(w), self.factors
        if len(self.places) or not factors:
            product = self.numbers.apply(w[..., self.places])
        else:
            product, factors = factors[0].picked(padded), factors[1:]
        for factor in factors:
            product += factor.picked(padded)
        return product

    def _apply_by_row(self, W: Floats) -> Floats:
        product = self.numbers.dense() @ W[self.places]
        for factor in self.factors:
            places = factor.places[factor.codes]
            part = W.take(places, axis=0, mode="clip")
            part[places < 0] = 0
            if factor.values is not None:
                part *= factor.values[:, None]
            product += part
        return product

    def apply_by_code(self, W: Floats, columns: Indices, codes: Indices) -> Floats:
        """Each row's product with the row of W that its code picks.

        `columns` says where each of the matrix's is in W, and its spare last names one of zeros.
        """
        product = np.einsum("ij,ij->i", self._entries, W[:, columns[self.places]][codes])
        for factor in self.factors:
            product += factor.scaled(W[codes, columns[factor.places][factor.codes]])
        return np.asarray(product)

    def absolute_apply(self, w: Floats) -> Floats:
        product, padded = self.numbers.absolute_apply(w[self.places]), with_zero(w)
        for factor in self.factors:
            part = padded[factor.places].take(factor.codes)
            product += part if factor.values is None else part * np.abs(factor.values)
        return product

    def adjoint(self, u: Floats) -> Floats:
        product = np.zeros((*u.shape[:-1], self.shape[1] + 1))
        product[..., self.places] = self.numbers.adjoint(u)
        for own, each in zip(np.atleast_2d(product), np.atleast_2d(u), strict=True):
            for factor in self.factors:
                own[factor.places] = factor.totals(factor.scaled(each))
        return product[..., :-1]

    def exactly_added(self, w: Floats, high: Floats, low: Floats) -> Pair:
        """high + low, plus the factors' part of the product with w, in double-double."""
        for factor in self.factors:
            part = with_zero(w)[factor.places][factor.codes]
            if factor.values is not None:
                part, error = two_product(part, factor.values)
                low = low + error
            high, error = two_sum(high, part)
            low = low + error
        return two_sum(high, low)

    def exact_totals(self, high: Floats, low: Floats) -> Floats:
        """The factors' part of the adjoint in double-double: a row of highs, and one of lows."""
        found = np.zeros((2, self.shape[1] + 1))
        for factor in self.factors:
            part, rest = high, low
            if factor.values is not None:
                part, error = two_product(high, factor.values)
                rest = low * factor.values + error
            # Rounded to the spacing of a number above their whole sum, the parts add up exactly.
            above = np.ldexp(2.0, np.frexp(len(part) * np.abs(part).max())[1])
            coarse = (part + above) - above
            found[:, factor.places] = factor.totals(coarse), factor.totals((part - coarse) + rest)
        return found[:, :-1]

    def by_level(self, other: Codes, weights: Floats | None, ones: bool) -> Floats:
        """For each level of another factor, the sum of weight·[1, row] over its rows."""
        return self._by_level(other, weights, ones, self.factors)[:, :-1]

    def sparse_by_level(self, other: Codes, weights: Floats | None, ones: bool) -> Any:
        """As `by_level`, for factors so wide that most pairs of their levels never meet."""
        levels, first = len(other.places), int(ones)
        numbers = CodedMatrix(self.numbers, np.arange(len(self.places)), [], len(self.places))
        sums = numbers.by_level(other, weights, ones)
        rows, entries = [np.arange(levels).repeat(sums.shape[1])], [sums.ravel()]
        columns = [np.tile(np.r_[:first, first + self.places], levels)]
        for factor in self.factors:
            places, own = factor.places[factor.codes], factor.scaled(weights)
            has = np.flatnonzero(places >= 0)
            rows.append(other.codes[has])
            columns.append(first + places[has])
            entries.append(np.ones(len(has)) if own is None else own[has])
        at = np.concatenate(rows), np.concatenate(columns)
        return sparse.coo_array(
            (np.concatenate(entries), at), (levels, first + self.shape[1])
        ).tocsr()

    def sums_times(self, codes: Indices, count: int, weights: Floats, W: Floats) -> Floats:
        """For each code, the sum of weight·row·W over its rows."""
        sums = sums_by(codes, self._entries, count, weights) @ W[self.places]
        for factor in self.factors:
            parts, shape = W[factor.places], (count, len(factor.places))
            parts[factor.places < 0] = 0
            if not parts.any():
                continue
            own = factor.scaled(weights)
            if count * len(parts) <= len(codes):
                table = np.bincount(codes * len(parts) + factor.codes, own, count * len(parts))
                sums += table.reshape(shape) @ parts
            else:
                sums += sparse.coo_array((own, (codes, factor.codes)), shape) @ parts
        return np.asarray(sums)

    def _by_level(
        self, other: Codes, weights: Floats | None, ones: bool, factors: Sequence[Codes]
    ) -> Floats:
        levels, first = len(other.places), int(ones)
        sums = np.zeros((levels, first + self.shape[1] + 1))

        def of_column(k: int) -> None:
            if k < 0:
                sums[:, 0] = other.totals(weights)
            elif k < len(self.places):
                column = self._entries[:, k] if weights is None else self._entries[:, k] * weights
                sums[:, first + self.places[k]] = other.totals(column)
            else:
                factor = factors[k - len(self.places)]
                cells = other.codes * len(factor.places)
                cells += factor.codes
                table = np.bincount(cells, factor.scaled(weights), levels * len(factor.places))
                sums[:, first:][:, factor.places] = table.reshape(levels, -1)

        columns = range(-first, len(self.places) + len(factors))
        if self.shape[0] >= _THREADED_ROWS and columns:
            map_threads(of_column, columns)
        else:
            for k in columns:
                of_column(k)
        return sums

    @lazy
    def _entries(self) -> Floats:
        return np.asfortranarray(self.numbers.dense())

    def gram(self, weights: Floats | None, ones: bool, beside: Floats) -> Floats:
        p, first = self.shape[1], int(ones)
        size = first + p + beside.shape[1]
        require_room(3 * size, size, say("The Gram matrix", "Gram 矩阵"))
        gram = np.zeros((size + 1, size + 1))
        diagonal = np.zeros(size + 1)
        for k, factor in enumerate(self.factors):
            at, own = np.where(factor.places < 0, -1, first + factor.places), factor.scaled(weights)
            gram[at, : first + p] = self._by_level(factor, own, ones, self.factors[:k])[:, :-1]
            is_known = ones and factor.values is None
            diagonal[at] = gram[at, 0] if is_known else factor.totals(factor.scaled(own))
            for j, column in enumerate(beside.T, first + p):
                gram[at, j] = factor.totals(column if own is None else column * own)
        gram = gram[:-1, :-1] + gram[:-1, :-1].T
        np.fill_diagonal(gram, diagonal[:-1])
        dense = np.r_[:first, first + self.places, first + p : size]
        gram[np.ix_(dense, dense)] = DenseMatrix(self._entries).gram(weights, ones, beside)
        return np.asarray(gram)

    def grams(self, weights: Floats, ones: bool) -> Floats:
        """The Gram matrix of [1, X] for each row of weights. A row's products serve them all."""
        first, by_row = int(ones), np.ascontiguousarray(weights.T)
        size, dense = first + self.shape[1], np.r_[:first, first + self.places]
        require_room(2 * len(weights) * size, size, say("The Gram matrices", "Gram 矩阵"))
        columns = np.vstack([np.ones((first, self.shape[0])), self._entries.T])
        lower = np.zeros((size + 1, size + 1, len(weights)))
        for j, column in enumerate(columns):
            lower[dense[j:], dense[j]] = (columns[j:] * column) @ by_row
        places = [np.where(each.places < 0, -1, first + each.places) for each in self.factors]

        def of_factor(k: int) -> None:
            factor, at = self.factors[k], places[k]
            for j, column in zip(dense, columns, strict=True):
                lower[at, j] = by_code(factor.codes, factor.scaled(column), len(at)) @ by_row
            if ones and factor.values is None:
                lower[at, at] = lower[at, 0]
            else:
                squares = factor.scaled(factor.values)
                lower[at, at] = by_code(factor.codes, squares, len(at)) @ by_row
            for other, beside in zip(self.factors[:k], places, strict=False):
                cells, shape = factor.codes * len(beside) + other.codes, (len(at), len(beside), -1)
                table = by_code(cells, factor.scaled(other.values), len(at) * len(beside)) @ by_row
                lower[np.ix_(at, beside)] = table.reshape(shape)

        if self.factors:
            map_threads(of_factor, range(len(self.factors)))
        half = lower[:-1, :-1].transpose(2, 0, 1)
        half[:, np.arange(size), np.arange(size)] /= 2
        return np.asarray(half + half.swapaxes(1, 2))

    def squared_norms(self, weights: Floats | None) -> Floats:
        squares = np.zeros(self.shape[1] + 1)
        squares[self.places] = self.numbers.squared_norms(weights)
        for factor in self.factors:
            squares[factor.places] = factor.totals(factor.scaled(factor.scaled(weights)))
        return squares[:-1]

    def rows(self, rows: Rows) -> "CodedMatrix":
        factors = [factor.rows(rows) for factor in self.factors]
        return CodedMatrix(self.numbers.rows(rows), self.places, factors, self.shape[1])

    def columns(self, columns: Indices) -> Matrix:
        places = np.full(self.shape[1] + 1, -1)
        places[columns] = np.arange(len(columns))
        if np.count_nonzero(places >= 0) < len(columns):  # Some column is asked for twice.
            return self._sparse.columns(columns)
        return self.renumbered(places, len(columns))

    def renumbered(self, places: Indices, width: int) -> "CodedMatrix":
        """With column j at places[j], and without it where that is -1, as the spare last is."""
        kept = np.flatnonzero(places[self.places] >= 0)
        numbers = self.numbers if len(kept) == len(self.places) else self.numbers.columns(kept)
        factors = [replace(each, places=places[each.places]) for each in self.factors]
        factors = [each for each in factors if each.places.max() >= 0]
        return CodedMatrix(numbers, places[self.places[kept]], factors, width)

    def with_numbers(self, numbers: Floats) -> "CodedMatrix":
        """With these in place of its own numbers. Any further ones become its last columns."""
        width = self.shape[1] + numbers.shape[1] - len(self.places)
        places = np.append(self.places, np.arange(self.shape[1], width))
        return CodedMatrix(DenseMatrix(numbers), places, self.factors, width)

    def dense(self) -> Floats:
        require_room(*self.shape, say("The design, written out,", "展开后的设计矩阵"))
        entries, rows = np.zeros(self.shape), np.arange(self.shape[0])
        entries[:, self.places] = self.numbers.dense()
        for factor in self.factors:
            places = factor.places[factor.codes]
            has = places >= 0
            entries[rows[has], places[has]] = 1.0 if factor.values is None else factor.values[has]
        return entries

    def by_row(self) -> tuple[Any, Floats]:
        """Each row's columns and entries. A level without a column has the one past the last."""
        count = len(self.places)
        values = np.empty((count + len(self.factors), self.shape[0]))
        places = np.empty(values.shape, np.int32)
        values[:count], places[:count] = self._entries.T, self.places[:, None]
        for j, each in enumerate(self.factors, count):
            places[j] = (each.places % (self.shape[1] + 1))[each.codes]
            values[j] = 1 if each.values is None else each.values
        return places.T.copy(), values.T.copy()

    @lazy
    def _sparse(self) -> SparseMatrix:
        columns, entries = self.by_row()
        has = (columns < self.shape[1]) & (entries != 0)
        starts = np.append(0, has.sum(axis=1).cumsum())
        return SparseMatrix(sparse.csr_array((entries[has], columns[has], starts), self.shape))

    def compressed(self) -> Any:
        return self._sparse.compressed()

    def by_column(self) -> tuple[Floats, Any, Any]:
        return self._sparse.by_column()

    def centred(self, weights: Floats | None) -> tuple[Matrix, Floats]:
        numbers, own = self.numbers.centred(weights)
        if numbers is self.numbers:
            return self, np.zeros(self.shape[1])
        shift = np.zeros(self.shape[1])
        shift[self.places] = own
        assert isinstance(numbers, DenseMatrix)
        return CodedMatrix(numbers, self.places, self.factors, self.shape[1]), shift

    def require_finite(self, name: str = "X") -> None:
        entries = (each.values for each in self.factors if each.values is not None)
        arrays = self.numbers.array, *entries
        if not all(-LARGEST <= a.min(initial=0) <= a.max(initial=0) <= LARGEST for a in arrays):
            self._sparse.require_finite(name)


def as_coded(matrix: Matrix) -> CodedMatrix:
    if isinstance(matrix, CodedMatrix):
        return matrix
    width = matrix.shape[1]
    numbers = matrix if isinstance(matrix, DenseMatrix) else DenseMatrix(matrix.dense())
    return CodedMatrix(numbers, np.arange(width), [], width)


def by_code(codes: Indices, factors: Floats | None, count: int) -> Any:
    """The matrix that sums rows by their codes, each times its factor."""
    entries = np.ones(len(codes)) if factors is None else factors
    return sparse.csc_array((entries, codes, np.arange(len(codes) + 1)), (count, len(codes)))


def sums_by(codes: Indices, values: Floats, count: int, factors: Floats | None = None) -> Floats:
    """The sum of the rows that have each code, each times its factor."""
    if values.flags.c_contiguous and values.shape[1] > 1:
        return np.asarray(by_code(codes, factors, count) @ values)
    sums = np.empty((values.shape[1], count))
    for own, column in zip(sums, values.T, strict=True):
        own[:] = np.bincount(codes, column if factors is None else column * factors, count)
    return sums.T


def with_zero(w: Floats) -> Floats:
    return np.concatenate([w, np.zeros((*w.shape[:-1], 1))], axis=-1)


def require_room(rows: int, columns: int, what: str) -> None:
    """Refuse so many numbers, where they would send the machine into its swap."""
    if limit := limit_passed(size := 8 * rows * columns):
        raise InputError(
            say(
                f"{what} would need {size / 2**30:.1f} GiB, past this machine's limit of "
                f"{limit:.1f} GiB. Use fewer terms, or factors with fewer levels.",
                f"{what}需要 {size / 2**30:.1f} GiB 内存，超过本机 {limit:.1f} GiB "
                "的上限。请减少项数，或改用水平更少的因子。",
            )
        )
