"""Smoothed-aggregation multigrid: an approximate inverse of a graph's Laplacian."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fitproof.arrays import Floats, Indices
from fitproof.operators.sparse_factors import bandwidth, definite_solver, is_filled
from fitproof.threads import map_threads, own_threads, split

# A sparse factor of this size costs less than the cycles that a further level would add.
_COARSEST = 2500
# The graph's own factor may be larger, since it also saves most of the eigensolver's steps.
_FACTORED = 7000
# Unless the points fill many dimensions: their factor then has a wide band, and fills in.
_SMALL, _WIDE_BAND = 600, 250
# With fewer entries, cutting a product up and joining it costs more than a thread saves.
_SHARED_ENTRIES = 200_000
# Edges under this share of the median pace join no groups. More would swell the coarse levels.
_FIRM = 0.5
_DAMPING = 1.6  # Over a bound on the spectral radius; any figure below 2 converges.
# A pair of Jacobi steps at the roots of Chebyshev's quadratic for [0.15, 1] of that bound. It damps
# all of that range to 0.38, and nearly halves the eigensolver's steps beside one plain step.
_SHORT, _LONG = 1 / 0.875, 1 / 0.275


@dataclass(frozen=True, eq=False)
class Level:
    """A matrix, its undamped Jacobi step, and the maps from and to the next coarser level."""

    matrix: Any
    step: Floats
    up: Any
    down: Any

    def relax(self, x: Floats, right: Floats, length: float) -> None:
        """Take one Jacobi step, in place."""
        move = right - times(self.matrix, x)
        move *= self.step
        move *= length
        x += move


class Multigrid:
    """For a positive definite matrix that is a Laplacian of `weights` plus a tiny diagonal."""

    def __init__(self, matrix: Any, weights: Any, rng: np.random.Generator) -> None:
        self.levels: list[Level] = []
        while _is_worth_coarsening(matrix, _COARSEST if self.levels else _FACTORED):
            groups, coarse = _coarsened(weights, rng)
            # A level that barely shrinks costs a full sweep, and gains nothing.
            if coarse.shape[0] > 0.9 * matrix.shape[0]:
                break
            step = 1 / np.add.reduceat(np.abs(matrix.data), matrix.indptr[:-1])
            up = _membership(groups)
            # Where every group touches many others, smoothing would fill the coarse matrix.
            if coarse.nnz < 20 * coarse.shape[0]:
                up = up - sparse.diags_array(_DAMPING * step) @ _product(matrix, up)
            down = up.T.tocsr()
            self.levels.append(Level(matrix, step, up, down))
            matrix, weights = _product(down, _product(matrix, up)), coarse
        self.solve_coarsest = definite_solver(matrix)

    def smoothest(self, masses: Floats, count: int, rng: np.random.Generator) -> Floats:
        """Rows near the lowest eigenvectors: coarse inverse iteration, carried up."""
        for level in self.levels:
            masses = level.down @ masses
        x = rng.standard_normal((len(masses), count))
        # Only a start: a few steps on the small level, which cost next to nothing.
        for _ in range(8):
            x = np.linalg.qr(self.solve_coarsest(x * masses[:, None]))[0]
        for level in reversed(self.levels):
            x = level.up @ x
        return np.ascontiguousarray(x.T)

    def cycle(self, right: Floats, depth: int = 0) -> Floats:
        """One cycle on a vector, or on each row of a block."""
        if depth == len(self.levels):
            return self.solve_coarsest(right.T).T
        level = self.levels[depth]
        x = _SHORT * level.step * right
        level.relax(x, right, _LONG)
        # Coarse levels cost little, and a second visit makes up for their rough groups.
        for _ in range(1 if depth == 0 else 2):
            left = times(level.down, right - times(level.matrix, x))
            x += times(level.up, self.cycle(left, depth + 1))
        level.relax(x, right, _LONG)
        level.relax(x, right, _SHORT)
        return x


def _is_worth_coarsening(matrix: Any, most: int) -> bool:
    size = matrix.shape[0]
    if is_filled(matrix):
        return False
    return bool(size > most or (size > _SMALL and bandwidth(matrix) > _WIDE_BAND))


def times(matrix: Any, x: Floats) -> Floats:
    """The product with a vector, or with each row of a block. Fortran's order saves a copy."""
    return np.asarray(matrix @ x.T).T


def _product(left: Any, right: Any) -> Any:
    """A sparse product, with its rows shared among the threads."""
    with own_threads() as count:
        if count == 1 or left.nnz < _SHARED_ENTRIES:
            return left @ right
        shares = split(left.shape[0], count)
        return sparse.vstack(map_threads(lambda rows: left[rows] @ right, shares), format="csr")


def _membership(groups: Indices) -> Any:
    size = len(groups)
    # Narrow indices carry through every product, and make each faster.
    starts = np.arange(size + 1, dtype=np.int32)
    return sparse.csr_array((np.ones(size), groups.astype(np.int32), starts))


def _coarsened(weights: Any, rng: np.random.Generator) -> tuple[Indices, Any]:
    """Groups of about ten vertices, and the graph between the groups."""
    groups, degrees = np.arange(weights.shape[0]), weights.sum(axis=1)
    for _ in range(2):
        merged = _along_heaviest_edges(weights, np.bincount(groups, degrees), rng)
        members = _membership(merged)
        weights = _product(members.T.tocsr(), _product(weights, members))
        weights = weights - sparse.diags_array(weights.diagonal())
        groups = merged[groups]
    return groups, weights


def _along_heaviest_edges(weights: Any, volumes: Any, rng: np.random.Generator) -> Indices:
    """Each vertex joins its strongest neighbour, unless even that edge is a weak cut.

    A vertex may be a group already. Its volume then counts the edges within it too.
    """
    size, counts = weights.shape[0], np.diff(weights.indptr)
    linked = np.flatnonzero(counts)
    # Dividing by the degree keeps hubs from swallowing everything; the noise breaks ties.
    appeal = rng.uniform(1, 1.01, size) / np.sqrt(weights.sum(axis=1))
    strength = weights.data * appeal[weights.indices]
    best = np.maximum.reduceat(strength, weights.indptr[linked])
    edges = np.flatnonzero(strength == np.repeat(best, counts[linked]))
    own, other = np.searchsorted(weights.indptr, edges, "right") - 1, weights.indices[edges]
    # A step across a group is out of the coarse level's reach, and relaxation removes it this fast.
    pace = weights.data[edges] / volumes[own] + weights.data[edges] / volumes[other]
    is_firm = pace >= _FIRM * np.median(pace) if len(pace) else pace > 0
    ends = own[is_firm], other[is_firm]
    forest = sparse.csr_array((np.ones(len(ends[0])), ends), shape=(size, size))
    return np.asarray(connected_components(forest, directed=False)[1])
