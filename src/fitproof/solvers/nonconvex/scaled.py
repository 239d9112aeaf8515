"""A smooth program as levels and normals, in units that suit a point."""

from dataclasses import dataclass

import numpy as np

from fitproof.arrays import LARGEST, Floats, Mask, norm
from fitproof.program.point import Dual
from fitproof.program.program import Program
from fitproof.program.smooth_part import (
    is_linear_constraint,
    lengths,
    level_and_slope,
    smooth_part,
)
from fitproof.program.standard_form import power_of_two


@dataclass(frozen=True, eq=False)
class Scaled:
    """The program on u = θ/units, as levels ≤ 0 or = 0, with each slope near one at a point.

    The units are powers of two, so a bound stays exact. The curved limits come first.

    Attributes
    ----------
    curved, linear
        The places of the limits, but for mirrors; and each linear piece's place, rows and signs.
    A, b
        The linear levels are A θ + b.
    """

    program: Program
    units: Floats
    size: float
    curved: list[int]
    linear: list[tuple[int, Mask, Floats]]
    A: Floats
    b: Floats
    is_equal: Mask
    reaches: Floats

    @classmethod
    def at(cls, program: Program, theta: Floats) -> "Scaled":
        pieces, units = program.pieces, power_of_two(lengths(program, theta, 0.1))
        mirrors = [getattr(piece, "is_mirror", False) for piece in pieces] + [False]
        curved = [k for k, p in enumerate(pieces) if p.limit is not None and not mirrors[k]]
        linear, A, b = [], [np.zeros((0, len(theta)))], [np.zeros(0)]
        is_equal = [np.array([mirrors[k + 1] for k in curved], bool)]
        for k, piece in enumerate(pieces):
            if is_linear_constraint(piece):
                below, above = np.isinf(piece.function.low), np.isinf(piece.function.high)
                rows, signs = below | above, np.where(above, 1.0, -1.0)[below | above]
                linear.append((k, rows, signs))
                A.append(signs[:, None] * piece.design.dense()[rows])
                b.append(signs * piece.argument(0 * theta)[rows])
                is_equal.append((below & above)[rows])
        fields = curved, linear, np.vstack(A), np.concatenate(b), np.concatenate(is_equal)
        plain, u = cls(program, units, 1.0, *fields, np.ones(len(fields[-1]))), theta / units
        size = max(norm(plain.slope(u)), 1e-3 * abs(plain.value(u)))
        reaches = np.maximum(np.linalg.norm(plain.normals(u), axis=1), 1e-3 * abs(plain.levels(u)))
        reaches[~(reaches > 0) | (reaches == np.inf)] = 1
        return cls(program, units, size if 0 < size < np.inf else 1.0, *fields, reaches)

    def theta(self, u: Floats) -> Floats:
        return self.program.penalty.project(u * self.units)

    def value(self, u: Floats) -> float:
        value = self.program.objective(self.program.loss.at(self.theta(u))) / self.size
        return value if value < LARGEST else LARGEST

    def slope(self, u: Floats) -> Floats:
        return smooth_part(self.program, self.theta(u))[1] * self.units / self.size

    def levels(self, u: Floats) -> Floats:
        theta, pieces = self.theta(u), [self.program.pieces[k] for k in self.curved]
        own = [piece.level(piece.argument(theta)) - (piece.limit or 0.0) for piece in pieces]
        return np.asarray(np.concatenate([own, self.A @ theta + self.b]) / self.reaches)

    def normals(self, u: Floats) -> Floats:
        theta, pieces = self.theta(u), [self.program.pieces[k] for k in self.curved]
        own = [piece.design.adjoint(level_and_slope(piece, theta)[1])[None] for piece in pieces]
        return np.asarray(np.concatenate([*own, self.A]) * self.units / self.reaches[:, None])

    def duals(self, multipliers: Floats) -> list[Dual]:
        found, sizes = [Dual()] * len(self.program.pieces), multipliers * self.size / self.reaches
        for k, size in zip(self.curved, sizes.tolist(), strict=False):
            found[k + (size < 0)] = Dual(None, abs(size))
        sizes = sizes[len(self.curved) :]
        for k, rows, signs in self.linear:
            u = np.zeros(len(rows))
            u[rows], sizes = signs * sizes[: len(signs)], sizes[len(signs) :]
            found[k] = Dual(u)
        return found
