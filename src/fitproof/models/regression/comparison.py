"""Test nested regressions against each other."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from fitproof.arrays import EPS, Floats
from fitproof.display.language import local, say
from fitproof.errors import InputError
from fitproof.inference.wald import joint_chi_squared, joint_p
from fitproof.models.regression.diagnostics.influence import basis_of
from fitproof.models.regression.diagnostics.term_tests import LIKELIHOOD_RATIO
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.fit import Fit
from fitproof.models.regression.fitted import OPTIMISTIC
from fitproof.models.regression.fitting.errors import OVERDISPERSED
from fitproof.operators.design import Design
from fitproof.operators.matrix import BLOCK_ENTRIES
from fitproof.tables.columns.table import shown
from fitproof.threads import split

_SHARED = {
    "y": say("response", "因变量"),
    "weights": say("weights", "权重"),
    "event": say("events", "事件"),
    "strata": say("strata", "分层"),
    "entry": say("start times", "起始时间"),
}


def compare_regressions(fits: Sequence[Fit]) -> pd.DataFrame:
    """As `compare`."""
    for fit in fits:
        require_likelihood(fit)
    ordered = sorted(fits, key=lambda fit: len(fit.parameters))
    for small, large in pairwise(ordered):
        require_same_data(small, large)
        is_nested = spans(large.training.estimate.sample, small.training.estimate.sample)
        is_same = len(small.parameters) == len(large.parameters)
        refuse_unless_nested(small, large, is_nested, is_same)
    by_f = fits[0].family.has_dispersion
    deviance = "rss" if "rss" in fits[0].statistics else "deviance"
    measures = [deviance] * by_f + ["log_likelihood", "aic", "bic"] * fits[0].family.has_likelihood
    found = pd.DataFrame(
        [[len(fit.parameters), *(fit.statistics[name] for name in measures)] for fit in ordered],
        pd.Index([fit.formula for fit in ordered], name="model"),
        ["parameters", *measures],
    )
    counts, df = found["parameters"].diff(), ordered[-1].df
    if df == 0:
        raise InputError(
            say(
                "The largest model has as many coefficients as rows, so F is undefined.",
                "最大模型的系数个数等于行数，F 统计量没有定义。",
            )
        )
    test = "F" if by_f else local(LIKELIHOOD_RATIO)
    if ordered[-1].cov == OVERDISPERSED:
        gains, test = pd.Series([np.nan, *_wald_gains(ordered)], found.index), "Wald χ²"
    elif df is None:
        gains = 2 * found["log_likelihood"].diff().clip(lower=0)
    else:
        gains = (-found[deviance].diff()).clip(lower=0) / ordered[-1].training.estimate.dispersion
    found = found.assign(
        df=counts,
        statistic=gains / counts if by_f else gains,
        p_value=[joint_p(gain, count, df) for gain, count in zip(gains, counts, strict=True)],
        test=test,
    )
    return found.assign(note=local(OPTIMISTIC)) if any(fit.selection for fit in fits) else found


def _wald_gains(ordered: list[Fit]) -> list[float]:
    """Each model restricts the largest one's coefficients further than the next does."""
    largest = ordered[-1].training.estimate
    # In the basis's coordinates the information is the identity, whatever the columns' units.
    design, basis = largest.sample.plain_design, largest.working_root.whole()

    def project(values: Floats) -> Floats:
        return design.adjoint(values * largest.working_weights) @ basis

    root = np.linalg.solve(basis, ordered[-1].covariance_root.whole())
    restrictions, values, gains = np.empty((0, len(root))), np.empty(0), []
    for fit in ordered[-2::-1]:
        small, given = fit.training.estimate, len(restrictions)
        columns = small.sample.plain_design
        units = np.eye(columns.shape[1])
        blocks = split(len(units), -(-columns.shape[0] * len(units) // (16 * BLOCK_ENTRIES)))
        spanned = np.vstack([*(project(columns.apply(units[b])) for b in blocks), restrictions]).T
        further = np.linalg.qr(spanned, mode="complete")[0][:, spanned.shape[1] :].T
        restrictions = np.vstack([restrictions, further])
        values = np.append(values, further @ project(largest.eta - small.eta))
        gains.append(joint_chi_squared(values, restrictions @ root, given))
    return gains[::-1]


def require_likelihood(fit: Fit) -> None:
    if fit.penalty is not None:
        raise InputError(
            say(
                "A penalised fit cannot be tested. Compare held-out errors instead.",
                "带惩罚的拟合不能做检验。请改为比较留出误差。",
            )
        )
    if fit.cov not in ("classical", OVERDISPERSED) or not fit.family.maximises_likelihood:
        raise InputError(
            say(
                "compare needs plain maximum-likelihood fits with their default errors, and "
                f"{shown(fit.formula)} is not one. Use term_tests() on the larger fit for Wald's "
                "tests.",
                f"compare 要求使用默认标准误的普通最大似然拟合，{shown(fit.formula)} 不符合。"
                "可对较大的模型调用 term_tests() 做 Wald 检验。",
            )
        )


def require_same_data(small: Fit, large: Fit) -> None:
    if small.family.name != large.family.name:
        raise InputError(
            say(
                f"The fits differ in family: {small.family.name} and {large.family.name}. A test "
                "needs one family.",
                f"两个拟合的模型族不同：{small.family.name} 和 {large.family.name}。"
                "检验要求模型族相同。",
            )
        )
    if small.family.law != large.family.law:
        laws = small.family.law, large.family.law
        raise InputError(
            say(
                "The fits differ in their family's options: {} and {}. A test needs one model.",
                "两个模型的选项不同（{} 与 {}），无法作检验。",
            ).format(*laws)
        )
    one, other = small.training.estimate.sample, large.training.estimate.sample
    if not small.training.index.equals(large.training.index):
        raise InputError(
            say(
                f"The fits use different rows ({one.n} and {other.n}). Drop the rows that lack a "
                "value in any of the models, and fit each to what is left.",
                f"两个拟合所用的行不同（{one.n} 行和 {other.n} 行）。"
                "请删去在任一模型中有缺失值的行，再分别拟合。",
            )
        )
    for field, name in _SHARED.items():
        source = "w" if field == "weights" else field
        if not np.array_equal(getattr(one, source), getattr(other, source)):
            raise InputError(
                say(
                    f"The fits differ in their {local(name)}, so they cannot be compared.",
                    f"两个拟合的{local(name)}不同，无法比较。",
                )
            )


def refuse_unless_nested(small: Fit, large: Fit, is_nested: bool, is_same: bool) -> None:
    names = say(
        f"{shown(small.formula)} and {shown(large.formula)}",
        f"{shown(small.formula)} 与 {shown(large.formula)}",
    )
    if not is_nested:
        raise InputError(
            say(
                f"{names} are not nested: neither is a special case of the other. Compare their "
                "AIC.",
                f"{names} 不是嵌套模型：谁也不是对方的特例。请比较它们的 AIC。",
            )
        )
    if is_same:
        raise InputError(
            say(
                f"{names} are the same model, so there is nothing to test.",
                f"{names} 是同一个模型，无需检验。",
            )
        )


def spans(large: Sample, small: Sample) -> bool:
    """Whether the larger design can make the smaller's columns, and the difference in offsets."""
    own, other = (np.zeros(s.n) if s.offset is None else s.offset for s in (small, large))
    if small.matrix.is_sparse:  # A few random mixtures of the columns lie in a span only if all do.
        norms = Design(small.matrix, small.intercept, np.empty(0)).squared_norms(None) ** 0.5
        made = small.times(np.random.default_rng(0).normal(size=(len(norms), 4)) / norms[:, None])
    else:
        made = small.plain_design.dense()
    columns = np.column_stack([made, own - other])
    sizes = np.linalg.norm(np.column_stack([made, abs(own) + abs(other)]), axis=0)
    if large.intercept:
        columns -= columns.mean(axis=0)
    missed = np.linalg.norm(columns - basis_of(large, np.ones(large.n)).project(columns), axis=0)
    return bool((missed <= 1e-7 * np.linalg.norm(columns, axis=0) + 16 * EPS * sizes).all())
