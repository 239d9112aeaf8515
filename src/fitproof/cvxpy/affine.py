"""An affine CVXPY expression as matrices.

Entries are listed column by column, as CVXPY lists them.
"""

from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Mask
from fitproof.operators.lean import Lean, above, added, beside

# Atoms that only rearrange entries.
_MOVES = {
    "index",
    "special_index",
    "reshape",
    "transpose",
    "Promote",
    "broadcast_to",
    "Hstack",
    "Vstack",
    "Concatenate",
    "diag_mat",
    "diag_vec",
    "upper_tri",
}
# Probing evaluates the atom once for each entry, so its cost grows as the square.
_MOST_PROBED = 300


class Unrecognised(Exception):
    """Says which part of a problem fitproof does not take."""


def kinds(expression: Any) -> frozenset[str]:
    """The names of an atom's class and its bases.

    CVXPY's own module paths change between releases.
    """
    return _names(type(expression).__mro__)


@cache
def _names(classes: tuple[type, ...]) -> frozenset[str]:
    return frozenset(each.__name__ for each in classes)


def brief(expression: Any) -> str:
    return f"{type(expression).__name__} of shape {expression.shape}"


def value_of(expression: Any, keeps_sparse: bool = False) -> Any:
    """A constant, or a parameter's present value."""
    value = expression.value
    if value is None or expression.is_complex():
        raise Unrecognised(
            "a parameter has no value" if value is None else "it has complex numbers"
        )
    if sparse.issparse(value):
        return sparse.csr_array(value, dtype=float) if keeps_sparse else value.toarray()
    return np.asarray(value, np.float64)


def spread(values: Any, shape: tuple[int, ...]) -> Any:
    """Broadcast to a shape, as a list of entries."""
    return (np.asarray(values) if np.shape(values) == shape else np.full(shape, values)).ravel("F")


@dataclass(frozen=True, eq=False)
class Affine:
    """constant + Σ block·variable, with the blocks, dense or `Lean`, under their variables' ids."""

    blocks: dict[int, Any]
    constant: Floats

    def block(self, key: int, width: int) -> Any:
        return self.blocks[key] if key in self.blocks else Lean.zeros(len(self.constant), width)

    def mapped(self, matrix: Any) -> "Affine":
        """matrix·this. A user's data times a variable itself is not copied."""
        blocks = {
            key: matrix if is_identity(block) else matrix @ block
            for key, block in self.blocks.items()
        }
        return Affine(
            blocks, matrix @ self.constant if self.constant.any() else np.zeros(matrix.shape[0])
        )

    def scaled(self, factors: Any) -> "Affine":
        if isinstance(factors, float) and factors == -1:
            return Affine({key: -block for key, block in self.blocks.items()}, -self.constant)
        factors = spread(factors, self.constant.shape)
        if (factors == 1).all():
            return self
        blocks = {
            key: block.scaled(factors) if isinstance(block, Lean) else factors[:, None] * block
            for key, block in self.blocks.items()
        }
        return Affine(blocks, factors * self.constant)

    def rows(self, rows: Any) -> "Affine":
        return Affine({key: block[rows] for key, block in self.blocks.items()}, self.constant[rows])

    def is_used(self) -> Mask:
        """The rows that are not simply zero, as those outside a mask are."""
        used = self.constant != 0
        for block in self.blocks.values():
            used |= block.without_zeros().counts > 0 if isinstance(block, Lean) else block.any(1)
        return np.asarray(used)

    def __add__(self, other: "Affine") -> "Affine":
        return total([self, other])

    def equals(self, other: "Affine") -> bool:
        if self.blocks.keys() != other.blocks.keys() or not np.array_equal(
            self.constant, other.constant
        ):
            return False
        pairs = ((block, other.blocks[key]) for key, block in self.blocks.items())
        return all(one is two or not Lean.of(one + -two).values.any() for one, two in pairs)


def total(parts: list[Affine]) -> Affine:
    shares: dict[int, list[Any]] = {}
    for part in parts:
        for key, block in part.blocks.items():
            shares.setdefault(key, []).append(block)
    blocks = {
        key: added(each)
        if len(each) > 1 and all(isinstance(block, Lean) for block in each)
        else sum(each[1:], each[0])
        for key, each in shares.items()
    }
    return Affine(blocks, sum((part.constant for part in parts[1:]), parts[0].constant))


def is_identity(block: Any) -> bool:
    if not (isinstance(block, Lean) and block.shape[0] == block.shape[1] == len(block.values)):
        return False
    places = np.arange(block.shape[0])
    return bool(((block.values == 1) & (block.columns == places) & (block.rows == places)).all())


def as_data(block: Any) -> Any:
    """For the engine's terms, which know a sparse diagonal but have less ado with an array."""
    if not isinstance(block, Lean):
        return block
    (height, width), count = block.shape, len(block.values)
    is_full = 3 * count >= height * width and not height == width == count
    return block.toarray() if is_full else block.tocsr()


def stacked(parts: list[Affine]) -> Affine:
    if len(parts) == 1:
        return parts[0]
    widths = {key: block.shape[1] for part in parts for key, block in part.blocks.items()}
    blocks = {
        key: joined([part.block(key, width) for part in parts], 0) for key, width in widths.items()
    }
    return Affine(blocks, np.concatenate([part.constant for part in parts]))


def joined(blocks: list[Any], axis: int) -> Any:
    """Dense if most of the result is."""
    if len(blocks) == 1:
        return blocks[0]
    dense = sum(block.size for block in blocks if not isinstance(block, Lean))
    if 2 * dense > sum(block.shape[0] * block.shape[1] for block in blocks):
        return np.concatenate([b.toarray() if isinstance(b, Lean) else b for b in blocks], axis)
    return (beside if axis else above)([Lean.of(block) for block in blocks])


def affine_of(expression: Any) -> Affine:
    names, shape, args = kinds(expression), expression.shape, expression.args
    if isinstance(expression, cp.Variable):
        return Affine(
            {expression.id: Lean.diagonal(np.ones(expression.size))},
            np.zeros(expression.size),
        )
    if expression.is_constant():
        return Affine({}, spread(value_of(expression), shape))
    if "AddExpression" in names:
        return total([broadcast(each, shape) for each in args])
    if (found := scaling_of(expression)) is not None:
        inner, factors = broadcast(found[0], shape), found[1]
        return inner.scaled(factors if isinstance(factors, float) else spread(factors, shape))
    if "MulExpression" in names and "multiply" not in names:
        return _product(*args)
    if "Sum" in names:
        rows = spread(
            np.arange(expression.size).reshape(kept_shape(expression), order="F"), args[0].shape
        )
        order = rows.argsort(kind="stable")
        sums = Lean.listed(np.ones(len(rows)), rows[order], order, (expression.size, len(rows)))
        return affine_of(args[0]).mapped(sums)
    if names & _MOVES:
        return _moved(expression)
    if "AffAtom" in names and sum(bool(each.variables()) for each in args) == 1:
        return _probed(expression)
    raise Unrecognised(f"{brief(expression)} is inside another function")


def scaling_of(expression: Any) -> tuple[Any, Any] | None:
    """For a constant times an expression, entry by entry: that expression, and the constant."""
    names, args = kinds(expression), expression.args
    if "NegExpression" in names:
        return args[0], -1.0
    if "DivExpression" in names and args[1].is_constant():
        return args[0], 1 / value_of(args[1])
    for one, other in (args, args[::-1]) if "multiply" in names else ():
        if one.is_constant():
            return other, value_of(one)
    return None


def kept_shape(reduction: Any) -> tuple[int, ...]:
    """The shape of a sum or a norm, with a 1 for each axis that it takes away."""
    shape, axis = reduction.args[0].shape, getattr(reduction, "axis", None)
    gone = range(len(shape)) if axis is None else np.atleast_1d(axis) % len(shape)
    return tuple(1 if k in gone else side for k, side in enumerate(shape))


def broadcast(expression: Any, shape: tuple[int, ...]) -> Affine:
    found = affine_of(expression)
    if expression.shape == shape:
        return found
    return found.rows(
        spread(np.arange(expression.size).reshape(expression.shape, order="F"), shape)
    )


def _product(left: Any, right: Any) -> Affine:
    if not (left.is_constant() or right.is_constant()) or max(left.ndim, right.ndim) > 2:
        raise Unrecognised("it multiplies two variables, or stacks of matrices")
    is_left = left.is_constant()
    data, other = (
        value_of(left if is_left else right, keeps_sparse=True),
        right if is_left else left,
    )
    data = (data if is_left else data.T) if data.ndim == 2 else data.reshape(1, -1)
    if (copies := other.shape[is_left] if other.ndim == 2 else 1) > 1:
        data = _copied(Lean.of(data), copies, is_left)
    elif sparse.issparse(data):
        data = Lean.of(data)
    return affine_of(other).mapped(data)


def _copied(data: Lean, copies: int, is_left: bool) -> Lean:
    """I ⊗ data, which acts on each column of a matrix; or data ⊗ I, on each row."""
    (height, width), each = data.shape, np.arange(copies)
    rows = np.arange(height)
    whole = data[np.tile(rows, copies) if is_left else rows.repeat(copies)]
    copy = (each.repeat(height) if is_left else np.tile(each, height)).repeat(whole.counts)
    columns = whole.columns + copy * width if is_left else whole.columns * np.intp(copies) + copy
    return Lean(whole.values, columns, whole.starts, width * copies)


def _moved(expression: Any) -> Affine:
    """Run the atom on the entries' own numbers, from 1. A zero is an entry that it fills in."""
    starts = accumulate((each.size for each in expression.args), initial=1)
    numbers = [
        np.arange(start, start + each.size, dtype=float).reshape(each.shape, order="F")
        for start, each in zip(starts, expression.args, strict=False)
    ]
    moved = expression.numeric(numbers)
    places = np.ravel(moved.toarray() if sparse.issparse(moved) else moved, "F").astype(np.intp)
    if isinstance(first := expression.args[0], cp.Variable) and len(numbers) == 1 and places.all():
        return Affine({first.id: Lean.picking(places - 1, first.size)}, np.zeros(len(places)))
    whole = stacked([affine_of(each) for each in expression.args])
    return whole.rows(np.maximum(places - 1, 0)).scaled(1.0 * (places > 0))


def _probed(expression: Any) -> Affine:
    """Any other linear atom, such as cumsum or trace, by its effect on each entry in turn."""
    inner = next(each for each in expression.args if each.variables())
    if inner.size > _MOST_PROBED:
        raise Unrecognised(f"{brief(expression)} is too large to write out")
    units = (unit.reshape(inner.shape, order="F") for unit in np.eye(inner.size))
    images = [
        np.ravel(
            expression.numeric([unit if each is inner else each.value for each in expression.args]),
            "F",
        )
        for unit in units
    ]
    return affine_of(inner).mapped(Lean.of(np.column_stack(images)))
