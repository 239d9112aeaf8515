"""Douglas-Rachford splitting between an entrywise loss and the nuclear norm.

Each step is one pass over the matrix, in blocks that stay in the cache.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Floats, norm
from fitproof.program.entrywise import Entrywise
from fitproof.solvers.spectral.directions import Directions
from fitproof.solvers.steps.anderson import Anderson
from fitproof.threads import checkpoint, split, sum_threads

# Half a MB from each of four arrays, which stay in the cache for the whole step.
_BLOCK_ENTRIES = 1 << 16
# Only ends a run that creeps for ever. The certificate then says how far it got.
_MOST_STEPS = 20_000
# The steps before a slow run may settle for less. A small matrix gets as many as fit in that work.
_PATIENCE, _CHEAP_WORK = 40, 10**7
# The gap is a difference of sums over the whole matrix, and below this it is their rounding.
_FINEST = 1e-12
# At this gap, the matrix shows whether it follows a wild entry.
_SETTLED = 1e-2
# Anything below 2 converges. Going past 1 saves steps, and going near 2 makes them oscillate.
_RELAXATION = 1.3
# The pacing needs only rough norms, which some rows give without another pass.
_WATCHED_ROWS = 500

# A small matrix that is slow to settle has its steps mixed. A large one has no room for so many.
_MOST_MIXED, _MEMORY, _HELD_STEPS = 2500, 20, 100

# An entry at this many typical ones costs the others two digits. The typical size need only be
# rough.
_WILD, _SAMPLED_ROWS = 100.0, 100

# The evidence for a change is noisy, and each one upsets the iteration.
_LARGEST_CHANGE = 3.0
# With an absolute loss, steps are best when the dual's residual is about this many gaps.
_RESIDUAL_IN_GAPS = 8.0
# That rule can run away, so it holds only at first, and while the sides move roughly alike.
_BOLD_STEPS, _LEAST_EVENNESS = 100, 0.1


class Outliers:
    """Brings wild entries nearer, or they would drown the objective and the singular values.

    Under a capped loss only the side of such an entry counts. So the optimum stays the same, as
    long as the matrix keeps short of where it is put. `target` has no entry past `limit`.
    """

    def __init__(self, target: Floats, limit: float) -> None:
        self._given, self._limit = target, limit
        self._places = np.flatnonzero(
            (target > limit) | (target < -limit) if limit < math.inf else ()
        )
        self.target = np.clip(target, -limit, limit) if len(self._places) else target

    @classmethod
    def of(cls, form: Entrywise, target: Floats) -> "Outliers":
        if math.isinf(form.cap):
            return cls(target, math.inf)
        sizes = np.abs(target[:: max(len(target) // _SAMPLED_ROWS, 1)])
        typical = float(np.median(sizes[sizes > 0])) if (sizes > 0).any() else math.inf
        return cls(target, _WILD * max(typical, form.cap * form.soft))

    def after(self, W: Floats) -> "Outliers":
        """The same; or with a wider limit, if W follows some of the entries that were moved."""
        followed = self._places[np.abs(W.flat[self._places]) > self._limit / 2]
        if not len(followed):
            return self
        return Outliers(self._given, _WILD * float(np.median(np.abs(self._given.flat[followed]))))


class Pacing:
    """The dual's step. The best one varies a hundredfold between problems.

    It starts short, which keeps the rank low, grows to `cruise`, and then adapts.
    """

    def __init__(self, step: float, cruise: float, is_absolute: bool) -> None:
        self.step, self._cruise, self.is_absolute = step, cruise, is_absolute
        self._count, self._ratios = 0, list[float]()
        self._anchor: tuple[Floats, Floats] | None = None

    def update(self, W: Floats, U: Floats, gap: float, residual: float) -> None:
        """Note a step: some rows of both sides, its gap, and its dual's relative residual."""
        self._count += 1
        if self._anchor is None and self.step < self._cruise:
            self.step = min(_LARGEST_CHANGE * self.step, self._cruise)
            return
        self._ratios.append(math.log(max(_RESIDUAL_IN_GAPS * gap, 1e-300) / max(residual, 1e-300)))
        if self._anchor is not None:
            if len(self._ratios) < 2 - self.is_absolute + self._count // 8:
                return
            wanted = self._for_even_moves(W - self._anchor[0], U - self._anchor[1])
            if self.is_absolute and self._count < _BOLD_STEPS and wanted > _LEAST_EVENNESS:
                wanted = self._for_absolute()
            self.step *= float(np.clip(math.sqrt(wanted), 1 / _LARGEST_CHANGE, _LARGEST_CHANGE))
        self._anchor, self._ratios = (W.copy(), U.copy()), []

    def _for_absolute(self) -> float:
        """Its dual wanders where many entries fit exactly, so distances moved would mislead."""
        mean = float(np.mean(self._ratios))
        return math.exp(np.clip(mean, -1.4, 1.4)) if abs(mean) > 1 else 1.0

    def _for_even_moves(self, primal: Floats, dual: Floats) -> float:
        moved, pulled = float(np.linalg.norm(primal)), float(np.linalg.norm(dual))
        return pulled / moved / self.step if moved else math.inf if pulled else 1.0


class Mixing:
    """Anderson's, with a way back to the plain step wherever a mixed one has gone astray."""

    def __init__(self) -> None:
        self._anderson = Anderson(_MEMORY)
        self.forget()

    def forget(self) -> None:
        self._anderson.forget()
        self._length, self._plain = math.inf, np.empty(0)

    def after(self, start: Floats, end: Floats) -> Floats:
        """Where to go on from, after a step from start to end."""
        if (length := norm(step := end - start)) > self._length:
            plain = self._plain
            self.forget()
            return plain
        self._length, self._plain = length, end
        return self._anderson.mix(step, end)


@dataclass(frozen=True, eq=False)
class PrimalDualPair:
    """A matrix, the loss's dual, and orthonormal columns that span the matrix's shorter side."""

    W: Floats
    U: Floats
    span: Floats | None
    sizes: Floats


class Thresholding:
    def __init__(self, form: Entrywise, start: PrimalDualPair | None = None) -> None:
        self.form, self._is_wide = form, form.target.shape[0] < form.target.shape[1]
        self._restart(Outliers.of(form, np.ascontiguousarray(self._upright(form.target))), start)

    def _restart(self, outliers: Outliers, start: PrimalDualPair | None = None) -> None:
        self._outliers, self._target = outliers, outliers.target
        height, width = self._target.shape
        self._blocks = split(height, height // max(_BLOCK_ENTRIES // width, width))
        self._W, self._U, self._state = (np.empty((height, width)) for _ in range(3))
        np.copyto(self._state, self._target)
        np.copyto(self._state, 0, where=np.isnan(self._state))
        self._directions = Directions(self._state, self._blocks)
        self._span, self._sizes, self._detail = np.empty((width, 0)), np.empty(0), 1.0
        self._watched = slice(None, None, max(height // _WATCHED_ROWS, 1))
        self._pacing = self._first_pacing(start)
        self._before = self._pacing.step

    def _first_pacing(self, start: PrimalDualPair | None) -> Pacing:
        form, top = self.form, self._directions.largest() or 1.0
        is_absolute = math.isfinite(form.cap) and not form.soft
        # With squares, the first step is the answer if every entry is known, or if that is zero.
        is_squares = form.soft and math.isinf(form.cap)
        if is_squares and (
            top <= 1.01 * form.weight * form.soft or not np.isnan(self._target.sum())
        ):
            self._directions.look_at_all()
            return Pacing(1 / form.soft, 0.0, is_absolute)
        if start is not None and len(start.sizes):
            step = form.weight / float(np.median(start.sizes))
            self._state[:] = self._upright(start.W - start.U / step)
            self._directions = Directions(self._state, self._blocks)
            return Pacing(step, 0.0, is_absolute)
        entries = np.abs(self._target[self._watched])
        typical = math.sqrt(len(self._W)) * np.nansum(entries) / max(np.isfinite(entries).sum(), 1)
        return Pacing(
            2 * form.weight / top,
            (6 if is_absolute else 2) * form.weight / (typical or top),
            is_absolute,
        )

    def _upright(self, matrix: Floats) -> Floats:
        return matrix.T if self._is_wide else matrix

    def candidate(self) -> PrimalDualPair:
        """The latest. Its arrays are written over by the next step."""
        if self.form.is_exact:
            W = np.where(np.isnan(self._target), self._W, self._target)
            return PrimalDualPair(self._upright(W), self._upright(self._U), None, self._sizes)
        return PrimalDualPair(
            self._upright(self._W), self._upright(self._U), self._span, self._sizes
        )

    def solve(
        self, judge: Callable[[PrimalDualPair], float], tol: float, settle: float
    ) -> Iterator[float]:
        """Yield an estimate of the gap after each step.

        `judge` gives a candidate's proved gap, which costs a few steps.

        It ends at `tol`, or within `settle` once the gap has stopped falling fast.
        """
        estimates, trust, due = [], 1.0, 0
        patience = min(max(_PATIENCE, _CHEAP_WORK // self._W.size), 10 * _PATIENCE)
        may_mix = self._W.size <= _MOST_MIXED and not self._pacing.is_absolute
        mixing = Mixing()
        for count in range(1, _MOST_STEPS + 1):
            checkpoint()
            is_mixed = may_mix and count >= _PATIENCE
            estimates.append(min(self._mixed(mixing, count) if is_mixed else self._advance(), 1.0))
            yield estimates[-1]
            # The first steps lean towards a wild entry even where the optimum does not.
            has_settled = estimates[-1] <= max(settle, _SETTLED) or count > patience
            if has_settled and (outliers := self._outliers.after(self._W)) is not self._outliers:
                self._restart(outliers)
                yield from self.solve(judge, tol, settle)
                return
            window = max(count // 4, 5)
            before, now = (
                min(estimates[: len(estimates) - lag], default=1.0) for lag in (window, 0)
            )
            is_slow = count >= patience and now > before / (3 if count < 4 * patience else 100)
            asked = settle if is_slow else tol
            wanted = min(asked, max(self._detail * min(settle, 10 * asked), _FINEST))
            is_stuck = count > 1000 and now > 0.99 * before
            if (estimates[-1] * trust <= wanted and count >= due) or is_stuck:
                gap = judge(self.candidate())
                if gap <= wanted or is_stuck:
                    return
                trust, due = min(gap / max(estimates[-1], 1e-300), 30), count + 1 + count // 10
                self._directions.look_at_all()

    def _mixed(self, mixing: Mixing, count: int) -> float:
        """A step that is mixed with those before it, which needs the pace to be held a while."""
        before, step, is_steady = (
            self._state.copy(),
            self._pacing.step,
            self._before == self._pacing.step,
        )
        estimate = self._advance()
        if count % _HELD_STEPS:
            self._pacing.step = step
        if is_steady and self._pacing.step == step:
            self._state.ravel()[:] = mixing.after(before.ravel(), self._state.flatten())
            self._directions.read()
        else:
            mixing.forget()
        return estimate

    def _advance(self) -> float:
        """Take one step, and give an estimate of the relative gap."""
        from fitproof.kernels.entrywise import FEW_ENTRIES, split_few, split_step

        step = split_few if self._state.size <= FEW_ENTRIES else split_step
        form, threshold = self.form, self.form.weight / self._before
        sizes, span = self._directions.above(threshold)
        self._span, self._sizes = span, sizes - threshold
        shrunk, rank = (span * (self._sizes / sizes)).T, len(sizes)
        settings = np.array([self._before, self._pacing.step, _RELAXATION, form.cap, form.soft])

        def of_block(rows: slice) -> Floats:
            state, W, U, sums = self._state[rows], self._W[rows], self._U[rows], np.empty(3)
            np.matmul(state @ span, shrunk, out=W)
            step(state.ravel(), W.ravel(), self._target[rows].ravel(), U.ravel(), settings, sums)
            along = U @ span
            return np.concatenate(
                [sums, (along.T @ along).ravel(), self._directions.of_block(rows)]
            )

        total = sum_threads(of_block, self._blocks)
        loss, pull, squares = total[:3]
        self._directions.moments = total[3 + rank * rank :]
        top = math.sqrt(
            np.linalg.eigvalsh(total[3 : 3 + rank * rank].reshape(rank, rank)).max(initial=0)
        )
        objective = (loss + form.weight * self._sizes.sum()) or 1e-300
        primal = abs(objective + pull + form.soft * squares / 2) / objective
        dual = max(top / form.weight - 1, 0)
        # A huge mean is one singular value, which must not hide how rough the rest still is.
        self._detail = 10 * (1 - form.weight * self._sizes.max(initial=0) / objective)
        W, U, self._before = self._W[self._watched], self._U[self._watched], self._pacing.step
        # The two terms' duals cancel at the optimum. The new state holds what is left of their sum.
        left = np.linalg.norm((self._state[self._watched] - W) * self._before + U) / (
            _RELAXATION - 1
        )
        residual = float(left / (np.linalg.norm(U) or 1))
        # A residual that costs the bound little is no reason to shorten the step.
        self._pacing.update(W, U, primal, min(residual, 8 * max(dual, primal / 4)))
        return float(primal + dual)
