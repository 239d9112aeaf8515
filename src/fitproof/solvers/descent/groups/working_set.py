"""The groups that a solve works on."""

from collections.abc import Sequence

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.program.grouped import Grouped
from fitproof.program.point import Point, SmoothLoss, Trial
from fitproof.program.restriction import Restriction
from fitproof.program.separable import Separable
from fitproof.solvers.steps.working_set import forecast

_LEAST_GROWTH = 16
# The model has its own copy of the columns, so the restriction's must stay small.
_LARGEST_SHARE = 0.2


class WorkingSet:
    """A list of blocks that only grows: each coefficient that is in no group, and then groups.

    Attributes
    ----------
    columns, sizes
        The columns, block by block, and the number in each block.
    units
        A multiple of each group's scale, in which its longest column has length one.
    """

    def __init__(self, loss: SmoothLoss, penalty: Grouped) -> None:
        self.part, self._shape = Restriction(loss), penalty
        self._usable = (penalty.lower < penalty.upper) & ~loss.blank
        self._present = np.zeros(len(penalty.factors), bool)
        self.columns: Indices = np.flatnonzero(self._usable & (penalty.scale == 0))
        self.sizes: Indices = np.ones(len(self.columns), np.intp)
        self.units = loss.norms[self.columns]
        self._restrict(self.columns[int(loss.design.intercept) :])

    def suits(self, penalty: Grouped) -> bool:
        """Whether a penalty has the same groups, scale and held coefficients."""
        names = ("groups", "scale", "upper")
        return all(np.array_equal(getattr(penalty, n), getattr(self._shape, n)) for n in names)

    @property
    def slots(self) -> Indices:
        """Where the columns are in the restricted loss."""
        return self.columns if self.part.is_whole else np.arange(len(self.columns))

    def admit(self, groups: Indices) -> None:
        wanted, h = np.zeros(len(self._present), bool), self._shape
        wanted[groups] = ~self._present[groups]
        if not wanted.any():
            return
        self._present |= wanted
        new = np.flatnonzero(wanted[h.groups] & self._usable & (h.scale > 0))
        new = new[np.argsort(h.groups[new], kind="stable")]
        firsts, sizes = np.unique(h.groups[new], return_index=True, return_counts=True)[1:]
        longest = np.maximum.reduceat(self.part.whole.norms[new] / h.scale[new], firsts)
        self.columns, self.sizes = np.append(self.columns, new), np.append(self.sizes, sizes)
        self.units = np.append(self.units, np.repeat(longest, sizes) * h.scale[new])
        self._restrict(new)

    def _restrict(self, new: Indices) -> None:
        whole = self.part.whole
        if self.part.is_whole or len(new) == 0:
            return
        if len(self.columns) > _LARGEST_SHARE * whole.size and not whole.design.matrix.is_sparse:
            self.part = Restriction(whole, everything=True)
        else:
            self.part.put(new, new[:0])

    def most_wanted(self, penalty: Grouped, point: Point) -> Indices:
        """The absent groups that are pulled hardest, at most doubling the active ones."""
        pulls = penalty.pulls(point.gradient * self._usable) / penalty.factors
        groups = np.flatnonzero((pulls > 1) & ~self._present)
        room = max(_LEAST_GROWTH, np.count_nonzero(penalty.lengths(point.theta)))
        return groups[np.argsort(-pulls[groups])[:room]]


def forecast_groups(
    solved: Sequence[tuple[Grouped, Point]], upcoming: Sequence[Grouped]
) -> tuple[int, Indices] | None:
    """The lasso's forecast, with each group's length and pull in place of a coefficient's."""
    latest, point = solved[-1]
    # An L1 weight lowers the pulls, so it is taken as it will be halfway.
    middle = upcoming[len(upcoming) // 2]
    history = [(_as_lasso(h), _by_group(middle, at)) for h, at in solved]
    spare = 20 + int(np.count_nonzero(latest.lengths(point.theta))) // 2
    return forecast(history, [_as_lasso(h) for h in upcoming], spare)


def _as_lasso(penalty: Grouped) -> Separable:
    none = Separable.none(len(penalty.factors))
    return Separable(penalty.factors, none.l2, none.lower, none.upper, penalty.strength)


def _by_group(penalty: Grouped, point: Point) -> Trial:
    lengths: Floats = penalty.lengths(point.theta)
    return Trial(Point(point.loss, lengths), -penalty.pulls(point.gradient))
