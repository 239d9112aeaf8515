"""Tests of whole terms, and of all terms at once."""

from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import null_space, orth

from fitproof.arrays import Floats
from fitproof.display.document import Grid
from fitproof.display.language import local, say
from fitproof.errors import InputError
from fitproof.inference.covariance import lengths
from fitproof.inference.support import References
from fitproof.inference.wald import joint_chi_squared, joint_p
from fitproof.models.regression.effects import OPTIMISTIC, slope_places
from fitproof.models.regression.estimate import Estimate
from fitproof.models.regression.families import Binomial, Family, Gaussian, NegativeBinomial
from fitproof.models.regression.families.family import Statistics
from fitproof.models.regression.sample import Sample
from fitproof.models.result import grid_of
from fitproof.tables import FormulaTerm

if TYPE_CHECKING:
    from fitproof.models.regression.fit import Fit

LIKELIHOOD_RATIO = say("likelihood ratio χ²", "似然比 χ²")


class Hypothesis(NamedTuple):
    """That a term has no effect.

    Attributes
    ----------
    own, containing
        Its kept columns, and those of the interactions that contain it.
    free
        As columns, the changes of its coefficients that other terms' redundant columns could make.
        The data say nothing of those, so the test leaves them open.
    """

    own: list[int]
    containing: list[int]
    free: Floats

    @property
    def size(self) -> int:
        return len(self.own) - len(self.free.T)


def _terms(fit: "Fit") -> list[FormulaTerm]:
    if fit.encoder is None:
        return [FormulaTerm(name, (j,), frozenset([name])) for j, name in enumerate(fit.columns)]
    return list(fit.encoder.terms)


def kept_terms(fit: "Fit") -> list[FormulaTerm]:
    """The terms, with their columns numbered among those that were not redundant."""
    places = {column: place for place, column in enumerate(fit.aliasing.kept)}
    return [
        FormulaTerm(term.name, tuple(places[j] for j in term.columns if j in places), term.factors)
        for term in _terms(fit)
    ]


def hypotheses_of(fit: "Fit") -> list[Hypothesis]:
    """One for each term, and then that of all terms at once."""
    terms, kept = kept_terms(fit), fit.aliasing.kept
    relations, found = fit.aliasing.relations[:, 1:][:, kept], []
    owners = [term.factors for term in _terms(fit) for _ in term.columns]
    for term in terms:
        own = list(term.columns)
        containing = [j for t in terms if t.factors > term.factors for j in t.columns]
        rivals = relations[[not owners[j] >= term.factors for j in fit.aliasing.columns]]
        rivals = rivals[rivals[:, own].any(axis=1)]
        if not len(rivals):
            free = np.empty((len(own), 0))
        elif rivals[:, containing].any():
            free = np.eye(len(own))
        else:
            free = orth(rivals[:, own].T / lengths(rivals[:, own]), 1e-8)
        found.append(Hypothesis(own, containing, free))
    return [*found, Hypothesis(list(range(len(kept))), [], np.empty((len(kept), 0)))]


def maximises_likelihood(family: Family) -> bool:
    return family.has_likelihood and not (isinstance(family, Binomial) and family.firth)


def term_tests(fit: "Fit") -> pd.DataFrame:
    """A term that the others explain has no degrees of freedom, and no test."""
    if fit.root is None:
        raise InputError(
            "This fit has no standard errors, so its terms cannot be tested. That is so under a "
            "penalty, for minimax, and with as many coefficients as rows."
        )
    terms, hypotheses = kept_terms(fit), hypotheses_of(fit)[:-1]
    is_exact = fit.cov == "classical" and maximises_likelihood(fit.family)
    if is_exact and not isinstance(fit.family, Gaussian):
        test, values = (
            local(LIKELIHOOD_RATIO),
            _likelihood_ratios(fit.training.estimate, hypotheses),
        )
    else:
        test = "F" if is_exact else "Wald χ²" if fit.df is None else "Wald F"
        values = [_wald(fit, hypothesis) for hypothesis in hypotheses]
    counts = [hypothesis.size * len(slope_places(fit)) for hypothesis in hypotheses]
    own = None if fit.support is None else fit.support.terms
    rows = [
        (count, *_statistic_and_p(value, count, fit.df, own, place), test)
        for place, (count, value) in enumerate(zip(counts, values, strict=True))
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
    own = None if fit.support is None else fit.support.terms
    found = _statistic_and_p(_wald(fit, hypotheses_of(fit)[-1]), places.size, fit.df, own)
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


def _statistic_and_p(
    chi_squared: float, count: int, df: float | None, own: References | None = None, place: int = -1
) -> tuple[float, float]:
    """χ², or with `df` F, and its p-value: against the test's `own` reference, if it has one."""
    if count == 0 or (own is not None and np.isnan(own.df[place])):
        return float("nan"), float("nan")
    statistic = max(chi_squared, 0.0) / (1 if df is None else count)
    if own is not None and np.isfinite(own.df[place]):
        chi_squared, df = chi_squared / own.widening[place] ** 2, own.df[place]
    return statistic, joint_p(chi_squared, count, df)


def _wald(fit: "Fit", hypothesis: Hypothesis) -> float:
    """For least squares this is exactly the fall in the sum of squares, over σ²."""
    assert fit.root is not None
    if not hypothesis.size:
        return 0.0
    places, both = slope_places(fit), np.column_stack([fit.parameters, fit.root])
    given, own = both[places[:, hypothesis.containing]], both[places[:, hypothesis.own]]
    if hypothesis.free.size:
        own = null_space(hypothesis.free.T).T @ own
    rows = np.vstack([*given, *own])
    return joint_chi_squared(rows[:, 0], rows[:, 1:], len(hypothesis.containing) * len(places))


def _likelihood_ratios(estimate: Estimate, hypotheses: list[Hypothesis]) -> list[float]:
    sample = estimate.sample

    def rest(columns: frozenset[int]) -> Sample:
        return sample.columns([j for j in range(len(sample.names)) if j not in columns])

    @cache
    def without(columns: frozenset[int]) -> float:
        return (Estimate.of(estimate.family, rest(columns)) if columns else estimate).log_likelihood

    def under(own: list[int], containing: list[int], free: Floats) -> float:
        if not free.size:
            return without(frozenset(containing + own))
        others = rest(frozenset(containing + own))
        X = np.column_stack([others.X, sample.X[:, own] @ free])
        names = others.names + tuple(sample.names[j] for j in own[: free.shape[1]])
        return Estimate.of(estimate.family, replace(others, X=X, names=names)).log_likelihood

    return [
        2 * (without(frozenset(each.containing)) - under(*each)) if each.size else 0.0
        for each in hypotheses
    ]
