"""Solve a program's optimality conditions on some of its columns and rows, to rounding."""

from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import EPS, Floats, Indices
from fitproof.operators.sparse import entries_of
from fitproof.operators.sparse_factors import symmetric_lu
from fitproof.program.standard_form import StandardForm
from fitproof.solvers.steps.dense_solve import Solve, dense_solve

# A shift, in balanced units, lets redundant rows be factored, and refinement takes it out again.
# Without pivoting only the first is sure to be stable, but pivoting can fill the factor. Each goes
# with the miss, in roundings, that ends the tries.
_TRIES = ((1e-7, False, 2.0), (1e-13, False, 100.0), (1e-14, True, 0.0))
_REFINEMENTS = 12
# Where all that is to balance is zero, this will do for a miss.
_LEAST_SIZE = 1e-25
# LAPACK factors a system of this size before SuperLU has ordered it.
_DENSE_SIZE = 150
# A row is full with this many times the root of the size in entries. Such rows are written out.
_FULL, _MOST_BORDER = 5, 20_000_000


class Conditions:
    """[[Q, Aᵀ], [A, 0]] on these columns and rows, with a diagonal added."""

    def __init__(self, form: StandardForm, free: Indices, rows: Indices, diagonal: Floats) -> None:
        self._K = _matrix(form, free, rows, diagonal)
        self._signs = np.where(np.arange(len(diagonal)) < len(free), 1.0, -1.0)

    def solve(self, side: Floats, start: Floats | None = None) -> Floats | None:
        """Of many solutions, a short one. It is refined to the rounding of `start`, if given."""
        K, step, left, is_row = self._K, 0 * side, side, self._signs < 0
        for shift, pivots, enough in _TRIES:
            if (solve := _factored(K, shift * self._signs, pivots)) is None:
                continue
            # Duals may dwarf the unknowns, so each half of the conditions has its own scale.
            sizes = abs(K) @ np.abs(100 * solve(side) if start is None else start) + np.abs(side)
            weights = 1 / (EPS * np.bincount(is_row, sizes) + _LEAST_SIZE)[is_row.view(np.int8)]
            miss = weights @ np.abs(left)
            for _ in range(_REFINEMENTS):
                trial = step + solve(left)
                rest = side - K @ trial
                if not weights @ np.abs(rest) < miss / 2:
                    break
                step, left, miss = trial, rest, weights @ np.abs(rest)
                if miss < 0.01:
                    break
            if miss <= enough:
                break
        return step if np.isfinite(step).all() else None


def _matrix(form: StandardForm, free: Indices, rows: Indices, diagonal: Floats) -> Any:
    Q, n, size = form.Q, len(free), len(diagonal)
    across, down, values = _entries(form.A, rows, free)
    parts = [(across + n, down, values), (down, across + n, values)]
    if sparse.issparse(Q):
        parts.append(_entries(Q, free, free))
    if isinstance(Q, np.ndarray) or size <= _DENSE_SIZE:
        if size <= 3 * n + _DENSE_SIZE:
            K = np.diag(diagonal)
            for across, down, values in parts:
                K[across, down] += values
            if isinstance(Q, np.ndarray):
                K[:n, :n] += Q if n == len(Q) else Q.take(free, 0).take(free, 1)
            return K
        parts.append(_entries(sparse.csc_array(Q), free, free))
    parts.append((np.arange(size), np.arange(size), diagonal))
    across, down, values = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csc_array((values, (across, down)), (size, size))


def _entries(M: Any, rows: Indices, columns: Indices) -> tuple[Indices, Indices, Floats]:
    """Those of a matrix by columns, in these rows and columns. SciPy's indexing is slower."""
    across, down = np.full(M.shape[0], -1), np.full(M.shape[1], -1)
    across[rows], down[columns] = np.arange(len(rows)), np.arange(len(columns))
    across, down = across[M.indices], down[entries_of(M)[1]]
    kept = np.flatnonzero((across >= 0) & (down >= 0))
    return across[kept], down[kept], M.data[kept]


def _factored(K: Any, shifts: Floats, pivots: bool) -> Solve | None:
    shifted = K.copy()
    if sparse.issparse(K):
        from scipy.sparse.linalg import splu

        shifted.setdiag(K.diagonal() + shifts)
        try:
            return splu(shifted).solve if pivots else _bordered(shifted)
        except RuntimeError:
            return None
    shifted.flat[:: len(K) + 1] += shifts
    return dense_solve(shifted)


def _bordered(K: Any) -> Solve | None:
    """Full rows are eliminated last and apart: to order them takes the square of their length."""
    is_full = np.diff(K.indptr) > _FULL * np.sqrt(K.shape[0])
    if not 0 < is_full.sum() * K.shape[0] <= _MOST_BORDER or is_full.all():
        return symmetric_lu(K).solve  # type: ignore[no-any-return]
    full, rest = np.flatnonzero(is_full), np.flatnonzero(~is_full)
    inner, columns = symmetric_lu(K[:, rest][rest]), K[:, full].toarray()
    moves = inner.solve(border := columns[rest])
    if (outer := dense_solve(columns[full] - border.T @ moves)) is None:
        return None

    def solve(side: Floats) -> Floats:
        found = np.empty(len(side))
        found[full] = outer(side[full] - side[rest] @ moves)
        found[rest] = inner.solve(side[rest]) - moves @ found[full]
        return found

    return solve
