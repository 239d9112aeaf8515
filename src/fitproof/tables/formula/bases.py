"""Functions that turn one variable into several columns: poly(), bs(), ns() and s().

Each takes the variable, a state that it fills on first use and reuses after, and its options.
"""

from collections.abc import Callable
from math import factorial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitproof.display.language import say
from fitproof.tables.formula.smooth_basis import smooth

# A wider basis is a slip of the keys, such as a year given as the degree.
MAX_WIDTH = 100

Array = NDArray[np.float64]


def _poly(x: Array, state: dict[str, Any], degree: int = 1, raw: bool = False) -> Array:
    _check_size("degree", degree)
    if raw:
        return np.array([np.float_power(x, power + 1) for power in range(degree)])
    from formulaic.transforms import poly  # type: ignore[import-untyped]

    if not state and len(np.unique(x)) <= degree:
        raise ValueError(
            say(
                "the degree must be less than the number of distinct values",
                "次数必须小于不同取值的个数",
            )
        )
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
    knots = _listed(knots)
    _check_size("df", len(knots) + degree if df is None else df)
    if knots and not state:
        _check_knots(knots, x.min(), x.max())
    columns = basis_spline(x, df, knots or None, degree, extrapolation="extend", _state=state)
    return np.array(list(columns.values()))


def _natural(
    x: Array,
    state: dict[str, Any],
    df: int | None = None,
    knots: list[float] | None = None,
    boundary_knots: list[float] | None = None,
) -> Array:
    """R's basis: the mixes of cubic B-splines with no bend at the ends. Beyond, it is linear."""
    _check_size("df", len(_listed(knots)) + 1 if df is None or knots is not None else df)
    if not state:
        low, high = _listed(boundary_knots) or (float(x.min()), float(x.max()))
        inner = _listed(knots) or _quantiles(x[(low <= x) & (x <= high)], df or 1, low, high)
        _check_knots(inner, low, high)
        state.update(lower_bound=low, upper_bound=high, knots=[low] * 4 + inner + [high] * 4)
    padded = np.array(state["knots"])
    breaks = np.unique(padded)
    mixes = np.linalg.qr(_b_splines(padded, breaks[[0, -1]], 2)[1:], "complete")[0][:, 2:]
    # Each piece is its Taylor series about its start. The first and the last are straight lines.
    starts, piece = np.append(breaks[0], breaks), np.searchsorted(breaks, x, "right")
    series = np.array(
        [mixes.T @ _b_splines(padded, starts, k)[1:] / factorial(k) for k in range(4)]
    )
    series[2:, :, [0, -1]] = 0
    basis, step = series[3].take(piece, axis=1), x - starts[piece]
    for coefficients in series[2::-1]:
        for column, own in zip(basis, coefficients, strict=True):
            column *= step
            column += own.take(piece)
    return np.asarray(basis)


def _quantiles(x: Array, pieces: int, low: float, high: float) -> list[float]:
    """A knot that ties put on an end moves an eighth of the way to the next, as in R."""
    knots = np.quantile(x, np.arange(1, pieces) / pieces)
    for end in (low, high):
        if len(others := knots[knots != end]):
            knots[knots == end] += (others[np.argmin(abs(others - end))] - end) / 8
    return [float(each) for each in knots]


def _b_splines(knots: Array, x: Array, derivative: int = 0) -> Array:
    """By de Boor's recurrence on the four cubics that are not zero at each value."""
    count = len(knots) - 4
    span, values = np.searchsorted(knots[4:count], x, "right") + 3, [np.ones(len(x))]
    near = {step: knots[span + step] for step in range(-2, 4)}
    for degree in (1, 2, 3):
        raised: list[Any] = [0.0]
        for k, value in enumerate(values):
            left, right = near[k + 1 - degree], near[k + 1]
            share = value / (right - left)
            down, up = (-degree, degree) if degree > 3 - derivative else (right - x, x - left)
            raised[k:] = raised[k] + down * share, up * share
        values = raised
    basis = np.zeros((count, len(x)))
    basis[span + np.arange(-3, 1)[:, None], np.arange(len(x))] = values
    return basis


def _listed(knots: Any) -> list[float]:
    return [] if knots is None else sorted(map(float, np.ravel(knots)))


def _check_knots(knots: list[float], low: float, high: float) -> None:
    if not (low < high and all(low < knot < high for knot in knots)):
        raise ValueError(
            say("the knots must lie inside the range of the data", "节点须位于数据的范围之内")
        )


def places_knots(basis: str | None, unnamed: list[Any], named: dict[str, Any]) -> bool:
    """Whether a basis has knots that only all the values at once can place."""
    if basis == "ns":
        return not {"knots", "Boundary.knots"} <= named.keys()
    return basis == "bs" and bool(unnamed or "df" in named)


def _check_size(option: str, value: object) -> None:
    if not isinstance(value, int) or not 1 <= value <= MAX_WIDTH:
        raise ValueError(
            say(
                f"{option} must be a whole number from 1 to {MAX_WIDTH}",
                f"{option} 必须是 1 到 {MAX_WIDTH} 的整数",
            )
        )


BASES: dict[str, Callable[..., Array]] = {"poly": _poly, "bs": _spline, "ns": _natural, "s": smooth}
