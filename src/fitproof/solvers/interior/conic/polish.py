"""Make exact what an interior point only approaches: zeros, bounds and kinks."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import lstsq

from fitproof.arrays import Floats, Mask
from fitproof.functions.kinked import GroupNorm, Piecewise
from fitproof.operators.lean import Lean, above
from fitproof.program.budget import priced_pairs
from fitproof.program.program import FEASIBLE, Piece, Program, with_exact_spectrum
from fitproof.program.smooth_part import is_linear
from fitproof.solvers.interior.conic.step import ConeStep

# The rows at kinks are made dense for a QR. Up to 2,000 × 2,000, that takes seconds.
_MOST_ENTRIES = 4_000_000


def polish(
    program: Program,
    step: ConeStep,
    tol: float,
    solve: Callable[[Program, Floats], ConeStep | None],
) -> Floats:
    """The nearest point on the kinks that the duals point to, unless it is worse."""
    theta, held, rows, offsets = step.theta.copy(), np.zeros(len(step.theta), bool), [], []
    for piece, dual in priced_pairs(step.pieces, step.duals):
        weight = piece.weight if piece.limit is None else dual.multiplier
        is_slack = piece.limit is not None and weight * piece.limit < 1e-7 * step.size
        if not is_slack and (at := at_kinks(piece, weight, dual.u, step)).any():
            A, offset = hold_single_rows(piece, at, theta, held)
            rows.append(A)
            offsets.append(offset)
    theta = program.penalty.project(theta)
    # Exact zeros may cost a twentieth of the tolerance, which leaves the rest for the proof.
    allowed = program.objective(program.loss.at(step.theta)) + 0.05 * tol * step.size
    feasible = max(program.violation(step.theta), FEASIBLE / 4)

    def will_do(candidate: Floats) -> bool:
        is_low = program.objective(program.loss.at(candidate)) <= allowed
        return is_low and program.violation(candidate) <= feasible

    # Where the answer is zero and no constraint has a right side, any rounding is all the scale.
    is_rounding = np.abs(theta) <= 1e-9 * step.scale
    origin = program.penalty.project(np.zeros(len(theta)))
    if is_rounding.all() and program.violation(step.theta) > FEASIBLE and will_do(origin):
        return origin
    for piece in program.pieces:
        if (exact := with_exact_spectrum(piece, theta, 1e-6)) is not theta:
            exact = program.penalty.project(np.where(held, theta, exact))
            theta = exact if will_do(exact) else theta
    if rows and 0 < sum(each.shape[0] for each in rows) * len(theta) <= _MOST_ENTRIES:
        kinked, freedom = above(rows).toarray(), step.scale * ~held
        projected = program.penalty.project(_onto(kinked, np.concatenate(offsets), theta, freedom))
        if will_do(projected):
            return projected
    if will_do(theta):
        return theta
    h = program.penalty
    pinned = replace(h, lower=np.where(held, theta, h.lower), upper=np.where(held, theta, h.upper))
    again = solve(replace(program, penalty=pinned), theta)
    return again.theta if again is not None and will_do(again.theta) else step.theta


def hold_single_rows(piece: Piece, at: Mask, theta: Floats, held: Mask) -> tuple[Lean, Floats]:
    """Set and hold each coefficient that is alone in a row at its kink. Gives the other rows."""
    A = piece.design.lean().without_zeros()
    offset = np.zeros(len(at)) if piece.offset is None else piece.offset
    alone = at & (A.counts == 1)
    single = A[alone]
    theta[single.columns], held[single.columns] = -offset[alone] / single.values, True
    return A[at & ~alone], offset[at & ~alone]


def at_kinks(piece: Piece, weight: float, u: Floats | None, step: ConeStep) -> Mask:
    """An entry's distance from its kink, times its dual's room, tends to zero.

    Which is the smaller?
    """
    is_kinked = isinstance(piece.function, Piecewise | GroupNorm) and not is_linear(piece)
    if u is None or not (weight and is_kinked):
        return np.zeros(piece.design.shape[0], bool)
    z = piece.argument(step.theta)
    function = piece.function.scaled(weight)
    unit = function.magnitudes(piece.design.lean().lengths(step.scale))
    steepness = function.steepness(len(z))
    room = function.room(u) / np.where(steepness > 0, steepness, step.size / unit)
    return np.asarray(function.magnitudes(z) < np.minimum(room, 1e-3) * unit)


def _onto(A: Floats, offset: Floats, theta: Floats, scale: Floats) -> Floats:
    """The nearest point, in these units, with Aθ + offset = 0."""
    free, theta = np.flatnonzero(scale), theta.copy()
    B = A[:, free] * scale[free]
    lengths = np.linalg.norm(B, axis=1)
    lengths[lengths == 0] = 1
    for _ in range(2 * bool(len(free))):
        misses = (A @ theta + offset) / lengths
        step = lstsq(B / lengths[:, None], misses, 1e-13, check_finite=False, lapack_driver="gelsy")
        theta[free] -= scale[free] * step[0]
    return theta
