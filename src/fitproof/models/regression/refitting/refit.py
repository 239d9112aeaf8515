"""Follow a recipe on some rows, and predict the others."""

from dataclasses import dataclass, replace

import numpy as np

from fitproof.arrays import Floats, Mask
from fitproof.errors import UnboundedError
from fitproof.models.regression.families.family import Estimate, Family
from fitproof.models.regression.families.sample import Sample, linear_predictor
from fitproof.models.regression.fitting.aliasing import Aliasing
from fitproof.models.regression.refitting.recipe import Recipe, fit_independent
from fitproof.solve.solution import Start
from fitproof.tables.formula.encoder import Encoder
from fitproof.terms.penalties import SquaredL2

# A prior of this standard deviation on standardised columns keeps a separated fit finite, and
# hardly moves a coefficient that the data determine.
_WEAK_PRIOR = 10.0


@dataclass(frozen=True, eq=False)
class Predicted:
    """Rows, with their predictions by a family as it was fitted.

    Attributes
    ----------
    is_separated
        Whether the fit had no finite estimate, and so was given a weak ridge.
    unknown
        For each term whose effect on some rows the fit could not know, which rows those are.
    """

    family: Family
    sample: Sample
    eta: Floats
    fitted: Floats
    is_separated: bool = False
    unknown: dict[str, Mask] | None = None


# An estimate is its own rows' prediction.
Scored = Predicted | Estimate


def refit(recipe: Recipe, new: Sample, start: Start | None = None) -> Predicted:
    """Select, tune and estimate on the recipe's rows, and predict the `new` ones."""
    selection = recipe.select(is_lenient=True)
    encoder, sample = recipe.narrowed(selection)
    try:
        estimate, aliasing, *_ = recipe.estimate(encoder, sample, start)
        is_separated = False
    except UnboundedError:
        aliasing, is_separated = Aliasing.of(sample, encoder=encoder), True
        kept = sample.columns(aliasing.kept)
        ridge = SquaredL2(kept.spread() ** 2) / (2 * _WEAK_PRIOR**2 * kept.w.sum())
        estimate = recipe.family.fit(kept, ridge)
    found = predicted_by(estimate, aliasing, encoder, new.columns(recipe.columns(selection)))
    return replace(found, is_separated=is_separated)


def predicted_by(
    estimate: Estimate, aliasing: Aliasing, encoder: Encoder, new: Sample
) -> Predicted:
    """`new` has the redundant columns too."""
    eta, unknown = _predictor(estimate, new.columns(aliasing.kept)), {}
    if aliasing.columns:
        unknown = _give_average_effects(eta, estimate, aliasing, encoder, new)
    return replace(_predicted(estimate, new, eta), unknown=unknown)


def without_skill(recipe: Recipe, new: Sample) -> Predicted:
    """By the model that has an intercept and any offset, and no predictor."""
    none, new = replace(recipe.sample.columns([]), intercept=True), new.columns([])
    if none.offset is None and (known := recipe.family.null_prediction(none)) is not None:
        eta, mean = (np.broadcast_to(each, (new.n, *np.shape(each))) for each in known)
        return Predicted(recipe.family, new, eta, mean)
    estimate = fit_independent(recipe.family, none)[0]
    return _predicted(estimate, new, _predictor(estimate, new))


def _predictor(estimate: Estimate, new: Sample) -> Floats:
    coef = estimate.parameters[: len(estimate.names)]
    return linear_predictor(new.matrix, coef, estimate.reports_intercept, new.offset)


def _predicted(estimate: Estimate, new: Sample, eta: Floats) -> Predicted:
    family, ancillary = estimate.family, estimate.parameters[len(estimate.names) :]
    if family.absorbs_intercept and not family.thresholds():  # A hazard is against the average.
        eta = eta - np.average(estimate.eta, weights=estimate.sample.weights)
    return Predicted(family, new.columns([]), eta, family.mean(eta, ancillary))


def _give_average_effects(
    eta: Floats, estimate: Estimate, aliasing: Aliasing, encoder: Encoder, new: Sample
) -> dict[str, Mask]:
    """Mend `eta` where a row lies outside what the training rows span, as a new level does.

    Its prediction would depend on which column was left out. So each term that takes part gets its
    mean over the training rows. Gives those terms' rows.
    """
    broken, sample, unknown = aliasing.broken(new.matrix), estimate.sample, {}
    if not broken.nnz:
        return {}
    slopes = estimate.parameters[: len(estimate.names)].reshape(estimate.family.equations, -1)
    slopes, X = slopes[:, int(estimate.reports_intercept) :], new.columns(aliasing.kept).matrix
    means, involved = sample.matrix.adjoint(sample.w / sample.w.sum()), aliasing.relations != 0
    for term in encoder.terms:
        relations = np.unique(involved[:, np.array(term.columns, np.intp) + 1].nonzero()[0])
        if (rows := broken[:, relations].sum(axis=1) > 0).any():
            own = slopes * np.isin(aliasing.kept, term.columns)
            eta[rows] += (own @ means - linear_predictor(X, own.ravel(), False, None))[rows]
            unknown[term.name] = rows
    return unknown
