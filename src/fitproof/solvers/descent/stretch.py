"""Solve a stretch of a lasso's path all at once.

One by one, each strength reads the data several times and pays for dozens of calls. Together they
share each product. No step is checked for descent, so a strength that does not settle is left to
proximal Newton.
"""

from collections.abc import Callable

import numpy as np

from fitproof.arrays import Floats, Indices, every
from fitproof.operators.curvature import Curvature
from fitproof.program.point import Point
from fitproof.program.separable import Separable
from fitproof.solvers.descent.condensed import Condensed
from fitproof.solvers.descent.mixing import Mixer
from fitproof.solvers.descent.working_set import allowed_imbalance
from fitproof.solvers.steps.gram_quadratic import GramQuadratic
from fitproof.threads import checkpoint, split

# A round that leaves more of the error than this shows that the curvature is too far off.
_SLOW, _ROUNDS = 0.4, 16
# The last step is not checked before the certificate, so it must aim well inside the tolerance.
_MARGIN = 0.3
# A stretch grows while it settles in the first number of rounds, and shrinks past the second.
_FEW_ROUNDS, _MANY_ROUNDS = 7, 10
# Mixing costs about as much as a strength's share of a product with this many entries.
_WORTH_MIXING = 1 << 16
# The smallest quarter of the active coefficients holds nearly all that will leave.
_UNSURE = 0.25

# A model's minima for some rows, from the θ, the gradient and the imbalance to aim for of each.
Moves = Callable[[Indices, Floats, Floats, Floats], Floats]


class Stretch:
    """Some strengths of a path, from a point within their bounds.

    Attributes
    ----------
    thetas
        A row for each penalty. Only the first `settled` are answers.
    room
        The entries that the strengths' models may take. Past that, neighbours share one.
    """

    def __init__(
        self, start: Point, penalties: Separable, lengths: Floats, tol: float, room: int
    ) -> None:
        self._start, self._loss, self._all, self.room = start, start.loss, penalties, room
        self._penalties, self._lengths, self._tol = penalties.rows(), lengths, tol
        self._allowed = allowed_imbalance(start, penalties.l1, lengths, tol)
        self._is_delicate, self.rounds, self.settled = False, 0, len(self._penalties)
        self.thetas = np.empty(penalties.l1.shape)

    def solve_between(self, near: GramQuadratic) -> GramQuadratic:
        """With a model for each strength, between the start's and the far end's. Gives that one."""
        theta, gradient = self._start.theta, self._start.gradient.copy()
        aims = _MARGIN * self._allowed
        for row, penalty, aim in zip(self.thetas, self._penalties, aims, strict=True):
            checkpoint()
            row[:] = theta
            near.move(theta := row, gradient, penalty, aim)
        self._is_delicate, models = near.is_delicate, [near] * len(self.thetas)
        # For least squares the model is the loss, and errs only by its own rounding.
        if self._loss.is_quadratic and not self._is_delicate:
            return near
        if not self._loss.is_quadratic:
            if (curvature := self._curvature_at(self.thetas[-1])) is None:
                return near
            far = GramQuadratic(self._loss.design, curvature)
            moves = (self.thetas - self._start.theta) * self._lengths
            shares = np.clip(moves[:-1] @ moves[-1] / (moves[-1] @ moves[-1] or 1.0), 0, 1)
            models = []
            if len(shares):
                for at in split(len(shares), self.room // (2 * len(theta) ** 2)):
                    models += [near.towards(far, shares[at].mean())] * len(shares[at])
            models.append(far)

        def moved(which: Indices, thetas: Floats, gradients: Floats, aims: Floats) -> Floats:
            found = thetas.copy()
            # A shared factor stands at the far end, so it goes back from there.
            for at, k in [*enumerate(which.tolist())][::-1]:
                models[k].move(found[at], gradients[at], self._penalties[k], aims[at])
            return found

        self._refine(moved)
        return models[-1]

    def solve_condensed(self, trend: Floats) -> None:
        """With one model from the middle, given the change in θ that is foretold for each."""
        theta, h = self._start.theta, self._all
        self.thetas[:] = np.where(theta != 0, h.stopped(theta, theta + trend), 0)
        sizes = np.minimum(np.abs(theta), np.abs(self.thetas[-1])) * self._lengths
        is_firm = sizes > np.quantile(sizes[theta != 0], _UNSURE)
        if (curvature := self._curvature_at(self.thetas[len(trend) // 2])) is None:
            return
        model = Condensed(
            self._loss.design, curvature, self._lengths, h, is_firm, np.sign(theta), self.room
        )
        self.settled *= model.is_sound

        def moved(which: Indices, thetas: Floats, gradients: Floats, aims: Floats) -> Floats:
            found = model.moved(which, thetas, gradients, aims)
            if self.rounds <= 2:  # By then the active columns are known.
                self._is_delicate = model.is_delicate(found)
            return found

        self._refine(moved)

    def next_length(self, length: int) -> int:
        """How many strengths to try next, after this many were allowed here."""
        if self.settled < len(self.thetas) or self.rounds > _MANY_ROUNDS:
            return max(2, len(self.thetas) // 2)
        return max(length, 3 * len(self.thetas) // 2 + 1) if self.rounds <= _FEW_ROUNDS else length

    def _curvature_at(self, theta: Floats) -> Curvature | None:
        """None, with nothing settled, where it has overflowed."""
        curvature = self._loss.function.curvature(self._loss.predictors(theta))
        self.settled *= every(np.isfinite(curvature.diagonal(self._loss.design.shape[0])))
        return curvature if self.settled else None

    def _refine(self, moved: Moves) -> None:
        loss, thetas = self._loss, self.thetas
        is_costly = not loss.is_quadratic and loss.design.matrix.stored > _WORTH_MIXING
        mixers = [Mixer(each, self._lengths) for each in self._penalties] if is_costly else []
        open_, last = np.arange(self.settled), np.full(self.settled, np.inf)
        while len(open_) and self.rounds < _ROUNDS:
            checkpoint()
            self.rounds += 1
            before, allowed = thetas[open_], self._allowed[open_]
            gradients = loss.gradients_at(before)
            own = self._all if len(open_) == len(thetas) else self._all.take(open_)
            errors = imbalances = (own.imbalance(before, gradients) / allowed).max(axis=1)
            if not every(is_finite := np.isfinite(imbalances)):
                self.settled = min(self.settled, int(open_[np.argmin(is_finite)]))
                gradients[~is_finite] = 0
            after = moved(open_, before, gradients, _MARGIN * allowed)
            for at, k in enumerate(open_.tolist() if mixers else ()):
                after[at] = mixers[k].mix(before[at], after[at].copy(), False)
            thetas[open_] = after
            if self._is_delicate:
                errors = np.maximum(errors, self._strides(before, after))
            rates = errors / last if self.rounds > 1 else np.ones(len(errors))
            is_slow = (rates > _SLOW) & (self.rounds > 2)
            is_done = (errors <= 1) | (errors * rates <= _MARGIN) | (is_slow & (imbalances <= 1))
            self.settled = min([self.settled, *open_[is_slow & ~is_done].tolist()])
            goes_on = ~is_done & (open_ < self.settled)
            open_, last = open_[goes_on], errors[goes_on]
        self.settled = min([self.settled, *open_.tolist()])

    def _strides(self, before: Floats, after: Floats) -> Floats:
        """Each step, as a multiple of the share of the coefficients that may be left wrong."""
        steps, sizes = (np.square(self._lengths * each).sum(1) for each in (after - before, after))
        return np.asarray(np.sqrt(steps / np.where(sizes > 0, sizes, 1)) / (self._tol / 10))
