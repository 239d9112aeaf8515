"""An entropy with linear costs under a few linear rows, by Newton's method on the rows' duals.

The duals y give w = exp(-(cost + Aᵀy)/weight - 1), within its bounds. The dual function is smooth,
and its slope is what the rows miss by.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from fitproof.arrays import EPS, SMALLEST, Floats
from fitproof.operators.lean import above
from fitproof.program.point import Dual, Point
from fitproof.program.program import Program
from fitproof.program.smooth_part import entropies, is_linear, is_linear_constraint, linear_costs
from fitproof.solvers.solver import Clue, Context

# The Hessian is dense, with a row for each dual.
_MOST_ROWS, _FEW_ENTRIES = 500, 50_000
_USUAL_STEPS, _STEPS, _DOUBLINGS = 8, 100, 12
# A step may raise a logarithm by so much beyond the largest.
_LONGEST = 5.0
# Shares of the Hessian's diagonal. The least lets redundant rows be factored, and more shortens a
# step that rows at their ends, or entries at their bounds, have misled.
_DAMPINGS = 10.0 ** np.arange(-13, 6)


class _Trial(NamedTuple):
    y: Floats
    logs: Floats
    w: Floats
    value: float
    rounding: float


def by_duals(program: Program, context: Context) -> Point | None:
    """None for any other program, and where the steps do not settle."""
    h, own = program.penalty, entropies(program)
    held = [p for p in program.pieces if p not in own and not is_linear(p)]
    is_bent = program.has_loss or h.has_l2 or not all(map(is_linear_constraint, held))
    if is_bent or not 0 < sum(piece.design.shape[0] for piece in held) <= _MOST_ROWS:
        return None
    rows = above([piece.design.lean() for piece in held])
    is_dense = rows.shape[0] * rows.shape[1] <= max(4 * len(rows.values), _FEW_ENTRIES)
    A = rows.toarray() if is_dense else rows.tocsr()
    b = np.concatenate([piece.argument(0 * h.l1) for piece in held])
    low, high = np.concatenate([(p.function.low, p.function.high) for p in held], axis=1)
    weight, cost, sizes = sum(p.weight for p in own), linear_costs(program) + h.l1, abs(A)

    def at(y: Floats) -> _Trial:
        logs = -(cost + y @ A) / weight - 1
        w = h.project(np.exp(logs))
        terms = np.append(weight * w * (np.log(np.maximum(w, SMALLEST)) - logs - 1), y * b)
        return _Trial(y, logs, w, terms.sum(), 100 * EPS * np.abs(terms).sum())

    def listed(y: Floats) -> list[Dual]:
        duals = iter(np.split(y, np.cumsum([piece.design.shape[0] for piece in held])))
        return [
            Dual(next(duals) if p in held else None if p in own else p.weighted.low)
            for p in program.pieces
        ]

    with np.errstate(all="ignore"):
        here, before, first = at(np.zeros(len(b))), np.inf, 0
        for count in range(_STEPS):
            if count >= _USUAL_STEPS and count.bit_count() == 1:
                context.refuse_if_shown(program, Clue(listed(here.y)))
            z = A @ here.w + b
            free = np.flatnonzero((here.y != 0) | np.isinf(np.where(z > 0, high, low)))
            miss = (np.abs(z) / (sizes @ here.w + np.abs(b) + SMALLEST))[free].max(initial=0)
            if miss <= 4 * EPS or before / 2 < miss < 1e3 * EPS:
                break
            B, bends, before = A[free], here.w * (here.w == np.exp(here.logs)) / weight, miss
            H = (B * bends) @ B.T
            H = H.toarray() if sparse.issparse(H) else H
            if context.is_late():
                return None
            diagonal = np.diag((B * B) @ here.w / weight + SMALLEST)
            room = max(here.logs.max(), 0.0) + _LONGEST - here.logs
            for k in range(first, len(_DAMPINGS)):
                _, way, failed = lapack.dposv(H + _DAMPINGS[k] * diagonal, z[free])
                y, rises = here.y.copy(), -(way @ B) / weight
                y[free] += way * (room / rises)[rises > room].min(initial=1)
                trial = at(np.minimum(np.maximum(y, low), high))
                gain = trial.value - here.value + here.rounding
                if not failed and gain >= 0.1 * abs(z @ (trial.y - here.y)):
                    break
            else:
                context.refuse_if_shown(program, Clue(listed(here.y)))
                return None
            # Far above its place, a logarithm falls by only one in each of Newton's steps.
            for _ in range(_DOUBLINGS):
                if not rises.min() < -0.5:
                    break
                further = at(np.minimum(np.maximum(2 * trial.y - here.y, low), high))
                if not further.value > trial.value + trial.rounding:
                    break
                trial = further
            else:
                context.refuse_if_shown(program, Clue(listed(trial.y)))
            here, first = trial, max(k - 2, 0)
        else:
            return None
    point = program.loss.at(here.w)
    point.duals = listed(here.y)
    return point
