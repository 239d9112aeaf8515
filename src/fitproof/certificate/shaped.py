"""The duality gap of a monotone, convex or concave fit, in linear time.

The squares take up whatever the duals leave, so any duals of the right sign give a bound. Those of
n second differences reach n² residuals, and so all is summed in the slopes, where little cancels.
Rows that are differences but for the rounding of their entries are taken as exactly that.
"""

import numpy as np

from fitproof.arrays import EPS, Floats, norm
from fitproof.certificate.bound import Bound
from fitproof.operators.sparse import Identity
from fitproof.program.point import Point
from fitproof.program.program import Program
from fitproof.program.shaped import Shaped, moments
from fitproof.program.wild import Ordinary


def shaped_bound(program: Program, point: Point, tol: float) -> Bound | None:
    """None for any other program."""
    if not point.duals or (shaped := Shaped.of(program)) is None:
        return None
    theta, weights, steps = point.theta, shaped.weights, np.diff(shaped.x)
    on_slopes, on_bends = shaped.multipliers(program, list(point.duals))
    gradient, slopes = weights * (theta - shaped.y), np.diff(theta) / steps
    left = gradient + _back((on_slopes + _back(on_bends)) / steps)
    worth = float(on_slopes @ slopes + on_bends @ np.diff(slopes))
    if sign := shaped.bend.sign:
        # Over a short step the duals' own rounding is a large force. A second, small part of each
        # dual takes that back, and leaves to the bounds what is beyond rounding.
        sizes = np.pad(np.abs(on_bends), 1)
        dust = np.convolve(8 * EPS * (sizes[1:] + sizes[:-1]) / steps, [1, 1])
        free = np.where(np.abs(left) > dust, _unheld(program, theta, left), left)
        more = -moments(shaped.x, free, np.flatnonzero(sizes == 0))[1:-1]
        more = np.where(sign * (on_bends + more) > 0, -on_bends, more)
        left, worth = left + _back(_back(more) / steps), worth + float(more @ np.diff(slopes))
    gaps = _unheld(program, theta, left) ** 2 / (2 * weights)
    if (misses := gradient * (theta - shaped.y) / 2).sum() < gaps.sum() + abs(worth):
        gaps, worth = misses, 0.0  # The bound with no duals.
    blur = 8 * EPS * (np.abs(theta) + np.abs(theta).mean())
    rounding, ordinary_gap, share = norm(gradient * blur) + float(weights @ blur**2), 0.0, 1.0
    if ordinary := Ordinary.at(program, point, tol):
        is_plain = isinstance(program.loss.design.matrix, Identity)
        own = ordinary.rows[0] if is_plain else np.ones(len(theta))
        ordinary_gap = (float(own @ gaps) + max(abs(worth) - rounding, 0.0)) / ordinary.size
        share = ordinary.size / ordinary.whole
    # The rounding of n steps adds up, so no stretch is known to be straighter than this.
    sag = 4 * EPS * np.sqrt(len(theta)) * np.ptp(theta) * abs(sign)
    return Bound(
        program.objective(point),
        float(gaps.sum()) + max(-worth, 0.0),
        True,
        rounding + float(weights.sum() * sag**2),
        violation=program.violation(theta),
        charge=max(worth, 0.0),
        ordinary_gap=ordinary_gap,
        ordinary_share=share,
    )


def _back(u: Floats) -> Floats:
    """The adjoint of a difference."""
    return -np.diff(u, prepend=0.0, append=0.0)


def _unheld(program: Program, theta: Floats, gradient: Floats) -> Floats:
    """Without the entries that press against a bound."""
    h = program.penalty
    return np.where(theta == np.where(gradient > 0, h.lower, h.upper), 0.0, gradient)
