"""The picture of a recommender."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.display.figures import GUIDE, new_figure
from fitproof.display.language import local, say
from fitproof.models.ratings.summary import BIASES_ONLY, RMSE, WITH_FACTORS
from fitproof.models.ratings.tuning import Validation

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_ratings(user_bias: Floats, item_bias: Floats, held: Validation | None) -> "Figure":
    if held is None or len(held.path) == 1:
        figure, axes = new_figure()
    else:
        figure, axes = new_figure(1, 2)
        _path(axes[0], held)
    _biases(axes[-1], user_bias, item_bias)
    return figure


def _path(panel: Any, held: Validation) -> None:
    tried = held.path[1:]
    panel.semilogx(tried["penalty"], tried["rmse"], "o-", ms=4, label=local(WITH_FACTORS))
    panel.axhline(held.baseline_rmse, label=local(BIASES_ONLY), **GUIDE)
    if math.isfinite(held.penalty):
        panel.plot(
            held.penalty, held.rmse, "o", ms=11, mfc="none", c="C3", label=say("used", "所用的值")
        )
    ticks = tried["penalty"][:: len(tried) // 7 + 1]
    panel.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
    panel.minorticks_off()
    panel.set(
        xlabel=say("penalty", "惩罚系数"),
        ylabel=local(RMSE),
        title=say("Error by penalty", "误差随惩罚系数的变化"),
    )
    panel.legend(frameon=False)


def _biases(panel: Any, user_bias: Floats, item_bias: Floats) -> None:
    sides = {say("users", "用户"): user_bias, say("items", "物品"): item_bias}
    reach = max(np.abs(bias).max() for bias in sides.values()) or 1.0
    for label, bias in sides.items():
        shares = np.full(len(bias), 100 / len(bias))
        panel.hist(bias, np.linspace(-reach, reach, 32), weights=shares, alpha=0.55, label=label)
    panel.set(
        xlabel=say("bias, in rating points", "偏置（分）"),
        ylabel=say("share (%)", "占比（%）"),
        title=say("How users and items differ", "用户与物品的偏置分布"),
    )
    panel.legend(frameon=False)
