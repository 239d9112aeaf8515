"""The problem on standardised ratings, and a candidate answer to it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from fitproof.arrays import Floats, Mask
from fitproof.lazy import lazy
from fitproof.threads import split

Codes = NDArray[np.integer[Any]]
# The gathered factors of each side then take 512 kB, and stay in the cache.
_CACHED_NUMBERS = 2**16
# Past this many ratings, the tuning takes coarser steps: a judgement of how long users will wait.
_LARGE = 2_000_000


@dataclass(frozen=True, eq=False)
class Observed:
    """One value for each rated pair, in order of user and then item."""

    users: Codes
    items: Codes
    values: Floats
    shape: tuple[int, int]

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_large(self) -> bool:
        """Whether each sweep takes long enough to be worth saving."""
        return len(self) > _LARGE

    def where(self, kept: Mask) -> "Observed":
        return Observed(self.users[kept], self.items[kept], self.values[kept], self.shape)

    def matrix(self, values: Floats) -> csr_array:
        """A sparse matrix with these values at the rated pairs."""
        return csr_array((values, self.items, self.starts), shape=self.shape)

    @lazy
    def starts(self) -> Codes:
        """Where each user's ratings begin."""
        everyone = np.arange(self.shape[0] + 1, dtype=self.users.dtype)
        return np.searchsorted(self.users, everyone).astype(np.int32)

    @lazy
    def counts(self) -> tuple[Codes, Codes]:
        """The number of ratings by each user, and of each item."""
        return np.diff(self.starts), np.bincount(self.items, minlength=self.shape[1])


@dataclass(frozen=True)
class Penalties:
    """The ridge on each side's biases, and the nuclear norm's weight, which may be infinite."""

    user: float
    item: float
    nuclear: float = np.inf


@dataclass(frozen=True, eq=False)
class Factorisation:
    """intercept + user_bias[u] + item_bias[i] + user_factors[u]·item_factors[i]."""

    intercept: float
    user_bias: Floats
    item_bias: Floats
    user_factors: Floats
    item_factors: Floats

    @classmethod
    def zero(cls, users: int, items: int) -> "Factorisation":
        return cls(
            0.0, np.zeros(users), np.zeros(items), np.zeros((users, 0)), np.zeros((items, 0))
        )

    @property
    def rank(self) -> int:
        return int(self.user_factors.shape[1])

    def at(self, users: Codes, items: Codes) -> Floats:
        """The values at pairs of positions."""
        values = np.empty(len(users))
        for part in split(len(users), len(users) * (self.rank + 1) // _CACHED_NUMBERS):
            u, i = users[part], items[part]
            taste = np.einsum(
                "ij,ij->i", self.user_factors.take(u, 0), self.item_factors.take(i, 0)
            )
            values[part] = self.intercept + self.user_bias[u] + self.item_bias[i] + taste
        return values

    def residuals(self, observed: Observed) -> Floats:
        return observed.values - self.at(observed.users, observed.items)

    def singular_values(self) -> Floats:
        """Those of the product of the factors, whether or not they are orthogonal."""
        if not self.rank:
            return np.empty(0)
        left, right = np.linalg.qr(self.user_factors, "r"), np.linalg.qr(self.item_factors, "r")
        return np.linalg.svdvals(np.inner(left, right))
