"""The tests whose support is to be judged, as directions among the whitened columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from fitproof.arrays import Floats, Indices
from fitproof.inference.covariance import Root, times_shared, triangle_of
from fitproof.inference.support import HALF, Moments, References
from fitproof.lazy import lazy
from fitproof.operators.levels import orthonormal_rows, solve_lower, times

# A sandwich that sees less of the variance than this says little but how the rest was rounded.
_LEAST_SEEN = 0.05
# The usual 5% test stays, and with it other programs' numbers, while it errs no more than this.
_MOST_ALARMS = 0.07
_POOLED = 7

# The places of some restricted parameters, and how many of the first of them are taken as true.
Restrictions = tuple[Indices, int]


class _Part(NamedTuple):
    """Directions whose squares are added to a joint test's share, or taken from it.

    `own` is their part along the levels' columns. Without a `shared` part, each stands for one
    direction in every level.
    """

    test: int
    sign: float
    shared: Floats | None
    own: Floats | None = None


@dataclass(frozen=True, eq=False)
class Probe:
    """One test of each coefficient, and then some joint ones.

    Those of a wide factor's levels are judged apart. The others are the *columns* of the shares:
    the single tests, the joint ones, and beside such a factor the *pool*, which is a unit's mean
    share in the tests of levels that it has no row of.

    Attributes
    ----------
    root
        Of the inverse of the weighted design's Gram matrix, over the parameters to test.
    singles
        The coefficients that are not levels.
    directions, lifted, local
        Unit vectors in the coordinates of √weight·design·root: one for each single test, and then
        orthonormal ones for each joint test. A test that fills most of the space has those that it
        leaves out. The last of them have the parts `lifted` along the levels' columns, and after
        them come those that are `local` to each level.
    mix, rest
        A unit's share in each joint test is mix·(its squares along those) + rest·(its leverage
        along the shared columns).
    widths
        The dimension of each joint test.
    equations
        How many the model has. A joint test restricts them all.
    """

    root: Root
    singles: Indices
    directions: Floats
    lifted: Floats
    local: Floats
    mix: Floats
    rest: Floats
    widths: Indices
    equations: int

    @classmethod
    def of(cls, root: Root, joint: Sequence[Restrictions], equations: int = 1) -> "Probe":
        units, own = root.shared / root.lengths()[:, None], root.own
        singles = np.arange(len(units)) if own is None else np.flatnonzero(~own.is_level)
        widths = np.array([len(places) - given for places, given in joint], np.intp)
        parts, rest = list[_Part](), np.zeros(len(joint) + (own is not None))
        for k, (places, given) in enumerate(joint):
            found, rest[k] = _parts_of(root, k, places, given)
            parts += found
        if own is not None:
            pool, rest[-1] = _pool_of(units[own.is_level])
            parts.append(_Part(len(joint), 1, pool))
        parts.sort(key=lambda part: (part.own is not None, part.shared is None))
        shared = [part.shared for part in parts if part.shared is not None]
        none = np.empty((0, 1, 0) if own is None else (*own.places.shape, 0))
        lifted = [none, *(p.own for p in parts if p.own is not None and p.shared is not None)]
        local = [none, *(p.own for p in parts if p.own is not None and p.shared is None)]
        counts = [each.shape[-1] for each in (*shared, *local[1:])]
        sizes, mix = np.append(widths, [1] * (own is not None)), np.zeros((len(rest), len(parts)))
        for k, part in enumerate(parts):
            mix[part.test, k] = part.sign / sizes[part.test]
        directions = np.hstack([units[singles].T, *shared])
        of_levels = np.concatenate(lifted, axis=2), np.concatenate(local, axis=2)
        mix = mix.repeat(counts, axis=1)
        return cls(root, singles, directions, *of_levels, mix, rest / sizes, widths, equations)

    @property
    def count(self) -> int:
        return len(self.root.shared) + len(self.widths)

    @property
    def width(self) -> int:
        """The number of directions."""
        return int(self.directions.shape[1] + self.local.shape[2])

    @property
    def sizes(self) -> Indices:
        """The number of restrictions in each test."""
        return np.append(np.ones(len(self.root.shared), np.intp), self.widths * self.equations)

    @lazy
    def column_sizes(self) -> Indices:
        single, pool = len(self.singles), len(self.rest) - len(self.widths)
        return np.array([1] * single + (self.widths * self.equations).tolist() + [1] * pool)

    def along(self, root: Root) -> Floats:
        """The coefficients that give a row's entry along each direction, for its design's root."""
        found = root.shared @ self.directions
        if (own := root.own) is None:
            return found
        found[:, found.shape[1] - self.lifted.shape[2] :] += own.times(self.lifted)
        return np.hstack([found, own.times(self.local)])

    @lazy
    def of_levels(self) -> tuple[Floats, Floats]:
        """Each level's tests as unit vectors, along its own columns and along the shared ones.

        A last level of zeros serves the rows that have none.
        """
        own, lengths = self.root.own, self.root.lengths()[:, None]
        assert own is not None
        parts = (own.gathered(each / lengths) for each in (own.folded, self.root.shared))
        mine, shared = (np.pad(each, ((0, 1), (0, 0), (0, 0))) for each in parts)
        return mine, shared

    def shares(self, squares: Floats, leverage: Floats) -> Floats:
        """Each unit's share in each column, from its squares along the directions."""
        single = len(self.singles)
        joint = np.maximum(self.mix @ squares[:, single:].T + np.outer(self.rest, leverage), 0)
        return np.concatenate([squares[:, :single], joint.T], axis=1)

    def references(self, moments: Moments, factor: float, df: float | None) -> References:
        """`factor` multiplies the sandwich, and `df` is that of the usual tests."""
        seen, spread, shared, shared_squares = moments.sums[:4]
        sizes = self.sizes
        with np.errstate(all="ignore"):
            own = np.maximum(seen**2 / (spread + shared**2 - shared_squares), 1) - sizes + 1
            self._cap_by_weakest(own)
            whole = own + sizes - 1
            # Only in a linear model is the excess of a sandwich such as HC3 sure to be there.
            scale = np.minimum(factor * seen, np.inf if df else 1) * own / whole
            is_borne = (moments.greatest.sum(axis=0) < HALF) & (seen > _LEAST_SEEN) & (own >= 1)
            holds = np.ones(len(sizes), bool)
            holds[is_borne] = _usual_holds(sizes[is_borne], own[is_borne], scale[is_borne], df)
            found = References(np.where(holds, np.inf, own), np.where(holds, 1.0, scale**-0.5))
        return found.without(~is_borne)

    def _cap_by_weakest(self, df: Floats) -> None:
        """Hotelling's law averages over the directions, but one weak direction sets the tail."""
        count, squares = len(self.root.shared), self.root.lengths() ** 2
        tests = np.append(self.singles, np.arange(count, len(df)))
        leverage = np.vecdot(self.root.shared, self.root.shared) / squares
        shares = self.shares(np.square(self.along(self.root)) / squares[:, None], leverage)[
            :, : len(tests)
        ]
        members = shares * np.concatenate([np.ones(len(self.singles)), self.widths]) > 1 - 1e-6
        weakest = np.where(members, df[:count, None], np.inf).min(axis=0, initial=np.inf)
        df[tests] = np.minimum(df[tests], np.sqrt(self.sizes[tests]) * weakest)


def _pool_of(units: Floats) -> tuple[Floats, float]:
    """A root of the rows' mean square in its leading directions, and an even share of the rest.

    The pool only ranks the units and deals out slight shares, so a few directions will do.
    """
    count, width = units.shape
    if width <= _POOLED:
        return triangle_of(units).T / np.sqrt(count), 0.0
    basis = units[np.linspace(0, count - 1, _POOLED).astype(np.intp)].T
    for _ in range(2):
        basis = np.linalg.qr(units.T @ (units @ basis))[0]
    root = basis @ triangle_of(units @ basis).T / np.sqrt(count)
    return root, max(float(np.vdot(units, units) / count - np.vdot(root, root)), 0) / width


def _usual_holds(sizes: Indices, own: Floats, scale: Floats, df: float | None) -> Floats:
    distinct, places = np.unique(sizes, return_inverse=True)
    usual = special.fdtri(distinct, df, 0.95) if df else special.chdtri(distinct, 0.05) / distinct
    return np.asarray(special.fdtrc(sizes, own, usual[places] * scale) <= _MOST_ALARMS)


def _parts_of(root: Root, test: int, places: Indices, given: int) -> tuple[list[_Part], float]:
    """The projection on some parameters' rows of the root, less that on the first of them.

    Also gives how often it holds the whole of the shared columns.
    """
    if root.own is None or not root.own.is_level[places].any():
        rows = root.shared[places]
        if 2 * (len(rows) - given) <= rows.shape[1]:
            return [_Part(test, 1, np.linalg.qr(rows.T)[0][:, given:])], 0
        whole = np.linalg.qr(rows.T, "complete")[0]
        return [_Part(test, -1, np.delete(whole, slice(given, len(rows)), axis=1))], 1
    if given:
        (parts, rest), (less, taken) = (
            _parts_of(root, test, at, 0) for at in (places, places[:given])
        )
        return parts + [part._replace(sign=-part.sign) for part in less], rest - taken
    # The rows span each level's own directions and all the shared ones, but for a few.
    own, rows = root.own.rows(places), root.shared[places]
    lower, local = orthonormal_rows(own.blocks)
    others = rows[~own.is_level]
    free = np.linalg.qr(others.T, "complete")[0][:, len(others) :]
    moves = solve_lower(lower, times_shared(own.gathered(rows), free))
    lifted = -times(local.swapaxes(1, 2), moves)
    left = np.linalg.qr(np.vstack([lifted.reshape(own.places.size, free.shape[1]), free]))[0]
    lifted, shared = left[: own.places.size].reshape(lifted.shape), left[own.places.size :]
    local = local[:, (own.places >= 0).any(axis=0)].swapaxes(1, 2)
    return [_Part(test, 1, None, local), _Part(test, -1, shared, lifted)], 1
