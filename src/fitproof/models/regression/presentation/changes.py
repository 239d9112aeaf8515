"""A change in one variable, and what goes with it, in words."""

import ast
import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.display.phrases import spaced
from fitproof.models.regression.families.family import mean_of
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.results.cells import interval_title
from fitproof.models.results.statistics import rounded
from fitproof.tables.formula import expressions
from fitproof.tables.formula.encoder import Encoder
from fitproof.tables.formula.factors import Factor

_BASES = {"log": math.e, "ln": math.e, "log2": 2.0, "log10": 10.0}


@dataclass(frozen=True)
class Change:
    """A difference between two rows that moves one column by `step`, and no other column.

    `baseline` is what Chinese calls the row that a ratio is measured against.
    """

    words: str
    baseline: str
    step: float = 1.0


def other_level(name: str, level: str, reference: str) -> Change:
    chinese = spaced(name, f"为“{level}”者与“{reference}”者相比")
    return Change(say(f"where {name} is {level} rather than {reference}", chinese), "后者")


def rise(name: str, step: float, is_date: bool = False) -> Change:
    size = step_text(step)
    if is_date:
        english = f"where {name} is {size} day{'s' * (step != 1)} later"
        return Change(say(english, spaced(name, f"每推后 {size} 天")), "原来", step)
    chinese = spaced(name, f"每增加 {size} 个单位")
    return Change(say(f"where {name} is higher by {size}", chinese), "原来", step)


def rise_of(factor: Factor, step: float, is_date: bool) -> Change:
    """A logarithm's is a share of the number itself."""
    if (found := logarithm(factor.argument)) is None or factor.wrapper:
        return rise(factor.title, step, is_date)
    return relative_rise(*found)


def relative_rise(name: str, unit: float = 1.0) -> Change:
    """`unit` is the natural logarithm of the base in which the number is measured."""
    words = say(f"where {name} is 10% higher", spaced(name, "每增加 10%"))
    return Change(words, "原来", math.log(1.1) / unit)


def logarithm(tree: ast.expr) -> tuple[str, float] | None:
    """For the logarithm of one column: its name, and the natural logarithm of the base."""
    base = _BASES.get(str(expressions.function_name(tree)))
    match tree:
        case ast.Call(_, [ast.Name(name)], []) if base:
            return expressions.unquote(name), math.log(base)
        case ast.Call(_, [ast.Name(name), ast.Constant(int() | float() as own)], []) if base:
            return expressions.unquote(name), math.log(own)
    return None


def logged_response(fit: FittedRegression) -> tuple[str, float] | None:
    if fit.encoder is None or not fit.encoder.formula.startswith(("l", "np.")):
        return None
    return logarithm(response_tree(fit.encoder))


def rooted_response(fit: FittedRegression) -> str | None:
    """For the square root of one column, its name."""
    tree = None if fit.encoder is None else response_tree(fit.encoder)
    match tree:
        case ast.Call(_, [ast.Name(name)], []) if expressions.function_name(tree) == "sqrt":
            return expressions.unquote(name)
    return None


def response_tree(encoder: Encoder) -> ast.expr:
    tokens = expressions.tokenize(encoder.formula)
    return expressions.parse(tokens[: [each.text for each in tokens].index("~")])


def round_step(values: Floats) -> float:
    """One unit, or a power of ten where one unit is far from how much the values vary."""
    spread = float(values.std())
    if not 0 < spread < math.inf or (np.ptp(values) >= 1 and spread < 100):
        return 1.0
    return float(10.0 ** math.floor(math.log10(spread)))


def step_text(step: float) -> str:
    if not 1e-6 <= step <= 1e9:
        return f"{step:g}"
    return f"{step:,.0f}" if step >= 1 else f"{step:.6f}".rstrip("0")


def has_tests(fit: FittedRegression) -> bool:
    return fit.root is not None and not fit.is_exact and bool(fit.root.any())


def has_link(fit: FittedRegression) -> bool:
    """Whether the linear predictor is on another scale than the prediction."""
    return not fit.family.is_measured


@dataclass(frozen=True)
class Scale:
    """How to tell a difference in some `quantity`.

    Attributes
    ----------
    log_unit
        Where the difference is one of logarithms, the natural logarithm of their base.
    in_percent
        Whether a ratio is told as a percentage.
    """

    fit: FittedRegression
    quantity: str
    log_unit: float | None = None
    in_percent: bool = False

    @classmethod
    def of_coefficients(cls, fit: FittedRegression) -> list[Self]:
        """For each equation."""
        quantities = fit.family.quantities(fit.response)
        if fit.family.ratio is not None:
            return [cls(fit, each, 1.0) for each in quantities]
        return [cls(fit, each) for each in quantities] if has_link(fit) else [cls.of_response(fit)]

    @classmethod
    def of_response(cls, fit: FittedRegression) -> Self:
        """For the prediction itself. A difference in log(y) is a percentage of y."""
        family, response = fit.family, fit.response
        if family.is_classifier:
            return cls(fit, family.predicted(response))
        name, unit = logged_response(fit) or (response, None)
        if not family.predicts_mean:
            quantity = family.quantities(name)[0]
        elif unit is None:
            quantity = mean_of(name)
        else:  # A quantile of log(y) is the logarithm of y's. A mean is not.
            quantity = say(f"the typical {name}", spaced(name, "的典型值"))
        return cls(fit, quantity, unit, unit is not None)

    def figures(self, values: Floats) -> list[str]:
        """Some differences, each with its sign, or as ratios."""
        if self.log_unit is None:
            return ["+" * (value > 0) + rounded(value) for value in values.tolist()]
        with np.errstate(over="ignore"):
            ratios = np.exp(self.log_unit * values)
        if self.in_percent:
            return ["+" * (each > 1) + f"{rounded(100 * (each - 1))}%" for each in ratios.tolist()]
        return [f"×{each}" for each in _ratios(ratios)]

    def clause(self, change: Change, values: Floats) -> str:
        """`values` are the estimate and the ends of its interval, for one unit."""
        values, quantity = change.step * values, self.quantity
        is_unsure = has_tests(self.fit) and bool(values[1] < 0 < values[2])
        if self.log_unit is not None and not self.in_percent:
            size, *ends = (each[1:] for each in self.figures(values))
            english = f"{change.words}, multiply {quantity} by {size}"
            chinese = spaced(change.words, "，", quantity, f"为{change.baseline}的 {size} 倍")
        elif is_unsure:  # After "lower by", a negative end would stand for a rise.
            size, *ends = self.figures(values)
            english = f"{change.words}, {quantity} differs by {size}"
            chinese = spaced(change.words, "，", quantity, "相应变化", size)
        else:
            if self.log_unit is not None:
                with np.errstate(over="ignore"):
                    values = 100 * np.expm1(self.log_unit * values)
            sizes = [abs(values[0]), *np.sort(values[1:] * (np.sign(values[0]) or 1))]
            size, *ends = (each + "%" * self.in_percent for each in _told_apart(sizes))
            way = say("higher", "升高") if values[0] >= 0 else say("lower", "降低")
            english = f"{change.words}, {quantity} is {way} by {size}"
            chinese = spaced(change.words, "，", quantity, "相应", way, size)
        if not has_tests(self.fit) or np.isnan(values[1]):
            return say(english, chinese)
        title, (low, high) = interval_title(self.fit.family.has_prior), ends
        doubt = say(", so the direction is in doubt", "，方向尚不能确定") * is_unsure
        return say(
            f"{english} ({title} {low} to {high}{doubt})",
            f"{chinese}（{title} {low}～{high}{doubt}）",
        )


def _ratios(values: Floats) -> list[str]:
    """A ratio and its ends, with enough decimals for two digits of its distance from 1."""
    if 0 < (distance := abs(values[0] - 1)) < 0.1:
        return [f"{value:.{1 - math.floor(math.log10(distance))}f}" for value in values]
    return list(map(rounded, values))


def _told_apart(values: list[float]) -> list[str]:
    """An estimate and its ends to three digits, or more where a narrow interval needs them."""
    found, (size, low, high) = list(map(rounded, values)), values
    if len(set(found)) == len(found) or not 1e-6 * size < high - low < 0.1 * size:
        return found
    return [f"{value:#.{2 - math.floor(math.log10((high - low) / size))}g}" for value in values]
