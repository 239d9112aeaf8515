"""Any smooth functions of the parameters, with their errors by the delta method."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fitproof.arrays import Floats
from fitproof.inference import wald
from fitproof.inference.covariance import Root, lengths
from fitproof.inference.tukey import tukey_p, tukey_reach


@dataclass(frozen=True, eq=False)
class Combinations:
    """Estimates with their errors.

    Attributes
    ----------
    df, widening
        Each is tested against Student's law, or for infinite df the normal one, with its error so
        many times wider.
    """

    estimate: Floats
    error: Floats
    df: Floats
    widening: Floats

    def table(self, index: pd.Index, level: float, among: int = 2) -> pd.DataFrame:
        """With `among` means, the tests and intervals are Tukey's, and hold for all their pairs."""
        wald.critical_value(level, None)
        statistic = wald.ratio(self.estimate, self.error)
        reach = tukey_reach(level, among, self.df) * self.widening * self.error
        columns = {
            "estimate": self.estimate,
            "std_error": self.error,
            "z" if np.isinf(self.df).all() else "t": statistic,
            "p_value": tukey_p(statistic / self.widening, among, self.df),
            "lower": self.estimate - reach,
            "upper": self.estimate + reach,
        }
        return pd.DataFrame(columns, index)


def _parts(root: Root, gradient: Any) -> tuple[Floats, Any, Floats]:
    """A dense A, a sparse B and a dense C, for the covariance AAᵀ + BBᵀ - CCᵀ."""
    shared, count = gradient @ root.shared, gradient.shape[0]
    if (own := root.own) is None:
        return shared, sparse.csr_array((count, 0)), shared[:, :0]
    if root.ties is not None:
        of_levels = gradient @ sparse.diags_array(own.is_level.astype(float))
        less = of_levels @ root.ties.less
        return shared, of_levels @ root.ties.matrix, less
    at = own.places[:, :, None], np.arange(own.places.size).reshape(-1, 1, own.depth)
    rows, columns = (np.broadcast_to(each, own.blocks.shape).ravel() for each in at)
    entries = own.blocks.ravel(), (np.maximum(rows, 0), columns)
    return shared, gradient @ sparse.csr_array(entries, (own.size, own.places.size)), shared[:, :0]


def errors_along(root: Root, gradient: Any) -> Floats:
    """The standard error of each row of a sparse gradient, times the parameters."""
    shared, own, less = _parts(root, gradient)
    beside = own.multiply(own).sum(axis=1) - lengths(less) ** 2
    return np.asarray(np.hypot(lengths(shared), np.sqrt(np.maximum(beside, 0))))


def root_along(root: Root, gradient: Any) -> Floats:
    """A root of the covariance of a few such rows."""
    shared, own, less = _parts(root, gradient)
    beside = (own @ own.T).toarray() - less @ less.T
    if not beside.any() or np.isnan(beside).any():
        return np.hstack([shared, beside[:, : int(beside.any())]])
    scale = np.sqrt(np.abs(beside.diagonal()))[:, None] + (beside.diagonal() == 0)[:, None]
    values, vectors = np.linalg.eigh(beside / scale / scale.T)
    return np.hstack([shared, scale * vectors * np.sqrt(np.maximum(values, 0))])
