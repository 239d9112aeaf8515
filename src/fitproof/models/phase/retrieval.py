"""The result of phase retrieval."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fitproof.arrays import Floats, norm
from fitproof.display import text
from fitproof.display.document import (
    Block,
    Equation,
    Facts,
    Grid,
    Heading,
    Paragraph,
)
from fitproof.display.language import local, say, sentences
from fitproof.models.phase.inputs import Numbers
from fitproof.models.phase.lifted import Lifted
from fitproof.models.phase.outcome import Outcome
from fitproof.models.phase.plots import plot_retrieval
from fitproof.models.results.result import Result
from fitproof.solve.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A glimpse of the signal. The plot shows all of it.
_MOST_ROWS = 8
_TITLES = {
    "amplitude": say("Phase retrieval by least squares on amplitudes", "相位恢复：幅值最小二乘"),
    "intensity": say("Phase retrieval by least squares on intensities", "相位恢复：强度最小二乘"),
    "lift": say("Phase retrieval by PhaseLift", "相位恢复：PhaseLift 半定松弛"),
}
_OBJECTIVES = {
    "amplitude": "min ½ Σ (|Ax| − b)²",
    "intensity": "min ½ Σ (|Ax|² − b²)²",
    "lift": say(
        "min ½ Σ (diag(AXAᴴ) − b²)² + λ tr(X), for semidefinite X ≈ xxᴴ",
        "min ½ Σ (diag(AXAᴴ) − b²)² + λ tr(X)，X ≈ xxᴴ 为半正定矩阵",
    ),
}


@dataclass(frozen=True, eq=False, repr=False)
class Retrieval(Result):
    """A signal that was found from magnitudes.

    Attributes
    ----------
    x : ndarray
        The signal, turned to be as nearly real and positive as it can be.
    magnitudes, fitted : ndarray
        The data, and abs(A @ x). Both are flat.
    method : str
    outcome : Outcome
        Why the signal counts as recovered, or does not.
    starts, agreeing : int
        How many starts were tried, and how many of them ended at this signal.
    lifted : Lifted or None
        For "lift": the matrix, its leading component, and how near to rank one it is.
    solution : Solution
        For "lift", its unknown and its certificate are the matrix's.
    """

    x: Numbers
    magnitudes: Floats
    fitted: Floats
    method: str
    outcome: Outcome
    starts: int
    agreeing: int
    lifted: Lifted | None
    solution: Solution

    _caption = say(
        "The signal, and the fitted against the measured magnitudes",
        "求得的信号，以及拟合幅值与实测幅值的对比",
    )

    @property
    def recovered(self) -> bool:
        """Whether the evidence says that x is the signal, up to a global phase and the noise."""
        return self.outcome.is_recovered

    @property
    def residual(self) -> float:
        """‖abs(A @ x) - magnitudes‖ / ‖magnitudes‖."""
        unit = norm(self.magnitudes) or 1.0
        return norm((self.fitted - self.magnitudes) / unit)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Numbers:
        return np.array(self.x, dtype=dtype, copy=copy)

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [Heading(_TITLES[self.method]), self._facts()]
        if self.lifted is not None:
            blocks.append(_lifted_facts(self.lifted))
        if self.x.ndim == 1:
            blocks.append(self._entries())
        turn = say(
            "Magnitudes cannot show the signal's overall sign or phase.",
            "幅值无法确定信号整体的符号或相位。",
        )
        return [*blocks, Paragraph(sentences(turn, self.outcome.value)), Paragraph(self._verdict())]

    def plot(self) -> "Figure":
        """The signal, the fitted magnitudes against the measured ones, and any eigenvalues."""
        eigenvalues = None if self.lifted is None else self.lifted.eigenvalues
        return plot_retrieval(
            self.x, self.magnitudes, self.fitted, self.residual, eigenvalues, self.outcome
        )

    def _model(self) -> list[Block]:
        meaning = say(
            "b holds the measured magnitudes, A is the measurement, and x is the signal.",
            "b 是测得的幅值，A 是测量矩阵，x 是待求的信号。",
        )
        return [Equation([_OBJECTIVES[self.method]]), Paragraph(meaning)]

    def _facts(self) -> Facts:
        kind = say("complex", "复数") if np.iscomplexobj(self.x) else say("real", "实数")
        shape = " × ".join(map(str, self.x.shape))
        return Facts(
            [
                (say("signal", "信号"), say(f"{shape}, {kind}", f"{shape}（{kind}）")),
                (say("magnitudes", "幅值个数"), str(len(self.magnitudes))),
                (say("relative residual", "相对残差"), f"{self.residual:.2g}"),
                (say("starts that agree", "结果一致的起点"), f"{self.agreeing}/{self.starts}"),
            ]
        )

    def _entries(self) -> Grid:
        parts = {say("value", "数值"): self.x}
        if np.iscomplexobj(self.x):
            parts = {say("real", "实部"): self.x.real, say("imaginary", "虚部"): self.x.imag}
        rows = [
            [str(entry), *(text.number(part[entry]) for part in parts.values())]
            for entry in range(min(len(self.x), _MOST_ROWS))
        ]
        if rest := len(self.x) - len(rows):
            rows.append([say(f"{rest} more", f"其余 {rest} 项"), *["…"] * len(parts)])
        return Grid([say("entry", "序号"), *parts], rows, say("The fitted signal", "拟合的信号"))

    def _verdict(self) -> str:
        if self.solution.status == "stopped" and not self.recovered:
            return say(
                "Verdict: stopped. The signal was not recovered, so do not rely on this answer.",
                "结论：提前停止。未能恢复信号，请勿采用这一结果。",
            )
        if self.solution.status == "optimal" and self.lifted is not None:
            gap = f"{self.solution.certificate.gap:.1e}"
            return say(
                "Verdict: optimal. It is proved that no matrix solves the lifted problem better, "
                f"to within a relative gap of {gap}.",
                f"结论：最优。已经证明，在相对误差 {gap} 的范围内，没有矩阵能更好地求解松弛问题。",
            )
        return local(_VERDICTS[self.solution.status])


_VERDICTS = {
    "optimal": say(
        "Verdict: optimal. The fit is exact to within rounding, so no signal fits better.",
        "结论：最优。拟合在舍入误差范围内完全精确，没有任何信号能拟合得更好。",
    ),
    "local": say(
        "Verdict: local. To first order, no small change of the signal fits better. The problem is "
        "not convex, so a better fit is not ruled out.",
        "结论：局部最优。在一阶近似下，微调信号已不能改善拟合；"
        "该问题不是凸问题，不排除存在更好的解。",
    ),
    "stopped": say(
        "Verdict: stopped. The solve ended before it could prove this answer.",
        "结论：提前停止。求解在证明这一结果最优之前就结束了，请谨慎使用。",
    ),
}


def _lifted_facts(lifted: Lifted) -> Facts:
    return Facts(
        [
            (say("trace penalty", "迹惩罚系数"), text.number(lifted.penalty)),
            (
                say("rank-one share of the trace", "秩一成分占迹的比例"),
                f"{lifted.rank_one_share:.2%}",
            ),
        ]
    )
