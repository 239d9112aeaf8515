"""The quadratic model that proximal Newton minimises, held as a Gram matrix or as columns."""

from abc import ABC, abstractmethod
from typing import Any

from fitproof.arrays import EPS, Floats, Indices
from fitproof.operators.curvature import Curvature
from fitproof.operators.design import Design
from fitproof.operators.matrix import Product
from fitproof.program.separable import Separable
from fitproof.solvers.steps.line_search import backtrack

# Each try costs a product with the columns, and a billionth of a Newton step is worth no more.
_TRIES = 30


class Quadratic(ABC):
    """m(x) = gradient·(x - θ) + ½ (x - θ)ᵀZᵀDZ(x - θ), on a working set of columns Z.

    Each kind lays the numbers out for its own kernel, and takes the penalties that it can sweep.
    """

    # Whether `minimize` ends at the minimum itself, and so gains nothing from a closer start.
    is_exact = False
    # The entries that the last `minimize` read in iterations which fell short of their aim.
    wasted = 0.0

    def __init__(self, design: Design, curvature: Curvature) -> None:
        self.design, self.curvature = design, curvature

    @property
    @abstractmethod
    def refresh_cost(self) -> float:
        """What a model with new curvature costs, in steps of proximal Newton."""

    @property
    def is_delicate(self) -> bool:
        """Whether a small imbalance can hide a large error in the coefficients."""
        return False

    def slack(self, error: float) -> float:
        """The multiple of the allowed imbalance to aim for, from a start at `error` times it."""
        return 1.0

    @abstractmethod
    def change_columns(self, design: Design, slots: Indices) -> "Quadratic":
        """The model after new columns have been put in these slots."""

    @abstractmethod
    def minimize(self, theta: Floats, gradient: Floats, penalty: Any, allowed: Floats) -> Floats:
        """Lower m + penalty from θ, until no imbalance is above `allowed` or some time is spent."""


def shortened(
    times: Product, x: Floats, gradient: Floats, penalty: Separable, step: Floats
) -> Floats:
    """As much of a Newton step, bent at the kinks, as lowers the model plus the penalty."""
    before = penalty.value(x)

    def value_of(trial: Floats) -> float:
        change = trial - x
        return float(change @ (gradient + times(change) / 2)) + penalty.value(trial)

    def shorter(length: float, _: float) -> float:
        """Two cuts, in the hope of passing many kinks at once. Then just past the first of them."""
        kink = penalty.first_kink(x, step) * (1 + 1e-9)
        return length / 2 if length <= kink else max(length / 4, kink) if length > 0.1 else kink

    found = backtrack(
        lambda length: penalty.stopped(x, x + length * step),
        value_of,
        before,
        allowance=8 * EPS * before,
        shorten=shorter,
        tries=_TRIES,
    )
    return x if found is None else found.trial
