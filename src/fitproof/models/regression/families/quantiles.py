"""Quantile, least-absolute-deviation and minimax regression: linear programs, solved exactly."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtri

from fitproof.arrays import Floats, median
from fitproof.display.language import say
from fitproof.display.phrases import spaced
from fitproof.errors import InputError
from fitproof.functions.kinked import Piecewise
from fitproof.inference.covariance import Meat, Root
from fitproof.models.regression.families.family import Estimate, Family, Statistics
from fitproof.models.regression.families.fixed_point import residual_rounding
from fitproof.models.regression.families.sample import Sample
from fitproof.program.program import Piece
from fitproof.solvers.interior.piecewise.pivoting import Vertices
from fitproof.terms import piecewise_losses
from fitproof.terms.loss import Loss

# With k rows for each coefficient between two fits, their distance is noisy, and the errors come
# out about a k-th too small. A model of few coefficients keeps the numbers of other programs.
_FEWEST_BETWEEN, _MANY = 8, 24


@dataclass(frozen=True)
class Quantile(Family):
    """The conditional quantile: minimise Σ weight·max(q·r, (q - 1)·r), for r = y - Xβ.

    Errors are a sandwich around each row's density at the quantile, with Hall and Sheather's
    bandwidth.

    Parameters
    ----------
    quantile : float
        Between 0 and 1.
    errors : {"nid", "ker"}
        Estimate the densities from fits at two nearby quantiles, or with Powell's kernel. The
        kernel also serves where tied responses make the two fits meet, and where there are 24
        coefficients or more with under 8 rows for each between those fits.
    """

    name = "quantile"
    title = say("Quantile regression", "分位数回归")
    reference, has_likelihood, has_sandwich = "t", False, True
    has_rank_scores, predicts_mean = True, False

    quantile: float = 0.5
    errors: str = "nid"

    def __post_init__(self) -> None:
        piecewise_losses.checked_quantile(self.quantile)
        if self.errors not in ("nid", "ker"):
            raise InputError(
                say(
                    f'errors must be "nid" or "ker", not {self.errors!r}.',
                    f'errors 必须是 "nid" 或 "ker"，不能是 {self.errors!r}。',
                )
            )

    @property
    def covariances(self) -> tuple[str, ...]:
        return "classical", "HAC", "cluster"

    @property
    def telling_share(self) -> float:
        """An outer quantile is known by the few rows beyond it."""
        return 2 * min(self.quantile, 1 - self.quantile)

    def _instead(self) -> str:
        return say(
            "It describes one quantile only. Fit two, such as 0.025 and 0.975, as the ends",
            "它只描述一个分位数。请拟合两个分位数（如 0.025 和 0.975）作为区间的两端",
        )

    def loss(self, sample: Sample) -> Loss:
        options = {"weights": sample.weights, "offset": sample.offset}
        return piecewise_losses.Quantile(sample.matrix, sample.y, self.quantile, **options)

    def left_side(self, response: str) -> list[str]:
        share = f"{self.quantile:g}"
        return [say(f"{share} quantile of {response}", spaced(response, "的", share, "分位数"))]

    def quantities(self, response: str) -> list[str]:
        return [say(f"the {side}", side) for side in self.left_side(response)]

    def statistics(self, estimate: Estimate) -> Statistics:
        null = estimate.null_loss()
        explained = 1 - estimate.loss_value / null if null else math.nan
        return {"objective": estimate.loss_value, "pseudo_r_squared": explained}

    def null_loss(self, sample: Sample) -> float:
        """About the response's own quantile."""
        rest = sample.y - (0.0 if sample.offset is None else sample.offset)
        if sample.intercept:
            rest -= np.quantile(rest, self.quantile, method="inverted_cdf", weights=sample.weights)
        return self._check_loss(rest, sample.w)

    def _check_loss(self, residuals: Floats, weights: Floats) -> float:
        return float(weights @ (residuals * (self.quantile - (residuals < 0))))

    def own_losses(self, sample: Sample, eta: Floats) -> Statistics:
        return {"check_loss": self._check_loss(sample.y - eta, sample.w)}

    def bread(self, estimate: Estimate) -> Root:
        sample = estimate.sample
        if self.errors == "nid" and (density := self._density_from_fits(estimate)) is not None:
            with suppress(InputError):  # The fits meet on every row that tells some coefficient.
                return sample.inverse_gram_root(density * sample.w)
        if (density := self._density_from_kernel(estimate)) is None:
            return Root(np.zeros((len(estimate.parameters),) * 2))
        return sample.inverse_gram_root(density * sample.w)

    def _bandwidth(self, n: int) -> float:
        z = float(ndtri(self.quantile))
        reach = (1.5 * ndtri(0.975) ** 2 * _normal_density(z) ** 2 / (2 * z * z + 1) / n) ** (1 / 3)
        while not reach < self.quantile < 1 - reach:
            reach /= 2
        return float(reach)

    def _density_from_fits(self, estimate: Estimate) -> Floats | None:
        """The chance between two nearby quantiles, over their distance; None if too near."""
        sample, reach = estimate.sample, self._bandwidth(estimate.sample.n)
        count = len(estimate.parameters)
        if count >= _MANY and 2 * reach * sample.n < _FEWEST_BETWEEN * count:
            return None
        low, high = _moves_to((self.quantile - reach, self.quantile + reach), estimate)
        apart = high - low > _negligible(estimate)
        density = np.divide(2 * reach, high - low, out=np.zeros(sample.n), where=apart)
        return density if apart.mean() > 0.5 else None

    def _density_from_kernel(self, estimate: Estimate) -> Floats | None:
        """Powell's estimate, on the weighted residuals. None for an exact fit."""
        sample, reach = estimate.sample, self._bandwidth(estimate.sample.n)
        missed = np.abs(self.residuals(estimate)) > _negligible(estimate)
        if not missed.any():
            return None
        residuals = self.residuals(estimate) * missed * sample.w
        quartiles = float(np.ptp(np.percentile(residuals, [25, 75]))) / 1.34
        spread = min(residuals.std(ddof=1), quartiles or np.median(np.abs(residuals[missed])))
        width = float(ndtri(self.quantile + reach) - ndtri(self.quantile - reach)) * spread
        return np.asarray(_normal_density(residuals / width) / width * sample.w)

    def covariance(self, estimate: Estimate) -> Root:
        squares = estimate.sample.w**2 * self.quantile * (1 - self.quantile)
        bread = estimate.bread
        rows = estimate.rows_under(squares, bread)
        gram = rows.gram(squares)
        return bread.around(Meat.of_rows(rows.triangle(squares, gram).T, gram))

    def slopes(self, estimate: Estimate) -> Floats:
        # The rows on the fit count as above it, whichever way they were rounded.
        slopes = (self.residuals(estimate) < -_negligible(estimate)) - self.quantile
        return np.asarray(slopes * estimate.sample.w)

    def rank_scores(self, estimate: Estimate) -> Floats:
        """q above the fit, q - 1 below, and 0 on it. Even with ties, the variance is ≤ q(1 - q)."""
        residuals = self.residuals(estimate)
        is_off = np.abs(residuals) > _negligible(estimate)
        return np.asarray((self.quantile - (residuals < 0)) * is_off * estimate.sample.w)


@dataclass(frozen=True)
class LAD(Quantile):
    """The conditional median: minimise Σ weight·|y - Xβ|.

    Parameters
    ----------
    errors : {"nid", "ker"}
        As for `Quantile`.
    """

    name = "lad"
    title = say("Least-absolute-deviation regression", "最小一乘回归")

    quantile: float = field(default=0.5, init=False)

    def loss(self, sample: Sample) -> Loss:
        options = {"weights": sample.weights, "offset": sample.offset}
        return piecewise_losses.AbsoluteError(sample.matrix, sample.y, **options)

    def null_loss(self, sample: Sample) -> float:
        return 2 * super().null_loss(sample)

    def left_side(self, response: str) -> list[str]:
        return [say(f"median of {response}", spaced(response, "的中位数"))]


@dataclass(frozen=True)
class Minimax(Family):
    """Minimise the largest weight·|y - Xβ|. A penalty is added to that largest error itself."""

    name = "minimax"
    title = say("Minimax regression", "极小极大回归")
    has_likelihood = has_tests = predicts_mean = False

    @property
    def covariances(self) -> tuple[str, ...]:
        return ("classical",)

    def loss(self, sample: Sample) -> Loss:
        options = {"weights": sample.weights, "offset": sample.offset}
        return piecewise_losses.MaxError(sample.matrix, sample.y, **options)

    def quantities(self, response: str) -> list[str]:
        return [say(f"the fitted {response}", spaced(response, "的拟合值"))]

    def describe(self) -> list[str]:
        return [
            say(
                "A minimax fit rests on a few extreme rows, so it has no standard errors.",
                "极小极大拟合只取决于少数极端观测，因此没有标准误。",
            )
        ]

    def statistics(self, estimate: Estimate) -> Statistics:
        return {"max_error": estimate.loss_value}

    def covariance(self, estimate: Estimate) -> None:
        return None


def _moves_to(quantiles: Sequence[float], estimate: Estimate) -> Iterator[Floats]:
    """How far the fits of other quantiles are from this one. Small ones pivot from it."""
    sample, piece = estimate.sample, estimate.form.bound_loss
    assert isinstance(piece, Piece)
    assert piece.offset is not None
    vertices, theta = Vertices.of(piece.design), estimate.point.theta
    for q in quantiles:
        loss = Piecewise(-q * sample.w, (1 - q) * sample.w)
        if vertices and (found := vertices.best(loss, piece.offset, theta)):
            yield piece.design.apply(found[0] - theta)
        else:
            solution = Quantile(q).solve(sample, start=estimate).solution
            yield sample.predictor(solution) - sample.predictor(estimate.solution)


def _negligible(estimate: Estimate) -> float:
    """The distance below which two fitted values are the same. No outlier has a say in it."""
    rounding = residual_rounding(estimate)
    misses = np.abs(estimate.sample.y - estimate.sample.predictor(estimate.solution))
    real = misses[misses > rounding]
    return max(rounding, 1e-8 * median(real)) if len(real) else rounding


def _normal_density(z: Any) -> Any:
    return np.exp(-np.square(z) / 2) / math.sqrt(2 * math.pi)
