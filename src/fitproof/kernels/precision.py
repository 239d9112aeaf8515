"""The graphical lasso, a column at a time, on a covariance S with a unit diagonal.

W is the fitted covariance. Column j's coefficients b minimise ½bᵀWb - S[j]·b + Σ penalty[j]·|b|
with b[j] = 0, and Wb is then the best column j that W can have.
"""

import math

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.kernels.cholesky import append, remove, solve_backward, solve_forward
from fitproof.kernels.compile import exact_helper, kernel
from fitproof.kernels.vectors import add_scaled, coordinate_minimum, ordered_dot

# A few times the rounding of the sums that a slope is made of.
_ROUNDING = 1e-15
# Only a guard against cycling: the outer ascent goes on from whatever is reached.
_MOST_ROUNDS = 200
# Descent seldom settles in fewer, so a factorisation that costs less is made at once.
_FEWEST_PASSES = 6


@exact_helper
def _largest(values: Floats) -> float:
    """Or zero. Positive doubles are ordered as their bits are, and integers' maxima vectorise."""
    bits = values.view(np.int64)
    most = 0
    for i in range(len(bits)):
        most = max(most, bits[i])
    return np.int64(most).view(np.float64)


@exact_helper
def _multiply(W: Floats, b: Floats, fitted: Floats) -> None:
    for i in range(len(b)):
        fitted[i] = 0.0
    for i in range(len(b)):
        if b[i] != 0:
            add_scaled(fitted, b[i], W[i])


@exact_helper
def _descend(
    W: Floats, s: Floats, penalty: Floats, j: int, b: Floats, fitted: Floats, accuracy: float
) -> bool:
    """Coordinate descent, for as long as it is cheaper than a factorisation. Did it settle?"""
    count = 0
    for i in range(len(b)):
        count += b[i] != 0
    passes = count * count // (2 * len(b))
    if passes < _FEWEST_PASSES:
        return False
    _multiply(W, b, fitted)
    for _ in range(passes):
        longest = 0.0
        for i in range(len(b)):
            new = coordinate_minimum(b[i], fitted[i] - s[i], 1.0, penalty[i], 0.0, -1e300, 1e300)
            if i != j and new != b[i]:
                add_scaled(fitted, new - b[i], W[i])
                longest = max(longest, abs(new - b[i]))
                b[i] = new
        if longest <= accuracy * (1 - ordered_dot(b, fitted)):
            return True
    return False


@exact_helper
def _enter(W: Floats, i: int, R: Floats, members: Indices, count: int, column: Floats) -> None:
    for k in range(count):
        column[k] = W[i, members[k]]
    append(R, count, column, 1.0)
    members[count] = i


@exact_helper
def _settle(
    s: Floats, penalty: Floats, b: Floats, R: Floats, members: Indices, count: int, work: Floats
) -> int:
    """Minimise over the members, dropping any that would change sign. Gives how many remain."""
    signs, z, goal = work[1], work[2], work[3]
    for k in range(count):
        z[k] = s[members[k]] - signs[members[k]] * penalty[members[k]]
    solve_forward(R, count, z)
    while True:
        solve_backward(R, count, z, goal)
        step, leaving = 1.0, -1
        for k in range(count):
            i = members[k]
            if goal[k] * signs[i] < 0 and b[i] / (b[i] - goal[k]) <= step:
                step, leaving = b[i] / (b[i] - goal[k]), k
        for k in range(count):
            b[members[k]] += step * (goal[k] - b[members[k]])
        if leaving < 0:
            return count
        b[members[leaving]] = signs[members[leaving]] = 0.0
        remove(R, members, count, leaving, z)
        count -= 1


@exact_helper
def _pivot(
    W: Floats, s: Floats, penalty: Floats, j: int, b: Floats, R: Floats, members: Indices,
    work: Floats,
) -> None:  # fmt: skip
    """The exact lasso by active sets, which is as quick on a nearly singular W as on any other."""
    fitted, signs, excess = work[0], work[1], work[3]
    count = 0
    for i in range(len(b)):
        signs[i] = 0.0
        if b[i] != 0:
            signs[i] = math.copysign(1.0, b[i])
            _enter(W, i, R, members, count, work[2])
            count += 1
    for _ in range(_MOST_ROUNDS):
        count = _settle(s, penalty, b, R, members, count, work)
        _multiply(W, b, fitted)
        size = 1.0
        for i in range(len(b)):
            excess[i] = abs(s[i] - fitted[i]) - penalty[i]
        for k in range(count):
            excess[members[k]], size = 0.0, size + abs(b[members[k]])
        excess[j] = 0.0
        worst = _largest(excess)
        if worst <= _ROUNDING * size:
            return
        for i in range(len(b)):
            if excess[i] > 0.25 * worst:  # Most of the milder ones would only leave again.
                signs[i] = math.copysign(1.0, s[i] - fitted[i])
                _enter(W, i, R, members, count, work[2])
                count += 1


@kernel(
    "f8(f8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1], f8[::1], intp, intp, f8,"
    " f8[:, ::1], intp[::1], f8[:, ::1])",
    exact=True,
)
def update_columns(
    S: Floats, penalty: Floats, W: Floats, B: Floats, roots: Floats, first: int, last: int,
    accuracy: float, R: Floats, members: Indices, work: Floats,
) -> float:  # fmt: skip
    """Update W's columns from first to last, their coefficients B[j], and roots[j] = √P[j, j].

    Gives the largest change in W, relative to the spread that the other variables leave
    unexplained. R (square), members and work (four rows) are scratch.
    """
    fitted, moves, change = work[0], work[1], 0.0
    for j in range(first, last):
        b, row = B[j], W[j]
        if not _descend(W, S[j], penalty[j], j, b, fitted, accuracy):
            _pivot(W, S[j], penalty[j], j, b, R, members, work)
        unexplained = 1 - ordered_dot(b, fitted)
        if not unexplained > 0:  # Rounding: this column would cost W its definiteness.
            change = math.inf
            continue
        roots[j], fitted[j] = 1 / math.sqrt(unexplained), 1.0
        for i in range(len(b)):
            moves[i] = abs(fitted[i] - row[i]) * roots[i]
        change = max(change, _largest(moves) * roots[j])
        for i in range(len(b)):
            row[i] = W[i, j] = fitted[i]
    return change
