"""Pointwise intervals for a chance of survival, and the times at which it is asked for."""

from typing import Any

import numpy as np

from fitproof.arrays import Floats, vector
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference.delta import Ends
from fitproof.tables.columns.table import shown

SCALES = ("log", "log-log", "plain")
# S is zero long before, and an infinite hazard would make NaN of its band.
_LOG_OF_HUGE = 600.0


def check_scale(scale: object, option: str, others: tuple[str, ...] = ()) -> None:
    if not (isinstance(scale, str) and scale in (*others, *SCALES)):
        words = [f'"{each}"' for each in (*others, *SCALES)]
        raise InputError(
            say(
                f"{option} must be {', '.join(words[:-1])} or {words[-1]}, not {shown(scale)}.",
                f"{option} 只能是 {'、'.join(words[:-1])} 或 {words[-1]}，不能是 {shown(scale)}。",
            )
        )


def band(log_hazard: Floats, half: Floats, scale: str) -> Ends:
    """Of S = exp(-H), where `half` is z times the standard error of log H.

    The interval is symmetric in log S, in log(-log S) or in S itself, and is cut at 0 and 1.
    """
    with np.errstate(all="ignore"):
        if scale == "log-log":
            return np.exp(-np.exp(log_hazard + half)), np.exp(-np.exp(log_hazard - half))
        hazard = np.exp(np.minimum(log_hazard, _LOG_OF_HUGE))
        if scale == "log":
            return np.exp(-hazard * (1 + half)), np.exp(hazard * np.minimum(half - 1, 0))
        chance = np.exp(-hazard)
        reach = chance * hazard * half
        return np.maximum(chance - reach, 0), np.minimum(chance + reach, 1)


def checked_times(times: Any) -> Floats:
    values = vector([times] if np.isscalar(times) else times, "times")
    if (values < 0).any():
        least = f"{values.min():g}"
        raise InputError(
            say(
                f"times cannot be negative, but one is {least}.",
                f"times 不能为负，但含有 {least}。",
            )
        )
    return values
