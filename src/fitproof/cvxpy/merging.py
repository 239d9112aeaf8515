"""Join parts that are one of fitproof's terms between them."""

from dataclasses import replace

import numpy as np

from fitproof.cvxpy.affine import stacked
from fitproof.cvxpy.parts import Part


def merged(parts: list[Part]) -> list[Part]:
    parts = list(parts)
    for kind in ("logistic", "exp"):
        for part in [each for each in parts if each.kind == kind]:
            for line in [each for each in parts if each.kind == "linear" and each.z.equals(part.z)][
                :1
            ]:
                if (whole := _with_response(part, line)) is not None:
                    parts = [whole if each is part else each for each in parts if each is not line]
    if len(entropies := [each for each in parts if each.kind == "entropy"]) > 1:
        weights = np.concatenate([each.weights for each in entropies])
        whole = Part("entropy", stacked([each.z for each in entropies]), weights)
        parts = [*(each for each in parts if each.kind != "entropy"), whole]
    if len(norms := [each for each in parts if each.kind == "norms"]) > 1:
        firsts = np.cumsum([0, *(len(each.weights) for each in norms)])
        groups = np.concatenate(
            [each.extra + first for each, first in zip(norms, firsts, strict=False)]
        )
        whole = Part(
            "norms",
            stacked([each.z for each in norms]),
            np.concatenate([each.weights for each in norms]),
            groups,
        )
        parts = [*(each for each in parts if each.kind != "norms"), whole]
    return parts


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
