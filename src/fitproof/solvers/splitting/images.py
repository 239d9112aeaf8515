"""Least squares under an image's total variation: denoising, inpainting and deblurring."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fitproof.arrays import Floats, norm
from fitproof.operators.curvature import Diagonal
from fitproof.operators.sparse import is_direct
from fitproof.program.least_squares import LeastSquares
from fitproof.program.point import Dual, Point
from fitproof.program.program import Program
from fitproof.program.variation import Variation
from fitproof.solvers.solver import Solver, is_denoising
from fitproof.solvers.splitting.bands import STEPS_PER_ROUND, Bands, not_in_bands, schedule

# Pixel updates between two looks at the clock and at Ctrl-C: a fraction of a second.
_PIXELS_PER_YIELD = 1 << 26
# The gap falls with the square of the steps, so these give about ten digits.
_MOST_STEPS = 100_000
# On fewer pixels, the general solvers have finished before the kernel is loaded.
_FEWEST_PIXELS = 2500
# Rounds before the first proof, which costs about ten of them.
_FIRST_PROOF = 48
# The primal step, as a share of the pixels' spread over the weight. On ten masks, half of this or
# twice it took up to twice the steps.
_STEP_SHARE = 0.08
# The first primal step from duals that are nearly right.
_WARM_STEP = 2.0
# Momentum magnifies a denoising's error. Past this share of the whole gap, the gap stops falling.
_ROUGHEST = 5e-3


class ImageDenoising(Solver):
    """Chambolle and Pock's accelerated method, whose gap falls with the square of the steps."""

    name = "tv_denoise"
    description = "accelerated primal-dual steps, fused into one pass over the image"
    loss: LeastSquares

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if not is_denoising(program.loss) or program.loss.function.weights is not None:
            return "the loss is not the plain squared distance from an image"
        return not_in_bands(program)

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        variation, h, image = Variation.of(program), program.penalty, -self.loss.offset
        assert variation is not None
        bands = Bands(variation, (h.lower[0], h.upper[0]))
        bands.aim(image, h.project(image) if h.has_bounds else image)
        steps, done, due, best, best_at = schedule(4.0), 0, 0, math.inf, 0
        rounds_per_yield = max(1, _PIXELS_PER_YIELD // (STEPS_PER_ROUND * (image.size + 10_000)))
        while done < min(_MOST_STEPS, 2000 + 3 * best_at):
            bands.advance(steps)
            done += STEPS_PER_ROUND
            if done >= due:
                objective, gap = bands.measure()
                if not gap > 0.98 * tol * objective:
                    break
                if gap < best / 2:
                    best, best_at = gap, done
                due = int(done * min(2, (gap / (tol * objective)) ** 0.25))
            if done // STEPS_PER_ROUND % rounds_per_yield == 0:
                yield self._point(bands)
        yield self._point(bands)

    def _point(self, bands: Bands) -> Point:
        point = self.loss.at(bands.pixels())
        point.duals = [Dual(bands.duals())]
        return point


class ImageRestoration(Solver):
    """The same steps, on a loss that treats pixels apart, or on a model of one that mixes them."""

    name = "tv_restore"
    description = "fused primal-dual steps, inside accelerated gradient steps if there is a blur"
    takes_many_steps = True
    runs = 1
    loss: LeastSquares

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if not (program.has_loss and program.loss.is_quadratic):
            return "the loss is not a sum of squares"
        if program.loss.size < _FEWEST_PIXELS or program.loss.design.is_factorable:
            return "the image is small"
        return not_in_bands(program)

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        variation, matrix = Variation.of(program), self.loss.design.matrix
        assert variation is not None
        method = (_Pixelwise if is_direct(matrix) else _Linearised)(program, variation, start.theta)
        due, best, best_at = _FIRST_PROOF, math.inf, 0
        while True:
            while method.rounds < due and not self.context.is_late():
                method.advance()
            point = method.point()
            shortfall = self.context.shortfall(program, point, tol)
            yield point
            if shortfall < best / 2:
                best, best_at = shortfall, method.rounds
            is_stuck = method.rounds > min(_MOST_STEPS / STEPS_PER_ROUND, 400 + 3 * best_at)
            if is_stuck or not 1 < shortfall < math.inf:
                return
            method.review(shortfall * tol * program.objective(point))
            due = int(method.rounds * np.clip(shortfall**0.3, 1.25, 2))


class _Restoring:
    """Steps on the objective over `scale`, which brings the loss's largest curvature to 1."""

    def __init__(
        self, program: Program, variation: Variation, scale: float, stiffness: Floats | None = None
    ) -> None:
        self.program, self.scale, self.rounds = program, scale, 0
        self.variation, h = replace(variation, weight=variation.weight / scale), program.penalty
        self.bands = Bands(self.variation, (h.lower[0], h.upper[0]), stiffness)

    def review(self, excess: float) -> None:
        """Adapt the steps, after a proof that left this much of the objective open."""

    def point(self) -> Point:
        """The pixels, with duals that have moved to balance the loss's gradient there.

        The certificate pays for the worst pixel's imbalance, which these few steps cut tenfold.
        """
        program, h = self.program, self.program.penalty
        point = program.loss.at(self.bands.pixels())
        wanted = -point.gradient
        if h.has_bounds:
            pull = program.pieces[0].design.adjoint(self.scale * self.bands.duals())
            wanted -= h.nearest_slope(point.theta, wanted - pull)
        balancing = Bands(self.variation)
        balancing.aim(wanted / self.scale, np.zeros(len(wanted)))
        balancing.take_duals(self.bands)
        balancing.advance(schedule(_WARM_STEP), 4)
        point.duals = [Dual(self.scale * balancing.duals())]
        return point


def _flat_fit(loss: LeastSquares) -> Floats:
    """The flat image that fits best."""
    seen = loss.design.apply(np.ones(loss.size))
    weighted = Diagonal(loss.function.weights).times(seen)
    return np.full(loss.size, -(weighted @ loss.offset) / (weighted @ seen or 1.0))


class _Pixelwise(_Restoring):
    """Each row of the loss sees one pixel, so the steps take the loss exactly."""

    def __init__(self, program: Program, variation: Variation, start: Floats) -> None:
        loss = program.loss
        assert isinstance(loss, LeastSquares)
        stiffness = loss.design.squared_norms(loss.function.weights)
        scale = float(stiffness.max()) or 1.0
        super().__init__(program, variation, scale, stiffness / scale)
        image, seen = -loss.at(0 * start).gradient, stiffness > 0
        alone = np.divide(image, stiffness, out=_flat_fit(loss), where=seen)
        self.bands.aim(image / scale, start if start.any() else alone)
        self._tau = _STEP_SHARE * float(alone[seen].std()) / self.variation.weight or 1.0

    def advance(self) -> None:
        self.bands.advance(schedule(self._tau, 0.0))
        self.rounds += 1


class _Linearised(_Restoring):
    """Beck and Teboulle's accelerated gradient steps. Each denoises roughly, from old duals."""

    def __init__(self, program: Program, variation: Variation, start: Floats) -> None:
        loss = program.loss
        assert isinstance(loss, LeastSquares)
        super().__init__(program, variation, _largest_curvature(loss))
        self._x = self._ahead = start if start.any() else _flat_fit(loss)
        # One round to a step will do only until the first proof.
        self._count, self._inner, self._excess = 0, 1, 0.0

    def advance(self) -> None:
        gradient = self.program.loss.at(self._ahead).gradient
        self.bands.aim(self._ahead - gradient / self.scale, self._ahead)
        self.bands.advance(schedule(_WARM_STEP), self._inner)
        x = self.bands.pixels()
        # The usual 3 in place of 5 would carry the rough steps' errors further.
        self._ahead = x + self._count / (self._count + 5) * (x - self._x)
        self._x, self._count, self.rounds = x, self._count + 1, self.rounds + self._inner

    def review(self, excess: float) -> None:
        is_slow, self._excess = excess > self._excess / 2, excess
        if is_slow or self.scale * self.bands.measure()[1] > _ROUGHEST * excess:
            self._inner += 1 + self._inner // 2


def _largest_curvature(loss: LeastSquares) -> float:
    """By power iteration. Accelerated steps stay stable if it is up to a quarter too low."""
    # A blur bends a flat image most, and the noise holds every other direction.
    probe, size = 1 + np.random.default_rng(0).standard_normal(loss.size), 0.0
    for _ in range(12):
        probe = loss.whole_hessian.times(probe / (norm(probe) or 1.0))
        size = norm(probe)
    return size or 1.0
