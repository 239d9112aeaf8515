"""What the low-rank results show alike."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from fitproof.arrays import Floats
from fitproof.display import text
from fitproof.display.document import Grid
from fitproof.display.figures import new_figure
from fitproof.display.language import say
from fitproof.solve.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The lines that a summary spares for singular values, and about a panel's side in pixels.
_MOST_LISTED, _MOST_CELLS = 8, 400


def spectrum_grid(sizes: Floats) -> Grid:
    shares = np.cumsum(np.square(sizes / sizes.max(initial=0)))
    rows = [
        (str(k + 1), text.number(float(sizes[k])), f"{shares[k] / shares[-1]:.2%}")
        for k in range(min(len(sizes), _MOST_LISTED))
    ]
    header = [
        "",
        say("singular value", "奇异值"),
        say("cumulative share of squares", "平方和累计占比"),
    ]
    return Grid(header, rows, say("Leading singular values", "主要奇异值"))


def matrix_verdict(solution: Solution) -> str:
    proof = solution.certificate
    gap, tol = f"{proof.gap:.1e}", f"{proof.tol:g}"
    if solution.status == "stopped":
        return say(
            f"Verdict: stopped. This answer may be above the best by a share of {gap}, which is "
            f"more than the tolerance {tol}.",
            f"结论：提前停止。该结果与最优值的相对差距可能达到 {gap}，超过了容差 {tol}。",
        )
    return say(
        "Verdict: optimal. It is proved that no matrix does better, to within a relative gap of "
        f"{gap} (tolerance {tol}).",
        f"结论：最优。已经证明，在相对误差 {gap} 的范围内（容差 {tol}），没有任何矩阵能做得更好。",
    )


def heat_maps(matrices: Mapping[str, Floats], sizes: Floats, centred: str = "") -> "Figure":
    """The matrices on one scale of colour, but for the `centred` one; and the singular values."""
    figure, panels = new_figure(2, 2)
    steps = tuple(
        slice(None, None, -(-side // _MOST_CELLS)) for side in next(iter(matrices.values())).shape
    )
    shown = np.array([each[steps] for name, each in matrices.items() if name != centred])
    low, high = np.nanpercentile(shown, [1, 99])
    for panel, (name, matrix) in zip(panels, matrices.items(), strict=False):
        style = {"vmin": low, "vmax": high}
        if name == centred:
            reach = np.nanmax(np.abs(matrix[steps]), initial=0) or 1
            style = {"vmin": -reach, "vmax": reach, "cmap": "RdBu_r"}
        extent = (-0.5, matrix.shape[1] - 0.5, matrix.shape[0] - 0.5, -0.5)
        image = panel.imshow(
            matrix[steps], aspect="auto", interpolation="nearest", extent=extent, **style
        )
        figure.colorbar(image, ax=panel, shrink=0.85)
        panel.set(title=name, xlabel=say("column", "列"), ylabel=say("row", "行"))
        panel.locator_params(integer=True)
    last = panels[len(matrices)]
    last.plot(np.arange(1, len(sizes) + 1), sizes, "o-", ms=4)
    last.set(title=say("Singular values", "奇异值"), xlabel=say("position", "序号"), ylim=(0, None))
    last.locator_params(axis="x", integer=True)
    for unused in panels[len(matrices) + 1 :]:
        unused.set_visible(False)
    return figure
