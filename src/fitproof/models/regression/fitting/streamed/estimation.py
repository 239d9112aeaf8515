"""The coefficients of a streamed regression. θ belongs to the shifted columns, after a one."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.errors import FitproofError, InputError
from fitproof.lazy import lazy
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.fitting.penalised import PenaltyChoice, term_groups
from fitproof.models.regression.fitting.streamed.estimate import StreamedEstimate
from fitproof.models.regression.fitting.streamed.fold_fits import FoldFits, Folds, training_total
from fitproof.models.regression.fitting.streamed.source import Source, Totals, function_of
from fitproof.operators.coded import CodedMatrix, with_zero
from fitproof.operators.level_summaries import Summary
from fitproof.solve.cross_validation import CrossValidation
from fitproof.solve.folds import pool_folds, score_folds
from fitproof.solve.path import Path, path
from fitproof.solve.problem import Problem
from fitproof.solve.settings import Settings
from fitproof.solve.solution import Solution
from fitproof.solve.streamed import Streamed, squares_of
from fitproof.terms.term import Objective
from fitproof.threads import silenced

# The pilot's ridge on standardised columns, and on a level, in the weight of one row.
_RIDGE, _LEVEL_PRECISION = 0.1, 1.0


@dataclass(frozen=True, eq=False)
class Estimation:
    """The totals of a first pass, and the columns that are not redundant."""

    source: Source
    totals: Totals
    kept: list[int]

    @property
    def intercept(self) -> bool:
        return self.source.sample.intercept

    @lazy
    def triangle(self) -> Summary:
        """Of the kept columns and the target."""
        return self.totals.triangle.columns([*self.kept, len(self.source.sample.names)])

    @property
    def shift(self) -> Floats:
        return self.triangle.shift[:-1]

    def fit(
        self, penalty: Objective | None = None, start: Floats | None = None
    ) -> StreamedEstimate:
        """A penalty is added to the mean loss."""
        weight = 1.0 if penalty is None else 1 / self.triangle.weight

        def problem_of(squares: Objective) -> Problem:
            return Problem(
                squares if penalty is None else weight * squares + penalty, (), self.intercept
            )

        if self.source.family.is_least_squares:
            return self._squares(problem_of(squares_of(self.triangle)), penalty is not None)
        names = [self.source.sample.names[j] for j in self.kept]
        function = partial(function_of, self.source.family)
        whole = Streamed(
            self.source.blocks(self.kept), function, problem_of, self.shift, names, weight
        )
        solution, theta, here = whole.solve(
            self._pilot(penalty) if start is None else start, Settings()
        )
        last = problem_of(squares_of(here.as_squares(theta)))
        return self._estimate(
            last, solution, penalty is not None, theta, here.curvature, here.value
        )

    def _squares(self, problem: Problem, penalised: bool) -> StreamedEstimate:
        triangle, solution = self.triangle, problem.solve()
        loss = float(np.square(triangle.times(np.r_[solution.intercept, solution.x, -1])).sum()) / 2
        theta = np.append(solution.intercept + triangle.shift[-1], solution.x)
        solution = replace(solution, intercept=float(theta[0] - self.shift @ solution.x))
        curvature = triangle.columns(list(range(len(self.kept))))
        return self._estimate(problem, solution, penalised, theta, curvature, loss)

    def _estimate(
        self,
        problem: Problem,
        solution: Solution,
        penalised: bool,
        theta: Floats,
        curvature: Summary,
        value: float,
    ) -> StreamedEstimate:
        empty = self.source.sample.columns(self.kept).rows(np.arange(0))
        return StreamedEstimate(
            family=self.source.family,
            sample=empty,
            solution=solution,
            form=problem.form,
            penalised=penalised,
            source=self.source,
            totals=self.totals,
            kept=self.kept,
            theta=theta,
            shift=self.shift,
            curvature=curvature,
            value=value,
        )

    def _pilot(self, penalty: Objective | None) -> Floats:
        """The sample's own fit.

        A little ridge keeps it finite where the sample alone is separated.
        """
        sample = self.source.sample.columns(self.kept)
        try:
            with silenced():
                ridge = PenaltyChoice.of("ridge", _RIDGE / sample.n, 0)
                mild = ridge.alpha * ridge.term(_firmness(sample))
                found = self.source.family.fit(
                    sample, mild if penalty is None else penalty + mild
                ).solution
        except FitproofError:
            return np.zeros(len(self.kept) + 1)
        return np.append(found.intercept + self.shift @ found.x, found.x)

    def penalty_term(self, penalty: PenaltyChoice, triangle: Summary | None = None) -> Objective:
        """For an alpha of one, on the standard deviations of these rows."""
        squares = squares_of(self.triangle if triangle is None else triangle)
        return penalty.term(squares.spread(), term_groups(self.source.data.terms, squares.shape))

    def cross_validation(
        self, penalty: PenaltyChoice, seed: int
    ) -> tuple[CrossValidation, Floats | None]:
        """The held-out loss of each alpha, and where there is a search, a θ to start it from."""
        plain = self.totals.folds
        if min(each.weight for each in plain) == 0:
            raise InputError(
                say(
                    f"There are too few rows for {len(plain)} folds. Give alpha, or fewer folds.",
                    f"行数太少，无法分成 {len(plain)} 折。请指定 alpha，或减少折数。",
                )
            )
        weights = np.array([each.weight for each in plain])
        training = [training_total(plain, fold) for fold in range(len(plain) + 1)]
        terms = [self.penalty_term(penalty, rows) for rows in training]

        def path_of(model: Summary, fold: int, strengths: Floats | None) -> Path:
            mean = squares_of(model) / training[fold].weight
            return path(mean, terms[fold], strengths, intercept=self.intercept)

        if self.source.family.is_least_squares:
            whole = path_of(training[-1], len(plain), None)

            def held_out(fold: int) -> Floats:
                fits = path_of(training[fold], fold, whole.strengths)
                thetas = np.column_stack([fits.intercept, fits.x, -np.ones(len(fits))])
                return np.asarray(np.square(plain[fold].times(thetas)).sum(axis=1) / 2)

            losses = score_folds(held_out, range(len(plain)))
            whole = replace(whole, intercept=whole.intercept + plain[0].shift[-1])
            found, start = CrossValidation(whole, *pool_folds(losses, weights)), None
        else:
            function = partial(function_of, self.source.family)
            folds = Folds(self.source.blocks(), function, self.shift, len(plain), seed)
            null = np.pad(replace(self, kept=[])._pilot(None), (0, len(self.kept)))
            found = FoldFits(folds, path_of, weights, null, self._pilot(None)).cross_validation()
            chosen = found.path[penalty.chosen_from(found)]
            start = np.append(chosen.intercept, chosen.x)
        unshifted = replace(found.path, intercept=found.path.intercept - found.path.x @ self.shift)
        return replace(found, path=unshifted), start


def _firmness(sample: Sample) -> Floats:
    """A level may have one row in the sample, so its effect gets a prior of about ±1."""
    spread = with_zero(sample.spread())
    for factor in sample.matrix.factors if isinstance(sample.matrix, CodedMatrix) else ():
        size = 1.0 if factor.values is None else np.square(factor.values).mean()
        spread[factor.places] = np.sqrt(size * _LEVEL_PRECISION / _RIDGE)
    return spread[:-1]
