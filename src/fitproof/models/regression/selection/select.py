"""Choose a model's terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.regression.families import Family
from fitproof.models.regression.families.family import Estimate
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.fitting.aliasing import Aliasing
from fitproof.models.regression.selection.best_subset import best_subset
from fitproof.models.regression.selection.candidates import (
    ByLevelCandidates,
    Candidates,
    LeastSquaresCandidates,
    LikelihoodCandidates,
)
from fitproof.models.regression.selection.quasi_candidates import QuasiCandidates, roomy_fit
from fitproof.models.regression.selection.record import Selection
from fitproof.models.regression.selection.scope import Model, Scope
from fitproof.models.regression.selection.stepwise import StepwiseSearch
from fitproof.tables import FormulaTerm
from fitproof.tables.columns.table import listed, shown
from fitproof.threads import own_threads

_DIRECTIONS = ("forward", "backward", "both", "best")
_CRITERIA = ("aic", "bic", "p")
# The levels that SPSS uses, and textbooks after it.
_ENTER, _REMOVE = 0.05, 0.10
# The terms and the variance that they leave mostly agree by the second search.
_MOST_SEARCHES = 5
_BY_QUASI_LIKELIHOOD = say(
    "The counts are overdispersed, so the search divided each row's log-likelihood by its "
    "dispersion. Its criteria and tests are those of that quasi-likelihood.",
    "计数存在过度离散，筛选时已将各观测的对数似然除以其离散程度，所列准则和检验均基于该拟似然。",
)
_BY_DEVIANCE = say(
    "The search divided each model's deviance by one dispersion, so its AIC is the QAIC, and its "
    "tests are F tests.",
    "筛选时已将各模型的偏差除以同一离散参数，所列 AIC 即 QAIC，检验为 F 检验。",
)


@dataclass(frozen=True)
class Stepwise:
    """How `regress` is to choose its terms.

    Factors move whole, an interaction keeps its main effects, and every candidate is fitted on the
    rows that are complete for the whole formula.

    Parameters
    ----------
    direction : {"both", "forward", "backward", "best"}
        "best" searches every subset, for least squares.
    criterion : {None, "aic", "bic", "p"}
        -2·log-likelihood + k·parameters, with k = 2 or log n; or the p-value of the partial F test
        for least squares, and of the likelihood ratio otherwise. The default is "aic", or "p"
        where `enter` or `remove` is given.
    enter, remove : float, optional
        For "p": a term enters below the first, 0.05 by default, and leaves above the second, 0.10.
    start : "empty", "full" or list of str, optional
        The first model. "forward" starts empty and "backward" full; "both" starts full by AIC or
        BIC, and empty by p.
    """

    direction: str = "both"
    criterion: str | None = None
    enter: float | None = None
    remove: float | None = None
    start: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.criterion is None:
            has_threshold = self.enter is not None or self.remove is not None
            object.__setattr__(self, "criterion", "p" if has_threshold else "aic")
        _require_among(
            say("The direction of selection", "变量选择的方向"), self.direction, _DIRECTIONS
        )
        _require_among(say("The criterion", "选择准则"), self.criterion, _CRITERIA)
        if self.direction == "best" and (self.criterion == "p" or self.start is not None):
            raise InputError(
                say(
                    'Best subset takes the criterion "aic" or "bic", and has no start.',
                    '最优子集的准则只能是 "aic" 或 "bic"，且不接受 start。',
                )
            )
        self._check_thresholds()
        self._check_start()

    def _check_thresholds(self) -> None:
        for name, value in (("enter", self.enter), ("remove", self.remove)):
            if value is not None and self.criterion != "p":
                raise InputError(
                    say(
                        f'{name} has an effect only with criterion="p".',
                        f'{name} 只在 criterion="p" 时有效。',
                    )
                )
            if value is not None and not (isinstance(value, Real) and 0 < value <= 1):
                raise InputError(
                    say(
                        f"{name} must be above 0 and at most 1, not {shown(value)}.",
                        f"{name} 必须大于 0 且不超过 1，不能是 {shown(value)}。",
                    )
                )
        enter, remove = self.thresholds
        if self.direction == "both" and enter > remove:
            raise InputError(
                say(
                    f"enter ({enter:g}) is above remove ({remove:g}), so a term could leave as "
                    "soon as it had entered. Make remove the larger.",
                    f"enter（{enter:g}）大于 remove（{remove:g}），某一项可能刚选入就被剔除。请让 "
                    "remove 更大。",
                )
            )

    def _check_start(self) -> None:
        start = self.start
        if isinstance(start, list | tuple) and all(isinstance(name, str) for name in start):
            object.__setattr__(self, "start", tuple(start))
        elif start is not None and not (isinstance(start, str) and start in ("empty", "full")):
            raise InputError(
                say(
                    f'start must be "empty", "full" or a list of terms, not {shown(start)}.',
                    f'start 必须是 "empty"、"full" 或项的列表，不能是 {shown(start)}。',
                )
            )
        if (self.direction, start) in (("forward", "full"), ("backward", "empty")):
            raise InputError(
                say(
                    f"A {self.direction} search has nowhere to go from the {start} model.",
                    f"{self.direction} 搜索无法从 {start} 模型出发。",
                )
            )

    @property
    def thresholds(self) -> tuple[float, float]:
        """The p-values to enter and to remove."""
        return float(self.enter or _ENTER), float(self.remove or _REMOVE)

    def first_model(self, scope: Scope) -> Model:
        if self.start is None:
            by_p = self.direction == "both" and self.criterion == "p"
            return frozenset() if by_p or self.direction == "forward" else scope.full
        if isinstance(self.start, str):
            return scope.full if self.start == "full" else frozenset()
        return scope.named(self.start)


def select_terms(
    family: Family,
    sample: Sample,
    terms: Sequence[FormulaTerm],
    select: Any,
    is_classical: bool = True,
    is_lenient: bool = False,
) -> Selection:
    """Search among the terms, for `select` as `regress` takes it.

    Only a classical search takes the variance of counts on trust. One that `is_lenient` goes on
    through separated models, and past redundant columns, as a fold's rows may cause by chance.
    """
    rule = select if isinstance(select, Stepwise) else Stepwise(select)
    if not terms:
        raise InputError(
            say("The formula has no terms to select from.", "公式中没有可供选择的项。")
        )
    scope = Scope(terms, sample, is_lenient)
    if is_lenient and rule.direction == "best":
        scope.leave_out(Aliasing.of(sample).columns)
    with own_threads():
        is_quasi = family.maximises_likelihood and not family.has_likelihood
        if is_quasi or (family.may_be_overdispersed and not is_classical):
            selection = _search_counts(family, sample, scope, rule)
        else:
            selection = _search(_candidates(family, sample), scope, rule)
    if not (selection.selected or sample.intercept):
        raise InputError(
            say(
                "Selection kept no term, and the formula has no intercept, so nothing is left to "
                "fit.",
                "变量选择没有保留任何项，公式又没有截距，已无可拟合。",
            )
        )
    return selection


def _search_counts(family: Family, sample: Sample, scope: Scope, rule: Stepwise) -> Selection:
    """The full model shows the variance. Failing that, each search's choice does for the next."""

    def search(model: Estimate | None) -> Selection:
        quasi = None if model is None else QuasiCandidates.judged_by(family, sample, model)
        found = _search(quasi or _candidates(family, sample), scope, rule)
        note = _BY_DEVIANCE if family.has_dispersion else _BY_QUASI_LIKELIHOOD
        return replace(found, notes=(*found.notes, note)) if quasi else found

    if (full := roomy_fit(family, sample)) is not None:
        return search(full)
    selection = search(roomy_fit(family, sample.columns([])))
    chosen: tuple[str, ...] = ()
    for _ in range(_MOST_SEARCHES):
        if selection.selected == chosen:
            break
        chosen = selection.selected
        columns = sorted(scope.columns(scope.named(chosen)))
        if (model := roomy_fit(family, sample.columns(columns))) is not None:
            selection = search(model)
    return selection


def _search(candidates: Candidates, scope: Scope, rule: Stepwise) -> Selection:
    assert rule.criterion is not None
    if rule.direction != "best":
        search = StepwiseSearch(candidates, scope, rule.direction, rule.criterion, rule.thresholds)
        return search.run(rule.first_model(scope))
    if not isinstance(candidates, LeastSquaresCandidates):
        raise InputError(
            say(
                f"Best subset is for least squares. For the {candidates.family.name} family, use "
                'select="both".',
                f'最优子集只适用于最小二乘。{candidates.family.name} 模型请用 select="both"。',
            )
        )
    return best_subset(candidates, scope, rule.criterion)


def _candidates(family: Family, sample: Sample) -> Candidates:
    if not family.has_likelihood:
        raise InputError(
            say(
                f"Selection compares likelihoods, and the {family.name} family has none. Leave "
                "select out, or choose the terms under another family first.",
                f"变量选择要比较似然，而 {family.name} 模型没有似然。请去掉 select，"
                "或先用其他模型族选好变量。",
            )
        )
    if not family.maximises_likelihood:
        raise InputError(
            say(
                "Firth's penalty changes with the columns, so the likelihoods of two models "
                'cannot be compared. Select without firth, or use penalty="lasso".',
                "Firth 惩罚随所含的列而变，两个模型的似然不可比。请在选择变量时去掉 firth，或用 "
                'penalty="lasso"。',
            )
        )
    if not family.is_least_squares:
        return LikelihoodCandidates(family, sample)
    kind = ByLevelCandidates if ByLevelCandidates.pay(sample) else LeastSquaresCandidates
    return kind(family, sample)


def _require_among(what: str, value: object, choices: tuple[str, ...]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise InputError(
            say(
                f"{what} must be one of {listed(choices)}, not {shown(value)}.",
                f"{what}必须是 {listed(choices)} 之一，不能是 {shown(value)}。",
            )
        )
