"""The group lasso: proximal Newton whose units are whole groups."""

import numpy as np

from fitproof.arrays import Floats, Indices, Mask
from fitproof.operators.curvature import Curvature
from fitproof.program.grouped import Grouped
from fitproof.program.least_squares import LeastSquares
from fitproof.program.point import SmoothLoss
from fitproof.program.program import Program
from fitproof.program.restriction import Restriction
from fitproof.program.separable import Separable
from fitproof.solvers.descent.groups.blocks import BlockList
from fitproof.solvers.descent.groups.quadratics import BlockColumns, BlockGram, BlockQuadratic
from fitproof.solvers.descent.proximal_newton import ProximalNewton
from fitproof.solvers.descent.working_set import WorkingSet

# A Gram matrix of the first size fits a cache. Beyond the second, a Newton step's fresh factor
# takes over a tenth of a second.
_GRAM_ALWAYS, _GRAM_AT_MOST = 400, 2048
# The model has its own copy of the columns, so the restriction's must stay smaller than a lasso's.
_LARGEST_SHARE = 0.2


class Groups(WorkingSet[Grouped]):
    """It only grows, so that a group's block is decomposed once.

    The model's blocks are each coefficient that is in no group, and then the groups as they came.
    """

    least_growth = 16

    def __init__(self, loss: SmoothLoss, blank: Mask, is_summary: bool, penalty: Grouped) -> None:
        super().__init__(loss, blank, is_summary)
        self._shape, self._usable = penalty, (penalty.lower < penalty.upper) & ~blank
        self._members = np.flatnonzero(self._usable & (penalty.scale > 0))
        self.lengths = np.zeros(len(penalty.factors))
        lengths = loss.norms[self._members] / penalty.scale[self._members]
        np.maximum.at(self.lengths, penalty.groups[self._members], lengths)
        self._present = np.zeros(len(penalty.factors), bool)
        self._columns, self._list = self._members[:0], BlockList()
        alone = np.flatnonzero(self._usable & (penalty.scale == 0))
        self._append(alone, np.ones(len(alone), np.intp), loss.norms[alone])

    def suits(self, penalty: Grouped) -> bool:
        names = ("groups", "scale", "upper")
        return all(np.array_equal(getattr(penalty, n), getattr(self._shape, n)) for n in names)

    def as_lasso(self, penalty: Grouped) -> Separable:
        none = Separable.none(len(penalty.factors))
        return Separable(penalty.factors, none.l2, none.lower, none.upper, penalty.strength)

    def sizes(self, penalty: Grouped, theta: Floats) -> Floats:
        return penalty.lengths(theta)

    def slopes(self, penalty: Grouped, gradient: Floats) -> Floats:
        return -penalty.pulls(gradient * self._usable)

    def weights(self, penalty: Grouped) -> Floats:
        """A group's factor is shared among its coefficients.

        They count double, as `worst` takes a mean, which the gap follows more closely than a peak.
        """
        sizes = self._list.sizes
        shares = penalty.factors[penalty.groups] / np.sqrt(np.repeat(sizes, sizes))
        return np.asarray(2 * (penalty.l1 + shares * penalty.scale))

    def worst(self, errors: Floats) -> float:
        """The largest root mean square over a block."""
        sizes = self._list.sizes
        squares = np.add.reduceat(errors**2, np.cumsum(sizes) - sizes)
        return float(np.sqrt((squares / sizes).max(initial=0)))

    @property
    def present(self) -> Indices:
        return np.flatnonzero(self._present)

    def spare(self, active: int) -> int:
        # Every full sweep visits an idle group, and its block has to be decomposed.
        return 20 + active // 2

    def _put(self, new: Indices, wanted: Indices) -> Indices:
        h, known = self._shape, len(self._columns)
        self._present[new] = True
        columns = self._members[np.isin(h.groups[self._members], new, kind="table")]
        columns = columns[np.argsort(h.groups[columns], kind="stable")]
        sizes = np.unique(h.groups[columns], return_counts=True)[1]
        self._append(columns, sizes, self.lengths[h.groups[columns]] * h.scale[columns])
        return self._list.slots[known:]

    def _append(self, columns: Indices, sizes: Indices, scales: Floats) -> None:
        whole, self._columns = self.part.whole, np.append(self._columns, columns)
        new = columns[columns >= whole.design.intercept]
        if len(new) and not self.part.is_whole:
            is_large = len(self._columns) > _LARGEST_SHARE * whole.size
            if is_large and not whole.design.matrix.is_sparse:
                self.part = Restriction(whole, everything=True)
            else:
                self.part.put(new, new[:0])
        self.slots = self._columns if self.part.is_whole else np.arange(len(self._columns))
        self._list.extend(self.slots, sizes, scales)
        # Then the Gram matrix of all the columns costs less than picking some of them.
        if self.part.is_whole and self._wants_gram(whole.size) and not self._present.all():
            self._put(np.flatnonzero(~self._present), new)

    def _wants_gram(self, size: int) -> bool:
        """A sweep reads 8 bytes for each entry of a Gram matrix, or 4 for each of the columns."""
        whole = self.part.whole
        per_column = whole.design.matrix.stored / whole.size
        return self._needs_gram or size <= max(_GRAM_ALWAYS, min(_GRAM_AT_MOST, per_column / 2))

    def model_type(self) -> type[BlockQuadratic]:
        return BlockGram if self._wants_gram(len(self._columns)) else BlockColumns

    def _new_model(self, curvature: Curvature) -> BlockQuadratic:
        loss = self.part.loss
        return self.model_type()(loss.design, curvature, self._list, loss.is_quadratic)


class BlockDescent(ProximalNewton[Grouped]):
    """For a smooth loss with one norm of groups, L1 and ridge."""

    name = "block_descent"
    description = "working-set descent over whole groups, with Newton steps on the active ones"

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if Grouped.of(program) is None:
            return "it is for a smooth loss with one GroupL2 or L2 penalty, L1 and ridge"
        return None

    def _penalty(self, program: Program) -> Grouped | None:
        return Grouped.of(program)

    def _new_set(self, penalty: Grouped) -> Groups:
        loss = self._summary or self.loss
        return Groups(loss, self.loss.blank, loss is self._summary, penalty)

    def _summarise(self) -> SmoothLoss | None:
        loss = self.loss
        return loss.compressed() if isinstance(loss, LeastSquares) and loss.is_tall else None
