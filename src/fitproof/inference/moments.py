"""The moments of each test's sandwich, from passes over the rows.

Beside a factor of many levels, every unit has some share in every level's test. It is large only
if the unit has rows of that level, or if it is *weighty*: one of the few that carry the reference
level, or one of high leverage. Those shares are exact. What they leave of a level's variance is
spread thinly, and is dealt to the other units by their share in the pool.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, Indices, Mask
from fitproof.inference.covariance import WhitenedGram, inflation
from fitproof.inference.probe import Probe
from fitproof.inference.sandwich import ByCluster, ScoredRows
from fitproof.inference.support import LONE, Moments, two_greatest
from fitproof.inference.ties import Cells
from fitproof.operators.coded import sums_by
from fitproof.operators.matrix import BLOCK_ENTRIES
from fitproof.threads import split, sum_threads

# A weighty unit has this share in the pool, or a row of this leverage along the shared columns.
_WEIGHTY_SHARE, _WEIGHTY_LEVERAGE = 2e-3, 0.01
# So few shares take a millisecond, and all are exact. The weighty clusters' get 128 MB at most.
_FEW_SHARES, _MOST_SHARES = 1 << 16, 1 << 24
_FEW_CLUSTERS = 200

# What adds up a summary of all the rows.
AddUp = Callable[[Callable[[ScoredRows], Any]], Any]


def moments_of(probe: Probe, kind: str, add_up: AddUp, units: int, is_clustered: bool) -> Moments:
    """With a column for each of the probe's tests."""
    if is_clustered:
        columns, levels = _of_clusters(probe, add_up)
    else:
        columns, levels = add_up(partial(_of_rows, probe, kind, units))
    if (own := probe.root.own) is None:
        return columns
    pool, left = columns.at(slice(-1, None)), np.maximum(1 - levels.sums[-1], 0)
    levels += pool.scaled(left / (pool.sums[-1, 0] or np.inf))
    joint, first = np.arange(len(probe.widths)), columns.sums.shape[1]
    order = np.empty(probe.count + 1, np.intp)
    order[own.places.ravel()] = first + np.arange(own.places.size)
    order[probe.singles] = np.arange(len(probe.singles))
    order[own.size + joint] = len(probe.singles) + joint
    return columns.beside(levels).at(order[:-1])


class _Tests(NamedTuple):
    """Whose shares some columns are: a test's each, or in each row those of that row's level."""

    levels: Indices | None = None
    size: int = 0

    def sums(self, shares: Floats, factors: list[Floats] | None = None) -> Floats:
        """A row for each of the factors."""
        if self.levels is None:
            return np.asarray(shares.sum(axis=0)[None] if factors is None else factors @ shares)
        each = [None] if factors is None else factors
        return np.array([sums_by(self.levels, shares, self.size + 1, f)[:-1].ravel() for f in each])

    def two_greatest(self, shares: Floats, rows: Indices) -> Floats:
        if self.levels is None:
            return two_greatest(shares[rows])
        depth, values = shares.shape[1], shares[rows].ravel()
        tests = (self.levels[rows, None] * depth + np.arange(depth)).ravel()
        first, second = found = np.zeros((2, (self.size + 1) * depth))
        np.maximum.at(first, tests, values)
        is_first = values == first[tests]
        np.maximum.at(second, tests, values * ~is_first)
        np.copyto(second, first, where=np.bincount(tests, is_first, len(first)) > 1)
        return found[:, :-depth]


def _is_weighty(probe: Probe, units: int, pool: Floats, is_high: Mask, most: float) -> Mask:
    """Up to `most` units may all be so."""
    assert probe.root.own is not None
    if units <= min(_FEW_SHARES / probe.root.own.places.size, most):
        return np.ones(len(pool), bool)
    return np.asarray((pool >= _WEIGHTY_SHARE) | is_high)


def _entries(probe: Probe, rows: ScoredRows) -> Callable[[slice], Floats]:
    """What gives some rows' entries along each of the probe's directions."""
    if rows.keeps_whitened and not probe.local.size:
        return lambda block: (probe.directions.T @ rows.whitened(block).T).T
    return partial(rows.times, probe.along(rows.root))


def _along_levels(probe: Probe, rows: ScoredRows) -> tuple[Floats, Floats]:
    """Each row's entries along its own level's tests, and the shared columns' part in them."""
    mine, shared = probe.of_levels
    part = np.array([rows.along_own_level(each) for each in shared.swapaxes(0, 1)])
    return (np.einsum("ijk,ik->ji", mine.take(rows.levels, axis=0), rows.own) + part).T, part.T


def _row_moments(
    kind: str, tests: _Tests, shares: Floats, copies: Floats, leverage: Floats
) -> Moments:
    """Each row stands for `copies` units, and all else is one's."""
    gain, squares = np.square(inflation(kind, leverage)), np.square(shares)
    seen = gain * (1 - np.minimum(leverage, 1))
    found, whole = tests.sums(shares, [copies * seen, copies])
    spread, shared, plain = tests.sums(squares, [copies * seen * seen, copies * gain, copies])
    fourths = tests.sums(np.square(squares, out=squares), [copies * gain * gain])[0]
    at = np.flatnonzero(leverage >= LONE)
    greatest = tests.two_greatest(shares, at.repeat(copies[at].astype(np.intp)))
    return Moments(np.array([found, spread, shared, fourths, plain, whole]), greatest)


def _of_rows(probe: Probe, kind: str, units: int, rows: ScoredRows) -> tuple[Moments, Any]:
    """The moments of the probe's columns, and of the exact shares in any levels' tests."""
    copies, own = rows.copies, probe.root.own
    leverage, shared, weights = (
        each / copies for each in (rows.leverage, rows.shared_leverage, rows.weights)
    )
    is_weighty, entries = np.zeros(len(copies), bool), _entries(probe, rows)

    def of_block(block: slice) -> Moments:
        found = entries(block)
        np.square(found, out=found)
        found *= weights[block, None]
        shares = probe.shares(found, shared[block])
        if own is not None:
            is_high = shared[block] >= _WEIGHTY_LEVERAGE
            is_weighty[block] = _is_weighty(probe, units, shares[:, -1], is_high, np.inf)
            shares[is_weighty[block], -1] = 0
        return _row_moments(kind, _Tests(), shares, copies[block], leverage[block])

    columns: Moments = sum_threads(of_block, rows.blocks(probe.width))
    columns.sums[1] *= _focused(probe.column_sizes, 1.0)
    if len(at := np.flatnonzero(leverage >= LONE)):
        columns = replace(columns, lone=rows.only(at).gram(rows.weights[at]))
    if own is None:
        return columns, None
    count, weighty = len(own.places), np.flatnonzero(is_weighty)
    along = _along_levels(probe, rows)[0]
    shares = np.square(along) * (weights * ~is_weighty)[:, None]
    levels = _row_moments(kind, _Tests(rows.levels, count), shares, copies, leverage)
    directions = probe.of_levels[1].reshape((count + 1) * own.depth, -1)

    def of_weighty(block: slice) -> Moments:
        at = weighty[block]
        found = (rows.whitened(at) @ directions.T).reshape(len(at), count + 1, -1)
        found[np.arange(len(at)), rows.levels[at]] = along[at]
        shares = np.square(found[:, :-1]).reshape(len(at), -1) * weights[at, None]
        return _row_moments(kind, _Tests(), shares, copies[at], leverage[at])

    if len(weighty):
        levels += sum_threads(of_weighty, _blocks(len(weighty), len(directions)))
    return columns, levels


def _blocks(count: int, width: int) -> list[slice]:
    return split(count, min(-(-count * width // BLOCK_ENTRIES), -(-count // 16)))


def _focused(sizes: Indices | int, focus: Floats | float) -> Floats:
    """κ, for focus = tr(P²)/tr(P)² and a unit's matrix P of shares in a joint test."""
    return np.asarray(sizes * (1 + focus) / (sizes + 1))


def _cluster_moments(
    tests: _Tests, shares: Floats, between: Floats, leverage: Floats, sizes: Indices | None = None
) -> Moments:
    """The fit absorbs a cluster's mean by its leverage, and any noise by its share.

    `between` is the mean's part of each share.
    """
    between = np.divide(between, shares, np.zeros_like(shares), where=shares > 0)
    absorbed = np.minimum(np.maximum(shares, between * leverage[:, None]), 1)
    seen, squares = shares * (1 - absorbed), np.square(shares)
    spread = np.square(seen)
    if sizes is not None:  # The mean is one direction, and what varies about it spreads over all.
        spread *= _focused(sizes, between**2 + (1 - between**2) / sizes)
    sums = np.vstack([tests.sums(each) for each in (seen, spread, squares, squares**2, shares)])
    is_lone = absorbed >= LONE
    greatest = tests.two_greatest(shares * is_lone, np.flatnonzero(is_lone.any(axis=1)))
    return Moments(sums[[0, 1, 2, 3, 2, 4]], greatest)


def _cluster_sums(probe: Probe, rows: ScoredRows) -> ByCluster:
    """Each cluster's weight, rows of high leverage, sum of weight·whitened, and shares.

    A cell has the sums of weight·own, and for its level's tests those of the entries, of their
    squares, and of the squares of the shared columns' part in them.
    """
    (codes, labels), own, weights = rows.cluster_codes, probe.root.own, rows.weights
    entries = _entries(probe, rows)

    def of_block(block: slice) -> Floats:
        found = entries(block)
        return sums_by(codes[block], np.square(found, out=found), len(labels), weights[block])

    squares = sum_threads(of_block, rows.blocks(probe.width, least=len(labels)))
    sizes, leverage = sums_by(codes, np.array([weights, rows.shared_leverage]).T, len(labels)).T
    is_high = rows.shared_leverage >= _WEIGHTY_LEVERAGE * rows.copies
    high = np.bincount(codes[is_high], None, len(labels))
    sums = sizes, high, rows.sums(codes, len(labels), weights), probe.shares(squares, leverage)
    cells = None
    if own is not None:
        whole, part = _along_levels(probe, rows)
        cells = rows.by_cell(np.vstack([rows.own.T, whole.T, whole.T**2, part.T**2]).T, weights)
    return ByCluster(labels, np.column_stack(sums), cells)


class _Clusters(NamedTuple):
    """Each cluster's mean row among the whitened columns, times the root of its weight.

    `cells` has its part along the levels' own columns, and `leverage` is its whole square.
    """

    labels: Any
    means: Floats
    cells: Cells | None
    leverage: Floats

    def between(self, probe: Probe) -> Floats:
        """The means' shares in the probe's columns."""
        entries, cells, count = self.means @ probe.directions, self.cells, len(self.means)
        local = np.empty((count, 0))
        if cells is not None:
            first = entries.shape[1] - probe.lifted.shape[2]
            for j, matrix in enumerate(cells.matrices(count, len(probe.lifted))):
                entries[:, first:] += matrix @ probe.lifted[:, j]
            each = np.einsum("cj,cjk->kc", cells.sums, probe.local.take(cells.levels, axis=0))
            local = sums_by(cells.units, np.square(each).T, count)
        return probe.shares(np.hstack([entries**2, local]), np.vecdot(self.means, self.means))

    def lone(self, levels: int) -> WhitenedGram | None:
        if not (is_lone := self.leverage >= LONE).any():
            return None
        square = (kept := self.means[is_lone]).T @ kept
        if (cells := self.cells) is None:
            return WhitenedGram.of_shared(square)
        cells = cells._replace(sums=cells.sums * is_lone[cells.units, None])
        return WhitenedGram(cells.squares(levels), cells.cross(self.means, levels), square)


def _of_clusters(probe: Probe, add_up: AddUp) -> tuple[Moments, Any]:
    """As `_of_rows`."""
    found: ByCluster = add_up(partial(_cluster_sums, probe))
    sizes, high, sums, shares = np.split(found.sums, [1, 2, 2 + len(probe.directions)], axis=1)
    scale = np.divide(1, np.sqrt(sizes), np.zeros(sizes.shape), where=sizes > 0)
    means, levels = sums * scale, None
    clusters = _Clusters(found.labels, means, None, np.vecdot(means, means))
    if (own := probe.root.own) is not None and (cells := found.cells) is not None:
        entries, totals, squares, parts = np.split(cells.sums, 4, axis=1)
        entries, totals = entries * scale[cells.units], totals * scale[cells.units]
        added = np.bincount(cells.units, np.einsum("ij,ij->i", entries, entries), len(means))
        cells = cells._replace(sums=entries)
        clusters = clusters._replace(cells=cells, leverage=clusters.leverage + added)
        is_weighty = _is_weighty(probe, len(means), shares[:, -1], high[:, 0] > 0, _FEW_CLUSTERS)
        weighty = np.flatnonzero(is_weighty)
        weighty = weighty[np.argsort(-shares[weighty, -1])[: _MOST_SHARES // own.places.size]]
        shares[weighty, -1] = 0
        levels = _of_levels(probe, add_up, clusters, weighty, (totals, squares, parts))
    between, leverage = clusters.between(probe), clusters.leverage
    columns = _cluster_moments(_Tests(), shares, between, leverage, probe.column_sizes)
    return replace(columns, lone=clusters.lone(len(probe.lifted))), levels


def _of_levels(
    probe: Probe, add_up: AddUp, clusters: _Clusters, weighty: Indices, of_cells: tuple[Floats, ...]
) -> Moments:
    """The exact shares in the levels' tests: of the weighty clusters, and of the others' cells."""
    assert clusters.cells is not None
    (units, levels, sums), (totals, squares, parts) = clusters.cells, of_cells
    count, leverage, rank = len(probe.lifted), clusters.leverage, np.full(len(clusters.means), -1)
    rank[weighty] = np.arange(len(weighty))
    is_light = rank[units] < 0
    light, at = np.flatnonzero(is_light), np.flatnonzero(~is_light)
    tests = _Tests(levels[light], count)
    moments = _cluster_moments(tests, squares[light], totals[light] ** 2, leverage[units[light]])
    if not len(weighty):
        return moments
    mine, directions = (
        probe.of_levels[0],
        probe.of_levels[1][:-1].reshape(count * sums.shape[1], -1),
    )
    shares = add_up(partial(_shares_by_shared, directions, pd.Index(clusters.labels[weighty])))
    entries, places = clusters.means[weighty] @ directions.T, (rank[units[at]], levels[at])
    shares.reshape(len(weighty), count, -1)[places] += squares[at] - parts[at]
    own_entries = np.einsum("cij,cj->ci", mine[levels[at]], sums[at])
    entries.reshape(len(weighty), count, -1)[places] += own_entries

    def of_block(rows: slice) -> Moments:
        return _cluster_moments(_Tests(), shares[rows], entries[rows] ** 2, leverage[weighty[rows]])

    found: Moments = sum_threads(of_block, _blocks(*shares.shape))
    return moments + found


def _shares_by_shared(directions: Floats, chosen: pd.Index, rows: ScoredRows) -> Floats:
    """Some clusters' sums of squares along directions among the shared columns."""
    codes, labels = rows.cluster_codes
    # Short integers sort in linear time.
    kind = np.min_scalar_type(-1 - len(chosen))
    ranks: Indices = np.asarray(chosen.get_indexer(labels), kind)[codes]
    at = np.flatnonzero(ranks >= 0)
    at = at[np.argsort(ranks[at], kind="stable")]
    ends, width = np.searchsorted(ranks[at], np.arange(len(chosen) + 1)), directions.shape[1]
    found, columns = np.zeros((len(chosen), len(directions))), np.ascontiguousarray(directions.T)
    for block in _blocks(len(at), width) if len(at) else ():
        own = at[block]
        whitened = rows.whitened(own) * np.sqrt(rows.weights[own])[:, None]
        for k in range(ranks[own[0]], ranks[own[-1]] + 1):
            part = whitened[max(ends[k] - block.start, 0) : ends[k + 1] - block.start]
            if len(part) > width:
                found[k] += np.einsum("ij,ij->j", part.T @ part @ columns, columns)
            elif len(part):
                found[k] += np.einsum("ij,ij->j", entries := part @ columns, entries)
    return found
