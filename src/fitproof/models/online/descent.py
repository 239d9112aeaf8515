"""The whole state of a model that learns by stochastic gradients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.models.online.finish import minimum
from fitproof.solve.solution import Solution
from fitproof.solvers.stochastic.learner import Learner, LearningPlan
from fitproof.solvers.stochastic.moments import RunningMoments
from fitproof.solvers.stochastic.rows import LOGISTIC, RowLosses

# Fewer steps than this can sit on a plateau, and they cost next to nothing.
_FEWEST_STEPS = 10_000
# Enough for the step to have found its size, in case more batches follow the finish.
_MOST_WARMING_PASSES = 32
# A classifier's loss has units of its own, in which a guess costs about 1.
_CLASSIFIER_FLOOR = 0.5


@dataclass(eq=False)
class Descent:
    """A learner for each score, with the moments of the columns under its own weights.

    A pass's order follows from `seed` and `passes`, so there is no generator to save.
    """

    learners: Sequence[Learner]
    moments: Sequence[RunningMoments]
    seed: int
    passes: int = 0

    @classmethod
    def at_zero(cls, scores: int, size: int, seed: int) -> "Descent":
        learners = [Learner.starting_at(np.zeros(size)) for _ in range(scores)]
        return cls(learners, [RunningMoments.none(size)] * scores, seed)

    def meet(self, X: Any, losses: Sequence[RowLosses]) -> None:
        """Take in the moments of new rows. Bad rows are refused before anything has changed."""
        weights = [each.table[:, 3] for each in losses]
        first = RunningMoments.of(X, weights[0])
        new = [
            first,
            *(
                first if np.array_equal(own, weights[0]) else RunningMoments.of(X, own)
                for own in weights[1:]
            ),
        ]
        self.moments = [old + added for old, added in zip(self.moments, new, strict=True)]

    def make_pass(
        self, X: Any, losses: Sequence[RowLosses], plan: LearningPlan, shuffle: bool
    ) -> None:
        order = np.arange(X.shape[0])
        if shuffle:
            np.random.default_rng([self.seed, self.passes]).shuffle(order)
        for learner, own, moments in zip(self.learners, losses, self.moments, strict=True):
            learner.learn(X, own, order, moments, plan)
        self.passes += 1

    def settle(
        self,
        X: Any,
        losses: Sequence[RowLosses],
        plan: LearningPlan,
        shuffle: bool,
        most: int,
        tol: float | None,
    ) -> bool:
        """Make passes until doubling their number moves no objective by the share `tol`.

        From one pass to the next, a slow descent looks like none. Gives whether it settled.
        """
        seen: list[Floats] = []
        floor = np.array([_floor(own, tol) for own in losses]) if tol and most > 1 else 0.0
        for passes in range(1, most + 1):
            self.make_pass(X, losses, plan, shuffle)
            # The last pass is checked too, against the one halfway to it.
            if tol is not None and most > 1 and _is_halving(passes, most):
                seen.append(now := self._objectives(X, losses, plan))
                is_enough = passes * X.shape[0] >= _FEWEST_STEPS or passes == most
                if (
                    len(seen) > 2
                    and is_enough
                    and (abs(seen[-2] - now) <= tol * (now + floor)).all()
                ):
                    return True
        return tol is None

    def finish(
        self,
        X: Any,
        losses: Sequence[RowLosses],
        plan: LearningPlan,
        tol: float,
        names: tuple[str, ...] | None,
    ) -> list[Solution | None]:
        """Move each learner to its minimum, proved within the share `tol`.

        A class with no weight has none under the log loss, and stays where the passes left it.
        """
        solutions: list[Solution | None] = []
        for learner, own in zip(self.learners, losses, strict=True):
            if own.width == LOGISTIC and not np.ptp(own.table[own.table[:, 3] > 0, 1]):
                solutions.append(None)
                continue
            solution = minimum(X, own, plan, tol, learner.typical if own.cap else 1.0, names)
            learner.move_to(solution.x, float(solution.intercept), plan)
            solutions.append(solution)
        return solutions

    def answer(self, plan: LearningPlan) -> tuple[Floats, Floats]:
        """A row of coefficients and an intercept for each score."""
        coef, intercept = zip(*(learner.answer(plan) for learner in self.learners), strict=True)
        return np.array(coef), np.array(intercept)

    def _objectives(self, X: Any, losses: Sequence[RowLosses], plan: LearningPlan) -> Floats:
        coef, intercept = self.answer(plan)
        fits = [own.mean(X @ w + b) for own, w, b in zip(losses, coef, intercept, strict=True)]
        return np.asarray(
            fits + (np.abs(coef) * (plan.l1 + plan.l2 * np.abs(coef) / 2)).sum(axis=1)
        )


def warming_passes(rows: int) -> int:
    """The passes to make where the engine will finish in any case."""
    return min(-(-_FEWEST_STEPS // rows), _MOST_WARMING_PASSES)


def _floor(losses: RowLosses, tol: float) -> float:
    """What is added to the objective in judging it, so that one on its way to zero can settle."""
    offsets, weights = losses.table[:, 0], losses.table[:, 3]
    if not losses.cap:
        return _CLASSIFIER_FLOOR * float(weights.mean())
    # The loss of a constant, taken a little off so that it exceeds the rounding of a constant y.
    return tol * losses.mean(np.full(len(offsets), -np.median(offsets) * (1 + 1e-11)))


def _is_halving(passes: int, most: int) -> bool:
    """Whether halving `most` again and again comes to this number."""
    return passes == most >> (most.bit_length() - passes.bit_length())
