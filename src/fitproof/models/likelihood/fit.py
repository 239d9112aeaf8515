"""A fitted distribution."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from fitproof.arrays import Floats
from fitproof.display import text
from fitproof.display.document import Block, Equation, Paragraph, Picture, Section
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference.estimates import Estimates
from fitproof.inference.wald import critical_value
from fitproof.models.likelihood import plots, profile, summary
from fitproof.models.likelihood.estimate import Estimate
from fitproof.models.likelihood.sample import Sample
from fitproof.models.results.result import Result
from fitproof.models.results.sections import data_section
from fitproof.solve.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEVEL = 0.95


@dataclass(frozen=True, eq=False, repr=False)
class DistributionFit(Estimates, Result):
    """The parameters under which a sample is most likely.

    Attributes
    ----------
    coef, std_error : Series
        Every parameter, held or not. The errors come from the observed information, and are NaN
        where they would not be valid.
    n, log_likelihood, aic, bic
        n is the sum of the weights. AIC is 2k - 2·log L, and BIC is k·log n - 2·log L, for k
        estimated parameters.
    name, variable : str
        The distribution's name, and the sample's.
    fixed : tuple of str
        The parameters that were held.
    irregular : dict
        The estimates that have no standard error, each with its cause: "bound", "edge" (of the
        support), "kink" or "whole" (a whole number).
    solution : Solution
        For the problem of minimising -log L.
    """

    name: str
    variable: str
    discrete: bool
    is_scipy: bool
    names: tuple[str, ...]
    parameters: Floats
    root: Floats | None
    fixed: tuple[str, ...]
    irregular: dict[str, str]
    spikes_elsewhere: bool
    statistics: dict[str, Any]
    notes: tuple[str, ...]
    solution: Solution
    estimate: Estimate | None = None
    profiles: dict[float, Floats] = field(default_factory=dict)
    df: None = None
    sample: Sample | None = None

    @property
    def distribution(self) -> Any:
        """SciPy's frozen distribution at the estimate, for its cdf, ppf, rvs and the rest."""
        if self.is_scipy:
            return getattr(stats, self.name)(*self.parameters)
        if self.estimate is None or self.estimate.surface.family.scipy is None:
            raise InputError(f"{self.name} is not one of SciPy's distributions. Call it with coef.")
        return self.estimate.surface.family.scipy(*self.parameters)

    @property
    def limits(self) -> Floats:
        """The 95% profile limits: a row for each parameter."""
        return self.conf_int().to_numpy()

    def conf_int(self, level: float = LEVEL, method: str = "profile") -> pd.DataFrame:
        """Confidence intervals, in the columns `lower` and `upper`.

        "profile" gives the values of each parameter at which the log-likelihood, maximised over
        the others, is χ²₁(level)/2 below its peak. "wald" gives estimate ± z·std_error.
        """
        if method not in ("profile", "wald"):
            raise InputError(f'method must be "profile" or "wald", not {method!r}.')
        if method == "wald":
            return super().conf_int(level)
        critical_value(level, None)  # Refuses a level that is no probability.
        if level not in self.profiles:
            if self.estimate is None:
                raise InputError(
                    'A saved fit has profile intervals only at 95%. Use method="wald", or refit.'
                )
            free = [j for j, name in enumerate(self.names) if name not in self.fixed]
            self.profiles[level] = profile.intervals(self.estimate, free, level)
        return pd.DataFrame(self.profiles[level], list(self.names), ["lower", "upper"], copy=True)

    def table(self, level: float = LEVEL) -> pd.DataFrame:
        """A row for each parameter: estimate, standard error and profile interval."""
        return pd.DataFrame(pd.concat([self.coef, self.std_error, self.conf_int(level)], axis=1))

    def blocks(self) -> list[Block]:
        return summary.blocks(self)

    def plot(self) -> "Figure":
        """The sample's histogram under the fitted density, and a Q-Q plot."""
        return plots.draw({self.name: self})

    def _data(self) -> list[Section]:
        if self.sample is None or (read := self.sample.read) is None:
            return []
        return [data_section(read.table, self.sample.columns, read.rows, summary.left_out(self))]

    def _model(self) -> list[Block]:
        values = ", ".join(f"{name} = {text.number(value)}" for name, value in self.coef.items())
        meaning = say(
            "The parameters θ maximise the log-likelihood Σ log f(x; θ), where f is the "
            "distribution's density or probability.",
            "参数 θ 使对数似然 Σ log f(x; θ) 达到最大，其中 f 是该分布的密度或概率。",
        )
        return [Equation([f"{self.variable} ∼", f"{self.name}({values})"]), Paragraph(meaning)]

    def _pictures(self) -> list[Block]:
        caption = say(
            "The sample under the fitted distribution, and a Q-Q plot",
            "样本与拟合分布的对比及 Q-Q 图",
        )
        return [] if self.estimate is None else [Picture(self.plot, caption)]

    def save(self, path: Any) -> None:
        """Write the fit as JSON, without its sample. `fitproof.load` reads it back."""
        from fitproof.models.saving.file import save

        save(self, "likelihood", path)

    @property
    def is_normalised(self) -> bool:
        """Whether the density sums to 1, without which its AIC means nothing."""
        return bool(np.abs(self.statistics.get("total_probability", 1) - 1) < 0.05)
