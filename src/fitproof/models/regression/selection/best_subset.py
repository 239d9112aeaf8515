"""The subset of terms with the least residual sum of squares, for each number of columns."""

import numpy as np

from fitproof.errors import InputError
from fitproof.models.regression.selection.candidates import LeastSquaresCandidates, Projection
from fitproof.models.regression.selection.record import Selection, Subset
from fitproof.models.regression.selection.scope import Model, Scope
from fitproof.models.regression.selection.stepwise import finite
from fitproof.tables.columns.table import listed

# The search's worst case doubles with each column.
MAX_COLUMNS = 40
# Python, and so Ctrl-C, gets a turn after this many nodes.
_NODES_AT_A_TIME = 20_000


def best_subset(candidates: LeastSquaresCandidates, scope: Scope, criterion: str) -> Selection:
    """The model of least AIC or BIC among all that keep factors whole and hierarchy intact."""
    subsets: list[Subset] = []
    for model in _winners(candidates, scope, _full_model(candidates, scope)):
        columns = scope.columns(model)
        score, rss = candidates.score(columns), candidates.rss(candidates.project(columns))
        assert score is not None
        value = finite(score.criterion(candidates.cost(criterion)))
        subsets.append(Subset(len(columns), scope.names(model), rss, value))
        if value is None:  # Nothing improves on an exact fit.
            break
    chosen = min(subsets, key=lambda each: -np.inf if each.value is None else each.value)
    return Selection("best", criterion, chosen.terms, subsets=tuple(subsets))


def _full_model(candidates: LeastSquaresCandidates, scope: Scope) -> Projection:
    sample, columns = candidates.sample, scope.columns(scope.full)
    if len(columns) > MAX_COLUMNS:
        raise InputError(
            f"Best subset is limited to {MAX_COLUMNS} columns, and the formula has {len(columns)}. "
            'Use select="both" or penalty="lasso".'
        )
    if len(columns) + sample.intercept >= sample.n:
        raise InputError(
            f"Best subset needs more rows than the full model's {len(columns) + sample.intercept} "
            f'coefficients, but there are {sample.n}. Use select="forward" or penalty="lasso".'
        )
    full = candidates.project(columns)
    if redundant := [sample.names[j] for j in sorted(columns - set(full.kept))]:
        raise InputError(
            f"Best subset needs independent columns, but the others explain {listed(redundant)}. "
            'Take the redundant term out of the formula, or use select="both".'
        )
    return full


def _winners(candidates: LeastSquaresCandidates, scope: Scope, full: Projection) -> list[Model]:
    """The best model of each size that beats all smaller ones, from the smallest up."""
    from fitproof.kernels import subsets

    p, terms = len(full.kept), [k for k in sorted(scope.full) if scope.terms[k].columns]
    dependents = [[d for d in scope.full if d == k or k in scope.needs[d]] for k in terms]
    own = np.array([_mask(scope, [k]) for k in terms], np.int64)
    falls = np.array([_mask(scope, each) for each in dependents], np.int64)
    rows, rss = np.zeros((len(terms) + 2, p + 1, p)), np.zeros(len(terms) + 2)
    rows[0, :p], rows[0, p] = candidates.directions(full), full.basis.T @ candidates.factor[:, -1]
    rss[0] = candidates.rss(full)
    nodes, order = np.zeros((len(rss), 5), np.int64), np.zeros((len(rss), len(terms)), np.int64)
    nodes[0, [subsets.KEPT, subsets.OPEN]] = 2**p - 1
    nodes[0, [subsets.SIZE, subsets.FREE]] = p, len(terms)
    alone = (rows[0, :p] @ rows[0, p]) ** 2
    order[0] = np.argsort([alone[list(scope.columns(each))].max() for each in dependents])
    best, winners = np.full(p + 1, rss[0] + rows[0, p] @ rows[0, p]), np.zeros(p + 1, np.int64)
    best[p], winners[p] = rss[0], 2**p - 1
    room, depth = (np.zeros((p + 2, p + 1)), np.zeros(p, np.int64)), 0
    while depth >= 0:
        depth = subsets.explore(
            rows, rss, nodes, order, own, falls, best, winners, *room, depth, _NODES_AT_A_TIME
        )
    masks = sorted(set(winners.tolist()), key=int.bit_count)
    return [frozenset(k for k, bits in zip(terms, own, strict=True) if bits & m) for m in masks]


def _mask(scope: Scope, terms: list[int]) -> int:
    return sum(1 << j for j in scope.columns(terms))
