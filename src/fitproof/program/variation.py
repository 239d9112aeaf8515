"""The total variation of an image, recognised among a program's pieces."""

import math
from dataclasses import dataclass

from fitproof.functions.kinked import GroupNorm, Piecewise
from fitproof.operators.image_gradient import Gradient
from fitproof.operators.transforms import DifferenceMatrix
from fitproof.program.program import Program


@dataclass(frozen=True)
class Variation:
    """weight·TV of either kind, on an image whose `shape` is its height, width and channels."""

    shape: tuple[int, int, int]
    weight: float
    isotropic: bool

    @classmethod
    def of(cls, program: Program) -> "Variation | None":
        """None unless it is the only piece, and every coefficient is a pixel."""
        if len(program.pieces) != 1 or program.pieces[0].is_constraint:
            return None
        piece = program.pieces[0]
        matrix, function = piece.transform, piece.function
        if matrix is None or matrix.shape[1] != program.loss.size or piece.offset is not None:
            return None
        if isinstance(matrix, Gradient) and isinstance(function, GroupNorm):
            return cls(matrix.image, piece.weight * function.factors[0], True)
        if not (isinstance(matrix, DifferenceMatrix) and isinstance(function, Piecewise)):
            return None
        layout, factors = matrix.layout, function.high
        if matrix.order > 1 or len(layout) < 2 or not factors[0] or (factors != factors[0]).any():
            return None
        return cls((layout[0], layout[1], math.prod(layout[2:])), piece.weight * factors[0], False)
