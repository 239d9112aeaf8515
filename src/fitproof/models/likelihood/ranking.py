"""Several distributions fitted to one sample, in order of AIC."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fitproof.display.document import Block, Heading, Paragraph, Section
from fitproof.display.language import say
from fitproof.models.likelihood.fit import LOG_LIKELIHOOD, DistributionFit
from fitproof.models.likelihood.plots import plot_distributions
from fitproof.models.results.result import Result, grid_of
from fitproof.solve.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HEADERS = {
    "parameters": say("parameters", "参数个数"),
    "log_likelihood": LOG_LIKELIHOOD,
    "aic": "AIC",
    "delta_aic": "ΔAIC",
    "weight": say("weight", "权重"),
    "bic": "BIC",
}


@dataclass(frozen=True, eq=False, repr=False)
class DistributionRanking(Result):
    """
    Attributes
    ----------
    fits : dict
        Each candidate's fit by its name, the best first.
    refused : dict
        Each other candidate's reason for having none.
    """

    fits: dict[str, DistributionFit]
    refused: dict[str, str]

    _caption = say(
        "The sample under the best distributions, and the best one's Q-Q plot",
        "样本与排名靠前的分布，以及最佳分布的 Q-Q 图",
    )

    @property
    def best(self) -> DistributionFit:
        """The least AIC, unless a count and a measurement fit about equally well."""
        return next(iter(self.fits.values()))

    @property
    def coef(self) -> pd.Series:
        """The best fit's parameters."""
        return self.best.coef

    @property
    def solution(self) -> Solution:
        return self.best.solution

    def table(self) -> pd.DataFrame:
        """A row for each fit. `weight` is exp(-ΔAIC/2), as a share of its sum."""
        rows = [(fit.k, fit.log_likelihood, fit.aic, fit.bic) for fit in self.fits.values()]
        table = pd.DataFrame(rows, list(self.fits), ["parameters", "log_likelihood", "aic", "bic"])
        delta = table["aic"] - table["aic"].min()
        support = np.exp(-delta / 2)
        return table.assign(delta_aic=delta, weight=support / support.sum())[list(_HEADERS)]

    def blocks(self) -> list[Block]:
        variable, table = self.best.variable, self.table()
        table["weight"] = [f"{weight:.3f}" for weight in table["weight"]]
        remarks = [
            say(
                "A lower AIC is better, and a difference under 2 is slight. The best of these may "
                "still fit badly: see the Q-Q plot.",
                "AIC 越小越好，相差不到 2 可视为相当。排名第一的分布也可能拟合不佳，请查看 Q-Q "
                "图。",
            ),
            *(
                say(f"Not ranked: {k}. {v}", f"未参与排名：{k}。{v}")
                for k, v in self.refused.items()
            ),
        ]
        if self.best.aic > table["aic"].min():
            remarks.insert(0, self._preference())
        return [
            Heading(
                say(f"Distributions of {variable}, by AIC", f"{variable} 的候选分布（按 AIC 排序）")
            ),
            grid_of(table, say("Ranking", "排名"), _HEADERS),
            *map(Paragraph, remarks),
            *self.best.blocks(),
        ]

    def _preference(self) -> str:
        name = self.best.name
        if self.best.discrete:
            return say(
                f"{name} comes first because small whole numbers are usually counts, and no "
                "continuous law fits far better. If they are measurements, give discrete=False "
                "(--no-discrete).",
                f"较小的整数通常是计数，且没有哪个连续分布拟合得好很多，因此 {name} 排在首位；"
                "若是测量值，请指定 discrete=False（--no-discrete）。",
            )
        return say(
            f"{name} comes first because whole numbers of this size are usually rounded "
            "measurements, and no law of counts fits far better. If they are counts, give "
            "discrete=True (--discrete).",
            f"这样大小的整数通常是取整后的测量值，且没有哪个计数分布拟合得好很多，因此 {name} "
            "排在首位；若是计数，请指定 discrete=True（--discrete）。",
        )

    def _data(self) -> list[Section]:
        return self.best._data()

    def _model(self) -> list[Block]:
        return self.best._model()

    def plot(self) -> "Figure":
        """The histogram under the three best densities, and the best one's Q-Q plot."""
        estimates = {label: fit.estimate for label, fit in self.fits.items()}
        return plot_distributions(estimates, self.best.sample)

    def save(self, path: Any) -> None:
        """Write the best fit as JSON."""
        self.best.save(path)
