"""The error on held-out ratings, along a path of falling penalties."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd

from fitproof.arrays import EPS, Floats, norm
from fitproof.models.ratings.alternation import Alternation
from fitproof.models.ratings.biases import fit_biases
from fitproof.models.ratings.problem import Factorisation, Observed
from fitproof.models.ratings.proof import objective_of

# A fifth of fewer is under ten ratings, whose error would say nothing.
FEWEST_RATINGS = 50
# These give the error to about 0.2%, so the rest are better spent on training.
_MOST_HELD_OUT = 200_000
# The least penalty tried, as a share of the first. The search mostly stops well before it.
_PATH_DEPTH = 1e-3
# The top singular value only places the first penalty, so a rough one will do.
_POWER_STEPS = 8
# Factors have had their chance once they move the held-out errors by the first share, or leave only
# the second share of the training residuals.
_MOVED, _MEMORISED = 0.1, 0.3
# Shares of the objective that a sweep, and of the error that a penalty, must gain for the search to
# go on. They trade the error's fourth digit for time.
_SETTLED, _WORTHWHILE = 1e-4, 2e-4


@dataclass(frozen=True)
class Effort:
    """The ratio of penalties, the most rounds at each, and the tries allowed without a gain."""

    ratio: float
    rounds: int
    patience: int


@dataclass(frozen=True, eq=False)
class Trial:
    """A model of the training ratings. `penalty` is the one that suits all the ratings."""

    penalty: float
    model: Factorisation
    errors: Floats

    @property
    def rmse(self) -> float:
        return norm(self.errors) / math.sqrt(len(self.errors))

    def beats(self, other: "Trial") -> bool:
        """Whether the squared errors are lower by more than one standard error."""
        gains = other.errors**2 - self.errors**2
        return bool(self.model.rank and gains.mean() > gains.std() / math.sqrt(len(gains)))


class HeldOut:
    """A seeded split. `path` gathers each trial's penalty, rank and error, the baseline's first."""

    def __init__(self, observed: Observed, scale: tuple[float, float], most_rank: int) -> None:
        size = len(observed)
        # A tenth, or up to a fifth where that brings the count nearer 5,000 and its 1% error.
        count = min(size // 5, max(size // 10, 5000), _MOST_HELD_OUT)
        is_held = np.zeros(size, dtype=bool)
        is_held[np.random.default_rng(0).choice(size, count, replace=False)] = True
        self.train, self.test = observed.where(~is_held), observed.where(is_held)
        self.scale, self.most_rank = scale, most_rank
        self.effort = Effort(0.5, 2, 1) if observed.is_large else Effort(0.75, 8, 2)
        # The penalty has to outweigh the noise's top singular value, which grows as √ratings.
        self.growth = math.sqrt(size / len(self.train))
        self.path: list[tuple[float, int, float]] = []
        model, self.ridges = fit_biases(self.train)
        self.baseline = self._trial(math.inf, model)
        self.unexplained = model.residuals(self.train)

    def best(self) -> Trial:
        """The trial with the least error; the baseline unless factors clearly improve on it."""
        best, misses = self.baseline, 0
        for trial in self._trials(self._ladder()):
            if trial.rmse < (1 - _WORTHWHILE) * best.rmse:
                best, misses = trial, 0
            elif self._is_fair(trial):
                misses += 1
                if misses >= self.effort.patience or best.beats(trial):
                    break
        return best if best.beats(self.baseline) else self.baseline

    def at(self, penalty: float) -> Trial:
        """The trial of a given penalty, which is reached from larger ones."""
        last = self.baseline
        if math.isfinite(penalty):
            for trial in self._trials([*(p for p in self._ladder() if p > penalty), penalty]):
                last = trial
        return last

    def _is_fair(self, trial: Trial) -> bool:
        """Whether the factors had their chance. The first may fit only one very busy user."""
        if norm(trial.errors - self.baseline.errors) > _MOVED * norm(self.baseline.errors):
            return True
        return norm(trial.model.residuals(self.train)) < _MEMORISED * norm(self.unexplained)

    def _ladder(self) -> list[float]:
        """Penalties that fall from about where the first factor enters."""
        residuals = self.train.matrix(self.unexplained)
        if norm(residuals.data) <= len(self.train) * EPS:
            return []
        direction = np.random.default_rng(0).standard_normal(residuals.shape[1])
        for _ in range(_POWER_STEPS):
            direction = residuals.T @ (residuals @ (direction / norm(direction)))
        top, ratio = self.growth * math.sqrt(norm(direction)), self.effort.ratio
        return [top * ratio**step for step in range(1, math.ceil(math.log(_PATH_DEPTH, ratio)))]

    def _trials(self, ladder: list[float]) -> Iterator[Trial]:
        solver, model = Alternation(self.train, self.most_rank), self.baseline.model
        for penalty in ladder:
            penalties = replace(self.ridges, nuclear=penalty / self.growth)
            objective = objective_of(penalties, model, solver.residuals(model))
            for step in islice(solver.rounds(model, penalties), self.effort.rounds):
                model = step.model
                if step.fall <= _SETTLED * objective and not step.is_growing:
                    break
            yield self._trial(penalty, model)

    def _trial(self, penalty: float, model: Factorisation) -> Trial:
        predicted = np.clip(model.at(self.test.users, self.test.items), *self.scale)
        trial = Trial(penalty, model, predicted - self.test.values)
        self.path.append((penalty, model.rank, trial.rmse))
        return trial


@dataclass(frozen=True, eq=False)
class Validation:
    """Errors on ratings that were held out of a first fit.

    Attributes
    ----------
    count : int
        How many were held out.
    rmse, baseline_rmse : float
        The root mean squared error of the model, and of biases alone.
    path : DataFrame
        The `penalty`, `rank` and `rmse` of each model that was tried.
    penalty : float
        The one that `rmse` belongs to.
    is_tuned : bool
        Whether these ratings also chose the penalty, which flatters `rmse` a little.
    """

    count: int
    rmse: float
    baseline_rmse: float
    path: pd.DataFrame
    penalty: float
    is_tuned: bool
