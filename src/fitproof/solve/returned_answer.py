"""Hold the certificate to the very numbers that the user gets.

Solvers work on centred columns. Beside a column near 1e9 the user's intercept is a large number,
whose rounding moves every prediction, and a heavy row or a kink can make much of that.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fitproof.arrays import EPS, Floats, are_equal
from fitproof.certificate.bound import UNSEEN
from fitproof.display.language import say
from fitproof.functions.smooth import RowSum
from fitproof.operators.dense import DenseMatrix
from fitproof.program.program import Piece, Program
from fitproof.solve.attempt import Attempt
from fitproof.solve.normal_form import NormalForm
from fitproof.solve.settings import Settings

# With residuals of so few roundings, a fit is as exact as double precision can write it.
_NEARLY_EXACT = 1e4
# By default, rounding alone may widen the gap this far. It leaves the coefficients as they are.
_ROUNDED_TOL = 1e-6


def as_returned(form: NormalForm, attempt: Attempt, settings: Settings) -> Settings:
    """Restate the attempt's bound for its rounded answer. Gives the settings to judge that by."""
    program, bound, point = attempt.program, attempt.bound, attempt.point
    if not math.isfinite(bound.objective):
        return settings
    if rounding_shows_below(form, program, point.theta) <= abs(bound.objective):
        return settings
    fit = program.with_loss[0]
    blur = _blur(form, fit, point.theta)
    theta = _rounded(form, point.theta, point.tail)
    objective, residuals = _closely(program, theta)
    lower, rounding = bound.lower, 0.0
    is_exact = np.abs(residuals).mean() <= _NEARLY_EXACT * blur
    if program.has_loss and not (is_exact or program.loss.is_quadratic):
        # A likelihood's argument is no residual, so an exact fit shows only in its value.
        is_exact = abs(objective) <= _NEARLY_EXACT * program.loss.rounding(point)
    if fit.is_smooth and not is_exact:
        # The plain objective errs with its residuals' rounding, and the excess with its square.
        own = objective if are_equal(theta, point.theta) else _closely(program, point.theta)[0]
        lower = own - bound.excess
    if is_exact:
        rounding = bound.rounding + abs(objective - bound.objective)
    elif objective - lower > settings.tol * abs(objective) and len(program.with_loss) == 1:
        mended = _rounded(
            form, _absorbed(form, program, theta, residuals - fit.argument(point.theta))
        )
        if (value := _closely(program, mended)[0]) < objective:
            objective, attempt.point = value, program.loss.at(mended)
            attempt.point.duals = point.duals
    attempt.bound = replace(
        bound, objective=objective, excess=max(objective - lower, 0.0), rounding=rounding
    )
    if bound.gap > settings.tol:
        return settings
    attempt.excuse = say(
        "double precision cannot hold the intercept closely enough beside a column so far from "
        "zero. Centre that column",
        "有一列的取值离零太远，双精度无法足够精确地表示截距。请对该列做中心化",
    )
    return replace(settings, settle=max(settings.settle, _ROUNDED_TOL * settings.has_default_tol))


def rounding_shows_below(form: NormalForm, program: Program, theta: Floats) -> Any:
    """The objective below which the rounding of an answer may show, for one θ or one a row."""
    if form.bound_loss is None or not program.with_loss:
        return 0.0
    fit = program.with_loss[0]
    if fit.is_constraint or not isinstance(fit.design.matrix, DenseMatrix):
        return 0.0
    is_unweighted = isinstance(fit.function, RowSum) and fit.function.weights is None
    weight = fit.design.shape[0] if is_unweighted else float(np.add.reduce(_weights(fit)))
    blur = _blur(form, fit, theta)
    pull = blur * blur * weight / UNSEEN if fit.is_smooth else blur * weight
    return fit.weight * pull / UNSEEN


def _blur(form: NormalForm, fit: Piece, theta: Floats) -> Any:
    """The rounding in one prediction, as the user's numbers give it."""
    matrix, layout = fit.design.matrix, form.layout
    assert isinstance(matrix, DenseMatrix)
    row = matrix.array[0]
    return EPS * (
        np.abs(theta[..., theta.shape[-1] - len(row) :]).dot(np.abs(row)) + abs(layout.level)
    )


def _weights(fit: Piece) -> Floats:
    size = fit.design.shape[0]
    if fit.is_smooth:
        return np.asarray(fit.function.plain_curvature().diagonal(size))
    return np.asarray(fit.function.steepness(size))


def _rounded(form: NormalForm, theta: Floats, tail: Floats | None = None) -> Floats:
    return form.layout.from_user(*form.layout.to_user(theta, tail))


def _closely(program: Program, theta: Floats) -> tuple[float, Floats]:
    """The objective, and the first loss's argument, from products in double-double."""
    fit, *others = program.with_loss
    z = fit.design.apply_closely(theta, fit.offset)
    rest = program.penalty.value(theta) + sum(piece.value_at(theta) for piece in others)
    return fit.weight * fit.level(z) + rest, z


def _absorbed(form: NormalForm, program: Program, theta: Floats, moves: Floats) -> Floats:
    """θ with its finer coefficients set to undo these moves, on the rows that mind them most."""
    fit, first = program.with_loss[0], form.layout.count
    assert isinstance(fit.design.matrix, DenseMatrix)
    X, (x, intercept) = fit.design.matrix.array, form.layout.to_user(theta)
    if len(x) != X.shape[1]:
        return theta
    # A coefficient is fine if its own rounding is far below the moves.
    is_fine = EPS * np.abs(X).max(axis=0) * np.abs(x) < np.abs(moves).max() / _NEARLY_EXACT
    fine = np.flatnonzero(is_fine & program.penalty.interior(theta)[first:])
    stiffness = _weights(fit) ** (0.5 if fit.is_smooth else 1.0)
    if not fit.is_smooth:  # Off their kinks, the rows' slopes cancel as they did.
        stiffness *= np.abs(fit.argument(theta)) <= _NEARLY_EXACT * np.abs(moves).max()
    x = x.copy()
    x[fine] -= np.linalg.lstsq(X[:, fine] * stiffness[:, None], moves * stiffness)[0]
    return program.penalty.project(form.layout.from_user(x, intercept))
