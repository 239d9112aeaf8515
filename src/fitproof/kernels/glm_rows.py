"""Gradients and curvature of a generalised linear model with its canonical link.

For all of these the slope is weight·(mean - y), and the curvature follows from the mean alone.
Rows come in blocks that fit a cache, and the last is filled out with rows of no weight. The `data`
are a tuple of:

- the link;
- Z, by block, column and row;
- for each coefficient, its column of Z and its class (with one class, the columns are in order);
- y and the offset, each by block, class and row; and the weights, by block and row;
- Cox's risk sets. Its rows are one block, and count as Poisson's with the cumulative hazard for an
  exposure. Three more blocks of the means hold the weighted risks, their sums, and spare room.
"""

import math
from typing import Any

from fitproof.arrays import Floats, Indices
from fitproof.kernels.compile import helper
from fitproof.kernels.elementary import exponentiate
from fitproof.kernels.risk_sets import expose, less_means
from fitproof.kernels.vectors import add_scaled, dot

# Under LOGIT, one more class has η = 0.
IDENTITY, LOG, COX, LOGIT, SOFTMAX = range(5)
# The rows of a Gram matrix that share each read of a column.
TOGETHER = 4


@helper
def _to_means(link: int, table: Floats, spare: Floats) -> None:
    """From η, with a row for each class."""
    classes, n = table.shape
    for i in range(n):
        spare[i] = 0.0 if link == LOGIT else 1e-300
    for k in range(classes if link != IDENTITY else 0):
        exponentiate(table[k])
        add_scaled(spare, 1.0, table[k])
    if link >= LOGIT:
        for i in range(n):
            spare[i] = 1 / (spare[i] + (link == LOGIT))
        for k in range(classes):
            row = table[k]
            for i in range(n):
                row[i] *= spare[i]


@helper
def _push(Z: Floats, used: Indices, theta: Floats, table: Floats) -> int:
    """With one class, add columns to η four at a time, which keeps the memory busier.

    Gives how many it has added.
    """
    count, eta = len(used) // 4 * 4 * (len(table) == 1), table[0]
    for at in range(0, count, 4):
        j, k, m, q = used[at], used[at + 1], used[at + 2], used[at + 3]
        a, b, c, d, s, t, u, v = Z[j], Z[k], Z[m], Z[q], theta[j], theta[k], theta[m], theta[q]
        for i in range(len(eta)):
            eta[i] += s * a[i] + t * b[i] + u * c[i] + v * d[i]
    return count


@helper
def _pull(Z: Floats, wanted: Indices, slopes: Floats, gradient: Floats) -> int:
    """The same for the gradient."""
    count, slope = len(wanted) // 4 * 4 * (len(slopes) == 1), slopes[0]
    for at in range(0, count, 4):
        a, b, c, d = Z[wanted[at]], Z[wanted[at + 1]], Z[wanted[at + 2]], Z[wanted[at + 3]]
        s = t = u = v = 0.0
        for i in range(len(slope)):
            z = slope[i]
            s, t, u, v = s + z * a[i], t + z * b[i], u + z * c[i], v + z * d[i]
        for k, total in enumerate((s, t, u, v)):
            gradient[wanted[at + k]] += total
    return count


@helper
def evaluate(
    data: Any, theta: Floats, used: Indices, wanted: Indices, means: Floats, gradient: Floats,
    scratch: Floats,
) -> float:  # fmt: skip
    """Write the means, and the `wanted` entries of the gradient, at a θ that is zero unless `used`.

    Gives the dual norm of the slopes.
    """
    link, Z, sources, classes, y, offset, weights, sets = data
    slopes, spare, total = scratch[0], scratch[1, 0], 0.0
    for j in wanted:
        gradient[j] = 0
    for block in range(len(Z)):
        table, own = means[block], weights[block]
        for k in range(len(table)):
            for i in range(len(own)):
                table[k, i] = offset[block, k, i]
        for j in used[_push(Z[block], used, theta, table) :]:
            if theta[j] != 0:
                add_scaled(table[classes[j]], theta[j], Z[block, sources[j]])
        _to_means(link, table, spare)
        if link == COX:
            expose(table[0], own, sets, means[1, 0], means[2, 0], spare)
        for k in range(len(table)):
            mean, target, slope = table[k], y[block, k], slopes[k]
            for i in range(len(own)):
                slope[i] = own[i] * (mean[i] - target[i])
                total += slope[i] * (mean[i] - target[i])
        for j in wanted[_pull(Z[block], wanted, slopes, gradient) :]:
            gradient[j] += dot(Z[block, sources[j]], slopes[classes[j]])
    return math.sqrt(total)


@helper
def _bend(link: int, means: Floats, weights: Floats, column: Floats, own: int, out: Floats) -> None:
    """The curvature times a column that belongs to the class `own`."""
    mean = means[own]
    for k in range(len(means)):
        other, row, same = means[k], out[k], 1.0 * (k == own)
        for i in range(len(column)):
            bend = mean[i] * (same - other[i]) if link >= LOGIT else mean[i] if link else 1.0
            row[i] = weights[i] * bend * column[i]


@helper
def extend_gram(
    data: Any, means: Floats, chosen: Indices, known: int, H: Floats, scratch: Floats
) -> None:
    """Fill in the Hessian on the `chosen` coefficients, of which the first `known` are there."""
    link, Z, sources, classes, _, _, weights, sets = data
    size = len(chosen)
    for row in range(known, size):
        for at in range(row + 1):
            H[row, at] = 0
    for block in range(len(Z)):
        for first in range(known, size, TOGETHER):
            stop = min(first + TOGETHER, size)
            for row in range(first, stop):
                j, out = chosen[row], scratch[row - first]
                _bend(link, means[block], weights[block], Z[block, sources[j]], classes[j], out)
                if link == COX:
                    less_means(out[0], Z[0, j], sets, means[1, 0], means[2, 0], means[3, 0])
            for at in range(stop):
                column, k = Z[block, sources[chosen[at]]], classes[chosen[at]]
                s, t, u, v = scratch[0, k], scratch[1, k], scratch[2, k], scratch[3, k]
                a = b = c = d = 0.0
                for i in range(len(column)):
                    z = column[i]
                    a, b, c, d = a + z * s[i], b + z * t[i], c + z * u[i], d + z * v[i]
                for row in range(max(first, at), stop):
                    H[row, at] += (a, b, c, d)[row - first]
    for row in range(known, size):
        for at in range(row):
            H[at, row] = H[row, at]
