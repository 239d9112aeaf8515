"""Read a convex expression as a sum of weighted functions of affine arguments."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.cvxpy.affine import (
    Affine,
    Unrecognised,
    affine_of,
    brief,
    kept_shape,
    kinds,
    scaling_of,
    spread,
    stacked,
    value_of,
)

_BY_ENTRY = {
    "abs": "abs",
    "logistic": "logistic",
    "exp": "exp",
    "huber": "huber",
    "HuberAtom": "huber",
}


@dataclass(frozen=True, eq=False)
class Part:
    """Σ weight·kind(z) over the entries of z; or for "norms", "max" and matrices, over groups.

    Attributes
    ----------
    extra
        Huber's threshold, each entry's group, a matrix's shape, or a quadratic form's matrix.
    """

    kind: str
    z: Affine
    weights: Floats
    extra: Any = None


def parts_of(expression: Any, weights: Any = 1.0) -> list[Part]:
    """The parts of Σ weights·expression."""
    names, args = kinds(expression), expression.args
    if getattr(weights, "shape", None) != expression.shape:
        weights = np.broadcast_to(weights, expression.shape)
    if not weights.any():
        return []
    if (found := scaling_of(expression)) is not None and not expression.is_constant():
        return _below(found[0], weights * found[1])
    if "Sum" in names:
        return parts_of(args[0], weights.reshape(kept_shape(expression)))
    if (found := _dot(expression)) is not None:
        return parts_of(found[0], weights * found[1])
    if expression.is_affine() and not ("AddExpression" in names and expression.size == 1):
        return [Part("linear", affine_of(expression), weights.ravel("F"))]
    if "AddExpression" in names or names & {"Promote", "broadcast_to"}:
        return [part for each in args for part in _below(each, weights)]
    if "reshape" in names:
        return parts_of(args[0], weights.reshape(args[0].shape, order=expression.order))
    if "Hstack" in names and expression.ndim == 1:
        shares = np.split(weights, np.cumsum([each.size for each in args])[:-1])
        return [
            p
            for each, w in zip(args, shares, strict=True)
            for p in parts_of(each, w.reshape(each.shape))
        ]
    return _function(expression, weights)


def _below(expression: Any, weights: Floats) -> list[Part]:
    """For an operand that was broadcast, add up the weights of its copies."""
    if weights.shape == expression.shape:
        return parts_of(expression, weights)
    shape = (1,) * (weights.ndim - expression.ndim) + expression.shape
    axes = tuple(k for k, side in enumerate(shape) if side == 1)
    return parts_of(expression, weights.sum(axis=axes, keepdims=True).reshape(expression.shape))


def _dot(expression: Any) -> tuple[Any, Floats] | None:
    """For a constant vector dotted with another: that other, and the constant."""
    if "MulExpression" in kinds(expression) and all(each.ndim == 1 for each in expression.args):
        for one, other in (expression.args, expression.args[::-1]):
            if one.is_constant():
                return other, value_of(one)
    return None


def _function(expression: Any, weights: Floats) -> list[Part]:
    names, inner = kinds(expression), expression.args[0]
    whole, power = weights.ravel("F"), _exponent(expression)
    if names & {"Power", "power"} and power in (1, 2):
        return parts_of(inner, weights) if power == 1 else _squares(inner, weights)
    if "quad_over_lin" in names and not expression.args[1].variables():
        return _squares(
            inner, weights.reshape(kept_shape(expression)) / value_of(expression.args[1])
        )
    if "norm1" in names or ("Pnorm" in names and power == 1):
        each = np.broadcast_to(weights.reshape(kept_shape(expression)), inner.shape)
        return (
            parts_of(inner, each)
            if inner.is_nonneg() and not inner.is_affine()
            else [Part("abs", affine_of(inner), each.ravel("F"))]
        )
    if "Pnorm" in names and power == 2:
        groups = spread(
            np.arange(expression.size).reshape(kept_shape(expression), order="F"), inner.shape
        )
        return [Part("norms", affine_of(inner), whole, groups)]
    if expression.size == 1 and ("norm_inf" in names or ("max" in names and "abs" in kinds(inner))):
        return [Part("max", affine_of(inner if "norm_inf" in names else inner.args[0]), whole)]
    if "normNuc" in names:
        return [Part("nuclear", affine_of(inner), whole, inner.shape)]
    if "QuadForm" in names and not expression.args[1].variables():
        return [
            Part(
                "quadratic",
                affine_of(inner),
                whole,
                value_of(expression.args[1], keeps_sparse=True),
            )
        ]
    if names & {"maximum", "minimum"} and len(expression.args) == 2:
        return _larger(expression, whole, 1 if "maximum" in names else -1)
    if "entr" in names:
        return [Part("entropy", affine_of(inner), -whole)]
    if names & {"rel_entr", "kl_div"} and not expression.args[1].variables():
        return _divergence(expression, whole)
    for name in names & _BY_ENTRY.keys():
        extra = float(value_of(expression.M)) if _BY_ENTRY[name] == "huber" else None
        if all(not each.variables() for each in expression.args[1:]):
            return [Part(_BY_ENTRY[name], affine_of(inner), whole, extra)]
    raise Unrecognised(f"{brief(expression)} is not one of fitproof's terms")


def _divergence(expression: Any, weights: Floats) -> list[Part]:
    """z·log(z/q); and for kl_div, q - z more."""
    inner, q = expression.args[0], spread(value_of(expression.args[1]), expression.shape)
    if inner.shape != expression.shape or not (q > 0).all():
        raise Unrecognised(f"{brief(expression)} broadcasts, or has a prior that is not positive")
    z, more = affine_of(inner), "kl_div" in kinds(expression)
    line = z.scaled(-np.log(q) - more) + Affine({}, more * q)
    return [Part("entropy", z, weights), Part("linear", line, weights)]


def _exponent(expression: Any) -> Any:
    power = getattr(expression, "p", None)
    return getattr(power, "value", power)


def _squares(expression: Any, weights: Any) -> list[Part]:
    """The parts of Σ weights·expression²."""
    each = np.broadcast_to(weights, expression.shape)
    if expression.is_affine():
        return [Part("square", affine_of(expression), each.ravel("F"))]
    parts = [
        part
        for part in parts_of(expression)
        if part.kind != "linear" or part.z.blocks or part.z.constant.any()
    ]
    if len(parts) == 1 and len(parts[0].weights) == expression.size and _keeps_order(expression):
        part, total = parts[0], parts[0].weights ** 2 * each.ravel("F")
        if part.kind in ("abs", "positive"):
            return [
                replace(
                    part, kind="square" if part.kind == "abs" else "squared_positive", weights=total
                )
            ]
        if part.kind == "norms":
            return [Part("square", part.z, total[part.extra])]
    raise Unrecognised(f"the square of {brief(expression)} is not one of fitproof's terms")


def _keeps_order(expression: Any) -> bool:
    """Whether an expression's entries are, but for constant factors, those of the one function in
    it.
    """
    found = scaling_of(expression)
    return (
        _keeps_order(found[0])
        if found
        else expression.size == 1 or "AffAtom" not in kinds(expression)
    )


def _larger(expression: Any, weights: Floats, sign: int) -> list[Part]:
    """max(a, b) = b + max(a - b, 0), and min(a, b) = b - max(b - a, 0)."""
    one, other = sorted(expression.args, key=lambda each: not each.variables())
    first, second = (
        stacked([affine_of(each)] * (expression.size // each.size)) for each in (one, other)
    )
    if any(each.size not in (1, expression.size) for each in (one, other)):
        raise Unrecognised(f"{brief(expression)} broadcasts along an axis")
    excess = (first + second.scaled(-1.0)).scaled(float(sign))
    return [Part("positive", excess, sign * weights), Part("linear", second, weights)]
