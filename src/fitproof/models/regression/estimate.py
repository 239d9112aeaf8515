"""A family fitted to a sample: the numbers, before they get names and standard errors."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.errors import InputError
from fitproof.lazy import lazy
from fitproof.models.regression.sample import Sample
from fitproof.operators.hessian import Hessian
from fitproof.solve.normal_form import NormalForm
from fitproof.solve.problem import Problem
from fitproof.solve.solution import Solution
from fitproof.terms.layout import Layout
from fitproof.terms.loss import Loss
from fitproof.terms.smooth import Point
from fitproof.terms.term import Objective
from fitproof.threads import own_threads

if TYPE_CHECKING:
    from fitproof.models.regression.families.family import Family, Statistics


@dataclass(frozen=True, eq=False)
class Estimate:
    """Everything is computed on first use, so that trying many models is cheap.

    Attributes
    ----------
    form
        The convex problem that the solution minimises; for a non-convex fit, the plain loss.
    """

    family: "Family"
    sample: Sample
    solution: Solution
    form: NormalForm
    penalised: bool = False

    @classmethod
    def of(cls, family: "Family", sample: Sample, penalty: Objective | None = None) -> "Estimate":
        """Fit a family.

        A penalty is added to the mean loss; without one, no column may be redundant.
        """
        latest: list[tuple[Loss, NormalForm, Solution]] = []

        def solve(loss: Loss, prior: Objective | None = None, /) -> Solution:
            if penalty is not None:
                loss = family.penalised_loss(sample) or loss
            loss.names = sample.names
            objective = loss if penalty is None else loss / loss.total_weight + penalty
            problem = Problem(
                objective if prior is None else objective + prior, (), sample.intercept
            )
            latest[:] = [
                (loss, problem.form, problem.solve(start=latest[0][2] if latest else None))
            ]
            return latest[0][2]

        with own_threads():
            fitted, solution = family.fit(sample, solve)
        if solution.certificate.stationarity is not None:
            return cls.at(fitted, sample, solution)
        return cls(fitted, sample, solution, latest[0][1], penalty is not None)

    @classmethod
    def at(cls, family: "Family", sample: Sample, solution: Solution) -> "Estimate":
        """The family's plain loss at coefficients that were found some other way."""
        loss = family.loss(sample)
        loss.names = sample.names
        return cls(family, sample, solution, Problem(loss, intercept=sample.intercept).form)

    @lazy
    def parameters(self) -> Floats:
        return self.family.parameters(self.sample, self.solution)

    @property
    def reports_intercept(self) -> bool:
        return self.sample.intercept and not self.family.absorbs_intercept

    @property
    def names(self) -> tuple[str, ...]:
        """The coefficients' names."""
        columns = ("Intercept",) * self.reports_intercept + self.sample.names
        return self.family.coefficient_names(columns)

    @property
    def df_residual(self) -> float:
        return self.family.degrees_of_freedom(self.sample, len(self.parameters))

    @lazy
    def point(self) -> Point:
        """The answer as the engine sees it, with each row's slope and curvature to hand."""
        return self.form.loss.at(self.form.from_user(self.solution.x, self.solution.intercept, "x"))

    @lazy
    def loss_value(self) -> float:
        """The loss without any penalty, measured from the saturated model."""
        if (
            self.form.loss.is_quadratic
            and self.solution.solver == "least_squares"
            and not self.form.penalty.has_l2
        ):
            return self.solution.objective / self.form.weight  # Its residuals were the more exact.
        assert self.form.bound is not None
        return (
            self.point.value
            if self.form.bound is self.form.loss
            else self.form.bound.value_at(self.point.theta)
        )

    @lazy
    def eta(self) -> Floats:
        """The linear predictor, with the offset."""
        coef = self.parameters[: len(self.names)]
        return linear_predictor(self.sample.X, coef, self.reports_intercept, self.sample.offset)

    @lazy
    def fitted(self) -> Floats:
        return self.family.fitted(self)

    @lazy
    def log_likelihood(self) -> float:
        return self.family.log_likelihood(self)

    def criterion(self, cost: float) -> float:
        """-2·log-likelihood + cost·parameters: AIC for a cost of 2, and BIC for log n."""
        return -2 * self.log_likelihood + cost * self.family.parameter_count(self)

    @property
    def bic_cost(self) -> float:
        return math.log(self.family.information_size(self.sample))

    @lazy
    def bread(self) -> Floats:
        return self.family.bread(self)

    @lazy
    def leverage(self) -> Any:
        return self.family.leverage(self)

    def inverse_hessian_root(self) -> Floats:
        """B with BBᵀ the inverse of the objective's Hessian, over intercepts and coefficients."""
        return self._inverse_root(self.form.loss.hessian(self.point), self.form.layout)

    def inverse_gram_root(self, weights: Floats) -> Floats:
        """B with BBᵀ = (XᵀWX)⁻¹, for X the design with its intercept."""
        hessian = self.sample.gram(weights)
        return self._inverse_root(hessian, Layout.of(hessian.design))

    def spans(self, weights: Floats) -> bool:
        """Whether the rows that have weight determine every coefficient."""
        return not len(self.sample.gram(weights).triangle().redundant)

    def _inverse_root(self, hessian: Hessian, layout: Layout) -> Floats:
        with own_threads():
            triangle = hessian.triangle(self.form.penalty.l2)
        if len(triangle.redundant):
            names = ", ".join(self.form.names(triangle.redundant))
            raise InputError(f"The data hold no information on {names}. Leave it out of the model.")
        return layout.changes_to_user(triangle.inverse_root())

    def null_loss_value(self) -> float:
        """The loss of the model with no columns, at this one's scale or shape."""
        null = self.sample.columns([])
        problem = Problem(self.family.loss(null), intercept=null.intercept)
        return Estimate(self.family, null, problem.solve(), problem.form).loss_value

    def deviances(self) -> "Statistics":
        return {"deviance": 2 * self.loss_value, "null_deviance": 2 * self.null_loss_value()}

    def statistics(self) -> "Statistics":
        found: Statistics = {"n": self.sample.n}
        if self.family.counts_rows(self.sample.y, self.sample.weights):
            found["weight_sum"] = float(self.sample.w.sum())
        if not self.penalised:
            found["df_residual"] = self.df_residual
        found |= self.family.statistics(self)
        if self.family.has_likelihood:
            found["log_likelihood"] = self.log_likelihood
            if not self.penalised:
                found |= {"aic": self.criterion(2), "bic": self.criterion(self.bic_cost)}
        return found


def linear_predictor(X: Floats, coef: Floats, intercept: bool, offset: Floats | None) -> Floats:
    """Xβ + offset; a column for each equation where there are several.

    Each row is summed in the same order whatever stands beside it, so a row always gets the same
    bits.
    """
    equations = coef.reshape(-1, X.shape[1] + intercept) if len(coef) else np.empty((1, 0))
    eta = np.zeros((len(equations), len(X)))
    for start in range(0, len(X), 4096):
        rows = slice(start, start + 4096)
        for column, weights in zip(X[rows].T, equations.T[int(intercept) :], strict=True):
            eta[:, rows] += weights[:, None] * column
    eta += equations[:, :1] if intercept else 0.0
    eta += 0.0 if offset is None else offset
    return eta[0] if len(eta) == 1 else eta.T
