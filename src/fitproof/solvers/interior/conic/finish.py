"""From a rough answer to one that is exact to rounding, by Newton's method on what binds there.

An interior point gains its last digits slowly, and on a cone's curved side gets only half of them.
The duals that come out of this need no repair.
"""

from dataclasses import dataclass, replace

import numpy as np

from fitproof.arrays import EPS, Floats, Mask
from fitproof.functions.kinked import GroupNorm, Piecewise
from fitproof.program.budget import Budget
from fitproof.program.point import Dual, Point
from fitproof.program.program import Piece, Program
from fitproof.program.smooth_part import is_linear, with_parts
from fitproof.solvers.interior.conic.polish import at_kinks, hold_single_rows
from fitproof.solvers.interior.conic.step import ConeStep, all_pieces, is_exact
from fitproof.solvers.steps.dense_solve import dense_solve

# All is written out, and factored once.
_MOST_COLUMNS, _MOST_ENTRIES, _MOST_HELD = 600, 1_000_000, 1000
# With so few entries to a row, Clarabel gains its last digits sooner than that.
_SPARSE, _MOST_SPARSE_COLUMNS = 5, 300
# It lets redundant rows be factored, and keeps their duals near the interior point's.
_SHIFT = 1e-11
_STEPS, _GUESSES = 10, 3


def can_finish(program: Program) -> bool:
    pieces, size = with_parts(program), program.loss.size
    rows = sum(piece.design.shape[0] for piece in pieces) + program.loss.design.shape[0]
    stored = sum(piece.design.matrix.stored for piece in pieces) + program.loss.design.matrix.stored
    is_sparse = stored < _SPARSE * rows
    return (
        size <= (_MOST_SPARSE_COLUMNS if is_sparse else _MOST_COLUMNS)
        and rows * size <= _MOST_ENTRIES
        and all(p.is_smooth or isinstance(p.function, Piecewise | GroupNorm) for p in pieces)
        and all(map(is_exact, all_pieces(program)))
    )


@dataclass(frozen=True, eq=False)
class _Term:
    """A piece, or a part of a limit, with the rows that stay `at` its kinks.

    Attributes
    ----------
    place
        That of its piece among the step's.
    owner
        Zero in the objective, and otherwise the number of its limit among those that bind.
    """

    piece: Piece
    place: int
    owner: int
    at: Mask

    def level_and_slope(self, z: Floats) -> tuple[float, Floats]:
        """Of the rows that are off their kinks."""
        function, weight = self.piece.function, self.piece.weight
        if self.piece.is_smooth:
            level, slope = function.evaluate(z)
            return weight * level, weight * slope
        slope = self._bends(z) * z if isinstance(function, GroupNorm) else function.slopes(z)
        slope = weight * slope * ~self.at
        return float(slope @ z), slope

    def crossed(self, before: Floats, after: Floats) -> Mask:
        """The rows that were taken to be off their kinks, and have gone through them."""
        piece = self.piece
        if self.at.all() or is_linear(piece) or not isinstance(piece.function, Piecewise):
            return np.zeros(len(self.at), bool)
        return np.asarray(~self.at & (piece.argument(before) * piece.argument(after) < 0))

    def _bends(self, z: Floats) -> Floats:
        function = self.piece.function
        lengths = np.where(self.at, np.inf, function.magnitudes(z))
        return np.asarray(function.steepness(len(z)) / lengths)

    def hessian(self, z: Floats) -> Floats | float:
        function, design, weight = self.piece.function, self.piece.design, self.piece.weight
        if self.piece.is_smooth:
            return weight * design.gram(function.curvature(z).diagonal(len(z)))
        if not isinstance(function, GroupNorm):
            return 0.0
        # A norm curves only across its argument.
        A, way = design.dense(), z / np.where(self.at, np.inf, function.magnitudes(z))
        along = np.zeros((len(function.factors), A.shape[1]))
        np.add.at(along, function.groups, way[:, None] * A)
        across = (A - way[:, None] * along[function.groups]) * np.sqrt(self._bends(z))[:, None]
        return np.asarray(weight * (across.T @ across))


def finished(program: Program, step: ConeStep) -> Point | None:
    """The stationary point on the kinks and limits that the step seems to be on, with its duals."""
    terms, limits, prices, pulls = _binding(step)
    for _ in range(_GUESSES):
        if (found := _stationary(program, step, terms, limits, prices, pulls)) is None:
            return None
        point, theta = found
        crossed = [term.crossed(step.theta, theta) for term in terms]
        if not any(each.any() for each in crossed):
            break
        terms = [replace(t, at=t.at | more) for t, more in zip(terms, crossed, strict=True)]
    return point


def _stationary(
    program: Program,
    step: ConeStep,
    terms: list[_Term],
    limits: Floats,
    prices: Floats,
    pulls: list[Floats],
) -> tuple[Point, Floats] | None:
    """The point for one guess of what binds, and its θ before that is put within the bounds."""
    theta, h = step.theta.copy(), program.penalty
    is_held = h.lower == h.upper
    for term in terms:
        if term.at.any():
            hold_single_rows(term.piece, term.at, theta, is_held)
    exact = np.where(is_held, theta, np.nan)
    # The penalty's kinks need no duals, so their coefficients drop out.
    kinked = [k for k, t in enumerate(terms) if t.place < len(program.pieces) and t.at.any()]
    rows = [terms[k].piece.design.dense()[terms[k].at] for k in kinked]
    C = np.concatenate([np.zeros((0, len(theta))), *rows])
    is_free = h.lower < h.upper
    for term in (t for t in terms if t.place >= len(program.pieces) and t.at.any()):
        is_free[term.piece.design.lean()[term.at].columns] = False
    free, scale = np.flatnonzero(is_free), step.scale[is_free]
    if not len(free) or len(C) > _MOST_HELD:
        return None
    y = np.concatenate([prices, *(pulls[k][terms[k].at] for k in kinked)])
    solve, least, best = None, np.inf, None
    for _ in range(_STEPS):
        zs = [term.piece.argument(theta) for term in terms]
        levels, normals, slopes = -limits, np.zeros((len(limits), len(theta))), []
        for term, z in zip(terms, zs, strict=True):
            level, slope = term.level_and_slope(z)
            levels[term.owner] += level
            normals[term.owner] += term.piece.design.adjoint(slope)
            slopes.append(y[term.owner] * slope)
        J = np.concatenate([normals, C])[:, free] * scale
        if solve is None:
            lengths = np.linalg.norm(J[1:], axis=1)
            lengths[lengths == 0] = 1
            bends = (y[t.owner] * t.hessian(z) for t, z in zip(terms, zs, strict=True))
            H = sum(bends, np.zeros((len(theta),) * 2))[free][:, free] * np.outer(scale, scale)
            K = np.diag(np.repeat([_SHIFT, -_SHIFT], [len(free), len(lengths)]))
            K[: len(free), : len(free)] += H / step.size
            K[len(free) :, : len(free)] = J[1:] / lengths[:, None]
            K[: len(free), len(free) :] = K[len(free) :, : len(free)].T
            if not np.isfinite(K).all() or (solve := dense_solve(K)) is None:
                return None
        misses = np.concatenate([levels[1:], *(zs[k][terms[k].at] for k in kinked)])
        side = np.append(y @ J / step.size, misses / lengths)
        if not (miss := np.abs(side).max()) < least / 2:
            break
        least, best = miss, (theta.copy(), y.copy(), slopes)
        if miss <= EPS:
            break
        move = solve(side)
        theta[free] -= scale * move[: len(free)]
        y[1:] -= step.size * move[len(free) :] / lengths
    if best is None:
        return None
    theta, y, slopes = best
    held = np.split(y[len(limits) :], np.cumsum([len(each) for each in rows], dtype=int))
    for k, u in zip(kinked, held, strict=False):
        slopes[k][terms[k].at] = u
    point = program.loss.at(h.project(np.where(is_held, exact, theta)))
    point.duals = _duals(program, terms, slopes, y)
    return point, theta


def _binding(step: ConeStep) -> tuple[list[_Term], Floats, Floats, list[Floats]]:
    """The terms; each owner's limit and price, the objective's first; and each term's dual."""
    terms, limits, prices, pulls = [], [0.0], [1.0], []
    for place, (piece, dual) in enumerate(zip(step.pieces, step.duals, strict=True)):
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
            terms.append(_Term(part, place, owner, at))
            pulls.append(np.zeros(0) if own.u is None else own.u)
    return terms, np.array(limits), np.array(prices), pulls


def _duals(program: Program, terms: list[_Term], slopes: list[Floats], y: Floats) -> list[Dual]:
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
