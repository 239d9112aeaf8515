"""Alternating least squares, with the number of factors following the penalty.

Between sweeps the factors are changed as a whole, in ways that single rows would take long to find.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.linalg import lstsq
from scipy.sparse import csr_array

from fitproof.arrays import EPS, Floats, Mask, aligned_zeros
from fitproof.models.ratings.few import improve_few, products_of_few, pulls_of_few
from fitproof.models.ratings.problem import Factorisation, Observed, Penalties
from fitproof.threads import map_threads

# Between two resizings, each of which reads all the ratings several times.
_SWEEPS = 4
# Over-relaxation. Any stride below 2 still lowers the objective.
_STRIDE = 1.5
# Tiny factors that stand ready to grow. More find the rank in fewer rounds, but slow each sweep.
_SPARES = 10
# Ratings times factors: enough to outweigh a thread's start, and short enough for Ctrl-C.
_WORK_PER_CALL = 2**19
# NumPy fits so few in less time than Numba takes to load.
_FEW_RATINGS = 4000
# While a sweep gains this much for each rating, single precision's rounding is lost in its steps.
_ROUGH_FALL = 1e-10
# As shares of the penalty: a spare factor's singular value, and one that is lost in rounding.
_SPARE, _LOST = 1e-8, 1e-13


@dataclass(frozen=True, eq=False)
class Round:
    """A model, the last sweep's fall in the objective, and whether more factors are called for."""

    model: Factorisation
    fall: float
    is_growing: bool


class Alternation:
    """The nuclear norm is the least ½‖U‖² + ½‖V‖² over factors, so each side is a ridge problem."""

    def __init__(self, observed: Observed, most_rank: int) -> None:
        self.observed, self.most_rank = observed, most_rank
        self.by_user = observed.matrix(observed.values)
        self.by_item = self.by_user.T.tocsr()
        self.random = np.random.default_rng(0)

    def rounds(self, model: Factorisation, penalties: Penalties) -> Iterator[Round]:
        """Ever better models, without end."""
        penalty, wanted, fall = penalties.nuclear, model.rank + _SPARES, math.inf
        alive, miss = np.ones(model.rank, dtype=bool), self.residuals(model).mean()
        while True:
            if math.isfinite(penalty):
                model = _with_spares(
                    model, alive, min(wanted, self.most_rank), penalty, self.random
                )
            # Biases under a heavy ridge would take thousands of sweeps to carry this shift.
            model = replace(model, intercept=model.intercept + miss)
            size = len(self.observed)
            is_rough = model.rank and size > _FEW_RATINGS and fall > _ROUGH_FALL * size
            kind = np.float32 if is_rough else np.float64
            model, fall = self._swept(model, penalties, kind)
            model = _balanced(model, penalties)
            model, alive, miss = self._resized(model, penalty, kind)
            count = int(alive.sum())
            yield Round(_only(model, alive), fall, 0 < count == wanted < self.most_rank)
            wanted = count + max(_SPARES, count // (2 if alive.all() else 8))

    def residuals(self, model: Factorisation) -> Floats:
        return self.observed.values - model.intercept - _products(self.by_user, *_tables(model))

    def _swept(
        self, model: Factorisation, penalties: Penalties, kind: Any
    ) -> tuple[Factorisation, float]:
        """A better model, and the last sweep's fall in the objective."""
        (users, items), end = _tables(model, kind), 2 + model.rank
        ridges = np.zeros((2, users.shape[1]), users.dtype)
        ridges[0, 0], ridges[1, 1] = penalties.user, penalties.item
        ridges[:, 2:end] = penalties.nuclear
        stride = _STRIDE if model.rank else 1.0  # A bias alone is solved outright.
        for _ in range(_SWEEPS):
            fall = _improve(self.by_user, model.intercept, users, items, ridges[0], stride)
            fall += _improve(self.by_item, model.intercept, items, users, ridges[1], stride)
        parts = users[:-1, 0], items[:-1, 1], users[:-1, 2:end], items[:-1, 2:end]
        return Factorisation(model.intercept, *(part.astype(np.float64) for part in parts)), fall

    def _resized(
        self, model: Factorisation, penalty: float, kind: Any
    ) -> tuple[Factorisation, Mask, float]:
        """A Newton step on balanced factors' sizes; which stay above zero; and the mean residual.

        Alternation only multiplies a factor, so near the threshold it is slow to grow or die.
        Those that die are kept as tiny spares, which turn towards the residual's top directions.
        """
        U, V, own = model.user_factors, model.item_factors, slice(2, 2 + model.rank)
        ratings, (users, items) = self.by_user, _tables(model, kind)
        pulls, squares = _pulls(ratings, model.intercept, users, items)
        miss = pulls[:, 0].sum(dtype=np.float64) / ratings.nnz
        if not model.rank:
            return model, np.ones(0, dtype=bool), miss
        sizes = np.einsum("ij,ij->j", U, U)
        slope = np.einsum("ij,ij->j", U, pulls[:, own]) - penalty * sizes
        bend = np.einsum("ij,ij,ij->j", U, U, squares[:, own])
        least = _SPARE * np.minimum(penalty, sizes.max()) / sizes - 1
        growth = np.fmax(slope / np.maximum(bend, (_LOST * sizes) ** 2), least)
        # The factors overlap on the rated pairs, so the steps together may be too long.
        users[:, :2], users[:-1, own] = 0, U * growth
        moves = _products(ratings, users, items)
        gain, cost = slope @ growth, moves @ moves
        share = gain / cost if 0 < 1.5 * gain < cost else 1.0
        scales = np.sqrt(1 + share * growth)
        model = replace(model, user_factors=U * scales, item_factors=V * scales)
        return model, growth > least, miss - share * moves.mean()


def _tables(model: Factorisation, kind: Any = np.float64) -> tuple[Floats, Floats]:
    """Rows [bias, 1, factors] for the users and [1, bias, factors] for the items.

    Each table ends in a row of zeros, and in columns of zeros that fill whole vector registers.
    """
    tables, end = [], 2 + model.rank
    sides = (model.user_bias, model.user_factors), (model.item_bias, model.item_factors)
    for side, (bias, factors) in enumerate(sides):
        table = aligned_zeros((len(bias) + 1, end + -end % (32 // np.dtype(kind).itemsize)), kind)
        table[:-1, side], table[:-1, 1 - side], table[:-1, 2:end] = bias, 1, factors
        tables.append(table)
    return tables[0], tables[1]


def _parts(ratings: csr_array, width: int) -> list[slice]:
    """Runs of rows with about as many ratings each. An even number suits the threads."""
    count = 2 * (ratings.nnz * width // (2 * _WORK_PER_CALL)) or 1
    cuts = np.searchsorted(ratings.indptr, np.arange(1, count) * ratings.nnz // count)
    return [slice(*ends) for ends in pairwise([0, *cuts, ratings.shape[0]])]


def _products(ratings: csr_array, own: Floats, other: Floats) -> Floats:
    """The product of the two tables' rows, at each rating."""
    if ratings.nnz <= _FEW_RATINGS:
        return products_of_few(ratings, other, own)
    from fitproof.kernels.ratings import predict_rows

    out = np.empty(ratings.nnz)

    def predict(part: slice) -> None:
        starts = ratings.indptr[part.start : part.stop + 1]
        predict_rows(own[part], starts, ratings.indices, other, out)

    map_threads(predict, _parts(ratings, own.shape[1] // 3))
    return out


def _pulls(
    ratings: csr_array, intercept: float, own: Floats, other: Floats
) -> tuple[Floats, Floats]:
    """For each row of `ratings`, Σ residual·partner and Σ partner² over the other side's rows."""
    values = np.subtract(ratings.data, intercept, dtype=own.dtype)
    if ratings.nnz <= _FEW_RATINGS:
        return pulls_of_few(ratings, values, other, own[:-1])
    from fitproof.kernels.ratings import pull_rows

    pulls, squares = np.zeros((2, *own[:-1].shape), own.dtype)

    def pull(part: slice) -> None:
        starts = ratings.indptr[part.start : part.stop + 1]
        pull_rows(values, starts, ratings.indices, other, own[part], pulls[part], squares[part])

    map_threads(pull, _parts(ratings, own.shape[1]))
    return pulls, squares


def _improve(
    ratings: csr_array, intercept: float, own: Floats, other: Floats, ridge: Floats, stride: float
) -> float:
    """Write better rows for `ratings`, and give the fall in the objective."""
    if ratings.nnz <= _FEW_RATINGS:
        return improve_few(ratings, ratings.data - intercept, other, ridge, stride, own[:-1])
    from fitproof.kernels.ratings import SCRATCH_ROWS, improve_rows

    values = np.subtract(ratings.data, intercept, dtype=own.dtype)
    fixed = ratings.indices, other, ridge, stride

    def improve(part: slice) -> float:
        starts = ratings.indptr[part.start : part.stop + 1]
        scratch = aligned_zeros((SCRATCH_ROWS, len(ridge)), own.dtype.type)
        return improve_rows(values, starts, *fixed, own[part], scratch)

    return sum(map_threads(improve, _parts(ratings, ridge.nbytes // 8)))


class _Side:
    """One side's biases and factors. The factors are `given` + `shift`, and are read only once."""

    def __init__(self, bias: Floats, factors: Floats) -> None:
        self.bias, self.given, self.shift = bias, factors, np.zeros(factors.shape[1])
        self.mean = np.ones(len(bias)) @ factors / len(bias)
        self.varying = factors.T @ factors - len(bias) * np.outer(self.mean, self.mean)

    def trade(self, other: "_Side", ratio: float) -> None:
        """A shift of one side's factors is undone by the other side's biases.

        The mean of their change costs nothing, since it passes to the intercept.
        """
        stiffness = ratio * len(self.bias)
        pull = (other.bias - other.bias.mean()) @ other.given - stiffness * self.mean
        bend = other.varying + stiffness * np.eye(len(pull))
        self.shift = lstsq(bend, pull, EPS * len(pull), check_finite=False, lapack_driver="gelsy")[
            0
        ]
        other.bias = other.bias - other.given @ self.shift - other.shift @ self.shift

    def root(self) -> Floats:
        mean = self.mean + self.shift
        values, vectors = np.linalg.eigh(self.varying + len(self.bias) * np.outer(mean, mean))
        return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))

    def turned(self, turn: Floats) -> Floats:
        factors = self.given @ turn
        factors += self.shift @ turn
        return factors


def _balanced(model: Factorisation, penalties: Penalties) -> Factorisation:
    """The same predictions, shared among intercept, biases and factors at the least penalty.

    The factors are orthogonal and of equal length on both sides, largest first. Half of their
    squares then add up to the nuclear norm.
    """
    U, V = model.user_factors, model.item_factors
    users, items = _Side(model.user_bias, U), _Side(model.item_bias, V)
    if model.rank:
        users.trade(items, penalties.nuclear / penalties.item)
        items.trade(users, penalties.nuclear / penalties.user)
        left, right = users.root(), items.root()
        P, sizes, Qt = np.linalg.svd(left.T @ right)
        kept = sizes > _LOST * max(sizes[0], penalties.nuclear)
        roots = np.sqrt(sizes[kept])
        U, V = users.turned(right @ Qt[kept].T / roots), items.turned(left @ P[:, kept] / roots)
    a, b = users.bias, items.bias
    return Factorisation(model.intercept + a.mean() + b.mean(), a - a.mean(), b - b.mean(), U, V)


def _with_spares(
    model: Factorisation, kept: Mask, rank: int, penalty: float, random: np.random.Generator
) -> Factorisation:
    """Exactly `rank` factors: the kept ones, then the others, then new tiny ones."""
    order = np.argsort(~kept, kind="stable")[:rank]

    def widened(factors: Floats) -> Floats:
        new = random.standard_normal((len(factors), rank - len(order)))
        own = factors[:, : len(order)] if kept[:rank].all() else factors.take(order, axis=1)
        return np.hstack([own, new * np.sqrt(_SPARE * penalty / len(factors))])

    return replace(
        model, user_factors=widened(model.user_factors), item_factors=widened(model.item_factors)
    )


def _only(model: Factorisation, kept: Mask) -> Factorisation:
    U, V = (f.compress(kept, axis=1) for f in (model.user_factors, model.item_factors))
    return replace(model, user_factors=U, item_factors=V)
