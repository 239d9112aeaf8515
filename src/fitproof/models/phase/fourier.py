"""The FFT of a masked or padded signal, as an operator."""

import math
from typing import Any

import numpy as np
from scipy import fft
from scipy.sparse.linalg import LinearOperator

from fitproof.arrays import Floats, number
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.phase.inputs import Numbers, numbers, whole

# One complex vector of them takes 512 MB, and the search holds several.
_MOST_MEASUREMENTS = 2**25


class Fourier(LinearOperator):  # type: ignore[misc]
    """The discrete Fourier transform of a signal behind each of several masks.

    `A @ x` is `numpy.fft.fftn(mask * x, padded_shape)` for each mask in turn, flattened. x has the
    signal's shape, or is flat.

    Parameters
    ----------
    shape : int or tuple of int
        The signal's shape, in any number of dimensions.
    masks : int or array_like, optional
        Real or complex masks, stacked along the first axis; or a number of random ones, with
        uniform phases and moduli between 0.5 and 1.5. By default there is no mask.
    padding : float or tuple of int
        The factor by which zeros lengthen each axis, or the padded shape.
    seed : int
        For the random masks.

    Attributes
    ----------
    signal_shape, padded_shape : tuple of int
    masks : ndarray
        Of shape (count, *signal_shape).
    """

    def __init__(self, shape: Any, masks: Any = None, *, padding: Any = 1, seed: int = 0) -> None:
        self.signal_shape = _lengths(shape, "shape")
        self.padded_shape = _padded(self.signal_shape, padding)
        self._axes = tuple(range(1, len(self.signal_shape) + 1))
        if masks is None or np.isscalar(masks):
            count = 1 if masks is None else whole(masks, "masks", 1)
            self._check_size(count)
            stack = count, *self.signal_shape
            self.masks = np.ones(stack) if masks is None else _random_masks(stack, seed)
        else:
            self.masks = _given_masks(masks, self.signal_shape)
            self._check_size(len(self.masks))
        rows = len(self.masks) * math.prod(self.padded_shape)
        super().__init__(np.complex128, (rows, math.prod(self.signal_shape)))

    @property
    def output_shape(self) -> tuple[int, ...]:
        """The number of masks, then the padded shape."""
        return len(self.masks), *self.padded_shape

    def magnitudes(self, x: Any) -> Floats:
        """abs(A @ x), with one spectrum for each mask along the first axis."""
        signal = numbers(x, "x")
        if signal.shape not in (self.signal_shape, self.shape[1:]):
            raise InputError(
                say(
                    f"x must have shape {self.signal_shape}, not {signal.shape}.",
                    f"x 的形状必须是 {self.signal_shape}，不能是 {signal.shape}。",
                )
            )
        return np.asarray(np.abs(self._matvec(signal)).reshape(self.output_shape))

    def dot(self, x: Any) -> Any:
        is_signal = getattr(x, "shape", None) == self.signal_shape
        if is_signal and not isinstance(x, LinearOperator):
            return self._matvec(np.asarray(x))
        return super().dot(x)

    def _matvec(self, x: Numbers) -> Any:
        masked = self.masks * np.asarray(x).reshape(self.signal_shape)
        return fft.fftn(masked, self.padded_shape, self._axes, overwrite_x=True).ravel()

    def _rmatvec(self, y: Numbers) -> Any:
        spectra = np.asarray(y, np.complex128).reshape(self.output_shape)
        padded = fft.ifftn(spectra, axes=self._axes, norm="forward")
        return (self.masks.conj() * padded[:, *map(slice, self.signal_shape)]).sum(axis=0).ravel()

    def _check_size(self, count: int) -> None:
        if (rows := count * math.prod(self.padded_shape)) > _MOST_MEASUREMENTS:
            raise InputError(
                say(
                    f"These masks and this padding give {rows:,} measurements, past the limit of "
                    f"{_MOST_MEASUREMENTS:,}.",
                    f"这些掩模加上补零会产生 {rows:,} 个测量值，超过 {_MOST_MEASUREMENTS:,} "
                    "个的上限。",
                )
            )


def _lengths(shape: Any, name: str) -> tuple[int, ...]:
    lengths = (list(shape) if np.iterable(shape) else []) or [shape]
    return tuple(
        whole(length, say(f"Each length in {name}", f"{name} 中的每个长度"), 1)
        for length in lengths
    )


def _padded(shape: tuple[int, ...], padding: Any) -> tuple[int, ...]:
    if np.iterable(padding):
        padded = _lengths(padding, "padding")
    else:
        padded = tuple(round(number(padding, "padding") * length) for length in shape)
    if len(padded) != len(shape) or any(map(int.__lt__, padded, shape)):
        raise InputError(
            say(
                f"padding must be a factor of 1 or more, or a shape that holds {shape}, not "
                f"{padding!r}.",
                f"padding 必须是不小于 1 的倍数，或能容纳 {shape} 的形状，不能是 {padding!r}。",
            )
        )
    return padded


def _random_masks(stack: tuple[int, ...], seed: int) -> Numbers:
    # A stream of their own keeps them independent of a signal that was drawn with the same seed.
    random = np.random.default_rng(whole(seed, "seed", 0)).spawn(1)[0]
    # With equal moduli, a single bright point would look the same wherever it was.
    return np.asarray(random.uniform(0.5, 1.5, stack) * np.exp(2j * np.pi * random.random(stack)))


def _given_masks(masks: Any, shape: tuple[int, ...]) -> Numbers:
    given = numbers(masks, "masks")
    if shape not in (given.shape, given.shape[1:]) or not given.size:
        raise InputError(
            say(
                f"masks has shape {given.shape}, but each mask needs the signal's shape, {shape}.",
                f"masks 的形状为 {given.shape}，但每个掩模的形状必须与信号相同，即 {shape}。",
            )
        )
    return given.reshape(-1, *shape).copy()
