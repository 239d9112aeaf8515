"""Factor H = TᵀZᵀWZT + I on a block design, where the coefficients are T·u and u has a ridge of 1.

Columns under no `Ridge` are free: there T is the identity, and nothing is added.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import lapack

from fitproof.arrays import Floats, Indices
from fitproof.lazy import lazy
from fitproof.operators.curved import CurvedMatrix
from fitproof.operators.grouped.design import (
    BlockDesign,
    Products,
    block_diagonal,
    symmetric,
)
from fitproof.operators.grouped.stages import (
    MANY_PAIRS,
    Stage,
    by_level,
    dense_rest,
    eliminated,
    substituted,
)
from fitproof.operators.levels import times
from fitproof.threads import in_cache, map_threads, split


@dataclass(frozen=True, eq=False)
class Ridge:
    """From `start` on, each of `count` levels has the coefficients `scale`·u."""

    start: int
    count: int
    scale: Floats

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.count * len(self.scale))

    def of(self, vectors: NDArray[Any]) -> NDArray[Any]:
        """Its rows, by level."""
        return vectors[self.span].reshape(self.count, len(self.scale), *vectors.shape[1:])


def scaled(ridges: Sequence[Ridge], u: Floats, transposed: bool = False) -> Floats:
    """T or its transpose, times a vector or the columns of a matrix."""
    found = u.copy()
    for ridge in ridges:
        scale, own = ridge.scale.T if transposed else ridge.scale, ridge.of(u)
        if len(scale) == 1:
            found[ridge.span] *= scale.item()
        else:
            product = own @ scale.T if u.ndim == 1 else scale @ own
            found[ridge.span] = product.reshape(-1, *u.shape[1:])
    return found


def _both_sides(ridges: Sequence[Ridge], M: Floats, transposed: bool) -> Floats:
    """TᵀMT or TMTᵀ, for a symmetric M."""
    if any(len(ridge.scale) > 1 for ridge in ridges):
        return scaled(ridges, scaled(ridges, M, transposed).T, transposed)
    diagonal = scaled(ridges, np.ones(len(M)))
    found = M * diagonal
    found *= diagonal[:, None]
    return found


@dataclass(frozen=True, eq=False)
class RidgedFactor:
    """The stages, and then Cholesky's factor of all that is left.

    Attributes
    ----------
    late
        The ridges after the stages, numbered from there.
    held
        So many of the last columns are no unknowns, and count as zeros.
    """

    design: BlockDesign
    stages: list[Stage]
    late: list[Ridge]
    triangle: Floats
    held: int = 0

    @classmethod
    def of(cls, design: BlockDesign, products: Products, ridges: Sequence[Ridge]) -> "RidgedFactor":
        """Raises LinAlgError where rounding leaves H indefinite."""
        by_start, first = {each.start: each.scale for each in ridges}, design.ends[design.stages]
        stages, left = eliminated(products, [by_start[at] for at in design.ends[: design.stages]])
        late = [replace(each, start=each.start - first) for each in ridges if each.start >= first]
        gram = _both_sides(late, dense_rest(stages, left), transposed=True)
        for ridge in late:
            gram.ravel()[:: len(gram) + 1][ridge.span] += 1
        triangle, failed = lapack.dpotrf(gram.T, overwrite_a=True) if len(gram) else (gram, 0)
        if failed or not np.isfinite(triangle.diagonal()).all():
            raise np.linalg.LinAlgError
        return cls(design, stages, late, triangle)

    def holding(self, count: int) -> "RidgedFactor":
        return replace(self, held=count) if count != self.held else self

    @lazy
    def _leading(self) -> Floats:
        size = len(self.triangle) - self.held
        return np.asfortranarray(self.triangle[:size, :size])

    @property
    def log_determinant(self) -> float:
        own = (np.log(each.whitener.diagonal(0, 1, 2)).sum() for each in self.stages)
        return 2 * float(np.log(self._leading.diagonal()).sum() - sum(own))

    def solve(self, g: Floats) -> Floats:
        """H⁻¹g, for a vector or for columns."""

        def solve_rest(own: Floats, taken: Floats) -> tuple[Floats, Floats]:
            u, size = own - scaled(self.late, taken, transposed=True), len(self._leading)
            u[size:] = 0
            if size:
                u[:size] = lapack.dpotrs(self._leading, u[:size])[0]
            return u, scaled(self.late, u)

        return substituted(self.stages, g.reshape(len(g), -1), solve_rest).reshape(g.shape)

    def last_root(self, count: int) -> Floats:
        """A root of the last columns' part of H⁻¹."""
        corner = self.triangle[len(self.triangle) - count :, len(self.triangle) - count :]
        return np.asarray(lapack.dtrtri(corner)[0]) if count else corner

    @lazy
    def inverse(self) -> "Inverse":
        """By Takahashi's recurrence, from the last columns back."""
        late, size = np.zeros(self.triangle.shape), len(self._leading)
        if size:
            upper = lapack.dpotri(self._leading)[0]
            np.add(upper, upper.T, out=late[:size, :size])
            late.ravel()[:: len(late) + 1] /= 2
        found = Inverse(self.design, late, _both_sides(self.late, late, transposed=False), ())
        for stage in self.stages[::-1]:
            found = replace(found, stages=(_stage_inverse(stage, found), *found.stages))
        return found


class _StageInverse(NamedTuple):
    """A stage's rows of the inverse: `own` for u, and the rest for the coefficients."""

    own: Floats
    squares: Floats
    links: Any
    edge: Floats


@dataclass(frozen=True, eq=False)
class Inverse:
    """H⁻¹ where columns share a row. After the stages it is `late`, and `dense` is T·late·Tᵀ."""

    design: BlockDesign
    late: Floats
    dense: Floats
    stages: tuple[_StageInverse, ...]

    @property
    def wide(self) -> int:
        return len(self.dense) - self.design.border.shape[1]

    def squares(self, ridge: Ridge) -> Floats:
        """Each level's own square of H⁻¹."""
        ends = self.design.ends[: len(self.stages) + 1]
        if ridge.start < ends[-1]:
            return self.stages[ends.index(ridge.start)].own
        places = ridge.of(np.arange(self.design.size)) - ends[-1]
        return np.asarray(self.late[places[:, :, None], places[:, None]])

    @lazy
    def edge(self) -> Floats:
        """Every column so far against the border."""
        return np.vstack([*(each.edge for each in self.stages), self.dense[:, self.wide :]])

    def _at(self, rows: Indices, columns: Indices) -> Floats:
        """Entries of T·H⁻¹·Tᵀ. The rows are of one block, and the columns of it or a later one."""
        ends, border = self.design.ends, self.design.ends[-1]
        if columns.min() >= border:
            return np.asarray(self.edge[rows, columns - border])
        k = int(np.searchsorted(ends, rows[0], "right")) - 1
        if k >= len(self.stages):
            first = ends[len(self.stages)]
            return np.asarray(self.dense[rows - first, columns - first])
        stage, depth = self.stages[k], self.stages[k].own.shape[1]
        if columns[0] < ends[k + 1]:
            return np.asarray(
                stage.squares.reshape(-1, depth)[rows - ends[k], (columns - ends[k]) % depth]
            )
        return np.asarray(stage.links[rows - ends[k], columns - ends[k + 1]]).ravel()

    def variances(self) -> Floats:
        """zᵀ·T·H⁻¹·Tᵀ·z for each row z of the design."""
        whole, border = self.design.straight, self.design.ends[-1]
        found, entries = np.zeros(whole.shape[0]), []
        for factor in whole.factors:
            places, values = factor.places[factor.codes], factor.values
            if factor.places.min() < 0:  # A reference level has no column.
                values, places = (
                    factor.scaled((places >= 0).astype(float)),
                    np.maximum(places, border),
                )
            entries.append((places, 1.0 if values is None else values))
        for (rows, a), (columns, b) in combinations_with_replacement(entries, 2):
            found += (1 + (rows is not columns)) * a * b * self._at(rows, columns)
        if isinstance(curved := self.design.border, CurvedMatrix):
            for places, sizes in entries:
                found += 2 * sizes * curved.apply_by_row(self.edge[:border], places)
            return found + curved.quadratic(self.edge[border:])
        edge = self.edge[:, whole.places - border]
        used = np.flatnonzero(edge.any(axis=0))
        if len(used):
            numbers, edge = whole.numbers.dense()[:, used], edge[:, used]
            pulls = numbers @ edge[whole.places[used]]
            for places, sizes in entries:
                pulls += 2 * np.reshape(sizes, (-1, 1)) * edge[places]
            found += np.einsum("ij,ij->i", numbers, pulls)
        return found


def _stage_inverse(stage: Stage, later: Inverse) -> _StageInverse:
    """With B its rows and V the later columns' inverse, it has L⁻ᵀ(I + BVBᵀ)L⁻¹ and -RBV."""
    links, width, (count, depth, _) = stage.links, stage.links.shape[1], stage.root.shape
    edge = stage.apply(later.edge)
    by_level_edge, own_edge = (each.reshape(count, depth, -1) for each in (edge, stage.edge))
    inner = np.einsum("lik,ljk->lij", by_level_edge, own_edge) + np.eye(depth)
    beside = stage.pattern
    if width:
        beside = sparse.csr_array(
            (_sampled(stage, later), beside.indices, beside.indptr), beside.shape
        )
        for i, j in np.ndindex(depth, depth):
            pair = (beside, links) if depth == 1 else (beside[i::depth], links[j::depth])
            inner[:, i, j] += pair[0].multiply(pair[1]).sum(axis=1)
        beside = -(block_diagonal(stage.root) @ beside)
        beside.sort_indices()
    own = times(stage.whitener.swapaxes(1, 2), times(inner, stage.whitener))
    squares = (own.reshape(count, -1) @ np.kron(stage.scale, stage.scale).T).reshape(own.shape)
    return _StageInverse(own, squares, beside, -by_level(stage.root, edge))


def _sampled(stage: Stage, later: Inverse) -> Floats:
    """BV at the stage's own entries."""
    pattern, links, width = stage.pattern, stage.links, stage.links.shape[1]
    rows, columns = np.arange(stage.size).repeat(np.diff(pattern.indptr)), pattern.indices
    found = np.empty(pattern.nnz)
    if later.stages:
        squares = [block_diagonal(each.squares) for each in later.stages]
        squares += [sparse.csr_array(later.dense[: later.wide, : later.wide])] * bool(later.wide)
        inner = symmetric(squares, [each.links for each in later.stages])
        for part in split(stage.size, 1 + links.nnz * later.wide // MANY_PAIRS):
            own = slice(pattern.indptr[part.start], pattern.indptr[part.stop])
            found[own] = (links[part] @ inner)[rows[own] - part.start, columns[own]]
    elif links.nnz * width > 10 * MANY_PAIRS:
        from fitproof.kernels.sampled import sampled_product

        at, starts, wanted, firsts = (
            np.asarray(each, np.int32)
            for each in (links.indices, links.indptr, columns, pattern.indptr)
        )

        def fill(part: slice) -> None:
            ends = slice(part.start, part.stop + 1)
            sampled_product(found, later.dense, links.data, at, starts[ends], wanted, firsts[ends])

        map_threads(fill, split(stage.size, 16))
    else:
        found = (links @ later.dense[:width, :width])[rows, columns]
    for part in in_cache(pattern.nnz, stage.edge.shape[1]):
        found[part] += np.einsum("ij,ij->i", stage.edge[rows[part]], later.edge[columns[part]])
    return found
