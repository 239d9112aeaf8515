"""Checks of a fit's assumptions, and of its single rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from fitproof.arrays import Floats
from fitproof.display.document import Block, Document, Heading, Section
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference import residuals
from fitproof.inference.residuals import Check
from fitproof.inference.wald import critical_value
from fitproof.models.regression.diagnostic_plots import plot_diagnostics, residual_picture
from fitproof.models.regression.effects import slope_places
from fitproof.models.regression.families import Binomial, Cox, Gaussian, Poisson
from fitproof.models.regression.families.robust import Robust
from fitproof.models.regression.findings import INFLUENTIAL, SIGNIFICANT, findings
from fitproof.models.regression.influence import Influence, basis_of, score_distance
from fitproof.models.regression.overdispersion import fixes_variance
from fitproof.models.regression.term_tests import kept_terms
from fitproof.models.result import Result
from fitproof.solve.solution import Solution
from fitproof.terms.layout import Layout
from fitproof.threads import own_threads

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fitproof.models.regression.fit import Fit


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics(Result):
    """Print it to read the checks in words. One that has no meaning for the fit is None.

    Attributes
    ----------
    vif, gvif : Series
        How many times overlap with the others inflates the variance of each column, and each term.
    leverage, studentized_residual, cooks_distance : Series
        By row label. The last two are NaN for a row of leverage 1.
    outlier_limit : float
        The size that any studentised residual of a linear model passes by chance in 5% of samples.
        Huber and MM fits measure residuals in robust scales.
    normality, unequal_variance, autocorrelation : Check
        Each has a `name`, a `statistic` and a `p_value`.
    overdispersion : float
        Pearson's χ² over its degrees of freedom, which is about 1 if the counts vary as modelled.
    overdispersion_test : Check
        Dean and Lawless's one-sided score test of a Poisson fit.
    proportional_hazards : DataFrame
    """

    fit: "Fit"
    vif: pd.Series | None = None
    gvif: pd.Series | None = None
    leverage: pd.Series | None = None
    studentized_residual: pd.Series | None = None
    cooks_distance: pd.Series | None = None
    outlier_limit: float | None = None
    normality: Check | None = None
    unequal_variance: Check | None = None
    autocorrelation: Check | None = None
    overdispersion: float | None = None
    overdispersion_test: Check | None = None
    proportional_hazards: pd.DataFrame | None = None

    @property
    def durbin_watson(self) -> float | None:
        return None if self.autocorrelation is None else self.autocorrelation.statistic

    @property
    def influential(self) -> pd.Series | None:
        """The Cook's distances above 0.5, by row label, from the largest down."""
        if (distances := self.cooks_distance) is None:
            return None
        return distances[distances.to_numpy() > INFLUENTIAL].sort_values(ascending=False)

    @property
    def solution(self) -> Solution:
        return self.fit.solution

    def blocks(self) -> list[Block]:
        heading = self.fit.family.heading(self.fit.response)
        return [Heading(say(f"Diagnostics. {heading}", f"模型诊断：{heading}")), *findings(self)]

    def document(self) -> Document:
        title = self.fit.family.heading(self.fit.response)
        blocks = [*findings(self), residual_picture(self.fit)]
        return Document(title, [Section(say("Diagnostics", "模型诊断"), blocks)])

    def plot(self) -> "Figure":
        """Residuals against the fit, their distribution and spread, and each row's influence."""
        return plot_diagnostics(self.fit)


def diagnose(fit: "Fit") -> Diagnostics:
    if fit.penalty is not None:
        raise InputError(
            "These diagnostics do not hold under a penalty, which biases the residuals. Fit the "
            "model without one to check it."
        )
    with own_threads():
        found = _overlap(fit) | _of_rows(fit)
    for name in found.keys() & {"leverage", "studentized_residual", "cooks_distance"}:
        found[name] = pd.Series(found[name], fit.training.index, name=name)
    if isinstance(fit.family, Cox):
        found["proportional_hazards"] = fit.proportional_hazards()
    return Diagnostics(fit, **found)


def _overlap(fit: "Fit") -> dict[str, Any]:
    """From the model's information where it has one equation, and otherwise from the design."""
    estimate, places = fit.training.estimate, slope_places(fit)
    sample = estimate.sample
    if not sample.names:
        return {}
    if fit.family.has_likelihood and len(places) == 1:
        root = estimate.bread[places[0]]
    else:
        gram = sample.gram(sample.weights)
        if len(gram.triangle().redundant):  # A Bayesian fit keeps such columns.
            return {}
        root = Layout.of(gram.design).changes_to_user(gram.triangle().inverse_root())
        root = root[int(sample.intercept) :]
    terms = [term for term in kept_terms(fit) if term.columns]
    groups = [[j] for j in range(len(root))] + [list(term.columns) for term in terms]
    values = residuals.inflation(root, groups)
    return {
        "vif": pd.Series(values[: len(root)], list(sample.names), name="vif"),
        "gvif": pd.Series(values[len(root) :], [term.name for term in terms], name="gvif"),
    }


def _of_rows(fit: "Fit") -> dict[str, Any]:
    family, estimate = fit.family, fit.training.estimate
    if isinstance(family, Robust):
        limit = critical_value(1 - SIGNIFICANT / estimate.sample.n, None)
        return {"studentized_residual": family.standardised(estimate), "outlier_limit": limit}
    if not len(fit.parameters) or not family.has_likelihood:
        return {}
    if not isinstance(family, Gaussian | Binomial | Poisson):
        return {"cooks_distance": score_distance(estimate)}
    influence = Influence.of(estimate)
    found: dict[str, Any] = {"leverage": influence.leverage}
    if influence.is_exact:
        return found
    found["studentized_residual"] = influence.studentized()
    found["cooks_distance"] = influence.cooks_distance()
    if fit.overdispersion is not None:  # Against Poisson's variance, most rows would stand out.
        exposure = estimate.sample.w / family.copies(estimate.sample)
        ratio = 1 + fit.overdispersion.excess(estimate.fitted * exposure)
        found["studentized_residual"] /= np.sqrt(ratio)
        found["cooks_distance"] /= ratio
    if isinstance(family, Gaussian):
        return found | _of_errors(influence)
    return found | (_dispersion(influence) if isinstance(family, Poisson) else {})


def _of_errors(influence: Influence) -> dict[str, Any]:
    estimate, errors = influence.estimate, influence.pearson
    found = {
        "outlier_limit": critical_value(1 - SIGNIFICANT / len(errors), estimate.df_residual - 1),
        "normality": residuals.normality(errors),
        "autocorrelation": residuals.durbin_watson(errors, influence.basis),
    }
    if (predictors := _centred_basis(influence)).shape[1]:
        found["unequal_variance"] = residuals.breusch_pagan(errors, predictors)
    return found


def _centred_basis(influence: Influence) -> Floats:
    """An orthonormal basis of the centred, unweighted columns."""
    sample = influence.estimate.sample
    basis = influence.basis if sample.weights is None else basis_of(sample, np.ones(sample.n))
    if sample.intercept:
        return basis[:, 1:]
    # The columns may hold a constant between them, which centring takes away.
    directions, sizes, _ = np.linalg.svd(basis - basis.mean(axis=0), full_matrices=False)
    return np.asarray(directions[:, sizes > 1e-10])


def _dispersion(influence: Influence) -> dict[str, Any]:
    estimate, sample = influence.estimate, influence.estimate.sample
    copies = estimate.family.copies(sample)
    found: dict[str, Any] = {
        "overdispersion": float(copies @ influence.pearson**2 / estimate.df_residual)
    }
    if fixes_variance(estimate.family):
        y, mean = (each * sample.w / copies for each in (sample.y, estimate.fitted))
        excess = copies @ ((y - mean) ** 2 - y + influence.leverage * mean)
        z = float(excess / np.sqrt(2 * copies @ mean**2))
        found["overdispersion_test"] = Check("Dean-Lawless z", z, float(special.ndtr(-z)))
    return found
