"""A family fitted to a sample: the numbers, before they get names and standard errors."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fitproof.arrays import Floats
from fitproof.errors import InputError
from fitproof.lazy import lazy
from fitproof.models.regression.sample import Sample
from fitproof.solve.normal_form import NormalForm
from fitproof.solve.problem import Problem
from fitproof.solve.solution import Solution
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
        The last problem that the family solved.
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
        forms: list[NormalForm] = []
        start: Solution | None = None

        def solve(loss: Loss) -> Solution:
            nonlocal start
            loss.names = sample.names
            objective = loss if penalty is None else loss / loss.total_weight + penalty
            problem = Problem(objective, intercept=sample.intercept)
            forms[:], start = [problem.form], problem.solve(start=start)
            return start

        with own_threads():
            fitted, solution = family.fit(sample, solve)
        return cls(fitted, sample, solution, forms[0], penalty is not None)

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
    def df_residual(self) -> int:
        return self.sample.n - len(self.parameters)

    @lazy
    def point(self) -> Point:
        """The answer as the engine sees it, with each row's slope and curvature to hand."""
        return self.form.loss.at(self.form.from_user(self.solution.x, self.solution.intercept, "x"))

    @lazy
    def loss_value(self) -> float:
        """The loss without any penalty, measured from the saturated model."""
        if self.penalised or self.form.loss.function.constant:
            return self.point.value
        return self.solution.objective

    @lazy
    def eta(self) -> Floats:
        """The linear predictor, with the offset."""
        coef = self.parameters[: len(self.names)]
        return linear_predictor(self.sample.X, coef, self.reports_intercept, self.sample.offset)

    @lazy
    def fitted(self) -> Floats:
        return self.family.mean(self.eta, self.parameters[len(self.names) :])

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

    def inverse_hessian_root(self) -> Floats:
        """B with BBᵀ the inverse of the loss's Hessian, over the intercepts and coefficients."""
        with own_threads():
            triangle = self.form.loss.hessian(self.point).triangle()
        if len(triangle.redundant):
            names = ", ".join(self.form.names(triangle.redundant))
            raise InputError(f"The data hold no information on {names}. Leave it out of the model.")
        return self.form.layout.changes_to_user(triangle.inverse_root())

    def null_loss_value(self) -> float:
        """The loss of the model with no columns, at this one's scale or shape."""
        loss = self.family.loss(self.sample.columns([]))
        if not self.sample.intercept:
            return loss.bind(False)[0].at(np.empty(0)).value
        problem = Problem(loss, intercept=True)
        return Estimate(self.family, self.sample, problem.solve(), problem.form).loss_value

    def deviances(self) -> "Statistics":
        return {"deviance": 2 * self.loss_value, "null_deviance": 2 * self.null_loss_value()}

    def statistics(self) -> "Statistics":
        found: Statistics = {"n": self.sample.n}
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
