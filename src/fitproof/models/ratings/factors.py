"""Changes to the factors as a whole, which single rows would take many sweeps to make."""

from dataclasses import replace

import numpy as np

from fitproof.arrays import Floats, Mask
from fitproof.models.ratings.problem import Model, Observed, Penalties

# As shares of the penalty: a spare factor's singular value, and one that is lost in rounding.
_SPARE, _LOST = 1e-8, 1e-13


def centred(model: Model, penalties: Penalties) -> Model:
    """The same predictions, shared among intercept, biases and factors at the least penalty."""
    U, V, a, b = model.user_factors, model.item_factors, model.user_bias, model.item_bias
    if model.rank:
        U, b = _traded(U, V, b, penalties.nuclear / penalties.item)
        V, a = _traded(V, U, a, penalties.nuclear / penalties.user)
    return Model(model.intercept + a.mean() + b.mean(), a - a.mean(), b - b.mean(), U, V)


def _traded(own: Floats, other: Floats, bias: Floats, ratio: float) -> tuple[Floats, Floats]:
    """A shift of one side's factors is undone by the other side's biases.

    The mean of their change costs nothing, since it passes to the intercept.
    """
    varying = other - other.mean(axis=0)
    bend = varying.T @ varying + ratio * len(own) * np.eye(own.shape[1])
    shift = np.linalg.lstsq(bend, bias @ varying - ratio * own.sum(axis=0))[0]
    return own + shift, bias - other @ shift


def balanced(model: Model, penalty: float) -> Model:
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


def resized(model: Model, observed: Observed, penalty: float) -> tuple[Model, Mask]:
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
    change = replace(Model.zero(*observed.shape), user_factors=U * growth, item_factors=V)
    moves = change.at(observed.users, observed.items)
    gain, cost = slope @ growth, moves @ moves
    share = gain / cost if 0 < 1.5 * gain < cost else 1.0
    scales = np.sqrt(1 + share * growth)
    return replace(model, user_factors=U * scales, item_factors=V * scales), growth > least


def with_spares(
    model: Model, kept: Mask, rank: int, penalty: float, random: np.random.Generator
) -> Model:
    """Exactly `rank` factors: the kept ones, then the others, then new tiny ones."""
    order = np.argsort(~kept, kind="stable")[:rank]

    def widened(factors: Floats) -> Floats:
        new = random.standard_normal((len(factors), rank - len(order)))
        return np.hstack([factors[:, order], new * np.sqrt(_SPARE * penalty / len(factors))])

    return replace(
        model, user_factors=widened(model.user_factors), item_factors=widened(model.item_factors)
    )


def only(model: Model, kept: Mask) -> Model:
    U, V = (f.compress(kept, axis=1) for f in (model.user_factors, model.item_factors))
    return replace(model, user_factors=U, item_factors=V)
