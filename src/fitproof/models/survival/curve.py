"""The product-limit estimate of one group's survival."""

from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Floats, Indices, Mask
from fitproof.functions.moments import Moments
from fitproof.functions.tied_times import HALF_THE_DIGITS, SAME_STEP, snapped
from fitproof.models.survival.outcome import Outcome


@dataclass(frozen=True, eq=False)
class Curve:
    """One entry for each distinct time at which a row ended, after one for the start.

    Attributes
    ----------
    log_error
        The standard error of log S. It is NaN once S is zero.
    """

    rows: Outcome
    times: Floats
    at_risk: Floats
    events: Floats
    censored: Floats
    survival: Floats
    log_error: Floats

    @classmethod
    def of(cls, rows: Outcome, robust: bool) -> "Curve":
        """S(t) = Π(1 - events / at risk), with Greenwood's errors or else the jackknife's."""
        moments, w = Moments.of(rows.time, rows.entry, None), rows.w
        events, censored = moments.at_end(w * rows.event), moments.at_end(w * ~rows.event)
        # Fractions of weight may leave a trace where nobody is left, which whole rows cannot.
        outlived = moments.at_risk() > moments.at_end(rows.event)
        left = np.maximum(moments.at_risk(w) - events, 0) * outlived
        at_risk = left + events
        hazard = np.divide(events, at_risk, out=np.zeros(len(events)), where=events > 0)
        pull = np.divide(1, left, out=np.zeros(len(left)), where=left > 0)
        survival, variance = np.cumprod(1 - hazard), np.cumsum(hazard * pull)
        if robust:
            variance = _jackknifed(rows, moments, np.append(0, variance), np.append(0, pull))
        error = np.where(survival > 0, np.sqrt(variance), np.nan)
        parts = moments.times, at_risk, events, censored, survival, error
        return cls(rows, *map(np.append, (-np.inf, 0, 0, 0, 1, 0), parts))

    @property
    def start(self) -> float:
        return 0.0 if self.rows.entry is None else float(self.rows.entry.min())

    @property
    def has_late_rows(self) -> bool:
        """Whether some rows enter only after the curve has fallen to zero."""
        return bool(self.survival[-2] == 0)

    def places(self, times: Floats) -> Indices:
        """The entry that holds at each time."""
        return self.times.searchsorted(snapped(times, self.times[1:], SAME_STEP), "right") - 1

    def is_known(self, times: Floats) -> Mask:
        """Past the last time the data say nothing, unless the curve has reached zero."""
        latest = snapped(times, self.times[1:], HALF_THE_DIGITS)
        return np.asarray((latest <= self.times[-1]) | (self.survival[-1] == 0))

    def at_risk_at(self, times: Floats) -> Floats:
        """The weight of the rows with entry < t ≤ time. The first to enter count at once."""
        rows, (asked, back) = self.rows, np.unique(times, return_inverse=True)
        asked = snapped(asked, self.times[1:], SAME_STEP)
        leave, enter = asked.searchsorted(rows.time, "right"), np.zeros(len(rows.time), np.intp)
        if rows.entry is not None:
            enter = asked.searchsorted(rows.entry, "right")
            enter[rows.entry == self.start] = asked.searchsorted(self.start)
        moments = Moments(np.zeros(len(asked), np.intp), asked, enter, leave)
        return np.asarray(moments.at_risk(rows.w) * (moments.at_risk() > 0))[back]

    def crossing(self, heights: Floats, height: float) -> float:
        """When the curve or a band falls to a height: midway, if it stays there for a while."""
        reached = np.flatnonzero(heights < height + HALF_THE_DIGITS)
        if not len(reached):
            return np.nan
        first, below = reached[0], np.flatnonzero(heights[reached] < heights[reached[0]])
        if abs(heights[first] - height) < HALF_THE_DIGITS and len(below):
            return float(self.times[first] + self.times[reached[below[0]]]) / 2
        return float(self.times[first])


def _jackknifed(rows: Outcome, moments: Moments, total: Floats, pull: Floats) -> Floats:
    """Σ(weight·∂log S/∂weight)² over the rows, where `total` is Greenwood's running sum.

    The slope is total - its value on entry while a row is at risk, and stays once the row has left.
    """
    squares, on_entry = rows.w**2, total[moments.enter]
    last = total[moments.leave] - on_entry - rows.event * pull[moments.leave]
    staying = [squares * on_entry**power for power in range(3)]
    zeroth, first, second = (moments.at_risk(each) - moments.at_end(each) for each in staying)
    of_staying = total[1:] ** 2 * zeroth - 2 * total[1:] * first + second
    return np.asarray(np.cumsum(moments.at_end(squares * last**2)) + np.maximum(of_staying, 0))
