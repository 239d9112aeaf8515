"""Recognise a fit that is held monotone, convex or concave along a vector."""

from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from fitproof.arrays import EPS, Floats, Indices
from fitproof.functions.kinked import Piecewise
from fitproof.program.least_squares import is_square
from fitproof.program.point import Dual
from fitproof.program.program import Piece, Program
from fitproof.program.smooth_part import is_linear, linear_costs

# A row whose entries add up to less than this share of their sizes is a difference.
_BALANCED = 4 * EPS


class Rows(NamedTuple):
    """The constraints on the slopes, or on their changes: sign·(each of those) ≥ 0.

    Among all the constraints' rows, `rows[k]` is `factors[k]` times the one at `places[k]`. The
    sign is zero if there are none.
    """

    sign: int
    rows: Indices
    places: Indices
    factors: Floats


@dataclass(frozen=True, eq=False)
class Shaped:
    """½ Σ weights·(θ - y)² and a constant, within bounds, for a θ of a given shape over x.

    Differences that are divided by uneven steps show what x is, up to its origin and unit.
    """

    x: Floats
    y: Floats
    weights: Floats
    rise: Rows
    bend: Rows

    @staticmethod
    def of(program: Program) -> "Shaped | None":
        if program not in _FOUND:
            _FOUND[program] = _recognised(program)
        return _FOUND[program]

    def duals(self, program: Program, on_slopes: Floats, on_bends: Floats) -> list[Dual]:
        """From the multipliers of the slopes and of their changes."""
        sizes = [piece.design.shape[0] * piece.is_constraint for piece in program.pieces]
        u = np.zeros(sum(sizes))
        for own, found in ((self.rise, on_slopes), (self.bend, on_bends)):
            u[own.rows] = found[own.places] / own.factors
        return [
            Dual(part if piece.is_constraint else piece.weighted.low if is_linear(piece) else None)
            for piece, part in zip(program.pieces, np.split(u, np.cumsum(sizes)), strict=False)
        ]

    def multipliers(self, program: Program, duals: list[Dual]) -> tuple[Floats, Floats]:
        """The reverse of `duals`. One of the wrong sign becomes zero."""
        pairs = zip(program.pieces, duals, strict=True)
        u = np.concatenate(
            [
                piece.function.project_dual(0 * piece.function.finite[0] if d.u is None else d.u)
                for piece, d in pairs
                if piece.is_constraint
            ]
        )
        on_slopes, on_bends = np.zeros(len(self.x) - 1), np.zeros(len(self.x) - 2)
        for own, found in ((self.rise, on_slopes), (self.bend, on_bends)):
            found[own.places] = u[own.rows] * own.factors
        return on_slopes, on_bends


_FOUND: WeakKeyDictionary[Program, Shaped | None] = WeakKeyDictionary()


def moments(x: Floats, forces: Floats, supports: Indices) -> Floats:
    """Σ force·(its x - this x) over the later points, less the lines that join it at the supports.

    It is the bending moment of a beam, and undoes a divided second difference.
    """
    shear = np.cumsum(forces[:0:-1])
    whole = np.append(np.cumsum(shear * np.diff(x)[::-1])[::-1], 0.0)
    return np.asarray(whole - np.interp(x, x[supports], whole[supports]))


def _recognised(program: Program) -> Shaped | None:
    held, size = [piece for piece in program.pieces if piece.is_constraint], program.loss.size
    if not held or program.penalty.has_l1 or not all(map(_is_homogeneous, held)):
        return None
    if not 0 < size - 2 <= sum(piece.design.shape[0] for piece in held):
        return None
    if (squares := _squares(program)) is None:
        return None
    sides = np.concatenate([np.where(np.isinf(p.function.high), 1, -1) for p in held])
    A = sparse.vstack([piece.design.matrix.compressed() for piece in held], format="csr")
    A.eliminate_zeros()
    A.sort_indices()
    counts, firsts, lasts = np.diff(A.indptr), A.indptr[:-1], A.indptr[1:] - 1
    if not np.isin(counts, (2, 3)).all() or (A.indices[lasts] - A.indices[firsts] >= counts).any():
        return None
    total, scale = (np.add.reduceat(each, firsts) for each in (A.data, np.abs(A.data)))
    if (np.abs(total) > _BALANCED * scale).any():
        return None
    first, last, places = A.data[firsts], A.data[lasts], A.indices[firsts]
    rises, bends = (np.flatnonzero(counts == count) for count in (2, 3))
    rises, bends = (rows[np.argsort(places[rows])] for rows in (rises, bends))
    if len(bends) and not np.array_equal(places[bends], np.arange(size - 2)):
        return None
    with np.errstate(all="ignore"):
        ratios = first[bends] / last[bends] if len(bends) else np.ones(size - 2)
        x = np.append(0.0, np.cumsum(np.append(1.0, np.cumprod(ratios))))
        steps = np.diff(x)
    if not (np.isfinite(x[-1]) and (steps > 0).all() and np.diff(places[rises]).all()):
        return None
    found = []
    for rows, ahead in ((rises, 0), (bends, 1)):
        signs = np.unique(-sides[rows] * np.sign(last[rows]))
        if len(signs) > 1:
            return None
        factors = last[rows] * steps[places[rows] + ahead]
        found.append(Rows(int(signs.sum()), rows, places[rows], factors))
    rise, bend = found
    # Where the slopes are in order, the one at the flatter end settles the sign of them all.
    flattest = 0 if rise.sign == bend.sign else size - 2
    is_whole = (not rise.sign or flattest in rise.places) if bend.sign else len(rises) == size - 1
    return Shaped(x, *squares, rise, bend) if is_whole else None


def _is_homogeneous(piece: Piece) -> bool:
    """Whether each row is held on one side of zero."""
    function = piece.function
    return (
        isinstance(function, Piecewise)
        and piece.limit is None
        and piece.is_on_coefficients
        and piece.design.matrix.is_explicit
        and (piece.offset is None or not piece.offset.any())
        and bool((np.isinf(function.low) != np.isinf(function.high)).all())
        and not any(slopes.any() for slopes in function.finite)
    )


def _squares(program: Program) -> tuple[Floats, Floats] | None:
    """y and the weights, if the objective is squares of one coefficient each, and has them all."""
    size, rows = program.loss.size, []
    for piece in (p for p in program.with_loss if not (p.is_constraint or is_linear(p))):
        matrix, count = piece.design.matrix, piece.design.shape[0]
        if not (is_square(piece.function) and matrix.is_explicit) or piece.design.intercept:
            return None
        if np.count_nonzero(piece.design.rows(np.arange(1)).dense()) > 1:  # Before any copy.
            return None
        A = sparse.csr_array(matrix.compressed())
        if (np.diff(A.indptr) != 1).any() or not A.data.all():
            return None
        own = piece.weight * piece.function.plain_curvature().diagonal(count) * A.data**2
        rows.append((A.indices, own, -piece.argument(np.zeros(size)) / A.data))
    y, weights = np.zeros(size), program.penalty.l2
    for places, own, targets in rows:
        y[places], weights = targets, weights + np.bincount(places, own, size)
    if not (weights > 0).all():
        return None
    # Measured from one of its targets, a mean keeps all its digits.
    pulls = (np.bincount(places, own * (each - y[places]), size) for places, own, each in rows)
    return y + sum(pulls, -program.penalty.l2 * y - linear_costs(program)) / weights, weights
