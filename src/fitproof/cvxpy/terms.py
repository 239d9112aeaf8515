"""Each part as one of the engine's terms, in the spelling that its fastest solvers know."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats
from fitproof.cvxpy.affine import Affine, Unrecognised, as_data, is_identity
from fitproof.cvxpy.parts import Part
from fitproof.cvxpy.unknowns import Unknowns
from fitproof.functions.kinked import GroupNorm
from fitproof.operators.convert import as_matrix
from fitproof.operators.design import Design
from fitproof.operators.lean import Lean
from fitproof.program.program import Piece
from fitproof.terms.costs import Entropy, Linear, Quadratic
from fitproof.terms.losses import Huber, Logistic, Poisson, SquaredError
from fitproof.terms.matrices import Nuclear
from fitproof.terms.penalties import L1, TV, SquaredL2
from fitproof.terms.piecewise_losses import AbsoluteError, Hinge, MaxError, SquaredHinge
from fitproof.terms.term import Objective, Penalty, Shape
from fitproof.threads import own_threads

_NOTHING = Objective(())
_FEW_ROWS = 20


class Norms(Penalty):
    """Σ factor·‖the group's rows of Aw + offset‖."""

    def __init__(self, A: Any, offset: Floats, function: GroupNorm) -> None:
        self.A, self.offset, self.function = (
            as_matrix(A),
            offset if offset.any() else None,
            function,
        )

    def piece(self, shape: Shape) -> Piece:
        return Piece(self.function, Design.of(self.A), self.offset)

    def formula(self, intercept: bool) -> str:
        return "Σ factor·‖(Aw + c)_group‖"


def term_of(part: Part, unknowns: Unknowns) -> tuple[Objective, float]:
    """The part is this objective plus this constant."""
    z, weights = part.z, part.weights
    if part.kind == "linear":
        slopes = weights @ unknowns.block(z)
        return Linear(slopes) if slopes.any() else _NOTHING, float(weights @ z.constant)
    if part.kind == "quadratic":
        return _quadratic(unknowns.block(z), z.constant, weights[0] * part.extra)
    if (weights < 0).any():
        raise Unrecognised(f"a convex function ({part.kind}) has a negative weight")
    if part.kind == "nuclear":
        if (
            not is_identity(unknowns.block(z))
            or z.constant.any()
            or part.extra[::-1] != unknowns.matrix_shape
        ):
            raise Unrecognised("a nuclear norm is not that of the only variable")
        return float(weights[0]) * Nuclear(), 0.0
    if part.kind == "entropy":
        return _entropy(part, unknowns), 0.0
    if part.kind == "norms":
        return _norms(part, unknowns), 0.0
    if part.kind in ("square", "abs") and not z.constant.any() and unknowns.shifts(z) is None:
        return _penalty(part, unknowns), 0.0
    if part.kind in ("square", "abs", "huber") and not (is_used := z.is_used()).all():
        used = np.flatnonzero(is_used) if is_used.any() else np.arange(1)
        part = replace(part, z=z.rows(used), weights=weights[used])
    return _loss(part, unknowns), 0.0


def _quadratic(A: Any, c: Floats, P: Any) -> tuple[Objective, float]:
    P = P + P.T
    slopes = P @ c @ A
    return Quadratic(P if is_identity(A) else as_data(A).T @ P @ as_data(A)) + (
        Linear(slopes) if slopes.any() else _NOTHING
    ), float(c @ (P @ c)) / 2


def _entropy(part: Part, unknowns: Unknowns) -> Objective:
    picks = unknowns.picks(part.z)
    is_each = picks is not None and np.array_equal(np.sort(picks[0]), np.arange(unknowns.size))
    if not (picks and is_each and (picks[1] == 1).all()) or part.z.constant.any():
        raise Unrecognised("an entropy is not that of all the variables themselves")
    if np.ptp(part.weights):
        raise Unrecognised("an entropy's entries have different weights")
    return -float(part.weights[0]) * Entropy()


def _norms(part: Part, unknowns: Unknowns) -> Objective:
    z, groups = part.z, part.extra
    if not part.weights.all():
        kept = np.flatnonzero(part.weights[groups])
        z, groups = z.rows(kept), np.unique(groups[kept], return_inverse=True)[1]
    if (
        len(part.weights) == 1
        and is_tall(z, unknowns.size)
        and isinstance(unknowns.block(z), np.ndarray)
    ):
        # One norm of many rows is that of their triangular factor, which a cone program takes.
        with own_threads():  # On a busy machine, BLAS's own take thirty times as long over a QR.
            R: Any = np.linalg.qr(np.column_stack([unknowns.block(z), z.constant]), mode="r")
        return Norms(R[:, :-1], R[:, -1], GroupNorm(np.zeros(len(R), np.intp), part.weights))
    # In the coefficients' order, it is a group lasso.
    if not z.constant.any() and (picks := unknowns.picks(z)) is not None:
        order = np.argsort(picks[0], kind="stable")
        z, groups = z.rows(order), groups[order]
    return Norms(unknowns.matrix(z), z.constant, GroupNorm(groups, part.weights[part.weights > 0]))


def is_tall(z: Affine, columns: int | None = None) -> bool:
    """By default, beside the columns of its own variables."""
    columns = columns or sum(each.shape[1] for each in z.blocks.values())
    return len(z.constant) > 2 * (columns + 1) + _FEW_ROWS


def _penalty(part: Part, unknowns: Unknowns) -> Objective:
    kind, power = (SquaredL2, 2) if part.kind == "square" else (L1, 1)
    if (picks := unknowns.picks(part.z)) is not None:
        factors = np.bincount(picks[0], part.weights * np.abs(picks[1]) ** power, unknowns.size)
        return float(factors[0]) * kind() if not np.ptp(factors) else kind(factors)
    A, size = unknowns.matrix(part.z), unknowns.size
    if kind is L1 and A.shape[0] == size - 1 and sparse.issparse(A) and not np.ptp(part.weights):
        steps, scale = (
            sparse.eye_array(size - 1, size, k=1) - sparse.eye_array(size - 1, size),
            A[0, 1],
        )
        if unknowns.matrix_shape is None and not abs(A - scale * steps).max():
            return float(part.weights[0] * abs(scale)) * TV()
    return kind(part.weights, transform=A)


def _loss(part: Part, unknowns: Unknowns) -> Objective:
    """Rows are turned so that the intercept is added in each.

    For a classifier that gives the labels.
    """
    kind, count = part.kind, len(part.z.constant)
    is_classifier = kind in ("logistic", "positive", "squared_positive")
    signs: Any = unknowns.shifts(part.z)
    if signs is None:
        signs = (
            (-1.0) ** np.arange(count) if is_classifier else _upright(unknowns.block(part.z), kind)
        )
    z = part.z.scaled(signs)
    block, c, scale = unknowns.block(z), z.constant, float(part.weights.max())
    X = as_data(block)
    options: dict[str, Any] = {"weights": part.weights / scale if np.ptp(part.weights) else None}
    if is_classifier:
        offset = c if kind == "logistic" else c - signs
        classifier: Any = {"logistic": Logistic, "positive": Hinge}.get(kind, SquaredHinge)
        loss: Objective = classifier(X, -signs, offset=offset if offset.any() else None, **options)
        return scale * loss
    X = None if is_identity(block) and unknowns.matrix_shape is None else X
    if kind == "exp":
        y = np.zeros(count) if part.extra is None else part.extra
        return scale * Poisson(X, y, offset=c if c.any() else None, **options)
    if kind == "huber":
        return 2 * scale * Huber(X, -c, part.extra, **options)
    if kind == "square":
        return 2 * scale * SquaredError(X, -c, **options)
    return scale * (AbsoluteError(X, -c, **options) if kind == "abs" else MaxError(X, -c))


def _upright(A: Any, kind: str) -> Any:
    """y - w is the denoising loss of w - y."""
    return -1.0 if kind != "exp" and isinstance(A, Lean) and is_identity(-A) else 1.0
