"""Alternating least squares, with the number of factors following the penalty.

Between sweeps the factors are changed as a whole, in ways that single rows would take long to find.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from fitproof.arrays import Floats, Mask
from fitproof.models.ratings.problem import Factorisation, Observed, Penalties
from fitproof.threads import split, sum_threads

# Between two resizings, each of which reads all the ratings several times.
_SWEEPS = 4
# Over-relaxation. Any stride below 2 still lowers the objective.
_STRIDE = 1.5
# Tiny factors that stand ready to grow. More find the rank in fewer rounds, but slow each sweep.
_SPARES = 6
# Ratings times factors: enough to outweigh a thread's start, and short enough for Ctrl-C.
_WORK_PER_CALL = 2**21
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
        penalty, alive = penalties.nuclear, np.ones(model.rank, dtype=bool)
        wanted = model.rank + _SPARES
        while True:
            if math.isfinite(penalty):
                model = _with_spares(
                    model, alive, min(wanted, self.most_rank), penalty, self.random
                )
            # Biases under a heavy ridge would take thousands of sweeps to carry this shift.
            shift = model.residuals(self.observed).mean()
            model = replace(model, intercept=model.intercept + shift)
            for _ in range(_SWEEPS):
                model, fall = self._sweep(model, penalties)
            alive = np.ones(model.rank, dtype=bool)
            if model.rank:
                model, alive = _resized(model, self.observed, penalty)
            count = int(alive.sum())
            yield Round(_only(model, alive), fall, 0 < count == wanted < self.most_rank)
            wanted = count + max(_SPARES, count // (2 if alive.all() else 8))

    def _sweep(self, model: Factorisation, penalties: Penalties) -> tuple[Factorisation, float]:
        U, V, b = model.user_factors, model.item_factors, model.item_bias
        ridge = np.full(model.rank + 1, penalties.nuclear)
        ridge[0] = penalties.user
        a, U, first = _improved(self.by_user, model.user_bias, U, model.intercept + b, V, ridge)
        ridge[0] = penalties.item
        b, V, second = _improved(self.by_item, b, V, model.intercept + a, U, ridge)
        model = replace(model, user_bias=a, item_bias=b, user_factors=U, item_factors=V)
        return _balanced(_centred(model, penalties), penalties.nuclear), first + second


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


def _centred(model: Factorisation, penalties: Penalties) -> Factorisation:
    """The same predictions, shared among intercept, biases and factors at the least penalty."""
    U, V, a, b = model.user_factors, model.item_factors, model.user_bias, model.item_bias
    if model.rank:
        U, b = _traded(U, V, b, penalties.nuclear / penalties.item)
        V, a = _traded(V, U, a, penalties.nuclear / penalties.user)
    return Factorisation(model.intercept + a.mean() + b.mean(), a - a.mean(), b - b.mean(), U, V)


def _traded(own: Floats, other: Floats, bias: Floats, ratio: float) -> tuple[Floats, Floats]:
    """A shift of one side's factors is undone by the other side's biases.

    The mean of their change costs nothing, since it passes to the intercept.
    """
    varying = other - other.mean(axis=0)
    bend = varying.T @ varying + ratio * len(own) * np.eye(own.shape[1])
    shift = np.linalg.lstsq(bend, bias @ varying - ratio * own.sum(axis=0))[0]
    return own + shift, bias - other @ shift


def _balanced(model: Factorisation, penalty: float) -> Factorisation:
    """The same product from orthogonal factors of equal length, largest first.

    Half of their squares then add up to the nuclear norm.
    """
    if not model.rank:
        return model
    U, V = model.user_factors, model.item_factors
    left, right = _root(U.T @ U), _root(V.T @ V)
    P, sizes, Qt = np.linalg.svd(left.T @ right)
    kept = sizes > _LOST * max(sizes[0], penalty)
    roots = np.sqrt(sizes[kept])
    U, V = U @ (right @ Qt[kept].T / roots), V @ (left @ P[:, kept] / roots)
    return replace(model, user_factors=U, item_factors=V)


def _root(gram: Floats) -> Floats:
    values, vectors = np.linalg.eigh(gram)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))


def _resized(
    model: Factorisation, observed: Observed, penalty: float
) -> tuple[Factorisation, Mask]:
    """A Newton step on balanced factors' singular values; and which of them stay above zero.

    Alternation only multiplies a factor, so near the threshold it takes for ever to grow or die.
    Those that die are kept as tiny spares, which turn towards the residual's top directions.
    """
    U, V, residuals = model.user_factors, model.item_factors, model.residuals(observed)
    sizes = np.einsum("ij,ij->j", U, U)
    slope = np.einsum("ij,ij->j", U, observed.matrix(residuals) @ V) - penalty * sizes
    bend = np.einsum("ij,ij->j", U**2, observed.matrix(np.ones(len(observed))) @ V**2)
    least = _SPARE * np.minimum(penalty, sizes.max()) / sizes - 1
    growth = np.fmax(slope / np.maximum(bend, (_LOST * sizes) ** 2), least)
    # The factors overlap on the rated pairs, so the steps together may be too long.
    change = replace(Factorisation.zero(*observed.shape), user_factors=U * growth, item_factors=V)
    moves = change.at(observed.users, observed.items)
    gain, cost = slope @ growth, moves @ moves
    share = gain / cost if 0 < 1.5 * gain < cost else 1.0
    scales = np.sqrt(1 + share * growth)
    return replace(model, user_factors=U * scales, item_factors=V * scales), growth > least


def _with_spares(
    model: Factorisation, kept: Mask, rank: int, penalty: float, random: np.random.Generator
) -> Factorisation:
    """Exactly `rank` factors: the kept ones, then the others, then new tiny ones."""
    order = np.argsort(~kept, kind="stable")[:rank]

    def widened(factors: Floats) -> Floats:
        new = random.standard_normal((len(factors), rank - len(order)))
        return np.hstack([factors[:, order], new * np.sqrt(_SPARE * penalty / len(factors))])

    return replace(
        model, user_factors=widened(model.user_factors), item_factors=widened(model.item_factors)
    )


def _only(model: Factorisation, kept: Mask) -> Factorisation:
    U, V = (f.compress(kept, axis=1) for f in (model.user_factors, model.item_factors))
    return replace(model, user_factors=U, item_factors=V)
