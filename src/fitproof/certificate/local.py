"""Judge a point of a non-convex program: its feasibility, its stationarity and any lower bound."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fitproof.arrays import EPS, Floats, norm
from fitproof.certificate.bound import Bound, on_ordinary_scale
from fitproof.certificate.certificate import Evidence
from fitproof.functions.kinked import GroupNorm
from fitproof.functions.nonconvex import Curved, Region, Stiefel, Whole, ZeroOrOne
from fitproof.functions.spectral import MatrixRank, SemidefiniteCone
from fitproof.program.nonconvex import Offer, convex_part, is_convex, nonconvex_pieces
from fitproof.program.point import Dual, Point
from fitproof.program.program import Piece, Program
from fitproof.program.relaxations import Face, has_faces, relaxation
from fitproof.program.smooth_part import (
    gradient_rounding,
    is_differentiable,
    level_and_slope,
    smooth_part,
)
from fitproof.program.trace_form import TraceForm
from fitproof.program.wild import Ordinary

JudgeConvex = Callable[[Program, Point], Bound]

# Random moves that size the gradient's change. It is only a scale, so a few will do, and the step
# is well above the square root of rounding.
_PROBES, _PROBE_STEP = 3, 1e-6
# A solve leaves each entry within this share of its size.
_SETTLED = 1e-13


def judge_locally(program: Program, point: Point, judge_convex: JudgeConvex) -> Bound:
    """Everything is recomputed but the floor of an exhaustive search: only a search could check it.

    That floor counts for nothing if the point itself is below it.
    """
    if is_convex(program):
        return judge_convex(program, point)
    objective, violation = program.objective(point), program.violation(point.theta)
    if not math.isfinite(objective):
        return Bound(
            math.inf,
            math.inf,
            True,
            violation=violation,
            kind="stationarity",
            stationarity=math.inf,
        )
    attained, rounding, lower = True, 0.0, -math.inf
    if has_faces(program):
        face = Face.at(program, point.theta)
        on_face = judge_convex(face.program, face.point(point))
        attained, left = on_face.attained, float(on_face.gap)
        if (face.program.penalty.lower == face.program.penalty.upper).all():
            left = 0.0  # Nothing is left to choose.
        rounding = on_face.rounding + _rounding(program, point)
    elif nonconvex_pieces(program, MatrixRank):
        left, rounding = _rank_stationarity(program, point), _rounding(program, point)
    else:
        left = _stationarity(program, point)
    for piece in nonconvex_pieces(program, Stiefel)[:1]:
        if (form := TraceForm.of(program, piece)) is not None:
            W = piece.function.matrix(point.theta)
            lower, rounding = form.lower_bound(W) - form.rounding, 2 * form.rounding
    if isinstance(point, Offer):
        lower = max(lower, _relaxed_bound(program, point, judge_convex))
    kind: Evidence = "duality_gap" if lower > -math.inf else "stationarity"
    # A search sums in its own order, so its floor may be a little above the same point's objective.
    highest = objective + 1e-9 * abs(objective) + rounding
    if isinstance(point, Offer) and lower < point.floor <= highest:
        lower, kind = point.floor, "exhaustive_search"
    excess = max(objective - lower, 0.0) if lower > -math.inf else math.inf
    bound = Bound(
        objective, excess, attained, rounding, violation=violation, kind=kind, stationarity=left
    )
    return on_ordinary_scale(bound, Ordinary.at(program, point, 1.0))


def _rounding(program: Program, point: Point) -> float:
    """What rounding θ can add to the loss."""
    loss = program.loss
    return loss.rounding(point) + 4 * EPS * float(np.abs(point.value))


def _relaxed_bound(program: Program, point: Offer, judge_convex: JudgeConvex) -> float:
    if point.relaxed is None:
        return -math.inf
    if nonconvex_pieces(program, ZeroOrOne):
        relaxed = relaxation(program)
    else:
        are_whole = nonconvex_pieces(program) == nonconvex_pieces(program, Whole)
        relaxed = convex_part(program) if are_whole else None
    if relaxed is None:
        return -math.inf
    return judge_convex(relaxed, point.relaxed).lower


def _stationarity(program: Program, point: Point) -> float:
    """The largest share of a slope left uncancelled, or of a multiplier that acts at a distance.

    Each entry of the Lagrangian's gradient is set against the size of the terms that cancel in it,
    and against its change as θ moves by its own size. So the measure has no units, and a constant
    added to the objective does not count.
    """
    theta, h = point.theta, replace(program.penalty, l2=0 * program.penalty.l2)
    duals = [
        Dual(dual.u, dual.multiplier if 0 < dual.multiplier < math.inf else 0.0)
        for dual in point.duals or [Dual()] * len(program.pieces)
    ]
    sizes, gradient = _sizes(program, theta), smooth_part(program, theta, duals)[1]
    scale = _changes(program, theta, duals, gradient, sizes) + h.l1
    scale += program.loss.norms * program.loss.dual_norm(point.prediction.slope)
    slack, held, blur = 0.0, np.zeros(len(theta)), np.zeros(len(theta))
    normals = list[Floats]()
    for piece, dual in zip(program.pieces, duals, strict=True):
        if isinstance(piece.function, Region):
            continue
        blur += gradient_rounding(
            piece, theta, piece.weight if piece.limit is None else dual.multiplier
        )
        u, own_slack = _slope(piece, dual, theta)
        pull, slack = piece.design.adjoint(u), slack + own_slack
        gradient += 0 if is_differentiable(piece) else pull
        size = np.sqrt(piece.design.squared_norms(None)) * np.abs(u).max(initial=0)
        if piece.is_constraint:  # Multipliers can cancel at any size, so their sum is what counts.
            normals += [np.abs(pull)]
            held, scale = held + pull, scale + 1e-4 * size
        else:
            scale += np.abs(pull) if isinstance(piece.function, Curved) else size
    scale += np.abs(held)
    # A multiplier has the rounding of the stiffest entry that it acts on, and passes that on.
    for normal in (each for each in normals if each @ sizes > 0):
        blur += normal * _SETTLED * (scale @ (sizes * (normal > 0))) / (normal @ sizes)
    for piece in nonconvex_pieces(program, Stiefel)[:1]:
        skip = len(theta) - piece.design.shape[0]
        gradient[skip:] = piece.function.tangent(theta[skip:], gradient[skip:])
        scale[skip:] = norm(scale[skip:])
    left = np.append(np.maximum(h.imbalance(theta, gradient) - blur, 0), slack)
    scale = np.append(scale, scale @ sizes)
    if not np.isfinite(left + scale).all():
        return math.inf
    return float((left[left > 0] / np.maximum(scale, left)[left > 0]).max(initial=0))


def _rank_stationarity(program: Program, point: Point) -> float:
    """The share of the slope that runs along the matrices of this rank, or into a spare rank."""
    piece, theta = nonconvex_pieces(program)[0], point.theta
    shape = piece.function.shape
    gradient, skip = smooth_part(program, theta)[1], len(theta) - piece.design.shape[0]
    scale = np.abs(gradient - smooth_part(program, 0 * theta)[1]) + np.abs(gradient)
    scale += program.loss.norms * program.loss.dual_norm(point.prediction.slope)
    W, G, rank = (
        theta[skip:].reshape(shape),
        gradient[skip:].reshape(shape),
        int(piece.level(theta[skip:])),
    )
    is_semidefinite = any(isinstance(each.function, SemidefiniteCone) for each in program.pieces)
    G = (G + G.T) / 2 if is_semidefinite else G
    left, _, right = np.linalg.svd(W, full_matrices=False)
    across = G - left[:, :rank] @ (left[:, :rank].T @ G)
    across -= (across @ right[:rank].T) @ right[:rank]
    missed = norm((G - across).ravel())
    if rank < (piece.limit or 0):
        missed += (
            max(-np.linalg.eigvalsh(across)[0], 0) if is_semidefinite else norm(across.ravel())
        )
    shares = np.append(np.abs(gradient[:skip]), missed) / np.append(
        scale[:skip], norm(scale[skip:])
    ).clip(1e-300)
    return float(shares.max()) if np.isfinite(shares).all() else math.inf


def _sizes(program: Program, theta: Floats) -> Floats:
    """Each entry's own size. One that is zero, or on its way there, borrows a little of another."""
    extent = nonconvex_pieces(program)[0].extent
    # A millionth is too little to excuse a slope in an entry of ordinary size. Below 1e-13 of the
    # largest, an entry is that one's rounding.
    sizes = np.abs(theta) + 1e-6 * extent
    largest = max(sizes.max(), np.max(extent))
    is_lost = (extent == 0) & (sizes <= 1e-13 * largest)
    return np.asarray(np.where(is_lost, 1e-6 * largest or 1.0, sizes))


def _changes(
    program: Program, theta: Floats, duals: list[Dual], gradient: Floats, sizes: Floats
) -> Floats:
    """How much each entry of the gradient would change if θ moved by its own size."""
    ways = np.random.default_rng(0).uniform(-1, 1, (_PROBES, len(theta))) * sizes
    moved = (program.penalty.project(theta + _PROBE_STEP * way) for way in ways)
    changes = np.abs([smooth_part(program, each, duals)[1] - gradient for each in moved])
    return np.asarray(np.nan_to_num(changes, posinf=0).max(axis=0) / _PROBE_STEP)


def _slope(piece: Piece, dual: Dual, theta: Floats) -> tuple[Floats, float]:
    """A piece's weighted slope, and by how much it misses being one at θ itself."""
    weight = piece.weight if piece.limit is None else dual.multiplier
    if is_differentiable(piece):
        level, slope = level_and_slope(piece, theta)
        return weight * slope, 0.0 if piece.limit is None else weight * abs(piece.limit - level)
    z = piece.argument(theta)
    if not weight:
        return 0 * z, 0.0
    offered = 0 * z if dual.u is None else np.nan_to_num(dual.u, posinf=0, neginf=0)
    u = piece.function.scaled(weight).project_dual(offered)
    if isinstance(norms := piece.function, GroupNorm):  # Off its kink, a norm has only one slope.
        is_off = norms.magnitudes(z) > 1e-9 * norms.magnitudes(piece.reach(theta))
        u = np.where(is_off, weight * norms.steepness(len(z)) * z / norms.magnitudes(z), u)
    level = piece.level(z) if piece.limit is None else piece.limit
    return u, abs(weight * level - float(u @ z))
