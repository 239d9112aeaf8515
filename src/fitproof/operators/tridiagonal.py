"""G = QTQᵀ for a tridiagonal T, which solves G + αI for every α in the memory that G had.

Eigenvectors would serve as well, but take three whole squares to find.
"""

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from fitproof.arrays import Floats
from fitproof.operators.in_place import add_product
from fitproof.operators.packed import PANEL, Packed

# Up to this side LAPACK's whole square is of no concern, and spares a wait for the compiler.
_SMALL = 800


class Tridiagonal:
    """It overwrites G with the rows v of Q's reflections I - vvᵀ."""

    def __init__(self, G: Packed) -> None:
        unit = G.diagonal().max() or 1.0
        G.flat /= unit  # Its entries will be squared.
        diagonal, beside = _by_lapack(G) if G.size <= _SMALL else _by_kernel(G)
        self._diagonal, self._beside, self._panels = unit * diagonal, unit * beside, G.panels
        # A panel's reflections multiply to I - VᵀSV.
        products = (np.triu(each.rows @ each.rows.T, 1) for each in G.panels)
        self._mixers = [lapack.dtrtri(each + np.eye(len(each)))[0] for each in products]

    def extremes(self) -> tuple[float, float]:
        """The least and the greatest eigenvalue."""
        low, high = (
            linalg.eigvalsh_tridiagonal(self._diagonal, self._beside, "i", (k, k))[0]
            for k in (0, len(self._beside))
        )
        return low, high

    def turn(self, vectors: Floats, back: bool = False) -> Floats:
        """Overwrite each row v with Qᵀv, or with Qv."""
        for panel, S in list(zip(self._panels, self._mixers, strict=True))[:: -1 if back else 1]:
            own = vectors[:, panel.start :]
            add_product(own, own @ panel.rows.T @ (S.T if back else S), panel.rows, -1.0)
        return vectors

    def pivots(self, alpha: float) -> tuple[Floats, Floats]:
        """D, and what is below the diagonal of a bidiagonal L, for T + αI = LDLᵀ."""
        pivots, below, failed = lapack.dpttrf(self._diagonal + alpha, self._beside)
        return pivots * np.nan if failed else pivots, below

    def solve(self, vectors: Floats, alphas: Floats) -> Floats:
        """(G + αI)⁻¹v, for each alpha and each row v."""
        turned = self.turn(np.array(vectors, order="C")).T
        solved = np.array([lapack.dpttrs(*self.pivots(alpha), turned)[0].T for alpha in alphas])
        return self.turn(solved.reshape(-1, len(turned)), back=True).reshape(solved.shape)


def _by_lapack(G: Packed) -> tuple[Floats, Floats]:
    square = G.square().T
    found, diagonal, beside, tau, _ = lapack.dsytrd(square, 1, 32 * G.size, overwrite_a=1)
    found[np.arange(1, G.size), np.arange(G.size - 1)] = 1
    lengths = np.sqrt(np.append(tau, 0.0))[:, None]
    for start, stop, rows in G.panels:
        np.multiply(np.triu(found.T[start:stop, start:], 1), lengths[start:stop], out=rows)
    return diagonal, beside


def _by_kernel(G: Packed) -> tuple[Floats, Floats]:
    from fitproof.kernels.tridiagonal import reduce_rows

    bands = np.zeros((2, G.size))
    for start, stop, rows in G.panels:
        pairs = np.zeros((2, len(rows), G.size - start))
        reduce_rows(G.flat, G.origins[start:] + start, pairs[0], pairs[1], *bands[:, start:stop])
        rows[:], (V, W) = pairs[0], pairs[:, :, PANEL:]
        G.add(V, W, -1.0)
        G.add(W, V, -1.0)
    return bands[0], bands[1, :-1]
