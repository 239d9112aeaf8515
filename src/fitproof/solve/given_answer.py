"""Judge an answer that came from elsewhere."""

import math
from dataclasses import replace

from fitproof.arrays import Floats
from fitproof.certificate.bound import Bound
from fitproof.certificate.dual_repair import repairable
from fitproof.certificate.judge import judge
from fitproof.program.balance import Balance
from fitproof.program.budget import budgets
from fitproof.program.nonconvex import is_convex
from fitproof.program.relaxations import has_faces
from fitproof.program.smooth_part import entropies
from fitproof.solve.driver import Driver
from fitproof.solve.normal_form import NormalForm
from fitproof.solve.progress import Progress
from fitproof.solve.settings import Settings
from fitproof.solve.user_functions import check_gradients
from fitproof.threads import own_threads


def bound_at(form: NormalForm, settings: Settings, theta: Floats) -> tuple[Bound, float]:
    """How far θ is from the best, and the lower bound that shows it."""
    if balance := Balance.of(form.program):
        form = replace(form, program=balance.program, is_balanced=True)
        theta = theta / balance.columns
    program = form.program
    with own_threads(), Progress("Solving", 1, None) as bar:
        driver = Driver(form, settings, bar)
        if not is_convex(program):
            return _local_bound(form, driver, theta, settings.tol)
        best = driver.solve(program)
        value = program.objective(form.loss.evaluate_closely(theta))
        rounding, violation = best.bound.rounding, program.violation(theta)
        if not (budgets(program) or entropies(program)):
            whole = repairable(program, best.point) if program.pieces else best.point
            rounding = whole.loss.rounding(whole)
        ordinary = driver.ordinary_gap(program, theta, best.point)
    value = math.inf if math.isnan(value) else value
    lower = best.bound.lower
    own = replace(best.bound, objective=value, excess=max(value - lower, 0.0))
    # Below the bound, an answer has gained that much from the constraints that it breaks.
    own = replace(own, charge=max(lower - value, 0.0), ordinary_gap=ordinary)
    return replace(own, rounding=rounding, violation=violation), lower


def _local_bound(
    form: NormalForm, driver: Driver, theta: Floats, tol: float
) -> tuple[Bound, float]:
    """Only for counts and whole numbers can a solve give a bound that θ itself does not."""
    program = form.program
    check_gradients(program, theta, "x")
    own = judge([program], [driver.with_duals(program, theta)], tol)[0]
    source = driver.solve(program, theta).bound if has_faces(program) else own
    excess = max(own.objective - source.lower, 0.0)
    return replace(own, excess=excess, kind=source.kind), source.lower
