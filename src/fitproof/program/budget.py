"""A sum of several terms under one limit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitproof.arrays import Floats
from fitproof.functions.kinked import GroupNorm, Piecewise
from fitproof.functions.norm_cones import NormCones
from fitproof.program.point import Dual, Point
from fitproof.program.program import Piece, Program

# An interior point leaves a limit that binds far closer than this share.
_SPARE = 1e-5


@dataclass(frozen=True, eq=False)
class Budget(Piece):
    """A convex sum below a limit of either sign. Its dual has one for each part."""

    def standing(self, theta: Floats) -> tuple[float, float]:
        """The breach, and the size of the limit and the terms, which may cancel."""
        key, last = theta.tobytes(), self.__dict__.get("_last")
        if last is None or last[0] != key:  # A step asks several times at one point.
            last = self.__dict__["_last"] = key, self._standing(theta)
        return last[1]

    def _standing(self, theta: Floats) -> tuple[float, float]:
        values, limit = [part.value_at(theta) for part in self.function.parts], self.limit or 0.0
        return sum(values) - limit, sum(map(abs, values), abs(limit)) or 1.0

    def size_at(self, theta: Floats) -> float:
        return self.standing(theta)[1]

    def violation(self, theta: Floats) -> float:
        breach, size = self.standing(theta)
        return max(breach, 0.0) / size


def budgets(program: Program) -> list[Piece]:
    """The constraints that the judge prices into the objective. A cone is such a sum too."""
    return [p for p in program.pieces if isinstance(p, Budget) or isinstance(p.function, NormCones)]


def priced_pairs(pieces: Sequence[Piece], duals: Sequence[Dual]) -> Iterator[tuple[Piece, Dual]]:
    """Each piece with its dual; for a budget, each part at the budget's multiplier."""
    for piece, dual in zip(pieces, duals, strict=True):
        if isinstance(piece.function, NormCones):
            yield from () if dual.u is None else _priced_cones(piece, dual.u)
        elif not isinstance(piece, Budget):
            yield piece, dual
        elif dual.multiplier > 0:
            parts = piece.function.parts
            for part, own in zip(parts, dual.parts or [Dual()] * len(parts), strict=True):
                yield replace(part, weight=dual.multiplier * part.weight), own


def _priced_cones(piece: Piece, u: Floats) -> Iterator[tuple[Piece, Dual]]:
    """Σ price·(‖group‖ - head), as a norm and a cost."""
    groups, heads = piece.function.groups, len(piece.function.groups)
    if not len(paid := np.flatnonzero(u[heads:] < 0)):
        return
    costs, body = u[heads + paid], np.flatnonzero(u[heads:][groups] < 0)
    norms = GroupNorm(paid.searchsorted(groups[body]), -costs)
    for function, rows in (norms, body), (Piecewise(costs, costs), heads + paid):
        offset = None if piece.offset is None else piece.offset[rows]
        yield Piece(function, piece.design.rows(rows), offset, label=piece.label), Dual(u[rows])


def priced(program: Program, point: Point, rise: float = 0.0) -> tuple[Program, Point, float]:
    """With each budget's parts in the objective, and what the budgets' limits are worth.

    That program's objective, less the worth, is nowhere above this one's at a feasible point. That
    holds at any prices, so they may `rise` by a share, and a budget with room to spare is free.
    """
    duals, worth = list(point.duals or [Dual()] * len(program.pieces)), 0.0
    for k, piece in enumerate(program.pieces):
        if isinstance(cones := piece.function, NormCones) and (u := duals[k].u) is not None:
            lengths, heads = cones.ends(piece.argument(point.theta))
            is_tight = heads - lengths <= _SPARE * piece.reach(point.theta)[-cones.count :]
            duals[k] = Dual(np.append(u[: -cones.count], (1 + rise) * is_tight * u[-cones.count :]))
        elif isinstance(piece, Budget):
            breach, size = piece.standing(point.theta)
            binds = breach > -_SPARE * size
            price = (1 + rise) * duals[k].multiplier if binds and duals[k].multiplier > 0 else 0.0
            duals[k], worth = (
                replace(duals[k], multiplier=price),
                worth + price * (piece.limit or 0),
            )
    pairs, at = list(priced_pairs(program.pieces, duals)), program.loss.at(point.theta)
    at.duals = [dual for _, dual in pairs]
    return replace(program, pieces=tuple(piece for piece, _ in pairs)), at, worth
