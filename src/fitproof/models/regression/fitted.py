"""A fitted regression as plain values. Checks, predictions and words are made from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, Indices, Mask, some
from fitproof.display.language import local, say
from fitproof.errors import InputError
from fitproof.inference.covariance import Root
from fitproof.inference.dispersion import Overdispersion
from fitproof.inference.estimates import Estimates
from fitproof.inference.support import References
from fitproof.inference.ties import Ties
from fitproof.lazy import changed, deferred, lazy
from fitproof.models.regression.families.family import Estimate, Family, Statistics
from fitproof.models.regression.families.forecast import PredictionState
from fitproof.models.regression.families.small import SmallEstimate
from fitproof.models.regression.fitting.aliasing import Aliasing
from fitproof.models.regression.fitting.errors import Errors, Support, errors_of, statistics_with
from fitproof.models.regression.fitting.penalised import PenaltyChoice
from fitproof.models.regression.fitting.specification import Specification
from fitproof.models.regression.fitting.structure import Structure
from fitproof.models.regression.groups.instruments_record import FIRST_STAGE, TWO_STAGE, Instruments
from fitproof.models.regression.groups.record import Groups
from fitproof.models.regression.refitting.adjustment import NOT_SAVED, Adjustment
from fitproof.models.regression.refitting.recipe import Recipe
from fitproof.models.regression.selection.record import Selection
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.levels import LevelRoots
from fitproof.solve.cross_validation import CrossValidation
from fitproof.solve.solution import Solution
from fitproof.tables.columns.table import Table
from fitproof.tables.columns.tidying import in_full
from fitproof.tables.formula.coded_parts import CodedPart
from fitproof.tables.formula.encoder import Encoder
from fitproof.tables.formula.variables import Columns
from fitproof.threads import own_threads

OPTIMISTIC = say("p is optimistic after selection", "经变量筛选，P 值偏小")
_OF_ROOT = ("root", "own_errors", "level_roots", "ties")
_INFERRED = (*_OF_ROOT, "cov", "df", "support", "overdispersion", "statistics")


@dataclass(frozen=True, eq=False)
class Training:
    """What a fit knows about its own rows. It is never saved."""

    estimate: Estimate
    as_read: Table
    rows: Indices
    cross_validation: CrossValidation | None = None
    # The columns on the right side and in roles, before any selection.
    variables: tuple[str, ...] = ()
    recipe: Recipe | None = deferred(None)
    has_every_error: bool = deferred(False)  # As in `Errors`.

    @property
    def parts(self) -> Sequence[CodedPart]:
        """The absorbed factors, random terms and instruments, in the fitted rows."""
        return () if self.recipe is None else self.recipe.parts

    @lazy
    def index(self) -> pd.Index:
        return Columns(self.as_read, self.rows).index

    @lazy
    def table(self) -> Table:
        return in_full(self.as_read)


@dataclass(eq=False)
class _Inference:
    """An estimate's errors and statistics, each worked out once."""

    estimate: Estimate
    asked_cov: str | None
    is_tiny: bool
    structure: Structure = deferred()

    @lazy
    def errors(self) -> Errors:
        with own_threads(self.is_tiny):
            return errors_of(self.estimate, self.structure, self.asked_cov)

    def field(self, name: str) -> Any:
        """One of `_INFERRED`."""
        errors = self.errors
        if name == "statistics":
            with own_threads(self.is_tiny):
                return statistics_with(self.estimate, self.structure, errors)
        if name not in _OF_ROOT:
            return getattr(errors, name)
        if (root := errors.root) is None or name == "root":
            return root and root.shared
        if name == "own_errors":
            return root.own and root.own_lengths()
        return root.ties if name == "ties" else root.own


def _prediction_state(estimate: Estimate, is_weighted: bool, column: str | None) -> PredictionState:
    with own_threads():
        state = estimate.family.prediction_state(estimate)
    return replace(state, weighted=True, weights=column) if is_weighted else state


@dataclass(frozen=True, eq=False, repr=False)
class FittedRegression(Estimates):
    """The numbers behind a `Fit`, which describes them. All but `kept_training` are saved."""

    family: Family
    response: str
    names: tuple[str, ...]
    parameters: Floats
    solution: Solution
    columns: tuple[str, ...]
    aliasing: Aliasing
    root: Floats | None = deferred()
    cov: str = deferred()
    df: float | None = deferred()
    statistics: Statistics = deferred()
    encoder: Encoder | None = None
    penalty: PenaltyChoice | None = None
    selection: Selection | None = None
    prediction_state: PredictionState | None = deferred(None)
    notes: tuple[str, ...] = ()
    kept_training: Training | None = None
    support: Support | None = deferred(None)
    overdispersion: Overdispersion | None = deferred(None)
    own_errors: Floats | None = deferred(None)
    level_roots: LevelRoots | None = deferred(None)
    ties: Ties | None = deferred(None)
    adjustment: Adjustment | None = None
    # What a saved fit remembers of its rows: for each kept column, the rise that a ratio is for.
    steps: Floats | None = None
    groups: Groups | None = deferred(None)

    @classmethod
    def of(
        cls,
        estimate: Estimate,
        response: str,
        columns: tuple[str, ...],
        aliasing: Aliasing,
        encoder: Encoder | None = None,
        asked: Specification | None = None,
        **rest: Any,
    ) -> Self:
        """An estimate with its errors, statistics and tests, in memory or in pieces alike."""
        family, names = estimate.family, estimate.names
        state: Any = None
        structure: Any = partial(Structure.of, family, columns, encoder, aliasing, len(names))
        is_plain = type(estimate) in (Estimate, SmallEstimate)
        is_tiny = is_plain and asked and asked.is_tiny_on(estimate.sample.matrix)
        cov = None if asked is None else asked.cov
        inference = _Inference(estimate, cov, bool(is_tiny), structure)
        # A fit that keeps its rows in memory leaves all this until it is read, as a bootstrap never
        # does. But errors that may be refused are worked out at once.
        can_wait = estimate.in_memory and rest.get("kept_training") is not None
        if not (family.is_one_solve and inference.asked_cov is None):
            inference.field("cov")
        for name in _INFERRED:
            rest[name] = partial(inference.field, name) if can_wait else inference.field(name)
        if can_wait:
            is_known = partial(inference.field, "has_every_error")
            rest["kept_training"] = changed(rest["kept_training"], has_every_error=is_known)
        if asked is not None:
            if asked.select is not None or asked.penalty is not None:
                kept = rest.get("kept_training")
                rest["adjustment"] = Adjustment(kept and kept.recipe)
            state = partial(
                _prediction_state, estimate, "weights" in asked.extras, asked.weights_column
            )
            state = state if can_wait else state()
        return cls(
            family=family,
            response=response,
            names=names,
            parameters=estimate.parameters,
            solution=estimate.solution,
            columns=columns,
            aliasing=aliasing,
            encoder=encoder,
            prediction_state=state,
            **rest,
        )

    @lazy
    def structure(self) -> Structure:
        return Structure.of(self.family, self.columns, self.encoder, self.aliasing, len(self.names))

    @property
    def covariance_root(self) -> Root:
        assert self.root is not None
        own = self.level_roots
        if own is None and self.own_errors is not None:
            own = LevelRoots.diagonal(self.own_errors)
        # A product's last bits depend on the layout, which saving does not keep.
        return Root(np.ascontiguousarray(self.root), own, self.ties)

    @property
    def unsupported(self) -> Mask:
        """For each parameter, whether its error rests on one or two rows or clusters."""
        is_known = self.kept_training is not None and self.kept_training.has_every_error
        if is_known or self.support is None:
            return np.zeros(len(self.parameters), bool)
        return np.asarray(np.isnan(self.support.parameters.df))

    @property
    def untested_levels(self) -> Mask:
        """For each parameter, whether it is one of too many levels for each to have an error."""
        if self.own_errors is None:
            return np.zeros(len(self.parameters), bool)
        return np.asarray(np.isnan(self.own_errors))

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are only rounding, so that the errors say nothing."""
        deviance, null = self.statistics.get("deviance", 1), self.statistics.get("null_deviance", 0)
        return self.family.has_dispersion and deviance <= 1e-26 * null

    @property
    def training(self) -> Training:
        if self.kept_training is None:
            raise InputError(
                say(
                    "This needs the rows that were fitted, which neither a loaded model nor an "
                    "estimator's result_ keeps. Fit those rows with fp.regress.",
                    "此操作需要拟合所用的数据，而加载的模型和估计器的 result_ 都不保留数据。请用 "
                    "fp.regress 重新拟合。",
                )
            )
        return self.kept_training

    @property
    def _errors(self) -> Floats:
        errors = super()._errors
        return np.where(lacking, np.nan, errors) if some(lacking := self.unsupported) else errors

    @property
    def _references(self) -> References | None:
        own = None if self.support is None else self.support.parameters
        if not self.aliasing.columns:
            return own
        return (own or References.usual(len(self.parameters))).without(self.structure.undetermined)

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance matrix of all the parameters; NaN for those that have no error."""
        lacking = self.unsupported | self.untested_levels
        return super().covariance.mask(lacking | lacking[:, None])

    def _of_thresholds(self, values: Floats, name: str) -> pd.Series | None:
        if not (labels := list(self.family.thresholds())):
            return None
        return pd.Series(values[len(self.names) :], labels, name=name, copy=True)

    @property
    def thresholds(self) -> pd.Series | None:
        """An ordinal model's cut points; None for other families."""
        return self._of_thresholds(self.parameters, "threshold")

    @property
    def threshold_std_error(self) -> pd.Series | None:
        return self._of_thresholds(self._errors, "std_error")

    @property
    def standardized_coef(self) -> pd.Series:
        """coef·sd(column), divided by sd(response) where the model is linear in the response."""
        sample, places = self.training.estimate.sample, self.structure.slope_places
        if self.family.is_measured:
            response = replace(sample, matrix=DenseMatrix(sample.y[:, None]))
            scale = sample.spread() / (response.spread()[0] or np.nan)
        else:  # The divisor is n - 1 for n cases of equal weight.
            shares = sample.w / sample.w.sum()
            scale = sample.spread() / np.sqrt(1 - shares @ (shares / self.family.copies(sample)))
        found = self.coef.iloc[places.ravel()].mul(np.tile(scale, len(places)))
        return found[np.tile(~self.smooth_columns, len(places))].rename("standardized")

    @property
    def smooth_columns(self) -> Mask:
        """For each kept column, whether it is of a smooth's basis, and so means nothing alone."""
        curved = [j for each in (self.groups or Groups()).smooths for j in each.places]
        return np.isin(self.structure.slope_places[0], curved)

    @property
    def weakly_instrumented(self) -> Indices:
        """The places of the parameters for which Wald's tests do not hold."""
        return np.empty(0, np.intp) if (own := self.instruments) is None else own.places[own.weak]

    @property
    def _labels(self) -> list[str]:
        return [*self.names, *self.family.ancillary()]

    @property
    def aliased(self) -> tuple[str, ...]:
        return tuple(self.columns[j] for j in self.aliasing.columns)

    @property
    def formula(self) -> str | None:
        """The formula, with "." and products written out."""
        if self.encoder is None or (groups := self.groups) is None:
            return None if self.encoder is None else self.encoder.formula
        written = groups.instruments.exogenous if groups.instruments else self.encoder.formula
        if groups.absorbed:
            written = written.replace(" ~ 0 + ", " ~ ").replace(" ~ 0", " ~ 1")
        return written + groups.written()

    @property
    def absorbed(self) -> dict[str, pd.Series]:
        """Each absorbed factor's effects. The largest has the level, and each other starts at 0."""
        return {
            (name := each.grouping.title): pd.Series(
                each.values, pd.Index(each.labels, name=name), name="effect", copy=True
            )
            for each in (self.groups or Groups()).absorbed
        }

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """For each grouping, each group's effects: their modes, given the data."""
        return (self.groups or Groups()).by_group()

    @property
    def random_effects_std_error(self) -> dict[str, pd.DataFrame]:
        """Their errors of prediction, which allow for the coefficients' own."""
        return (self.groups or Groups()).by_group(of_errors=True)

    @property
    def variance_components(self) -> pd.DataFrame:
        """`group`, `term`, `sd`, `variance`, and each slope's `correlation` with the first term."""
        return (self.groups or Groups()).variance_components()

    @property
    def smooths(self) -> pd.DataFrame:
        """Each curve's effective degrees of freedom `edf`, its `knots`, and its test."""
        found = (self.groups or Groups()).smooths
        rows = [(s.edf, len(s.places) + 1, s.rank, s.statistic, s.p_value) for s in found]
        columns = ["edf", "knots", "test_df", "statistic", "p_value"]
        return pd.DataFrame(rows, pd.Index([each.name for each in found], name="term"), columns)

    @property
    def instruments(self) -> Instruments | None:
        # Any other fit's groups can wait.
        return (self.groups or Groups()).instruments if self.solution.solver == TWO_STAGE else None

    @property
    def first_stage(self) -> pd.DataFrame:
        """For each endogenous column, the F test of its instruments, with the fit's kind of errors.

        Among several it is conditional on the others. Where `effective_f` is too low the column is
        `weak`, and its p-value and interval are Anderson and Rubin's.
        """
        if self.instruments is None:
            return pd.DataFrame(columns=[*FIRST_STAGE, "weak"])
        return self.instruments.table(self.names)

    @property
    def p_value(self) -> pd.Series:
        usual = super().p_value
        return usual if self.instruments is None else self.instruments.with_p_values(usual)

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """estimate ± quantile·std_error; under weak instruments, the Anderson-Rubin set's hull."""
        usual = super().conf_int(level)
        return usual if self.instruments is None else self.instruments.with_intervals(usual, level)

    @property
    def alpha(self) -> float | None:
        """The penalty's weight, as given or as cross-validation chose it."""
        return None if self.penalty is None else self.penalty.alpha

    @property
    def cross_validation(self) -> CrossValidation | None:
        """The held-out error and the coefficients at each alpha that was tried."""
        return self.training.cross_validation

    @property
    def adjusted_p_value(self) -> pd.Series:
        """After `select` or `penalty`: a p-value for each candidate term, chosen or not.

        The chance that any term with no effect falls below 0.05 is at most about 5%. They are
        Holm's correction of the full model's tests where rows far outnumber columns, and otherwise
        come from repeated sample splitting. They are worked out when first read.
        """
        if self.selection is None and self.penalty is None:
            raise InputError(
                say(
                    "Adjusted p-values allow for select= or penalty=, and this fit had neither. "
                    "Its p_value and term_tests() hold as they are.",
                    "校正 P 值用于 select= 或 penalty= 之后，而本次拟合两者都未使用，"
                    "可直接采用 p_value 和 term_tests()。",
                )
            )
        if self.adjustment is None and self.encoder is not None:
            raise InputError(local(NOT_SAVED))
        found = (self.adjustment or Adjustment()).demand(lambda: self.training.recipe)
        index = pd.Index(found.terms, name="term")
        return pd.Series(found.p_values, index, name="adjusted_p_value", copy=True)

    def adjusted_by_coefficient(self) -> pd.Series | None:
        """Each coefficient has its term's. None unless they are known already, or quick to find."""
        if self.adjustment is None or (found := self.adjustment.at_hand()) is None:
            return None
        known = dict(zip(found.terms, found.p_values, strict=True))
        values, places = np.full(len(self.names), np.nan), self.structure.slope_places
        for term in self.structure.kept_terms:
            values[places[:, term.columns]] = known.get(term.name, np.nan)
        return pd.Series(values, self.coef.index, name="adjusted_p_value")

    def _by_row(self, values: Floats, name: str) -> Any:
        if outputs := list(self.family.outputs):
            return pd.DataFrame(values, self.training.index, outputs, copy=True)
        return pd.Series(values, self.training.index, name=name, copy=True)

    @property
    def fitted(self) -> Any:
        """Each used row's prediction. For several classes, a frame with the chance of each."""
        return self._by_row(self.training.estimate.fitted, "fitted")

    @property
    def residuals(self) -> Any:
        """The response less its fitted value. For survival times, martingale residuals."""
        return self._by_row(self.family.residuals(self.training.estimate), "residual")

    @property
    def robustness_weights(self) -> Any:
        """How much each row counts in a Huber or MM fit, from 1 down to 0."""
        return self._by_row(self.family.robustness_weights(self.training.estimate), "weight")

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each coefficient: estimate, error, t or z, p-value, interval and any ratio.

        A linear mixed model's has Satterthwaite's `df` too.
        """
        found = super().table(level)
        if self.groups and self.groups.wobbles is not None and (own := self._references):
            found.insert(3, "df", own.df)
        if (ratio := self.family.ratio) is not None:
            ends = {"lower": f"{ratio.name}_lower", "upper": f"{ratio.name}_upper"}
            found = pd.concat([found, self.ratios(level).rename(columns=ends)], axis=1)
        if (adjusted := self.adjusted_by_coefficient()) is not None:
            found["adjusted_p_value"] = adjusted
        return found if self.selection is None else found.assign(note=local(OPTIMISTIC))

    def ratios(self, level: float = 0.95) -> pd.DataFrame:
        """exp(coef) with its interval: odds, rate, hazard or time ratios."""
        if self.family.ratio is None:
            raise InputError(
                say(
                    f"The coefficients of this {self.family.name} fit are differences, not logs "
                    "of ratios. Use table() or conf_int().",
                    f"该 {self.family.name} 拟合的系数是差值，不是比值的对数。请用 table() 或 "
                    "conf_int()。",
                )
            )
        logs = pd.concat([self.coef.rename(self.family.ratio.name), self.conf_int(level)], axis=1)
        # An intercept is a baseline and not a ratio, so it is left out.
        with np.errstate(over="ignore"):
            return pd.DataFrame(np.exp(logs.iloc[self.structure.slope_places.ravel()]))
