"""The duality gap of an entrywise loss with a nuclear norm, in one pass over the matrices.

For any U that is zero on unknown entries, with |U| ≤ cap and no singular value above the weight,
the optimum is at least -Σ (U·target + ½·soft·U²). The offered U is clipped, and then shrunk by its
largest singular value. That comes from all the eigenvalues of UᵀU, as power iteration would miss
some.
"""

import math
from dataclasses import replace

import numpy as np

from fitproof.arrays import EPS, Floats, typical
from fitproof.certificate.bound import Bound
from fitproof.program.entrywise import Entrywise
from fitproof.program.point import WILD
from fitproof.threads import split, sum_threads

# A block of half a megabyte stays in cache. A typical size is wanted only to an order.
_BLOCK_ENTRIES, _SAMPLED_ROWS = 1 << 16, 100


def entrywise_bound(form: Entrywise, W: Floats, U: Floats, span: Floats | None = None) -> Bound:
    """`span` may offer orthonormal columns that hold W's shorter side.

    A wrong one costs the gap.
    """
    target = form.target
    if target.shape[0] < target.shape[1]:
        target, W, U = target.T, W.T, U.T
    (height, width), is_known = target.shape, np.isfinite(np.sum(W)) and np.isfinite(np.sum(U))
    if not is_known:
        return Bound(math.inf, math.inf, True)
    blocks = split(height, height // max(_BLOCK_ENTRIES // width, width))
    if span is None:
        span = np.linalg.eigh(sum_threads(lambda rows: W[rows].T @ W[rows], blocks))[1]
    basis, usual = span, typical(np.abs(target[:: height // _SAMPLED_ROWS + 1]).ravel())
    # Further out on a straight part of the loss, an entry's distance is only a constant.
    far = WILD * max(usual, form.cap * form.soft) if math.isfinite(form.cap) else math.inf

    def of_block(rows: slice) -> Floats:
        y, w, u = target[rows], W[rows], np.clip(U[rows], -form.cap, form.cap)
        if (is_gap := np.isnan(y)).any():
            y, u = np.where(is_gap, w, y), np.where(is_gap, 0, u)
        along = w @ basis
        rest = along @ basis.T - w
        misses = np.abs(w - y)
        loss, pull = _loss(form, misses), np.vdot(u, y)
        near = [loss, pull]
        if misses.max() > far:
            nearer = np.where(misses > far, w + np.copysign(far, y - w), y)
            near = [_loss(form, np.minimum(misses, far)), np.vdot(u, nearer)]
        sums = [
            loss,
            pull,
            *near,
            np.vdot(u, u),
            np.vdot(y, y),
            np.vdot(rest, rest),
        ]
        return np.concatenate([sums, np.einsum("ij,ij->j", along, along), (u.T @ u).ravel()])

    total = sum_threads(of_block, blocks)
    loss, pull, near_loss, near_pull, squares, size, rest = total[:7]
    lengths = np.sqrt(total[7 : 7 + basis.shape[1]]) * np.linalg.norm(basis, axis=0)
    # W is a sum of matrices of rank one and a rest, so this is never below its nuclear norm.
    nuclear = lengths.sum() + math.sqrt(width * rest)
    top = math.sqrt(max(np.linalg.eigvalsh(total[-width * width :].reshape(width, width))[-1], 0))
    shrink = min(1.0, form.weight / (top * (1 + 8 * width * EPS))) if top else 0.0

    def bound_of(loss: float, pull: float) -> Bound:
        objective = form.weight * nuclear + (0.0 if form.is_exact else loss)
        lower = max(-shrink * pull - form.soft * shrink**2 * squares / 2, 0.0)
        return Bound(objective, max(objective - lower, 0.0) + 8 * EPS * objective, True)

    whole, near = bound_of(loss, pull), bound_of(near_loss, near_pull)
    # A wild entry that W follows is one huge singular value, beside those of all ordinary entries.
    spike = np.maximum(lengths - (WILD * usual * math.sqrt(target.size) or math.inf), 0).sum()
    ordinary = max(near.objective - form.weight * spike, EPS * near.objective)
    return replace(
        whole,
        violation=math.sqrt(loss / (size or 1)) if form.is_exact else 0.0,
        ordinary_gap=near.excess / ordinary if ordinary < whole.objective else 0.0,
    )


def _loss(form: Entrywise, sizes: Floats) -> float:
    """For the constraint, the sum of squares by which it is missed."""
    if form.is_exact:
        return float(np.vdot(sizes, sizes))
    if not form.soft:
        return form.cap * float(sizes.sum())
    near = np.minimum(sizes, form.cap * form.soft)
    return float(np.vdot(near, sizes - near / 2)) / form.soft
