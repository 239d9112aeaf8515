"""Marginal means and their pairs, as results that print, plot and report."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fitproof.display.language import joined, local, say, sentences
from fitproof.display.phrases import few, spaced
from fitproof.errors import InputError
from fitproof.inference.combinations import Combinations
from fitproof.lazy import lazy
from fitproof.models.regression.effects.marginal_means import MarginalMeans
from fitproof.models.regression.families.family import Ratio
from fitproof.models.regression.presentation.changes import (
    has_link,
    logged_response,
    rooted_response,
)
from fitproof.models.regression.presentation.effect_results import (
    Derived,
    is_conditional,
    predictor_words,
)
from fitproof.models.regression.presentation.wording import value_text

_CENTRAL_GROUP = say(
    "The random effects are at zero, so these are not averages over the groups.",
    "随机效应取零，因此并非对各组求得的平均值。",
)


@dataclass(frozen=True, eq=False, repr=False)
class _OfMeans(Derived):
    numbers: MarginalMeans

    @property
    def _has_link(self) -> bool:
        return self.numbers.on_link and has_link(self.fit)

    @property
    def _logged(self) -> tuple[str, float] | None:
        return None if has_link(self.fit) else logged_response(self.fit)

    def _grid_words(self) -> str:
        averaged, held = few(self.numbers.averaged), self.numbers.held.items()
        values = few([f"{name} = {value_text(v)}" for name, v in held])
        return sentences(
            say(
                f"Averaged over the levels of {averaged}.",
                spaced("已对", averaged, "的各水平求平均。"),
            )
            * bool(averaged),
            say(f"Taken at {values}.", spaced("其余变量取", values, "。")) * bool(values),
        )


@dataclass(frozen=True, eq=False, repr=False)
class Means(_OfMeans):
    """Estimated marginal means. `pairs()` compares them.

    Under a link, `estimate` is on the linear predictor's scale, as in emmeans. The columns
    `response`, `response_lower` and `response_upper` carry it back, as they do for a response
    such as log(y) or sqrt(y).
    """

    @property
    def _original(self) -> str | None:
        """The column whose logarithm or square root is the response."""
        if self._logged:
            return self._logged[0]
        return None if has_link(self.fit) else rooted_response(self.fit)

    @property
    def _is_carried_back(self) -> bool:
        return self._has_link or self._original is not None

    def table(self, level: float = 0.95) -> pd.DataFrame:
        table = self.numbers.table(self.fit, level)
        if self._original is not None:
            own, logged = table.loc[:, "response":], self._logged
            with np.errstate(over="ignore"):
                table[own.columns] = np.exp(logged[1] * own) if logged else own.clip(lower=0) ** 2
        return table if self._is_carried_back else table.loc[:, :"upper"]

    def pairs(self) -> "Pairs":
        """Each mean less each later one, with Tukey's p-values and intervals for all at once."""
        if self.numbers.size < 2:
            raise InputError(say("One mean has no pairs.", "只有一个均值，无法两两比较。"))
        return Pairs(self.fit, self.numbers)

    def title(self) -> str:
        what = self.fit.family.predicted(self.fit.response)
        names = joined(self.numbers.index.names[: self.numbers.compared])
        return say(
            f"Marginal means by {names}: {what}", spaced("按", names, "估计的边际均值：", what)
        )

    def _shown(self) -> pd.DataFrame:
        table = self.table().drop(columns=["t", "z", "p_value"], errors="ignore")
        return table.drop(columns=["lower", "upper"]) if self._is_carried_back else table

    def _headers(self) -> dict[str, str]:
        return {
            "response": say("prediction", "预测值"),
            "response_lower": say("95% lower", "95% 下限"),
            "response_upper": say("95% upper", "95% 上限"),
        }

    def _drawn(self) -> tuple[pd.DataFrame, float | None]:
        table = self.table()
        return (table.loc[:, "response":] if self._is_carried_back else super()._drawn()[0]), None

    def _reading(self) -> list[str]:
        side = predictor_words(self.fit)
        if self.fit.family.risk_sign > 0:  # The equation's baseline is a row of zeros.
            side = say("log(hazard / the average row's hazard)", "log(风险 / 平均个体的风险)")
        scale = say(
            f"The estimate and its error are of {side}. The prediction and its interval are "
            "carried back to the response's scale.",
            spaced("估计值及其标准误的尺度为", side, "；预测值及其区间已换算回因变量的尺度。"),
        )
        if (name := self._original) is not None:
            scale = say(
                f"The estimate and its error are of {side}. The prediction and its interval are "
                f"carried back to {name}, where they give a typical value and not the mean.",
                spaced("估计值及其标准误的尺度为", side, "；预测值及其区间已换算回", name)
                + "，是典型值而非均值。",
            )
        central = local(_CENTRAL_GROUP) * is_conditional(self.fit)
        return [sentences(self._grid_words(), scale * self._is_carried_back, central)]


@dataclass(frozen=True, eq=False, repr=False)
class Pairs(_OfMeans):
    """The differences between marginal means, with Tukey's p-values and simultaneous intervals."""

    @property
    def _ratio(self) -> Ratio | None:
        if self._logged:
            return Ratio("ratio", say("ratio", "比值"))
        return self.fit.family.ratio if self.numbers.on_link else None

    @lazy
    def _found(self) -> tuple[pd.Index, Combinations, pd.Series]:
        """With the number of means that take part in any comparison, in each pair's family.

        The data may determine a difference, and yet neither of its means.
        """
        (index, differences), size = self.numbers.pairs(), self.numbers.size
        pairs = np.triu_indices(size, 1)
        families, places = differences.is_determined(self.fit).reshape(-1, len(pairs[0])).nonzero()
        takes_part = np.zeros((len(self.numbers.index) // size, size), bool)
        takes_part[families, pairs[0][places]] = takes_part[families, pairs[1][places]] = True
        counts = np.maximum(takes_part.sum(axis=1), 2).repeat(len(pairs[0]))
        return index, differences.judged(self.fit), pd.Series(counts)

    def table(self, level: float = 0.95) -> pd.DataFrame:
        index, found, counts = self._found
        table = found.table(index, level, among=int(counts.max()))
        for count in set(counts) - {counts.max()}:
            is_own = (counts == count).to_numpy()
            table[is_own] = found.table(index, level, among=count)[is_own]
        if (ratio := self._ratio) is None:
            return table
        unit = self._logged[1] if self._logged else 1.0
        names = ratio.name, f"{ratio.name}_lower", f"{ratio.name}_upper"
        with np.errstate(over="ignore"):
            ratios = np.exp(unit * table[["estimate", "lower", "upper"]].to_numpy())
        return table.assign(**dict(zip(names, ratios.T, strict=True)))

    def title(self) -> str:
        names = joined(self.numbers.index.names[: self.numbers.compared])
        return say(f"Tukey's comparisons of {names}", spaced(names, "各水平的两两比较（Tukey 法）"))

    def _shown(self) -> pd.DataFrame:
        table = self.table()
        return table if table.columns[-1] == "upper" else table.drop(columns=["lower", "upper"])

    def _headers(self) -> dict[str, str]:
        found = {"estimate": say("difference", "差值"), "p_value": say("adjusted p", "校正 P 值")}
        if (ratio := self._ratio) is not None:
            found[ratio.name] = local(ratio.title)
            found[f"{ratio.name}_lower"] = say("95% lower", "95% 下限")
            found[f"{ratio.name}_upper"] = say("95% upper", "95% 上限")
        return found

    def _reading(self) -> list[str]:
        counts, side = sorted(set(self._found[2])), predictor_words(self.fit)
        size, within = (
            say(" or ", " 或 ").join(map(str, counts)),
            few(list(map(str, self._found[0].names[1:]))),
        )
        english = f"The p-values and intervals hold for all the pairs among {size} means at once"
        together = say(
            english + f", within each level of {within}" * bool(within) + ".",
            spaced("P 值和置信区间已", *("在", within, "的各水平内") * bool(within))
            + f"按 {size} 个均值的全部两两比较作了校正。",
        ) * (counts[-1] > 2 and self.fit.root is not None)
        scale = say(f"The differences are of {side}.", spaced("差值的尺度为", side, "。"))
        return [
            sentences(together, self._grid_words(), scale * (self._has_link or bool(self._logged)))
        ]
