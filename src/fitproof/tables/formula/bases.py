"""Functions that turn one variable into several columns: poly() and bs().

Each takes the variable, a state that it fills on first use and reuses after, and its options.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A wider basis is a slip of the keys, such as a year given as the degree.
MAX_WIDTH = 100

Array = NDArray[np.float64]


def _poly(x: Array, state: dict[str, Any], degree: int = 1, raw: bool = False) -> Array:
    _check_size("degree", degree)
    if raw:
        return np.array([np.float_power(x, power + 1) for power in range(degree)])
    from formulaic.transforms import poly  # type: ignore[import-untyped]

    if not state and len(np.unique(x)) <= degree:
        raise ValueError("the degree must be less than the number of distinct values")
    # formulaic keys its recurrence by integers, which JSON cannot do.
    recurrence = {key: dict(enumerate(values)) for key, values in state.items()}
    basis = np.asarray(poly(x, degree, _state=recurrence)).T
    for key, values in recurrence.items():
        state.setdefault(key, [float(values[order]) for order in range(len(values))])
    return basis


def _spline(
    x: Array,
    state: dict[str, Any],
    df: int | None = None,
    knots: list[float] | None = None,
    degree: int = 3,
) -> Array:
    from formulaic.transforms import basis_spline

    _check_size("degree", degree)
    _check_size("df", len(knots or []) + degree if df is None else df)
    if state and ((x < state["lower_bound"]) | (x > state["upper_bound"])).any():
        fitted = f"{state['lower_bound']:g} to {state['upper_bound']:g}"
        raise ValueError(f"a value lies outside the range that was fitted, {fitted}")
    if knots and not state and not (x.min() < min(knots) <= max(knots) < x.max()):
        raise ValueError("the knots must lie inside the range of the data")
    knots = sorted(knots) if knots else None
    return np.array(list(basis_spline(x, df, knots, degree, _state=state).values()))


def _check_size(option: str, value: object) -> None:
    if not isinstance(value, int) or not 1 <= value <= MAX_WIDTH:
        raise ValueError(f"{option} must be a whole number from 1 to {MAX_WIDTH}")


BASES: dict[str, Callable[..., Array]] = {"poly": _poly, "bs": _spline}
