"""The certificate that a user sees, and a constructor for each kind of evidence."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

Evidence = Literal[
    "duality_gap", "exhaustive_search", "closed_form", "stationarity", "eigen_residual"
]
_WITHOUT_BOUND = ("stationarity", "eigen_residual")


@dataclass(frozen=True)
class Certificate:
    """A proof of how good an answer is. Its kind says what it proves.

    Attributes
    ----------
    kind : str
        "duality_gap": a lower bound, computed apart from the solver. "exhaustive_search": a lower
        bound that is the search's own. "closed_form": a formula for the optimum, checked for
        stationarity. "stationarity": no first-order gain is left, and there is no bound.
        "eigen_residual": the vectors are orthonormal eigenvectors, and there is no bound.
    objective : float
        The objective at the answer.
    lower_bound : float
        No point that meets the constraints has a smaller objective. -inf where none is proved.
    gap : float
        (objective - lower_bound) / objective, with the objective measured from the saturated
        model, and less what rounding the answer to double precision can cost. For eigenvectors,
        their largest relative residual.
    violation : float
        By how much the answer breaks its worst constraint: in w's units for a bound, and as a share
        of the constraint's own scale for any other. For eigenvectors, the largest entry of VᵀV - I.
    feasible : bool
        Whether bounds hold exactly, and other constraints to 1e-9 of their scale.
    tol : float
        What the gap, or the stationarity, is held to.
    stationarity : float or None
        For a non-convex problem: how far, relative to its scale, the slope is from zero. For L0,
        Integer and Binary: the gap of the convex problem that is left when their pattern is fixed.
    """

    kind: Evidence
    objective: float
    lower_bound: float
    gap: float
    violation: float
    tol: float
    feasible: bool = True
    stationarity: float | None = None
    _words: ClassVar[tuple[str, str]] = "least", "lower"

    def __post_init__(self) -> None:
        if self.kind in _WITHOUT_BOUND and math.isfinite(self.bound):
            raise ValueError(f"A certificate of {self.kind} proves no lower bound.")
        if self.kind in ("stationarity", "closed_form") and self.stationarity is None:
            raise ValueError(f"A certificate of {self.kind} needs a stationarity.")

    @property
    def upper_bound(self) -> float:
        """The optimum is no greater. For a maximum this is what is proved."""
        return self.objective

    @property
    def bound(self) -> float:
        """The one that is proved: `lower_bound` for a minimum, and `upper_bound` for a maximum."""
        return self.lower_bound

    @property
    def optimal(self) -> bool:
        """Whether the answer is feasible and its gap is within `tol`."""
        return self.kind != "stationarity" and self.gap <= self.tol and self.feasible

    @property
    def stationary(self) -> bool:
        """Whether the answer to a non-convex problem is feasible, and stationary within `tol`."""
        return self.stationarity is not None and self.stationarity <= self.tol and self.feasible

    def __str__(self) -> str:
        held = f"({'within' if self.optimal else 'above'} the tolerance {self.tol:g})"
        if self.kind == "eigen_residual":
            return f"eigen-residual {self.gap:.1e} {held}, orthonormal to {self.violation:.1e}"
        if not self.feasible:
            return f"not feasible: a constraint is broken by {self.violation:.3g}"
        objective = f"objective {self.objective:.10g}"
        left = "" if self.stationarity is None else f", stationarity {self.stationarity:.1e}"
        if self.kind == "closed_form":
            return f"{objective}, which is the {self._words[0]} by a formula{left}"
        if not math.isfinite(self.gap):
            return objective + left if left else "no bound could be proved"
        source = ", by exhaustive search" * (self.kind == "exhaustive_search")
        if self.gap == 0 and self.upper_bound - self.lower_bound > self.tol * abs(self.objective):
            return f"{objective}, which is the {self._words[0]} to within rounding{source}"
        bound = f"{self._words[1]} bound {self.bound:.10g}{source}"
        return f"{objective}, {bound}, gap {self.gap:.1e} {held}" + ("" if self.optimal else left)


@dataclass(frozen=True)
class OfMaximum(Certificate):
    """The answer itself is the lower bound, and `upper_bound` is proved."""

    ceiling: float = math.inf
    _words = "greatest", "upper"

    @classmethod
    def of(cls, least: Certificate) -> "OfMaximum":
        """From that of minus the objective."""
        value = 0.0 - least.objective
        rest = least.gap, least.violation, least.tol, least.feasible, least.stationarity
        return cls(least.kind, value, value, *rest, 0.0 - least.lower_bound)

    @property
    def upper_bound(self) -> float:
        return self.ceiling

    @property
    def bound(self) -> float:
        return self.ceiling


def by_duality(
    objective: float,
    lower_bound: float,
    gap: float,
    tol: float,
    *,
    violation: float = 0.0,
    feasible: bool = True,
    stationarity: float | None = None,
) -> Certificate:
    """From a feasible dual point. `gap` is relative to whatever scale the model has."""
    return Certificate(
        "duality_gap", objective, lower_bound, gap, violation, tol, feasible, stationarity
    )


def by_stationarity(objective: float, stationarity: float, tol: float) -> Certificate:
    """From the first-order conditions at a feasible point."""
    return Certificate("stationarity", objective, -math.inf, math.inf, 0.0, tol, True, stationarity)


def by_closed_form(objective: float, stationarity: float, tol: float) -> Certificate:
    """From a formula for the optimum. One that is not even stationary proves no bound."""
    if not stationarity <= tol:
        return by_stationarity(objective, stationarity, tol)
    return Certificate("closed_form", objective, objective, 0.0, 0.0, tol, True, stationarity)


def by_eigen_residual(
    objective: float, residual: float, skew: float, tol: float, most_skew: float
) -> Certificate:
    """From the vectors' residuals, and their `skew` from being orthonormal.

    Any eigenvectors pass, and not only the leading ones, so nothing bounds the objective.
    """
    is_orthonormal = skew <= most_skew
    return Certificate("eigen_residual", objective, -math.inf, residual, skew, tol, is_orthonormal)


def scaled(proof: Certificate, factor: float) -> Certificate:
    """For the objective times a positive factor."""
    lower = factor * proof.lower_bound if math.isfinite(proof.lower_bound) else proof.lower_bound
    return replace(proof, objective=factor * proof.objective, lower_bound=lower)


def shifted(proof: Certificate, objective: float) -> Certificate:
    """For the objective plus a constant, which makes it this at the answer."""
    excess = proof.objective - proof.lower_bound
    return replace(proof, objective=objective, lower_bound=objective - excess)
