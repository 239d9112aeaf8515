"""A sample, as its distinct values and how often each occurs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import LARGEST, SMALLEST, Floats, real_array
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.lazy import lazy
from fitproof.models.likelihood.averages import Averages, Logs, PlainSample
from fitproof.models.likelihood.densities import divergence, log_ratio
from fitproof.tables import Table, read_table
from fitproof.tables.columns.notes import bearing_on
from fitproof.tables.columns.totals import refuse_totals
from fitproof.tables.formula.variables import Columns, complete_rows

# A sample whose range is this share of its size loses three digits to plain averages.
_NARROW = 1e-3


@dataclass(frozen=True, eq=False)
class CountedSample(Averages):
    """`values` ascend. `missing` and `weightless` count the rows that were left out.

    With a `step`, each value stands for the interval of that width around it.
    """

    values: Floats
    counts: Floats
    name: str = "sample"
    missing: int = 0
    weightless: int = 0
    notes: tuple[str, ...] = ()
    read: Columns | None = None
    columns: tuple[str, ...] = ()
    step: float = 0.0

    @lazy
    def n(self) -> float:
        total = float(self.counts.sum())
        return int(total) if total.is_integer() and total < 2**53 else total

    @lazy
    def _shares(self) -> Floats:
        return self.counts / float(self.n)

    def average(self, of: Floats) -> float:
        return float(np.add.reduce(self._shares * of))

    @lazy
    def mean(self) -> float:
        return self.median + self.average(self.values - self.median)

    @lazy
    def deviation(self) -> float:
        near = self.values - self.median
        return float(np.sqrt(self.average((near - self.average(near)) ** 2)))

    @lazy
    def median(self) -> float:
        below = np.cumsum(self.counts)
        sides: Any = "left", "right"
        low, high = (self.values[below.searchsorted(below[-1] / 2, side)] for side in sides)
        return float((low + high) / 2)

    @lazy
    def ends(self) -> tuple[float, float]:
        return self.values.min(), self.values.max()

    @lazy
    def logs(self) -> Logs:
        logs = log_ratio(self.values, self.median)
        return Logs(self.median, mean := self.average(logs), self.average((logs - mean) ** 2))

    @lazy
    def log_gap(self) -> float:
        return self.average(divergence(self.values, self.mean))

    def quantiles(self, levels: Any) -> Floats:
        below = np.cumsum(self.counts)
        return np.asarray(self.values[np.searchsorted(below, np.multiply(levels, below[-1]))])

    def less(self, shift: float) -> "CountedSample":
        return replace(self, values=self.values - shift) if shift else self

    def thinned(self, most: int) -> "CountedSample":
        """Runs of neighbours merged into their middle value. The tails keep their detail."""
        size = len(self.values)
        if size <= most:
            return self
        tail = np.geomspace(1, size / 2, most // 4).astype(np.intp)
        body = np.linspace(0, size, most // 2).astype(np.intp)
        cuts = np.unique(np.concatenate([tail, size - tail, body]))
        middles = self.values[(cuts[:-1] + cuts[1:]) // 2]
        return replace(self, values=middles, counts=np.add.reduceat(self.counts, cuts[:-1]))


def plain_sample(sample: Any) -> tuple[PlainSample, str] | None:
    """A copy of numbers that need no cleaning and no counting, with their name. Or None."""
    is_series = isinstance(sample, pd.Series)
    values = sample.values if is_series else sample
    if type(values) not in (np.ndarray, list, tuple):
        return None
    values = real_array(values, "sample") if not is_series else values
    if values.ndim != 1 or values.dtype.kind not in "biuf" or not len(values):
        return None
    found = PlainSample(values.astype(np.float64))
    size = max(-found.least, found.most)
    if not (size <= LARGEST and found.most - found.least > max(_NARROW * size, SMALLEST)):
        return None
    return found, _name(sample.name if is_series else None)


def _name(label: Any) -> str:
    return "sample" if label in (None, "weights") else str(label)


def read_sample(sample: Any, weights: Any, data: Any) -> CountedSample:
    """Check the user's values, and leave out the rows that are missing or have no weight."""
    table, names = _from_arrays(sample, weights) if data is None else _named(data, sample, weights)
    columns = Columns(table, np.flatnonzero(complete_rows(table, names)))
    if data is not None:
        refuse_totals(table, names, columns.rows)
    values = columns.numbers(names[0])
    counts = np.empty(0) if weights is None else columns.numbers(names[1])
    columns.refuse(
        "weights", counts, counts < 0, say(". A frequency cannot be negative.", "。频数不能为负。")
    )
    for subject, numbers in ((say("The sample", "样本"), values), ("weights", counts)):
        is_huge = (numbers > LARGEST) | (numbers < -LARGEST)
        columns.refuse(
            subject,
            numbers,
            is_huge,
            say(f", past {LARGEST:g}. Rescale it.", f"，超过了 {LARGEST:g}。请调整量纲。"),
        )
    if weights is None:  # A plain sort is several times quicker than one that keeps the places.
        distinct, totals = np.unique(values, return_counts=True)
    else:
        distinct, codes = np.unique(values[kept := counts > 0], return_inverse=True)
        totals, columns = np.bincount(codes, counts[kept]), Columns(table, columns.rows[kept])
    if not len(distinct):
        raise InputError(
            say(
                "The sample is empty, once missing values and zero weights are left out.",
                "去掉缺失值和零权重后，样本为空。",
            )
        )
    if 0 < np.ptp(distinct) < SMALLEST:
        raise InputError(
            say(
                f"The sample's values differ by less than {SMALLEST:g}. Rescale it.",
                f"样本各值之差小于 {SMALLEST:g}。请调整量纲。",
            )
        )
    left_out = len(table.frame) - len(values), len(values) - len(columns.rows)
    return CountedSample(
        distinct,
        np.asarray(totals, np.float64),
        names[0],
        *left_out,
        bearing_on(names, table.notes),
        columns,
        tuple(names),
    )


def _named(data: Any, sample: Any, weights: Any) -> tuple[Table, list[str]]:
    names = [sample] if weights is None else [sample, weights]
    if not all(isinstance(name, str) for name in names):
        raise InputError(
            say(
                "With data=, give sample and weights as the names of its columns.",
                "指定 data= 时，sample 和 weights 应为其中的列名。",
            )
        )
    table = read_table(data)
    table.require(names)
    return table, names


def _from_arrays(sample: Any, weights: Any) -> tuple[Table, list[str]]:
    values = _series(sample, "sample")
    frame = values.to_frame(_name(values.name))
    if weights is not None:
        counts = _series(weights, "weights")
        if len(counts) != len(values):
            raise InputError(
                say(
                    f"weights has {len(counts)} entries, but sample has {len(values)}.",
                    f"weights 有 {len(counts)} 个元素，而 sample 有 {len(values)} 个。",
                )
            )
        labelled = isinstance(sample, pd.Series) and isinstance(weights, pd.Series)
        if labelled and not counts.index.equals(values.index):
            raise InputError(
                say(
                    "sample and weights have different row labels. Reindex one, or pass arrays.",
                    "sample 与 weights 的行标签不同。请重建其中一个的索引，或传入数组。",
                )
            )
        frame["weights"] = counts.array
    return Table(frame), list(frame.columns)


def _series(values: Any, name: str) -> pd.Series:
    if isinstance(values, str):
        raise InputError(
            say(
                f"{name} is text. To name a column, give its table as data=.",
                f"{name} 是文本。若它是列名，请用 data= 提供表格。",
            )
        )
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series):
        return values
    array = real_array(values, name)
    if array.shape not in ((array.size,), (array.size, 1)):
        raise InputError(
            say(
                f"{name} must be one-dimensional, but its shape is {array.shape}.",
                f"{name} 必须是一维的，但其形状为 {array.shape}。",
            )
        )
    return pd.Series(array.ravel().astype(np.float64), copy=False)
