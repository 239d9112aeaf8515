"""Quadratic models of a loss on a growing list of groups, held as a Gram matrix or as columns."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices, aligned_zeros, norm
from fitproof.operators.curvature import Curvature
from fitproof.operators.design import Design
from fitproof.operators.hessian import Hessian
from fitproof.operators.matrix import BLOCK_ENTRIES
from fitproof.program.grouped import Grouped
from fitproof.solvers.descent.groups.blocks import BlockHessians, BlockList
from fitproof.solvers.descent.groups.newton import factored_step, iterated_step
from fitproof.solvers.steps.anderson import Anderson
from fitproof.solvers.steps.quadratic import Quadratic, shortened
from fitproof.threads import checkpoint, map_threads, split

# A sweep takes the blocks and the gradient. It adds to a response that is linear in the change.
Sweep = Callable[..., float]
# About a tenth of a second of work on the entries, and of factoring.
_ENTRIES_AT_A_TIME, _FACTORING = 3e8, 2e9
# On so few coefficients, an exact Newton step costs no more than the calls of a few sweeps.
_NEWTON_ALWAYS = 128
# Sweeps that are mixed. Each more adds a pass over the response to every sweep.
_MEMORY = 8
# Some ten roundings of single precision.
_SINGLE = 1e-6


class BlockQuadratic(Quadratic):
    """H = ZᵀDZ on the columns of a list of blocks, each divided by its scale.

    Sweeps find the zeros. A Newton step follows where they are slow or it is cheap.

    Attributes
    ----------
    means
        Where the intercept follows each move, it changes by -means·change.
    """

    def __init__(
        self, design: Design, curvature: Curvature, blocks: BlockList, is_the_loss: bool
    ) -> None:
        super().__init__(design, curvature)
        self._list, self._is_the_loss, self.blocks = blocks, is_the_loss, BlockHessians()
        self.slots: Indices = np.empty(0, np.intp)
        self.scales, self.means = np.empty(0), np.empty(0)
        self.change_columns(design, blocks.slots)

    def change_columns(self, design: Design, slots: Indices) -> Quadratic:
        known, listed = len(self.slots), self._list
        self.design, self.slots, self.scales = design, listed.slots, listed.scales
        if len(self.slots) > known:
            self.blocks.extend(listed.sizes[len(self.blocks) :], self._add(known), self._hessians)
        return self

    def slack(self, error: float) -> float:
        # Accuracy beyond the model's own is wasted: about two digits, unless it is the loss itself.
        return max(0.8, error * (1e-9 if self._is_the_loss else 0.01))

    def minimize(
        self, theta: Floats, gradient: Floats, penalty: Grouped, allowed: Floats
    ) -> Floats:
        x, is_settled = self._sweep(theta, gradient, penalty, allowed)
        size = int(np.count_nonzero(x)) or 1
        if is_settled and not (isinstance(self, BlockGram) and size <= _NEWTON_ALWAYS):
            return x
        # While Newton's steps end on new zeros, and are cheap, another follows.
        for _ in range(1 + min(size, int(_FACTORING / size**3)) * isinstance(self, BlockGram)):
            gradient, theta = gradient + self.times(x - theta), x
            x = shortened(self.times, x, gradient, penalty, self._direction(x, gradient, penalty))
            if np.count_nonzero(x) >= np.count_nonzero(theta):
                break
        return x

    def _sweep(
        self, theta: Floats, gradient: Floats, penalty: Grouped, allowed: Floats
    ) -> tuple[Floats, bool]:
        """Block descent from θ, with mixing. Also say whether no imbalance is above `allowed`."""
        blocks, scales, count = self.blocks, self.scales, len(theta)
        # Dividing by this keeps single precision in range.
        size = norm(gradient / scales) + norm(theta * scales) or 1.0
        factors = penalty.factors[penalty.groups] * penalty.scale
        allowed = allowed + 1e-150  # The kernel squares its ratio to this.
        terms = np.array([penalty.l1, penalty.l2 * size / scales, factors, allowed])
        terms /= scales * size
        start, slopes = theta * scales / size, gradient / (scales * size)
        # Where the columns are centred implicitly, the intercept follows the moves, unswept.
        follows = int(self.means[:1].any())
        settle = slopes[0] / self.means[0] if follows else 0.0
        slopes = slopes - settle * self.means if follows else slopes
        sweep, response = self.sweeper()
        firsts, work = blocks.edges[0, :-1], np.empty((4, np.diff(blocks.edges[0]).max() + 4))
        tables, radii = (blocks.edges, blocks.squares, blocks.bends, terms), terms[2, firsts]

        def value(state: Floats) -> float:
            x, change = state[:count], state[:count] - start
            lengths = np.sqrt(np.add.reduceat(x * x, firsts))
            kinks = radii @ lengths
            if penalty.has_l1 or penalty.has_l2:
                kinks += terms[0] @ np.abs(x) + terms[1] @ (x * x) / 2
            return float(slopes @ change + self.curve(change, state[count:]) / 2 + kinks)

        # The response is linear in x, so it is mixed along with x.
        state, mixer, error = np.append(start, response), Anderson(_MEMORY), np.inf
        everything = np.arange(follows, len(blocks))
        for number in range(self.patience):
            checkpoint()
            # Groups at zero seldom move, so only the first, the last and some others visit them.
            is_full, visit = number < 3 or error <= 3 or number % 4 == 0, everything
            if not is_full:
                visit = visit[np.logical_or.reduceat(state[:count] != 0, firsts)[follows:]]
            target = state.copy()
            error = sweep(visit, *tables, target[:count], work, slopes, target[count:])
            if error <= 1 and is_full:
                break
            state = mixer.mix(target[:count] - state[:count], target)
            if state is not target:
                level = value(target)  # A mixture must be no worse, but for rounding.
                state = state if value(state) <= level + 1e-14 * abs(level) else target
        x = target[:count]
        if follows:
            x[0] -= (settle + target[-1]) / self.means[0]
        return x * size / scales, error <= 1

    def _direction(self, x: Floats, gradient: Floats, penalty: Grouped) -> Floats:
        """Newton's step on the coefficients at which the penalty is smooth."""
        step, active = np.zeros(len(x)), np.flatnonzero(penalty.interior(x))
        if len(active):
            slope = gradient + penalty.nearest_slope(x, -gradient)
            step[active] = self._solve(active, penalty.take(active), x[active], -slope[active])
        return step

    @abstractmethod
    def _solve(self, active: Indices, penalty: Grouped, x: Floats, pull: Floats) -> Floats:
        """The step of the active coefficients, which are at x, that balances this pull."""

    @abstractmethod
    def _add(self, known: int) -> Floats:
        """Store the columns after the known ones, and give their part of H's diagonal."""

    @abstractmethod
    def _hessians(self, entries: Indices) -> Floats:
        """H's block for each row of entries."""

    @property
    @abstractmethod
    def patience(self) -> int:
        """How many sweeps to try before a Newton step."""

    @abstractmethod
    def sweeper(self) -> tuple[Sweep, Floats]:
        """The sweep, and its response to no change."""

    @abstractmethod
    def curve(self, change: Floats, response: Floats) -> float:
        """changeᵀ·H·change."""

    @abstractmethod
    def times(self, change: Floats) -> Floats:
        """H·change in full precision and in the design's own units."""


class BlockGram(BlockQuadratic):
    """For few columns, many rows, or a loss whose rows interact."""

    H: Floats = np.empty((0, 0))

    @property
    def refresh_cost(self) -> float:
        # The matrix product does in one pass's time the work of some tens of passes.
        return max(len(self.slots) / 60, 1.0)

    def _solve(self, active: Indices, penalty: Grouped, x: Floats, pull: Floats) -> Floats:
        return factored_step(self.H[np.ix_(active, active)], self.scales[active], penalty, x, pull)

    def _add(self, known: int) -> Floats:
        slots, scales = self.slots, self.scales
        design, ranks = self.design.columns(np.sort(slots), True), np.argsort(np.argsort(slots))
        is_few = 2 * known >= len(slots)
        if not is_few or (rows := self.curvature.gram_rows(design, ranks[known:])) is None:
            rows = self.curvature.gram(design)[ranks[known:]]
        rows = rows[:, ranks]
        rows /= scales
        rows /= scales[known:, None]
        self.H = np.ascontiguousarray(np.block([[self.H, rows[:, :known].T], [rows]]))
        return self.H.diagonal()[known:]

    def _hessians(self, entries: Indices) -> Floats:
        return self.H[entries[:, :, None], entries[:, None]]

    @property
    def patience(self) -> int:
        # A factorisation does the work of about a sweep for every sixteen columns.
        return int(min(5 + len(self.H) / 16, 1 + _ENTRIES_AT_A_TIME / self.H.size))

    def sweeper(self) -> tuple[Sweep, Floats]:
        from fitproof.kernels.block_descent import sweep_gram

        response = np.zeros(len(self.H))
        return partial(_call, sweep_gram, (self.H,)), response

    def curve(self, change: Floats, response: Floats) -> float:
        return float(change @ response)

    def times(self, change: Floats) -> Floats:
        return np.asarray(self.scales * (self.H @ (self.scales * change)))


class BlockColumns(BlockQuadratic):
    """The weighted columns in single precision, which halves the memory that a sweep reads.

    That rounds only the step: the gradient that it starts from comes from the data.
    """

    _dense: Any = None
    _sparse: Any = None

    @property
    def columns(self) -> Any:
        """A row for each column of dense data."""
        return self._dense[: len(self.slots)]

    @property
    def refresh_cost(self) -> float:
        return 1.0

    def _solve(self, active: Indices, penalty: Grouped, x: Floats, pull: Floats) -> Floats:
        whole = np.zeros(len(self.scales))

        def times(change: Floats) -> Floats:
            whole[active] = change
            return self.times(whole)[active]

        diagonal = self.blocks.diagonal[active] * self.scales[active] ** 2
        return iterated_step(times, diagonal, penalty, x, pull, self.patience)

    def _add(self, known: int) -> Floats:
        n, size = self.design.shape[0], len(self.slots)
        roots = np.sqrt(self.curvature.diagonal(n))
        store = self._add_sparse if self.design.matrix.is_sparse else self._add_dense
        # Projecting this direction out of the columns lets the intercept follow each move.
        constant = roots / (np.linalg.norm(roots) or 1.0) * self.design.intercept
        means, squares = store(slice(known, size), roots, constant)
        self.means = np.append(self.means, means)
        return np.maximum(squares - means**2, _SINGLE * squares)

    def _add_sparse(self, new: slice, roots: Floats, constant: Floats) -> tuple[Floats, Floats]:
        block = self.design.columns(self.slots[new]).compressed().T
        block = sparse.diags_array(1 / self.scales[new]) @ block @ sparse.diags_array(roots)
        block = sparse.csr_array(block, dtype=np.float32)
        self._sparse = sparse.vstack([self._sparse, block], "csr") if new.start else block
        return block @ constant, block.astype(float).power(2).sum(axis=1)

    def _add_dense(self, new: slice, roots: Floats, constant: Floats) -> tuple[Floats, Floats]:
        n = self.design.shape[0]
        if self._dense is None or new.stop > len(self._dense):
            # Zeros fill each column out to whole cache lines.
            larger = aligned_zeros((new.stop + new.stop // 3, n + -n % 16), np.float32)
            larger[: new.start] = self._dense[: new.start] if new.start else 0
            self._dense = larger

        def fill(part: slice) -> Floats:
            block = self.design.columns(self.slots[new][part]).dense().T
            self._dense[new][part, :n] = block = block * roots / self.scales[new][part, None]
            return np.array([block @ constant, np.einsum("ij,ij->i", block, block)])

        count = new.stop - new.start
        means, squares = np.hstack(map_threads(fill, split(count, count * n // BLOCK_ENTRIES)))
        return means, squares

    def _hessians(self, entries: Indices) -> Floats:
        count, size = entries.shape
        if self._dense is not None:
            parts = split(count, entries.size * self._dense.shape[1] // BLOCK_ENTRIES)
            grams = np.concatenate(map_threads(lambda at: self._grams(entries[at]), parts))
        else:
            grams = self._sparse_grams(entries)
        means = self.means[entries]
        hessians = grams - means[:, :, None] * means[:, None]
        # Rounding must not leave the model flatter than the sweeps find it.
        return np.asarray(hessians + _SINGLE * grams * np.eye(size))

    def _grams(self, entries: Indices) -> Floats:
        columns = self._dense[entries].astype(float)
        return np.asarray(columns @ columns.transpose(0, 2, 1))

    def _sparse_grams(self, entries: Indices) -> Floats:
        """One product gives them all, once no two blocks share a row of the data."""
        size, stack = entries.shape[1], self._sparse[entries.ravel()].tocoo()
        keys = stack.row.astype(np.int64) // size * stack.shape[1] + stack.col
        places = np.unique(keys, return_inverse=True)[1]
        shape = entries.size, len(keys) + 1
        apart = sparse.csr_array((stack.data.astype(float), (stack.row, places)), shape)
        product, grams = (apart @ apart.T).tocoo(), np.zeros((entries.size, size))
        grams[product.row, product.col % size] = product.data
        return grams.reshape(-1, size, size)

    @property
    def patience(self) -> int:
        # A sparse entry is read out of order, which counts for several dense ones.
        stored = (
            self._sparse.nnz * 8 if self._dense is None else self._dense[: len(self.slots)].size
        )
        # Here a Newton step is itself an iteration, and a slower one, so it is a last resort.
        return int(min(200, 2 + 4 * _ENTRIES_AT_A_TIME / max(stored, 1)))

    def sweeper(self) -> tuple[Sweep, Floats]:
        from fitproof.kernels.block_descent import sweep_columns

        n, csr = self.design.shape[0], self._sparse
        if csr is None:
            n = self._dense.shape[1]
            columns = (
                self._dense.ravel(),
                np.empty(0, np.uint32),
                np.arange(len(self.slots) + 1) * n,
            )
        else:
            columns = csr.data, csr.indices.astype(np.uint32), csr.indptr.astype(np.int64)
        data = *columns, self.means, aligned_zeros((2, n), np.float32)
        return partial(_call, sweep_columns, data), np.zeros(n + 1)

    def curve(self, change: Floats, response: Floats) -> float:
        return float(response[:-1] @ response[:-1] - response[-1] ** 2)

    def times(self, change: Floats) -> Floats:
        whole = np.zeros(self.design.shape[1])
        whole[self.slots] = change
        return Hessian(self.design, self.curvature).times(whole)[self.slots]


def _call(kernel: Sweep, data: tuple[Any, ...], *arguments: Any) -> float:
    return kernel(*arguments[:-1], *data, arguments[-1])
