"""Two groups' rates, from district totals that never show the groups apart."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fitproof.arrays import Floats, non_negative, shared_index, vector
from fitproof.display import text
from fitproof.display.document import Block, Equation, Grid, Heading, Paragraph
from fitproof.display.figures import new_figure
from fitproof.display.language import local, say
from fitproof.errors import InputError
from fitproof.models.results.result import Result, verdict_sentence
from fitproof.operators.triangular import DATA_ROUNDING
from fitproof.solve.problem import minimize
from fitproof.solve.solution import Solution
from fitproof.terms.constraints import Box
from fitproof.terms.losses import SquaredError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GROUPS = ["group", "others"]
_TITLES = {"group": say("group", "目标群体"), "others": say("others", "其他人群")}
# A rate this close to a bound is on it.
_ON_BOUND = 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class EcologicalFit(Result):
    """The rate of the outcome in the group and among the others.

    Attributes
    ----------
    rates, unconstrained : Series
        Goodman's estimate within [0, 1], and without that constraint.
    bounds : DataFrame
        The `lower` and `upper` bound on each overall rate. They assume nothing.
    districts : DataFrame
        The data, and each district's bounds; NaN where it has nobody of that kind.
    solution : Solution
    """

    rates: pd.Series
    unconstrained: pd.Series
    bounds: pd.DataFrame
    districts: pd.DataFrame
    solution: Solution

    @property
    def was_constrained(self) -> bool:
        """Whether plain least squares gave a rate outside [0, 1]."""
        return not self.unconstrained.between(-_ON_BOUND, 1 + _ON_BOUND).all()

    @property
    def outside_bounds(self) -> tuple[str, ...]:
        """Those of "group" and "others" whose estimate the district totals rule out."""
        lower, upper = self.bounds["lower"] - _ON_BOUND, self.bounds["upper"] + _ON_BOUND
        return tuple(self.rates.index[~self.rates.between(lower, upper)])

    def table(self) -> pd.DataFrame:
        """One row for the group and one for the others: the estimates beside the bounds."""
        return pd.concat([self.rates, self.bounds, self.unconstrained], axis=1)

    def blocks(self) -> list[Block]:
        count = len(self.districts)
        title = say(f"Ecological regression on {count} districts", f"{count} 个地区的生态回归")
        header = [
            "",
            say("Rate", "发生率"),
            say("Lower bound", "下界"),
            say("Upper bound", "上界"),
            say("Unconstrained", "无约束估计"),
        ]
        rows = [
            (local(_TITLES[name]), *(f"{value:.4f}" for value in row))
            for name, *row in self.table().itertuples()
        ]
        grid = Grid(header, rows, say("Rates and their bounds", "发生率的估计值及其界限"))
        return [
            Heading(title),
            grid,
            *map(Paragraph, [*self._remarks(), verdict_sentence(self.solution)]),
        ]

    def _model(self) -> list[Block]:
        outcome, share = say("outcome", "总发生率"), say("share", "占比")
        group, others = self.rates.tolist()
        meaning = say(
            "In each district, the outcome mixes the two rates by the group's share of its people.",
            "每个地区的总发生率，是两个群体的发生率按目标群体的人口占比加权的平均。",
        )
        terms = [(group, f"× {share}"), (others, f"× (1 - {share})")]
        return [
            Paragraph(meaning),
            Equation(text.equation(outcome, terms), [outcome, *(name for _, name in terms)]),
        ]

    def _remarks(self) -> list[str]:
        method = say(
            "The bounds (Duncan and Davis) follow from the totals alone. The rates (Goodman) "
            "assume that neither rate depends on the group's share of a district.",
            "上下界（Duncan-Davis 法）仅由各地区的汇总数推出。"
            "发生率（Goodman 法）则假定两个群体的发生率都与目标群体在当地的占比无关。",
        )
        doubt = say(
            "The unconstrained estimate lies outside [0, 1], which casts doubt on that "
            "assumption. The rates shown are the best fit within [0, 1].",
            "无约束估计超出了 [0, 1]，提示这一假定可能不成立。表中的发生率是 [0, 1] 内的最优拟合。",
        )
        impossible = (
            say(
                f"The estimate for the {name} lies outside its logical bounds, so it cannot be the "
                "true overall rate. Rely on the bounds.",
                f"{local(_TITLES[name])}的估计值超出了上下界，不可能是真实的总发生率，应以上下界为准。",
            )
            for name in self.outside_bounds
        )
        return [method, *[doubt] * self.was_constrained, *impossible]

    def plot(self) -> "Figure":
        """The districts with the fitted line, and the pairs of rates that each district allows."""
        figure, (fitted, tomography) = new_figure(1, 2)
        size = self.districts["size"]
        fitted.scatter(
            "share",
            "outcome",
            s=4 + 60 * size / size.max(),
            alpha=0.5,
            linewidths=0,
            data=self.districts,
        )
        fitted.plot([1, 0], self.rates.to_numpy(), color="C3")
        fitted.set(
            xlabel=say("The group's share", "目标群体的占比"),
            ylabel=say("Outcome", "总发生率"),
            title=say("Districts and fitted line", "各地区与拟合直线"),
        )
        self._draw_tomography(tomography)
        for panel in (fitted, tomography):
            panel.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        figure.legend(
            *tomography.get_legend_handles_labels(),
            loc="outside lower right",
            ncols=3,
            frameon=False,
        )
        return figure

    def _draw_tomography(self, panel: Any) -> None:
        from matplotlib.collections import LineCollection

        # One rate is highest where the other is lowest. An absent group could have any rate.
        ends = self.districts[["group_lower", "others_upper", "group_upper", "others_lower"]]
        segments = np.where(ends.isna(), [0, 1, 1, 0], ends).reshape(-1, 2, 2)
        faint = min(0.6, max(30 / len(segments), 0.02))
        lines = LineCollection(
            list(segments), linewidths=0.8, alpha=faint, label=say("A district", "单个地区")
        )
        panel.add_collection(lines)
        (left, right), (bottom, top) = self.bounds.to_numpy()
        panel.plot(
            [left, right],
            [top, bottom],
            color="black",
            lw=2,
            label=say("Overall bounds", "总体界限"),
        )
        panel.plot(*self.rates, "o", color="C3", label=say("Goodman's estimate", "Goodman 估计"))
        panel.set(
            xlabel=say("The group's rate", "目标群体的发生率"),
            ylabel=say("The others' rate", "其他人群的发生率"),
            title=say("Tomography lines", "各地区允许的发生率组合"),
        )


def ecological_regression(
    share: ArrayLike, outcome: ArrayLike, size: ArrayLike, *, weighted: bool = True
) -> EcologicalFit:
    """Estimate an outcome's rate in a group and among everyone else, from district totals.

    Minimises ½ Σ size·(b·share + w·(1 - share) - outcome)² over b and w in [0, 1]. In each
    district, b lies between max(0, share + outcome - 1)/share and min(share, outcome)/share, and w
    likewise with 1 - share. The overall bounds average these over the people concerned.

    Parameters
    ----------
    share, outcome : array_like
        For each district, the fraction of its people who are in the group, and the fraction who
        have the outcome.
    size : array_like
        The number of people in each district.
    weighted : bool
        If false, each inhabited district counts equally in the regression.
    """
    index = shared_index(share=share, outcome=outcome, size=size)
    x = _fractions(share, "share", None)
    y, people = (
        _fractions(outcome, "outcome", len(x)),
        non_negative(size, "size", len(x), "district"),
    )
    _require_variation(x[people > 0])
    shares = np.column_stack([x, 1 - x])
    loss = SquaredError(shares, y, weights=people if weighted else np.sign(people))
    solution = minimize(loss, subject_to=[Box(0, 1)])
    # As fractions of the district: the fewest and the most of each kind who have the outcome.
    most = np.minimum(shares, y[:, None])
    fewest = np.clip(y[:, None] - shares[:, ::-1], 0, most)
    columns = {"share": x, "outcome": y, "size": people}
    for k, name in enumerate(_GROUPS):
        present = np.where(shares[:, k] > 0, shares[:, k], np.nan)
        columns |= {f"{name}_lower": fewest[:, k] / present, f"{name}_upper": most[:, k] / present}
    totals = people @ shares
    return EcologicalFit(
        rates=pd.Series(solution.x, _GROUPS, name="rate", copy=True),
        unconstrained=pd.Series(minimize(loss).x, _GROUPS, name="unconstrained"),
        bounds=pd.DataFrame(
            {"lower": people @ fewest / totals, "upper": people @ most / totals}, _GROUPS
        ),
        districts=pd.DataFrame(columns, index),
        solution=solution,
    )


def _fractions(values: ArrayLike, name: str, count: int | None) -> Floats:
    fractions = vector(values, name, count, "district")
    # Parts that were summed or subtracted may pass an end by rounding.
    outside = (fractions < -DATA_ROUNDING) | (fractions > 1 + DATA_ROUNDING)
    if outside.any():
        first = int(np.argmax(outside))
        advice = " Divide percentages by 100, and counts by size." * bool(fractions[first] > 1)
        raise InputError(
            f"{name} must be a fraction from 0 to 1, but it holds {fractions[first]:.15g} at "
            f"district {first}.{advice}"
        )
    return np.clip(fractions, 0, 1)


def _require_variation(share: Floats) -> None:
    if len(share) < 2:
        raise InputError(
            f"Two rates need at least two districts of a size above zero, not {len(share)}."
        )
    if np.ptp(share) <= 4 * DATA_ROUNDING * share.max():
        raise InputError(
            f"share is {share[0]:g} in every inhabited district, so the two rates cannot be told "
            "apart. Use districts that differ in their make-up."
        )
