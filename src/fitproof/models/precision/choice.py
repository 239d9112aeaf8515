"""Choose the graphical lasso's alpha, by EBIC or by cross-validation."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.certificate.precision import gaussian_loss
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.precision.penalised import EdgePenalty, bears_refit, relaxed, solve_penalised
from fitproof.models.precision.pruning import edge_price
from fitproof.models.precision.sample import SampleCovariance, correlation_of, is_definite
from fitproof.solve.folds import Fold, make_folds, score_folds
from fitproof.solve.settings import Settings
from fitproof.terms.losses import SquaredError

# Steps of 21% in alpha. A finer grid costs a fit for each point, and changes few edges.
_PER_DECADE = 12
# The search only ranks the alphas. The chosen one is then solved in full.
_SEARCH_TOL = 1e-4
# Up to here fits are cheap, so the search goes a whole decade past its best.
_FEW_COLUMNS = 50
# With an eigenvalue of the correlations below this, the inverse has lost half its digits.
_NEARLY_SINGULAR = 1e-8

Scores = dict[str, float]


@dataclass(frozen=True, eq=False)
class AlphaSearch:
    """`path` has a row for each alpha tried, with its score under the criterion's name."""

    criterion: str
    path: pd.DataFrame
    is_cut_short: bool

    @property
    def alpha(self) -> float:
        return float(self.path["alpha"].iloc[_best(self.path[self.criterion].tolist())])

    @property
    def is_at_end(self) -> bool:
        return len(self.path) > 1 and self.alpha == self.path["alpha"].iloc[-1]


def by_ebic(
    sample: SampleCovariance, penalty: EdgePenalty, gamma: float, settings: Settings
) -> AlphaSearch:
    """Minimise -2·log-likelihood + edges·(log n + 4·gamma·log p).

    The likelihood is that of the edges refitted with next to no penalty. The shrunken fit's own
    would accept false edges for the sake of less shrinkage on the true ones.
    """
    S, n, p = sample.covariance, sample.n, len(sample.names)
    if n is None:
        raise InputError(
            say(
                "To choose alpha from covariance=, give n=, its number of rows.",
                "要根据 covariance= 选择 alpha，请用 n= 给出其样本量。",
            )
        )

    refitted: dict[bytes, float] = {}

    def loss(P: Floats, weights: Floats) -> float:
        if not bears_refit(P, n):
            return gaussian_loss(S, P)
        if (key := np.packbits(P != 0).tobytes()) not in refitted:
            refitted[key] = gaussian_loss(S, _rough_fit(S, relaxed(S, weights, P), settings))
        return refitted[key]

    def score(alpha: float) -> Scores:
        weights = penalty.at(alpha)
        P = _rough_fit(S, weights, settings)
        edges = (int(np.count_nonzero(P)) - p) // 2
        deviance = n * (loss(P, weights) + p * math.log(2 * math.pi))
        return {"ebic": deviance + edges * edge_price(n, p, gamma), "edges": edges}

    return _search("ebic", score, sample, penalty, settings)


def by_cross_validation(
    sample: SampleCovariance, penalty: EdgePenalty, cv: Any, seed: int | None, settings: Settings
) -> AlphaSearch:
    """Minimise the negative log-likelihood of a held-out row."""
    X = sample.centred
    if X is None:
        raise InputError(
            say(
                'alpha="cv" needs the rows. Pass data, or use alpha="ebic" with n=.',
                'alpha="cv" 需要原始数据。请传入 data，或使用 alpha="ebic" 并给出 n=。',
            )
        )
    folds = make_folds(cv, SquaredError(None, np.zeros(len(X))), seed)
    sizes = [len(test) for _, test in folds]

    def held_out(alpha: float, fold: Fold) -> float:
        mean = X[fold[0]].mean(axis=0)
        train, test = (_moments(X[rows] - mean) for rows in fold)
        # A rare indicator can be constant in one fold. It then borrows its overall variance.
        variances, overall = train.diagonal(), sample.covariance.diagonal()
        np.fill_diagonal(train, np.where(np.ptp(X[fold[0]], axis=0) > 0, variances, overall))
        P = _rough_fit(train, penalty.at(alpha), settings)
        return (gaussian_loss(test, P) + len(P) * math.log(2 * math.pi)) / 2

    def score(alpha: float) -> Scores:
        losses = score_folds(partial(held_out, alpha), folds, side_by_side=True)
        return {"cv": float(np.average(losses, weights=sizes))}

    return _search("cv", score, sample, penalty, settings)


def _best(scores: list[float]) -> int:
    """Of alphas that tie, the last shrinks the least."""
    return len(scores) - 1 - int(np.argmin(scores[::-1]))


def _moments(rows: Floats) -> Floats:
    return rows.T @ rows / len(rows)


def _rough_fit(S: Floats, weights: Floats, settings: Settings) -> Floats:
    return solve_penalised(S, weights, replace(settings, tol=_SEARCH_TOL)).x


def _search(
    name: str,
    score: Callable[[float], Scores],
    sample: SampleCovariance,
    penalty: EdgePenalty,
    settings: Settings,
) -> AlphaSearch:
    """Go down the grid, and stop well past the best: the dense fits beyond are the costly ones."""
    p = len(sample.names)
    patience = _PER_DECADE if p <= _FEW_COLUMNS else _PER_DECADE // 3
    # Above the size of chance correlations, a score may rise for a while and then fall further.
    variances = (sample.spreads / penalty.scale) ** 2
    chance = math.sqrt(math.log(p) / (sample.n or 1)) * np.median(variances)
    rows: list[Scores] = []
    for alpha in _grid(sample, penalty):
        found = {"alpha": alpha, **score(alpha)}
        if settings.out_of_time:
            return AlphaSearch(name, pd.DataFrame(rows or [found]), is_cut_short=True)
        rows.append(found)
        if alpha < chance and len(rows) - _best([row[name] for row in rows]) > patience:
            break
    return AlphaSearch(name, pd.DataFrame(rows), is_cut_short=False)


def _grid(sample: SampleCovariance, penalty: EdgePenalty) -> list[float]:
    """Down from the least alpha that leaves no edge."""
    S = sample.covariance
    top = np.abs(np.triu(S / np.outer(penalty.scale, penalty.scale), 1)).max()
    if top == 0:
        return [1.0]
    # On a singular covariance the likelihood has no limit, and would win any long search.
    decades = 4 if is_definite(correlation_of(S), -_NEARLY_SINGULAR) else 2
    steps = np.arange(decades * _PER_DECADE + 1) / _PER_DECADE
    return [float(alpha) for alpha in top * (1 + 1e-12) * 10.0**-steps]
