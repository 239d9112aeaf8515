"""The precision matrix of greatest likelihood."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fitproof.arrays import EPS
from fitproof.certificate.verdict import shortcoming, warn_stopped
from fitproof.display.language import local, say
from fitproof.errors import UnboundedError
from fitproof.models.precision.network import Network
from fitproof.models.precision.penalised import PRECISION_TOL, judged
from fitproof.models.precision.sample import (
    MOST_COLUMNS,
    SampleCovariance,
    correlation_of,
    is_null,
    sample_of,
)
from fitproof.solve.settings import Settings
from fitproof.solve.solution import Solution
from fitproof.tables.columns.table import listed

_ADVICE = say(
    "The graphical lasso, with an alpha above zero, has an answer.",
    "alpha 大于零的图 lasso 是有解的。",
)


def gaussian_precision(
    data: Any = None,
    *,
    covariance: Any = None,
    n: int | None = None,
    columns: Sequence[str] | None = None,
    tol: float | None = None,
) -> Network:
    """Estimate the inverse covariance, and every partial correlation, with no penalty.

    Minimises tr(SP) - log det P, which gives P = S⁻¹. S has divisor n.

    Parameters
    ----------
    data, covariance, n, columns, tol
        As for `graphical_lasso`.

    Raises
    ------
    UnboundedError
        If S is singular. It names the columns that are constant or depend on each other.
    """
    settings = Settings.of(PRECISION_TOL if tol is None else tol, None, None)
    sample = sample_of(data, covariance, n, columns, MOST_COLUMNS)
    sample.refuse_constants()
    title = say("Precision matrix by maximum likelihood", "精度矩阵的极大似然估计")
    return Network(title, "min tr(SP) − log det P", sample, solve_plain(sample, settings))


def solve_plain(sample: SampleCovariance, settings: Settings) -> Solution:
    """Invert the correlations, so that units play no part in what counts as singular."""
    S, p = sample.covariance, len(sample.names)
    if sample.n is not None and sample.n <= p:
        raise UnboundedError(
            say(
                f"The covariance of {p} columns from {sample.n} rows is singular, so the "
                f"likelihood has no maximum. {_ADVICE}",
                f"由 {sample.n} 行数据得到的 {p} 列的协方差矩阵是奇异的，似然没有最大值。"
                f"{local(_ADVICE)}",
            ),
            sample.names,
        )
    values, vectors = np.linalg.eigh(correlation_of(S))
    if dependent := sample.named(np.linalg.norm(vectors[:, is_null(values)], axis=1) > 1e-6):
        raise UnboundedError(
            say(
                "The covariance is singular, so the likelihood has no maximum: "
                f"{listed(dependent)} depend on each other. Leave one out. {_ADVICE}",
                f"协方差矩阵是奇异的，似然没有最大值：{listed(dependent)} 线性相关。"
                f"请去掉其中一列。{local(_ADVICE)}",
            ),
            dependent,
        )
    root = vectors / np.sqrt(values) / sample.spreads[:, None]
    P = root @ root.T
    # Where the true entry is zero, as between independent groups, rounding must not draw an edge.
    P[np.abs(correlation_of(P)) <= min(1e-12, 10 * p * EPS)] = 0.0
    solution = judged(S, np.zeros_like(S), P, S, settings.tol, "inverse")
    if solution.status == "stopped":
        cause = say("the covariance is nearly singular", "协方差矩阵接近奇异")
        warn_stopped(say("The inversion", "矩阵求逆"), shortcoming(solution.certificate), cause)
    return solution
