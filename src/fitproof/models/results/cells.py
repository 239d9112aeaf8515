"""The cells of a table of estimates, as a journal would have them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from fitproof.display import text
from fitproof.display.document import Grid
from fitproof.display.language import joined, say

Cells = dict[str, list[str]]
# The usual levels of one, two and three stars.
_LEVELS = 0.05, 0.01, 0.001


def starred(estimate: float, p_value: float) -> str:
    return text.number(estimate) + "*" * sum(p_value < level for level in _LEVELS)


def star_key() -> str:
    return joined(f"{'*' * count} p < {level}" for count, level in enumerate(_LEVELS, 1))


def interval_title(is_bayesian: bool = False) -> str:
    if is_bayesian:
        return say("95% credible interval", "95% 后验区间")
    return say("95% CI", "95% 置信区间")


def intervals(lower: pd.Series, upper: pd.Series) -> list[str]:
    return [
        "-" if np.isnan(low) else f"({text.number(low)}, {text.number(high)})"
        for low, high in zip(lower.tolist(), upper.tolist(), strict=True)
    ]


def numbers(values: pd.Series) -> list[str]:
    return list(map(text.number, values.tolist()))


def wald_cells(table: pd.DataFrame) -> Cells:
    """The columns of t or z, and of p."""
    name = "t" if "t" in table else "z"
    return {
        name: list(map(text.statistic, table[name])),
        say("p", "P 值"): list(map(text.p_value, table["p_value"])),
    }


def filled_grid(corner: str, labels: Iterable[str], cells: Cells, caption: str) -> Grid:
    """A table of the columns that hold anything."""
    kept = {title: column for title, column in cells.items() if set(column) != {"-"}}
    return Grid([corner, *kept], list(zip(labels, *kept.values(), strict=True)), caption)


def flattened(predictions: Any, has_interval: bool) -> pd.DataFrame:
    """What `predict` gives, under headers of one line. A class's chance is named P(class)."""
    frame: pd.DataFrame = predictions.to_frame() if predictions.ndim == 1 else predictions
    names: Any = frame.columns
    if names.nlevels == 2:
        frame.columns = [f"P({name}) {side}".removesuffix(" fit") for side, name in names]
    elif predictions.ndim == 2 and not has_interval:
        frame.columns = [f"P({name})" for name in names]
    return frame
