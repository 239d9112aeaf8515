"""The large singular values of a tall matrix that changes a little at every step."""

import numpy as np
from scipy.linalg import eigh

from fitproof.arrays import Floats
from fitproof.threads import sum_threads

# Below this share of the largest singular value, a Gram matrix has too few digits.
_GRAM_REACH = 1e-4
# Directions followed beyond those in use. They speed the iteration, and show when the rank grows.
_SPARES = 8
# Following k directions costs about what the Gram matrix and its eigenvectors do at this many times
# k columns. With under the second number, either costs next to nothing.
_WIDTH_PER_DIRECTION, _LEAST_WIDTH = 3, 100


class Directions:
    """Where few are wanted, each step takes one subspace iteration. Otherwise, the Gram matrix's.

    `state` is written over by its owner, who then sets `moments` to the sum of `of_block`.
    """

    def __init__(self, state: Floats, blocks: list[slice]) -> None:
        self._state, self._blocks, self._width = state, blocks, state.shape[1]
        self.moments = np.empty(0)
        self._random, self._count = np.random.default_rng(0), 0
        self._probe: Floats | None = None
        self._follow(np.empty((self._width, 0)), 2 * _SPARES)
        self.read(3)

    def of_block(self, rows: slice) -> Floats:
        """These rows' part of the Gram matrix, or of its product with the probe."""
        block = self._state[rows]
        return (block.T @ (block if self._probe is None else block @ self._probe)).ravel()

    def look_at_all(self) -> None:
        """Make the next step exact, in case a direction has been missed."""
        if self._probe is not None:
            self._probe = None
            self.read()

    def largest(self) -> float:
        """Roughly the largest singular value."""
        if self._probe is not None:
            return float(self._followed()[0][0])
        return float(np.sqrt(max(np.linalg.eigvalsh(self._matrix())[-1], 0)))

    def above(self, threshold: float) -> tuple[Floats, Floats]:
        """The singular values above the threshold, and their vectors."""
        while self._probe is not None:
            sizes, vectors = self._followed()
            if not threshold > 10 * _GRAM_REACH * sizes[0]:
                self.look_at_all()
            elif sizes[-_SPARES // 2] > threshold:
                self._follow(vectors, 2 * len(sizes))
                self.read(2)
            else:
                break
        else:
            sizes, vectors = self._exact(threshold)
        self._count = int((sizes > threshold).sum())
        if threshold > 10 * _GRAM_REACH * sizes.max(initial=0):
            self._follow(vectors, self._count + self._count // 4 + _SPARES)
        return sizes[: self._count], np.ascontiguousarray(vectors[:, : self._count])

    def _matrix(self) -> Floats:
        return self.moments.reshape(self._width, -1)

    def _follow(self, vectors: Floats, count: int) -> None:
        """Probe with the first of these orthonormal vectors, and random ones if need be."""
        if self._width < max(_WIDTH_PER_DIRECTION * count, _LEAST_WIDTH):
            self._probe = None
        elif count <= vectors.shape[1]:
            self._probe = np.ascontiguousarray(vectors[:, :count])
        else:
            new = self._random.standard_normal((self._width, count - vectors.shape[1]))
            self._probe = np.linalg.qr(np.hstack([vectors, new]))[0]

    def read(self, passes: int = 1) -> None:
        """Take the moments afresh from the state."""
        self.moments = sum_threads(self.of_block, self._blocks)
        for _ in range(passes - 1 if self._probe is not None else 0):
            self._probe = self._followed()[1]
            self.moments = sum_threads(self.of_block, self._blocks)

    def _followed(self) -> tuple[Floats, Floats]:
        """The singular values and vectors of the state's projection on state·probe."""
        assert self._probe is not None
        squares, turn = np.linalg.eigh(self._probe.T @ self._matrix())
        floor = (_GRAM_REACH**3 * squares[-1]) or 1.0  # What is below it is rounding.
        projected = self._matrix() @ (turn / np.sqrt(np.maximum(squares, floor)))
        vectors, sizes, _ = np.linalg.svd(projected, full_matrices=False)
        return sizes, vectors

    def _exact(self, threshold: float) -> tuple[Floats, Floats]:
        gram = self._matrix()
        if not threshold**2 > _GRAM_REACH**2 * gram.trace():
            _, sizes, right = np.linalg.svd(np.linalg.qr(self._state, mode="r"))
            return sizes, right.T
        is_few = 8 * self._count < self._width
        wanted = {"subset_by_value": (threshold**2, np.inf)} if is_few else {"driver": "evd"}
        squares, vectors = eigh(gram, check_finite=False, **wanted)
        return np.sqrt(np.maximum(squares[::-1], 0)), vectors[:, ::-1]
