"""Regression and optimisation modelling, with a proof of how good each answer is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fitproof.certificate.certificate import Certificate
from fitproof.errors import (
    FitproofError,
    InfeasibleError,
    InputError,
    StoppedWarning,
    UnboundedError,
)
from fitproof.solve.cross_validation import CrossValidation, cross_validate
from fitproof.solve.path import Path, path
from fitproof.solve.problem import Problem, minimize
from fitproof.solve.solution import Solution
from fitproof.terms.constraints import Box, NonNegative
from fitproof.terms.losses import Logistic, Poisson, SquaredError
from fitproof.terms.penalties import L1, SquaredL2
