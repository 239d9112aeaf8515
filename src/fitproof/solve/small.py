"""One small, plain solve with no penalty, which needs neither a normal form nor the driver.

A bootstrap makes thousands, and those two would take most of its time. Nothing is refused here:
wild values, near-redundant columns, exact fits and separation all go the usual way.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from fitproof.arrays import Floats
from fitproof.certificate.small import Judged, judge_likelihood, judge_squares
from fitproof.certificate.verdict import verdict
from fitproof.functions.smooth import RowSum
from fitproof.operators.small import SmallDesign
from fitproof.program.point import holds_wild
from fitproof.solve.settings import DEFAULT_TOL
from fitproof.solve.solution import Solution
from fitproof.solvers.smooth.least_squares import DirectLeastSquares
from fitproof.solvers.smooth.newton import Newton
from fitproof.solvers.smooth.whole_steps import whole_steps
from fitproof.terms.loss import Loss
from fitproof.terms.losses import RowLikelihood, SquaredError
from fitproof.threads import own_threads


class SmallSolve(NamedTuple):
    solution: Solution
    design: SmallDesign
    judged: Judged


def solve_small(loss: Loss, intercept: bool, guess: Callable[[], Floats]) -> SmallSolve | None:
    """For positive weights, and data that suit a `SmallDesign`. None unless all is proved.

    For a likelihood, `guess` gives predictions that nearly fit each row by itself.
    """
    began, judged, constant = time.perf_counter(), None, 0.0
    with own_threads():
        design = SmallDesign(loss.matrix.dense(), intercept)
        if isinstance(loss, RowLikelihood):
            function = loss.function()
            solver, constant = Newton.name, function.constant
            judged = _likelihood(function, design, loss.offset, guess())
        elif type(loss) is SquaredError:
            solver = DirectLeastSquares.name
            offset = -loss.y if loss.offset is None else loss.offset - loss.y
            judged = _squares(design, offset, loss.weights)
    if judged is None:
        return None
    proof = judged.bound.certificate(DEFAULT_TOL, constant.__add__)
    if (status := verdict(proof)) != "optimal":
        return None
    x = judged.coefficients[int(intercept) :].copy()
    level = judged.coefficients.item(0) if intercept else 0.0
    steps: Any = partial(np.array, [[time.perf_counter() - began, proof.objective, np.nan]])
    return SmallSolve(Solution(x, level, status, proof, solver, (), {}, steps, 1), design, judged)


def _likelihood(
    function: RowSum, design: SmallDesign, offset: Floats | None, guess: Floats
) -> Judged | None:
    if holds_wild(offset, function.weights, function.y):
        return None
    slopes, bends = function.steering(guess)
    working = bends * (guess if offset is None else guess - offset) - slopes
    _, theta, failed = lapack.dposv(design.unchecked_gram(bends), design.adjoint(working))
    if failed:
        return None
    eta = design.apply(theta) if offset is None else design.apply(theta) + offset
    found = whole_steps(function, design, theta, eta, DEFAULT_TOL)
    return found and judge_likelihood(function, design, offset, found[0])


def _squares(design: SmallDesign, offset: Floats, weights: Floats | None) -> Judged | None:
    if holds_wild(offset, weights) or (found := design.factor(weights)) is None:
        return None
    theta = -found[0].solve(design.adjoint(offset if weights is None else offset * weights))
    return judge_squares(design, offset, weights, theta, *found)
