"""Fit a curve to a table."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fitproof.certificate.verdict import shortcoming, warn_stopped
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.lazy import changed
from fitproof.models.curves.curve import Curve, default_start
from fitproof.models.curves.details import Details
from fitproof.models.curves.fit import CurveFit
from fitproof.models.curves.multiplicative import fit_curve_to
from fitproof.models.curves.options import Options
from fitproof.models.curves.ranking import ChosenCurve, best_named, fit_named
from fitproof.models.curves.rows import CurveRows
from fitproof.models.curves.solve import SolvedCurve
from fitproof.models.curves.statement import read_statement
from fitproof.tables.columns.table import listed
from fitproof.tables.reading import pinned_table
from fitproof.terms.term import Objective
from fitproof.threads import own_threads

# BLAS starts no threads on so few, and to take them over costs a twentieth of a small fit.
_FEW_ROWS = 200
_LEFT_START = say(
    "The start led to a worse fit than this one, which a search found. To stay near it, give "
    "bounds.",
    "从给定初值出发只能得到较差的拟合，这里的结果由搜索得到。若要留在初值附近，请给出参数的取值范围。",
)


def fit_curve(
    model: str | Callable[..., Any] | None = None,
    data: Any = None,
    start: Mapping[str, float] | Sequence[float] | None = None,
    loss: str = "squared",
    *,
    x: str | None = None,
    y: str | None = None,
    degree: int | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    fixed: Mapping[str, float] | None = None,
    weights: str | ArrayLike | None = None,
    delta: float | None = None,
    penalty: Objective | None = None,
    errors: str | None = None,
    seed: int | None = 0,
) -> CurveFit:
    """Fit a curve, with no need of starting values.

    Minimises loss(y - f(x; θ)) + penalty(θ) over the parameters θ.

    Parameters
    ----------
    model : str or callable, optional
        An equation such as ``"y ~ a*exp(b*x)"``, in which each name that is not a column is a
        parameter. Or a function ``f(x, a, b)``. Or a name, alone or as in ``"y ~ logistic(x)"``:
        line, polynomial, hyperbola, exponential, power, logistic, gaussian, logistic4 or hill.
        With none, or ``"y ~ x"``, the named curves are compared by cross-validation.
    data : DataFrame, dict or path
    start : dict or sequence, optional
        For some parameters or all. A search looks for a better valley, unless a whole start leads
        to a fit that leaves no doubt.
    loss : {"squared", "absolute", "minimax", "huber"}
        ½Σr², Σ|r|, max|r|, or ½r² up to `delta` and linear beyond.
    x, y : str, optional
        The columns, where the model does not name them. By default those called x and y, or the
        first and second of a table that has two.
    degree : int, optional
        A polynomial's. By default cross-validation chooses it, from 2 to 6.
    bounds : dict, optional
        (lower, upper) by name, with None for no bound.
    fixed : dict, optional
        Values to hold.
    weights : str or array_like, optional
        As in `regress`: 1/variance for the squared and Huber losses, and a factor of |r| otherwise.
    delta : float, optional
        Huber's threshold. By default 1.345·median|r|/0.6745, at the answer.
    penalty : optional
        The engine's penalties, such as ``0.1 * fp.L1()``, on the parameters in the order of `coef`.
    errors : {"additive", "multiplicative"}, optional
        y = f + ε, or y = f·exp(ε), whose loss is that of log y - log f. By default additive; but
        where the named curves are compared, the two kinds are compared too.
    seed : int, optional
        Fixes the trial points and the folds.

    Raises
    ------
    InputError
        For bad input, a curve that is undefined in some row, or parameters past the range of
        numbers.
    """
    if data is None:
        raise InputError(
            say(
                'Give the table too: fit_curve("y ~ a*exp(b*x)", data), or fit_curve(data=data).',
                '还需要提供数据表：fit_curve("y ~ a*exp(b*x)", data) 或 fit_curve(data=data)。',
            )
        )
    options = Options.of(start, bounds, fixed, loss, delta, penalty, seed, errors)
    table = pinned_table(data)
    statement = read_statement(model, table, x, y, degree, options.declared, weights)
    rows = CurveRows.of(statement, table, weights)
    quietly = own_threads() if len(rows.y) > _FEW_ROWS else np.errstate(all="ignore")
    with quietly, rows.attrition.named_first():
        if statement.curve is not None:
            defaults = default_start(model) if callable(model) else {}
            choice = ChosenCurve(*_fit_stated(statement.curve, rows, options, defaults), options)
        elif len(statement.named) == 1:
            choice = ChosenCurve(
                *fit_named(statement.named[0], statement.column, rows, options), options
            )
        else:
            choice = best_named(statement.named, statement.column, rows, options)
        fit = _result(choice, rows, weights if isinstance(weights, str) else None)
    proof = fit.solution.certificate
    # The engine has warned for a curve that is linear in its parameters.
    if proof.stationarity and fit.solution.status == "stopped":
        warn_stopped(say("The curve fit", "曲线拟合"), shortcoming(proof), _no_floor(choice))
    return fit


def _no_floor(choice: ChosenCurve) -> str:
    moving = [choice.curve.names[j] for j in np.flatnonzero(choice.outcome.moving)]
    course = (
        say("run off", "趋于无穷")
        if choice.outcome.adrift.any()
        else say("creep along a narrow valley", "沿狭长的谷底缓慢移动")
    )
    return say(
        f"the fit still improves as the values of {listed(moving)} {course}. Give bounds, fix one "
        "of them, or use a simpler curve",
        f"随着 {listed(moving)} 的值{course}，拟合仍在改善。请设定取值范围、固定其中一个参数，"
        "或改用更简单的曲线",
    )


def _fit_stated(
    curve: Curve, rows: CurveRows, options: Options, defaults: Mapping[str, Any]
) -> tuple[Curve, SolvedCurve]:
    """A function's expression stands in for it only if the two agree at the answer."""
    if (written := curve.written_out()) is not curve:
        outcome = fit_curve_to(rows, written, options, defaults)
        point = outcome.solution.x[None]
        own, traced = (each.on(rows.columns).values(point) for each in (curve, written))
        # Far above the rounding of another order of operations, and below any change of form.
        if np.abs(own - traced).max() <= 1e-7 * np.abs(traced).max():
            return written, outcome
    return curve, fit_curve_to(rows, curve, options, defaults)


def _result(choice: ChosenCurve, rows: CurveRows, weights: str | None) -> CurveFit:
    outcome, details = choice.outcome, Details(choice, rows, weights)
    task, solution = outcome.task, outcome.solution
    return CurveFit(
        curve=choice.curve,
        response=rows.response,
        loss=task.criterion.name,
        delta=task.criterion.delta,
        penalty=None if task.penalty is None else task.penalty.formula(False),
        parameters=solution.x.copy(),
        solution=changed(solution, x=solution.x.copy()),  # The details still need the original.
        ranks=choice.ranks,
        notes=(*rows.notes, *[_LEFT_START] * outcome.left_start),
        errors="multiplicative" if choice.options.is_multiplicative else "additive",
        errors_lead=choice.lead,
        measures=rows.measures,
        # A user's function may give other values later, and a penalty hold arrays that change.
        **(details.values if choice.curve.function or task.penalty else details.deferred()),
    )
