"""The user's start, bounds, fixed values, loss and penalty, checked."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, number
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.curves.curve import Curve
from fitproof.models.curves.task import LOSSES, Criterion
from fitproof.solve.folds import check_seed
from fitproof.tables.columns.table import listed, shown
from fitproof.terms.term import Objective, Penalty

ERRORS = ("additive", "multiplicative")
_LOSS_NAMES = {"lad": "absolute", "max": "minimax"}


@dataclass(frozen=True, eq=False)
class Options:
    start: Any
    bounds: Any
    fixed: Any
    criterion: Criterion
    penalty: Objective | None
    seed: int | None
    errors: str | None

    @classmethod
    def of(
        cls,
        start: Any,
        bounds: Any,
        fixed: Any,
        loss: Any,
        delta: Any,
        penalty: Any,
        seed: Any,
        errors: Any,
    ) -> "Options":
        loss = _LOSS_NAMES.get(loss, loss) if isinstance(loss, str) else loss
        if not isinstance(loss, str) or loss not in LOSSES:
            raise InputError(
                say(
                    f"loss must be one of {listed(LOSSES)}, not {shown(loss)}.",
                    f"loss 必须是 {listed(LOSSES)} 之一，不能是 {shown(loss)}。",
                )
            )
        if delta is not None and loss != "huber":
            raise InputError(
                say(
                    'delta has an effect only with loss="huber".',
                    'delta 只在 loss="huber" 时有效。',
                )
            )
        if penalty is not None and not (
            isinstance(penalty, Objective)
            and all(isinstance(term, Penalty) and weight >= 0 for weight, term in penalty.parts)
            and not penalty.constant
        ):
            raise InputError(
                say(
                    "penalty must be a sum of the engine's penalties, such as 0.1 * fp.L1(), not "
                    f"{shown(penalty)}.",
                    f"penalty 必须是内置惩罚项之和，如 0.1 * fp.L1()，不能是 {shown(penalty)}。",
                )
            )
        if not (errors is None or (isinstance(errors, str) and errors in ERRORS)):
            raise InputError(
                say(
                    f"errors must be one of {listed(ERRORS)}, not {shown(errors)}.",
                    f"errors 必须是 {listed(ERRORS)} 之一，不能是 {shown(errors)}。",
                )
            )
        check_seed(seed)
        threshold = math.inf if delta is None else number(delta, "delta", positive=True)
        start, bounds, fixed = (
            each.to_dict() if isinstance(each, pd.Series) else each
            for each in (start, bounds, fixed)
        )
        return cls(
            start,
            bounds,
            fixed,
            Criterion(loss, threshold),
            penalty,
            seed,
            errors,
        )

    @property
    def declared(self) -> set[str]:
        """The names that the user treats as parameters."""
        given = (self.start, self.bounds, self.fixed)
        return {name for each in given if hasattr(each, "keys") for name in each}

    @property
    def is_multiplicative(self) -> bool:
        return self.errors == "multiplicative"

    @property
    def is_specific(self) -> bool:
        """Whether any option speaks of one curve's parameters."""
        return any(each is not None for each in (self.start, self.bounds, self.fixed, self.penalty))

    def arrays(self, curve: Curve, defaults: Mapping[str, Any]) -> tuple[Floats, Floats, Floats]:
        """The start, NaN where it is not given, and the lower and upper bounds."""
        names = curve.names
        lower, upper = [-math.inf] * len(names), [math.inf] * len(names)
        start = [math.nan] * len(names)
        for j, pair in _by_place(self.bounds, curve, "bounds").items():
            lower[j], upper[j] = _ends(pair, names[j])
        for j, name in enumerate(names):
            if name in defaults or lower[j] == upper[j]:
                start[j] = min(max(defaults.get(name, lower[j]), lower[j]), upper[j])
        for j, value in _by_place(self.start, curve, "start").items():
            start[j] = _within(value, lower[j], upper[j], "start", names[j])
        for j, value in _by_place(self.fixed, curve, "fixed").items():
            lower[j] = upper[j] = start[j] = _within(value, lower[j], upper[j], "fixed", names[j])
        if lower == upper:
            raise InputError(
                say(
                    "Every parameter is fixed, so there is nothing to fit.",
                    "所有参数都已固定，无可拟合。",
                )
            )
        return np.array(start, np.float64), np.array(lower), np.array(upper)


def _by_place(given: Any, curve: Curve, option: str) -> dict[int, Any]:
    if given is None:
        return {}
    if (
        option == "start"
        and isinstance(given, list | tuple | np.ndarray)
        and np.shape(given) == (len(curve.names),)
    ):
        return dict(enumerate(given))
    if not isinstance(given, dict | Mapping):
        raise InputError(
            say(
                f"{option} must be a dict by the parameters' names: {listed(curve.names)}.",
                f"{option} 必须是以参数名为键的字典：{listed(curve.names)}。",
            )
        )
    for name in given:
        if name not in curve.names:
            cause = (
                say("a column of the table", "是表格中的一列")
                if name in curve.columns
                else say("not in the curve", "不在曲线中")
            )
            raise InputError(
                say(
                    f"{option} names {shown(name)}, which is {cause}. The parameters are "
                    f"{listed(curve.names)}.",
                    f"{option} 中的 {shown(name)} {cause}。曲线的参数为 {listed(curve.names)}。",
                )
            )
    return {curve.names.index(name): value for name, value in given.items()}


def _ends(pair: Any, name: str) -> tuple[float, float]:
    try:
        low, high = pair
        ends = -math.inf if low is None else float(low), math.inf if high is None else float(high)
        if ends[0] <= ends[1] and ends[0] < math.inf and ends[1] > -math.inf:
            return ends
    except (TypeError, ValueError):
        pass
    raise InputError(
        say(
            f"The bounds of {shown(name)} must be (lower, upper), with None for no bound, not "
            f"{shown(pair)}.",
            f"{shown(name)} 的取值范围必须写成 (下限, 上限)，无界时用 None，不能是 {shown(pair)}。",
        )
    )


def _within(value: Any, low: float, high: float, option: str, name: str) -> float:
    if not (isinstance(value, float | int | Real) and math.isfinite(value)):
        raise InputError(
            say(
                f"{option} for {shown(name)} must be a finite number, not {shown(value)}.",
                f"{shown(name)} 的 {option} 必须是有限的数值，不能是 {shown(value)}。",
            )
        )
    if not low <= float(value) <= high:
        raise InputError(
            say(
                f"{option} for {shown(name)} is {value:g}, outside its bounds {low:g} and "
                f"{high:g}.",
                f"{shown(name)} 的 {option} 为 {value:g}，不在 {low:g} 到 {high:g} 的范围内。",
            )
        )
    return float(value)
