"""A ridge's residual at each row when that row is left out, for many alphas at little cost.

It is the ordinary residual over 1 - leverage.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from fitproof.arrays import EPS, Floats, Indices, every
from fitproof.errors import InputError
from fitproof.estimators.shifted_inverses import ByAxes, Inverses, shifted_inverses
from fitproof.estimators.spectrum import centred_root
from fitproof.models.components.decomposition import SAFE_SHARE
from fitproof.operators.chosen_rows import is_large, uncopied
from fitproof.operators.curvature import Diagonal
from fitproof.operators.design import Design
from fitproof.operators.hessian import Hessian
from fitproof.operators.matrix import BLOCK_ENTRIES, Matrix
from fitproof.operators.packed import Packed
from fitproof.operators.short_side import LARGE_SIDE, ShortSide
from fitproof.operators.triangular import DATA_ROUNDING
from fitproof.threads import map_threads, own_threads, split, sum_threads

# A square factor of this side takes 800 MB, and its SVD minutes.
_LARGEST_SIDE = 10_000
# BLAS's threads gain nothing on a smaller square, and would spin beside those that read the rows.
_FEW_FOR_THREADS = 800
# A row with less than this part in a relation among the rows is there by rounding alone.
_LEAK = 1e-11
# An SVD holds some seven squares of the columns. With fewer rows a column, they rival the data,
# which may be in single precision.
_ROWS_FOR_SVD = 20
# Repeated rows have huge duals. Past this ratio, their rounding swamps those of the other rows.
_UNEVEN = 1e7
# The least share that a subtraction may leave.
_CANCELLED = 1e-3
# Sparse rows are slow to write out, so their Gram matrix serves until some seven digits are left.
_SPARSE_SHARE = 1e-9
_AXES_AT_ONCE, _DEEP = 128, 256


class LeftOut:
    """What is found. Arrays are over alphas, targets and rows, in that order.

    Attributes
    ----------
    totals
        The weighted sum of squared residuals.
    residuals
        All of them, if they are kept. Zero at a row with no weight.
    solved
        The coefficients on all rows; for wide data, their duals.
    """

    def __init__(self, side: ShortSide, rows: Indices, shape: tuple[int, ...], keep: bool) -> None:
        self._side, self._rows = side, rows
        self.totals, self.solved = np.full(shape[:2], np.nan), np.zeros((*shape[:2], side.size))
        self.residuals = np.zeros(shape if keep else 0)

    @property
    def missing(self) -> Indices:
        """The places of the alphas that are still to do."""
        return np.flatnonzero(np.isnan(self.totals[:, 0]))

    def total(self, places: Indices, at: slice, residuals: Floats) -> Floats:
        """The sum over these rows. Their residuals are kept, if any are."""
        if len(self.residuals):
            self.residuals[places, :, self._rows[at, None]] = residuals.transpose(2, 0, 1)
        return np.asarray(np.square(residuals) @ self._side.weights[at])

    def coefficients(self, place: int, target: int) -> Floats:
        side, own = self._side, self.solved[place, target]
        return own if side.is_tall else side.design.matrix.adjoint(side.roots * own)


def leave_one_out(
    X: Matrix, Y: Floats, weights: Floats, alphas: Floats, intercept: bool, keep: bool
) -> LeftOut:
    """The residuals are summed as they come, since all of them would outweigh narrow data."""
    rows, shape = np.flatnonzero(weights), (len(alphas), *Y.T.shape)
    if len(rows) < 2:
        raise InputError("Leaving one row out needs 2 rows or more, but there is 1 sample.")
    if min(len(rows), X.shape[1]) > _LARGEST_SIDE:
        raise InputError(
            f"Leaving one row out needs at most {_LARGEST_SIDE:,} rows or that many columns, but "
            f"X is {X.shape[0]:,} × {X.shape[1]:,}. Give a number of folds as cv."
        )
    X.require_finite()
    if len(rows) < len(Y):
        X, Y, weights = uncopied(X).rows(rows), Y[rows], weights[rows]
    side = ShortSide(Design.of(X, intercept, weights), weights)
    Y = Y - intercept * np.average(Y, axis=0, weights=weights)
    found = LeftOut(side, rows, shape, keep)
    (_by_columns if side.is_tall else _by_rows)(side, np.ascontiguousarray(Y.T), alphas, found)
    return found


def _is_near_square(side: ShortSide) -> bool:
    matrix = side.design.matrix
    return LARGE_SIDE <= side.size > max(matrix.shape) / _ROWS_FOR_SVD and not matrix.is_sparse


def _lacks_room(side: ShortSide) -> bool:
    """For singular vectors, which are quicker than a QR for each of many alphas."""
    return _is_near_square(side) and is_large(side.design.matrix)


def _threads_for_squares(side: ShortSide) -> Any:
    return own_threads() if side.size < _FEW_FOR_THREADS else nullcontext()


def _by_columns(side: ShortSide, Y: Floats, alphas: Floats, found: LeftOut) -> None:
    design, (n, p) = side.design, side.design.matrix.shape
    if _is_near_square(side):
        with own_threads():
            qr = side.root if _lacks_room(side) else None
            for inverses in shifted_inverses(side, side.gram, qr, alphas):
                _add_tall(side, Y, inverses, side.runs, found)
                del inverses  # Frees its triangle before the next is made.
    if len(rest := found.missing):
        with _threads_for_squares(side):
            root = centred_root(Hessian(design, Diagonal(side.weights)).factor(), design.intercept)
            inverses = ByAxes(alphas, rest[np.argsort(alphas[rest])], root)
        with own_threads():
            runs = split(n, 1 + n * (p + found.totals.size) // BLOCK_ENTRIES)
            _add_tall(side, Y, inverses, runs, found)


def _add_tall(
    side: ShortSide, Y: Floats, inverses: Inverses, runs: list[slice], found: LeftOut
) -> None:
    """A row's leverage is its share of the intercept, and its weight times its quadratic form."""
    X, weights, places = side.design.matrix, side.weights, inverses.places
    share = side.design.intercept / weights.sum()

    def slopes(left: Floats) -> Floats:
        return X.adjoint(weights * left) - np.outer(left @ weights, side.means)

    # A solve errs by a share of what it fits, which may dwarf the residuals. So each alpha's answer
    # is found as a change from the first.
    first = inverses.solve(slopes(Y))[0]
    left = Y - X.apply(first) + (first @ side.means)[:, None]
    pulls, shrunk = np.split(inverses.solve(np.vstack([slopes(left), first])), 2, axis=1)
    changes = pulls - inverses.alphas[:, None, None] * shrunk

    def of_rows(at: slice) -> Floats:
        residuals = left[:, at] - np.tensordot(changes, (block := side.centred(at)).T, 1)
        residuals /= np.maximum(1 - weights[at] * (share + inverses.forms(block)), EPS)[:, None]
        return found.total(places, at, residuals)

    found.totals[places], found.solved[places] = sum_threads(of_rows, runs), first + changes


def _by_rows(side: ShortSide, Y: Floats, alphas: Floats, found: LeftOut) -> None:
    """Leverages are near 1 here, so 1 - leverage is found with no subtraction."""

    def note(places: Indices, residuals: Floats, duals: Floats) -> None:
        found.totals[places] = found.total(places, slice(None), residuals)
        found.solved[places] = duals

    with own_threads():
        for each in _by_inverses(side, Y, alphas):
            note(*each)
    if len(rest := found.missing):
        with _threads_for_squares(side):
            note(rest, *_by_basis(side, Y, alphas[rest]))


def _row_gram(side: ShortSide) -> Packed:
    """BBᵀ for the weighted rows B."""
    if not (matrix := side.design.matrix).is_sparse:
        return side.gram()
    B = matrix.compressed().multiply(side.roots[:, None])
    return Packed.of((B @ B.T).toarray())


def _by_inverses(
    side: ShortSide, Y: Floats, alphas: Floats
) -> Iterator[tuple[Indices, Floats, Floats]]:
    """Places of alphas, their left-out residuals and duals, from (BBᵀ + αI)⁻¹ while it is safe."""
    r, n, intercept = side.roots, side.size, side.design.intercept
    squares = np.zeros(n)

    def filler() -> Floats:
        """Centring empties this direction, which the intercept takes out anyway."""
        return np.asarray(intercept * np.sqrt(squares.mean() / (r @ r)) * r[None])

    def gram() -> Packed:
        squares[:] = (K := _row_gram(side)).diagonal()
        K.add(filler(), filler())
        return K

    def diagonal(inverses: Inverses, at: slice) -> Floats:
        return inverses.forms(np.eye(at.stop - at.start, n, at.start), at.start)

    root = (lambda alpha: side.root(alpha, filler())) if _lacks_room(side) else None
    for inverses in shifted_inverses(side, gram, root, alphas):
        left, along = np.split(inverses.solve(np.vstack([r * Y, r])), [-1], axis=1)
        parts = map_threads(partial(diagonal, inverses), split(n, -(-n // _AXES_AT_ONCE)))
        own, even = np.hstack(parts)[:, None], along * intercept / (along @ r)[..., None]
        kept, duals = own - even * along, left - even * (left @ r)[..., None]
        inflation = own[:, 0] * (squares + inverses.alphas[:, None])
        is_even = every(inflation.max(axis=1) <= _UNEVEN * inflation.min(axis=1))
        if not (is_even and every(kept >= _CANCELLED * own)):
            return
        yield inverses.places, duals / (r * kept), duals
        del inverses  # Frees its triangle before the next is made.


def _by_basis(side: ShortSide, Y: Floats, alphas: Floats) -> tuple[Floats, Floats]:
    """The same from a whole basis of the rows, of all that the intercept leaves."""
    matrix, first, roots = side.design.matrix, int(side.design.intercept), side.roots[:, None]
    gram: Any = _row_gram(side).square().T
    # The Gram matrix errs by a share of its largest variance, which the centring may have hidden.
    largest, blur = gram.diagonal().max(), DATA_ROUNDING
    # The reflection I - vvᵀ takes the intercept's column to the first axis.
    v = roots[:, 0] + np.linalg.norm(roots) * (np.arange(len(roots)) == 0)
    v *= np.sqrt(2 / (v @ v))
    image = blas.dsymv(1.0, gram, v, lower=1)
    gram = blas.dsyr2(-1.0, v, image - (v @ image) / 2 * v, lower=1, a=gram, overwrite_a=1)
    gram = np.asfortranarray(gram[first:, first:])
    squares, turn = linalg.eigh(gram, overwrite_a=True, driver="evd", check_finite=False)
    largest = max(squares[-1], largest)
    safe = _SPARSE_SHARE if matrix.is_sparse else SAFE_SHARE
    if not squares[0] + alphas.min() >= safe * largest:
        (n, p), triangle = matrix.shape, np.empty((0, len(squares)))
        for at in split(p, -(-p // max(4 * n, _DEEP))):
            B = matrix.columns(np.arange(p)[at]).dense() * roots
            B = B[first:] - np.outer(v[first:], v @ B)
            triangle = np.asarray(np.linalg.qr(np.vstack([triangle, B.T]), "r"))
        turn, values, _ = linalg.svd(triangle.T)
        squares, blur = values**2, DATA_ROUNDING**2
    # Repeated rows leave a residual that no alpha shrinks. Its rounding must not reach the other
    # rows, whose own residuals may be smaller still.
    basis, is_null = np.outer(-v, v[first:] @ turn), squares <= blur * largest
    basis[first:] += turn
    is_apart = np.linalg.norm(basis[:, is_null], axis=1) < _LEAK
    basis[np.ix_(is_apart, is_null)] = 0
    kept = alphas[:, None] / (np.where(is_null, 0, squares) + alphas[:, None])
    parts = (side.roots * Y) @ basis * kept[:, None]
    residuals = np.tensordot(parts, basis.T, 1) / (side.roots * (kept @ basis.T**2))[:, None]
    parts[..., is_null] = 0
    return residuals, np.tensordot(parts / alphas[:, None, None], basis.T, 1)
