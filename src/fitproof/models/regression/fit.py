"""The result of a regression."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, Indices
from fitproof.display.text import Text
from fitproof.errors import InputError
from fitproof.inference import wald
from fitproof.inference.covariance import lengths
from fitproof.models.regression.aliasing import Aliasing
from fitproof.models.regression.estimate import Estimate
from fitproof.models.regression.families import Ordinal
from fitproof.models.regression.families.family import Family, Statistics
from fitproof.models.regression.penalised import Penalty
from fitproof.models.regression.prediction import Outlook, predict
from fitproof.models.regression.selection import Selection
from fitproof.models.regression.summary import summarise
from fitproof.solve.cross_validation import CrossValidation
from fitproof.solve.solution import Solution
from fitproof.tables import Encoder, Table

# These are None, and not an error, where a family has no such thing.
_COMMON = ("log_likelihood", "aic", "bic", "deviance", "r_squared", "adj_r_squared")


@dataclass(frozen=True, eq=False)
class Training:
    """What a fit knows about its own rows. It is never saved."""

    estimate: Estimate
    index: pd.Index
    cross_validation: CrossValidation | None
    table: Table
    rows: Indices
    clusters: Indices | None


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted regression. Print it, or call `summary`, to read it.

    Each entry of `statistics` is an attribute too: `n`, `log_likelihood`, `aic`, `r_squared` and so
    on.

    Attributes
    ----------
    coef, std_error, p_value : Series
        Errors and p-values are NaN under a penalty, where the usual ones would be too small.
    aliased : tuple of str
        The columns left out as redundant.
    solution : Solution
        The engine's answer, with its certificate.
    cov : str
        The kind of standard errors.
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
            statistics=estimate.statistics(),
            solution=estimate.solution,
            **context,
        )

    def __getattr__(self, name: str) -> Any:
        statistics = self.__dict__.get("statistics", {})
        if name in statistics or name in _COMMON:
            return statistics.get(name)
        raise AttributeError(
            f"This fit has no {name!r}. Its statistics are: {', '.join(statistics)}."
        )

    @property
    def training(self) -> Training:
        if self.kept_training is None:
            raise InputError(
                "This fit holds none of its data. Fit the model again with fp.regress."
            )
        return self.kept_training

    def _series(self, values: Floats, name: str) -> pd.Series:
        return pd.Series(values[: len(self.names)], list(self.names), name=name, copy=True)

    @property
    def _errors(self) -> Floats:
        return np.full(len(self.parameters), np.nan) if self.root is None else lengths(self.root)

    @property
    def coef(self) -> pd.Series:
        return self._series(self.parameters, "estimate")

    @property
    def std_error(self) -> pd.Series:
        return self._series(self._errors, "std_error")

    @property
    def p_value(self) -> pd.Series:
        statistic = wald.ratio(self.parameters, self._errors)
        return self._series(wald.two_sided_p(statistic, self.df), "p_value")

    @property
    def thresholds(self) -> pd.Series | None:
        """An ordinal model's cut points; None for other families."""
        if not isinstance(self.family, Ordinal):
            return None
        values = self.parameters[len(self.names) :]
        return pd.Series(values, list(self.family.ancillary()), name="threshold", copy=True)

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients and of any thresholds or scale."""
        labels = [*self.names, *self.family.ancillary()]
        return pd.DataFrame(
            np.nan if self.root is None else self.root @ self.root.T, labels, labels
        )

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

    @property
    def fitted(self) -> pd.Series:
        """The prediction for each row that was used, on the response's scale."""
        return pd.Series(
            self.training.estimate.fitted, self.training.index, name="fitted", copy=True
        )

    @property
    def residuals(self) -> pd.Series:
        """The response less its fitted value."""
        return self.fitted.rsub(self.training.estimate.sample.y).rename("residual")

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """estimate ± quantile·std_error, in the columns `lower` and `upper`."""
        reach = wald.critical_value(level, self.df) * self.std_error
        return pd.DataFrame({"lower": self.coef - reach, "upper": self.coef + reach})

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """One row for each coefficient: estimate, error, t or z, p-value and interval."""
        statistic = (self.coef / self.std_error).rename("z" if self.df is None else "t")
        parts: list[Any] = [
            self.coef,
            self.std_error,
            statistic,
            self.p_value,
            self.conf_int(level),
        ]
        return pd.DataFrame(pd.concat(parts, axis=1))

    def predict(self, new: Any, interval: str | None = None, level: float = 0.95) -> Any:
        """Predict new rows on the response's scale: one output row for each, NaN where incomplete.

        Parameters
        ----------
        new : DataFrame, dict or path
        interval : {"confidence", "prediction"}, optional
            For the mean, or for a new observation.

        Returns
        -------
        Series, or with an interval a DataFrame of `fit`, `lower` and `upper`.

        Raises
        ------
        InputError
            For a level that the fitted data did not hold.
        """
        return predict(self, new, interval, level)

    def survival(self, new: Any, times: Any = None) -> pd.DataFrame:
        """For a Cox or Weibull fit, P(T > t): a row for each time, and a column for each new row."""
        from fitproof.models.regression.survival_curves import survival_curves

        return survival_curves(self, new, times)

    def plot(self, kind: str | None = None, **options: Any) -> Any:
        """Draw the fit, and give the matplotlib figure.

        Parameters
        ----------
        kind : {"diagnostics", "coefficients", "path", "roc", "survival"}, optional
            By default, the one that suits the fit.
        """
        from fitproof.models.regression.plots import plot_fit

        return plot_fit(self, kind, **options)

    def save(self, path: Any) -> None:
        """Write the model as JSON, without its data. `fitproof.load` reads it back."""
        from fitproof.models.regression.saving import save

        save(self, path)

    def summary(self) -> Text:
        """The equation, the coefficients, the measures of fit and the verdict, as text."""
        return summarise(self)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
