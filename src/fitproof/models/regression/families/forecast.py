"""What a family needs in order to predict: what it kept of its data, and the new rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference.delta import Delta, Ends
from fitproof.inference.dispersion import Overdispersion
from fitproof.lazy import deferred

# So many take 20 MB of a saved file.
MOST_SAVED_MEANS = 10**6


@dataclass(frozen=True, eq=False)
class StepErrors:
    """For each step of a baseline: its relative variance, and its risk set's centred mean."""

    variances: Floats
    means: Floats


@dataclass(frozen=True, eq=False)
class Baseline:
    """The average row of a Cox fit, and the steps of its cumulative hazard.

    Attributes
    ----------
    centre, offset
        The weighted means of the columns and of the offset.
    strata, times, log_steps
        One entry for each time at which a stratum had events, by stratum and rising time.
    ends
        The last time that was observed in each stratum.
    errors
        What the bands need. They are worked out on first use.
    """

    centre: Floats
    offset: float
    strata: Indices
    times: Floats
    log_steps: Floats
    ends: Floats
    errors: StepErrors | None = deferred(None)

    @property
    def saved_errors(self) -> StepErrors | None:
        return self.errors if self.times.size * self.centre.size <= MOST_SAVED_MEANS else None


@dataclass(frozen=True, eq=False)
class ErrorSizes:
    """For a robust fit: a new error of weight 1 is within sizes[i] with the chance levels[i]."""

    levels: Floats
    sizes: Floats


@dataclass(frozen=True, eq=False)
class PredictionState:
    """What prediction needs beyond the coefficients.

    Attributes
    ----------
    weighted, weights
        Whether the rows had weights, and their column if they came from one.
    horizon
        For a Weibull fit, the longest time that was observed.
    """

    weighted: bool = False
    weights: str | None = None
    baseline: Baseline | None = None
    error_sizes: ErrorSizes | None = None
    horizon: float | None = None

    def require_whole(self) -> None:
        """Refuse saved entries that do not belong together."""
        if (errors := self.error_sizes) is not None and not (
            errors.levels.shape == errors.sizes.shape == (max(errors.sizes.size, 1),)
            and ((errors.levels > 0) & (errors.levels < 1)).all()
        ):
            raise InputError(
                say(
                    "the quantiles of the errors do not pair with their levels",
                    "误差的分位数与其水平不对应",
                )
            )


@dataclass(frozen=True, eq=False)
class Forecast(Delta):
    """New rows with their precision `weights`, and what the fit knows beside its coefficients."""

    weights: Floats
    ancillary: Floats
    statistics: Mapping[str, float]
    state: PredictionState
    overdispersion: Overdispersion | None = None

    def part(self, rows: slice) -> "Forecast":
        """Some of the rows, for arithmetic that would take too much memory on all."""
        beside = self.beside and (self.beside[0][rows], self.beside[1][rows])
        own = self.design.rows(rows), self.weights[rows]
        return replace(self, eta=self.eta[rows], design=own[0], weights=own[1], beside=beside)

    def with_normal_noise(self) -> Ends:
        noise = self.statistics.get("residual_sd", math.nan) / np.sqrt(self.weights)
        return self.around(self.eta, np.column_stack([self.moves(), noise]))
