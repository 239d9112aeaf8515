"""The coefficients and the held-out error along a penalty's path."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fitproof.display.figures import new_figure, short
from fitproof.display.language import local, say
from fitproof.display.phrases import spaced
from fitproof.errors import InputError
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.presentation.labels import column_labels, for_outcome
from fitproof.models.regression.presentation.wording import PENALTY_TITLES
from fitproof.solve.cross_validation import CrossValidation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# One for each colour below; and more grey lines than this are a solid patch.
_MOST_NAMED, _MOST_DRAWN = 8, 300
_COLOURS = [
    f"tab:{name}" for name in ("blue", "orange", "green", "red", "purple", "brown", "pink", "cyan")
]


def plot_path(fit: FittedRegression) -> "Figure":
    """Standardised coefficients against alpha, beside the cross-validation curve."""
    search = fit.cross_validation
    if search is None or fit.penalty is None:
        raise InputError(
            say(
                'A path comes from a penalty with alpha="cv" or "cv_1se".',
                '只有带惩罚且 alpha="cv" 或 "cv_1se" 的拟合才有系数路径。',
            )
        )
    figure, (path, error) = new_figure(1, 2)
    figure.set_figwidth(11.5)
    _draw_coefficients(path, fit, search)
    _draw_error(error, search)
    for panel in (path, error):
        panel.set(xscale="log", xlabel=say("alpha", "惩罚系数 α"))
    path.axvline(fit.alpha, color="0.3", linestyle="--", linewidth=1)
    heading, kind = fit.family.heading(short(fit.response)), local(PENALTY_TITLES[fit.penalty.kind])
    figure.suptitle(say(f"{heading}: {kind} path", spaced(heading, "：", kind, "的系数路径")))
    return figure


def _draw_coefficients(panel: Any, fit: FittedRegression, search: CrossValidation) -> None:
    sample = fit.training.estimate.sample
    loss = fit.family.penalised_loss(sample)
    paths, names = (
        search.path.x.reshape(len(search.strengths), -1) * loss.spread(),
        column_labels(fit),
    )
    if paths.shape[1] > len(names):  # A coefficient for each class.
        names = [for_outcome(name, level) for name in names for level in fit.family.classes]
    # The largest at the chosen alpha come first, and then those that grow the largest.
    chosen = np.abs(paths[np.argmax(search.strengths == fit.alpha)])
    order = np.lexsort((np.abs(paths).max(axis=0), chosen))[::-1]
    named, others = order[:_MOST_NAMED], order[_MOST_NAMED:_MOST_DRAWN]
    panel.plot(search.strengths, paths[:, others], color="0.8", linewidth=0.7)
    panel.set_prop_cycle(color=_COLOURS)
    lines = panel.plot(search.strengths, paths[:, named])
    labels = [short(names[j]) for j in named]
    panel.legend(lines, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    panel.set_ylabel(say("coefficient of the standardised column", "自变量标准化后的系数"))


def _draw_error(panel: Any, search: CrossValidation) -> None:
    error, spread = search.error, search.std_error
    shown = np.isfinite(error + spread)
    alphas, error, spread = search.strengths[shown], error[shown], spread[shown]
    panel.fill_between(alphas, error - spread, error + spread, alpha=0.2, linewidth=0)
    panel.plot(alphas, error)
    least, near = say("least", "损失最小"), say("one SE", "一倍标准误")
    for alpha, style, name in [(search.best, "--", least), (search.one_se, ":", near)]:
        panel.axvline(
            alpha, color="0.3", linestyle=style, linewidth=1, label=f"{name}: {alpha:.3g}"
        )
    panel.legend(frameon=False)
    panel.set_ylabel(say("held-out loss ± standard error", "交叉验证损失 ± 标准误"))
