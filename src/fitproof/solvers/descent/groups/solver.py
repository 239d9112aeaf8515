"""The group lasso: proximal Newton whose units are whole groups."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fitproof.arrays import Floats, Indices, Mask, some
from fitproof.operators.curvature import Curvature
from fitproof.program.grouped import Grouped
from fitproof.program.least_squares import LeastSquares
from fitproof.program.point import Iterate, Point, SmoothLoss
from fitproof.program.points import Points
from fitproof.program.program import Program
from fitproof.program.ray import Ray
from fitproof.program.restriction import Restriction
from fitproof.program.separable import Separable
from fitproof.solvers.descent.groups.blocks import BlockList
from fitproof.solvers.descent.groups.lengths import Lengths, imbalances
from fitproof.solvers.descent.groups.narrow import NarrowPath
from fitproof.solvers.descent.groups.quadratics import BlockColumns, BlockGram, BlockQuadratic
from fitproof.solvers.descent.proximal_newton import ProximalNewton, continued
from fitproof.solvers.descent.working_set import WorkingSet, allowed_imbalance
from fitproof.solvers.solver import Solved

# A Gram matrix of the first size fits a cache. Beyond the second, a Newton step's fresh factor
# takes over a tenth of a second.
_GRAM_ALWAYS, _GRAM_AT_MOST = 400, 2048
# The model has its own copy of the columns, so the restriction's must stay smaller than a lasso's.
_LARGEST_SHARE = 0.2
# A Jacobian costs what the sweeps of a few strengths do, up to this many rows.
_FEWEST_TOGETHER, _MOST_ROWS = 5, 3000
# After so many strengths that do not settle side by side, the rest are not likely to.
_MOST_MISSES = 3
# It serves until the strength has fallen to this share, or to the second if that ends the path.
_WEAKEST, _WEAKEST_AT_END = 0.45, 0.35
# Single precision gains five digits a round, so the first need only reach this share of the radii.
_ROUNDS, _ROUGHLY = 5, 1e-3
# A group that comes late costs a round, so it is taken in at this share of its factor.
_NEARLY = 0.96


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
        return 40 + active // 2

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

    def is_wide(self, penalty: Grouped) -> bool:
        """Whether it is a plain group lasso with more columns than rows, but fewer groups."""
        n, matrix = self.part.whole.design.shape[0], self.part.whole.design.matrix
        if penalty.has_l1 or penalty.has_l2 or matrix.is_sparse or not self.suits(penalty):
            return False
        # With as many groups as rows, the matrix in their lengths is singular.
        is_wide = len(self._list.sizes) < 0.8 * n and n <= min(len(self._columns), _MOST_ROWS)
        return is_wide and isinstance(self.model, BlockColumns)

    def admit_near(self, penalties: Sequence[Grouped], gradients: Sequence[Floats]) -> None:
        """If any absent group is pulled, take in all that nearly are."""
        pairs = zip(penalties, gradients, strict=True)
        shares = np.max([-self.slopes(h, gradient) / h.factors for h, gradient in pairs], axis=0)
        if some(shares[~self._present] > 1):
            self.admit(np.flatnonzero(shares > _NEARLY))

    def solve_together(
        self, penalties: Sequence[Grouped], points: list[Iterate], tol: float
    ) -> list[Point]:
        """From these guesses, the answers to the first penalties of a set that `is_wide`.

        Each round starts from gradients in double precision.
        """
        loss, open_, newton = self.part.whole, np.arange(len(points)), Lengths(len(points))
        for count in range(_ROUNDS + 1):
            own = penalties[0].take(self._columns)
            each = ((replace(own, factors=penalties[k].factors), points[k]) for k in open_.tolist())
            posed = [self._posed(*pair, tol) for pair in each]
            x, pulls, radii, allowed = map(np.array, zip(*posed, strict=True))
            if count == 0:
                allowed = np.maximum(allowed, _ROUGHLY * radii.max(axis=1, keepdims=True))
            at = ~(imbalances(self._list.sizes, x, pulls, radii) <= allowed).all(axis=1)
            open_ = open_[at := at | (count == 0)]
            if not len(open_) or count == _ROUNDS or not (count or self.is_wide(penalties[0])):
                break
            assert isinstance(self.model, BlockColumns)
            problem = x[at], pulls[at], radii[at], allowed[at] / 2
            found = newton.solve(open_, self.model.columns, self._list.sizes, problem)
            if found is None:
                break
            thetas = np.zeros((len(open_), loss.size))
            thetas[:, self._columns] = found / self._list.scales
            loss.fill_gradients(reached := [loss.at(theta) for theta in thetas])
            for k, point in zip(open_, reached, strict=True):
                points[k] = point
            self.admit_near(
                [penalties[k] for k in open_.tolist()], [point.gradient for point in reached]
            )
        return [loss.own(point) for point in points[: open_.min(initial=len(points))]]

    def _posed(self, own: Grouped, point: Iterate, tol: float) -> tuple[Floats, ...]:
        """A row of the problem that `Lengths` solves, given the penalty on the set's columns."""
        columns, sizes, scales = self._columns, self._list.sizes, self._list.scales
        firsts = np.cumsum(sizes) - sizes
        allowed = allowed_imbalance(point, self.weights(own), point.loss.norms[columns], tol)
        return (
            point.theta[columns] * scales,
            point.gradient[columns] / -scales,
            own.factors[own.groups[firsts]] * own.scale[firsts] / scales[firsts],
            np.sqrt(np.add.reduceat((allowed / scales) ** 2, firsts)),
        )

    def model_type(self) -> type[BlockQuadratic]:
        return BlockGram if self._wants_gram(len(self._columns)) else BlockColumns

    def _new_model(self, curvature: Curvature) -> BlockQuadratic:
        loss = self.part.loss
        return self.model_type()(loss.design, curvature, self._list, loss.is_quadratic)


class BlockDescent(ProximalNewton[Grouped]):
    """For a smooth loss with one norm of groups, L1 and ridge."""

    name = "block_descent"
    description = "working-set descent over whole groups, with Newton steps on the active ones"
    # The most strengths of a path to solve together, which each failure halves.
    _length = 32
    _narrow: NarrowPath | None = None
    _misses = 0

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

    def look_ahead(self, solved: Sequence[Solved], upcoming: Sequence[Program]) -> int:
        self._history = [(program.strength, self.loss.own(point)) for program, point in solved]
        if not solved and isinstance(upcoming, Ray) and len(upcoming) >= _FEWEST_TOGETHER:
            unit = Grouped.of_ray(upcoming)
            self._narrow = None if unit is None else NarrowPath.of(self.loss, unit)
        self.plans_again = self._narrow is not None and self._misses < _MOST_MISSES
        if self.plans_again:
            return len(upcoming)
        if count := self._together(upcoming):
            self._planned = 0
        return count or super().look_ahead(solved, upcoming)

    def _together(self, programs: Sequence[Program]) -> int:
        """How many of these can be solved together."""
        working, solved = self._set, [strength for strength, _ in self._history]
        is_path = isinstance(programs, Ray) and len(solved) == 2 and solved[0] > solved[1] > 0
        if not (is_path and self.loss.is_quadratic and isinstance(working, Groups)):
            return 0
        assert isinstance(programs, Ray)
        shares = programs.strengths[: self._length] / solved[1]
        count = len(shares) if shares[-1] >= _WEAKEST_AT_END else int((shares >= _WEAKEST).sum())
        first = Grouped.of(programs[0]) if count >= _FEWEST_TOGETHER else None
        return count if first is not None and working.is_wide(first) else 0

    def run_ahead(self, ray: Ray, start: Point, tol: float) -> Sequence[Point]:
        if self.plans_again and self._narrow is not None:
            thetas = self._narrow.follow(ray.strengths[ray.strengths > 0], start.theta, tol)
            self._misses += not len(thetas)
            return Points(self.loss, thetas) if len(thetas) else []
        if not (penalties := [h for each in ray[: self._together(ray)] if (h := Grouped.of(each))]):
            return []
        assert isinstance(self._set, Groups)
        (first, older), (second, newer) = self._history
        ratios = [(second - h.strength) / (first - second) for h in penalties]
        step, far, last = newer.theta - older.theta, ratios[-1], penalties[-1]
        # As a share of the strength, a gradient keeps to its line for longer.
        shares = (1 + far) / second * newer.gradient - far / first * older.gradient
        self._set.admit_near([last], [last.strength * shares])
        guesses = [continued(older, newer, newer.theta + each * step, each) for each in ratios]
        found = self._set.solve_together(penalties, [*guesses], tol)
        if len(found) < len(penalties):
            self._length = len(penalties) // 2
        return found
