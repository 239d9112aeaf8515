"""Cox's partial likelihood as a function of the predictions.

With rows sorted from the latest time to the earliest, a risk set is a prefix. Efron's rule for d
tied events gives each the group's mean risk, and then treats them as d events in a row.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices, Rows
from fitproof.functions.smooth import CoupledFunction, Escapes
from fitproof.lazy import lazy
from fitproof.operators.curvature import Coupled
from fitproof.operators.design import Design
from fitproof.threads import checkpoint


class PartialLikelihood(CoupledFunction):
    """f(η) = Σ over events of weight·(log Σ over the risk set of weight·exp(η) - η).

    Attributes
    ----------
    order
        The rows by stratum and falling time, with events after the others of their time. Every
        other array here is in this order.
    """

    can_sample = True

    def __init__(self, time: Floats, event: Floats, strata: Indices | None, weights: Floats | None):
        self.weights, self._given = weights, (time, event, strata)
        self.order = _sorted(time, event, strata)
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
        self.observed = np.where(self.event, 1.0 if weights is None else weights[self.order], 0.0)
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

    def unsorted(self, values: Floats) -> Floats:
        result = np.empty_like(values)
        result[self.order] = values
        return result

    def evaluate(self, eta: Floats) -> tuple[float, Floats]:
        risks = self.curvature(eta)
        value = self.counts @ (risks.top - risks.eta + np.log(risks.total))
        value += (self.counts - self.observed)[self.tied] @ risks.eta[self.tied]
        return max(float(value) - self.constant, 0.0), self.unsorted(risks.expected - self.observed)

    def curvature(self, eta: Floats) -> "Risks":
        return Risks(self, eta[self.order])

    def plain_curvature(self) -> "Risks":
        return Risks(self, np.zeros(len(self.order)))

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
        return Escapes(M, level, ~level, "The order of the events is separated")

    def rows(self, rows: Rows) -> "PartialLikelihood":
        time, event, strata = self._given
        parts = (None if each is None else each[rows] for each in (strata, self.weights))
        return PartialLikelihood(time[rows], event[rows], *parts)  # type: ignore[arg-type]


def _sorted(time: Floats, event: Floats, strata: Indices | None) -> Indices:
    # The second sort is of whole numbers that are nearly in order, which is quick.
    order = np.argsort(-time)
    key = 2 * np.cumsum(np.diff(time[order], prepend=time.max()) != 0) + (event[order] > 0)
    key += 0 if strata is None else 2 * len(time) * strata[order]
    return order[np.argsort(key, kind="stable")]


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
        self.hazard = self.sum_backwards(sets.counts)
        self.expected = self.shared_out(self.share * self.hazard)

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

    def times(self, v: Floats) -> Floats:
        rows, within = self.pooled(np.ascontiguousarray(np.atleast_2d(v).T))
        tied, result = self.sets.tied, []
        for column, mean, rest in zip(rows.T, self.means(rows).T, within.T, strict=True):
            pull = self.hazard * column - self.sum_backwards(self.sets.counts * mean)
            pull = self.shared_out(self.share * pull)
            pull[tied] += self.expected[tied] * rest
            result.append(self.sets.unsorted(pull))
        return np.reshape(result, v.shape)

    def half(self, columns: Floats) -> Floats:
        """Welford's update splits each covariance into a square for each row that joins it."""
        from fitproof.kernels.risk_sets import deviations

        rows, within = self.pooled(columns)
        scale = np.sqrt(self.hazard * self.share * self.keep)
        deviations(rows, self.share, self.keep, scale, np.zeros(columns.shape[1]))
        within *= np.sqrt(self.expected[self.sets.tied])[:, None]
        return np.vstack([rows, within]) if len(within) else rows

    def gram(self, design: Design) -> Floats:
        if design.matrix.is_sparse:
            return super().gram(design)
        from fitproof.kernels.risk_sets import deviations

        # As `half`, but a block at a time, so that the sorted rows stay in the cache.
        order, tied = self.sets.order, self.sets.tied
        own = design.rows(order[tied]).dense()
        pooled = self.sets.over_ties(own * self.part[:, None])
        within = (own - pooled) * np.sqrt(self.expected[tied])[:, None]
        gram, mean = within.T @ within, np.zeros(design.shape[1])
        scale = np.sqrt(self.hazard * self.share * self.keep)
        for at in design.matrix.row_blocks(least=256):
            checkpoint()
            rows = np.ascontiguousarray(design.rows(order[at]).dense())
            ties = slice(*np.searchsorted(tied, [at.start, at.stop]))
            rows[tied[ties] - at.start] = pooled[ties]
            deviations(rows, self.share[at], self.keep[at], scale[at], mean)
            gram += rows.T @ rows
        if not np.isfinite(gram).all():
            design.matrix.require_finite()
        return np.asarray(gram)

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
