"""Join parts that are one of fitproof's terms between them."""

from dataclasses import replace
from itertools import accumulate

import numpy as np

from fitproof.cvxpy.affine import stacked
from fitproof.cvxpy.parts import Part
from fitproof.operators.lean import Lean, along_diagonal

# More small parts of a kind come from a loop, and the engine would pay for each.
_FEW_PARTS, _FEW_ROWS = 3, 50


def merged(parts: list[Part]) -> list[Part]:
    parts = list(parts)
    for kind in ("logistic", "exp"):
        for part in [each for each in parts if each.kind == kind]:
            for line in [each for each in parts if each.kind == "linear" and each.z.equals(part.z)][
                :1
            ]:
                if (whole := _with_response(part, line)) is not None:
                    parts = [whole if each is part else each for each in parts if each is not line]
    for kind in ("entropy", "norms", "linear", "square", "abs", "quadratic"):
        alike = [each for each in parts if each.kind == kind and _may_join(each)]
        if len(alike) > (1 if kind in ("entropy", "norms") else _FEW_PARTS):
            parts = [*(each for each in parts if each not in alike), _joined(alike)]
    return parts


def _may_join(part: Part) -> bool:
    """Squares and absolute values may where they are penalties on single variables."""
    if part.kind in ("entropy", "norms"):
        return True
    if len(part.z.constant) > _FEW_ROWS:
        return False
    if part.kind in ("linear", "quadratic"):
        return True
    picks = [isinstance(b, Lean) and (b.counts == 1).all() for b in part.z.blocks.values()]
    return picks == [True] and not part.z.constant.any()


def _joined(parts: list[Part]) -> Part:
    kind, extra = parts[0].kind, None
    weights = np.concatenate([each.weights for each in parts])
    if kind == "norms":
        firsts = accumulate((len(each.weights) for each in parts), initial=0)
        extra = np.concatenate([p.extra + first for p, first in zip(parts, firsts, strict=False)])
    elif kind == "quadratic":
        squares = [Lean.of(each.weights[0] * each.extra) for each in parts]
        weights, extra = np.ones(1), along_diagonal(squares).tocsr()
    return Part(kind, stacked([each.z for each in parts]), weights, extra)


def _with_response(part: Part, line: Part) -> Part | None:
    """f(z) - y·z: Poisson's loss, or for y of 0 and 1 the logistic loss of ±z."""
    if not part.weights.all():
        return None
    y = -line.weights / part.weights
    if part.kind == "exp":
        return replace(part, extra=y) if (y >= 0).all() else None
    return (
        replace(part, z=part.z.scaled(1 - 2 * np.rint(y)))
        if np.isin(np.round(y, 14), (0, 1)).all()
        else None
    )
