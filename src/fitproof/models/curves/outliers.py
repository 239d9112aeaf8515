"""Fit past responses that no curve of the kind explains, beside which the other rows are lost.

Every tolerance is a share of the objective, so such a row is taken out of it first.
"""

from dataclasses import replace

import numpy as np

from fitproof.arrays import Floats, Mask
from fitproof.certificate.certificate import shifted
from fitproof.errors import InputError
from fitproof.models.curves.solve import SolvedCurve, solve
from fitproof.models.curves.task import TOL, Task
from fitproof.models.wild import fences

# A loss that is this many times another belongs to a different fit, and not to a nudged one.
_FAR_WORSE = 2.0


def solve_past_outliers(task: Task, start: Floats, seed: int | None) -> SolvedCurve:
    """As `solve`. Rows that no parameters can affect, as x = 0 in a*x^b, have no say."""
    is_inert = task.model.inert()
    if not is_inert.any() or is_inert.all():
        return _past_wild(task, start, seed)
    return _restored(_past_wild(_without(task, is_inert), start, seed), task)


def _past_wild(task: Task, start: Floats, seed: int | None) -> SolvedCurve:
    nearer = [np.clip(task.y, *ends) for ends in fences(task.y)]
    if not nearer:
        return solve(task, start, seed)
    if task.criterion.name in ("absolute", "huber"):
        return _robust(task, nearer, start, seed)
    return _refined(solve(task, start, seed), nearer[0] != task.y, start, seed)


def _robust(task: Task, nearer: list[Floats], start: Floats, seed: int | None) -> SolvedCurve:
    """The curve of the ordinary rows, if it keeps short of the wild ones.

    Then only their side counts, so they can be brought nearer. A spike through one of them would
    have a lower loss, but is not what a robust fit is for.
    """
    for near in nearer:
        is_wild = near != task.y
        ordinary = _without(task, is_wild)
        try:
            pilot = solve(ordinary, start, seed)
            tame = solve(replace(task, y=near), pilot.solution.x, seed, searches=False)
        except InputError:  # The ordinary rows alone may leave no curve, or no scale.
            continue
        point, criterion = tame.solution.x[None], tame.task.criterion
        margins = (tame.task.residuals(point)[0] * np.sign(task.y - near))[is_wild]
        knee = criterion.delta if criterion.name == "huber" else 0.0
        if margins.min() <= knee + 1e-6 * np.ptp(task.factors * near):
            continue
        own = criterion.value(ordinary.residuals(point))[0]
        level = criterion.value(ordinary.factors * (ordinary.y - np.median(ordinary.y)))
        if task.curved and _FAR_WORSE * own > level:
            # The ordinary rows show little of a curve, so the wild ones may be its narrow peak.
            plain = solve(task, start, seed)
            other = criterion.value(ordinary.residuals(plain.solution.x[None]))[0]
            left = np.abs(task.y - task.model.values(plain.solution.x[None])[0])[is_wild]
            if other < _FAR_WORSE * own and (left < np.abs(task.y[is_wild]) / 2).all():
                return plain
        return _restored(replace(tame, left_start=pilot.left_start), task)
    return solve(task, start, seed)


def _refined(plain: SolvedCurve, is_wild: Mask, start: Floats, seed: int | None) -> SolvedCurve:
    """Keep the parameters that the wild rows pull on, and find the others from the rest."""
    task, point = plain.task, plain.solution.x
    ordinary, slopes = _without(task, is_wild), np.abs(task.tangent(point[None], task.free)[1][0])
    wild_pull = slopes[:, is_wild] @ np.abs(task.factors * task.y)[is_wild]
    is_held = wild_pull > TOL * (slopes @ ordinary.factors) * np.ptp(ordinary.y)
    if is_held.all():
        return plain
    held = np.isin(np.arange(len(point)), np.array(task.free)[is_held])
    lower, upper, start = (np.where(held, point, each) for each in (task.lower, task.upper, start))
    found = solve(replace(ordinary, lower=lower, upper=upper), start, seed)
    points = np.stack([point, found.solution.x])
    before, after = task.factors[is_wild] * task.model.values(points)[:, is_wild]
    # The change of the wild rows' loss, in a form that subtracts nothing huge.
    cost = (before - after) @ ((task.factors * task.y)[is_wild] - (before + after) / 2)
    old, new = ordinary.objective(points)
    if not new + cost < old * (1 - TOL):
        return plain
    if is_held.any():  # Only the first solve has judged the parameters that were kept.
        found = replace(found, solution=replace(plain.solution, x=found.solution.x))
    return _restored(found, task)


def _without(task: Task, rows: Mask) -> Task:
    """The rows stay, with no weight, so that the curve must still have a value in them."""
    y = np.where(rows, np.median(task.y[~rows]), task.y)
    return replace(task, y=y, factors=np.where(rows, 0.0, task.factors))


def _restored(outcome: SolvedCurve, task: Task) -> SolvedCurve:
    """With the objective of the whole task, which differs by a constant."""
    whole, proof = replace(task, criterion=outcome.task.criterion), outcome.solution.certificate
    value = float(whole.objective(outcome.solution.x[None])[0])
    proof = shifted(proof, value)
    return replace(outcome, task=whole, solution=replace(outcome.solution, certificate=proof))
