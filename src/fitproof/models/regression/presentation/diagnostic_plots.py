"""The diagnostic panel: whichever views of the residuals and of influence the fit has."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fitproof.arrays import Floats
from fitproof.display.document import Picture
from fitproof.display.figures import GUIDE, dots, new_figure, share_of, short
from fitproof.display.language import local, say
from fitproof.errors import InputError
from fitproof.models.regression.diagnostics.checks import INFLUENTIAL, Checks
from fitproof.models.regression.fitted import FittedRegression, Training
from fitproof.models.regression.presentation.wording import heading_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# More names would cover the points.
_NAMED = 3


def plot_diagnostics(fit: FittedRegression) -> "Figure":
    """Residuals against the fit, their distribution and spread, and each row's influence."""
    rows = _Rows.of(fit)
    views = rows.views(is_measured=fit.family.is_measured)
    if not views:
        raise InputError(
            say(
                'This fit has no residuals or influence to draw. Use kind="roc".',
                '该拟合没有可绘制的残差或影响度。请用 kind="roc"。',
            )
        )
    figure, panels = new_figure(
        *((2, len(views) // 2) if len(views) in (4, 6) else (1, len(views)))
    )
    for view, panel in zip(views, panels, strict=True):
        view(panel)
    figure.suptitle(heading_of(fit, short(fit.response)))
    return figure


def residual_picture(fit: FittedRegression) -> Picture:
    caption = say(
        "Diagnostic plots, with the most extreme rows named", "诊断图（标出了最极端的几个观测）"
    )
    return Picture(lambda: plot_diagnostics(fit), caption)


@dataclass(frozen=True, eq=False)
class _Rows:
    """Each row's numbers. One that the fit lacks is a column of NaN."""

    training: Training
    eta: Floats
    residuals: Floats
    leverage: Floats
    cooks: Floats
    eta_name: str
    residual_name: str
    effects: dict[tuple[str, str], pd.Series]

    @classmethod
    def of(cls, fit: FittedRegression) -> "_Rows":
        estimate, checks = fit.training.estimate, None if fit.penalty else Checks.of(fit)
        residuals, leverage, cooks = (
            np.full(estimate.sample.n, getattr(checks, name, None), float)
            for name in ("studentized_residual", "leverage", "cooks_distance")
        )
        name, is_measured = say("studentised residual", "学生化残差"), fit.family.is_measured
        if np.isnan(residuals).all() and fit.family.residual_name is not None:
            residuals, name = fit.family.residuals(estimate), local(fit.family.residual_name)
        eta_name = (
            say("fitted value", "拟合值") if is_measured else say("linear predictor", "线性预测值")
        )
        numbers = estimate.eta, residuals, leverage, cooks
        return cls(
            fit.training, *numbers, eta_name, name, (checks and checks.standardized_effects) or {}
        )

    def views(self, is_measured: bool) -> list[Callable[[Any], None]]:
        residuals, leverage, cooks = (
            np.isfinite(each).any() for each in (self.residuals, self.leverage, self.cooks)
        )
        possible = [
            (self._against_fit, residuals),
            (self._against_normal, residuals and is_measured),
            (self._spread, residuals and is_measured),
            (self._against_leverage, leverage and cooks),
            (self._influence, cooks and (bool(self.effects) or not is_measured)),
            (self._of_groups, bool(self.effects)),
        ]
        return [view for view, has_numbers in possible if has_numbers]

    def _against_fit(self, panel: Any) -> None:
        self._scatter(panel, self.eta, self.residuals, np.abs(self.residuals))
        _trend(panel, self.eta, self.residuals)
        panel.axhline(0, **GUIDE)
        panel.set(title=say("Residuals", "残差图"), xlabel=self.eta_name, ylabel=self.residual_name)

    def _against_normal(self, panel: Any) -> None:
        ranks = pd.Series(self.residuals).rank(method="first").to_numpy()
        expected = ndtri((ranks - 0.5) / np.nanmax(ranks))
        self._scatter(panel, expected, self.residuals, np.abs(self.residuals))
        low, high = np.percentile(self.residuals[np.isfinite(self.residuals)], [25, 75])
        panel.axline((ndtri(0.25), low), (ndtri(0.75), high), **GUIDE)
        panel.set(
            title=say("Normality", "正态 Q-Q 图"),
            xlabel=say("normal quantile", "正态分位数"),
            ylabel=self.residual_name,
        )

    def _of_groups(self, panel: Any) -> None:
        for k, ((group, term), values) in enumerate(self.effects.items()):
            expected = ndtri((np.arange(len(values)) + 0.5) / len(values))
            label = short(group if term == "Intercept" else f"{term} | {group}")
            panel.plot(expected, np.sort(values), ".", color=f"C{k}", label=label)
        panel.axline((0, 0), (1, 1), **GUIDE)
        panel.legend(panel.lines[:-1], [line.get_label() for line in panel.lines[:-1]], fontsize=8)
        panel.set(
            title=say("Normality of random effects", "随机效应的正态 Q-Q 图"),
            xlabel=say("normal quantile", "正态分位数"),
            ylabel=say("standardised effect", "标准化的随机效应"),
        )

    def _spread(self, panel: Any) -> None:
        roots = np.sqrt(np.abs(self.residuals))
        self._scatter(panel, self.eta, roots, roots)
        _trend(panel, self.eta, roots)
        panel.set(
            title=say("Spread", "位置-尺度图"),
            xlabel=self.eta_name,
            ylabel=f"√|{self.residual_name}|",
        )

    def _against_leverage(self, panel: Any) -> None:
        self._scatter(panel, self.leverage, self.residuals, self.cooks, give_size=True)
        heavy = self.cooks > INFLUENTIAL
        panel.plot(self.leverage[heavy], self.residuals[heavy], "o", color="C3", markersize=5)
        panel.axhline(0, **GUIDE)
        panel.set(
            title=say("Influence (D is Cook's distance)", "强影响点（D 为 Cook 距离）"),
            xlim=(0, None),
        )
        panel.set(xlabel=say("leverage", "杠杆值"), ylabel=self.residual_name)

    def _influence(self, panel: Any) -> None:
        self._scatter(panel, np.arange(len(self.cooks), dtype=float), self.cooks, self.cooks)
        panel.set(title=say("Influence by row", "各观测的影响"), xlabel=say("position", "观测顺序"))
        panel.set_ylabel(say("Cook's distance", "Cook 距离"))

    def _label(self, place: int) -> str:
        """As the findings name the row."""
        label, lines = short(self.training.index[place]), self.training.table.lines
        return label if lines is None else say(label, f"第 {lines[self.training.rows[place]]} 行")

    def _scatter(
        self, panel: Any, x: Floats, y: Floats, size: Floats, give_size: bool = False
    ) -> None:
        """Draw the rows, and name those of greatest size."""
        finite = np.flatnonzero(np.isfinite(x) & np.isfinite(y) & np.isfinite(size))
        dots(panel, x[finite], y[finite])
        panel.margins(0.08)
        named = finite[np.argsort(-size[finite], kind="stable")[:_NAMED]]
        texts = [self._label(k) + f" (D {size[k]:.2g})" * give_size for k in named]
        if len(finite):
            _name_points(panel, texts, x[named], y[named], x[finite], y[finite])


def _name_points(
    panel: Any, texts: list[str], x: Floats, y: Floats, all_x: Floats, all_y: Floats
) -> None:
    """Each name goes towards the middle, and drops a line if it would cover the one above."""
    across, up = share_of(x, all_x), share_of(y, all_y)
    taken: list[tuple[float, float]] = []
    for k in np.argsort(-up):
        near = [height for place, height in taken if abs(place - across[k]) < 0.35]
        height = min([up[k], *(each - 0.06 for each in near)])
        taken.append((across[k], height))
        is_left = across[k] > 0.6
        panel.annotate(
            texts[k],
            (x[k], y[k]),
            (-5 if is_left else 5, 180 * (height - up[k])),
            textcoords="offset points",
            ha="right" if is_left else "left",
            va="center",
            fontsize=8,
            bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5},
        )


def _trend(panel: Any, x: Floats, y: Floats) -> None:
    """The means of equal groups along x."""
    rows = np.flatnonzero(np.isfinite(y))
    count = min(int(len(rows) ** (1 / 3)), 25)
    if count >= 3:
        points = pd.DataFrame({"x": x[rows], "y": y[rows]})
        # Equal values of x share a group, whatever the order of the rows.
        means = points.groupby(points["x"].rank() * count // (len(rows) + 1)).mean()
        panel.plot(means["x"], means["y"], color="C1")
