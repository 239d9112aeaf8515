"""Cox's partial likelihood as a function of the predictions.

With rows sorted from the latest time to the earliest, a risk set is a prefix. Efron's rule for d
tied events gives each the group's mean risk, and then treats them as d events in a row.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices, Mask, Rows
from fitproof.display.language import say
from fitproof.functions.smooth import CoupledFunction, Escapes
from fitproof.lazy import lazy
from fitproof.operators.curvature import Coupled
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.matrix import BLOCK_ENTRIES
from fitproof.threads import checkpoint, each_in_cache, own_threads, split, sum_threads

# Fewer entries are written out, a block at a time, sooner than one more kernel is loaded.
_MANY_ENTRIES = 1 << 20
# A thread that starts within the rows needs a pass to find its mean, which so many blocks repay.
_FEW_BLOCKS = 8
# A tenth of a second's worth.
_PRODUCTS_AT_ONCE = 1 << 28
# Predictions within this of each other keep their sums in range, beside weights of any allowed
# size.
_NEAR = 100.0
# A difference this small a share of its terms has lost three of the ten digits that a factor keeps.
LEAST_LEFT = 1e-3


class PartialLikelihood(CoupledFunction):
    """f(η) = Σ over events of weight·(log Σ over the risk set of weight·exp(η) - η).

    Attributes
    ----------
    order
        The rows by stratum and falling time, with events after the others of their time. Every
        other array here is in this order.
    """

    can_sample = True
    _last: dict[str, Any] | None = None

    def __init__(self, time: Floats, event: Floats, strata: Indices | None, weights: Floats | None):
        self.weights, self._given = weights, (time, event, strata)
        self.order = risk_order(time, event, strata)
        self.time, self.event = time[self.order], event[self.order] > 0
        self.first = np.arange(len(time)) == 0
        if strata is not None:
            self.first[1:] = np.diff(strata[self.order]) != 0
        self.follows = self.event & np.roll(self.event, 1) & ~self.first
        self.follows &= self.time == np.roll(self.time, 1)
        self.tied = np.flatnonzero(self.follows | np.roll(self.follows, -1))
        self._starts = np.flatnonzero(~self.follows[self.tied])
        self._sizes = np.diff(np.append(self._starts, len(self.tied)))
        self.tie_size = np.repeat(self._sizes, self._sizes)
        self.observed = np.where(self.event, self.sorted_weights, 0.0)
        self.counts = self.observed.copy()
        self.counts[self.tied] = self.over_ties(self.observed[self.tied]) / self.tie_size

    def over_ties(self, values: Floats, combine: np.ufunc = np.add) -> Floats:
        """Give each tied event the total of its group."""
        if len(self.tied) == 0:
            return values
        return np.repeat(combine.reduceat(values, self._starts), self._sizes, axis=0)

    @lazy
    def constant(self) -> float:
        """The least value: each event's risk dwarfs all that outlive it."""
        rank = np.ones(len(self.order))
        rank[self.tied] = np.arange(len(self.tied)) - np.repeat(self._starts, self._sizes) + 1
        counts = self.counts[self.event]
        return float(counts @ np.log(counts * rank[self.event]))

    def blocks(self, size: int) -> list[slice]:
        """Of about so many rows each, or more where a group of ties would be cut."""
        starts, n = np.append(np.flatnonzero(~self.follows), len(self.order)), len(self.order)
        cuts = starts[np.searchsorted(starts, np.append(np.arange(0, n, max(size, 1)), n))]
        return [slice(*ends) for ends in pairwise(np.unique(cuts).tolist())]

    def sorted_rows(self, design: Design) -> Any:
        """The design's entries in this order, kept for as long as the design is."""
        if design not in self._sorted_rows:
            X = self._sorted_rows[design] = design.compressed()[self.order]
            X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
        return self._sorted_rows[design]

    @lazy
    def _sorted_rows(self) -> "WeakKeyDictionary[Design, Any]":
        return WeakKeyDictionary()

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("_sorted_rows", "_last")
        }

    def unsorted(self, values: Floats) -> Floats:
        result = np.empty_like(values)
        result[self.order] = values
        return result

    def evaluate(self, eta: Floats) -> tuple[float, Floats]:
        risks = self.curvature(eta)
        value = self.counts @ (risks.top - risks.eta + np.log(risks.total))
        value += (self.counts - self.observed)[self.tied] @ risks.eta[self.tied]
        return max(float(value) - self.constant, 0.0), self.unsorted(risks.expected - self.observed)

    def evaluate_each(self, etas: Floats) -> tuple[Floats, Floats]:
        if not self._are_near(etas):
            return super().evaluate_each(etas)
        values, slopes = np.empty(len(etas)), np.array(etas, order="C")
        self._overwrite(slopes, values)
        return np.maximum(values - self.constant, 0), slopes

    def slopes(self, etas: Floats) -> Floats:
        if not self._are_near(etas):
            return super().slopes(etas)
        self._overwrite(etas := np.ascontiguousarray(etas), np.empty(0))
        return etas

    def _are_near(self, etas: Floats) -> bool:
        """Whether plain running sums of these risks neither overflow nor lose a row."""
        return self.risks_type is Risks and len(etas) > 1 and bool(np.ptp(etas) < _NEAR)

    def _overwrite(self, etas: Floats, values: Floats) -> None:
        from fitproof.kernels.risk_sets import evaluate_each

        rows = self.order, np.flatnonzero(self.event), self.sorted_weights, self.observed

        def of_run(at: slice) -> None:
            room = np.empty((4, len(self.order)))
            evaluate_each(etas[at], *rows, self.for_kernels, values[at], room)

        each_in_cache(of_run, *etas.shape)

    @lazy
    def sorted_weights(self) -> Floats:
        return np.ones(len(self.order)) if self.weights is None else self.weights[self.order]

    @lazy
    def for_kernels(self) -> tuple[Floats, Indices, Indices]:
        """The `SETS` of `kernels.risk_sets`."""
        starts, edges = self.tied[self._starts], np.flatnonzero(np.append(self.first, True))
        return self.counts, np.column_stack([starts, starts + self._sizes]), edges

    @property
    def risks_type(self) -> "type[Risks]":
        return Risks

    def curvature(self, eta: Floats) -> "Risks":
        """The last are kept, since the value, the Hessian and the baseline all ask for them."""
        ordered, last = eta[self.order], self._last
        if last is not None and np.array_equal(last["eta"], ordered):
            risks = object.__new__(self.risks_type)
            vars(risks).update(last, sets=self)
            return risks
        risks = self.risks_type(self, ordered)
        self._last = vars(risks) | {"sets": None}  # A circle would keep them past their use.
        return risks

    def plain_curvature(self) -> "Risks":
        return self.risks_type(self, np.zeros(len(self.order)))

    def spread_of(self, move: Floats) -> float:
        ordered, starts = move[self.order], np.flatnonzero(self.first)
        return float(
            (np.maximum.reduceat(ordered, starts) - np.minimum.reduceat(ordered, starts)).max()
        )

    def escapes(self) -> Escapes:
        """Each row's risk must not outgrow that of the next event, whose risk set holds it."""
        events, rows = np.flatnonzero(self.event), np.arange(len(self.order))
        rows = rows[rows < events.max(initial=0)]
        nexts, stratum = events[np.searchsorted(events, rows, side="right")], np.cumsum(self.first)
        rows, nexts = (side[stratum[rows] == stratum[nexts]] for side in (rows, nexts))
        identity = sparse.eye_array(len(self.order), format="csr")
        M = identity[self.order[nexts]] - identity[self.order[rows]]
        level = self.follows[nexts]
        return Escapes(
            M,
            level,
            ~level,
            say("The order of the events is separated", "事件的先后顺序可完全确定"),
        )

    def rows(self, rows: Rows) -> "PartialLikelihood":
        time, event, strata = self._given
        parts = (None if each is None else each[rows] for each in (strata, self.weights))
        return PartialLikelihood(time[rows], event[rows], *parts)  # type: ignore[arg-type]


def risk_order(time: Floats, event: Floats | Mask, strata: Indices | None) -> Indices:
    """By stratum and falling time, with events after the others of their time."""
    # The second sort is of whole numbers that are nearly in order, which is quick.
    order = np.argsort(-time)
    key = 2 * np.cumsum(np.diff(time[order], prepend=time.max()) != 0) + (event[order] > 0)
    key += 0 if strata is None else 2 * len(time) * strata[order]
    return order[np.argsort(key, kind="stable")]


def _gathered(design: Design, rows: Indices) -> Floats:
    from fitproof.kernels.risk_sets import gather

    matrix = design.matrix
    if type(matrix) is DenseMatrix and matrix.stored >= _MANY_ENTRIES and not design.intercept:
        array, shift = matrix.array, matrix.shift
        if array.dtype == np.float64 and array.flags.carray:
            out = np.empty((len(rows), array.shape[1]))
            gather(array, rows, np.zeros(array.shape[1]) if shift is None else shift, out)
            return out
    return np.ascontiguousarray(design.rows(rows).dense())


@dataclass(eq=False)
class Risks(Coupled):
    """The risk sets at some sorted η, and the Hessian there: the sum of their covariances.

    Attributes
    ----------
    top, total
        Each risk set's sum is exp(top)·total.
    part
        Each tied event's share of its group's risk.
    hazard
        The cumulative hazard at each row, times its risk set's sum.
    expected
        The number of events that the model expects of each row.
    """

    sets: PartialLikelihood
    eta: Floats

    def __post_init__(self) -> None:
        from fitproof.kernels.risk_sets import accumulate

        sets, tied = self.sets, self.sets.tied
        logs = self.eta + (0.0 if sets.weights is None else np.log(sets.weights[sets.order]))
        highest = sets.over_ties(logs[tied], np.maximum)
        risks = np.exp(logs[tied] - highest)
        sums = sets.over_ties(risks)
        self.part, logs[tied] = risks / sums, highest + np.log(sums / sets.tie_size)
        self.top, self.total, self.share, self.keep = np.empty((4, len(logs)))
        accumulate(logs, sets.first, self.top, self.total, self.share, self.keep)
        self._count(sets.counts)

    def _count(self, counts: Floats) -> None:
        self.counts, self.hazard = counts, self.sum_backwards(counts)
        self.expected = self.shared_out(self.share * self.hazard)

    def counted(self, factors: Floats) -> "Risks":
        """The same risk sets, with each event counted `factors` times."""
        counted = copy.copy(self)
        counted._count(self.counts * factors)
        return counted

    def sum_backwards(self, values: Floats) -> Floats:
        """For each row, Σ value·(its own set's sum / that set's), over the sets that hold it."""
        from fitproof.kernels.risk_sets import sum_backwards

        out = np.empty(len(values))
        sum_backwards(np.ascontiguousarray(values), self.keep, out)
        return out

    def shared_out(self, values: Floats) -> Floats:
        """Pool each group of ties, and split it by the members' own risks."""
        values[self.sets.tied] = self.part * self.sets.over_ties(values[self.sets.tied])
        return values

    def pooled(self, columns: Floats) -> tuple[Floats, Floats]:
        """The sorted rows with each tie replaced by its group's mean, and what that took away."""
        rows, tied = columns.take(self.sets.order, axis=0), self.sets.tied
        own = rows[tied]
        rows[tied] = self.sets.over_ties(own * self.part[:, None])
        return rows, own - rows[tied]

    def means(self, pooled: Floats) -> Floats:
        """Each risk set's mean of these pooled rows."""
        from fitproof.kernels.risk_sets import deviations

        apart = pooled.copy()
        deviations(apart, self.share, self.keep, self.keep, np.zeros(pooled.shape[1]))
        return pooled - apart

    def set_means(self, columns: Floats) -> Floats:
        """For each event in order, its risk set's mean of some columns."""
        return self.means(self.pooled(columns)[0])

    def pulled(self, values: Floats) -> Floats:
        """For each row in order, Σ value·(its share of that risk set), over the events."""
        return self.shared_out(self.share * self.sum_backwards(values))

    def times(self, v: Floats) -> Floats:
        rows, within = self.pooled(np.ascontiguousarray(np.atleast_2d(v).T))
        tied, result = self.sets.tied, []
        for column, mean, rest in zip(rows.T, self.means(rows).T, within.T, strict=True):
            pull = self.hazard * column - self.sum_backwards(self.counts * mean)
            pull = self.shared_out(self.share * pull)
            pull[tied] += self.expected[tied] * rest
            result.append(self.sets.unsorted(pull))
        return np.reshape(result, v.shape)

    def half(self, columns: Floats) -> Floats:
        design = Design.of(DenseMatrix(columns))
        return np.vstack(list(self._half_blocks(design, self._blocks(design))))

    def _blocks(self, design: Design, least: int = 256) -> list[slice]:
        return self.sets.blocks(max(least, BLOCK_ENTRIES // max(design.shape[1], 1)))

    def _mean_before(self, design: Design, row: int) -> Floats:
        """The running mean of the rows before this one."""
        if not row:
            return np.zeros(design.shape[1])
        last = np.zeros(len(self.eta))
        last[row - 1] = 1
        return np.ascontiguousarray(design.adjoint(self.sets.unsorted(self.pulled(last))))

    def _half_blocks(self, design: Design, blocks: list[slice]) -> Iterator[Floats]:
        """Welford's update splits each covariance into a square for each row that joins it.

        A block holds whole groups of ties.
        """
        from fitproof.kernels.risk_sets import deviations

        sets, mean = self.sets, self._mean_before(design, blocks[0].start)
        for at in blocks:
            checkpoint()
            scale = np.sqrt(self.hazard[at] * self.share[at] * self.keep[at])
            rows = _gathered(design, sets.order[at])
            ties = slice(*np.searchsorted(sets.tied, [at.start, at.stop]))
            if len(tied := sets.tied[ties] - at.start):
                own, starts = rows[tied], np.flatnonzero(~sets.follows[at][tied])
                pooled = np.add.reduceat(own * self.part[ties, None], starts)
                rows[tied] = pooled = np.repeat(pooled, sets.tie_size[ties][starts], axis=0)
                yield (own - pooled) * np.sqrt(self.expected[at][tied])[:, None]
            deviations(rows, self.share[at], self.keep[at], scale, mean)
            yield rows

    def gram(self, design: Design) -> Floats:
        (n, p), matrix = design.shape, design.matrix
        if not matrix.is_explicit:
            return super().gram(design)
        is_large = matrix.is_sparse and n * p >= _MANY_ENTRIES
        if is_large and (found := self._sparse_gram(design)) is not None:
            return found
        blocks = self._blocks(design)

        def of_share(share: slice) -> Floats:
            halves = self._half_blocks(design, blocks[share])
            return sum((rows.T @ rows for rows in halves), np.zeros((p, p)))

        with own_threads() as count:
            gram = sum_threads(
                of_share, split(len(blocks), min(count, -(-len(blocks) // _FEW_BLOCKS)))
            )
        if not np.isfinite(gram).all():
            matrix.require_finite()
        return np.asarray(gram)

    def _sparse_gram(self, design: Design) -> Floats | None:
        """Second moments less the products of the sets' means; None where those nearly cancel."""
        from fitproof.kernels.risk_sets import add_products_of_means, sum_backwards

        sets, (n, p) = self.sets, design.shape
        X, squares = sets.sorted_rows(design), design.gram(self.diagonal(n))
        weights, parts = np.empty(n), np.ones(n)
        sum_backwards(self.counts, self.keep**2, weights)
        parts[sets.tied] = self.part
        half, room = np.zeros((p, p)), np.zeros((3, p))
        for at in sets.blocks(_PRODUCTS_AT_ONCE // (p * (3 + X.nnz // n))):
            checkpoint()
            by_row = sets.follows[at], parts[at], self.share[at], self.keep[at], weights[at]
            starts = X.indptr[at.start : at.stop + 1]
            add_products_of_means(X.data, X.indices, starts, *by_row, room, half)
        gram = squares - half
        gram -= half.T
        return gram if (gram.diagonal() > LEAST_LEFT * squares.diagonal()).all() else None

    def root(self, design: Design) -> Floats:
        R = np.empty((0, design.shape[1]))
        for rows in self._half_blocks(design, self._blocks(design, 2 * design.shape[1])):
            R = np.asarray(np.linalg.qr(np.vstack([R, rows]), "r"))
        return R

    def lengths(self, design: Design, gram: Floats) -> Floats:
        # They only set the size of rounding, so a sample of the rows will do.
        stride, total = max(1, design.shape[0] // 2048), self.expected.sum()
        sample = design.rows(slice(None, None, stride))
        squares = sample.squared_norms(None) * (total / sample.shape[0])
        return design.uncentred(np.sqrt(squares + gram.diagonal()), total)

    @property
    def origin(self) -> Floats:
        return self.sets.unsorted(self.eta)

    def diagonal(self, n: int) -> Floats:
        return self.sets.unsorted(self.expected)
