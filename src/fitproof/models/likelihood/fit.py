"""A fitted distribution, and what it says about itself."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from fitproof.arrays import Floats
from fitproof.display import text
from fitproof.display.document import Block, Equation, Facts, Heading, Paragraph, Picture, Section
from fitproof.display.language import joined, say
from fitproof.errors import InputError
from fitproof.inference.estimates import Estimates
from fitproof.inference.wald import critical_value
from fitproof.lazy import deferred
from fitproof.models.likelihood import profile
from fitproof.models.likelihood.estimate import Maximum
from fitproof.models.likelihood.plots import plot_distributions
from fitproof.models.likelihood.sample import CountedSample
from fitproof.models.results.result import Result, grid_of
from fitproof.models.results.sections import data_section
from fitproof.solve.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEVEL = 0.95
LOG_LIKELIHOOD = say("log-likelihood", "对数似然")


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
    fixed: tuple[str, ...]
    irregular: dict[str, str]
    spikes_elsewhere: bool
    statistics: dict[str, Any]
    notes: tuple[str, ...]
    solution: Solution
    root: Floats | None = deferred()
    estimate: Maximum | None = deferred(None)
    profiles: dict[float, Floats] = field(default_factory=dict)
    df: None = None
    sample: CountedSample | None = deferred(None)

    @property
    def distribution(self) -> Any:
        """SciPy's frozen distribution at the estimate, for its cdf, ppf, rvs and the rest."""
        if self.is_scipy:
            return getattr(stats, self.name)(*self.parameters)
        if self.estimate is None or self.estimate.surface.family.scipy is None:
            raise InputError(
                say(
                    f"{self.name} is not one of SciPy's distributions. Call it with coef.",
                    f"{self.name} 不是 SciPy 的分布。请用 coef 直接调用它。",
                )
            )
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
            raise InputError(
                say(
                    f'method must be "profile" or "wald", not {method!r}.',
                    f'method 必须是 "profile" 或 "wald"，不能是 {method!r}。',
                )
            )
        if method == "wald":
            return super().conf_int(level)
        critical_value(level, None)  # Refuses a level that is no probability.
        if level not in self.profiles:
            if self.estimate is None:
                raise InputError(
                    say(
                        'A saved fit has profile intervals only at 95%. Use method="wald", or '
                        "refit.",
                        '保存的拟合只有 95% 的剖面似然区间。请用 method="wald"，或重新拟合。',
                    )
                )
            free = [j for j, name in enumerate(self.names) if name not in self.fixed]
            self.profiles[level] = profile.intervals(self.estimate, free, level)
        return pd.DataFrame(self.profiles[level], list(self.names), ["lower", "upper"], copy=True)

    def table(self, level: float = LEVEL) -> pd.DataFrame:
        """A row for each parameter: estimate, standard error and profile interval."""
        return pd.DataFrame(pd.concat([self.coef, self.std_error, self.conf_int(level)], axis=1))

    def blocks(self) -> list[Block]:
        return _summary(self)

    def plot(self) -> "Figure":
        """The sample's histogram under the fitted density, and a Q-Q plot."""
        return plot_distributions({self.name: self.estimate}, self.sample)

    def _data(self) -> list[Section]:
        if self.sample is None or (read := self.sample.read) is None:
            return []
        return [data_section(read.table, self.sample.columns, read.rows, _left_out(self))]

    def _model(self) -> list[Block]:
        values = ", ".join(f"{name} = {text.number(value)}" for name, value in self.coef.items())
        meaning = say(
            "The parameters θ maximise the log-likelihood Σ log f(x; θ), where f is the "
            "distribution's density or probability.",
            "参数 θ 使对数似然 Σ log f(x; θ) 达到最大，其中 f 是该分布的密度或概率。",
        )
        return [
            Equation([f"{self.variable} ∼", f"{self.name}({values})"], [self.variable]),
            Paragraph(meaning),
        ]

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
        # The total comes from a rough quadrature, and a forgotten constant is mostly far larger.
        return bool(np.abs(self.statistics.get("total_probability", 1) - 1) < 0.05)


def _summary(fit: DistributionFit) -> list[Block]:
    title = say(
        f"Maximum likelihood: {fit.name} fitted to {fit.variable}",
        f"极大似然估计：用 {fit.name} 分布拟合 {fit.variable}",
    )
    figures = {"n": fit.n, LOG_LIKELIHOOD: fit.log_likelihood, "AIC": fit.aic, "BIC": fit.bic}
    remarks = [*_left_out(fit), *_rounding(fit), *_errors(fit), *_cautions(fit), _verdict(fit)]
    return [
        Heading(title),
        grid_of(fit.table(), say("Parameters", "参数估计")),
        Facts([(label, text.number(value)) for label, value in figures.items()]),
        *map(Paragraph, remarks),
    ]


def _left_out(fit: DistributionFit) -> list[str]:
    found = list(fit.notes)
    for count, why, chinese in (
        (fit.n_missing, "a missing value", "含缺失值"),
        (fit.n_weightless, "a weight of zero", "权重为零"),
    ):
        english = f"{count} {'row' if count == 1 else 'rows'} left out for {why}."
        found += [say(english, f"已剔除{chinese}的 {count} 行。")] * bool(count)
    return found


def _rounding(fit: DistributionFit) -> list[str]:
    if not (step := fit.statistics.get("step")):
        return []
    return [
        say(
            f"The values are taken as rounded to the nearest {step:.15g}: each has the probability "
            "of its interval, so the AIC compares with that of a law of counts.",
            f"样本视为按间隔 {step:.15g} 取整的测量值，似然取各值所在区间的概率，"
            "因此 AIC 可与计数分布比较。",
        )
    ]


def _errors(fit: DistributionFit) -> list[str]:
    found = []
    if fit.fixed:
        names = joined(fit.fixed)
        found.append(say(f"Held fixed, not estimated: {names}.", f"固定不估计的参数：{names}。"))
    if not np.isnan(fit.limits).all():
        found.append(say("The intervals are profile-likelihood ones.", "区间为轮廓似然区间。"))
    found += [_irregular(name, kind) for name, kind in fit.irregular.items()]
    has_errors = fit.std_error.notna().any()
    if has_errors and {"bound", "edge"} & set(fit.irregular.values()):
        found.append(
            say(
                "The other errors and intervals take that as known.",
                "其余参数的标准误和区间视其为已知。",
            )
        )
    if not has_errors and len(fit.fixed) + len(fit.irregular) < len(fit.names):
        found.append(
            say(
                "The curvature of the likelihood gives no valid standard errors here.",
                "此时无法由似然函数的曲率得到有效的标准误。",
            )
        )
    return found


def _irregular(name: str, kind: str) -> str:
    english, chinese = {
        "bound": ("lies on a bound", "位于取值范围的边界上"),
        "edge": ("is set by the sample's most extreme value", "由样本的极端值决定"),
        "kink": ("lies where the likelihood is not smooth", "位于似然函数不光滑之处"),
        "whole": ("is a whole number", "只能取整数"),
    }[kind]
    return say(
        f"{name} {english}, so it has no standard error.", f"{name} {chinese}，因此没有标准误。"
    )


def _cautions(fit: DistributionFit) -> list[str]:
    found = []
    if fit.spikes_elsewhere:
        found.append(
            say(
                "Elsewhere the likelihood is unbounded, where the density spikes at one value. "
                "This is the best proper peak found.",
                "密度在某个样本值处形成尖峰时，似然函数无界；这里给出的是找到的最佳正常峰值。",
            )
        )
    if not fit.is_normalised:
        total = f"{fit.total_probability:.3g}"
        found.append(
            say(
                f"The density's total is about {total}, not 1, so its AIC compares with no other. "
                "If the missing factor depends on the parameters, the estimates are wrong too.",
                f"该密度的总概率约为 {total} 而不是 1，其 AIC 不能与其他分布比较；"
                "若缺少的因子与参数有关，估计值也不正确。",
            )
        )
    return found


def _verdict(fit: DistributionFit) -> str:
    return {
        "optimal": say(
            "Verdict: optimal. No other values of the parameters make the sample more likely.",
            "结论：全局最优。任何其他参数取值都不会使样本的似然更大。",
        ),
        "local": say(
            "Verdict: local. The search ended at a peak of the likelihood. A higher one elsewhere "
            "is not ruled out.",
            "结论：局部最优。搜索停在似然的一个峰值处，但不排除别处有更高的峰。",
        ),
        "stopped": say(
            "Verdict: stopped. The search ended before it found a peak, so do not rely on this "
            "fit.",
            "结论：未收敛。搜索在找到峰值之前已停止，请勿依赖此结果。",
        ),
    }[fit.solution.status]
