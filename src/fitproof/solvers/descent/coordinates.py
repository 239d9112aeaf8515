"""The lasso, the elastic net and bounds: proximal Newton whose units are single coefficients."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fitproof.arrays import Floats, Indices, Mask, are_equal, every, some
from fitproof.operators.chosen_rows import spare_entries
from fitproof.operators.short_side import LARGE_SIDE
from fitproof.operators.split import Split
from fitproof.program.least_squares import LeastSquares
from fitproof.program.point import Point, Prediction, SmoothLoss, Trial
from fitproof.program.points import Points
from fitproof.program.program import Program
from fitproof.program.ray import Ray
from fitproof.program.separable import Separable
from fitproof.solvers.descent.continuation import Continuation
from fitproof.solvers.descent.proximal_newton import ProximalNewton
from fitproof.solvers.descent.stretch import Stretch
from fitproof.solvers.descent.working_set import WorkingSet, allowed_imbalance
from fitproof.solvers.solver import Solved, not_kinked, not_smooth
from fitproof.solvers.steps.column_quadratic import ColumnQuadratic
from fitproof.solvers.steps.gram_quadratic import GramQuadratic
from fitproof.solvers.steps.quadratic import Quadratic
from fitproof.solvers.steps.row_quadratic import RowQuadratic

# A Gram matrix of the first size takes 2 MB, and fits a cache. One of the second takes 134 MB, and
# its factor as much again.
_GRAM_ALWAYS, _GRAM_AT_MOST = 512, 4096
# Exact solves on s columns cost about as much as iterations that read s³ entries over this.
_FACTORED_AN_ENTRY = 50
# With more rows, factors of their square take longer than conjugate gradients.
_FEW_ROWS = 1000
# To divide by a ridge of this share of a column's square costs five digits.
_FIRM = 1e-5
# With so many active columns, a factor for each strength of a stretch costs more than its products.
_MANY_ACTIVE = 200
# One shared factor is repaid by so many strengths.
_SHORT = 3


class Coefficients(WorkingSet[Separable]):
    """A column that is no longer wanted gives its slot to a new one."""

    least_growth = 32
    slots = slice(None)
    _has_crawled = False

    def __init__(self, loss: SmoothLoss, blank: Mask, is_summary: bool, penalty: Separable) -> None:
        super().__init__(loss, blank, is_summary)
        self.lengths = loss.norms
        self._has_ridge, self._is_ridged = self._ridges(penalty)

    def _ridges(self, penalty: Separable) -> tuple[bool, bool]:
        """Whether there is a ridge that is nowhere feeble; and one on all but the intercept."""
        if not penalty.has_l2:
            return False, False
        is_firm = penalty.l2 > _FIRM * self.lengths**2
        has_ridge = every(is_firm | (penalty.l2 == 0))
        return has_ridge, every(is_firm[int(self.part.whole.design.intercept) :])

    def suits(self, penalty: Separable) -> bool:
        return self._needs_gram or self._ridges(penalty) == (self._has_ridge, self._is_ridged)

    def as_lasso(self, penalty: Separable) -> Separable:
        return penalty

    def sizes(self, penalty: Separable, theta: Floats) -> Floats:
        return theta

    def slopes(self, penalty: Separable, gradient: Floats) -> Floats:
        return gradient

    def weights(self, penalty: Separable) -> Floats:
        return penalty.l1

    def worst(self, errors: Floats) -> float:
        return float(errors.max(initial=0))

    @property
    def present(self) -> Indices:
        return self.part.columns

    def spare(self, active: int) -> int:
        # Least squares pays for an idle column once. Other losses pay at every step, and in return
        # read all the columns less often.
        if not self.part.whole.is_quadratic:
            return max(100, min(len(self.lengths) // 16, 300)) + active // 8
        # Their Gram matrix must stay small beside the data.
        matrix = self.part.whole.design.matrix
        room = active if matrix.is_sparse else math.isqrt(matrix.stored // 5) - active
        return 200 + min(active, max(room, 0))

    def growth(self, active: int) -> int:
        # To overshoot would make a Gram matrix that outweighs the data.
        is_tight = 2 * active**2 > spare_entries(self.part.whole.design.matrix)
        return active // 4 if is_tight else active

    def _foreseen(self, units: Indices, active: int) -> Indices:
        # Past half of a few columns, the rest cost less than one forecast that misses.
        count = len(self.lengths)
        return np.arange(count) if count < min(2 * (active + len(units)), _GRAM_ALWAYS) else units

    def _put(self, new: Indices, wanted: Indices) -> Indices:
        is_needed = self._marks(wanted)[self.present]
        is_needed[: int(self.part.whole.design.intercept)] = True
        slots = self.part.put(new, np.flatnonzero(~is_needed))
        if self.part.is_whole:  # Frees the copy of the columns before the next model is made.
            self.model = None
        return slots

    def turns_exact(self, wasted: float) -> bool:
        size = self.part.loss.size
        if size > _GRAM_AT_MOST or wasted < size**3 / _FACTORED_AN_ENTRY:
            return False
        self._has_crawled = True
        return self.model_type() is GramQuadratic

    def model_type(self) -> type[Quadratic]:
        matrix, size = self.part.loss.design.matrix, self.part.loss.size
        is_wide = size > max(_GRAM_ALWAYS, 2 * matrix.shape[0]) and matrix.shape[0] <= _FEW_ROWS
        if is_wide and self._is_ridged and not (matrix.is_sparse or self._needs_gram):
            return RowQuadratic
        # Without a ridge, wide dense data are too ill-conditioned for anything but exact solves.
        is_delicate = self._has_crawled or not (matrix.is_sparse or self._has_ridge)
        # One exact solve reads the Gram matrix, where sweeps read the columns several times over.
        is_affordable = size <= _GRAM_AT_MOST and (is_delicate or size**2 <= 4 * matrix.stored)
        if size > _GRAM_ALWAYS and is_affordable:  # A factor's levels would fill it with zeros.
            is_affordable = Split.of(self.part.loss.design) is None
        is_better = (size <= _GRAM_ALWAYS or is_affordable) and not self._is_rough
        is_gram = self._needs_gram or is_better
        return GramQuadratic if is_gram else ColumnQuadratic


class CoordinateDescent(ProximalNewton[Separable]):
    """For a smooth loss with L1, ridge and bounds."""

    name = "coordinate_descent"
    description = "working-set coordinate descent under proximal Newton"
    # How many strengths of a path to solve together, which each stretch revises.
    _length = 6
    _continuation: Continuation | None = None

    @classmethod
    def decline(cls, program: Program) -> str | None:
        design = program.loss.design
        if not (design.matrix.is_explicit or design.is_factorable):
            return "it would make an operator dense"
        return not_kinked(program)

    @classmethod
    def leads_path(cls, program: Program) -> bool:
        """Newton's method is quicker at one ridge, but this solves many strengths together."""
        loss = program.loss
        is_ridge = program.penalty.has_l2 and not not_smooth(program)
        # For least squares on wide data, the rows' span is smaller, and serves every strength.
        is_wide = loss.is_quadratic and loss.size > loss.design.shape[0]
        is_narrow = loss.size <= LARGE_SIDE and not is_wide
        return is_ridge and is_narrow and loss.design.matrix.is_explicit

    def _penalty(self, program: Program) -> Separable:
        return program.penalty

    def _new_set(self, penalty: Separable) -> Coefficients:
        return Coefficients(self.loss, self.loss.blank, False, penalty)

    def _takes_stretches(self, working: WorkingSet[Separable]) -> bool:
        return working.model_type() is GramQuadratic

    def look_ahead(self, solved: Sequence[Solved], upcoming: Sequence[Program]) -> int:
        is_first = not solved and self._summary is None
        if is_first and isinstance(upcoming, Ray) and len(upcoming) > _SHORT:
            self._continuation = Continuation.of(self.loss, upcoming)
        if self._continuation and self._continuation.is_spent:
            self._continuation = None
        self.plans_again = self._continuation is not None
        return len(upcoming) if self.plans_again else super().look_ahead(solved, upcoming)

    def run_ahead(self, ray: Ray, start: Point, tol: float) -> Points | None:
        if self._continuation:
            found = self._continuation.follow(ray, start.theta, tol)
            return Points(self.loss, found) if len(found) else None
        working, strengths = self._set, ray.strengths[ray.strengths > 0]
        if working is None or not (ray.is_separable and self._takes_stretches(working)):
            return None
        part, base = working.part, working.restricted(ray.base.penalty)
        direction, point = ray.direction.penalty.take(part.columns), part.lowered(start)
        if point is None or not are_equal(base.project(point.theta), point.theta):
            return None
        # The path so far: the last two answers, and then the new ones.
        known = [(each, at.theta[part.columns]) for each, at in self._history]
        first, room = len(known), spare_entries(self.loss.design.matrix)
        while len(rest := strengths[len(known) - first :]):
            point = part.loss.at(known[-1][1]) if len(known) > first else point
            is_wide = not self.loss.is_quadratic and np.count_nonzero(point.theta) > _MANY_ACTIVE
            least = _SHORT + 1 if is_wide else 2
            length = len(rest) if self.loss.is_quadratic else max(self._length, least)
            # Stretches of even length leave no short one at the end.
            ahead = rest[: -(-len(rest) // -(-len(rest) // length))]
            stretch = Stretch(point, base.along(direction, ahead), part.norms, tol, room)
            if not is_wide:
                self._solve_between(stretch, working, point)
            elif base.has_bounds or len(ahead) < _SHORT or (trend := _trend(known, ahead)) is None:
                break
            else:
                working.model = None
                stretch.solve_condensed(trend)
            known += zip(ahead, stretch.thetas[: stretch.settled], strict=False)
            self._length = stretch.next_length(self._length)
            may_shorten = len(ahead) > least and not self.loss.is_quadratic
            if stretch.settled < len(ahead) and not may_shorten:
                break
        found = np.array([theta for _, theta in known[first:]])
        self._planned = max(self._planned - len(found), 0)
        if not len(found):
            return None
        return part.lift_all(found) if part.whole is self.loss else Points(self.loss, found)

    def _solve_between(
        self, stretch: Stretch, working: WorkingSet[Separable], start: Point
    ) -> None:
        near = working.model or working.refresh(start.loss.function.curvature(start.eta))
        assert isinstance(near, GramQuadratic)
        far = stretch.solve_between(near)
        self._age = 1
        is_whole = stretch.settled == len(stretch.thetas)
        working.model = far if is_whole or self.loss.is_quadratic else None


def _trend(known: list[tuple[float, Floats]], ahead: Floats) -> Floats | None:
    """The change in θ at each strength ahead, if the last step went on in their logarithm."""
    if len(known) < 2 or not known[-2][0] > known[-1][0] > 0:
        return None
    (first, older), (second, newer) = known[-2:]
    return np.outer(np.log(ahead / second) / math.log(second / first), newer - older)


class GramDescent(CoordinateDescent):
    """Coordinate descent for tall least squares, on a summary that one pass over the data gives."""

    name = "gram_descent"
    description = "coordinate descent on the Gram matrix, with exact solves on the active set"
    loss: LeastSquares
    _has_run = False

    @classmethod
    def decline(cls, program: Program) -> str | None:
        loss = program.loss
        if isinstance(loss, LeastSquares) and loss.is_small:
            return "the data are too few for a summary to save anything"
        if not (isinstance(loss, LeastSquares) and loss.is_tall):
            return "it is for least squares on many more rows than columns"
        return super().decline(program)

    @classmethod
    def leads_path(cls, program: Program) -> bool:
        loss = program.loss
        return super().leads_path(program) and isinstance(loss, LeastSquares) and loss.is_tall

    def look_ahead(self, solved: Sequence[Solved], upcoming: Sequence[Program]) -> int:
        # Dependent columns take more work to summarise than one solve's few passes over them.
        if self._set is None and len(upcoming) > 1:
            self._summary = self.loss.compressed()
            self._set = self._new_set(upcoming[0].penalty)
        return super().look_ahead(solved, upcoming)

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        if self._set is None:
            is_first, self._has_run = not self._has_run, True
            if is_first and not some(start.theta):
                start, is_sure = self._by_moments(program.penalty, start, tol)
                if is_sure:
                    yield start
                    return
            self._summary = self.loss.summary
        yield from super().run(program, start, tol)

    def _by_moments(self, penalty: Separable, origin: Point, tol: float) -> tuple[Point, bool]:
        """The minimum from the Gram matrix alone, and whether that keeps its digits."""
        loss, moments = self.loss, self.loss.moments
        penalty = penalty.held(loss.blank) if some(loss.blank) else penalty
        guess = Trial(origin, moments[-1, :-1], Prediction.of(loss.function, loss.offset))
        allowed = allowed_imbalance(guess, penalty.l1, loss.norms, tol)
        gram = moments[:-1, :-1].copy()
        model = GramQuadratic(loss.design, loss.function.plain_curvature(), gram)
        theta = model.minimize(origin.theta, guess.gradient, penalty, allowed)
        return loss.at(theta), not model.is_delicate

    def _new_set(self, penalty: Separable) -> Coefficients:
        working = Coefficients(self._summary or self.loss, self.loss.blank, True, penalty)
        if self._summary in (None, self.loss.summary):  # Any other is more exact than the moments.
            own, gram = working.part.loss, self.loss.whole_hessian.gram.copy()
            working.model = GramQuadratic(own.design, own.function.plain_curvature(), gram)
        return working
