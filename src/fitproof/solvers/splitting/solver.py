"""Any convex program, by primal-dual splitting."""

import math
from collections.abc import Generator, Iterator

import numpy as np

from fitproof.arrays import norm
from fitproof.certificate.judge import judge
from fitproof.solvers.solver import Solver
from fitproof.solvers.splitting.blocks import KINKED
from fitproof.solvers.splitting.first_order import HybridGradient
from fitproof.solvers.splitting.multipliers import Multipliers, is_factorable
from fitproof.solvers.splitting.saddle import Saddle
from fitproof.terms.program import FEASIBLE, Program
from fitproof.terms.smooth import Point

_WARM_UP_ROUNDS, _MOST_ROUNDS = 5, 2000
# First-order steps have stalled if this many rounds, and as many as came before, halve nothing.
_PATIENCE = 40
_MOST_UPDATES, _IDLE_UPDATES = 100, 15
DEBUG = False


class PrimalDual(Solver):
    """First-order steps, which are cheap, and then Newton steps if those do not get there."""

    name = "primal_dual"
    description = "primal-dual splitting from products alone, finished by Newton steps"
    _ended: Point | None = None

    @classmethod
    def decline(cls, program: Program) -> str | None:
        for piece in program.pieces:
            if not (piece.is_smooth or type(piece.function) in KINKED):
                return f"it does not handle {piece.label}"
        return None

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        if start is self._ended and program is self._program:
            return  # It has done all that it can.
        saddle = Saddle(program, start)
        point, shortfall = yield from _first_order(saddle, tol)
        if shortfall > 1 and np.isfinite(saddle.theta).all():
            point = yield from _second_order(saddle, point, shortfall, tol)
        self._ended, self._program = point, program
        yield point


def _first_order(saddle: Saddle, tol: float) -> Generator[Point, None, tuple[Point, float]]:
    """Give the last point, and how many times too far it is from being proved."""
    program, is_warm_up = saddle.program, is_factorable(saddle)
    target, best, best_at = tol, math.inf, 0
    for count, point in enumerate(HybridGradient(saddle).rounds(), 1):
        yield point
        if is_warm_up:
            if count == _WARM_UP_ROUNDS:
                return point, math.inf
            continue
        objective, gap = _estimate(saddle, point)
        violation = program.violation(point.theta)
        if DEBUG and count % DEBUG == 0: print(count*20, objective, gap, violation, [b.sigma.mean() for b in saddle.blocks])
        if gap <= target and violation <= FEASIBLE:
            shortfall = _shortfall(program, point, tol)
            if shortfall <= 1:
                return point, shortfall
            target = gap * max(0.7 / shortfall, 0.1)
        _aim_inside(saddle, 0.3 * tol * abs(objective), tol)
        if gap + violation < best / 2:
            best, best_at = gap + violation, count
        if count > min(_PATIENCE + 2 * best_at, _MOST_ROUNDS) or not np.isfinite(saddle.theta).all():
            break
    return point, _shortfall(program, point, tol)


def _second_order(
    saddle: Saddle, best: Point, least: float, tol: float
) -> Generator[Point, None, Point]:
    """Give the best point. Once one is proved, go on while the coefficients still improve fast."""
    updates, idle, record = 0, 0, math.inf
    for block in saddle.blocks:
        block.limit = block.piece.limit
    enough = 1e-4 if is_factorable(saddle) else 1.0
    for point, is_update in Multipliers(saddle).rounds():
        if not np.isfinite(point.theta).all():
            break
        if is_update:
            shortfall = _shortfall(saddle.program, point, tol)
            progress = _estimate(saddle, point)[1] + saddle.program.violation(point.theta)
            updates, idle = updates + 1, 0 if progress < record / 2 else idle + 1
            record = progress if idle == 0 else record
            if shortfall <= least:
                best, least = point, shortfall
            if least <= enough or updates == _MOST_UPDATES:
                break
            if idle >= (_IDLE_UPDATES if least > 1 else 2):
                break
        yield best if least < math.inf else point
    return best


def _shortfall(program: Program, point: Point, tol: float) -> float:
    bound = judge([program], [point], tol, no_escape=True)[0]
    if DEBUG: print('  judged', bound.objective, bound.gap, bound.violation)
    return bound.shortfall(tol)


def _estimate(saddle: Saddle, point: Point) -> tuple[float, float]:
    """The objective, and a cheap guess at the relative gap. It only says when to ask for proof."""
    program, theta = saddle.program, point.theta
    gradient, gap = point.gradient.copy(), 0.0
    for block, dual in zip(saddle.blocks[program.has_loss :], point.duals or (), strict=True):
        piece = block.piece
        z = piece.argument(theta)
        if piece.is_smooth:
            level, slope = piece.function.evaluate(z)
            u = dual.multiplier * slope
            gap += 0 if block.limit is None else dual.multiplier * abs(block.limit - level)
        else:
            assert dual.u is not None
            u = dual.u
            gap += abs(dual.multiplier * (block.limit or piece.level(z)) - u @ z)
        gradient += piece.design.adjoint(u)
    imbalance = program.penalty.imbalance(theta, gradient)
    gap += norm(imbalance * theta)
    objective = program.objective(point)
    return objective, gap / (abs(objective) or saddle.size)


def _aim_inside(saddle: Saddle, cost: float, tol: float) -> None:
    """Lower the limits by what `cost` buys, so that iterates come to meet the real ones."""
    limited = [block for block in saddle.blocks if block.piece.limit is not None]
    for block in limited:
        limit = block.piece.limit or 0.0
        bought = cost / len(limited) / block.multiplier if block.multiplier else 0.0
        block.limit = limit - min(bought, 100 * tol * limit, 0.01 * limit)
