"""A fit's held-out measures, in words, tables and a figure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fitproof.display import text
from fitproof.display.document import Block, Grid, Heading, Paragraph, Section
from fitproof.display.language import local, say, sentences
from fitproof.errors import InputError
from fitproof.models.regression.diagnostics import classification
from fitproof.models.regression.diagnostics.held_out import measures, pooled, trials_of
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.fitting.penalised import folds_in_kept_rows
from fitproof.models.regression.prediction.predict import with_classes
from fitproof.models.regression.presentation.validation_plots import plot_held_out
from fitproof.models.regression.presentation.validation_words import (
    MEASURES,
    about_groups,
    cautions,
    method,
    reading,
)
from fitproof.models.regression.presentation.wording import heading_of
from fitproof.models.regression.refitting.effort import effort_of
from fitproof.models.regression.refitting.parts import Parts
from fitproof.models.regression.refitting.refit import Predicted
from fitproof.models.results.result import Result, verdict_sentence
from fitproof.solve.folds import check_seed
from fitproof.solve.solution import Solution, Start

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HELD_OUT = say("Prediction of held-out rows", "样本外预测效果")
# A report spends about ten seconds on its folds, or else the time of one more fit.
_REPORT_EFFORT = 8e6
# The columns of a confusion table that fit on a page.
_MOST_CLASSES_SHOWN = 12


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Result):
    """How well a regression predicts rows that it was not fitted on.

    Each row of `table` is an attribute too, with its held-out value: `accuracy`, `auc` and
    `log_loss` for classes; `rmse`, `mae` and `r_squared` for numbers, with `mean_deviance` or
    `check_loss` where the family has one; and `concordance` for times.

    Attributes
    ----------
    folds : int
        How many were scored.
    predictions : DataFrame
        By row label: the `fold` that held the row out, and the columns of `predict` for it.
    notes : tuple of str
        What was done about folds that could not be fitted or predicted as they stood.
    """

    _caption = say("The held-out predictions against the outcomes", "样本外预测与实际结果的对比")

    fit: FittedRegression
    folds: int
    predictions: pd.DataFrame
    notes: tuple[str, ...]
    _measures: dict[str, dict[str, float]]
    _held: Predicted
    _method: Sequence[str]

    def __getattr__(self, name: str) -> float:
        if name in (held := self.__dict__.get("_measures", {}).get("held_out", ())):
            return float(held[name])
        raise AttributeError(f"This validation has no {name!r}. Its measures: {', '.join(held)}.")

    @property
    def solution(self) -> Solution:
        return self.fit.solution

    def table(self) -> pd.DataFrame:
        """Each measure: `held_out`, for a `baseline` with no skill, and on the `fitted` rows."""
        return pd.DataFrame(self._measures, dtype=float).rename_axis("measure")

    def confusion(self, threshold: float | None = None) -> pd.DataFrame:
        """As the fit's, for the held-out predictions."""
        return classification.confusion(self._held, threshold)

    def roc(self, level: object = None) -> pd.DataFrame:
        """As the fit's, for the held-out predictions of all folds together."""
        return classification.roc(self._held, level)

    def plot(self) -> "Figure":
        """The held-out predictions against what was observed."""
        return plot_held_out(self._held, self.fit.response)

    def blocks(self) -> list[Block]:
        heading = heading_of(self.fit)
        title = say(f"Validation. {heading}", f"交叉验证：{heading}")
        return [Heading(title), *self._body(), Paragraph(verdict_sentence(self.solution))]

    def _section(self) -> Section:
        return Section(local(HELD_OUT), [*self._body(), *self._pictures()])

    def _body(self) -> list[Block]:
        """The summary, less its heading and verdict."""
        titles = (
            say("held out", "留出数据"),
            say("no skill", "基准"),
            say("fitted rows", "建模数据"),
        )
        rows = [
            (local(MEASURES[str(name)]), *map(text.number, values))
            for name, *values in self.table().itertuples()
        ]
        grid = Grid(["", *titles], rows, say("Measures of prediction", "预测效果指标"))
        words = [reading(self.fit.family, self._measures), *self.notes]
        return [
            Paragraph(sentences(*self._method)),
            grid,
            *self._confusion(),
            *(Paragraph(local(each)) for each in words),
        ]

    def _confusion(self) -> list[Grid]:
        if not 0 < len(self.fit.family.classes) <= _MOST_CLASSES_SHOWN:
            return []
        table = self.confusion()
        rows = [
            (name, *(text.number(int(x) if x == int(x) else x) for x in counts))
            for name, *counts in table.itertuples()
        ]
        header = [say("observed \\ predicted", "实际 \\ 预测"), *table.columns]
        return [
            Grid(header, rows, say("Confusion table of the held-out rows", "留出数据的混淆矩阵"))
        ]


def validate(
    fit: FittedRegression,
    cv: Any,
    seed: int | None,
    most: int | None = None,
    new_groups: Any = None,
) -> Validation:
    """Score all the folds, or at `most` so many."""
    check_seed(seed)
    training = fit.training
    if (recipe := training.recipe) is None:
        raise InputError(
            say(
                "Only a fit by fp.regress can be validated.",
                "只有 fp.regress 的拟合结果才能做交叉验证。",
            )
        )
    cv = folds_in_kept_rows(cv, training.rows, len(training.as_read))
    whole = None
    if new_groups is False:
        recipe = replace(recipe, sample=replace(recipe.sample, clusters=None, crossed=None))
    elif new_groups is not None:
        from fitproof.models.regression.refitting.grouped_refit import groups_to_hold

        part = groups_to_hold(recipe, new_groups)
        recipe, whole = (
            replace(recipe, sample=replace(recipe.sample, clusters=part.codes)),
            part.title,
        )
    parts, estimate = Parts.of(recipe.family, recipe.sample, cv, seed), training.estimate
    # A convex fit ends at the same answer from any start, so this one tells a fold nothing.
    is_same = fit.selection is None and not fit.aliased and not fit.family.is_least_squares
    start = Start(estimate.solution.x, estimate.solution.intercept) if is_same else None
    trials, failures = trials_of(recipe, parts, min(most or len(parts), len(parts)), start)
    of_groups = about_groups(recipe, parts, trials)
    trials = [trial for trial in trials if len(trial.part.rows)]
    held, rows = pooled(recipe, trials)
    with np.errstate(all="ignore"):
        found = measures(held, trials, estimate)
    frame = _frame(held, training.index[rows])
    frame.insert(0, "fold", np.concatenate([[t.number] * len(t.part.rows) for t in trials]))
    kind = "random" if isinstance(cv, Integral) else cv if isinstance(cv, str) else "given"
    how = method(recipe, parts, kind, most, whole)
    notes = of_groups + cautions(recipe, parts, kind, trials, failures, found["held_out"])
    order = np.argsort(rows, kind="stable")
    return Validation(fit, len(trials), frame.iloc[order], tuple(notes), found, held, how)


def _frame(held: Predicted, index: pd.Index) -> pd.DataFrame:
    family = held.family
    frame = pd.DataFrame(held.fitted, index, list(family.outputs) or ["fit"], copy=True)
    if not family.is_classifier:
        return frame
    return with_classes(family, frame if family.outputs else frame["fit"])


def for_report(fit: FittedRegression) -> tuple[list[Block], str]:
    """A classifier's held-out measures, and a sentence that sums them up.

    A slow fit gets five folds, or one of the five.
    """
    training = fit.kept_training
    if not fit.family.is_classifier or training is None or (recipe := training.recipe) is None:
        return [], ""
    affordable = _REPORT_EFFORT / effort_of(recipe)
    cv, most = (10, None) if affordable >= 10 else (5, None if affordable >= 5 else 1)
    is_in_time = isinstance(recipe.asked.cv, str) or recipe.asked.cov == "HAC"
    if is_in_time and affordable < 10:  # There are always ten of those.
        most = 1
    try:
        found = validate(fit, "time" if is_in_time else cv, recipe.asked.seed or 0, most)
    except InputError as error:
        return [Paragraph(local(error.args[0]))], ""
    right, baseline = (f"{x:.1%}" for x in found.table().loc["accuracy", ["held_out", "baseline"]])
    return list(found._section().blocks), say(
        f"Of held-out cases, {right} are put in the right class, against {baseline} with no "
        "predictors.",
        f"交叉验证的分类准确率为 {right}，不含自变量的模型为 {baseline}。",
    )
