"""Predict ratings from users' and items' biases, and low-rank factors."""

import math
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import norm, number
from fitproof.certificate.certificate import Certificate, scaled
from fitproof.certificate.verdict import Status, shortcoming, warn_stopped
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.ratings.biases import fit_biases
from fitproof.models.ratings.fit import RatingsFit
from fitproof.models.ratings.problem import Factorisation, Observed
from fitproof.models.ratings.solve import MOST_ROUNDS, solve
from fitproof.models.ratings.triples import Triples, triples_of
from fitproof.models.ratings.tuning import FEWEST_RATINGS, HeldOut, Validation
from fitproof.solve.solution import Solution
from fitproof.threads import own_threads

# On standardised ratings. Below it the ridge on the factors is lost beside their squares.
_LEAST_PENALTY = 1e-8
# The bound's own allowance for rounding is about this large.
_ROUNDED_GAP = 1e-11
# The default limit on the rank keeps ratings × factors near _WORK_PER_SWEEP, within this range. It
# trades time for the factors that large data could still use.
_USUAL_RANKS = 24, 200
_WORK_PER_SWEEP = 1e8
# Of the factors: 80 MB by default, and 1.6 GB on request.
_USUAL_ENTRIES, _MOST_ENTRIES = 10**7, 2 * 10**8


def fit_ratings(
    users: Any = None,
    items: Any = None,
    ratings: Any = None,
    *,
    data: Any = None,
    penalty: float | None = None,
    rank: int | None = None,
    scale: tuple[float, float] | None = None,
    tol: float | None = None,
) -> RatingsFit:
    """Fit a recommender to (user, item, rating) triples, without forming their dense matrix.

    Minimises ½ Σ (rating - μ - a[user] - b[item] - M[user, item])² + ½ ridge_a·‖a‖² + ½
    ridge_b·‖b‖² + penalty·‖M‖, with the nuclear norm of M. The two ridges are estimated by
    empirical Bayes.

    Parameters
    ----------
    users, items, ratings : array_like or str
        One entry for each rating; ids are any labels. With `data`, the names of its columns, which
        may be left out if the headers are the usual ones or there are only three. Incomplete rows
        are dropped and repeated pairs averaged.
    data : DataFrame, dict or path, optional
    penalty : float, optional
        In the ratings' units. By default, the one with the least error on held-out ratings, or
        infinity, which leaves the biases only, if no penalty clearly improves on them.
    rank : int, optional
        The most factors. By default 200, and fewer on large data.
    scale : (float, float), optional
        Predictions are clipped to it. By default, the lowest and highest ratings.
    tol : float, optional
        The relative gap to prove. By default 1e-5 while it falls fast, and otherwise 1e-3.

    Returns
    -------
    RatingsFit
        With `predict(users, items)` and `recommend(user, n)`.
    """
    if penalty is not None and not (isinstance(penalty, float) and penalty == math.inf):
        penalty = number(penalty, "penalty", positive=True)
    tol = None if tol is None else number(tol, "tol", positive=True)
    triples = triples_of((users, items, ratings), data, scale)
    observed = triples.observed
    most_rank = _most_rank(rank, observed)
    weight = _standardised(penalty, triples) if most_rank else math.inf
    with own_threads():
        start, ridges = fit_biases(observed)
        validation = None
        if len(observed) >= FEWEST_RATINGS:
            weight, start, validation = _validated(triples, weight, most_rank)
        penalties = replace(ridges, nuclear=weight or math.inf)
        model, proof, status = solve(observed, penalties, start, most_rank, tol)
    if status == "stopped":
        warn_stopped(say("fit_ratings", "评分模型的拟合"), shortcoming(proof), _cause(proof, model))
    return RatingsFit(
        penalty=penalty or penalties.nuclear * triples.unit,
        bias_penalties=(ridges.user, ridges.item),
        rank_limit=most_rank,
        validation=validation,
        solution=_solution(triples, model, proof, status),
        triples=triples,
        model=model,
    )


def _cause(proof: Certificate, model: Factorisation) -> str:
    """Why a fit stopped. With no cause given, the warning names rounding."""
    if proof.gap <= _ROUNDED_GAP:
        return ""
    advice = (
        say("a larger penalty or tol needs fewer", "调大 penalty 或 tol 可减少所需轮数")
        if model.rank
        else say("a larger tol needs fewer", "调大 tol 可减少所需轮数")
    )
    return say(
        f"it was still improving after {MOST_ROUNDS} rounds; {advice}",
        f"迭代 {MOST_ROUNDS} 轮后仍在改善；{advice}",
    )


def _most_rank(rank: Any, observed: Observed) -> int:
    ids = sum(observed.shape)
    if rank is None:
        by_time = int(np.clip(_WORK_PER_SWEEP / len(observed), *_USUAL_RANKS))
        return min(by_time, max(_USUAL_ENTRIES // ids, 2), *observed.shape)
    if not isinstance(rank, Integral) or isinstance(rank, bool) or rank < 0:
        raise InputError(
            say(
                f"rank must be a whole number that is not negative, not {rank!r}.",
                f"rank 必须是非负整数，不能是 {rank!r}。",
            )
        )
    most = min(int(rank), *observed.shape)
    if most * ids > _MOST_ENTRIES:
        raise InputError(
            say(
                f"rank={rank} takes too much memory for {ids:,} users and items. The most is "
                f"{_MOST_ENTRIES // ids}.",
                f"用户和物品共 {ids:,} 个，rank={rank} 所需内存过多。最大可取 "
                f"{_MOST_ENTRIES // ids}。",
            )
        )
    return most


def _standardised(penalty: float | None, triples: Triples) -> float | None:
    if penalty is None:
        return None
    weight = penalty / triples.unit
    if weight < _LEAST_PENALTY:
        raise InputError(
            say(
                f"penalty={penalty:g} is lost in rounding beside these ratings. Use at least "
                f"{_LEAST_PENALTY * triples.unit:g}, or leave it to be chosen.",
                f"与这些评分相比，penalty={penalty:g} 被舍入误差淹没。请至少取 "
                f"{_LEAST_PENALTY * triples.unit:g}，或不指定而由程序选择。",
            )
        )
    # The residual's singular values are never above the norm of the values, so no factor enters.
    return weight if weight < norm(triples.observed.values) else math.inf


def _validated(
    triples: Triples, weight: float | None, most_rank: int
) -> tuple[float, Factorisation, Validation]:
    """The penalty, a start for the fit to all the ratings, and the held-out errors."""
    low, high = ((end - triples.centre) / triples.unit for end in triples.scale)
    split = HeldOut(triples.observed, (low, high), most_rank)
    trial = split.best() if weight is None else split.at(weight)
    unit = triples.unit
    path = pd.DataFrame(
        [(penalty * unit, rank, rmse * unit) for penalty, rank, rmse in split.path],
        columns=["penalty", "rank", "rmse"],
    )
    errors = trial.rmse * unit, split.baseline.rmse * unit
    return (
        trial.penalty,
        trial.model,
        Validation(len(split.test), *errors, path, trial.penalty * unit, weight is None),
    )


def _solution(
    triples: Triples, model: Factorisation, proof: Certificate, status: Status
) -> Solution:
    """In the ratings' units. x has a row for each user and then each item: its bias and factors."""
    unit = triples.unit
    x = np.column_stack(
        [
            unit * np.concatenate([model.user_bias, model.item_bias]),
            math.sqrt(unit) * np.vstack([model.user_factors, model.item_factors]),
        ]
    )
    proof = scaled(proof, unit**2)
    intercept = float(triples.centre + unit * model.intercept)
    return Solution(x, intercept, status, proof, "alternating_least_squares")
