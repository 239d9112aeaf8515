"""Choose a penalty's strength by its error on held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fitproof.arrays import Floats, Indices
from fitproof.certificate.verdict import warn_stopped
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.operators.coded import CodedMatrix
from fitproof.solve.attempt import Proved
from fitproof.solve.folds import Fold, least_and_one_se, make_folds, pool_folds, score_folds
from fitproof.solve.path import GRID_SIZE, Path, PathProblem, checked_strengths
from fitproof.solve.problem import Constraints
from fitproof.solve.progress import Progress
from fitproof.solve.settings import Settings
from fitproof.solve.solution import Solution, shortcoming_of
from fitproof.terms.loss import Loss
from fitproof.terms.term import Objective, as_objective
from fitproof.threads import own_threads

# Folds run side by side where compiled code does most of the work and their copies are small.
_SIDE_BY_SIDE_ENTRIES = range(1 << 19, 1 << 21)
# Answers that share one product with the held-out rows. Fewer do, where their predictions would
# outweigh those rows; and more, while they take under 512 kB.
_SCORED_TOGETHER, _FEW_ENTRIES = 10, 1 << 16


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """The held-out error of each strength, and the path on all rows.

    Attributes
    ----------
    path : Path
    error, std_error : ndarray
        The mean held-out loss for each unit of weight, from the saturated model, and its standard
        error over the folds.
    """

    path: Path
    error: Floats
    std_error: Floats

    @property
    def strengths(self) -> Floats:
        return self.path.strengths

    @property
    def best_index(self) -> int:
        """Where the error is least."""
        return least_and_one_se(self.error, self.std_error, self.strengths)[0]

    @property
    def one_se_index(self) -> int:
        """The strongest penalty whose error is within one standard error of the least."""
        return least_and_one_se(self.error, self.std_error, self.strengths)[1]

    @property
    def best(self) -> float:
        return float(self.strengths[self.best_index])

    @property
    def one_se(self) -> float:
        return float(self.strengths[self.one_se_index])

    @property
    def solution(self) -> Solution:
        """The answer on all rows at the best strength."""
        return self.path[self.best_index]

    def __repr__(self) -> str:
        return (
            f"CrossValidation: best strength {self.best:.4g} (error {self.error.min():.4g}), "
            f"one-standard-error strength {self.one_se:.4g}"
        )


def cross_validate(
    loss: Objective,
    penalty: Objective,
    strengths: ArrayLike | None = None,
    *,
    cv: Any = 10,
    seed: int | None = 0,
    subject_to: Constraints = (),
    intercept: bool = False,
    standardize: bool = False,
    tol: float | None = None,
    solver: str | None = None,
    time_limit: float | None = None,
    progress: bool | None = None,
) -> CrossValidation:
    """Estimate the held-out loss of each strength in loss + strength·penalty.

    A fold that trains on a share s of the weight minimises loss/s + strength·penalty, so a strength
    means the same in every fold as on all rows.

    Parameters
    ----------
    cv : int, "time", splitter or list of (train, test) rows
        A number of random folds, stratified for classes; or folds that train on earlier rows only;
        or an object with scikit-learn's ``split``.
    seed : int, optional
        Fixes the random folds.
    standardize : bool
        As for `path`. Each fold uses the standard deviations of its own training rows.
    loss, penalty, strengths, subject_to, intercept, tol, solver, time_limit, progress
        As for `path`.
    """
    settings = Settings.of(tol, solver, time_limit)
    grid = None if strengths is None else checked_strengths(strengths)
    parts = as_objective(loss, "The loss").parts
    loss = Objective(tuple((w, t.in_place() if isinstance(t, Loss) else t) for w, t in parts))
    whole = PathProblem.of(loss, penalty, subject_to, intercept, standardize)
    term = whole.form.term
    weights = [weight for weight, each in loss.parts if each is term]
    if (
        term is None
        or len(weights) != sum(isinstance(each, Loss) for _, each in loss.parts)
        or not weights
    ):
        raise InputError("Cross-validation needs exactly one loss, whose rows it splits.")
    folds = make_folds(cv, term, seed)
    fixed = Objective(tuple(part for part in loss.parts if not isinstance(part[1], Loss)))

    def on_rows(rows: Indices) -> PathProblem:
        part = term.training_rows(rows)
        weight = sum(weights) * term.total_weight / part.total_weight
        return PathProblem.of(weight * part + fixed, penalty, subject_to, intercept, standardize)

    total = (len(folds) + 1) * (GRID_SIZE if grid is None else len(grid))
    with own_threads(), Progress("Cross-validating", total, progress) as bar:
        grid = whole.default_strengths(settings, bar) if grid is None else grid
        if isinstance(term.matrix, CodedMatrix):  # As a fold's, its rows may be condensed.
            whole = on_rows(np.arange(len(term.y)))
        path = whole.solve(grid, settings, bar)
        del whole
        # On wide data the answers may rival X. Columns of zeros need not wait for the folds.
        shape, used = path.x.shape, path.x.any(axis=0)
        if is_thin := 2 * np.count_nonzero(used) < used.size:
            path = replace(path, x=path.x[:, used])
        losses = held_out_losses(term, folds, on_rows, grid, settings, bar)
    if is_thin:
        path, x = replace(path, x=np.zeros(shape)), path.x
        path.x[:, used] = x
    sizes = np.array([term.weight_of(test) for _, test in folds])
    return CrossValidation(path, *pool_folds(losses, sizes))


def held_out_losses(
    term: Loss,
    folds: Sequence[Fold],
    on_rows: Callable[[Indices], PathProblem],
    strengths: Floats,
    settings: Settings,
    progress: Progress,
) -> Floats:
    """Each fold's total held-out loss at each strength."""
    stops: list[tuple[float, str]] = []

    def of_fold(fold: Fold) -> Floats:
        problem, losses = on_rows(fold[0]), np.zeros(len(strengths))
        own, layout = settings.suited_to(problem.form), problem.form.layout
        # Scoring copies the held-out rows, so answers wait for it while they take little room.
        waiting: dict[int, Floats] = {}
        most = max(term.matrix.stored // 16, 4 * _FEW_ENTRIES)
        together = min(_SCORED_TOGETHER, 1 + layout.size // 4)
        together = max(
            min(together, most // (2 * layout.size)),
            1,
            _FEW_ENTRIES // (len(fold[1]) + layout.size),
        )

        def score() -> None:
            groups: list[tuple[Any, ...]] = []
            while places := list(islice(waiting, together)):
                answers = layout.changes_to_user(np.array([waiting.pop(k) for k in places]).T).T
                groups.append((places, *np.split(answers, [layout.count], axis=1)))
            for part in term.scored_parts(fold[1]):
                scorer = term.scorer(fold[0], part, problem.form.intercept)
                for places, intercepts, x in groups:
                    losses[places] += scorer(x, intercepts + layout.level)
                del scorer

        for places, found in problem.answers(strengths, own, progress):
            if len(waiting) >= max(together, most // layout.size):
                score()
            if isinstance(found, Proved):
                waiting.update(zip(places, found.thetas, strict=True))
            else:
                waiting[places[0]], tol = found.point.theta, own.tol_for(found.bound.gap)
                if (shortfall := found.bound.shortfall(tol)) > 1:
                    stops.append((shortfall, shortcoming_of(found, tol)))
        score()
        return losses

    losses = score_folds(
        of_fold,
        folds,
        side_by_side=term.matrix.stored in _SIDE_BY_SIDE_ENTRIES,
        advice=say(
            "All the rows can be, so give the strength, or other folds.",
            "全部数据是可以拟合的，请直接指定惩罚强度，或换一种分折方式。",
        ),
    )
    if stops:
        warn_stopped(
            say("A fold of the cross-validation", "交叉验证中某一折的求解"),
            max(stops)[1],
            settings.cause(),
        )
    return losses
