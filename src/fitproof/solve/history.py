"""The course of a solve, and its plot."""

import math
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fitproof.arrays import Floats, norm
from fitproof.certificate.certificate import Certificate, OfMaximum
from fitproof.display.figures import new_figure, plain
from fitproof.errors import InputError
from fitproof.functions.smooth import SmoothFunction
from fitproof.program.point import Point
from fitproof.program.program import Program
from fitproof.program.separable import Separable

if TYPE_CHECKING:
    from pandas import DataFrame

# A pass over this many entries costs less than a solver's own bookkeeping.
_FEW_ENTRIES = 50_000
# Few callers read the history, so gradients wait for one, while they hold no more than this.
_WAITING_ENTRIES = 500
_MEASURES = {
    "above_bound": "Objective above the lower bound",
    "gradient_norm": "Norm of the gradient",
    "objective": "Objective",
}


class History:
    """Rows of seconds, objective and gradient norm, in the program's units; NaN where unknown.

    Parameters
    ----------
    is_wanted
        Whether an objective that the solver never needed is worth a pass over the data.

    Attributes
    ----------
    level
        A constant that the solvers did not see in the objective.
    """

    def __init__(self, is_wanted: bool) -> None:
        self.rows: list[list[float]] = []
        self.level = 0.0
        self._is_cheap: bool | None = is_wanted or None
        self._slopes: dict[int, tuple[Separable, Floats, Floats]] = {}
        self._start: tuple[SmoothFunction, Floats, float] | None = None
        self._began = time.perf_counter()

    def add(self, objective: float, gradient_norm: float = math.nan) -> None:
        self.rows.append([time.perf_counter() - self._began, objective, gradient_norm])

    def add_point(self, program: Program, point: Point) -> None:
        if self._is_cheap is None:
            self._is_cheap = sum([each.stored for each in program.matrices]) <= _FEW_ENTRIES
        is_own = point.loss is program.loss
        is_known = is_own and point.has_prediction and not program.pieces
        objective = steepness = math.nan
        loss, is_first = program.loss, not (self.rows or is_known or program.pieces)
        if self._is_cheap and is_first and loss.knows_gram:
            # Newton's whole steps then never ask for the start's value.
            eta = loss.predictors(point.theta)
            self._start = loss.function, eta, program.penalty.value(point.theta)
        elif self._is_cheap or is_known:
            objective = program.objective(point if is_own else program.loss.at(point.theta))
        if self._is_cheap and is_known and point.has_gradient:
            parts = program.penalty, point.theta, point.gradient
            if len(self._slopes) * len(point.theta) < _WAITING_ENTRIES:
                self._slopes[len(self.rows)] = parts
            else:
                steepness = _steepness(*parts)
        self.add(objective, steepness)

    def table(self, last: float, weight: float = 1.0, constant: float = 0.0) -> Floats:
        """The rows for weight·(objective + constant). The judged one ends them if none does."""
        rows = np.array(self.rows)
        if self._start is not None:
            function, eta, penalty = self._start
            with np.errstate(all="ignore"):
                rows[0, 1] = function.evaluate(eta)[0] + penalty
        rows[:, 1] += self.level
        rows[-1, 1] = last if math.isnan(rows[-1, 1]) else rows[-1, 1]
        for k, parts in self._slopes.items():
            rows[k, 2] = _steepness(*parts)
        return np.asarray((rows + np.array([0, constant, 0])) * [1, weight, weight])


def _steepness(penalty: Separable, theta: Floats, gradient: Floats) -> float:
    with np.errstate(all="ignore"):
        return norm(penalty.imbalance(theta, gradient))


def history_frame(steps: Floats, proof: Certificate) -> "DataFrame":
    from pandas import DataFrame

    seconds, objective, gradient_norm = steps.T
    sign = -1 if isinstance(proof, OfMaximum) else 1
    above = objective - sign * proof.bound if math.isfinite(proof.bound) else math.nan
    return DataFrame(
        {
            "iteration": np.arange(len(steps)),
            "seconds": seconds,
            "objective": sign * objective,
            "above_bound": above,
            "gradient_norm": gradient_norm,
        }
    )


def plot_histories(histories: Sequence["DataFrame"], labels: Sequence[str], ax: Any) -> Any:
    """Draw the best measure that all have: by iteration, and without `ax` by time too."""
    from matplotlib.ticker import MaxNLocator

    if any(history.empty for history in histories):
        raise InputError("This solution kept no history. Those of minimize and Problem.solve do.")
    measure = next(m for m in _MEASURES if all(h[m].notna().any() for h in histories))
    panels = new_figure(1, 2)[1] if ax is None else [ax]
    for panel, across in zip(panels, ("iteration", "seconds"), strict=False):
        for history, label in zip(histories, labels, strict=True):
            rows = history.dropna(subset=measure)
            heights = rows[measure]
            if measure != "objective":  # A logarithm has no room for an exact zero.
                heights = heights.clip(lower=1e-16 * abs(heights.iloc[0]) or None)
            marker = "." if len(rows) < 50 else None
            panel.plot(rows[across], heights, marker=marker, label=plain(label))
        is_logarithmic = measure != "objective" and any((h[measure] > 0).any() for h in histories)
        panel.set(xlabel=across.capitalize(), ylabel=_MEASURES[measure])
        panel.set_yscale("log" if is_logarithmic else "linear")
    counts = [len(line.get_xdata()) for line in panels[0].lines]
    if max(counts) > max(200, 20 * min(counts)):
        panels[0].set_xscale("symlog", linthresh=1, linscale=0.3)
        for by_time in panels[1:]:
            by_time.set_xscale("log")
    else:
        panels[0].xaxis.set_major_locator(MaxNLocator(integer=True))
    panels[0].set_xlim(0, max(counts))
    figure, lines = panels[0].figure, list(panels[0].lines)
    if ax is None:
        figure.legend(handles=lines, loc="outside upper center", ncols=4, frameon=False)
    else:
        ax.legend(frameon=False)
    return figure
