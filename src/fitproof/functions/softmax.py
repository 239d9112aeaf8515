"""The multinomial log-likelihood as a function of the predictions, which come class by class."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices
from fitproof.functions.smooth import CoupledFunction, Escapes
from fitproof.operators.curvature import Coupled


class Softmax(CoupledFunction):
    """f(η) = Σ weight·(log Σ over classes of exp(η) - η of the row's own class).

    With `reference`, the first class has η = 0, and is left out of η.
    """

    def __init__(self, labels: Indices, classes: int, reference: bool, weights: Floats | None):
        self.labels, self.classes, self.skipped = labels, classes, int(reference)
        self.row_weights = np.ones(len(labels)) if weights is None else weights
        self.weights = None if weights is None else np.tile(weights, classes - self.skipped)
        self._own = labels, np.arange(len(labels))

    def by_class(self, eta: Floats) -> Floats:
        """η with an axis for the classes, the reference among them."""
        table = eta.reshape(*eta.shape[:-1], self.classes - self.skipped, len(self.labels))
        zeros = np.zeros_like(table[..., : self.skipped, :])
        return np.concatenate([zeros, table], axis=-2) if self.skipped else table

    def flat(self, table: Floats) -> Floats:
        return table[..., self.skipped :, :].reshape(*table.shape[:-2], -1)

    def evaluate(self, eta: Floats) -> tuple[float, Floats]:
        values, slopes = self._by_row(eta)
        return float(values @ self.row_weights), slopes

    def row_values(self, eta: Floats) -> Floats:
        copies = self.classes - self.skipped
        return np.tile(self._by_row(eta)[0] * self.row_weights / copies, copies)

    def _by_row(self, eta: Floats) -> tuple[Floats, Floats]:
        table = self.by_class(eta)
        table = table - table.max(axis=0)
        odds = np.exp(table)
        own, odds[self._own] = odds[self._own], 0
        others = odds.sum(axis=0)  # Summed apart, so that a sure prediction keeps its digits.
        values = np.log1p(others + (own - 1)) - table[self._own]
        odds[self._own] = -others
        return values, self.flat(odds * (self.row_weights / (own + others)))

    def curvature(self, eta: Floats) -> "Chances":
        table = self.by_class(eta)
        odds = np.exp(table - table.max(axis=0))
        return Chances(self, odds / odds.sum(axis=0), eta)

    def plain_curvature(self) -> "Chances":
        return self.curvature(np.zeros((self.classes - self.skipped) * len(self.labels)))

    def spread_of(self, move: Floats) -> float:
        return float(np.ptp(self.by_class(move), axis=0).max())

    def escapes(self) -> Escapes:
        """No other class may gain on a row's own."""
        n = len(self.labels)
        rivals = np.flatnonzero(np.arange(self.classes)[:, None] != self.labels)
        identity = sparse.eye_array(self.classes * n, format="csr")[:, self.skipped * n :]
        M = identity[self.labels[rivals % n] * n + rivals % n] - identity[rivals]
        falling = np.ones(len(rivals), bool)
        return Escapes(M, ~falling, falling, "The classes are separated")


@dataclass(frozen=True, eq=False)
class Chances(Coupled):
    """For each row, weight·(diag(p) - ppᵀ)."""

    function: Softmax
    p: Floats
    eta: Floats

    @property
    def origin(self) -> Floats:
        return self.eta

    def _centred(self, v: Floats) -> Floats:
        table = self.function.by_class(v)
        # Measured from the likeliest class, the mean does not cancel against it.
        table = table - table[..., None, self.p.argmax(axis=0), np.arange(self.p.shape[1])]
        return np.asarray(table - np.einsum("kn,...kn->...n", self.p, table)[..., None, :])

    def times(self, v: Floats) -> Floats:
        return self.function.flat(self._centred(v) * (self.p * self.function.row_weights))

    def half(self, columns: Floats) -> Floats:
        rows = self._centred(columns.T) * np.sqrt(self.p * self.function.row_weights)
        return rows.reshape(len(rows), self.p.size).T

    def diagonal(self, n: int) -> Floats:
        return self.function.flat(self.p * (1 - self.p) * self.function.row_weights)
