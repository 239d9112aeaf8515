"""Turn a limit on terms into pieces."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fitproof.arrays import LARGEST, Floats
from fitproof.errors import InfeasibleError, InputError
from fitproof.functions.entropy import NegativeEntropy
from fitproof.functions.kinked import Kinked
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.sparse import Identity
from fitproof.operators.stacked import Padded
from fitproof.program.budget import Budget
from fitproof.program.limits import limited
from fitproof.program.nonconvex import NonConvexPiece
from fitproof.program.program import Piece
from fitproof.program.relaxations import affine
from fitproof.program.smooth_part import CurvedSum, Sum, is_differentiable, is_linear
from fitproof.terms.term import Limit
from fitproof.terms.user_function import UserFunction


def limit_pieces(
    constraint: Limit, own: Sequence[Piece], skip: int, start: Floats | None
) -> list[Piece]:
    """`own` has a piece for each term, on a θ with `skip` intercepts.

    A user's function has a piece for each entry that it gives at the `start`, and a nonlinear
    equality has two, of which the second is the first one's mirror.
    """
    weights, label = [weight for weight, _ in constraint.objective.parts], repr(constraint)
    if len(own) == 1 and isinstance(own[0].function, UserFunction):
        return _entries(constraint, replace(own[0], label=label), weights[0], start)
    if constraint.limit == np.inf:
        return []
    if constraint.sole and not isinstance(own[0].function, NegativeEntropy):
        return [limited(replace(own[0], label=label), weights[0], constraint.limit)]
    parts = tuple(replace(p, weight=w * p.weight) for w, p in zip(weights, own, strict=True))
    limit = constraint.limit - sum(p.weight * p.function.constant for p in parts if p.is_smooth)
    if limit == -np.inf:
        raise InfeasibleError(f"No point meets {label}.")
    if all(map(is_linear, parts)):
        row = np.sum([part.design.adjoint(part.weighted.low) for part in parts], axis=0)
        piece = affine(row, -limit, -np.inf if constraint.is_equality else 0, np.inf)
        return [
            replace(
                piece, design=Design.of(Padded(DenseMatrix(row[None, skip:]), skip)), label=label
            )
        ]
    whole = Design.of(Identity(own[0].design.shape[1]))
    is_convex = all(p.is_smooth or isinstance(p.function, Kinked | NegativeEntropy) for p in parts)
    if is_convex and not constraint.is_equality:
        return [Budget(Sum(parts), whole, limit=limit, label=label)]
    for part in (part for part in parts if not is_differentiable(part)):
        raise InputError(
            f"{label} is not convex, so each term needs a slope, and {part.label} has none."
        )
    piece = NonConvexPiece(CurvedSum(parts), whole, limit=limit, label=label)
    mirror = CurvedSum(tuple(replace(part, weight=-part.weight) for part in parts))
    return [
        piece,
        *[replace(piece, function=mirror, limit=-limit, is_mirror=True)] * constraint.is_equality,
    ]


def _entries(constraint: Limit, piece: Piece, weight: float, start: Floats | None) -> list[Piece]:
    function, sides, found = piece.function, np.atleast_1d(constraint.limit), list[Piece]()
    count = len(sides) if start is None else len(function.source.values(start))
    if len(sides) not in (1, count):
        raise InputError(f"{piece.label} has {len(sides)} limits for {count} values.")
    for entry, side in enumerate(np.broadcast_to(sides / weight, count).tolist()):
        if side == -np.inf:
            raise InfeasibleError(f"No point meets {piece.label}.")
        label = f"entry {entry} of {piece.label}" if count > 1 else piece.label
        own = replace(function, entry=entry)
        found.append(replace(piece, function=own, limit=min(side, LARGEST), label=label))
        if constraint.is_equality:
            first = found[-1]
            assert isinstance(first, NonConvexPiece)
            mirror = replace(own, sign=-own.sign)
            found.append(replace(first, function=mirror, limit=-side, is_mirror=True))
    return found
