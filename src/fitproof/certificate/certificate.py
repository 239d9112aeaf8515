"""The certificate that a user sees."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Certificate:
    """A proof of how good an answer is.

    Attributes
    ----------
    objective : float
        The objective at the answer.
    lower_bound : float
        No point that meets the constraints has a smaller objective.
    gap : float
        (objective - lower_bound) / objective, with the objective measured from the saturated
        model, and less what rounding the answer to double precision can cost.
    violation : float
        By how much the answer breaks its worst constraint: in w's units for a bound, and as a share
        of the constraint's own scale for any other.
    feasible : bool
        Whether bounds hold exactly, and other constraints to 1e-9 of their scale.
    tol : float
        The gap that was asked for.
    stationarity : float or None
        For a non-convex problem: how far, relative to its scale, the slope is from zero. For L0
        and Binary: the gap of the convex problem that is left when their pattern is fixed.
    """

    objective: float
    lower_bound: float
    gap: float
    violation: float
    tol: float
    feasible: bool = True
    stationarity: float | None = None

    @property
    def optimal(self) -> bool:
        """Whether the answer is feasible and its gap is within `tol`."""
        return self.gap <= self.tol and self.feasible

    @property
    def stationary(self) -> bool:
        """Whether the answer to a non-convex problem is feasible, and stationary within `tol`."""
        return self.stationarity is not None and self.stationarity <= self.tol and self.feasible

    def __str__(self) -> str:
        if not self.feasible:
            return f"not feasible: a constraint is broken by {self.violation:.3g}"
        if self.stationarity is not None and not math.isfinite(self.gap):
            return f"objective {self.objective:.10g}, stationarity {self.stationarity:.1e}"
        if not math.isfinite(self.gap):
            return "no bound could be proved"
        if self.gap == 0 and self.objective - self.lower_bound > self.tol * abs(self.objective):
            return f"objective {self.objective:.10g}, which is the least to within rounding"
        verb = "within" if self.optimal else "above"
        return (
            f"objective {self.objective:.10g}, lower bound {self.lower_bound:.10g}, "
            f"gap {self.gap:.1e} ({verb} the tolerance {self.tol:g})"
        )
