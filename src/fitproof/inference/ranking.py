"""How well scores put rows in order: the ROC curve, its area, and concordance with survival."""

import numpy as np

from fitproof.arrays import Floats, Indices, Mask

_CACHED_ROWS = 1 << 13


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


def concordance(risk: Floats, time: Floats, event: Mask, weights: Floats, strata: Indices) -> float:
    """Harrell's C: the share of pairs in which the row that failed first had the higher risk.

    A pair is an event and a row of its stratum that outlived it, or was censored at its time. It
    counts as the product of their weights, and as half concordant where their risks are equal.
    """
    n = len(risk)
    # Earlier strata rank higher, so that no pair from two strata is ever counted as rising.
    rank, moment = _ranks(risk, strata.max() - strata), 2 * _ranks(-time, strata) + event
    # The latest time comes first. Within one moment ranks fall, so that none of its pairs rises.
    order = np.argsort(moment * n - rank)
    rank, moment, weights = rank[order], moment[order], weights[order] / weights.max()
    failed = weights * event[order]
    pairs = _pairs_within(strata[order], moment, weights, failed)
    falling = np.argsort(np.arange(n) - rank * n)
    tied = _pairs_within(rank[falling], moment[falling], weights[falling], failed[falling])
    distinct = np.empty(n, np.intp)
    distinct[falling] = np.arange(n)[::-1]
    return (_rising_pairs(distinct, weights, failed) + tied / 2) / pairs if pairs else np.nan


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


def _rising_pairs(rank: Indices, first: Floats, second: Floats) -> float:
    """Σ first[j]·second[i] over j < i with rank[j] < rank[i], for ranks that are a permutation.

    Each pass counts the pairs whose ranks first differ at one bit, and splits the rows by that bit.
    """
    size = 1 << (len(rank) - 1).bit_length()
    first, second = (np.pad(values, (0, size - len(rank))) for values in (first, second))
    return _count_by_bits(np.append(rank, np.arange(len(rank), size)), first, second)


def _count_by_bits(rank: Indices, first: Floats, second: Floats) -> float:
    half, total, middle = len(rank) // 2, 0.0, len(rank) // 2
    while half:
        is_high = (rank & half) > 0
        low, high = np.flatnonzero(~is_high), np.flatnonzero(is_high)
        split = np.concatenate([low, high])
        rank, first, second = rank.take(split), first.take(split), second.take(split)
        passed = np.append(0.0, np.cumsum(first[:middle]))
        lows_before = passed.take(high - np.arange(middle)).reshape(-1, half)
        total += float(second[middle:] @ (lows_before - passed[:-1:half, None]).ravel())
        if middle > _CACHED_ROWS:  # The halves no longer meet, and are faster one at a time.
            sides = (slice(middle), slice(middle, None))
            return total + sum(_count_by_bits(rank[s], first[s], second[s]) for s in sides)
        half //= 2
    return total
