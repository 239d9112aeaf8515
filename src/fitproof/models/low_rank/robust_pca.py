"""Split a matrix into a part of low rank and a sparse one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fitproof.arrays import Floats, number
from fitproof.display import text
from fitproof.display.document import Block, Equation, Facts, Heading, Paragraph, Section
from fitproof.display.language import say
from fitproof.lazy import lazy
from fitproof.models.low_rank.solving import labelled, read_matrix, solve_entrywise
from fitproof.models.low_rank.views import heat_maps, matrix_verdict, spectrum_grid
from fitproof.models.results.result import Result
from fitproof.models.results.sections import measured_section
from fitproof.program.entrywise import Entrywise
from fitproof.solve.settings import Settings
from fitproof.solve.solution import Solution
from fitproof.tables.numeric import Measurements

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class RobustPCA(Result):
    """Y = low_rank + sparse, on the known entries.

    Attributes
    ----------
    low_rank
        It also fills in the unknown entries.
    sparse
        Y - low_rank, with exact zeros where the optimum fits the entry, and where Y is unknown.
    rank, singular_values
        Those of `low_rank`.
    """

    solution: Solution
    singular_values: Floats
    weight: float
    source: Measurements
    _sparse: Floats

    _caption = say(
        "The data, its two parts and the singular values",
        "原始数据、分解得到的两部分及奇异值",
    )

    @property
    def rank(self) -> int:
        return len(self.singular_values)

    @lazy
    def low_rank(self) -> Any:
        return labelled(self.solution.x, self.source)

    @lazy
    def sparse(self) -> Any:
        return labelled(self._sparse, self.source)

    def blocks(self) -> list[Block]:
        (rows, columns), known = self._sparse.shape, int(np.isfinite(self.source.values).sum())
        facts = [
            (say("size", "矩阵大小"), f"{rows} × {columns}"),
            (say("known entries", "已知元素"), str(known)),
            (say("rank", "秩"), str(self.rank)),
            (
                say("sparse entries", "稀疏部分非零比例"),
                f"{np.count_nonzero(self._sparse) / known:.1%}",
            ),
            (say("objective", "目标函数值"), text.number(self.solution.objective)),
        ]
        return [
            Heading(say("Robust principal components", "稳健主成分分析")),
            Equation([f"min ‖L‖* + {self.weight:.5g} ‖S‖₁,", "Y = L + S"]),
            Facts(facts),
            *[spectrum_grid(self.singular_values)] * bool(self.rank),
            *map(Paragraph, [*self.source.notes, matrix_verdict(self.solution)]),
        ]

    def _data(self) -> list[Section]:
        return [measured_section(self.source)]

    def _model(self) -> list[Block]:
        meaning = say(
            "The data Y is split into a part L of low rank and a sparse part S, which holds the "
            "gross errors. ‖L‖* adds up the singular values, and ‖S‖₁ the sizes of the entries.",
            "把数据 Y 分解为低秩部分 L 与稀疏部分 S，S 容纳粗大误差。‖L‖* 是奇异值之和，‖S‖₁ "
            "是各元素的绝对值之和。",
        )
        return [Paragraph(meaning)]

    def plot(self) -> "Figure":
        """Draw the matrix, its two parts and the singular values."""
        sparse = say("Sparse part", "稀疏部分")
        parts = {
            say("Data", "原始数据"): self.source.values,
            say("Low-rank part", "低秩部分"): self.solution.x,
            sparse: self._sparse,
        }
        return heat_maps(parts, self.singular_values, sparse)


def robust_pca(
    Y: Any,
    weight: float | None = None,
    *,
    columns: Sequence[str] | None = None,
    tol: float | None = None,
    time_limit: float | None = None,
) -> RobustPCA:
    """Find the low-rank matrix that a few gross errors hide.

    Minimises ‖L‖* + weight·Σ|Y - L| over the known entries, which is
    ``minimize(Nuclear() + weight * AbsoluteError(None, Y))``.

    Parameters
    ----------
    Y : array_like, DataFrame or path
        NaN marks an unknown entry.
    weight : float, optional
        By default 1/√(share known × longer side). A larger one leaves less to the sparse part.
    columns : sequence of str, optional
        A table's columns to use. By default, the numeric ones.
    tol : float, optional
        The relative gap to prove. By default 1e-5, or 1e-3 if it falls slowly.
    time_limit : float, optional
        Seconds after which to stop, with the true gap.
    """
    settings, source = (
        Settings.of(tol, None, time_limit).for_nuclear_norm(),
        read_matrix(Y, columns),
    )
    values = source.values
    if weight is None:
        weight = 1 / math.sqrt(
            max(values.shape) * (1 - np.count_nonzero(np.isnan(values)) / values.size)
        )
    weight = number(weight, "weight", positive=True)
    solved = solve_entrywise(Entrywise(values, 1.0, weight), settings)
    return RobustPCA(
        solved.solution,
        solved.singular_values,
        weight,
        source,
        _sparse_part(values, solved.solution.x, solved.dual, weight),
    )


def _sparse_part(values: Floats, low_rank: Floats, dual: Floats, weight: float) -> Floats:
    """Where the dual is within its bound, the optimum fits the entry. It is written over."""
    for start in range(0, len(values), 256):
        rows = slice(start, start + 256)
        dual[rows] = np.where(np.abs(dual[rows]) == weight, values[rows] - low_rank[rows], 0)
    return dual
