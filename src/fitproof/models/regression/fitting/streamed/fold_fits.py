"""Cross-validate a logistic or Poisson loss in a few passes.

A pass expands the loss to second order at some *anchors*. Minimising an expansion under a penalty
is a Newton step, so it gives a good fit at each strength whose answer lies near the anchor. Anchors
are added until every fit lies near one. The fits are scored by the true loss of the held-out rows.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.certificate.verdict import verdict
from fitproof.display.language import say
from fitproof.errors import InputError, StoppedWarning
from fitproof.models.regression.fitting.streamed.source import dealt
from fitproof.operators.blocks import Block
from fitproof.operators.chunked import Chunked, total
from fitproof.operators.level_summaries import Summary
from fitproof.program.expansion import Expansion, FunctionOf, expand
from fitproof.solve.cross_validation import CrossValidation
from fitproof.solve.folds import pool_folds
from fitproof.solve.path import Path
from fitproof.solve.solution import Solution
from fitproof.threads import own_threads, silenced

# A step is measured by the root mean square change of the predictions, and it misses by about half
# its square. So the curve's predictions are right to 0.01, and those that decide the choice
# to 0.0002.
_NEAR, _VERY_NEAR = 0.15, 0.02
# Nearly separated data moves far at each light penalty, so there the curve is left rougher.
_ROUNDS_FOR_THE_CURVE, _MOST_ROUNDS = 8, 40
# The anchors of a pass, and the entries that their triangles may hold.
_MOST_ANCHORS, _MOST_ENTRIES = 8, 1 << 22
# Rows are scored in runs of this many, so that their predictions stay in the cache.
_SCORED_AT_ONCE = 512

# The path of a least-squares model of the rows outside a fold, at these strengths or its own.
PathOf = Callable[[Summary, int, Floats | None], Path]


@dataclass(frozen=True, eq=False)
class Folds:
    """The rows, dealt into `count` folds. The fit numbered `count` holds nothing out."""

    blocks: Chunked
    function_of: FunctionOf
    shift: Floats
    count: int
    seed: int

    def expansions(self, anchors: Sequence[Floats]) -> list[list[Expansion]]:
        """For each anchor, each fit's training loss. An anchor is one θ, or a row for each fit."""
        work = partial(_expanded, self.function_of, self.shift, self.count, self.seed, anchors)
        fits = range(self.count + 1)
        return [
            list(parts) if anchor.ndim == 2 else [training_total(parts, k) for k in fits]
            for anchor, parts in zip(anchors, self.blocks.sum(work), strict=True)
        ]

    def held_out(self, thetas: Floats) -> Floats:
        """Each fold's loss under each of its own θs."""
        work = partial(_held_out, self.function_of, self.shift, self.seed, thetas)
        return np.asarray(self.blocks.sum(work))


class FoldFits:
    """Each fit's θ at each strength, and the length of the Newton step that gave it."""

    def __init__(
        self, folds: Folds, path_of: PathOf, weights: Floats, null: Floats, light: Floats
    ) -> None:
        """`null` and `light` are the first anchors: near the answers at the path's two ends."""
        self.folds, self.path_of, self.weights = folds, path_of, weights
        at_null, at_light = folds.expansions([null, light])
        if not np.isfinite(at_null[-1].value):
            raise InputError(
                say(
                    "The loss overflows without any column. Rescale the offset.",
                    "不含任何自变量时损失就已溢出。请调整偏移量的量纲。",
                )
            )
        self.strengths = path_of(at_null[-1].as_squares(null), folds.count, None).strengths
        self.thetas = np.tile(null, (folds.count + 1, len(self.strengths), 1))
        self.steps = np.full(self.thetas.shape[:2], np.inf)
        self.solutions: dict[int, Solution] = {}
        self.losses = np.zeros((folds.count, len(self.strengths)))
        self.is_scored = np.zeros(len(self.strengths), bool)
        self.metric = at_null[-1]
        self._step_from(null, at_null, np.arange(len(self.strengths)))
        self._step_from(light, at_light, np.arange(len(self.strengths)))

    def cross_validation(self) -> CrossValidation:
        """Its path is in θ's terms: the intercept is that of the shifted columns."""
        for _ in range(_ROUNDS_FOR_THE_CURVE):
            if not self._refine(np.arange(len(self.strengths)), _NEAR):
                break
        for _ in range(_MOST_ROUNDS):
            found = self._scored()
            if not self._refine(self._contenders(found), _VERY_NEAR):
                return found
        message = say(
            "The folds' fits had not settled. Give alpha, or load the data with stream=False.",
            "各折的拟合尚未收敛。请指定 alpha，或用 stream=False 把数据载入内存。",
        )
        warnings.warn(message, StoppedWarning, stacklevel=2)
        return self._scored()

    def _contenders(self, found: CrossValidation) -> Indices:
        """The two choices with their neighbours, and any strength that might yet beat the best.

        One row far from the rest can move a held-out loss by a share of the order of the step.
        """
        around = np.add.outer([found.best_index, found.one_se_index], [-1, 0, 1])
        doubt = np.minimum(self.steps.max(axis=0), _NEAR) / 2
        close = np.flatnonzero(found.error * (1 - doubt) < found.error.min())
        return np.union1d(around.clip(0, len(self.strengths) - 1), close)

    def _refine(self, places: Indices, enough: float) -> bool:
        """Spend a pass on those of these strengths whose steps are too long, if there are any."""
        longest = self.steps[:, places].max(axis=0)
        order = np.argsort(longest, kind="stable")
        wanting = places[order][longest[order] > enough]
        if not len(wanting):
            return False
        chosen = self._spaced(wanting, enough)
        anchors = [self._anchor(place, enough) for place in chosen]
        apart = _distances(self.metric, self.thetas[-1] - self.thetas[-1, chosen, None])
        apart[np.arange(len(chosen)), chosen] = -1
        for k, losses in enumerate(self.folds.expansions(anchors)):
            served = (apart.argmin(axis=0) == k) & (apart[k] < self.steps.max(axis=0))
            self._step_from(anchors[k], losses, np.flatnonzero(served), chosen[k])
        return True

    def _spaced(self, places: Indices, enough: float) -> list[int]:
        """The first few of these places, less those that an earlier one's anchor will serve."""
        entries = len(self.thetas) * self.metric.curvature.entries
        most, chosen = min(max(_MOST_ENTRIES // entries, 1), _MOST_ANCHORS), [int(places[0])]
        for place in places[1:]:
            apart = _distances(self.metric, self.thetas[-1, chosen] - self.thetas[-1, place])
            if len(chosen) < most and apart.min() > enough:
                chosen.append(int(place))
        return chosen

    def _anchor(self, place: int, enough: float) -> Floats:
        """Where rows are many the fits agree, and one expansion of each row serves them all."""
        own = self.thetas[:, place].copy()
        agree = _distances(self.metric, own - own[-1]).max() <= enough / 2
        return own[-1] if agree and self.steps[-1, place] > enough else own

    def _step_from(
        self, anchor: Floats, losses: list[Expansion], places: Indices, own: int = -1
    ) -> None:
        """Keep each fit that took a shorter step than the old, and any at the anchor's `own`."""
        starts = np.broadcast_to(anchor, self.thetas[:, 0].shape)
        for fold, (start, loss) in enumerate(zip(starts, losses, strict=True)):
            if not np.isfinite(loss.value):
                continue
            with own_threads(), silenced(StoppedWarning):
                path = self.path_of(loss.as_squares(start), fold, self.strengths[places])
            thetas = np.column_stack([path.intercept, path.x])
            steps = _distances(loss, thetas - start)
            is_next = (places == own) & (steps < 1)  # A longer step may be running away.
            for k in np.flatnonzero((steps < self.steps[fold, places]) | is_next):
                self.thetas[fold, places[k]], self.steps[fold, places[k]] = thetas[k], steps[k]
                self.is_scored[places[k]] = False
                if fold == self.folds.count:
                    self.solutions[places[k]] = path[int(k)]

    def _scored(self) -> CrossValidation:
        if (stale := ~self.is_scored).any():
            self.losses[:, stale] = self.folds.held_out(self.thetas[:-1, stale])
        self.is_scored[:] = True
        found = [self.solutions[place] for place in range(len(self.strengths))]
        path = Path(
            self.strengths,
            self.thetas[-1, :, 1:],
            self.thetas[-1, :, 0],
            tuple(each.certificate for each in found),
            tuple(each.solver for each in found),
            tuple(
                verdict(each.certificate, is_finished=step <= _NEAR)
                for each, step in zip(found, self.steps[-1], strict=True)
            ),
        )
        return CrossValidation(path, *pool_folds(self.losses, self.weights))


def _distances(loss: Expansion, moves: Floats) -> Floats:
    """How far each move of θ takes the predictions, with rows weighted by their curvature."""
    lengths = np.linalg.norm(loss.curvature.times(moves), axis=-1)
    return np.asarray(lengths / (loss.curvature.weight**0.5 or 1.0))


def _without(parts: Sequence[Any], fold: int) -> list[Any]:
    return [part for k, part in enumerate(parts) if k != fold]


def training_total(parts: Sequence[Any], fold: int) -> Any:
    """The sum of the summaries of every fold but this one."""
    return reduce(total, _without(parts, fold))


def _expanded(
    function_of: FunctionOf,
    shift: Floats,
    count: int,
    seed: int,
    anchors: Sequence[Floats],
    block: Block,
) -> tuple[tuple[Any, ...], ...]:
    """At one θ, each fold's own rows. At a θ for each fit, that fit's training rows."""
    parts = dealt(block, count, seed)

    def at(theta: Floats) -> Callable[[Block], Any]:
        return partial(expand, function_of, theta, shift, 0 * theta)

    return tuple(
        tuple(reduce(total, map(at(theta), _without(parts, k))) for k, theta in enumerate(anchor))
        if anchor.ndim == 2
        else tuple(map(at(anchor), parts))
        for anchor in anchors
    )


def _held_out(
    function_of: FunctionOf, shift: Floats, seed: int, thetas: Floats, block: Block
) -> Floats:
    losses, step = np.zeros(thetas.shape[:2]), max(_SCORED_AT_ONCE, len(shift))
    for fold, part in enumerate(dealt(block, len(thetas), seed)):
        for first in range(0, len(part), step):
            rows = part.rows(slice(first, first + step))
            eta = rows.shifted(shift).apply(thetas[fold])
            eta += 0 if rows.offset is None else rows.offset
            function = function_of(rows)
            losses[fold] += function.loss.evaluate(eta, function.y)[0] @ rows.w
    return losses
