"""The normal form that solvers and the certificate share."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import EPS, Floats, Mask, norm
from fitproof.functions.kinked import Kinked, Piecewise
from fitproof.functions.nonconvex import Whole
from fitproof.functions.norm_cones import NormCones
from fitproof.functions.smooth import SmoothFunction
from fitproof.functions.spectral import NuclearNorm, SemidefiniteCone, symmetric
from fitproof.lazy import lazy
from fitproof.operators.design import Design
from fitproof.operators.matrix import Matrix
from fitproof.operators.sparse import Identity, SparseMatrix, picker
from fitproof.operators.stacked import Padded
from fitproof.program.least_squares import LeastSquares
from fitproof.program.natural_sizes import natural_sizes
from fitproof.program.point import Iterate, Point, SmoothLoss, holds_wild
from fitproof.program.separable import Separable

# Constraints other than simple bounds hold to this share of their scale.
FEASIBLE = 1e-9
# On zeros and ones they hold to the rounding of a sum, such as that of 0.1 + 0.2 against 0.3.
EXACT = 32 * EPS
# A refinement that has stalled on rounding still steps by a few units in θ's last place.
_LONGEST_TAIL = 16 * EPS
# Columns this far apart are in different units, which the rows tell only to within a factor.
_FAR_APART, _LOOSE = 1e7, 1e3


@dataclass(frozen=True, eq=False)
class Piece:
    """weight·f(Aθ + offset), or with a `limit` the constraint f(Aθ + offset) ≤ limit.

    Attributes
    ----------
    function
        A `Kinked` or a `SmoothFunction`.
    design
        A. A penalty's matrix is `Padded`, so that it passes over the intercepts.
    label
        What the user wrote, for messages.
    ceiling
        Beside wild data: the most that a coefficient counts for in a row that it has no part in.
    is_distance
        Whether a penalty has an offset. It is then solved as a loss is, and has no `transform`.
    """

    function: Any
    design: Design
    offset: Floats | None = None
    weight: float = 1.0
    limit: float | None = None
    label: str = ""
    ceiling: float = np.inf
    is_distance: bool = False

    @classmethod
    def of(cls, loss: SmoothLoss) -> "Piece":
        piece = cls(loss.function, loss.design, loss.offset)
        if "has_wild_rows" in loss.__dict__:
            piece.__dict__["has_wild_rows"] = loss.has_wild_rows
        return piece

    @lazy
    def is_smooth(self) -> bool:
        return isinstance(self.function, SmoothFunction)

    @lazy
    def is_constraint(self) -> bool:
        function = self.function
        return self.limit is not None or (isinstance(function, Kinked) and function.has_constraints)

    @lazy
    def has_wild_rows(self) -> bool:
        """Whether a target, an offset or a weight is wild."""
        if self.is_smooth:
            return SmoothLoss(self.function, self.design, self.offset).has_wild_rows
        if self.offset is None or not isinstance(self.function, Kinked):
            return False
        return holds_wild(self.offset, self.function.steepness(len(self.offset)))

    @property
    def transform(self) -> Any:
        """A penalty's matrix on the coefficients alone; None for a loss."""
        matrix: Any = self.design.matrix
        return matrix.inner if self.is_on_coefficients and not self.is_distance else None

    @property
    def is_on_coefficients(self) -> bool:
        """Whether it is a penalty, a cost or a linear constraint, and so holds no data."""
        return isinstance(self.design.matrix, Padded)

    @lazy
    def diagonal(self) -> Floats | None:
        """The scale of each coefficient, for a penalty whose matrix only rescales them."""
        matrix = self.transform
        if not isinstance(matrix, SparseMatrix) or matrix.shape[0] != matrix.shape[1]:
            return None
        if isinstance(matrix, Identity):
            return np.ones(matrix.shape[0])
        scale: Floats = matrix.csc.diagonal()
        return scale if np.count_nonzero(scale) == np.count_nonzero(matrix.csc.data) else None

    @lazy
    def weighted(self) -> Any:
        """weight·f, for a kinked f."""
        assert isinstance(self.function, Kinked)
        return self.function.scaled(self.weight)

    def in_units(self, scale: Floats) -> "Piece":
        """A penalty on scale·θ."""
        skip = len(scale) - self.transform.shape[1]
        inner = SparseMatrix(self.transform.compressed() @ sparse.diags_array(scale[skip:]))
        return replace(self, design=Design.of(Padded(inner, skip)))

    def argument(self, theta: Floats) -> Floats:
        z = self.design.apply(theta)
        return z if self.offset is None else z + self.offset

    def level(self, z: Floats) -> float:
        """f(z), without the weight."""
        return float(self.function.evaluate(z)[0] if self.is_smooth else self.function.value(z))

    def value_at(self, theta: Floats) -> float:
        """What the piece adds to the objective."""
        if self.limit is not None or (
            isinstance(self.function, Piecewise) and self.function.is_flat
        ):
            return 0.0
        return self.weight * self.level(self.argument(theta))

    def violation(self, theta: Floats) -> float:
        """By what share of its own scale a constraint is broken."""
        if not self.is_constraint:
            return 0.0
        z = self.argument(theta)
        if self.limit is not None:
            return max(self.level(z) - self.limit, 0.0) / abs(self.limit)
        broken = self.function.violation(z)
        # The rows' shares add up, as their effects on the answer do.
        return float((broken / self.reach(theta))[broken > 0].sum()) if broken.any() else 0.0

    def breach(self, theta: Floats) -> float:
        """By how much a constraint is broken at worst, in its own units."""
        z = self.argument(theta)
        if self.limit is not None:
            return self.level(z) - self.limit
        is_kinked = isinstance(self.function, Kinked)
        return float(self.function.violation(z).max()) if is_kinked else self.violation(theta)

    def exact_violation(self, theta: Floats, is_whole: Mask) -> float:
        """As `violation`, where the terms in whole numbers may be off only by rounding."""
        if not (self.is_smooth or isinstance(self.function, Kinked)) or self.design.intercept:
            return self.violation(theta)
        if not self.is_constraint:
            return 0.0
        matrix = self.design.matrix
        is_all_whole = is_whole[matrix.skip if isinstance(matrix, Padded) else 0 :].all()
        if self.limit is not None and not is_all_whole:
            return self.violation(theta)
        z = self.argument(theta)
        terms = self.design.matrix.absolute_apply(np.abs(theta))
        terms += 0.0 if self.offset is None else np.abs(self.offset)
        if self.limit is not None:
            slopes = (
                self.function.evaluate(z)[1] if self.is_smooth else self.function.steepness(len(z))
            )
            broken = np.array([self.level(z) - self.limit])
            terms = np.array([self.limit + np.abs(slopes) @ terms])
        else:
            broken = self.function.violation(z)
        # Whole numbers add up without rounding, as far as 2⁵³.
        is_exact = (broken == np.round(broken)) & (terms == np.round(terms)) & (terms <= 2.0**53)
        if self.limit is None and is_all_whole:  # An entry may be the dust of the row's others.
            terms += self.design.matrix.absolute_apply(np.full(len(theta), 1 / 32))
        allowed = np.minimum(EXACT * terms, np.where(is_exact, 0.5, np.inf))
        if self.limit is None and (amounts := np.abs(theta) * ~is_whole).any():
            amounts = self._with_others(amounts) * ~is_whole
            allowed += FEASIBLE * self.design.matrix.absolute_apply(amounts)
        return min(FEASIBLE * float((broken / allowed)[broken > 0].max(initial=0)), 1.0)

    def reach(self, theta: Floats) -> Floats:
        """The size of the terms that make up each entry of z, and of z as a whole."""
        first = int(self.design.intercept)
        terms = self.design.matrix.absolute_apply(self._with_others(np.abs(theta))[first:])
        terms += np.abs(theta[:first]).sum()
        terms = terms if self.offset is None else terms + np.abs(self.offset)
        return self.function.evened(terms) if isinstance(self.function, NormCones) else terms

    def _with_others(self, sizes: Floats) -> Floats:
        """A row whose own terms all vanish can be wrong only by the rounding of the others."""
        capped = np.minimum(sizes, self.ceiling)
        others: Any = norm(capped)
        if (units := self.far_units) is not None:
            others = np.minimum(others, _LOOSE * norm(capped / units) * units)
        return np.asarray(sizes + 1e-5 * others)

    @lazy
    def far_units(self) -> Floats | None:
        """The unknowns' own, if they are so far apart that one's rounding could hide another."""
        if not (isinstance(self.function, Kinked) and self.design.matrix.is_explicit):
            return None
        squares = self.design.squared_norms(None)
        if squares.max(initial=0) <= _FAR_APART**2 * squares.min(where=squares > 0, initial=np.inf):
            return None
        has_row_units = self.is_constraint and isinstance(self.function, Piecewise)
        if not has_row_units:
            return np.asarray(np.where(squares > 0, squares, squares[squares > 0].min()) ** -0.5)
        sides = [] if self.offset is None else [self.offset]
        units = natural_sizes(self.design.compressed().tocsc(), sides, [])
        return np.where(squares > 0, units, units.max())


@dataclass(frozen=True, eq=False)
class Program:
    """Minimise loss(θ) + penalty(θ) + Σ pieces(θ).

    The smooth loss and the separable penalty stand apart because most problems have nothing else.
    One that `is_step` is a solver's model of another program, and none of its numbers is wild data.
    """

    loss: SmoothLoss
    penalty: Separable
    pieces: tuple[Piece, ...] = ()
    is_step: bool = False

    @property
    def strength(self) -> float:
        """Where on a path this program lies."""
        return self.penalty.strength

    @property
    def has_loss(self) -> bool:
        return not isinstance(self.loss, NoLoss)

    @lazy
    def with_loss(self) -> tuple[Piece, ...]:
        """The pieces, after the loss as one more if there is a loss."""
        return (Piece.of(self.loss), *self.pieces) if self.has_loss else self.pieces

    @lazy
    def is_whole(self) -> Mask | None:
        """Which entries of θ are held to whole numbers, if any are."""
        masks = [piece.function.which for piece in self.pieces if isinstance(piece.function, Whole)]
        if not masks:
            return None
        return np.pad(np.any(masks, axis=0), (self.loss.size - len(masks[0]), 0))

    @property
    def matrices(self) -> list[Matrix]:
        return [self.loss.design.matrix, *(piece.design.matrix for piece in self.pieces)]

    def plus(self, other: "Program", strength: float) -> "Program":
        """With strength times the other's penalties added."""
        added = (replace(piece, weight=strength * piece.weight) for piece in other.pieces)
        pieces = self.pieces + (tuple(added) if strength else ())
        return Program(self.loss, self.penalty.plus(other.penalty, strength), pieces)

    def constraints_alone(self) -> "Program":
        held = tuple(piece for piece in self.pieces if piece.is_constraint)
        return Program(NoLoss.on_unknowns(self.loss.size), self.penalty.bounds(), held)

    def in_units(self, scale: Floats) -> "Program":
        """With the penalties on scale·θ. Losses and constraints stay on θ."""
        pieces = (
            p if p.transform is None or p.is_constraint else p.in_units(scale) for p in self.pieces
        )
        return Program(self.loss, self.penalty.in_units(scale), tuple(pieces))

    def accepted(self, offered: Iterate) -> Point:
        """A solver's answer as one that can be judged: the loss's own, and within the bounds.

        The user gets θ + tail, and the certificate sees only θ, so a tail must be mere rounding.
        """
        point, h = self.loss.own(offered), self.penalty
        if h.has_bounds and ((point.theta < h.lower) | (point.theta > h.upper)).any():
            duals, point = point.duals, self.loss.at(h.project(point.theta))
            point.duals = duals
        if point.tail is None or self._is_rounding(point.theta, point.tail):
            return point
        return point.with_tail(None)

    def _is_rounding(self, theta: Floats, change: Floats) -> bool:
        """Whether no term, on its own scale, can tell a change from θ's rounding."""
        h, moved = self.penalty, theta + change
        if h.has_bounds and (h.project(moved) != moved).any():
            return False
        squares = [h.l2] * h.has_l2 + [piece.design.squared_norms(None) for piece in self.pieces]
        scales = [self.loss.norms, *[h.l1] * h.has_l1, *map(np.sqrt, squares)]
        return all(norm(each * change) <= _LONGEST_TAIL * norm(each * theta) for each in scales)

    def objective(self, point: Point) -> float:
        total = point.value + self.penalty.value(point.theta)
        for piece in self.pieces:
            total += piece.value_at(point.theta)
        return total

    def violation(self, theta: Floats) -> float:
        return max(self.violations(theta), default=0.0)

    def violations(self, theta: Floats) -> list[float]:
        """By what share of its own scale each piece is broken."""
        if self.is_whole is not None:
            return [piece.exact_violation(theta, self.is_whole) for piece in self.pieces]
        return [piece.violation(theta) for piece in self.pieces]

    @lazy
    def separable_pieces(self) -> list[Piece]:
        """The L1 penalty and the bounds as pieces, each row of which picks one coefficient."""
        h = self.penalty
        zero, endless = np.zeros(len(h.l1)), np.full(len(h.l1), np.inf)
        loose = h.lower < h.upper
        kinds = (
            (loose & (h.l1 > 0), -h.l1, h.l1, zero),
            (loose & np.isfinite(h.lower), -endless, zero, h.lower),
            (loose & np.isfinite(h.upper), zero, endless, h.upper),
        )
        return [
            Piece(Piecewise(low[at], high[at]), Design.of(picker(at)), -kink[at])
            for at, low, high, kink in kinds
            if at.any()
        ]


class NoLoss(LeastSquares):
    """The zero function, for a program with no smooth loss."""

    @classmethod
    def on_unknowns(cls, size: int) -> LeastSquares:
        return cls.of(Design.of(_no_entries(size)), np.zeros(1), None)

    def predictors(self, theta: Floats) -> Floats:
        return np.zeros((*theta.shape[:-1], 1))


@lru_cache(maxsize=8)
def _no_entries(size: int) -> Matrix:
    """SciPy takes as long to make one as a small program takes to solve."""
    return SparseMatrix(sparse.csc_array((1, size)))


def with_exact_spectrum(piece: Piece, theta: Floats, share: float) -> Floats:
    """θ without the singular values, or eigenvalues, that are below this share of the largest.

    It is θ itself for a piece that is not about them.
    """
    function = piece.function
    if not (
        isinstance(function, NuclearNorm | SemidefiniteCone)
        and isinstance(piece.transform, Identity)
        and np.isfinite(theta).all()
    ):
        return theta
    z = theta[len(theta) - piece.design.shape[0] :]
    if isinstance(function, SemidefiniteCone):
        values, vectors = np.linalg.eigh(symmetric(z, function.side))
        root = vectors * np.sqrt(np.where(values > share * abs(values[-1]), values, 0))
        return np.append(theta[: -len(z)], root @ root.T)
    left, sizes, right = np.linalg.svd(z.reshape(function.shape), full_matrices=False)
    return np.append(
        theta[: -len(z)], (left * np.where(sizes > share * sizes[0], sizes, 0)) @ right
    )
