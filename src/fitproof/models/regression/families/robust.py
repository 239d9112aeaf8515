"""Regression that outliers cannot carry off: Huber's M-estimate and the MM-estimate."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fitproof.arrays import Floats, norm, typical
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.regression import bisquare
from fitproof.models.regression.estimate import Estimate
from fitproof.models.regression.families.family import Family, Solve, Statistics
from fitproof.models.regression.sample import Sample
from fitproof.models.regression.settle import as_local, residual_rounding, settle
from fitproof.solve.solution import Solution
from fitproof.terms import losses
from fitproof.terms.loss import Loss
from fitproof.terms.smooth import WILD

_HUBER_K = 1.345
_NORMAL_MEDIAN = 0.6745


@dataclass(frozen=True)
class Robust(Family):
    """A family that measures residuals against a robust scale. Weights are precision weights."""

    uses_t = True
    has_likelihood = False
    covariances = ("classical", "HC0", "HC1", "cluster")

    scale: float = field(default=math.inf, kw_only=True)

    def statistics(self, estimate: Estimate) -> Statistics:
        return {"scale": self.scale}

    def standardised(self, estimate: Estimate) -> Floats:
        """The residuals in units of the scale."""
        return _residuals(estimate.sample, estimate.solution) / self.scale

    @abstractmethod
    def robustness_weights(self, estimate: Estimate) -> Floats:
        """How much each row counts, from 1 for an ordinary row down to 0."""

    def scores(self, estimate: Estimate) -> Floats:
        pull = self.scale * self.standardised(estimate) * self.robustness_weights(estimate)
        return estimate.sample.design() * (-pull * np.sqrt(estimate.sample.w))[:, None]

    def leverage(self, estimate: Estimate) -> None:
        return None

    def _require_scale(self, scale: float, rounding: float) -> float:
        if not scale > 4 * rounding:
            raise InputError(
                f"Half of the rows or more are fitted exactly, so the {self.name} family has no "
                'scale to judge the others by. Use family="lad".'
            )
        return scale


@dataclass(frozen=True)
class Huber(Robust):
    """Huber's M-estimate with k = 1.345, and scale = median|residual|/0.6745 at the solution."""

    name = "huber"
    title = say("Huber regression", "Huber 稳健回归")

    def loss(self, sample: Sample) -> Loss:
        options = {"weights": sample.weights, "offset": sample.offset}
        if math.isinf(self.scale):
            return losses.SquaredError(sample.X, sample.y, **options)
        return losses.Huber(
            sample.X, sample.y, _HUBER_K * self.scale / np.sqrt(sample.w), **options
        )

    def fit(self, sample: Sample, solve: Solve) -> tuple[Self, Solution]:
        def log_scale(solution: Solution) -> Floats:
            spread = float(np.median(np.abs(_residuals(sample, solution)))) / _NORMAL_MEDIAN
            return np.log([self._require_scale(spread, _rounding(sample, solution))])

        def update(state: Floats) -> tuple[Floats, Solution]:
            solution = solve(replace(self, scale=math.exp(state[0])).loss(sample))
            return log_scale(solution), solution

        def blur(solution: Solution) -> float:
            return _rounding(sample, solution) / math.exp(log_scale(solution)[0])

        state, solution = settle(update, log_scale(solve(self.loss(_drawn_in(sample)))), blur)
        return replace(self, scale=math.exp(state[0])), solution

    def describe(self) -> list[str]:
        return [
            say(
                "Residuals beyond 1.345 scales count linearly. The verdict holds the scale at its "
                "estimate.",
                "超过 1.345 倍尺度的残差按线性计入损失。验证最优性时，尺度固定在其估计值。",
            )
        ]

    def robustness_weights(self, estimate: Estimate) -> Floats:
        return _HUBER_K / np.maximum(np.abs(self.standardised(estimate)), _HUBER_K)

    def _inlying(self, estimate: Estimate) -> Floats:
        return (np.abs(self.standardised(estimate)) <= _HUBER_K).astype(float)

    def bread(self, estimate: Estimate) -> Floats:
        weights = estimate.sample.w * self._inlying(estimate)
        if not estimate.spans(weights):  # Every row of some level lies beyond the bend.
            weights = estimate.sample.w * self.robustness_weights(estimate)
        return estimate.inverse_gram_root(weights)

    def covariance_root(self, estimate: Estimate) -> Floats:
        """Huber's formula, with his correction κ for small samples."""
        inlying, n = self._inlying(estimate), estimate.sample.n
        pulls = self.scale * np.clip(self.standardised(estimate), -_HUBER_K, _HUBER_K)
        kappa = 1 + len(estimate.parameters) * inlying.var(ddof=1) / (n * inlying.mean() ** 2)
        spread = norm(pulls) / math.sqrt(estimate.df_residual) * kappa / inlying.mean()
        return np.asarray(estimate.inverse_gram_root(estimate.sample.w) * spread)


@dataclass(frozen=True)
class MM(Robust):
    """Yohai's MM-estimate: it withstands half the rows being wrong, and is 95% efficient.

    A bisquare S-estimate, searched from seeded subsets of the rows, gives the start and the scale.
    """

    name = "mm"
    title = say("MM regression", "MM 稳健回归")
    takes_penalty = False
    has_sandwich = True

    start: tuple[float, ...] = field(default=(), kw_only=True)

    def loss(self, sample: Sample) -> Loss:
        return losses.SquaredError(sample.X, sample.y, weights=sample.weights, offset=sample.offset)

    def fit(self, sample: Sample, solve: Solve) -> tuple[Self, Solution]:
        width = len(sample.names) + sample.intercept
        if not 0 < 2 * width < sample.n:
            raise InputError(
                "An MM fit needs a coefficient to fit, and more than two rows for each. This "
                f"model has {width} for {sample.n} rows."
            )
        Q, y = _whitened(sample)
        # The search keeps to orthonormal columns, where a step is cheap and keeps its digits.
        residuals, scale = bisquare.s_estimate(Q, y)
        kept = bisquare.weights(residuals / scale, bisquare.BREAKDOWN)
        start = solve(self.loss(replace(sample, weights=sample.w * kept)))
        rounding = _rounding(sample, start)
        self._require_scale(min(scale, float(np.median(np.abs(residuals)))), rounding)

        def weigh(solution: Solution) -> Floats:
            return bisquare.weights(_residuals(sample, solution) / scale, bisquare.EFFICIENT)

        def update(weights: Floats) -> tuple[Floats, Solution]:
            solution = solve(self.loss(replace(sample, weights=sample.w * weights)))
            return weigh(solution), solution

        solution = settle(update, weigh(start), lambda _: rounding / scale, accelerate=False)[1]
        z = _residuals(sample, solution) / scale
        pulls, objective = z * weigh(solution), float(bisquare.rho(z, bisquare.EFFICIENT).sum())
        local = as_local(solution, objective, norm(pulls @ Q) / norm(pulls), rounding / scale)
        first = tuple(self.parameters(sample, start).tolist())
        return replace(self, scale=scale, start=first), local

    def robustness_weights(self, estimate: Estimate) -> Floats:
        return bisquare.weights(self.standardised(estimate), bisquare.EFFICIENT)

    def _whitened_parts(self, estimate: Estimate) -> tuple[Floats, Floats, Floats]:
        """B, the orthonormal Q = √w·X·B, and the Hessian in Q's coordinates."""
        B = estimate.inverse_gram_root(estimate.sample.w)
        Q = np.sqrt(estimate.sample.w)[:, None] * (estimate.sample.design() @ B)
        bends = bisquare.bend(self.standardised(estimate), bisquare.EFFICIENT)
        return B, Q, (Q.T * bends) @ Q

    def bread(self, estimate: Estimate) -> Floats:
        B, _, hessian = self._whitened_parts(estimate)
        values, vectors = np.linalg.eigh(hessian)
        return np.asarray(B @ vectors / np.sqrt(values))

    def covariance_root(self, estimate: Estimate) -> Floats:
        """The sandwich of Croux, Dhaene and Hoorelbeke, which allows for the estimated scale."""
        sample, z = estimate.sample, self.standardised(estimate)
        B, Q, hessian = self._whitened_parts(estimate)
        moved = sample.design() @ (estimate.parameters - self.start)
        first = z + np.sqrt(sample.w) * moved / self.scale
        pulls, rho = z * self.robustness_weights(estimate), bisquare.rho(first, bisquare.BREAKDOWN)
        of_scale = Q.T @ (z * bisquare.bend(z, bisquare.EFFICIENT))
        of_scale /= bisquare.rho_response(first).sum()
        # A row with a coefficient to itself shows no residual, but is as noisy as the others.
        alone = (Q**2).sum(axis=1) > 1 - 1e-8
        squares = np.where(alone, 1.0, pulls**2)
        cross = np.outer(of_scale, Q.T @ (pulls * rho))
        meat = (Q.T * squares) @ Q - cross - cross.T
        meat += (rho**2 - 0.25).sum() * np.outer(of_scale, of_scale)
        values, vectors = np.linalg.eigh(meat)
        root = np.linalg.solve(hessian, vectors * np.sqrt(np.abs(values)))
        return np.asarray(self.scale * B @ root)


def _drawn_in(sample: Sample) -> Sample:
    """With wild responses brought near the others, so that a first scale is of their order."""
    known = sample.y - (0.0 if sample.offset is None else sample.offset)
    middle = float(np.median(known))
    far = WILD * typical(np.abs(known - middle))
    return replace(sample, y=np.clip(known, middle - far, middle + far), offset=None)


def _residuals(sample: Sample, solution: Solution) -> Floats:
    return np.asarray((sample.y - sample.predictor(solution)) * np.sqrt(sample.w))


def _rounding(sample: Sample, solution: Solution) -> float:
    return residual_rounding(sample, solution) * math.sqrt(np.median(sample.w))


def _whitened(sample: Sample) -> tuple[Floats, Floats]:
    """An orthonormal basis of the weighted design, and the weighted response."""
    X, root = sample.X - sample.intercept * sample.X.mean(axis=0), np.sqrt(sample.w)
    basis = np.linalg.qr(replace(sample, X=X).design() * root[:, None])[0]
    y = sample.y - (0 if sample.offset is None else sample.offset)
    return basis, (y - sample.intercept * np.median(y)) * root
