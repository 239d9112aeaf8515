"""An estimate whose linear predictor holds the groups' effects too."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.certificate.certificate import Certificate
from fitproof.certificate.verdict import Status
from fitproof.functions.smooth import RowSum
from fitproof.lazy import changed, deferred, lazy
from fitproof.models.regression.families.family import Statistics, form_of
from fitproof.models.regression.families.glm import GLM
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.fitting.aliasing import Aliasing
from fitproof.models.regression.fitting.errors import Errors, OwnErrors
from fitproof.models.regression.fitting.structure import Structure
from fitproof.models.regression.groups.record import Groups
from fitproof.solve.normal_form import NormalForm
from fitproof.solve.solution import Solution

TOLERANCE = 1e-8


class Inference(Protocol):
    def errors(self, structure: Structure, cov: str | None) -> Errors: ...

    def statistics(self) -> Statistics:
        """Beside those that all grouped fits have."""

    def leverages(self) -> Floats:
        """Each row's, with the groups' share."""


@dataclass(frozen=True, eq=False)
class GroupedEstimate(OwnErrors):
    """Its sample's offset holds the groups' part of each row, so rows are read as in any fit.

    Attributes
    ----------
    spent
        The degrees of freedom that the coefficients and the groups' effects take together.
    marginal
        The log-likelihood with random effects integrated out, and its number of parameters.
    inference
        What works out its errors. That holds a copy without this, since a cycle would keep the
        rows.
    """

    form: NormalForm = deferred()
    given_offset: Floats | None = field(kw_only=True)
    spent: float = field(kw_only=True)
    inference: Inference | None = field(default=None, kw_only=True)
    marginal: tuple[float, int] | None = field(default=None, kw_only=True)

    @classmethod
    def of(cls, family: GLM, sample: Sample, solution: Solution, eta: Floats, **rest: Any) -> Self:
        """`eta` is the whole linear predictor."""
        fixed = replace(sample, offset=None).predictor(solution)
        whole = replace(sample, offset=eta - fixed)
        form: Any = partial(form_of, family, whole)
        found = cls(family, whole, solution, form, given_offset=sample.offset, **rest)
        function, shift = row_function(family, whole)
        vars(found).update(eta=eta, loss_value=function.evaluate(eta + shift)[0])
        return found

    def served_by(self, inference: Inference) -> Self:
        return changed(self, inference=inference)

    @property
    def _inference(self) -> Inference:
        assert self.inference is not None
        return self.inference

    @property
    def of_groups(self) -> Floats:
        """The groups' part in each row's linear predictor."""
        assert self.sample.offset is not None
        return self.sample.offset - (0 if self.given_offset is None else self.given_offset)

    @lazy
    def information(self) -> Floats:
        """Each row's expected curvature."""
        assert isinstance(self.family, GLM)
        return self.sample.w * self.family.information(self.eta)

    @property
    def df_residual(self) -> float:
        return self.size.cases - self.spent

    @property
    def log_likelihood(self) -> float:
        return self.family.log_likelihood(self) if self.marginal is None else self.marginal[0]

    def criterion(self, cost: float) -> float:
        count = (
            self.spent + self.family.has_dispersion if self.marginal is None else self.marginal[1]
        )
        return -2 * self.log_likelihood + cost * count

    def leverage(self) -> Floats:
        return self._inference.leverages()

    def errors(self, structure: Structure, cov: str | None) -> Errors:
        return self._inference.errors(structure, cov)

    def statistics(self) -> Statistics:
        found: Statistics = {"n": self.size.rows, "df_residual": self.df_residual}
        found |= {"weight_sum": self.size.weight} if self.size.counts_rows else {}
        found |= {"deviance": 2 * self.loss_value} | self._inference.statistics()
        if self.family.has_likelihood:
            found["log_likelihood"] = self.log_likelihood
            found |= {"aic": self.criterion(2), "bic": self.criterion(self.size.bic_cost)}
        return found


class Outcome(NamedTuple):
    """`groups` is made when it is first read. `rows` are those that are kept, or None for all.

    `edf` is each smooth's.
    """

    estimate: GroupedEstimate
    aliasing: Aliasing
    groups: "partial[Groups]"
    rows: Indices | None
    notes: Sequence[str]
    edf: Sequence[float] = ()


def row_function(family: GLM, sample: Sample) -> tuple[RowSum, Floats | float]:
    """The loss, and what to add to a linear predictor for it. Least squares takes the residual."""
    return family.function(sample.y, sample.weights), -sample.y if family.is_least_squares else 0.0


def explained(family: GLM, sample: Sample, loss: float, df: float) -> Statistics:
    """How much of the variation about one common level a fit accounts for."""
    null = 2 * family.null_loss(replace(sample.columns([]), intercept=True))
    share = 1 - 2 * loss / null if null else np.nan
    if not family.is_least_squares:
        return {"null_deviance": null, "pseudo_r_squared": share}
    found = {"r_squared": share, "rss": 2 * loss, "null_deviance": null}
    if df > 0:
        found["adj_r_squared"] = 1 - (1 - share) * (sample.n - 1) / df
        found["residual_sd"] = (2 * loss / df) ** 0.5
    return found


def solution_at(
    sample: Sample, parameters: Floats, status: Status, proof: Certificate, solver: str
) -> Solution:
    intercept = float(parameters[0]) if sample.intercept else 0.0
    return Solution(parameters[int(sample.intercept) :], intercept, status, proof, solver)
