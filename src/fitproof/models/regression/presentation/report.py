"""The report of a regression: its data, model, fit, checks and meaning."""

from collections.abc import Collection
from functools import partial

from fitproof.display import text
from fitproof.display.document import Block, Document, Grid, Paragraph, Picture
from fitproof.display.language import local, say, sentences
from fitproof.display.phrases import few, spaced
from fitproof.models.regression.diagnostics.checks import Checks
from fitproof.models.regression.diagnostics.term_tests import term_tests
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.presentation import summary
from fitproof.models.regression.presentation.adjusted_words import adjustment_remarks
from fitproof.models.regression.presentation.diagnostic_plots import residual_picture
from fitproof.models.regression.presentation.findings import findings
from fitproof.models.regression.presentation.forest import has_forest
from fitproof.models.regression.presentation.interpretation import interpret
from fitproof.models.regression.presentation.joint_readings import effect_blocks
from fitproof.models.regression.presentation.labels import (
    column_labels,
    factors_of,
    redundant_labels,
    term_labels,
)
from fitproof.models.regression.presentation.matrices import coefficient_matrices
from fitproof.models.regression.presentation.plots import knows_groups, plot_fit
from fitproof.models.regression.presentation.ratios import step_remarks
from fitproof.models.regression.presentation.report_tables import (
    coefficient_grid,
    data_of,
    tests_grid,
    variance_grid,
)
from fitproof.models.regression.presentation.validation import HELD_OUT, for_report
from fitproof.models.regression.presentation.wording import heading_of, model_title, smooth_terms
from fitproof.models.results.sections import (
    CHECKS,
    FIT,
    MEANING,
    MODEL,
    assembled,
)


def document_of(fit: FittedRegression) -> Document:
    has_rows = fit.kept_training is not None
    if fit.adjustment is not None:  # A report can wait longer than a summary.
        fit.adjustment.at_hand(patience=10)
    checks = Checks.of(fit) if has_rows and fit.penalty is None else None
    held_out, summed_up = for_report(fit)
    parts: dict[str, list[Block]] = {
        say("Selection of terms", "变量筛选"): fit.selection.blocks() if fit.selection else [],
        say("Penalty", "惩罚"): _penalty(fit),
        MODEL: _model(fit, checks),
        FIT: [summary.measures(fit), *variance_grid(fit), *_views(fit)],
        local(HELD_OUT): held_out,
        CHECKS: _checks(fit, checks) if has_rows else [],
        MEANING: [*map(Paragraph, interpret(fit, summed_up)), *effect_blocks(fit)],
    }
    heading = heading_of(fit)
    return assembled(say(heading, f"{heading}分析"), data_of(fit), parts, fit.solution)


def _penalty(fit: FittedRegression) -> list[Block]:
    if fit.penalty is None:
        return []
    blocks: list[Block] = [summary.penalty_line(fit.penalty)]
    if fit.kept_training is not None and fit.cross_validation is not None and fit.aliasing.kept:
        caption = say(
            "The coefficients and the held-out loss as the penalty grows",
            "系数路径与交叉验证损失",
        )
        blocks.append(Picture(partial(plot_fit, fit, "path"), caption))
    return blocks


def _model(fit: FittedRegression, checks: Checks | None) -> list[Block]:
    if fit.family.equation_classes:
        grids, steps = coefficient_matrices(fit, column_labels(fit)), []
    else:
        # Where terms have several columns, the checks have a table of each term's VIF.
        vif = (
            None
            if checks is None or _has_wide_terms(fit) or len(fit.aliasing.kept) < 2
            else checks.vif
        )
        grids = [coefficient_grid(fit, vif)]
        steps = step_remarks(fit)
    grids += [*summary.thresholds(fit), *summary.further_grids(fit), *_whole_terms(fit)]
    reading = summary.remarks(fit, redundant_labels(fit))
    remarks = sentences(*_roles(fit), *steps, *reading, *adjustment_remarks(fit))
    return [
        Paragraph(_method(fit)),
        *summary.equations(fit),
        *(each for each in grids if each.rows),
        *[Paragraph(remarks)] * bool(remarks),
        *_forest(fit),
        *_of_groups(fit),
    ]


def _of_groups(fit: FittedRegression) -> list[Block]:
    if fit.groups is None:
        return []
    from fitproof.models.regression.presentation.group_plots import group_pictures

    return group_pictures(fit, fit.groups)


def _forest(fit: FittedRegression) -> list[Block]:
    if not has_forest(fit):
        return []
    caption = say("Forest plot of the ratios", "各变量比值的森林图")
    return [Picture(partial(plot_fit, fit, "forest"), caption)]


def _method(fit: FittedRegression) -> str:
    response, labels = fit.family.modelled(fit.response), term_labels(fit)
    names = few([labels[term.name] for term in fit.structure.kept_terms if term.columns])
    predictors = spaced("，以", names, "为自变量") if names else ""
    return say(
        f"{heading_of(fit)} on {names or 'no predictors'} gives:",
        spaced(
            "以",
            response,
            "为因变量",
            predictors,
            "作" if (title := model_title(fit)).endswith("回归") or not fit.groups else "拟合",
            title,
            "，得到回归方程：",
        ),
    )


def _roles(fit: FittedRegression) -> list[str]:
    """What the equation alone does not show."""
    family, found = fit.family, []
    if fit.prediction_state is not None and fit.prediction_state.weighted:
        column = "" if fit.prediction_state.weights is None else fit.prediction_state.weights
        english = f"The rows are weighted{f' by {column}' * bool(column)}."
        found.append(say(english, spaced("各观测按", column or "给定的权重", "加权。")))
    if any(factor.levels for factor in factors_of(fit)):
        found.append(
            say(
                "In the equation, a statement in square brackets is 1 where it holds, and else 0.",
                "方程中方括号内的条件成立时取 1，否则取 0。",
            )
        )
    return [*found, *family.describe_roles()]


def _has_wide_terms(fit: FittedRegression, but: Collection[str] = ()) -> bool:
    """Whether some term has several coefficients."""
    terms = (term for term in fit.structure.kept_terms if term.name not in but)
    return any(len(term.columns) * fit.family.equations > 1 for term in terms)


def _whole_terms(fit: FittedRegression) -> list[Grid]:
    """A term with several coefficients needs a test of them all."""
    smooths = smooth_terms(fit)  # They have a table of their own.
    if (
        not _has_wide_terms(fit, smooths)
        or fit.root is None
        or fit.kept_training is None
        or fit.is_exact
    ):
        return []
    tests = (
        term_tests(fit)
        .drop(index=list(smooths), columns="note", errors="ignore")
        .rename(term_labels(fit))
    )
    return [tests_grid(tests.assign(statistic=tests["statistic"].map(text.statistic)))]


def _views(fit: FittedRegression) -> list[Block]:
    """A picture of what the model predicts, where the family has one."""
    if fit.kept_training is None:
        return []
    if fit.family.risk_sign:
        caption = say("Predicted survival of typical rows", "典型观测的预测生存曲线")
        return [Picture(partial(plot_fit, fit, "survival"), caption)]
    if fit.family.is_classifier and not knows_groups(fit):
        caption = say(
            "ROC: the nearer the top left, the better", "ROC 曲线（越靠近左上角，区分度越好）"
        )
        return [Picture(partial(plot_fit, fit, "roc"), caption)]
    return []


def _checks(fit: FittedRegression, checks: Checks | None) -> list[Block]:
    if checks is None:
        untested = say(
            "The usual checks do not hold under a penalty, which biases the residuals.",
            "惩罚会使残差有偏，常规的诊断检验不再适用。",
        )
        return [
            Paragraph(untested),
            *[residual_picture(fit)] * (fit.family.residual_name is not None),
        ]
    # With one column to each term, the table of coefficients has every VIF already.
    return [*findings(checks, vif_table=_has_wide_terms(fit)), residual_picture(fit)]
