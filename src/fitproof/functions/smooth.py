"""Smooth convex functions of the predictions η. None of them sees X."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Mask, Rows, every, shrink_within
from fitproof.kernels.compile import has_compiler
from fitproof.kernels.glm_rows import LOG, LOGIT
from fitproof.lazy import Abstract
from fitproof.operators.curvature import Coupled, Curvature, Diagonal
from fitproof.operators.matrix import BLOCK_ENTRIES
from fitproof.threads import each_in_cache, in_cache, map_threads, row_by_row, split

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Escapes:
    """The changes δ of η that never raise a function: Mδ ≥ 0, with equality on the `level` rows.

    The function falls for ever along such a δ unless Mδ = 0 on the `falling` rows.
    """

    M: Any
    level: Mask
    falling: Mask
    meaning: str


class SmoothFunction(Abstract):
    """A convex f(η) ≥ 0, measured from the saturated model so that no arbitrary constant counts.

    Attributes
    ----------
    weights
        The rows' weights, all positive. None stands for ones.
    """

    weights: Floats | None
    # Whether `rows` gives the same kind of function on some of the rows.
    can_sample = False

    @property
    def is_bounded(self) -> bool:
        """Whether f ≥ 0 holds after all. Only a linear term or a bare logarithm breaks it."""
        return True

    @property
    def natural_size(self) -> float:
        """What the gap is relative to where f is smaller, because its zero is arbitrary."""
        return 0.0

    @property
    def constant(self) -> float:
        """What the loss as the user knows it adds to f."""
        return 0.0

    @property
    def unit(self) -> float:
        """The change in a prediction over which the curvature changes."""
        return 1.0

    @property
    def can_escape(self) -> bool:
        """Whether f can fall for ever."""
        return False

    @abstractmethod
    def evaluate(self, eta: Floats) -> tuple[float, Floats]:
        """f(η) and f'(η)."""

    def slope(self, eta: Floats) -> Floats:
        """f'(η) alone, which may cost less."""
        return self.evaluate(eta)[1]

    def evaluate_each(self, etas: Floats) -> tuple[Floats, Floats]:
        """f(η) and f'(η) for each row."""
        values, slopes = zip(*map(self.evaluate, etas), strict=True)
        return np.array(values), np.array(slopes)

    def slopes(self, etas: Floats) -> Floats:
        """f'(η) for each row, which may be written over."""
        for row in etas:
            row[:] = self.slope(row)
        return etas

    @abstractmethod
    def curvature(self, eta: Floats) -> Curvature:
        """f''(η)."""

    def plain_curvature(self) -> Curvature:
        """A curvature with the same null space as f'', and no row faint."""
        return Diagonal(self.weights)

    @abstractmethod
    def dual_gap(self, eta: Floats, curvature: Curvature, move: Floats, shrink: float) -> float:
        """At least f(η) + f*(u) - u·η, for u = shrink·(f'(η) + curvature·move)."""

    def row_values(self, eta: Floats) -> Floats:
        """f(η) row by row. Rows that are coupled share it evenly."""
        return np.full(len(eta), self.evaluate(eta)[0] / len(eta))

    def row_gaps(self, eta: Floats, curvature: Curvature, move: Floats, shrink: float) -> Floats:
        """`dual_gap` row by row."""
        return np.full(len(eta), self.dual_gap(eta, curvature, move, shrink) / len(eta))

    def largest_shrink(self, eta: Floats, curvature: Curvature, move: Floats) -> float:
        """The largest shrink, up to one, that f*'s domain asks of that u."""
        return 1.0

    def has_margin(
        self, eta: Floats, curvature: Curvature, move: Floats, slopes: Floats | None = None
    ) -> bool:
        """Whether that u would stay in f*'s domain for twice the move. `slopes` is f'(η)."""
        return True

    def escapes(self) -> Escapes:
        raise NotImplementedError

    def rows(self, rows: Rows) -> "SmoothFunction":
        raise NotImplementedError


class CoupledFunction(SmoothFunction):
    """A sum of terms log Σ exp(η) - η, each over a set of predictions.

    A term's slope is a distribution p, and p·(1 + move - its mean) is another while the move
    spreads over at most one. Its Fenchel gap is a Kullback-Leibler divergence, which is at most the
    variance.
    """

    @property
    def can_escape(self) -> bool:
        return True

    @abstractmethod
    def spread_of(self, move: Floats) -> float:
        """The largest range of the move within one term."""

    def dual_gap(self, eta: Floats, curvature: Curvature, move: Floats, shrink: float) -> float:
        wear = self._wear(eta, curvature)
        if not wear * self.spread_of(move) <= 1:
            return np.inf
        gap = shrink * wear * abs(float(move @ curvature.times(move)))
        return gap if shrink == 1 else gap + (1 - shrink) * self.evaluate(eta)[0]  # f* is convex.

    def has_margin(
        self, eta: Floats, curvature: Curvature, move: Floats, slopes: Floats | None = None
    ) -> bool:
        return self._wear(eta, curvature) * self.spread_of(move) <= 0.5

    def _wear(self, eta: Floats, curvature: Curvature) -> float:
        """The most by which the chances that a curvature was taken at exceed those at η."""
        assert isinstance(curvature, Coupled)
        return float(np.exp(self.spread_of(eta - curvature.origin)))


class RowLoss(Abstract):
    """The loss of one row, as a function of its prediction and target."""

    unit = 1.0
    escape_meaning = ""
    # Whether |loss‴| ≤ loss″. For |m| < ¼, the dual slope + loss″·m then has a gap below
    # loss″·((1 - |m|)·log(1 - |m|) + |m|), which is below 0.6·loss″·m².
    is_self_concordant = False
    # Whether it is too little work to share among threads.
    is_polynomial = False
    # Its canonical link, as `kernels.glm_rows` numbers them, if kernels know this very loss.
    compiled_link: int | None = None

    def pace(self, eta: Floats) -> Floats | float | None:
        """An R with |loss‴| ≤ R·loss″ within 1/(3R) of η, which then asks that R·|m| < ¼."""
        return 1.0 if self.is_self_concordant else None

    @property
    def is_bounded(self) -> bool:
        return True

    def dual_limits(self, y: Floats) -> tuple[Floats, Floats] | None:
        """The ends of the conjugate's domain, where the slope can reach them."""
        return None

    @abstractmethod
    def evaluate(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The loss above its least value, and its slope."""

    def slope(self, eta: Floats, y: Floats) -> Floats:
        """The slope alone, which may cost less."""
        return self.evaluate(eta, y)[1]

    @abstractmethod
    def curvature(self, eta: Floats, y: Floats) -> Floats | None:
        """The second derivative. None stands for ones."""

    def steering(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The slope, and a curvature that is close enough for Newton's steps."""
        return self.slope(eta, y), Diagonal(self.curvature(eta, y)).diagonal(len(y))

    def fenchel_gap(self, eta: Floats, y: Floats, u: Floats) -> Floats:
        """loss(η) + conjugate(u) - u·η, computed without cancellation. Infinite off the domain.

        Where the conjugate has no closed form, this bound does. The gap is the most that
        loss(t) - u·t falls from t = η. It falls no faster than at first, and no more once the
        loss's slope has passed u.
        """
        with np.errstate(all="ignore"):
            pull = u - (slopes := self.slope(eta, y))
            # Twice Newton's step, and enough to show in a rounded slope.
            reach = 2 * np.abs(pull) / Diagonal(self.curvature(eta, y)).diagonal(len(y))
            reach += 1e-9 * (self.unit + np.abs(eta))
            gaps, rows = np.where(pull == 0, 0.0, np.inf), np.flatnonzero(pull)
            for stretch in (1, 8, 512):
                step = np.copysign(stretch * reach[rows], pull[rows])
                is_past = (self.slope(eta[rows] + step, y[rows]) - u[rows]) * np.sign(step) >= 0
                gaps[rows[is_past]] = (pull[rows] * step)[is_past]
                if not len(rows := rows[~is_past]):
                    return gaps
            # The loss is not negative and its conjugate is convex, which bounds a shrunken slope's.
            lost = -pull[rows] / slopes[rows]
            fall = lost * self.evaluate(eta[rows], y[rows])[0]
            gaps[rows] = np.where((lost >= 0) & (lost <= 1), fall, np.inf)
        return gaps

    def least(self, y: Floats) -> Floats | float:
        """The value that `evaluate` leaves out."""
        return 0.0

    def falls_towards(self, y: Floats) -> Floats:
        """+1 or -1 where the loss falls for ever as η goes that way, and 0 elsewhere."""
        return np.zeros(len(y))


@dataclass(frozen=True, eq=False)
class RowSum(SmoothFunction):
    """f(η) = Σ weight·loss(η, y): the one place where row weights are written."""

    loss: RowLoss
    y: Floats
    weights: Floats | None

    can_sample = True

    @property
    def is_bounded(self) -> bool:
        return self.loss.is_bounded

    @property
    def natural_size(self) -> float:
        return 0.0 if self.is_bounded else self._total(np.ones(len(self.y)))

    def _total(self, values: Floats) -> float:
        return float(np.add.reduce(values) if self.weights is None else values.dot(self.weights))

    @property
    def constant(self) -> float:
        least = self.loss.least(self.y)
        return 0.0 if isinstance(least, float) else self._total(least)

    @property
    def unit(self) -> float:
        return self.loss.unit

    @property
    def can_escape(self) -> bool:
        return bool(self.loss.escape_meaning)

    def _each(self, work: Callable[[Floats, Floats], T], eta: Floats) -> T:
        return work(eta, self.y) if self.loss.is_polynomial else row_by_row(work, eta, self.y)

    def evaluate(self, eta: Floats) -> tuple[float, Floats]:
        values, slopes = self._each(self.loss.evaluate, eta)
        return self._total(values), slopes if self.weights is None else slopes * self.weights

    def slope(self, eta: Floats) -> Floats:
        slopes = self._each(self.loss.slope, eta)
        return slopes if self.weights is None else slopes * self.weights

    def steering(self, eta: Floats) -> tuple[Floats, Floats]:
        found = self._each(self.loss.steering, eta)
        return found if (w := self.weights) is None else (found[0] * w, found[1] * w)

    def evaluate_each(self, etas: Floats) -> tuple[Floats, Floats]:
        values, slopes = np.empty(len(etas)), np.empty(etas.shape)
        if (totals := self._compiled_totals(etas, slopes)) is not None:
            return totals[:, 0], slopes

        def fill(at: slice) -> None:
            each, slopes[at] = self.loss.evaluate(etas[at], self.y)
            values[at] = np.add.reduce(each, 1) if self.weights is None else each.dot(self.weights)

        each_in_cache(fill, *etas.shape)
        if self.weights is not None:
            slopes *= self.weights
        return values, slopes

    def bend_totals(self, etas: Floats) -> tuple[Floats, Floats]:
        """For each row of η, the weighted sums of the curvature and of its square."""
        if (totals := self._compiled_totals(etas, np.empty((0, 0)))) is None:
            totals = np.empty((len(etas), 3))
            for at in in_cache(*etas.shape):
                own = self.curvature(etas[at]).diagonal(len(self.y))
                scaled = own if self.weights is None else own / self.weights
                totals[at, 1], totals[at, 2] = np.add.reduce(own, -1), np.vecdot(own, scaled)
        return totals[:, 1], totals[:, 2]

    def _compiled_totals(self, etas: Floats, slopes: Floats) -> Floats | None:
        """Those of `kernels.canonical`. A single fit keeps NumPy's last bits."""
        if (
            (link := self.loss.compiled_link) not in (LOG, LOGIT)
            or len(etas) < 2
            or not has_compiler()
        ):
            return None
        from fitproof.kernels.canonical import total_each

        (count, n), totals = etas.shape, np.empty((len(etas), 3))
        weights = np.ones(n) if self.weights is None else self.weights
        etas, y, weights = (np.ascontiguousarray(each, float) for each in (etas, self.y, weights))

        def of_share(at: slice) -> bool:
            rows = etas[at], y, weights, slopes[at], totals[at], np.empty((2, n))
            return total_each(link == LOGIT, *rows)

        shares = split(count, 1 + etas.size // BLOCK_ENTRIES)
        return totals if all(map_threads(of_share, shares)) else None

    def slopes(self, etas: Floats) -> Floats:
        for at in in_cache(*etas.shape):
            etas[at] = self.slope(etas[at])
        return etas

    def curvature(self, eta: Floats) -> Diagonal:
        bends = self._each(self.loss.curvature, eta)
        if bends is None or self.weights is None:
            return Diagonal(self.weights if bends is None else bends)
        return Diagonal(bends * self.weights)

    def _dual(self, eta: Floats, curvature: Curvature, move: Floats) -> Floats:
        change = curvature.times(move)
        slopes = self.loss.slope(eta, self.y)
        return slopes + (change if self.weights is None else change / self.weights)

    def dual_gap(self, eta: Floats, curvature: Curvature, move: Floats, shrink: float) -> float:
        # This spares the logs.
        is_costly = shrink == 1 and not self.loss.is_polynomial
        if is_costly and (pace := self.loss.pace(eta)) is not None:
            change = curvature.times(move)
            with np.errstate(all="ignore"):
                own = change / self.curvature(eta).diagonal(len(eta))
            if every(np.abs(own) < 0.25 / pace):
                return 0.6 * float(own.dot(change))
        u = shrink * self._dual(eta, curvature, move)
        return self._total(self.loss.fenchel_gap(eta, self.y, u))

    def row_values(self, eta: Floats) -> Floats:
        return Diagonal(self.weights).times(self.loss.evaluate(eta, self.y)[0])

    def row_gaps(self, eta: Floats, curvature: Curvature, move: Floats, shrink: float) -> Floats:
        u = shrink * self._dual(eta, curvature, move)
        return Diagonal(self.weights).times(self.loss.fenchel_gap(eta, self.y, u))

    def largest_shrink(self, eta: Floats, curvature: Curvature, move: Floats) -> float:
        limits = self.loss.dual_limits(self.y)
        return 1.0 if limits is None else shrink_within(self._dual(eta, curvature, move), *limits)

    def has_margin(
        self, eta: Floats, curvature: Curvature, move: Floats, slopes: Floats | None = None
    ) -> bool:
        u = curvature.times(2 * move) + (self.slope(eta) if slopes is None else slopes)
        return every(self.loss.falls_towards(self.y) * u <= 0)

    def escapes(self) -> Escapes:
        falls, limits = self.loss.falls_towards(self.y), self.loss.dual_limits(self.y)
        side = falls if limits is None else (limits[1] == 0) - 1.0 * (limits[0] == 0)
        M = sparse.diags_array(np.where(side == 0, 1.0, side), format="csr")
        return Escapes(M, side == 0, falls != 0, self.loss.escape_meaning)

    def rows(self, rows: Rows) -> "RowSum":
        return RowSum(self.loss, self.y[rows], None if self.weights is None else self.weights[rows])
