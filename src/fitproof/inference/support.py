"""How many rows or clusters a sandwich error rests on, and the test that it can bear.

A sandwich sums the squared scores of independent *units*: rows, or clusters. Under the model's own
variance, each unit has a share s of an estimate's variance, and the fit absorbs a part h of that
unit's noise, which no residual shows. So the sandwich sees Σ s(1 - h) of the variance, and is about
a χ² whose degrees of freedom follow from its first two moments, as Bell and McCaffrey proposed. For
several restrictions at once, the same moments give Hotelling's T².
"""

from dataclasses import dataclass, replace

import numpy as np

from fitproof.arrays import Floats, Indices, Mask
from fitproof.inference.covariance import Root, WhitenedGram
from fitproof.inference.wald import joint_p
from fitproof.operators.chunked import total
from fitproof.operators.design import Design
from fitproof.operators.levels import lower_root

# Three equal units that share a coefficient each have a leverage of a third, and two have a half.
LONE = 0.4
# Half of a variance, less rounding: two rows against two others have exactly that.
HALF = 0.5 - 1e-6


@dataclass(frozen=True, eq=False)
class References:
    """For each of some tests, what its statistic is held against.

    Attributes
    ----------
    df
        Its own degrees of freedom. Infinite where the usual test holds, and NaN where none does.
    widening
        The factor on its standard errors.
    """

    df: Floats
    widening: Floats

    @classmethod
    def usual(cls, count: int) -> "References":
        return cls(np.full(count, np.inf), np.ones(count))

    def placed(self, places: Indices, count: int) -> "References":
        """These tests at some places among `count`, with the usual test at the others."""
        whole = References.usual(count)
        whole.df[places], whole.widening[places] = self.df, self.widening
        return whole

    def at(self, places: Indices | slice) -> "References":
        return References(self.df[places], self.widening[places])

    def stricter(self, other: "References") -> "References":
        """For each test, the one of fewer degrees of freedom, or none if either has none."""
        widening = np.where(self.df <= other.df, self.widening, other.widening)
        return References(np.minimum(self.df, other.df), widening)

    def within(self, most: float) -> "References":
        """With no corrected test on more degrees of freedom than these."""
        return replace(self, df=np.where(np.isinf(self.df), np.inf, np.minimum(self.df, most)))

    def without(self, untested: Mask) -> "References":
        return References(np.where(untested, np.nan, self.df), self.widening)


@dataclass(frozen=True, eq=False)
class Blindness:
    """The combinations of coefficients whose variance comes from units that fit themselves.

    Attributes
    ----------
    root, shares
        A root of the model's own covariance, and such units' share in each of its columns.
    levels
        Beside a factor of many levels, three sets of columns: the levels' own columns of the root,
        a root of such units' part in those, and that part's product with each column of `root`.
    """

    root: Floats
    shares: Floats
    levels: Floats | None = None

    def hides(self, design: Design, beside: Floats) -> Mask:
        """For each row, whether the sandwich misses half of its prediction's variance.

        `beside` is added to each row. It has a first column too, where the design leaves that out.
        """

        def times(root: Floats) -> Floats:
            return np.asarray(design.apply(root[len(root) - design.shape[1] :].T).T + beside @ root)

        shared = times(self.root)
        excess = np.square(shared) @ (self.shares - HALF)
        if self.levels is not None:
            depth = (self.levels.shape[1] - len(self.shares)) // 2
            own, lone, cross = np.split(times(self.levels), [depth, 2 * depth], axis=1)
            excess += (lone**2 - HALF * own**2).sum(axis=1) + 2 * np.vecdot(cross, shared)
        return np.asarray(excess > 0)


@dataclass(frozen=True, eq=False)
class Moments:
    """Sums over units, with a column for each test. They add up over chunks of data.

    Attributes
    ----------
    sums
        Of v, κv², cs, (cs)², s² and s, for c the share as the sandwich inflates it, v = c(1 - h).
    greatest
        The two greatest shares among the units that nearly fit themselves.
    lone
        Σ qqᵀ over those units' rows q of the orthonormal design.
    """

    sums: Floats
    greatest: Floats
    lone: WhitenedGram | None = None

    def __add__(self, other: "Moments") -> "Moments":
        greatest = two_greatest(np.vstack([self.greatest, other.greatest]))
        return Moments(self.sums + other.sums, greatest, total(self.lone, other.lone))

    def at(self, tests: Indices | slice) -> "Moments":
        return Moments(self.sums[:, tests], self.greatest[:, tests], self.lone)

    def beside(self, other: "Moments") -> "Moments":
        """With some further tests."""
        sums, greatest = (
            np.hstack([self.sums, other.sums]),
            np.hstack([self.greatest, other.greatest]),
        )
        return Moments(sums, greatest, self.lone)

    def scaled(self, factors: Floats) -> "Moments":
        """Of one test, with its shares multiplied by each of these factors in turn."""
        squares = factors * factors
        powers = np.array([factors, squares, squares, squares * squares, squares, factors])
        return Moments(self.sums * powers, self.greatest * factors)

    @property
    def units(self) -> Floats:
        """How many units of equal share would do as much."""
        return np.asarray(1 / self.sums[4])

    def draws_on_all(self, rows: int) -> Mask:
        """On at least half as many rows as a normal predictor does, which is a third of them."""
        return self.units > max(rows / 6, 3)

    def thinned(self, share: float) -> "Moments":
        """As if only this share of the units told anything of the variance."""
        return replace(self, sums=self.sums / np.array([1, share, 1, 1, share, 1])[:, None])

    def blindness(self, root: Root) -> Blindness | None:
        if (lone := self.lone) is None:
            return None
        shares, directions = np.linalg.eigh(lone.shared)
        if (own := root.own) is None:
            return Blindness(root.shared @ directions, shares)
        parts = own.folded, own.times(lower_root(lone.own)), own.times(lone.cross) @ directions
        return Blindness(root.shared @ directions, shares, np.hstack(parts))


def two_greatest(values: Floats) -> Floats:
    """Of each column of values that are not negative."""
    if not len(values):
        return np.zeros((2, values.shape[1]))
    at = values.argmax(axis=0), np.arange(values.shape[1])
    first, others = values[at], values.copy()
    others[at] = 0
    return np.array([first, others.max(axis=0)])


def is_untested(own: References | None, place: int) -> bool:
    return own is not None and bool(np.isnan(own.df[place]))


def joint_test(
    chi_squared: float, count: int, df: float | None, own: References | None = None, place: int = -1
) -> tuple[float, float]:
    """χ², or with `df` F, and its p-value: against the test's `own` reference, if it has one."""
    if count == 0 or is_untested(own, place):
        return float("nan"), float("nan")
    statistic = max(chi_squared, 0.0) / (1 if df is None else count)
    if own is not None and np.isfinite(own.df[place]):
        chi_squared, df = chi_squared / own.widening[place] ** 2, own.df[place]
    return statistic, joint_p(chi_squared, count, df)
