"""The duality gaps of many points at once, as a path's answers need them.

Beside an intercept, the only repair to the dual f'(η) is to shrink it until the penalty can take it
up. That bound is always true, and tight where every other coefficient is penalised.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fitproof.arrays import EPS, SMALLEST, Floats, Mask, are_equal
from fitproof.certificate.bound import Bound
from fitproof.functions.smooth import RowSum
from fitproof.functions.softmax import Softmax
from fitproof.operators.replicated import Replicated
from fitproof.program.grouped import Grouped
from fitproof.program.least_squares import LeastSquares
from fitproof.program.point import Point, SmoothLoss
from fitproof.program.points import Points
from fitproof.program.separable import Separable
from fitproof.threads import each_in_cache, in_cache

_SIDES = np.array([-1.0, 1.0])[:, None, None]


class Gaps(NamedTuple):
    """For each point: its objective, and a bound on its excess.

    `pulls` are by what share the slope at one of its zeros outweighs the L1 weight, at the most.
    """

    objectives: Floats
    excesses: Floats
    pulls: Floats

    def within(self, tol: float) -> Mask:
        return (self.excesses <= tol * self.objectives) & (self.objectives < math.inf)

    def bound(self, k: int) -> Bound:
        return Bound(float(self.objectives[k]), float(self.excesses[k]), True)


def gaps_of(points: Points, h: Separable | list[Grouped]) -> Gaps | None:
    """For points with a row of h each, or with multiples of one norm. None if it does not apply."""
    loss = points.loss
    if isinstance(h, list):
        if not h[0].is_norm(_intercepts(loss)):
            return None
    elif isinstance(loss, LeastSquares) and loss.summary is not None:
        gaps = summary_gaps(loss, points.thetas, h)
        return gaps._replace(excesses=gaps.excesses + 2 * loss.summary_error(points.thetas))
    if not _applies(loss):
        return None
    if isinstance(loss, LeastSquares) and loss.is_tall:
        return moment_gaps(loss, points.thetas, h)
    etas, values, _ = points.predictions
    return _gaps(loss, points.thetas, etas, values, points.gradients, h)


def moment_gaps(loss: LeastSquares, thetas: Floats, h: Separable | list[Grouped]) -> Gaps:
    """From the Gram matrix with no factor of it, so its columns need not be independent."""
    values, gradients, blurs = loss.by_moments(thetas)
    # Pinning the intercept passes its own slope's rounding on to the others.
    gaps = _gaps(loss, thetas, [loss.offset], values, gradients, h, 2 * blurs)
    return gaps._replace(excesses=gaps.excesses + 2 * loss.summary_error(thetas))


def by_shrinking(
    points: Sequence[Point], penalties: Sequence[Separable], tol: float
) -> list[Bound | None]:
    """The bounds that are within the tolerance, for points of one loss."""
    loss = points[0].loss
    norms = [h for h in penalties if isinstance(h, Grouped) and h.is_norm(_intercepts(loss))]
    is_plain = len(norms) == len(points) or all(type(h) is Separable for h in penalties)
    if not (is_plain and _applies(loss)):
        return [None] * len(points)
    thetas, gradients = np.array([p.theta for p in points]), np.array([p.gradient for p in points])
    etas, values = [point.eta for point in points], np.array([point.value for point in points])
    gaps = _gaps(loss, thetas, etas, values, gradients, norms or Separable.together(penalties))
    return [gaps.bound(k) if is_close else None for k, is_close in enumerate(gaps.within(tol))]


def _applies(loss: SmoothLoss) -> bool:
    is_plain = loss.function.is_bounded and loss.design.matrix.is_explicit
    return is_plain and _intercepts(loss) >= loss.design.intercept


def _gaps(
    loss: SmoothLoss,
    thetas: Floats,
    etas: Any,
    values: Floats,
    gradients: Floats,
    h: Separable | list[Grouped],
    blurs: Floats | float = 0.0,
) -> Gaps:
    """Each gradient may be wrong by its blur, for a column of unit length."""
    first = _intercepts(loss)
    own, reach = _cost_of_pinning(loss, etas, gradients[:, :first])
    reach += blurs
    if isinstance(h, list):
        rows = zip(h, thetas, gradients, reach[:, None] * loss.norms, strict=True)
        shrinks, gaps, rest = np.array([_shrunk_norm(*row, first) for row in rows]).T
        pulls = np.zeros(len(h))  # There is no L1 weight to hold them against.
    else:
        shrinks, gaps, rest, pulls = _shrunk_active(loss, h, thetas, gradients, reach)
    # The gap is convex in the dual, and at zero it is no more than f. For squares it is a square.
    short = 1 - shrinks
    gaps += 2 * (own + short * short * values) if loss.is_quadratic else own + short * values
    objectives = values + rest
    return Gaps(objectives, np.maximum(gaps + 4 * EPS * objectives, 0), pulls)


def _shrunk_norm(
    h: Grouped, theta: Floats, gradient: Floats, slack: Floats, first: int
) -> tuple[float, ...]:
    """As `_shrunk`. The pulls are convex in the shrink, so they fall at least in proportion."""
    shrink = (1 - 8 * EPS) / (h.pulls(np.abs(gradient) + slack) / h.factors).max(initial=1)
    value, products = h.value(theta), theta * gradient + np.abs(theta) * slack
    return shrink, value * (1 + 64 * EPS) + shrink * products[first:].sum(), value


def _shrunk_active(
    loss: SmoothLoss, h: Separable, thetas: Floats, gradients: Floats, reach: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """`_shrunk` and `_pulls`. A zero whose v is within its L1 weight adds nothing to them."""
    is_idle, most_slack = np.ones(loss.size, bool), reach.max() * loss.norms
    for at in in_cache(*thetas.shape):
        sizes = np.abs(gradients[at])
        sizes += most_slack
        is_idle &= np.logical_and.reduce((sizes < h.l1[at]) & (thetas[at] == 0))
    matter = (~is_idle).nonzero()[0]
    h, thetas, is_own = h.columns(matter), thetas[:, matter], matter >= _intercepts(loss)
    v = np.where(is_own, -gradients[:, matter], 0)
    slack = reach[:, None] * (loss.norms[matter] * is_own)
    shrinks, gaps, rest = _shrunk(h, thetas, v + _SIDES * slack)
    if loss.function.can_escape:  # A free column beside the intercept may lead to infinity.
        is_free = (h.l1 == 0) & (h.l2 == 0) & (h.upper - h.lower == np.inf) & is_own
        gaps[is_free.any(axis=1)] = np.inf
    return shrinks, gaps, rest, _pulls(h, thetas, v)


def _pulls(h: Separable, thetas: Floats, v: Floats) -> Floats:
    beyond = h.imbalance(thetas, -v) if h.has_bounds else np.abs(v) - h.l1
    shares = beyond / np.maximum(h.l1, SMALLEST)
    return np.asarray(shares.max(axis=1, initial=0, where=thetas == 0))


def _intercepts(loss: SmoothLoss) -> int:
    """How many of the first columns are intercepts that `_cost_of_pinning` can pin."""
    function, matrix = loss.function, loss.design.matrix
    if isinstance(function, Softmax) and isinstance(matrix, Replicated):
        count = function.classes - 1
        return count * are_equal(matrix.intercepts + function.skipped, np.arange(1, count + 1))
    is_tame = isinstance(function, RowSum) and function.loss.is_self_concordant
    return int(loss.design.intercept and is_tame)


def _cost_of_pinning(loss: SmoothLoss, etas: Any, pulls: Floats) -> tuple[Floats, Floats]:
    """What Newton's step on the intercepts adds to each gap, and to v for a column of unit length.

    `pulls` are the intercepts' entries of the gradients.
    """
    function, (count, first) = loss.function, pulls.shape
    steps, reach = np.zeros(pulls.shape), np.zeros(count)
    if first and isinstance(function, Softmax):

        def level(at: slice) -> None:
            steps[at], reach[at] = function.levelled(np.asarray(etas[at]), pulls[at])

        each_in_cache(level, count, loss.design.shape[0])
    elif first:
        assert isinstance(function, RowSum)
        totals, squares = function.bend_totals(np.asarray(etas[:1] if loss.is_quadratic else etas))
        is_sound = (totals > SMALLEST) & (totals < np.inf)
        steps[:, 0] = pulls[:, 0] / np.where(is_sound, totals, np.nan)
        reach = np.abs(steps[:, 0]) * np.sqrt(squares)
    # So short a step keeps the dual well inside its domain.
    is_short = np.abs(steps).max(axis=1, initial=0) < 0.25
    return np.where(is_short, np.abs(np.vecdot(steps, pulls)), np.inf), np.where(is_short, reach, 0)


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


def summary_gaps(loss: LeastSquares, thetas: Floats, h: Separable) -> Gaps:
    """The summary's objective at each θ, one a row, and a bound on its excess, in a few products.

    The summary is triangular, so the intercept meets only its first row, and a dual of zero there
    is the whole repair. Any other free column makes this bound useless, though still true.
    """
    summary, first = loss.summary, int(loss.design.intercept)
    assert summary is not None
    residuals = summary.design.apply(thetas) + summary.offset
    u = residuals * (np.arange(residuals.shape[1]) >= first)
    v = -summary.design.adjoint(u)
    shrinks, excess, rest = _shrunk(h, thetas, v[None])
    excess += ((residuals - shrinks[:, None] * u) ** 2).sum(axis=1) / 2
    objective = (residuals**2).sum(axis=1) / 2 + rest
    return Gaps(objective, excess + 4 * EPS * objective, _pulls(h, thetas, v))
