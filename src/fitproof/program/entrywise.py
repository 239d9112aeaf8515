"""A loss on single entries of a matrix, plus its nuclear norm: robust PCA and completion."""

import math
from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.functions.kinked import Piecewise
from fitproof.functions.row_losses import CappedSquare, HalfSquare
from fitproof.functions.smooth import RowSum
from fitproof.functions.spectral import NuclearNorm
from fitproof.operators.sparse import Identity, SparseMatrix
from fitproof.program.program import Piece, Program


@dataclass(frozen=True, eq=False)
class Entrywise:
    """weight·‖W‖* + Σ over known entries of the most that u·(W - target) - ½·soft·u² is for |u| ≤
    cap.

    With soft = 0 that is cap·|r|, or with no cap the constraint r = 0. With no cap it is
    r²/(2·soft), and with both it is Huber's loss.

    Attributes
    ----------
    target
        NaN where it is unknown.
    """

    target: Floats
    weight: float
    cap: float = math.inf
    soft: float = 0.0

    @property
    def is_exact(self) -> bool:
        return math.isinf(self.cap) and not self.soft


@dataclass(frozen=True, eq=False)
class EntrywiseProgram:
    """A program in that form. `entries` are those that the rows of its loss pick."""

    form: Entrywise
    entries: Indices
    nuclear: int

    @classmethod
    def of(cls, program: Program) -> "EntrywiseProgram | None":
        loss, h = program.loss, program.penalty
        places = [
            k for k, piece in enumerate(program.pieces) if isinstance(piece.function, NuclearNorm)
        ]
        if len(places) != 1 or len(program.pieces) + program.has_loss != 2:
            return None
        nuclear = program.pieces[places[0]]
        fit = (
            Piece(loss.function, loss.design, loss.offset)
            if program.has_loss
            else program.pieces[1 - places[0]]
        )
        is_plain = (
            nuclear.limit is None and fit.limit is None and isinstance(nuclear.transform, Identity)
        )
        if (
            not is_plain
            or h.has_l1
            or h.has_l2
            or h.has_bounds
            or fit.design.intercept
            or fit.offset is None
        ):
            return None
        entries, slopes = _picked(fit), _cap_and_soft(fit)
        if entries is None or slopes is None:
            return None
        target = np.full(loss.size, np.nan)
        target[entries] = -fit.offset
        form = Entrywise(target.reshape(nuclear.function.shape), nuclear.weighted.factor, *slopes)
        return cls(form, entries, places[0])


def _picked(piece: Piece) -> Indices | None:
    """The entry that each row picks, if each picks one of its own."""
    matrix = piece.design.matrix if piece.transform is None else piece.transform
    if isinstance(matrix, Identity):
        return np.arange(matrix.shape[0])
    if not isinstance(matrix, SparseMatrix):
        return None
    rows = matrix.csc.tocsr()
    is_choice = (np.diff(rows.indptr) == 1).all() and (rows.data == 1).all()
    return (
        rows.indices.astype(np.intp)
        if is_choice and np.diff(matrix.csc.indptr).max() == 1
        else None
    )


def _cap_and_soft(piece: Piece) -> tuple[float, float] | None:
    """None unless all rows have the same even loss."""
    function, weights = piece.function, np.ones(1)
    if isinstance(function, Piecewise):
        low, high = function.low, function.high
    elif isinstance(function, RowSum) and isinstance(function.loss, HalfSquare | CappedSquare):
        weights = weights if function.weights is None else function.weights
        low, high = function.loss.dual_limits(function.y) or (
            np.full(1, -np.inf),
            np.full(1, np.inf),
        )
    else:
        return None
    if not (
        (high == high[0]).all()
        and (low == -high).all()
        and (weights == weights[0]).all()
        and high[0]
    ):
        return None
    weight = piece.weight * float(weights[0])
    return weight * float(high[0]), 1 / weight if piece.is_smooth else 0.0
