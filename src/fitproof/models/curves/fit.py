"""The result of fitting a curve."""

from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.display.document import Block, Document
from fitproof.errors import InputError
from fitproof.inference.estimates import Estimates
from fitproof.inference.support import References
from fitproof.models.curves.curve import Curve
from fitproof.models.curves.prediction import predict
from fitproof.models.curves.ranking import REMARKS, Rank
from fitproof.models.curves.report import document_of
from fitproof.models.curves.rows import Rows
from fitproof.models.curves.summary import summarise
from fitproof.models.curves.tangent import family_of
from fitproof.models.regression.families import Family
from fitproof.models.regression.families.forecast import PredictionState
from fitproof.models.regression.fit import Diagnostics, Fit
from fitproof.models.results.result import Result
from fitproof.solve.solution import Solution
from fitproof.tables.formula.measures import Measures

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Training:
    """What a fit knows about its own rows. It is never saved."""

    rows: Rows
    fitted: Floats
    tangent: Fit | None


@dataclass(frozen=True, eq=False, repr=False)
class CurveFit(Estimates, Result):
    """A fitted curve. Print it, or call `summary`, to read it.

    Each entry of `statistics` is an attribute too: `n`, `rss`, `r_squared`, `aic` and so on.

    Attributes
    ----------
    coef, std_error, p_value : Series
        Errors come from the curve's tangent. They are NaN under a penalty or the minimax loss, and
        for the parameters in the next three.
    undetermined, at_bound, fixed : tuple of str
        Parameters that the data cannot settle, that ended on a bound, and that were held.
    solution : Solution
        "optimal" if the curve is linear in its parameters, and otherwise "local".
    delta : float
        Huber's threshold.
    errors : str
        "additive" or "multiplicative". Under the second, the curve is the response's median, and
        `rss`, `r_squared` and `residual_sd` are those of its logarithm.
    multipliers : tuple of str
        Under multiplicative errors, the parameters that the curve is proportional to. Their
        intervals are found on their logarithms. They cannot be zero, so they have no test.
    errors_lead : float or None
        Where the two kinds of error were compared, the other's BIC less this one's.
    """

    curve: Curve
    response: str
    loss: str
    delta: float
    penalty: str | None
    parameters: Floats
    band_root: Floats | None
    blind: Floats
    df: float | None
    statistics: dict[str, Any]
    solution: Solution
    undetermined: tuple[str, ...]
    at_bound: tuple[str, ...]
    fixed: tuple[str, ...]
    digits: int
    prediction_state: PredictionState
    ranks: tuple[Rank, ...]
    notes: tuple[str, ...]
    errors: str = "additive"
    multipliers: tuple[str, ...] = ()
    errors_lead: float | None = None
    references: References | None = None
    measures: Measures = field(default_factory=Measures)
    kept_training: Training | None = None

    @property
    def names(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.curve.names

    @property
    def root(self) -> Floats | None:  # type: ignore[override]
        if self.band_root is None:
            return None
        lacks = np.isin(
            self.names, [*self.undetermined, *self.at_bound, *self.fixed, *self.unsupported]
        )
        return np.where(lacks[:, None], np.nan, self.band_root)

    @property
    def _references(self) -> References | None:
        return self.references

    @property
    def unsupported(self) -> tuple[str, ...]:
        """The parameters whose error would rest on one or two rows, and so is not given."""
        if self.references is None:
            return ()
        return tuple(self.names[j] for j in np.flatnonzero(np.isnan(self.references.df)))

    @property
    def is_multiplicative(self) -> bool:
        return self.errors == "multiplicative"

    @property
    def p_value(self) -> pd.Series:
        return super().p_value.mask(np.isin(self.names, self.multipliers))

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """estimate ± t·std_error, or for a multiplier estimate·exp(±t·std_error/estimate)."""
        ends = super().conf_int(level)
        for name in self.multipliers:
            with np.errstate(over="ignore"):
                ratios = np.exp(ends.loc[name].to_numpy() / self.coef[name] - 1)
            ends.loc[name] = np.sort(self.coef[name] * ratios)
        return ends

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each parameter: estimate, error, t, p-value and interval."""
        table = super().table(level)
        table.loc[list(self.multipliers), table.columns[2]] = np.nan
        return table

    @property
    def family(self) -> Family:
        return family_of(self.loss, self.delta)

    @property
    def formula(self) -> str:
        return f"{self.response} ~ {self.curve.source}"

    @property
    def model(self) -> str | None:
        """The name of a named curve, as given or as cross-validation chose it."""
        return self.curve.kind

    @property
    def ranking(self) -> pd.DataFrame | None:
        """Where curves were compared, a row for each, from the least held-out error up."""
        if not self.ranks:
            return None
        frame = pd.DataFrame([asdict(rank) for rank in self.ranks])
        frame["remark"] = [str(REMARKS[rank.remark]) for rank in self.ranks]
        return frame.rename(columns={"kind": "model", "source": "curve", "error": "cv_error"})

    @property
    def training(self) -> Training:
        if self.kept_training is None:
            raise InputError(
                "This needs the rows that were fitted, which a loaded model does not keep."
            )
        return self.kept_training

    @property
    def fitted(self) -> pd.Series:
        columns = self.training.rows.columns
        return pd.Series(
            self.training.fitted, columns.table.frame.index[columns.rows], name="fitted", copy=True
        )

    @property
    def residuals(self) -> pd.Series:
        return self.fitted.rsub(self.training.rows.y).rename("residual")

    @property
    def tangent(self) -> Fit:
        """The linear regression that touches the curve."""
        if self.training.tangent is None:
            cause = "under a penalty" if self.penalty else "when no parameter is free to move"
            raise InputError(
                f"These diagnostics do not hold {cause}. Look at the residuals in the plot."
            )
        return self.training.tangent

    def diagnostics(self) -> Diagnostics:
        """Checks of the residuals and of single rows. Print it to read them in words."""
        return replace(self.tangent.diagnostics(), vif=None, gvif=None)

    def predict(self, new: Any, interval: str | None = None, level: float = 0.95) -> Any:
        """The curve at new rows: one output row for each, NaN where incomplete or undefined.

        Parameters
        ----------
        new : DataFrame, dict or path
            Or the values themselves, for a curve in one column.
        interval : {None, "confidence", "prediction"}
            For the curve, ± t·√(gᵀVg) with g its slopes by the parameters; or for a new
            observation. Under multiplicative errors, both are found on the logarithm.

        Returns
        -------
        Series, or with an interval a DataFrame of `fit`, `lower` and `upper`.
        """
        return predict(self, new, interval, level)

    def plot(self, kind: str | None = None, level: float = 0.95) -> "Figure":
        """Draw the curve with its bands and residuals, or else the "diagnostics"."""
        from fitproof.models.curves.plots import plot_curve

        if kind not in (None, "curve", "diagnostics"):
            raise InputError(f'kind must be "curve" or "diagnostics", not {kind!r}.')
        figure: Figure = (
            self.tangent.plot(kind) if kind == "diagnostics" else plot_curve(self, level)
        )
        return figure

    def save(self, path: Any) -> None:
        """Write the model as JSON, without its data. `fitproof.load` reads it back."""
        from fitproof.models.saving.file import save

        if self.curve.function is not None:
            raise InputError(
                "A saved model holds no code, and this function is more than arithmetic and "
                "NumPy's elementary functions. Write it as an expression, or keep fit.coef."
            )
        save(self, "curve", path)

    def blocks(self) -> list[Block]:
        return summarise(self)

    def document(self) -> Document:
        """The content of the report. A loaded model's lacks the parts that need its rows."""
        return document_of(self)
