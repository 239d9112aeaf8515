"""Judge points of any program."""

import math
from collections.abc import Sequence
from dataclasses import replace

from fitproof.arrays import are_equal
from fitproof.certificate.bound import Bound
from fitproof.certificate.dual_repair import Give, RepairableSum, repairable
from fitproof.certificate.duality import bound_all, denoising_bound
from fitproof.certificate.entrywise import entrywise_bound
from fitproof.certificate.local import judge_locally
from fitproof.certificate.offered import entropic_bound, is_plain, offered_bound
from fitproof.certificate.shaped import shaped_bound
from fitproof.certificate.shrinking import Gaps, gaps_of
from fitproof.certificate.variation import variation_bound
from fitproof.lazy import changed
from fitproof.operators.image_gradient import on_image
from fitproof.operators.sparse import Identity
from fitproof.program.budget import budgets, priced
from fitproof.program.entrywise import EntrywiseProgram
from fitproof.program.grouped import Grouped
from fitproof.program.nonconvex import is_convex
from fitproof.program.point import Point
from fitproof.program.points import Points
from fitproof.program.program import Program
from fitproof.program.ray import Ray
from fitproof.program.separable import Separable
from fitproof.program.smooth_part import entropies, linear_costs
from fitproof.program.wild import Ordinary

# With more unknowns, to repair a program's duals takes longer than to solve it. That is not spent
# on a point that has none, or that is plainly no answer.
_FEW_UNKNOWNS, _FAR_OUTSIDE = 200, 1e-6


def judge(
    programs: Sequence[Program], points: Sequence[Point], tol: float, no_escape: bool = False
) -> list[Bound]:
    """Bound each point under its own program. The programs share their loss.

    `no_escape` says that a search found no direction along which the objective falls for ever.
    """
    points = [program.loss.own(point) for program, point in zip(programs, points, strict=True)]
    if not all(map(is_convex, programs)):
        return [
            judge_locally(*pair, lambda convex, at: judge([convex], [at], tol, no_escape)[0])
            for pair in zip(programs, points, strict=True)
        ]
    penalties = [h for pair in zip(programs, points, strict=True) if (h := _sole_penalty(*pair))]
    if len(penalties) == len(programs):
        scales = [_sole_scale(*pair, tol) for pair in zip(programs, points, strict=True)]
        return bound_all(list(points), penalties, tol, no_escape, scales)
    points[0].loss.fill_gradients(points)
    return [_judge(*pair, tol, no_escape) for pair in zip(programs, points, strict=True)]


def judge_together(ray: Ray, points: Points) -> Gaps | None:
    """Quick bounds for a point under each of a ray's penalties, where there are any."""
    if points.loss is not ray.base.loss or points.loss.has_wild_rows:
        return None
    if ray.is_separable:
        h = ray.penalties
    elif (unit := Grouped.of_ray(ray)) is None:
        return None
    else:
        h = unit
    if h.has_bounds and not are_equal(h.project(points.thetas), points.thetas):
        return None
    if isinstance(h, Grouped):
        return gaps_of(points, [changed(h, factors=each * h.factors) for each in ray.strengths])
    return gaps_of(points, h)


def unproved(program: Program, point: Point) -> Bound:
    """What is known of a point without any dual."""
    return Bound(program.objective(point), math.inf, True, violation=program.violation(point.theta))


def _sole_penalty(program: Program, point: Point) -> Separable | None:
    """All of a program beside its loss, where that can take up v = -Zᵀu with no offered dual."""
    if not program.pieces:
        return program.penalty
    return None if point.duals else Grouped.of(program)


def _sole_scale(program: Program, point: Point, tol: float) -> Ordinary | None:
    """The ordinary scale, with any norm of groups counted among the coefficients' terms."""
    scale = Ordinary.at(program, point, tol)
    if scale is None or not program.pieces:
        return scale
    own, grouped = scale.coefficients.copy(), scale.rows[1]
    own[len(own) - len(grouped) :] = grouped
    return replace(scale, rows=scale.rows[:1], coefficients=own)


def _judge(program: Program, point: Point, tol: float, no_escape: bool) -> Bound:
    if budgets(program):
        return _priced_bound(program, point, tol, no_escape)
    if entropies(program):
        return entropic_bound(program, point)
    if penalty := _sole_penalty(program, point):
        return bound_all([point], [penalty], tol, no_escape, [_sole_scale(program, point, tol)])[0]
    if (parts := EntrywiseProgram.of(program)) and point.duals:
        shape, u = parts.form.target.shape, point.duals[parts.nuclear].u
        if u is not None:
            return entrywise_bound(parts.form, point.theta.reshape(shape), -u.reshape(shape))
    if (shaped := shaped_bound(program, point, tol)) and shaped.gap <= tol:
        return shaped
    offered = offered_bound(program, point, tol) if is_plain(program) else None
    if offered and offered.gap <= tol:
        return offered
    if is_plain(program) and len(point.theta) > _FEW_UNKNOWNS:
        bare = unproved(program, point)
        if bare.violation > _FAR_OUTSIDE or not (point.duals or program.penalty.has_l2):
            return offered or bare
    scale = Ordinary.at(program, point, tol)
    quick = None if scale else denoising_bound(program, point)
    if quick and quick.gap <= tol:
        return quick
    if not scale and (flowed := variation_bound(program, point, tol)):
        return min(flowed, quick or flowed, key=lambda bound: bound.gap)
    bounds = []
    for give in _gives(program):
        whole = repairable(program, point, give)
        assert isinstance(whole.loss.function, RepairableSum)
        charge = whole.loss.function.charge(whole.eta)
        bounds += bound_all([whole], [program.penalty], tol, no_escape, [scale], charge)
        if bounds[-1].gap <= tol:
            break
    best = min(bounds, key=lambda bound: (bound.gap, bound.excess))
    rounding = min(best.rounding, _most_rounding(program, point, tol))
    return replace(best, rounding=rounding, violation=program.violation(point.theta))


def _most_rounding(program: Program, point: Point, tol: float) -> float:
    """Far along a ray, a square's rounding outgrows the falling cost, and must not hide it."""
    if not (is_plain(program) and any(piece.is_smooth for piece in program.pieces)):
        return math.inf
    costs = float(abs(linear_costs(program)).sum() * abs(point.theta).max())
    return tol * costs or math.inf


def _priced_bound(program: Program, point: Point, tol: float, no_escape: bool) -> Bound:
    """The bound with each budget's terms in the objective, and what their limits leave unspent.

    At the exact price, a norm's dual has no room for a repair. A slightly higher one gives it some.
    """
    bounds, objective = [], program.objective(point)
    for rise in (0.0, tol / 100, tol / 5):
        freed, at, worth = priced(program, point, rise)
        own = judge([freed], [at], tol / 100, no_escape)[0]
        unspent = objective - (own.objective - worth)
        excess, charge = own.excess + max(unspent, 0.0), own.charge + max(-unspent, 0.0)
        bounds.append(replace(own, objective=objective, excess=excess, charge=charge))
        if bounds[-1].gap <= tol:
            break
    best = min(bounds, key=lambda bound: (bound.gap, bound.excess))
    return replace(best, violation=program.violation(point.theta))


def _gives(program: Program) -> tuple[Give, ...]:
    """How the offered duals may be corrected, the likeliest way first."""
    design = program.loss.design
    if not all(piece.function.is_bounded for piece in program.pieces):
        return ("inside", "room", "rigid")  # A linear cost's dual cannot shrink.
    if isinstance(design.matrix, Identity):  # The loss's own dual can take up any residual.
        return ("rigid", "room") if design.is_factorable else ("rigid",)
    if not design.is_factorable and any(on_image(piece.transform) for piece in program.pieces):
        return ("even",)  # Uneven give would take conjugate gradients thousands of steps.
    return ("room", "even", "rigid") if design.is_factorable else ("even", "room")
