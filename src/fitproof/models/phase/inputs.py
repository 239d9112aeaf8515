"""Checks of input that may be complex."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitproof.arrays import LARGEST, real_array, refuse_entry
from fitproof.display.language import say
from fitproof.errors import InputError

Numbers = NDArray[Any]


def numbers(values: Any, name: str) -> Numbers:
    """Finite numbers in double precision, real or complex. It may be the caller's own array."""
    try:
        is_complex = np.iscomplexobj(values) and not np.ma.is_masked(values)
    except ValueError:  # Ragged lists, which real_array refuses in words.
        is_complex = False
    array: Numbers = np.asarray(values) if is_complex else real_array(values, name)
    array = array.astype(np.complex128 if is_complex else np.float64, copy=False)
    for place in np.argwhere(~(np.abs(array) <= LARGEST))[:1]:
        raise refuse_entry(
            name,
            abs(array[tuple(place)]),
            say(f"position {place.tolist()}", f"位置 {place.tolist()} "),
        )
    return array


def whole(value: Any, name: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(
            say(
                f"{name} must be a whole number, {least} or more, not {value!r}.",
                f"{name} 必须是不小于 {least} 的整数，不能是 {value!r}。",
            )
        )
    return int(value)
