"""A signal or an image, before and after denoising."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fitproof.arrays import Floats
from fitproof.display import text
from fitproof.display.document import Block, Equation, Facts, Heading, Paragraph, Section
from fitproof.display.figures import GUIDE, dots, new_figure, short
from fitproof.display.language import local, say
from fitproof.models.results.result import Result, verdict_sentence
from fitproof.models.results.sections import array_section, measured_section
from fitproof.solve.solution import Solution
from fitproof.tables.numeric import Measurements

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_METHODS = {
    "tv": say("total variation", "全变差"),
    "linear": say("a piecewise linear trend", "分段线性趋势"),
    "smooth": say("a piecewise quadratic trend", "分段二次趋势"),
    "wavelet": say("wavelet shrinkage", "小波收缩"),
}
_ROUGHNESS = {
    "tv": say("differences between neighbours", "相邻值之差"),
    "linear": say("second differences", "二阶差分"),
    "smooth": say("third differences", "三阶差分"),
    "wavelet": say("wavelet details", "小波细节系数"),
}
_BEFORE, _AFTER, _REMOVED = (
    say("before", "去噪前"),
    say("after", "去噪后"),
    say("removed", "去除的部分"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Denoised(Result):
    """A signal or an image, before and after denoising.

    Attributes
    ----------
    values, original : ndarray
        The answer and the data, in one shape and in the same units.
    method : str
    weight, noise : float
        The penalty's weight and the noise's standard deviation, as given or as found.
    solution : Solution
        For the centred data, in units of the noise.
    """

    name: str
    original: Floats
    values: Floats
    method: str
    weight: float
    noise: float
    solution: Solution
    notes: tuple[str, ...] = ()
    measured: Measurements | None = None

    _caption = say("Before and after denoising, and what was removed", "去噪前后的对比及去除的部分")

    @property
    def removed(self) -> float:
        """The root mean square of what was taken away."""
        return float(np.sqrt(np.nanmean((self.original - self.values) ** 2)))

    @property
    def filled(self) -> int:
        """The number of missing values that were filled in."""
        return int(np.isnan(self.original).sum())

    def blocks(self) -> list[Block]:
        method = local(_METHODS[self.method])
        heading = say(
            f"Denoising of {self.name} by {method}", f"{self.name} 的去噪结果（{method}）"
        )
        facts = [
            (say("size", "大小"), " × ".join(map(str, self.values.shape))),
            (say("noise level", "噪声标准差"), text.number(self.noise)),
            (say("weight", "惩罚权重"), text.number(self.weight)),
            (say("removed (RMS)", "去除部分的均方根"), text.number(self.removed)),
        ]
        return [Heading(heading), Facts(facts), *map(Paragraph, self._remarks())]

    def _data(self) -> list[Section]:
        return [
            array_section(self.values.shape)
            if self.measured is None
            else measured_section(self.measured)
        ]

    def _model(self) -> list[Block]:
        rough = local(_ROUGHNESS[self.method])
        meaning = say(
            f"y is the data, x is the answer, and Tx holds its {rough}.",
            f"y 是原始数据，x 是去噪结果，Tx 是 x 的{rough}。",
        )
        return [Equation(["min ½ ‖x − y‖²", f"+ {self.weight:.5g} ‖Tx‖₁"]), Paragraph(meaning)]

    def _remarks(self) -> Iterator[str]:
        yield from self.notes
        if self.filled:
            yield say(
                f"Missing values filled in: {self.filled}.", f"已填补 {self.filled} 个缺失值。"
            )
        if self.noise == self.weight == 0:
            yield say(
                "No noise was found, so nothing was removed. To smooth anyway, give noise= "
                "(--noise).",
                "未检测到噪声，数据保持原样。如仍需平滑，请指定 noise=（--noise）。",
            )
        if self.solution.status != "optimal":
            yield verdict_sentence(self.solution)
            return
        gap = f"{self.solution.certificate.gap:.1e}"
        yield say(
            "Verdict: optimal. At this weight, it is proved that nothing balances closeness to the "
            f"data and smoothness better, to within a relative gap of {gap}.",
            "结论：最优。已经证明，在此权重下，该结果是贴近数据与平滑之间的最佳折中，相对误差为 "
            f"{gap}。",
        )

    def plot(self) -> "Figure":
        """Draw the data before and after, and what was removed, which should show no pattern."""
        return self._plot_signal() if self.values.ndim == 1 else self._plot_image()

    def _plot_signal(self) -> "Figure":
        figure, (both, rest) = new_figure(1, 2)
        rows, is_known = np.arange(1, len(self.values) + 1), ~np.isnan(self.original)
        dots(both, rows[is_known], self.original[is_known], color="0.6", label=local(_BEFORE))
        both.plot(rows, self.values, label=local(_AFTER))
        figure.legend(loc="outside lower left", ncols=2, frameon=False)
        both.set(title=short(self.name), xlabel=say("row", "行"))
        dots(rest, rows[is_known], (self.original - self.values)[is_known], color="0.6")
        rest.axhline(0, **GUIDE)
        rest.set(title=local(_REMOVED), xlabel=say("row", "行"))
        return figure

    def _plot_image(self) -> "Figure":
        figure, panels = new_figure(1, 3)
        before, after = np.atleast_3d(self.original), np.atleast_3d(self.values)
        shown = slice(3) if before.shape[2] == 3 else 0  # Other channels are not colours.
        before, after = before[..., shown], after[..., shown]
        low, reach = after.min(), np.ptp(after) or 1
        removed = 0.5 + (before - after) / (6 * np.std(before - after) or 1)
        pictures = (before - low) / reach, (after - low) / reach, removed
        for panel, picture, title in zip(
            panels, pictures, (_BEFORE, _AFTER, _REMOVED), strict=True
        ):
            panel.imshow(picture.clip(0, 1), cmap="gray", vmin=0, vmax=1)
            panel.set_title(local(title))
            panel.set_axis_off()
        return figure
