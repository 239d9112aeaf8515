"""How many rows or clusters a sandwich error rests on, and the test that it can bear.

A sandwich sums the squared scores of independent *units*: rows, or clusters. Under the model's own
variance, each unit has a share s of an estimate's variance, and the fit absorbs a part h of that
unit's noise, which no residual shows. So the sandwich sees Σ s(1 - h) of the variance, and is about
a χ² whose degrees of freedom follow from its first two moments, as Bell and McCaffrey proposed. For
several restrictions at once, the same moments give Hotelling's T².
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from fitproof.arrays import Floats, Indices, Mask
from fitproof.inference.covariance import inflation, lengths
from fitproof.inference.wald import joint_p
from fitproof.operators.design import Design

# Three equal units that share a coefficient each have a leverage of a third, and two have a half.
LONE = 0.4
# Half of a variance, less rounding: two rows against two others have exactly that.
_HALF = 0.5 - 1e-6
# A sandwich that sees less of the variance than this says little but how the rest was rounded.
_LEAST_SEEN = 0.05
# The usual 5% test stays, and with it other programs' numbers, while it errs no more than this.
_MOST_ALARMS = 0.07

# The root's rows for some restrictions, and how many of the first of them are taken as true.
Restrictions = tuple[Floats, int]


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

    def without(self, untested: Mask) -> "References":
        return References(np.where(untested, np.nan, self.df), self.widening)


@dataclass(frozen=True, eq=False)
class Blindness:
    """The combinations of coefficients whose variance comes from units that fit themselves.

    Attributes
    ----------
    root, shares
        A root of the model's own covariance, and such units' share in each of its columns.
    """

    root: Floats
    shares: Floats

    def hides(self, design: Design, level: float) -> Mask:
        """For each row, whether the sandwich misses half of its prediction's variance.

        `level` is the entry in a first column, where the design leaves that out.
        """
        parts = np.square(
            design.apply(self.root[len(self.root) - design.shape[1] :].T).T + self.root[0] * level
        )
        return np.asarray(parts @ self.shares > _HALF * parts.sum(axis=1))


@dataclass(frozen=True, eq=False)
class Moments:
    """Sums over units, with a column for each test. They add up over chunks of data.

    Attributes
    ----------
    sums
        Of v, κv², cs, (cs)² and s², for c the share as the sandwich inflates it and v = c(1 - h).
    greatest
        The two greatest shares among the units that nearly fit themselves.
    lone
        Σ qqᵀ over those units' rows q of the orthonormal design.
    """

    sums: Floats
    greatest: Floats
    lone: Floats

    def __add__(self, other: "Moments") -> "Moments":
        greatest = _two_greatest(np.vstack([self.greatest, other.greatest]))
        return Moments(self.sums + other.sums, greatest, self.lone + other.lone)

    @property
    def units(self) -> Floats:
        """How many units of equal share would do as much."""
        return np.asarray(1 / self.sums[4])

    def draws_on_all(self, rows: int) -> Mask:
        """On at least half as many rows as a normal predictor does, which is a third of them."""
        return self.units > max(rows / 6, 3)

    def thinned(self, share: float) -> "Moments":
        """As if only this share of the units told anything of the variance."""
        return replace(self, sums=self.sums / np.array([1, share, 1, 1, share])[:, None])

    def blindness(self, root: Floats) -> Blindness | None:
        if not self.lone.any():
            return None
        shares, directions = np.linalg.eigh(self.lone)
        return Blindness(root @ directions, shares)


@dataclass(frozen=True, eq=False)
class Probe:
    """The tests to judge: one of each coefficient, and then some joint ones.

    Attributes
    ----------
    root
        Of the inverse of the weighted design's Gram matrix.
    directions
        Unit vectors in the coordinates of √weight·design·root: one for each coefficient, and then
        orthonormal ones for each joint test. A test that fills most of the space has those that it
        leaves out.
    mix, rest
        A row's share in each joint test is mix·(its squares along those) + rest·(its leverage).
    widths
        The dimension of each test.
    sizes
        The number of restrictions in each test, which counts every equation of the model.
    """

    root: Floats
    directions: Floats
    mix: Floats
    rest: Floats
    widths: Indices
    sizes: Indices

    @classmethod
    def of(cls, root: Floats, joint: Sequence[Restrictions], equations: int = 1) -> "Probe":
        bases, signs = [], np.ones(len(joint))
        for k, (rows, given) in enumerate(joint):
            if 2 * (len(rows) - given) > root.shape[1]:
                whole, signs[k] = np.linalg.qr(rows.T, "complete")[0], -1
                bases.append(np.delete(whole, slice(given, len(rows)), axis=1))
            else:
                bases.append(np.linalg.qr(rows.T)[0][:, given:])
        own = np.array([len(rows) - given for rows, given in joint], np.intp)
        mix = np.repeat(np.diag(signs / own), [basis.shape[1] for basis in bases], axis=1)
        widths, directions = np.pad(own, (len(root), 0), constant_values=1), root.T / lengths(root)
        sizes = np.where(np.arange(len(widths)) < len(root), 1, widths * equations)
        return cls(root, np.hstack([directions, *bases]), mix, (signs < 0) / own, widths, sizes)

    def shares(self, squares: Floats, leverage: Floats) -> Floats:
        """Each unit's share of the variance in each test, from its squares along `directions`."""
        single = len(self.root)
        joint = np.maximum(self.mix @ squares[:, single:].T + np.outer(self.rest, leverage), 0)
        return np.concatenate([squares[:, :single], joint.T], axis=1)

    def _shares_of(self, basis: Floats) -> Floats:
        return self.shares(np.square(basis @ self.directions), np.square(basis).sum(axis=1))

    def of_rows(self, kind: str, shares: Floats, copies: Floats, leverage: Floats) -> Moments:
        """Each row stands for `copies` units, and all else is one's. `lone` is left at zero."""
        gain, squares = np.square(inflation(kind, leverage)), np.square(shares)
        seen = gain * (1 - np.minimum(leverage, 1))
        spread, shared, plain = (copies * [seen * seen, gain, np.ones(len(gain))]) @ squares
        fourths = (copies * gain * gain) @ np.square(squares, out=squares)
        sums = [(copies * seen) @ shares, spread * self._focused(1.0), shared, fourths, plain]
        at = np.flatnonzero(leverage >= LONE)
        at = at.repeat(copies[at].astype(np.intp))
        return Moments(np.array(sums), _two_greatest(shares[at]), np.zeros((1, 1)))

    def of_clusters(self, parts: Floats) -> Moments:
        """The fit absorbs a cluster's level by its leverage, and any noise by its share.

        `parts` has each cluster's sums of the weights, of weight·design·root, and of the shares.
        """
        weights, levels, shares = np.split(parts, [1, 1 + len(self.directions)], axis=1)
        levels = np.divide(levels, np.sqrt(weights), np.zeros(levels.shape), where=weights > 0)
        between = self._shares_of(levels)
        between = np.divide(between, shares, np.zeros(shares.shape), where=shares > 0)
        leverage = np.square(levels).sum(axis=1)
        absorbed = np.minimum(np.maximum(shares, between * leverage[:, None]), 1)
        # A cluster's level is one direction, and what varies within it spreads over them all.
        focus = between**2 + (1 - between**2) / self.sizes
        lone, seen, squares = levels[leverage >= LONE], shares * (1 - absorbed), shares**2
        each = seen, seen**2 * self._focused(focus), squares, squares**2, squares
        return Moments(
            np.array([part.sum(axis=0) for part in each]),
            _two_greatest(shares * (absorbed >= LONE)),
            lone.T @ lone,
        )

    def _focused(self, focus: Floats | float) -> Floats:
        """κ, for focus = tr(P²)/tr(P)² and a unit's matrix P of shares in a joint test."""
        return np.asarray(self.sizes * (1 + focus) / (self.sizes + 1))

    def references(self, moments: Moments, factor: float, df: float | None) -> References:
        """`factor` multiplies the sandwich, and `df` is that of the usual tests."""
        seen, spread, shared, shared_squares, _ = moments.sums
        sizes = self.sizes
        with np.errstate(all="ignore"):
            own = np.maximum(seen**2 / (spread + shared**2 - shared_squares), 1) - sizes + 1
            # Hotelling's law averages over the directions, but one weak direction sets the tail.
            members = self._shares_of(self.directions.T[: len(self.root)]) * self.widths > 1 - 1e-6
            weakest = np.where(members, own[: len(self.root), None], np.inf).min(0, initial=np.inf)
            own = np.minimum(own, np.sqrt(sizes) * weakest)
            whole = own + sizes - 1
            # Only in a linear model is the excess of a sandwich such as HC3 sure to be there.
            scale = np.minimum(factor * seen, np.inf if df else 1) * own / whole
            usual = special.fdtri(sizes, df, 0.95) if df else special.chdtri(sizes, 0.05) / sizes
            holds = special.fdtrc(sizes, own, usual * scale) <= _MOST_ALARMS
            found = References(np.where(holds, np.inf, own), np.where(holds, 1.0, scale**-0.5))
        is_borne = (moments.greatest.sum(axis=0) < _HALF) & (seen > _LEAST_SEEN) & (own >= 1)
        return found.without(~is_borne)


def _two_greatest(values: Floats) -> Floats:
    return np.partition(np.pad(values, ((2, 0), (0, 0))), -2, axis=0)[-2:]


def joint_test(
    chi_squared: float, count: int, df: float | None, own: References | None = None, place: int = -1
) -> tuple[float, float]:
    """χ², or with `df` F, and its p-value: against the test's `own` reference, if it has one."""
    if count == 0 or (own is not None and np.isnan(own.df[place])):
        return float("nan"), float("nan")
    statistic = max(chi_squared, 0.0) / (1 if df is None else count)
    if own is not None and np.isfinite(own.df[place]):
        chi_squared, df = chi_squared / own.widening[place] ** 2, own.df[place]
    return statistic, joint_p(chi_squared, count, df)
