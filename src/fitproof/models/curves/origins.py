"""Notice a fit that fails only because a column, such as a timestamp, lies far from zero."""

from dataclasses import replace

import numpy as np

from fitproof.errors import InputError
from fitproof.models.curves.curve import Curve
from fitproof.models.curves.solve import Outcome, solve
from fitproof.models.curves.tangent import Tangent
from fitproof.tables.formula.variables import Columns

_FAR, _CLEARLY_LOWER = 1e3, 0.9


def too_far(curve: Curve, columns: Columns, outcome: Outcome, seed: int | None) -> str | None:
    """A far column, if the parameters are lost and the curve fits better from a nearer origin."""
    task = outcome.task
    if not task.curved or task.penalty is not None or curve.function is not None:
        return None
    for name in curve.columns:
        if columns.series(name).dtype.kind not in "iuf" and not columns.holds_dates(name):
            continue
        x = columns.numbers(name)
        if 0 < _FAR * np.ptp(x) < np.abs(x).min() and Tangent.of(outcome, None).undetermined.any():
            kept = columns.table.rows(columns.rows)
            frame = kept.frame.copy()
            frame[name] = x - x.min() + np.ptp(x) / len(x)
            near = Columns(replace(kept, frame=frame), np.arange(len(x)))
            start = np.full(len(curve.names), np.nan)
            try:
                other = solve(replace(task, model=curve.on(near)), start, seed)
            except InputError:
                continue
            is_better = other.solution.objective < _CLEARLY_LOWER * outcome.solution.objective
            if is_better and not Tangent.of(other, None).undetermined.any():
                return name
    return None
