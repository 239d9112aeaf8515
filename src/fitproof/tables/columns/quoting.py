"""A user's values in a message."""

from collections.abc import Sequence

import numpy as np


def shown(value: object) -> str:
    """Quote a user's value for a message: short, and with control characters escaped."""
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= 80 else text[:77] + "..."


def listed(values: Sequence[object], most: int = 10) -> str:
    """Quote the first few values, and count the rest."""
    rest = f" and {len(values) - most} more" if len(values) > most else ""
    return ", ".join(map(shown, values[:most])) + rest
