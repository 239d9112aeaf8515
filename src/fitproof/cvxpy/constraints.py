"""CVXPY's constraints as the engine's, and the engine's multipliers as CVXPY's duals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from fitproof.arrays import Floats
from fitproof.cvxpy.affine import (
    Affine,
    Unrecognised,
    affine_of,
    broadcast,
    kinds,
    stacked,
    value_of,
)
from fitproof.cvxpy.cones import AllCones, Cones
from fitproof.cvxpy.merging import merged
from fitproof.cvxpy.pace import MOST_CONES
from fitproof.cvxpy.parts import Part, parts_of
from fitproof.cvxpy.terms import is_tall, term_of
from fitproof.cvxpy.unknowns import Unknowns
from fitproof.terms.constraints import AtMost, Box, Equal
from fitproof.terms.discrete import Binary, Integer
from fitproof.terms.matrices import PositiveSemidefinite
from fitproof.terms.term import Constraint, Objective

Multipliers = Sequence[Any]


# A vector below this share of the variables has no direction that can be trusted.
_TIP = 1e-6
# A specialist may know so few linear constraints by their shapes. More are joined, since the engine
# pays for each.
_FEW_LINEAR = 3


@dataclass(frozen=True, eq=False)
class Reading:
    """One constraint: rows that are at most zero, or are zero; or sums of parts that are at most
    zero.

    Attributes
    ----------
    to_dual
        From the multipliers of the rows, or of the sums, to the constraint's dual.
    cones
        Or else second-order cones, which join all the others.
    """

    source: Any
    rows: Affine | None = None
    is_equality: bool = False
    sums: Sequence[list[Part]] = ()
    to_dual: Callable[[Any], Any] = np.asarray
    cones: Cones | None = None

    @property
    def held(self) -> list[Affine]:
        """What it holds to a side or a cone, the last of them with a row for each multiplier."""
        rows = [] if self.rows is None else [self.rows]
        return rows if self.cones is None else [self.cones.body, self.cones.heads]


def curved_entries(constraint: Any) -> int:
    if "SOC" in kinds(constraint):
        return int(constraint.args[0].size)
    return 0 if all(each.is_affine() for each in constraint.args) else int(constraint.size)


def read(constraint: Any, joins: bool) -> Reading:
    """It `joins` cones, unless a lone one may have a specialist."""
    names = kinds(constraint)
    if is_equality(constraint):
        return _equality(constraint)
    if not names & {"Inequality", "NonNeg", "NonPos", "SOC"}:
        raise Unrecognised(
            f"a constraint of the kind {type(constraint).__name__} is not one of fitproof's"
        )
    if joins and (cones := Cones.written(constraint)):
        return Reading(constraint, cones=cones)
    expression = excess_of(constraint)
    if expression.is_affine():
        return Reading(constraint, affine_of(expression))
    left, right = constraint.args[0], constraint.args[-1]
    is_abs = "Inequality" in names and "abs" in kinds(left) and left.shape == constraint.shape
    if is_abs and right.is_affine():
        rows = _both_sides(affine_of(left.args[0]), broadcast(-right, left.shape))
        return Reading(constraint, rows, to_dual=lambda found: found.reshape(2, -1).sum(axis=0))
    if expression.size > 1:
        return _cones(constraint, expression)
    parts = merged(parts_of(expression))
    curved = [part for part in parts if part.kind != "linear"]
    if len(curved) != 1:
        return Reading(constraint, sums=[parts])
    part, weight, rest = curved[0], float(curved[0].weights[0]), Affine({}, np.zeros(1))
    for line in (each for each in parts if each is not part):
        rest += line.z.mapped(line.weights[None])
    if part.kind == "max":
        rows = _both_sides(part.z, rest.scaled(1 / weight).rows([0] * len(part.z.constant)))
        return Reading(constraint, rows, to_dual=lambda found: found.sum() / weight)
    limit = -float(rest.constant[0])
    if part.kind != "norms" or len(part.weights) > 1:
        return Reading(constraint, sums=[parts])
    if joins and not is_tall(part.z):
        return Reading(
            constraint, cones=Cones(part.z, part.extra, rest.scaled(-1 / weight), weight)
        )
    if limit > 0 and not rest.blocks:
        square = Part("square", part.z, np.full(len(part.extra), weight**2))  # Which is smooth.
        side = Part("linear", rest, np.array([limit]))
        return Reading(constraint, sums=[[square, side]], to_dual=lambda found: 2 * limit * found)
    return Reading(constraint, sums=[parts])


def _equality(constraint: Any) -> Reading:
    rows = affine_of(constraint.expr)
    if (is_used := rows.is_used()).all() or not is_used.any():
        return Reading(constraint, rows, True)
    used = np.flatnonzero(is_used)
    return Reading(
        constraint, rows.rows(used), True, to_dual=lambda u: np.bincount(used, u, len(is_used))
    )


def is_equality(constraint: Any) -> bool:
    return bool(kinds(constraint) & {"Equality", "Zero"})


def excess_of(constraint: Any) -> Any:
    """The expression that a constraint holds at zero, or at most there."""
    if "SOC" not in kinds(constraint):
        return -constraint.expr if "NonNeg" in kinds(constraint) else constraint.expr
    t, X = constraint.args
    return cp.norm(X, 2, axis=constraint.axis if X.ndim == 2 else None) - t


def _cones(constraint: Any, expression: Any) -> Reading:
    if any(part.kind not in ("norms", "linear") for part in parts_of(expression)):
        raise Unrecognised("a constraint that is neither linear nor a cone has several entries")
    if expression.size > MOST_CONES:
        raise Unrecognised("it is quicker on so many cones")
    units = (unit.reshape(expression.shape, order="F") for unit in np.eye(expression.size))
    return Reading(constraint, sums=[merged(parts_of(expression, unit)) for unit in units])


def cone_vectors(constraint: Any) -> Floats:
    """An SOC's vectors at the variables' values, one a row."""
    X = constraint.args[1].value
    return np.atleast_2d(X.T if np.ndim(X) == 2 and constraint.axis == 0 else X)


def cone_dual(constraint: Any, multipliers: Floats, reach: float) -> Floats:
    """An SOC's dual as CVXPY lays it out: each cone's multiplier, and then its vector.

    `reach` is the size of the variables.
    """
    vectors = cone_vectors(constraint)
    lengths, sizes = np.linalg.norm(vectors, axis=1), np.ravel(multipliers)
    if ((sizes > 0) & (lengths <= _TIP * reach)).any():
        raise Unrecognised("the answer is at the tip of a cone, whose dual it does not show")
    directions = vectors / np.where(lengths > 0, lengths, 1)[:, None]
    return np.column_stack([sizes, -sizes[:, None] * directions]).ravel()


def _both_sides(z: Affine, rest: Affine) -> Affine:
    """|z| + rest ≤ 0."""
    return stacked([each + rest for each in (z, z.scaled(-1.0))])


@dataclass(eq=False)
class Constraints:
    """The engine's constraints. All bounds make one Box, which comes last.

    The user has `written` so many of the readings. Any others define running totals.
    """

    unknowns: Unknowns
    readings: list[Reading]
    written: int

    def __post_init__(self) -> None:
        self.lower, self.upper = _declared_bounds(self.unknowns)
        self._picks = [
            None if each.rows is None or each.is_equality else self.unknowns.picks(each.rows)
            for each in self.readings
        ]
        pairs = list(zip(self.readings, self._picks, strict=True))
        self._groups = _grouped([each for each, picks in pairs if picks is None])
        self.general = [each for group in self._groups for each in self._general(group)]
        for each, picks in pairs:
            if picks is not None and each.rows is not None:
                (places, factors), ends = picks, -each.rows.constant / picks[1]
                np.minimum.at(self.upper, places[factors > 0], ends[factors > 0])
                np.maximum.at(self.lower, places[factors < 0], ends[factors < 0])

    def _general(self, group: list[Reading]) -> list[Constraint]:
        if (reading := group[0]).rows is not None:
            rows = stacked([each.rows for each in group if each.rows is not None])
            kind = Equal if reading.is_equality else AtMost
            return [kind(self.unknowns.matrix(rows), -rows.constant)]
        if reading.cones:
            return [AllCones([each.cones for each in group if each.cones], self.unknowns)]
        terms = ([term_of(part, self.unknowns) for part in parts] for parts in reading.sums)
        return [sum((term + more for term, more in each), Objective(())) <= 0 for each in terms]

    def listed(self) -> list[Constraint]:
        is_semidefinite = any(each.attributes["PSD"] for each in self.unknowns.variables)
        if is_semidefinite and self.unknowns.matrix_shape is None:
            raise Unrecognised("a semidefinite variable is not the only one")
        has_bounds = bool(np.isfinite([self.lower, self.upper]).any())
        whole = (Integer, "integer"), (Binary, "boolean")
        return [
            *self.general,
            *(kind(mask) for kind, name in whole if (mask := self.unknowns.declared(name)).any()),
            *[PositiveSemidefinite()] * is_semidefinite,
            *[Box(self.lower, self.upper)] * has_bounds,
        ]

    def name_rows(self) -> None:
        """For messages: by their places in the user's list, which bounds and groups have upset."""
        linear = (each for each in self.general if isinstance(each, Equal | AtMost))
        groups = (group for group in self._groups if group[0].rows is not None)
        for constraint, group in zip(linear, groups, strict=True):
            constraint.row_names = tuple(name for each in group for name in self._row_names(each))

    def _row_names(self, reading: Reading) -> list[str]:
        place, shape = self.readings.index(reading), reading.source.shape
        whole = f"constraints[{place}]" if place < self.written else "cumsum"
        if (count := len(reading.held[-1].constant)) == 1 or count != reading.source.size:
            return [whole] * count
        return [f"{whole}{list(at[::-1])}" for at in np.ndindex(shape[::-1])]

    def duals(self, multipliers: Multipliers) -> dict[int, Any]:
        """Where several bounds are the same, the first takes the whole multiplier."""
        general, shares, found = iter(multipliers), dict[Reading, Floats](), {}
        for group in self._groups:
            each_one = [np.ravel(next(general)) for _ in range(len(group[0].sums) or 1)]
            whole, start = np.concatenate(each_one), 0
            if group[0].cones:
                whole = next(c for c in self.general if isinstance(c, AllCones)).multipliers(whole)
            for each in group:
                count = len(each.sums) or len(each.held[-1].constant)
                shares[each], start = whole[start : start + count], start + count
        left = (
            np.array(multipliers[-1]).ravel()
            if any(self._picks) and np.isfinite([self.lower, self.upper]).any()
            else np.zeros(len(self.lower))
        )
        for each, picks in zip(self.readings, self._picks, strict=True):
            if picks is None or each.rows is None:
                own = shares[each]
            else:
                places, factors = picks
                binds = -each.rows.constant / factors == np.where(
                    factors > 0, self.upper[places], self.lower[places]
                )
                own = np.maximum(left[places] / factors, 0) * binds
                left[places[own > 0]] = 0
            shape = -1 if "SOC" in kinds(each.source) else each.source.shape
            found[each.source.id] = np.reshape(each.to_dual(own), shape, order="F")
        return found


def _grouped(readings: list[Reading]) -> list[list[Reading]]:
    """Those that make one of the engine's constraints between them."""
    linear = [each for each in readings if each.rows is not None]
    cones = [each for each in readings if each.cones]
    if len(linear) <= _FEW_LINEAR:
        return [[each] for each in readings if not each.cones] + [cones] * bool(cones)
    joined = ([each for each in linear if each.is_equality == kind] for kind in (True, False))
    return [*filter(None, (*joined, cones)), *([each] for each in readings if each.sums)]


def _declared_bounds(unknowns: Unknowns) -> tuple[Floats, Floats]:
    lower, upper = [], []
    for variable in unknowns.variables:
        given = variable.attributes["bounds"] or (None, None)
        low, high = (
            np.broadcast_to(
                open_end if end is None else value_of(end) if hasattr(end, "value") else end,
                variable.shape,
            ).ravel("F")
            for end, open_end in zip(given, (-np.inf, np.inf), strict=True)
        )
        lower.append(np.maximum(low, 0) if variable.attributes["nonneg"] else low)
        upper.append(np.minimum(high, 0) if variable.attributes["nonpos"] else high)
    return np.concatenate(lower, dtype=float), np.concatenate(upper, dtype=float)
