"""Regression for a response of several classes, unordered or ordered."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.regression.estimate import Estimate
from fitproof.models.regression.families.family import (
    Family,
    Statistics,
    codes_of,
    levels_of,
    refuse_rows,
    sample_of,
)
from fitproof.models.regression.sample import Sample
from fitproof.models.regression.wording import (
    spaced,
)
from fitproof.solve.solution import Solution
from fitproof.tables import ModelData
from fitproof.tables.labels import label_of
from fitproof.tables.table import listed, shown
from fitproof.terms import class_losses
from fitproof.terms.loss import Loss

_MOST_CLASSES = 100


@dataclass(frozen=True)
class Classes(Family):
    """A family that predicts a chance for each of its `levels`.

    A weight counts its row that often.
    """

    ratio_name = "odds_ratio"
    covariances = ("classical", "HC0", "HC1", "cluster")

    levels: Sequence[str] = ()

    def _with_levels(self, data: ModelData, levels: Sequence[str]) -> tuple[Self, Sample]:
        name = shown(data.response.name)
        if len(levels) < 2:
            raise InputError(f"The response {name} has one class only: {listed(levels)}.")
        if len(levels) > _MOST_CLASSES:
            raise InputError(
                f"The response {name} has {len(levels)} different values, and the {self.name} "
                f"family takes at most {_MOST_CLASSES} classes. For a measurement, use "
                'family="gaussian".'
            )
        codes = codes_of(data.response, tuple(levels))
        refuse_rows(data.response, codes < 0, f"one of the levels {listed(levels)}")
        return replace(self, levels=tuple(levels)), sample_of(data, codes)

    def log_likelihood(self, estimate: Estimate) -> float:
        return -estimate.loss_value

    def statistics(self, estimate: Estimate) -> Statistics:
        return estimate.deviances() | {"weight_sum": float(estimate.sample.w.sum())}

    def residuals(self, estimate: Estimate) -> Floats:
        return np.asarray(
            (estimate.sample.y[:, None] == np.arange(len(self.levels))) - estimate.fitted
        )

    def leverage(self, estimate: Estimate) -> None:
        return None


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
                "A multinomial model takes no offset: it would shift every class alike."
            )
        return self._with_levels(data, levels_of(data.response))

    def loss(self, sample: Sample) -> Loss:
        return class_losses.Multinomial(sample.X, sample.y, weights=sample.weights, reference=True)

    def penalised_loss(self, sample: Sample) -> Loss:
        return class_losses.Multinomial(sample.X, sample.y, weights=sample.weights)

    def parameters(self, sample: Sample, solution: Solution) -> Floats:
        table = np.vstack([solution.intercept, solution.x]) if sample.intercept else solution.x
        if table.shape[1] == len(self.levels):
            table = table[:, 1:] - table[:, :1]
        return table.T.ravel()

    def coefficient_names(self, columns: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(f"{level}:{column}" for level in self.levels[1:] for column in columns)

    def mean(self, eta: Floats, ancillary: Floats) -> Floats:
        return np.asarray(softmax(np.column_stack([np.zeros(len(eta)), eta]), axis=1))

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

    def bread(self, estimate: Estimate) -> Floats:
        root = estimate.inverse_hessian_root()
        return root[np.arange(len(root)).reshape(-1, len(self.levels) - 1).T.ravel()]

    def scores(self, estimate: Estimate) -> Floats:
        slopes = -self.residuals(estimate)[:, 1:] * estimate.sample.w[:, None]
        return (slopes[:, :, None] * estimate.sample.design()[:, None]).reshape(len(slopes), -1)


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
        raise InputError(f"levels must be a list of different levels, not {shown(levels)}.")

    def read(self, data: ModelData) -> tuple[Self, Sample]:
        response, present = data.response, levels_of(data.response)
        given = self._given_levels()
        if not given and not _has_order(response):
            raise InputError(
                f"The levels of {shown(response.name)} have no known order: {listed(present)}. "
                "Give them from lowest to highest, as Ordinal(levels=[...]) or --levels."
            )
        # A level that no row has would need two thresholds in one place.
        return self._with_levels(
            data, [level for level in given or present if level in present] or given
        )

    def loss(self, sample: Sample) -> Loss:
        return class_losses.Ordinal(
            sample.X, sample.y, weights=sample.weights, offset=sample.offset
        )

    def parameters(self, sample: Sample, solution: Solution) -> Floats:
        return np.append(solution.x, solution.intercept)

    def ancillary(self) -> tuple[str, ...]:
        return tuple(f"{lower}|{upper}" for lower, upper in pairwise(self.levels))

    def mean(self, eta: Floats, ancillary: Floats) -> Floats:
        cuts = np.concatenate([[-np.inf], ancillary, [np.inf]])
        # σ(a) - σ(b) as a product, which keeps a small chance's digits.
        above, below = expit(cuts[1:] - eta[:, None]), expit(eta[:, None] - cuts[:-1])
        return np.asarray(above * below * -np.expm1(-np.diff(cuts)))

    def left_side(self, response: str) -> list[str]:
        return [
            say(f"logit P({response} > level) + threshold", f"logit P({response} > 等级) + 阈值")
        ]

    def quantities(self, response: str) -> list[str]:
        return [say(f"the odds of a higher {response}", spaced(response, "处于更高等级的优势"))]

    def bread(self, estimate: Estimate) -> Floats:
        return np.roll(estimate.inverse_hessian_root(), 1 - len(self.levels), axis=0)

    def scores(self, estimate: Estimate) -> Floats:
        sample, classes = estimate.sample, estimate.sample.y.astype(np.intp)
        cuts = np.concatenate([[-np.inf], estimate.solution.intercept, [np.inf]])
        above, below = expit(estimate.eta - cuts[classes + 1]), expit(cuts[classes] - estimate.eta)
        squeeze, unit = 1 / np.expm1(np.diff(cuts))[classes], np.eye(len(cuts))[:, 1:-1]
        of_cuts = (below + squeeze)[:, None] * unit[classes]
        of_cuts -= (above + squeeze)[:, None] * unit[classes + 1]
        return np.asarray(
            np.hstack([sample.X * (above - below)[:, None], of_cuts]) * sample.w[:, None]
        )


def _has_order(response: pd.Series) -> bool:
    if isinstance(response.dtype, pd.CategoricalDtype):
        return bool(response.dtype.ordered) or response.dtype.categories.dtype.kind in "biuf"
    return response.dtype.kind in "fb"
