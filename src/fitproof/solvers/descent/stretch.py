"""Solve a stretch of a lasso's path all at once.

One by one, each strength reads the data several times and pays for dozens of calls. Together they
share each product, and two Gram matrices: one at either end, between which the others lie. No step
is checked for descent, so a strength that does not settle is left to proximal Newton.
"""

import numpy as np

from fitproof.arrays import Floats, every
from fitproof.program.point import Point
from fitproof.program.separable import Separable
from fitproof.solvers.descent.mixing import Mixer
from fitproof.solvers.descent.working_set import allowed_imbalance
from fitproof.solvers.steps.gram_quadratic import GramQuadratic
from fitproof.threads import checkpoint

# A round that leaves more of the error than this shows that the curvature is too far off.
_SLOW, _ROUNDS = 0.4, 16
# The last step is not checked before the certificate, so it must aim well inside the tolerance.
_MARGIN = 0.3
# A stretch grows while it settles in the first number of rounds, and shrinks past the second.
_FEW_ROUNDS, _MANY_ROUNDS = 6, 9
# Mixing costs about as much as a strength's share of a product with this many entries.
_WORTH_MIXING = 1 << 17


class Stretch:
    """Some strengths of a path, from a point within their bounds and the model of the loss there.

    Attributes
    ----------
    thetas
        A row for each penalty. Only the first `settled` are answers.
    model
        That of the far end.
    """

    def __init__(
        self,
        start: Point,
        model: GramQuadratic,
        penalties: Separable,
        lengths: Floats,
        tol: float,
    ) -> None:
        self._loss, self._all, self._lengths, self._tol = start.loss, penalties, lengths, tol
        self._penalties = penalties.rows()
        self._allowed = allowed_imbalance(start, self._all.l1, lengths, tol)
        self.model, self.rounds, self.settled = model, 0, len(self._penalties)
        self.thetas = np.empty(self._all.l1.shape)
        theta, gradient = start.theta, start.gradient.copy()
        self._aims = _MARGIN * self._allowed
        for row, penalty, aim in zip(self.thetas, self._penalties, self._aims, strict=True):
            checkpoint()
            row[:] = theta
            model.move(theta := row, gradient, penalty, aim)
        self._is_delicate = model.is_delicate
        # For least squares the model is the loss, and errs only by its own rounding.
        if self._is_delicate or not self._loss.is_quadratic:
            self._refine(start.theta)

    def next_length(self, length: int) -> int:
        """How many strengths to try next, after this many were allowed here."""
        if self.settled < len(self.thetas) or self.rounds > _MANY_ROUNDS:
            return max(2, len(self.thetas) // 2)
        return max(length, 3 * len(self.thetas) // 2 + 1) if self.rounds <= _FEW_ROUNDS else length

    def _refine(self, origin: Floats) -> None:
        loss, thetas = self._loss, self.thetas
        models = [self.model] * len(thetas) if loss.is_quadratic else self._models(origin)
        is_costly = not loss.is_quadratic and loss.design.matrix.stored > _WORTH_MIXING
        mixers = [Mixer(each, self._lengths) for each in self._penalties] if is_costly else []
        open_, last = np.arange(len(thetas)), np.full(len(thetas), np.inf)
        while len(open_) and self.rounds < _ROUNDS:
            checkpoint()
            self.rounds += 1
            before, gradients = thetas[open_], loss.gradients_at(thetas[open_])
            own = self._all if len(open_) == len(thetas) else self._all.take(open_)
            imbalances = (own.imbalance(before, gradients) / self._allowed[open_]).max(axis=1)
            if not every(is_finite := np.isfinite(imbalances)):
                self.settled = min(self.settled, int(open_[np.argmin(is_finite)]))
            # A shared factor stands at the far end, so it goes back from there.
            for k, old, gradient in [*zip(open_.tolist(), before, gradients, strict=True)][::-1]:
                if k < self.settled:
                    models[k].move(thetas[k], gradient, self._penalties[k], self._aims[k])
                    if mixers:
                        thetas[k] = mixers[k].mix(old, thetas[k].copy(), False)
            errors = imbalances
            if self._is_delicate:
                errors = np.maximum(errors, self._strides(before, thetas[open_]))
            rates = errors / last if self.rounds > 1 else np.ones(len(errors))
            is_slow = (rates > _SLOW) & (self.rounds > 2)
            is_done = (errors <= 1) | (errors * rates <= _MARGIN) | (is_slow & (imbalances <= 1))
            self.settled = int(open_[is_slow & ~is_done].min(initial=self.settled))
            goes_on = ~is_done & (open_ < self.settled)
            open_, last = open_[goes_on], errors[goes_on]
        self.settled = int(open_.min(initial=self.settled))

    def _strides(self, before: Floats, after: Floats) -> Floats:
        """Each step, as a multiple of the share of the coefficients that may be left wrong."""
        steps, sizes = (np.square(self._lengths * each).sum(1) for each in (after - before, after))
        return np.asarray(np.sqrt(steps / np.where(sizes > 0, sizes, 1)) / (self._tol / 10))

    def _models(self, origin: Floats) -> list[GramQuadratic]:
        """One for each strength, by how far it lies towards the end."""
        near, loss = self.model, self._loss
        curvature = loss.function.curvature(loss.predictors(self.thetas[-1]))
        if not every(np.isfinite(curvature.diagonal(loss.design.shape[0]))):
            self.settled = 0
            return []
        self.model = GramQuadratic(loss.design, curvature)
        moves = (self.thetas - origin) * self._lengths
        shares = np.clip(moves[:-1] @ moves[-1] / (moves[-1] @ moves[-1] or 1.0), 0, 1)
        return [*(near.towards(self.model, share) for share in shares.tolist()), self.model]
