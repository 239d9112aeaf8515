"""Repair the duals that a solver offers for a program's kinked pieces.

The program is summed into one function, in which a kinked piece has its offered dual as its slope.
Its "curvature" is its *give*: how freely each entry of that dual may be corrected. So the Newton
step that repairs a smooth loss's dual, in `duality.py`, serves every program.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse

from fitproof.arrays import EPS, Floats, Mask, norm
from fitproof.functions.kinked import Kinked
from fitproof.functions.smooth import Escapes, RowSum
from fitproof.functions.spectral import SemidefiniteCone
from fitproof.operators.curvature import Curvature, Diagonal
from fitproof.operators.design import Design
from fitproof.program.point import Dual, Point
from fitproof.program.program import Piece, Program
from fitproof.program.summed import Blocks, Sum, Summand, summed

# Kinked duals stay as offered; or give way only inside their sets; or a little past them too; or
# evenly.
Give = Literal["rigid", "inside", "room", "even"]
# The most of the objective that a dual's rounding may excuse. Less would throw out the large duals
# that a badly scaled constraint truly has.
_CREDIBLE = 1e-7
# Any give leaves the bound true, and only decides how tight it is. These shares keep it finite for
# a row that θ does not reach, and apart from zero and infinity on the edge of a set or on a kink.
_FLOOR, _EDGE = 1e-12, 1e-6
# Up to this factor, a constraint's offered duals price its violations for the repaired ones too.
_OUTGROWN = 1e3


@dataclass(frozen=True, eq=False)
class _Part(Summand):
    """A summand whose dual can be corrected: a kinked one's as far as its `give` allows.

    `seen` marks the rows that can tell two columns apart, where that is not all of them. `reach` is
    the size of each row's terms.
    """

    give: Floats | None = None
    seen: Mask | None = None
    reach: Floats | None = None

    def plain_curvature(self) -> Curvature:
        plain = super().plain_curvature()
        return plain if self.seen is None else Diagonal(plain.diagonal(len(self.seen)) * self.seen)

    def curvature(self, z: Floats) -> tuple[float, Curvature]:
        if self.u is None:
            return self.weight, self.piece.function.curvature(z)
        return 1.0, Diagonal(self.give)

    def largest_shrink(self, z: Floats, curvature: Curvature, move: Floats) -> float:
        if self.u is None:
            return (
                float(self.piece.function.largest_shrink(z, curvature, move))
                if self.weight
                else 1.0
            )
        if self.piece.limit is not None:
            return 1.0
        return float(self.piece.weighted.largest_shrink(self.u + curvature.times(move)))

    def dual_gap(self, z: Floats, curvature: Curvature, move: Floats, shrink: float) -> float:
        piece = self.piece
        if self.u is None:
            spare = 0.0 if piece.limit is None else piece.limit - piece.level(z)
            gap = piece.function.dual_gap(z, curvature, move, shrink) if self.weight else 0.0
            return self.weight * float(gap + spare)
        u = shrink * (self.u + curvature.times(move))
        if piece.limit is None:
            return float(piece.weighted.fenchel_gap(z, u)) + self._uncharged(z, self.u, u)
        return float(piece.limit * piece.function.gauge(u) - u @ z)

    def _uncharged(self, z: Floats, offered: Floats, u: Floats) -> float:
        """What violations and rounding are worth at duals far above those offered.

        The gap has what a violation gains with a minus sign, so twice that counts it once.
        """
        if self.reach is None or not (self.piece.is_constraint and offered.any()):
            return 0.0
        surplus = np.maximum(np.abs(u) - _OUTGROWN * np.abs(offered).max(), 0)
        if not surplus.any():
            return 0.0
        return 2 * float(surplus @ (self.piece.function.violation(z) + EPS * self.reach))

    def row_gaps(self, z: Floats, curvature: Curvature, move: Floats, shrink: float) -> Floats:
        total = self.dual_gap(z, curvature, move, shrink)
        if self.piece.limit is not None or not (self.weight and np.isfinite(total)):
            return np.full(len(z), total / len(z))
        if self.u is None:
            return np.asarray(
                self.weight * self.piece.function.row_gaps(z, curvature, move, shrink)
            )
        u = shrink * (self.u + curvature.times(move))
        return np.asarray(self.piece.weighted.row_gaps(z, u))

    def charge(self, z: Floats) -> float:
        """What breaking a constraint has gained, at the price of its multipliers."""
        piece = self.piece
        if piece.limit is not None:
            return self.weight * max(piece.level(z) - piece.limit, 0.0)
        if self.u is None or not piece.is_constraint:
            return 0.0
        return float(np.maximum(-piece.weighted.row_gaps(z, self.u), 0).sum())

    def escapes(self, size: int) -> Escapes:
        function = self.piece.function
        if self.u is None:
            found: Escapes = function.escapes()
            counts = self.piece.limit is None
            return Escapes(found.M, found.level, found.falling & counts, found.meaning * counts)
        below, above = function.signs(size)
        M = sparse.diags_array(below - 1.0 * (above & ~below), format="csr")
        return Escapes(M, below & above, np.zeros(size, bool), "")


class RepairableSum(Sum):
    """A sum that knows its parts' conjugates."""

    parts: Sequence[_Part]

    def _each(
        self, eta: Floats, curvature: Curvature, move: Floats
    ) -> list[tuple[_Part, Floats, Curvature, Floats]]:
        assert isinstance(curvature, Blocks)
        pairs = zip(self.parts, curvature.blocks, strict=True)
        return [(part, eta[part.rows], block, move[part.rows]) for part, (_, block) in pairs]

    def largest_shrink(self, eta: Floats, curvature: Curvature, move: Floats) -> float:
        return min(
            part.largest_shrink(z, D, m) for part, z, D, m in self._each(eta, curvature, move)
        )

    def dual_gap(self, eta: Floats, curvature: Curvature, move: Floats, shrink: float) -> float:
        return sum(
            part.dual_gap(z, D, m, shrink) for part, z, D, m in self._each(eta, curvature, move)
        )

    def row_gaps(self, eta: Floats, curvature: Curvature, move: Floats, shrink: float) -> Floats:
        each = self._each(eta, curvature, move)
        return np.concatenate([part.row_gaps(z, D, m, shrink) for part, z, D, m in each])

    def charge(self, eta: Floats) -> float:
        return sum(part.charge(eta[part.rows]) for part in self.parts)

    def has_margin(
        self, eta: Floats, curvature: Curvature, move: Floats, slopes: Floats | None = None
    ) -> bool:
        return all(
            part.piece.function.has_margin(z, D, m)
            for part, z, D, m in self._each(eta, curvature, move)
            if part.u is None and part.piece.limit is None
        )

    def escapes(self) -> Escapes:
        each = [part.escapes(part.rows.stop - part.rows.start) for part in self.parts]
        return Escapes(
            sparse.block_diag([found.M for found in each], format="csr"),
            np.concatenate([found.level for found in each]),
            np.concatenate([found.falling for found in each]),
            max(found.meaning for found in each),
        )


def repairable(program: Program, point: Point, give: Give = "rigid") -> Point:
    """The point, with its credible duals, as a point of a loss that is a `RepairableSum`."""

    def sum_of(parts: list[Summand], eta: Floats, design: Design) -> RepairableSum:
        theta, size = point.theta, 0.0
        if give != "rigid":
            costs = (p.weight * p.piece.level(eta[p.rows]) for p in parts if p.piece.limit is None)
            size = abs(sum(costs) + program.penalty.value(theta)) or 1.0
        return RepairableSum(
            [_part(p, eta[p.rows], theta, give, size, design.is_factorable) for p in parts]
        )

    return summed(program, point, _credible_duals(program, point), sum_of)


def _credible_duals(program: Program, point: Point) -> list[Dual]:
    """The offered duals, with zero for any of a constraint's whose rounding swamps the objective.

    Where constraints leave no room inside, their duals can cancel each other at any size. The
    rounding of such duals would excuse any gap.
    """
    duals = list(point.duals or [Dual()] * len(program.pieces))
    for k, piece in enumerate(program.pieces):
        if piece.limit is not None and _swamps(program, point, piece, duals[k].multiplier):
            duals[k] = Dual()
    linear = [k for k, p in enumerate(program.pieces) if p.is_constraint and p.limit is None]
    if not (linear and point.duals):
        return duals
    probes = [point]
    if not point.theta.any():  # Nothing rounds at the origin, so look a step away too.
        lengths = np.sqrt(sum(program.pieces[k].design.squared_norms(None) for k in linear))
        probes.append(program.loss.at(np.divide(1, lengths, out=0 * lengths, where=lengths > 0)))
    for probe in probes:
        size = _objective_size(program, probe)
        for k in linear:
            if (u := duals[k].u) is not None:
                rounding = 8 * EPS * np.abs(u) * program.pieces[k].reach(probe.theta)
                duals[k] = Dual(np.where(rounding > _CREDIBLE * size, 0.0, u))
    return duals


def _objective_size(program: Program, point: Point) -> float:
    """The objective, with the terms of any cost that can cancel in it."""
    costs = (piece for piece in program.pieces if not piece.function.is_bounded)
    terms = sum(abs(piece.weight) * piece.reach(point.theta).sum() for piece in costs)
    return float(abs(program.objective(point)) + terms)


def _swamps(program: Program, point: Point, piece: Piece, multiplier: float) -> bool:
    """Whether a limit's rounding, at the price of this multiplier, would show in the objective."""
    if not multiplier > 0:
        return False
    terms = abs(piece.limit or 0.0)
    if not piece.is_smooth:
        terms = piece.function.steepness(piece.design.shape[0]) @ piece.reach(point.theta)
    least_size = 8 * EPS * multiplier * terms / _CREDIBLE
    if least_size <= _objective_size(program, point):
        return False
    if piece.offset is None:
        return True
    # The objective may just happen to vanish here, so look as far away as the offset reaches.
    lengths = np.sqrt(piece.design.squared_norms(None))
    step = np.divide(norm(piece.offset), lengths, out=0 * lengths, where=lengths > 0)
    return bool(least_size > _objective_size(program, program.loss.at(point.theta + step)))


def _bent_rows(piece: Piece, z: Floats) -> Mask | None:
    """The rows within a squared hinge's margin; None for a loss whose slope has no limits."""
    function = piece.function
    if not isinstance(function, RowSum) or function.loss.dual_limits(function.y) is None:
        return None
    return np.asarray(function.curvature(z).diagonal(len(z)) != 0)


def _part(
    summand: Summand, z: Floats, theta: Floats, give: Give, size: float, is_factorable: bool
) -> _Part:
    """`size` is the objective's, and with a row's reach it gives a dual at zero its scale."""
    piece, rows, weight, u = summand.piece, summand.rows, summand.weight, summand.u
    if u is None:
        # A flat row's dual stays zero, so it cannot tell two columns apart.
        seen = _bent_rows(piece, z) if give != "rigid" and is_factorable else None
        return _Part(piece, rows, weight, None, seen=seen)
    gives, reach = np.zeros(len(z)), None
    if weight and give != "rigid":
        function = piece.weighted if piece.limit is None else piece.function.scaled(weight)
        reach = piece.reach(theta)
        reach += min(reach.max(initial=0), piece.ceiling) * _FLOOR or 1.0
        if isinstance(function, SemidefiniteCone):
            # A dual that misses its cone by this much moves only the objective's twelfth digit.
            piece = replace(piece, function=replace(function, floor=1e-12 * size / norm(reach)))
        gives = _gives(function, u, z, reach, give, size)
    # Where no rank is sought, a dual that is held must not pass for a faint row.
    return _Part(piece, rows, weight, u, gives, None if is_factorable else gives != 0, reach)


def _gives(
    function: Kinked, u: Floats, z: Floats, reach: Floats, give: Give, size: float
) -> Floats:
    """Each dual's room over its row's distance from the kink, as in an interior-point step."""
    # A dual on the edge of its set may give way too, since shrinking brings it back. One at zero
    # may not.
    room = np.minimum(function.room(u), np.maximum(np.abs(u), size / reach))
    room += 0 if give == "inside" else _EDGE * np.abs(u)
    if give == "even":
        below, above = function.signs(len(z))
        typical = np.maximum(function.steepness(len(z)), norm(u) / np.sqrt(len(u))) / reach.mean()
        return np.asarray(np.where(below & above, typical, room / reach.mean()))
    if getattr(function, "is_linear", False):
        return np.zeros(len(z))
    return np.asarray(room / (np.abs(z) + _EDGE * reach))
