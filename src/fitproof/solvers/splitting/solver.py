"""Any convex program, by primal-dual splitting."""

import math
from collections.abc import Callable, Generator, Iterator
from itertools import islice

import numpy as np

from fitproof.arrays import norm
from fitproof.operators.design import Design
from fitproof.operators.stacked import Stacked
from fitproof.program.point import Point
from fitproof.program.program import FEASIBLE, Program
from fitproof.solvers.solver import Solver
from fitproof.solvers.splitting.blocks import KINKED, SpectralBlock
from fitproof.solvers.splitting.first_order import HybridGradient
from fitproof.solvers.splitting.multipliers import Multipliers
from fitproof.solvers.splitting.saddle import Saddle
from fitproof.solvers.splitting.systems import restored

# Rounds of first-order steps, for a Newton system that is cheap, costly or too large to factor.
_WARM_UP_ROUNDS, _SOME_ROUNDS, _MOST_ROUNDS = 5, 150, 1500
# A dense Newton system of this size is 128 MB, and 2e10 operations a step.
_COSTLY_COLUMNS = 4000
# First-order steps have stalled if this many rounds, and twice those before, halve nothing.
_PATIENCE = 40
# Newton's phase ends after this many updates that halve nothing, or this many steps. An iterated
# step can cost hundreds of products, so it gets fewer.
_IDLE_UPDATES, _MOST_FACTORED_STEPS, _MOST_ITERATED_STEPS = 15, 1500, 200
# A gap this far inside the tolerance leaves the coefficients right as well.
_WELL_INSIDE = 1e-4

Shortfall = Callable[[Point], float]


class PrimalDual(Solver):
    """First-order steps, which are cheap, and then Newton steps if those do not get there."""

    name = "primal_dual"
    description = "primal-dual splitting from products alone, finished by Newton steps"
    _ended: tuple[Program, Point] | None = None
    takes_many_steps = True

    @classmethod
    def decline(cls, program: Program) -> str | None:
        for piece in program.pieces:
            if not (piece.is_smooth or type(piece.function) in KINKED):
                return f"it does not handle {piece.label}"
        return None

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        if self._ended is not None and self._ended[0] is program and self._ended[1] is start:
            return  # It has done all that it can.

        def shortfall_of(point: Point) -> float:
            return self.context.shortfall(program, point, tol)

        saddle = Saddle(program, start)
        rounds = _first_order_rounds(saddle)
        point, shortfall = yield from _first_order(
            saddle, rounds, tol, self.context.settle, shortfall_of
        )
        if shortfall > 1 and not _is_spectral(saddle) and np.isfinite(saddle.theta).all():
            point = yield from _second_order(
                saddle, rounds < _MOST_ROUNDS, point, shortfall, shortfall_of
            )
        self._ended = program, point
        yield point


def _is_spectral(saddle: Saddle) -> bool:
    return any(isinstance(block, SpectralBlock) for block in saddle.blocks)


def _first_order_rounds(saddle: Saddle) -> int:
    if _is_spectral(saddle):
        return _MOST_ROUNDS
    designs = [block.design for block in saddle.blocks] or [saddle.program.loss.design]
    whole = Design.of(Stacked(designs))
    if whole.is_factorable:
        return _WARM_UP_ROUNDS
    is_costly = whole.matrix.is_explicit and whole.shape[1] <= _COSTLY_COLUMNS
    return _SOME_ROUNDS if is_costly else _MOST_ROUNDS


def _first_order(
    saddle: Saddle, rounds: int, tol: float, settle: float, shortfall_of: Shortfall
) -> Generator[Point, None, tuple[Point, float]]:
    """Give the last point, and how many times too far it is from being proved."""
    program, target, best, best_at, due = saddle.program, tol, math.inf, 0, 0
    method = HybridGradient(saddle)
    for count, point in enumerate(islice(method.rounds(), rounds), 1):
        yield point
        if rounds == _WARM_UP_ROUNDS:
            continue
        objective, gap = _estimate(saddle, point)
        violation = program.violation(point.theta)
        # The estimate can be as large as the root of the true gap, so look now and then anyway.
        is_due = count >= due and gap**2 <= tol / 1000 < 1e-9
        if (gap <= target or is_due) and _meets_limits(program, point):
            offer = point if violation <= FEASIBLE else _repaired(saddle, point)
            shortfall, due = shortfall_of(offer), count + count // 2
            if shortfall <= (1 if gap <= tol else _WELL_INSIDE):
                return offer, shortfall
            if gap <= target:
                target = gap * min(0.7, max(0.7 / shortfall, 0.1))
                if shortfall * tol > 3 * gap:  # Most of the gap came from repairing the duals.
                    method.favour_duals()
        _aim_inside(saddle, 0.3 * tol * abs(objective), tol)
        if gap + violation < best / 2:
            best, best_at = gap + violation, count
        if gap <= settle and count > _PATIENCE / 4 + 1.5 * best_at and count % 5 == 0:
            offer = point if violation <= FEASIBLE else _repaired(saddle, point)
            if shortfall_of(offer) * tol <= settle and program.violation(offer.theta) <= FEASIBLE:
                return offer, 1.0
        if count > _PATIENCE + 3 * best_at or not np.isfinite(saddle.theta).all():
            break
    return point, math.inf if rounds == _WARM_UP_ROUNDS else shortfall_of(point)


def _meets_limits(program: Program, point: Point) -> bool:
    limited = (piece for piece in program.pieces if piece.limit is not None)
    return all(piece.violation(point.theta) <= FEASIBLE for piece in limited)


def _repaired(saddle: Saddle, point: Point) -> Point:
    moved = point.loss.at(restored(saddle, point.theta))
    moved.duals = point.duals
    return moved


def _second_order(
    saddle: Saddle, is_direct: bool, best: Point, least: float, shortfall_of: Shortfall
) -> Generator[Point, None, Point]:
    """Give the best point. Once one is proved, go on while the coefficients still improve fast."""
    for block in saddle.blocks:
        block.limit = block.piece.limit
    idle, record, steps = 0, math.inf, _MOST_FACTORED_STEPS if is_direct else _MOST_ITERATED_STEPS
    for point, is_update in islice(Multipliers(saddle, is_direct).rounds(), steps):
        if not np.isfinite(point.theta).all():
            break
        if is_update:
            shortfall = shortfall_of(point)
            if shortfall <= least:
                best, least = point, shortfall
            progress = _estimate(saddle, point)[1] + saddle.program.violation(point.theta)
            idle, record = (0, progress) if progress < record / 2 else (idle + 1, record)
            is_proved = least <= 1
            if least <= _WELL_INSIDE or (is_proved and not is_direct):
                break
            if idle >= (2 if is_proved else _IDLE_UPDATES):
                break
        yield best if least < math.inf else point
    return best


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
            gap += abs(dual.multiplier * (block.limit or piece.level(z)) - float(u @ z))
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
