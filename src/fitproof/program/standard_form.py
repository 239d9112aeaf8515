"""A linear or quadratic program as the matrices that libraries take."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Mask
from fitproof.functions.kinked import MaxAbs, Piecewise
from fitproof.lazy import lazy
from fitproof.operators.design import Design
from fitproof.operators.sparse import entries_of, picker
from fitproof.program.point import Dual
from fitproof.program.program import Piece, Program
from fitproof.program.smooth_part import is_linear, square_of

_NONE = np.zeros(0)
# Each round of equilibration halves the exponents' spread.
_BALANCING_ROUNDS = 6
_UNREACHED = 1e-7
_USUAL = 2.0**8
_SMALL_WHOLE = 1e4


def is_piecewise_linear(piece: Piece) -> bool:
    return isinstance(piece.function, Piecewise | MaxAbs) and piece.design.matrix.is_explicit


@dataclass(frozen=True, eq=False)
class StandardForm:
    """Minimise ½ vᵀQv + cost·v + constant, with low ≤ A v ≤ high and lower ≤ v ≤ upper.

    v is θ, followed by the amounts by which the rows of kinked terms go over and under, each in
    its row's own unit. A row's dual y is positive where `high` binds, so that Q v + cost + Aᵀy is
    the reduced cost.

    Attributes
    ----------
    Q
        Dense or sparse; None in a linear program.
    A
        Sparse, by columns.
    ends
        Where the rows of each of the program's pieces end.
    """

    Q: Any
    cost: Floats
    constant: float
    A: Any
    low: Floats
    high: Floats
    lower: Floats
    upper: Floats
    ends: Sequence[int]

    @classmethod
    def of(cls, program: Program) -> "StandardForm":
        """For a program whose loss and pieces are all quadratic or piecewise linear."""
        h, size = program.penalty, program.loss.size
        signs = 1.0 * (h.lower >= 0) - (h.upper <= 0)
        loss = program.with_loss[: program.has_loss]
        pieces = *program.pieces, *loss, *_kinks(h.l1 * (signs == 0))
        blocks = [_Block.of(piece) for piece in pieces]
        extra = np.concatenate([_NONE, *(block.cost for block in blocks)])
        held = [block for block in blocks if len(block.low)]
        A = _stacked([block.A for block in held], size)
        if len(extra):
            A = sparse.hstack([A, sparse.block_diag([b.own for b in held])], format="csc")
        squares = [block.Q for block in blocks if block.Q is not None]
        squares += [sparse.diags_array(h.l2, format="csc")] if h.has_l2 else []
        Q = sum(squares[1:], squares[0]) if squares else None
        if Q is not None and len(extra):
            Q = sparse.block_diag([Q, sparse.csc_array((len(extra),) * 2)])
        return cls(
            sparse.csc_array(Q) if sparse.issparse(Q) else Q,
            np.append(sum((block.linear for block in blocks), h.l1 * signs), extra),
            sum(block.constant for block in blocks),
            A,
            np.concatenate([_NONE, *(block.low for block in held)]),
            np.concatenate([_NONE, *(block.high for block in held)]),
            np.append(h.lower, 0 * extra),
            np.append(h.upper, np.full(len(extra), np.inf)),
            np.cumsum([len(block.low) for block in blocks]).tolist(),
        )

    def duals(self, program: Program, y: Floats) -> list[Dual]:
        """Each piece's dual, from those of the rows."""
        found = []
        for piece, u in zip(program.pieces, np.split(y, self.ends), strict=False):
            u, multiplier = (u, 0.0) if piece.limit is None else (u[:-1], float(u[-1]))
            if piece.is_smooth or is_linear(piece):
                found.append(Dual(None if piece.is_smooth else piece.weighted.low))
            elif isinstance(piece.function, MaxAbs):
                found.append(Dual(np.subtract(*np.split(u, 2)), multiplier))
            else:
                found.append(Dual(u, multiplier))
        return found

    @lazy
    def At(self) -> Any:
        return self.A.T

    def whole_rows(self) -> Mask:
        """Those whose entries and sides are all small whole numbers."""

        def is_odd(values: Floats) -> Mask:
            return np.asarray((values != np.round(values)) | (np.abs(values) > _SMALL_WHOLE))

        odd = np.bincount(self.A.indices, is_odd(self.A.data), len(self.low)) > 0
        for side in (self.low, self.high):
            odd |= np.isfinite(side) & is_odd(side)
        return ~odd

    def bend(self, v: Floats) -> Floats:
        """Q v."""
        return 0 * v if self.Q is None else np.asarray(self.Q @ v)

    def slope(self, v: Floats) -> Floats:
        return self.bend(v) + self.cost

    def in_units(self, units: "Units") -> "StandardForm":
        rows, columns, Q = units.rows, units.columns, self.Q
        return replace(
            self,
            Q=None if Q is None else _scaled(Q, columns / units.objective, columns),
            cost=self.cost * columns / units.objective,
            constant=self.constant / units.objective,
            A=_scaled(self.A, 1 / rows, columns),
            low=self.low / rows,
            high=self.high / rows,
            lower=self.lower / columns,
            upper=self.upper / columns,
        )


@dataclass(frozen=True, eq=False)
class Units:
    """What counts as one in each row, in each unknown and in the objective.

    They are powers of two, so that a change of units rounds nothing.
    """

    rows: Floats
    columns: Floats
    objective: float

    @classmethod
    def balancing(cls, form: StandardForm, v: Floats | None = None) -> "Units":
        """Those in which each row and column has entries up to one, by Ruiz's method.

        Then the typical unknown is near one too, at v or by the sides, and so is the typical slope.
        """
        A, (m, n) = form.A, form.A.shape
        rows, columns, across = np.ones(m), np.ones(n), entries_of(A)[1]
        for _ in range(_BALANCING_ROUNDS):
            sizes, tallest, widest = (
                np.abs(A.data) * columns[across] / rows[A.indices],
                0 * columns,
                0 * rows,
            )
            np.maximum.at(widest, A.indices, sizes)
            np.maximum.at(tallest, across, sizes)
            rows *= np.sqrt(np.where(widest > 0, widest, 1))
            columns /= np.sqrt(np.where(tallest > 0, tallest, 1))
        sides = [form.low / rows, form.high / rows, form.lower / columns, form.upper / columns]
        sizes = np.concatenate(sides) if v is None else np.abs(v / columns)
        # Most of an interior point's entries may be zeros that it has not quite reached.
        length = _usual(sizes if v is None else sizes[sizes > _UNREACHED * sizes.max()])
        rows, columns = power_of_two(rows * length), power_of_two(columns * length)
        pulls = np.abs(form.cost) + (0 if form.Q is None else form.Q.diagonal() * columns)
        return cls(rows, columns, float(power_of_two(np.array(_usual(pulls * columns)))))

    @property
    def are_usual(self) -> bool:
        """Whether they are so near one that a library's absolute tolerances hold in either."""
        units = np.concatenate([self.rows, self.columns, [self.objective]])
        return bool(((units >= 1 / _USUAL) & (units <= _USUAL)).all())

    def into(self, v: Floats, y: Floats) -> tuple[Floats, Floats]:
        return v / self.columns, y * self.rows / self.objective

    def out_of(self, v: Floats, y: Floats) -> tuple[Floats, Floats]:
        return v * self.columns, y / self.rows * self.objective


def _usual(values: Floats) -> float:
    """The root mean square of the lower nine tenths, which neither dust nor a huge value moves."""
    sizes = np.sort(np.abs(values[np.isfinite(values) & (values != 0)]))
    if not len(sizes):
        return 1.0
    kept = sizes[: len(sizes) - len(sizes) // 10]
    return float(kept[-1] * np.sqrt(np.mean((kept / kept[-1]) ** 2)))


def power_of_two(sizes: Floats | float) -> Floats:
    return np.asarray(np.ldexp(1.0, np.frexp(sizes * 2**-0.5)[1]))


def _scaled(M: Any, left: Floats, right: Floats) -> Any:
    if not sparse.issparse(M):
        scaled = M * right
        scaled *= left[:, None]
        return scaled
    values = M.data * left[M.indices] * np.repeat(right, np.diff(M.indptr))
    return sparse.csc_array((values, M.indices, M.indptr), M.shape)


def largest_entries(A: Any) -> Floats:
    """The largest size in each row."""
    (rows, _, values), sizes = entries_of(A.tocsc()), np.zeros(A.shape[0])
    np.maximum.at(sizes, rows, np.abs(values))
    return sizes


def _row_sizes(A: Any, target: Floats) -> Floats:
    sizes = largest_entries(A)
    return power_of_two(np.where(sizes > 0, sizes, np.abs(target) + (target == 0)))


def _stacked(parts: list[Any], size: int) -> Any:
    if len(parts) < 2:
        return sparse.csc_array(parts[0] if parts else (0, size))
    return sparse.vstack(parts, format="csc")


def _kinks(l1: Floats) -> list[Piece]:
    """The L1 penalty of unknowns that may take either sign."""
    if not len(at := np.flatnonzero(l1)):
        return []
    return [Piece(Piecewise(-l1[at], l1[at]), Design.of(picker(l1 != 0)))]


@dataclass(frozen=True, eq=False)
class _Block:
    """One piece: low ≤ A θ + B t ≤ high for its own t ≥ 0.

    It costs ½ θᵀQθ + linear·θ + cost·t + constant.
    """

    A: Any = None
    B: Any = None
    low: Floats = field(default_factory=_NONE.copy)
    high: Floats = field(default_factory=_NONE.copy)
    cost: Floats = field(default_factory=_NONE.copy)
    linear: Floats | float = 0.0
    constant: float = 0.0
    Q: Any = None

    @property
    def own(self) -> Any:
        return sparse.csc_array((len(self.low), 0)) if self.B is None else self.B

    @classmethod
    def of(cls, piece: Piece) -> "_Block":
        if piece.is_smooth:
            return cls._of_square(piece)
        design, function = piece.design, piece.weighted
        target = np.zeros(design.shape[0]) if piece.offset is None else -piece.offset
        if is_linear(piece):
            return cls(linear=design.adjoint(function.low), constant=-float(function.low @ target))
        A = design.compressed() if design.intercept else design.matrix.compressed()
        if isinstance(function, MaxAbs):
            unit = (function.weights * _row_sizes(A, target)).max(keepdims=True)
            B = sparse.csc_array(np.tile(-unit / function.weights, 2)[:, None])
            high = np.append(target, -target)
            block = cls(sparse.vstack([A, -A]), B, high - np.inf, high, unit)
        else:
            block = cls._of_sum(A, target, function.low, function.high)
        return block if piece.limit is None else block._held_below(piece.limit)

    @classmethod
    def _of_square(cls, piece: Piece) -> "_Block":
        design, weight = piece.design, piece.weight
        if (Q := square_of(piece)) is not None:
            return cls(Q=Q if weight == 1 else weight * Q)
        z = piece.argument(np.zeros(design.shape[1]))
        level, slope = piece.function.evaluate(z)
        bends = weight * piece.function.curvature(z).diagonal(len(z))
        if design.matrix.is_sparse:
            root = design.lean().scaled(np.sqrt(bends)).tocsr()
            Q = sparse.csc_array(root.T @ root)
        else:
            Q = design.gram(bends)
        return cls(linear=weight * design.adjoint(slope), constant=weight * level, Q=Q)

    @classmethod
    def _of_sum(cls, A: Any, target: Floats, low: Floats, high: Floats) -> "_Block":
        """A side that costs nothing is left open, and one that is forbidden has no variable."""
        slopes, m, B = np.append(high, -low), len(target), None
        cost = slopes[paid := np.flatnonzero(np.isfinite(slopes) & (slopes != 0))]
        if len(paid):
            units = _row_sizes(A, target)[paid % m]
            entries = np.where(paid < m, -units, units), paid % m, np.arange(len(paid) + 1)
            B, cost = sparse.csc_array(entries, (m, len(paid))), cost * units
        ends = np.where(low == 0, -np.inf, target), np.where(high == 0, np.inf, target)
        return cls(A, B, *ends, cost)

    def _held_below(self, limit: float) -> "_Block":
        return _Block(
            sparse.vstack([self.A, sparse.csr_array((1, self.A.shape[1]))]),
            sparse.vstack([self.own, sparse.csr_array(self.cost[None])]),
            np.append(self.low, -np.inf),
            np.append(self.high, limit),
            0 * self.cost,
        )
