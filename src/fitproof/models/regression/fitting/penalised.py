"""Penalised regression, scaled as in glmnet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices, number
from fitproof.display.language import joined, say
from fitproof.errors import InputError
from fitproof.models.regression.families.family import Estimate, Family
from fitproof.models.regression.families.sample import Sample
from fitproof.operators.design import Design
from fitproof.operators.sparse import SparseMatrix
from fitproof.program.program import Piece
from fitproof.solve.cross_validation import CrossValidation, cross_validate
from fitproof.solve.solution import Start
from fitproof.tables.columns.table import shown
from fitproof.tables.formula.encoder import FormulaTerm
from fitproof.terms.loss import Loss
from fitproof.terms.penalties import L1, GroupL2, SquaredL2
from fitproof.terms.term import Objective, Shape
from fitproof.threads import own_threads

PENALTIES = ("ridge", "lasso", "elastic_net", "group_lasso")
L1_RATIOS = {"ridge": 0.0, "lasso": 1.0, "group_lasso": 1.0}
_RULES = ("cv", "cv_1se")


@dataclass(frozen=True)
class PenaltyChoice:
    """mean loss + alpha·(l1_ratio·‖w‖₁ + ½(1 - l1_ratio)·‖w‖²), with w on standardised columns.

    The group lasso has Σ √size·‖w of a term‖ in place of ‖w‖₁.

    Attributes
    ----------
    chosen_by
        "cv", "cv_1se", or "given".
    """

    kind: str
    alpha: float
    l1_ratio: float
    chosen_by: str

    @classmethod
    def of(cls, kind: str, alpha: Any, l1_ratio: float) -> "PenaltyChoice":
        """Check a user's options. Alpha stays NaN until cross-validation has chosen it."""
        if kind not in PENALTIES:
            raise InputError(
                say(
                    f"There is no penalty {kind!r}. The penalties are: {', '.join(PENALTIES)}.",
                    f"没有惩罚 {kind!r}。可用的惩罚有：{joined(PENALTIES)}。",
                )
            )
        if number(l1_ratio, "l1_ratio") > 1:
            raise InputError(
                say(
                    f"l1_ratio must be between 0 and 1, not {l1_ratio!r}.",
                    f"l1_ratio 必须在 0 到 1 之间，不能是 {l1_ratio!r}。",
                )
            )
        ratio = L1_RATIOS.get(kind, float(l1_ratio))
        if not isinstance(alpha, str):
            return cls(kind, number(alpha, "alpha"), ratio, "given")
        if alpha not in _RULES:
            raise InputError(
                say(
                    f'alpha must be a number, "cv" or "cv_1se", not {alpha!r}.',
                    f'alpha 必须是数值、"cv" 或 "cv_1se"，不能是 {alpha!r}。',
                )
            )
        return cls(kind, np.nan, ratio, alpha)

    def term(self, spread: Floats | None = None, groups: Indices | None = None) -> Objective:
        """The penalty for an alpha of one, on columns of this spread and in these groups."""
        if self.kind == "group_lasso":
            if groups is None:
                raise InputError(
                    say(
                        'Only regress takes penalty="group_lasso". Use "lasso" here.',
                        '只有 regress 支持 penalty="group_lasso"。这里请用 "lasso"。',
                    )
                )
            return 1.0 * (GroupL2(groups) if spread is None else _ScaledGroups(groups, spread))
        squares = None if spread is None else spread**2
        return self.l1_ratio * L1(spread) + (1 - self.l1_ratio) / 2 * SquaredL2(squares)

    @property
    def is_tuned(self) -> bool:
        return self.chosen_by != "given"

    def chosen_from(self, search: CrossValidation) -> int:
        """The place of the alpha that the rule picks."""
        return search.best_index if self.chosen_by == "cv" else search.one_se_index

    def tuned_by(self, search: CrossValidation) -> "PenaltyChoice":
        return replace(self, alpha=float(search.strengths[self.chosen_from(search)]))


class _ScaledGroups(GroupL2):
    """The group lasso on spread·w."""

    def __init__(self, groups: Indices, spread: Floats) -> None:
        super().__init__(groups)
        self._scale = Design.of(SparseMatrix(sparse.diags_array(spread)))

    def piece(self, shape: Shape) -> Piece:
        return replace(super().piece(shape), design=self._scale)


def term_groups(terms: Sequence[FormulaTerm], shape: Shape) -> Indices:
    """Each coefficient's term. With several classes, a term is one group across them all."""
    groups = np.zeros(shape, np.intp)
    for place, term in enumerate(terms):
        groups[list(term.columns)] = place
    return groups


def fit_penalised(
    family: Family,
    sample: Sample,
    terms: Sequence[FormulaTerm],
    penalty: PenaltyChoice,
    cv: Any,
    seed: int | None,
) -> tuple[Estimate, PenaltyChoice, CrossValidation | None]:
    """Fit with the alpha that is given, or with the one that cross-validation chooses."""
    if not family.takes_penalty:
        raise InputError(
            say(
                f"This {family.name} fit has a prior or a non-convex loss, so it takes no penalty.",
                f"该 {family.name} 拟合带有先验或非凸损失，不能再加惩罚。",
            )
        )

    def loss_of(fitted: Family) -> Loss:
        loss = fitted.penalised_loss(sample)
        loss.names = sample.names
        return loss

    first = loss_of(family)
    spread, groups = first.spread(), term_groups(terms, first.shape)
    if not penalty.is_tuned:
        estimate = family.fit(sample, penalty.alpha * penalty.term(spread, groups))
        return estimate, penalty, None
    _require_two_of_each_class(family, sample)
    # A scale or shape comes first from the model with no columns, and then from the first choice.
    pilot = family.fit(sample.columns([])).family
    for _ in range(2):
        loss = loss_of(pilot)
        options = {"cv": cv, "seed": seed, "intercept": sample.intercept, "standardize": True}
        search = cross_validate(loss / loss.total_weight, penalty.term(groups=groups), **options)
        penalty = penalty.tuned_by(search)
        term = penalty.alpha * penalty.term(spread, groups)
        if family.is_least_squares:  # The search has its answer, which spares a large factor.
            found = search.path[penalty.chosen_from(search)]
            with own_threads():
                estimate = family.solve(sample, term, Start(found.x, found.intercept))
        else:
            estimate = family.fit(sample, term)
        if estimate.family == pilot:
            break
        pilot = estimate.family
    return estimate, penalty, search


def _require_two_of_each_class(family: Family, sample: Sample) -> None:
    codes = family.outcomes(sample)[1]
    for code, level in enumerate(family.classes):
        if np.count_nonzero(codes == code) < 2:
            raise InputError(
                say(
                    f"The class {shown(level)} has one row only, so cross-validation cannot both "
                    "learn it and test it. Merge it with another class, or give alpha.",
                    f"类别 {shown(level)} 只有一行，交叉验证无法既用它训练又用它检验。"
                    "请将其并入其他类别，或直接指定 alpha。",
                )
            )


def folds_in_kept_rows(cv: Any, kept: Indices, total: int) -> Any:
    """Renumber folds that are fixed in advance, from the table's rows to those that were kept."""
    if hasattr(cv, "test_fold"):  # scikit-learn's PredefinedSplit
        cv = cv.split()
    if hasattr(cv, "split") or not np.iterable(cv):
        return cv
    places = np.full(total, -1)
    places[kept] = np.arange(len(kept))
    try:
        folds = [(places[train], places[test]) for train, test in cv]
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            say(
                f"cv could not split the {total} rows: {error}",
                f"cv 无法划分这 {total} 行：{error}",
            )
        ) from None
    return [(train[train >= 0], test[test >= 0]) for train, test in folds]
