"""The forward differences of an image."""

from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices
from fitproof.operators.matrix import Matrix
from fitproof.operators.structured import StructuredMatrix
from fitproof.operators.transforms import DifferenceMatrix


class Gradient(StructuredMatrix):
    """From an image to (2, height, width, channels): down, then across; zero at the far edges."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.image = (shape[0], shape[1], int(np.prod(shape[2:])))
        self.shape = (2 * int(np.prod(shape)), int(np.prod(shape)))

    @property
    def stored(self) -> int:
        return 2 * self.shape[0]

    def pixels(self) -> Indices:
        """The pixel that each difference belongs to."""
        return np.tile(np.repeat(np.arange(self.image[0] * self.image[1]), self.image[2]), 2)

    def _pairs(self, w: Floats, combine: np.ufunc) -> Floats:
        image = w.reshape(-1, *self.image)
        out = np.zeros((len(image), 2, *self.image))
        combine(image[:, 1:], image[:, :-1], out=out[:, 0, :-1])
        combine(image[:, :, 1:], image[:, :, :-1], out=out[:, 1, :, :-1])
        return out.reshape(*w.shape[:-1], -1)

    def _spread(self, u: Floats, sign: float) -> Floats:
        field = u.reshape(-1, 2, *self.image)
        down, across = field[:, 0, :-1], field[:, 1, :, :-1]
        out = np.zeros((len(field), *self.image))
        out[:, :-1] = down
        out[:, :, :-1] += across
        out *= sign
        out[:, 1:] += down
        out[:, :, 1:] += across
        return out.reshape(*u.shape[:-1], -1)

    def apply(self, w: Floats) -> Floats:
        return self._pairs(w, np.subtract)

    def absolute_apply(self, w: Floats) -> Floats:
        return self._pairs(w, np.add)

    def adjoint(self, u: Floats) -> Floats:
        return self._spread(u, -1.0)

    def squared_norms(self, weights: Floats | None) -> Floats:
        return self._spread(np.ones(self.shape[0]) if weights is None else weights, 1.0)

    def columns(self, columns: Indices) -> Matrix:
        return self._entries.columns(columns)

    def compressed(self) -> Any:
        own, identity = (
            np.arange(self.shape[1]).reshape(self.image),
            sparse.eye_array(self.shape[1], format="csr"),
        )
        below, right = (
            np.concatenate([own[1:], own[-1:]]),
            np.concatenate([own[:, 1:], own[:, -1:]], axis=1),
        )
        return sparse.vstack(
            [identity[below.ravel()] - identity, identity[right.ravel()] - identity], format="csc"
        )


def inverse_laplacian(image: Floats) -> Floats:
    """Solve DᵀD·x = image for the differences D, leaving out each channel's mean."""
    from scipy import fft  # Slow to load, and few programs need it.

    down, across = (4 * np.sin(np.pi / 2 * np.arange(n) / n) ** 2 for n in image.shape[:2])
    values = np.add.outer(down, across)  # The eigenvalues, whose vectors are cosines.
    values[0, 0] = np.inf
    return np.asarray(fft.idctn(fft.dctn(image, axes=(0, 1)) / values[..., None], axes=(0, 1)))


def on_image(matrix: Matrix | None) -> bool:
    """Whether a matrix takes differences between an image's neighbouring pixels."""
    return isinstance(matrix, Gradient) or (
        isinstance(matrix, DifferenceMatrix) and len(matrix.layout) > 1
    )
