"""-2 times the marginal log-likelihood of the variances, with its gradient and a curvature.

For least squares it is exact, with the scale profiled out. Otherwise it is Laplace's approximation.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from fitproof.arrays import Floats, Indices, Mask, largest
from fitproof.display.language import say
from fitproof.errors import InputError, UnboundedError
from fitproof.lazy import lazy
from fitproof.models.regression.families.glm import GLM
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.groups.estimate import row_function
from fitproof.models.regression.groups.variances import Component, Variances, first_parameters
from fitproof.operators.curvature import Diagonal
from fitproof.operators.grouped.design import BlockDesign, Products
from fitproof.operators.grouped.ridged import RidgedFactor, scaled
from fitproof.solvers.steps.line_search import backtrack
from fitproof.threads import checkpoint

# A smaller share of the squares, found as a difference of cross-products, has lost too many digits.
_CANCELLED = 1e-5
# The largest change of a linear predictor that a mode may still lack.
_SETTLED, _ROUGH, _MOST_STEPS = 1e-8, 0.25, 60
_INFORMATION_STEP = 1e-4
# Past this spread of a random term, in its unit, the fixed terms' errors keep under four digits.
_WIDEST = 3e5
# With every outcome on its own side, so small a share of the first fit's loss is a separation.
_SEPARATED = 0.02


@dataclass(eq=False)
class Marginal(ABC):
    """The last `free` columns have no ridge. If `is_restricted`, they are integrated out too."""

    family: GLM
    sample: Sample
    design: BlockDesign
    components: Sequence[Component]
    free: int
    is_restricted: bool
    first_eta: Floats

    @abstractmethod
    def at(self, x: Floats) -> "Height":
        """Raises LinAlgError where the variances are too large for double precision."""

    @property
    def start(self) -> Floats:
        return first_parameters(self.components)

    def rough(self) -> "Height | None":
        """The start, of a model that is like this one and quicker, if there is one."""
        return None

    @property
    def held(self) -> int:
        return 0 if self.is_restricted else self.free

    @lazy
    def is_ridged(self) -> Mask:
        return np.arange(self.design.size) < self.design.size - self.free

    @lazy
    def function(self) -> Any:
        return row_function(self.family, self.sample)[0]

    @lazy
    def offset(self) -> Floats:
        """The free columns' coefficients are measured from those of a fit without any ridge."""
        return np.asarray(self.first_eta + row_function(self.family, self.sample)[1])

    def eta(self, variances: Variances, u: Floats) -> Floats:
        return self.offset + self.design.whole.apply(scaled(variances.ridges, u))

    def pull(self, variances: Variances, slopes: Floats) -> Floats:
        """TᵀZᵀ·slopes."""
        return scaled(variances.ridges, self.design.whole.adjoint(slopes), transposed=True)


@dataclass(eq=False)
class Height(ABC):
    """The criterion at `x`, where `u` is the effects' mode and then the free coefficients."""

    model: Marginal
    x: Floats
    variances: Variances
    factor: RidgedFactor
    u: Floats
    value: float
    dispersion: float = 1.0

    @property
    def curved(self) -> RidgedFactor:
        """Of the loss's own Hessian, where `factor` has the expected information."""
        return self.factor

    @lazy
    def tilt(self) -> Floats:
        """Half the determinant's slope by the free coefficients, as the mode follows them."""
        return np.zeros(len(self.u))

    @lazy
    def integrated(self) -> RidgedFactor:
        return self.factor.holding(self.model.held)

    @lazy
    def learnt(self) -> list[Floats]:
        """For each component, Σ (I - H⁻¹) over its levels. The trace is its degrees of freedom."""
        inverse = self.integrated.inverse
        return [
            (np.eye(len(r.scale)) - inverse.squares(r)).sum(axis=0) for r in self.variances.ridges
        ]

    @lazy
    def spreads(self) -> list[Floats]:
        return [r.of(self.u).T @ r.of(self.u) / self.dispersion for r in self.variances.ridges]

    @lazy
    def slopes(self) -> list[Floats]:
        return [a - b for a, b in zip(self.learnt, self.spreads, strict=True)]

    @lazy
    def gradient(self) -> Floats:
        return self.variances.gradient(self.slopes)

    @lazy
    def _pushed(self) -> tuple[Floats, Floats]:
        pushes = self.variances.pushes(self.u)
        return pushes, self.factor.solve(pushes)

    def _information(self) -> Floats:
        """The average of the observed and the expected, in which the traces cancel."""
        pushes, solved = self._pushed
        return pushes.T @ (pushes - solved) / self.dispersion

    def curvature(self) -> Floats:
        return self._information() + self.variances.bend(self.slopes)

    @lazy
    def quick(self) -> Marginal:
        """A model that is like this one nearby, and takes no pass over the rows if it can."""
        return self.model

    @property
    def is_too_wide(self) -> bool:
        random = self.variances.values[: len(self.model.design.given)]
        return any(np.abs(each).max() > _WIDEST for each in random)

    def separates(self, rows: Indices | slice) -> bool:
        """Whether these rows' outcomes are all told without error."""
        return False

    @abstractmethod
    def refuse_exact_fit(self) -> None:
        """Raises where the search is on its way to a fit without any error, which has no end."""


class LeastSquaresMarginal(Marginal):
    """Each evaluation needs only cross-products, which are formed once."""

    @lazy
    def _products(self) -> tuple[Any, Floats, float]:
        weighted = Diagonal(self.sample.weights).times(-self.offset)
        sums = self.design.whole.adjoint(weighted)
        return self.design.products(self.sample.weights), sums, float(-weighted @ self.offset)

    @property
    def df(self) -> int:
        return self.sample.n - self.free * self.is_restricted

    def at(self, x: Floats) -> Height:
        checkpoint()
        (products, sums, total), variances = self._products, Variances(self.components, x)
        factor = RidgedFactor.of(self.design, products, variances.ridges)
        u = factor.solve(side := scaled(variances.ridges, sums, transposed=True))
        if (squares := total - float(side @ u)) < _CANCELLED * total:
            own = u[self.is_ridged]
            squares = 2 * self.function.evaluate(self.eta(variances, u))[0] + float(own @ own)
        scale = max(squares, 1e-300) / self.df
        fit = self.df * (1 + math.log(2 * math.pi * scale))
        value = factor.holding(self.held).log_determinant + fit
        return _Profiled(self, x, variances, factor, u, value, scale)


class _Profiled(Height):
    model: LeastSquaresMarginal

    def _information(self) -> Floats:
        along = self.u @ self._pushed[0] / self.dispersion
        return super()._information() - np.outer(along, along) / self.model.df

    def refuse_exact_fit(self) -> None:
        if self.is_too_wide:
            raise InputError(
                say(
                    "The terms and the groups fit the response all but exactly, so no residual "
                    "variance is left to estimate. If the response is the same throughout a "
                    "group, fit one row for each group. Otherwise absorb the groups: y ~ x | g.",
                    "各项与分组几乎完全拟合了因变量，没有残差方差可供估计。若因变量在组内不变，"
                    "请每组只取一行来拟合；否则请改为吸收固定效应：y ~ x | g。",
                )
            )


class LaplaceMarginal(Marginal):
    """Free coefficients that are not integrated out follow the variances in x, as in lme4."""

    _last: tuple[Variances, Floats] | None = None
    _weighed: tuple[Floats, Products] | None = None

    def products_at(self, eta: Floats) -> Products:
        """New variances start from the last mode, whose products are kept."""
        if self._weighed is None or largest(np.abs(eta - self._weighed[0])) > 2 * _SETTLED:
            weights = self.function.curvature(eta).diagonal(len(eta))
            self._weighed = eta, self.design.products(weights, is_one_of_many=True)
        return self._weighed[1]

    @property
    def start(self) -> Floats:
        return np.append(super().start, np.zeros(self.held))

    def about(self, eta: Floats) -> Marginal:
        """With the loss as a quadratic about `eta`."""
        pulls = self.function.curvature(eta).times(eta - self.offset) - self.function.slope(eta)
        given = {each.name: getattr(self, each.name) for each in fields(Marginal)}
        sums = self.design.whole.adjoint(pulls)
        return _Working(**given, products=self.products_at(eta), sums=sums)

    def rough(self) -> Height | None:
        if self.held:
            return None
        variances = Variances(self.components, self.start)
        self._last = variances, self._mode(variances, np.zeros(self.design.size), _ROUGH)[0]
        assert self._weighed is not None
        return self.about(self._weighed[0]).at(self.start)

    def at(self, x: Floats) -> Height:
        variances, last = Variances(self.components, x), self._last
        u = np.zeros(self.design.size) if last is None else variances.carried(*last)
        u[len(u) - self.held :] = x[len(x) - self.held :]
        u, eta, objective, curved = self._mode(variances, u)
        factor = curved
        if not self.family.is_canonical:  # The determinant has the expected information.
            weights = self.sample.w * self.family.information(eta)
            products = self.design.products(weights, is_one_of_many=True)
            factor = RidgedFactor.of(self.design, products, variances.ridges)
        value = 2 * objective + factor.holding(self.held).log_determinant
        self._last = variances, u
        return _Laplace(self, x, variances, factor, u, value, 1.0, eta, curved)

    def _mode(
        self, variances: Variances, u: Floats, within: float = _SETTLED
    ) -> tuple[Floats, Floats, float, RidgedFactor]:
        is_ridged = self.is_ridged

        def evaluate(u: Floats, eta: Floats) -> tuple[float, Floats, Floats, Floats]:
            value, slopes = self.function.evaluate(eta)
            return value + float(u[is_ridged] @ u[is_ridged]) / 2, slopes, u, eta

        value, slopes, u, eta = evaluate(u, self.eta(variances, u))
        for _ in range(_MOST_STEPS):
            checkpoint()
            if not math.isfinite(value):
                break
            factor = RidgedFactor.of(self.design, self.products_at(eta), variances.ridges)
            step = -factor.holding(self.held).solve(self.pull(variances, slopes) + is_ridged * u)
            move = self.design.whole.apply(scaled(variances.ridges, step))
            if largest(np.abs(move)) <= within:
                return u + step, eta + move, value, factor

            def at(t: float, u: Any = u, eta: Any = eta, step: Any = step, move: Any = move) -> Any:
                return evaluate(u + t * step, eta + t * move)

            if (found := backtrack(at, lambda t: t[0], value, allowance=1e-12 * value)) is None:
                break
            value, slopes, u, eta = found.trial
        raise np.linalg.LinAlgError


@dataclass(eq=False)
class _Working(Marginal):
    """The loss as a quadratic about one linear predictor. Its lowest point is only a start."""

    products: Products
    sums: Floats

    def at(self, x: Floats) -> Height:
        variances = Variances(self.components, x)
        factor = RidgedFactor.of(self.design, self.products, variances.ridges)
        u = factor.solve(side := scaled(variances.ridges, self.sums, transposed=True))
        return _Guess(self, x, variances, factor, u, factor.log_determinant - float(side @ u))


class _Guess(Height):
    def refuse_exact_fit(self) -> None:
        """That is for the model itself to say."""


@dataclass(eq=False)
class _Laplace(Height):
    model: LaplaceMarginal
    eta: Any = None
    observed: Any = None

    @property
    def curved(self) -> RidgedFactor:
        return self.observed  # type: ignore[no-any-return]

    @lazy
    def quick(self) -> Marginal:
        return self.model if self.model.held else self.model.about(self.eta)

    def separates(self, rows: Indices | slice) -> bool:
        function = self.model.function
        if not function.can_escape:
            return False
        if not (function.loss.falls_towards(function.y[rows]) * self.eta[rows] > 0).all():
            return False
        now, first = (function.row_values(at)[rows].sum() for at in (self.eta, self.model.offset))
        return bool(now < _SEPARATED * first)

    def refuse_exact_fit(self) -> None:
        if self.separates(slice(None)):
            raise UnboundedError(
                say(
                    "No finite estimate exists: with the random effects or smooths, the model "
                    "tells every outcome without error (separation). If the outcome is the same "
                    "throughout a group, fit one row for each group. Otherwise leave out what "
                    "separates.",
                    "不存在有限的估计值：加入随机效应或光滑项后，模型能毫无差错地判定每个结局"
                    "（完全分离）。若结局在组内不变，请每组只取一行来拟合；否则请去掉造成分离的项。",
                )
            )

    @lazy
    def _bending(self) -> tuple[Floats, Floats]:
        """The determinant's slope by each linear predictor, and that taken through the mode."""
        model, step = self.model, _INFORMATION_STEP
        above, below = (model.family.information(self.eta + each) for each in (step, -step))
        by_row = model.sample.w * (above - below) / (2 * step) * self.integrated.inverse.variances()
        return by_row, self.curved.holding(model.held).solve(model.pull(self.variances, by_row))

    @lazy
    def slopes(self) -> list[Floats]:
        found = []
        for ridge, learnt, spread in zip(
            self.variances.ridges, self.learnt, self.spreads, strict=True
        ):
            through = ridge.of(self._bending[1]).T @ ridge.of(self.u)
            found.append(learnt - spread + (through + through.T) / 2)
        return found

    @lazy
    def tilt(self) -> Floats:
        model, (by_row, through) = self.model, self._bending
        moved = model.design.whole.apply(scaled(self.variances.ridges, through))
        pulls = model.pull(self.variances, by_row - model.function.curvature(self.eta).times(moved))
        return pulls / 2 * (np.arange(len(pulls)) >= len(pulls) - model.held)

    @lazy
    def gradient(self) -> Floats:
        own, model = self.variances.gradient(self.slopes), self.model
        if not model.held:
            return own
        # Huge counts magnify the rounding of η into the slopes. The mode's next step takes that up.
        slopes, variances = model.function.slope(self.eta), self.variances
        step = self.curved.holding(model.held).solve(
            model.pull(variances, slopes) + model.is_ridged * self.u
        )
        move = model.design.whole.apply(scaled(variances.ridges, step))
        slopes = slopes - model.function.curvature(self.eta).times(move)
        pulls = model.pull(variances, slopes) + self.tilt
        return np.append(own, 2 * pulls[-model.held :])

    def curvature(self) -> Floats:
        own, held = super().curvature(), self.model.held
        if not held:
            return own
        # The variances' own curvature is that with the free coefficients refitted.
        rows = self.factor.triangle[-held:, -held:] @ np.hstack(
            [-self._pushed[1][-held:], np.eye(held)]
        )
        return np.asarray(np.pad(own, (0, held)) + 2 * rows.T @ rows)
