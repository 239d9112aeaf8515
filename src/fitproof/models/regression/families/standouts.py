"""Effects too large for the normal prior that the others share, and a wider prior for each.

Given λ, the shared prior and the noise are one covariance, which is diagonal along the singular
vectors. Whitened by it, giving some columns a prior of their own is a regression on those columns.
"""

import numpy as np
from scipy.special import betaln

from fitproof.arrays import Floats
from fitproof.models.regression.families.posterior import Posterior, log_prior
from fitproof.operators.triangular import DATA_ROUNDING

# λ is tried from below the shared prior's own, to where that prior is nothing beside the noise.
_TRIES = 24
# The search costs the square of its length. So many large effects widen the shared prior anyway.
_MOST = 50
# A column stands in for another if that costs less χ² than this: a likelihood ratio of 100.
_RIVAL = 9.2
# A wider prior would change no estimate, and would cost the factorisation its digits.
_WIDEST = 1e4


def widths(posterior: Posterior, unit: float, rows: int) -> Floats:
    """Each effect's prior standard deviation over the shared one: 1 unless it stands out.

    The candidates come from forward selection. Their number is the one of greatest evidence, under
    Zellner's prior at its best g, and a beta(1, columns) prior on their share of the columns.
    """
    evidence, typical = posterior.evidence, posterior.typical_precision
    count, seen = len(evidence.squares), evidence.squares > 0
    most = min(count // 2, rows // 3, int(seen.sum()) - 1, _MOST)
    if most < 1:
        return np.ones(count)
    squares = np.append(evidence.squares[seen], 0.0)
    X = np.pad(evidence.directions[seen], ((0, 1), (0, 0))) * np.sqrt(squares)[:, None]
    y = np.append(evidence.along[seen], np.sqrt(2 * evidence.beyond))
    precisions = np.geomspace(typical / 4, 4 * max(typical, squares.max()), _TRIES)
    whitening = np.sqrt(precisions[:, None] / (squares + precisions[:, None]))
    order = _forward(X * whitening[0, :, None], y * whitening[0], most)

    whitened = np.column_stack([X[:, order], y]) * whitening[..., None]
    parts = np.asarray(np.linalg.qr(whitened, "r"))[..., -1]
    left = np.cumsum(parts[:, ::-1] ** 2, axis=1)[:, ::-1]
    left = np.maximum(left, DATA_ROUNDING**2 * left[:, :1])
    sizes, explained = np.arange(len(order) + 1), left[:, :1] - left
    ratio = np.maximum(explained / np.maximum(sizes, 1) / left * (2 * evidence.shape - sizes), 1)
    misfit = left + explained / ratio
    logs = betaln(1 + sizes, 2 * count - sizes) - sizes / 2 * np.log(ratio)
    logs -= evidence.shape * np.log(misfit / left[:, :1])
    logs += (evidence.logs(precisions) + log_prior(np.log(precisions / unit)))[:, None]
    at, size = np.unravel_index(logs.argmax(), logs.shape)
    if not size:
        return np.ones(count)
    variance = misfit[at, size] / (2 * evidence.shape)
    effects = _effects(X * whitening[at, :, None], y * whitening[at], order[:size], variance)
    return np.asarray(np.minimum(np.sqrt(1 + effects**2 * precisions[at] / variance), _WIDEST))


def _forward(X: Floats, y: Floats, most: int) -> list[int]:
    """The columns in the order in which each explains most of what the earlier ones leave."""
    order, dust = [], DATA_ROUNDING * np.square(X).sum(axis=0)
    for _ in range(most):
        squares = np.square(X).sum(axis=0)
        gains = (y @ X) ** 2 / np.where(squares > dust, squares, np.inf)
        best = int(gains.argmax())
        if not gains[best]:
            break
        order.append(best)
        X = X - np.outer(X[:, best], X[:, best] @ X / squares[best])
    return order


def _effects(X: Floats, y: Floats, chosen: list[int], variance: float) -> Floats:
    """The size of each chosen effect, and of any that would do nearly as well in its place."""
    duals = np.linalg.pinv(X[:, chosen])
    rest = X - X[:, chosen] @ (duals @ X)
    duals /= np.linalg.norm(duals, axis=1)[:, None]
    shared, own = duals @ X, (duals @ y)[:, None]
    products, squares = y @ rest + shared * own, np.square(rest).sum(axis=0) + shared**2
    swapped = products / (squares + DATA_ROUNDING * np.square(X).sum(axis=0))
    least = np.minimum(own**2 - _RIVAL * variance, own**2 * (1 - 1 / _WIDEST))
    is_rival = swapped * products > np.maximum(least, own**2 / 2)
    return np.asarray(np.abs(swapped * is_rival).max(axis=0))
