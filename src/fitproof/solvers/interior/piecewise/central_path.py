"""Mehrotra's interior-point method, on the p × p normal equations.

Each row's z is split as above - below, against the dual's distances from its two slopes. Their
products are driven to zero together. A row with an infinite slope lacks one of the two pairs.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Floats, Mask
from fitproof.solvers.interior.piecewise.row_problem import RowProblem

# Mehrotra's method takes tens of steps at any size. This only ends a run that is lost.
_STEPS = 250
_SIGNS = np.array([[-1.0], [1.0]])


@dataclass(frozen=True, eq=False)
class Interior:
    """An iterate. `stiffness` grows without limit on the rows that end at their kinks."""

    theta: Floats
    u: Floats
    stiffness: Floats
    kinks: Mask
    z: Floats


def follow_central_path(problem: RowProblem, theta: Floats, accuracy: float) -> Iterator[Interior]:
    """Yield iterates until the duality gap is within `accuracy` of the objective."""
    m = problem.count
    present = np.isfinite([problem.function.high, problem.function.low])
    z = problem.argument(theta)
    u, parts, rooms = _start(problem, theta, z, present)
    first, stiffness, unsolved = np.vdot(parts, rooms), np.zeros(m), 1.0
    # A rise of u takes from the room above and adds to that below.
    signs, count = _SIGNS if present.all() else _SIGNS * present, present.sum()
    for _ in range(_STEPS):
        gap, previous = np.vdot(parts, rooms), stiffness
        ratios = parts / rooms
        stiffness = 1 / (ratios[0] + ratios[1])
        # An infeasible or unbounded problem runs off to infinity.
        if not (gap < 1e30 * first and z @ z < 1e200 and stiffness.max() < 1e100):
            return
        yield Interior(theta, u, stiffness, stiffness > previous, z)
        if unsolved <= accuracy and (
            gap <= 1e-17 * first or gap <= accuracy * abs(problem.objective(theta, z))
        ):
            return
        solve = problem.newton(stiffness)
        # The predictor aims at zero. The corrector aims as far as the predictor could get.
        shifted, aim, floored = z[:m], -parts, np.maximum(parts, 1e-300)
        for is_predictor in (True, False):
            step, move, du = solve(theta, z, u, shifted)
            d_rooms = signs * du
            d_parts = aim - ratios * d_rooms
            primal, dual = _longest(floored, d_parts), _longest(rooms, d_rooms)
            if not problem.is_linear:
                primal = dual = min(primal, dual)
            if is_predictor:
                reached = np.vdot(parts + min(primal, 1) * d_parts, rooms + min(dual, 1) * d_rooms)
                trust = min(10 * primal, 10 * dual, 1)  # A very short predictor says little.
                aim = ((reached / gap) ** 3 * gap / count - trust * d_parts * d_rooms) / rooms
                if count < aim.size:
                    aim *= present
                shifted = z[:m] - (aim[0] - aim[1])
                aim -= parts
        # The customary share of the way to the boundary, which keeps the iterate strictly inside.
        primal, dual = min(1, 0.9995 * primal), min(1, 0.9995 * dual)
        theta, z, u = theta + primal * step, z + primal * move, u + dual * du
        parts += primal * d_parts
        rooms += dual * d_rooms
        unsolved *= 1 - min(primal, dual)


def _longest(values: Floats, changes: Floats) -> float:
    """The longest step that keeps the values positive."""
    worst = float((changes / values).min())
    return -1 / worst if worst < 0 else np.inf


def _start(
    problem: RowProblem, theta: Floats, z: Floats, present: Mask
) -> tuple[Floats, Floats, Floats]:
    """Duals, the two parts of z and the duals' two rooms, with products of about one size."""
    function, m = problem.function, problem.count
    both = present[0] & present[1]
    half = np.where(both, (function.high - function.low) / 2, 0)
    # How far each coefficient would have to go to matter, and so how far each row may move.
    lengths = np.sqrt(problem.design.squared_norms(None))
    distance = np.abs(z).mean() * np.sqrt(len(z)) or 1.0
    travel = np.divide(distance, lengths, out=np.zeros_like(lengths), where=lengths > 0)
    swing = problem.terms(travel) / np.sqrt(len(travel) or 1)
    slack = np.maximum(np.abs(z), swing)[:m]
    slack[slack == 0] = distance
    size = half @ np.abs(z[:m]) + z[m:] @ z[m:] + np.abs(problem.linear) @ travel
    product = (size or half @ slack + problem.ridge @ travel**2 or 1.0) / m
    room = np.where(both, half, product / slack)
    u = np.where(present[0], function.high - room, function.low + room)
    parts = (np.maximum([z[:m], -z[:m]], 0) * both + product / room) * present
    return u, parts, np.where(present, room, 1.0)
