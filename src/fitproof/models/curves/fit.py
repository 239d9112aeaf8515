"""The result of fitting a curve."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from fitproof.display.document import Block, Document
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.curves.fitted import FittedCurve
from fitproof.models.curves.plots import plot_curve
from fitproof.models.curves.prediction import predict
from fitproof.models.curves.report import document_of
from fitproof.models.curves.summary import summarise
from fitproof.models.regression.fit import Diagnostics
from fitproof.models.results.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class CurveFit(FittedCurve, Result):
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
        if kind not in (None, "curve", "diagnostics"):
            raise InputError(
                say(
                    f'kind must be "curve" or "diagnostics", not {kind!r}.',
                    f'kind 必须是 "curve" 或 "diagnostics"，不能是 {kind!r}。',
                )
            )
        figure: Figure = (
            self.tangent.plot(kind) if kind == "diagnostics" else plot_curve(self, level)
        )
        return figure

    def save(self, path: Any) -> None:
        """Write the model as JSON, without its data. `fitproof.load` reads it back."""
        from fitproof.models.saving.file import save

        if self.curve.function is not None:
            raise InputError(
                say(
                    "A saved model holds no code, and this function is more than arithmetic and "
                    "NumPy's elementary functions. Write it as an expression, or keep fit.coef.",
                    "模型文件不含代码，而该函数不只用到算术运算和 NumPy 的初等函数。"
                    "请把它写成表达式，或只保留 fit.coef。",
                )
            )
        save(self, "curve", path)

    def blocks(self) -> list[Block]:
        return summarise(self)

    def document(self) -> Document:
        """The content of the report. A loaded model's lacks the parts that need its rows."""
        has_checks = self.kept_training is not None and self.training.tangent is not None
        checks = self.diagnostics().document().sections[0].blocks if has_checks else []
        return document_of(self, self.plot, list(checks))
