"""Descent over sets of coefficients: add one, drop one, or swap two."""

from collections.abc import Iterator

import numpy as np

from fitproof.arrays import Floats, Indices, Mask
from fitproof.program.program import Program
from fitproof.program.smooth_part import is_quadratic
from fitproof.program.summed import summed
from fitproof.solvers.nonconvex.supports import Counting, SubsetFit, Supports
from fitproof.solvers.steps.line_search import is_lower

# How many moves of each kind are fitted, in the order in which a quadratic model ranks them.
_TRIALS = 4


def first_fit(supports: Supports, counting: Counting, start: Floats) -> SubsetFit:
    """The best of no coefficients, the start's, and, under constraints, the full fit's largest."""
    sets = [np.zeros(len(start), bool)]
    if np.count_nonzero(start[supports.counted]) <= counting.most:
        sets.append(start != 0)
    if any(piece.is_constraint for piece in supports.program.pieces):
        full = supports.fit(supports.counted, start)
        ranks = np.argsort(np.argsort(-importance(supports, full)))
        sizes = np.geomspace(1, max(counting.most, 1), 12).round()
        sets += [ranks < size for size in np.unique(sizes)]
    return min((supports.fit(kept, start) for kept in sets), key=counting.cost)


def importance(supports: Supports, fit: SubsetFit) -> Floats:
    """Each counted coefficient's size in the loss's units; below zero for the others."""
    norms = supports.program.loss.norms
    has_units = norms[supports.counted].all()
    return np.where(supports.counted, np.abs(fit.theta) * (norms if has_units else 1.0), -1.0)


def descend(supports: Supports, counting: Counting, fit: SubsetFit) -> SubsetFit:
    """Make one move after another, until none that is tried lowers the cost."""
    while np.isfinite(cost := counting.cost(fit)):
        supports.context.record(cost)
        for kept in _moves(supports, counting, fit):
            if supports.context.is_late():
                return fit
            if is_lower(counting.cost(trial := supports.fit(kept, fit.theta)), cost):
                fit = trial
                break
        else:
            break
    return fit


def _moves(supports: Supports, counting: Counting, fit: SubsetFit) -> Iterator[Mask]:
    """The likeliest sets one move away. For least squares the model is exact."""
    program, inside = supports.program, np.flatnonzero(fit.used | ~supports.counted)
    may_leave = (fit.used & ~supports.forced)[inside]
    outside = np.flatnonzero(supports.counted & ~fit.used)
    adds, drops, swaps = _changes(program, fit, inside, outside)
    leaving, moves = inside[may_leave], []
    if np.count_nonzero(fit.used) < counting.most:
        moves += [(adds[j] + counting.price, [outside[j]]) for j in _least(adds)]
    drops, swaps = drops[may_leave] - counting.price, swaps[may_leave]
    moves += [(drops[i], [leaving[i]]) for i in _least(drops)]
    for i, j in zip(*np.divmod(_least(swaps.ravel()), max(len(outside), 1)), strict=True):
        moves.append((swaps[i, j], [leaving[i], outside[j]]))
    h = program.penalty
    is_exact = is_quadratic(program) and not (h.has_bounds or h.has_l1)
    for change, flipped in sorted(moves):
        if change < 0 or not is_exact:
            kept = fit.used.copy()
            kept[flipped] ^= True
            yield kept


def _least(changes: Floats) -> Indices:
    count = min(_TRIALS, len(changes))
    return np.argpartition(changes, count - 1)[:count] if count else np.arange(0)


def _changes(
    program: Program, fit: SubsetFit, inside: Indices, outside: Indices
) -> tuple[Floats, Floats, Floats]:
    """What each addition, removal and swap does to the quadratic model, with the rest refitted."""
    point, h = program.loss.at(fit.theta), program.penalty
    point.duals = fit.duals
    point = summed(program, point) if program.pieces else point
    design, curvature = point.loss.design, point.loss.function.curvature(point.eta)
    bends = curvature.diagonal(len(point.eta))
    if not bends.any():  # A piecewise linear loss: rank the moves as least squares would.
        curvature = point.loss.function.plain_curvature()
        bends = curvature.diagonal(len(point.eta))
    diagonal = (design.squared_norms(bends) + h.l2)[outside]
    rows = np.zeros((0, len(fit.theta)))
    if len(inside):
        rows = design.adjoint(curvature.times(design.columns(inside).apply(np.eye(len(inside)))))
    inverse = _inverse(rows[:, inside] + np.diag(h.l2[inside]))
    reply, give = inverse @ rows[:, outside], inverse.diagonal()[:, None]
    left = np.maximum(diagonal - (reply * rows[:, outside]).sum(axis=0), 1e-13 * diagonal)
    part, theta = h.take(outside), fit.theta[inside, None]

    def on_entering(slope: Floats, bend: Floats) -> Floats:
        step = part.project((np.clip(slope, -part.l1, part.l1) - slope) / bend)
        change = step * (slope + bend * step / 2) + part.l1 * np.abs(step)
        return np.asarray(np.nan_to_num(change, posinf=0))

    slope, drops = point.gradient[outside], np.nan_to_num(theta**2 / (2 * give))
    swaps = drops + on_entering(slope - theta * reply / give, left + reply**2 / give)
    return on_entering(slope, left), drops[:, 0], swaps


def _inverse(gram: Floats) -> Floats:
    """With a ridge at the level of rounding, so that a redundant column costs nothing to drop."""
    scale = np.sqrt(gram.diagonal())
    scale = np.outer(*[np.where(scale > 0, scale, 1.0)] * 2)
    return np.asarray(np.linalg.inv(gram / scale + 1e-13 * np.eye(len(gram))) / scale)
