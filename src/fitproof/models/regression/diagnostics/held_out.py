"""How well a fit predicts rows that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.display.language import with_cause
from fitproof.errors import FitproofError, InputError
from fitproof.inference.ranking import area_under_curve
from fitproof.models.regression.families.family import Estimate, Statistics
from fitproof.models.regression.refitting.effort import each_fold
from fitproof.models.regression.refitting.parts import Parts
from fitproof.models.regression.refitting.recipe import Part, Recipe
from fitproof.models.regression.refitting.refit import Predicted, Scored, refit, without_skill
from fitproof.solve.solution import Start
from fitproof.threads import own_threads

# Folds of fewer rows hold too few pairs, and so their rows are ranked together.
_FEWEST_TO_RANK = 4


@dataclass(frozen=True, eq=False)
class Trial:
    """One fold's held-out rows, as the model and the baseline predict them.

    Attributes
    ----------
    unseen
        The classes that its training rows lacked. They have a chance of zero.
    unscored, of_new_groups
        How many held-out rows have an absorbed level that was not fitted, and so are not in `part`;
        and how many have a random term's group that was not.
    """

    number: int
    part: Part
    model: Predicted
    baseline: Predicted
    unseen: tuple[str, ...]
    unscored: int = 0
    of_new_groups: int = 0


def trials_of(
    recipe: Recipe, parts: Parts, count: int, start: Start | None
) -> tuple[list[Trial], list[FitproofError]]:
    """Of the first `count` folds: those that could be fitted, and why the others could not."""

    def attempt(place: int) -> Trial | FitproofError:
        train, test = parts[place]
        try:
            if recipe.fit_grouped is not None:
                return _grouped_trial(recipe, place + 1, train, test)
            (own, seen), new = recipe.on(train).with_classes_seen(), test.of(recipe.sample)
            model = refit(own, new, start if own.family is recipe.family else None)
            baseline = model if own.family.risk_sign else without_skill(own, new)
        except FitproofError as error:
            return error.with_traceback(None)
        unseen = tuple(name for k, name in enumerate(recipe.family.classes) if k not in seen)
        if unseen:
            spread = np.eye(len(recipe.family.classes))[seen]
            model, baseline = (replace(x, fitted=x.fitted @ spread) for x in (model, baseline))
        return Trial(place + 1, test, model, baseline, unseen)

    with own_threads():
        found = each_fold(attempt, count, recipe.sample, "Validating")
    failures = [each for each in found if isinstance(each, FitproofError)]
    if 2 * len(failures) > count:
        raise InputError(
            with_cause(
                f"{len(failures)} of the {count} folds cannot be fitted on their training rows. "
                "With more folds, each trains on more.",
                f"{count} 折中有 {len(failures)} 折无法用其训练数据拟合；"
                "增加折数可使每折的训练数据更多。",
                failures[0],
            )
        )
    return [each for each in found if isinstance(each, Trial)], failures


def _grouped_trial(recipe: Recipe, number: int, train: Part, test: Part) -> Trial:
    from fitproof.models.regression.refitting.grouped_refit import refit_grouped

    own = recipe.on(train)
    model, scored, new = refit_grouped(own, recipe.on(test), test)
    baseline = without_skill(own, scored.of(recipe.sample)) if len(scored.rows) else model
    return Trial(number, scored, model, baseline, (), len(test.rows) - len(scored.rows), new)


def pooled(recipe: Recipe, trials: Sequence[Trial]) -> tuple[Predicted, Indices]:
    """All held-out rows with the model's predictions, and their places among the fitted rows."""
    rows, copies = zip(*(trial.part for trial in trials), strict=True)
    part = Part(np.concatenate(rows), None if copies[0] is None else np.concatenate(copies))
    fitted = np.concatenate([trial.model.fitted for trial in trials])
    # Of several classes only the chances are read, since a fold may lack an equation.
    eta = fitted if recipe.family.outputs else np.concatenate([t.model.eta for t in trials])
    return Predicted(recipe.family, part.of(recipe.sample.columns([])), eta, fitted), part.rows


def measures(
    whole: Predicted, trials: Sequence[Trial], estimate: Estimate
) -> dict[str, Statistics]:
    """Of the held-out predictions, of the baseline's, and of the fit on its own rows."""
    family, models = whole.family, [trial.model for trial in trials]
    sizes = [len(trial.part.rows) for trial in trials]
    folds = np.repeat(np.arange(len(sizes)), sizes) * (np.mean(sizes) >= _FEWEST_TO_RANK)
    alone = np.zeros(estimate.sample.n, np.intp)
    if family.risk_sign:
        held, baseline = {"concordance": _concordance(whole, folds)}, {"concordance": 0.5}
        own = {"concordance": _concordance(estimate, alone)}
        return {"held_out": held, "baseline": baseline, "fitted": own}
    # A deviance is in the units of the model's own scale or shape.
    nulls = [replace(trial.baseline, family=trial.model.family) for trial in trials]
    if family.is_classifier:
        _, y, weights = family.outcomes(whole.sample)
        totals = np.bincount(y.astype(np.intp), weights)
        held = _of_classes(whole, folds) | _log_loss(models)
        baseline = {"accuracy": totals.max() / totals.sum(), "auc": 0.5} | _log_loss(nulls)
        own = _of_classes(estimate, alone) | _log_loss([estimate])
        return {"held_out": held, "baseline": baseline, "fitted": own}
    columns: dict[str, Any] = {"held_out": models, "baseline": nulls, "fitted": [estimate]}
    return {name: _of_numbers(each) for name, each in columns.items()}


def _of_numbers(parts: Sequence[Scored]) -> Statistics:
    y, w = (np.concatenate([getattr(x.sample, name) for x in parts]) for name in ("y", "w"))
    errors, shares = y - np.concatenate([each.fitted for each in parts]), w / w.sum()
    squares, total = shares @ errors**2, shares @ (y - shares @ y) ** 2
    found = {"rmse": np.sqrt(squares), "mae": shares @ np.abs(errors)}
    found["r_squared"] = 1 - squares / total if np.ptp(y) else np.nan
    losses = [each.family.own_losses(each.sample, each.eta) for each in parts]
    return found | {name: sum(each[name] for each in losses) / w.sum() for name in losses[0]}


def _outcomes(found: Scored) -> tuple[Any, Indices, Floats]:
    rows, y, weights = found.family.outcomes(found.sample)
    return rows, y.astype(np.intp), np.ones(len(y)) if weights is None else weights


def _of_classes(found: Scored, folds: Indices) -> Statistics:
    """Of several classes, the AUC is the mean of each one's against the rest."""
    (rows, y, w), is_binary = _outcomes(found), not found.family.outputs
    chances = found.fitted[rows]
    predicted = found.family.likeliest(chances)
    scores = [(1, found.eta[rows])] if is_binary else enumerate(chances.T)
    areas = [a for k, score in scores if not np.isnan(a := _area(score, y == k, w, folds[rows]))]
    return {"accuracy": w @ (predicted == y) / w.sum(), "auc": np.mean(areas or np.nan)}


def _area(score: Floats, positive: Any, weights: Floats, folds: Indices) -> float:
    """Over the pairs that share a fold, if any do. Two folds' scores come from different models."""
    pairs = np.bincount(folds, weights * positive) * np.bincount(folds, weights * ~positive)
    if not pairs.any():
        return _area(score, positive, weights, 0 * folds) if folds.any() else np.nan
    each = [folds == k for k in np.flatnonzero(pairs)]
    areas = [area_under_curve(score[own], positive[own], weights[own]) for own in each]
    return float(np.average(areas, weights=pairs[pairs > 0]))


def _log_loss(parts: Sequence[Scored]) -> Statistics:
    """The mean of -log P(observed class), over the classes that each part's model knew."""
    total = weight = 0.0
    for each in parts:
        rows, y, w = _outcomes(each)
        if each.family.outputs:
            chances = each.fitted[rows]
            w = w * chances.any(axis=0)[y]
            total -= w @ np.log(np.maximum(chances[np.arange(len(y)), y], np.finfo(float).tiny))
        else:  # From the linear predictor, since a chance may round to one.
            single = replace(each.sample, y=y.astype(np.float64), weights=w)
            total += each.family.own_losses(single, each.eta[rows])["mean_deviance"] / 2
        weight += w.sum()
    return {"log_loss": total / weight if weight else np.nan}


def _concordance(found: Scored, folds: Indices) -> float:
    """Over the pairs that share a fold and a stratum."""
    sample = found.sample
    strata = folds if sample.strata is None else sample.strata * (folds.max() + 1) + folds
    return found.family.concordance(replace(sample, strata=strata), found.eta)
