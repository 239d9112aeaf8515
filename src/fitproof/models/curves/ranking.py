"""Compare named curves by cross-validation, and the two kinds of error by likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.display.language import say
from fitproof.errors import InputError, StoppedWarning
from fitproof.models.curves.curve import Curve
from fitproof.models.curves.descent import descend, project
from fitproof.models.curves.multiplicative import fit_curve_to
from fitproof.models.curves.named import NamedCurve
from fitproof.models.curves.options import Options
from fitproof.models.curves.rows import CurveRows, OutOfRange
from fitproof.models.curves.solve import SolvedCurve, UndefinedCurve, solve
from fitproof.models.curves.tangent import Tangent
from fitproof.models.curves.task import Task
from fitproof.threads import silenced

# Every curve is fitted once for each fold, so large tables are ranked on a sample. That trades the
# power to see a slight gain for time; the winner is then fitted to all the rows.
_FOLDS, _MOST_ROWS = 10, 5000
# With this lead in BIC asked of them, multiplicative errors win by chance at most 1 time in 40.
_CLEAR_LEAD = 4.0
# For a robust loss, a miss counts as at most this many upper quartiles of the best curve's misses.
_FARTHEST_MISS = 20.0
REMARKS = {
    "": "",
    "chosen": say("chosen", "选用"),
    "undefined": say("undefined for these x", "在这些 x 上无定义"),
    "few_rows": say("too few rows", "行数太少"),
    "undetermined": say("parameters not determined", "参数无法确定"),
}


@dataclass(frozen=True)
class CurveRank:
    """`error` is a held-out residual's root mean square, or for a robust loss its mean size."""

    kind: str
    source: str
    parameters: int
    error: float
    remark: str


def fit_named(
    named: NamedCurve, column: str, rows: CurveRows, options: Options
) -> tuple[Curve, SolvedCurve]:
    *usual, last = named.curves(column, rows.columns.numbers(column))
    for curve in usual:
        try:
            return curve, fit_curve_to(rows, curve, options)
        except (OutOfRange, UndefinedCurve):
            if options.is_specific:  # They speak of the usual form's parameters.
                raise
    return last, fit_curve_to(rows, last, options)


@dataclass(frozen=True, eq=False)
class ChosenCurve:
    """A fitted curve. `lead` is by how much its BIC beat the best with the other kind of errors."""

    curve: Curve
    outcome: SolvedCurve
    options: Options
    ranks: tuple[CurveRank, ...] = ()
    lead: float | None = None


def best_named(
    candidates: Sequence[NamedCurve], column: str, rows: CurveRows, options: Options
) -> ChosenCurve:
    """The simplest curve that predicts about as well as any, under the errors that suit best."""
    x = rows.columns.numbers(column)
    if options.is_specific:
        raise InputError(
            say(
                "start, bounds, fixed and penalty need one curve. Name it, and a polynomial's "
                "degree.",
                "start、bounds、fixed 和 penalty 只能用于单条曲线。请指定曲线名称，"
                "多项式还需指定次数。",
            )
        )
    if len(np.unique(x)) < candidates[0].degree + 3:
        raise InputError(
            say(
                f"Comparing these curves needs at least {candidates[0].degree + 3} different "
                "values of x. Name one curve, and a polynomial's degree.",
                f"比较这些曲线至少需要 {candidates[0].degree + 3} 个不同的 x 值。请指定一条曲线，"
                "多项式还需指定次数。",
            )
        )
    rng = np.random.default_rng(options.seed)
    few = rows.part(np.sort(rng.permutation(len(x))[:_MOST_ROWS]))
    order = rng.permutation(len(few.y))
    with silenced(StoppedWarning):
        best, lead = _Contest.of(candidates, column, few, options, order), None
        if _may_multiply(candidates, rows, options):
            best, lead = _against_multiplicative(best, candidates, column, order)
    if (outcome := best.chosen.outcome) is None:
        raise InputError(
            say(
                "None of the named curves could be fitted. Write the curve out.",
                "内置曲线都无法拟合。请写出曲线的表达式。",
            )
        )
    curve = best.chosen.curve
    if len(few.y) < len(x):
        curve, outcome = fit_named(best.chosen.named, column, rows, best.options)
    return ChosenCurve(curve, outcome, best.options, best.ranks, lead)


def _against_multiplicative(
    additive: "_Contest", candidates: Sequence[NamedCurve], column: str, order: Indices
) -> tuple["_Contest", float | None]:
    """The winner, and its lead. All the curves are fitted again only if a few show promise."""
    rows, options = additive.rows, replace(additive.options, errors="multiplicative")
    if not np.isfinite(additive.bic):
        return additive, None
    scouts = dict.fromkeys([NamedCurve("exponential"), NamedCurve("power"), additive.chosen.named])
    bics = [_Contest.of([each], column, rows, options, order).bic for each in scouts]
    if min(bics) < additive.bic + _CLEAR_LEAD:
        # Polynomials would only mimic the growth that the other curves describe.
        others = [each for each in candidates if each.kind != "polynomial"]
        contest = _Contest.of(others, column, rows, options, order)
        if contest.bic < additive.bic - _CLEAR_LEAD:
            return contest, additive.bic - contest.bic
        bics = [contest.bic]
    return additive, min(bics) - additive.bic


def _may_multiply(candidates: Sequence[NamedCurve], rows: CurveRows, options: Options) -> bool:
    """Weights, a threshold and the minimax loss each state the errors in the response's units."""
    is_stated = (
        options.errors is not None
        or rows.weights is not None
        or np.isfinite(options.criterion.delta)
        or options.criterion.name == "minimax"
    )
    return not is_stated and rows.y.min() > 0 and len({each.kind for each in candidates}) > 1


@dataclass(frozen=True, eq=False)
class _Contest:
    """The curves under one kind of errors, from the least held-out error up."""

    trials: list["_Trial"]
    chosen: "_Trial"
    rows: CurveRows
    options: Options

    @classmethod
    def of(
        cls,
        candidates: Sequence[NamedCurve],
        column: str,
        rows: CurveRows,
        options: Options,
        order: Indices,
    ) -> "_Contest":
        y = rows.logged().y if options.is_multiplicative else rows.y
        trials = [_Trial.of(named, column, rows, options, order) for named in candidates]
        if _power(options) == 1:
            cap = min(_cap(trial.misses) for trial in trials)
            trials = [each.capped(cap) for each in trials]
        trials.sort(key=lambda trial: trial.misses.mean())
        sound = [trial for trial in trials if not trial.remark] or trials[:1]
        # Exact data leave only rounding, which must not decide.
        noise = _rounding(y, options) ** _power(options)
        close = [each for each in sound if _is_as_good(each, sound[0], noise, _power(options))]
        chosen = min(close or sound, key=lambda trial: len(trial.curve.names))
        return cls(trials, chosen, rows, options)

    @property
    def ranks(self) -> tuple[CurveRank, ...]:
        return tuple(
            CurveRank(
                str(each.curve.kind),
                each.curve.source,
                len(each.curve.names),
                float(each.misses.mean() ** (1 / _power(self.options))),
                "chosen" if each is self.chosen else each.remark,
            )
            for each in self.trials
        )

    @property
    def bic(self) -> float:
        """The chosen curve's, for the response itself, less a constant. An exact fit has none.

        The errors are normal, or for a robust loss Laplace's. On logarithms, the Jacobian adds
        2·Σ log y.
        """
        if (outcome := self.chosen.outcome) is None:
            return np.inf
        task, point, power = outcome.task, outcome.solution.x[None], _power(self.options)
        y, fitted, residuals = task.y, task.model.values(point)[0], task.residuals(point)[0]
        cap = _cap(np.abs(residuals)) if power == 1 else np.inf
        residuals = residuals.clip(-cap, cap)
        size = np.mean(np.abs(residuals) ** power) ** (1 / power)
        if size <= _rounding(y, self.options) and not self.options.is_multiplicative:
            return -np.inf
        size = max(size, 1e-300)
        jacobian = (fitted + residuals).sum() * self.options.is_multiplicative
        charge = len(self.chosen.curve.names) * np.log(len(y))
        return float(2 * (len(y) * np.log(size) + jacobian) + charge)


def _cap(misses: Floats) -> float:
    return _FARTHEST_MISS * float(np.quantile(misses, 0.75, method="higher")) or np.inf


def _rounding(y: Floats, options: Options) -> float:
    # An exact fit's residuals, allowing for five digits lost to conditioning.
    return 1e-11 * float(np.abs(y).max() if _power(options) == 2 else np.median(np.abs(y)))


def _power(options: Options) -> int:
    return 2 if options.criterion.name in ("squared", "minimax") else 1


def _is_as_good(trial: "_Trial", leader: "_Trial", noise: float, power: int) -> bool:
    """Whether the leader gains less than a standard error, or than BIC charges for its extras."""
    excess, n = trial.misses - leader.misses, len(trial.misses)
    extra = max(len(leader.curve.names) - len(trial.curve.names), 0)
    allowed = leader.misses.mean() * np.expm1(power / 2 * extra * np.log(n) / n)
    # One bad miss inflates the standard error as much as the mean, and must not excuse itself.
    error = min(excess.std(ddof=1) / np.sqrt(n), leader.misses.mean())
    return bool(np.isfinite(excess).all() and excess.mean() <= max(error, allowed) + noise)


@dataclass(frozen=True, eq=False)
class _Trial:
    named: NamedCurve
    curve: Curve
    outcome: SolvedCurve | None
    misses: Floats
    remark: str

    def capped(self, most: float) -> "_Trial":
        is_far = np.isfinite(self.misses) & (self.misses > most)
        return replace(self, misses=np.where(is_far, most, self.misses))

    @classmethod
    def of(
        cls, named: NamedCurve, column: str, rows: CurveRows, options: Options, order: Indices
    ) -> "_Trial":
        x = rows.columns.numbers(column)
        curve, none = named.curves(column, x)[0], np.full(len(order), np.inf)
        if len(curve.names) + 2 > len(np.unique(x)):
            return cls(named, curve, None, none, "few_rows")
        try:
            curve, outcome = fit_named(named, column, rows, options)
            misses = np.abs(_held_out(outcome, order, options.seed)) ** _power(options)
        except InputError as error:
            return cls(
                named,
                curve,
                None,
                none,
                "undefined" if isinstance(error, UndefinedCurve) else "undetermined",
            )
        is_sound = (
            outcome.solution.status != "stopped"
            and not Tangent.of(outcome, rows.weights).undetermined.any()
        )
        return cls(
            named,
            curve,
            outcome,
            np.nan_to_num(misses, nan=np.inf, posinf=np.inf),
            "" if is_sound and np.isfinite(misses).all() else "undetermined",
        )


def _held_out(outcome: SolvedCurve, order: Indices, seed: int | None) -> Floats:
    """Each row's residual from a fit without its fold, which starts from the whole fit."""
    task, start = outcome.task, outcome.solution.x
    if task.criterion.name in ("absolute", "huber"):
        # Only a far row's side counts, and its size would hide the other rows from a descent.
        fitted = task.model.values(start[None])[0]
        cap = _FARTHEST_MISS * _cap(np.abs(task.y - fitted))
        task = replace(task, y=np.clip(task.y, fitted - cap, fitted + cap))
    folds = np.arange(len(order)) % _FOLDS
    samples = [order[folds != fold] for fold in np.unique(folds)]
    if task.is_plain or (task.curved and task.criterion.name != "minimax"):
        points = _fitted_together(task, start, samples)
    else:
        fits = (solve(task.rows(each), start, seed, searches=False) for each in samples)
        points = np.array([fit.solution.x for fit in fits])
    found = task.residuals(points)[folds, order]
    return np.asarray(found / np.sqrt(np.mean(task.factors**2)))


def _fitted_together(task: Task, start: Floats, samples: list[Indices]) -> Floats:
    """A point for each sample of rows. A short sample is filled up with a row of no weight."""
    sizes = np.array([len(each) for each in samples])
    rows = np.array([np.resize(each, sizes.max()) for each in samples])
    is_own = np.arange(sizes.max()) < sizes[:, None]
    stacked, points = task.rows(rows, is_own), np.tile(start, (len(samples), 1))
    if not task.curved:
        return project(stacked, points)[0]
    return descend(stacked, points, 50, 1e-8, lambda some: task.rows(rows[some], is_own[some]))[0]
