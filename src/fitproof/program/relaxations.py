"""Convex programs that stand in for a non-convex one: near a point, or from below."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from fitproof.arrays import EPS, Floats, Mask
from fitproof.functions.kinked import Piecewise
from fitproof.functions.nonconvex import Count, Curved, Indefinite, Whole, ZeroOrOne
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.square_roots import square_root
from fitproof.operators.stacked import Padded
from fitproof.program.nonconvex import NonConvexPiece, nonconvex_pieces
from fitproof.program.point import Dual, Point
from fitproof.program.program import Piece, Program
from fitproof.program.smooth_part import quadratic_piece

# The shift needs a dense matrix's eigenvalues and root: p³ work, and seconds at this size.
_MOST_SHIFTED_COLUMNS = 3000


def affine(row: Floats, offset: float, low: float = 1.0, high: float = 1.0) -> Piece:
    """max(low·z, high·z) for z = row·θ + offset."""
    function = Piecewise(np.full(1, low, float), np.full(1, high, float))
    return Piece(function, Design.of(DenseMatrix(row[None])), np.full(1, offset, float))


@dataclass(frozen=True, eq=False)
class Face:
    """The convex program that is left when the zeros, or the whole numbers, are fixed.

    Attributes
    ----------
    places
        Where each of its pieces stands among the `count` of the whole program.
    """

    program: Program
    places: tuple[int, ...]
    count: int

    @classmethod
    def at(cls, program: Program, theta: Floats, zeros: Mask | None = None) -> "Face":
        """The face that θ lies on; or the one on which a count has these `zeros`."""
        fixed, found = np.zeros(len(theta), bool), {}
        is_binary = bool(nonconvex_pieces(program, ZeroOrOne))
        for place, piece in enumerate(program.pieces):
            if not isinstance(piece, NonConvexPiece):
                found[place] = piece
            elif is_binary or isinstance(piece.function, Whole):
                fixed |= program.is_whole
            elif piece.diagonal is not None:
                held = piece.zeros(theta) if zeros is None else zeros
                fixed[len(theta) - len(held) :] |= held & (piece.diagonal != 0)
            elif (held := piece.zeros(theta) if zeros is None else zeros).any():
                ends = np.where(held, np.inf, 0)
                found[place] = Piece(Piecewise(-ends, ends), piece.design, label=piece.label)
        h = program.penalty
        h = replace(h, lower=np.where(fixed, theta, h.lower), upper=np.where(fixed, theta, h.upper))
        pieces = tuple(found.values())
        return cls(Program(program.loss, h, pieces), tuple(found), len(program.pieces))

    def point(self, whole: Point) -> Point:
        """A point of the whole program as one of this, with its duals."""
        point = self.program.loss.at(whole.theta)
        point.duals = [whole.duals[place] for place in self.places] if whole.duals else None
        return point

    def whole_duals(self, duals: Sequence[Dual] | None) -> list[Dual]:
        placed = dict(zip(self.places, duals or [], strict=False))
        return [placed.get(place, Dual()) for place in range(self.count)]


def has_faces(program: Program) -> bool:
    return bool(nonconvex_pieces(program, Count) or nonconvex_pieces(program, Whole))


def is_exact_on_binaries(piece: Piece) -> bool:
    """Whether `relaxation` has a convex piece that equals this one at every 0-1 point."""
    function = piece.function
    if isinstance(function, Count):
        return piece.diagonal is not None
    if isinstance(function, Indefinite):
        return piece.limit is None and function.Q.shape[0] <= _MOST_SHIFTED_COLUMNS
    return not isinstance(function, Curved)


def relaxation(program: Program) -> Program | None:
    """A convex program over the unit box that is nowhere above a binary one at a 0-1 point."""
    pieces: list[Piece] = []
    for piece in program.pieces:
        if not isinstance(piece, NonConvexPiece):
            pieces.append(piece)
        elif is_exact_on_binaries(piece):
            pieces += _on_binaries(piece)
        elif not piece.is_constraint:
            return None
    return Program(program.loss, program.penalty, tuple(pieces))


def _on_binaries(piece: NonConvexPiece) -> list[Piece]:
    """On zeros and ones a count is a sum, and so is a sum of squares."""
    if isinstance(piece.function, Whole):
        return []
    size = piece.design.shape[0]
    row = 1.0 * (piece.design.adjoint(np.ones(size)) != 0)
    if isinstance(piece.function, Count):
        total = affine(row, 0) if piece.limit is None else affine(row, -piece.limit, 0, np.inf)
        return [replace(total, weight=piece.weight, label=piece.label)]
    Q = piece.function.Q
    Q = Q.toarray() if sparse.issparse(Q) else Q
    values = np.linalg.eigvalsh(Q)
    # Well past the eigenvalues' rounding, so that the shifted matrix has a root.
    shift = -values[0] + 1e4 * len(Q) * EPS * np.abs(values).max()
    root = square_root(Q + shift * np.eye(len(Q)))
    assert root is not None
    square = quadratic_piece(root, size // len(Q))
    design = Design.of(Padded(square.design.matrix, len(row) - size))
    parts = replace(square, design=design), affine(-shift / 2 * row, 0)
    return [replace(part, weight=piece.weight, label=piece.label) for part in parts]
