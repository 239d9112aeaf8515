"""Proof that no optimum exists: a direction along which the loss falls for ever."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices
from fitproof.functions.smooth import Escapes
from fitproof.operators.design import Design
from fitproof.program.point import Point
from fitproof.program.separable import Separable
from fitproof.threads import interruptibly

# A row may be on the wrong side by this share of the terms that make up its prediction.
_ROUNDING = 2e-14
# Up to here the linear program is quick enough that a short list of names is worth it.
_FEW_COLUMNS = 60
# The largest dense least-squares problem, 32 MB, that is spent on sharpening a direction.
_MOST_ENTRIES = 4_000_000


def escape_direction(point: Point, penalty: Separable, deadline: float) -> Floats | None:
    """Find a direction of θ that lowers the objective without end.

    None if none is found in time.
    """
    loss, columns = point.loss, penalty.unchecked()
    if not loss.function.can_escape or len(columns) == 0:
        return None
    columns = columns[~loss.blank[columns]]
    search = _EscapeSearch(
        loss.design.columns(columns), loss.function.escapes(), penalty.take(columns)
    )
    if len(columns) == 0 or not search.escapes.falling.any():
        return None
    # The linear program names the fewest columns, but is slow when there are many.
    found = search.guess(point.theta[columns]) if len(columns) > _FEW_COLUMNS else None
    found = search.by_linear_program(deadline) if found is None else found
    if found is None:
        return None
    direction = np.zeros(loss.size)
    direction[columns] = found
    return direction


@dataclass(frozen=True, eq=False)
class _EscapeSearch:
    design: Design
    escapes: Escapes
    bounds: Separable

    def _rows(self, rows: Indices) -> Any:
        M = self.escapes.M[rows]
        used = np.unique(M.indices)
        return M[:, used] @ self.design.rows(used).compressed()

    def wrongness(self, direction: Floats) -> tuple[Floats, bool]:
        """How far each row goes the wrong way, as a share of its terms; and whether any gains."""
        sides, first = self.escapes.M @ self.design.apply(direction), int(self.design.intercept)
        terms = self.design.matrix.absolute_apply(np.abs(direction[first:]))
        terms += np.abs(direction[:first]).sum() + np.abs(self.design.shift) @ np.abs(
            direction[first:]
        )
        shares = sides / (abs(self.escapes.M) @ terms + 1e-300)
        # A gain must be well clear of what is forgiven as rounding.
        gains = bool(shares[self.escapes.falling].max() > 100 * _ROUNDING)
        return np.where(self.escapes.level, np.abs(shares), -shares), gains

    def proves(self, direction: Floats) -> bool:
        blocked = np.isfinite(np.where(direction > 0, self.bounds.upper, self.bounds.lower))
        wrong, gains = self.wrongness(direction)
        return gains and wrong.max() <= _ROUNDING and not (blocked & (direction != 0)).any()

    def guess(self, theta: Floats) -> Floats | None:
        """Try the column that goes one way on every row, and then the solver's own coefficients."""
        guesses = [theta]
        if self.design.matrix.is_sparse and self.design.matrix.is_explicit:
            sides = sparse.csc_array(self._rows(np.arange(len(self.escapes.level)))).sign()
            net = sides.T @ self.escapes.falling.astype(float)
            guesses.insert(0, np.sign(net) * (np.abs(net) == abs(sides).sum(axis=0)))
        return next(filter(self.proves, guesses), None)

    def by_linear_program(self, deadline: float) -> Floats | None:
        """Solve for the direction on a growing set of rows, until it suits them all."""
        escapes, batch = self.escapes, max(200, 4 * self.design.shape[1])
        rows: Indices = np.arange(0, len(escapes.level), max(1, len(escapes.level) // batch))
        scale = np.sqrt(self.design.squared_norms(None))
        total = self.design.adjoint(escapes.M.T @ escapes.falling.astype(float)) / scale
        open_sides = np.concatenate([np.isinf(self.bounds.upper), np.isinf(self.bounds.lower)])
        while total.any() and time.monotonic() < deadline:
            A = self._rows(rows) @ sparse.diags_array(1 / scale)
            A = sparse.diags_array(1 / np.maximum(abs(A).max(axis=1).toarray().ravel(), 1e-300)) @ A
            scaled = _sparsest(
                A, escapes.level[rows], total / np.abs(total).max(), open_sides, deadline
            )
            if scaled is None:
                return None
            direction = _without_rounding(scaled) / scale
            if self.proves(direction):
                return direction
            sharper = _without_rounding(_onto_edges(A, scaled)) / scale
            if self.proves(sharper):
                return sharper
            wrong = self.wrongness(direction)[0]
            wrong[rows] = 0
            worst = np.argsort(-wrong)[:batch]
            if not wrong[worst[0]] > _ROUNDING:
                return None
            rows = np.append(rows, worst[wrong[worst] > _ROUNDING])
        return None


def _without_rounding(d: Floats) -> Floats:
    return np.where(np.abs(d) > _ROUNDING * np.abs(d).max(), d, 0)


def _onto_edges(A: Any, d: Floats) -> Floats:
    """Make zero the entries of A d that are nearly so. The zeros of d stay."""
    used = np.flatnonzero(d)
    # Well above the linear program's tolerance. `proves` checks whatever comes of it.
    edges = sparse.csr_array(A)[np.abs(A @ d) <= 1e-8 * (abs(A) @ np.abs(d))][:, used]
    if not 0 < np.prod(edges.shape) <= _MOST_ENTRIES:
        return d
    moved = d.copy()
    moved[used] -= np.linalg.lstsq(edges.toarray(), edges @ d[used])[0]
    return moved


def _sparsest(A: Any, level: Any, total: Floats, open_sides: Any, deadline: float) -> Floats | None:
    """The d of least L1 norm with A d ≥ 0, A[level] d = 0 and total·d ≥ 1."""
    from scipy.optimize import linprog

    signed = sparse.hstack([A, -A], format="csr")
    below = -sparse.vstack([signed[~level], np.append(total, -total)[None]])
    # HiGHS takes no tighter tolerance.
    options = {
        "primal_feasibility_tolerance": 1e-10,
        "time_limit": max(deadline - time.monotonic(), 0),
    }
    found = interruptibly(
        lambda: linprog(
            np.ones(signed.shape[1]),
            A_ub=below,
            b_ub=np.append(np.zeros(below.shape[0] - 1), -1),
            A_eq=signed[level],
            b_eq=np.zeros(level.sum()),
            bounds=np.column_stack([np.zeros(len(open_sides)), np.where(open_sides, np.inf, 0)]),
            options=options,
        )
    )
    return np.subtract(*np.split(found.x, 2)) if found.status == 0 else None
