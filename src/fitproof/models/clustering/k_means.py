"""Weighted k-means. Its restarts run side by side, so that each call into NumPy serves them all."""

import math
from typing import Any

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.operators.matrix import BLOCK_ENTRIES
from fitproof.threads import checkpoint, map_threads, split, sum_threads

# scikit-learn's count for spectral clustering. One start often misses a small cluster.
RESTARTS = 10
# As in scikit-learn: the most steps, and the share of the variance within which centres are still.
_MOST_STEPS, _STILL = 300, 1e-4
# Enough points to place a centre within a few percent of its cluster's spread.
_MOST_SAMPLED = 2000


def k_means(rows: Floats, copies: Floats, k: int, seed: int, restarts: int = RESTARTS) -> Indices:
    """Each row's cluster, from the best of several runs."""
    rng, everyone = np.random.default_rng(seed), _Rows(rows, copies)
    # A sample that is not much smaller than the data would not pay for the polish.
    if len(rows) <= 5 * _MOST_SAMPLED:
        return everyone.labels(everyone.best(everyone.starts(k, restarts, rng)))
    # Restarts run on a sample. It is weighted, so that a small far cluster is not missed.
    chance = everyone.table[-1] * copies
    chance = chance / chance.sum() + copies / copies.sum()
    drawn = rng.choice(len(rows), _MOST_SAMPLED + 50 * k, p=chance / chance.sum())
    sample = _Rows(rows[drawn], (copies / chance)[drawn])
    return everyone.labels(everyone.best(sample.best(sample.starts(k, restarts, rng))[None]))


class _Rows:
    """A column of `table` is a row, a one, and the row's squared length."""

    def __init__(self, rows: Floats, weights: Floats) -> None:
        self.rows, self.weights = rows, weights
        self.table = np.vstack([rows.T, np.ones(len(rows)), np.einsum("ij,ij->i", rows, rows)])
        self.table = np.ascontiguousarray(self.table)

    def squares(self, centres: Floats, span: slice = slice(None)) -> Floats:
        """The squared distances from centres, which have any leading axes, to these rows."""
        own = np.sum(centres * centres, axis=-1, keepdims=True)
        left = np.concatenate([-2 * centres, own, np.ones_like(own)], axis=-1)
        found: Floats = left.reshape(-1, len(self.table)) @ self.table[:, span]
        return found.reshape(*centres.shape[:-1], -1)

    def spans(self, centres: Floats) -> list[slice]:
        count = math.prod(centres.shape[:-1])
        return split(len(self.rows), len(self.rows) * count // (2 * BLOCK_ENTRIES))

    def starts(self, k: int, count: int, rng: np.random.Generator) -> Floats:
        """Greedy k-means++: each centre is the best of a few, drawn by their squared distance."""
        runs, near = np.arange(count), np.ones((count, len(self.rows)))
        centres = np.empty((count, k, self.rows.shape[1]))
        for j in range(k):
            checkpoint()
            totals = np.cumsum(near * self.weights, axis=1)
            marks = rng.random((count, 2 + int(math.log(k)) if j else 1)) * totals[:, -1:]
            drawn = np.array(
                [each.searchsorted(at) for each, at in zip(totals, marks, strict=True)]
            )
            squares = self.squares(self.rows[drawn])
            np.abs(squares, out=squares)  # Rounding can take a zero below itself.
            if j:
                np.minimum(squares, near[:, None], out=squares)
            best = (squares @ self.weights).argmin(axis=1)
            centres[:, j], near = self.rows[drawn[runs, best]], squares[runs, best]
        return centres

    def best(self, centres: Floats) -> Floats:
        """Take Lloyd's steps from each set of centres, in place. Gives the set that ends best."""
        weighted = (self.table[:-1] * self.weights).T
        still = _STILL * self.table[:-2].var(axis=1).mean()
        costs, moving = np.zeros(len(centres)), np.arange(len(centres))

        def totals_of(span: slice) -> Any:
            squares = self.squares(before, span)
            least = squares.min(axis=1, keepdims=True)
            members = np.equal(squares, least, out=squares).reshape(-1, least.shape[-1])
            sums = (members @ weighted[span]).reshape(len(before), -1)
            return np.column_stack([sums, least[:, 0] @ self.weights[span]])

        for _ in range(_MOST_STEPS):
            checkpoint()
            totals = sum_threads(totals_of, self.spans(before := centres[moving]))
            sums, costs[moving] = totals[:, :-1].reshape(*before.shape[:2], -1), totals[:, -1]
            sizes = sums[..., -1:]
            after = np.divide(sums[..., :-1], sizes, out=before.copy(), where=sizes > 0)
            for run, j, _ in np.argwhere(sizes == 0):  # It takes the row that is served worst.
                after[run, j] = self.rows[self._nearest(after[run], np.min).argmax()]
            centres[moving] = after
            if not len(moving := moving[np.sum((after - before) ** 2, axis=(1, 2)) > still]):
                break
        return np.asarray(centres[costs.argmin()])

    def labels(self, centres: Floats) -> Indices:
        return np.asarray(self._nearest(centres, np.argmin))

    def _nearest(self, centres: Floats, pick: Any) -> Any:
        found = map_threads(lambda span: pick(self.squares(centres, span), 0), self.spans(centres))
        return np.concatenate(found)
