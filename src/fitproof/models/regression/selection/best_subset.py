"""The subset of terms with the least residual sum of squares, for each number of columns."""

from copy import deepcopy
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.regression.selection.candidates import LeastSquaresCandidates, Projection
from fitproof.models.regression.selection.record import Selection, Subset
from fitproof.models.regression.selection.scope import Model, Scope
from fitproof.models.regression.selection.stepwise import finite
from fitproof.tables.columns.table import listed
from fitproof.threads import map_threads

# The search's worst case doubles with each column.
MAX_COLUMNS = 40
# After this many nodes, some milliseconds' worth, the lanes compare notes and Ctrl-C gets a turn.
_NODES_AT_A_TIME = 5000
# The last few branches hold most of the work. The number is fixed, so that ties always fall alike.
_LANES = 2


def best_subset(candidates: LeastSquaresCandidates, scope: Scope, criterion: str) -> Selection:
    """The model of least AIC or BIC among all that keep factors whole and hierarchy intact."""
    subsets: list[Subset] = []
    for model in _winners(candidates, scope, _full_model(candidates, scope)):
        columns = scope.columns(model)
        rss = candidates.independent_rss(columns)
        score = candidates.score_of(rss, len(columns))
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
            say(
                f"Best subset is limited to {MAX_COLUMNS} columns, and the formula has "
                f'{len(columns)}. Use select="both" or penalty="lasso".',
                f"最优子集最多支持 {MAX_COLUMNS} 列，而公式有 {len(columns)} 列。请用 "
                'select="both" 或 penalty="lasso"。',
            )
        )
    if len(columns) + sample.intercept >= sample.n:
        raise InputError(
            say(
                "Best subset needs more rows than the full model's "
                f"{len(columns) + sample.intercept} coefficients, but there are {sample.n}. Use "
                'select="forward" or penalty="lasso".',
                f"最优子集要求行数多于全模型的 {len(columns) + sample.intercept} 个系数，但只有 "
                f'{sample.n} 行。请用 select="forward" 或 penalty="lasso"。',
            )
        )
    full = candidates.project(columns)
    if redundant := [sample.names[j] for j in sorted(columns - set(full.kept))]:
        raise InputError(
            say(
                "Best subset needs independent columns, but the others explain "
                f"{listed(redundant)}. Take the redundant term out of the formula, or use "
                'select="both".',
                f"最优子集要求各列线性无关，但 {listed(redundant)} 可由其他列表示。"
                '请从公式中去掉冗余项，或用 select="both"。',
            )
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
    _search(_Lane((rows, rss, nodes, order, own, falls), best, winners), len(terms))
    masks = sorted(set(winners.tolist()), key=int.bit_count)
    return [frozenset(k for k, bits in zip(terms, own, strict=True) if bits & m) for m in masks]


@dataclass(eq=False)
class _Lane:
    """A search of one of the root's branches, in the arrays that `subsets.explore` takes."""

    tree: tuple[Any, Any, Any, Any, Any, Any]
    best: Floats
    winners: Any
    depth: int = -1

    def enter(self, branch: int) -> None:
        from fitproof.kernels.subsets import FREE, TRIED

        self.tree[2][0, [TRIED, FREE]], self.depth = (branch, branch + 1), 0

    def advance(self) -> None:
        from fitproof.kernels.subsets import explore

        p = len(self.best) - 1
        room = np.zeros((p + 2, p + 1)), np.zeros(p, np.int64)
        self.depth = explore(
            *self.tree, self.best, self.winners, *room, self.depth, _NODES_AT_A_TIME
        )

    def learn_from(self, other: "_Lane") -> None:
        is_better = other.best < self.best
        self.best[is_better], self.winners[is_better] = (
            other.best[is_better],
            other.winners[is_better],
        )


def _search(first: _Lane, branches: int) -> None:
    """Leave the best of each size in this lane. Others work beside it on the long branches."""
    lanes, waiting = [first, *(deepcopy(first) for _ in range(_LANES - 1))], [*range(branches)]
    while (is_long := any(lane.depth >= 0 for lane in lanes)) or waiting:
        for lane in lanes if is_long else [first]:
            if lane.depth < 0 and waiting:
                lane.enter(waiting.pop(0))
        map_threads(_Lane.advance, [lane for lane in lanes if lane.depth >= 0])
        for lane, other in permutations(lanes, 2):
            lane.learn_from(other)


def _mask(scope: Scope, terms: list[int]) -> int:
    return sum(1 << j for j in scope.columns(terms))
