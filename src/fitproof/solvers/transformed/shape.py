"""Monotone, convex and concave fits."""

from collections.abc import Iterator

import numpy as np

from fitproof.program.mean_fit import MeanFit
from fitproof.program.point import Point
from fitproof.program.program import Program
from fitproof.program.shaped import Shaped
from fitproof.solvers.solver import Solver
from fitproof.solvers.transformed.convex_fit import ConvexFit
from fitproof.solvers.transformed.rising_fit import rising_fit


class ShapeFit(Solver):
    """Every shape is turned into a rising or a convex one.

    A convex fit heeds the bounds at its ends, and those that are the same throughout. If the answer
    then breaks another, the program is left to the next solver.
    """

    name = "shape"
    description = "pooled neighbours for a monotone fit, an active set of knots for a convex one"
    runs = 1

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if Shaped.of(program) is None and MeanFit.of(program) is None:
            return "it is for a fit to the points under a monotone, convex or concave shape"
        return None

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        if (fit := MeanFit.of(program)) is None:
            yield from self._least_squares(program)
            return
        for means in self._least_squares(fit.squares):
            theta = fit.linked(means.theta, program)
            if not (is_endless := np.isinf(theta)).any():
                point = self.loss.at(theta)
                point.duals = means.duals
                yield point
            elif not means.eta[is_endless].any():  # Else a mean is at its end only by rounding.
                raise self.context.separated(program, np.flatnonzero(is_endless))

    def _least_squares(self, program: Program) -> Iterator[Point]:
        shaped = Shaped.of(program)
        assert shaped is not None
        h, rise, bend = program.penalty, shaped.rise.sign, shaped.bend.sign
        sign, way = bend or rise, rise * bend or 1
        # Less its level, a series far from zero keeps all its digits.
        level = np.clip(0.0, *np.sort(h.project(shaped.y))[[0, -1]])
        ends = (h.lower, h.upper)[::sign]
        y, lower, upper = (sign * (each - level)[::way] for each in (shaped.y, *ends))
        x, weights = way * shaped.x[::way], shaped.weights[::way]
        if bend:
            fit = ConvexFit(x, y, weights, lower, upper, bool(rise))
            found, u = fit.solve(self.context.is_late)
            on_slopes, on_bends = np.pad(u[:1], (0, len(y) - 2)), u[1:-1]
        else:
            found, on_slopes = rising_fit(y, weights, lower, upper)
            on_bends = np.zeros(len(y) - 2)
        if ((lower <= found) & (found <= upper)).all():
            theta = level + sign * found[::way]
            for own, given in zip((lower, upper), ends, strict=True):
                theta = np.where((found == own)[::way], given, theta)
            point = program.loss.at(h.project(theta))
            point.duals = shaped.duals(
                program, -sign * way * on_slopes[::way], -sign * on_bends[::way]
            )
            yield point
