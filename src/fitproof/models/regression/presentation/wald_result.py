"""A test of linear restrictions, as a result that prints, plots and reports."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fitproof.display import text
from fitproof.display.language import say
from fitproof.display.phrases import p_text
from fitproof.inference.wald import SIGNIFICANT
from fitproof.models.regression.effects.restrictions import Restrictions
from fitproof.models.regression.presentation.effect_results import Derived


@dataclass(frozen=True, eq=False, repr=False)
class WaldTest(Derived):
    """A test of linear restrictions. Its table has each left side less its right side.

    Attributes
    ----------
    statistic
        F where the fit has t tests, and otherwise χ².
    df, df_residual
        The number of independent restrictions, and F's second degrees of freedom; None for χ².
    p_value
    """

    numbers: Restrictions

    @property
    def statistic(self) -> float:
        return self.numbers.statistic

    @property
    def df(self) -> int:
        return self.numbers.count

    @property
    def df_residual(self) -> float | None:
        return self.numbers.df

    @property
    def p_value(self) -> float:
        return self.numbers.p_value

    def table(self, level: float = 0.95) -> pd.DataFrame:
        return self.numbers.found.table(pd.Index(self.numbers.labels), level)

    def title(self) -> str:
        return say("Wald test", "Wald 检验")

    def _headers(self) -> dict[str, str]:
        return super()._headers() | {"estimate": say("left less right", "左边减右边")}

    def _reading(self) -> list[str]:
        if np.isnan(self.p_value) and len(self.fit.weakly_instrumented):
            return []
        if np.isnan(self.p_value):
            return [
                say(
                    "There are too few rows or clusters behind these errors for a joint test.",
                    "这些标准误所依据的观测或聚类太少，无法作联合检验。",
                )
            ]
        rest = self.df_residual
        name = f"χ²({self.df})" if rest is None else f"F({self.df}, {rest:.10g})"
        name = name if rest is None or rest == int(rest) else f"F({self.df}, {rest:.1f})"
        test = f"{name} = {text.statistic(self.statistic)}{say(', ', '，')}{p_text(self.p_value)}"
        if self.p_value < SIGNIFICANT:
            return [
                say(
                    f"{test}. At the {SIGNIFICANT:.0%} level, the data reject the hypothesis.",
                    f"{test}。按 α = {SIGNIFICANT} 的检验水准，拒绝原假设。",
                )
            ]
        return [
            say(
                f"{test}. The data do not reject the hypothesis, which does not prove it.",
                f"{test}。尚不能拒绝原假设，但这并不证明它成立。",
            )
        ]
