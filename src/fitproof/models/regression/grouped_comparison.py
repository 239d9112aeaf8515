"""Test nested regressions of which some have absorbed effects, random effects or smooths."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.display.language import local, say, sentences
from fitproof.errors import InputError
from fitproof.inference.wald import joint_p
from fitproof.lazy import changed, lazy
from fitproof.models.regression.comparison import (
    refuse_unless_nested,
    require_likelihood,
    require_same_data,
    spans,
)
from fitproof.models.regression.diagnostics.grouped_checks import absorbed_blocks, within
from fitproof.models.regression.diagnostics.term_tests import LIKELIHOOD_RATIO
from fitproof.models.regression.families.family import Estimate
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.fit import Fit
from fitproof.models.regression.fitted import OPTIMISTIC
from fitproof.models.regression.fitting.errors import OVERDISPERSED
from fitproof.models.regression.groups.estimate import GroupedEstimate
from fitproof.models.regression.groups.record import Groups
from fitproof.models.regression.groups.within import Absorber
from fitproof.operators.dense import DenseMatrix
from fitproof.tables.columns.table import shown
from fitproof.tables.formula.coded_parts import CodedPart
from fitproof.threads import own_threads

_REFITTED = say("Refitted by maximum likelihood.", "已改用最大似然法重新拟合。")
_RESTRICTED = say("By the restricted likelihood (REML).", "基于限制最大似然（REML）。")
_MIXTURE = say(
    "A variance cannot be negative, so p is from an even mixture of χ² on df and df - 1.",
    "方差不能为负，P 值取自自由度为 df 与 df - 1 的 χ² 分布的等权混合。",
)
_CAUTIOUS = say(
    "Several variances are tested at zero, so p errs on the large side.",
    "同时检验多个方差是否为零，P 值偏保守。",
)
_EFFECTIVE = say("Approximate, on effective degrees of freedom.", "基于有效自由度的近似检验。")
_SCALED = say("χ² is divided by the overdispersion.", "χ² 已除以过度离散系数。")
_SPARSE = say("With few rows to a level, p is too small.", "每个水平的观测较少，P 值偏小。")
# With fewer rows to each level that is tested, a likelihood ratio is far from χ².
_ROWS_A_LEVEL = 30


@dataclass(frozen=True, eq=False)
class _Model:
    fit: Fit
    groups: Groups

    @property
    def estimate(self) -> Estimate:
        return self.fit.training.estimate

    @lazy
    def plain(self) -> Sample:
        """The columns under no ridge, with the offset that was given."""
        sample = self.estimate.sample
        if isinstance(self.estimate, GroupedEstimate):
            sample = replace(sample, offset=self.estimate.given_offset)
        ridged = [j - sample.intercept for each in self.groups.smooths for j in each.places[1:]]
        return sample.columns(np.setdiff1d(np.arange(len(sample.names)), ridged))

    @property
    def random(self) -> list[CodedPart]:
        return [part for part in self.fit.training.parts if part.role == "random"]

    @property
    def levels(self) -> int:
        return int(self.fit.statistics.get("absorbed_df", 0))

    @property
    def variances(self) -> int:
        return sum(len(term.root) for term in self.groups.random) + len(self.groups.smooths)

    @property
    def count(self) -> int:
        """Its parameters, with one for each smooth's smoothness and none for the noise."""
        pairs = sum(len(term.root) * (len(term.root) - 1) // 2 for term in self.groups.random)
        return len(self.plain.names) + self.plain.intercept + self.levels + self.variances + pairs

    @property
    def spent(self) -> float:
        return self.estimate.size.cases - self.estimate.df_residual

    @property
    def curves(self) -> set[tuple[str, ...]]:
        assert self.fit.encoder is not None
        return {tuple(factor.variables) for factor, _ in self.fit.encoder.smooths.values()}

    def by_likelihood(self) -> Estimate:
        """By the whole likelihood, where it was fitted by the restricted one."""
        if not self.groups.reml:
            return self.estimate
        recipe = self.fit.training.recipe
        assert recipe is not None
        return replace(recipe, asked=changed(recipe.asked, reml=False)).outcome().estimate


def compare_grouped(fits: Sequence[Fit]) -> pd.DataFrame:
    """As `compare`."""
    for fit in fits:
        _require_comparable(fit)
    models = [_Model(fit, fit.groups or Groups()) for fit in fits]
    models.sort(key=lambda model: (model.count, model.spent))
    with own_threads():
        for small, large in pairwise(models):
            _require_same_rows(small.fit, large.fit)
            require_same_data(small.fit, large.fit)
            is_same = small.count == large.count and (
                bool(large.random) or large.spent - small.spent < 1e-6
            )
            is_nested = _is_nested(small, large)
            if not is_nested and (small.random or large.random):
                _refuse_mixed(small.fit, large.fit)
            refuse_unless_nested(small.fit, large.fit, is_nested, is_same)
        rows = _by_marginal(models) if models[-1].random else _by_deviance(models)
    found = pd.DataFrame(rows, pd.Index([each.fit.formula for each in models], name="model"))
    found["test"] = "F" if "F" in found["test"].tolist() else local(LIKELIHOOD_RATIO)
    selected = OPTIMISTIC * any(fit.selection is not None for fit in fits)
    notes = [sentences(*map(local, filter(None, (*each, selected)))) for each in found.pop("note")]
    return found.assign(note=notes) if any(notes) else found


def _require_comparable(fit: Fit) -> None:
    name = shown(fit.formula)
    if fit.kept_training is None:
        raise InputError(
            say(
                f"{name} was loaded without its rows. compare needs them, to check that the models "
                "are nested and to refit by maximum likelihood. Fit it again with fp.regress.",
                f"加载的模型 {name} 不含原始数据，而 compare 需要用数据判断模型是否嵌套，"
                "并在必要时用最大似然法重新拟合。请用 fp.regress 重新拟合。",
            )
        )
    if fit.instruments is not None:
        raise InputError(
            say(
                f"{name} is fitted by two-stage least squares, whose residuals need not shrink as "
                "terms are added. Use term_tests() or test() on the larger fit.",
                f"{name} 由两阶段最小二乘法拟合，增加变量后残差未必减小，不能据此检验。"
                "请对较大的模型调用 term_tests() 或 test()。",
            )
        )
    require_likelihood(fit)


def _require_same_rows(*fits: Fit) -> None:
    lost = [f.statistics.get("n_singletons", 0) + f.statistics.get("n_unvarying", 0) for f in fits]
    if lost[0] != lost[1] and not fits[0].training.index.equals(fits[1].training.index):
        one, other = (len(fit.training.rows) for fit in fits)
        raise InputError(
            say(
                f"The fits use different rows ({one} and {other}), because absorbed effects leave "
                "out singletons and groups whose outcome never varies. Fit each to the rows that "
                "the larger model keeps: data.loc[fit.fitted.index].",
                f"两个拟合所用的行不同（{one} 行和 {other} 行）：吸收固定效应时，只有一个观测的组和"
                "结局没有变化的组不参与拟合。请都用较大模型保留的行重新拟合："
                "data.loc[fit.fitted.index]。",
            )
        )


def _refuse_mixed(*fits: Fit) -> None:
    """AIC is no way out here: it may be of a restricted likelihood, or of another kind."""
    one, other = (shown(fit.formula) for fit in fits)
    raise InputError(
        say(
            f"{one} and {other} are not nested: neither is a special case of the other. Compare "
            "them by validate(), or two mixed models by their AIC under reml=False.",
            f"{one} 与 {other} 不是嵌套模型。可用 validate() 比较；"
            "若都是混合模型，也可用 reml=False 拟合后比较 AIC。",
        )
    )


def _is_nested(small: _Model, large: _Model) -> bool:
    if not small.curves <= large.curves:
        return False
    if not all(any(_holds(b, a) for b in large.random) for a in small.random):
        return False
    if not (small.levels or large.levels):
        return spans(large.plain, small.plain)
    # A random mixture of columns and levels lies in a span only if all do.
    rng, inner, outer = np.random.default_rng(0), small.plain, large.plain
    probe = inner.matrix.apply(rng.normal(size=len(inner.names)) / _units(inner)) + inner.intercept
    for block in absorbed_blocks(small.fit):
        probe += rng.normal(size=block.count)[block.codes]
    own, other = (np.zeros(s.n) if s.offset is None else s.offset for s in (inner, outer))
    made = np.array([probe, own - other])
    sizes = np.linalg.norm(made - made.mean(axis=1, keepdims=True), axis=1)
    if large.levels:
        absorber = Absorber.of(absorbed_blocks(large.fit), None)
        made, outer = absorber.within(made), within(absorber, outer)
        made = made[np.linalg.norm(made, axis=1) > 1e-7 * sizes]
    if not (len(made) and (outer.names or outer.intercept)):
        return not made.any()
    rest = Sample(DenseMatrix(made.T), ("",) * len(made), False, inner.y)
    return spans(replace(outer, offset=None), rest)


def _units(sample: Sample) -> Floats:
    return np.asarray(np.sqrt(sample.matrix.squared_norms(None) / sample.n))


def _holds(large: CodedPart, small: CodedPart) -> bool:
    """Whether one random term has the other's groups, and all its columns."""
    assert large.codes is not None
    assert small.codes is not None
    is_alike = np.array_equal(pd.factorize(large.codes)[0], pd.factorize(small.codes)[0])
    return is_alike and small.columns <= large.columns


def _criteria(estimate: Estimate) -> dict[str, float]:
    if not estimate.family.has_likelihood:
        return {}
    found = {"log_likelihood": estimate.log_likelihood, "aic": estimate.criterion(2)}
    return found | {"bic": estimate.criterion(estimate.size.bic_cost)}


def _overdispersion(largest: Fit) -> float:
    """What its own errors' variances are multiplied by."""
    if largest.cov != OVERDISPERSED or largest.overdispersion is None:
        return 1.0
    if largest.groups is None or not (largest.groups.random or largest.groups.smooths):
        raise InputError(
            say(
                f"The counts of {shown(largest.formula)} are overdispersed, so a likelihood ratio "
                "would overstate the evidence. Use its term_tests() or test(), or fit each with "
                f'family="quasi_{largest.family.name}".',
                f"{shown(largest.formula)} 的计数存在过度离散，似然比检验会夸大显著性。"
                "请对该模型调用 term_tests() 或 test()，"
                f'或都改用 family="quasi_{largest.family.name}" 拟合。',
            )
        )
    return largest.overdispersion.ratio


def _by_marginal(models: list[_Model]) -> list[dict[str, Any]]:
    """Restricted likelihoods can be set against each other only under the same fixed terms."""
    if lone := [each.fit.formula for each in models if each.groups.smooths and not each.random]:
        raise InputError(
            say(
                f"{shown(lone[0])} has smooths but no random effects, so its likelihood is not of "
                "the same kind as a mixed model's. Compare the two by validate().",
                f"{shown(lone[0])} 含光滑项但不含随机效应，其似然与混合模型的似然不可比。"
                "请用 validate() 比较。",
            )
        )
    fixed = {frozenset(each.fit.names) for each in models}
    is_restricted = len(fixed) == 1 and all(each.groups.reml for each in models)
    scale = _overdispersion(models[-1].fit)
    rows: list[dict[str, Any]] = []
    for k, model in enumerate(models):
        estimate = model.estimate if is_restricted else model.by_likelihood()
        notes = [_RESTRICTED if is_restricted else _REFITTED] if model.groups.reml else []
        row = {"parameters": model.count + model.fit.family.has_dispersion} | _criteria(estimate)
        df = gain = p = np.nan
        if k:
            df, added = model.count - models[k - 1].count, model.variances - models[k - 1].variances
            gain = max(2 * (row["log_likelihood"] - rows[-1]["log_likelihood"]), 0) / scale
            p = joint_p(gain, int(df), None)
            if added == 1:
                fewer = joint_p(gain, int(df) - 1, None) if df > 1 else 0.0
                p = (p + fewer) / 2 if gain > 1e-6 else 1.0
            notes += [_MIXTURE] * (added == 1) + [_CAUTIOUS] * (added > 1) + [_SCALED] * (scale > 1)
        rows.append(row | {"df": df, "statistic": gain, "p_value": p, "test": "", "note": notes})
    return rows


def _by_deviance(models: list[_Model]) -> list[dict[str, Any]]:
    """A smooth is charged as in its own test, and each step at least one degree of freedom."""
    largest, by_f = models[-1], models[-1].fit.family.has_dispersion
    scale = largest.estimate.dispersion * _overdispersion(largest.fit)
    name = "rss" if "rss" in largest.fit.statistics else "deviance"
    charges = [m.spent + sum(each.rank - each.edf for each in m.groups.smooths) for m in models]
    rows: list[dict[str, Any]] = []
    for k, model in enumerate(models):
        row: dict[str, Any] = {"parameters": model.spent}
        row |= {name: model.fit.statistics[name]} if by_f else {}
        row |= _criteria(model.estimate) | dict.fromkeys(("df", "statistic", "p_value"), np.nan)
        notes = []
        if k:
            before = models[k - 1]
            df: Any = max(charges[k] - charges[k - 1], 1)
            gain = max(2 * (before.estimate.loss_value - model.estimate.loss_value), 0) / scale
            p = joint_p(gain, df, largest.estimate.df_residual if by_f else None)
            row |= {"df": df, "statistic": gain / df if by_f else gain, "p_value": p}
            is_sparse = _ROWS_A_LEVEL * (model.levels - before.levels) > model.estimate.size.weight
            notes += [_EFFECTIVE] * bool(model.groups.smooths)
            notes += [_SPARSE] * (is_sparse and not model.fit.family.is_least_squares)
            notes += [_SCALED] * (largest.fit.cov == OVERDISPERSED)
        rows.append(row | {"test": "F" * by_f, "note": notes})
    return rows
