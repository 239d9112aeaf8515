"""Regression that outliers cannot carry off: Huber's M-estimate and the MM-estimate."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from fitproof.arrays import EPS, Floats, median, norm, typical
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference.covariance import Meat, Root, WhitenedGram, times_shared
from fitproof.inference.delta import Ends
from fitproof.inference.sandwich import ScoredRows
from fitproof.inference.ties import Cells
from fitproof.models.regression.families import bisquare
from fitproof.models.regression.families.bisquare_starts import starts
from fitproof.models.regression.families.family import Estimate, Family, Statistics
from fitproof.models.regression.families.fixed_point import as_local, fixed_point, residual_rounding
from fitproof.models.regression.families.forecast import ErrorSizes, Forecast, PredictionState
from fitproof.models.regression.families.rehearsal import (
    Local,
    least_squares,
    predictions,
    rehearse,
    start_at,
)
from fitproof.models.regression.families.sample import Sample
from fitproof.operators.levels import inverse_lower, lower_root, solve_lower, times
from fitproof.program.layout import Layout
from fitproof.program.point import WILD
from fitproof.solve.solution import Start
from fitproof.terms import losses
from fitproof.terms.loss import Loss
from fitproof.terms.term import Objective

# The bend that is 95% efficient for normal errors, and the median size of such an error.
_HUBER_K, _NORMAL_MEDIAN = 1.345, 0.6745
# In place of its rows, a model keeps the errors whose ranks from the top are these powers of n.
_POWERS = np.linspace(0, 1, 200)
# A scale this far below the response may be only rounding, which the solves must then judge.
_FAINT = 1e-10


@dataclass(frozen=True)
class Robust(Family):
    """A family that measures residuals against a robust scale. Weights are precision weights."""

    reference, has_dispersion, has_likelihood = "t", True, False

    scale: float = field(default=math.inf, kw_only=True)

    def statistics(self, estimate: Estimate) -> Statistics:
        return {"scale": self.scale}

    def scaled_residuals(self, estimate: Estimate) -> Floats:
        """The residuals in units of the scale."""
        return _residuals(estimate) / self.scale

    def working_weights(self, estimate: Estimate) -> Floats:
        return estimate.sample.w * np.maximum(
            self.robustness_weights(estimate), bisquare.LEAST_WEIGHT
        )

    def slopes(self, estimate: Estimate) -> Floats:
        pull = self.scale * self.scaled_residuals(estimate) * self.robustness_weights(estimate)
        return np.asarray(-pull * np.sqrt(estimate.sample.w))

    def prediction_state(self, estimate: Estimate) -> PredictionState:
        has_errors = not estimate.penalised and estimate.df_residual > 0
        return PredictionState(error_sizes=_error_sizes(estimate) if has_errors else None)

    def prediction_interval(self, rows: Forecast) -> Ends:
        """The robust scale ignores the tails, so the residuals' own quantile takes its place."""
        errors = rows.state.error_sizes
        most = 0.0 if errors is None else errors.levels[-1]
        if errors is None or rows.level > most:
            raise InputError(
                say(
                    f"A {self.name} fit takes its prediction interval from its residuals, and has "
                    f"too few for a level above {math.floor(most * 10000.0) / 10000.0:g}. Lower "
                    "the level.",
                    f"{self.name} 拟合的预测区间来自残差，现有残差不足以支持高于 "
                    f"{math.floor(most * 10000.0) / 10000.0:g} 的置信水平。请降低置信水平。",
                )
            )
        size = np.interp(rows.level, np.append(0, errors.levels), np.append(0, errors.sizes))
        half = rows.beyond(size / np.sqrt(rows.weights), rows.moves())
        return rows.eta - half, rows.eta + half

    def _require_scale(self, scale: float, rounding: float) -> float:
        if not scale > 4 * rounding:
            raise InputError(
                say(
                    f"Half of the rows or more are fitted exactly, so the {self.name} family has "
                    'no scale to judge the others by. Use family="lad".',
                    f"至少一半的行被精确拟合，{self.name} 模型无法得到衡量其余各行的尺度。请用 "
                    'family="lad"。',
                )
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
            return losses.SquaredError(sample.matrix, sample.y, **options)
        return losses.Huber(
            sample.matrix, sample.y, _HUBER_K * self.scale / np.sqrt(sample.w), **options
        )

    def _fit(self, sample: Sample, penalty: Objective | None) -> Estimate:
        def log_scale(estimate: Estimate) -> Floats:
            spread = _spread(_residuals(estimate))
            return np.log([self._require_scale(spread, _rounding(estimate))])

        def update(state: Floats, last: Estimate | None) -> tuple[Floats, Estimate]:
            estimate = replace(self, scale=math.exp(state[0])).solve(sample, penalty, last or start)
            return log_scale(estimate), estimate

        def blur(estimate: Estimate) -> float:
            return _rounding(estimate) / math.exp(log_scale(estimate)[0])

        start: Estimate | Start
        if penalty is None and (rehearsed := _rehearsed(sample)):
            state, start = rehearsed
        else:
            start = self.solve(replace(sample, y=_drawn_in(sample), offset=None), penalty)
            state = log_scale(replace(start, sample=sample))
        return fixed_point(update, state, blur)[1]

    def describe(self) -> list[str]:
        return [
            say(
                "Residuals beyond 1.345 scales count linearly. The verdict holds the scale at its "
                "estimate.",
                "超过 1.345 倍尺度的残差按线性计入损失。验证最优性时，尺度固定在其估计值。",
            )
        ]

    def robustness_weights(self, estimate: Estimate) -> Floats:
        return _HUBER_K / np.maximum(np.abs(self.scaled_residuals(estimate)), _HUBER_K)

    def _inlying(self, estimate: Estimate) -> Floats:
        return (np.abs(self.scaled_residuals(estimate)) <= _HUBER_K).astype(float)

    def bread(self, estimate: Estimate) -> Root:
        weights = estimate.sample.w * self._inlying(estimate)
        if not estimate.sample.spans(weights):  # Every row of some level lies beyond the bend.
            weights = estimate.sample.w * self.robustness_weights(estimate)
        return estimate.sample.inverse_gram_root(weights)

    def covariance(self, estimate: Estimate) -> Root:
        """Huber's formula, with his correction κ for small samples."""
        sizes, n = np.abs(self.scaled_residuals(estimate)), estimate.sample.n
        pull, share = norm(np.minimum(sizes, _HUBER_K)), np.count_nonzero(sizes <= _HUBER_K) / n
        kappa = 1 + len(estimate.parameters) * (1 - share) / ((n - 1) * share)
        spread = self.scale * pull / math.sqrt(estimate.df_residual) * kappa / share
        return estimate.sample.inverse_gram_root(estimate.sample.weights).scaled(spread)


@dataclass(frozen=True)
class MM(Robust):
    """Yohai's MM-estimate: it withstands half the rows being wrong, and is 95% efficient.

    A bisquare S-estimate, searched from seeded subsets of the rows, gives the start and the scale.
    """

    name = "mm"
    title = say("MM regression", "MM 稳健回归")
    has_sandwich = True

    start: tuple[float, ...] = field(default=(), kw_only=True)

    def loss(self, sample: Sample) -> Loss:
        return losses.SquaredError(
            sample.matrix, sample.y, weights=sample.weights, offset=sample.offset
        )

    @property
    def takes_penalty(self) -> bool:
        return False

    def _fit(self, sample: Sample, penalty: Objective | None) -> Estimate:
        width = len(sample.names) + sample.intercept
        if not 0 < 2 * width < sample.n:
            raise InputError(
                say(
                    "An MM fit needs a coefficient to fit, and more than two rows for each. This "
                    f"model has {width} for {sample.n} rows.",
                    f"MM 拟合至少需要一个系数，且行数要多于系数个数的两倍。该模型有 {width} "
                    f"个系数、{sample.n} 行。",
                )
            )
        residuals, scale = bisquare.s_estimate(sample, starts(sample))

        usual = min(scale, median(np.abs(residuals)))
        self._require_scale(usual, EPS * typical(np.abs(sample.y)) * math.sqrt(median(sample.w)))
        settled = bisquare.descend(sample, residuals, scale)[0]
        # The least squares whose weights these residuals set, and which returns them.
        weights = sample.w * bisquare.weights(settled / scale, bisquare.EFFICIENT)
        last = replace(self.solve(replace(sample, weights=weights)), sample=sample)
        rounding = _rounding(last)
        self._require_scale(usual, rounding)
        z = _residuals(last) / scale
        pulls = z * bisquare.weights(z, bisquare.EFFICIENT)
        gradient = sample.design.adjoint(pulls * np.sqrt(sample.w))
        fall = abs(float(gradient @ sample.gram(sample.weights).factor().solve(gradient)))
        start = last.parameters + _change_for(sample, _residuals(last) - residuals, weights)
        fitted = replace(self, scale=scale, start=tuple(start.tolist()))
        objective, slope = float(bisquare.rho(z, bisquare.EFFICIENT).sum()), fall**0.5 / norm(pulls)
        return as_local(fitted.at(sample, last.solution), objective, slope, rounding / scale)

    def robustness_weights(self, estimate: Estimate) -> Floats:
        return bisquare.weights(self.scaled_residuals(estimate), bisquare.EFFICIENT)

    def _plain_rows(self, estimate: Estimate) -> ScoredRows:
        sample = estimate.sample
        return estimate.rows_under(sample.w, sample.inverse_gram_root(sample.weights))

    def bread(self, estimate: Estimate) -> Root:
        """Some rows bend the wrong way, so the Hessian is found among whitened columns."""
        bends = bisquare.bend(self.scaled_residuals(estimate), bisquare.EFFICIENT)
        rows = self._plain_rows(estimate)
        hessian, (shared, own, _) = rows.gram(bends * estimate.sample.w), rows.root
        square = hessian.shared
        if own is not None:
            lower = lower_root(hessian.own, bisquare.LEAST_WEIGHT)
            inverse, cross = inverse_lower(lower), solve_lower(lower, hessian.cross)
            own = replace(own, blocks=times(own.blocks, inverse.swapaxes(1, 2)))
            shared, cross = shared - own.times(cross), cross.reshape(-1, len(square))
            square = square - cross.T @ cross
        values, vectors = np.linalg.eigh(square)
        return Root(shared @ vectors / np.sqrt(values), own)

    def covariance(self, estimate: Estimate) -> Root:
        """The sandwich of Croux, Dhaene and Hoorelbeke, which allows for the estimated scale."""
        sample, z, bread = estimate.sample, self.scaled_residuals(estimate), estimate.bread
        rows, root = estimate.rows_under(sample.w, bread), np.sqrt(sample.w)
        first = z + root * sample.times(estimate.parameters - self.start) / self.scale
        pulls, rho = z * self.robustness_weights(estimate), bisquare.rho(first, bisquare.BREAKDOWN)
        sums = rows.design.adjoint(root * [z * bisquare.bend(z, bisquare.EFFICIENT), pulls * rho])
        sums[0] /= bisquare.rho_response(first).sum()
        # A row with a coefficient to itself shows no residual, but is as noisy as the others.
        squares = np.where(self._plain_rows(estimate).leverage > 1 - 1e-8, 1.0, pulls**2)
        # The scale adds sumsᵀ·mix·sums to the scores' squares.
        mix = np.array([[(rho**2 - 0.25).sum(), -1], [-1, 0]])
        meat = _with_scale(rows.gram(squares * sample.w), bread, sums, mix)
        return bread.around(meat).scaled(self.scale)


def _with_scale(gram: WhitenedGram, bread: Root, sums: Floats, mix: Floats) -> Meat:
    """`mix` has one direction that adds, which is as one more unit, and one that takes away."""
    along = sums @ bread.shared
    values, vectors = np.linalg.eigh(gram.shared + along.T @ mix @ along)
    shared = vectors * np.sqrt(np.abs(values))
    if (own := bread.own) is None:
        return Meat(shared)
    levels, cells = (
        own.adjoint(sums.T),
        Cells.of_squares(gram.own),
    )
    values, vectors = np.linalg.eigh(mix)
    less, more = np.split(times_shared(levels, vectors * np.sqrt(np.abs(values))), 2, axis=2)
    cells = Cells(
        np.append(cells.units, np.full(len(more), len(cells.units))),
        np.append(cells.levels, np.arange(len(more))),
        np.vstack([cells.sums, more[:, :, 0]]),
    )
    return Meat(shared, cells, gram.cross + times_shared(levels, mix @ along), less)


def _rehearsed(sample: Sample) -> tuple[Floats, Start] | None:
    """Huber's log scale and coefficients; None where the scale falls towards rounding."""
    y, w, root = sample.y, sample.w, np.sqrt(sample.w)

    def local(eta: Floats) -> Local:
        bend = _HUBER_K * _spread((eta - y) * root) / root

        def curvature(step: float) -> Floats:
            # The straight parts get reweighting's curvature at first, and next to none in the end.
            shares = bend / np.abs(eta - y)
            return w * np.where(shares >= 1, 1.0, min(max(step / 10, 1e-3), 1) * shares)

        return Local(lambda at: w * np.minimum(np.maximum(at - y, -bend), bend), curvature, bend)

    target = _drawn_in(sample) + (0.0 if sample.offset is None else sample.offset)
    if (theta := rehearse(sample, least_squares(sample, target, sample.weights), local)) is None:
        return None
    scale = _spread((y - predictions(sample, theta)) * root)
    is_clear = scale > _FAINT * typical(np.abs(y) * root)
    return (np.log([scale]), start_at(sample, theta)) if is_clear else None


def _spread(residuals: Floats) -> float:
    return median(np.abs(residuals)) / _NORMAL_MEDIAN


def _drawn_in(sample: Sample) -> Floats:
    """y - offset, with wild values brought near the others, so that a first scale is theirs."""
    known = sample.y - (0.0 if sample.offset is None else sample.offset)
    middle = median(known)
    far = WILD * typical(np.abs(known - middle))
    return np.clip(known, middle - far, middle + far)


def _change_for(sample: Sample, move: Floats, weights: Floats) -> Floats:
    """The change of the parameters that makes this weighted move, on the rows that have weight."""
    pull = sample.design.adjoint(move / np.sqrt(sample.w) * weights)
    return Layout.of(sample.design).changes_to_user(sample.gram(weights).factor().solve(pull))


def _residuals(estimate: Estimate) -> Floats:
    sample = estimate.sample
    return np.asarray((sample.y - sample.predictor(estimate.solution)) * np.sqrt(sample.w))


def _rounding(estimate: Estimate) -> float:
    return residual_rounding(estimate) * math.sqrt(median(estimate.sample.w))


def _error_sizes(estimate: Estimate) -> ErrorSizes:
    """A new error is within the k-th smallest of n others with the chance k/(n + 1)."""
    sample = estimate.sample
    sizes = np.sort(np.abs(sample.y - estimate.eta) * np.sqrt(sample.w))
    ranks = np.array(sorted(set((sample.n + 1 - np.rint(sample.n**_POWERS)).tolist())), np.intp)
    # Residuals are smaller than errors, because the fit has moved towards them.
    widening = math.sqrt(sample.n / estimate.df_residual)
    return ErrorSizes(ranks / (sample.n + 1), sizes[ranks - 1] * widening)
