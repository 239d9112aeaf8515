"""The moments at which survival data is counted, and those at which each row is at risk."""

from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Floats, Indices, Mask


@dataclass(frozen=True, eq=False)
class Moments:
    """Distinct times, by stratum and rising time.

    Attributes
    ----------
    enter, leave
        A row is at risk from the moment `enter` to the one before `leave`: entry < t ≤ time.
    """

    strata: Indices
    times: Floats
    enter: Indices
    leave: Indices

    @classmethod
    def of(
        cls, time: Floats, entry: Floats | None, strata: Indices | None, counted: Mask | None = None
    ) -> "Moments":
        """The times of the `counted` rows; by default, of all."""
        n, both = len(time), time if entry is None else np.append(time, entry)
        strata = np.zeros(n, np.intp) if strata is None else strata
        values, keys = np.unique(both, return_inverse=True)
        keys += np.tile(strata * len(values), len(both) // n)
        cells, distinct = (int(strata.max()) + 1) * len(values), None
        if cells > 4 * len(keys):
            distinct, keys = np.unique(keys, return_inverse=True)
            cells = len(distinct)
        is_moment = np.zeros(cells, bool)
        is_moment[keys[:n] if counted is None else keys[:n][counted]] = True
        found = np.flatnonzero(is_moment) if distinct is None else distinct[is_moment]
        (own, ranks), passed = np.divmod(found, len(values)), np.cumsum(is_moment)[keys]
        if entry is not None:
            return cls(own, values[ranks], passed[n:], passed[:n])
        return cls(
            own, values[ranks], own.searchsorted(np.arange(strata.max() + 1))[strata], passed
        )

    def __len__(self) -> int:
        return len(self.times)

    def at_end(self, values: Floats | Mask) -> Floats:
        """For each moment, the sum over the rows whose last it is."""
        return np.asarray(np.bincount(self.leave, values, len(self) + 1)[1:], float)

    def at_risk(self, values: Floats | None = None) -> Floats:
        """For each moment, the sum over the rows at risk; by default, their number."""
        leaving, entering = (
            np.bincount(k, values, len(self) + 1) for k in (self.leave, self.enter)
        )
        return np.cumsum((leaving - entering)[:0:-1], dtype=float)[::-1]

    def while_at_risk(self, values: Floats) -> Floats:
        """For each row, the sum over its moments."""
        totals = np.concatenate([np.zeros_like(values[:1]), np.cumsum(values, axis=0)])
        return np.asarray(totals[self.leave] - totals[self.enter])


def misordered(entry: Floats, time: Floats, event: Mask) -> Mask:
    """Which rows end before they enter. One that is censored as it enters does no harm."""
    return np.where(event, entry >= time, entry > time)
