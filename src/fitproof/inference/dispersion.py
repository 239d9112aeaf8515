"""Whether counts vary more than Poisson's or the binomial law allows, and by how much."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from fitproof.arrays import EPS, Floats

# Of each of two tests that mostly agree, so about one true Poisson sample in sixteen fails.
_LEVEL = 0.05


@dataclass(frozen=True, eq=False)
class Counts:
    """Each row's count, set against the variance that its law gives it.

    Attributes
    ----------
    squares
        Of Pearson's residuals.
    excesses
        Those less the part that is linear in the count. The mean is zero, and the variance is
        2·telling.
    sizes
        What a random effect on the linear predictor would raise the excess in proportion to.
    telling
        How much the row can tell of its variance, from 1 down to 0 for a single trial.
    """

    squares: Floats
    excesses: Floats
    sizes: Floats
    telling: Floats | float = 1.0

    @classmethod
    def poisson(cls, y: Floats, mean: Floats) -> "Counts":
        mean = np.maximum(mean, 1e-100)  # A mean may underflow, and its count is then zero.
        squares = (y - mean) ** 2 / mean
        return cls(squares, squares - y / mean, mean)

    @classmethod
    def binomial(cls, share: Floats, chance: Floats, trials: Floats) -> "Counts":
        p, q, others = np.maximum(chance, 1e-100), np.maximum(1 - chance, EPS), trials - 1
        variance, odds, others = p * q, p / q, np.maximum(others, 0)
        squares = trials * np.square(share - p) / variance
        excesses = (squares - share / odds - (1 - share) * odds) * (others > 0)
        return cls(squares, excesses, others * variance, others / trials)


@dataclass(frozen=True)
class Overdispersion:
    """A count has its law's variance times 1 + linear + quadratic·size. Poisson's size is its mean.

    Attributes
    ----------
    ratio
        Pearson's χ² over its degrees of freedom.
    """

    ratio: float
    linear: float
    quadratic: float

    def excess(self, sizes: Floats) -> Floats:
        """The variance over the law's, less one."""
        return self.linear + self.quadratic * sizes

    def floored(self, meat: Floats, by_size: Floats) -> Floats:
        """A root of a sandwich's meat, raised in each direction to what this variance gives.

        A sandwich holds whatever the variance is, but where few counts carry it, it can come out
        small by chance. The information must be the identity, and `by_size` is the same sum
        with each count's part multiplied by its size. Both may be stacks of matrices.
        """
        values, vectors = np.linalg.eigh(by_size)
        scale = np.sqrt(1 + self.excess(np.maximum(values, 0)))[..., None, :]
        squares, directions = np.linalg.eigh((vectors / scale).mT @ meat @ (vectors / scale))
        raised = np.sqrt(np.maximum(squares, 1))[..., None, :]
        return np.asarray(vectors * scale @ (directions * raised))


@dataclass(frozen=True, eq=False)
class Excess:
    """Sums of each count's excess, with the part that the fit has taken by its leverage.

    They add up over chunks of data.

    Attributes
    ----------
    scores, gram
        The excesses times four columns, and the columns' Gram matrix. [1, size] serve the tests,
        and (1 - leverage) times them the estimate: a residual shows only that part of a variance.
    pearson, cases
        Pearson's χ², and the number of counts.
    """

    scores: Floats
    gram: Floats
    pearson: float
    cases: float

    @classmethod
    def of(cls, counts: Counts, copies: Floats, leverage: Floats) -> "Excess":
        """Each row stands for `copies` counts."""
        columns = np.empty((4, len(copies)))
        columns[0], columns[1], columns[2] = 1.0, counts.sizes, 1 - leverage / copies
        np.multiply(columns[1], columns[2], columns[3])
        scores = columns @ (copies * counts.excesses + leverage * counts.telling)
        weighted = columns * copies
        weighted[:2] *= counts.telling
        pearson, cases = float(copies @ counts.squares), float(copies.sum())
        return cls(scores, np.vecdot(weighted[:, None], columns), pearson, cases)

    def __add__(self, other: "Excess") -> "Excess":
        sums = self.scores + other.scores, self.gram + other.gram
        return Excess(*sums, self.pearson + other.pearson, self.cases + other.cases)

    def overdispersion(self, df: float) -> Overdispersion | None:
        """None unless a score test finds an excess: a constant one, or one that grows with size."""
        sums, squares = self.gram[0, :2], self.gram.diagonal()[:2]
        if df <= 0 or not self.gram.diagonal().all():
            return None
        # Each sum is skewed like a χ² on as many counts as carry it, less what the fit used.
        counts = df / self.cases * sums**2 / squares
        statistics = np.maximum(counts + self.scores[:2] * sums / squares, 0)
        if not special.chdtrc(counts, statistics).min() < _LEVEL:
            return None
        return Overdispersion(self.pearson / df, *self._variance().tolist())

    def _variance(self) -> Floats:
        """Least squares on the last two columns, with neither coefficient negative."""
        sizes = np.sqrt(self.gram.diagonal()[2:])
        alone, overlap = self.scores[2:] / sizes, self.gram[2, 3] / sizes.prod()
        both = alone - overlap * alone[::-1]
        if both.min() > 0 and overlap < 1 - 1e-8:
            return np.asarray(both / (1 - overlap**2) / sizes)
        return np.asarray(np.maximum(alone, 0) * (np.arange(2) == alone.argmax()) / sizes)
