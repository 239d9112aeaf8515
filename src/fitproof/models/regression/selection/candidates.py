"""Score the models that a search compares. All of them use the same rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import itemgetter

import numpy as np
from scipy.linalg import lapack
from scipy.special import chdtrc, fdtrc

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.errors import InputError, StoppedWarning, UnboundedError
from fitproof.lazy import lazy
from fitproof.models.regression.families.family import Estimate, Family
from fitproof.models.regression.families.gaussian import normal_log_likelihood
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.fitting.aliasing import Aliasing
from fitproof.models.regression.selection.bounds import Neighbourhood
from fitproof.operators.triangular import DATA_ROUNDING, ranked_qr, tall_qr
from fitproof.solve.solution import Start
from fitproof.tables.columns.table import listed
from fitproof.terms.penalties import SquaredL2
from fitproof.threads import silenced

Columns = frozenset[int]

# On standardised columns. It keeps a separated fit finite, at almost no cost in likelihood.
_FAINT_RIDGE = 1e-10
# Bounds work on the whitened design, which is dense: 256 MB of it at most.
_MOST_WHITENED = 1 << 25
# Enough for matrix products to pay, in 2 MB.
_BOUNDED_AT_ONCE = 1 << 18
# A fit costs a row as much as some tens of written-out columns do, and each term needs a few fits.
_LEVELS_A_TERM = 20


@dataclass(frozen=True)
class Score:
    """-2·log-likelihood, which is -inf for an exact fit, and the parameters that it took.

    Where the likelihood has no peak, `separation` says why, and the deviance is its limit.
    With `is_bound`, the model has not been fitted, and its deviance is this or more.
    """

    deviance: float
    parameters: int
    separation: UnboundedError | None = field(default=None, compare=False)
    is_bound: bool = False

    def criterion(self, cost: float) -> float:
        return self.deviance + cost * self.parameters

    def gain_over(self, other: "Score") -> float:
        """The fall in deviance; none between two exact fits."""
        return 0.0 if self.deviance == other.deviance else other.deviance - self.deviance


class Candidates(ABC):
    """The models made of some of a sample's columns."""

    def __init__(self, family: Family, sample: Sample) -> None:
        self.family, self.sample = family, sample

    def cost(self, criterion: str) -> float:
        """The price of a parameter."""
        return self.family.size(self.sample).bic_cost if criterion == "bic" else 2.0

    @abstractmethod
    def score(self, columns: Columns) -> Score | None:
        """None for a model with as many coefficients as rows, which fits anything."""

    def neighbours(self, columns: Columns, changes: Sequence[Columns]) -> list[Score | None]:
        """The score after each change: its columns enter if they are out, and leave if in.

        Some may be only bounds, which `score` makes exact.
        """
        return [self.score(columns ^ change) for change in changes]

    def log_p(self, small: Score, large: Score) -> float:
        """The log of the p-value of a model against a larger one."""
        gain, df = large.gain_over(small), large.parameters - small.parameters
        if gain <= 0 or df <= 0:
            return 0.0
        if p := self._tail(gain, df, large):
            return math.log(p)
        # Where p underflows, the leading term of the χ² tail still puts the terms in order.
        leading = (df / 2 - 1) * math.log(gain / 2) - gain / 2 - math.lgamma(df / 2)
        return min(leading, math.log(math.ulp(0))) if gain < math.inf else -math.inf

    def _tail(self, gain: float, df: int, large: Score) -> float:
        return float(chdtrc(df, gain))


class LikelihoodCandidates(Candidates):
    """Each model is fitted in full, with any scale or shape of its own."""

    def __init__(self, family: Family, sample: Sample) -> None:
        super().__init__(family, sample)
        self._known: dict[Columns, Score | None] = {}
        self._latest: Estimate | None = None
        # The model whose neighbours were last bounded, by column. Those have no redundant columns.
        self._centre, self._bounded = Start(np.empty(0), 0.0), set[Columns]()

    def score(self, columns: Columns) -> Score | None:
        if columns not in self._known:
            self._known[columns] = self._fit(columns)
        return self._known[columns]

    def neighbours(self, columns: Columns, changes: Sequence[Columns]) -> list[Score | None]:
        """Bounds, where the family allows, so that only a change that might win is fitted."""
        is_narrow = len(columns) <= _LEVELS_A_TERM * len(changes)
        if not is_narrow or (around := self._neighbourhood(columns)) is None:
            return super().neighbours(columns, changes)
        order, first, n = sorted(columns), int(self.sample.intercept), self.sample.n
        wanted = [
            change
            for change in changes
            if change and first + len(columns ^ change) < n and columns ^ change not in self._known
        ]
        least: dict[Columns, float] = {}
        for batch in _batches([change for change in wanted if change <= columns], n):
            places = [first + np.searchsorted(order, sorted(change)) for change in batch]
            least.update(zip(batch, around.without(places).tolist(), strict=True))
        entering = [c for c in wanted if not c <= columns and n * len(c) <= _MOST_WHITENED]
        for batch in _batches(entering, n):
            new = sorted(set().union(*batch))
            places = [np.searchsorted(new, sorted(change)) for change in batch]
            found = around.with_columns(self.sample.columns(new).X, places)
            least.update(zip(batch, found.tolist(), strict=True))
        self._bounded = {columns ^ change for change, bound in least.items() if bound > -math.inf}
        return [
            Score(least[change], first + len(columns ^ change), is_bound=True)
            if columns ^ change in self._bounded
            else self.score(columns ^ change)
            for change in changes
        ]

    def _neighbourhood(self, columns: Columns) -> Neighbourhood | None:
        """The likelihood must be one convex problem's, and the model's columns independent."""
        family, score = self.family, self.score(columns)
        if family.has_dispersion or not family.streams or score is None or score.separation:
            return None
        count = len(columns) + self.sample.intercept
        if not 0 < count == score.parameters or count * self.sample.n > _MOST_WHITENED:
            return None
        order, latest = sorted(columns), self._latest
        try:
            if latest is None or latest.sample.names != tuple(self.sample.names[j] for j in order):
                latest = self._estimate(columns, self.sample.columns(order))
            self._centre = Start(np.zeros(len(self.sample.names)), latest.solution.intercept)
            self._centre.x[order] = latest.solution.x
            return Neighbourhood(latest)
        except InputError:  # So nearly separated that the information is singular.
            return None

    def _estimate(self, columns: Columns, sample: Sample) -> Estimate:
        if columns not in self._bounded:
            return self.family.fit(sample)
        # The intercept takes over the mean effect of the columns that leave.
        x, order = self._centre.x.copy(), sorted(columns)
        kept, x[order] = x[order], 0
        level = self._centre.intercept + sample.intercept * (self._means @ x)
        return self.family.solve(sample, start=Start(kept, level))

    @lazy
    def _means(self) -> Floats:
        return self.sample.matrix.adjoint(self.sample.w / self.sample.w.sum())

    def _fit(self, columns: Columns) -> Score | None:
        sample = self.sample.columns(sorted(columns))
        if sample.names and columns not in self._bounded:
            sample = sample.columns(Aliasing.of(sample).kept)
        # A table of counts may have a coefficient for each row, but not more columns than that.
        if len(sample.names) + sample.intercept >= sample.n and self._is_wide:
            return None
        try:
            self._latest = self._estimate(columns, sample)
            return self._score(self._latest)
        except UnboundedError as error:
            # Without the traceback, which would keep the candidate's columns alive.
            return replace(self._limit(sample), separation=error.with_traceback(None))
        except InputError as error:
            names = listed(sample.names) or say("no columns", "空模型")
            raise InputError(
                say(
                    f"Selection stopped at the candidate with {names}. {error}",
                    f"变量选择在候选模型（{names}）处中止。{error}",
                )
            ) from error

    def _limit(self, sample: Sample) -> Score:
        """The score that a separated model nears as its coefficients grow."""
        return self._score(self._near_limit(sample))

    def _near_limit(self, sample: Sample) -> Estimate:
        loss = self.family.penalised_loss(sample)
        with silenced(StoppedWarning):
            return self.family.fit(sample, _FAINT_RIDGE * SquaredL2(loss.spread() ** 2))

    def _score(self, estimate: Estimate) -> Score:
        sample, parameters = estimate.sample, self.family.parameter_count(estimate)
        if sample.strata is not None:  # The strata may explain a column that no other does.
            parameters -= len(estimate.form.loss.hessian(estimate.point).factor().redundant)
        return Score(-2 * estimate.log_likelihood, parameters)

    @property
    def _is_wide(self) -> bool:
        return len(self.sample.names) + self.sample.intercept > self.sample.n


class SeparatedCandidates(LikelihoodCandidates):
    """Parts of a separated model. Most are separated too, which their scores need no proof of."""

    def _estimate(self, columns: Columns, sample: Sample) -> Estimate:
        return self._near_limit(sample) if sample.names else self.family.fit(sample)


def _batches(changes: list[Columns], rows: int) -> Iterator[list[Columns]]:
    """Those that are bounded together, with a number for each row and column."""
    ends = np.cumsum([len(change) for change in changes]) * rows // _BOUNDED_AT_ONCE
    for _, batch in groupby(zip(ends, changes, strict=True), itemgetter(0)):
        yield [change for _, change in batch]


@dataclass(frozen=True, eq=False)
class Projection:
    """A model's independent columns, `kept`, as QR: `basis` is Q, and `inverse` is R⁻¹."""

    kept: list[int]
    basis: Floats
    inverse: Floats


class LeastSquaresCandidates(Candidates):
    """Every model comes from the R of one QR factorisation of the centred [X, y].

    R has the same inner products as the data in at most p + 1 rows, and its condition is theirs,
    not the square of it.
    """

    def __init__(self, family: Family, sample: Sample) -> None:
        super().__init__(family, sample)
        y = sample.y if sample.offset is None else sample.y - sample.offset
        self._level = float(np.average(y, weights=sample.weights)) if sample.intercept else 0.0
        self._target, self._saturated = y - self._level, family.saturated(sample)

    @lazy
    def factor(self) -> Floats:
        sample, skip = self.sample, int(self.sample.intercept)
        return tall_qr(sample.design, sample.weights, self._target)[skip:, skip:]

    @lazy
    def _lengths(self) -> Floats:
        """Those of the columns and of y as the user gave them, which set their rounding."""
        sample = self.sample
        shift = np.abs(np.append(sample.design.shift, self._level)) * math.sqrt(sample.w.sum())
        lengths: Floats = self._centred_lengths() + shift
        if sample.offset is not None:
            lengths[-1] += math.sqrt(sample.w @ sample.offset**2)
        return lengths

    def _centred_lengths(self) -> Floats:
        return np.asarray(np.linalg.norm(self.factor, axis=0))

    def project(self, columns: Columns) -> Projection:
        kept = np.array(sorted(columns), np.intp)
        if len(kept):
            kept = kept[ranked_qr(self.factor[:, kept], self._lengths[kept]).kept]
        basis, R = np.linalg.qr(self.factor[:, kept])
        return Projection(kept.tolist(), basis, lapack.dtrtri(R)[0] if len(R) else R)

    def _unexplained(self, model: Projection, columns: list[int]) -> tuple[Floats, Floats]:
        """What a model leaves of some columns, and how much of that rounding could account for."""
        along = model.basis.T @ self.factor[:, columns]
        rest = self.factor[:, columns] - model.basis @ along
        rest -= model.basis @ (model.basis.T @ rest)
        reach = self._lengths[columns] + self._lengths[model.kept] @ np.abs(model.inverse @ along)
        return rest, DATA_ROUNDING * reach

    def rss(self, model: Projection) -> float:
        """The residual sum of squares; zero where it is only rounding."""
        residual, noise = self._unexplained(model, [-1])
        return float(_beyond((residual**2).sum(axis=0), noise)[0])

    def independent_rss(self, columns: Columns) -> float:
        """As `rss`, for columns that are known to be independent."""
        order = [*sorted(columns), -1]
        R, lengths, k = lapack.dgeqrf(self.factor[:, order])[0], self._lengths[order], len(columns)
        reach = lengths[k] + (k and lengths[:k].dot(np.abs(lapack.dtrtrs(R[:k, :k], R[:k, k])[0])))
        return float(_beyond(R[k, k] ** 2, DATA_ROUNDING * reach))

    def score(self, columns: Columns) -> Score | None:
        model = self.project(columns)
        return self.score_of(self.rss(model), len(model.kept))

    def score_of(self, rss: float, rank: int) -> Score | None:
        n, coefficients = self.sample.n, rank + self.sample.intercept
        if coefficients >= n:
            return None
        return Score(-2 * normal_log_likelihood(rss, n, self._saturated), coefficients + 1)

    def neighbours(self, columns: Columns, changes: Sequence[Columns]) -> list[Score | None]:
        """Single columns are scored all at once, by updating the present model."""
        model = self.project(columns)
        single = self._with_each(model, sorted(set(range(len(self.sample.names))) - columns))
        if len(model.kept) == len(columns):
            single |= self._without_each(model)
        return [
            single[min(change)]
            if len(change) == 1 and min(change) in single
            else self.score(columns ^ change)
            for change in changes
        ]

    def _with_each(self, model: Projection, outside: list[int]) -> dict[int, Score | None]:
        rest, noise = self._unexplained(model, [*outside, -1])
        new, residual = rest[:, :-1], rest[:, -1]
        squares = _beyond((new**2).sum(axis=0), noise[:-1])
        slopes = np.divide(residual @ new, squares, out=np.zeros(len(outside)), where=squares > 0)
        left = ((residual[:, None] - new * slopes) ** 2).sum(axis=0)
        sums = _beyond(left, noise[-1] + np.abs(slopes) * noise[:-1])
        return {
            column: self.score_of(float(rss), len(model.kept) + bool(square))
            for column, rss, square in zip(outside, sums, squares, strict=True)
        }

    def _without_each(self, model: Projection) -> dict[int, Score | None]:
        residual, noise = self._unexplained(model, [-1])
        rises = (self.directions(model) @ (model.basis.T @ self.factor[:, -1])) ** 2
        sums = _beyond((residual**2).sum() + rises, noise)
        return {
            column: self.score_of(float(rss), len(model.kept) - 1)
            for column, rss in zip(model.kept, sums, strict=True)
        }

    def directions(self, model: Projection) -> Floats:
        """For each column, the unit vector in the model's basis that it alone supplies."""
        return np.asarray(model.inverse / np.linalg.norm(model.inverse, axis=1)[:, None])

    def _tail(self, gain: float, df: int, large: Score) -> float:
        """The partial F test. The gain is n·log of the ratio of the two sums of squares."""
        left = self.sample.n - large.parameters + 1
        with np.errstate(over="ignore"):
            return float(fdtrc(df, left, np.expm1(gain / self.sample.n) * left / df))


class ByLevelCandidates(LeastSquaresCandidates):
    """Beside a factor of many levels R is too large, so each model eliminates it and is fitted."""

    def __init__(self, family: Family, sample: Sample) -> None:
        super().__init__(family, sample)
        self._known: dict[Columns, Score | None] = {}

    @staticmethod
    def pay(sample: Sample) -> bool:
        per_row = sample.matrix.stored // sample.n
        is_wide = len(sample.names) > _LEVELS_A_TERM * per_row
        return is_wide and sample.gram(sample.weights).split is not None

    def _centred_lengths(self) -> Floats:
        sample = self.sample
        squares = sample.design.matrix.squared_norms(sample.weights)
        return np.sqrt(np.append(squares, sample.w @ self._target**2))

    def score(self, columns: Columns) -> Score | None:
        if columns not in self._known:
            self._known[columns] = self._fit(sorted(columns))
        return self._known[columns]

    def _fit(self, columns: list[int]) -> Score | None:
        sample, first = self.sample.columns(columns), int(self.sample.intercept)
        factor, left = sample.gram(sample.weights).factor(), self._target
        theta = np.zeros(factor.size)
        for _ in range(2):  # The second step takes out the first one's rounding.
            step = factor.solve(sample.design.adjoint(sample.w * left))
            theta, left = theta + step, left - sample.design.apply(step)
        noise = DATA_ROUNDING * (self._lengths[-1] + self._lengths[columns] @ np.abs(theta[first:]))
        return self.score_of(float(_beyond(sample.w @ left**2, noise)), len(factor.kept) - first)

    def neighbours(self, columns: Columns, changes: Sequence[Columns]) -> list[Score | None]:
        return Candidates.neighbours(self, columns, changes)


def _beyond(squares: Floats, noise: Floats) -> Floats:
    return np.where(squares > noise**2, squares, 0.0)
