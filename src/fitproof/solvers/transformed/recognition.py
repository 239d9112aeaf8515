"""Recognise L1 penalties under transforms among a program's pieces."""

import numpy as np

from fitproof.functions.kinked import Piecewise
from fitproof.operators.transforms import DifferenceMatrix
from fitproof.program.program import Piece, Program


def is_transformed_l1(piece: Piece) -> bool:
    """Whether a piece is Σ factor·|Tw|."""
    function = piece.function
    return (
        isinstance(function, Piecewise)
        and piece.limit is None
        and piece.transform is not None
        and (piece.offset is None or not piece.offset.any())
        and np.array_equal(function.low, -function.high)
        and not function.has_constraints
    )


def difference_order(piece: Piece) -> int:
    """The order of a penalty's differences along a vector; zero for any other transform."""
    matrix = piece.transform
    return matrix.order if isinstance(matrix, DifferenceMatrix) and len(matrix.layout) == 1 else 0


def not_transformed_l1(program: Program) -> str | None:
    """The reason for a solver of a smooth loss with L1 under transforms to decline."""
    for piece in program.pieces:
        if not is_transformed_l1(piece):
            return f"it does not handle {piece.label}"
    if not program.pieces:
        return "no L1 penalty has a transform"
    return None if program.has_loss else "there is no smooth loss"
