"""Orthonormal wavelet transforms of vectors and images."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.errors import InputError
from fitproof.operators.implicit import ImplicitMatrix
from fitproof.operators.matrix import Matrix
from fitproof.operators.sparse import SparseMatrix
from fitproof.operators.transforms import Shape, Transform

# Entries open the direct solvers to it, but finding them takes a transform of each of n columns.
_MOST_EXPLICIT = 512


@dataclass(frozen=True)
class Wavelet(Transform):
    """An orthonormal wavelet transform with a periodic boundary, of a vector or an image.

    The result has the unknown's shape, with the coarse coefficients first along each side. An
    image's channels, on its last axis, are transformed apart. A side of odd length passes its last
    value on to the next level, so any size will do.

    `L1(transform=Wavelet(name))` is ‖Tw‖₁ and so shrinks the coarse coefficients too. To leave them
    free, write ``L1(wavelet.details(shape), transform=wavelet)``.

    Parameters
    ----------
    name : str
        "haar", or one of PyWavelets' "db", "sym" and "coif" families, such as "db4".
    levels : int, optional
        By default as many as the filter's length allows, and at least one.
    """

    name: str = "haar"
    levels: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise InputError(f"Wavelet's name must be text such as 'db4', not {self.name!r}.")
        _low_pass(self.name)
        if self.levels is not None and not (isinstance(self.levels, Integral) and self.levels > 0):
            raise InputError(f"levels must be a whole number above zero, not {self.levels!r}.")

    def __repr__(self) -> str:
        levels = "" if self.levels is None else f", levels={self.levels}"
        return f"Wavelet({self.name!r}{levels})"

    def matrix(self, shape: Shape) -> Matrix:
        fast = WaveletMatrix(shape, _low_pass(self.name), self._bands(shape)[:-1])
        return SparseMatrix(fast.compressed()) if fast.shape[0] <= _MOST_EXPLICIT else fast

    def details(self, shape: Shape | int) -> Floats:
        """Factors for `L1`: zero for each coarse coefficient and one for each detail."""
        factors = np.ones(shape)
        factors[tuple(map(slice, self._bands(factors.shape)[-1]))] = 0
        return factors.ravel()

    def _bands(self, shape: Shape) -> list[Shape]:
        """The sides of the coarse band before each level, and after the last."""
        if not 1 <= len(shape) <= 3:
            raise InputError(f"Wavelet takes a vector or an image, not an array of shape {shape}.")
        shortest = min((side for side in shape[:2] if side > 1), default=1)
        levels = self.levels or max(
            (shortest // (len(_low_pass(self.name)) - 1)).bit_length() - 1, 1
        )
        bands = [tuple(shape[:2])]
        while len(bands) <= levels and max(bands[-1]) > 1:
            bands.append(tuple((side + 1) // 2 for side in bands[-1]))
        return bands


@cache
def _low_pass(name: str) -> Floats:
    """A wavelet's filter, made orthonormal to rounding: some are tabulated to only 11 digits."""
    import pywt

    advice = "Use 'haar', 'db1' to 'db38', 'sym2' to 'sym20' or 'coif1' to 'coif17'."
    if name.lower() not in pywt.wavelist(kind="discrete"):
        raise InputError(f"There is no discrete wavelet {name!r}. {advice}")
    low = np.array(pywt.Wavelet(name).dec_lo)
    shifts = [np.eye(len(low), k=k) + np.eye(len(low), k=-k) for k in range(0, len(low), 2)]
    jacobian = np.array(shifts) @ low
    errors = jacobian @ low / 2 - np.eye(len(shifts))[0]
    if np.abs(errors).max() > 1e-9 or not pywt.Wavelet(name).orthogonal:
        raise InputError(f"The wavelet {name!r} is not orthogonal. {advice}")
    return np.asarray(low - np.linalg.lstsq(jacobian, errors, rcond=1e-4)[0])


class WaveletMatrix(ImplicitMatrix):
    """The transform of an array of shape `layout`, which splits each of `bands` in turn."""

    def __init__(self, layout: Shape, low: Floats, bands: list[Shape]) -> None:
        import pywt

        high = low[::-1] * (-1.0) ** np.arange(1, len(low) + 1)
        bank = np.array([low, high, low[::-1], high[::-1]])
        self._filters = pywt.Wavelet(filter_bank=bank)
        self._absolute_filters = pywt.Wavelet(filter_bank=np.abs(bank))
        self._layout, self._bands = layout, bands
        size = int(np.prod(layout))
        super().__init__((size, size), self.apply, self.adjoint)

    def _views(self, values: Floats, direction: int) -> Iterator[tuple[Floats, int]]:
        """Each band with one of its axes last, and the number of pairs along that axis."""
        array = values.reshape(-1, *self._layout)
        for band in self._bands[::direction]:
            block = array[(slice(None), *map(slice, band))]
            for axis, side in enumerate(band, 1):
                if side > 1:
                    yield np.moveaxis(block, axis, -1), side // 2

    def _analyse(self, w: Floats, filters: Any) -> Floats:
        import pywt

        result = np.array(w, np.float64, order="C")
        for view, pairs in self._views(result, 1):
            coarse, detail = pywt.dwt(view[..., : 2 * pairs], filters, "periodization")
            view[..., pairs:-pairs] = view[..., 2 * pairs :]
            view[..., :pairs], view[..., -pairs:] = coarse, detail
        return result

    def apply(self, w: Floats) -> Floats:
        return self._analyse(w, self._filters)

    def absolute_apply(self, w: Floats) -> Floats:
        """At least |T| w: the size of the terms that the fast transform adds up."""
        return self._analyse(w, self._absolute_filters)

    def adjoint(self, u: Floats) -> Floats:
        import pywt

        result = np.array(u, np.float64, order="C")
        for view, pairs in self._views(result, -1):
            fine = pywt.idwt(view[..., :pairs], view[..., -pairs:], self._filters, "periodization")
            view[..., 2 * pairs :] = view[..., pairs:-pairs]
            view[..., : 2 * pairs] = fine
        return result

    def squared_norms(self, weights: Floats | None) -> Floats:
        return np.ones(self.shape[1]) if weights is None else super().squared_norms(weights)
