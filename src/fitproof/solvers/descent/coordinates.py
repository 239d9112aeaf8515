"""The lasso, the elastic net and bounds: proximal Newton whose units are single coefficients."""

from collections.abc import Iterator

import numpy as np

from fitproof.arrays import Floats, Indices, Mask
from fitproof.program.least_squares import LeastSquares
from fitproof.program.point import Point, SmoothLoss
from fitproof.program.program import Program
from fitproof.program.separable import Separable
from fitproof.solvers.descent.proximal_newton import ProximalNewton
from fitproof.solvers.descent.working_set import WorkingSet, allowed_imbalance
from fitproof.solvers.solver import not_kinked
from fitproof.solvers.steps.column_quadratic import ColumnQuadratic
from fitproof.solvers.steps.gram_quadratic import GramQuadratic
from fitproof.solvers.steps.quadratic import Quadratic

# A Gram matrix of the first size takes 2 MB, and fits a cache. One of the second takes 134 MB, and
# its factor as much again.
_GRAM_ALWAYS, _GRAM_AT_MOST = 512, 4096


class Coefficients(WorkingSet[Separable]):
    """A column that is no longer wanted gives its slot to a new one."""

    least_growth = 32
    slots = slice(None)

    def __init__(self, loss: SmoothLoss, blank: Mask, is_summary: bool, has_ridge: bool) -> None:
        super().__init__(loss, blank, is_summary)
        self.lengths, self._has_ridge = loss.norms, has_ridge

    def suits(self, penalty: Separable) -> bool:
        return self._needs_gram or penalty.has_l2 == self._has_ridge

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
        # Least squares pays for an idle column once; other losses pay at every step.
        return 200 + (active if self.part.whole.is_quadratic else active // 8)

    def _put(self, new: Indices, wanted: Indices) -> Indices:
        is_needed = np.isin(self.present, wanted, kind="table")
        is_needed[: int(self.part.whole.design.intercept)] = True
        return self.part.put(new, np.flatnonzero(~is_needed))

    def model_type(self) -> type[Quadratic]:
        matrix, size = self.part.loss.design.matrix, self.part.loss.size
        # Without a ridge, wide dense data are too ill-conditioned for anything but exact solves.
        is_delicate = not (matrix.is_sparse or self._has_ridge)
        # One exact solve reads the Gram matrix, where sweeps read the columns several times over.
        is_affordable = size <= _GRAM_AT_MOST and (is_delicate or size**2 <= 4 * matrix.stored)
        is_gram = self._needs_gram or size <= _GRAM_ALWAYS or is_affordable
        return GramQuadratic if is_gram else ColumnQuadratic


class CoordinateDescent(ProximalNewton[Separable]):
    """For a smooth loss with L1, ridge and bounds."""

    name = "coordinate_descent"
    description = "working-set coordinate descent under proximal Newton"

    @classmethod
    def decline(cls, program: Program) -> str | None:
        design = program.loss.design
        if not (design.matrix.is_explicit or design.is_factorable):
            return "it would make an operator dense"
        return not_kinked(program)

    def _penalty(self, program: Program) -> Separable:
        return program.penalty

    def _new_set(self, penalty: Separable) -> Coefficients:
        loss = self._summary or self.loss
        return Coefficients(loss, self.loss.blank, loss is self._summary, penalty.has_l2)


class GramDescent(CoordinateDescent):
    """Coordinate descent for tall least squares, on a summary that one pass over the data gives."""

    name = "gram_descent"
    description = "coordinate descent on the Gram matrix, with exact solves on the active set"
    loss: LeastSquares
    _strength = 0.0

    @classmethod
    def decline(cls, program: Program) -> str | None:
        loss = program.loss
        if isinstance(loss, LeastSquares) and loss.is_small:
            return "the data are too few for a summary to save anything"
        if not (isinstance(loss, LeastSquares) and loss.is_tall):
            return "it is for least squares on many more rows than columns"
        return super().decline(program)

    def _summarise(self) -> SmoothLoss:
        return self.loss.compressed()

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        working, known = self._set, self._latest
        is_next = program.strength < self._strength and not start.has_gradient
        self._strength = program.strength
        if is_next and working and known and working.model and not working.model.is_delicate:
            # The model is the loss itself, so one solve of it is the whole of a path's step.
            penalty = working.restricted(program.penalty)
            allowed = allowed_imbalance(known, penalty.l1, working.lengths, tol)
            theta = working.model.minimize(known.theta, known.gradient, penalty, allowed)
            self._latest = known.loss.at(theta)
            yield self.loss.own(self._latest)
        else:
            yield from super().run(program, start, tol)
