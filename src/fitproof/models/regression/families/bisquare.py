"""Tukey's bisquare function, its scale estimate, and descent on either."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice

import numpy as np

from fitproof.arrays import EPS, Floats, largest, median, norm
from fitproof.models.regression.families.sample import Sample
from fitproof.operators.coded import sums_by
from fitproof.operators.hessian import conjugate_steps
from fitproof.operators.levels import inverse_lower, lower_root, times
from fitproof.operators.split import Split

# The tuning constants for a breakdown point of one half, and for 95% efficiency at the normal.
BREAKDOWN, EFFICIENT = 1.54764, 4.685061
# This floor keeps a level whose rows are all rejected.
LEAST_WEIGHT = 1e-6

# A bound on a descent, which converges slowly but surely.
_STEPS, _SCALE_STEPS = 1000, 200
# In scales. Steps this short stay in their valley, where the loss is nearly quadratic.
_NEAR = 0.03
# Reweighting is so near Newton's system that conjugate gradients gain three digits in a few steps.
_MOST_CONJUGATE = 25
# Among many levels every start has a valley of its own, and a few steps show whose is the lowest.
_TRIAL_STEPS = 3
# So few scales are found sooner one by one.
_ALONE = 4

End = tuple[Floats, float]


def weights(z: Floats, c: Floats | float) -> Floats:
    """ψ(z)/z = (1 - (z/c)²)², and zero beyond c."""
    return np.asarray(_inside(z, c) ** 2)


def rho(z: Floats, c: float) -> Floats:
    """The loss, which rises from 0 to 1 at c."""
    inside = _inside(z, c)
    return 1 - inside * inside * inside


def bend(z: Floats, c: float) -> Floats:
    """ψ'(z)."""
    inside = _inside(z, c)
    return inside * (5 * inside - 4)


def rho_response(z: Floats) -> Floats:
    """z·ρ'(z) at the breakdown constant: how the loss answers to a change of scale."""
    inside = _inside(z, BREAKDOWN)
    return 6 * (1 - inside) * inside * inside


def _inside(z: Floats, c: Floats | float) -> Floats:
    """1 - (z/c)², and zero beyond c. In place, since the search spends its time here."""
    with np.errstate(over="ignore"):
        found = np.asarray(z / c)
        np.square(found, out=found)
    np.subtract(1, found, out=found)
    return np.asarray(np.maximum(found, 0, out=found))


def scale(residuals: Floats, width: int, accuracy: float, start: float) -> float:
    """The s with Σ ρ(r/s) = (n - width)/2.

    The last step on log s is within `accuracy`, so the error is about its square.
    """
    s, kept = max(start, 1e-300), (len(residuals) + width) / 2
    for _ in range(_SCALE_STEPS):
        inside = _inside(residuals, BREAKDOWN * s)
        squares = inside * inside
        cubes = float(squares.dot(inside))
        excess, response = kept - cubes, 6 * (float(inside.dot(inside)) - cubes)
        # Newton's step on log s, held short where the loss is flat.
        step = excess / max(response, abs(excess) * 2 + 1e-300)
        s = max(s * math.exp(step), 1e-300)
        if not abs(step) > accuracy:
            break
    return s


def scales(residuals: Floats, width: int, accuracy: float, start: Floats) -> Floats:
    """As `scale`, for each row. Single precision ranks them in half the time."""
    target, kind = (residuals.shape[-1] - width) / 2, np.float32
    s = first = np.maximum(start[:, None], 1e-300)
    most, ones = np.finfo(kind).max ** 0.9, np.ones((residuals.shape[-1], 1), kind)
    with np.errstate(over="ignore"):
        ratios = np.square((residuals * (1 / BREAKDOWN / s)).astype(kind, copy=False))
        inside, squares = np.empty_like(ratios), np.empty_like(ratios)
        for _ in range(_SCALE_STEPS):
            shrink = np.minimum(np.maximum(np.square(first / s), 1 / most), most)
            np.multiply(ratios, shrink.astype(kind), out=inside)
            np.maximum(np.subtract(1, inside, out=inside), 0, out=inside)
            np.square(inside, out=squares)
            cubes = np.multiply(squares, inside, out=inside).dot(ones).astype(float)
            excess = (residuals.shape[-1] - target) - cubes
            response = 6 * (squares.dot(ones) - cubes)
            step = excess / np.maximum(response, np.abs(excess) * 2 + 1e-300)
            s = np.maximum(s * np.exp(step), 1e-300)
            moving = np.flatnonzero(np.abs(step) > accuracy)
            if 4 * len(moving) <= len(step):  # The few that are left go on by themselves.
                if len(moving) > _ALONE:
                    s[moving, 0] = scales(residuals[moving], width, accuracy, s[moving, 0])
                else:
                    s[moving, 0] = [scale(residuals[k], width, accuracy, s[k, 0]) for k in moving]
                break
    return np.asarray(s[..., 0])


def s_estimate(sample: Sample, starts: Sequence[Floats]) -> End:
    """The weighted residuals of least scale, and that scale."""
    if len(starts) > 1 and sample.gram(sample.weights).split is not None:
        trials = (descend(sample, start, steps=_TRIAL_STEPS) for start in starts)
        starts = [min(trials, key=lambda end: end[1])[0]]
    ends: list[End] = []
    for start in starts:
        ends.append(descend(sample, start, known=ends))
    return min(ends, key=lambda end: end[1])


def descend(
    sample: Sample,
    residuals: Floats,
    held: float | None = None,
    known: Sequence[End] = (),
    steps: int = _STEPS,
) -> End:
    """Lower the scale of the weighted residuals; or, at a scale that is `held`, the efficient loss.

    Each step of reweighted least squares does that, and near the end Newton's steps take over. A
    descent that reaches one of the `known` ends stops there.
    """
    design, root, split = sample.design, np.sqrt(sample.w), sample.gram(sample.weights).split
    if split is not None:
        zeros = np.zeros(split.places.shape)
        split = split.orthogonal(sample.weights, zeros)[0]
    c, is_near = BREAKDOWN if held is None else EFFICIENT, False

    def height(at: Floats, near: float) -> float:
        if held is None:
            return scale(at, design.shape[1], 1e-8, near)
        return float(rho(at, c * held).sum())

    def newton_move() -> Floats:
        bends, enough = sample.w * bend(residuals, c * s), 1e-6 * (pull @ factor.solve(pull))

        def bent(d: Floats) -> Floats:
            return design.adjoint(bends * design.apply(d))

        for step, left in islice(conjugate_steps(bent, pull, factor.solve), _MOST_CONJUGATE):  # noqa: B007
            if left @ factor.solve(left) <= enough:
                break
        return design.apply(step) * root

    level = height(residuals, median(np.abs(residuals)) / 0.6745)
    for _ in range(steps):
        s = held or level
        counts = weights(residuals, c * s)
        pull, lower = design.adjoint(counts * residuals * root), math.inf
        if is_near and 0 < largest(np.abs(move := newton_move())) <= 10 * _NEAR * s:
            lower = height(residuals - move, s)
        if not lower <= level * (1 + 8 * EPS):
            factor = sample.gram(sample.w * np.maximum(counts, LEAST_WEIGHT)).factor(loose=True)
            move = design.apply(factor.solve(pull)) * root
            if split is not None:
                weigh = partial(weights, c=c * s)
                move += levels_move(split, root, residuals - move, weigh, _NEAR**2 * c * s)
            lower = height(residuals - move, s)
        residuals, level, size = residuals - move, lower, largest(np.abs(move))
        if size <= 1e-10 * s:
            break
        # Some of many levels are always on their way, so there it is the usual move that counts.
        is_near = (size if split is None else 3 * norm(move) / math.sqrt(sample.n)) <= _NEAR * s
        for end in known:
            if level >= end[1] and largest(np.abs(residuals - end[0])) <= _NEAR * s:
                return end
    return residuals, level


def levels_move(
    split: Split,
    root: Floats,
    residuals: Floats,
    weigh: Callable[[Floats], Floats],
    rest: float,
    most: int = _STEPS,
) -> Floats:
    """Reweight each level alone until its step is within `rest`.

    A few take hundreds of steps, on their own rows.
    """
    count, moved = len(split.places), np.zeros(len(residuals))
    rows = np.flatnonzero(split.codes < count)
    codes, left = split.codes[rows], residuals[rows]
    entries = np.array([layer.scaled(root) for layer in split.layers]).take(rows, axis=1)
    entries *= (split.places >= 0).T.take(codes, axis=1)
    for _ in range(most):
        pulls = entries * weigh(left)
        squares = np.stack([sums_by(codes, entries.T, count, each) for each in pulls], axis=1)
        inverse = inverse_lower(lower_root(squares))
        falls = times(inverse, sums_by(codes, pulls.T, count, left)[:, :, None])
        steps = times(inverse.swapaxes(1, 2), falls)[:, :, 0]
        left -= np.einsum("ji,ji->i", steps.T.take(codes, axis=1), entries)
        is_moving = np.abs(falls).max(axis=(1, 2)) > rest
        if 4 * np.count_nonzero(is_moving) <= 3 * count:  # Those that rest leave the sums.
            moved[rows], kept = residuals[rows] - left, np.flatnonzero(is_moving[codes])
            codes, count = (is_moving.cumsum() - 1)[codes[kept]], int(is_moving.sum())
            rows, left, entries = rows[kept], left[kept], entries.take(kept, axis=1)
            if not count:
                break
    moved[rows] = residuals[rows] - left
    return moved
