"""The entries of a saved distribution."""

from typing import Any

import numpy as np

from fitproof.display.language import say
from fitproof.models.likelihood.family import family_of
from fitproof.models.likelihood.fit import LEVEL, DistributionFit
from fitproof.models.saving.kinds import (
    ARRAY,
    FLAG,
    NOTES,
    NUMBER,
    SOLUTION,
    TEXT,
    many,
    named,
    one_of,
    optional,
    record,
    require,
)

_STATISTICS = {"n", "k", "log_likelihood", "aic", "bic", "n_missing", "n_weightless"}


def _fit(limits: Any, **entries: Any) -> DistributionFit:
    return DistributionFit(**entries, profiles={LEVEL: limits})


MODEL = record(
    _fit,
    name=TEXT,
    variable=TEXT,
    discrete=FLAG,
    is_scipy=FLAG,
    names=many(TEXT),
    parameters=ARRAY,
    root=optional(ARRAY),
    limits=ARRAY,
    fixed=many(TEXT),
    irregular=named(one_of("bound", "edge", "kink", "whole")),
    spikes_elsewhere=FLAG,
    statistics=named(NUMBER),
    notes=NOTES,
    solution=SOLUTION,
)


def check_parts_agree(fit: DistributionFit) -> None:
    """Refuse entries that are each of the right kind, but do not make one model."""
    count = len(set(fit.names))
    require(
        fit.parameters.shape == (count,) == (len(fit.names),),
        say("names and parameters differ", "名称与参数不符"),
    )
    require(np.isfinite(fit.parameters).all(), say("a parameter is not finite", "有参数不是有限值"))
    require(
        fit.profiles[LEVEL].shape == (count, 2),
        say("the intervals are not the parameters'", "区间与参数不符"),
    )
    require(
        fit.root is None or (fit.root.ndim == 2 and len(fit.root) == count >= fit.root.shape[1]),
        say("the covariance is not the parameters'", "协方差与参数不符"),
    )
    require(
        {*fit.fixed, *fit.irregular} <= set(fit.names),
        say("a held parameter is unknown", "有未知的固定参数"),
    )
    require(set(fit.statistics) >= _STATISTICS, say("a statistic is missing", "缺少某个统计量"))
    if fit.is_scipy:
        family = family_of(fit.name, fit.discrete)
        require(
            (family.key, family.names) == (fit.name, fit.names),
            say("the parameters are not SciPy's", "参数与 SciPy 的定义不符"),
        )
