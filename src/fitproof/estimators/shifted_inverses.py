"""(G + αI)⁻¹ for many α, in half a square of memory.

Many share a tridiagonal form of the Gram matrix G. A few take a triangular factor each, and so do
those that leave G + αI ill-conditioned.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.models.components.decomposition import SAFE_SHARE
from fitproof.models.components.singular import singular_pairs
from fitproof.operators.chosen_rows import spare_entries
from fitproof.operators.packed import Packed
from fitproof.operators.short_side import LARGE_SIDE, ShortSide
from fitproof.operators.triangular import DATA_ROUNDING
from fitproof.operators.tridiagonal import Tridiagonal

# So many factors take about as long as one tridiagonal form.
_FEW_ALPHAS = 4
# A QR loses the digits of this number's root. Beyond it, singular vectors tell what is rounding.
_LARGEST_FOR_QR = 1e18
# They place a trace within a factor of two or three.
_PROBES = 16


class Inverses(ABC):
    """(G + αI)⁻¹ for the alphas at some `places`, rising. The first axis of a result is theirs."""

    def __init__(self, alphas: Floats, places: Indices) -> None:
        self.alphas, self.places = alphas[places], places

    @abstractmethod
    def solve(self, vectors: Floats) -> Floats:
        """Times each row."""

    @abstractmethod
    def forms(self, vectors: Floats, first: int = 0) -> Floats:
        """vᵀ(G + αI)⁻¹v for each row v, which is zero before `first` and may be overwritten."""


class ByFactor(Inverses):
    def __init__(self, alphas: Floats, places: Indices, R: Packed) -> None:
        super().__init__(alphas, places)
        self._R = R

    def solve(self, vectors: Floats) -> Floats:
        return self._R.solve(vectors)[None]

    def forms(self, vectors: Floats, first: int = 0) -> Floats:
        halves = self._R.halve(vectors, first)
        return np.asarray(np.vecdot(halves, halves)[None])


class ByTridiagonal(Inverses):
    def __init__(self, alphas: Floats, places: Indices, form: Tridiagonal) -> None:
        super().__init__(alphas, places)
        pivots, below = zip(*map(form.pivots, self.alphas), strict=True)
        self._form, self._weights = form, 1 / np.stack(pivots, axis=1)
        self._below = np.pad(np.stack(below, axis=1), ((1, 0), (0, 0)))

    def solve(self, vectors: Floats) -> Floats:
        return self._form.solve(vectors, self.alphas)

    def forms(self, vectors: Floats, first: int = 0) -> Floats:
        from fitproof.kernels.tridiagonal import add_forms

        sums = np.zeros((len(vectors), count := len(self.alphas)))
        add_forms(sums, self._form.turn(vectors), self._weights, self._below, np.zeros(count))
        return sums.T


class ByAxes(Inverses):
    """From the singular vectors of a root of G, on their span. It holds several whole squares."""

    def __init__(self, alphas: Floats, places: Indices, root: Floats) -> None:
        super().__init__(alphas, places)
        values, self._axes = (
            singular_pairs(root, DATA_ROUNDING) if len(root) else (root[:, 0], root)
        )
        self._inverses = 1 / (values**2 + self.alphas[:, None])

    def solve(self, vectors: Floats) -> Floats:
        parts = vectors @ self._axes.T * self._inverses[:, None]
        return np.tensordot(parts, self._axes, 1)

    def forms(self, vectors: Floats, first: int = 0) -> Floats:
        return np.asarray(self._inverses @ np.square(self._axes @ vectors.T))


def shifted_inverses(
    side: ShortSide,
    gram: Callable[[], Packed],
    root: Callable[[float], Packed] | None,
    alphas: Floats,
) -> Iterator[Inverses]:
    """Each is good until the next is asked for. Alphas are left out where digits would be lost.

    `root` gives a factor of G + αI by QR, if that can be had.
    """
    rest, G = np.argsort(alphas), None
    if len(rest) > _FEW_ALPHAS:
        if side.size < LARGE_SIDE:  # Singular vectors are quicker.
            return
        squares = (G := gram()).diagonal()
        if np.count_nonzero(squares.min() + alphas >= SAFE_SHARE * squares.max()) > _FEW_ALPHAS:
            low, high = (form := Tridiagonal(G)).extremes()
            is_safe = low + alphas[rest] >= SAFE_SHARE * high
            if is_safe.any():
                yield ByTridiagonal(alphas, rest[is_safe], form)
            rest, G = rest[~is_safe], None
            del form
    if not len(rest):
        return
    R, G, last = G or gram(), None, alphas[rest[0]]
    squares = R.diagonal()
    R.shift(last)
    # With no room for a copy, the Gram matrix is worked out again from its factor.
    has_room = len(rest) > 1 and R.flat.size <= spare_entries(side.design.matrix)
    kept, least = R.flat.copy() if has_room else None, last
    if not (R.factor() and SAFE_SHARE * (condition := _condition(R, squares + last)) <= 1):
        del R
        if root is None:
            return
        if not (condition := _condition(R := root(last), squares + last)) <= _LARGEST_FOR_QR:
            return
    for place in rest[:, None]:
        if (alpha := alphas[place[0]]) > last and SAFE_SHARE * condition <= 1:
            if kept is None:
                R.unfactor()
            else:
                R.flat[:], last = kept, least
            R.shift(alpha - last)
            R.factor()
        elif alpha > last:
            R.absorb_shift(alpha - last)
            condition = _condition(R, squares + alpha)
        last = alpha
        yield ByFactor(alphas, place, R)


def _condition(R: Packed, squares: Floats) -> float:
    """About the trace of (RᵀR)⁻¹ for columns of unit length. Units have no say in the rounding."""
    probes = np.random.default_rng(0).standard_normal((_PROBES, R.size)) * np.sqrt(squares)
    return float(np.square(R.halve(probes)).sum()) / _PROBES
