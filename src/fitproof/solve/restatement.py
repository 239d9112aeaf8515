"""Restate a program without its wild values, so that no solver loses the other rows beside them.

Three restatements leave the optimum where it is. A row that no coefficient reaches adds a constant.
Rows of a sum of squares that differ only in their targets act as their mean. And far out on a
straight part of a loss only a row's side counts, so its target can be brought nearer.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from fitproof.arrays import Floats, Indices, Mask, typical
from fitproof.certificate.bound import Bound
from fitproof.certificate.judge import judge
from fitproof.functions.kinked import Piecewise
from fitproof.functions.row_losses import CappedSquare
from fitproof.functions.smooth import RowSum
from fitproof.functions.softmax import Softmax
from fitproof.program.least_squares import is_square
from fitproof.program.point import WILD, Point, SmoothLoss
from fitproof.program.program import Piece, Program

# Far enough that a fit to the other rows stays short of it, even one that leans on a long tail.
_FAR = 10 * WILD
# After the fit has followed this many sets of rows, all the others are left where they are too.
_RELEASES = 3
# Wild rows are compared with each other only while that is cheap.
_COMPARED_ENTRIES = 1 << 20


@dataclass(frozen=True, eq=False)
class _Tamed:
    """A piece restated, and those of its rows whose targets were moved, with the true offsets."""

    piece: Piece
    moved: Indices
    offsets: Floats

    def residuals(self, theta: Floats) -> tuple[Floats, Floats]:
        """The moved rows' arguments, as tamed and as given."""
        assert self.piece.offset is not None
        fitted = self.piece.design.rows(self.moved).apply(theta)
        return fitted + self.piece.offset[self.moved], fitted + self.offsets

    def followed(self, theta: Floats) -> Mask:
        """The moved rows that the fit has come half way to."""
        assert self.piece.offset is not None
        return np.asarray(~(self.residuals(theta)[0] / self.piece.offset[self.moved] > 0.5))

    def released(self, which: Mask) -> "_Tamed":
        assert self.piece.offset is not None
        offset = self.piece.offset.copy()
        offset[self.moved[which]] = self.offsets[which]
        return _Tamed(replace(self.piece, offset=offset), self.moved[~which], self.offsets[~which])


@dataclass(frozen=True, eq=False)
class Taming:
    """What stands in for each loss or piece that has wild rows."""

    parts: dict[SmoothLoss | Piece, _Tamed]
    releases: int = 0
    _losses: dict[SmoothLoss, SmoothLoss] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, program: Program) -> "Taming":
        if program.is_step:
            return cls({})
        parts: dict[SmoothLoss | Piece, _Tamed | None] = {
            piece: _tamed(piece)
            for piece in program.pieces
            if not piece.is_constraint and piece.has_wild_rows
        }
        if program.loss.has_wild_rows:
            parts[program.loss] = _tamed(Piece.of(program.loss))
        return cls({key: tamed for key, tamed in parts.items() if tamed is not None})

    def loss(self, given: SmoothLoss) -> SmoothLoss:
        if given not in self.parts:
            return given
        if given not in self._losses:
            piece = self.parts[given].piece
            self._losses[given] = type(given)(piece.function, piece.design, piece.offset)
        return self._losses[given]

    def program(self, given: Program) -> Program:
        if not self.parts:
            return given
        pieces = (self.parts[each].piece if each in self.parts else each for each in given.pieces)
        return Program(self.loss(given.loss), given.penalty, tuple(pieces))

    def after(self, theta: Floats) -> "Taming":
        """The same, unless the fit has followed moved rows. Those then go back to their places."""
        followed = {key: p.followed(theta) for key, p in self.parts.items() if len(p.moved)}
        if not any(rows.any() for rows in followed.values()):
            return self
        is_last = self.releases >= _RELEASES
        parts = {key: self.parts[key].released(rows | is_last) for key, rows in followed.items()}
        return Taming(self.parts | parts, self.releases + 1)

    def restored(
        self, given: Program, tamed: Point, bound: Bound, tol: float
    ) -> tuple[Point, Bound]:
        """An answer to the tamed program and its bound, as those of the given one."""
        point = given.loss.at(tamed.theta).with_tail(tamed.tail)
        point.duals = tamed.duals
        # A moved row's Fenchel gap is in proportion to its distance.
        ratios = (np.divide(*p.residuals(point.theta)) for p in self.parts.values() if len(p.moved))
        stretch = max((1 / float(each.min()) for each in ratios), default=1.0)
        whole = replace(
            bound,
            objective=given.objective(point),
            excess=bound.excess * stretch,
            rounding=bound.rounding * stretch,
            ordinary_gap=bound.gap,
        )
        if bound.gap <= tol < whole.gap:
            direct = judge([given], [point], tol)[0].excess
            whole = replace(whole, excess=min(whole.excess, direct))
        return point, whole


def _tamed(piece: Piece) -> _Tamed | None:
    if not isinstance(piece.function, RowSum | Piecewise | Softmax):
        return None
    plain = _without_constants(piece)
    straight, bend = _straight_rows(plain)
    if plain.offset is not None and straight.any():
        limit = _FAR * max(typical(np.abs(plain.offset)), bend)
        if len(moved := np.flatnonzero(straight & (np.abs(plain.offset) > limit))):
            offset = plain.offset.copy()
            offset[moved] = np.copysign(limit, offset[moved])
            return _Tamed(replace(plain, offset=offset), moved, plain.offset[moved])
    return None if plain is piece else _Tamed(plain, np.arange(0), np.empty(0))


def _straight_rows(piece: Piece) -> tuple[Mask, float]:
    """The rows whose loss is straight far out on their target's side, and from how far out."""
    function, size = piece.function, piece.design.shape[0]
    if isinstance(function, Piecewise):
        return function.low < function.high, 0.0
    if not isinstance(getattr(function, "loss", None), CappedSquare) or piece.offset is None:
        return np.zeros(size, bool), 0.0
    ends = np.abs(np.where(piece.offset > 0, function.y[:, 1], function.y[:, 0]))
    return np.isfinite(ends), float(ends[np.isfinite(ends)].max(initial=0))


def _without_constants(piece: Piece) -> Piece:
    """Without the part of its wild rows that no coefficient can change."""
    n, p = piece.design.shape
    values = np.abs(piece.function.row_values(piece.argument(np.zeros(p))))
    wild = np.flatnonzero(values > WILD * typical(values))
    if len(wild) == 0 or not piece.design.matrix.is_explicit:
        return piece
    rows = piece.design.rows(wild)
    if is_square(piece.function) and 1 < len(wild) <= _COMPARED_ENTRIES / max(p, 1):
        piece = _pooled(piece, wild, rows.dense())
    if rows.intercept:
        return piece
    dead = wild[rows.matrix.absolute_apply(np.ones(p)) == 0]
    return _without_rows(piece, np.isin(np.arange(n), dead)) if len(dead) else piece


def _pooled(piece: Piece, wild: Indices, rows: Floats) -> Piece:
    """With the targets of equal rows at their mean."""
    _, kinds, counts = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    if counts.max() == 1 or piece.offset is None:
        return piece
    kinds, offset = kinds.ravel(), piece.offset.copy()
    weights = piece.function.plain_curvature().diagonal(len(offset))[wild]
    means = np.bincount(kinds, weights * offset[wild]) / np.bincount(kinds, weights)
    offset[wild] = np.where(counts[kinds] > 1, means[kinds], offset[wild])
    return replace(piece, offset=offset)


def _without_rows(piece: Piece, dead: Mask) -> Piece:
    """A kinked piece keeps its rows' places, for their duals, and so does a coupled one."""
    function = piece.function
    if isinstance(function, RowSum):
        kept = np.flatnonzero(~dead)
        offset = None if piece.offset is None else piece.offset[kept]
        design = piece.design.rows(kept)
        return replace(piece, function=function.rows(kept), design=design, offset=offset)
    if isinstance(function, Softmax):
        weights = function.row_weights
        weights = np.where(dead.reshape(-1, len(weights)).all(axis=0), weights.min(), weights)
        lighter = Softmax(function.labels, function.classes, bool(function.skipped), weights)
        return replace(piece, function=lighter)
    most = np.where(dead, typical(function.steepness(len(dead))), np.inf)
    flatter = Piecewise(np.maximum(function.low, -most), np.minimum(function.high, most))
    offset = piece.argument(np.zeros(piece.design.shape[1]))
    return replace(piece, function=flatter, offset=np.where(dead, 0.0, offset))
