"""Cox's partial likelihood for rows that enter late, whose risk sets are not nested.

The moments of the events are the leaves of a binary tree. A row belongs to the few nodes that just
cover its moments, and a risk set is the union of the nodes above its leaf. So nothing is ever taken
out of a sum, and a row of huge risk leaves no trace once it has left. Beneath each leaf hangs a
chain of its events, each of which holds an even share of their risk: that is Efron's rule.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices, Rows
from fitproof.display.language import say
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
    parent
        Of each node. The tree is numbered as a heap, and the events' nodes, in `chains`, follow it.
    members
        For each row in order, its nodes. Tied events share the first of theirs, their `owner`.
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
        leaves, follows = max(len(moments), 1), self.follows[self.events]
        self.chains, places = slice(2 * leaves, None), np.arange(len(follows))
        self.owner = np.maximum.accumulate(places * ~follows)
        self.ties = np.bincount(self.owner)[self.owner]
        above = np.where(follows, 2 * leaves + places, leaves + moments.leave[self.events]) - 1
        self.parent = np.append(np.arange(2 * leaves) >> 1, above)
        rows, nodes = _covering(leaves + moments.enter, leaves + moments.leave - self.event)
        at = np.concatenate([*rows, self.events]), np.concatenate([*nodes, 2 * leaves + self.owner])
        self.members = sparse.csr_array((np.ones(len(at[0])), at), (len(time), len(self.parent)))
        self.by_node = self.members.T

    @property
    def risks_type(self) -> type[Risks]:
        return LateRisks

    def escapes(self) -> Escapes:
        """No row's risk may outgrow that of an event whose risk set holds it.

        One event leads each moment. Where it is at risk at the moment before, the leader there is
        above it, and so above all its rows: only the other moments need their pairs written out.
        """
        moments, count = self.moments, len(self.moments)
        by_entry = self.events[np.lexsort((moments.enter[self.events], moments.leave[self.events]))]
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
        return Escapes(
            M,
            level,
            ~level,
            say("The order of the events is separated", "事件的先后顺序可完全确定"),
        )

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


@dataclass(eq=False)
class LateRisks(Risks):
    """The risk sets of a `LateEntryLikelihood`.

    Attributes
    ----------
    share, keep
        For each node, its own part of the sum from the root down to it, and that of those above.
    """

    sets: LateEntryLikelihood

    def __post_init__(self) -> None:
        from fitproof.kernels.risk_tree import sum_down

        sets, members, chains = self.sets, self.sets.members, self.sets.chains
        logs = self.eta + (0.0 if sets.weights is None else np.log(sets.weights[sets.order]))
        low, high = logs.min(), logs.max()
        if high - low < _ONE_SCALE:
            top, self._risk = np.full(len(sets.parent), high), np.exp(logs - high)
            self._members, self._by_node = members, sets.by_node
        else:
            top, self._risk = np.full(len(sets.parent), low), np.ones(len(logs))
            entries = logs.repeat(np.diff(members.indptr))
            np.maximum.at(top, members.indices, entries)
            parts = np.exp(entries - top[members.indices]), members.indices, members.indptr
            self._members = sparse.csr_array(parts, members.shape)
            self._by_node, top[chains] = self._members.T, top[chains][sets.owner]
        total = self._by_node @ self._risk
        self._inverse = 1 / (total + (total == 0))
        total[chains] = total[chains][sets.owner] / sets.ties
        self.share, self.keep = np.empty((2, len(total)))
        sum_down(sets.parent, top, total, self.share, self.keep)
        self.top, self.total = self.eta.copy(), np.ones(len(logs))
        self.top[sets.events], self.total[sets.events] = top[chains], total[chains]
        self._count(sets.counts)

    def _count(self, counts: Floats) -> None:
        self.counts, self.expected = counts, self.pulled(counts)

    def _own_means(self, columns: Floats) -> Floats:
        """Each node's mean of some sorted columns."""
        means = np.ascontiguousarray(self._by_node @ (columns * self._risk[:, None]))
        means *= self._inverse[:, None]
        if len(self.sets.tied):
            means[self.sets.chains] = means[self.sets.chains].take(self.sets.owner, axis=0)
        return means

    def _running(self, means: Floats) -> Floats:
        from fitproof.kernels.risk_tree import average_down

        average_down(self.sets.parent, self.share, self.keep, means)
        return means

    def _flows(self, values: Floats) -> Floats:
        """For each node, Σ value·(its own share of that event's risk set)."""
        from fitproof.kernels.risk_tree import sum_up

        flows = np.zeros(len(self.share))
        flows[self.sets.chains] = values[self.sets.events]
        sum_up(self.sets.parent, self.keep, flows)
        return np.asarray(flows * self.share)

    def _for_members(self, flows: Floats) -> Floats:
        """The same for each unit of a member's risk."""
        sets, flows = self.sets, flows.copy()
        flows[sets.chains] = np.bincount(sets.owner, flows[sets.chains], len(sets.owner))
        return np.asarray(flows * self._inverse)

    def _event_means(self, columns: Floats) -> Floats:
        own = self._own_means(columns.take(self.sets.order, axis=0))
        return self._running(own)[self.sets.chains]

    def set_means(self, columns: Floats) -> Floats:
        means = np.zeros(columns.shape)
        means[self.sets.events] = self._event_means(columns)
        return means

    def pulled(self, values: Floats) -> Floats:
        return np.asarray(self._members @ self._for_members(self._flows(values)) * self._risk)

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
        X, flows = design.dense().take(self.sets.order, axis=0), self._flows(self.counts)
        own, each, members = self._own_means(X), self._for_members(flows), self._members.tocoo()
        step = max(BLOCK_ENTRIES // max(X.shape[1], 1), X.shape[1])
        for first in range(0, members.nnz, step):
            checkpoint()
            at = slice(first, first + step)
            rows, nodes = members.row[at], members.col[at]
            sizes = members.data[at] * self._risk[rows] * each[nodes]
            yield (X[rows] - own[nodes]) * np.sqrt(sizes)[:, None]
        nodes = np.flatnonzero(sizes := flows * self.keep)
        above = self._running(own.copy())[self.sets.parent[nodes]]
        yield (own[nodes] - above) * np.sqrt(sizes[nodes, None])
