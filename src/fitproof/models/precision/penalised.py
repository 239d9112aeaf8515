"""One graphical lasso: the solver proposes, and the certificate decides."""

from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Floats
from fitproof.certificate.precision import certify_precision
from fitproof.certificate.verdict import verdict
from fitproof.solve.history import History
from fitproof.solve.settings import Settings
from fitproof.solve.solution import Solution
from fitproof.solvers.precision import NAME, candidates

# Looser than the engine's: the ascent converges linearly, so each further digit costs as much.
PRECISION_TOL = 1e-6
# A judgement: with fewer rows for each of a variable's edges, the noise of a refit outweighs the
# shrinkage that it undoes.
_ROWS_PER_EDGE = 4
_RELAXED = 1e-3  # Not zero, so that a refit exists on a singular covariance too.


@dataclass(frozen=True)
class EdgePenalty:
    """Σ alpha·scale[i]·scale[j]·|P[i, j]|, with or without the diagonal."""

    scale: Floats
    has_diagonal: bool

    def at(self, alpha: float) -> Floats:
        weights = alpha * np.outer(self.scale, self.scale)
        if not self.has_diagonal:
            np.fill_diagonal(weights, 0.0)
        return weights


def relaxed(S: Floats, weights: Floats, P: Floats) -> Floats:
    """Weights that all but free P's edges, and are too large for any other edge to enter."""
    spreads = np.sqrt(S.diagonal() + weights.diagonal())
    return np.where(P != 0, _RELAXED * weights, 2 * np.outer(spreads, spreads))


def bears_refit(P: Floats, n: int) -> bool:
    """Whether there are rows enough for each variable's edges to do without shrinkage."""
    return bool(_ROWS_PER_EDGE * (np.count_nonzero(P, axis=1).max() - 1) <= n)


def solve_penalised(S: Floats, weights: Floats, settings: Settings) -> Solution:
    """The first answer that is proved, or else the best. It is always definite."""
    history, best = History(is_wanted=True), None
    for P, W in candidates(S, weights, settings.tol, settings.deadline):
        found = judged(S, weights, P, W, settings.tol, NAME)
        if not found.certificate.feasible:
            found = judged(S, weights, _made_definite(P), W, settings.tol, NAME)
        if best is None or found.certificate.gap <= best.certificate.gap:
            best = found
        history.add(best.objective)
        if best.status == "optimal":
            break
    assert best is not None
    steps = history.table(best.objective)
    return Solution(best.x, 0.0, best.status, best.certificate, NAME, steps=steps)


def judged(S: Floats, weights: Floats, P: Floats, W: Floats, tol: float, solver: str) -> Solution:
    """P with the verdict that the dual point W earns it."""
    certificate = certify_precision(S, weights, P, W, tol)
    return Solution(P, 0.0, verdict(certificate), certificate, solver)


def _made_definite(P: Floats) -> Floats:
    """Rows from an unfinished solve may disagree. A larger diagonal mends that, and keeps zeros."""
    roots = np.sqrt(P.diagonal())
    least = np.linalg.eigvalsh(P / np.outer(roots, roots))[0]
    return np.asarray(P + np.diag((2 * abs(least) + 1e-12) * P.diagonal()))
