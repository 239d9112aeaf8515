"""A user's values in a message."""

from collections.abc import Sequence

import numpy as np

from fitproof.display.language import Phrase, joined
from fitproof.display.phrases import counted


def shown(value: object) -> str:
    """Quote a user's value for a message: short, and with control characters escaped."""
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= 80 else text[:77] + "..."


def listed(values: Sequence[object], most: int = 10) -> Phrase:
    """Quote the first few values, and count the rest."""
    return counted(joined(map(shown, values[:most])), len(values), most)
