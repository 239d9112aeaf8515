"""Checks of data and parameters, which all end in an InputError."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from fitproof.arrays import Floats, non_negative, number, refuse_masked
from fitproof.errors import InputError

# Rounding may keep a smaller gap from being proved, and scikit-learn's users often pass tol=0.
_TIGHTEST = 1e-10


@contextmanager
def as_input_errors() -> Iterator[None]:
    """Raise scikit-learn's complaints about input as our own."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(str(error)) from error


def validated(estimator: Any, *data: Any, **options: Any) -> Any:
    """X, or X and y, as arrays. The estimator records or compares the columns' names."""
    refuse_masks(**dict(zip("Xy", data, strict=False)))
    with as_input_errors():
        return validate_data(estimator, *data, **{"accept_sparse": ["csr", "csc"], **options})


def refuse_masks(**arguments: Any) -> None:
    """scikit-learn's checks drop a mask, and read the values under it."""
    for name, values in arguments.items():
        refuse_masked(values, name)


def column_names(estimator: Any) -> tuple[str, ...]:
    default = (f"x{j}" for j in range(estimator.n_features_in_))
    return tuple(getattr(estimator, "feature_names_in_", default))


def row_weights(sample_weight: Any, n: int) -> Floats | None:
    if sample_weight is None:
        return None
    given = np.full(n, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights = non_negative(given, "sample_weight", n)
    if not weights.any():
        raise InputError("Every sample weight is zero, so no row counts.")
    return weights


def tightened(tol: Any, default: float) -> float:
    """The gap to prove. scikit-learn's `tol` can ask for more than our default, never for less."""
    return default if tol is None else min(max(number(tol, "tol"), _TIGHTEST), default)


def share(value: Any, name: str) -> float:
    if number(value, name) > 1:
        raise InputError(f"{name} must be between 0 and 1, not {value!r}.")
    return float(value)


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def one_of(value: Any, name: str, choices: Collection[str | None]) -> Any:
    if not (isinstance(value, str | None) and value in choices):
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value
