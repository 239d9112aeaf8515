"""Proof that no optimum exists: a direction along which the loss falls for ever."""

from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices
from fitproof.operators.design import Design
from fitproof.terms.functions import Escapes
from fitproof.terms.separable import Separable
from fitproof.terms.smooth import SmoothLoss

# A row may be on the wrong side by this share of the terms that make up its prediction.
_ROUNDING = 1e-12
_ROUNDS = 200


def escape_direction(loss: SmoothLoss, penalty: Separable) -> Floats | None:
    """Find a direction of θ, with few non-zeros, that lowers the objective without end.

    A linear program is solved on a growing set of rows until its answer suits them all.
    """
    columns = penalty.unchecked()
    columns = columns[loss.norms[columns] > 0]
    if not loss.function.can_escape or len(columns) == 0:
        return None
    escapes, design = loss.function.escapes(), loss.design.columns(columns)
    falling = ~escapes.level
    if not falling.any():
        return None
    scale = np.sqrt(design.squared_norms(None) / design.shape[0])
    total = design.adjoint(escapes.M.T @ falling.astype(float)) / scale
    if not total.any():
        return None
    part = penalty.take(columns)
    open_sides = np.concatenate([np.isinf(part.upper), np.isinf(part.lower)])
    batch = max(200, 4 * len(columns))
    rows: Indices = np.arange(0, len(falling), max(1, len(falling) // batch))
    for _ in range(_ROUNDS):
        A = _constraint_rows(design, escapes, rows) @ sparse.diags_array(1 / scale)
        scaled = _sparsest(A, escapes.level[rows], total / np.abs(total).max(), open_sides)
        if scaled is None:
            return None
        sides = escapes.M @ design.apply(scaled / scale)
        wrong = np.where(escapes.level, np.abs(sides), -sides)
        noise = _ROUNDING * max(np.abs(scaled).sum(), np.abs(sides).max())
        if wrong.max() <= noise:
            direction = np.zeros(loss.size)
            direction[columns] = np.where(np.abs(scaled) > noise, scaled / scale, 0)
            return direction if sides.max() > 100 * noise else None
        wrong[rows] = 0
        worst = np.argsort(-wrong)[:batch]
        if not wrong[worst[0]] > noise:
            return None
        rows = np.append(rows, worst[wrong[worst] > noise])
    return None


def _constraint_rows(design: Design, escapes: Escapes, rows: Indices) -> Any:
    M = escapes.M[rows]
    used = np.unique(M.indices)
    return M[:, used] @ design.rows(used).compressed()


def _sparsest(A: Any, level: Any, total: Floats, open_sides: Any) -> Floats | None:
    """The d of least L1 norm with A d ≥ 0, A[level] d = 0 and total·d ≥ 1."""
    from scipy.optimize import linprog

    signed = sparse.hstack([A, -A], format="csr")
    below = -sparse.vstack([signed[~level], np.append(total, -total)[None]])
    found = linprog(
        np.ones(signed.shape[1]),
        A_ub=below,
        b_ub=np.append(np.zeros(below.shape[0] - 1), -1),
        A_eq=signed[level],
        b_eq=np.zeros(level.sum()),
        bounds=np.column_stack([np.zeros(len(open_sides)), np.where(open_sides, np.inf, 0)]),
        options={"primal_feasibility_tolerance": 1e-10},
    )
    return np.subtract(*np.split(found.x, 2)) if found.status == 0 else None
