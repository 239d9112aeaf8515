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
        By how much the answer breaks its worst constraint.
    tol : float
        The gap that was asked for.
    """

    objective: float
    lower_bound: float
    gap: float
    violation: float
    tol: float

    @property
    def optimal(self) -> bool:
        """Whether the answer is feasible and its gap is within `tol`."""
        return self.gap <= self.tol and self.violation == 0

    def __str__(self) -> str:
        if self.violation > 0:
            return f"not feasible: a constraint is broken by {self.violation:.3g}"
        if not math.isfinite(self.gap):
            return "no bound could be proved"
        verb = "within" if self.optimal else "above"
        return (
            f"objective {self.objective:.10g}, lower bound {self.lower_bound:.10g}, "
            f"gap {self.gap:.1e} ({verb} the tolerance {self.tol:g})"
        )
