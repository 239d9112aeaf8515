"""What can be learnt of a linear program in whole numbers before any search."""

import time

import numpy as np

from fitproof.functions.nonconvex import Count
from fitproof.program.nonconvex import Offer, convex_part, nonconvex_pieces
from fitproof.program.point import Dual
from fitproof.program.program import FEASIBLE, Program
from fitproof.program.standard_form import StandardForm
from fitproof.solvers.programs.highs import Highs
from fitproof.solvers.programs.solvers import doubt_of
from fitproof.solvers.solver import Context

# The share of a time limit that it may take. A search can find points before it has this answer.
_SHARE = 0.2
# A vertex's entry that is so near a whole number is one, but for rounding.
_WHOLE = 1e-9


def at_root(program: Program, context: Context, tol: float) -> Offer | None:
    """The relaxation's vertex if that is whole and proved. Raises if it is shown to have none."""
    relaxed = convex_part(program)
    if program.is_whole is None or program.penalty.has_l2 or nonconvex_pieces(program, Count):
        return None
    form, now = StandardForm.of(relaxed), time.monotonic()
    highs = Highs(form)
    if (found := highs.vertex(now + _SHARE * (context.deadline - now))) is None:
        if highs.is_hopeless:
            doubt_of(relaxed, form, context)(*highs.rays())
        return None
    theta = found[0][: program.loss.size]
    rounded = np.where(program.is_whole, np.round(theta), theta) + 0.0
    if np.abs(rounded - theta).max() > _WHOLE:
        return None
    point = relaxed.loss.at(relaxed.penalty.project(rounded))
    point.duals = form.duals(relaxed, found[1])
    if program.violation(point.theta) > FEASIBLE:
        return None
    if context.offered_shortfall(relaxed, point, tol) > 1:
        return None
    own = dict(zip(relaxed.pieces, point.duals, strict=True))
    duals = [own.get(piece, Dual()) for piece in program.pieces]
    return Offer(program.loss, point.theta, duals, relaxed=point)
