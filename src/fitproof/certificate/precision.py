"""The duality gap of a precision matrix.

For any definite W with |W - S| ≤ penalty, and any definite P,

    tr(SP) - log det P + Σ penalty·|P|  ≥  tr(WP) - log det P  ≥  log det W + p.
"""

import math

import numpy as np
from scipy.linalg.lapack import dpotrf

from fitproof.arrays import EPS, Floats
from fitproof.certificate.certificate import Certificate, by_duality


def certify_precision(S: Floats, penalty: Floats, P: Floats, W: Floats, tol: float) -> Certificate:
    """Judge a symmetric P by a proposed dual point W, which is first moved into its box.

    The gap is per dimension, since a change of units adds a constant to the objective.
    """
    objective = gaussian_loss(S, P) + float(np.vdot(penalty, np.abs(P)))
    if not math.isfinite(objective):
        return by_duality(math.inf, -math.inf, math.inf, tol, violation=math.inf, feasible=False)
    # Near singularity the terms cancel, and what rounding may hide must not pass for a proof.
    rounding = EPS * float(np.abs(S * P).sum())
    bound = _log_det(np.clip(W, S - penalty, S + penalty)) + len(S)
    lower = min(bound, objective) - rounding
    return by_duality(objective, lower, (objective - lower) / len(S), tol)


def gaussian_loss(S: Floats, P: Floats) -> float:
    """tr(SP) - log det P, or infinity if P is not definite."""
    return float(np.vdot(S, P)) - _log_det(P)


def _log_det(A: Floats) -> float:
    factor, failed = dpotrf(A.T, lower=True, clean=False)
    return -math.inf if failed else 2 * float(np.log(factor.diagonal()).sum())
