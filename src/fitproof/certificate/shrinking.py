"""The duality gaps of many points at once, as a path's answers need them.

Beside an intercept, the only repair to the dual f'(η) is to shrink it until the penalty can take it
up. That bound is always true, and tight where every other coefficient is penalised.
"""

import math
from collections.abc import Sequence

import numpy as np

from fitproof.arrays import EPS, SMALLEST, Floats, are_equal
from fitproof.certificate.bound import Bound
from fitproof.functions.smooth import RowSum
from fitproof.functions.softmax import Softmax
from fitproof.operators.replicated import Replicated
from fitproof.program.least_squares import LeastSquares
from fitproof.program.point import Point, SmoothLoss
from fitproof.program.separable import Separable

_SIDES = np.array([-1.0, 1.0])[:, None, None]


def by_shrinking(
    points: Sequence[Point], penalties: Sequence[Separable], tol: float
) -> list[Bound | None]:
    """The bounds that are within the tolerance, for points of one loss."""
    loss = points[0].loss
    function, first = loss.function, _intercepts(loss)
    is_plain = all(type(penalty) is Separable for penalty in penalties)
    is_plain = is_plain and first >= loss.design.intercept
    if not (is_plain and function.is_bounded and loss.design.matrix.is_explicit):
        return [None] * len(points)
    values, (own, reach) = np.array([point.value for point in points]), np.zeros((2, len(points)))
    if first:
        own, reach = np.array([_cost_of_pinning(point, first) for point in points]).T
    # A zero coefficient whose v is within its L1 weight adds nothing.
    is_idle, most_slack = np.ones(loss.size, bool), reach.max() * loss.norms
    for point, penalty in zip(points, penalties, strict=True):
        sizes = np.abs(point.gradient)
        sizes += most_slack
        is_idle &= (sizes <= penalty.l1) & (point.theta == 0)
    matter = (~is_idle).nonzero()[0]
    thetas = np.array([point.theta[matter] for point in points])
    v = np.where(matter < first, 0, -np.array([point.gradient[matter] for point in points]))
    slack = reach[:, None] * np.where(matter < first, 0, loss.norms[matter])
    h = Separable.together([penalty.take(matter) for penalty in penalties])
    shrinks, gaps, rest = _shrunk(h, thetas, v + _SIDES * slack)
    # The gap is convex in the dual, and at zero it is no more than f. For squares it is a square.
    short = 1 - shrinks
    gaps += 2 * (own + short * short * values) if loss.is_quadratic else own + short * values
    objectives, bounds = values + rest, list[Bound | None]()
    gaps += 4 * EPS * objectives
    for objective, gap, penalty in zip(objectives.tolist(), gaps.tolist(), penalties, strict=True):
        # A free column beside the intercept may lead to infinity.
        is_attained = not function.can_escape or not np.count_nonzero(penalty.unchecked() >= first)
        is_close = is_attained and gap <= tol * objective < math.inf
        bounds.append(Bound(objective, max(gap, 0.0), True) if is_close else None)
    return bounds


def _intercepts(loss: SmoothLoss) -> int:
    """How many of the first columns are intercepts that `_cost_of_pinning` can pin."""
    function, matrix = loss.function, loss.design.matrix
    if isinstance(function, Softmax) and isinstance(matrix, Replicated):
        count = function.classes - 1
        return count * are_equal(matrix.intercepts + function.skipped, np.arange(1, count + 1))
    is_tame = isinstance(function, RowSum) and function.loss.is_self_concordant
    return int(loss.design.intercept and is_tame)


def intercept_step(point: Point) -> tuple[Floats, float]:
    """Each row's curvature, and Newton's step for the intercept alone; NaN if there is none."""
    bends = point.loss.function.curvature(point.eta).diagonal(len(point.eta))
    total = float(np.add.reduce(bends))
    return bends, -float(point.gradient[0]) / total if SMALLEST < total < math.inf else math.nan


def _cost_of_pinning(point: Point, first: int) -> tuple[float, float]:
    """What that step adds to the rows' gap, and to v for a column of unit length."""
    function = point.loss.function
    if isinstance(function, Softmax):
        steps, change = function.curvature(point.eta).levelled(point.gradient[:first])
        size, gain = float(np.abs(steps).max()), float(steps @ point.gradient[:first])
        reach = point.loss.dual_norm(change)
    else:
        bends, step = intercept_step(point)
        size, gain = abs(step), step * float(point.gradient[0])
        reach = size * point.loss.dual_norm(bends)
    # So short a step keeps the dual well inside its domain.
    return (abs(gain), reach) if size < 0.25 else (math.inf, 0.0)


def _shrunk(h: Separable, thetas: Floats, ends: Floats) -> tuple[Floats, Floats, Floats]:
    """For each row: the shrink that brings v within reach, the gap of h there, and h's value.

    `ends` holds, along its first axis, those between which v lies.
    """
    least, most = h.dual_limits()
    inside = np.minimum(np.maximum(ends, least), most)
    shares = np.divide(inside, ends, out=np.ones_like(ends), where=inside != ends)
    shrinks = shares.min(axis=(0, 2), initial=1)
    within = np.minimum(np.maximum(shrinks[:, None] * ends, least), most)
    values = (h.l1 + h.l2 / 2 * np.abs(thetas)) * np.abs(thetas)
    return shrinks, h.fenchel_gap(thetas, within).max(axis=0).sum(axis=1), values.sum(axis=1)


def summary_gaps(
    loss: LeastSquares, thetas: Floats, penalties: Sequence[Separable]
) -> tuple[Floats, Floats]:
    """The summary's objective at each θ, one a row, and a bound on its excess, in a few products.

    The summary is triangular, so the intercept meets only its first row, and a dual of zero there
    is the whole repair. Any other free column makes this bound useless, though still true.
    """
    summary, first = loss.summary, int(loss.design.intercept)
    assert summary is not None
    if any(type(penalty) is not Separable for penalty in penalties):
        return np.zeros(len(thetas)), np.full(len(thetas), np.inf)
    residuals = summary.design.apply(thetas) + summary.offset
    u = residuals * (np.arange(residuals.shape[1]) >= first)
    v = -summary.design.adjoint(u)
    shrinks, excess, rest = _shrunk(Separable.together(penalties), thetas, v[None])
    excess += ((residuals - shrinks[:, None] * u) ** 2).sum(axis=1) / 2
    objective = (residuals**2).sum(axis=1) / 2 + rest
    return objective, excess + 4 * EPS * objective
