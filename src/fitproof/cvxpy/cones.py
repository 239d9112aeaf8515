"""Second-order cones, which the engine takes all together."""

from typing import Any, NamedTuple

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.cvxpy.affine import Affine, affine_of, broadcast, kinds, stacked
from fitproof.cvxpy.terms import Norms, is_tall
from fitproof.cvxpy.unknowns import Unknowns
from fitproof.functions.kinked import GroupNorm
from fitproof.functions.norm_cones import NormCones
from fitproof.operators.convert import as_matrix
from fitproof.operators.design import Design
from fitproof.program.program import Piece
from fitproof.terms.costs import Linear
from fitproof.terms.term import Constraint, Objective, Shape


class Cones(NamedTuple):
    """‖each group of the body‖ ≤ its head. A cone's multiplier is `factor` times the user's."""

    body: Affine
    groups: Indices
    heads: Affine
    factor: float = 1.0

    @classmethod
    def written(cls, constraint: Any) -> "Cones | None":
        """From an SOC or from `norms <= heads`, unless it is one tall norm, which is condensed."""
        (left, heads), names = (constraint.args[0], constraint.args[-1]), kinds(constraint)
        if "SOC" in names:
            body, heads, axis = heads, left, constraint.axis if heads.ndim == 2 else None
        elif "Inequality" in names and "Pnorm" in kinds(left) and left.p == 2:
            body, axis = left.args[0], left.axis
            if not (left.shape == constraint.shape and heads.shape in ((), left.shape)):
                return None
        else:
            return None
        if body.ndim > 2 or not (body.is_affine() and heads.is_affine()):
            return None
        z, places = affine_of(body), np.arange(body.size)
        if axis is None or body.ndim < 2:
            groups = 0 * places
        else:
            groups = np.divmod(places, body.shape[0])[axis % 2]
        if (count := groups.max() + 1) == 1 and is_tall(z):
            return None
        return cls(
            z, groups, affine_of(heads) if heads.size == count else broadcast(heads, (count,))
        )


class AllCones(Constraint):
    """‖(Aw + c)_group‖ ≤ (Aw + c)_head, for each group."""

    def __init__(self, cones: list[Cones], unknowns: Unknowns) -> None:
        rows = stacked([*(each.body for each in cones), *(each.heads for each in cones)])
        sizes = [len(each.heads.constant) for each in cones]
        firsts = np.repeat(np.cumsum(sizes) - sizes, [len(each.groups) for each in cones])
        self.function = NormCones(np.concatenate([c.groups for c in cones]) + firsts, sum(sizes))
        self.A, self.offset = as_matrix(unknowns.matrix(rows)), rows.constant
        self._factors = np.repeat([each.factor for each in cones], sizes)

    def piece(self, shape: Shape) -> Piece:
        return Piece(self.function, Design.of(self.A), self.offset)

    def multipliers(self, u: Floats) -> Floats:
        return np.asarray(np.maximum(-u[-self.function.count :], 0) / self._factors)

    def apart(self) -> list[Constraint]:
        """Each cone as a limit of its own, of which a refusal can say more."""
        found, heads = list[Constraint](), len(self.function.groups)
        for k in range(self.function.count):
            rows = np.flatnonzero(self.function.groups == k)
            whole = Objective(()) + Norms(
                self.A.rows(rows), self.offset[rows], GroupNorm(0 * rows, np.ones(1))
            )
            slopes = self.A.rows(np.array([heads + k])).dense()[0]
            found.append(
                (whole + Linear(-slopes) if slopes.any() else whole) <= self.offset[heads + k]
            )
        return found

    def formula(self, intercept: bool) -> str:
        return "‖(Aw + c)_group‖ ≤ (Aw + c)_head"

    def __repr__(self) -> str:
        return f"{self.function.count} second-order cones"
