"""From a rough answer to one that is exact to rounding, by Newton's method on what binds there.

An interior point gains its last digits slowly, and on a cone's curved side gets only half of them.
The duals that come out of this need no repair.
"""

from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import EPS, Floats, Indices
from fitproof.functions.kinked import GroupNorm, Piecewise
from fitproof.functions.norm_cones import NormCones
from fitproof.operators.lean import Lean, above
from fitproof.program.budget import Budget
from fitproof.program.point import Dual, Point
from fitproof.program.program import Program
from fitproof.program.smooth_part import with_parts
from fitproof.solvers.interior.conic.binding import ConesTerm, Term
from fitproof.solvers.interior.conic.polish import at_kinks, hold_single_rows
from fitproof.solvers.interior.conic.step import ConeStep, all_pieces, is_exact
from fitproof.solvers.steps.dense_solve import Solve, dense_solve

# All is written out, and factored once.
_MOST_COLUMNS, _MOST_ENTRIES, _MOST_HELD = 600, 1_000_000, 1000
# With so few entries to a row, and rows to a norm, more columns take a sparse factor.
_SPARSE, _SMALL_NORM = 5, 20
_FEW_COLUMNS, _MOST_WRITTEN_COLUMNS, _MOST_SPARSE_COLUMNS = 150, 300, 3000
# It lets redundant rows be factored, and keeps their duals near the interior point's.
_SHIFT = 1e-11
_STEPS, _GUESSES = 10, 3
# A step that gains less than this factor, and leaves more than rounding, needs a new factor.
_SLOW, _NEARLY_EXACT = 10, 1e-12


def can_finish(program: Program) -> bool:
    pieces, size = with_parts(program), program.loss.size
    rows, stored = _extent(program)
    # Clarabel gains a sparse program's last digits sooner than it could be written out.
    widest = _MOST_WRITTEN_COLUMNS if stored < _SPARSE * rows else _MOST_COLUMNS
    return (
        ((size <= widest and rows * size <= _MOST_ENTRIES) or _is_sparse(program))
        and all(
            p.is_smooth or isinstance(p.function, Piecewise | GroupNorm | NormCones) for p in pieces
        )
        and all(map(is_exact, all_pieces(program)))
    )


def _extent(program: Program) -> tuple[int, int]:
    matrices = [program.loss.design.matrix, *(p.design.matrix for p in with_parts(program))]
    return sum(each.shape[0] for each in matrices), sum(each.stored for each in matrices)


def _is_sparse(program: Program) -> bool:
    if not _FEW_COLUMNS < program.loss.size <= _MOST_SPARSE_COLUMNS:
        return False
    (rows, stored), functions = _extent(program), (p.function for p in with_parts(program))
    norms = (each.groups for each in functions if isinstance(each, GroupNorm | NormCones))
    return stored < _SPARSE * rows and all(np.bincount(g).max() <= _SMALL_NORM for g in norms)


def finished(program: Program, step: ConeStep) -> Point | None:
    """The stationary point on the kinks and limits that the step seems to be on, with its duals."""
    terms, limits, prices, pulls = _binding(step)
    for _ in range(_GUESSES):
        if (found := _stationary(program, step, terms, limits, prices, pulls)) is None:
            return None
        point, theta, duals = found
        guess = [term.revised(step.theta, theta, u) for term, u in zip(terms, duals, strict=True)]
        if guess == terms:
            break
        terms = guess
    return point


def _stationary(
    program: Program,
    step: ConeStep,
    terms: list[Term],
    limits: Floats,
    prices: Floats,
    pulls: list[Floats],
) -> tuple[Point, Floats, list[Floats]] | None:
    """The point for one guess of what binds, its θ before the bounds, and each term's dual."""
    theta, h, is_sparse = step.theta.copy(), program.penalty, _is_sparse(program)
    is_held, is_free = h.lower == h.upper, h.lower < h.upper
    for term in (t for t in terms if t.at.any()):
        hold_single_rows(term.piece, term.at, theta, is_held)
        # The penalty's kinks need no duals, so their coefficients drop out.
        if term.place >= len(program.pieces):
            is_free[term.piece.design.lean()[term.at].columns] = False
    exact = np.where(is_held, theta, np.nan)
    kinked = [k for k, t in enumerate(terms) if t.place < len(program.pieces) and t.holds]
    starts = [terms[k].multipliers(pulls[k]) for k in kinked]
    y, ends = np.concatenate([prices, *starts]), accumulate(map(len, starts), initial=len(prices))
    spans = {k: slice(*span) for k, span in zip(kinked, pairwise(ends), strict=True)}
    free, scale = np.flatnonzero(is_free), step.scale[is_free]
    if not len(free) or (len(y) - len(prices) > _MOST_HELD and not is_sparse):
        return None
    solve, least, best = None, np.inf, None
    for _ in range(_STEPS):
        zs = [term.piece.argument(theta) for term in terms]
        levels, normals, duals = -limits, np.zeros((len(limits), len(theta))), []
        for k, (term, z) in enumerate(zip(terms, zs, strict=True)):
            level, slope = term.level_and_slope(z)
            levels[term.owner] += level
            u = y[term.owner] * slope
            duals.append(term.dual(z, u, y[spans[k]]) if k in spans else u)
            if solve is None and term.owner:
                normals[term.owner] += term.piece.design.adjoint(slope)
        if is_fresh := solve is None:
            own = (y[spans.get(k, slice(0))] for k in range(len(terms)))
            each = zip(terms, zs, own, strict=True)
            roots = [
                t.root(z, y[t.owner] / step.size, m / step.size, is_sparse) for t, z, m in each
            ]
            rows = [normals[1:], *(terms[k].normals(zs[k], is_sparse) for k in kinked)]
            factor = _sparse_factor if is_sparse else _dense_factor
            solve, lengths = factor([B for B in roots if B is not None], rows, free, scale)
        if solve is None:
            break
        pull = sum(t.piece.design.adjoint(u) for t, u in zip(terms, duals, strict=True) if u.any())
        misses = np.concatenate([levels[1:], *(terms[k].misses(zs[k]) for k in kinked)])
        side = np.append((pull + 0 * theta)[free] * scale / step.size, misses / lengths)
        miss, before = np.abs(side).max(), least
        if miss < least:
            least, best = miss, (theta.copy(), y.copy(), duals)
        if miss <= EPS or not miss < before * (1 + is_fresh) / 2:
            break
        move = solve(side)
        theta[free] -= scale * move[: len(free)]
        y[1:] -= step.size * move[len(free) :] / lengths
        if miss > max(before / _SLOW, _NEARLY_EXACT) and not is_fresh:
            solve = None
    if best is None:
        return None
    theta, y, duals = best
    point = program.loss.at(h.project(np.where(is_held, exact, theta)))
    point.duals = _duals(program, terms, duals, y)
    return point, theta, duals


def _dense_factor(
    roots: list[Floats], rows: list[Floats], free: Indices, scale: Floats
) -> tuple[Solve | None, Floats]:
    """Of [[Σ BᵀB, Jᵀ], [J, 0]] on the free columns; and the lengths that J's rows had."""
    J, count = np.concatenate(rows)[:, free] * scale, len(free)
    lengths = np.linalg.norm(J, axis=1)
    lengths[lengths == 0] = 1
    K = np.diag(np.repeat([_SHIFT, -_SHIFT], [count, len(lengths)]))
    for B in (each[:, free] * scale for each in roots):
        K[:count, :count] += B.T @ B
    K[count:, :count] = J / lengths[:, None]
    K[:count, count:] = K[count:, :count].T
    return dense_solve(K) if np.isfinite(K).all() else None, lengths


def _sparse_factor(
    roots: list[Lean], rows: list[Any], free: Indices, scale: Floats
) -> tuple[Solve | None, Floats]:
    from scipy.sparse.linalg import splu

    width, count = rows[0].shape[1], len(free)
    columns = Lean.listed(scale, free, np.arange(count), (width, count))
    J, B = (above([Lean.zeros(0, width), *map(Lean.of, each)]) @ columns for each in (rows, roots))
    lengths = J.lengths()
    lengths[lengths == 0] = 1
    J, B = J.scaled(1 / lengths), B.tocsr()
    H, shifts = Lean.of(B.T @ B), np.repeat([_SHIFT, -_SHIFT], [count, len(lengths)])
    places = np.arange(len(shifts))
    values = np.concatenate([H.values, J.values, J.values, shifts])
    across = np.concatenate([H.rows, J.rows + count, J.columns, places])
    down = np.concatenate([H.columns, J.columns, J.rows + count, places])
    try:
        is_finite = np.isfinite(values).all()
        return splu(
            sparse.csc_array((values, (across, down)))
        ).solve if is_finite else None, lengths
    except RuntimeError:
        return None, lengths


def _binding(step: ConeStep) -> tuple[list[Term], Floats, Floats, list[Floats]]:
    """The terms; each owner's limit and price, the objective's first; and each term's dual."""
    terms, limits, prices, pulls = list[Term](), [0.0], [1.0], []
    for place, (piece, dual) in enumerate(zip(step.pieces, step.duals, strict=True)):
        if isinstance(piece.function, NormCones) and dual.u is not None:
            terms.append(ConesTerm.of(piece, place, dual.u, step))
            pulls.append(dual.u)
            continue
        pairs, owner = [(piece, dual)], 0
        if piece.limit is not None:
            size = piece.size_at(step.theta) if isinstance(piece, Budget) else abs(piece.limit)
            if dual.multiplier * size / step.size <= max(-piece.breach(step.theta) / size, 0):
                continue
            pairs, owner = [(replace(piece, limit=None, weight=1.0), dual)], len(limits)
            if isinstance(piece, Budget):
                pairs = list(zip(piece.function.parts, dual.parts, strict=True))
            limits.append(piece.limit)
            prices.append(dual.multiplier)
        for part, own in pairs:
            at = at_kinks(part, prices[owner] * part.weight, own.u, step)
            terms.append(Term(part, place, owner, at))
            pulls.append(np.zeros(0) if own.u is None else own.u)
    return terms, np.array(limits), np.array(prices), pulls


def _duals(program: Program, terms: list[Term], slopes: list[Floats], y: Floats) -> list[Dual]:
    found = [Dual()] * len(program.pieces)
    for term, slope in zip(terms, slopes, strict=True):
        if term.place < len(found):
            u = None if term.piece.is_smooth else slope
            price = max(float(y[term.owner]), 0.0) if term.owner else 0.0
            found[term.place] = (
                Dual(None, price, (*found[term.place].parts, Dual(u)))
                if isinstance(program.pieces[term.place], Budget)
                else Dual(u, price)
            )
    return found
