"""The result of a regression."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, Indices
from fitproof.display.document import Block, Document
from fitproof.errors import InputError
from fitproof.inference.dispersion import Overdispersion
from fitproof.inference.support import References
from fitproof.models.estimates import Estimates
from fitproof.models.regression import classification, effects, term_tests
from fitproof.models.regression.aliasing import Aliasing
from fitproof.models.regression.diagnostics import Diagnostics, diagnose
from fitproof.models.regression.estimate import Estimate
from fitproof.models.regression.families import Ordinal
from fitproof.models.regression.families.classes import Classes
from fitproof.models.regression.families.family import Family, Statistics
from fitproof.models.regression.families.robust import Robust
from fitproof.models.regression.hazards import concordance_statistics, proportional_hazards
from fitproof.models.regression.outlook import Outlook
from fitproof.models.regression.penalised import Penalty
from fitproof.models.regression.prediction import predict
from fitproof.models.regression.report import document_of
from fitproof.models.regression.selection import Selection
from fitproof.models.regression.summary import summarise
from fitproof.models.regression.support import Support, references, unsupported
from fitproof.solve.cross_validation import CrossValidation
from fitproof.solve.solution import Solution
from fitproof.tables import Encoder, Table


@dataclass(frozen=True, eq=False)
class Training:
    """What a fit knows about its own rows. It is never saved."""

    estimate: Estimate
    index: pd.Index
    cross_validation: CrossValidation | None
    table: Table
    rows: Indices
    clusters: Indices | None
    # The columns on the right side and in roles, before any selection.
    variables: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Estimates):
    """A fitted regression. Print it, or call `summary`, to read it.

    Each entry of `statistics` is an attribute too: `n`, `log_likelihood`, `aic`, `r_squared` and so
    on.

    Attributes
    ----------
    coef, std_error, p_value : Series
        Errors and p-values are NaN under a penalty, where the usual ones would be too small. So are
        those that would rest on one or two rows or clusters, and an undetermined one's p-value.
    aliased : tuple of str
        The columns left out as redundant.
    solution : Solution
        The engine's answer, with its certificate.
    cov : str
        The kind of standard errors: as asked for, or by default "classical" or "overdispersed".
    overdispersion : Overdispersion or None
        For a Poisson fit without classical errors, how far the counts vary beyond Poisson's law.
    df : float or None
        The degrees of freedom of tests and intervals; None where they use the normal distribution.
    notes : tuple of str
        What was skipped, dropped or read as missing.
    """

    family: Family
    response: str
    names: tuple[str, ...]
    parameters: Floats
    root: Floats | None
    cov: str
    df: float | None
    statistics: Statistics
    solution: Solution
    columns: tuple[str, ...]
    aliasing: Aliasing
    encoder: Encoder | None = None
    penalty: Penalty | None = None
    selection: Selection | None = None
    outlook: Outlook | None = None
    notes: tuple[str, ...] = ()
    kept_training: Training | None = field(default=None)
    support: Support | None = None
    overdispersion: Overdispersion | None = None

    @classmethod
    def of(cls, estimate: Estimate, **context: Any) -> "Fit":
        """The fit of an estimate, with classical errors."""
        family, has_errors = estimate.family, not estimate.penalised
        if family.uses_t and estimate.df_residual <= 0:
            has_errors = False
        return cls(
            family=family,
            names=estimate.names,
            parameters=estimate.parameters,
            root=family.covariance_root(estimate) if has_errors else None,
            cov="classical",
            df=estimate.df_residual if family.uses_t else None,
            statistics=_statistics(estimate),
            solution=estimate.solution,
            **context,
        )

    @property
    def training(self) -> Training:
        if self.kept_training is None:
            raise InputError(
                "This needs the rows that were fitted, which neither a loaded model nor an "
                "estimator's result_ keeps. Fit those rows with fp.regress."
            )
        return self.kept_training

    @property
    def _errors(self) -> Floats:
        return np.where(unsupported(self), np.nan, super()._errors)

    @property
    def _references(self) -> References | None:
        return references(self)

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance matrix of all the parameters; NaN for those that have no error."""
        lacking = unsupported(self)
        return super().covariance.mask(lacking | lacking[:, None])

    def _of_thresholds(self, values: Floats, name: str) -> pd.Series | None:
        if not isinstance(self.family, Ordinal):
            return None
        labels = list(self.family.ancillary())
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
        return effects.standardized(self)

    @property
    def _labels(self) -> list[str]:
        return [*self.names, *self.family.ancillary()]

    @property
    def aliased(self) -> tuple[str, ...]:
        return tuple(self.columns[j] for j in self.aliasing.columns)

    @property
    def formula(self) -> str | None:
        """The formula, with "." and products written out."""
        return None if self.encoder is None else self.encoder.formula

    @property
    def alpha(self) -> float | None:
        """The penalty's weight, as given or as cross-validation chose it."""
        return None if self.penalty is None else self.penalty.alpha

    @property
    def cross_validation(self) -> CrossValidation | None:
        """The held-out error and the coefficients at each alpha that was tried."""
        return self.training.cross_validation

    def _by_row(self, values: Floats, name: str) -> Any:
        if isinstance(self.family, Classes):
            return pd.DataFrame(values, self.training.index, list(self.family.levels), copy=True)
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
        if not isinstance(self.family, Robust):
            raise InputError('Only the "huber" and "mm" families have robustness weights.')
        return self._by_row(self.family.robustness_weights(self.training.estimate), "weight")

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each coefficient: estimate, error, t or z, p-value, interval and any ratio."""
        return effects.with_ratios(self, super().table(level), level)

    def ratios(self, level: float = 0.95) -> pd.DataFrame:
        """exp(coef) with its interval: odds, rate, hazard or time ratios."""
        return effects.ratios(self, level)

    def term_tests(self) -> pd.DataFrame:
        """Test each term whole, given all others but the interactions that contain it (type II).

        By F for least squares and by likelihood ratio for other likelihoods. Under robust errors,
        for Firth's fit and without a likelihood, by Wald's test.
        """
        return term_tests.term_tests(self)

    def confusion(self, threshold: float | None = None) -> pd.DataFrame:
        """The weight of each observed class (rows) that is predicted as each class (columns).

        The likeliest class is predicted, or a binomial's success from a chance of `threshold` up.
        """
        return classification.confusion(self.training.estimate, threshold)

    def roc(self, level: object = None) -> pd.DataFrame:
        """The ROC curve of one class against the rest. Of two, the later is the default."""
        return classification.roc(self.training.estimate, level)

    def proportional_hazards(self) -> pd.DataFrame:
        """For a Cox fit, a score test that each term's effect, and all, stay the same over time."""
        return proportional_hazards(self)

    def diagnostics(self) -> Diagnostics:
        """Checks of the model's assumptions and of single rows. Print it to read them in words."""
        return diagnose(self)

    def predict(self, new: Any, interval: str | None = None, level: float = 0.95) -> Any:
        """Predict new rows on the response's scale: one output row for each, NaN where incomplete.

        Parameters
        ----------
        new : DataFrame, dict or path
        interval : {None, "confidence", "prediction"}
            For the mean, or for a new observation.

        Returns
        -------
        Series, or with an interval a DataFrame of `fit`, `lower` and `upper`.
            For several classes, a DataFrame with a column for each. ``attrs["incomplete"]``
            counts the rows that are NaN.

        Raises
        ------
        InputError
            For a level that the fitted data did not hold.
        """
        return predict(self, new, interval, level)

    def survival(self, new: Any, times: Any = None) -> pd.DataFrame:
        """For a Cox or Weibull fit, P(T > t): a row for each time, a column for each new row."""
        from fitproof.models.regression.survival_curves import survival_curves

        return survival_curves(self, new, times)

    def plot(self, kind: str | None = None, **options: Any) -> Any:
        """Draw the fit, and give the matplotlib figure.

        Parameters
        ----------
        kind : {None, "diagnostics", "coefficients", "path", "roc", "survival"}
            By default, the one that suits the fit.
        **options
            `level` for the coefficients and the ROC curve; `new` and `times` for survival.
        """
        from fitproof.models.regression.plots import plot_fit

        return plot_fit(self, kind, **options)

    def save(self, path: Any) -> None:
        """Write the model as JSON, without its data. `fitproof.load` reads it back."""
        from fitproof.models.saving.file import save

        if self.encoder is None:
            raise InputError(
                "Only a fit from a formula can be saved. Fit the model with fp.regress."
            )
        save(self, "regression", path)

    def blocks(self) -> list[Block]:
        return summarise(self)

    def document(self) -> Document:
        """The content of the report. A loaded model's lacks the parts that need its rows."""
        return document_of(self)


def _statistics(estimate: Estimate) -> Statistics:
    found = estimate.statistics()
    found |= term_tests.overall_likelihood_ratio(estimate, found)
    return found | classification.auc_statistics(estimate) | concordance_statistics(estimate)
