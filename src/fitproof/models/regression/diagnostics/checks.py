"""Checks of a fit's assumptions, and of its single rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference import residuals
from fitproof.inference.covariance import Root
from fitproof.inference.dispersion import Excess
from fitproof.inference.residuals import Check
from fitproof.inference.wald import SIGNIFICANT, critical_value
from fitproof.models.regression.diagnostics.influence import Influence, basis_of, score_distance
from fitproof.models.regression.diagnostics.term_tests import drift_tests, odds_tests
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.fitting.errors import has_many_levels
from fitproof.threads import own_threads

# The usual mark for Cook's distance: about the median of the F law that it is read against.
INFLUENTIAL = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class Checks:
    """The numbers behind `Diagnostics`, which describes them."""

    fit: FittedRegression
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
    proportional_odds: pd.DataFrame | None = None
    random_effects: pd.DataFrame | None = None
    standardized_effects: dict[tuple[str, str], pd.Series] | None = None
    outlying_groups: pd.DataFrame | None = None
    smooths: pd.DataFrame | None = None
    has_rough_leverage: bool = False

    @classmethod
    def of(cls, fit: FittedRegression) -> Self:
        if fit.penalty is not None:
            raise InputError(
                say(
                    "These diagnostics do not hold under a penalty, which biases the residuals. "
                    "Fit the model without one to check it.",
                    "惩罚会使残差有偏，这些诊断不再适用。要做诊断，请拟合不带惩罚的模型。",
                )
            )
        with own_threads():
            found = _overlap(fit) | _of_rows(fit) if fit.groups is None else _of_grouped(fit)
        for name in found.keys() & {"leverage", "studentized_residual", "cooks_distance"}:
            found[name] = pd.Series(found[name], fit.training.index, name=name)
        return cls(
            fit, **found, proportional_hazards=drift_tests(fit), proportional_odds=odds_tests(fit)
        )

    @property
    def durbin_watson(self) -> float | None:
        return None if self.autocorrelation is None else self.autocorrelation.statistic

    @property
    def influential(self) -> pd.Series | None:
        """The Cook's distances above 0.5, by row label, from the largest down."""
        if (distances := self.cooks_distance) is None:
            return None
        return distances[distances.to_numpy() > INFLUENTIAL].sort_values(ascending=False)


def _of_grouped(fit: FittedRegression) -> dict[str, Any]:
    from fitproof.models.regression.diagnostics.grouped_checks import grouped_checks

    assert fit.groups is not None
    found, influence = grouped_checks(fit, fit.groups)
    return found if influence is None else _with_dispersion(fit, influence, found)


def _overlap(fit: FittedRegression) -> dict[str, Any]:
    """From the model's information; from the design for several equations or very many levels."""
    estimate, places = fit.training.estimate, fit.structure.slope_places
    sample = estimate.sample
    if not sample.names:
        return {}
    weights, first = sample.weights, int(sample.intercept)
    if fit.family.has_hat_matrix:
        root, weights = estimate.working_root, estimate.working_weights
    elif fit.family.has_likelihood and len(places) == 1 and not has_many_levels(estimate.bread):
        root, first = Root(estimate.bread.whole()[places[0]]), 0
    elif fit.family.has_prior and not sample.spans(weights):
        return {}
    else:
        root = sample.inverse_gram_root(weights)
    terms = [term for term in fit.structure.kept_terms if term.columns]
    groups = [list(term.columns) for term in terms]
    if root.own is None:
        each = [[j] for j in range(len(sample.names))]
        values = residuals.inflation(root.shared[first:], each + groups)
        vif, gvif = np.split(np.array(values), [len(each)])
    else:
        vif, gvif = _beside_levels(replace(sample, weights=weights), root, groups)
    return {
        "vif": pd.Series(vif, list(sample.names), name="vif"),
        "gvif": pd.Series(gvif, [term.name for term in terms], name="gvif"),
    }


def _beside_levels(sample: Sample, root: Root, groups: list[list[int]]) -> tuple[Floats, Floats]:
    """A term's VIF is the determinant of its covariance, over that in a model of it alone."""
    first = int(sample.intercept)
    squares = sample.spread() ** 2 * sample.w.sum()
    vif = root.lengths()[first:] ** 2 * (
        squares if first else sample.matrix.squared_norms(sample.w)
    )

    def of_term(columns: list[int]) -> float:
        if len(columns) == 1:
            return float(vif[columns[0]])
        alone = sample.columns(columns).inverse_gram_root(sample.weights)
        parts = root.rows(first + np.array(columns)), alone.rows(first + np.arange(len(columns)))
        with np.errstate(over="ignore"):
            return float(np.exp(2 * (parts[0].log_volume() - parts[1].log_volume())))

    return vif, np.array([*map(of_term, groups)])


def _of_rows(fit: FittedRegression) -> dict[str, Any]:
    family, estimate = fit.family, fit.training.estimate
    if (scaled := family.scaled_residuals(estimate)) is not None:
        limit = critical_value(1 - SIGNIFICANT / estimate.sample.n, None)
        return {"studentized_residual": scaled, "outlier_limit": limit}
    if (
        not len(fit.parameters)
        or not (family.has_likelihood or family.has_hat_matrix)
        or fit.untested_levels.any()
    ):
        return {}
    if not family.has_hat_matrix:
        return {"cooks_distance": score_distance(estimate)}
    influence = Influence.of(estimate)
    found: dict[str, Any] = {"leverage": influence.leverage}
    if influence.is_exact:
        return found
    found["studentized_residual"] = influence.studentized()
    found["cooks_distance"] = influence.cooks_distance()
    if family.is_least_squares:
        return found | _of_errors(influence)
    return _with_dispersion(fit, influence, found)


def _with_dispersion(
    fit: FittedRegression, influence: Influence, found: dict[str, Any]
) -> dict[str, Any]:
    family, estimate = fit.family, influence.estimate
    if fit.overdispersion is not None:  # Against the law's variance, most rows would stand out.
        ratio = 1 + fit.overdispersion.excess(estimate.counts.sizes)
        found["studentized_residual"] /= np.sqrt(ratio)
        if "cooks_distance" in found:
            found["cooks_distance"] /= ratio
    is_assumed = family.models_counts and not family.has_dispersion
    return found | (_dispersion(influence) if is_assumed else {})


def _of_errors(influence: Influence) -> dict[str, Any]:
    estimate, errors = influence.estimate, influence.pearson
    found = {
        "outlier_limit": critical_value(1 - SIGNIFICANT / len(errors), estimate.df_residual - 1),
        "normality": residuals.normality(errors),
        "autocorrelation": residuals.durbin_watson(errors, influence.basis),
    }
    sample = estimate.sample
    basis = influence.basis if sample.weights is None else basis_of(sample, np.ones(sample.n))
    if (predictors := basis if sample.intercept else basis.with_constant()).width > 1:
        found["unequal_variance"] = residuals.breusch_pagan(errors, predictors)
    return found


def _dispersion(influence: Influence) -> dict[str, Any]:
    estimate, sample = influence.estimate, influence.estimate.sample
    copies = estimate.family.copies(sample)
    found: dict[str, Any] = {
        "overdispersion": float(copies @ influence.pearson**2 / estimate.df_residual)
    }
    if estimate.family.may_be_overdispersed and (counts := estimate.counts).sizes.any():
        excess = Excess.of(counts, copies, influence.leverage * copies)
        z = float(excess.scores[1] / np.sqrt(2 * excess.gram[1, 1]))
        found["overdispersion_test"] = Check("Dean-Lawless z", z, float(special.ndtr(-z)))
    return found
