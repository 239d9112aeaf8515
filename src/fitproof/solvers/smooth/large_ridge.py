"""A ridge on dense data that are large both ways, where a few squares would outweigh them."""

from collections.abc import Generator, Iterator, Sequence

import numpy as np

from fitproof.arrays import Floats, every, norm
from fitproof.operators.chosen_rows import ChosenRows, is_large
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.ridged_inverse import RidgedInverse
from fitproof.operators.short_side import LARGE_SIDE
from fitproof.program.least_squares import LeastSquares
from fitproof.program.point import Point
from fitproof.program.program import Program
from fitproof.program.separable import Separable
from fitproof.solvers.smooth.least_squares import DirectLeastSquares
from fitproof.solvers.smooth.newton import Newton
from fitproof.solvers.smooth.ridged import is_settled, truncated_steps
from fitproof.solvers.smooth.row_space import RowSpace
from fitproof.solvers.solver import Solved, Solver, not_smooth

# The other solvers hold up to about so many squares of the shorter side.
_SQUARES = 12
# Within this ratio of the sides, it also beats Newton's method at a single solve.
_NEAR_SQUARE = 4
# Ten digits, as a safe Gram matrix leaves. Corrections that stall above the second share diverge.
_CLOSE, _HOPEFUL = 1e-10, 1e-3
# So many Cholesky factors take about as long as one tridiagonal form.
_FEW_STRENGTHS = 2
# An inverse is renewed when a step costs about as much: a product for so many of its columns.
_COLUMNS_A_PRODUCT, _FEWEST_PRODUCTS, _RENEWALS = 80, 15, 8


class LargeRidge(Solver):
    """One inverse of the Hessian serves many steps and strengths, and the data correct it."""

    name = "large_ridge"
    description = "steps by a packed factor of the shorter side, corrected from the data"
    _inverse: RidgedInverse | None = None
    _reserve: Solver | None = None
    _solved: Separable | None = None
    _is_path = False

    @classmethod
    def decline(cls, program: Program) -> str | None:
        design, ridge = program.loss.design, program.penalty.l2
        if not isinstance(design.matrix, DenseMatrix | ChosenRows):
            return "the data are not dense"
        short, long = sorted(design.matrix.shape)
        if short < LARGE_SIDE or long > _SQUARES * short:
            return "a square of the shorter side is small"
        if not every(ridge[design.intercept :] > 0) or ridge[: design.intercept].any():
            return "the ridge is not on just the coefficients"
        return not_smooth(program) if program.loss.is_rowwise else "the loss is no sum over rows"

    @classmethod
    def defers(cls, program: Program) -> bool:
        """One solve is often quicker by whole squares. Chosen rows show that room is short."""
        loss = program.loss
        short, long = sorted(loss.design.matrix.shape)
        is_slower = loss.is_quadratic or long > _NEAR_SQUARE * short
        return is_slower and not isinstance(loss.design.matrix, ChosenRows)

    @classmethod
    def leads_path(cls, program: Program) -> bool:
        return cls.decline(program) is None

    def look_ahead(self, solved: Sequence[Solved], upcoming: Sequence[Program]) -> int:
        self._is_path |= len(upcoming) > _FEW_STRENGTHS
        return 1

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        penalty, matrix = program.penalty, self.loss.design.matrix
        matrix.may_compile |= is_large(matrix) and (self._is_path or not self.loss.is_quadratic)
        # If the judge has sent a point back, only whole factors can do more for it.
        if self._reserve is None and penalty is not self._solved:
            self._solved = penalty
            method = self._corrected if self.loss.is_quadratic else self._stepped
            start, is_close = yield from method(start, penalty, tol)
            if is_close:
                yield start
                return
        if self._reserve is None:
            kinds = (RowSpace, DirectLeastSquares, Newton)
            self._reserve = next(kind for kind in kinds if not kind.decline(program))(self.loss)
            self._inverse = None
        yield from self._reserve.run(program, start, tol)

    def _renew(self, point: Point, ridge: Floats, is_shared: bool = False) -> RidgedInverse:
        loss, self._inverse = self.loss, None  # Frees it before the next is made.
        bends = loss.function.curvature(point.eta).diagonal(len(point.eta))
        self._inverse = RidgedInverse(loss.design, bends, ridge, is_shared)
        return self._inverse

    def _corrected(
        self, point: Point, penalty: Separable, tol: float
    ) -> Generator[Point, None, tuple[Point, bool]]:
        """Iterative refinement. Gives the last point, and whether its digits are right."""
        loss, ridge, first = self.loss, penalty.l2, int(self.loss.design.intercept)
        assert isinstance(loss, LeastSquares)
        if self._inverse is None and is_settled(point, penalty, tol):
            return point, True
        if self._inverse is None or not self._inverse.is_exact_for(ridge):
            self._renew(point, ridge, self._is_path)
        assert self._inverse is not None
        # Neither the coefficients of long columns nor those of short ones may hide the others.
        start, units = point, np.sqrt([ridge, ridge + loss.norms**2])[:, first:]
        # Where the gradient's own rounding stops the corrections, it is worked out more closely.
        for is_close, evaluate in enumerate((loss.evaluate, loss.evaluate_closely)):
            point, last = evaluate(point.theta) if is_close else point, np.inf
            while True:
                step = self._inverse.solve(-point.gradient - ridge * point.theta, ridge)
                theta = point.theta + step
                moves, sizes = (np.linalg.norm(units * v[first:], axis=1) for v in (step, theta))
                if every(moves <= _CLOSE * sizes):
                    return loss.evaluate(theta), True
                if not (move := norm(moves / units.max(axis=1))) < last / 4:
                    break
                point, last = evaluate(theta), move
                yield point
            if not every(moves <= _HOPEFUL * sizes):
                break
        if self._is_path:  # A Cholesky factor is blind to the columns' units.
            self._is_path, self._inverse = False, None
            return (yield from self._corrected(start, penalty, tol))
        return start, False

    def _stepped(
        self, point: Point, penalty: Separable, tol: float
    ) -> Generator[Point, None, tuple[Point, bool]]:
        """Truncated Newton steps, with no inverse for as long as they are quick without one."""
        point, ridge = self.loss.completed(point), penalty.l2
        most = max(min(self.loss.design.shape) // _COLUMNS_A_PRODUCT, _FEWEST_PRODUCTS)

        def inverse(gradient: Floats) -> Floats:
            assert self._inverse is not None
            return self._inverse.solve(gradient, ridge)

        for _ in range(_RENEWALS):
            known = None if self._inverse is None else inverse
            point, is_proved = yield from truncated_steps(point, penalty, tol / 10, most, known)
            if is_proved:
                return point, True
            self._renew(point, ridge)
        return point, False
