"""Checks of a Cox model: how well it orders the events, and whether hazards are proportional."""

import copy
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, Mask
from fitproof.errors import InputError
from fitproof.inference.ranking import concordance
from fitproof.inference.wald import joint_p
from fitproof.models.regression.estimate import Estimate
from fitproof.models.regression.families import Cox
from fitproof.models.regression.families.family import Statistics
from fitproof.models.regression.term_tests import kept_terms
from fitproof.terms.risk_sets import Risks

if TYPE_CHECKING:
    from fitproof.models.regression.fit import Fit

GLOBAL = "GLOBAL"


def concordance_statistics(estimate: Estimate) -> Statistics:
    sample = estimate.sample
    if not isinstance(estimate.family, Cox) or sample.event is None:
        return {}
    strata = np.zeros(sample.n, np.intp) if sample.strata is None else sample.strata
    return {"concordance": concordance(estimate.eta, sample.y, sample.event > 0, sample.w, strata)}


def proportional_hazards(fit: "Fit") -> pd.DataFrame:
    """Grambsch and Therneau's score test of θ = 0 in β(t) = β + θ·g(t).

    g is one less the Kaplan-Meier curve of all rows, just before t. A test is NaN where the events'
    times cannot tell θ from β, as when they are all the same.
    """
    if not isinstance(fit.family, Cox) or fit.penalty is not None:
        raise InputError("The test of proportional hazards needs a Cox fit without a penalty.")
    estimate = fit.training.estimate
    # In these coordinates the information on β is the identity, however the columns overlap.
    whitened = (estimate.sample.X - estimate.sample.X.mean(axis=0)) @ estimate.bread
    score, information = _drift(fit.family.risks(estimate), whitened)
    directions = np.linalg.inv(estimate.bread)
    groups = [(term.name, list(term.columns)) for term in kept_terms(fit) if term.columns]
    groups.append((GLOBAL, list(range(len(score)))))
    rows = []
    for _, columns in groups:
        basis = np.linalg.qr(directions[:, columns])[0]
        values, vectors = np.linalg.eigh(basis.T @ information @ basis)
        is_testable = len(values) and values.min() > 1e-12
        statistic = (score @ basis @ vectors) ** 2 @ (1 / values) if is_testable else np.nan
        rows.append((len(columns), statistic, joint_p(statistic, len(columns), None)))
    index = pd.Index([name for name, _ in groups], name="term")
    return pd.DataFrame(rows, index, ["df", "statistic", "p_value"])


def _drift(risks: Risks, X: Floats) -> tuple[Floats, Floats]:
    """The score of θ and its information, with β's part taken out. β's information must be I."""
    sets = risks.sets
    g = _share_failed(sets.time, sets.event)
    g /= g[sets.event].max() or 1.0
    once, twice = _counted(risks, g), _counted(risks, g * g)
    cross, own = (half.T @ half for half in (once.half(X), twice.half(X)))
    plain = sets.unsorted(sets.observed - risks.expected) @ X
    score = sets.unsorted(sets.observed * g - once.expected) @ X
    return score - cross @ plain, own - cross @ cross


def _counted(risks: Risks, factors: Floats) -> Risks:
    """The same risk sets, with each event counted `factors` times."""
    counted = copy.copy(risks)
    counted.hazard = risks.sum_backwards(risks.sets.counts * factors)
    counted.expected = risks.shared_out(risks.share * counted.hazard)
    return counted


def _share_failed(time: Floats, event: Mask) -> Floats:
    _, moment, leaving = np.unique(time, return_inverse=True, return_counts=True)
    at_risk = np.cumsum(leaving[::-1])[::-1]
    surviving = np.cumprod(1 - np.bincount(moment, event) / at_risk)
    return np.asarray(1 - np.append(1.0, surviving)[moment])
