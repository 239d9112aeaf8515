"""The covariance that an estimator starts from: of a table, or as it was given."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg.lapack import dpotrf

from fitproof.arrays import (
    EPS,
    LARGEST,
    SMALLEST,
    Floats,
    Mask,
    columns_in_order,
    real_array,
    refuse_entry,
)
from fitproof.display.language import say
from fitproof.errors import InputError, UnboundedError
from fitproof.lazy import lazy
from fitproof.tables.columns.table import listed
from fitproof.tables.numeric import Measurements, measurements

# Each of the solver's dense matrices then takes 200 MB.
MOST_COLUMNS = 5000
# A covariance that was computed in single precision is this far from symmetric and semidefinite.
_SLACK = 1e-6


@dataclass(frozen=True, eq=False)
class SampleCovariance:
    """A covariance with divisor n. `centred` holds the rows behind it, where they are known."""

    covariance: Floats
    labels: pd.Index
    is_named: bool
    n: int | None
    centred: Floats | None = None
    notes: tuple[str, ...] = ()
    measured: Measurements | None = None

    @lazy
    def names(self) -> tuple[str, ...]:
        """The labels as text."""
        return tuple(map(str, self.labels))

    @property
    def spreads(self) -> Floats:
        return np.sqrt(self.covariance.diagonal())

    def named(self, chosen: Mask) -> list[str]:
        return [self.names[j] for j in np.flatnonzero(chosen)]

    def refuse_constants(self) -> None:
        if self.n == 1 and self.centred is not None:
            raise InputError(
                say(
                    "data has one row, and a covariance needs at least two.",
                    "数据只有一行，而计算协方差至少需要两行。",
                )
            )
        if constant := self.named(self.spreads == 0):
            raise UnboundedError(
                say(
                    "No finite precision exists, because there is no variation in "
                    f"{listed(constant)}. Leave constant columns out.",
                    f"{listed(constant)} 没有变异，不存在有限的精度矩阵。请去掉常数列。",
                ),
                constant,
            )


def sample_of(
    data: Any, covariance: Any, n: int | None, columns: Sequence[str] | None, most: int
) -> SampleCovariance:
    """Check whichever of data and covariance was given. `most` limits the number of columns."""
    if (data is None) == (covariance is None):
        raise InputError(
            say(
                "Give either data, with a row for each observation, or covariance=.",
                "请提供 data（每行一个观测）或 covariance=，二者取其一。",
            )
        )
    if data is None:
        if columns is not None:
            raise InputError(
                say(
                    "columns= chooses from data. Cut covariance= to size yourself.",
                    "columns= 只能从 data 中选列。covariance= 请自行截取。",
                )
            )
        return _of_covariance(covariance, n, most)
    if n is not None:
        raise InputError(
            say(
                "n= goes with covariance=. The rows of data are counted.",
                "n= 只能与 covariance= 同用。data 的行数会自动统计。",
            )
        )
    found = measurements(data, columns)
    _refuse_size(len(found.names), most)
    # Taking off a row first is exact under a huge mean, and leaves a constant column at zero.
    centred = found.values - found.values[0]
    centred -= centred.mean(axis=0)
    S, is_named = centred.T @ centred / len(centred), found.table is not None
    sample = SampleCovariance(S, found.labels, is_named, len(centred), centred, found.notes, found)
    _refuse_tiny(sample, centred.any(axis=0))
    return sample


def correlation_of(S: Floats) -> Floats:
    """A constant column keeps its zeros."""
    spreads = np.sqrt(S.diagonal())
    spreads[spreads == 0] = 1
    units: Floats = np.outer(spreads, spreads)
    return np.divide(S, units, out=units)


def is_definite(correlation: Floats, shift: float) -> bool:
    """Whether every eigenvalue is above -shift."""
    shifted = np.array(correlation).T
    np.fill_diagonal(shifted, correlation.diagonal() + shift)
    return not dpotrf(shifted, lower=True, clean=False, overwrite_a=True)[1]


def is_null(eigenvalues: Floats) -> Mask:
    """Which of a correlation matrix's eigenvalues are zero but for rounding."""
    return np.asarray(eigenvalues <= 10 * len(eigenvalues) * EPS * eigenvalues.max())


def _of_covariance(covariance: Any, n: int | None, most: int) -> SampleCovariance:
    if n is not None and not (isinstance(n, Integral) and n >= 2):
        raise InputError(
            say(
                f"n must be the number of rows behind the covariance, not {n!r}.",
                f"n 必须是计算协方差所用的行数，不能是 {n!r}。",
            )
        )
    covariance = columns_in_order(covariance, covariance)
    given = real_array(covariance, "covariance")
    if given.ndim != 2 or given.shape[0] != given.shape[1] or not given.size:
        raise InputError(
            say(
                f"covariance must be a square matrix, but its shape is {given.shape}.",
                f"covariance 必须是方阵，但其形状为 {given.shape}。",
            )
        )
    _refuse_size(len(given), most)
    S = np.ascontiguousarray(given, np.float64)
    if not -(LARGEST**2) <= S.min() <= S.max() <= LARGEST**2:
        i, j = np.argwhere(~(np.abs(S) <= LARGEST**2))[0]
        raise refuse_entry(
            "covariance", S[i, j], say(f"row {i}, column {j}", f"第 {i} 行第 {j} 列")
        )
    is_named = isinstance(covariance, pd.DataFrame)
    labels = covariance.columns if is_named else pd.Index([f"x{j}" for j in range(len(S))])
    sample = SampleCovariance((S + S.T) / 2, labels, is_named, None if n is None else int(n))
    _refuse_impossible(sample, S)
    _refuse_tiny(sample, S.diagonal() > 0)
    return sample


def _refuse_impossible(sample: SampleCovariance, given: Floats) -> None:
    S = sample.covariance
    if negative := sample.named(S.diagonal() < 0):
        raise InputError(
            say(
                f"covariance gives a negative variance to {listed(negative)}.",
                f"covariance 中 {listed(negative)} 的方差为负。",
            )
        )
    rows, columns = np.nonzero(given != S)
    allowed = _SLACK * sample.spreads[rows] * sample.spreads[columns]
    for k in np.flatnonzero(np.abs(given[rows, columns] - S[rows, columns]) > allowed)[:1]:
        i, j = rows[k], columns[k]
        raise InputError(
            say(
                f"covariance must be symmetric, but it holds {given[i, j]:g} at row {i}, column "
                f"{j} and {given[j, i]:g} opposite. Pass a table of observations as data.",
                f"covariance 必须对称，但第 {i} 行第 {j} 列为 {given[i, j]:g}，其对称位置为 "
                f"{given[j, i]:g}。观测值表格请作为 data 传入。",
            )
        )
    with np.errstate(over="ignore"):
        correlation = correlation_of(S)
    np.clip(correlation, -2, 2, out=correlation)
    if S[S.diagonal() == 0].any() or not is_definite(correlation, _SLACK * len(S)):
        raise InputError(
            say(
                "covariance has a negative eigenvalue, so no data could have given it. Rounding "
                "and pairwise deletion can cause that: compute it from complete rows, or pass the "
                "data.",
                "covariance 有负的特征值，不可能来自任何数据。这可能是舍入或成对删除造成的："
                "请用完整的行计算，或直接传入数据。",
            )
        )


def _refuse_tiny(sample: SampleCovariance, varies: Mask) -> None:
    if tiny := sample.named(varies & (sample.spreads < SMALLEST)):
        raise InputError(
            say(
                f"The spread of {listed(tiny)} is below {SMALLEST:g}. Rescale it.",
                f"{listed(tiny)} 的标准差小于 {SMALLEST:g}。请调整量纲。",
            )
        )


def _refuse_size(count: int, most: int) -> None:
    if count > most:
        raise InputError(
            say(
                f"There are {count} columns, and this estimator takes at most {most}. Choose "
                "fewer with columns=.",
                f"共有 {count} 列，而该估计方法最多支持 {most} 列。请用 columns= 少选几列。",
            )
        )
