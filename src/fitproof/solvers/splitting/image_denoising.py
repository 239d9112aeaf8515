"""Total-variation denoising of an image, by accelerated primal-dual steps on threads."""

import math
from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np

from fitproof.arrays import Floats
from fitproof.functions.kinked import GroupNorm, Piecewise
from fitproof.operators.image_gradient import Gradient
from fitproof.operators.transforms import DifferenceMatrix
from fitproof.program.least_squares import LeastSquares
from fitproof.program.point import Dual, Point
from fitproof.program.program import Piece, Program
from fitproof.solvers.solver import Solver, is_denoising
from fitproof.threads import map_threads, own_threads, split, sum_threads

# A step carries news one row, so bands that overlap by this many rows take as many steps alone.
_OVERLAP = 12
# Pixel updates between two looks at the clock and at Ctrl-C: a fraction of a second.
_PIXELS_PER_YIELD = 1 << 26
# The gap falls with the square of the steps, so these give about ten digits.
_MOST_STEPS = 100_000
# The share of the loss's strong convexity that the steps count on.
_CONVEXITY = 0.4


class ImageDenoising(Solver):
    """Chambolle and Pock's accelerated method, whose gap falls with the square of the steps."""

    name = "tv_denoise"
    description = "accelerated primal-dual steps, fused into one pass over the image"
    loss: LeastSquares

    @classmethod
    def decline(cls, program: Program) -> str | None:
        loss, h = program.loss, program.penalty
        if len(program.pieces) != 1 or _image_shape(program.pieces[0]) is None:
            return "it is for one total-variation penalty on an image"
        if not is_denoising(loss) or loss.function.weights is not None:
            return "the loss is not the plain squared distance from an image"
        if h.has_l1 or h.has_l2:
            return "it handles no other penalty"
        is_even = (h.lower == h.lower[0]).all() and (h.upper == h.upper[0]).all()
        return None if is_even else "the bounds differ between pixels"

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        piece, h = program.pieces[0], program.penalty
        shape = _image_shape(piece)
        assert shape is not None
        isotropic = isinstance(piece.function, GroupNorm)
        weight = piece.weight * (piece.function.factors if isotropic else piece.function.high)[0]
        image = -self.loss.offset.reshape(shape).transpose(0, 2, 1)
        bands = _Bands(image, (weight, isotropic, h.lower[0], h.upper[0]))
        schedule, done, due, best, best_at = _schedule(), 0, 0, math.inf, 0
        rounds_per_yield = max(1, _PIXELS_PER_YIELD // (_OVERLAP * (image.size + 10_000)))
        while done < min(_MOST_STEPS, 2000 + 3 * best_at):
            bands.advance(np.array(list(islice(schedule, _OVERLAP))))
            done += _OVERLAP
            if done >= due:
                objective, gap = bands.measure()
                if not gap > 0.98 * tol * objective:
                    break
                if gap < best / 2:
                    best, best_at = gap, done
                due = int(done * min(2, (gap / (tol * objective)) ** 0.25))
            if done // _OVERLAP % rounds_per_yield == 0:
                yield self._point(bands, isotropic)
        yield self._point(bands, isotropic)

    def _point(self, bands: "_Bands", isotropic: bool) -> Point:
        point, duals = self.loss.at(bands.gather(slice(0, 1)).ravel()), bands.gather(slice(2, 4))
        u = duals.ravel() if isotropic else np.append(duals[0, :-1], duals[1, :, :-1])
        point.duals = [Dual(u)]
        return point


def _image_shape(piece: Piece) -> tuple[int, int, int] | None:
    """Height, width and channels, if the piece is an image's total variation of either kind."""
    matrix, function = piece.transform, piece.function
    if piece.is_constraint:
        return None
    if isinstance(matrix, Gradient):
        return matrix.image
    if not (isinstance(matrix, DifferenceMatrix) and isinstance(function, Piecewise)):
        return None
    layout, factors = matrix.layout, function.high
    if matrix.order > 1 or len(layout) < 2 or not factors.all() or (factors != factors[0]).any():
        return None
    return layout[0], layout[1], math.prod(layout[2:])


def _schedule() -> Iterator[tuple[float, float, float]]:
    """The dual step, primal step and momentum. The two steps multiply to 1 / ‖D‖²."""
    tau = 4.0
    while True:
        momentum = 1 / math.sqrt(1 + 2 * _CONVEXITY * tau)
        yield 1 / (8 * tau), tau, momentum
        tau *= momentum


class _Bands:
    """The image cut into overlapping bands of rows, one for each thread.

    `terms` are the weight, whether the variation is isotropic, and the two bounds.
    """

    def __init__(self, image: Floats, terms: tuple[float, bool, float, float]) -> None:
        self._terms, self._shape = terms, image.shape
        with own_threads() as count:
            owned = split(len(image), min(count, len(image) // (8 * _OVERLAP)))
        # One row more than the steps spoil, for the gap to read.
        self._edge = edge = _OVERLAP + 1
        self._images = [image[max(at.start - edge, 0) : at.stop + edge].copy() for at in owned]
        self._own = [
            slice(min(at.start, edge), min(at.start, edge) + at.stop - at.start) for at in owned
        ]
        self._states = [np.zeros((4, *band.shape)) for band in self._images]
        for state, band in zip(self._states, self._images, strict=True):
            state[1] = np.clip(band, *terms[2:], out=state[0])

    def advance(self, steps: Floats) -> None:
        from fitproof.kernels import denoise

        def of_band(k: int) -> None:
            scratch = np.empty(self._shape[2])
            denoise.advance(self._states[k], self._images[k], steps, *self._terms, scratch)

        map_threads(of_band, range(len(self._states)))
        edge = self._edge
        for upper, lower in pairwise(self._states):
            upper[:, -edge:] = lower[:, edge : 2 * edge]
            lower[:, :edge] = upper[:, -2 * edge : -edge]

    def measure(self) -> Floats:
        """The objective and the duality gap."""
        from fitproof.kernels import denoise

        def of_band(k: int) -> Floats:
            band = self._states[k], self._images[k], self._own[k].start, self._own[k].stop
            return np.array(denoise.measure(*band, *self._terms, np.empty(self._shape[2])))

        return np.asarray(sum_threads(of_band, range(len(self._states))))

    def gather(self, fields: slice) -> Floats:
        """These fields of the state, each as (height, width, channels)."""
        parts = [state[fields, own] for state, own in zip(self._states, self._own, strict=True)]
        return np.concatenate(parts, axis=1).transpose(0, 1, 3, 2)
