"""The extra-sum-of-squares F test of nested curves."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference.wald import joint_p
from fitproof.models.curves.fitted import FittedCurve
from fitproof.models.curves.solve import solve
from fitproof.tables.columns.table import shown
from fitproof.threads import own_threads

# A curve is a special case of another that comes this near it, in units of the residual variance.
# That allows for a limit, as a line is of a hyperbola, and could move F by no more than this.
_NEAR = 1e-3
_MEASURES = ["rss", "log_likelihood", "aic", "bic"]


def compare_curves(fits: Sequence[FittedCurve]) -> pd.DataFrame:
    """As `compare`. A curve counts the parameters that are free, and that the data determine."""
    for fit in fits:
        _require_least_squares(fit)
    ordered = sorted(fits, key=_count)
    for small, large in pairwise(ordered):
        _require_same_data(small, large)
        _require_nested(small, large)
    found = pd.DataFrame(
        [[_count(fit), *(fit.statistics[name] for name in _MEASURES)] for fit in ordered],
        pd.Index([_name(fit) for fit in ordered], name="model"),
        ["parameters", *_MEASURES],
    )
    counts, dfs = found["parameters"].diff(), ordered[0].statistics["n"] - found["parameters"]
    gains = (-found["rss"].diff()).clip(lower=0) / (found["rss"] / dfs)
    p_values = list(map(joint_p, gains, counts, dfs))
    return found.assign(df=counts, statistic=gains / counts, p_value=p_values, test="F")


def _count(fit: FittedCurve) -> int:
    return int(fit.statistics["n"] - fit.statistics["df_residual"])


def _name(fit: FittedCurve) -> str:
    return ", ".join([fit.formula, *(f"{name} = {fit.coef[name]:g}" for name in fit.fixed)])


def _require_least_squares(fit: FittedCurve) -> None:
    name = shown(_name(fit))
    if fit.loss != "squared" or fit.penalty is not None or "residual_sd" not in fit.statistics:
        raise InputError(
            say(
                "compare needs least-squares curves, with no penalty and more rows than "
                f"parameters. {name} is not one.",
                f"compare 要求曲线按最小二乘拟合、不含惩罚项且观测数多于参数个数，{name} 不满足。",
            )
        )
    if held := ", ".join(each for each in fit.at_bound if each not in fit.fixed):
        raise InputError(
            say(
                f"In {name}, {held} stopped at a bound, where the F test does not hold. Widen the "
                "bound, or fix that value with fixed=.",
                f"{name} 中的 {held} 停在边界上，F 检验不成立。请放宽边界，或用 fixed= 固定该值。",
            )
        )


def _require_same_data(small: FittedCurve, large: FittedCurve) -> None:
    one, other = small.training.task, large.training.task
    if small.errors != large.errors:
        raise InputError(
            say(
                "One curve has additive errors and the other multiplicative ones. Give both the "
                "same errors=.",
                "两条曲线分别采用加性误差和乘性误差。请为两者指定相同的 errors=。",
            )
        )
    if not (np.array_equal(one.y, other.y) and np.array_equal(one.factors, other.factors)):
        raise InputError(
            say(
                "The curves differ in their rows, response or weights, so they cannot be compared.",
                "两条曲线的观测、因变量或权重不同，无法比较。",
            )
        )


def _require_nested(small: FittedCurve, large: FittedCurve) -> None:
    """The larger curve is fitted to the smaller's values, which it must be able to take."""
    first, second = shown(_name(small)), shown(_name(large))
    slack = _NEAR * large.statistics["residual_sd"] ** 2 + 1e-12 * small.statistics["rss"]
    values = small.training.task.model.values(small.parameters[None])[0]
    task = replace(large.training.task, y=values)
    with own_threads(), np.errstate(all="ignore"):
        nearest = 2 * solve(task, large.parameters.copy(), 0).solution.objective
    if _count(small) == _count(large) or not nearest <= slack + 1e-20 * (values @ values):
        raise InputError(
            say(
                f"{first} and {second} are not nested: neither is a special case of the other with "
                "fewer parameters. Compare their AIC.",
                f"{first} 与 {second} 不是嵌套模型：两者都不是对方参数更少的特例。请比较其 AIC。",
            )
        )
    if large.statistics["rss"] > small.statistics["rss"] + slack + 1e-20 * (values @ values):
        raise InputError(
            say(
                f"{second} fits worse than its special case {first}, so it has missed its best "
                "fit. Start it from the smaller curve's parameters.",
                f"{second} 的拟合比其特例 {first} 更差，说明未达到最优。请以后者的参数为初值重试。",
            )
        )
