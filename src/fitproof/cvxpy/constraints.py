"""CVXPY's constraints as the engine's, and the engine's multipliers as CVXPY's duals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.cvxpy.affine import Affine, Unrecognised, affine_of, kinds, stacked, value_of
from fitproof.cvxpy.merging import merged
from fitproof.cvxpy.parts import Part, parts_of
from fitproof.cvxpy.terms import term_of
from fitproof.cvxpy.unknowns import Unknowns
from fitproof.terms.constraints import AtMost, Box, Equal
from fitproof.terms.matrices import PositiveSemidefinite
from fitproof.terms.term import Constraint

Multipliers = Sequence[Any]


@dataclass(frozen=True, eq=False)
class Reading:
    """One constraint: rows that are at most zero, or are zero; or a part below a limit.

    Attributes
    ----------
    to_dual
        From the multipliers of the rows, or of the limit, to the constraint's dual.
    """

    source: Any
    rows: Affine | None = None
    is_equality: bool = False
    part: Part | None = None
    limit: float = 0.0
    to_dual: Callable[[Any], Any] = np.asarray


def read(constraint: Any) -> Reading:
    names = kinds(constraint)
    if names & {"Equality", "Zero"}:
        return Reading(constraint, affine_of(constraint.expr), True)
    if not names & {"Inequality", "NonNeg", "NonPos"}:
        raise Unrecognised(
            f"a constraint of the kind {type(constraint).__name__} is not one of fitproof's"
        )
    expression = -constraint.expr if "NonNeg" in names else constraint.expr
    if expression.is_affine():
        return Reading(constraint, affine_of(expression))
    if expression.size > 1:
        return _by_entry(constraint)
    parts = merged(parts_of(expression))
    curved = [part for part in parts if part.z.blocks]
    limit = -sum(float(part.weights @ part.z.constant) for part in parts if not part.z.blocks)
    if len(curved) != 1:
        raise Unrecognised("a constraint holds a sum of several terms")
    part, weight = curved[0], float(curved[0].weights[0])
    if part.kind == "max":
        rows = _both_sides(part.z, np.full(len(part.z.constant), limit / weight))
        return Reading(constraint, rows, to_dual=lambda found: found.sum() / weight)
    if part.kind == "norms" and len(part.weights) == 1 and limit > 0:  # Its square is smooth.
        square = Part("square", part.z, np.full(len(part.extra), weight**2))
        return Reading(
            constraint, part=square, limit=limit**2, to_dual=lambda found: 2 * limit * found
        )
    return Reading(constraint, part=part, limit=limit)


def _by_entry(constraint: Any) -> Reading:
    left, right = constraint.args[0], constraint.args[-1]
    if (
        "Inequality" not in kinds(constraint)
        or "abs" not in kinds(left)
        or right.variables()
        or left.shape != constraint.shape
    ):
        raise Unrecognised("a constraint that is not linear has several entries")
    rows = _both_sides(
        affine_of(left.args[0]), np.broadcast_to(value_of(right), left.shape).ravel("F")
    )
    return Reading(constraint, rows, to_dual=lambda found: found.reshape(2, -1).sum(axis=0))


def _both_sides(z: Affine, reach: Floats) -> Affine:
    return stacked([each + Affine({}, -reach) for each in (z, z.scaled(-1.0))])


@dataclass(eq=False)
class Constraints:
    """The engine's constraints. All bounds make one Box, which comes last."""

    unknowns: Unknowns
    readings: list[Reading]
    general: list[Constraint] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.lower, self.upper = _declared_bounds(self.unknowns)
        self._picks = [
            None if each.rows is None or each.is_equality else self.unknowns.picks(each.rows)
            for each in self.readings
        ]
        for each, picks in zip(self.readings, self._picks, strict=True):
            if picks is None:
                self.general.append(self._general(each))
            elif each.rows is not None:
                (places, factors), ends = picks, -each.rows.constant / picks[1]
                np.minimum.at(self.upper, places[factors > 0], ends[factors > 0])
                np.maximum.at(self.lower, places[factors < 0], ends[factors < 0])

    def _general(self, reading: Reading) -> Constraint:
        if reading.rows is not None:
            kind = Equal if reading.is_equality else AtMost
            return kind(self.unknowns.matrix(reading.rows), -reading.rows.constant)
        assert reading.part is not None
        term, constant = term_of(reading.part, self.unknowns)
        if len(term.parts) != 1:
            raise Unrecognised("a constraint holds a quadratic form with a linear part")
        return term <= reading.limit - constant

    def listed(self) -> list[Constraint]:
        is_semidefinite = any(each.attributes["PSD"] for each in self.unknowns.variables)
        if is_semidefinite and self.unknowns.matrix_shape is None:
            raise Unrecognised("a semidefinite variable is not the only one")
        has_bounds = bool(np.isfinite([self.lower, self.upper]).any())
        return [
            *self.general,
            *[PositiveSemidefinite()] * is_semidefinite,
            *[Box(self.lower, self.upper)] * has_bounds,
        ]

    def duals(self, multipliers: Multipliers) -> dict[int, Any]:
        """Where several bounds are the same, the first takes the whole multiplier."""
        general, found = iter(multipliers), {}
        left = (
            np.array(multipliers[-1]).ravel()
            if any(self._picks) and np.isfinite([self.lower, self.upper]).any()
            else np.zeros(len(self.lower))
        )
        for each, picks in zip(self.readings, self._picks, strict=True):
            if picks is None or each.rows is None:
                own = next(general)
            else:
                places, factors = picks
                binds = -each.rows.constant / factors == np.where(
                    factors > 0, self.upper[places], self.lower[places]
                )
                own = np.maximum(left[places] / factors, 0) * binds
                left[places[own > 0]] = 0
            found[each.source.id] = np.reshape(each.to_dual(own), each.source.shape, order="F")
        return found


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
