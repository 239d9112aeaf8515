"""Block coordinate descent on a quadratic plus Σ l1·|x| + ½l2·x² + factor·‖x of the block‖.

Block b holds the entries `edges[0, b]` to `edges[0, b + 1]`. Its Hessian and then its eigenvectors
lie in `squares`, from `edges[1, b]`; a large block has neither. The rows of `bends` are the
eigenvalues (zero where they are not to be used) and a diagonal that is above the Hessian. The rows
of `terms` are l1, l2, the factor, and the imbalance that is allowed.
"""

from typing import Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.kernels.compile import exact_helper, helper, kernel
from fitproof.kernels.vectors import add_scaled, dot, ordered_dot

_BLOCKS = "i8[::1], i8[:, ::1], f8[::1], f8[:, ::1], f8[:, ::1], f8[::1], f8[:, ::1]"
_COLUMNS = "f4[::1], u4[::1], i8[::1], f8[::1]"
# Steps within a block read no data, so many cost less than one more sweep.
_INNER_STEPS = 20


@exact_helper
def _shrink(pull: Floats, bends: Floats, factor: float, length: float) -> None:
    """Overwrite `pull` with the z that minimises ½Σ bend·z² - pull·z + factor·‖z‖.

    Newton's method finds ‖z‖, from the guess `length`.
    """
    is_zero = ordered_dot(pull, pull) <= factor * factor
    for _ in range(0 if is_zero or factor == 0 else 50):
        total, rate = 0.0, 0.0
        for i in range(len(pull)):
            inverse = 1 / (bends[i] * length + factor)
            square = (pull[i] * inverse) * (pull[i] * inverse)
            total, rate = total + square, rate + square * bends[i] * inverse
        step = total * (np.sqrt(total) - 1) / rate
        length = max(length + step, 0.0)
        if abs(step) <= 1e-8 * length:
            break
    length = 1.0 if factor == 0 else length
    for i in range(len(pull)):
        pull[i] = 0.0 if is_zero else pull[i] * length / (bends[i] * length + factor)


@exact_helper
def _exact_step(
    basis: Floats, values: Floats, l2: Floats, factor: float, x: Floats, work: Floats
) -> None:
    """Minimise over a block with no L1 and an even ridge, in its eigenbasis."""
    k = len(x)
    slope, z, pull, bends = work[0, :k], work[1, :k], work[2, :k], work[3, :k]
    for i in range(k):
        vector, bends[i] = basis[i * k : (i + 1) * k], values[i] + l2[0]
        pull[i], z[i] = bends[i] * ordered_dot(vector, x) - ordered_dot(vector, slope), 0.0
    _shrink(pull, bends, factor, np.sqrt(ordered_dot(x, x)))
    for i in range(k):
        add_scaled(z, pull[i], basis[i * k : (i + 1) * k])


@exact_helper
def _bounded_steps(
    hessian: Floats, above: Floats, l1: Floats, l2: Floats, factor: float, x: Floats, work: Floats
) -> None:
    """Lower the objective over any block, by minimising under a diagonal above its Hessian."""
    k, first = len(x), 0.0
    slope, z, pull, bends = work[0, :k], work[1, :k], work[2, :k], work[3, :k]
    for i in range(k):
        z[i], bends[i] = x[i], above[i] + l2[i]
    for _ in range(_INNER_STEPS if len(hessian) else 1):
        for i in range(k):
            whole = bends[i] * z[i] - slope[i]
            pull[i] = whole - min(max(whole, -l1[i]), l1[i])
        _shrink(pull, bends, factor, np.sqrt(ordered_dot(z, z)))
        moved = 0.0
        for i in range(k):
            change, z[i] = pull[i] - z[i], pull[i]
            moved += bends[i] * change * change
            if len(hessian):
                add_scaled(slope, change, hessian[i * k : (i + 1) * k])
                slope[i] += change * l2[i]
        first = max(first, moved)
        if moved <= 1e-3 * first:
            break


@exact_helper
def _update(
    block: int, edges: Any, squares: Floats, bends: Floats, terms: Floats, x: Floats, work: Floats
) -> float:
    """Move a block whose slope is in work[0], and leave its change in work[1].

    Give its imbalance before the move, squared, as a share of what is allowed.
    """
    a, b = edges[0, block], edges[0, block + 1]
    middle = (edges[1, block] + edges[1, block + 1]) // 2
    hessian, basis = squares[edges[1, block] : middle], squares[middle : edges[1, block + 1]]
    l1, l2, factor, own = terms[0, a:b], terms[1, a:b], terms[2, a], x[a:b]
    is_plain, length, error, pull = bends[0, a] > 0, np.sqrt(ordered_dot(own, own)), 0.0, 0.0
    for i in range(b - a):
        is_plain = is_plain and l1[i] == 0 and abs(l2[i] - l2[0]) <= 1e-9 * l2[0]
        work[0, i] += l2[i] * own[i]
        slope = work[0, i] + (factor * own[i] / length if length else 0.0)
        slope -= min(max(slope, -l1[i]), l1[i]) if own[i] == 0 else -l1[i] * np.sign(own[i])
        share = slope / terms[3, a + i]
        error, pull = error + share * share, pull + slope * slope
    if length == 0:
        if pull <= factor * factor:
            return 0.0
        share = 1 - factor / np.sqrt(pull)
        error *= share * share
    if is_plain:
        _exact_step(basis, bends[0, a:b], l2, factor, own, work)
    else:
        _bounded_steps(hessian, bends[1, a:b], l1, l2, factor, own, work)
    for i in range(b - a):
        work[1, i], own[i] = work[1, i] - own[i], work[1, i]
    return float(error / (b - a))


@kernel(f"f8({_BLOCKS}, f8[::1], f8[:, ::1], f8[::1])", exact=True)
def sweep_gram(
    visit: Any,
    edges: Any,
    squares: Floats,
    bends: Floats,
    terms: Floats,
    x: Floats,
    work: Floats,
    gradient: Floats,
    H: Floats,
    response: Floats,
) -> float:
    """Update each block in `visit`, and give the worst imbalance. `response` holds H·change."""
    worst = 0.0
    for block in visit:
        a, k = edges[0, block], edges[0, block + 1] - edges[0, block]
        for i in range(k):
            work[0, i] = gradient[a + i] + response[a + i]
        error = _update(block, edges, squares, bends, terms, x, work)
        worst = max(worst, error)
        for i in range(k if error else 0):
            add_scaled(response, work[1, i], H[a + i])
    return float(np.sqrt(worst))


@helper
def _dense_products(values: Any, vector: Any, out: Floats) -> None:
    """Each column of a block times the vector. Reading five at once keeps the memory busy."""
    n, last = len(vector), len(values) - len(vector)
    for j in range(0, len(values) // n, 5):
        a, b = values[j * n :], values[min((j + 1) * n, last) :]
        c, d = values[min((j + 2) * n, last) :], values[min((j + 3) * n, last) :]
        e = values[min((j + 4) * n, last) :]
        p = q = r = s = t = np.float32(0)
        for i in range(n):
            v = vector[i]
            p, q, r, s, t = p + a[i] * v, q + b[i] * v, r + c[i] * v, s + d[i] * v, t + e[i] * v
        out[j], out[j + 1], out[j + 2], out[j + 3], out[j + 4] = p, q, r, s, t


@helper
def _dense_add(values: Any, changes: Floats, vector: Any) -> None:
    """Add a block's columns to the vector. `changes` ends in four zeros."""
    n, last = len(vector), len(values) - len(vector)
    for j in range(0, len(values) // n, 5):
        a, b = values[j * n :], values[min((j + 1) * n, last) :]
        c, d = values[min((j + 2) * n, last) :], values[min((j + 3) * n, last) :]
        e = values[min((j + 4) * n, last) :]
        p, q, r = np.float32(changes[j]), np.float32(changes[j + 1]), np.float32(changes[j + 2])
        s, t = np.float32(changes[j + 3]), np.float32(changes[j + 4])
        for i in range(n):
            vector[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i] + t * e[i]


@kernel(f"f8({_BLOCKS}, f8[::1], {_COLUMNS}, f4[:, ::1], f8[::1])")
def sweep_columns(
    visit: Any,
    edges: Any,
    squares: Floats,
    bends: Floats,
    terms: Floats,
    x: Floats,
    work: Floats,
    gradient: Floats,
    values: Any,
    rows: Any,
    starts: Any,
    means: Floats,
    rounded: Any,
    response: Floats,
) -> float:
    """As `sweep_gram`, for H = AᵀA - means·meansᵀ. With no `rows`, A's columns are dense.

    `response` holds A·change and then means·change. `rounded` is space for A·change, and for one
    block's part of it, in single precision.
    """
    worst, n, is_dense = 0.0, rounded.shape[1], len(rows) == 0
    vector, added = rounded[0], rounded[1]
    for i in range(n):
        vector[i], added[i] = response[i], 0
    for block in visit:
        a, b = edges[0, block], edges[0, block + 1]
        if is_dense:
            _dense_products(values[starts[a] : starts[b]], vector, work[0])
        for j in range(a, b):
            product = work[0, j - a] if is_dense else 0.0
            column, at = values[starts[j] :], rows[starts[j] : starts[j + 1]]
            for k in range(len(at)):
                product += column[k] * response[at[k]]
            work[0, j - a] = gradient[j] + product - means[j] * response[n]
        error = _update(block, edges, squares, bends, terms, x, work)
        if error == 0:
            continue
        worst, changes = max(worst, error), work[1]
        response[n] += dot(means[a:b], changes)
        if is_dense:
            for j in range(b - a, b - a + 4):
                changes[j] = 0
            _dense_add(values[starts[a] : starts[b]], changes, added)
            for i in range(n):
                total = response[i] + added[i]
                response[i], vector[i], added[i] = total, total, 0
        for j in range(a, a if is_dense else b):
            column, at, change = (
                values[starts[j] :],
                rows[starts[j] : starts[j + 1]],
                changes[j - a],
            )
            for k in range(len(at)):
                response[at[k]] += change * column[k]
    return float(np.sqrt(worst))
