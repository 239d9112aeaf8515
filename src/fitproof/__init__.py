"""Regression and optimisation modelling, with a proof of how good each answer is."""

from fitproof.errors import (
    FitproofError,
    InfeasibleError,
    InputError,
    StoppedWarning,
    UnboundedError,
)

__all__ = ["FitproofError", "InfeasibleError", "InputError", "StoppedWarning", "UnboundedError"]
