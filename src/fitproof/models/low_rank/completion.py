"""Fill in the unknown entries of a matrix that is nearly of low rank."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, number
from fitproof.display import text
from fitproof.display.document import Block, Equation, Facts, Heading, Paragraph, Section
from fitproof.display.figures import GUIDE
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.lazy import lazy
from fitproof.models.low_rank.held_out import choose_penalty
from fitproof.models.low_rank.scaling import ColumnScaling
from fitproof.models.low_rank.solving import labelled, read_matrix, solve_entrywise
from fitproof.models.low_rank.views import heat_maps, matrix_verdict, spectrum_grid
from fitproof.models.results.result import Result
from fitproof.models.results.sections import measured_section
from fitproof.program.entrywise import Entrywise
from fitproof.solve.settings import Settings
from fitproof.solve.solution import Solution
from fitproof.tables.columns.table import listed
from fitproof.tables.numeric import Measurements

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Completion(Result):
    """A completed matrix.

    Attributes
    ----------
    matrix
        The estimate of every entry, known ones too.
    filled
        The known entries as given, and the estimate elsewhere.
    penalty : float
        Zero for the exact form.
    held_out : Series or None
        Where the penalty was chosen: the held-out root mean square error at each that was tried.
    """

    solution: Solution
    singular_values: Floats
    penalty: float
    held_out: pd.Series | None
    levels: ColumnScaling
    source: Measurements

    _caption = say(
        "The matrix before and after completion, and its singular values",
        "补全前后的矩阵及其奇异值",
    )

    @property
    def rank(self) -> int:
        return len(self.singular_values)

    @lazy
    def matrix(self) -> Any:
        return labelled(self.levels.restored(self.solution.x), self.source)

    @property
    def filled(self) -> Any:
        values = self.source.values
        return labelled(np.where(np.isnan(values), self.matrix, values), self.source)

    def blocks(self) -> list[Block]:
        values = self.source.values
        facts = [
            (say("size", "矩阵大小"), f"{values.shape[0]} × {values.shape[1]}"),
            (say("known entries", "已知元素"), f"{np.isfinite(values).mean():.1%}"),
            (say("rank", "秩"), str(self.rank)),
        ]
        known = say("over the known entries", "（对已知元素）")
        formula = (
            f"min ½ Σ (W - Y)² + {self.penalty:.5g} ‖W‖*" if self.penalty else "min ‖W‖*, W = Y"
        )
        return [
            Heading(say("Matrix completion", "矩阵补全")),
            Equation([formula, known]),
            Facts(facts),
            *[spectrum_grid(self.singular_values)] * bool(self.rank),
            *map(
                Paragraph,
                [
                    *self.levels.describe(),
                    *self._choice(),
                    *self.source.notes,
                    matrix_verdict(self.solution),
                ],
            ),
        ]

    def _choice(self) -> list[str]:
        if self.held_out is None:
            return []
        least, none = (
            text.number(float(self.held_out.min())),
            text.number(float(self.held_out.iloc[0])),
        )
        return [
            say(
                "The penalty was chosen on held-out entries, whose root mean square error is "
                f"{least}, against {none} with no low-rank part.",
                f"惩罚系数由留出的元素选定，其均方根误差为 {least}；不用低秩部分时为 {none}。",
            )
        ]

    def _data(self) -> list[Section]:
        return [measured_section(self.source)]

    def _model(self) -> list[Block]:
        meaning = say(
            "W is the completed matrix, and Y the data. ‖W‖* adds up the singular values, so "
            "keeping it small favours a low rank.",
            "W 是补全后的矩阵，Y 是原始数据。‖W‖* "
            "是奇异值之和，使它尽量小，就倾向于得到低秩的结果。",
        )
        return [Paragraph(meaning)]

    def plot(self) -> "Figure":
        """Draw the matrix before and after, its singular values and the held-out error."""
        parts = {
            say("Known entries", "已知元素"): self.levels.removed(self.source.values),
            say("Completed", "补全结果"): self.solution.x,
        }
        figure = heat_maps(parts, self.singular_values)
        if self.held_out is not None:
            panel = figure.axes[3]
            panel.set_visible(True)
            panel.semilogx(self.held_out.index, self.held_out, "o-", ms=4)
            panel.axvline(self.penalty, **GUIDE)
            panel.set(
                title=say("Held-out error", "留出误差"),
                xlabel=say("penalty", "惩罚系数"),
                ylabel=say("RMSE", "均方根误差"),
            )
        return figure


def complete_matrix(
    Y: Any,
    penalty: float | None = None,
    *,
    exact: bool = False,
    columns: Sequence[str] | None = None,
    tol: float | None = None,
    time_limit: float | None = None,
    seed: int | None = 0,
) -> Completion:
    """Estimate the unknown entries of a matrix.

    Minimises ½ Σ (W - Y)² + penalty·‖W‖* over the known entries; or with `exact`, ‖W‖* subject to
    W = Y on them.

    Parameters
    ----------
    Y : array_like, DataFrame or path
        NaN marks an unknown entry.
    penalty : float, optional
        By default held-out entries choose it. They also decide whether the columns are first
        centred, or standardised. A given penalty applies to Y as it is.
    exact : bool
        Keep every known entry. On noisy data this overfits.
    columns, tol, time_limit
        As for `robust_pca`.
    seed : int, optional
        Fixes which entries are held out.

    Raises
    ------
    InputError
        If a row or a column has no known entry.
    """
    settings, source = (
        Settings.of(tol, None, time_limit).for_nuclear_norm(),
        read_matrix(Y, columns),
    )
    _require_every_line(source)
    if exact and penalty is not None:
        raise InputError(
            say(
                "exact=True keeps every known entry, so it takes no penalty.",
                "exact=True 会保留所有已知元素，不能再加惩罚。",
            )
        )
    levels, errors = ColumnScaling(), None
    if penalty is not None:
        penalty = number(penalty, "penalty")
    elif not exact:
        levels, penalty, errors = choose_penalty(source.values, settings, seed)
    target = levels.removed(source.values)
    solved = solve_entrywise(
        Entrywise(target, penalty, soft=1.0) if penalty else Entrywise(target, 1.0), settings
    )
    return Completion(
        solved.solution, solved.singular_values, penalty or 0.0, errors, levels, source
    )


def _require_every_line(source: Measurements) -> None:
    is_gap = np.isnan(source.values)
    names = np.arange(is_gap.shape[1]) if source.table is None else source.labels.to_numpy()
    for kind, empty in (
        ("row", source.index.to_numpy()[is_gap.all(axis=1)]),
        ("column", names[is_gap.all(axis=0)]),
    ):
        if len(empty):
            raise InputError(
                say(
                    f"Nothing is known of {kind} {listed(empty.tolist())}, so it cannot be "
                    "completed. Remove it.",
                    f"{'行' if kind.startswith('row') else '列'} {listed(empty.tolist())} "
                    "没有任何已知值，无法补全。请将其删去。",
                )
            )
