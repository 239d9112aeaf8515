"""The picture of a retrieved signal."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.display.figures import GUIDE, dots, new_figure
from fitproof.display.language import say
from fitproof.models.phase.inputs import Numbers
from fitproof.models.phase.outcome import Outcome

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Enough to show whether the first stands alone.
_MOST_EIGENVALUES = 12


def plot_retrieval(
    signal: Numbers,
    magnitudes: Floats,
    fitted: Floats,
    residual: float,
    eigenvalues: Floats | None,
    outcome: Outcome,
) -> "Figure":
    """`eigenvalues` are those of the lifted matrix, if there is one."""
    x = np.atleast_1d(signal.squeeze())
    has_phase_panel = x.ndim > 1 and np.iscomplexobj(x)
    count = 2 + has_phase_panel + (eigenvalues is not None)
    figure, panels = new_figure(2, 2) if count == 4 else new_figure(1, count)
    if x.ndim == 1:
        _curve(panels[0], x)
    else:
        _images(panels, x)
    _fit(panels[1 + has_phase_panel], magnitudes, fitted, residual)
    if eigenvalues is not None:
        _eigenvalues(panels[-1], eigenvalues)
    if not outcome.is_recovered:
        warning = say("Not recovered", "未能恢复信号")
        if outcome.has_twin:
            warning = say("One of several signals that fit", "与幅值相符的多个信号之一")
        figure.suptitle(warning, color="C3")
    return figure


def _curve(panel: Any, x: Numbers) -> None:
    style = {"marker": "." if len(x) <= 100 else "", "linewidth": 1}
    panel.plot(x.real, label=say("real part", "实部"), **style)
    if np.iscomplexobj(x):
        panel.plot(x.imag, label=say("imaginary part", "虚部"), **style)
        panel.margins(y=0.18)
        panel.legend(frameon=False, ncols=2, loc="upper right")
    panel.locator_params(axis="x", integer=True)
    panel.set(title=say("Signal", "信号"), xlabel=say("entry", "序号"))


def _images(panels: Any, x: Numbers) -> None:
    cut = say(", middle slice", "（中间切片）") if x.ndim > 2 else ""
    x = x[:, :, *(length // 2 for length in x.shape[2:])]
    views: list[tuple[str, Any, dict[str, Any]]] = [(say("Signal", "信号"), x, {"cmap": "gray"})]
    if np.iscomplexobj(x):
        circle = {"cmap": "twilight", "vmin": -np.pi, "vmax": np.pi, "interpolation": "nearest"}
        views = [
            (say("Modulus", "模"), np.abs(x), {"cmap": "gray"}),
            (say("Phase in radians", "相位（弧度）"), np.angle(x), circle),
        ]
    for panel, (title, values, style) in zip(panels, views, strict=False):
        panel.figure.colorbar(panel.imshow(values, **style), ax=panel)
        panel.locator_params(integer=True)
        panel.set_title(title + cut)


def _fit(panel: Any, magnitudes: Floats, fitted: Floats, residual: float) -> None:
    dots(panel, magnitudes, fitted)
    panel.axline((0, 0), slope=1, **GUIDE)
    panel.set(
        title=say(f"Relative residual {residual:.2g}", f"相对残差 {residual:.2g}"),
        xlabel=say("measured magnitude", "实测幅值"),
        ylabel=say("fitted magnitude", "拟合幅值"),
    )


def _eigenvalues(panel: Any, values: Floats) -> None:
    shares = values[:_MOST_EIGENVALUES] / (values.sum() or 1)
    panel.bar(np.arange(1, len(shares) + 1), shares)
    panel.locator_params(axis="x", integer=True)
    panel.set(
        title=say("Eigenvalues of the lifted matrix", "松弛矩阵的特征值"),
        xlabel=say("largest first", "从大到小"),
        ylabel=say("share of the trace", "占迹的比例"),
    )
