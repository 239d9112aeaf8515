"""The multinomial log-likelihood as a function of the predictions, which come class by class."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices, are_equal
from fitproof.display.language import say
from fitproof.functions.smooth import CoupledFunction, Escapes
from fitproof.lazy import lazy
from fitproof.operators.coded import CodedMatrix
from fitproof.operators.curvature import Coupled
from fitproof.operators.design import Design
from fitproof.operators.matrix import BLOCK_ENTRIES
from fitproof.operators.replicated import Replicated
from fitproof.operators.split import widest_of
from fitproof.threads import checkpoint, each_in_cache, in_cache, split, sum_threads

# Setting up one sparse Gram matrix takes as long as this many dense multiplications.
_CALL = 1e7
# Pairs of classes share a pass over the rows: two cache lines of weights, and 16 MB of results.
_MOST_PAIRS, _PAIRED_ENTRIES = 16, 1 << 21
# The costs of an entry of a whole Hessian, and of one pivot's work on it; and of an entry of the
# rows that stand for it, for each class. Those rows get 2 GB at most.
_AN_ENTRY, _A_PIVOT, _A_MIXED_ENTRY, _MOST_MIXED = 20, 0.01, 6, 1 << 28


class Softmax(CoupledFunction):
    """f(η) = Σ weight·(log Σ over classes of exp(η) - η of the row's own class).

    With `reference`, the first class has η = 0, and is left out of η.
    """

    def __init__(self, labels: Indices, classes: int, reference: bool, weights: Floats | None):
        self.labels, self.classes, self.skipped = labels, classes, int(reference)
        self.row_weights = np.ones(len(labels)) if weights is None else weights
        self.weights = None if weights is None else np.tile(weights, classes - self.skipped)
        self._own = labels * len(labels) + np.arange(len(labels))  # in a flattened table

    def by_class(self, eta: Floats) -> Floats:
        """η with an axis for the classes, the reference among them."""
        table = eta.reshape(*eta.shape[:-1], self.classes - self.skipped, len(self.labels))
        if not self.skipped:
            return table
        return np.concatenate([np.zeros_like(table[..., :1, :]), table], axis=-2)

    def flat(self, table: Floats) -> Floats:
        return table[..., self.skipped :, :].reshape(*table.shape[:-2], -1)

    def evaluate(self, eta: Floats) -> tuple[float, Floats]:
        values, slopes = self._by_row(eta[None])
        return float(values[0] @ self.row_weights), slopes[0]

    def evaluate_each(self, etas: Floats) -> tuple[Floats, Floats]:
        values, slopes = np.empty(len(etas)), np.empty(etas.shape)

        def fill(at: slice) -> None:
            own, slopes[at] = self._by_row(etas[at])
            values[at] = own @ self.row_weights

        each_in_cache(fill, *etas.shape)
        return values, slopes

    def row_values(self, eta: Floats) -> Floats:
        copies = self.classes - self.skipped
        return np.tile(self._by_row(eta[None])[0][0] * self.row_weights / copies, copies)

    def slopes(self, etas: Floats) -> Floats:
        for at in in_cache(*etas.shape):
            tables = self.by_class(etas[at])  # A view, unless it has gained the reference.
            tables -= np.maximum.reduce(tables, 1, keepdims=True)
            self._to_slopes(tables)
            if self.skipped:
                etas[at] = self.flat(tables)
        return etas

    def _by_row(self, etas: Floats) -> tuple[Floats, Floats]:
        tables = self._lowered(etas)
        logs = tables.reshape(len(etas), -1).take(self._own, axis=1)
        own, others = self._to_slopes(tables)
        return np.log1p(others + (own - 1)) - logs, self.flat(tables)

    def _lowered(self, eta: Floats) -> Floats:
        """A new table, with each row's largest η at zero."""
        table = self.by_class(eta)
        return np.subtract(table, np.maximum.reduce(table, -2, keepdims=True), order="C")

    def _to_slopes(self, tables: Floats) -> tuple[Floats, Floats]:
        """Turn lowered tables into slopes. Gives the odds of each own class, and of the others."""
        odds = np.exp(tables, out=tables).reshape(len(tables), -1)
        own = odds.take(self._own, axis=1)
        for each in odds:
            each[self._own] = 0
        others = np.add.reduce(tables, axis=1)  # Summed apart, a sure prediction keeps its digits.
        for each, rest in zip(odds, -others, strict=True):
            each[self._own] = rest
        tables *= (self.row_weights / (own + others))[:, None]
        return own, others

    def _chances(self, eta: Floats) -> Floats:
        odds = self._lowered(eta)
        np.exp(odds, out=odds)
        odds /= np.add.reduce(odds, -2, keepdims=True)
        return odds

    def curvature(self, eta: Floats) -> "Chances":
        return Chances(self, self._chances(eta), eta)

    def levelled(self, etas: Floats, pulls: Floats) -> tuple[Floats, Floats]:
        """Newton's steps for the intercepts of all classes but the first, a row for each η.

        Also gives how far each moves the slopes. A step is NaN where it might lack ten digits.
        """
        p, identity = self._chances(etas), np.eye(self.classes)
        shared = (p * self.row_weights) @ p.swapaxes(1, 2) * (1 - identity)
        totals = np.add.reduce(shared, 2)
        scales = 1 / np.sqrt(totals[:, 1:, None])
        scaled = identity[1:, 1:] - shared[:, 1:, 1:] * scales * scales.swapaxes(1, 2)
        scaled[~np.isfinite(scaled).all(axis=(1, 2))] = 0
        values, vectors = np.linalg.eigh(scaled)
        turned = vectors.swapaxes(1, 2) @ (scales * pulls[:, :, None])
        moves = np.zeros((len(p), self.classes, 1))
        moves[:, 1:] = -scales * (vectors @ (turned / values[:, :, None]))
        moves[values[:, 0] < 1e-5] = np.nan
        p *= moves - moves.swapaxes(1, 2) @ p
        return moves[:, 1:, 0], np.sqrt(np.add.reduce(p * p @ self.row_weights, 1))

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
        return Escapes(
            M, ~falling, falling, say("The classes are separated", "部分或全部观测的类别可完全分开")
        )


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

    def _replicated(self, design: Design) -> Replicated | None:
        matrix = design.matrix
        if design.intercept or not isinstance(matrix, Replicated):
            return None
        return matrix if matrix.count == len(self.p) - self.function.skipped else None

    def as_rows(self, design: Design) -> tuple[Design, Floats] | None:
        """A row for each class but the reference: its chance against the classes that follow it."""
        matrix = self._replicated(design)
        if matrix is None or not (self.function.skipped and repays_rows(matrix.base, matrix.count)):
            return None
        p, count = self.p[1:], matrix.count
        later = np.maximum(np.cumsum(np.vstack([self.p[:1], p[:0:-1]]), axis=0)[::-1], 1e-300)
        mixes = np.zeros((count, count, p.shape[1]))
        for k in range(count):
            mixes[k, :k], mixes[k, k] = -p[k] / later[:k], 1
        return Design.of(matrix.mixed(mixes)), (self._weighted[1:] * later / (later + p)).ravel()

    def _suits_pairs(self, matrix: Replicated) -> bool:
        (n, width), size = matrix.base.shape, matrix.shape[1]
        pairs = len(self.p) * (len(self.p) - 1) // 2
        # One wide product does twice the sums of all the pairs' narrow ones, and as much faster.
        is_sparse = matrix.base.matrix.is_sparse and n * size**2 > _CALL * pairs
        return is_sparse or size**2 > 4 * pairs * width**2

    def gram(self, design: Design) -> Floats:
        if (matrix := self._replicated(design)) is None:
            return super().gram(design)
        if self._suits_pairs(matrix):
            return self._gram_by_pairs(matrix)
        return self._gram_at_once(matrix, np.arange(matrix.shape[1]))

    def lengths(self, design: Design, gram: Floats) -> Floats:
        if self._replicated(design) is None:
            return super().lengths(design, gram)
        return np.sqrt(gram.diagonal())  # A column lies within one class, so nothing cancels.

    def gram_rows(self, design: Design, rows: Indices) -> Floats | None:
        if (matrix := self._replicated(design)) is None:
            return super().gram_rows(design, rows)
        return None if self._suits_pairs(matrix) else self._gram_at_once(matrix, rows)

    def _gram_by_pairs(self, matrix: Replicated) -> Floats:
        """diag(p) - ppᵀ is the sum over pairs of classes of pⱼpₖ(eⱼ - eₖ)(eⱼ - eₖ)ᵀ."""
        gram, classes = np.zeros((matrix.shape[1],) * 2), matrix.copy + self.function.skipped
        members = [np.flatnonzero(classes == k) for k in range(len(self.p))]
        pairs = np.transpose(np.triu_indices(len(members), 1))
        together = min(max(_PAIRED_ENTRIES // matrix.base.shape[1] ** 2, 1), _MOST_PAIRS)
        for at in split(len(pairs), -(-len(pairs) // together)):
            checkpoint()
            blocks = matrix.base.grams(self._weighted[pairs[at, 0]] * self.p[pairs[at, 1]])
            for (j, k), block in zip(pairs[at], blocks, strict=True):
                both = np.append(members[j], members[k])
                signs = np.repeat([1.0, -1.0], [len(members[j]), len(members[k])])
                source = matrix.source[both]
                gram[np.ix_(both, both)] += block[np.ix_(source, source)] * np.outer(signs, signs)
        return gram

    @lazy
    def _roots(self) -> tuple[Floats, Floats]:
        """Those of the weights of ppᵀ, and of D's diagonal."""
        others, rivals = 1 - self.p, self.p.copy()
        rivals.flat[self._likeliest] = 0
        others.flat[self._likeliest] = rivals.sum(axis=0)
        return self.p * np.sqrt(self.function.row_weights), np.sqrt(self._weighted * others)

    def _gram_at_once(self, matrix: Replicated, wanted: Indices) -> Floats:
        """The part ppᵀ from one product, and then each class's own block without cancellation."""
        classes, (roots, own_roots) = matrix.copy + self.function.skipped, self._roots
        (order, spans), (chosen, parts) = map(self._sorted, (classes, classes[wanted]))
        source, n, size = matrix.source[order], self.p.shape[1], len(order)
        back = np.argsort(order)
        is_whole = are_equal(picks := back[wanted[chosen]], np.arange(size))

        def of_rows(rows: slice) -> Floats:
            columns, own = matrix.base.rows(rows).transposed().take(source, axis=0), []
            for k, (span, part) in enumerate(zip(spans, parts, strict=True)):
                if is_whole:  # A product with itself takes half the time.
                    scaled = columns[span] * own_roots[k, rows]
                    own.append(scaled @ scaled.T)
                else:
                    own.append(columns[picks[part]] * own_roots[k, rows] ** 2 @ columns[span].T)
                columns[span] *= roots[k, rows]
            product = (columns if is_whole else columns[picks]) @ columns.T
            for span, part, block in zip(spans, parts, own, strict=True):
                product[part, span] = -block
            return np.asarray(product)

        # Fewer rows than the result has would cost more to add up than to multiply.
        blocks = split(n, -(-n // max(len(wanted), BLOCK_ENTRIES // max(size, 1))))
        gram: Floats = sum_threads(of_rows, blocks).take(np.argsort(chosen), 0).take(back, 1)
        return np.negative(gram, out=gram)

    def _sorted(self, classes: Indices) -> tuple[Indices, list[slice]]:
        """The order that sorts these, and where each class then is."""
        ends = np.bincount(classes, minlength=len(self.p)).cumsum().tolist()
        return np.argsort(classes, kind="stable"), [slice(*span) for span in pairwise([0, *ends])]

    def half(self, columns: Floats) -> Floats:
        rows = self._centred(columns.T) * np.sqrt(self._weighted)
        return rows.reshape(len(rows), self.p.size).T

    def diagonal(self, n: int) -> Floats:
        return self.function.flat(self.p * (1 - self.p) * self.function.row_weights)


def repays_rows(design: Design, count: int) -> bool:
    """Whether to eliminate a factor from the Hessian of so many equations, and not factor it whole.

    Each level's coefficients meet only each other and the shared ones. The costs are nanoseconds.
    """
    if not (isinstance(matrix := design.matrix, CodedMatrix) and matrix.factors):
        return False
    size, entries = count * design.shape[1], count**2 * (matrix.stored + design.shape[0])
    left = size - count * sum(int((each.places >= 0).sum()) for each in widest_of(matrix))
    saved = (size**2 - left**2) * (_AN_ENTRY + _A_PIVOT * size)
    return entries <= _MOST_MIXED and saved > _A_MIXED_ENTRY * count * entries
