"""What the judge finds, in a program's own units. It becomes a `Certificate` for the user."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from fitproof.arrays import EPS
from fitproof.certificate.certificate import Certificate, Evidence
from fitproof.program.program import FEASIBLE
from fitproof.program.wild import Ordinary

# Rounding below this share of the residuals cannot show in ten digits of the objective.
UNSEEN = 1e-10
# Two objectives tell the ordinary rows apart while their rounding is below this share of those.
_RESOLVED = 1e-4


@dataclass(frozen=True)
class Bound:
    """How far an objective can be above the optimum.

    Attributes
    ----------
    objective
        Measured from the saturated model.
    excess
        objective - optimum is at most this.
    rounding
        The part of the excess that no answer in double precision can avoid.
    attained
        Whether a finite optimum is proved to exist.
    natural_size
        What the gap is relative to, where the objective is smaller.
    violation
        By what share of its scale the worst constraint is broken.
    charge
        What the objective has gained by breaking constraints. It counts towards the gap.
    ordinary_gap, ordinary_share
        Where wild terms make up most of the objective: the gap of the others, and their share.
    kind
        The evidence for the excess.
    stationarity
        Only for a non-convex program, where a stationary point will do as well as a small gap.
    """

    objective: float
    excess: float
    attained: bool
    rounding: float = 0.0
    natural_size: float = 0.0
    violation: float = 0.0
    charge: float = 0.0
    ordinary_gap: float = 0.0
    ordinary_share: float = 1.0
    kind: Evidence = "duality_gap"
    stationarity: float | None = None

    @property
    def lower(self) -> float:
        """No feasible point has a smaller objective."""
        return self.objective - self.excess if math.isfinite(self.objective) else -math.inf

    @property
    def gap(self) -> float:
        return max(self.whole_gap, self.ordinary_gap)

    @property
    def whole_gap(self) -> float:
        if not (self.attained and math.isfinite(self.objective + self.excess)):
            return math.inf
        beyond = self.excess + self.charge - self.rounding
        return 0.0 if beyond <= 0 else beyond / max(abs(self.objective), self.natural_size, beyond)

    def shortfall(self, tol: float) -> float:
        """How many times too large the gap or the violation is. At most one for a proved answer."""
        left = self.gap if self.stationarity is None else min(self.gap, self.stationarity)
        return max(left / tol, self.violation / FEASIBLE)

    def certificate(self, tol: float, stated: Callable[[float], float] = float) -> Certificate:
        """`stated` gives a value of the objective as the user wrote it."""
        return Certificate(
            self.kind,
            stated(self.objective),
            stated(self.lower),
            float(self.gap),
            self.violation,
            tol,
            self.violation <= FEASIBLE,
            self.stationarity,
        )


def on_ordinary_scale(bound: Bound, scale: Ordinary | None) -> Bound:
    """For a bound that is one difference of two objectives, and so has no parts to scale."""
    if scale is None:
        return bound
    # The difference has the whole objective's rounding, which must not excuse a wrong row.
    blur = 4 * EPS * scale.whole
    excused = blur if blur <= _RESOLVED * scale.size else -blur
    gap = max(bound.excess - excused, 0.0) / scale.size
    return replace(bound, ordinary_gap=gap, ordinary_share=scale.size / scale.whole)
