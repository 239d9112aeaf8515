"""Links between a mean μ and a linear predictor η."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from fitproof.arrays import Floats


@dataclass(frozen=True)
class Link:
    """η = link(μ), its inverse `mean`, and `slope`: dμ/dη as a function of η, of this `sign`."""

    name: str
    link: Callable[[Any], Any]
    mean: Callable[[Any], Any]
    slope: Callable[[Any], Any]
    sign: int = 1


def _logistic_density(eta: Floats) -> Floats:
    odds = np.exp(np.copysign(eta, -1.0))
    return np.asarray(odds / np.square(1 + odds))


def _normal_density(eta: Floats) -> Floats:
    return np.asarray(np.exp(-0.5 * np.square(eta)) / math.sqrt(2 * math.pi))


def _hazard(eta: Floats) -> Floats:
    """Held where the chance of an event has long been one, so that nothing overflows."""
    return np.asarray(np.exp(np.minimum(eta, 10)))


def _log_hazard(chance: Floats) -> Floats:
    return np.asarray(np.log(-np.log1p(-chance)))


def _event_chance(eta: Floats) -> Floats:
    return np.asarray(-np.expm1(-_hazard(eta)))


def _event_density(eta: Floats) -> Floats:
    return np.asarray(_hazard(eta) * np.exp(-_hazard(eta)))


def _inverse(eta: Floats) -> Floats:
    """A mean grows without end as η falls to zero, and stays infinite beyond."""
    with np.errstate(divide="ignore"):
        return np.asarray(1 / np.maximum(eta, 0.0))


def _inverse_slope(eta: Floats) -> Floats:
    return -np.square(_inverse(eta))


IDENTITY = Link("", np.asarray, np.asarray, np.ones_like)
LOG = Link("log", np.log, np.exp, np.exp)
LOGIT = Link("logit", logit, expit, _logistic_density)
PROBIT = Link("probit", ndtri, ndtr, _normal_density)
CLOGLOG = Link("cloglog", _log_hazard, _event_chance, _event_density)
INVERSE = Link("inverse", _inverse, _inverse, _inverse_slope, -1)
