"""The lowest eigenpairs of a graph's Laplacian, by preconditioned block descent (LOBPCG).

Vectors are the rows of a block, and belong to the symmetric form M^-½ (D - W) M^-½.
"""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from fitproof.arrays import Floats
from fitproof.models.clustering.graphs import Graph
from fitproof.models.clustering.multigrid import Multigrid, times
from fitproof.threads import checkpoint, in_cache, map_threads, own_threads, split, sum_threads

# Up to here LAPACK's n³ costs less than the iterations' overhead in Python.
_MOST_DIRECT = 250
# Ten times what a slow graph takes. The certificate reports a run that ends here.
_MOST_STEPS = 500
# Makes the Laplacian safe to factorise, yet lies below λ₂ of a chain of 100,000 points.
_SHIFT = 1e-11
# An eigenvalue that fell by under this share in a step is near enough to compare gaps by.
_SETTLED = 0.01
# Shorter vectors take less time than handing them to a thread.
_LONG = 10_000
# SciPy multiplies fewer vectors faster one at a time.
_FEWEST_TOGETHER = 4
# Past this eigenvalue coarse levels no longer help, and Lanczos's plain products gain more than
# cycles do. Its restarts are limited, since LOBPCG can finish.
_CROWDED, _RESTARTS = 0.1, 40
# The eigenvalues past the last cluster's crowd together, and converge slowest. They only show the
# gap, so they are made exact only up to this size, where that takes under a second.
MOST_POLISHED = 20_000

Operator = Callable[[Floats], Floats]


class Spectrum:
    """The `count` lowest eigenpairs above the zeros, of which there is one for each part.

    The zeros' vectors are known exactly, so no solver can miss one of them.
    """

    def __init__(self, graph: Graph, laplacian: str, count: int, seed: int) -> None:
        self.graph, self.masses = graph, graph.masses(laplacian)
        self.zeros = int(graph.parts.max()) + 1
        self.count = min(count, len(self.masses) - self.zeros)
        self.size = float((graph.degrees / self.masses).max()) or 1.0
        self._root = np.sqrt(self.masses / self.masses.max())
        # Scaled so that the eigenvalues lie in [0, 2], whatever the weights' units.
        matrix = (sparse.diags_array(graph.degrees) - graph.weights).tocsr()
        matrix.data /= self.size * self.masses.max()
        self._symmetric = copy(matrix)  # It shares the indices.
        ends = np.repeat(self._root, np.diff(matrix.indptr)) * self._root[matrix.indices]
        self._symmetric.data = np.divide(matrix.data, ends, out=ends)
        shares = self._root / np.sqrt(np.bincount(graph.parts, self._root**2))[graph.parts]
        self._null = sparse.csr_array((shares, (graph.parts, np.arange(len(shares)))))
        self._shares = shares
        self._grid: Multigrid | None = None
        # Iterating on three blocks gains nothing once they fill half of the space.
        if len(shares) <= max(_MOST_DIRECT, 6 * self.count) or not self.count:
            self._values, self._vectors = self._directly()
        else:
            self._values, self._vectors = self._start(matrix, np.random.default_rng(seed))
        self._fall = np.full(len(self._values), np.inf)

    @property
    def method(self) -> str:
        return "eigh" if self._grid is None else "lobpcg"

    @property
    def values(self) -> Floats:
        """From the first zero up."""
        above = self.size * np.maximum(self._values[: self.count], 0)
        return np.concatenate([np.zeros(self.zeros), above])

    def vectors(self, count: int) -> Floats:
        """The first orthonormal eigenvectors as columns, each with its largest entry positive."""
        rows = np.vstack([self._null.toarray(), self._vectors[: count - self.zeros]])
        return np.asarray(rows.T * np.sign(rows[np.arange(count), np.abs(rows).argmax(axis=1)]))

    def refine(self, exact: int = 0, tol: float = 1e-10) -> None:
        """Bring the first `exact` residuals within `tol`, and let the other values settle."""
        if self._grid is None:
            return
        is_rough = np.arange(len(self._values)) >= exact - self.zeros
        x, values = self._vectors, self._values
        image, moves, may_leap = _each(self._times, x), x[:0], True
        for _ in range(_MOST_STEPS):
            residuals = image - values[:, None] * x
            # Rounding blurs an eigenvalue by 1e-15.
            has_settled = is_rough & (self._fall <= _SETTLED * values + 1e-15)
            # The margin is for the certificate, which rounds in its own way.
            is_open = (_lengths(residuals) > 0.9 * tol) & ~has_settled
            if not is_open[: self.count].any():
                break
            lagging = is_open[: self.count].nonzero()[0]
            fresh = self._precondition(residuals[is_open])
            if may_leap and not is_rough[lagging].any() and values[lagging[0]] > _CROWDED:
                leap, may_leap = self._leap(x[: lagging[0]], x[lagging[0] : self.count], tol), False
                fresh = np.vstack([leap, fresh])
            search = np.vstack([fresh, moves[is_open]]) if len(moves) else fresh
            search = self._basis(search - search @ x.T @ x)
            if not len(search):
                break
            lower, x, image, moves = _best_within(x, image, search, _each(self._times, search))
            self._fall, values = values - lower, lower
        self._values, self._vectors = values, x

    def _directly(self) -> tuple[Floats, Floats]:
        if not self.count:
            return np.empty(0), np.empty((0, len(self._root)))
        symmetric = self._symmetric.toarray()
        # Lifting the known zeros above every other eigenvalue keeps tiny ones apart from them.
        symmetric += 3 * (self._null.T @ self._null).toarray()
        values, vectors = eigh(symmetric, subset_by_index=(0, self.count - 1))
        return values, vectors.T

    def _start(self, matrix: Any, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Set up the multigrid, and give the best pairs that its coarsest level suggests."""
        masses = self._root**2
        shifted = matrix + sparse.diags_array(_SHIFT * masses)
        grid = self._grid = Multigrid(shifted, self.graph.weights, rng)
        # Spare vectors speed up the last wanted one, which only a small graph needs exactly.
        width = self.count + self.count // 5 + 2 * (len(masses) <= MOST_POLISHED)
        drawn = width + self.zeros + 2
        # A coarsest level only suggests vectors that are few beside its own size.
        if grid.levels and grid.levels[-1].up.shape[1] > 4 * drawn:
            x = grid.smoothest(masses, drawn, rng)
        else:
            x = rng.standard_normal((width, len(masses)))
        x = self._basis(self._basis(x * self._root))
        values, turn = np.linalg.eigh(x @ _each(self._times, x).T)
        return values[:width], turn[:, :width].T @ x

    def _basis(self, block: Floats) -> Floats:
        return _orthonormal(self._off_null(block))

    def _times(self, vector: Floats) -> Floats:
        return times(self._symmetric, vector)

    def _off_null(self, block: Floats) -> Floats:
        """The block, changed in place, without its share of the zeros' vectors."""
        for rows in in_cache(*block.shape):
            part = block[rows]
            if self.zeros == 1:
                part -= (part @ self._shares)[:, None] * self._shares
            else:
                part -= self._shares * times(self._null, part).take(self.graph.parts, axis=1)
        return block

    def _leap(self, below: Floats, x: Floats, tol: float) -> Floats:
        """Lanczos's betterment of the vectors x, beside the exact ones below them; or none."""

        def lifted(v: Floats) -> Floats:
            """One less the matrix, with the known pairs moved out of the way."""
            checkpoint()
            return np.asarray(
                self._off_null((v - self._times(v) - 2 * (below @ v) @ below)[None])[0]
            )

        operator = LinearOperator((x.shape[1],) * 2, lifted, dtype=np.float64)
        options = {"ncv": min(2 * len(x) + 20, x.shape[1]), "maxiter": _RESTARTS, "tol": tol / 4}
        try:
            found = eigsh(operator, len(x), which="LA", v0=x.sum(axis=0), **options)[1].T
        except ArpackError:
            return x[:0]
        return np.asarray(found)

    def _precondition(self, residuals: Floats) -> Floats:
        assert self._grid is not None
        right = self._root * self._off_null(residuals)
        return self._off_null(self._root * _each(self._grid.cycle, right))


def _each(operator: Operator, block: Floats) -> Floats:
    """Several vectors share one reading of a matrix, where each thread can have enough."""
    with own_threads() as count:
        shares = split(len(block), 1 if block.shape[1] < _LONG else count)
    if len(block) < _FEWEST_TOGETHER * len(shares):
        return np.array(
            map_threads(operator, list(block)) if shares[1:] else [*map(operator, block)]
        )
    found = map_threads(lambda rows: operator(np.asfortranarray(block[rows])), shares)
    return np.concatenate(found, out=np.empty(block.shape))


def _lengths(block: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", block, block)))


def _orthonormal(block: Floats) -> Floats:
    """An orthonormal basis of the rows, without the directions that rounding has blurred."""
    gram = block @ block.T
    lengths = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    values, turn = np.linalg.eigh(gram / lengths / lengths[:, None])
    # Dividing by the root of more than this leaves the rows orthonormal to about 1e-9.
    kept = values > 1e-7
    return np.asarray((turn[:, kept] / np.sqrt(values[kept])).T / lengths @ block)


def _best_within(
    x: Floats, image: Floats, search: Floats, search_image: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Rayleigh-Ritz: the new values, vectors and images, and the steps that led to them."""
    width, spans = len(x), split(x.shape[1], x.shape[1] // _LONG)

    def products(span: slice) -> Floats:
        both = np.vstack([x[:, span], search[:, span]])
        return np.array(
            [both @ np.vstack([image[:, span], search_image[:, span]]).T, both @ both.T]
        )

    values, turn = eigh(*sum_threads(products, spans), check_finite=False)
    stay, go = turn[:width, :width].T, turn[width:, :width].T
    vectors, images, moves = (np.empty_like(x) for _ in range(3))

    def combine(span: slice) -> None:
        moves[:, span] = step = go @ search[:, span]
        vectors[:, span] = stay @ x[:, span] + step
        images[:, span] = stay @ image[:, span] + go @ search_image[:, span]

    map_threads(combine, spans)
    return values[:width], vectors, images, moves
