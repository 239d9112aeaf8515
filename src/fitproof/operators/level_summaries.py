"""A `Triangle` for rows with a factor of many levels, in memory that follows the levels."""

from dataclasses import dataclass, replace

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.operators.coded import CodedMatrix, Codes, with_zero
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.levels import inverse_lower
from fitproof.operators.matrix import Matrix
from fitproof.operators.split import Split, widest_of
from fitproof.operators.summaries import Triangle, square_factor
from fitproof.operators.within import Within


@dataclass(frozen=True, eq=False)
class LevelTriangle:
    """Each level's own triangle over [1, its slopes' entries], beside the other columns.

    What the levels leave of those others is pooled, in `within`. Every level of the factor is here,
    whether or not it has a column. Only columns of numbers may be shifted.

    Attributes
    ----------
    own, cross
        For each level, the triangle, and its rows' continuation over the other columns.
    places, others
        The matrix's column for each of a level's own, or -1; and those of the others.
    """

    own: Floats
    cross: Floats
    within: Floats
    places: Indices
    others: Indices
    shift: Floats

    @classmethod
    def of(cls, matrix: CodedMatrix, weights: Floats | None, shift: Floats) -> "LevelTriangle":
        """`matrix` has been shifted."""
        layers = widest_of(matrix)
        if layers[0].values is not None:
            layers.insert(0, Codes(layers[0].codes, np.full(len(layers[0].places), -1)))
        places = np.column_stack([each.places for each in layers])
        others = np.setdiff1d(np.arange(matrix.shape[1]), places)
        values, rest = tuple(each.values for each in layers), Design.of(matrix.columns(others))
        split = Split(layers[0].codes, np.zeros_like(places), values, others, rest)
        left = Within(split, weights, np.zeros(places.shape), np.zeros(len(others)))
        means, within = left.root()
        sizes = np.sqrt(np.where(left.squares < np.inf, left.squares, 0))[:, :, None]
        own = inverse_lower(left.mixing.swapaxes(1, 2)).swapaxes(1, 2) * sizes
        return cls(own, means * sizes, within, places, others, shift)

    def __add__(self, other: "LevelTriangle") -> "LevelTriangle":
        """Givens's rotations take the other's rows into each level's triangle."""
        depth, met = self.own.shape[1], np.flatnonzero(other.own[:, 0, 0])
        top, low = (np.concatenate([t.own[met], t.cross[met]], axis=2) for t in (self, other))
        for i in range(depth):
            for j in range(i, depth):
                a, b = top[:, j], low[:, i]
                size = np.hypot(a[:, j], b[:, j])[:, None]
                cosine = np.divide(a[:, j, None], size, np.ones(size.shape), where=size > 0)
                sine = np.divide(b[:, j, None], size, np.zeros(size.shape), where=size > 0)
                top[:, j], low[:, i] = cosine * a + sine * b, cosine * b - sine * a
                low[:, i, j] = 0
        own, cross = self.own.copy(), self.cross.copy()
        own[met], cross[met] = top[:, :, :depth], top[:, :, depth:]
        left = low[:, :, depth:].reshape(len(met) * depth, len(self.others))
        within = square_factor(np.vstack([self.within, other.within, left[left.any(axis=1)]]))
        return replace(self, own=own, cross=cross, within=within)

    @property
    def entries(self) -> int:
        return self.own.size + self.cross.size + self.within.size

    @property
    def largest(self) -> float:
        return float(
            np.max([np.abs(a).max(initial=0) for a in (self.own, self.cross, self.within)])
        )

    @property
    def weight(self) -> float:
        return float(np.square(self.own[:, 0, 0]).sum())

    def times(self, thetas: Floats) -> Floats:
        """For each θ over [1, the columns], a vector as long as the weighted predictions are."""
        own, others = self._parts(thetas)
        levels = np.einsum("lij,...lj->...li", self.own, own).reshape(*thetas.shape[:-1], -1)
        levels += others @ self.cross.reshape(self.places.size, len(self.others)).T
        return np.concatenate([levels, others @ self.within.T], axis=-1)

    def _parts(self, thetas: Floats) -> tuple[Floats, Floats]:
        own = with_zero(thetas[..., 1:])[..., self.places]
        own[..., 0] += thetas[..., :1]
        return own, thetas[..., 1 + self.others]

    def with_target(self, theta: Floats) -> "LevelTriangle":
        """With a last column of θ's predictions."""
        levels, within = np.split(self.times(theta), [self.places.size])
        return replace(
            self,
            cross=np.concatenate([self.cross, levels.reshape(-1, self.own.shape[1], 1)], axis=2),
            within=np.column_stack([self.within, within]),
            others=np.append(self.others, len(self.shift)),
            shift=np.append(self.shift, 0),
        )

    def rows(self) -> tuple[CodedMatrix, Floats]:
        """Shifted rows and weights with the same cross-products.

        Each level is its mean, plus and minus each of its spreads. The heaviest has those that are
        within the levels too.
        """
        depth, sizes = self.own.shape[1], self.own[:, 0, 0]
        both, heaviest = np.concatenate([self.own, self.cross], axis=2), int(sizes.argmax())
        met, within = np.flatnonzero(sizes), np.pad(self.within, ((0, 0), (depth, 0)))
        codes = np.append(met.repeat(depth - 1), np.full(len(within), heaviest))
        spreads = np.vstack([both[met, 1:].reshape(-1, both.shape[2]), within])
        codes, spreads = codes[spreads.any(axis=1)], spreads[spreads.any(axis=1)]
        counts = np.bincount(codes, minlength=len(sizes))
        spreads *= (np.sqrt(counts[codes]) / sizes[codes])[:, None]
        alone = met[counts[met] == 0]
        codes = np.concatenate([alone, codes, codes])
        rows = both[codes, 0] / sizes[codes, None]
        rows[len(alone) :] += np.vstack([spreads, -spreads])
        factors = [
            Codes(codes, places, rows[:, j].copy() if j else None, "levels")
            for j, places in enumerate(self.places.T)
            if places.max() >= 0
        ]
        numbers = DenseMatrix(np.asfortranarray(rows[:, depth:]))
        weights = sizes[codes] ** 2 / np.maximum(2 * counts[codes], 1)
        return CodedMatrix(numbers, self.others, factors, len(self.shift)), weights

    def columns(self, columns: list[int]) -> "LevelTriangle":
        places = np.full(len(self.shift) + 1, -1)
        places[columns] = np.arange(len(columns))
        kept = np.flatnonzero(places[self.others] >= 0)
        cross, within, others = self.cross[:, :, kept], self.within[:, kept], self.others[kept]
        within = within if len(kept) == len(self.others) else square_factor(within)
        rest = places[self.places], places[others], self.shift[columns]
        return LevelTriangle(self.own, cross, within, *rest)


Summary = Triangle | LevelTriangle


def rows_of(triangle: Summary, is_shifted: bool = True) -> tuple[Matrix, Floats, Floats]:
    """A few rows with the same cross-products: their columns, their last column, their weights."""
    (rows, weights), shift = triangle.rows(), triangle.shift * (not is_shifted)
    if not isinstance(rows, CodedMatrix):
        return DenseMatrix(rows[:, :-1] + shift[:-1]), rows[:, -1] + shift[-1], weights
    numbers = rows.numbers.dense() + shift[rows.places]
    X = CodedMatrix(DenseMatrix(numbers[:, :-1]), rows.places[:-1], rows.factors, len(shift) - 1)
    return X, numbers[:, -1], weights
