"""A whole program as one function of its stacked arguments.

A kinked piece joins with the dual that a solver offered as its slope. Its "curvature" says how
freely each entry of that dual may be corrected. So the certificate for a smooth loss serves every
program.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse

from fitproof.arrays import EPS, Floats, Mask, norm
from fitproof.functions.smooth import Escapes, RowSum, SmoothFunction
from fitproof.functions.spectral import SemidefiniteCone
from fitproof.operators.curvature import Curvature, Diagonal
from fitproof.operators.design import Design
from fitproof.operators.sparse import Identity
from fitproof.operators.stacked import Stacked
from fitproof.program.least_squares import LeastSquares, is_square
from fitproof.program.point import Dual, Point, Prediction, SmoothLoss
from fitproof.program.program import Piece, Program

# Kinked duals stay as offered; or give way only inside their sets; or a little past them too; or
# evenly.
Give = Literal["rigid", "inside", "room", "even"]
_CREDIBLE = 1e-7


@dataclass(frozen=True, eq=False)
class _Part:
    """A piece with its weight or multiplier, and for a kinked one its dual and its give.

    `flat` marks a smooth one's rows that have neither slope nor curvature at the point.
    """

    piece: Piece
    rows: slice
    weight: float
    u: Floats | None = None
    give: Floats | None = None
    flat: Mask | None = None

    def evaluate(self, z: Floats) -> tuple[float, Floats]:
        if self.u is None:
            level, slope = self.piece.function.evaluate(z)
            slope = self.weight * slope
        else:
            level, slope = self.piece.level(z), self.u
        return 0.0 if self.piece.limit is not None else self.weight * level, slope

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
            return float(piece.weighted.fenchel_gap(z, u))
        return float(piece.limit * piece.function.gauge(u) - u @ z)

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


@dataclass(frozen=True, eq=False)
class _Blocks(Curvature):
    """A curvature for each part, with its weight."""

    slices: Sequence[slice]
    blocks: Sequence[tuple[float, Curvature]]

    def times(self, v: Floats) -> Floats:
        each = zip(self.slices, self.blocks, strict=True)
        return np.concatenate([w * block.times(v[..., rows]) for rows, (w, block) in each], axis=-1)

    def _designs(self, design: Design) -> list[tuple[float, Curvature, Design]]:
        matrix = design.matrix
        parts = matrix.parts if isinstance(matrix, Stacked) else map(design.rows, self.slices)
        return [(w, block, part) for (w, block), part in zip(self.blocks, parts, strict=True)]

    def gram(self, design: Design) -> Floats:
        return np.asarray(sum(w * block.gram(part) for w, block, part in self._designs(design)))

    def root(self, design: Design) -> Floats:
        return np.vstack(
            [np.sqrt(w) * block.root(part) for w, block, part in self._designs(design)]
        )

    def lengths(self, design: Design, gram: Floats) -> Floats:
        each = (
            w * block.lengths(part, block.gram(part)) ** 2
            for w, block, part in self._designs(design)
            if part.shift.any()
        )
        return np.sqrt(sum(each, gram.diagonal()))

    def diagonal(self, n: int) -> Floats:
        each = zip(self.slices, self.blocks, strict=True)
        return np.concatenate([w * block.diagonal(at.stop - at.start) for at, (w, block) in each])


class Joined(SmoothFunction):
    """The sum of the parts, each on its own rows."""

    weights = None

    def __init__(self, parts: Sequence[_Part], is_factorable: bool) -> None:
        self.parts, self._is_factorable = parts, is_factorable
        self._in_objective = [part for part in parts if part.piece.limit is None]

    @property
    def is_bounded(self) -> bool:
        return all(part.piece.function.is_bounded for part in self._in_objective)

    @property
    def natural_size(self) -> float:
        smooth = (part for part in self._in_objective if part.u is None)
        return sum((part.weight * part.piece.function.natural_size for part in smooth), 0.0)

    @property
    def unit(self) -> float:
        smooth = [part.piece.function for part in self.parts if part.u is None]
        return min((float(each.unit) for each in smooth if not is_square(each)), default=np.inf)

    @property
    def can_escape(self) -> bool:
        return any(part.u is None and part.piece.function.can_escape for part in self._in_objective)

    def evaluate(self, eta: Floats) -> tuple[float, Floats]:
        values, slopes = zip(*(part.evaluate(eta[part.rows]) for part in self.parts), strict=True)
        return sum(values), np.concatenate(slopes)

    def curvature(self, eta: Floats) -> _Blocks:
        return _Blocks([p.rows for p in self.parts], [p.curvature(eta[p.rows]) for p in self.parts])

    def plain_curvature(self) -> _Blocks:
        def plain(part: _Part) -> Curvature:
            function = part.piece.function
            if part.flat is not None and self._is_factorable:
                # A flat row's dual stays zero, so it cannot tell two columns apart.
                return Diagonal(function.plain_curvature().diagonal(len(part.flat)) * ~part.flat)
            if part.u is None:
                return function.plain_curvature()  # type: ignore[no-any-return]
            counts = np.logical_or(*function.signs(len(part.u)))
            # Where no rank is sought, a dual that is held must not pass for a faint row.
            if not self._is_factorable and part.give is not None:
                counts &= part.give != 0
            return Diagonal(counts.astype(float))

        return _Blocks(
            [part.rows for part in self.parts], [(1.0, plain(part)) for part in self.parts]
        )

    def _each(
        self, eta: Floats, curvature: Curvature, move: Floats
    ) -> list[tuple[_Part, Floats, Curvature, Floats]]:
        assert isinstance(curvature, _Blocks)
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

    def has_margin(self, eta: Floats, curvature: Curvature, move: Floats) -> bool:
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


class JoinedLoss(SmoothLoss):
    """A program's loss and pieces as one loss."""

    function: Joined

    def rounding(self, point: Point) -> float:
        total = 0.0
        for part in self.function.parts:
            piece = part.piece
            if part.u is None:
                kind = LeastSquares if is_square(piece.function) else SmoothLoss
                loss = kind(piece.function, piece.design, piece.offset)
                total += part.weight * loss.rounding(loss.at(point.theta))
            else:
                slopes = np.maximum(
                    part.weight * piece.function.steepness(len(part.u)), np.abs(part.u)
                )
                total += 8 * EPS * float(slopes @ piece.reach(point.theta))
        return total


def join(program: Program, point: Point, give: Give = "rigid") -> Point:
    """The point, with its duals, as a point of the joined loss."""
    loss, theta = program.loss, point.theta
    duals = _credible_duals(program, point)
    pieces, arguments = list(program.pieces), [piece.argument(theta) for piece in program.pieces]
    if program.has_loss or not pieces:
        pieces, duals = [Piece(loss.function, loss.design, loss.offset), *pieces], [Dual(), *duals]
        arguments.insert(0, point.eta)
    matrix = Stacked([piece.design for piece in pieces])
    costs = (
        p.weight * p.level(z) for p, z in zip(pieces, arguments, strict=True) if p.limit is None
    )
    size = 0.0 if give == "rigid" else abs(sum(costs) + program.penalty.value(theta)) or 1.0
    parts = [
        _part(piece, rows, dual, z, theta, give, size)
        for piece, rows, dual, z in zip(pieces, matrix.slices, duals, arguments, strict=True)
    ]
    offsets = [
        0 * z if p.offset is None else p.offset for p, z in zip(pieces, arguments, strict=True)
    ]
    design = Design.of(matrix)
    whole = JoinedLoss(Joined(parts, design.is_factorable), design, np.concatenate(offsets))
    prediction, gradient = Prediction.of(whole.function, np.concatenate(arguments)), None
    if program.has_loss:
        pulls = (p.piece.design.adjoint(prediction.slope[p.rows]) for p in parts[1:])
        gradient = sum(pulls, point.gradient)
    return whole.at(theta)._fill(prediction, gradient)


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


def denoising_gap(program: Program, point: Point) -> tuple[float, float] | None:
    """The objective and its duality gap, where the loss is ½ Σ weight·(θ + offset)².

    That loss joins the separable penalty, whose conjugate is then finite everywhere, so the duals
    need no repair. None for any other program.
    """
    loss, h, theta = program.loss, program.penalty, point.theta
    is_plain = isinstance(loss.design.matrix, Identity) and not loss.design.intercept
    if not (is_plain and isinstance(loss, LeastSquares) and point.duals):
        return None
    if any(piece.is_smooth or piece.is_constraint for piece in program.pieces):
        return None
    weights = 1.0 if loss.function.weights is None else loss.function.weights
    objective, gap, v = point.value + h.value(theta), 0.0, -weights * loss.offset
    sizes = np.abs(v)
    for piece, dual in zip(program.pieces, point.duals, strict=True):
        if dual.u is None:
            return None
        z, u = piece.argument(theta), piece.weighted.project_dual(dual.u)
        value, pull = piece.weighted.value(z), piece.design.adjoint(u)
        objective, gap = objective + value, gap + value - u @ z + 16 * EPS * abs(value)
        v -= pull
        sizes += np.abs(pull)
    rest = max(replace(h, l2=h.l2 + weights).fenchel_gap(theta, v).sum(), 0.0)
    # Rounding v moves the root of that part by no more than this.
    blur = 4 * EPS * norm(sizes / np.sqrt(weights))
    gap += (np.sqrt(rest) + blur) ** 2 + 4 * EPS * abs(objective)
    return (objective, max(float(gap), 0.0)) if np.isfinite(gap) else None


def _flat_rows(piece: Piece, z: Floats) -> Mask | None:
    """The rows beyond a squared hinge's margin; None for a loss whose slope has no limits."""
    function = piece.function
    if not isinstance(function, RowSum) or function.loss.dual_limits(function.y) is None:
        return None
    return np.asarray(function.curvature(z).diagonal(len(z)) == 0)


def _part(
    piece: Piece, rows: slice, dual: Dual, z: Floats, theta: Floats, give: Give, size: float
) -> _Part:
    multiplier = dual.multiplier if 0 < dual.multiplier < np.inf else 0.0
    weight = piece.weight if piece.limit is None else multiplier
    if piece.is_smooth:
        return _Part(piece, rows, weight, flat=None if give == "rigid" else _flat_rows(piece, z))
    function = piece.weighted if piece.limit is None else piece.function.scaled(weight)
    zeros = np.zeros(len(z))
    if weight == 0:
        return _Part(piece, rows, weight, zeros, zeros)
    u = function.project_dual(
        zeros if dual.u is None else np.nan_to_num(dual.u, posinf=0, neginf=0)
    )
    if give == "rigid":
        return _Part(piece, rows, weight, u, zeros)
    reach = piece.reach(theta)
    reach += min(reach.max(initial=0), piece.ceiling) * 1e-12 or 1.0
    if isinstance(function, SemidefiniteCone):
        piece = replace(piece, function=replace(function, floor=1e-12 * size / norm(reach)))
    below, above = function.signs(len(z))
    # A dual on the edge of its set may give way too, since shrinking brings it back. One at zero
    # may not.
    room = np.minimum(function.room(u), np.maximum(np.abs(u), size / reach))
    room += 0 if give == "inside" else 1e-6 * np.abs(u)
    if give == "even":
        typical = np.maximum(function.steepness(len(z)), norm(u) / np.sqrt(len(u))) / reach.mean()
        return _Part(piece, rows, weight, u, np.where(below & above, typical, room / reach.mean()))
    is_fixed = getattr(function, "is_linear", False)
    return _Part(piece, rows, weight, u, zeros if is_fixed else room / (np.abs(z) + 1e-6 * reach))
