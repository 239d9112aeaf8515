"""The sample under its fitted densities, and the Q-Q plot."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.display.figures import new_figure, short
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.likelihood.estimate import Maximum, quietly
from fitproof.models.likelihood.quantiles import quantiles
from fitproof.models.likelihood.sample import CountedSample

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# More than these cannot be told apart in one panel.
_MOST_BARS, _MOST_POINTS = 60, 1000
_COLOURS = "C3", "C0", "C2"


def plot_distributions(
    estimates: Mapping[str, Maximum | None], sample: CountedSample | None
) -> "Figure":
    """The first few of these fits to one sample, by their labels. The Q-Q plot is the first's."""
    kept = {label: found for label, found in estimates.items() if found is not None}
    if not kept or sample is None:
        raise InputError(
            say(
                "A saved fit has no sample to plot. Fit it again.",
                "保存的拟合不含样本，无法绘图。请重新拟合。",
            )
        )
    label, first = next(iter(kept.items()))
    discrete = first.surface.family.discrete
    figure, (density, qq) = new_figure(1, 2)
    edges = _bins(sample, 1.0 if discrete else sample.step)
    heights = np.histogram(sample.values, edges, weights=sample.counts)[0] / sample.n
    heights = heights / np.diff(edges)
    style = {"color": "0.8", "edgecolor": "white", "linewidth": 0.5, "align": "edge"}
    density.bar(edges[:-1], heights, np.diff(edges), label=say("sample", "样本"), **style)
    for (name, found), colour in zip(kept.items(), _COLOURS, strict=False):
        _draw_density(density, found, edges, color=colour, label=short(name).lstrip("_"))
    density.set_ylim(0, min(density.get_ylim()[1], 1.6 * heights.max()))
    density.set(
        xlabel=short(sample.name),
        ylabel=say("Probability", "概率") if discrete else say("Density", "密度"),
        title=say("Sample and fitted distribution", "样本与拟合的分布"),
    )
    density.legend(frameon=False)
    _draw_quantiles(qq, first, sample, short(label))
    if discrete:
        for axis in (density.xaxis, qq.xaxis, qq.yaxis):
            axis.get_major_locator().set_params(integer=True)
    return figure


def _bins(sample: CountedSample, step: float) -> Floats:
    """Far outliers are left to the Q-Q plot, or the rest would share one bar.

    Each bar holds the same number of the steps that the values lie on.
    """
    least, low, high, most = sample.quantiles([0, 0.1, 0.9, 1])
    if high > low and most - least >= _MOST_BARS * step:
        least, most = max(least, low - 3 * (high - low)), min(most, high + 3 * (high - low))
    bars = int(np.clip(np.sqrt(len(sample.values)) * 1.2, 5, _MOST_BARS))
    if step:
        span = most - least
        stride = step * (span // (step * bars) + 1 if span >= _MOST_BARS * step else 1)
        return np.asarray(least - step / 2 + stride * np.arange(span // stride + 2))
    margin = 0 if most > least else abs(most) / 2 or 0.5
    return np.unique(np.linspace(least - margin, most + margin, bars + 1))


def _draw_density(panel: Any, found: Maximum, edges: Floats, **style: Any) -> None:
    family, margin = found.surface.family, 0.04 * (edges[-1] - edges[0])
    if family.discrete:
        points: Any = np.unique(np.round(np.linspace(edges[0] + 0.5, edges[-1] - 0.5, 400)))
        style |= {"marker": "o", "markersize": 4, "linewidth": 1} if len(points) <= 60 else {}
    else:
        margin *= family.scipy is not None  # A user's formula may run on past its support.
        points = np.linspace(edges[0] - margin, edges[-1] + margin, 400)
    with quietly():
        panel.plot(points, np.exp(family.log_density(points - found.shift, found.theta)), **style)


def _draw_quantiles(panel: Any, found: Maximum, sample: CountedSample, name: str) -> None:
    # Evenly spaced ranks, and every rank of the tails, where a misfit shows.
    n = max(round(sample.n), len(sample.values))
    tail = np.arange(min(n, 50), dtype=float)
    body = np.round(np.linspace(0, n - 1.0, min(n, _MOST_POINTS)))
    levels = np.unique((np.concatenate([tail, body, n - 1.0 - tail]) + 0.5) / n)
    levels = levels[levels < 1]
    expected, observed = quantiles(found, levels), sample.quantiles(levels)
    ends = np.nanmin(expected), np.nanmax(expected)
    panel.plot(ends, ends, color=_COLOURS[0], linewidth=1)
    panel.plot(expected, observed, "o", color="0.25", markersize=3.5, alpha=0.6, markeredgewidth=0)
    panel.set(
        xlabel=say(f"Quantiles of the fitted {name}", f"拟合的 {name} 分布的分位数"),
        ylabel=say("Quantiles of the sample", "样本分位数"),
        title=say("Q-Q plot", "Q-Q 图"),
    )
