"""Cox's partial likelihood for rows that enter late, whose risk sets are not nested.

The moments of the events are the leaves of a binary tree. A row belongs to the few nodes that just
cover its moments, and a risk set is the union of the nodes above its leaf. So nothing is ever taken
out of a sum, and a row of huge risk leaves no trace once it has left. An event is out of the tree
at its own moment, where a further node holds it with its ties.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices, Rows
from fitproof.functions.moments import Moments
from fitproof.functions.risk_sets import LEAST_LEFT, PartialLikelihood, Risks
from fitproof.functions.smooth import Escapes
from fitproof.operators.curvature import Coupled
from fitproof.operators.design import Design
from fitproof.operators.matrix import BLOCK_ENTRIES
from fitproof.threads import checkpoint

# Risks within this range of logs can share one scale, and their ratios stay far from overflow.
_ONE_SCALE = 300.0
# The most numbers that are held at once: 128 MB.
_ROOM = 1 << 24


class LateEntryLikelihood(PartialLikelihood):
    """A row is at risk at the times t with entry < t ≤ time.

    Attributes
    ----------
    leaves
        Nodes are numbered as in a heap, so the leaves start here. The ties' nodes follow them.
    members
        For each row in order, its nodes.
    """

    def __init__(
        self,
        time: Floats,
        event: Floats,
        strata: Indices | None,
        weights: Floats | None,
        entry: Floats,
    ):
        super().__init__(time, event, strata, weights)
        self._entry, self.events = entry, np.flatnonzero(self.event)
        stratum = np.cumsum(self.first) - 1
        self.moments = moments = Moments.of(self.time, entry[self.order], stratum, self.event)
        self.leaves = leaves = 1 << max(len(moments) - 1, 0).bit_length()
        self.leaf = leaves + moments.leave[self.events] - 1
        rows, nodes = _covering(leaves + moments.enter, leaves + moments.leave - self.event)
        at = np.concatenate([*rows, self.events]), np.concatenate([*nodes, self.leaf + leaves])
        shape = len(time), 2 * leaves + len(moments)
        self.members = sparse.csr_array((np.ones(len(at[0])), at), shape)
        # Efron's rule: the share of its ties' risk that each event sees.
        starts = np.flatnonzero(~self.follows[self.events])
        sizes = np.diff(np.append(starts, len(self.events)))
        self.seen = (np.arange(len(self.events)) + 1 - starts.repeat(sizes)) / sizes.repeat(sizes)

    def levels(self) -> list[tuple[slice, slice]]:
        """From the root down, each level of the tree and the next."""
        widths = (1 << depth for depth in range(self.leaves.bit_length() - 1))
        return [(slice(width, 2 * width), slice(2 * width, 4 * width)) for width in widths]

    @property
    def risks_type(self) -> type[Risks]:
        return LateRisks

    def escapes(self) -> Escapes:
        """No row's risk may outgrow that of an event whose risk set holds it.

        One event leads each moment. Where it is at risk at the moment before, the leader there is
        above it, and so above all its rows: only the other moments need their pairs written out.
        """
        moments, count = self.moments, len(self.moments)
        by_entry = self.events[np.lexsort((moments.enter[self.events], self.leaf))]
        leader = by_entry[np.flatnonzero(np.diff(moments.leave[by_entry], prepend=0))]
        breaks = np.flatnonzero(moments.enter[leader[1:]] == np.arange(1, count))
        held = np.flatnonzero(moments.leave > moments.enter)
        last = moments.leave[held] - 1
        first = breaks.searchsorted(moments.enter[held])
        more = breaks.searchsorted(last) - first
        if more.sum() > _ROOM:  # With nothing that falls, no escape is claimed.
            nothing = np.zeros(0, bool)
            return Escapes(sparse.csr_array((0, len(self.order))), nothing, nothing, "")
        within = breaks[np.arange(more.sum()) + (first + more - more.cumsum()).repeat(more)]
        carried = np.flatnonzero(moments.enter[leader] < np.arange(count))
        rows = np.concatenate([held, held.repeat(more), leader[carried]])
        above = leader[np.concatenate([last, within, carried - 1])]
        rows, above = rows[rows != above], above[rows != above]
        identity = sparse.eye_array(len(self.order), format="csr")
        level = self.event[rows] & (moments.leave[rows] == moments.leave[above])
        M = identity[self.order[above]] - identity[self.order[rows]]
        return Escapes(M, level, ~level, "The order of the events is separated")

    def rows(self, rows: Rows) -> "LateEntryLikelihood":
        given = (*self._given, self.weights, self._entry)
        parts: Any = (None if each is None else each[rows] for each in given)
        return LateEntryLikelihood(*parts)


def _covering(low: Indices, high: Indices) -> tuple[list[Indices], list[Indices]]:
    """Rows and nodes, such that a row's nodes just cover the leaves from `low` to before `high`."""
    rows, nodes, left = [], [], np.arange(len(low))
    while len(left := left[is_open := low < high]):
        low, high = low[is_open], high[is_open]
        for end, node in ((low, low), (high, high - 1)):
            is_odd = (end & 1) > 0
            rows.append(left[is_odd])
            nodes.append(node[is_odd])
        low, high = (low + 1) >> 1, high >> 1
    return rows, nodes


def _joined(top: Floats, total: Floats, other_top: Floats, other: Floats) -> tuple[Floats, ...]:
    """The sum of two sums exp(top)·total in the same form, and the share of each in it."""
    level = np.maximum(top, other_top)
    one, two = total * np.exp(top - level), other * np.exp(other_top - level)
    whole = one + two
    divisor = whole + (whole == 0)
    return level, whole, one / divisor, two / divisor


@dataclass(eq=False)
class LateRisks(Risks):
    """The risk sets of a `LateEntryLikelihood`.

    Attributes
    ----------
    share, keep
        For each node, its own part of the sum from the root down to it, and that of those above.
    ends
        For each event, the parts of its risk set that come down to its leaf and from its ties.
    """

    sets: LateEntryLikelihood

    def __post_init__(self) -> None:
        sets, members = self.sets, self.sets.members
        logs = self.eta + (0.0 if sets.weights is None else np.log(sets.weights[sets.order]))
        if np.ptp(logs) < _ONE_SCALE:
            top, self._risk = np.full(members.shape[1], logs.max()), np.exp(logs - logs.max())
        else:
            top, self._risk = np.full(members.shape[1], logs.min()), np.ones(len(logs))
            entries = logs.repeat(np.diff(members.indptr))
            np.maximum.at(top, members.indices, entries)
            entries = np.exp(entries - top[members.indices])
            members = sparse.csr_array((entries, members.indices, members.indptr), members.shape)
        self._members, total = members, members.T @ self._risk
        self._own = 1 / (total + (total == 0))
        self.share, self.keep = np.ones(len(total)), np.zeros(len(total))
        for up, at in sets.levels():
            joined = _joined(top[at], total[at], top[up].repeat(2), total[up].repeat(2))
            top[at], total[at], self.share[at], self.keep[at] = joined
        leaf, ties = sets.leaf, sets.leaf + sets.leaves
        self.top, self.total = self.eta.copy(), np.ones(len(logs))
        joined = _joined(top[leaf], total[leaf], top[ties], total[ties] * sets.seen)
        self.top[sets.events], self.total[sets.events], *parts = joined
        pairs = (np.column_stack(each).ravel() for each in (parts, (leaf, ties)))
        starts = np.arange(0, 2 * len(leaf) + 1, 2)
        self.ends = sparse.csr_array((*pairs, starts), (len(leaf), len(total)))
        self._count(sets.counts)

    def _count(self, counts: Floats) -> None:
        self.counts, self.expected = counts, self.pulled(counts)

    def _own_means(self, columns: Floats) -> Floats:
        """Each node's mean of some sorted columns."""
        return np.asarray(self._members.T @ (columns * self._risk[:, None]) * self._own[:, None])

    def _running(self, means: Floats) -> Floats:
        """Replace the nodes' own means by those from the root down."""
        for up, at in self.sets.levels():
            means[at] *= self.share[at, None]
            means[at] += self.keep[at, None] * means[up].repeat(2, axis=0)
        return means

    def _flows(self, values: Floats) -> Floats:
        """For each node, Σ value·(the share of that event's risk set that comes down to it)."""
        flows = self.ends.T @ values[self.sets.events]
        for up, at in reversed(self.sets.levels()):
            passed = flows[at] * self.keep[at]
            flows[up] += passed[::2] + passed[1::2]
        return np.asarray(flows)

    def _event_means(self, columns: Floats) -> Floats:
        own = self._own_means(columns.take(self.sets.order, axis=0))
        return np.asarray(self.ends @ self._running(own))

    def set_means(self, columns: Floats) -> Floats:
        means = np.zeros(columns.shape)
        means[self.sets.events] = self._event_means(columns)
        return means

    def pulled(self, values: Floats) -> Floats:
        return np.asarray(
            self._members @ (self._flows(values) * self.share * self._own) * self._risk
        )

    def times(self, v: Floats) -> Floats:
        rows, sets = np.atleast_2d(v), self.sets
        pulls = [sets.unsorted(self.pulled(self.counts * m)) for m in self.set_means(rows.T).T]
        return np.reshape(rows * sets.unsorted(self.expected) - pulls, v.shape)

    def gram(self, design: Design) -> Floats:
        """Second moments less the products of the sets' means, unless those nearly cancel."""
        (n, p), events = design.shape, self.sets.events
        if not design.matrix.is_explicit or len(events) * p > 8 * _ROOM:
            return Coupled.gram(self, design)
        means, step = np.empty((len(events), p)), max(_ROOM // (n + len(self.share)), 1)
        for first in range(0, p, step):
            checkpoint()
            part = design if step >= p else design.columns(np.arange(first, min(first + step, p)))
            means[:, first : first + step] = self._event_means(part.dense())
        means *= np.sqrt(self.counts[events])[:, None]
        squares = design.gram(self.diagonal(n))
        gram = squares - means.T @ means
        if not np.isfinite(gram).all():
            design.matrix.require_finite()
        if (gram.diagonal() >= LEAST_LEFT * squares.diagonal()).all():
            return np.asarray(gram)
        return np.asarray(sum(rows.T @ rows for rows in self._half_blocks(design, [])))

    def _half_blocks(self, design: Design, blocks: list[slice]) -> Iterator[Floats]:
        """A set's covariance is that within its nodes, and a square for each node that joins it."""
        sets, X = self.sets, design.dense().take(self.sets.order, axis=0)
        own, flows = self._own_means(X), self._flows(self.counts) * self.share
        members, step = self._members.tocoo(), max(BLOCK_ENTRIES // max(X.shape[1], 1), X.shape[1])
        for first in range(0, members.nnz, step):
            checkpoint()
            at = slice(first, first + step)
            rows, nodes = members.row[at], members.col[at]
            sizes = members.data[at] * self._risk[rows] * self._own[nodes] * flows[nodes]
            yield (X[rows] - own[nodes]) * np.sqrt(sizes)[:, None]
        running, nodes = self._running(own.copy()), np.flatnonzero(flows * self.keep)
        yield (own[nodes] - running[nodes >> 1]) * np.sqrt(flows * self.keep)[nodes, None]
        sizes = self.counts[sets.events] * self.ends.data[::2] * self.ends.data[1::2]
        yield (own[sets.leaf + sets.leaves] - running[sets.leaf]) * np.sqrt(sizes)[:, None]
