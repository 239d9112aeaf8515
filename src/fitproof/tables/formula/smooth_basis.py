"""The columns of s(x): a natural cubic spline, written so that its roughness is a plain ridge.

The first column is x itself, standardised. The coefficients of the others have ∫f″² as their sum of
squares, up to a factor. On the fitted rows all have the mean zero, and are nearly orthogonal.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fitproof.arrays import Floats
from fitproof.display.language import say

# Twice mgcv's. `grown` doubles it where the residuals ask for more, up to the most.
USUAL_KNOTS, MOST_KNOTS = 20, 160
# So many quantiles show the spread of x well enough to make the columns orthogonal.
_SAMPLE = 1000


def smooth(x: Floats, state: dict[str, Any], k: int | None = None) -> Floats:
    """`k` knots give k - 1 columns. Beyond the outer knots they are linear."""
    if k is not None and not (isinstance(k, int) and 3 <= k <= MOST_KNOTS):
        raise ValueError(
            say(
                f"k must be a whole number from 3 to {MOST_KNOTS}",
                f"k 须为 3 到 {MOST_KNOTS} 的整数",
            )
        )
    codes, values = pd.factorize(x)  # Measurements repeat, so each is worked out once.
    if "table" not in state:
        _learn(state, values, np.bincount(codes), state.get("k", k or USUAL_KNOTS))
    columns = _pieces(np.array(state["knots"]), values) @ np.array(state["table"])
    return np.asarray(columns.T if len(values) == len(x) else columns.take(codes, axis=0).T)


def _learn(state: dict[str, Any], values: Floats, counts: Any, count: int) -> None:
    if len(values) < 3:
        raise ValueError(say("it needs 3 different values", "至少需要 3 个不同的取值"))
    order = np.argsort(values)
    values, counts = values[order], counts[order]
    knots = values[np.rint(np.linspace(0, len(values) - 1, min(count, len(values)))).astype(int)]
    table = _with_plain_ridge(knots)
    ranks = (np.arange(_SAMPLE) + 0.5) * counts.sum() / _SAMPLE
    sample = _pieces(knots, np.append(values[counts.cumsum().searchsorted(ranks)], knots)) @ table
    table[:, 2:] -= table[:, :2] @ (lines := np.linalg.lstsq(sample[:, :2], sample[:, 2:])[0])
    _, sizes, turns = np.linalg.svd(sample[:, 2:] - sample[:, :2] @ lines, full_matrices=False)
    table[:, 2:] = table[:, 2:] @ turns.T * (len(sample) ** 0.5 / sizes[0])
    table[:, 1] /= sample[:, 1].std()
    means = (counts / counts.sum()) @ _pieces(knots, values) @ table[:, 1:]
    state.update(knots=knots.tolist(), table=(table[:, 1:] - np.outer(table[:, 0], means)).tolist())


def _with_plain_ridge(knots: Floats) -> Floats:
    """Values at the knots, and then second derivatives: of 1, of x, and of curves of roughness 1.

    All are on the scale on which the knots span 1.
    """
    count, gaps = len(knots), np.diff(knots) / (knots[-1] - knots[0])
    mass = np.diag((gaps[1:] + gaps[:-1]) / 3) + np.diag(gaps[1:-1] / 6, -1)
    bends = np.pad(np.linalg.inv(np.linalg.cholesky(mass)).T, ((1, 1), (0, 0)))
    # Each chord's slope differs from the last by the bend that lies between them.
    h = gaps[:, None]
    turns = (h[:-1] * bends[:-2] + 2 * (h[:-1] + h[1:]) * bends[1:-1] + h[1:] * bends[2:]) / 6
    slopes = np.pad(turns.cumsum(axis=0), ((1, 0), (0, 0)))
    slopes -= slopes[count // 2]
    heights = np.pad((h * slopes).cumsum(axis=0), ((1, 0), (0, 0)))
    line = np.append(0, gaps.cumsum())
    plain = np.column_stack([np.ones(count), line - line[count // 2]])
    return np.block([[plain, heights - heights[count // 2]], [0 * plain, bends]])


def _pieces(knots: Floats, x: Floats) -> Any:
    """The sparse matrix that gives a spline at x from its values and bends at the knots."""
    count = len(knots)
    left = knots[1:-1].searchsorted(x, "right")
    width = np.diff(knots)[left]
    after = (x - knots[left]) / width
    inside, squares = after.clip(0, 1), (width / (knots[-1] - knots[0])) ** 2 / 6

    def bent(share: Floats, within: Floats) -> Floats:
        """t³ - t, continued along its tangent."""
        return np.asarray(squares * (within * within * (3 * share - 2 * within) - share))

    entries = np.column_stack([1 - after, after, bent(1 - after, 1 - inside), bent(after, inside)])
    places = left[:, None] + [0, 1, count, count + 1]
    starts = 4 * np.arange(len(x) + 1)
    return sparse.csr_array((entries.ravel(), places.ravel(), starts), (len(x), 2 * count))
