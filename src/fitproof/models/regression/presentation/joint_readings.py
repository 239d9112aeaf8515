"""In plain sentences, the variables that act through several coefficients."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fitproof.display.document import Block, Paragraph, Picture
from fitproof.display.language import joined, say, sentences
from fitproof.display.phrases import few, p_text, spaced
from fitproof.errors import InputError
from fitproof.inference.wald import SIGNIFICANT
from fitproof.lazy import lazy
from fitproof.models.regression.effects.marginal_means import means_at
from fitproof.models.regression.effects.restrictions import restrictions
from fitproof.models.regression.effects.scenarios import Margins
from fitproof.models.regression.effects.slopes import average_effects
from fitproof.models.regression.effects.variables import Variable
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.presentation.changes import (
    Change,
    Scale,
    has_link,
    has_tests,
    logarithm,
    other_level,
    relative_rise,
    rise,
    round_step,
)
from fitproof.models.regression.presentation.effect_results import Effects
from fitproof.models.regression.presentation.effects_plot import drawn_variables, plot_effects
from fitproof.models.regression.presentation.labels import has_cell_means, term_labels
from fitproof.models.regression.presentation.wording import smooth_terms, value_text

# The variables, the contrasts of one, and the levels of its partner, that a reader will follow.
_MOST_VARIABLES, _MOST_CONTRASTS, _MOST_LEVELS = 6, 3, 7
# A longer table of effects would bury the rest of a report.
_MOST_EFFECTS = 40


def joint_readings(fit: FittedRegression, terms: list[str]) -> list[str]:
    """A paragraph for each variable in these terms, whose coefficients mean nothing alone."""
    if not terms:
        return []
    labels, smooths = term_labels(fit), smooth_terms(fit)
    if fit.kept_training is not None and (held := _between_absorbed(Margins(fit), terms)):
        listed = few([labels[term] for term in held])
        words = say(
            f"The absorbed effects hold the separate effects of the variables in {listed}. Its "
            "coefficient is what they add together: a difference in differences.",
            spaced(listed, "中各变量单独的效应已被固定效应吸收，其系数即双重差分估计。"),
        )
        return [words, *joint_readings(fit, [term for term in terms if term not in held])]
    listed = few([labels[term] for term in terms if term not in smooths])
    lead = say(
        f"The coefficients of {listed} cannot be read one at a time.",
        spaced(listed, "的系数不能逐个解释。"),
    ) * bool(listed)
    if fit.kept_training is None:
        advice = say(
            "effects() gives each variable's effect, on a fit that keeps its rows.",
            "保留了建模数据的模型可用 effects() 求各变量的效应。",
        )
        return [sentences(lead, advice)]
    found = average_readings(fit, terms)
    instead = say(
        "What follows takes all of a variable's terms together, averaged over the rows.",
        "以下把每个变量的各项合在一起，对全部观测求平均效应。",
    )
    return [sentences(lead, instead * any(found)), *found]


def average_readings(fit: FittedRegression, terms: list[str]) -> list[str]:
    """A paragraph on the average effect of each variable in these terms."""
    margins = Margins(fit)
    names = {name for term in margins.encoder.terms if term.name in terms for name in term.factors}
    factors = [factor for factor in margins.encoder.factors.values() if factor.name in names]
    found = []
    for variable in [v for v in margins.listed if any(map(v.is_in, factors))][:_MOST_VARIABLES]:
        with suppress(InputError):  # A formula may have no value at the points that are tried.
            found.append(_Reading(margins, variable).paragraph())
    return found


def joint_p_value(fit: FittedRegression, terms: list[str]) -> float:
    """Of Wald's test that these terms have no effect. NaN where there is none that holds."""
    if terms and has_tests(fit) and fit.selection is None:
        with suppress(InputError):
            return restrictions(fit, terms, {}).p_value
    return np.nan


def _between_absorbed(margins: Margins, terms: list[str]) -> list[str]:
    """Interactions of two variables, neither of which has an effect of its own to tell."""
    factors = {factor.name: factor for factor in margins.encoder.factors.values()}
    return [
        term.name
        for term in margins.encoder.terms
        if term.name in terms
        and len(term.factors) == 2
        and all(any(v.is_in(factors[name]) for v in margins.absorbed) for name in term.factors)
        and not any(v.is_in(factors[name]) for v in margins.movable for name in term.factors)
    ]


def effect_blocks(fit: FittedRegression) -> list[Block]:
    """For a report: the table of effects, where the coefficients are not those, and their plot."""
    if fit.kept_training is None or fit.encoder is None:
        return []
    margins, blocks = Margins(fit), list[Block]()
    rows = sum(max(len(each.levels) - 1, 1) for each in drawn_variables(margins))
    is_sum = all(len(term.factors) == 1 for term in fit.encoder.terms) and all(
        f.levels or (f.column and not f.wrapper) for f in fit.encoder.factors.values()
    )
    is_plain = is_sum and not fit.family.is_classifier
    if not is_plain and 0 < rows * max(len(fit.family.outputs), 1) <= _MOST_EFFECTS:
        with suppress(InputError):
            effects = Effects(fit, average_effects(margins, scale=_scale(fit)))
            blocks += [effects.grid(), Paragraph(sentences(*effects.remarks()))]
    band = say(" its 95% band, and", "及其 95% 置信带") * (fit.root is not None)
    caption = say(
        f"The prediction against each variable, with{band} the others at their averages",
        f"预测值随各变量的变化{band}（其他变量取平均）",
    )
    return blocks + [Picture(partial(plot_effects, fit), caption)] * bool(rows)


def _scale(fit: FittedRegression) -> str:
    """A difference of relative hazards would depend on the row that they are relative to."""
    return "link" if fit.family.risk_sign > 0 else "response"


@dataclass(frozen=True, eq=False)
class _Reading:
    margins: Margins
    variable: Variable

    @lazy
    def scale(self) -> Scale:
        fit = self.margins.fit
        return Scale.of_coefficients(fit)[0] if _scale(fit) == "link" else Scale.of_response(fit)

    @lazy
    def is_logged(self) -> bool:
        """Then it is read by shares. A logarithm's slope is no guide to a step of fixed size."""
        factors = [f for f in self.margins.encoder.factors.values() if self.variable.is_in(f)]
        logarithms = filter(None, (logarithm(factor.argument) for factor in factors))
        return any(name == self.variable.name for name, _ in logarithms)

    def effects(self, at: Any = None, scale: str | None = None) -> pd.DataFrame:
        scale = scale or _scale(self.margins.fit)
        found = average_effects(self.margins, [self.variable.name], at, None, scale, self.is_logged)
        return found.found.table(found.index, 0.95)

    def change(self, level: int) -> Change:
        name, levels = self.variable.name, self.variable.levels
        if levels:
            return other_level(name, levels[level + 1], levels[0])
        if self.is_logged:
            return relative_rise(name)
        return rise(name, round_step(self.variable.values), self.variable.is_date)

    def paragraph(self) -> str:
        if len(self.variable.levels) > 5 * _MOST_LEVELS:
            return ""
        table, fit = self.effects(), self.margins.fit
        outputs = fit.family.outputs or ("",)
        values = table[["estimate", "lower", "upper"]].to_numpy()
        sizes = np.abs(table.iloc[:, 2 if has_tests(fit) else 0].to_numpy())
        order = np.argsort(-sizes)
        if len(self.variable.levels) > 2:  # Each level is read by its clearest class alone.
            order = order[np.sort(np.unique(order // len(outputs), return_index=True)[1])]
        rows = [k for k in order[:_MOST_CONTRASTS] if np.isfinite(values[k, 0])]
        clauses, last = [], None
        for row in sorted(map(int, rows)):
            level, output = divmod(row, len(outputs))
            own = Scale(fit, f"P({fit.response} = {outputs[output]})")
            scale = own if fit.family.outputs else self.scale
            clause = scale.clause(change := self.change(level), values[row])
            repeated = (change.words + say(", ", "，")) * (level == last)
            clauses.append(clause.removeprefix(repeated))
            last = level
        if not clauses:
            return self._without_average()
        whole = say("; ", "；").join(clauses)
        average = say(f"On average, {whole}.", f"平均而言，{whole}。")
        along = "" if fit.family.outputs else self._along_itself()
        return sentences(self._overall(), average, along, self._by_partner(rows[0]))

    def _without_average(self) -> str:
        """An empty cell hides the average, but not the test, nor the effect in the other cells."""
        if not (self.variable.levels and self.margins.fit.aliasing.columns):
            return ""
        name = self.variable.name
        why = say(
            f"The average effect of {name} needs a combination that the data do not have.",
            spaced("数据中缺少某些取值组合，无法求出", name, "的平均效应。"),
        )
        return sentences(self._overall(), why, self._by_partner(0))

    def _overall(self) -> str:
        """An average can hide a relation, as that of a U-shaped curve does."""
        fit, variable = self.margins.fit, self.variable
        own = {f.name for f in self.margins.encoder.factors.values() if variable.is_in(f)}
        terms = [term for term in fit.structure.kept_terms if term.factors & own]
        count = sum(len(term.columns) for term in terms) * fit.family.equations
        is_smooth = bool(smooth_terms(fit) & {term.name for term in terms})  # It has its own test.
        if count < 2 or is_smooth or (variable.levels and has_cell_means(fit)):
            return ""
        if np.isnan(p := joint_p_value(fit, [term.name for term in terms if term.columns])):
            return ""
        is_clear, name = p < SIGNIFICANT, variable.name
        return say(
            f"Over all its coefficients, the data show {'a' if is_clear else 'no clear'} relation "
            f"with {name} ({p_text(p)}).",
            spaced(name, f"各项的联合检验{'有' if is_clear else '无'}统计学意义（{p_text(p)}）。"),
        )

    def _at_each(self, other: Variable, values: Any, row: int) -> str:
        """The effect in one row of the table, at each value of a variable."""
        labels = other.labelled(values)
        found = self.effects({other.name: labels})["estimate"].to_numpy().reshape(-1, len(labels))
        is_known = np.isfinite(found[row])
        figures = self.scale.figures(self.change(row).step * found[row, is_known])
        texts = [value_text(each, 3) for each in labels[is_known]]
        if len(set(texts)) < len(texts):
            texts = [value_text(each, 9) for each in labels[is_known]]
        return joined(
            say(f"{figure} at {other.name} = {label}", f"{other.name} = {label} 时为 {figure}")
            for figure, label in zip(figures, texts, strict=True)
        )

    def _varies_with(self, other: Variable, values: Any) -> bool:
        """On the linear predictor's scale, where only the formula can make it so."""
        table = self.effects({other.name: other.labelled(values)}, "link")
        found = pd.DataFrame(table["estimate"].to_numpy().reshape(-1, len(values)))
        spread = found.max(axis=1) - found.min(axis=1)
        return bool((spread > 1e-6 * found.abs().max(axis=1)).any())

    def _along_itself(self) -> str:
        variable = self.variable
        if variable.levels or len(points := variable.spread_out()) < 2:
            return ""
        if not self._varies_with(variable, points):
            return ""
        each = self._at_each(variable, points, 0)
        words = say(
            f"The fitted relation is curved: the effect is {each}. These are slopes, which hold "
            "only for small changes.",
            f"拟合的关系是曲线，效应随取值而变：{each}。这些数值由斜率折算，只适用于小幅变动。",
        )
        return sentences(words, self._turning_point())

    def _turning_point(self) -> str:
        """Only one well within the data, since a curve's ends rest on few rows."""
        variable, fit = self.variable, self.margins.fit
        low, high = np.quantile(variable.values, [0.02, 0.98])
        x = np.linspace(low, high, 201)
        eta = means_at(self.margins, {variable: x}, 1, {}, True).quantities.values
        y, found = fit.family.mean(eta, fit.parameters[len(fit.names) :]), []
        for place, word in (
            (y.argmax(), say("highest", "最高")),
            (y.argmin(), say("lowest", "最低")),
        ):
            if 0 < place < len(x) - 1:
                digits = 1 - int(np.floor(np.log10(x[-1] - x[0])))
                near = value_text(variable.labelled(np.round(x[[place]], digits))[0])
                found.append(
                    say(
                        f"The prediction is {word} near {variable.name} = {near}.",
                        spaced("预测值在", f"{variable.name} = {near}", f"附近{word}。"),
                    )
                )
        return sentences(*found)

    def _by_partner(self, row: int) -> str:
        partners = self.margins.partners(self.variable)
        partners = [each for each in partners if len(each.levels) <= _MOST_LEVELS]
        partners = [each for each in partners if self.variable.name not in each.follows]
        if not partners:
            return ""
        other, levels = partners[0], self.variable.levels
        values = np.arange(len(other.levels)) if other.levels else other.spread_out()
        if self.margins.fit.family.outputs:
            return self._test(other)
        if not (self._varies_with(other, values) and (each := self._at_each(other, values, row))):
            return self._test(other)
        which = say("The effect", "该效应")
        if len(levels) > 2:
            which = say(
                f"The effect of {levels[row + 1]} against {levels[0]}",
                f"“{levels[row + 1]}”相对于“{levels[0]}”的效应",
            )
        fit, test = self.margins.fit, self._test(other)
        # A link alone makes these figures differ, so their spread is not what is tested.
        if test and has_link(fit) and _scale(fit) == "response":
            left = fit.family.left_side(fit.response)[0]
            caveat = f"That test is on the scale of {left}."
            test = sentences(test, say(caveat, spaced("该检验是在", left, "的尺度上进行的。")))
        return sentences(say(f"{which} is {each}.", f"{which}在 {each}。"), test)

    def _test(self, other: Variable) -> str:
        fit, encoder = self.margins.fit, self.margins.encoder
        own, its = (
            {f.name for f in encoder.factors.values() if each.is_in(f)}
            for each in (self.variable, other)
        )
        terms = [
            term.name
            for term in fit.structure.kept_terms
            if term.columns and term.factors & (own - its) and term.factors & (its - own)
        ]
        # Without the main effects, such terms would be tested for having any effect at all.
        mains = {term.name for term in encoder.terms if len(term.factors) == 1}
        is_whole = all(t.factors <= mains for t in encoder.terms if t.name in terms)
        if not is_whole or np.isnan(p := joint_p_value(fit, terms)):
            return ""
        names = self.variable.name, other.name
        if p < SIGNIFICANT:
            return say(
                f"The interaction of {names[0]} and {names[1]} is clear ({p_text(p)}).",
                spaced(names[0], "与", names[1], f"的交互作用有统计学意义（{p_text(p)}）。"),
            )
        return say(
            f"The data show no clear interaction of {names[0]} and {names[1]} ({p_text(p)}).",
            spaced(names[0], "与", names[1], f"的交互作用无统计学意义（{p_text(p)}）。"),
        )
