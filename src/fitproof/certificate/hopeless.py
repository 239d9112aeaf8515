"""Prove that a program has no answer, from the duals or the direction that a solver ran off with.

An interior point's are right to about eight digits. They are first moved, within their sets, until
what must cancel does so to rounding.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Mask
from fitproof.certificate.cancelling import Sums
from fitproof.functions.kinked import Kinked, Piecewise
from fitproof.functions.smooth import RowSum
from fitproof.operators.curvature import Diagonal
from fitproof.operators.design import Design
from fitproof.operators.lean import Lean, above
from fitproof.operators.sparse import SparseMatrix
from fitproof.operators.stacked import Padded
from fitproof.operators.triangular import damped_cholesky
from fitproof.program.budget import Budget, priced_pairs
from fitproof.program.dust import DUST, LARGEST_SIZE, bounded_sizes
from fitproof.program.least_squares import is_square
from fitproof.program.point import Dual
from fitproof.program.program import Piece, Program
from fitproof.program.smooth_part import Sum, is_linear_constraint, square_of, with_parts

# A sum below this share of the terms that cancel in it is a zero.
_CANCELLED = 1e-13
# An entry this far below the largest is a zero that the solver has not quite reached.
_UNREACHED = 1e-7
# What is proved must exceed this share of its terms, which is more than tolerances could make up.
_CLEAR = 1e-7
# A row that a direction moves by less than this share of its terms is held still.
_MET = 1e-10
# Each round may show more sums that must cancel, and factors a dense matrix with a row for each.
_ROUNDS, _MOST_SUMS = 5, 1500
_FEW_ENTRIES = 50_000
_DAMPINGS = (1e-14, 1e-11, 1e-8)


class Farkas(NamedTuple):
    """Weights on the rows of some pieces, and the slope of their sum, which the bounds hold."""

    weights: dict[Piece, Floats]
    pull: Floats
    sums: Sums


class Way(NamedTuple):
    """A direction in which the objective falls for ever, and the rows that it runs along."""

    direction: Floats
    sums: Sums


class _Held(NamedTuple):
    """A constraint's terms at its multiplier, with their rows, and the largest pull of any row."""

    terms: list[Piece]
    multiplier: float
    A: Lean
    u: Floats
    size: float

    @classmethod
    def of(cls, piece: Piece, dual: Dual) -> "_Held":
        if piece.limit is not None and not isinstance(piece, Budget):
            piece = replace(piece, weight=dual.multiplier)
        pairs = list(priced_pairs([piece], [dual]))
        A = above([term.design.lean() for term, _ in pairs])
        u = np.concatenate([np.zeros(p.design.shape[0]) if d.u is None else d.u for p, d in pairs])
        size = float((np.abs(u) * _lengths(A)).max())
        return cls([term for term, _ in pairs], dual.multiplier, A, u, size)


def _lengths(A: Lean) -> Floats:
    """Of the rows. An empty one can be a conflict by itself."""
    lengths = A.lengths()
    return np.where(lengths > 0, lengths, lengths.max() or 1.0)


def farkas_proof(program: Program, offered: Sequence[Dual]) -> Farkas | None:
    """None unless these duals, or ones near them, show that no point meets the constraints."""
    h, pairs = program.penalty, zip(program.pieces, offered, strict=True)
    held = {piece: _Held.of(piece, dual) for piece, dual in pairs if _takes_part(piece, dual)}
    largest = max((each.size for each in held.values()), default=0.0)
    held = {piece: each for piece, each in held.items() if each.size > _UNREACHED * largest}
    terms = [term for each in held.values() for term in each.terms]
    if not (terms and largest < np.inf and all(map(_is_known, terms))):
        return None
    A = above([each.A for each in held.values()])
    lengths, A = _lengths(A), _written(A)
    u, is_tight = np.concatenate([each.u for each in held.values()]), np.zeros(len(h.l1), bool)
    sizes, cuts = abs(A), np.cumsum([term.design.shape[0] for term in terms])[:-1]
    limits = np.array([-each.multiplier * (piece.limit or 0.0) for piece, each in held.items()])
    for count in range(_ROUNDS + 1):
        own = zip(terms, np.split(u, cuts), strict=True)
        shares = [each if p.is_smooth else p.weighted.project_dual(each) for p, each in own]
        u = np.concatenate(shares)
        pull, scale = -(u @ A), np.abs(u) @ sizes
        pull *= np.abs(pull) > _CANCELLED * scale
        ends = np.where(pull > 0, h.upper, np.where(pull < 0, h.lower, 0.0))
        is_open = np.isinf(ends)
        levels = (_least(*pair) for pair in zip(terms, shares, strict=True))
        gain = np.concatenate([-pull * np.where(is_open, 0.0, ends), limits, *levels])
        dust = DUST * scale @ np.minimum(bounded_sizes(h), LARGEST_SIZE)
        if not gain.sum() > _CLEAR * np.abs(gain).sum() + dust:
            return None
        if not is_open.any():
            sums = Sums(A.T, (pull == 0) & (np.isinf(h.lower) | np.isinf(h.upper)), u)
            is_sure = sums.hold(gain.sum() / np.abs(gain).sum())
            return Farkas(dict(zip(terms, shares, strict=True)), pull, sums) if is_sure else None
        rooms = (_room(*pair) for pair in zip(terms, shares, strict=True))
        room = np.minimum(np.concatenate([*rooms]), largest / lengths)
        if count == 0:
            is_used = (np.abs(u) * lengths > _UNREACHED * largest) | (room > np.abs(u))
            u, room = u * is_used, room * is_used
        is_tight |= is_open | (np.isinf(h.lower) & np.isinf(h.upper))
        if (moved := _cancelling(A.T, is_tight, u, room)) is None:
            return None
        u = moved
    return None


def _takes_part(piece: Piece, dual: Dual) -> bool:
    if not (piece.is_constraint and piece.design.matrix.is_explicit):
        return False
    if piece.limit is not None:
        parts = piece.function.parts if isinstance(piece, Budget) else ()
        return dual.multiplier > 0 and all(part.design.matrix.is_explicit for part in parts)
    return dual.u is not None and bool(dual.u.any()) and getattr(piece.function, "is_flat", True)


def _is_known(piece: Piece) -> bool:
    return isinstance(piece.function, Kinked) or is_square(piece.function)


def _bends(square: Piece) -> Floats:
    return square.weight * Diagonal(square.function.weights).diagonal(square.design.shape[0])


def _least(piece: Piece, u: Floats) -> Floats:
    """Entry by entry, a constant c for which the piece is nowhere below u·Aθ + Σ c."""
    level = 0 * u if piece.offset is None else u * piece.offset
    return np.append(level, -u * u / (2 * _bends(piece))) if piece.is_smooth else level


def _room(piece: Piece, u: Floats) -> Floats:
    return (
        np.full(len(u), np.abs(u).max()) if piece.is_smooth else np.asarray(piece.weighted.room(u))
    )


def _written(A: Lean) -> Any:
    is_dense = A.shape[0] * A.shape[1] <= max(8 * len(A.values), _FEW_ENTRIES)
    return A.toarray() if is_dense else A.tocsr()


def _cancelling(M: Any, is_tight: Mask, v: Floats, room: Floats) -> Floats | None:
    """The nearest v, in units of each entry's room, that these rows of M take to zero."""
    M = M[np.flatnonzero(is_tight & (abs(M) @ room > 0))]
    if not 0 < M.shape[0] <= _MOST_SUMS:
        return None if M.shape[0] else v
    root, moved = M * room, v
    root = root.tocsr() if sparse.issparse(root) else root
    gram = root @ root.T
    solve, is_factored = damped_cholesky(
        gram.toarray() if sparse.issparse(gram) else gram, _DAMPINGS
    )
    for _ in range(3):
        moved = moved - room * (solve(M @ moved) @ root)
    return moved * (np.abs(moved) > _UNREACHED * np.abs(v)) if is_factored else None


def endless_way(program: Program, offered: Floats) -> Way | None:
    """This direction or one near it, if the objective falls along it and no constraint ends it."""
    # An entry that is small only in the rows' units is needed after all.
    return _way_near(program, offered, _UNREACHED) or _way_near(program, offered, 0.0)


def _way_near(program: Program, offered: Floats, unreached: float) -> Way | None:
    h, own = program.penalty, with_parts(program) + list(program.with_loss[: program.has_loss])
    is_known = (p.is_smooth or isinstance(p.function, Kinked) for p in own)
    if not (all(is_known) and all(p.design.matrix.is_explicit for p in own)):
        return None
    far = [(each, is_linear_constraint(p)) for p in program.with_loss for each in far_out(p)]
    held = [piece for piece, _ in far if piece.is_constraint]
    parts = [with_parts(replace(program, pieces=(piece,))) for piece in held]
    terms = [term for each in parts for term in each]
    heights = [sum(term.design.shape[0] for term in each) for each in parts]
    # Only the rows of constraints: a singular square is so only to rounding, as a rule.
    is_row = np.repeat(np.array([is_own for p, is_own in far if p.is_constraint], bool), heights)
    A = _written(above([Lean.zeros(0, len(offered)), *(piece.design.lean() for piece in terms)]))
    sizes, costs = abs(A), [p for p, _ in far if p.limit is None]
    lengths = np.sqrt(sum(p.design.squared_norms(None) for p in own))
    lower, upper = (np.where(np.isinf(end) & (h.l2 == 0), end, 0.0) for end in (h.lower, h.upper))
    way, is_tight = np.clip(offered, lower, upper), np.zeros(A.shape[0], bool)
    way *= np.abs(way) * lengths > unreached * (np.abs(way) * lengths).max()
    cuts = np.cumsum([piece.design.shape[0] for piece in terms])[:-1]
    for _ in range(_ROUNDS + 1):
        fall = h.l1 @ np.abs(way) + sum(piece.value_at(way) for piece in costs)
        if not fall < -_CLEAR * (size := sum(_size(piece, way) for piece in costs)):
            return None
        z, scale = A @ way, sizes @ np.abs(way)
        shares = zip(terms, np.split(z, cuts), strict=False)
        misses = (p.function.violation(each) if p.is_constraint else 0 * each for p, each in shares)
        is_broken = np.concatenate([np.zeros(0), *misses]) > _CANCELLED * scale
        rises = [p.limit is not None and p.level(way) > 0 for p in held]
        if not (is_broken.any() or any(rises)):
            sums = Sums(A, is_row & (np.abs(z) <= _CANCELLED * scale), way)
            return Way(way, sums) if sums.hold(-float(fall) / size) else None
        is_tight |= np.repeat(np.array(rises, bool), heights)  # Back to the tip of such a cone.
        is_tight |= is_broken | (np.abs(z) <= _MET * scale)
        if not is_tight.any() or (moved := _cancelling(A, is_tight, way, np.abs(way))) is None:
            return None
        way = np.clip(moved, lower, upper)
    return None


def is_checkable(slopes: Sequence[Piece]) -> bool:
    """Whether they are linear rows, and few enough that `endless_way` would find a true ray."""
    is_flat = (
        isinstance(p.function, Piecewise) and p.limit is None and p.design.matrix.is_explicit
        for p in slopes
    )
    return all(is_flat) and sum(p.design.shape[0] for p in slopes) <= _MOST_SUMS


def _size(cost: Piece, way: Floats) -> float:
    """Of the terms that are added up in a kinked cost."""
    steepness = cost.weighted.steepness(cost.design.shape[0])
    return float(steepness @ cost.reach(way)) if steepness.any() else 0.0


def far_out(piece: Piece) -> list[Piece]:
    """Its slopes at infinity. A budget must not rise there, nor may any smooth part of it."""
    if not isinstance(piece, Budget):
        return [_at_infinity(piece)]
    parts = piece.function.parts
    kinks = tuple(_at_infinity(part) for part in parts if not part.is_smooth)
    held = [_at_infinity(replace(part, limit=1.0)) for part in parts if part.is_smooth]
    return held + [replace(piece, function=Sum(kinks), limit=0.0)] * bool(kinks)


def _at_infinity(piece: Piece) -> Piece:
    """The piece's slope far out along a direction. A limit must not rise at all."""
    if (Q := square_of(piece)) is not None and sparse.issparse(Q):  # Its root may be shifted.
        piece = replace(piece, design=Design.of(Padded(SparseMatrix(Q), 0)))
        return replace(piece, function=Piecewise(*np.outer([-1, 1], np.full(Q.shape[0], np.inf))))
    function, size = piece.function, piece.design.shape[0]
    if isinstance(function, RowSum):
        # A slope that still grows with its argument this far out is infinite in the limit.
        far = [function.evaluate(np.full(size, side))[1] for side in (-1e200, 1e200)]
        function = Piecewise(*(np.where(np.abs(each) > 1e100, each * np.inf, each) for each in far))
    elif piece.is_smooth:
        function = Piecewise(np.full(size, -np.inf), np.full(size, np.inf))
    if piece.limit is not None:
        return replace(piece, function=function.zero_set(size), offset=None, limit=None)
    return replace(piece, function=function, offset=None)
