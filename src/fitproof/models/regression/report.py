"""The report of a regression: its data, model, fit, checks and meaning."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from fitproof.display import text
from fitproof.display.document import Block, Document, Grid, Paragraph, Picture, Section
from fitproof.display.language import local, say, sentences
from fitproof.models.data_section import data_section
from fitproof.models.regression import summary
from fitproof.models.regression.diagnostic_plots import residual_picture
from fitproof.models.regression.diagnostics import Diagnostics
from fitproof.models.regression.families import Binomial, Cox, Weibull
from fitproof.models.regression.families.classes import Classes
from fitproof.models.regression.families.survival import Survival
from fitproof.models.regression.findings import findings
from fitproof.models.regression.interpretation import interpret
from fitproof.models.regression.report_tables import coefficient_grid, variance_grid
from fitproof.models.regression.term_tests import kept_terms, tests_grid
from fitproof.models.regression.wording import few, spaced
from fitproof.models.result import verdict
from fitproof.solve.solution import Solution
from fitproof.tables import Table
from fitproof.tables.formula import parse_formula

if TYPE_CHECKING:
    from fitproof.models.regression.fit import Fit

DATA, MODEL = say("Data", "数据"), say("Model", "模型")
FIT, CHECKS = say("Goodness of fit", "拟合优度"), say("Diagnostics", "模型诊断")
MEANING = say("What the result says", "结果解读")


def document_of(fit: "Fit") -> Document:
    has_rows = fit.kept_training is not None
    checks = fit.diagnostics() if has_rows and fit.penalty is None else None
    parts: dict[str, list[Block]] = {
        say("Selection of terms", "变量筛选"): fit.selection.blocks() if fit.selection else [],
        say("Penalty", "惩罚"): _penalty(fit),
        MODEL: _model(fit, checks),
        FIT: [summary.statistics_of(fit.statistics), *variance_grid(fit), *_views(fit)],
        CHECKS: _checks(fit, checks) if has_rows else [],
        MEANING: list(map(Paragraph, interpret(fit))),
    }
    heading = fit.family.heading(fit.response)
    return assembled(say(heading, f"{heading}分析"), _data(fit), parts, fit.solution)


def assembled(
    title: str, data: Section, parts: dict[str, list[Block]], solution: Solution
) -> Document:
    """The data, the parts that hold anything, and the certificate."""
    proof = Section(say("Certificate", "求解结论"), [Paragraph(verdict(solution))])
    body = (Section(local(name), blocks) for name, blocks in parts.items() if blocks)
    return Document(title, [data, *body, proof])


def without_rows(count: float, notes: Iterable[str]) -> Section:
    """In place of the data, for a model that does not keep them."""
    absent = say(
        f"The model was fitted on {count:.0f} rows. It does not keep them, so this report has no "
        "description of the data and no diagnostics.",
        f"模型由 {count:.0f} "
        "个观测拟合得到。模型中未保存原始数据，故本报告不含描述性统计和模型诊断。",
    )
    return Section(local(DATA), [Paragraph(local(each)) for each in (absent, *notes)])


def with_response(table: Table, response: str, variables: Sequence[str]) -> list[str]:
    """The table's columns behind a response, which may be an expression, and then the others."""
    is_column = response in table.frame.columns
    own = (
        [response] if is_column else parse_formula(f"{response} ~ 1", table, ()).response.variables
    )
    return list(dict.fromkeys([*own, *variables]))


def _data(fit: "Fit") -> Section:
    if (training := fit.kept_training) is None:
        return without_rows(fit.statistics["n"], fit.notes)
    columns = with_response(training.table, fit.response, training.variables)
    return data_section(training.table, columns, training.rows, fit.notes)


def _penalty(fit: "Fit") -> list[Block]:
    if fit.penalty is None:
        return []
    blocks: list[Block] = [summary.penalty_line(fit.penalty)]
    if fit.kept_training is not None and fit.cross_validation is not None and fit.aliasing.kept:
        caption = say(
            "The coefficients and the held-out loss as the penalty grows",
            "系数路径与交叉验证损失",
        )
        blocks.append(Picture(partial(fit.plot, "path"), caption))
    return blocks


def _model(fit: "Fit", checks: Diagnostics | None) -> list[Block]:
    grid = coefficient_grid(fit, None if checks is None else checks.vif)
    grids = [grid, *summary.thresholds(fit), *_whole_terms(fit)]
    remarks = sentences(*_roles(fit), *summary.remarks(fit))
    return [
        Paragraph(_method(fit)),
        *summary.equations(fit),
        *(each for each in grids if each.rows),
        *[Paragraph(remarks)] * bool(remarks),
    ]


def _method(fit: "Fit") -> str:
    response, names = fit.response, few([term.name for term in kept_terms(fit) if term.columns])
    predictors = spaced("，以", names, "为自变量") if names else ""
    return say(
        f"{fit.family.heading(response)} on {names or 'no predictors'} gives:",
        spaced(
            "以",
            response,
            "为因变量",
            predictors,
            "作",
            local(fit.family.title),
            "，得到回归方程：",
        ),
    )


def _roles(fit: "Fit") -> list[str]:
    """What the equation alone does not show."""
    family, found = fit.family, []
    if fit.outlook is not None and fit.outlook.weighted:
        column = "" if fit.outlook.weights is None else fit.outlook.weights
        english = f"The rows are weighted{f' by {column}' * bool(column)}."
        found.append(say(english, spaced("各观测按", column or "给定的权重", "加权。")))
    if isinstance(family, Survival):
        event = f"{family.event} = 1"
        english = f"{event} marks an event, and 0 a censored time."
        found.append(say(english, f"{event} 表示事件发生，0 表示删失。"))
    if isinstance(family, Cox) and (strata := family.strata) is not None:
        english = f"Each level of {strata} has a baseline of its own."
        found.append(say(english, spaced("按", strata, "分层，各层有各自的基线风险。")))
    if isinstance(family, Weibull):
        found.append(say("W is a standard extreme-value error.", "W 为服从标准极值分布的误差项。"))
    return found


def _has_wide_terms(fit: "Fit") -> bool:
    return any(len(term.columns) > 1 for term in kept_terms(fit))


def _whole_terms(fit: "Fit") -> list[Grid]:
    """A term with several coefficients needs a test of them all."""
    is_needed = _has_wide_terms(fit) or len(fit.family.left_side("")) > 1
    if not is_needed or fit.root is None or fit.kept_training is None or summary.is_exact(fit):
        return []
    tests = fit.term_tests().drop(columns="note", errors="ignore")
    return [tests_grid(tests.assign(statistic=tests["statistic"].map(text.statistic)))]


def _views(fit: "Fit") -> list[Block]:
    """A picture of what the model predicts, where the family has one."""
    if fit.kept_training is None:
        return []
    if isinstance(fit.family, Survival):
        caption = say("Predicted survival of typical rows", "典型观测的预测生存曲线")
        return [Picture(partial(fit.plot, "survival"), caption)]
    if isinstance(fit.family, Binomial | Classes):
        caption = say(
            "ROC: the nearer the top left, the better", "ROC 曲线（越靠近左上角，区分度越好）"
        )
        return [Picture(partial(fit.plot, "roc"), caption)]
    return []


def _checks(fit: "Fit", checks: Diagnostics | None) -> list[Block]:
    if checks is None:
        untested = say(
            "The usual checks do not hold under a penalty, which biases the residuals.",
            "惩罚会使残差有偏，常规的诊断检验不再适用。",
        )
        return [
            Paragraph(untested),
            *[residual_picture(fit)] * (not isinstance(fit.family, Classes)),
        ]
    # With one column to each term, the table of coefficients has every VIF already.
    return [*findings(checks, vif_table=_has_wide_terms(fit)), residual_picture(fit)]
