"""The multinomial log-likelihood as a function of the predictions, which come class by class."""

from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices
from fitproof.functions.smooth import CoupledFunction, Escapes
from fitproof.lazy import lazy
from fitproof.operators.curvature import Coupled
from fitproof.operators.design import Design
from fitproof.operators.matrix import BLOCK_ENTRIES
from fitproof.operators.replicated import Replicated
from fitproof.threads import checkpoint, split, sum_threads

# Setting up one sparse Gram matrix takes as long as this many dense multiplications.
_CALL = 1e7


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

    @lazy
    def _likeliest(self) -> Indices:
        """Where in the flattened table each row's likeliest class is."""
        n = self.p.shape[1]
        return np.asarray(self.p.argmax(axis=0) * n + np.arange(n))[None]

    @lazy
    def _weighted(self) -> Floats:
        return self.p * self.function.row_weights

    def _centred(self, v: Floats) -> Floats:
        table = self.function.by_class(v)
        # Measured from the likeliest class, the mean does not cancel against it.
        table = table - table.reshape(*v.shape[:-1], self.p.size).take(self._likeliest, axis=-1)
        table -= np.einsum("kn,...kn->...n", self.p, table)[..., None, :]
        return np.asarray(table)

    def times(self, v: Floats) -> Floats:
        return self.function.flat(self._centred(v) * self._weighted)

    def gram(self, design: Design) -> Floats:
        matrix, skipped = design.matrix, self.function.skipped
        if design.intercept or not isinstance(matrix, Replicated):
            return super().gram(design)
        if matrix.count != len(self.p) - skipped:
            return super().gram(design)
        base, classes = matrix.base, matrix.copy + skipped
        members = [np.flatnonzero(classes == k) for k in range(len(self.p))]
        (n, width), size = base.shape, len(classes)
        pairs = len(self.p) * (len(self.p) - 1) // 2
        # One wide product does twice the sums of all the pairs' narrow ones, and as much faster.
        is_sparse = base.matrix.is_sparse and n * size**2 > _CALL * pairs
        if is_sparse or size**2 > 4 * pairs * width**2:
            return self._gram_by_pairs(matrix, members)
        return self._gram_at_once(matrix, members)

    def _gram_by_pairs(self, matrix: Replicated, members: list[Indices]) -> Floats:
        """diag(p) - ppᵀ is the sum over pairs of classes of pⱼpₖ(eⱼ - eₖ)(eⱼ - eₖ)ᵀ."""
        gram = np.zeros((matrix.shape[1],) * 2)
        for j, k in combinations(range(len(members)), 2):
            checkpoint()
            block = matrix.base.gram(self._weighted[j] * self.p[k])
            both = np.append(members[j], members[k])
            signs = np.repeat([1.0, -1.0], [len(members[j]), len(members[k])])
            source = matrix.source[both]
            gram[np.ix_(both, both)] += block[np.ix_(source, source)] * np.outer(signs, signs)
        return gram

    def _gram_at_once(self, matrix: Replicated, members: list[Indices]) -> Floats:
        """The part ppᵀ from one product, and then each class's own block without cancellation."""
        order, ends = np.concatenate(members), np.cumsum([0, *map(len, members)])
        source, (n, size) = matrix.source[order], (self.p.shape[1], len(order))
        others = 1 - self.p
        rivals = self.p.copy()
        rivals.flat[self._likeliest] = 0
        others.flat[self._likeliest] = rivals.sum(axis=0)
        own_roots = np.sqrt(self._weighted * others)
        roots = self.p * np.sqrt(self.function.row_weights)
        spans = [(k, slice(*span)) for k, span in enumerate(pairwise(ends)) if span[0] < span[1]]

        def of_rows(rows: slice) -> Floats:
            columns = np.ascontiguousarray(matrix.base.rows(rows).dense().T)[source]
            own = []
            for k, span in spans:
                scaled = columns[span] * own_roots[k, rows]
                own.append(scaled @ scaled.T)
                columns[span] *= roots[k, rows]
            part = -(columns @ columns.T)
            for (_, span), block in zip(spans, own, strict=True):
                part[span, span] = block
            return np.asarray(part)

        # Fewer rows than columns would cost more to add up than to multiply.
        blocks = split(n, -(-n // max(size, BLOCK_ENTRIES // max(size, 1))))
        back = np.argsort(order)
        return np.asarray(sum_threads(of_rows, blocks).take(back, axis=0).take(back, axis=1))

    def half(self, columns: Floats) -> Floats:
        rows = self._centred(columns.T) * np.sqrt(self._weighted)
        return rows.reshape(len(rows), self.p.size).T

    def diagonal(self, n: int) -> Floats:
        return self.function.flat(self.p * (1 - self.p) * self.function.row_weights)
