"""The result of a PCA: a decomposition, with names and the rows to score."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.display.document import Block, Equation, Paragraph, Picture, Section
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.components.centred import Centred, shifted
from fitproof.models.components.decomposition import Decomposition
from fitproof.models.components.plots import plot_components
from fitproof.models.components.rows import LabelledRows, read_rows
from fitproof.models.components.summary import summary_blocks
from fitproof.models.results.result import Result
from fitproof.models.results.sections import array_section, measured_section
from fitproof.solve.solution import Solution
from fitproof.tables.numeric import is_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class PrincipalComponents(Result):
    """Principal components. From a table, results are pandas objects with names; else arrays."""

    decomposition: Decomposition
    scaled: bool
    solution: Solution
    rows: LabelledRows
    fingerprint: int

    @property
    def n(self) -> int:
        """The number of rows used."""
        return self.decomposition.moments.rows

    @property
    def labels(self) -> list[str]:
        """PC1, PC2 and so on."""
        return self.decomposition.labels

    @property
    def components(self) -> Any:
        """A row of unit length for each component."""
        return self._named(self.decomposition.axes, self.labels, self._columns)

    @property
    def explained_variance(self) -> Any:
        """The variance of each component's scores, with divisor n - 1."""
        return self._named(self.decomposition.variances, self.labels)

    @property
    def explained_variance_ratio(self) -> Any:
        """Each component's share of the variance of all the columns."""
        return self.explained_variance / self.decomposition.moments.total

    @property
    def loadings(self) -> Any:
        """A row for each column: the components times their standard deviations.

        With scaling, these are the correlations between columns and scores.
        """
        found = self.decomposition
        return self._named(found.axes.T * np.sqrt(found.variances), self._columns, self.labels)

    @property
    def mean(self) -> Any:
        """What is subtracted from each column."""
        moments = self.decomposition.moments
        return self._named(moments.shift + moments.remainder, self._columns)

    @property
    def scale(self) -> Any:
        """What each column is then divided by."""
        return self._named(self.decomposition.moments.scale, self._columns)

    @cached_property
    def scores(self) -> Any:
        """Each row's place along the components. They are computed on first use."""
        return _labelled(self.leading_scores(len(self.labels)), self.rows.index, self.labels)

    def leading_scores(self, count: int) -> Floats:
        """The scores on the first few components alone, as an array."""
        if fingerprint(self.rows) != self.fingerprint:
            raise InputError(
                say(
                    "The array has been changed since pca() saw it, so its scores are lost. Use "
                    "transform(data), or pass pca() a copy.",
                    "数组在调用 pca() 之后被修改过，得分已无法得到。请用 transform(data)，或向 "
                    "pca() 传入副本。",
                )
            )
        return self._project(self.rows, count)

    def plotted_scores(self) -> Floats:
        """The points of the biplot."""
        return self.leading_scores(2)

    def transform(self, data: Any) -> Any:
        """The scores of new rows: (data - mean) / scale @ components.T.

        If the fit was to a table, a table's columns are found by name. Its incomplete rows are left
        out, and the others keep their labels.
        """
        by_name = is_table(data) and self.rows.index is not None
        rows = _read(data, self.rows.names, by_name, "data")
        return _labelled(self._project(rows, len(self.labels)), rows.index, self.labels)

    def inverse_transform(self, scores: Any) -> Any:
        """The rows that scores stand for: scores @ components * scale + mean."""
        by_name = set(self.labels) <= set(getattr(scores, "columns", ()))
        rows = _read(scores, self.labels, by_name, "scores")
        return _labelled(self.decomposition.restore(rows.values), rows.index, self._columns)

    def table(self) -> pd.DataFrame:
        """Each component's variance, its share, and the share so far."""
        variances, shares = self.decomposition.variances, self.decomposition.shares
        columns = {"variance": variances, "share": shares, "cumulative": np.cumsum(shares)}
        return pd.DataFrame(columns, self.labels)

    def blocks(self) -> list[Block]:
        names, notes = self.rows.names, self.rows.notes
        return summary_blocks(self.decomposition, names, self.scaled, notes, self.solution)

    def plot(self, kind: str | None = None) -> "Figure":
        """Draw the "scree" plot or the "biplot"; by default both, given two components.

        The biplot names a table's rows, from the outermost in, as far as there is room.
        """
        return plot_components(self.decomposition, self.rows, self.plotted_scores, kind)

    def _data(self) -> list[Section]:
        return [
            array_section(self.rows.values.shape)
            if self.rows.measured is None
            else measured_section(self.rows.measured)
        ]

    def _model(self) -> list[Block]:
        matrix = say("correlation", "相关系数") if self.scaled else say("covariance", "协方差")
        meaning = say(
            f"S is the {matrix} matrix of the columns. Each component v is the direction of "
            "greatest variance that is at right angles to all earlier ones.",
            f"S 是各变量的{matrix}矩阵。每个主成分 v "
            "都是在与之前各主成分正交的方向中，方差最大的方向。",
        )
        return [Equation(["max vᵀSv,", "‖v‖ = 1"]), Paragraph(meaning)]

    def _pictures(self) -> list[Block]:
        caption = (
            say("Scree plot and biplot", "碎石图与双标图")
            if len(self.labels) > 1
            else say("Scree plot", "碎石图")
        )
        return [Picture(self.plot, caption)]

    def _project(self, rows: LabelledRows, count: int) -> Floats:
        moments = self.decomposition.moments
        data = Centred(shifted(rows.values, moments.shift), moments)
        return data.apply(self.decomposition.axes[:count]).T

    @property
    def _columns(self) -> pd.Index:
        """As the caller labelled them, which need not be by text."""
        measured = self.rows.measured
        return pd.Index(self.rows.names) if measured is None else measured.labels

    def _named(self, values: Floats, *labels: list[str] | pd.Index) -> Any:
        if self.rows.index is None:
            return values.copy()
        kind = pd.Series if values.ndim == 1 else pd.DataFrame
        return kind(values.copy(), *labels)


def _labelled(values: Floats, index: pd.Index | None, columns: list[str] | pd.Index) -> Any:
    return values if index is None else pd.DataFrame(values, index, columns, copy=False)


def _read(data: Any, names: Sequence[str], by_name: bool, argument: str) -> LabelledRows:
    rows = read_rows(data, names if by_name else None, is_fitted=False)
    if len(rows.names) != len(names):
        raise InputError(
            say(
                f"{argument} must have {len(names)} columns of numbers, but it has "
                f"{len(rows.names)}.",
                f"{argument} 必须有 {len(names)} 个数值列，实际有 {len(rows.names)} 个。",
            )
        )
    return rows


def fingerprint(rows: LabelledRows) -> int:
    """Changes if the caller's array does. A table's values are a copy, and need none."""
    if rows.index is not None:
        return 0
    values = rows.values if isinstance(rows.values, np.ndarray) else rows.values.data[:, None]
    # Sums of the bits are exact and need no copy. Odd factors lose no bit as the sums wrap around.
    bits = values.view(np.uint64)
    sums = np.einsum("ij,j->i", bits, np.arange(1, 2 * bits.shape[1], 2, dtype=np.uint64))
    return zlib.crc32(bits[0].tobytes(), zlib.crc32(sums.tobytes()))
