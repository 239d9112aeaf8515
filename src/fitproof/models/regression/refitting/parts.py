"""Part a fit's rows into those to train on and those to hold out, so that the two share nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from fitproof.arrays import Indices
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.regression.families.family import Family
from fitproof.models.regression.families.responses import is_whole
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.refitting.recipe import Part, Recipe
from fitproof.solve.folds import Fold, make_folds, random_folds, random_source
from fitproof.terms.losses import SquaredError

# Each copy of a row is dealt as a number of its own. Past so many, rows are dealt whole.
_MOST_COPIES = 10**7


@dataclass(frozen=True, eq=False)
class Parts:
    """The training and the held-out `Part` of each fold.

    Attributes
    ----------
    folds
        Of the units that were dealt: rows, clusters, or the copies of rows.
    clusters, owners
        The cluster of each row, or the row of each copy, where those were dealt.
    """

    folds: Sequence[Fold]
    clusters: Indices | None = None
    owners: Indices | None = None

    @classmethod
    def of(cls, family: Family, sample: Sample, cv: Any, seed: int | None) -> "Parts":
        """For `cv` as `regress` takes it. Random folds share each class, or the events, evenly."""
        if isinstance(cv, bool) or not isinstance(cv, Integral):
            return cls(make_folds(cv, SquaredError(None, sample.y), seed, sample.clusters))
        count, copies = int(cv), family.copies(sample)
        classes = sample.y if family.is_classifier and is_whole(sample.y) else sample.event
        if sample.clusters is not None:
            clusters = np.unique(sample.clusters, return_inverse=True)[1]
            if len(sizes := np.bincount(clusters)) < 3:
                raise InputError(
                    say(
                        f"Whole clusters are held out, which needs at least 3, not {len(sizes)}.",
                        f"需要整组留出数据，聚类至少要有 3 个，而现在只有 {len(sizes)} 个。",
                    )
                )
            usual = None if classes is None else np.rint(np.bincount(clusters, classes) / sizes)
            return cls(random_folds(np.arange(len(sizes)), count, usual, seed), clusters)
        if not sample.n < copies.sum() <= _MOST_COPIES:
            return cls(random_folds(np.arange(sample.n), count, classes, seed))
        # To hold out a table's whole cell would leave the model with only the opposite outcome.
        owners = np.repeat(np.arange(sample.n), copies.astype(np.intp))
        classes = None if classes is None else classes[owners]
        return cls(random_folds(np.arange(len(owners)), count, classes, seed), owners=owners)

    def __len__(self) -> int:
        return len(self.folds)

    def __getitem__(self, place: int) -> tuple[Part, Part]:
        train, test = self.folds[place]
        return self._part(train), self._part(test)

    def _part(self, units: Indices) -> Part:
        if self.clusters is not None:
            return Part(np.flatnonzero(np.isin(self.clusters, units)))
        if self.owners is None:
            return Part(units)
        copies = np.bincount(self.owners[units])
        return Part(np.flatnonzero(copies), copies[copies > 0].astype(np.float64))


def halves(recipe: Recipe, seed: int) -> tuple[Part, Part]:
    """Two random parts of the rows, whose errors are as good as independent."""
    sample, rng = recipe.sample, random_source(seed)
    if recipe.asked.cov == "HAC":  # An unbroken run, and what comes before and after it.
        inside = (np.arange(sample.n) - rng.integers(sample.n)) % sample.n < sample.n // 2
        return Part(np.flatnonzero(inside)), Part(np.flatnonzero(~inside))
    if sample.crossed is None:
        return Parts.of(recipe.family, sample, 2, seed)[0]
    # A row takes part only where its clusters of every kind fall on one side.
    sides = np.array([rng.permutation(c.max() + 1)[c] % 2 for c in sample.cluster_kinds])
    return Part(np.flatnonzero(sides.all(axis=0))), Part(np.flatnonzero(~sides.any(axis=0)))
