"""Regression for a response of several classes, unordered or ordered."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, softmax, xlogy

from fitproof.arrays import Floats, Indices
from fitproof.display.language import say
from fitproof.display.phrases import spaced
from fitproof.errors import InputError
from fitproof.functions.links import LOGIT
from fitproof.functions.softmax import repays_rows
from fitproof.inference.covariance import Root
from fitproof.inference.delta import Ends
from fitproof.inference.ranking import area_under_curve
from fitproof.models.regression.families.binomial import ODDS_RATIO
from fitproof.models.regression.families.family import Estimate, Family, Statistics
from fitproof.models.regression.families.forecast import Forecast, PredictionState
from fitproof.models.regression.families.responses import codes_of, levels_of, refuse_rows
from fitproof.models.regression.families.sample import Sample, require_square
from fitproof.solve.solution import Solution
from fitproof.tables import ModelData
from fitproof.tables.columns.labels import label_of, match_levels
from fitproof.tables.columns.table import listed, shown
from fitproof.terms import class_losses
from fitproof.terms.loss import Loss
from fitproof.terms.term import Objective

# More distinct values than this are a measurement or an id, given by mistake.
_MOST_CLASSES = 100


@dataclass(frozen=True)
class Classes(Family):
    """A family that predicts a chance for each of its `levels`.

    A weight counts its row that often.
    """

    ratio, is_classifier, residual_name = ODDS_RATIO, True, None

    levels: Sequence[str] = ()

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.levels)

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.classes

    def predicted(self, response: str) -> str:
        return f"P({response})"

    def among(self, codes: Indices) -> Self:
        return replace(self, levels=tuple(self.levels[k] for k in codes))

    def require_whole(self, state: PredictionState, parameters: int) -> None:
        if not 2 <= len(self.levels) == len(set(self.levels)):
            raise InputError(say("the response has the wrong levels", "因变量的水平有误"))
        super().require_whole(state, parameters)

    def _with_levels(self, data: ModelData, levels: Sequence[str]) -> tuple[Self, Sample]:
        name = shown(data.response.name)
        if len(levels) > _MOST_CLASSES:
            raise InputError(
                say(
                    f"The response {name} has {len(levels)} different values, and the {self.name} "
                    f"family takes at most {_MOST_CLASSES} classes. For a measurement, use "
                    'family="gaussian".',
                    f"因变量 {name} 有 {len(levels)} 个不同的值，而 {self.name} 模型最多支持 "
                    f'{_MOST_CLASSES} 个类别。连续的测量值请用 family="gaussian"。',
                )
            )
        codes = codes_of(data.response, tuple(levels))
        refuse_rows(
            data.response,
            codes < 0,
            say(f"one of the levels {listed(levels)}", f"下列水平之一：{listed(levels)}"),
        )
        if len(levels) < 2:
            raise InputError(
                say(
                    f"The response {name} has one class only: {listed(levels)}.",
                    f"因变量 {name} 只有一个类别：{listed(levels)}。",
                )
            )
        return replace(self, levels=tuple(levels)), Sample.of(data, codes)

    def statistics(self, estimate: Estimate) -> Statistics:
        """The AUC is the mean of each class's against the rest."""
        y, w = estimate.sample.y, estimate.sample.w
        areas = [area_under_curve(chance, y == k, w) for k, chance in enumerate(estimate.fitted.T)]
        return estimate.deviances() | {"weight_sum": float(w.sum()), "auc": float(np.mean(areas))}

    def null_loss(self, sample: Sample) -> float:
        if sample.offset is not None or not sample.intercept:
            return super().null_loss(sample)
        totals = np.bincount(sample.y.astype(np.intp), sample.weights)
        return -float(xlogy(totals, totals / totals.sum()).sum())

    def null_prediction(self, sample: Sample) -> tuple[float, Floats]:
        return np.nan, np.bincount(sample.y.astype(np.intp), sample.w) / sample.w.sum()

    def residuals(self, estimate: Estimate) -> Floats:
        return np.asarray(
            (estimate.sample.y[:, None] == np.arange(len(self.levels))) - estimate.fitted
        )


@dataclass(frozen=True)
class Multinomial(Classes):
    """log(P(class)/P(reference)) = Xβ for each class. The reference is the first level.

    Coefficients are named `level:column`. A penalty acts on a vector for every class, the reference
    included, so that the fit does not depend on which is first; the differences are reported.
    """

    name = "multinomial"
    title = say("Multinomial logistic regression", "无序多分类 Logistic 回归")

    levels: Sequence[str] = field(default=(), kw_only=True)

    def read(self, data: ModelData) -> tuple[Self, Sample]:
        if data.offset is not None:
            raise InputError(
                say(
                    "A multinomial model takes no offset: it would shift every class alike.",
                    "multinomial 模型不接受偏移量：它对各类别的影响完全相同。",
                )
            )
        return self._with_levels(data, levels_of(data.response))

    def loss(self, sample: Sample) -> Loss:
        return class_losses.Multinomial(
            sample.matrix, sample.y, weights=sample.weights, reference=True
        )

    def penalised_loss(self, sample: Sample) -> Loss:
        return class_losses.Multinomial(sample.matrix, sample.y, weights=sample.weights)

    def _fit(self, sample: Sample, penalty: Objective | None) -> Estimate:
        if penalty is None and not repays_rows(sample.design, self.equations):
            require_square((len(sample.names) + sample.intercept) * self.equations, self.name)
        return self.solve(sample, penalty)

    def parameters(self, sample: Sample, solution: Solution) -> Floats:
        table = np.vstack([solution.intercept, solution.x]) if sample.intercept else solution.x
        if table.shape[1] == len(self.levels):
            table = table[:, 1:] - table[:, :1]
        return table.T.ravel()

    def coefficient_names(self, columns: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(f"{level}:{column}" for level in self.levels[1:] for column in columns)

    @property
    def equations(self) -> int:
        return len(self.levels) - 1

    def mean(self, eta: Floats, ancillary: Floats) -> Floats:
        return np.asarray(softmax(np.column_stack([np.zeros(len(eta)), eta]), axis=1))

    def mean_slopes(self, eta: Floats, ancillary: Floats, output: int) -> Floats:
        chances = self.mean(eta, ancillary)
        return np.asarray(chances[:, [output]] * (np.eye(len(self.levels))[output] - chances))[
            :, 1:
        ]

    def left_side(self, response: str) -> list[str]:
        return [f"log(P({level}) / P({self.levels[0]}))" for level in self.levels[1:]]

    def quantities(self, response: str) -> list[str]:
        first, *others = self.levels
        return [
            say(
                f"the odds of {response} = {level} against {first}",
                f"“{response} = {level}”相对于“{first}”的优势",
            )
            for level in others
        ]

    def describe(self) -> list[str]:
        return [
            say(
                f"The reference class is {shown(self.levels[0])}.",
                f"因变量以“{self.levels[0]}”为参照类别。",
            )
        ]

    def bread(self, estimate: Estimate) -> Root:
        root = estimate.inverse_hessian_root()
        return root.rows(np.arange(len(root.shared)).reshape(-1, self.equations).T.ravel())

    def scores(self, estimate: Estimate, columns: Floats) -> Floats:
        slopes = -self.residuals(estimate)[:, 1:] * estimate.sample.w[:, None]
        parts = zip(slopes.T, np.split(columns, self.equations), strict=True)
        return np.asarray(sum(estimate.sample.times(root) * each[:, None] for each, root in parts))

    def mean_interval(self, rows: Forecast) -> Ends:
        """logit P(class) = its η - log Σ exp(the others' η)."""
        eta = np.column_stack([np.zeros(len(rows.eta)), rows.eta])
        moves = np.stack([rows.moves(j) for j in range(len(self.levels) - 1)], axis=1)
        logits, slopes = np.empty(eta.shape), np.empty((*eta.shape, eta.shape[1]))
        for k in range(len(self.levels)):
            others = np.where(np.arange(eta.shape[1]) == k, -np.inf, eta)
            total = np.logaddexp.reduce(others, axis=1)
            logits[:, k], slopes[:, k] = eta[:, k] - total, -np.exp(others - total[:, None])
            slopes[:, k, k] = 1
        return _chances(rows.around(logits, slopes[:, :, 1:] @ moves))


@dataclass(frozen=True)
class Ordinal(Classes):
    """The proportional-odds model: logit P(y ≤ level) = threshold - Xβ, with no intercept.

    Parameters
    ----------
    levels : sequence, optional
        From lowest to highest. Words need it, unless they come as an ordered categorical.
    """

    name = "ordinal"
    title = say("Ordinal logistic regression", "有序 Logistic 回归")
    absorbs_intercept = True

    def _given_levels(self) -> list[str]:
        levels: Any = () if self.levels is None else self.levels
        if np.ndim(levels) == 1 and len({label_of(level) for level in levels}) == len(levels):
            return [label_of(level) for level in levels]
        raise InputError(
            say(
                f"levels must be a list of different levels, not {shown(levels)}.",
                f"levels 必须是互不相同的水平组成的列表，不能是 {shown(levels)}。",
            )
        )

    def read(self, data: ModelData) -> tuple[Self, Sample]:
        response, present = data.response, levels_of(data.response)
        given = self._given_levels()
        if not given and not _has_order(response):
            raise InputError(
                say(
                    f"The levels of {shown(response.name)} have no known order: "
                    f"{listed(present)}. Give them from lowest to highest, as "
                    "Ordinal(levels=[...]) or --levels.",
                    f"{shown(response.name)} 的各水平顺序未知：{listed(present)}。请用 "
                    "Ordinal(levels=[...]) 或 --levels 从低到高列出。",
                )
            )
        # A level that no row has would need two thresholds in one place.
        if given and -1 not in (used := set(match_levels(present, given, True))):
            given = [given[k] for k in sorted(used)]
        return self._with_levels(data, given or present)

    def describe(self) -> list[str]:
        order = " < ".join(self.levels)
        return [say(f"The levels are in the order {order}.", f"因变量的等级顺序为：{order}。")]

    def loss(self, sample: Sample) -> Loss:
        return class_losses.Ordinal(
            sample.matrix, sample.y, weights=sample.weights, offset=sample.offset
        )

    def parameters(self, sample: Sample, solution: Solution) -> Floats:
        return np.append(solution.x, solution.intercept)

    def ancillary(self) -> tuple[str, ...]:
        return tuple(f"{lower}|{upper}" for lower, upper in pairwise(self.levels))

    def thresholds(self) -> tuple[str, ...]:
        return self.ancillary()

    def mean(self, eta: Floats, ancillary: Floats) -> Floats:
        cuts = np.concatenate([[-np.inf], ancillary, [np.inf]])
        # σ(a) - σ(b) as a product, which keeps a small chance's digits.
        above, below = expit(cuts[1:] - eta[:, None]), expit(eta[:, None] - cuts[:-1])
        return np.asarray(above * below * -np.expm1(-np.diff(cuts)))

    def mean_slopes(self, eta: Floats, ancillary: Floats, output: int) -> Floats:
        cuts = np.concatenate([[-np.inf], ancillary, [np.inf]])
        by_cut = np.zeros((len(eta), len(cuts)))
        for place, sign in ((output, -1), (output + 1, 1)):
            by_cut[:, place] = sign * LOGIT.slope(cuts[place] - eta)
        return np.column_stack([-by_cut.sum(axis=1), by_cut[:, 1:-1]])

    def left_side(self, response: str) -> list[str]:
        return [
            say(f"logit P({response} > level) + threshold", f"logit P({response} > 等级) + 阈值")
        ]

    def quantities(self, response: str) -> list[str]:
        return [say(f"the odds of a higher {response}", spaced(response, "处于更高等级的优势"))]

    def bread(self, estimate: Estimate) -> Root:
        places = np.roll(np.arange(len(estimate.parameters)), 1 - len(self.levels))
        return estimate.inverse_hessian_root().rows(places)

    def scores(self, estimate: Estimate, columns: Floats) -> Floats:
        sample, classes = estimate.sample, estimate.sample.y.astype(np.intp)
        cuts = np.concatenate([[-np.inf], estimate.solution.intercept, [np.inf]])
        above, below = expit(estimate.eta - cuts[classes + 1]), expit(cuts[classes] - estimate.eta)
        squeeze, unit = 1 / np.expm1(np.diff(cuts))[classes], np.eye(len(cuts))[:, 1:-1]
        of_cuts = (below + squeeze)[:, None] * unit[classes]
        of_cuts -= (above + squeeze)[:, None] * unit[classes + 1]
        of_slopes, of_thresholds = np.split(columns, [len(sample.names)])
        scores = sample.matrix.apply(of_slopes.T).T * (above - below)[:, None]
        return np.asarray((scores + of_cuts @ of_thresholds) * sample.w[:, None])

    def parted_slopes(self, estimate: Estimate, columns: Floats) -> tuple[Floats, Floats]:
        """For each threshold in turn, of its own coefficients of `columns`, by Fisher's scoring."""
        sample, width, count = estimate.sample, columns.shape[1], len(self.levels) - 1
        rates = LOGIT.slope(estimate.solution.intercept - estimate.eta[:, None])
        chances = np.maximum(estimate.fitted, np.finfo(float).tiny)
        # A level's chance rises with the threshold above it, and falls with the one below.
        score, information = np.zeros(count * width), np.zeros((count * width, count * width))
        for level, chance in enumerate(chances.T):
            cuts = range(max(level - 1, 0), min(level + 1, count))
            moves = np.hstack([columns * rates[:, [k]] * (1 if k == level else -1) for k in cuts])
            of_log, own = moves / chance[:, None], slice(cuts.start * width, cuts.stop * width)
            score[own] += (sample.w * (sample.y == level)) @ of_log
            information[own, own] += (moves.T * sample.w) @ of_log
        return score, information

    def mean_interval(self, rows: Forecast) -> Ends:
        """P(class) = σ(a)·σ(-b)·(1 - exp(b - a)), with a and b its two thresholds less η."""
        cuts = np.concatenate([[-np.inf], rows.ancillary, [np.inf]])
        a, b = cuts[1:] - rows.eta[:, None], cuts[:-1] - rows.eta[:, None]
        above, below = log_expit(-a), log_expit(b)
        rest, gaps = np.logaddexp(above, below), np.diff(cuts)
        logits = log_expit(a) + log_expit(-b) + np.log(-np.expm1(-gaps)) - rest
        squeeze = np.exp(-np.log(np.expm1(gaps)) - rest)
        of_a, of_b = np.exp(above - rest) + squeeze, -np.exp(below - rest) - squeeze
        of_cuts = np.pad(rows.ancillary_moves(), ((1, 1), (0, 0)))
        moves = of_cuts - rows.moves()[:, None]
        return _chances(
            rows.around(logits, of_a[..., None] * moves[:, 1:] + of_b[..., None] * moves[:, :-1])
        )


def _has_order(response: pd.Series) -> bool:
    if isinstance(response.dtype, pd.CategoricalDtype):
        values = response.dtype.categories  # Numbers may be shuffled to choose a reference.
        is_sorted = values.is_monotonic_increasing or values.is_monotonic_decreasing
        return bool(response.dtype.ordered) or (values.dtype.kind in "biuf" and is_sorted)
    return response.dtype.kind in "fb"


def _chances(logits: Ends) -> Ends:
    return expit(logits[0]), expit(logits[1])
