"""The plots of a fit."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fitproof.display.figures import new_figure, short
from fitproof.display.language import joined, local, say
from fitproof.display.phrases import spaced
from fitproof.errors import InputError
from fitproof.models.regression.diagnostics.classification import roc
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.prediction.new_rows import state_of
from fitproof.models.regression.prediction.survival_curves import survival_curves
from fitproof.models.regression.presentation.diagnostic_plots import plot_diagnostics
from fitproof.models.regression.presentation.effects_plot import plot_effects
from fitproof.models.regression.presentation.forest import plot_coefficients, plot_forest
from fitproof.models.regression.presentation.path_plot import plot_path
from fitproof.tables.columns.table import shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The colours in matplotlib's cycle, and the lines that can be seen.
_MOST_NAMED_CURVES, _MOST_CURVES = 10, 200
# Event times × coefficients, for bands that take a few seconds.
_MOST_MEANS = 3 * 10**7


def plot_fit(fit: FittedRegression, kind: str | None = None, **options: Any) -> "Figure":
    """Draw one kind of plot, by default the one that suits the fit."""
    kind = _usual_kind(fit) if kind is None else kind
    if not isinstance(kind, str) or kind not in _KINDS:
        raise InputError(
            say(
                f"There is no plot {shown(kind)}. The plots are: {', '.join(_KINDS)}.",
                f"没有名为 {shown(kind)} 的图。可用的图有：{joined(_KINDS)}。",
            )
        )
    known = list(inspect.signature(_KINDS[kind]).parameters)[1:]
    for name in options.keys() - known:
        raise InputError(
            say(
                f"The {kind} plot has no option {name!r}. It takes: {', '.join(known) or 'none'}.",
                f"{kind} 图没有选项 {name!r}。可用的选项：{joined(known) or '无'}。",
            )
        )
    return _KINDS[kind](fit, **options)


def knows_groups(fit: FittedRegression) -> bool:
    """Whether a row's fitted value holds its group's effect, which its own outcome helped set."""
    return fit.groups is not None and bool(fit.groups.absorbed or fit.groups.random)


def _usual_kind(fit: FittedRegression) -> str:
    if (groups := fit.groups) is not None:
        if groups.smooths:
            return "smooths" if fit.kept_training is None else "effects"
        if groups.random:
            return "random_effects"
        if groups.absorbed and not fit.names:
            return "absorbed"
    if fit.kept_training is None or (fit.family.is_classifier and knows_groups(fit)):
        return "coefficients"
    if fit.penalty is not None and fit.aliasing.kept:
        return "coefficients" if fit.cross_validation is None else "path"
    if fit.family.risk_sign:
        return "survival"
    return "roc" if fit.family.is_classifier else "diagnostics"


def _plot_roc(fit: FittedRegression, level: object = None) -> "Figure":
    """One class against the rest; of three or more, each in turn unless `level` picks one."""
    levels: list[Any] = list(fit.family.classes) or [None]
    chosen = [level] if level is not None else levels[1:] if len(levels) == 2 else levels
    figure, (panel,) = new_figure()
    figure.set_size_inches(4.8, 4.8)
    lines, labels = [], []
    for each in chosen:
        curve = roc(fit.training.estimate, each)
        false, true = curve["false_positive_rate"], curve["true_positive_rate"]
        lines += panel.plot(false, true)
        labels.append(f"{short(each)}: AUC {np.trapezoid(true, false):.3f}")
    panel.plot([0, 1], [0, 1], "--", color="0.6", linewidth=0.8)
    panel.set(
        xlabel=say("false positive rate", "1 − 特异度"),
        ylabel=say("true positive rate", "灵敏度"),
        aspect="equal",
    )
    name = short(fit.response)
    panel.set_title(
        say(f"ROC of {name}, on the fitted rows", spaced(name, "的 ROC 曲线（建模数据）"))
    )
    if knows_groups(fit):
        caution = say(
            "optimistic: each group's effect was fitted to these rows",
            "各组的效应由同一批数据估计，结果偏于乐观",
        )
        figure.supxlabel(caution, fontsize="small")
    if len(lines) <= _MOST_NAMED_CURVES:
        panel.legend(lines, labels, loc="lower right", frameon=False)
    return figure


def _plot_survival(
    fit: FittedRegression,
    new: Any = None,
    times: Any = None,
    bands: bool | None = None,
    level: float = 0.95,
) -> "Figure":
    """A curve for each new row; by default, for a few typical rows of the data.

    Up to four have bands, where the fit has errors.
    """
    from fitproof.models.survival.plots import MOST_BANDS, draw_curve, label_axes, legend_place

    if not fit.family.risk_sign:
        raise InputError(
            say(
                f"Survival curves need a cox or weibull fit, not a {fit.family.name} one.",
                f"生存曲线需要 cox 或 weibull 拟合，而这是 {fit.family.name} 拟合。",
            )
        )
    typical, baseline = _typical_rows(fit) if new is None else {}, state_of(fit).baseline
    if new is None:
        new = fit.training.table.frame.iloc[fit.training.rows[list(typical)]]
    curves = survival_curves(fit, new, times).sort_index()
    if (count := curves.shape[1]) > _MOST_CURVES:
        raise InputError(
            say(
                f"A plot holds {_MOST_CURVES} curves at most, not {count}.",
                f"一张图最多画 {_MOST_CURVES} 条曲线，现有 {count} 条。",
            )
        )
    ends = None
    if bands or (bands is None and count <= MOST_BANDS and _has_bands(fit)):
        found = survival_curves(fit, new, curves.index.to_numpy(), "confidence", level)
        ends = found["lower"].to_numpy(), found["upper"].to_numpy()
    figure, (panel,) = new_figure()
    lines = [
        draw_curve(
            panel,
            curves.index.to_numpy(),
            chances,
            ends and (ends[0][:, place], ends[1][:, place]),
            steps=baseline is not None,
        )
        for place, chances in enumerate(curves.to_numpy().T)
    ]
    label_axes(panel, fit.response)
    title, share = local(fit.family.title), f"{100 * level:g}%"
    banded = say(f"{title}, with {share} bands", f"{title}（{share} 置信带）")
    panel.set(title=title if ends is None else banded, xlim=(0, None))
    if 0 < count <= _MOST_NAMED_CURVES:
        names = map(short, typical.values() or curves.columns)
        panel.legend(lines, names, loc=legend_place(curves.min().max()), frameon=False)
    return figure


def _has_bands(fit: FittedRegression) -> bool:
    """Whether they can be had, and at no great cost."""
    baseline = state_of(fit).baseline
    has_errors = fit.root is not None and not fit.untested_levels.any()
    if not has_errors or baseline is None:
        return has_errors
    return baseline.times.size * baseline.centre.size <= _MOST_MEANS and baseline.errors is not None


def _typical_rows(fit: FittedRegression) -> dict[int, str]:
    """Positions and labels: the middle row of each large stratum, or three percentiles of risk."""
    estimate, family = fit.training.estimate, fit.family
    risk, strata = estimate.eta * family.risk_sign, estimate.sample.strata
    order = np.argsort(risk, kind="stable")
    if strata is not None:
        largest = np.sort(np.argsort(-np.bincount(strata), kind="stable")[:_MOST_NAMED_CURVES])
        names = [family.strata_names[k] for k in largest]
        if all(name.isdigit() for name in names):  # A bare code would not say what it is.
            names = [say(f"stratum {name}", f"层 {name}") for name in names]
        members = {name: order[strata[order] == k] for name, k in zip(names, largest, strict=True)}
        return {
            rows[len(rows) // 2]: say(f"{name}, median risk", f"{name}，中位风险")
            for name, rows in members.items()
        }
    if np.ptp(risk) == 0:
        return {0: say("every row", "全部观测")}
    return {
        order[len(order) * p // 100]: say(f"{p}th percentile of risk", f"风险的第 {p} 百分位数")
        for p in (10, 50, 90)
    }


def _plot_random_effects(fit: FittedRegression, of: Any = None, level: float = 0.95) -> "Figure":
    from fitproof.models.regression.presentation.group_plots import plot_random_effects

    return plot_random_effects(fit, of, level)


def _plot_absorbed(fit: FittedRegression, of: Any = None) -> "Figure":
    from fitproof.models.regression.presentation.group_plots import plot_absorbed

    return plot_absorbed(fit, of)


def _plot_smooths(fit: FittedRegression, level: float = 0.95) -> "Figure":
    from fitproof.models.regression.presentation.group_plots import plot_smooths

    return plot_smooths(fit, level)


_KINDS: dict[str, Callable[..., "Figure"]] = {
    "diagnostics": plot_diagnostics,
    "coefficients": plot_coefficients,
    "forest": plot_forest,
    "effects": plot_effects,
    "path": plot_path,
    "roc": _plot_roc,
    "survival": _plot_survival,
    "random_effects": _plot_random_effects,
    "absorbed": _plot_absorbed,
    "smooths": _plot_smooths,
}
