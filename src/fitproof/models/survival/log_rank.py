"""The log-rank test that groups have the same survival."""

from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.functions.moments import Moments
from fitproof.inference.wald import joint_p
from fitproof.models.survival.outcome import Outcome

# Each table of groups by moments takes 400 MB at most.
MOST_CELLS = 50_000_000
# A direction with so small a share of the variance is one that no risk set compares.
_UNCOMPARED = 1e-10


@dataclass(frozen=True)
class LogRank:
    """χ² on `df` degrees of freedom. It is NaN where no two groups are at risk at an event."""

    statistic: float
    df: int
    p_value: float


def log_rank(
    rows: Outcome, groups: Indices, strata: Indices | None, robust: bool
) -> tuple[LogRank, Floats] | None:
    """The test and each group's expected events; None where it would take too much memory.

    The variance of observed - expected is hypergeometric, or if `robust` that of the rows' scores.
    """
    count, w = int(groups.max()) + 1, rows.w
    moments = Moments.of(rows.time, rows.entry, strata, rows.event)
    if count * (len(w) if robust else len(moments)) > MOST_CELLS:
        return None
    shares, events = _at_risk(moments, groups, count, w), moments.at_end(w * rows.event)
    if robust:  # Fractions of weight may leave a trace where nobody is left.
        shares *= _at_risk(moments, groups, count, np.ones(len(w))) > 0
    total = shares.sum(axis=0)
    shares /= total
    expected = shares @ events
    if robust and len(moments):
        scores = moments.while_at_risk((shares * (events / total)).T)
        scores[np.arange(len(w)), groups] += rows.event - scores.sum(axis=1)
        scores[rows.event] -= shares.T[moments.leave[rows.event] - 1]
        scores *= w[:, None]
        variance = scores.T @ scores
    else:
        shares *= np.sqrt(events * (total - events) / np.maximum(total - 1, 1))
        variance = -shares @ shares.T
        np.fill_diagonal(variance, 0)  # Each row sums to zero, and so nothing cancels.
        np.fill_diagonal(variance, -variance.sum(axis=1))
    return _test(np.bincount(groups, w * rows.event, count) - expected, variance), expected


def _at_risk(moments: Moments, groups: Indices, count: int, weights: Floats) -> Floats:
    """A row for each group, and a column for each moment."""
    width = len(moments) + 1
    changes = np.bincount(groups * width + moments.leave, weights, count * width)
    changes -= np.bincount(groups * width + moments.enter, weights, count * width)
    at_risk = np.asarray(changes, float).reshape(count, width)[:, 1:]
    np.cumsum(at_risk[:, ::-1], axis=1, out=at_risk[:, ::-1])
    return at_risk


def _test(excess: Floats, variance: Floats) -> LogRank:
    spread = np.sqrt(variance.diagonal())
    compared = spread > _UNCOMPARED * spread.max()
    spread, variance = spread[compared], variance[compared][:, compared]
    sizes, directions = np.linalg.eigh(variance / spread / spread[:, None])
    if not (df := int((kept := sizes > _UNCOMPARED).sum())):
        return LogRank(np.nan, 0, np.nan)
    along = (excess[compared] / spread) @ directions[:, kept]
    statistic = float(along @ (along / sizes[kept]))
    return LogRank(statistic, df, joint_p(statistic, df, None))
