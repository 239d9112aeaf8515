"""Held-out predictions against what was observed."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fitproof.display.figures import GUIDE, dots, new_figure, short
from fitproof.display.language import say
from fitproof.display.phrases import spaced
from fitproof.models.regression.diagnostics.classification import confusion, roc
from fitproof.models.regression.refitting.refit import Predicted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The colours in matplotlib's cycle, which is also as many counts as a row of cells can show.
_MOST_NAMED = 10
_GROUPS = 10


def plot_held_out(held: Predicted, response: str) -> "Figure":
    family, name = held.family, short(response)
    figure, panels = new_figure(1, 1 + family.is_classifier)
    if family.is_classifier:
        _curves(panels[0], held)
        (_cells if family.outputs else _calibration)(panels[1], held)
    elif family.risk_sign:
        _times(panels[0], held, name)
    else:
        dots(panels[0], held.fitted, held.sample.y)
        panels[0].axline((middle := np.median(held.sample.y), middle), slope=1, **GUIDE)
        panels[0].set(xlabel=say("predicted", "预测值"), ylabel=say("observed", "实测值"))
    figure.suptitle(say(f"Held-out predictions of {name}", spaced(name, "的样本外预测")))
    return figure


def _curves(panel: Any, held: Predicted) -> None:
    table, lines, names = confusion(held, None), [], []
    totals = table.sum(axis=1)
    for level in table.index[int(len(table) == 2) :]:
        if 0 < totals[level] < totals.sum():
            curve = roc(held, level)
            lines += panel.plot(curve["false_positive_rate"], curve["true_positive_rate"])
            names.append(short(level))
    panel.plot([0, 1], [0, 1], **GUIDE)
    panel.set(xlabel=say("false positive rate", "1 − 特异度"), title=say("ROC", "ROC 曲线"))
    panel.set(ylabel=say("true positive rate", "灵敏度"))
    if 1 < len(lines) <= _MOST_NAMED:
        panel.legend(lines, names, loc="lower right", frameon=False)


def _calibration(panel: Any, held: Predicted) -> None:
    """The share of successes in each tenth of the rows, from the least likely up."""
    y, w = held.sample.y, held.sample.w
    cases = max(len(y), int(w.sum()))  # A row of grouped data weighs its trials.
    groups = np.array_split(np.argsort(held.fitted), min(_GROUPS, max(cases // 10, 2), len(y)))
    means = [[np.average(x[own], weights=w[own]) for own in groups] for x in (held.fitted, y)]
    panel.plot([0, 1], [0, 1], **GUIDE)
    panel.plot(*means, "o-", ms=4.5)
    panel.set(xlabel=say("predicted chance", "预测概率"), ylabel=say("observed share", "实际比例"))
    panel.set_title(say("Calibration", "校准曲线"))


def _cells(panel: Any, held: Predicted) -> None:
    """The confusion table, shaded by each cell's share of its observed class."""
    table = confusion(held, None)
    counts, names = table.to_numpy(), list(map(short, table.index))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    panel.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    panel.set(xlabel=say("predicted", "预测类别"), ylabel=say("observed", "实际类别"))
    panel.set_title(say("Confusion", "混淆矩阵"))
    if len(names) <= _MOST_NAMED:
        panel.set_xticks(range(len(names)), names, rotation=30, ha="right")
        panel.set_yticks(range(len(names)), names)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            label = f"{count:.0f}" if count >= 100 else f"{count:.3g}"
            panel.text(column, row, label, ha="center", va="center", color=colour, size="small")


def _times(panel: Any, held: Predicted, name: str) -> None:
    sample, risk = held.sample, held.family.risk_sign * held.eta
    for code, label in enumerate((say("censored", "删失"), say("event", "事件发生"))):
        own = sample.event == code
        dots(panel, risk[own], sample.y[own], label=label, color=("0.6", "C0")[code])
    panel.set(xlabel=say("predicted risk score", "预测的风险得分"), ylabel=name)
    panel.legend(frameon=False)
