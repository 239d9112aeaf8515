"""Alternating least squares, with the number of factors following the penalty."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from fitproof.arrays import Floats
from fitproof.models.ratings.factors import balanced, centred, only, resized, with_spares
from fitproof.models.ratings.problem import Model, Observed, Penalties
from fitproof.threads import split, sum_threads

_SWEEPS = 4
_STRIDE = 1.5
_SPARES = 6
_WORK_PER_CALL = 2**21


@dataclass(frozen=True, eq=False)
class Round:
    """A model, the last sweep's fall in the objective, and whether more factors are called for."""

    model: Model
    fall: float
    is_growing: bool


class Alternation:
    """The nuclear norm is the least ½‖U‖² + ½‖V‖² over factors, so each side is a ridge problem."""

    def __init__(self, observed: Observed, most_rank: int) -> None:
        self.observed, self.most_rank = observed, most_rank
        self.by_user = observed.matrix(observed.values)
        self.by_item = self.by_user.T.tocsr()
        self.random = np.random.default_rng(0)

    def rounds(self, model: Model, penalties: Penalties) -> Iterator[Round]:
        """Ever better models, without end."""
        penalty, alive = penalties.nuclear, np.ones(model.rank, dtype=bool)
        wanted = model.rank + _SPARES
        while True:
            if math.isfinite(penalty):
                model = with_spares(model, alive, min(wanted, self.most_rank), penalty, self.random)
            # Biases under a heavy ridge would take thousands of sweeps to carry this shift.
            shift = model.residuals(self.observed).mean()
            model = replace(model, intercept=model.intercept + shift)
            for _ in range(_SWEEPS):
                model, fall = self._sweep(model, penalties)
            alive = np.ones(model.rank, dtype=bool)
            if model.rank:
                model, alive = resized(model, self.observed, penalty)
            count = int(alive.sum())
            yield Round(only(model, alive), fall, 0 < count == wanted < self.most_rank)
            wanted = count + max(_SPARES, count // (2 if alive.all() else 8))

    def _sweep(self, model: Model, penalties: Penalties) -> tuple[Model, float]:
        U, V, b = model.user_factors, model.item_factors, model.item_bias
        ridge = np.full(model.rank + 1, penalties.nuclear)
        ridge[0] = penalties.user
        a, U, first = _improved(self.by_user, model.user_bias, U, model.intercept + b, V, ridge)
        ridge[0] = penalties.item
        b, V, second = _improved(self.by_item, b, V, model.intercept + a, U, ridge)
        model = replace(model, user_bias=a, item_bias=b, user_factors=U, item_factors=V)
        return balanced(centred(model, penalties), penalties.nuclear), first + second


def _improved(
    ratings: csr_array, bias: Floats, own: Floats, offsets: Floats, other: Floats, ridge: Floats
) -> tuple[Floats, Floats, float]:
    """Better biases and factors for the rows of `ratings`, and the fall in the objective."""
    from fitproof.kernels.ratings import SCRATCH_ROWS, improve_rows

    rows = np.ascontiguousarray(np.column_stack([bias, own]))
    features = np.ascontiguousarray(np.column_stack([np.ones(len(other)), other]))
    fixed = ratings.indices, ratings.data, features, offsets, ridge, _STRIDE

    def improve(part: slice) -> float:
        starts = ratings.indptr[part.start : part.stop + 1]
        return improve_rows(starts, *fixed, rows[part], np.empty((SCRATCH_ROWS, len(ridge))))

    fall = sum_threads(improve, split(len(rows), ratings.nnz * len(ridge) // _WORK_PER_CALL))
    return rows[:, 0], rows[:, 1:], fall
