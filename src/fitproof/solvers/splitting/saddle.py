"""A program as a saddle point of θ and the blocks' duals, in units that suit the data."""

import numpy as np

from fitproof.arrays import Floats, norm
from fitproof.operators.implicit import PROBES, pooled
from fitproof.operators.sparse import Identity
from fitproof.program.point import Dual, Point
from fitproof.program.program import Program
from fitproof.solvers.splitting.blocks import DualBlock, SpectralBlock, block_of


class Saddle:
    """θ, the blocks, and steps for both that do not depend on the units of rows or columns.

    Attributes
    ----------
    unit
        A typical size for each coefficient.
    size
        What the objective changes by over such a move.
    squares
        For each block, the size of the diagonal of Aᵀ·diag(sigma)·A.
    """

    def __init__(self, program: Program, start: Point) -> None:
        self.program, self.theta = program, start.theta
        self.blocks = [block_of(piece, self.theta) for piece in program.with_loss]
        self.unit = self._units()
        self.size = self._choose_steps()
        self.squares = [block.design.squared_norms(block.sigma) for block in self.blocks]

    def _units(self) -> Floats:
        """Each column of the data explains an equal share of what there is to explain."""
        pieces, h = [block.piece for block in self.blocks], self.program.penalty
        data = [piece for piece in pieces if piece.transform is None] or pieces
        lengths = np.sqrt(sum((piece.design.squared_norms(None) for piece in data), 0 * self.theta))
        lengths = _filled(lengths) * np.sqrt(len(lengths))
        bounds = np.nan_to_num([h.lower, h.upper], posinf=0, neginf=0)
        reach = max((norm(piece.argument(0 * self.theta)) for piece in data), default=0.0)
        if not reach:
            rows = (p.function.unit * p.design.shape[0] ** 0.5 for p in data if p.is_smooth)
            reach = max((each for each in rows if np.isfinite(each)), default=0.0)
        return np.asarray((reach or np.abs(bounds * lengths).mean() or 1.0) / lengths)

    def _choose_steps(self) -> float:
        """A dual's step is its size over its row's. A constraint's is as stiff as the objective."""
        h, moves = self.program.penalty, [self.row_moves(block) for block in self.blocks]
        size = h.value(self.unit)
        for block, move in zip(self.blocks, moves, strict=True):
            function = block.piece.function
            if block.piece.is_smooth:
                z = block.piece.argument(self.theta)
                bend = function.curvature(z).diagonal(len(z)).mean()
                stiff = np.full(len(z), max(bend, 0.1 * norm(function.evaluate(z)[1]) / norm(move)))
            else:
                stiff = function.steepness(len(move)) / move
            block.sigma = abs(block.multiplier) * stiff
            size += block.sigma @ move**2
        size = float(size) or 1.0
        for block, move in zip(self.blocks, moves, strict=True):
            block.sigma = np.where(block.sigma > 0, block.sigma, size / len(move) / move**2)
        return size

    def row_moves(self, block: DualBlock) -> Floats:
        """How far each of a block's rows goes when θ moves by its unit."""
        random, total = np.random.default_rng(0), np.zeros(len(block.u))
        for _ in range(PROBES // 4):
            probes = self.unit * random.standard_normal((4, len(self.unit)))
            total += (block.design.apply(probes) ** 2).sum(axis=0)
        return np.sqrt(block.evened(_filled(pooled(total / PROBES))))

    def metric(self, factors: list[float] | None = None) -> Floats:
        """The stiffness of each coefficient under the blocks' steps, each times its factor."""
        pairs = zip(factors or [1.0] * len(self.blocks), self.squares, strict=True)
        total = sum((factor * squares for factor, squares in pairs), np.zeros(len(self.unit)))
        return np.where(total > 0, total, self.size / len(total) / self.unit**2)

    def stiffen(self, index: int, factor: float | Floats) -> None:
        block = self.blocks[index]
        block.sigma = factor * block.sigma
        self.squares[index] = np.mean(factor) * self.squares[index]

    def prox(self, v: Floats, steps: Floats) -> Floats:
        """The separable penalty's prox, with a step for each coefficient."""
        h = self.program.penalty
        if h.has_l1:
            v = np.sign(v) * np.maximum(np.abs(v) - steps * h.l1, 0)
        if h.has_l2:
            v = v / (1 + steps * h.l2)
        return h.project(v) if h.has_bounds else v

    def point(self, theta: Floats, duals: list[Floats]) -> Point:
        """The point to offer, with exact zeros where a norm's dual is inside its set."""
        theta = theta.copy()
        pairs = zip(self.blocks, duals, strict=True)
        for block, u in sorted(
            pairs,
            key=lambda pair: (not isinstance(pair[0], SpectralBlock), pair[0].piece.is_constraint),
        ):
            piece = block.piece
            if piece.is_smooth or piece.diagonal is None or piece.offset is not None:
                continue
            if isinstance(block, SpectralBlock):
                is_own = isinstance(piece.transform, Identity)
                if is_own and block.primal is not None:  # Exact zeros come before an exact rank.
                    own = theta[-len(u) :]
                    np.copyto(
                        own,
                        block.primal,
                        where=(own != 0) | (self.program.penalty.l1[-len(u) :] == 0),
                    )
            elif block.multiplier:
                function, own = piece.function.scaled(block.multiplier), theta[-len(u) :]
                pushed = function.magnitudes(block.sigma * piece.diagonal * own)
                own[(pushed + 1e-12 * function.steepness(len(u)) < function.room(u))] = 0
        point = self.program.loss.at(self.program.penalty.project(theta))
        offered = [Dual(u, block.multiplier) for block, u in zip(self.blocks, duals, strict=True)]
        point.duals = offered[int(self.program.has_loss) :]
        return point


def _filled(sizes: Floats) -> Floats:
    """With a typical size in place of each zero."""
    return np.where(sizes > 0, sizes, np.median(sizes[sizes > 0]) if sizes.any() else 1.0)
