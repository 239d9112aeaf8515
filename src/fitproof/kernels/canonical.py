"""The logistic and Poisson losses at all the points of a path, in one pass over their rows.

These are the formulas of `LogLoss` and `PoissonLoss`, for which NumPy needs a dozen passes.
"""

from fitproof.arrays import Floats
from fitproof.kernels.compile import exact_helper, helper, kernel
from fitproof.kernels.elementary import exponentiate, log, log1p

# Within these, a mean over its count is a normal number.
_REACH, _LEAST_COUNT = 350.0, 1e-140


@helper
def _logistic(eta: Floats, y: Floats, odds: Floats, values: Floats, slopes: Floats) -> None:
    for i in range(len(slopes)):
        margin = y[i] * eta[i]
        values[i] = log1p(odds[i]) - min(margin, 0.0)
        slopes[i] = (1.0 if margin < 0 else odds[i]) * y[i] / (-1 - odds[i])


@helper
def _poisson(y: Floats, means: Floats, values: Floats, slopes: Floats) -> None:
    for i in range(len(slopes)):
        ratio = means[i] / (y[i] if y[i] > 0 else 1.0)
        values[i] = y[i] * _beyond_tangent(ratio) if y[i] > 0 else means[i]
        slopes[i] = means[i] - y[i]


@exact_helper
def _beyond_tangent(ratio: float) -> float:
    return ratio - 1 - log(ratio)


_ROWS, _VECTOR = "Array(f8, 2, 'C', readonly=True)", "Array(f8, 1, 'C', readonly=True)"


@kernel(f"b1(b1, {_ROWS}, {_VECTOR}, {_VECTOR}, {'f8[:, ::1], ' * 3})")
def total_each(
    is_logistic: bool, etas: Floats, y: Floats, weights: Floats, slopes: Floats, totals: Floats,
    room: Floats,
) -> bool:  # fmt: skip
    """Write weighted sums in a row of `totals` for each η. False if one is out of reach.

    If `slopes` has rows, they get the weighted slopes, and the first sum is the loss. Otherwise the
    other two are those of the curvature and of its square.
    """
    powers, values = room[0], room[1]
    for k in range(len(etas)):
        eta, inside, bends, squares, loss = etas[k], 0, 0.0, 0.0, 0.0
        for i in range(len(y)):
            inside += (abs(eta[i]) < _REACH) & ((y[i] == 0) | (abs(y[i]) > _LEAST_COUNT))
            powers[i] = -abs(eta[i]) if is_logistic else eta[i]
        if inside < len(y):
            return False
        exponentiate(powers)
        if len(slopes):
            own = slopes[k]
            if is_logistic:
                _logistic(eta, y, powers, values, own)
            else:
                _poisson(y, powers, values, own)
            for i in range(len(y)):
                loss, own[i] = loss + weights[i] * values[i], weights[i] * own[i]
        else:
            for i in range(len(y)):
                bend = powers[i] / (1 + powers[i]) ** 2 if is_logistic else powers[i]
                bends, squares = bends + weights[i] * bend, squares + weights[i] * bend * bend
        totals[k, 0], totals[k, 1], totals[k, 2] = loss, bends, squares
    return True
