"""Make a transform's entries the unknowns, so that counting them is counting coefficients."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import qr

from fitproof.arrays import EPS, Floats, Mask
from fitproof.functions.kinked import Piecewise
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.sparse import SparseMatrix
from fitproof.program.program import Piece, Program
from fitproof.program.separable import Separable
from fitproof.solvers.solver import ridge_pieces

# The transform is made dense, factored twice and inverted, which at this size takes seconds.
MOST_ENTRIES = 2000


@dataclass(frozen=True, eq=False)
class Synthesis:
    """φ = analysis·θ and θ = basis·φ. φ is the entries of θ that T leaves free, and then Tθ.

    Attributes
    ----------
    program
        The convex terms on φ. Equalities tie any redundant rows of T to the others.
    """

    program: Program
    analysis: Floats
    basis: Any
    counted: Mask

    @classmethod
    def of(cls, convex: Program, count: Piece) -> "Synthesis":
        size = convex.loss.size
        T = count.design.apply(np.eye(size)).T
        largest = np.abs(T).max(axis=1, keepdims=True)
        T = T / np.where(largest > 0, largest, 1)
        R, rows = qr(T.T, mode="r", pivoting=True)
        rank = int((np.abs(R.diagonal()) > max(T.shape) * EPS * abs(R[0, 0])).sum())
        free = np.sort(qr(T[rows[:rank]], mode="r", pivoting=True)[1][rank:])
        analysis = np.vstack([np.eye(size)[free], T])
        own = np.append(np.arange(len(free)), len(free) + np.sort(rows[:rank]))
        basis = np.zeros(analysis.T.shape)
        basis[:, own] = np.linalg.inv(analysis[own])

        def on_phi(design: Design) -> Design:
            return Design.of(DenseMatrix(design.apply(np.ascontiguousarray(basis.T)).T))

        pieces = [replace(p, design=on_phi(p.design)) for p in _all_pieces(convex)]
        if len(tied := len(free) + rows[rank:]):
            ties = analysis[tied] @ basis - np.eye(len(analysis))[tied]
            ties[np.abs(ties) < 1e3 * EPS] = 0
            pieces.append(_equal(ties, np.zeros(len(tied))))
        loss = convex.loss.on(on_phi(convex.loss.design))
        program = Program(loss, Separable.none(len(analysis)), tuple(pieces))
        # A sparse product sums every row in one order, so equal entries of θ come out equal.
        return cls(program, analysis, sparse.csr_array(basis), np.arange(loss.size) >= len(free))


def _all_pieces(program: Program) -> list[Piece]:
    h, pieces = (
        program.penalty,
        [*program.pieces, *program.separable_pieces, *ridge_pieces(program)],
    )
    identity = sparse.eye_array(len(h.l2), format="csr")
    if (at := h.lower == h.upper).any():
        pieces.append(_equal(identity[at], h.lower[at]))
        if (cost := h.l1 * at).any():
            pieces.append(Piece(Piecewise(-cost, cost), Design.of(SparseMatrix(identity))))
    return pieces


def _equal(A: Any, b: Floats) -> Piece:
    ends = np.full(len(b), np.inf)
    return Piece(Piecewise(-ends, ends), Design.of(SparseMatrix(sparse.csc_array(A))), -b)
