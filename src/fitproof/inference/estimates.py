"""Named parameters with their errors, tests and intervals."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.inference import wald
from fitproof.inference.covariance import Root
from fitproof.inference.support import References
from fitproof.lazy import lazy
from fitproof.operators.coded import require_room
from fitproof.solve.solution import Solution

# These are None, and not an error, where a model has no such thing.
_COMMON = ("log_likelihood", "aic", "bic", "deviance", "r_squared", "adj_r_squared")
# For so few, making the labels takes longer than all else in a Series.
_FEW_NAMES = 200


@lru_cache(maxsize=32)
def _labels(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(list(names))


class Estimates:
    """The base of a regression, a curve and a likelihood fit.

    Attributes
    ----------
    names, parameters
        Any parameters past the named ones are a scale or thresholds.
    root
        B with BBᵀ the parameters' covariance, or None. A row of NaN is a parameter with no error.
    df
        The degrees of freedom of tests and intervals; None where they use the normal distribution.
    statistics
        Each entry is an attribute too.
    """

    names: tuple[str, ...]
    parameters: Floats
    root: Floats | None
    df: float | None
    statistics: dict[str, Any]
    solution: Solution

    def __getattr__(self, name: str) -> Any:
        # Notebooks and scikit-learn probe for _name and name_, which must not cost the statistics.
        is_asked = "statistics" in self.__dict__ and name.strip("_") == name != "statistics"
        statistics = self.statistics if is_asked else {}
        if name in statistics or name in _COMMON:
            return statistics.get(name)
        known = f" Its statistics are: {', '.join(statistics)}." * is_asked
        raise AttributeError(f"This fit has no {name!r}.{known}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.statistics]

    def _series(self, values: Floats, name: str) -> pd.Series:
        index = self._index.view()
        return pd.Series(np.array(values[: len(index)]), index, name=name, copy=False)

    @lazy
    def _index(self) -> pd.Index:
        names = self.names
        return _labels(names) if len(names) <= _FEW_NAMES else pd.Index(list(names))

    @property
    def covariance_root(self) -> Root:
        """`root`, with whatever the levels of a wide factor have beside it."""
        assert self.root is not None
        return Root(self.root)

    @property
    def _errors(self) -> Floats:
        if self.root is None:
            return np.full(len(self.parameters), np.nan)
        return self.covariance_root.lengths()

    @property
    def _labels(self) -> list[str]:
        """A name for each of the parameters."""
        return list(self.names)

    @property
    def coef(self) -> pd.Series:
        return self._series(self.parameters, "estimate")

    @property
    def std_error(self) -> pd.Series:
        return self._series(self._errors, "std_error")

    @property
    def _references(self) -> References | None:
        """None where every parameter has the usual test."""
        return None

    @property
    def p_value(self) -> pd.Series:
        statistic = wald.ratio(self.parameters, self._errors)
        p = wald.two_sided_p(statistic, self.df)
        if (own := self._references) is not None:
            p = np.where(np.isinf(own.df), p, wald.two_sided_p(statistic / own.widening, own.df))
        return self._series(p, "p_value")

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance matrix of all the parameters."""
        require_room(
            3 * len(self.parameters),
            len(self.parameters),
            say("The covariance matrix", "协方差矩阵"),
        )
        values: Any = np.nan if self.root is None else self.covariance_root.covariance()
        return pd.DataFrame(values, self._labels, self._labels)

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """estimate ± quantile·std_error, in the columns `lower` and `upper`."""
        quantile: Any = wald.critical_value(level, self.df)
        if (own := self._references) is not None:
            wider = own.widening * special.stdtrit(own.df, (1 + level) / 2)
            quantile = np.where(np.isinf(own.df), quantile, wider)
        reach = self._series(quantile * self._errors, "reach")
        return pd.DataFrame({"lower": self.coef - reach, "upper": self.coef + reach})

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each parameter: estimate, error, t or z, p-value and interval."""
        statistic = (self.coef / self.std_error).rename("z" if self.df is None else "t")
        if (own := self._references) is not None:
            statistic = statistic.mask(np.isnan(own.df[: len(self.names)]))
        parts: list[Any] = [
            self.coef,
            self.std_error,
            statistic,
            self.p_value,
            self.conf_int(level),
        ]
        return pd.DataFrame(pd.concat(parts, axis=1))
