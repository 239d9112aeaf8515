"""The few terms that a lasso finds likeliest to matter."""

import numpy as np

from fitproof.arrays import Floats
from fitproof.models.regression.refitting.recipe import Recipe
from fitproof.solve.attempt import Proved
from fitproof.solve.path import PathProblem
from fitproof.solve.progress import Progress
from fitproof.solve.settings import Settings
from fitproof.terms.penalties import L1

# The lasso's strengths, as shares of the one that leaves no column.
_SHARES = np.geomspace(0.7, 0.005, 15)


def screened(recipe: Recipe, room: int, most: float) -> list[int]:
    """The places of terms that have about `room` columns in all, with their lower terms.

    A wide factor may take them past that, but never past the `most` that can be tested.
    """
    terms, sizes = recipe.encoder.terms, _sizes(recipe, room)
    active, chosen, width = np.flatnonzero(sizes), set[int](), 0
    order = active[np.argsort(-sizes[active], kind="stable")]
    ends = np.cumsum([len(term.columns) for term in terms])
    for place in dict.fromkeys(ends.searchsorted(order, "right").tolist()):
        if width >= room:
            break
        factors, new = terms[place].factors, {place}
        if len(factors) > 1:
            new = {k for k, term in enumerate(terms) if term.factors <= factors}
        if (wider := width + sum(len(terms[k].columns) for k in new - chosen)) <= most:
            chosen, width = chosen | new, wider
    return sorted(chosen)


def _sizes(recipe: Recipe, room: int) -> Floats:
    """Each column's standardised coefficient, at the first strength that leaves `room` of them."""
    family, sample = recipe.family, recipe.sample
    if not family.is_one_solve:  # A scale or shape comes from the model with no columns.
        family = family.fit(sample.columns([])).family
    loss, settings = family.penalised_loss(sample), Settings.of(None, None, None)
    problem = PathProblem.of(loss / loss.total_weight, L1(), (), sample.intercept, True)
    quiet, spread, layout = Progress("", 1, False), sample.spread(), problem.form.layout
    strengths = problem.default_strengths(settings, quiet)[0] * _SHARES
    for _, found in problem.answers(strengths, settings.suited_to(problem.form), quiet):
        for theta in found.thetas if isinstance(found, Proved) else [found.point.theta]:
            sizes = np.abs(theta[layout.count :].reshape(len(spread), -1)).sum(axis=1) * spread
            if np.count_nonzero(sizes) >= min(room, len(spread)):
                return np.asarray(sizes)
    return np.asarray(sizes)
