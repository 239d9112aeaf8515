"""A family's estimate on a table in pieces. Each summary of the rows costs a pass."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.inference.covariance import Root
from fitproof.inference.sandwich import ScoredRows
from fitproof.lazy import lazy
from fitproof.models.regression.families.family import Estimate, T
from fitproof.models.regression.families.glm import GLM
from fitproof.models.regression.families.sample import Sample, Size
from fitproof.models.regression.fitting.streamed.source import (
    Source,
    Totals,
    as_sample,
    function_of,
)
from fitproof.operators.blocks import Block, Shifted
from fitproof.operators.design import Design
from fitproof.operators.level_summaries import Summary, rows_of
from fitproof.program.expansion import expand, predictions

# From a start near the answer, Newton's method on one level needs a handful of passes.
_MOST_PASSES = 50
# The last step's own gain is added, which leaves an error of the order of its cube.
_LAST_STEP = 1e-4


@dataclass(frozen=True, eq=False, kw_only=True)
class StreamedEstimate(Estimate):
    """Its `sample` has the columns but no rows, and its `form` is the last quadratic model's.

    Attributes
    ----------
    theta, shift
        θ is the coefficients of [1, X - shift].
    curvature, value
        The Hessian's triangle over θ, and the loss from the saturated model.
    """

    family: GLM
    source: Source
    totals: Totals
    kept: list[int]
    theta: Floats
    shift: Floats
    curvature: Summary
    value: float

    in_memory = False

    @lazy
    def size(self) -> Size:
        return self.totals.size

    @lazy
    def saturated(self) -> float:
        return self.totals.saturated

    @lazy
    def loss_value(self) -> float:
        return self.value

    def null_loss(self) -> float:
        family, sample = self.family, self.source.sample
        rows = self.totals.triangle.columns([len(sample.names)])
        _, y, weights = rows_of(rows)
        mean = float(np.average(y, weights=weights))
        if family.is_least_squares:
            return float(np.square(rows.times(np.array([-mean * sample.intercept, 1]))).sum()) / 2
        level = 0.0
        if sample.intercept and sample.offset is None:  # The level is then the mean's.
            mean += rows.shift[-1]
            if (each := family.null_loss_at(mean)) is not None:
                return rows.weight * each
            level = family.link_function.link(mean)
        elif sample.intercept:
            level = family.fit(sample.columns([])).solution.intercept
        blocks, function = self.source.blocks([]), partial(function_of, family)
        for _ in range(_MOST_PASSES):
            here = blocks.sum(
                partial(expand, function, np.full(1, level), np.empty(0), np.zeros(1))
            )
            step = -here.gradient[0] / here.curvature.weight * sample.intercept
            if abs(step) < _LAST_STEP:
                break
            level += np.clip(step, -2, 2)
        return float(here.value + step * here.gradient[0] / 2)

    def _sum(self, summarise: Callable[..., Any]) -> Any:
        work = partial(_of_block, summarise, self.theta, self.shift)
        return self.source.blocks(self.kept).sum(work)

    @lazy
    def _root(self) -> Root:
        is_known = self.family.is_canonical
        triangle = self.curvature if is_known else self._sum(partial(_information, self.family))
        X, y, weights = rows_of(triangle.with_target(0 * self.theta))
        root = Sample(X, self.sample.names, self.sample.intercept, y, weights).inverse_gram_root(
            weights
        )
        root.shared[: int(self.sample.intercept)] -= (
            self.shift @ root.shared[int(self.sample.intercept) :]
        )
        return root

    def inverse_gram_root(self) -> Root:
        return self._root

    inverse_hessian_root = inverse_gram_root

    def total(self, summarise: Callable[[Sample, Floats], T]) -> T:
        found: T = self._sum(partial(_with_means, self.family, summarise))
        return found

    def row_totals(self) -> Callable[[Callable[[ScoredRows], Any]], Any]:
        as_rows = partial(_as_rows, self.family, self.working_root, self.size.counts_rows)
        return lambda summarise: self._sum(partial(as_rows, summarise))


def _of_block(summarise: Callable[..., T], theta: Floats, shift: Floats, block: Block) -> T | None:
    """Each summary below gets the block, its shifted columns Z, and η."""
    return summarise(block, *predictions(block, theta, shift)) if len(block) else None


def _information(family: GLM, block: Block, Z: Shifted, eta: Floats) -> Summary:
    return Z.triangle(block.w * family.information(eta))


def _with_means(
    family: GLM, summarise: Callable[[Sample, Floats], T], block: Block, Z: Shifted, eta: Floats
) -> T:
    return summarise(as_sample(block), family.link_function.mean(eta))


def _as_rows(
    family: GLM,
    root: Root,
    counts_rows: bool,
    summarise: Callable[[ScoredRows], T],
    block: Block,
    Z: Shifted,
    eta: Floats,
) -> T:
    copies = block.w if counts_rows else np.ones(len(block))
    design = Design(block.matrix, len(root.shared) > len(Z.shift), 0 * Z.shift)
    score = partial(family.slopes_at, block.y, block.weights, eta)
    weights = block.w * family.information(eta)
    parts = block.y, block.w, copies, weights, design, root, score, block.labels
    return summarise(ScoredRows(*parts, lambda: eta))
