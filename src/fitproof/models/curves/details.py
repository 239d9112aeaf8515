"""What a fit tells beyond its parameters: errors, statistics, and what is left undetermined."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fitproof.lazy import lazy
from fitproof.models.curves.fitted import Training
from fitproof.models.curves.multiplicative import multipliers
from fitproof.models.curves.ranking import ChosenCurve
from fitproof.models.curves.rows import CurveRows
from fitproof.models.curves.solve import SolvedCurve
from fitproof.models.curves.tangent import Tangent
from fitproof.models.regression.families.forecast import PredictionState
from fitproof.models.regression.fit import Fit
from fitproof.threads import own_threads

_FIELDS = (
    *("band_root", "blind", "df", "statistics", "undetermined", "at_bound", "fixed", "digits"),
    *("prediction_state", "multipliers", "references", "kept_training"),
)


@dataclass(frozen=True, eq=False)
class Details:
    """They cost several times a small fit, and a loop of fits seldom reads them."""

    choice: ChosenCurve
    rows: CurveRows
    weights: str | None

    def deferred(self) -> dict[str, Any]:
        """As fields of a `CurveFit`, which finds them all when one is first read."""
        get = self._get
        return {name: partial(get, name) for name in _FIELDS}

    def _get(self, name: str) -> Any:
        return self.values[name]

    @lazy
    def values(self) -> dict[str, Any]:
        with own_threads(), self.rows.attrition.named_first():
            return _values(self.choice, self.rows, self.weights)


def _values(choice: ChosenCurve, rows: CurveRows, weights: str | None) -> dict[str, Any]:
    curve, outcome, is_logged = choice.curve, choice.outcome, choice.options.is_multiplicative
    task, tangent = outcome.task, Tangent.of(outcome, rows.weights)
    is_plain, scaled = task.penalty is None, rows.logged() if is_logged else rows
    has_tangent = is_plain and tangent.lift.size
    linear = tangent.regression(scaled.response, rows.columns) if has_tangent else None
    statistics = _statistics(outcome, scaled, tangent, linear)
    if is_logged and "aic" in statistics:  # The Jacobian, so that they are the response's own.
        for name, times in {"log_likelihood": -1, "aic": 2, "bic": 2}.items():
            statistics[name] += times * float(scaled.y.sum())

    def among(mask: Any) -> tuple[str, ...]:
        return tuple(name for name, is_in in zip(curve.names, mask, strict=True) if is_in)

    fitted = np.exp(tangent.fitted) if is_logged else tangent.fitted
    return {
        "band_root": None if linear is None or linear.root is None else tangent.lift @ linear.root,
        "blind": tangent.blind[:, : None if is_plain and not task.curved else 0],
        "df": None if linear is None else linear.df,
        "statistics": statistics,
        "undetermined": among(tangent.undetermined) if is_plain else (),
        "at_bound": among(tangent.at_bound),
        "fixed": among(task.lower == task.upper),
        "digits": _digits(outcome),
        "prediction_state": _prediction_state(linear, weights),
        "multipliers": among(multipliers(outcome)) if is_logged else (),
        "references": None if linear is None else tangent.references(linear),
        "kept_training": Training(rows, fitted, linear, task),
    }


def _statistics(
    outcome: SolvedCurve, rows: CurveRows, tangent: Tangent, linear: Fit | None
) -> dict[str, Any]:
    task, y = outcome.task, rows.y - rows.y[0]
    weights = np.ones(len(y)) if rows.weights is None else rows.weights
    rss, total = (
        weights @ (rows.y - tangent.fitted) ** 2,
        weights @ (y - np.average(y, weights=weights)) ** 2,
    )
    found = {
        "n": len(y),
        "rss": float(rss),
        "r_squared": float(1 - rss / total) if total else np.nan,
    }
    if task.criterion.name != "squared":
        value = task.criterion.value(task.residuals(outcome.solution.x[None]))[0]
        found["max_error" if task.criterion.name == "minimax" else "objective"] = float(value)
    if linear is None or not linear.df:
        return found
    found["df_residual"], estimate = linear.df, linear.training.estimate
    if task.criterion.name == "squared":
        found |= {
            "adj_r_squared": 1 - (1 - found["r_squared"]) * (len(y) - 1) / linear.df,
            "residual_sd": float(np.sqrt(rss / linear.df)),
            "log_likelihood": estimate.log_likelihood,
            "aic": estimate.criterion(2),
            "bic": estimate.criterion(estimate.size.bic_cost),
        }
    return found


def _digits(outcome: SolvedCurve) -> int:
    """Enough that the printed equation gives the fitted values, to far less than the residuals."""
    task, point = outcome.task, outcome.solution.x
    residuals, slopes = (each[0] for each in task.tangent(point[None], task.free))
    noise = max(np.abs(residuals).mean(), 1e-4 * np.ptp(task.factors * task.y), 1e-300)
    ratio = (np.abs(point[task.free]) @ np.abs(slopes)).max() / noise
    return int(np.clip(np.nan_to_num(np.log10(ratio)) + 3, 5, 17))


def _prediction_state(linear: Fit | None, weights: str | None) -> PredictionState:
    if linear is None:
        return PredictionState()
    estimate = linear.training.estimate
    state = linear.family.prediction_state(estimate)
    return replace(state, weighted=estimate.sample.weights is not None, weights=weights)
