"""The model that a user has asked for, with its options checked against each other."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import pandas as pd

from fitproof.display.language import joined, say
from fitproof.errors import InputError
from fitproof.models.regression.families import as_family, usual_family
from fitproof.models.regression.families.family import Family
from fitproof.models.regression.fitting.penalised import L1_RATIOS, PenaltyChoice
from fitproof.operators.matrix import Matrix
from fitproof.tables.formula.response import CLUSTERS

# In multiplications. OpenBLAS shares out products of 2¹⁸ or more.
_TINY_GRAM = 1 << 15


@dataclass(frozen=True, eq=False)
class Specification:
    """The arguments of `regress`, less the data. `extras` are the further columns, by role."""

    formula: str
    family: Family
    extras: dict[str, Any]
    cov: str | None
    select: Any
    penalty: PenaltyChoice | None
    cv: Any
    seed: int | None
    subset: str | None = None
    lags: int | None = None
    reml: bool = True
    is_robust: bool = False  # Whether the kind of robust errors was left open.

    @classmethod
    def of(
        cls,
        formula: str,
        family: str | Family | None,
        *,
        weights: Any,
        cluster: Any,
        cov: str | None,
        select: Any,
        penalty: str | None,
        alpha: float | str,
        l1_ratio: float,
        cv: Any,
        seed: int | None,
        subset: str | None = None,
        lags: int | None = None,
        reml: bool = True,
    ) -> "Specification":
        if not isinstance(formula, str):
            raise InputError(
                say(
                    'The formula comes first, and is text: regress("y ~ x", data).',
                    '第一个参数是文本形式的公式：regress("y ~ x", data)。',
                )
            )
        family = as_family(usual_family(formula) if family is None else family)
        if cluster is not None and cov in (None, "classical", "robust"):
            cov = "cluster"
        if is_robust := cov == "robust":
            cov = next((kind for kind in ("HC3", "HC1") if kind in family.covariances), cov)
        _check_lags(cov, lags)
        _check_covariance(family, cov, cluster is not None)
        if penalty is not None and (select is not None or cov not in (None, "classical")):
            raise InputError(
                say(
                    "A penalty chooses its own columns and has no standard errors, so it takes "
                    "neither select nor cov.",
                    "惩罚会自行选择变量，且没有标准误，因此不能与 select 或 cov 同用。",
                )
            )
        _refuse_idle_options(penalty, alpha, l1_ratio, cv)
        chosen = None if penalty is None else PenaltyChoice.of(penalty, alpha, l1_ratio)
        given = ("weights", weights), *zip(CLUSTERS, _kinds_of(cluster), strict=False)
        extras = _named_roles(family) | {role: each for role, each in given if each is not None}
        rest = subset, lags, bool(reml), is_robust
        return cls(formula, family, extras, cov, select, chosen, cv, seed, *rest)

    def is_tiny_on(self, matrix: Matrix) -> bool:
        """Whether it is one plain fit, so small that BLAS would start no thread for it."""
        is_plain = self.family.is_one_solve and self.select is None and self.penalty is None
        return is_plain and matrix.shape[0] * (matrix.shape[1] + 2) ** 2 <= _TINY_GRAM

    @property
    def weights_column(self) -> str | None:
        return weights if isinstance(weights := self.extras.get("weights"), str) else None


def _named_roles(family: Family) -> dict[str, str]:
    """A family's columns go by name, because new rows and saved models must find them again."""
    roles = family.roles()
    for role, name in roles.items():
        if not isinstance(name, str):
            raise InputError(
                say(
                    f"{role} must be the name of one column, not a {type(name).__name__}. Put the "
                    "values in a column of the data, and give its name.",
                    f"{role} 必须是一个列名，不能是 {type(name).__name__}。"
                    "请把这些值放进数据的一列，再给出列名。",
                )
            )
    return roles


def _kinds_of(cluster: Any) -> list[Any]:
    """A short list names several kinds of cluster. A long one has a label for each row."""
    if isinstance(cluster, pd.DataFrame) and 0 < cluster.shape[1] <= len(CLUSTERS):
        return [column for _, column in cluster.items()]
    if isinstance(cluster, list | tuple) and 0 < len(cluster) <= len(CLUSTERS):
        names = [each for each in cluster if isinstance(each, str)]
        if len(set(names)) == len(names) and all(hasattr(each, "__len__") for each in cluster):
            return list(cluster)
    return [cluster]


def _check_lags(cov: str | None, lags: object) -> None:
    if lags is None:
        return
    if cov != "HAC":
        raise InputError(
            say('lags has an effect only with cov="HAC".', 'lags 只能与 cov="HAC" 同用。')
        )
    if isinstance(lags, bool) or not isinstance(lags, Integral) or int(lags) < 0:
        raise InputError(
            say(
                f"lags must be a whole number from 0 up, not {lags!r}.",
                f"lags 须为非负整数，而不是 {lags!r}。",
            )
        )


def _check_covariance(family: Family, cov: str | None, has_clusters: bool) -> None:
    if cov is not None and cov not in family.covariances:
        kinds = joined(family.covariances)
        raise InputError(
            say(
                f"cov={cov!r} is not one of the {family.name} family's kinds: {kinds}.",
                f"{family.name} 模型不支持 cov={cov!r}。可用的有：{kinds}。",
            )
        )
    if has_clusters != (cov == "cluster"):
        raise InputError(
            say(
                'Clustered errors need cluster=, the column of groups, and no cov but "cluster".',
                '聚类标准误需要用 cluster= 指定分组列，且 cov 只能是 "cluster"。',
            )
        )


def _refuse_idle_options(penalty: str | None, alpha: float | str, l1_ratio: float, cv: Any) -> None:
    if penalty != "elastic_net" and l1_ratio not in (0.5, L1_RATIOS.get(str(penalty), 0.5)):
        raise InputError(
            say(
                'l1_ratio has an effect only with penalty="elastic_net".',
                'l1_ratio 只在 penalty="elastic_net" 时有效。',
            )
        )
    if penalty is None and not (isinstance(alpha, str) and alpha == "cv"):
        raise InputError(
            say(
                'alpha has no effect without a penalty. Add penalty="lasso", for one.',
                '没有惩罚时 alpha 不起作用。请指定惩罚，如 penalty="lasso"。',
            )
        )
    is_default_cv = isinstance(cv, Integral) and int(cv) == 10
    if (penalty is None or not isinstance(alpha, str)) and not is_default_cv:
        raise InputError(
            say(
                'cv has an effect only with a penalty whose alpha is "cv" or "cv_1se".',
                'cv 只在带惩罚且 alpha 为 "cv" 或 "cv_1se" 时有效。',
            )
        )
