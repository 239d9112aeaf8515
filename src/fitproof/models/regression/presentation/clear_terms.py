"""In sentences, which of a fit's terms the data bear out."""

from fitproof.display.language import say, sentences
from fitproof.display.phrases import few, p_text, spaced
from fitproof.inference.wald import SIGNIFICANT
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.presentation.changes import has_tests
from fitproof.models.regression.presentation.joint_readings import joint_p_value
from fitproof.models.regression.presentation.labels import coefficient_labels, term_labels

# A longer test takes time, and its term is seldom the subject of the analysis.
_MOST_TESTED = 60


def which_terms(
    fit: FittedRegression, clear: list[int], unclear: list[int], has_others: bool
) -> str:
    """Of the coefficients that can be read alone, by place. `has_others` says that some cannot."""
    wholes = []
    for term in fit.structure.kept_terms:
        own = set(fit.structure.slope_places[:, term.columns].ravel().tolist())
        is_open = 1 < len(own) <= _MOST_TESTED and own <= set(unclear)
        if is_open and (p := joint_p_value(fit, [term.name])) < SIGNIFICANT:
            unclear = [place for place in unclear if place not in own]
            wholes.append(_only_as_a_whole(term_labels(fit)[term.name], p))
    found = sentences(_named(fit, clear), *wholes, _unclear(fit, unclear))
    lead = say("First, the terms that can be read alone.", "先看可以单独解释的各项。")
    return sentences(lead * (has_others and bool(found)), found, _borne_out(fit))


def _labels(fit: FittedRegression, places: list[int]) -> str:
    labels = coefficient_labels(fit, "sentence")
    return few([labels[place] for place in places])


def _named(fit: FittedRegression, places: list[int]) -> str:
    if not places:
        return ""
    names, is_ranked = _labels(fit, places), fit.kept_training is not None and len(places) > 1
    order = say(
        ", from the largest standardised coefficient down", "（按标准化系数的绝对值从大到小）"
    )
    order *= is_ranked
    if not has_tests(fit):
        uses = say(f"The fit uses {names}{order}.", f"系数不为零的变量有{order}：{names}。")
        untested = say("No test supports any one of them.", "这些系数未经假设检验。")
        return sentences(uses, untested * (fit.adjusted_by_coefficient() is None))
    if fit.selection is not None:
        return say(
            f"The p-value that ignores the selection is below {SIGNIFICANT} for {names}{order}.",
            f"不考虑变量筛选的影响时，P < {SIGNIFICANT} 的变量为{order}：{names}。",
        )
    return say(
        f"At the {SIGNIFICANT:.0%} level, the data show a relation with {names}{order}.",
        f"按 α = {SIGNIFICANT} 的检验水准，有统计学意义的变量为{order}：{names}。",
    )


def _only_as_a_whole(name: str, p: float) -> str:
    """Two levels can differ from each other, though neither does from the reference."""
    return say(
        f"The data show a relation with {name} as a whole ({p_text(p)}), though no one of its "
        "coefficients is clear.",
        spaced(name, f"整体有统计学意义（{p_text(p)}），但其单个系数均无统计学意义。"),
    )


def _unclear(fit: FittedRegression, places: list[int]) -> str:
    if not places:
        return ""
    names = _labels(fit, places)
    if not has_tests(fit):
        return say(f"The coefficient is zero for {names}.", spaced(names, "的系数为零。"))
    return say(
        f"The data show no clear relation with {names}, which does not prove that there is none.",
        spaced(names, f"无统计学意义（P ≥ {SIGNIFICANT}），但不能据此断定没有关联。"),
    )


def _borne_out(fit: FittedRegression) -> str:
    """After selection or a penalty, only the adjusted p-values show a relation."""
    if fit.adjustment is None or (found := fit.adjustment.at_hand()) is None:
        return ""
    labels, pairs = term_labels(fit), zip(found.terms, found.p_values, strict=True)
    if names := few([labels.get(term, term) for term, p in pairs if p < SIGNIFICANT]):
        return say(
            f"Allowing for the choice of terms, the data show a relation with {names}.",
            f"校正变量筛选的影响后，有统计学意义的变量为：{names}。",
        )
    return say(
        "Allowing for the choice of terms, the data show no clear relation with any single one.",
        "校正变量筛选的影响后，没有哪个变量单独具有统计学意义。",
    )
