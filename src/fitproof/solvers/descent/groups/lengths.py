"""Newton's method on the lengths of a group lasso's groups, for many strengths at once.

At the optimum, each group is its length times the direction in which the residual pulls it. So the
unknowns are the n residuals and the lengths, however many columns are active. The strengths share
each product with the columns, and the Jacobian of the middle one.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from fitproof.arrays import Floats, Indices, Mask, are_equal, every, norm
from fitproof.solvers.steps.anderson import Anderson
from fitproof.threads import checkpoint, map_threads, own_threads, split, sum_threads

# The most steps between two exact gradients, and how many are mixed.
_STEPS, _MEMORY = 16, 6
# Below this share of the first error, a step that gains little has met single precision's limit.
_ROUNDING = 1e-3
# A wrong guess of the zero lengths is also mended by the next step.
_GUESSES = 4
# Columns that are scaled and multiplied at a time: more would only take memory.
_DEPTH = 1024


class Lengths:
    """Minimises -pull·d + ½‖Ad‖² + Σ radius·‖x + d of the block‖, for rows of x, pull and radii.

    A block whose radius is zero has one column, and its "length" is its coefficient. Products are
    in single precision, which rounds only d.
    """

    def __init__(self, count: int) -> None:
        self._root: Any = None  # L⁻¹, for the Jacobian's block in the residuals, LLᵀ.
        self._half: Any = np.empty((0, 0))  # L⁻¹ times the image of each block's direction.
        self._inverse, self._trace = np.empty((0, 0)), 0.0  # That of its Gram matrix.
        self._factors: dict[int, tuple[Indices, Floats]] = {}
        # How far each row's estimate of its predictions is from those of its x.
        self._moves = np.zeros((count, 1))

    def solve(
        self,
        rows: Indices,
        A: Any,
        sizes: Indices,
        problem: tuple[Floats, Floats, Floats, Floats],
    ) -> Floats | None:
        """x + d for some of the rows, or None where the method fails.

        `A` has a row for each column, of length one at most. The problem is x, the pulls, the
        radii, and the imbalance that each block is allowed.
        """
        from fitproof.kernels.single import round_trip

        unit, firsts, n = norm(problem[1][0]), np.cumsum(sizes) - sizes, A.shape[1]
        x, pulls, radii, allowed = (each / unit for each in problem)
        is_free = radii[0] == 0
        self._moves = self._moves + np.zeros(n)
        free, divisors = firsts[is_free], np.where(is_free, np.inf, radii)

        def lengths_of(v: Floats) -> Floats:
            lengths = _norms(v, sizes)
            lengths[:, is_free] = v[:, free]
            return lengths

        # Each row holds the change in the predictions, and then the lengths.
        states, found = np.hstack([self._moves[rows] / unit, lengths_of(x)]), x.copy()
        shares, middle = states[:, n:] / divisors, len(x) // 2
        if self._root is None and not self._factorise(A, np.repeat(shares[middle], sizes)):
            return None
        if len(self._half) < len(sizes):
            directions = pulls[middle] / np.repeat(lengths_of(pulls[middle, None])[0], sizes)
            directions[free] = 1
            if not self._eliminate(A, np.nan_to_num(directions), firsts):
                return None
        stiffer = (n + shares @ sizes) / (n + self._trace)
        mixers, open_ = [Anderson(_MEMORY) for _ in x], np.arange(len(x))
        for count in range(_STEPS):
            checkpoint()
            moves, lengths = states[open_, :n], states[open_, n:]
            # The trial is the pull that is left, z, times these shares; or a free block's length.
            shares = np.repeat(lengths / divisors[open_], sizes, axis=1)
            trial = pulls[open_] * shares
            trial[:, free] = lengths[:, is_free]
            eased, moved = round_trip(A, -moves, shares, trial - x[open_])
            trial += shares * eased
            misfit, excess = moved - moves, lengths_of(pulls[open_] + eased) - radii[open_]
            found[open_], self._moves[rows[open_]] = trial, -unit * misfit
            is_zero = ~is_free & (lengths == 0)
            # The misfit is spread over n directions, and a column meets about its share.
            errors = np.sqrt(2 * (misfit * misfit).sum(axis=1, keepdims=True) * sizes / n)
            errors += np.where(is_zero, np.maximum(excess, 0), np.abs(excess))
            errors = (errors / allowed[open_]).max(axis=1)
            if not np.isfinite(errors).all():
                return None
            if count == 0:
                first, last = errors, np.full(len(x), np.inf)
            is_rounding = (errors < _ROUNDING * first[open_]) & (errors > last[open_] / 2)
            # The estimate may be hopeful, so it must also gain a digit.
            goes_on = (errors > np.minimum(first[open_] / 10, 1)) & ~is_rounding
            last[open_] = errors
            if not len(open_ := open_[goes_on]):
                break
            moves, lengths, scale = moves[goes_on], lengths[goes_on], stiffer[open_, None]
            part = _times(self._root, misfit[goes_on])
            targets = lengths + (scale * excess[goes_on] - part @ self._half.T) @ self._inverse
            targets = self._bounded(rows[open_], targets, is_zero[goes_on], ~is_free)
            part += (targets - lengths).astype(np.float32) @ self._half
            step = _combined(self._root, part) / scale
            steps, ends = np.hstack([step, targets - lengths]), np.hstack([moves + step, targets])
            mixed = np.array([mixers[k].mix(steps[i], ends[i]) for i, k in enumerate(open_)])
            mixed[:, n:][~is_free & ((targets == 0) | (mixed[:, n:] < 0))] = 0
            states[open_] = mixed
        # Without a digit, the shared Jacobian is too far off.
        return found * unit if every(last[open_] < first[open_] / 10) else None

    def _factorise(self, A: Any, shares: Floats) -> bool:
        """The residuals' block is I + A·diag(shares)·Aᵀ."""
        active, roots = np.flatnonzero(shares), np.sqrt(shares).astype(np.float32)

        def of_block(at: slice) -> Any:
            block = A[active[at]]
            block *= roots[active[at], None]
            return block.T @ block

        K = sum_threads(of_block, split(len(active), 2 + len(active) // (2 * _DEPTH) * 2))
        K[np.diag_indices_from(K)] += 1
        self._root, self._trace = _inverse_root(K), shares.sum()
        return self._root is not None

    def _eliminate(self, A: Any, directions: Floats, firsts: Indices) -> bool:
        """What is left of the Jacobian is a matrix in the lengths alone."""
        entries = directions.astype(np.float32), np.arange(len(A)), np.append(firsts, len(A))
        self._half = np.ascontiguousarray(_times(self._root, sparse.csr_array(entries) @ A))
        if (root := _inverse_root(self._half @ self._half.T)) is None:
            return False
        self._inverse, self._factors = (root.T @ root).astype(float), {}
        return True

    def _bounded(self, rows: Indices, targets: Floats, is_zero: Mask, is_group: Mask) -> Floats:
        """The nearest lengths that are not negative, by guessing which of them are zero."""
        ends, duals, open_ = targets.copy(), np.zeros(targets.shape), np.arange(len(rows))
        for _ in range(_GUESSES):
            duals[open_] = 0
            for i in open_:
                if len(zeros := is_zero[i].nonzero()[0]):
                    factor = self._factor_of(int(rows[i]), zeros)
                    duals[i, zeros] = -lapack.dpotrs(factor, targets[i, zeros])[0]
            ends[open_] = targets[open_] + duals[open_] @ self._inverse
            ends[is_zero] = 0
            before, is_zero = is_zero, is_group & ((duals > 0) | (ends < 0))
            if not len(open_ := (before != is_zero).any(axis=1).nonzero()[0]):
                break
        return np.where(is_group, np.maximum(ends, 0), ends)

    def _factor_of(self, row: int, zeros: Indices) -> Floats:
        if row not in self._factors or not are_equal(self._factors[row][0], zeros):
            block = self._inverse.take(zeros, axis=0).take(zeros, axis=1)
            self._factors[row] = zeros, lapack.dpotrf(block.T, overwrite_a=True, clean=False)[0]
        return self._factors[row][1]


def imbalances(sizes: Indices, x: Floats, pulls: Floats, radii: Floats) -> Floats:
    """How far each block's pull is from a slope of its norm."""
    lengths = _norms(x, sizes)
    bends = np.divide(radii, lengths, out=np.zeros(radii.shape), where=lengths > 0)
    left = _norms(pulls - x * np.repeat(bends, sizes, axis=1), sizes)
    return np.where(lengths > 0, left, left - radii)


def _norms(v: Floats, sizes: Indices) -> Floats:
    return np.asarray(np.sqrt(np.add.reduceat(v * v, np.cumsum(sizes) - sizes, axis=1)))


def _inverse_root(gram: Any) -> Any:
    """L⁻¹ for Cholesky's LLᵀ, in place; or None."""
    factor, failed = lapack.spotrf(gram.T, overwrite_a=True)
    return None if failed else lapack.strtri(factor, overwrite_c=True)[0].T


def _shares(A: Any) -> list[slice]:
    with own_threads() as count:
        return split(len(A), count)


def _times(A: Any, rows: Floats) -> Any:
    """A times each row."""
    columns = rows.astype(np.float32).T
    return np.vstack(map_threads(lambda at: A[at] @ columns, _shares(A))).T


def _combined(A: Any, rows: Floats) -> Any:
    """Aᵀ times each row."""
    rounded = rows.astype(np.float32)
    return sum_threads(lambda at: rounded[:, at] @ A[at], _shares(A))
