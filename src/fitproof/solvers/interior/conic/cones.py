"""Each function as cone constraints on its argument z and on variables of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.functions.kinked import GroupNorm, Kinked, MaxAbs, Piecewise
from fitproof.functions.norm_cones import NormCones
from fitproof.functions.spectral import NuclearNorm, SemidefiniteCone
from fitproof.operators.lean import Lean, above, along_diagonal, beside
from fitproof.solvers.steps.cone_program import Cone


@dataclass(frozen=True, eq=False)
class ConeModel:
    """f(z) = min over a of cost·z + own_cost·a + ½ Σ (root·a)², with on_z·z + on_own·a + constant
    in the cones.

    A cone is "zero", "positive", "norm", "exponential" or "semidefinite", with its number of rows.
    A limit's row is in this `unit`, and a sum's parts have arguments of these `lengths`.
    """

    on_z: Lean
    on_own: Lean
    constant: Floats
    cones: list[Cone]
    cost: Floats
    own_cost: Floats
    root: Floats
    unit: float = 1.0
    lengths: tuple[int, ...] = ()

    def limited(self, limit: float, size: float) -> "ConeModel":
        """The constraint f(z) ≤ limit, on the scale of `size`. Its rows come last."""
        on_z, on_own = [Lean.of(-self.cost[None] / size)], [Lean.of(-self.own_cost[None] / size)]
        constant, cone = np.array([limit / size]), ("positive", 1)
        if self.root.any():  # ½‖r‖² ≤ s is ‖(s - 1, √2·r)‖ ≤ s + 1.
            squares = Lean.diagonal(self.root * np.sqrt(2 / size))[self.root > 0]
            on_z = [*on_z, *on_z, Lean.zeros(squares.shape[0], len(self.cost))]
            on_own = [*on_own, *on_own, squares]
            constant = np.concatenate([constant + 1, constant - 1, np.zeros(squares.shape[0])])
            cone = ("norm", len(constant))
        return ConeModel(
            above([self.on_z, *on_z]),
            above([self.on_own, *on_own]),
            np.append(self.constant, constant),
            [*self.cones, cone],
            0 * self.cost,
            0 * self.own_cost,
            0 * self.root,
            size,
            self.lengths,
        )

    def limit_dual(self, duals: Floats) -> float:
        """The multiplier of `limited`'s constraint."""
        kind, count = self.cones[-1]
        return float(duals[-count:][:2].sum() if kind == "norm" else duals[-1]) / self.unit


def of_kinked(function: Kinked, unit: Floats) -> ConeModel:
    """`unit` is the size of each entry of z."""
    if isinstance(function, Piecewise):
        return _piecewise(function, unit)
    if isinstance(function, GroupNorm):
        return _groups(function, unit)
    if isinstance(function, NormCones):
        return _norm_cones(function, unit)
    if isinstance(function, NuclearNorm):
        return _nuclear(function, unit)
    if isinstance(function, SemidefiniteCone):
        return _semidefinite(function.side, unit)
    assert isinstance(function, MaxAbs)
    size = (function.weights * unit).mean()
    scaled = Lean.diagonal(function.weights / size)
    own, cones = Lean.of(np.ones((2 * len(unit), 1))), [("positive", 2 * len(unit))]
    return ConeModel(
        above([scaled, -scaled]),
        own,
        np.zeros(2 * len(unit)),
        cones,
        0 * unit,
        np.array([size]),
        np.zeros(1),
    )


def _piecewise(function: Piecewise, unit: Floats) -> ConeModel:
    """max(low·z, high·z) = low·z + (high - low)·max(z, 0)."""
    (low, high), none = function.finite, np.zeros(0)
    if function.is_linear:
        return ConeModel(Lean.zeros(0, len(unit)), Lean.zeros(0, 0), none, [], low, none, none)
    no_low, no_high = np.isinf(function.low), np.isinf(function.high)
    bent = ~no_low & ~no_high & (low < high)
    equal, sided, kinked = (
        each.nonzero()[0] for each in (no_low & no_high, no_low ^ no_high, bent)
    )
    # Both sides of the kink have rows, so that neither slope's cost cancels against the other's.
    count, width = len(kinked), (high - low)[kinked]
    rows = np.concatenate([equal, sided, kinked, kinked])
    factors = np.ones(len(equal)), 1.0 - 2 * no_high[sided], -high[bent] / width, -low[bent] / width
    own = Lean.diagonal(np.ones(count))
    return ConeModel(
        Lean.picking(rows, len(unit), np.concatenate(factors) / unit[rows]),
        above([Lean.zeros(len(equal) + len(sided), count), own, own]),
        np.zeros(len(rows)),
        [("zero", len(equal)), ("positive", len(rows) - len(equal))],
        np.where(bent, 0, np.where(no_low, high, low)),
        width * unit[kinked],
        np.zeros(count),
    )


def _groups(function: GroupNorm, unit: Floats) -> ConeModel:
    sizes, scale = np.bincount(function.groups), function.lengths(unit)
    order, count = np.argsort(function.groups, kind="stable"), len(sizes)
    rows, heads = (
        np.arange(len(unit)) + function.groups[order] + 1,
        np.cumsum(sizes + 1) - sizes - 1,
    )
    height = len(unit) + count
    on_z = Lean.listed(1 / scale[function.groups[order]], rows, order, (height, len(unit)))
    on_own = Lean.listed(np.ones(count), heads, np.arange(count), (height, count))
    cones = [("norm", int(size) + 1) for size in sizes]
    return ConeModel(
        on_z, on_own, np.zeros(height), cones, 0 * unit, function.factors * scale, np.zeros(count)
    )


def _norm_cones(function: NormCones, unit: Floats) -> ConeModel:
    owners, none = function.owners, np.zeros(0)
    order = np.lexsort((np.arange(len(unit)) < len(function.groups), owners))  # Heads first.
    scale = np.sqrt(np.bincount(owners, unit**2))
    on_z = Lean.picking(order, len(unit), 1 / scale[owners[order]])
    cones = [("norm", size) for size in np.bincount(owners).tolist()]
    return ConeModel(on_z, Lean.zeros(len(unit), 0), 0 * unit, cones, 0 * unit, none, none)


def _triangle(side: int) -> tuple[Indices, Indices, Floats]:
    """Clarabel lists a symmetric matrix's upper triangle by column, off the diagonal times √2."""
    columns, rows = np.tril_indices(side)
    return rows, columns, np.where(rows == columns, 1, np.sqrt(2))


def _semidefinite(side: int, unit: Floats) -> ConeModel:
    rows, columns, factors = _triangle(side)
    roots = np.sqrt(unit.reshape(side, side).diagonal())
    factors = factors / (2 * roots[rows] * roots[columns])
    upper = Lean.picking(rows * side + columns, side * side, factors)
    lower = Lean.picking(columns * side + rows, side * side, factors)
    on_z = above([(upper + -lower)[rows < columns], upper + lower])
    cones = [("zero", len(rows) - side), ("semidefinite", len(rows))]
    none = np.zeros(0)
    return ConeModel(
        on_z, Lean.zeros(side * side, 0), np.zeros(side * side), cones, 0 * unit, none, none
    )


def _nuclear(function: NuclearNorm, unit: Floats) -> ConeModel:
    """‖Z‖* is the least (tr A + tr B)/2 for which [[A, Z], [Zᵀ, B]] is semidefinite."""
    (height, width), scale = (
        function.shape,
        float(np.linalg.norm(unit)) / np.sqrt(min(function.shape)),
    )
    rows, columns, factors = _triangle(height + width)
    at = np.flatnonzero(is_corner := (rows < height) & (columns >= height))
    places, rest = rows[at] * width + columns[at] - height, np.flatnonzero(~is_corner)
    on_z = Lean.listed(factors[at] / scale, at, places, (len(rows), len(unit)))
    on_own = Lean.listed(np.ones(len(rest)), rest, np.arange(len(rest)), (len(rows), len(rest)))
    own_cost = function.factor * scale / 2 * (rows == columns)[rest]
    cones = [("semidefinite", len(rows))]
    return ConeModel(on_z, on_own, np.zeros(len(rows)), cones, 0 * unit, own_cost, 0 * own_cost)


def of_capped_square(slopes: Piecewise, weights: Floats, unit: Floats) -> ConeModel:
    """Huber's loss and its kin: the least ½·weight·a² + weight·slopes(z - a)."""
    rest = _piecewise(Piecewise(weights * slopes.low, weights * slopes.high), unit)
    on_own = beside([rest.on_own, rest.on_z @ Lean.diagonal(-unit)])
    own_cost, root = (
        np.append(rest.own_cost, -rest.cost * unit),
        np.append(rest.root, np.sqrt(weights) * unit),
    )
    return replace(rest, on_own=on_own, own_cost=own_cost, root=root)


def of_quadratic(size: int, unit: float) -> ConeModel:
    """z[0] + ½‖z[1:]‖²."""
    on_z = Lean.picking(np.arange(size) + 1, size + 1, np.full(size, 1 / unit))
    on_own = Lean.diagonal(-np.ones(size))
    cost = np.append(1.0, np.zeros(size))
    return ConeModel(
        on_z, on_own, np.zeros(size), [("zero", size)], cost, np.zeros(size), np.full(size, unit)
    )


def of_quadratic_below(count: int, limit: float, size: float) -> ConeModel:
    """z[0] + ½‖z[1:]‖² ≤ limit, as `limited` states it but with no variables of its own."""
    rows, none = np.append(0, np.arange(count + 1)), np.zeros(0)
    factors = np.append([-1 / size] * 2, np.full(count, np.sqrt(2 / size)))
    constant = np.append(limit / size + np.array([1, -1]), np.zeros(count))
    on_z, on_own = Lean.picking(rows, count + 1, factors), Lean.zeros(count + 2, 0)
    cones = [("norm", count + 2)]
    return ConeModel(on_z, on_own, constant, cones, np.zeros(count + 1), none, none, size)


def of_entropy(weight: float, unit: Floats) -> ConeModel:
    """weight·Σ z·log z. With s = z/unit, a ≥ s·log s is (-a, s, 1) in the exponential cone."""
    count, each = len(unit), np.arange(len(unit))
    on_z = Lean.listed(1 / unit, 3 * each + 1, each, (3 * count, count))
    on_own = Lean.listed(-np.ones(count), 3 * each, each, (3 * count, count))
    cones, costs = [("exponential", 3)] * count, (weight * np.log(unit), weight * unit)
    return ConeModel(on_z, on_own, np.tile([0.0, 0, 1], count), cones, *costs, 0 * unit)


def of_sum(models: Sequence[ConeModel]) -> ConeModel:
    """Of the arguments laid end to end."""
    return ConeModel(
        along_diagonal([model.on_z for model in models]),
        along_diagonal([model.on_own for model in models]),
        np.concatenate([model.constant for model in models]),
        [cone for model in models for cone in model.cones],
        np.concatenate([model.cost for model in models]),
        np.concatenate([model.own_cost for model in models]),
        np.concatenate([model.root for model in models]),
        lengths=tuple(len(model.cost) for model in models),
    )
