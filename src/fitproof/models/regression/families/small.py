"""The estimate of a small, plain fit. Its problem is stated only if a diagnostic asks for it."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from fitproof.arrays import Floats
from fitproof.inference.covariance import Root
from fitproof.lazy import lazy
from fitproof.models.regression.families.family import Estimate, Family, form_of
from fitproof.models.regression.families.glm import GLM
from fitproof.models.regression.families.sample import Sample
from fitproof.operators.small import SmallDesign
from fitproof.operators.triangular import CholeskyFactor
from fitproof.solve.small import SmallSolve, solve_small


@dataclass(frozen=True, eq=False)
class SmallEstimate(Estimate):
    """It keeps the predictions that were judged, and the Hessian's factor there."""

    family: GLM
    solved: SmallSolve = field(kw_only=True)

    @classmethod
    def of(cls, family: Family, sample: Sample) -> "SmallEstimate | None":
        """None unless `solve_small` takes the loss. Then no column is redundant."""
        is_small = SmallDesign.suits(sample.matrix, sample.intercept)
        if not (is_small and isinstance(family, GLM) and family.is_one_solve):
            return None
        guess = partial(family.rough_predictors, sample)
        if (solved := solve_small(family.loss(sample), sample.intercept, guess)) is None:
            return None
        form: Any = partial(form_of, family, sample)
        return cls(family, sample, solved.solution, form, solved=solved)

    @lazy
    def parameters(self) -> Floats:
        return self.solved.judged.coefficients

    @lazy
    def arguments(self) -> Floats:
        return self.solved.judged.eta

    def loss_slopes(self) -> Floats:
        return self.family.function(self.sample.y, self.sample.weights).slope(self.arguments)

    @lazy
    def loss_value(self) -> float:
        return self.solved.judged.bound.objective

    def inverse_hessian_root(self) -> Root:
        return self._root(self.solved.judged.factor)

    def inverse_gram_root(self) -> Root:
        if self.family.is_canonical:
            return self.inverse_hessian_root()
        found = self.solved.design.factor(self.working_weights)
        return super().inverse_gram_root() if found is None else self._root(found[0])

    def _root(self, factor: CholeskyFactor) -> Root:
        return Root(self.solved.design.to_user(factor.inverse_root()))
