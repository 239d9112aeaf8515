"""Each group's effect, and each smooth's curve. None of these plots needs the fitted rows."""

import ast
import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from fitproof.arrays import Floats
from fitproof.display.document import Block, Picture
from fitproof.display.figures import GUIDE, new_figure, short
from fitproof.display.language import joined, say
from fitproof.display.phrases import spaced
from fitproof.errors import InputError
from fitproof.inference.wald import critical_value
from fitproof.models.regression.effects.variables import names_of
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.groups.record import ByGroup, Groups, Smooth
from fitproof.models.regression.presentation.group_tables import effect_labels
from fitproof.tables.columns.table import shown
from fitproof.tables.formula.smooth_basis import columns_at

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The panels that a page holds, the groups that an axis can name, and the bars that can be seen.
_MOST_PANELS, _MOST_NAMED, _MOST_BARS = 12, 40, 400
_POINTS, _BINS = 200, 60
_Term = TypeVar("_Term", bound=ByGroup)


def group_pictures(fit: FittedRegression, groups: Groups) -> list[Block]:
    """For a report. With its rows, a fit shows its smooths in the plot of effects."""
    of_random = say(
        "Each group's random effect, with its 95% interval", "各组的随机效应及其 95% 区间"
    )
    of_smooths = say("Each smooth, with its 95% band", "各光滑项及其 95% 置信带")
    pictures = [
        (groups.random, plot_random_effects, of_random),
        (groups.absorbed, plot_absorbed, say("The absorbed effects", "吸收的固定效应")),
        (groups.smooths and fit.kept_training is None, plot_smooths, of_smooths),
    ]
    return [Picture(partial(draw, fit), caption) for has, draw, caption in pictures if has]


def plot_random_effects(fit: FittedRegression, of: Any = None, level: float = 0.95) -> "Figure":
    """Sorted, with intervals. Of thousands of groups, evenly spaced ranks show theirs."""
    lack = say(
        "This fit has no random effects. They are written as in y ~ x + (1 | g).",
        "该模型没有随机效应。随机效应的写法如 y ~ x + (1 | g)。",
    )
    terms, reach = _chosen((fit.groups or Groups()).random, of, lack), critical_value(level, None)
    views = [
        (term, *each)
        for term in terms
        for each in zip(effect_labels(term), term.values.T, term.errors.T, strict=True)
    ]
    figure, panels = _panels(len(views), terms)
    share = f"{100 * level:g}%"
    measure = say(f"effect, with {share} interval", f"随机效应及其 {share} 区间")
    for panel, (term, label, values, errors) in zip(panels, views, strict=False):
        order, count = np.argsort(values, kind="stable"), len(values)
        ranks = np.rint(np.linspace(0, count - 1, min(count, _MOST_BARS))).astype(int)
        middle, half = values[order[ranks]], reach * errors[order[ranks]]
        name, is_named = short(term.grouping.title), count <= _MOST_NAMED
        style = {} if is_named else {"linewidth": 0.6, "alpha": 0.45}
        panel.axvline(0, **GUIDE)
        panel.hlines(ranks + 1, middle - half, middle + half, **style)
        panel.plot(middle, ranks + 1, "o", ms=4 if is_named else 1.5, color="C0")
        panel.set(xlabel=measure, title=say(f"{name}: {short(label)}", f"{name}：{short(label)}"))
        if is_named:
            panel.set_yticks(ranks + 1, [short(term.labels[k]) for k in order], fontsize="small")
        else:
            some = say(f" ({len(ranks)} drawn)", f"（画出 {len(ranks)} 组）") * (len(ranks) < count)
            panel.set_ylabel(say(f"rank of {count:,} groups{some}", f"在 {count} 组中的位次{some}"))
    return figure


def plot_absorbed(fit: FittedRegression, of: Any = None) -> "Figure":
    """A few levels in their own order, as years should be; many as a histogram."""
    lack = say(
        "This fit has no absorbed effects. They are written as in y ~ x | firm.",
        "该模型没有吸收的固定效应。其写法如 y ~ x | firm。",
    )
    factors = _chosen((fit.groups or Groups()).absorbed, of, lack)
    figure, panels = _panels(len(factors), factors)
    measure = say("effect (only differences have a meaning)", "固定效应（只有相互之差有意义）")
    for panel, factor in zip(panels, factors, strict=False):
        if (count := len(factor.values)) <= _MOST_NAMED:
            panel.plot(factor.values, np.arange(count), "o", ms=4)
            panel.set_yticks(np.arange(count), list(map(short, factor.labels)), fontsize="small")
            panel.invert_yaxis()
        else:
            panel.hist(factor.values, min(math.isqrt(count) + 5, _BINS))
            panel.set_ylabel(say(f"levels, of {count:,}", f"水平数（共 {count} 个）"))
        panel.set(xlabel=measure, title=short(factor.grouping.title))
    return figure


def plot_smooths(fit: FittedRegression, level: float = 0.95) -> "Figure":
    """Each curve's own part in the linear predictor, between its outer knots."""
    if fit.groups is None or not (smooths := fit.groups.smooths):
        raise InputError(
            say(
                "This fit has no smooths. They are written as in y ~ s(x).",
                "该模型没有光滑项。光滑项的写法如 y ~ s(x)。",
            )
        )
    reach, side = critical_value(level, fit.df), short(fit.family.left_side(fit.response)[0])
    figure, panels = _panels(len(smooths))
    for panel, each in zip(panels, smooths, strict=False):
        name, x, middle, errors = _curve(fit, each)
        panel.axhline(0, **GUIDE)
        panel.plot(x, middle, linewidth=1.8)
        panel.fill_between(x, middle - reach * errors, middle + reach * errors, alpha=0.2, lw=0)
        part = say(f"part in {side}", spaced("对", side, "的贡献"))
        panel.set(xlabel=short(name), ylabel=part, title=short(each.name))
    return figure


def _curve(fit: FittedRegression, own: Smooth) -> tuple[str, Floats, Floats, Floats]:
    """Its variable's name, some values of that, and the curve there with its errors."""
    assert fit.encoder is not None
    assert fit.root is not None
    factor, columns = fit.encoder.smooths[own.name]
    state = factor.state[factor.source]
    x = np.linspace(state["knots"][0], state["knots"][-1], _POINTS)
    basis = columns_at(x, state)[np.isin(columns, fit.aliasing.kept)].T
    errors = np.linalg.norm(basis @ fit.root[own.places], axis=1)
    name = factor.column or ast.unparse(factor.argument)
    return name, x, basis @ fit.parameters[own.places], errors


def _chosen(terms: Sequence[_Term], of: Any, lack: str) -> list[_Term]:
    if not terms:
        raise InputError(lack)
    known, wanted = dict.fromkeys(each.grouping.title for each in terms), names_of(of)
    for name in wanted:
        if name not in known:
            raise InputError(
                say(
                    f"This fit has no grouping {shown(name)}. It has: {joined(known)}.",
                    f"该模型没有名为 {shown(name)} 的分组。现有的分组：{joined(known)}。",
                )
            )
    return [each for each in terms if not wanted or each.grouping.title in wanted]


def _panels(wanted: int, terms: Sequence[ByGroup] = ()) -> tuple["Figure", Any]:
    """Tall enough for the groups that are named."""
    count = min(wanted, _MOST_PANELS)
    across = 1 if count == 1 else 2 if count in (2, 4) else 3
    down = math.ceil(count / across)
    figure, panels = new_figure(down, across)
    named = max((len(t.labels) for t in terms if len(t.labels) <= _MOST_NAMED), default=0)
    figure.set_size_inches(1.2 + 3.8 * across, down * max(3.4, 1.2 + 0.15 * named))
    for panel in panels[count:]:
        panel.remove()
    if wanted > count:
        figure.suptitle(say(f"The first {count} of {wanted}", f"{wanted} 幅图中的前 {count} 幅"))
    return figure, panels[:count]
