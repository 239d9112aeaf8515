"""Tests of whole terms, and of all terms at once."""

from functools import cache
from typing import TYPE_CHECKING

import pandas as pd

from fitproof.display.document import Grid
from fitproof.display.language import local, say
from fitproof.errors import InputError
from fitproof.inference.wald import joint_chi_squared, joint_p
from fitproof.models.regression.effects import OPTIMISTIC, slope_places
from fitproof.models.regression.estimate import Estimate
from fitproof.models.regression.families import Binomial, Family, Gaussian, NegativeBinomial
from fitproof.models.regression.families.family import Statistics
from fitproof.models.result import grid_of
from fitproof.tables import FormulaTerm

if TYPE_CHECKING:
    from fitproof.models.regression.fit import Fit

LIKELIHOOD_RATIO = say("likelihood ratio χ²", "似然比 χ²")
# A term's own columns, and those of the interactions that contain it.
Hypothesis = tuple[list[int], list[int]]


def kept_terms(fit: "Fit") -> list[FormulaTerm]:
    """The terms, with their columns numbered among those that were not redundant."""
    if fit.encoder is None:
        terms = [FormulaTerm(name, (j,), frozenset([name])) for j, name in enumerate(fit.columns)]
    else:
        terms = list(fit.encoder.terms)
    places = {column: place for place, column in enumerate(fit.aliasing.kept)}
    return [
        FormulaTerm(term.name, tuple(places[j] for j in term.columns if j in places), term.factors)
        for term in terms
    ]


def maximises_likelihood(family: Family) -> bool:
    return family.has_likelihood and not (isinstance(family, Binomial) and family.firth)


def term_tests(fit: "Fit") -> pd.DataFrame:
    """A term whose columns are all redundant has no degrees of freedom, and no test."""
    if fit.root is None:
        raise InputError(
            "This fit has no standard errors, so its terms cannot be tested. That is so under a "
            "penalty, for minimax, and with as many coefficients as rows."
        )
    terms = kept_terms(fit)
    hypotheses = [
        (list(term.columns), [j for t in terms if t.factors > term.factors for j in t.columns])
        for term in terms
    ]
    is_exact = fit.cov == "classical" and maximises_likelihood(fit.family)
    if is_exact and not isinstance(fit.family, Gaussian):
        test, values = (
            local(LIKELIHOOD_RATIO),
            _likelihood_ratios(fit.training.estimate, hypotheses),
        )
    else:
        test = "F" if is_exact else "Wald χ²" if fit.df is None else "Wald F"
        values = [_wald(fit, *hypothesis) for hypothesis in hypotheses]
    counts = [len(term.columns) * len(slope_places(fit)) for term in terms]
    rows = [
        (count, *_statistic_and_p(value, count, fit.df), test)
        for count, value in zip(counts, values, strict=True)
    ]
    index = pd.Index([term.name for term in terms], name="term")
    found = pd.DataFrame(rows, index, ["df", "statistic", "p_value", "test"])
    return found if fit.selection is None else found.assign(note=local(OPTIMISTIC))


def tests_grid(tests: pd.DataFrame) -> Grid:
    """The frame that `term_tests` gives, as a table to show."""
    headers = {
        "df": say("df", "自由度"),
        "statistic": say("statistic", "统计量"),
        "p_value": say("p", "P 值"),
        "test": say("test", "检验方法"),
        "note": say("note", "备注"),
    }
    return grid_of(tests, say("Tests of terms", "各项的整体检验"), headers)


def overall_wald(fit: "Fit") -> Statistics:
    """Wald's test that every coefficient but the intercepts is zero."""
    places = slope_places(fit)
    if places.size == 0:
        return {}
    found = _statistic_and_p(_wald(fit, list(range(places.shape[1])), []), places.size, fit.df)
    kind = "wald" if fit.df is None else "f"
    return dict(zip((f"{kind}_statistic", f"{kind}_p_value"), found, strict=True))


def overall_likelihood_ratio(estimate: Estimate, found: Statistics) -> Statistics:
    """The test against the model with no columns, from the statistics that a family has found."""
    family, columns = estimate.family, len(estimate.sample.names)
    if estimate.penalised or not columns or family.uses_t or not maximises_likelihood(family):
        return {}
    if isinstance(family, NegativeBinomial):  # Its null deviance holds theta at this model's.
        null = Estimate.of(family, estimate.sample.columns([]))
        gain = 2 * (estimate.log_likelihood - null.log_likelihood)
    elif "null_deviance" in found:
        gain = found["null_deviance"] - found["deviance"]
    else:
        gain = 2 * (estimate.log_likelihood - found["null_log_likelihood"])
    statistic, p = _statistic_and_p(gain, columns * len(family.left_side("")), None)
    return {"lr_statistic": statistic, "lr_p_value": p}


def _statistic_and_p(chi_squared: float, count: int, df: float | None) -> tuple[float, float]:
    if count == 0:
        return float("nan"), float("nan")
    return max(chi_squared, 0.0) / (1 if df is None else count), joint_p(chi_squared, count, df)


def _wald(fit: "Fit", own: list[int], containing: list[int]) -> float:
    """For least squares this is exactly the fall in the sum of squares, over σ²."""
    assert fit.root is not None
    places = slope_places(fit)
    rows = places[:, containing + own].T.ravel()
    given = len(containing) * len(places)
    return joint_chi_squared(fit.parameters[rows], fit.root[rows], given) if own else 0.0


def _likelihood_ratios(estimate: Estimate, hypotheses: list[Hypothesis]) -> list[float]:
    @cache
    def without(columns: frozenset[int]) -> float:
        if not columns:
            return estimate.log_likelihood
        rest = [j for j in range(len(estimate.sample.names)) if j not in columns]
        return Estimate.of(estimate.family, estimate.sample.columns(rest)).log_likelihood

    return [
        2 * (without(frozenset(containing)) - without(frozenset(containing + own)))
        for own, containing in hypotheses
    ]
