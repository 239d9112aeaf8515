"""What refitting costs. It is judged by size and never by the clock, so outputs do not vary."""

from collections.abc import Callable
from typing import TypeVar

from fitproof.models.regression.families.family import Family
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.refitting.recipe import Recipe
from fitproof.solve.folds import score_folds
from fitproof.solve.progress import Progress

T = TypeVar("T")
# Below these, a fit is mostly Python, which threads cannot share. Above, one fit uses them all.
_SIDE_BY_SIDE_ENTRIES = range(1 << 15, 1 << 24)


def effort_of_fit(family: Family, sample: Sample) -> float:
    """The microseconds of one plain fit, to within a few times."""
    entries = sample.matrix.stored * family.equations
    side = min(sample.n, len(sample.names) * family.equations)
    steps = 1 if family.is_least_squares else 5 if family.has_likelihood else 50
    return steps * (200 + (entries + 10 * sample.n) * (1 + side / 100) / 100)


def effort_of(recipe: Recipe) -> float:
    """The same, with its selection or tuning."""
    asked, family, count = recipe.asked, recipe.family, len(recipe.encoder.terms)
    one = effort_of_fit(family, recipe.sample)
    if asked.penalty is not None and asked.penalty.is_tuned:
        return 100 * one * family.equations
    if recipe.fit_grouped is not None:  # The search for variances takes some tens of solves.
        return one * (3 if any(part.role == "absorbed" for part in recipe.parts) else 50)
    if asked.select is None:
        return one
    if family.is_least_squares:
        return one + 20 * count**2
    return one * (count if family.is_one_solve and not family.has_dispersion else count**2 / 2)


def each_fold(work: Callable[[int], T], count: int, sample: Sample, label: str) -> list[T]:
    """The work of each fold, on threads where they pay, under one progress bar."""
    found: dict[int, T] = {}

    def of_fold(place: int) -> int:
        found[place] = work(place)
        bar.update(done=1)
        return place

    with Progress(label, count, None) as bar, bar.alone():
        is_shared = sample.matrix.stored in _SIDE_BY_SIDE_ENTRIES
        score_folds(of_fold, range(count), side_by_side=is_shared)
    return [found[place] for place in range(count)]
