"""The path of a small lasso, followed in one kernel.

Where the data lie in a cache, a pass over them takes less time than the calls that NumPy would
need for it. No step is checked for descent, so a strength that does not settle is left to proximal
Newton.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fitproof.arrays import Floats, aligned_zeros, are_equal
from fitproof.functions.risk_sets import PartialLikelihood
from fitproof.functions.smooth import RowSum
from fitproof.functions.softmax import Softmax
from fitproof.kernels import continuation as kernel
from fitproof.kernels.compile import is_worth_a_wait
from fitproof.kernels.glm_rows import COX, IDENTITY, LOGIT, SOFTMAX, TOGETHER
from fitproof.operators.design import Design
from fitproof.operators.replicated import Replicated
from fitproof.program.point import SmoothLoss
from fitproof.program.ray import Ray
from fitproof.solvers.descent.proximal_newton import FURTHEST
from fitproof.solvers.descent.working_set import OF_FREE, OF_WEIGHT
from fitproof.solvers.steps.gram_quadratic import DELICATE

# A copy of 16 MB still fits the last cache.
_MOST_ENTRIES = 1 << 21
# Outside these, the stretches of least squares are about as quick, and exact, unless a ridge
# changes its factor.
_SQUARES_ENTRIES = range(1 << 14, 1 << 19)
# Proximal Newton cross-validates so few in a second or two, where the compiler takes ten.
_FEW_COEFFICIENTS, _FEW_ENTRIES = 40, 1 << 15
# A dense copy may have so many entries for each that is stored, which costs more to read.
_MOST_FILL = 6
# Past so many, the factors need LAPACK. It is odd, to keep rows off each other's cache lines.
_MOST_SLOTS = 601
# A block's columns fit the second cache, and are read in vectors of the second length.
_BLOCK_ROWS, _VECTOR = 512, 16
# Where strengths fall to the first share at a step, more coefficients need a line search.
_LEAP, _MOST_LEAPING = 0.3, 100
# After so many strengths that do not settle, the rest are not likely to.
_MOST_MISSES = 3


class Continuation:
    """A loss with a canonical link, laid out for the kernel, and how far its path has come."""

    @classmethod
    def of(cls, loss: SmoothLoss, ray: Ray) -> "Continuation | None":
        function, design = loss.function, loss.design
        if isinstance(function, Softmax) and isinstance(design.matrix, Replicated):
            is_known = design.matrix.count == function.classes - function.skipped
            is_known, design = is_known and not design.intercept, design.matrix.base
        elif type(function) is PartialLikelihood:
            is_known = not design.intercept
        else:
            is_known = isinstance(function, RowSum) and function.loss.compiled_link is not None
        entries, matrix = design.shape[0] * design.shape[1], design.matrix
        if loss.is_quadratic and entries not in _SQUARES_ENTRIES:
            is_known &= ray.direction.penalty.has_l2
        if loss.is_quadratic:  # A pure ridge has an exact answer, which one factor gives.
            is_known &= ray[0].penalty.has_l1 or ray[0].penalty.has_bounds
        is_small = 0 < entries <= min(_MOST_ENTRIES, _MOST_FILL * matrix.stored)
        is_suited = is_known and is_small and matrix.is_explicit and ray.is_separable
        leaps = int(np.count_nonzero(ray.strengths[1:] < _LEAP * ray.strengths[:-1]))
        is_suited &= loss.size <= _MOST_LEAPING or 2 * leaps < len(ray)
        is_quick = loss.size <= _FEW_COEFFICIENTS or loss.is_quadratic
        if is_suited and is_quick and entries <= _FEW_ENTRIES:
            is_suited = is_worth_a_wait(kernel.follow)
        return cls(loss, design, ray) if is_suited else None

    def __init__(self, loss: SmoothLoss, design: Design, ray: Ray) -> None:
        self._loss, self._data, self._misses = loss, _laid_out(loss, design), 0
        base = ray[0].penalty.weighted(ray.base.penalty.l1, ray.base.penalty.l2)
        self._base = base.held(loss.blank)
        # The last two answers, and their strengths.
        self._last, self._strengths = np.full((2, loss.size), np.nan), np.empty(0)
        most, shape = min(loss.size, _MOST_SLOTS), self._data[4].shape
        shape = (4, *shape[1:]) if self._data[0] == COX else shape
        self._tally, wide = np.zeros(kernel.TALLIES), np.zeros((4, loss.size))
        wide[0] = loss.norms
        self._model = (
            *np.empty((2, most, most)),
            np.empty(most, np.int64),
            np.zeros(most, bool),
            np.empty(most, np.int64),
            np.zeros((kernel.ROWS, most)),
        )
        self._room: Any = (
            np.arange(loss.size),
            np.zeros(loss.size, bool),
            wide,
            aligned_zeros(shape),
            aligned_zeros(shape),
            aligned_zeros((TOGETHER, *shape[1:])),
        )

    @property
    def is_spent(self) -> bool:
        return self._misses >= _MOST_MISSES or self._tally[kernel.STATE] == kernel.OUTGROWN

    def follow(self, ray: Ray, start: Floats, tol: float) -> Floats:
        """A row of θ for each of the first penalties, from a start within their bounds."""
        if not are_equal(start, self._last[1]):
            self._tally[kernel.STATE], self._strengths = kernel.COLD, np.empty(0)
            self._last[:] = self._base.project(start)
        strengths = ray.strengths[ray.strengths > 0]
        known = np.concatenate([self._strengths, strengths])
        steps = np.array([strengths, self._ratios(known)[len(self._strengths) :]])
        thetas = np.empty((len(strengths) + 2, self._loss.size))
        thetas[:2] = self._last
        penalties = self._base.stacked, ray.direction.penalty.stacked
        aims = tol, OF_WEIGHT, OF_FREE, DELICATE
        count = kernel.follow(
            self._data, *penalties, steps, thetas, aims, self._tally, self._model, *self._room
        )
        self._last[:] = thetas[count : count + 2]
        self._strengths = known[: len(self._strengths) + count][-2:]
        self._misses += not count
        return thetas[2 : count + 2]

    def _ratios(self, strengths: Floats) -> Floats:
        """The step to each strength, as a multiple of the one before."""
        # A lasso's path is straight in the strength. A fit that can run off follows its logarithm.
        falls = np.diff(np.log(strengths) if self._loss.function.can_escape else strengths)
        ratios = np.zeros(len(strengths))
        np.divide(falls[1:], falls[:-1], out=ratios[2:], where=falls[:-1] != 0)
        return np.asarray(np.minimum(ratios, FURTHEST))


def _laid_out(loss: SmoothLoss, design: Design) -> Any:
    """The `data` of `kernels.glm_rows`."""
    function, n = loss.function, design.shape[0]
    if isinstance(function, PartialLikelihood):
        return _by_risk(function, design, loss.offset)
    if isinstance(function, Softmax):
        matrix = loss.design.matrix
        assert isinstance(matrix, Replicated)
        places, weights = (matrix.source, matrix.copy), function.row_weights
        link = LOGIT if function.skipped else SOFTMAX
        y = np.arange(function.skipped, function.classes)[:, None] == function.labels
    else:
        assert isinstance(function, RowSum)
        assert function.loss.compiled_link is not None
        places = np.arange(loss.size), np.zeros(loss.size, np.int64)
        link, weights = function.loss.compiled_link, function.plain_curvature().diagonal(n)
        # Least squares has its target in the offset, and the logistic loss has signs.
        y = {IDENTITY: np.zeros(n), LOGIT: function.y > 0}.get(link, function.y)[None]
    offset = np.zeros(y.shape) if loss.offset is None else loss.offset.reshape(y.shape)
    return (
        link,
        _in_blocks(lambda rows: design.rows(rows).transposed(), design.shape[1], n),
        *(np.array(each, np.int64) for each in places),
        _in_blocks(lambda rows: y[:, rows], len(y), n),
        _in_blocks(lambda rows: offset[:, rows], len(y), n),
        _in_blocks(lambda rows: weights[rows], 1, n)[:, 0],
        (np.empty(0), np.empty((0, 2), np.int64), np.empty(0, np.int64)),
    )


def _by_risk(function: PartialLikelihood, design: Design, offset: Floats | None) -> Any:
    """The same for Cox's loss, whose columns are centred to keep the curvature's digits."""
    (n, p), order = design.shape, function.order
    Z = design.dense().T[:, order]
    Z -= Z.mean(axis=1, keepdims=True)
    rows = function.event, 0.0 if offset is None else offset[order], function.sorted_weights
    y, offset, weights = (np.full((1, 1, n), each, float) for each in rows)
    places = np.arange(p), np.zeros(p, np.int64)
    return COX, np.ascontiguousarray(Z[None]), *places, y, offset, weights[0], function.for_kernels


def _in_blocks(part: Callable[[slice], Any], height: int, n: int) -> Floats:
    """A table with a column for each of n rows of data, by block and padded with zeros."""
    count = -(-n // _BLOCK_ROWS)
    length = -(-n // (count * _VECTOR)) * _VECTOR
    blocks: Floats = aligned_zeros((-(-n // length), height, length))
    for block, first in zip(blocks, range(0, n, length), strict=True):
        block[:, : n - first] = part(slice(first, min(first + length, n)))
    return blocks
