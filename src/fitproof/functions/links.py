"""Links between a mean μ and a linear predictor η."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from fitproof.arrays import Floats


@dataclass(frozen=True)
class Link:
    """η = link(μ), its inverse `mean`, and `slope`, which is dμ/dη as a function of η."""

    name: str
    link: Callable[[Any], Any]
    mean: Callable[[Any], Any]
    slope: Callable[[Any], Any]


def _logistic_density(eta: Floats) -> Floats:
    odds = np.exp(np.copysign(eta, -1.0))
    return np.asarray(odds / np.square(1 + odds))


IDENTITY = Link("", np.asarray, np.asarray, np.ones_like)
LOG = Link("log", np.log, np.exp, np.exp)
LOGIT = Link("logit", logit, expit, _logistic_density)
