"""How well scores put rows in order: the ROC curve, its area, and concordance with survival."""

from operator import call
from typing import Any

import numpy as np

from fitproof.arrays import Floats, Indices, Mask
from fitproof.functions.risk_sets import risk_order
from fitproof.threads import map_threads


def roc_curve(score: Floats, positive: Mask, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """The false and true positive rates of the rule score ≥ threshold, and each threshold.

    The curve starts at (0, 0), with an infinite threshold. Tied scores enter together.
    """
    order = np.argsort(score)[::-1]
    score, hits, weights = score[order], positive[order], weights[order]
    last = np.append(score[1:] != score[:-1], True)
    false, true = (np.append(0.0, np.cumsum(weights * side)[last]) for side in (~hits, hits))
    return false / false[-1], true / true[-1], np.append(np.inf, score[last])


def area_under_curve(score: Floats, positive: Mask, weights: Floats) -> float:
    """The chance that a positive row outscores a negative one, with a tie as half."""
    false, true, _ = roc_curve(score, positive, weights)
    return float(np.diff(false) @ (true[1:] + true[:-1]) / 2)


def concordance(
    risk: Floats,
    time: Floats,
    event: Mask,
    weights: Floats,
    strata: Indices,
    order: Indices | None = None,
    entry: Floats | None = None,
) -> float:
    """Harrell's C: the share of pairs in which the row that failed first had the higher risk.

    A pair is an event and a row of its stratum that outlived it, or was censored at its time. It
    counts as the product of their weights, and as half concordant where their risks are equal.
    `order` is the rows' `risk_order`, where that is known. A row counts only after any `entry`.
    """
    from fitproof.kernels.concordance import weight_below

    if entry is not None:  # A twin of negative weight, censored on entry, cancels it until then.
        risk, strata, weights = np.tile(risk, 2), np.tile(strata, 2), np.append(weights, -weights)
        time, event, order = np.append(time, entry), np.append(event, np.zeros_like(event)), None
    order = risk_order(time, event, strata) if order is None else order
    strata, weights = strata[order], weights[order] / weights.max()

    def in_time() -> tuple[Indices, Floats, float]:
        times, events = time[order], event[order]
        is_new = (times[1:] != times[:-1]) | (events[1:] != events[:-1])
        moment = np.append(0, (is_new | (strata[1:] != strata[:-1])).cumsum())
        return moment, (failed := weights * events), _pairs_within(strata, moment, weights, failed)

    # Earlier strata rank higher, so that a row is never above one of another stratum.
    parts: list[Any] = [lambda: _ranks(risk[order], strata.max() - strata), in_time]
    rank, (moment, failed, pairs) = map_threads(call, parts)
    tree, level, below = np.zeros((3, len(rank)))
    weight_below(rank, moment, weights, tree, level, below)
    return float(failed @ below) / pairs if pairs else np.nan


def _ranks(values: Floats, groups: Indices) -> Indices:
    """Each row's rank by group and then by value, with no gaps."""
    ranks = np.unique(values, return_inverse=True)[1]
    if groups.any():
        return np.unique(groups * len(values) + ranks, return_inverse=True)[1]
    return ranks


def _pairs_within(group: Indices, moment: Indices, weights: Floats, failed: Floats) -> float:
    """Σ failed[i]·weights[j] over the j of i's group that stand at an earlier moment."""
    before, places = np.append(0.0, np.cumsum(weights)), np.arange(len(group))
    new_group = np.append(True, group[1:] != group[:-1])
    new_moment = new_group | np.append(True, moment[1:] != moment[:-1])
    start, end = (np.maximum.accumulate(places * new) for new in (new_group, new_moment))
    return float(failed @ (before[end] - before[start]))
