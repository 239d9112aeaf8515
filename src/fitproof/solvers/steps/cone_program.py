"""Hand a cone program to Clarabel."""

import math
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fitproof.arrays import Floats
from fitproof.operators.lean import Lean
from fitproof.threads import interruptibly

Cone = tuple[str, int]

# Clarabel looks at the clock only between factorisations. This long is waited for its last point.
_GRACE = 0.5
# With so few rows and columns, a solve is over too soon to repay a thread, or to need Ctrl-C.
_BRIEF = 500
# With so few entries, its threads can take three times as long as one.
_ONE_THREAD = 300_000


class ConeAnswer(NamedTuple):
    """Where it `is_infeasible`, the duals show that. Where it `is_endless`, x is a direction."""

    x: Floats
    duals: Floats
    has_broken_down: bool
    is_infeasible: bool = False
    is_endless: bool = False


def solve_cone_program(
    P: Lean,
    cost: Floats,
    A: Lean,
    sides: Floats,
    cones: Sequence[Cone],
    deadline: float,
    options: Mapping[str, Any],
) -> ConeAnswer | None:
    """Minimise ½ xᵀPx + cost·x with sides - A x in the cones, each a kind and a number of rows.

    None if time has run out, or if the numbers have overflowed.
    """
    import clarabel

    kinds = {
        "zero": clarabel.ZeroConeT,
        "positive": clarabel.NonnegativeConeT,
        "norm": clarabel.SecondOrderConeT,
        "exponential": lambda rows: clarabel.ExponentialConeT(),
        "semidefinite": lambda rows: clarabel.PSDTriangleConeT(math.isqrt(2 * rows)),
    }
    settings, is_given_up = clarabel.DefaultSettings(), threading.Event()
    settings.verbose, settings.time_limit = False, max(deadline - time.monotonic(), 0.0)
    if len(A.values) + len(P.values) <= _ONE_THREAD:
        settings.max_threads = 1
    for name, value in options.items():
        setattr(settings, name, value)

    def solve() -> Any:
        listed = [kinds[kind](rows) for kind, rows in cones if rows]
        matrices = P.tocsc(), cost, A.tocsc(), sides
        solver = clarabel.DefaultSolver(*matrices, listed, settings)
        solver.set_termination_callback(lambda _: is_given_up.is_set())
        return solver.solve()

    try:
        is_brief = sum(A.shape) <= _BRIEF
        found = solve() if is_brief else interruptibly(solve, is_given_up.set, deadline + _GRACE)
    except TimeoutError:
        return None
    except BaseException as failure:  # It panics on the eigenvalues of a step that has overflowed.
        if type(failure).__name__ != "PanicException":
            raise
        return ConeAnswer(np.zeros(len(cost)), np.zeros(len(sides)), True)
    x, status = np.array(found.x), str(found.status)
    if not np.isfinite(x).all():
        return None
    has_broken_down = status in ("NumericalError", "InsufficientProgress")
    ends = "PrimalInfeasible" in status, "DualInfeasible" in status
    return ConeAnswer(x, np.array(found.z), has_broken_down, *ends)
