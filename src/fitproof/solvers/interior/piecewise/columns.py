"""Solve a wide piecewise program with an L1 penalty on the columns that matter."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fitproof.arrays import Floats
from fitproof.program.joined import join
from fitproof.program.program import Program
from fitproof.solvers.interior.piecewise.whole import Work

_LEAST_GROWTH = 50


def add_pulled_columns(
    program: Program, theta: Floats, solve: Callable[[Program, Floats], Work]
) -> Work:
    """Hold most columns at zero, and free those that the duals pull, until none is pulled."""
    h = program.penalty
    held = (theta == 0) & (h.l1 > 0)
    while True:
        point = yield from solve(replace(program, penalty=h.held(held)), theta)
        theta = point.theta
        pull = h.imbalance(theta, join(program, point).gradient) / np.where(held, h.l1, np.inf)
        wanted = np.argsort(-pull)[: max(_LEAST_GROWTH, np.count_nonzero(theta))]
        if not pull[wanted[0]] > 1e-10:
            return point
        held[wanted[pull[wanted] > 0]] = False
