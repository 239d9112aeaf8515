"""One side of alternating least squares on sparse ratings.

A prediction is the product of a user's row and an item's. Ratings are in CSR form, and are taken
four at a time, so that the row that they share is read once. Rows fill whole registers.
"""

from typing import Any

from fitproof.arrays import Floats
from fitproof.kernels.compile import data_kernel, helper
from fitproof.kernels.registers import lanes, load, spread, store, total

SCRATCH_ROWS = 6
Four = tuple[Any, Any, Any, Any]


@helper
def _four(features: Floats, partners: Any, j: int) -> Four:
    """Past the end, the last of the features is the one of zeros."""
    count, none = len(partners), len(features) - 1
    return (
        features[partners[j]],
        features[partners[j + 1] if j + 1 < count else none],
        features[partners[j + 2] if j + 2 < count else none],
        features[partners[j + 3] if j + 3 < count else none],
    )


@helper
def _dots(four: Four, x: Floats) -> Four:
    a, b, c, d = four
    p = q = r = s = spread(x, 0.0)
    for k in range(0, len(x), lanes(x)):
        own = load(x, k)
        p, q = p + load(a, k) * own, q + load(b, k) * own
        r, s = r + load(c, k) * own, s + load(d, k) * own
    return total(p), total(q), total(r), total(s)


@helper
def _pull(
    partners: Any, values: Floats, features: Floats, x: Floats, pull: Floats, diagonal: Floats
) -> None:
    last = len(partners) - 1
    for j in range(0, len(partners), 4):
        a, b, c, d = four = _four(features, partners, j)
        p, q, r, s = _dots(four, x)
        p, q = spread(x, values[j] - p), spread(x, values[min(j + 1, last)] - q)
        r, s = spread(x, values[min(j + 2, last)] - r), spread(x, values[min(j + 3, last)] - s)
        for k in range(0, len(x), lanes(x)):
            e, f, g, h = load(a, k), load(b, k), load(c, k), load(d, k)
            store(pull, k, load(pull, k) + p * e + q * f + r * g + s * h)
            store(diagonal, k, load(diagonal, k) + e * e + f * f + g * g + h * h)


@helper
def _bend(partners: Any, features: Floats, direction: Floats, bent: Floats) -> float:
    """The ratings' curvature along a direction. Their Hessian's product adds to `bent`, if any."""
    bend = 0.0
    for j in range(0, len(partners), 4):
        a, b, c, d = four = _four(features, partners, j)
        p, q, r, s = _dots(four, direction)
        bend += p * p + q * q + r * r + s * s
        p, q, r, s = spread(a, p), spread(a, q), spread(a, r), spread(a, s)
        for k in range(0, len(bent), lanes(bent)):
            e, f, g, h = load(a, k), load(b, k), load(c, k), load(d, k)
            store(bent, k, load(bent, k) + p * e + q * f + r * g + s * h)
    return bend


@data_kernel("f8({0}[::1], i4[::1], i4[::1], {0}[:, ::1], {0}[::1], f8, {0}[:, ::1], {0}[:, ::1])")
def improve_rows(
    values: Floats,
    starts: Any,
    partners: Any,
    features: Floats,
    ridge: Floats,
    stride: float,
    rows: Floats,
    scratch: Floats,
) -> float:
    """Move each row x towards the least ½ Σ (value - feature·x)² + ½ Σ ridge·x².

    An entry with no ridge is held. The other side moves next, so two steps of conjugate gradients
    will do. Any `stride` below 2 descends. Gives the fall at a stride of 1.
    """
    pull, inverse, direction, bent = scratch[0], scratch[1], scratch[2], scratch[3]
    free, floor, zero, fall = scratch[4], scratch[5], spread(ridge, 0.0), 0.0
    for k in range(len(ridge)):
        free[k], floor[k] = ridge[k] > 0, ridge[k] if ridge[k] > 0 else 1.0
    for row in range(len(rows)):
        x, own = rows[row], partners[starts[row] : starts[row + 1]]
        for k in range(0, len(x), lanes(x)):
            store(pull, k, zero - load(ridge, k) * load(x, k))
            store(inverse, k, load(floor, k))
        _pull(own, values[starts[row] : starts[row + 1]], features, x, pull, inverse)
        sizes, bends = zero, zero
        for k in range(0, len(x), lanes(x)):
            scale = load(free, k) / load(inverse, k)
            store(inverse, k, scale)
            move = load(pull, k) * scale
            store(direction, k, move)
            held = load(ridge, k) * move
            store(bent, k, held)
            sizes, bends = sizes + load(pull, k) * move, bends + held * move
        size, bend = total(sizes), total(bends) + _bend(own, features, direction, bent)
        if not (bend > 0 and size > 0):
            continue
        length, lefts = size / bend, zero
        for k in range(0, len(x), lanes(x)):
            rest = load(pull, k) - spread(x, length) * load(bent, k)
            store(pull, k, rest)
            lefts = lefts + rest * rest * load(inverse, k)
        left, bends, turned = total(lefts), zero, bent
        kept = spread(x, left / size)
        for k in range(0, len(x), lanes(x)):
            move = load(pull, k) * load(inverse, k) + kept * load(direction, k)
            store(turned, k, move)
            bends = bends + load(ridge, k) * move * move
        bend = total(bends) + _bend(own, features, turned, bent[:0])
        # A row with no ratings is solved outright.
        second, share = left / bend if bend > 0 else 0.0, stride if len(own) else 1.0
        one, two = spread(x, share * length), spread(x, share * second)
        for k in range(0, len(x), lanes(x)):
            store(x, k, load(x, k) + one * load(direction, k) + two * load(turned, k))
        fall += 0.5 * (length * size + second * left)
    return fall


@data_kernel("void({0}[::1], i4[::1], i4[::1], {0}[:, ::1], {0}[:, ::1], {0}[:, ::1], {0}[:, ::1])")
def pull_rows(
    values: Floats, starts: Any, partners: Any, features: Floats, rows: Floats, pulls: Floats,
    squares: Floats,
) -> None:  # fmt: skip
    """For each row x, add Σ (value - feature·x)·feature to its pull, and Σ feature² likewise."""
    for row in range(len(rows)):
        own = slice(starts[row], starts[row + 1])
        _pull(partners[own], values[own], features, rows[row], pulls[row], squares[row])


@data_kernel("void({0}[:, ::1], i4[::1], i4[::1], {0}[:, ::1], f8[::1])")
def predict_rows(rows: Floats, starts: Any, partners: Any, features: Floats, out: Floats) -> None:
    """Write feature·x for each rating."""
    for row in range(len(rows)):
        own, found = partners[starts[row] : starts[row + 1]], out[starts[row] : starts[row + 1]]
        for j in range(0, len(own), 4):
            dots = _dots(_four(features, own, j), rows[row])
            for i in range(min(4, len(own) - j)):
                found[j + i] = dots[i]
