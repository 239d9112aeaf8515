"""Dual sweeps and truncated Newton steps under a ridge, which tells how far off θ can be."""

import math
from collections.abc import Generator
from functools import partial
from itertools import islice

import numpy as np

from fitproof.arrays import Floats, Indices, every, norm, some
from fitproof.operators.hessian import Hessian, conjugate_steps
from fitproof.operators.matrix import Product
from fitproof.operators.replicated import Replicated
from fitproof.program.point import Point, SmoothLoss
from fitproof.program.separable import Separable
from fitproof.solvers.smooth.class_blocks import ClassBlocks
from fitproof.solvers.steps.line_search import is_lower, objective, search
from fitproof.solvers.steps.row_sweeps import can_sweep, sweeps_for

# The coefficients are proved to this many times the tolerance, which leaves a gap of its square.
_COEFFICIENT_ERROR = 10
# The columns without a ridge are factored at the end, so they must be few.
_MOST_FREE = 200
# A problem that needs more steps, or more products for one, is left to the exact steps.
_STEPS, _PRODUCTS = 30, 200
# Without a factor to turn to, a step that is cut short but gains two digits is still the best way.
_SLOW = 0.01
# Forming and factoring a Hessian of several classes costs about a product for this many columns.
_COLUMNS_A_PRODUCT = 8
# A ridge on sparse data is usually solved in so many products.
_USUAL_PRODUCTS = 60
# A step that may take no more products than this saves nothing.
_FEW_PRODUCTS = 10
# Wide data leave most eigenvalues at the ridge, and scaling by the whole diagonal scatters them.
# This share still evens out columns in different units (Hsia, Chiang and Lin, 2018).
_WIDE_SHARE = 0.01
# The diagonal costs a few products, so it is renewed only after a step that took this many.
_WORTH_SCALING = 25
# Far from the optimum the quadratic model is itself wrong by more than this.
_LOOSEST = 0.2
# With fewer entries a factor is quick and small, and gives the last digits too.
_WORTH_SPARING = 1 << 15


def swept(
    start: Point, penalty: Separable, tol: float
) -> Generator[Point, None, tuple[Point, bool]]:
    """Sweep the rows while that is fast. Gives the best point, and whether it is close enough."""
    loss = start.loss
    if (sweeps := sweeps_for(loss, penalty.l2, start.theta)) is None:
        return start, False
    for _ in sweeps.converge(_COEFFICIENT_ERROR * tol):
        yield loss.at(sweeps.theta)
    point = loss.at(sweeps.theta)
    if sweeps.has_converged or objective(point, penalty) < objective(start, penalty):
        return point, sweeps.has_converged
    return start, False


def is_settled(start: Point, penalty: Separable, tol: float) -> bool:
    """Whether a start is a large ridge's answer, well within the tolerance, and spares a factor.

    The coefficients' error is at most the gradient's length over the least ridge.
    """
    loss, first = start.loss, int(start.loss.design.intercept)
    if loss.design.matrix.stored < _WORTH_SPARING or not some(start.theta[first:]):
        return False
    allowed = tol / 10 * penalty.l2[first:].min() * norm(start.theta[first:])
    return bool(allowed > 0 and norm(start.gradient + penalty.l2 * start.theta) <= allowed)


def is_better_iterated(loss: SmoothLoss, penalty: Separable) -> bool:
    """Whether these are sparse data under a ridge, whose factor costs more than most iterations."""
    design = loss.design
    is_ridged = can_sweep(design) and every(penalty.l2[int(design.intercept) :] > 0)
    return is_ridged and design.is_factorable and _factor_cost(loss) > _USUAL_PRODUCTS


def _factor_cost(loss: SmoothLoss) -> int:
    """In products with the Hessian of sparse data. Each time is in nanoseconds, roughly."""
    (n, p), stored = loss.design.shape, loss.design.matrix.stored
    return int((p**3 / 60 + 10 * p**2 + 4 * stored**2 / n) / (1.5 * stored + 5e4))


def products_allowed(loss: SmoothLoss, penalty: Separable, point: Point) -> int:
    """How many products a truncated step may take. Zero where exact steps are the better way."""
    is_costly = isinstance(loss.design.matrix, Replicated) and not loss.is_rowwise
    if is_better_iterated(loss, penalty):
        return min(_factor_cost(loss), _PRODUCTS)
    if not penalty.has_l2 or (loss.design.is_factorable and not is_costly):
        return 0
    if np.count_nonzero(penalty.l2 == 0) > _MOST_FREE:
        return 0
    if not loss.design.is_factorable:
        return 0 if loss.hessian(point).is_direct else _PRODUCTS
    allowed = loss.size // _COLUMNS_A_PRODUCT
    return allowed if allowed > _FEW_PRODUCTS else 0


def truncated_steps(
    point: Point, penalty: Separable, tol: float, products: int, inverse: Product | None = None
) -> Generator[Point, None, tuple[Point, bool]]:
    """Step while that is cheap. Gives the last point, and whether it is proved close enough.

    With R the root of the ridge, ‖R(θ - optimum)‖ ≤ ‖gradient / R‖ once free columns are fitted.
    `inverse` is that of a nearby Hessian, if one is known.
    """
    loss, ridge = point.loss, penalty.l2
    root, free = np.sqrt(ridge), np.flatnonzero(ridge == 0)
    share = _WIDE_SHARE if loss.size > loss.design.shape[0] else 1.0
    last, count, has_fallen, worth = math.nan, products, True, _WORTH_SCALING
    precondition: Product
    for _ in range(_STEPS):
        gradient, hessian = point.gradient + ridge * point.theta, loss.hessian(point)
        if count >= min(products, worth):
            if inverse is not None:
                precondition, bends = inverse, hessian.diagonal
            elif blocks := ClassBlocks.of(hessian, ridge):
                precondition, bends, worth = blocks.solve, blocks.diagonal, blocks.cost
            elif (diagonal := share * (bends := hessian.diagonal) + ridge).all():
                precondition = partial(np.multiply, 1 / diagonal)
            else:
                break
            # A free column's slope counts by its own curvature.
            units = 1 / np.where(root > 0, root, np.sqrt(bends))
        # The margin is there so that the model's error costs no more steps.
        error, margin = norm(gradient * units), 0.5
        allowed = _COEFFICIENT_ERROR * tol * norm(root * point.theta)
        if error <= allowed:
            proved = _error_with_free(point, hessian, gradient, free, units) if len(free) else error
            if proved <= allowed:
                return point, True
            margin *= error / proved
        if not (margin > 0 and (has_fallen or error < last / 2)):
            break
        # Eisenstat and Walker's rule: solve as closely as the last step showed the model to hold.
        forcing = 0.0 if loss.is_quadratic else min(_LOOSEST, error / last * error / last)
        steps = conjugate_steps(partial(hessian.times_with, ridge), -gradient, precondition)
        step, left, last, count = np.zeros(loss.size), error, error, 0
        for step, residual in islice(steps, 1, products + 1):
            aim = margin * _COEFFICIENT_ERROR * tol * norm(root * (point.theta + step))
            left, count = norm(residual * units), count + 1
            if left <= max(forcing * error, aim):
                break
        if not gradient @ step < 0:
            break
        if (moved := search(point, loss.evaluate(point.theta + step), penalty)) is None:
            break
        has_fallen = is_lower(objective(moved, penalty), objective(point, penalty))
        yield (point := moved)
        if count == products and (hessian.is_direct or left > _SLOW * error):
            break
    return point, False


def _error_with_free(
    point: Point, hessian: Hessian, gradient: Floats, free: Indices, units: Floats
) -> float:
    """The error's bound after a Newton step on the free columns, with that step's own length."""
    step = np.zeros(len(gradient))
    factor = point.loss.hessian(point, free).factor()
    if len(factor.redundant):  # Only the exact steps choose the shortest of many answers.
        return math.inf
    step[free] = factor.solve(-gradient[free])
    rest = norm((gradient + hessian.times(step)) * units)
    return math.hypot(rest, math.sqrt(abs(gradient @ step)))
