"""A program's loss and pieces as one smooth function of their stacked arguments.

A kinked piece counts as flat, with the dual that a solver offered as its slope.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fitproof.arrays import EPS, Floats
from fitproof.functions.smooth import SmoothFunction
from fitproof.operators.coded import CodedMatrix
from fitproof.operators.curvature import Curvature, Diagonal
from fitproof.operators.design import Design
from fitproof.operators.stacked import Stacked
from fitproof.program.least_squares import LeastSquares, is_square
from fitproof.program.point import Dual, Point, Prediction, SmoothLoss
from fitproof.program.program import Piece, Program


@dataclass(frozen=True, eq=False)
class Summand:
    """A piece on its rows, with its weight or multiplier, and for a kinked one its slope `u`."""

    piece: Piece
    rows: slice
    weight: float
    u: Floats | None

    @classmethod
    def of(cls, piece: Piece, rows: slice, dual: Dual) -> "Summand":
        multiplier = dual.multiplier if 0 < dual.multiplier < np.inf else 0.0
        weight = piece.weight if piece.limit is None else multiplier
        if piece.is_smooth:
            return cls(piece, rows, weight, None)
        u = np.zeros(rows.stop - rows.start)
        if weight:
            function = piece.weighted if piece.limit is None else piece.function.scaled(weight)
            u = function.project_dual(
                u if dual.u is None else np.nan_to_num(dual.u, posinf=0, neginf=0)
            )
        return cls(piece, rows, weight, u)

    def evaluate(self, z: Floats) -> tuple[float, Floats]:
        if self.u is None:
            level, slope = self.piece.function.evaluate(z)
            slope = self.weight * slope
        else:
            level, slope = self.piece.level(z), self.u
        return 0.0 if self.piece.limit is not None else self.weight * level, slope

    def curvature(self, z: Floats) -> tuple[float, Curvature]:
        if self.u is None:
            return self.weight, self.piece.function.curvature(z)
        return 1.0, Diagonal(np.zeros(len(z)))

    def plain_curvature(self) -> Curvature:
        function = self.piece.function
        if self.u is None:
            return function.plain_curvature()  # type: ignore[no-any-return]
        return Diagonal(np.logical_or(*function.signs(len(self.u))).astype(float))


@dataclass(frozen=True, eq=False)
class Blocks(Curvature):
    """A curvature for each part, with its weight."""

    slices: Sequence[slice]
    blocks: Sequence[tuple[float, Curvature]]

    def times(self, v: Floats) -> Floats:
        each = zip(self.slices, self.blocks, strict=True)
        return np.concatenate([w * block.times(v[..., rows]) for rows, (w, block) in each], axis=-1)

    def as_diagonal(self) -> Diagonal | None:
        is_lone = len(self.blocks) == 1 and isinstance(self.blocks[0][1], Diagonal)
        return Diagonal(self.diagonal(self.slices[0].stop)) if is_lone else None

    def _designs(self, design: Design) -> list[tuple[float, Curvature, Design]]:
        matrix = design.matrix
        parts = matrix.parts if isinstance(matrix, Stacked) else map(design.rows, self.slices)
        return [(w, block, part) for (w, block), part in zip(self.blocks, parts, strict=True)]

    def gram(self, design: Design) -> Floats:
        return np.asarray(sum(w * block.gram(part) for w, block, part in self._designs(design)))

    def root(self, design: Design) -> Floats:
        return np.vstack(
            [np.sqrt(w) * block.root(part) for w, block, part in self._designs(design)]
        )

    def lengths(self, design: Design, gram: Floats) -> Floats:
        each = (
            w * block.lengths(part, block.gram(part)) ** 2
            for w, block, part in self._designs(design)
            if part.shift.any()
        )
        return np.sqrt(sum(each, gram.diagonal()))

    def diagonal(self, n: int) -> Floats:
        each = zip(self.slices, self.blocks, strict=True)
        return np.concatenate([w * block.diagonal(at.stop - at.start) for at, (w, block) in each])


class Sum(SmoothFunction):
    """The sum of the parts, each on its own rows."""

    weights = None

    def __init__(self, parts: Sequence[Summand]) -> None:
        self.parts = parts
        self._in_objective = [part for part in parts if part.piece.limit is None]

    @property
    def is_bounded(self) -> bool:
        return all(part.piece.function.is_bounded for part in self._in_objective)

    @property
    def natural_size(self) -> float:
        smooth = (part for part in self._in_objective if part.u is None)
        return sum((part.weight * part.piece.function.natural_size for part in smooth), 0.0)

    @property
    def unit(self) -> float:
        smooth = [part.piece.function for part in self.parts if part.u is None]
        return min((float(each.unit) for each in smooth if not is_square(each)), default=np.inf)

    @property
    def can_escape(self) -> bool:
        return any(part.u is None and part.piece.function.can_escape for part in self._in_objective)

    def evaluate(self, eta: Floats) -> tuple[float, Floats]:
        values, slopes = zip(*(part.evaluate(eta[part.rows]) for part in self.parts), strict=True)
        return sum(values), np.concatenate(slopes)

    def curvature(self, eta: Floats) -> Blocks:
        return Blocks([p.rows for p in self.parts], [p.curvature(eta[p.rows]) for p in self.parts])

    def plain_curvature(self) -> Blocks:
        blocks = [(1.0, part.plain_curvature()) for part in self.parts]
        return Blocks([part.rows for part in self.parts], blocks)

    def dual_gap(self, eta: Floats, curvature: Curvature, move: Floats, shrink: float) -> float:
        """Duals as they were offered bound nothing. The certificate's own sum repairs them."""
        return np.inf


class SumLoss(SmoothLoss):
    """A program's loss and pieces as one loss."""

    function: Sum

    def rounding(self, point: Point) -> float:
        total = 0.0
        for part in self.function.parts:
            piece = part.piece
            if part.u is None:
                kind = LeastSquares if is_square(piece.function) else SmoothLoss
                loss = kind(piece.function, piece.design, piece.offset)
                total += part.weight * loss.rounding(loss.at(point.theta))
            else:
                slopes = np.maximum(
                    part.weight * piece.function.steepness(len(part.u)), np.abs(part.u)
                )
                total += 8 * EPS * float(slopes @ piece.reach(point.theta))
        return total


# Makes the function from its parts, given their stacked arguments and design.
SumOf = Callable[[list[Summand], Floats, Design], Sum]


def summed(
    program: Program,
    point: Point,
    duals: Sequence[Dual] | None = None,
    sum_of: SumOf | None = None,
) -> Point:
    """The point as one of the summed loss, with its own duals unless others are given."""
    loss, theta = program.loss, point.theta
    duals = duals or point.duals or [Dual()] * len(program.pieces)
    pieces, arguments = list(program.pieces), [piece.argument(theta) for piece in program.pieces]
    if program.has_loss or not pieces:
        pieces, duals = [Piece(loss.function, loss.design, loss.offset), *pieces], [Dual(), *duals]
        arguments.insert(0, point.eta)
    matrix = Stacked([piece.design for piece in pieces])
    parts = [Summand.of(*each) for each in zip(pieces, matrix.slices, duals, strict=True)]
    offsets = [
        0 * z if p.offset is None else p.offset for p, z in zip(pieces, arguments, strict=True)
    ]
    design, eta = Design.of(matrix), np.concatenate(arguments)
    if len(pieces) == 1 and isinstance(pieces[0].design.matrix, CodedMatrix):
        design = pieces[0].design  # So its widest factor can be eliminated.
    function = Sum(parts) if sum_of is None else sum_of(parts, eta, design)
    prediction, gradient = Prediction.of(function, eta), None
    if program.has_loss:
        pulls = (p.piece.design.adjoint(prediction.slope[p.rows]) for p in parts[1:])
        gradient = sum(pulls, point.gradient)
    return SumLoss(function, design, np.concatenate(offsets)).at(theta)._fill(prediction, gradient)
