"""The duality gap of a smooth loss with a penalty that separates by coefficient or by group.

For any u, with v = -Zᵀu, the objective at θ is above the optimum by at most

    [f(η) + f*(u) - u·η] + [h(θ) + h*(v) - v·θ].

Neither bracket is negative, so the sum has no cancellation. The work is to find a u that makes both
finite and small. It starts as f'(η). A Newton step on the *pinned* columns puts their v exactly
where it must be, and shrinking brings the rest within the penalty's reach.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitproof.arrays import EPS, SMALLEST, Floats, Indices, Mask, every, norm, shrink_within, some
from fitproof.certificate.bound import Bound
from fitproof.certificate.shrinking import by_shrinking, moment_gaps, summary_gaps
from fitproof.functions.smooth import CoupledFunction
from fitproof.lazy import changed
from fitproof.operators.curvature import Curvature, Diagonal
from fitproof.operators.hessian import Hessian
from fitproof.operators.sparse import Identity
from fitproof.program.grouped import Grouped
from fitproof.program.least_squares import LeastSquares
from fitproof.program.point import Point, SmoothLoss
from fitproof.program.program import Program
from fitproof.program.separable import Separable
from fitproof.program.wild import Ordinary

# A repair on p columns costs np², and the test for an exact fit np. Up to here both are cheap.
_FEW_COLUMNS = 200
# Past this many, the logarithms in the rows' own gaps cost more than a first, rougher bound.
_MANY_ROWS = 2000
# A repair magnifies an imbalance by the root of a condition number, which is seldom this much.
_BEYOND_REPAIR = 1e5
_SIDES = np.array([[-1.0], [1.0]])


def bound_all(
    points: list[Point],
    penalties: list[Separable],
    tol: float,
    no_escape: bool = False,
    scales: Sequence[Ordinary | None] = (),
    charge: float = 0.0,
) -> list[Bound]:
    """Bound each point under its own penalty, and on its own ordinary scale if it has one.

    `no_escape` says that a search found no direction along which the loss falls for ever.
    """
    cases = list(zip(points, penalties, scales or [None] * len(points), strict=True))
    quick: Sequence[Bound | None] = [None] * len(points)
    if not any(scales):
        quick = _from_summary(points, penalties, tol)
    points[0].loss.fill_gradients([p for p, found in zip(points, quick, strict=True) if not found])
    loss = points[0].loss
    is_costly = loss.is_rowwise and loss.design.shape[0] > _MANY_ROWS and not loss.is_quadratic
    is_costly = (is_costly or isinstance(loss.function, CoupledFunction)) and penalties[0].has_l1
    is_worth = len(points) > 1 or is_costly or isinstance(penalties[0], Grouped)
    if is_worth and not (any(scales) or any(quick) or charge):
        quick = by_shrinking(points, penalties, tol)
    return [
        found or _from_data(point, penalty, tol, no_escape, scale, charge)
        for found, (point, penalty, scale) in zip(quick, cases, strict=True)
    ]


def _from_summary(
    points: list[Point], penalties: list[Separable], tol: float
) -> list[Bound | None]:
    """Judge tall least squares by its Gram matrix, unless that matrix's rounding matters."""
    loss = points[0].loss
    if points[0].has_gradient or not (isinstance(loss, LeastSquares) and loss.is_tall):
        return [None] * len(points)
    thetas = np.array([point.theta for point in points])
    is_plain = all(type(penalty) is Separable for penalty in penalties)
    if is_plain and penalties[0].has_l1 and "summary" not in vars(loss):
        gaps = moment_gaps(loss, thetas, Separable.together(penalties))
        if every(gaps.within(tol)):
            return [gaps.bound(k) for k in range(len(points))]
    if loss.summary is None:
        return [None] * len(points)
    # The summary can be wrong once at the point and once at the optimum.
    errors = 2 * loss.summary_error(thetas)
    objectives, excesses = np.zeros(len(thetas)), np.full(len(thetas), np.inf)
    if is_plain:
        objectives, excesses, _ = summary_gaps(loss, thetas, Separable.together(penalties))
    bounds = []
    for theta, penalty, objective, excess, error in zip(
        thetas, penalties, objectives, excesses, errors, strict=True
    ):
        if not excess + error <= tol * objective:
            found = _from_data(loss.summary.at(theta), penalty, tol, False)
            objective, excess = np.array([found.objective, found.excess])
        bounds.append(Bound(float(objective), float(excess + error), True))
    return [bound if bound.gap <= tol else None for bound in bounds]


def _from_data(
    point: Point,
    penalty: Separable,
    tol: float,
    no_escape: bool,
    scale: Ordinary | None = None,
    charge: float = 0.0,
) -> Bound:
    loss, theta = point.loss, point.theta
    objective = point.value + penalty.value(theta)
    unchecked = penalty.unchecked()
    can_escape = loss.function.can_escape and len(unchecked) > 0
    excess = objective if loss.function.is_bounded else math.inf  # From u = 0.
    natural = loss.function.natural_size
    best = Bound(objective, excess, not can_escape, natural_size=natural, charge=charge)
    if scale is not None:
        unfitted = scale.value / scale.size if loss.function.is_bounded else math.inf
        best = replace(best, ordinary_gap=unfitted, ordinary_share=scale.size / scale.whole)
    if not math.isfinite(objective):
        return best
    free = unchecked
    if penalty.has_bounds:
        free = unchecked[penalty.take(unchecked).interior(theta[unchecked])]
    if len(free) > _FEW_COLUMNS:  # An exact fit needs no repair, and this one would be slow.
        best = replace(best, rounding=loss.rounding(point))
        if best.gap <= tol:
            return best
    # From the cheapest repair to the tightest.
    for thorough, pin_support in ((False, False), (True, False), (True, True)):
        if not (thorough or loss.design.is_factorable) and len(free) == loss.size:
            continue  # The thorough repair would repeat the same long iteration.
        pinned = free
        if pin_support:
            smooth = np.flatnonzero(penalty.interior(theta))
            pinned = np.append(free, np.setdiff1d(smooth, free, assume_unique=True))
            # Groups often hold more coefficients than there are rows to pin them with.
            too_many = isinstance(penalty, Grouped) and len(pinned) > loss.design.shape[0]
            if len(pinned) == len(free) or too_many:
                break
        dual = _repair(point, penalty, pinned, unchecked, thorough)
        if dual is not None:
            excess = min(best.excess, dual.excess(point, penalty, free) + 4 * EPS * abs(objective))
            attained = best.attained or dual.proves_attained(point, no_escape)
            best = changed(best, excess=excess, attained=attained)
            if scale is not None:
                own = dual.excess(point, penalty, free, scale) / scale.size
                best = replace(best, ordinary_gap=min(best.ordinary_gap, own))
        if best.gap > tol and not best.rounding:
            best = replace(best, rounding=loss.rounding(point))
        if best.gap <= tol:
            break
        if dual is not None and best.attained and not thorough and _misses_a_column(point, penalty):
            break
    return best


def _misses_a_column(point: Point, penalty: Separable) -> bool:
    """Whether a coefficient at a kink is pulled so much more than the rest that no repair helps."""
    pulls = penalty.imbalance(point.theta, point.gradient) / np.maximum(point.loss.norms, SMALLEST)
    inside = penalty.interior(point.theta)
    return bool(pulls[~inside].max(initial=0) > _BEYOND_REPAIR * pulls[inside].max(initial=0))


@dataclass(frozen=True, eq=False)
class _RepairedDual:
    """u = f'(η) + D·move, and v = -Zᵀu to within `slack`."""

    curvature: Curvature
    move: Floats
    v: Floats
    slack: Floats
    condition: float
    well_posed: bool

    def excess(
        self, point: Point, penalty: Separable, free: Indices, scale: Ordinary | None = None
    ) -> float:
        """The sum of the terms' Fenchel gaps; with a `scale`, each times its share."""
        function, dual = point.loss.function, (point.eta, self.curvature, self.move)
        if (
            scale is None
            and type(penalty) is Separable
            and not (penalty.has_l1 or penalty.has_bounds)
        ):
            # A ridge takes up any v, with a square for its gap. The repair left other v at zero.
            shrink, ridge = function.largest_shrink(*dual), penalty.l2
            miss = np.abs(shrink * self.v - ridge * point.theta) + self.slack
            own = miss.dot(miss / (ridge + (ridge == 0))) / 2
            return charged(own + function.dual_gap(*dual, shrink), self.condition)
        # A zero coefficient whose v is within its L1 weight adds nothing; nor does a free one with
        # v = 0.
        beyond = np.abs(self.v) + self.slack > penalty.l1
        counts = (point.theta != 0) | beyond
        counts[free] = beyond[free] | np.isnan(self.v[free])
        matter = counts.nonzero()[0]
        if scale is None and not len(matter):
            return charged(function.dual_gap(*dual, function.largest_shrink(*dual)), self.condition)
        part, theta = penalty.take(matter), point.theta[matter]
        least, most = part.dual_limits()
        ends = self.v[matter] + _SIDES * self.slack[matter]
        shrink = min(shrink_within(ends, least, most), function.largest_shrink(*dual))
        if isinstance(part, Grouped):
            shrink = part.largest_shrink(ends, shrink)
        ends = np.minimum(np.maximum(shrink * ends, least), most)
        own = np.maximum(*part.fenchel_gap(theta, ends))
        if scale is None:
            excess = own.sum() + function.dual_gap(*dual, shrink)
        else:  # A broken constraint's gap is negative, and must not pay for another's.
            rows = np.abs(function.row_gaps(*dual, shrink))
            excess = own @ scale.coefficients[matter] + rows @ np.concatenate(
                scale.rows or [np.ones(1)]
            )
        return charged(excess, self.condition)

    def proves_attained(self, point: Point, no_escape: bool) -> bool:
        """A feasible u inside the conjugate's domain by a margin shows that an optimum exists.

        The margin means nothing if rounding has hidden the rows that run off to infinity.
        """
        eta, _, slopes = point.prediction
        margin = point.loss.function.has_margin(eta, self.curvature, self.move, slopes)
        return margin and (self.well_posed or no_escape)


def charged(excess: float, condition: float) -> float:
    """The Newton step is solved to about EPS·condition, which is charged with a wide margin."""
    return math.inf if math.isnan(excess) else max(excess, 0) * (1 + 1e3 * EPS * condition)


def _repair(
    point: Point, penalty: Separable, pinned: Indices, unchecked: Indices, thorough: bool
) -> _RepairedDual | None:
    """Pin these columns, and then any on a one-sided bound whose v has the wrong sign."""
    if not penalty.has_bounds:  # Each such column is pinned, and its v must be exactly zero.
        dual = _pin(point, penalty, pinned, thorough)
        return (
            None if dual is None or some(dual.v[unchecked]) or some(dual.slack[unchecked]) else dual
        )
    least, most = penalty.take(unchecked).dual_limits()
    # Each round is a factorisation. Giving up loses only this dual, and never the bound's truth.
    for _ in range(8):
        dual = _pin(point, penalty, pinned, thorough)
        if dual is None:
            return None
        v, slack = dual.v[unchecked], dual.slack[unchecked]
        wrong = unchecked[(v - slack < least) | (v + slack > most)]
        if len(wrong) == 0:
            return dual
        wrong = np.setdiff1d(wrong, pinned, assume_unique=True)
        if len(wrong) == 0 or not thorough:
            return None
        is_unchecked = np.isin(pinned, unchecked)
        pinned = np.concatenate([pinned[is_unchecked], wrong, pinned[~is_unchecked]])
    return None


def _pin(point: Point, penalty: Separable, pinned: Indices, thorough: bool) -> _RepairedDual | None:
    """Take a Newton step on the pinned columns, after which their v is a slope of the penalty."""
    loss = point.loss
    is_intercept = len(pinned) == 1 and pinned[0] == 0 and loss.design.intercept and loss.is_rowwise
    if is_intercept and not thorough and (dual := _pin_intercept(point)):
        return dual
    hessian, v = _hessian(point, pinned, thorough), -point.gradient
    # The first repair's columns are in their order.
    at = slice(None) if len(pinned) == loss.size and not thorough else pinned
    part = penalty.take(at)
    target = part.nearest_slope(point.theta[at], v[at])
    if part.has_bounds or isinstance(part, Grouped):
        target[(part.l1 == 0) & (part.l2 == 0) & ~part.interior(point.theta[pinned])] = 0
    noise = None
    if not hessian.is_direct:
        noise = 2 * EPS * loss.norms[pinned] * loss.dual_norm(point.prediction.slope)
    step = hessian.solve(v[at] - target, part.l2, noise)
    if not step.solved:
        return None
    exact: Mask | slice = slice(None)
    condition = 1.0
    if not hessian.is_direct:
        n = loss.design.shape[0]
        bends = hessian.curvature.diagonal(n) / loss.function.plain_curvature().diagonal(n)
        # A row that is fainter than this is lost in the iteration's own error.
        well_posed = bool(np.nanmin(bends) > 1e-9 * np.nanmax(bends))
    else:
        factor = hessian.factor(part.l2)
        condition, well_posed = factor.condition, factor.from_gram
        if not well_posed and hessian.split is not None and not len(factor.redundant):
            well_posed = _shows_every_row(loss, hessian, condition)
        if len(factor.redundant):
            exact = np.ones(len(pinned), bool)
            exact[factor.redundant] = _truly_redundant(loss, pinned, target)[factor.redundant]
            # A combination has v = 0 only if every column before it has.
            exact[factor.redundant] &= _all_so_far(exact, factor.order)[factor.redundant]
    move = hessian.design.apply(step.direction)
    slack = np.zeros(loss.size)
    if len(held := pinned[exact]) < loss.size and len(pinned):
        change = hessian.curvature.times(move)
        if thorough or not loss.design.matrix.is_explicit:
            v -= loss.design.adjoint(change)
        else:
            slack = loss.norms * loss.dual_norm(change)  # Cauchy-Schwarz saves a pass.
    v[held] = (target + part.l2 * step.direction)[exact]
    slack[held] = 0
    return _RepairedDual(hessian.curvature, move, v, slack, condition, well_posed)


def _shows_every_row(loss: SmoothLoss, hessian: Hessian, condition: float) -> bool:
    """Whether the faintest row's pull stands far above the rounding that a QR factor magnifies.

    A small reference level is enough to call for QR, and among many levels the search for a
    separation would then take minutes.
    """
    n = loss.design.shape[0]
    bends = hessian.curvature.diagonal(n)[loss.function.plain_curvature().diagonal(n) > 0]
    return bool(bends.min() > max(1e-9, n * (1e3 * EPS * condition) ** 2) * bends.max())


def _pin_intercept(point: Point) -> _RepairedDual | None:
    """`_pin` for a free intercept alone, whose Hessian is one sum."""
    loss = point.loss
    bends = loss.function.curvature(point.eta).diagonal(len(point.eta))
    total, slope = float(np.add.reduce(bends)), point.prediction.slope
    pull = float(point.gradient[0] if point.has_gradient else np.add.reduce(slope))
    step = -pull / total if SMALLEST < total < math.inf else math.nan
    if not (math.isfinite(step) and loss.design.matrix.is_explicit):
        return None
    if point.has_gradient:  # Cauchy-Schwarz saves a pass.
        v, slack = -point.gradient, loss.norms * (abs(step) * loss.dual_norm(bends))
    else:
        v, slack = loss.design.adjoint(-slope - step * bends), np.zeros(loss.size)
    v[0] = slack[0] = 0.0
    return _RepairedDual(Diagonal(bends), np.full(len(bends), step), v, slack, 1.0, True)


def _hessian(point: Point, pinned: Indices, fresh: bool) -> Hessian:
    """Any nearby curvature gives a valid u, so one already formed will do."""
    loss, known = point.loss, point.hessian
    if known is not None and not fresh and len(pinned) == loss.size and loss.has_formed(known):
        return known
    return loss.hessian(point, pinned)


def _truly_redundant(loss: SmoothLoss, pinned: Indices, target: Floats) -> Floats:
    """Which columns have v = 0 because they combine earlier columns that have."""
    redundant = np.zeros(len(pinned), bool)
    factor = loss.plain_hessian(pinned).factor()
    redundant[factor.redundant] = True
    return np.asarray(redundant & _all_so_far(target == 0, factor.order))


def _all_so_far(holds: Mask, order: Indices) -> Mask:
    """For each column, whether it holds there and at every column before it in this order."""
    found = np.empty_like(holds)
    found[order] = np.logical_and.accumulate(holds[order])
    return found


def denoising_bound(program: Program, point: Point) -> Bound | None:
    """The duality gap where the loss is ½ Σ weight·(θ + offset)².

    That loss joins the separable penalty, whose conjugate is then finite everywhere, so the duals
    need no repair. None for any other program.
    """
    loss, h, theta = program.loss, program.penalty, point.theta
    is_plain = isinstance(loss.design.matrix, Identity) and not loss.design.intercept
    if not (is_plain and isinstance(loss, LeastSquares) and point.duals):
        return None
    if any(piece.is_smooth or piece.is_constraint for piece in program.pieces):
        return None
    weights = 1.0 if loss.function.weights is None else loss.function.weights
    objective, gap, v = point.value + h.value(theta), 0.0, -weights * loss.offset
    sizes = np.abs(v)
    for piece, dual in zip(program.pieces, point.duals, strict=True):
        if dual.u is None:
            return None
        z, u = piece.argument(theta), piece.weighted.project_dual(dual.u)
        value, pull = piece.weighted.value(z), piece.design.adjoint(u)
        objective, gap = objective + value, gap + value - u @ z + 16 * EPS * abs(value)
        v -= pull
        sizes += np.abs(pull)
    rest = max(replace(h, l2=h.l2 + weights).fenchel_gap(theta, v).sum(), 0.0)
    # Rounding v moves the root of that part by no more than this.
    blur = 4 * EPS * norm(sizes / np.sqrt(weights))
    gap += (np.sqrt(rest) + blur) ** 2 + 4 * EPS * abs(objective)
    return Bound(objective, max(float(gap), 0.0), True) if np.isfinite(gap) else None
