"""Checks of data and parameters, which all end in an InputError."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from fitproof.arrays import Floats, every, non_negative, number, refuse_masked
from fitproof.errors import InputError

# Rounding may keep a smaller gap from being proved, and scikit-learn's users often pass tol=0.
_TIGHTEST = 1e-10
# The options of scikit-learn's checks that any plain array of finite numbers meets.
_MET = {"reset", "ensure_all_finite", "multi_output", "y_numeric"}
# Beside more entries than this, the fixed cost of those checks is nothing.
_CHECKED_HERE = 1 << 20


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
    if _are_ready(estimator, data, options):
        if options.get("reset", True):
            estimator.n_features_in_ = data[0].shape[1]
        return data if len(data) > 1 else data[0]
    refuse_masks(**dict(zip("Xy", data, strict=False)))
    with as_input_errors():
        return validate_data(estimator, *data, **{"accept_sparse": ["csr", "csc"], **options})


def is_plain(values: Any, dimensions: int, kinds: str = "fiu") -> bool:
    """Whether it is a NumPy array of numbers with some entries, and nothing more."""
    is_array = type(values) is np.ndarray and values.ndim == dimensions
    return is_array and values.size > 0 and values.dtype.kind in kinds


def _is_compressed(X: Any) -> bool:
    is_table = sparse.issparse(X) and X.format in ("csr", "csc") and X.ndim == 2
    return bool(is_table and min(X.shape) > 0 and X.dtype.kind in "fiu")


def _are_ready(estimator: Any, data: tuple[Any, ...], options: dict[str, Any]) -> bool:
    """Whether scikit-learn would pass the data as they are. Asking it costs a small fit's time."""
    X, *targets = data
    is_checked = options.get("ensure_all_finite", True)
    is_matrix = is_plain(X, 2) or (not is_checked and _is_compressed(X))
    if not (is_matrix and options.keys() <= _MET) or hasattr(estimator, "feature_names_in_"):
        return False
    if options.get("reset", True):
        if not (targets and is_plain(y := targets[0], 1) and len(y) == X.shape[0]):
            return False
    elif targets or X.shape[1] != getattr(estimator, "n_features_in_", None):
        return False
    checked = data if is_checked else targets
    return all(each.size <= _CHECKED_HERE and every(np.isfinite(each)) for each in checked)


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
