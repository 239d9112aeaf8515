"""A sample as formulas see it: its ends, and averages that are each taken once."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fitproof.arrays import Floats, median
from fitproof.lazy import lazy

# A block's temporaries stay in the cache, and BLAS starts no threads for it. Those of a whole
# sample would be fresh pages, which cost ten times the arithmetic.
_BLOCK = 10_000
_ONES = np.ones(_BLOCK)
# So many ratios to the mean, none below this, have a product that is in range.
_FACTORS, _FAINT = 10, 1e-30


def _sum(block: Floats) -> Any:
    """BLAS adds three times as fast as NumPy, and as exactly on so few."""
    return block.dot(_ONES[: len(block)])


class Logs(NamedTuple):
    """The mean and the variance of log(x/typical)."""

    typical: float
    mean: float
    variance: float


class Averages(ABC):
    """`deviation` has divisor n. `log_gap` is log(mean) - mean(log), for positive values."""

    values: Floats

    @property
    @abstractmethod
    def n(self) -> float: ...

    @property
    @abstractmethod
    def ends(self) -> tuple[float, float]: ...

    @property
    @abstractmethod
    def mean(self) -> float: ...

    @property
    @abstractmethod
    def median(self) -> float: ...

    @property
    @abstractmethod
    def deviation(self) -> float: ...

    @property
    @abstractmethod
    def logs(self) -> Logs: ...

    @property
    @abstractmethod
    def log_gap(self) -> float: ...

    @abstractmethod
    def average(self, of: Floats) -> float:
        """The mean over the sample of something that is given for each of the values."""

    @abstractmethod
    def less(self, shift: float) -> "Averages": ...

    def means(self, of: Callable[[Floats], tuple[Floats, ...]]) -> list[float]:
        """Those of several functions of a value."""
        return [self.average(each) for each in of(self.values)]

    @property
    def log_centre(self) -> tuple[float, float]:
        """`logs` without the variance, which may cost less."""
        return self.logs[:2]

    @property
    def least(self) -> float:
        return self.ends[0]

    @property
    def most(self) -> float:
        return self.ends[1]

    @property
    def fractions(self) -> Floats:
        """The values that are not whole numbers."""
        return np.asarray(self.values[self.values != np.rint(self.values)])

    @property
    def mean_square(self) -> float:
        return self.deviation * self.deviation + self.mean * self.mean

    @lazy
    def mean_size(self) -> float:
        return self.mean if self.least >= 0 else self.means(lambda v: (abs(v),))[0]

    @lazy
    def inverse_gap(self) -> float:
        """mean(mean/x) - 1, for positive values."""
        mean = self.mean
        return self.means(lambda v: ((v - mean) / v * (v - mean),))[0] / mean

    @lazy
    def log_shares(self) -> list[float]:
        """The means of log(x) and log(1 - x)."""
        return self.means(lambda v: (np.log(v), np.log1p(-v)))


class PlainSample(Averages):
    """Values in any order. Where their leading digits cancel, use `CountedSample`."""

    def __init__(self, values: Floats) -> None:
        self.values = values

    @property
    def n(self) -> float:
        return len(self.values)

    @lazy
    def ends(self) -> tuple[float, float]:
        return self.values[self.values.argmin()], self.values[self.values.argmax()]

    @lazy
    def mean(self) -> float:
        return float(sum(map(_sum, self._blocks()))) / self.n

    @lazy
    def median(self) -> float:
        return median(self.values)

    @lazy
    def deviation(self) -> float:
        parts = (block - self.mean for block in self._blocks())
        return math.sqrt(sum(each.dot(each) for each in parts) / self.n)

    @lazy
    def logs(self) -> Logs:
        total, squares, factor = 0.0, 0.0, 1 / self.mean
        for block in self._blocks():
            np.log(logs := block * factor, logs)
            total, squares = total + _sum(logs), squares + logs.dot(logs)
        return Logs(self.mean, total / self.n, squares / self.n - (total / self.n) ** 2)

    @lazy
    def log_centre(self) -> tuple[float, float]:
        """A product of ratios has their rounding, and takes one logarithm for all of them."""
        if "logs" in vars(self) or self.n < _BLOCK / 10 or not self.least > _FAINT * self.mean:
            return self.logs[:2]
        total, factor = 0.0, 1 / self.mean
        for block in self._blocks():
            ratios, whole = block * factor, len(block) - len(block) % _FACTORS
            products = np.multiply.reduce(ratios[:whole].reshape(_FACTORS, -1))
            total += _sum(np.log(products)) + sum(map(math.log, ratios[whole:].tolist()))
        return self.mean, total / self.n

    @property
    def log_gap(self) -> float:
        return -self.log_centre[1]

    def average(self, of: Floats) -> float:
        return float(np.add.reduce(of)) / len(of)

    def means(self, of: Callable[[Floats], tuple[Floats, ...]]) -> list[float]:
        sums = ([_sum(each) for each in of(block)] for block in self._blocks())
        return [sum(each) / self.n for each in zip(*sums, strict=True)]

    def less(self, shift: float) -> "PlainSample":
        return _Shifted(self, shift) if shift else self

    def _blocks(self) -> Any:
        if len(self.values) <= _BLOCK:
            return (self.values,)
        return (self.values[at : at + _BLOCK] for at in range(0, len(self.values), _BLOCK))


class _Shifted(PlainSample):
    """What is known of the whole needs no second pass."""

    def __init__(self, whole: PlainSample, shift: float) -> None:
        self.whole, self.shift = whole, shift

    @lazy
    def values(self) -> Floats:  # type: ignore[override]
        return self.whole.values - self.shift

    @property
    def n(self) -> float:
        return self.whole.n

    @lazy
    def ends(self) -> tuple[float, float]:
        return self.whole.least - self.shift, self.whole.most - self.shift

    @lazy
    def mean(self) -> float:
        return self.whole.mean - self.shift

    @lazy
    def deviation(self) -> float:
        return self.whole.deviation

    def _blocks(self) -> Any:
        return (block - self.shift for block in self.whole._blocks())
