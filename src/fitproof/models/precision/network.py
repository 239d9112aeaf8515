"""An estimated precision matrix, read as a network."""

from dataclasses import dataclass
from functools import cached_property as lazy
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from scipy.linalg import inv

from fitproof.arrays import Floats
from fitproof.display.document import Block, Equation, Paragraph, Picture, Section
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.precision.choice import Choice
from fitproof.models.precision.plots import plot_network
from fitproof.models.precision.sample import Sample, correlation_of, is_definite
from fitproof.models.precision.summary import describe
from fitproof.models.results.result import Result
from fitproof.models.results.sections import measured_section
from fitproof.solve.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Refit = bool | Literal["pruned"]


@dataclass(frozen=True, eq=False, repr=False)
class Network(Result):
    """A precision matrix P. Two variables share an edge where their entry is not zero.

    Matrices are frames where the input had names, and arrays otherwise.

    Attributes
    ----------
    solution : Solution
        Its `x` is P, in the data's units.
    alpha : float or None
        The penalty's weight, as given or chosen.
    standardized : bool
        Whether alpha applies to standardised columns.
    refitted : bool or "pruned"
        Whether the edges were fitted again without shrinkage; "pruned" if needless ones were
        dropped first. `solution` is then the refit's.
    """

    title: str
    objective: str
    sample: Sample
    solution: Solution
    alpha: float | None = None
    standardized: bool = False
    choice: Choice | None = None
    refitted: Refit = False

    @property
    def names(self) -> tuple[Any, ...]:
        """The variables' labels, in the matrices' order."""
        return tuple(self.sample.labels)

    @property
    def n(self) -> int | None:
        """The number of rows used, where it is known."""
        return self.sample.n

    @property
    def path(self) -> pd.DataFrame | None:
        """Where alpha was chosen: each one tried, and its score."""
        return None if self.choice is None else self.choice.path

    @property
    def precision(self) -> Any:
        """P, with exact zeros."""
        return self._labelled(self.solution.x)

    @lazy
    def covariance(self) -> Any:
        """The fitted covariance, P⁻¹."""
        P = self.solution.x
        unit, roots = correlation_of(P), np.sqrt(P.diagonal())
        if not is_definite(unit, -1e-15):
            raise InputError("This precision matrix is singular, so it implies no covariance.")
        inverse = inv(unit, check_finite=False)
        return self._labelled((inverse + inverse.T) / 2 / np.outer(roots, roots))

    @lazy
    def partial_correlations(self) -> Any:
        """-P[i, j] / √(P[i, i]·P[j, j]): two variables' correlation with all others held fixed."""
        partial = 0.0 - correlation_of(self.solution.x)
        np.fill_diagonal(partial, 1.0)
        return self._labelled(partial)

    @lazy
    def edges(self) -> pd.DataFrame:
        """`source`, `target`, `partial_correlation` and `precision`, the strongest first."""
        P, names = self.solution.x, self.sample.labels.to_flat_index()
        i, j = np.nonzero(np.triu(P, 1))
        partial = np.asarray(self.partial_correlations)[i, j]
        columns = {"source": names[i], "target": names[j], "partial_correlation": partial}
        frame = pd.DataFrame({**columns, "precision": P[i, j]})
        return frame.iloc[np.argsort(-np.abs(partial), kind="stable")].reset_index(drop=True)

    @lazy
    def nodes(self) -> pd.DataFrame:
        """Each variable's `degree` (its edges) and `strength` (Σ|partial correlation|)."""
        sizes = np.abs(np.asarray(self.partial_correlations))
        np.fill_diagonal(sizes, 0.0)
        columns = {"degree": np.count_nonzero(sizes, axis=1), "strength": sizes.sum(axis=1)}
        return pd.DataFrame(columns, index=self.sample.labels)

    def blocks(self) -> list[Block]:
        return describe(self)

    def plot(self) -> "Figure":
        """Draw the network and, where alpha was chosen, the score of each one tried."""
        return plot_network(self)

    def _data(self) -> list[Section]:
        return [] if self.sample.measured is None else [measured_section(self.sample.measured)]

    def _model(self) -> list[Block]:
        meaning = say(
            "S is the covariance matrix, and P estimates its inverse. Where an entry of P is zero, "
            "its two variables are uncorrelated once all the others are held fixed.",
            "S 是协方差矩阵，P 是其逆矩阵（精度矩阵）的估计。P "
            "中某元素为零，表示在其余变量固定时，对应的两个变量不相关。",
        )
        return [Equation([self.objective]), Paragraph(meaning)]

    def _pictures(self) -> list[Block]:
        return [Picture(self.plot, say("The network of partial correlations", "偏相关网络"))]

    def _labelled(self, matrix: Floats) -> Any:
        names = self.sample.labels
        return pd.DataFrame(matrix, names, names) if self.sample.is_named else matrix
