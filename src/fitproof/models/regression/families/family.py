"""What a family supplies. The estimation, inference and prediction around it are shared."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.display.language import local, say
from fitproof.errors import InputError
from fitproof.models.regression.sample import Sample
from fitproof.models.regression.wording import (
    spaced,
)
from fitproof.solve.solution import Solution
from fitproof.tables import ModelData
from fitproof.tables.labels import label_of, match_levels
from fitproof.tables.table import listed, shown
from fitproof.terms.loss import Loss
from fitproof.terms.term import Objective

if TYPE_CHECKING:
    from fitproof.models.regression.estimate import Estimate


class Solve(Protocol):
    """Minimises a loss, with any prior of the family's own and any penalty of the user's."""

    def __call__(self, loss: Loss, prior: Objective | None = None, /) -> Solution: ...


Statistics = dict[str, float]


class Remedies(NamedTuple):
    """What diagnostics advise against outliers, a changing spread, and runs of like errors."""

    outliers: str = say(
        'family="mm" gives a fit that outliers cannot pull.',
        '也可改用不受异常值左右的 MM 稳健回归（family="mm"）。',
    )
    spread: str = say('use cov="HC3" for robust errors.', '宜改用稳健标准误（cov="HC3"）。')
    runs: str = say(
        "add the missing trend, or use cluster= for errors that allow for groups.",
        "可加入遗漏的趋势项，或改用聚类稳健标准误（cluster=）。",
    )


@dataclass(frozen=True)
class Family(ABC):
    """A kind of regression. Its fields are its options, and what it learns beside the coefficients.

    A model's *parameters* are its coefficients, followed by any `ancillary` ones.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    # What exp(coefficient) is called, where it means something.
    ratio_name: ClassVar[str | None] = None
    # Whether tests use Student's t with the residual degrees of freedom.
    uses_t: ClassVar[bool] = False
    has_likelihood: ClassVar[bool] = True
    takes_penalty: ClassVar[bool] = True
    drops_redundant: ClassVar[bool] = True
    # Whether even the classical errors are built row by row, and so may rest on a few.
    has_sandwich: ClassVar[bool] = False
    # Whether thresholds or a baseline do the intercept's work, so that none is reported.
    absorbs_intercept: ClassVar[bool] = False
    covariances: ClassVar[tuple[str, ...]] = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster")

    remedies: ClassVar[Remedies] = Remedies()

    def heading(self, response: str) -> str:
        return say(f"{local(self.title)} of {response}", spaced(response, "的", local(self.title)))

    def roles(self) -> dict[str, str]:
        """The further columns that the family needs, by role."""
        return {}

    def read(self, data: ModelData) -> tuple[Self, Sample]:
        """Code the response. Gives the family with any levels that it has learnt."""
        return self, sample_of(data, numeric_response(data.response, self.name))

    @abstractmethod
    def loss(self, sample: Sample) -> Loss:
        """The engine's term for these rows."""

    def penalised_loss(self, sample: Sample) -> Loss | None:
        """The term to put under a penalty, where it is another."""
        return None

    def fit(self, sample: Sample, solve: Solve) -> tuple[Self, Solution]:
        """Solve for the coefficients. Gives the family with anything else that it has estimated."""
        return self, solve(self.loss(sample))

    def parameters(self, sample: Sample, solution: Solution) -> Floats:
        return np.append([solution.intercept] * sample.intercept, solution.x)

    def coefficient_names(self, columns: tuple[str, ...]) -> tuple[str, ...]:
        """The coefficients' names, given the design's columns with any intercept."""
        return columns

    def ancillary(self) -> tuple[str, ...]:
        """The names of the parameters that follow the coefficients."""
        return ()

    def mean(self, eta: Floats, ancillary: Floats) -> Floats:
        """The prediction for each linear predictor. For several classes, a column for each."""
        return eta

    def fitted(self, estimate: "Estimate") -> Floats:
        return self.mean(estimate.eta, estimate.parameters[len(estimate.names) :])

    def left_side(self, response: str) -> list[str]:
        """What the linear predictor equals, for each equation of the model."""
        return [response]

    def quantities(self, response: str) -> list[str]:
        """For each equation, in words, what a coefficient adds to or its ratio multiplies."""
        return [say(f"the mean of {response}", spaced(response, "的均值"))]

    def describe(self) -> list[str]:
        """Sentences on how to read the fit."""
        return []

    @abstractmethod
    def statistics(self, estimate: "Estimate") -> Statistics:
        """The family's own measures of fit."""

    def log_likelihood(self, estimate: "Estimate") -> float:
        raise NotImplementedError

    def parameter_count(self, estimate: "Estimate") -> int:
        """The number of estimated parameters, for AIC and BIC."""
        return len(estimate.parameters)

    def counts_rows(self, y: Floats, weights: Floats | None) -> bool:
        """Whether each weight is a number of like rows. A fraction cannot be, nor a precision."""
        return weights is not None and self.has_likelihood and not self.uses_t and is_whole(weights)

    def copies(self, sample: Sample) -> Floats:
        """How many independent cases each row stands for."""
        return sample.w if self.counts_rows(sample.y, sample.weights) else np.ones(sample.n)

    def cases(self, sample: Sample) -> int:
        return int(sample.w.sum()) if self.counts_rows(sample.y, sample.weights) else sample.n

    def degrees_of_freedom(self, sample: Sample, parameters: int) -> float:
        return self.cases(sample) - parameters

    def residuals(self, estimate: "Estimate") -> Floats:
        return estimate.sample.y - estimate.fitted

    def information_size(self, sample: Sample) -> float:
        """The n of BIC."""
        return self.cases(sample)

    def bread(self, estimate: "Estimate") -> Floats:
        """A root of the inverse Hessian of the loss, over the parameters."""
        return estimate.inverse_hessian_root()

    def covariance_root(self, estimate: "Estimate") -> Floats | None:
        """A root of the parameters' classical covariance; None where the family has none."""
        return estimate.bread

    def scores(self, estimate: "Estimate") -> Floats:
        """Each row's gradient of the loss with respect to the parameters."""
        return estimate.sample.design() * estimate.point.prediction.slope[:, None]

    def working_weights(self, estimate: "Estimate") -> Floats:
        """Each row's weight in the information matrix."""
        return estimate.form.loss.function.curvature(estimate.point.eta).diagonal(estimate.sample.n)

    def leverage(self, estimate: "Estimate") -> Floats | None:
        """The diagonal of the hat matrix, where the family has one."""
        reach = ((estimate.sample.design() @ estimate.bread) ** 2).sum(axis=1)
        return np.asarray(self.working_weights(estimate) * reach)


def is_whole(values: Floats) -> bool:
    return bool((values == np.rint(values)).all())


def sample_of(data: ModelData, y: Floats) -> Sample:
    weights = data.extras["weights"].to_numpy(float) if "weights" in data.extras else None
    return Sample(data.X, data.names, data.intercept, y, weights, data.offset)


def numeric_response(response: pd.Series, family: str) -> Floats:
    if response.dtype.kind not in "fb":
        raise InputError(
            f"The response {shown(response.name)} holds the words "
            f"{listed(levels_of(response), 4)}, but "
            f'the {family} family needs numbers. For classes, use family="binomial", "multinomial" '
            'or "ordinal".'
        )
    return response.to_numpy(float)


def levels_of(response: pd.Series) -> list[str]:
    """A response's distinct values as text: a categorical's in its own order, others sorted."""
    if isinstance(response.dtype, pd.CategoricalDtype):
        return [label_of(value) for value in response.cat.remove_unused_categories().cat.categories]
    return [label_of(value) for value in sorted(response.unique())]


def codes_of(response: pd.Series, levels: tuple[str, ...]) -> Floats:
    """Each row's position among the levels; -1 for a value that is not one of them."""
    codes, values = pd.factorize(response)
    return np.array(match_levels([label_of(value) for value in values], levels, True), float)[codes]


def refuse_rows(values: pd.Series, bad: np.ndarray, wanted: str) -> None:
    """Name the first row, if any, whose value is not what is wanted."""
    if bad.any():
        first = int(np.argmax(bad))
        raise InputError(
            f"{shown(values.name)} must be {wanted}, but row {shown(values.index[first])} holds "
            f"{shown(values.iloc[first])}."
        )
