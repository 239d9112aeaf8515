"""Compare named curves by cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.display.language import say
from fitproof.errors import InputError, StoppedWarning
from fitproof.models.curves.curve import Curve
from fitproof.models.curves.descent import descend
from fitproof.models.curves.named import Named
from fitproof.models.curves.options import Options
from fitproof.models.curves.rows import OutOfRange, Rows
from fitproof.models.curves.solve import Outcome, UndefinedCurve, solve
from fitproof.models.curves.tangent import Tangent
from fitproof.threads import silenced

_FOLDS, _MOST_ROWS = 10, 5000
REMARKS = {
    "": "",
    "chosen": say("chosen", "选用"),
    "undefined": say("undefined for these x", "在这些 x 上无定义"),
    "few_rows": say("too few rows", "行数太少"),
    "undetermined": say("parameters not determined", "参数无法确定"),
}


@dataclass(frozen=True)
class Rank:
    """`error` is a held-out residual's root mean square, or for a robust loss its mean size."""

    kind: str
    source: str
    parameters: int
    error: float
    remark: str


def fit_named(named: Named, column: str, rows: Rows, options: Options) -> tuple[Curve, Outcome]:
    *usual, last = named.curves(column, rows.columns.numbers(column))
    for curve in usual:
        try:
            return curve, rows.fit(curve, options)
        except (OutOfRange, UndefinedCurve):
            if options.is_specific:  # They speak of the usual form's parameters.
                raise
    return last, rows.fit(last, options)


def best_named(
    candidates: Sequence[Named], column: str, rows: Rows, options: Options
) -> tuple[Curve, Outcome, tuple[Rank, ...]]:
    """The curve of fewest parameters whose error is within a standard error of the least."""
    x = rows.columns.numbers(column)
    if options.is_specific:
        raise InputError(
            "start, bounds, fixed and penalty need one curve. Name it, and a polynomial's degree."
        )
    if len(np.unique(x)) < candidates[0].degree + 3:
        raise InputError(
            f"Comparing these curves needs at least {candidates[0].degree + 3} different values of "
            "x. Name one curve, and a polynomial's degree."
        )
    rng = np.random.default_rng(options.seed)
    few = rows.part(np.sort(rng.permutation(len(x))[:_MOST_ROWS]))
    order = rng.permutation(len(few.y))
    with silenced(StoppedWarning):
        trials = [_Trial.of(named, column, few, options, order) for named in candidates]
    trials.sort(key=lambda trial: trial.misses.mean())
    sound = [trial for trial in trials if not trial.remark] or trials[:1]
    # Exact data leave only rounding, which must not decide.
    noise = (1e-11 * np.abs(rows.y).max()) ** _power(options)
    close = [trial for trial in sound if _is_close(trial.misses - sound[0].misses, noise)]
    chosen = min(close or sound, key=lambda trial: len(trial.curve.names))
    if chosen.outcome is None:
        raise InputError("None of the named curves could be fitted. Write the curve out.")
    ranks = (
        Rank(
            str(each.curve.kind),
            each.curve.source,
            len(each.curve.names),
            float(each.misses.mean() ** (1 / _power(options))),
            "chosen" if each is chosen else each.remark,
        )
        for each in trials
    )
    if len(few.y) < len(x):
        return *fit_named(chosen.named, column, rows, options), tuple(ranks)
    return chosen.curve, chosen.outcome, tuple(ranks)


def _power(options: Options) -> int:
    return 2 if options.criterion.name in ("squared", "minimax") else 1


def _is_close(excess: Floats, noise: float) -> bool:
    return bool(
        np.isfinite(excess).all()
        and excess.mean() <= excess.std(ddof=1) / np.sqrt(len(excess)) + noise
    )


@dataclass(frozen=True, eq=False)
class _Trial:
    named: Named
    curve: Curve
    outcome: Outcome | None
    misses: Floats
    remark: str

    @classmethod
    def of(
        cls, named: Named, column: str, rows: Rows, options: Options, order: Indices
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
            "" if is_sound else "undetermined",
        )


def _held_out(outcome: Outcome, order: Indices, seed: int | None) -> Floats:
    """Each row's residual from a fit without its fold, which starts from the whole fit."""
    task, start, found = outcome.task, outcome.solution.x, np.empty(len(order))
    folds = np.arange(len(order)) % _FOLDS
    for fold in np.unique(folds):
        training = task.rows(order[folds != fold])
        if task.curved and task.criterion.name != "minimax":
            point = descend(training, start[None], 50, 1e-8)[0]
        else:
            point = solve(training, start, seed, searches=False).solution.x[None]
        found[folds == fold] = task.rows(order[folds == fold]).residuals(point)[0]
    return np.asarray(found / np.sqrt(np.mean(task.factors**2)))
