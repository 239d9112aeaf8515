"""Errors that grow with the value: log y = log f(x) + ε."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fitproof.arrays import Mask
from fitproof.errors import InputError
from fitproof.models.curves.curve import Curve
from fitproof.models.curves.options import Options
from fitproof.models.curves.rows import CurveRows, require_range
from fitproof.models.curves.solve import SolvedCurve, solve
from fitproof.models.curves.task import Criterion


def fit_curve_to(
    rows: CurveRows, curve: Curve, options: Options, defaults: Mapping[str, Any] = {}
) -> SolvedCurve:
    """Under multiplicative errors, the outcome's task is on the logarithms."""
    if not options.is_multiplicative:
        return rows.fit(curve, options, defaults)
    logs, logged = rows.logged(), curve.logged()
    if curve.log_line is None or options.is_specific:
        return _searched(rows, curve, options, defaults)
    line = logs.fit(replace(curve, source=curve.log_line), options)
    point = np.append(np.exp(line.solution.x[0]), line.solution.x[1:])
    require_range(curve, 0, point[0] or np.finfo(float).tiny)
    task = replace(line.task, model=logged.on(rows.columns))
    return replace(line, task=task, solution=replace(line.solution, x=point))


def _searched(
    rows: CurveRows, curve: Curve, options: Options, defaults: Mapping[str, Any]
) -> SolvedCurve:
    """Relative errors come near those of logarithms, and keep linear parameters linear.

    So their fit is a good start, where a search on the logarithms has to guess every parameter.
    """
    logs, logged = rows.logged(), curve.logged()
    relative = (rows.y.min() / rows.y) ** (1 if options.criterion.name == "absolute" else 2)
    weights = relative if rows.weights is None else relative * rows.weights
    loss = Criterion("absolute" if options.criterion.name == "absolute" else "squared")
    try:
        pilot = replace(rows, weights=weights).fit(
            curve, replace(options, criterion=loss, penalty=None), defaults
        )
    except InputError:
        return logs.fit(logged, options, defaults)
    task, _ = logs.task(logged, options, defaults)
    point = pilot.solution.x
    if options.penalty is None and np.isfinite(task.residuals(point[None])).all():
        return solve(task, point, options.seed, searches=False)
    return logs.fit(logged, options, defaults)


def multipliers(outcome: SolvedCurve) -> Mask:
    """The parameters that the curve is proportional to. The fit is linear in their logarithms."""
    point = outcome.solution.x
    slopes = outcome.task.model.slopes(point[None], range(len(point)))[1][0]
    # Loose enough for slopes that were found by differences.
    return np.asarray((np.abs(slopes * point[:, None] - 1) < 1e-6).all(axis=1))
