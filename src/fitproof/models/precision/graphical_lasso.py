"""The graphical lasso."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from fitproof.arrays import EPS, LARGEST, Floats, number
from fitproof.certificate.verdict import shortcoming, warn_stopped
from fitproof.display.language import say
from fitproof.errors import InputError, StoppedWarning
from fitproof.models.precision.choice import by_cross_validation, by_ebic
from fitproof.models.precision.likelihood import solve_plain
from fitproof.models.precision.network import Network, Refit
from fitproof.models.precision.penalised import (
    PRECISION_TOL,
    EdgePenalty,
    bears_refit,
    relaxed,
    solve_penalised,
)
from fitproof.models.precision.pruning import needed_edges
from fitproof.models.precision.sample import MOST_COLUMNS, SampleCovariance, sample_of
from fitproof.solve.settings import Settings
from fitproof.solve.solution import Solution

# A fitted covariance whose inverse is this large, in standard units, is singular to rounding.
_LARGEST_PRECISION = 1e-3 / EPS


def graphical_lasso(
    data: Any = None,
    alpha: float | str | None = None,
    *,
    covariance: Any = None,
    n: int | None = None,
    columns: Sequence[str] | None = None,
    standardize: bool | None = None,
    penalize_diagonal: bool = False,
    refit: Refit | None = None,
    gamma: float = 0.5,
    cv: Any = 5,
    seed: int | None = 0,
    tol: float | None = None,
    time_limit: float | None = None,
) -> Network:
    """Find which variables are linked directly, by a sparse estimate of the inverse covariance.

    Minimises tr(SP) - log det P + alpha·Σ|P[i, j]| over definite P, where the sum is over i ≠ j
    and S is the covariance with divisor n. S may be singular.

    Parameters
    ----------
    data
        A matrix, frame, dict or file, with a row for each observation and at most 5000 columns.
    alpha
        A number, "ebic" (the default) or "cv". A larger one leaves fewer edges.
    covariance, n
        S, in place of data; and its number of rows, which EBIC needs.
    columns
        The columns to use. By default, all that hold measurements.
    standardize
        Whether the penalty applies to standardised columns, so that units don't matter. By
        default it does where alpha is chosen, and does not where alpha is a number. The result is
        in the data's units either way.
    penalize_diagonal
        Whether the sum takes in i = j.
    refit
        Whether to fit the edges found again, with a thousandth of the penalty, which undoes the
        shrinkage. "pruned" first drops each edge that neither end's regression on its neighbours
        needs, at EBIC's price. That is the default where EBIC chose alpha.
    gamma
        EBIC is -2·log-likelihood + edges·(log n + 4·gamma·log p). Zero gives BIC.
    cv, seed
        A number of folds, "time" or a splitter; and the seed that deals the folds.
    tol
        The duality gap per dimension; 1e-6 by default.
    time_limit
        Seconds for the search, where alpha is chosen, and otherwise for the fit.

    Raises
    ------
    UnboundedError
        If a column is constant and its diagonal entry is free, or alpha is 0 and S is singular.

    Examples
    --------
    >>> import fitproof as fp
    >>> fit = fp.graphical_lasso(covariance=[[1, 0.6], [0.6, 1]], alpha=0.1)
    >>> fit.edges["partial_correlation"].round(6).tolist()
    [0.5]
    """
    settings = Settings.of(PRECISION_TOL if tol is None else tol, None, time_limit)
    request, gamma = _checked(alpha), number(gamma, "gamma")
    sample = sample_of(data, covariance, n, columns, MOST_COLUMNS)
    is_standardized = isinstance(request, str) if standardize is None else bool(standardize)
    if is_standardized or not penalize_diagonal or request == 0:
        sample.refuse_constants()
    scale = sample.spreads if is_standardized else np.ones(len(sample.names))
    penalty, choice = EdgePenalty(scale, bool(penalize_diagonal)), None
    if isinstance(request, str):
        choice = (
            by_ebic(sample, penalty, gamma, settings)
            if request == "ebic"
            else by_cross_validation(sample, penalty, cv, seed, settings)
        )
        if choice.is_cut_short:
            warnings.warn(
                say(
                    "The time limit cut short the search for alpha.",
                    "已到时间上限，alpha 的搜索提前结束。",
                ),
                StoppedWarning,
                2,
            )
        # The limit was the search's. Its best fit is worth finishing.
        request, settings = choice.alpha, Settings(settings.tol)
    elif request * float(scale.max()) ** 2 > 1e20 * LARGEST**2:
        raise InputError(
            say(
                f"alpha={request:g} is too large for double precision. Lower it.",
                f"alpha={request:g} 超出了双精度的范围。请调小。",
            )
        )
    if request == 0:
        solution, refit = solve_plain(sample, settings), False
    else:
        solution = _fit(sample, weights := penalty.at(request), settings)
        edges, refit = _refit_of(sample, solution, refit, alpha in (None, "ebic"), gamma)
        if refit:
            solution = _fit(sample, relaxed(sample.covariance, weights, edges), settings)
    title = say("Graphical lasso", "图套索（graphical lasso）")
    entries = "" if penalize_diagonal else ", i ≠ j"
    objective = f"min tr(SP) − log det P + alpha Σ |P[i, j]|{entries}"
    return Network(title, objective, sample, solution, request, is_standardized, choice, refit)


def _checked(alpha: float | str | None) -> float | str:
    if alpha is None:
        return "ebic"
    if not isinstance(alpha, str):
        return number(alpha, "alpha")
    if alpha not in ("ebic", "cv"):
        raise InputError(
            say(
                f'alpha must be a number, "ebic" or "cv", not {alpha!r}.',
                f'alpha 必须是数值、"ebic" 或 "cv"，不能是 {alpha!r}。',
            )
        )
    return alpha


def _refit_of(
    sample: SampleCovariance, solution: Solution, asked: Refit | None, by_ebic: bool, gamma: float
) -> tuple[Floats, Refit]:
    """The entries to fit again, and the `refit` that repeats this choice."""
    P = solution.x
    if isinstance(asked, str) and (asked != "pruned" or sample.n is None):
        raise InputError(
            say(
                'refit must be True, False or "pruned", which needs the row count n; not '
                f"{asked!r}.",
                f'refit 必须是 True、False 或 "pruned"（后者需要样本量 n），不能是 {asked!r}。',
            )
        )
    # Edges that were not proved must not come back under the refit's certificate.
    if solution.status != "optimal":
        return P, False
    if sample.n is None or not (asked == "pruned" or (asked is None and by_ebic)):
        return P, bool(asked)
    needed = P * needed_edges(sample.covariance, P, sample.n, gamma)
    if not np.array_equal(needed, P):
        return needed, "pruned"
    return P, asked is not None or bears_refit(P, sample.n)


def _fit(sample: SampleCovariance, weights: Floats, settings: Settings) -> Solution:
    solution = solve_penalised(sample.covariance, weights, settings)
    if solution.status == "optimal":
        return solution
    largest = (solution.x.diagonal() * sample.covariance.diagonal()).max()
    is_lost = largest > _LARGEST_PRECISION or not np.isfinite(solution.certificate.gap)
    if is_lost and not settings.out_of_time:
        raise InputError(
            say(
                "The covariance is singular or nearly so, and beside its variances (up to "
                f"{sample.spreads.max() ** 2:.3g}) alpha is lost in rounding. Raise alpha, or "
                "pass standardize=True.",
                "协方差矩阵奇异或接近奇异，与其方差（最大为 "
                f"{sample.spreads.max() ** 2:.3g}）相比，alpha 被舍入误差淹没。请调大 alpha，"
                "或指定 standardize=True。",
            )
        )
    warn_stopped(
        say("The graphical lasso", "图 lasso 的求解"),
        shortcoming(solution.certificate),
        settings.cause(),
    )
    return solution
