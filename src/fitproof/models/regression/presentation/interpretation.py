"""What a fit's numbers mean, for a reader who is no statistician. Nothing here claims a cause."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from fitproof.display.language import local, say, sentences
from fitproof.display.phrases import p_text
from fitproof.inference.wald import SIGNIFICANT
from fitproof.models.regression.effects.discovery import binary_levels
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.presentation.changes import (
    Change,
    Scale,
    has_link,
    has_tests,
    other_level,
    rise,
    rise_of,
)
from fitproof.models.regression.presentation.clear_terms import which_terms
from fitproof.models.regression.presentation.error_remarks import why_untested
from fitproof.models.regression.presentation.joint_readings import average_readings, joint_readings
from fitproof.models.regression.presentation.labels import (
    column_labels,
    factor_titles,
    factors_of,
    has_cell_means,
)
from fitproof.models.regression.presentation.ratios import column_steps
from fitproof.models.regression.presentation.summary import AFTER_SELECTION
from fitproof.models.results.statistics import accuracy
from fitproof.tables.formula.factors import Factor
from fitproof.tables.formula.variables import Columns

# The effects that one paragraph can spell out.
_MOST_READ = 6


def interpret(fit: FittedRegression, held_out: str = "") -> list[str]:
    """Paragraphs: the model as a whole, its clearest terms, the others, and the cautions.

    `held_out` is a sentence on how well it predicts new rows.
    """
    changes, tangled = _changes(fit)
    places = fit.structure.slope_places[:, list(changes)].ravel()
    places = places[~(fit.structure.undetermined | fit.unsupported | fit.untested_levels)[places]]
    if has_tests(fit):
        stands_out = fit.p_value.to_numpy()[places] < SIGNIFICANT
    else:
        stands_out = fit.parameters[places] != 0
    read = _by_strength(fit, places[stands_out].tolist())
    weighted = fit.prediction_state is not None and fit.prediction_state.weighted
    closeness = accuracy(fit.response, _plain_statistics(fit), weighted)
    paragraphs = [
        sentences(_overall_test(fit), closeness, held_out),
        which_terms(fit, read, places[~stands_out].tolist(), has_others=bool(tangled)),
        *_effects(fit, changes, read[:_MOST_READ]),
        *_of_groups(fit),
        *joint_readings(fit, tangled),
        sentences(*why_untested(fit)),
        _cautions(fit),
    ]
    return list(filter(None, paragraphs))


def _of_groups(fit: FittedRegression) -> list[str]:
    if fit.groups is None:
        return []
    from fitproof.models.regression.presentation.group_words import group_readings

    return group_readings(fit, fit.groups)


def _plain_statistics(fit: FittedRegression) -> Mapping[str, float]:
    """With an offset or without an intercept, R² is not a share of the response's variation."""
    has_intercept = len(fit.names) > len(fit.aliasing.kept)
    if has_intercept and not (fit.encoder and fit.encoder.offsets):
        return fit.statistics
    return {name: value for name, value in fit.statistics.items() if name != "r_squared"}


def _overall_test(fit: FittedRegression) -> str:
    # Terms that were picked from noise pass it too, as do equal means that are not zero.
    if fit.selection is not None or has_cell_means(fit):
        return ""
    # The column of times may be only the ends of periods.
    response = fit.family.quantities(fit.response)[0] if fit.family.risk_sign else fit.response
    for kind, symbol in (("f", "F"), ("lr", "χ²"), ("wald", "Wald χ²")):
        p = fit.statistics.get(f"{kind}_p_value", math.nan)
        if math.isnan(p) or not has_tests(fit):
            continue
        test = f"{symbol} = {fit.statistics[f'{kind}_statistic']:.3f}{say(', ', '，')}{p_text(p)}"
        if p < SIGNIFICANT:
            return say(
                f"Taken together, the terms are related to {response} ({test}).",
                f"模型整体有统计学意义（{test}）。",
            )
        return say(
            f"Taken together, the terms show no clear relation to {response} ({test}), so "
            "doubt any single one that seems to.",
            f"模型整体无统计学意义（{test}），对单个变量的阳性结果应持谨慎态度。",
        )
    return ""


def _changes(fit: FittedRegression) -> tuple[dict[int, Change], list[str]]:
    """By kept column, the change that its coefficient measures; and the terms that have none.

    A variable that enters twice, as in a square or an interaction, cannot move one column alone.
    """
    steps = column_steps(fit).tolist()
    if fit.encoder is None:
        return dict(enumerate(map(rise, column_labels(fit), steps))), []
    titles = factor_titles(fit)
    factors = {factor.name: factor for factor in factors_of(fit)}
    terms = [term for term in fit.structure.kept_terms if term.columns]
    uses = Counter(
        variable
        for term in terms
        for name in term.factors & factors.keys()
        for variable in factors[name].inputs
    )
    changes, tangled = {}, []
    for term in terms:
        factor, first = factors.get(term.name), term.columns[0]
        stands_alone = factor is not None and all(uses[each] == 1 for each in factor.inputs)
        if factor is None or not stands_alone:
            tangled.append(term.name)
        elif factor.levels and fit.columns[fit.aliasing.kept[first]] in factor.labels(True):
            if len(term.columns) < len(factor.levels) - 1:  # A lost level joins the reference.
                tangled.append(term.name)
                continue
            for column, level in zip(term.columns, factor.levels[1:], strict=True):
                changes[column] = other_level(titles[term.name], level, factor.levels[0])
        elif factor.labels(True) == [factor.name]:
            changes[first] = _change_of_number(fit, factor, steps[first])
        else:
            tangled.append(term.name)
    return changes, tangled


def _change_of_number(fit: FittedRegression, factor: Factor, step: float) -> Change:
    if fit.kept_training is None or factor.column is None:
        return rise_of(factor, step, False)
    columns = Columns(fit.training.as_read, fit.training.rows)
    if not factor.wrapper and (pair := binary_levels(factor.column, columns)):
        return other_level(factor.title, pair[1], pair[0])
    return rise_of(factor, step, columns.holds_dates(factor.column))


def _by_strength(fit: FittedRegression, places: list[int]) -> list[int]:
    """By the size of the standardised coefficient; in the formula's order without the rows."""
    if fit.kept_training is None or not places:
        return places
    sizes = fit.standardized_coef.abs().reindex(fit.coef.index).to_numpy()
    return sorted(places, key=lambda place: -sizes[place])


def _effects(fit: FittedRegression, changes: Mapping[int, Change], places: list[int]) -> list[str]:
    estimates, weak = np.column_stack([fit.coef, fit.conf_int()]), fit.weakly_instrumented
    # A set that is empty or has no bound gives no size to read.
    if not (places := [j for j in places if j not in weak or np.isfinite(estimates[j]).all()]):
        return []
    slopes, scales = fit.structure.slope_places, Scale.of_coefficients(fit)
    if has_link(fit) and not fit.family.ratio and fit.kept_training is not None and fit.encoder:
        # Few readers can picture a probit or an inverse.
        terms = [t.name for t in fit.structure.kept_terms if {*slopes[0, t.columns]} & {*places}]
        return average_readings(fit, terms)
    clauses = []
    for place in places:
        ((equation, column),) = np.argwhere(slopes == place)
        clauses.append(scales[equation].clause(changes[column], estimates[place]))
    held = say("With the other terms the same: ", "在其他变量不变的条件下，")
    whole = held * (len(fit.structure.kept_terms) > 1) + say("; ", "；").join(clauses)
    return [say(f"{whole[0].upper()}{whole[1:]}.", f"{whole}。")]


def _cautions(fit: FittedRegression) -> str:
    if not fit.aliasing.kept:
        return say("The model has no predictors.", "模型中没有自变量。")
    shrunk = say(
        "The penalty shrinks the coefficients, so they tend to understate each relation.",
        "惩罚使系数向零收缩，因此往往低估关联的强度。",
    )
    cause = say(
        "These are associations in the data. The fit alone does not show that one thing causes "
        "another.",
        "以上结果反映的是变量之间的关联，仅凭回归分析不能推断因果关系。",
    )
    if fit.instruments is not None:
        cause = say(
            "An instrumented coefficient is a causal effect only if the instruments bear on the "
            "response in no other way. The data cannot prove that.",
            "只有当工具变量不通过其他途径与因变量相关时，相应的系数才是因果效应，而这一点无法由数据证明。",
        )
    selected = local(AFTER_SELECTION) * (fit.selection is not None)
    return sentences(selected, shrunk * (fit.penalty is not None), cause)
