"""Whether counts vary more than Poisson's law allows, and by how much."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from fitproof.arrays import Floats

# Of each of two tests that mostly agree, so about one true Poisson sample in sixteen fails.
_LEVEL = 0.05


@dataclass(frozen=True)
class Overdispersion:
    """A count of mean μ has the variance μ·(1 + linear + quadratic·μ).

    Attributes
    ----------
    ratio
        Pearson's χ² over its degrees of freedom.
    """

    ratio: float
    linear: float
    quadratic: float

    def excess(self, mean: Floats) -> Floats:
        """The variance over the mean, less one."""
        return self.linear + self.quadratic * mean

    def floored(self, meat: Floats, by_mean: Floats) -> Floats:
        """A root of a sandwich's meat, raised in each direction to what this variance gives.

        A sandwich holds whatever the variance is, but where few counts carry it, it can come out
        small by chance. Poisson's information must be the identity, and `by_mean` is the same sum
        with each count's part multiplied by its mean. Both may be stacks of matrices.
        """
        values, vectors = np.linalg.eigh(by_mean)
        scale = np.sqrt(1 + self.excess(np.maximum(values, 0)))[..., None, :]
        squares, directions = np.linalg.eigh((vectors / scale).mT @ meat @ (vectors / scale))
        raised = np.sqrt(np.maximum(squares, 1))[..., None, :]
        return np.asarray(vectors * scale @ (directions * raised))


@dataclass(frozen=True, eq=False)
class Excess:
    """Sums of each count's ((y - μ)² - y)/μ + leverage, whose mean is zero under Poisson's law.

    They add up over chunks of data.

    Attributes
    ----------
    scores, gram
        The excesses times four columns, and the columns' Gram matrix. [1, μ] serve the tests, and
        (1 - leverage)·[1, μ] the estimate, because a residual shows only that part of a variance.
    pearson
        Pearson's χ².
    """

    scores: Floats
    gram: Floats
    pearson: float

    @classmethod
    def of(
        cls, y: Floats, mean: Floats, weights: Floats, copies: Floats, leverage: Floats
    ) -> "Excess":
        """Each row stands for `copies` counts. What is left of its weight is an exposure."""
        y, mean = (each * weights / copies for each in (y, mean))
        mean = np.maximum(mean, 1e-100)  # A mean may underflow, and its count is then zero.
        squares, columns = (y - mean) ** 2 / mean, np.array([np.ones(len(y)), mean])
        columns = np.vstack([columns, columns * (1 - leverage / copies)])
        scores = columns @ (copies * (squares - y / mean) + leverage)
        return cls(scores, (columns * copies) @ columns.T, float(copies @ squares))

    def __add__(self, other: "Excess") -> "Excess":
        return Excess(
            self.scores + other.scores, self.gram + other.gram, self.pearson + other.pearson
        )

    def overdispersion(self, df: float) -> Overdispersion | None:
        """None unless a score test finds a variance of φμ, or one of μ + μ²/θ."""
        sums, squares = self.gram[0, :2], self.gram.diagonal()[:2]
        if df <= 0 or not self.gram.diagonal().all():
            return None
        # Each sum is skewed like a χ² on as many counts as carry it, less what the fit used.
        counts = df / sums[0] * sums**2 / squares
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
