"""The rows that a curve is fitted on, and the fit of one curve to them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitproof.arrays import EPS, LARGEST, Floats, Indices, every, vector
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.curves.black_box import BlackBox
from fitproof.models.curves.curve import Curve
from fitproof.models.curves.direct import direct
from fitproof.models.curves.model import Expression
from fitproof.models.curves.options import Options
from fitproof.models.curves.outliers import solve_past_outliers
from fitproof.models.curves.solve import SolvedCurve, UndefinedCurve, solve
from fitproof.models.curves.statement import Statement
from fitproof.models.curves.tangent import Tangent
from fitproof.models.curves.task import Task
from fitproof.tables import Table, model_data
from fitproof.tables.columns.notes import bearing_on
from fitproof.tables.columns.table import shown
from fitproof.tables.columns.totals import refuse_totals
from fitproof.tables.formula.attrition import Attrition
from fitproof.tables.formula.measures import Measures
from fitproof.tables.formula.variables import Columns

# This leaves room below overflow, at 1e308, for a parameter's products with the data.
_RANGE = 1e290
# A column this many of its ranges from zero may be why parameters are lost, and so earns a second
# fit from a nearer origin. That one must be lower by more than a descent's slack.
_FAR, _CLEARLY_LOWER = 1e3, 0.9


class OutOfRange(InputError):
    """The best parameters cannot be held, or the curve computed from them, in double precision."""


@dataclass(frozen=True, eq=False)
class CurveRows:
    """The complete rows of positive weight."""

    columns: Columns
    response: str
    y: Floats
    weights: Floats | None
    notes: tuple[str, ...]
    measures: Measures
    attrition: Attrition

    @classmethod
    def of(cls, statement: Statement, table: Table, weights: Any) -> "CurveRows":
        if plain := cls._of_numbers(statement, table, weights):
            return plain
        extras: dict[str, Any] = {f"column {name}": name for name in statement.columns}
        data = model_data(
            f"{statement.response} ~ 1",
            table,
            extras | ({} if weights is None else {"weights": weights}),
        )
        columns, name = Columns(table, data.rows), data.response_name
        y = vector(
            data.response if data.response.dtype.kind in "fb" else columns.numbers(name),
            shown(name),
        )
        found = None if weights is None else vector(data.extras["weights"], "weights")
        return cls(columns, name, y, found, data.notes(table), data.measures, data.attrition)

    @classmethod
    def _of_numbers(cls, statement: Statement, table: Table, weights: Any) -> "CurveRows | None":
        """Where no row is left out and no cell needs reading, a formula's work can be spared."""
        name, count = statement.response, len(table)
        if not (count and name.isidentifier() and name in table.headers):
            return None
        arrays = [table.plain_numbers(each) for each in (name, *statement.columns)]
        if isinstance(weights, str) and table.headers.count(weights) == 1:
            weights = table.plain_numbers(weights)
            arrays.append(weights)
        elif weights is not None:
            is_plain = type(weights) is np.ndarray and weights.dtype.kind in "iuf"
            arrays.append(weights if is_plain and weights.shape == (count,) else None)
        if not all(each is not None and every(np.abs(each) <= LARGEST) for each in arrays):
            return None
        if weights is not None and not every((weights := np.array(weights, np.float64)) > 0):
            return None
        columns = Columns(table, np.arange(count))
        refuse_totals(table, [name], columns.rows)
        measures, y = Measures.of(columns, statement.columns), np.array(arrays[0])
        notes = bearing_on([name, *statement.columns], table.notes)
        return cls(columns, name, y, weights, notes, measures, Attrition(count, 0, {}))

    def part(self, rows: Indices) -> "CurveRows":
        columns = Columns(self.columns.table, self.columns.rows[rows])
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, columns=columns, y=self.y[rows], weights=weights)

    def logged(self) -> "CurveRows":
        cause = say(
            ", but multiplicative errors need a positive response.", "，但乘性误差要求因变量为正。"
        )
        self.columns.refuse(shown(self.response), self.y, self.y <= 0, cause)
        return replace(self, response=f"log({self.response})", y=np.log(self.y))

    def task(
        self, curve: Curve, options: Options, defaults: Mapping[str, Any]
    ) -> tuple[Task, Floats]:
        """What to minimise, and the start."""
        start, lower, upper = options.arrays(curve, defaults)
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        factors = np.sqrt(weights) if options.criterion.name in ("squared", "huber") else weights
        model = curve.on(self.columns, is_fitting=True)
        if isinstance(model, BlackBox):
            model = replace(model, keeps_near_start=bool(np.isfinite(start).all()))
        penalty = options.penalty and options.penalty.in_order(tuple(curve.names))
        task = Task(model, self.y, factors, options.criterion, lower, upper, penalty)
        if len(task.free) > len(self.y) and options.penalty is None:
            raise InputError(
                say(
                    f"The curve has {len(task.free)} parameters but only {len(self.y)} complete "
                    "rows.",
                    f"曲线有 {len(task.free)} 个参数，但完整的行只有 {len(self.y)} 行。",
                )
            )
        if isinstance(model, Expression):
            self._require_finite_parts(model)
        return task, start

    def fit(self, curve: Curve, options: Options, defaults: Mapping[str, Any] = {}) -> SolvedCurve:
        task, start = self.task(curve, options, defaults)
        if floor := direct(task, start):
            return SolvedCurve.at(task, floor)
        try:
            outcome = solve_past_outliers(task, start, options.seed)
        except UndefinedCurve:
            raise UndefinedCurve(self._undefined(curve, task, start)) from None
        _require_digits(curve, outcome)
        if (far := _too_far(curve, self.columns, outcome, options.seed)) is not None:
            raise OutOfRange(
                say(
                    f"The parameters are lost in rounding. {_advice(far)}",
                    f"参数被舍入误差淹没。{_advice(far)}",
                )
            )
        return outcome

    def _require_finite_parts(self, model: Expression) -> None:
        """A part without parameters, such as log(x), that is undefined can never be mended."""
        for part in model.parts:
            if np.count_nonzero(is_lost := np.isnan(part)):
                row = self.columns.table.locate(self.columns.rows[is_lost.argmax()])
                raise UndefinedCurve(
                    say(
                        f"The curve is undefined in {row}, whatever its parameters.",
                        f"无论参数取何值，曲线在{row}都没有定义。",
                    )
                )

    def _undefined(self, curve: Curve, task: Task, start: Floats) -> str:
        """Names the row that is undefined at the most of some plain trial points."""
        trials = np.clip(
            np.where(np.isnan(start), [[0.5], [-0.5], [1.5], [1e-9]], start), task.lower, task.upper
        )
        with np.errstate(all="ignore"):
            worst = (~np.isfinite(task.model.values(trials))).sum(axis=0).argmax()
        return say(
            f"No parameters were found at which {shown(curve.source)} has a value in every row. "
            f"Look at {self.columns.table.locate(self.columns.rows[worst])} for a division by "
            "zero, or a log, root or power of a negative number; or give start=.",
            f"找不到能使 {shown(curve.source)} 在每一行都有值的参数。"
            f"请检查{self.columns.table.locate(self.columns.rows[worst])}是否有除以零，"
            "或对负数取对数、开方、求幂；也可以用 start= 给出初始值。",
        )


def _advice(column: str) -> str:
    return say(
        f"Measure {shown(column)} from an origin near its values, as in (x - 2000), or in other "
        "units.",
        f"请把 {shown(column)} 的原点移到其取值附近，如 (x - 2000)，或换用其他单位。",
    )


def require_range(curve: Curve, j: int, value: float) -> None:
    if value and not 1 / _RANGE < abs(value) < _RANGE:
        raise OutOfRange(
            say(
                f"The best {shown(curve.names[j])} is past what a number can hold ({value:.0e}). ",
                f"{shown(curve.names[j])} 的最优值超出了浮点数的范围（{value:.0e}）。",
            )
            + _advice(curve.columns[0])
        )


def _require_digits(curve: Curve, outcome: SolvedCurve) -> None:
    task, point, advice = outcome.task, outcome.solution.x, _advice(curve.columns[0])
    for j in task.linear:
        require_range(curve, j, point[j])
    with np.errstate(all="ignore"):
        slopes = task.model.slopes(point[None], task.linear)[1][0]
        blur = EPS * (np.abs(point[task.linear]) @ np.abs(slopes)).max(initial=0)
    # Rounding must leave the curve four digits of its range, unless the response has no more.
    if blur > 1e-4 * np.ptp(task.y) + 1e3 * EPS * np.abs(task.y).max() and not task.curved:
        raise OutOfRange(
            say(
                f"The curve's terms cancel, and leave too few digits. {advice}",
                f"曲线的各项相互抵消，剩余的有效数字太少。{advice}",
            )
        )


def _too_far(curve: Curve, columns: Columns, outcome: SolvedCurve, seed: int | None) -> str | None:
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
