"""A convex model, near a point, of a program with smooth non-convex terms."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import orth

from fitproof.arrays import LARGEST, SMALLEST, Floats, norm
from fitproof.functions.kinked import Piecewise
from fitproof.functions.nonconvex import Curved
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.program.least_squares import LeastSquares
from fitproof.program.nonconvex import Offer
from fitproof.program.point import Dual, Point
from fitproof.program.program import Piece, Program
from fitproof.program.relaxations import affine
from fitproof.program.smooth_part import is_smooth_cost, lengths, level_and_slope, smooth_part
from fitproof.solvers.solver import Context

# Near the root of rounding, where a forward difference's two errors are equal.
_DIFFERENCE_STEP = 1e-7
# A plane may be crossed, at this many times the slope that its multiplier is likely to have.
_STIFFNESS = 1e4


@dataclass(frozen=True, eq=False)
class ConvexModel:
    """A quadratic in the step from θ, measured in `units` and with the objective in `size`.

    Attributes
    ----------
    root, gradient
        The quadratic is ½‖root·(step/units)‖² + gradient·step/size.
    normals
        The gradient of each curved limit, by its place in the program.
    """

    program: Program
    theta: Floats
    units: Floats
    size: float
    root: Floats
    gradient: Floats
    normals: dict[int, Floats]

    @classmethod
    def at(cls, program: Program, point: Point, damping: float) -> "ConvexModel | None":
        """None where a derivative is not finite, or is too near underflow or overflow."""
        theta, units = point.theta, lengths(program, point.theta, 0.1)
        offered = point.duals or [Dual()] * len(program.pieces)
        normals = {
            place: piece.design.adjoint(level_and_slope(piece, theta)[1])
            for place, piece in enumerate(program.pieces)
            if piece.limit is not None and isinstance(piece.function, Curved)
        }
        duals = [dual if place in normals else Dual() for place, dual in enumerate(offered)]
        gradient = smooth_part(program, theta)[1]
        hessian = _hessian(program, theta, duals, units)
        if not np.isfinite([gradient, *normals.values(), *hessian]).all():
            return None
        steepness = norm(gradient * units) + norm(program.penalty.l1 * units)
        size = steepness + np.abs(hessian).max() or abs(program.objective(point)) or 1.0
        if not SMALLEST**0.5 < size < LARGEST**0.5:
            return None
        binding = [normals[place] for place in normals if duals[place].multiplier > 0]
        held = np.vstack([*binding, _held_rows(program, theta)]) * units
        root = _convex_root(hessian / size, held, damping * (steepness / size or 1.0))
        return cls(program, theta, units, size, root, gradient, normals)

    def minimum(
        self, context: Context, through: Floats, idle: Collection[int] = ()
    ) -> Offer | None:
        """The model's least point, with the whole program's duals.

        Each plane takes its limit's value at `through`. The `idle` ones are left out.
        """
        whole, root = self.program, self.root / self.units * np.sqrt(self.size)
        kept = {
            place: self._plane(piece, self.normals[place], through)
            if place in self.normals
            else piece
            for place, piece in enumerate(whole.pieces)
            if not (is_smooth_cost(piece) or place in idle)
        }
        planes = [place for place in self.normals if place in kept]
        if not all(np.isfinite(kept[place].argument(through)).all() for place in planes):
            return None
        square = LeastSquares.of(Design.of(DenseMatrix(root)), -root @ self.theta, None)
        # The constant keeps the objective, to which the gap is relative, away from zero.
        cost = affine(self.gradient, self.size - float(self.gradient @ self.theta))
        h = replace(whole.penalty, l2=0 * whole.penalty.l2)
        found = context.solve(Program(square, h, (*kept.values(), cost), is_step=True), self.theta)
        if not np.isfinite(found.value):
            return None
        duals = dict(zip(kept, found.point.duals or [], strict=False))
        for place in planes:
            u = duals.get(place, Dual()).u
            is_slack = kept[place].argument(found.point.theta)[0] < -1e-7 * self._reach(place)
            duals[place] = Dual(None, 0.0 if u is None or is_slack else max(float(u[0]), 0.0))
        if not idle and (spare := self._cancelling({p: duals[p].multiplier for p in planes})):
            return self.minimum(context, through, spare)
        every = [duals.get(place, Dual()) for place in range(len(whole.pieces))]
        return Offer(whole.loss, found.point.theta, every)

    def _cancelling(self, multipliers: dict[int, float]) -> list[int]:
        """Limits without which the rest pull as hard. Such a pair costs the duals their digits."""
        from scipy.optimize import nnls

        binding = [place for place, size in multipliers.items() if size * self._reach(place) > 0]
        if len(binding) < 2:
            return []
        reaches = np.array([self._reach(place) for place in binding])
        normals = np.array([self.normals[place] * self.units for place in binding]).T
        sizes = nnls(normals / reaches, normals @ [multipliers[place] for place in binding])[0]
        return [place for place, size in zip(binding, sizes, strict=True) if size == 0]

    def _reach(self, place: int) -> float:
        return norm(self.normals[place] * self.units)

    def _plane(self, piece: Piece, normal: Floats, through: Floats) -> Piece:
        assert piece.limit is not None
        excess = piece.level(piece.argument(through)) - piece.limit
        charge = _STIFFNESS * self.size / (norm(normal * self.units) or abs(excess) or 1.0)
        return affine(normal, excess - float(normal @ through), 0, charge)


def _hessian(program: Program, theta: Floats, duals: list[Dual], units: Floats) -> Floats:
    """The Lagrangian's, in `units`, from differences of gradients within the bounds."""
    h, here = program.penalty, smooth_part(program, theta, duals)[1]
    steps = _DIFFERENCE_STEP * lengths(program, theta, 1e-3)
    steps = np.where(h.upper - theta >= np.minimum(steps, theta - h.lower), steps, -steps)
    ends, rows = h.project(theta + steps), np.zeros((len(theta), len(theta)))
    for j in np.flatnonzero(ends != theta):
        moved = np.where(np.arange(len(theta)) == j, ends, theta)
        rows[j] = (smooth_part(program, moved, duals)[1] - here) / (ends[j] - theta[j])
    return np.asarray((rows + rows.T) / 2 * units * units[:, None])


def _held_rows(program: Program, theta: Floats) -> Floats:
    """The normals of the bounds, kinks and linear constraints that θ lies on."""
    identity = np.eye(len(theta))
    rows = [identity[~program.penalty.interior(theta)]]
    for piece in program.pieces:
        if isinstance(piece.function, Piecewise) and not is_smooth_cost(piece):
            on = np.abs(piece.argument(theta)) <= 1e-9 * piece.reach(theta)
            on &= piece.function.low < piece.function.high
            rows.append(piece.design.apply(identity).T[on & (piece.limit is None)])
    return np.vstack(rows)


def _convex_root(hessian: Floats, held: Floats, damping: float) -> Floats:
    """B with BᵀB positive definite, and equal to the Hessian along what is held where it can be.

    That part alone decides how fast the steps converge.
    """
    if np.linalg.eigvalsh(hessian)[0] < 0 and (norms := np.linalg.norm(held, axis=1)).any():
        normal = orth((held[norms > 0] / norms[norms > 0, None]).T)
        across = normal @ normal.T
        along = np.eye(len(across)) - across
        hessian = along @ hessian @ along + np.abs(hessian).max() * across
    values, vectors = np.linalg.eigh(hessian)
    bends = np.maximum(np.maximum(values, -0.1 * values) + damping, 1e-14)
    return np.asarray((vectors * np.sqrt(bends)).T)
