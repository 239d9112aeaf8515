"""The data, the fitted curve with its bands, and the residuals."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.display.figures import GUIDE, dots, new_figure, short
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference.wald import critical_value
from fitproof.models.curves.fitted import FittedCurve
from fitproof.models.curves.prediction import predict
from fitproof.tables.columns.cells import is_text
from fitproof.tables.columns.dates import as_moments

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# About one point for each pixel of the panel.
_GRID = 800


def plot_curve(fit: FittedCurve, level: float) -> "Figure":
    """A curve in several columns cannot be drawn, so the response stands against its fit."""
    critical_value(level, None)
    rows, fitted = fit.training.rows, fit.training.fitted
    (name, *others), (figure, (main, rest)) = fit.curve.columns, new_figure(1, 2)
    if others or is_text(rows.columns.series(name)):
        x, label = fitted, say("fitted value", "拟合值")
        main.axline((fitted.min(), fitted.min()), slope=1, **GUIDE)
        dots(main, x, rows.y)
    else:
        x, label = rows.columns.numbers(name), short(name)
        _curve(main, fit, x, level)
    main.set(xlabel=label, ylabel=short(fit.response), title=say("Fit", "拟合"))
    residuals, title = rows.y - fitted, say("residual", "残差")
    if fit.is_multiplicative:
        residuals, title = np.log(rows.y / fitted), say("log(value/fit)", "log(实测值/拟合值)")
    dots(rest, x, residuals)
    rest.axhline(0, **GUIDE)
    rest.set(xlabel=label, ylabel=title, title=say("Residuals", "残差"))
    figure.suptitle(fit.family.heading(short(fit.response)))
    return figure


def _curve(panel: Any, fit: FittedCurve, x: Floats, level: float) -> None:
    grid, y = np.linspace(x.min(), x.max(), _GRID), fit.training.rows.y
    # On a plain axis, half of the points would share a thirtieth of it.
    if x.min() > 0 and np.median(x) < x.max() / 30:
        grid = np.geomspace(x.min(), x.max(), _GRID)
        for each in panel.figure.axes:
            each.set_xscale("log")
    if fit.curve.function is not None or fit.blind.size:  # These may hold at the fitted rows alone.
        grid = x
    bands = {
        "prediction": (0.1, say(f"{100 * level:g}% prediction band", f"{100 * level:g}% 预测带")),
        "confidence": (0.3, say(f"{100 * level:g}% confidence band", f"{100 * level:g}% 置信带")),
    }
    order = np.argsort(grid)[:: max(len(grid) // (4 * _GRID), 1)]
    dots(panel, x, y)
    new = as_moments(grid) if any(m.is_date for m in fit.measures.columns.values()) else grid
    for interval, (alpha, label) in bands.items():
        try:
            band = predict(fit, new, interval, level).iloc[order]
        except InputError:  # This fit has no such band.
            continue
        panel.fill_between(
            grid[order], band["lower"], band["upper"], color="C1", alpha=alpha, lw=0, label=label
        )
    panel.plot(
        grid[order],
        predict(fit, new, None, level).iloc[order],
        color="C1",
        label=say("curve", "拟合曲线"),
    )
    if fit.is_multiplicative and np.median(y) < y.max() / 10:
        panel.set_yscale("log")
        least, most = y.min() / 10, y.max() * 10
    else:
        reach = np.ptp(y) / 2 or np.inf
        least, most = y.min() - reach, y.max() + reach
    low, high = panel.get_ylim()
    panel.set_ylim(max(low, least), min(high, most))  # A pole must not flatten the rest.
    panel.legend(frameon=False, fontsize=8)
