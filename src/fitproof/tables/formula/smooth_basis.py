"""The columns of s(x): a natural cubic spline, written so that its roughness is a plain ridge.

The first column is x itself, standardised. The coefficients of the others have ∫f″² as their sum of
squares, up to a factor. On the fitted rows all have the mean zero, and are nearly orthogonal.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.threads import own_threads

# By default 2·∛rows within these limits, since more rows show finer bends. mgcv takes 10. A fit
# takes more where its residuals ask for them, up to the most.
_USUAL_KNOTS, MOST_KNOTS = (20, 80), 160
# So many quantiles show the spread of x well enough to make the columns orthogonal.
_SAMPLE = 400


def smooth(x: Floats, state: dict[str, Any], k: int | None = None) -> Floats:
    """Learns `k` knots, for k - 1 columns, and gives x as it is: `columns_at` writes them out."""
    if k is not None and not (isinstance(k, int) and 3 <= k <= MOST_KNOTS):
        most = MOST_KNOTS
        raise ValueError(
            say(f"k must be a whole number from 3 to {most}", f"k 须为 3 到 {most} 的整数")
        )
    if "table" not in state:
        values, counts = np.unique(x, return_counts=True)
        usual = int(np.clip(2 * np.cbrt(len(x)), *_USUAL_KNOTS))
        with own_threads():
            _learn(state, values, counts, state.get("k", k or usual))
    return x[np.newaxis]


def columns_at(x: Floats, state: dict[str, Any]) -> Floats:
    """A row for each column. Beyond the outer knots they are linear."""
    table = np.array(state["table"])
    return np.asarray((pieces_at(np.array(state["knots"]), x) @ table).T)


def line_at(x: Floats, state: dict[str, Any]) -> Floats:
    """The first column."""
    knots, table = state["knots"], state["table"]
    low, high = table[0][0], table[len(knots) - 1][0]
    return np.asarray(low + (x - knots[0]) * ((high - low) / (knots[-1] - knots[0])))


def _learn(state: dict[str, Any], values: Floats, counts: Any, count: int) -> None:
    if len(values) < 3:
        raise ValueError(say("it needs 3 different values", "至少需要 3 个不同的取值"))
    knots = values[np.rint(np.linspace(0, len(values) - 1, min(count, len(values)))).astype(int)]
    table = _with_plain_ridge(knots)
    ranks = (np.arange(_SAMPLE) + 0.5) * counts.sum() / _SAMPLE
    sample = pieces_at(knots, np.append(values[counts.cumsum().searchsorted(ranks)], knots)) @ table
    gram = sample.T @ sample / len(sample)
    lines = np.linalg.solve(gram[:2, :2], gram[:2, 2:])
    squares, turns = np.linalg.eigh(gram[2:, 2:] - gram[2:, :2] @ lines)
    table[:, 2:] = (table[:, 2:] - table[:, :2] @ lines) @ turns[:, ::-1] / squares[-1] ** 0.5
    table[:, 1] /= sample[:, 1].std()
    means = (counts / counts.sum()) @ pieces_at(knots, values) @ table[:, 1:]
    state.update(knots=knots.tolist(), table=(table[:, 1:] - np.outer(table[:, 0], means)).tolist())


def _with_plain_ridge(knots: Floats) -> Floats:
    """Values at the knots, and then second derivatives: of 1, of x, and of curves of roughness 1.

    All are on the scale on which the knots span 1.
    """
    count, gaps = len(knots), np.diff(knots) / (knots[-1] - knots[0])
    mass = np.diag((gaps[1:] + gaps[:-1]) / 3) + np.diag(gaps[1:-1] / 6, -1)
    bends = np.pad(lapack.dtrtri(np.linalg.cholesky(mass).T)[0], ((1, 1), (0, 0)))
    # Each chord's slope differs from the last by the bend that lies between them.
    h = gaps[:, None]
    turns = (h[:-1] * bends[:-2] + 2 * (h[:-1] + h[1:]) * bends[1:-1] + h[1:] * bends[2:]) / 6
    slopes = np.pad(turns.cumsum(axis=0), ((1, 0), (0, 0)))
    slopes -= slopes[count // 2]
    heights = np.pad((h * slopes).cumsum(axis=0), ((1, 0), (0, 0)))
    line = np.append(0, gaps.cumsum())
    plain = np.column_stack([np.ones(count), line - line[count // 2]])
    return np.block([[plain, heights - heights[count // 2]], [0 * plain, bends]])


def pieces_at(knots: Floats, x: Floats) -> Any:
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
