"""Whether the valley that a user's start leads to needs a search for a better one.

A better valley draws a curve that is nearer to the rows, and so differs from this one by less than
twice the part of the residuals that it can explain. If the curve is still close to linear in its
parameters so far out, there is one valley within that reach. Another sheet of the same family could
pass by, so this is evidence and no proof.
"""

import math

import numpy as np
from scipy.linalg import blas, lapack

from fitproof.arrays import Floats, every
from fitproof.models.curves.slopes import Place, Slopes

# With fewer rows to spare, a wrong shape may fit by luck; and a wave or a kink has many to try.
_FEWEST_SPARE, _FEWEST_IF_ROUGH = 3, 10
# In standard errors of the neighbours' correlation: the structure that it may fail to show.
_UNSEEN = 2.0
# How far the curve may bend away from its tangent, as a share of the move. On random curves, data
# and starts, twice this lets one poor valley through in 200 fits.
_MOST_BEND = 0.5
# A plain rise or fall has few valleys, and may bend more if its parameters can take back all but
# this share. In other curves, that lets poor valleys through.
_MOST_LEFT = 0.4
# The most that a variance may be inflated. Past it, the normal equations give too few digits.
_MOST_INFLATED = 1e10


def is_in_doubt(slopes: Slopes, start: Floats, place: Place) -> bool:
    """`place` is where a descent from `start` ended."""
    task, (point, rows, gram, left) = slopes.task, place
    k, is_smooth = len(task.free), slopes.form.is_smooth_in_one_column
    if len(task.y) - k < (_FEWEST_SPARE if is_smooth else _FEWEST_IF_ROUGH):
        return True
    if _may_have_a_nearer_twin(slopes, start.tolist(), point.tolist()):
        return True
    _, inverse, failed = lapack.dposv(gram[:k, :k], np.eye(k))
    variances = [inverse.item(j, j) for j in range(k)]
    if failed or not all(0 < variances[j] * gram.item(j, j) < _MOST_INFLATED for j in range(k)):
        return True
    if is_smooth:
        left = min(left, _smooth_part(rows[k].take(slopes.parts[0].argsort()), left))
    # Rounding alone would bend the curve over a shorter way.
    left, is_plain = max(left, 1e-14 * slopes.size), False
    for j in map(task.free.index, task.curved):
        # The move that shifts the curve by so much, and changes this parameter the most.
        move = inverse[j] * math.sqrt(left / variances[j])
        shift, move = move.dot(rows[:k]), slopes.whole(move)
        for moved, expected in ((point + move, rows[k] - shift), (point - move, rows[k] + shift)):
            bend = slopes.residuals(moved) - expected
            if bend.dot(bend) <= _MOST_BEND**2 * left:
                continue
            is_plain = is_plain or (is_smooth and _is_plain_rise(slopes, place))
            if not (is_plain and _not_made_up(slopes, moved, bend) <= _MOST_LEFT**2 * left):
                return True
    return False


def _is_plain_rise(slopes: Slopes, place: Place) -> bool:
    """One monotone term, with at most a level beside it, and no row that a spike could gain by."""
    residuals = place.rows[-1]
    if (
        slopes.form.terms_with_data > 1
        or residuals.item(blas.idamax(residuals)) ** 2 > place.rss / 2
    ):
        return False
    values = slopes.values(place.point).take(slopes.parts[0].argsort())
    rises = values[1:] - values[:-1]
    return every(rises >= 0) or every(rises <= 0)


def _not_made_up(slopes: Slopes, point: Floats, bend: Floats) -> float:
    """The squares of a bend that the parameters cannot take back, and so is the curve's own."""
    _, rows, gram, _ = slopes.measured(point)
    _, change, failed = lapack.dposv(gram[:-1, :-1], rows[:-1].dot(bend))
    rest = bend - change.dot(rows[:-1])
    return math.inf if failed else float(rest.dot(rest))


def _smooth_part(residuals: Floats, total: float) -> float:
    """The most of their squares that a smooth curve could explain, with a spike through one."""
    agreement = max(float(residuals[1:].dot(residuals[:-1])), 0.0)
    largest = residuals.item(blas.idamax(residuals))
    return agreement + _UNSEEN / math.sqrt(len(residuals)) * total + largest * largest


def _may_have_a_nearer_twin(slopes: Slopes, start: list[float], point: list[float]) -> bool:
    """Parameters that draw the same curve differ in a sign, or in the order of like terms."""
    form, curved = slopes.form, slopes.task.curved
    # Half a turn of a phase changes the sign of a linear parameter alone.
    signed = curved if form.is_smooth_in_one_column else slopes.task.free
    if any(start[j] * point[j] < 0 for j in signed):
        return True
    if sum(not group.isdisjoint(curved) for group in form.groups) == 1:
        return False
    return any((start[i] - start[j]) * (point[i] - point[j]) < 0 for i in curved for j in curved)
