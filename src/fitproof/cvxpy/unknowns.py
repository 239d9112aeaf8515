"""A problem's variables as one vector of coefficients, and perhaps an intercept."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from fitproof.arrays import Floats, Indices, Mask
from fitproof.cvxpy.affine import Affine, Unrecognised, as_data, joined
from fitproof.cvxpy.parts import Part
from fitproof.lazy import lazy
from fitproof.operators.lean import Lean

_PLAIN_ATTRIBUTES = ("nonneg", "nonpos", "bounds", "PSD", "integer", "boolean")
_TAKE_INTERCEPT = (
    "square",
    "abs",
    "huber",
    "max",
    "exp",
    "logistic",
    "positive",
    "squared_positive",
)
_TAKE_SIGNS = ("square", "abs", "huber", "max", "logistic", "positive", "squared_positive")


@dataclass(frozen=True, eq=False)
class Unknowns:
    variables: list[Any]
    intercept: Any = None

    @classmethod
    def of(cls, variables: list[Any], parts: list[Part], held: list[Affine]) -> "Unknowns":
        """The intercept is a free scalar that only shifts the rows of losses, all by the same
        amount.
        """
        for variable in variables:
            for name, value in variable.attributes.items():
                if value is not None and value is not False and name not in _PLAIN_ATTRIBUTES:
                    raise Unrecognised(f"the variable {variable.name()} is declared {name}")
        for variable in variables if len(variables) > 1 else ():
            is_free = variable.size == 1 and all(
                v is None or v is False for v in variable.attributes.values()
            )
            users = [part for part in parts if variable.id in part.z.blocks]
            is_held = any(variable.id in each.blocks for each in held)
            is_only = len(users) == 1 and all(p is users[0] or not _is_loss(p) for p in parts)
            if is_free and is_only and not is_held and _is_shifted(users[0], variable):
                return cls([each for each in variables if each is not variable], variable)
        return cls(variables)

    @lazy
    def size(self) -> int:
        return sum(each.size for each in self.variables)

    @lazy
    def _firsts(self) -> dict[int, int]:
        """Where each variable's coefficients begin."""
        firsts = accumulate((each.size for each in self.variables), initial=0)
        return {each.id: first for each, first in zip(self.variables, firsts, strict=False)}

    @property
    def matrix_shape(self) -> tuple[int, ...] | None:
        """That of the only variable's transpose, whose rows are the variable's columns."""
        (first, *others) = self.variables
        return None if others or first.ndim != 2 else tuple(first.shape[::-1])

    def names(self) -> list[str]:
        """Of the coefficients, which list each variable's entries column by column."""
        return [
            variable.name() + (str(list(place[::-1])) if place else "")
            for variable in self.variables
            for place in np.ndindex(variable.shape[::-1])
        ]

    def declared(self, attribute: str) -> Mask:
        """The coefficients that are "integer", or "boolean"."""
        masks = []
        for variable in self.variables:
            given, mask = variable.attributes[attribute], np.zeros(variable.shape or 1, bool)
            if isinstance(given, list) and given:  # CVXPY's releases read a list differently.
                raise Unrecognised(f"only listed entries of {variable.name()} are {attribute}")
            if given:
                mask[... if given is True else given] = True
            masks.append(mask.ravel("F"))
        return np.concatenate(masks)

    def block(self, z: Affine) -> Any:
        """Its matrix on all the coefficients, dense or `Lean`."""
        if len(z.blocks) == 1:
            ((key, block),) = z.blocks.items()
            if isinstance(block, Lean) and key in self._firsts:
                return Lean(
                    block.values, block.columns + self._firsts[key], block.starts, self.size
                )
        return joined([z.block(each.id, each.size) for each in self.variables], 1)

    def matrix(self, z: Affine) -> Any:
        return as_data(self.block(z))

    def shifts(self, z: Affine) -> Floats | None:
        """What the intercept is multiplied by in each row."""
        return (
            None
            if self.intercept is None or self.intercept.id not in z.blocks
            else column_of(z, self.intercept)
        )

    def picks(self, z: Affine) -> tuple[Indices, Floats] | None:
        """If each row holds one coefficient alone: which, and its factor."""
        if self.shifts(z) is not None or not all(isinstance(b, Lean) for b in z.blocks.values()):
            return None
        rows = self.block(z).without_zeros()
        return (rows.columns.astype(np.intp), rows.values) if (rows.counts == 1).all() else None

    def values(self, x: Floats, intercept: float) -> dict[int, Floats]:
        shares = np.split(x.ravel(), np.cumsum([each.size for each in self.variables])[:-1])
        found = {
            each.id: share.reshape(each.shape, order="F")
            for each, share in zip(self.variables, shares, strict=True)
        }
        return (
            found
            if self.intercept is None
            else found | {self.intercept.id: np.full(self.intercept.shape, intercept)}
        )


def column_of(z: Affine, variable: Any) -> Floats:
    block = z.blocks[variable.id]
    return np.ravel(block.toarray() if isinstance(block, Lean) else block)


def _is_shifted(part: Part, variable: Any) -> bool:
    column = column_of(part.z, variable)
    sizes = np.abs(column) if part.kind in _TAKE_SIGNS else column
    return part.kind in _TAKE_INTERCEPT and len(part.z.blocks) > 1 and bool((sizes == 1).all())


def _is_loss(part: Part) -> bool:
    """The engine's losses share the intercept, and its penalties never see it."""
    if part.kind in ("square", "abs"):
        return bool(part.z.constant.any())
    return part.kind in _TAKE_INTERCEPT
