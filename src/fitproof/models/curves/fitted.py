"""A fitted curve as plain values. Predictions, words and plots are made from it."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.display.language import local, say
from fitproof.errors import InputError
from fitproof.inference.estimates import Estimates
from fitproof.inference.support import References
from fitproof.lazy import deferred
from fitproof.models.curves.curve import Curve
from fitproof.models.curves.ranking import REMARKS, CurveRank
from fitproof.models.curves.rows import CurveRows
from fitproof.models.curves.tangent import family_of
from fitproof.models.curves.task import Task
from fitproof.models.regression.families import Family
from fitproof.models.regression.families.forecast import PredictionState
from fitproof.models.regression.fit import Fit
from fitproof.solve.solution import Solution
from fitproof.tables.formula.measures import Measures


@dataclass(frozen=True, eq=False)
class Training:
    """What a fit knows about its own rows. It is never saved."""

    rows: CurveRows
    fitted: Floats
    tangent: Fit | None
    task: Task


@dataclass(frozen=True, eq=False, repr=False)
class FittedCurve(Estimates):
    """The numbers behind a `CurveFit`, which describes them. All but `kept_training` are saved."""

    curve: Curve
    response: str
    loss: str
    delta: float
    penalty: str | None
    parameters: Floats
    solution: Solution
    ranks: tuple[CurveRank, ...]
    notes: tuple[str, ...]
    band_root: Floats | None = deferred()
    blind: Floats = deferred()
    df: float | None = deferred()
    statistics: dict[str, Any] = deferred()
    undetermined: tuple[str, ...] = deferred()
    at_bound: tuple[str, ...] = deferred()
    fixed: tuple[str, ...] = deferred()
    digits: int = deferred()
    prediction_state: PredictionState = deferred()
    errors: str = "additive"
    multipliers: tuple[str, ...] = deferred(())
    errors_lead: float | None = None
    references: References | None = deferred(None)
    measures: Measures = field(default_factory=Measures)
    kept_training: Training | None = deferred(None)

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
        frame["remark"] = [str(local(REMARKS[rank.remark])) for rank in self.ranks]
        return frame.rename(columns={"kind": "model", "source": "curve", "error": "cv_error"})

    @property
    def training(self) -> Training:
        if self.kept_training is None:
            raise InputError(
                say(
                    "This needs the rows that were fitted, which a loaded model does not keep.",
                    "此操作需要拟合所用的数据，而加载的模型不保留数据。",
                )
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
            cause = (
                say("under a penalty", "带惩罚")
                if self.penalty
                else say("when no parameter is free to move", "没有自由参数")
            )
            raise InputError(
                say(
                    f"These diagnostics do not hold {cause}. Look at the residuals in the plot.",
                    f"{cause}时这些诊断不适用。请查看图中的残差。",
                )
            )
        return self.training.tangent
