"""Where a descent begins. The magnitudes have unit length."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from fitproof.arrays import Floats
from fitproof.models.phase.frame import Frame
from fitproof.models.phase.inputs import Numbers

# ARPACK's basis takes 20 products, so below this the whole matrix costs no more.
_FEWEST_FOR_LANCZOS = 24


def spectral_start(frame: Frame, magnitudes: Floats, guess: Numbers) -> Any:
    """The leading eigenvector of Qᴴ·diag(T)·Q.

    T is bounded above and far below zero at small magnitudes: a row that is nearly orthogonal to
    the signal says more about it than a large one does.
    """
    intensity = magnitudes**2 / np.mean(magnitudes**2)
    emphasis = (intensity - 1) / (intensity + 0.2)

    def product(z: Numbers) -> Any:
        return frame.adjoint(emphasis * frame.forward(z.ravel()))

    size = len(guess)
    if size < _FEWEST_FOR_LANCZOS:
        return np.linalg.eigh(np.column_stack([*map(product, np.eye(size))]))[1][:, -1]
    operator = LinearOperator((size, size), product, dtype=guess.dtype)
    with suppress(ArpackError):
        return eigsh(operator, 1, which="LA", v0=guess, tol=1e-2, maxiter=30)[1][:, 0]
    return guess


def reflected(frame: Frame, magnitudes: Floats, z: Numbers, steps: int, daring: float) -> Any:
    """Relaxed averaged alternating reflections, between Q's range and the right magnitudes.

    The nearer `daring` is to 1, the deeper the local minima that they climb out of.
    """

    def fitted(y: Numbers) -> Any:
        return y * (magnitudes / np.maximum(np.abs(y), 1e-150))

    y = frame.forward(z)
    for _ in range(steps):
        near = fitted(y)
        y = daring * (y + frame.forward(frame.adjoint(2 * near - y))) + (1 - 2 * daring) * near
    return frame.adjoint(fitted(y))


def widened(frame: Frame, magnitudes: Floats, signals: list[Numbers], steps: int) -> Any:
    """Share the intensities among several signals, and keep their leading direction.

    The wider problem has fewer local minima and, unlike reflections, needs no projection.
    """
    factor = previous = np.array(signals)
    for _ in range(steps):
        ahead = factor + 0.9 * (factor - previous)
        images = np.array([*map(frame.forward, ahead)])
        pulls = images * (1 - magnitudes / np.maximum(np.linalg.norm(images, axis=0), 1e-150))
        gradient = np.array([*map(frame.adjoint, pulls)])
        bend = sum(np.linalg.norm(frame.forward(each)) ** 2 for each in gradient)
        if bend == 0:
            break
        previous, factor = factor, ahead - 0.5 * np.linalg.norm(gradient) ** 2 / bend * gradient
    return np.linalg.svd(factor, full_matrices=False)[2][0]
