"""An estimated precision matrix, read as a network, and what it says about itself."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from scipy.linalg import inv

from fitproof.arrays import Floats
from fitproof.display import text
from fitproof.display.document import (
    Block,
    Equation,
    Facts,
    Grid,
    Heading,
    Paragraph,
    Section,
)
from fitproof.display.language import local, say, sentences
from fitproof.errors import InputError
from fitproof.lazy import lazy
from fitproof.models.precision.choice import AlphaSearch
from fitproof.models.precision.plots import plot_network
from fitproof.models.precision.sample import SampleCovariance, correlation_of, is_definite
from fitproof.models.results.result import Result, grid_of, verdict_sentence
from fitproof.models.results.sections import measured_section
from fitproof.solve.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Refit = bool | Literal["pruned"]
# The summary's two tables then fit on one screen.
_MOST_EDGES, _MOST_NODES = 20, 10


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
    sample: SampleCovariance
    solution: Solution
    alpha: float | None = None
    standardized: bool = False
    choice: AlphaSearch | None = None
    refitted: Refit = False

    _caption = say("The network of partial correlations", "偏相关网络")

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
            raise InputError(
                say(
                    "This precision matrix is singular, so it implies no covariance.",
                    "该精度矩阵是奇异的，没有对应的协方差矩阵。",
                )
            )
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
        return _summary(self)

    def plot(self) -> "Figure":
        """Draw the network and, where alpha was chosen, the score of each one tried."""
        return plot_network(np.asarray(self.partial_correlations), self.sample.names, self.choice)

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

    def _labelled(self, matrix: Floats) -> Any:
        names = self.sample.labels
        return pd.DataFrame(matrix, names, names) if self.sample.is_named else matrix


def _summary(network: Network) -> list[Block]:
    remarks = [*_on_alpha(network), *map(local, network.sample.notes), _verdict(network)]
    head: list[Block] = [Heading(local(network.title)), _facts(network)]
    return [*head, *_tables(network), *map(Paragraph, remarks)]


def _facts(network: Network) -> Facts:
    p, edges = len(network.names), len(network.edges)
    pairs = p * (p - 1) // 2
    facts = [
        (say("Rows", "样本量"), network.n),
        (say("Variables", "变量数"), p),
        (say("Edges", "边数"), say(f"{edges} of {pairs}", f"{edges}（最多 {pairs}）")),
        ("alpha", None if network.alpha is None else f"{network.alpha:.5g}"),
    ]
    return Facts([(label, str(value)) for label, value in facts if value is not None])


def _tables(network: Network) -> list[Block]:
    edges = network.edges
    if not network.solution.x.diagonal().all():
        singular = say(
            "The estimate is singular: some variables have no precision. Lower alpha or the limit.",
            "估计结果是奇异矩阵：部分变量的精度为零。请减小 alpha 或 limit。",
        )
        return [Paragraph(singular), *([] if edges.empty else _grids(network))]
    if edges.empty:
        return [Paragraph(say("No two variables are linked.", "没有任何两个变量直接相连。"))]
    return _grids(network)


def _grids(network: Network) -> list[Block]:
    edges = network.edges
    shown = edges.head(_MOST_EDGES).itertuples(index=False)
    rows = [(f"{a} – {b}", text.number(partial)) for a, b, partial, _ in shown]
    if (rest := len(edges) - len(rows)) > 0:
        rows.append((say(f"and {rest} weaker", f"另有 {rest} 条较弱的边"), ""))
    header = [say("edge", "边"), say("partial correlation", "偏相关系数")]
    nodes = network.nodes.sort_values("strength", ascending=False, kind="stable")
    headers = {"degree": say("edges", "边数"), "strength": say("strength", "强度")}
    reading = say(
        "An edge is a link that remains when all other variables are held fixed; it does not show "
        "cause. Strength adds up the sizes of a variable's partial correlations.",
        "边表示在控制其余所有变量之后仍然存在的关联，并不代表因果关系。"
        "强度是一个变量各条边的偏相关系数绝对值之和。",
    )
    strongest = nodes.head(_MOST_NODES).astype(object)
    strongest.index = strongest.index.map(str)
    if (rest := len(nodes) - len(strongest)) > 0:
        strongest.loc[say(f"and {rest} weaker", f"另有 {rest} 个较弱的变量")] = ["", ""]
    hubs = say("The most connected variables", "联系最强的变量")
    return [
        Grid(header, rows, say("Edges, the strongest first", "各条边（由强到弱）")),
        grid_of(strongest, hubs, headers),
        Paragraph(reading),
    ]


def _on_alpha(network: Network) -> list[str]:
    if not network.alpha:
        return []
    units = (
        say("It applies to standardised columns.", "它作用于标准化后的变量，与单位无关。")
        if network.standardized
        else say("It applies in the data's own units.", "它作用于原始数据，因此与单位有关。")
    )
    if (choice := network.choice) is None:
        return [sentences(say("alpha was given.", "alpha 由用户指定。"), units)]
    count = len(choice.path)
    by = "EBIC" if choice.criterion == "ebic" else say("cross-validation", "交叉验证")
    parts = [
        say(f"alpha is the best of {count} by {by}.", f"alpha 从 {count} 个候选值中选出（{by}）。"),
        units,
    ]
    if network.refitted == "pruned":
        parts.append(
            say(
                "Edges that neither end needs were then dropped.",
                "随后剔除了两端变量都不需要的边。",
            )
        )
    if choice.is_cut_short:
        parts.append(say("The time limit cut the search short.", "搜索因时间限制提前结束。"))
    elif choice.is_at_end and network.refitted != "pruned":
        parts.append(
            say(
                "It is the smallest that was tried, so trust the weak edges less.",
                "它是候选值中最小的一个，较弱的边请谨慎解读。",
            )
        )
    return [sentences(*parts)]


def _verdict(network: Network) -> str:
    solution = network.solution
    if solution.status != "optimal":
        return verdict_sentence(solution)
    gap = f"{solution.certificate.gap:.1e}"
    if network.refitted:
        return say(
            "Verdict: optimal. The edges were refitted to undo the penalty's shrinkage, and it is "
            f"proved that no precision matrix with these edges scores better, to within {gap}.",
            "结论：最优。选出的边已重新拟合，以消除惩罚造成的收缩；"
            f"已经证明，在 {gap} 的误差范围内，由这些边构成的精度矩阵中没有更好的。",
        )
    return say(
        f"Verdict: optimal. It is proved that no precision matrix scores better, to within {gap}.",
        f"结论：最优。已经证明，在 {gap} 的误差范围内，没有更好的精度矩阵。",
    )
