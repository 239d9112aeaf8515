"""Tests of the instruments' strength and agreement, and of endogeneity, with a fit's own errors."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import null_space

from fitproof.arrays import Floats, Indices
from fitproof.display.language import say
from fitproof.inference.anderson_rubin import AndersonRubin
from fitproof.inference.covariance import inflation, small_sample_factor, triangle_of
from fitproof.inference.dependence import multiway, newey_west, usual_lags
from fitproof.inference.wald import joint_chi_squared, joint_p
from fitproof.lazy import lazy
from fitproof.models.regression.families.family import Statistics
from fitproof.models.regression.groups.instruments_columns import Roles, Stack
from fitproof.operators.coded import require_room, sums_by


@dataclass(frozen=True, eq=False)
class InstrumentTests:
    """`basis` is the instruments as orthonormal mixes, the excluded last. `residual` is a mix."""

    stack: Stack
    roles: Roles
    basis: Floats
    residual: Floats
    cov: str

    @lazy
    def _kinds(self) -> list[Indices]:
        first, *others = self.stack.sample.cluster_kinds
        return [first, *(pd.factorize(codes)[0] for codes in others)]

    @lazy
    def _clusters(self) -> int | None:
        return min(int(c.max()) + 1 for c in self._kinds) if self.cov == "cluster" else None

    def _df(self, columns: int) -> float:
        clusters = self._clusters
        return clusters - 1 if clusters else self.stack.sample.n - self.stack.absorbed - columns

    def _factor(self, columns: int) -> float:
        """fixest's, for a regression on so many columns."""
        absorption, kind = self.stack.absorption, "HC1" if self.cov == "HAC" else self.cov
        charged = columns + (0 if absorption is None else absorption.charged)
        return small_sample_factor(kind, self.stack.sample.n, charged, self._clusters, True)

    def _sandwich(self, tested: Floats, residuals: Floats, gains: Floats) -> Floats:
        """A root of the covariance of Σ gain·residual·tested, residual after residual."""
        rows, sample, width = self.stack.rows, self.stack.sample, len(tested) * len(residuals)
        require_room(3 * sample.n, width, say("The rows' scores", "各观测的得分"))
        scores = ((residuals @ rows * gains)[:, None] * (tested @ rows)).reshape(width, -1).T
        if self.cov == "HAC":
            lags = usual_lags(sample.n) if sample.lags is None else sample.lags
            return newey_west(np.eye(width), scores, lags)
        if self.cov == "cluster" and len(self._kinds) > 1:
            sizes = np.linalg.norm(scores, axis=0) + 1e-300
            return multiway(np.diag(sizes), scores / sizes, self._kinds)[0]
        if self._clusters:
            scores = sums_by(self._kinds[0], scores, self._clusters)
        return triangle_of(scores).T

    def _root(self, basis: Floats, count: int, targets: Floats) -> Floats:
        """For the last `count` coefficients in each target's regression on an orthonormal basis."""
        stack, gains = self.stack, self.stack.sample.w
        residuals = targets - stack.along(targets, basis)
        if self.cov == "classical":
            return np.kron(
                residuals @ stack.triangle.T / self._df(len(basis)) ** 0.5, np.eye(count)
            )
        if self.cov in ("HC2", "HC3"):
            gains = gains * inflation(self.cov, gains * np.square(basis @ stack.rows).sum(axis=0))
        return self._sandwich(basis[-count:], residuals, gains * self._factor(len(basis)) ** 0.5)

    @lazy
    def _targets(self) -> Floats:
        return self.stack.mixes([*self.roles.endogenous, -1])

    @lazy
    def _moments(self) -> Floats:
        return self.stack.inner(self._targets, self.basis[len(self.roles.exogenous) :])

    def _beside(self, rows: Floats) -> Floats:
        """The directions among the excluded instruments that these rows of moments leave."""
        if not len(rows):
            return np.eye(rows.shape[1])
        return np.asarray(null_space(rows / np.linalg.norm(rows, axis=1, keepdims=True), 0).T)

    @lazy
    def first_stage(self) -> Floats:
        """Of each endogenous column less its two-stage fit on the others: Sanderson-Windmeijer."""
        moments, targets, found = self._moments[:-1], self._targets[:-1], []
        count, exogenous = moments.shape[1], self.basis[: len(self.roles.exogenous)]
        for j, own in enumerate(moments):
            others = np.delete(moments, j, axis=0)
            sizes, free = np.linalg.norm(others, axis=1), self._beside(others)
            shares = np.linalg.lstsq(others.T / sizes, own)[0] / sizes
            target = np.insert(-shares, j, 1) @ targets
            root, signal = free @ self._root(self.basis, count, target[None]), free @ own
            value, df = self._wald(signal, root), self._df(len(self.basis))
            left = target - self.stack.along(target, exogenous)
            explained, p = signal @ signal, joint_p(value, len(free), df)
            noise = math.nan if math.isnan(value) else np.square(root).sum()
            strength = explained / noise, explained / self.stack.inner(left, left)
            found.append((value / len(free), len(free), p, *strength))
        return np.array(found)

    def _wald(self, estimate: Floats, root: Floats) -> float:
        is_too_wide = len(estimate) >= (self._clusters or math.inf)
        return math.nan if is_too_wide else joint_chi_squared(estimate, root)

    def anderson_rubin(self, reference: Callable[[], tuple[float, float]]) -> AndersonRubin:
        """`reference` gives the df and the widening that a sandwich's test of them all can bear.

        With several coefficients, each of the others takes a degree of freedom under classical
        errors (Guggenberger, Kleibergen, Mavroeidis and Chen). Under others that is not proved.
        """
        stack, count, targets = self.stack, len(self.roles.excluded), self._targets
        root, df = self._root(self.basis, count, targets), self._df(len(self.basis))
        if self.cov == "classical":
            count -= len(targets) - 2
        elif not math.isinf((own := reference())[0]):
            df, root = own[0], root * own[1]
        left = targets - stack.along(targets, self.basis[: len(self.roles.exogenous)])
        triangle = triangle_of(stack.triangle @ left.T)
        inverse = np.linalg.inv(triangle[:-1, :-1])
        scales = np.linalg.norm(inverse, axis=1) * abs(triangle[-1, -1])
        return AndersonRubin(self._moments, root, count, df, inverse @ triangle[:-1, -1], scales)

    def agreement(self) -> Statistics:
        """Sargan's nR², or with a sandwich Hansen's J. Absorbed levels are taken from n."""
        stack, free = self.stack, self._beside(self._moments[:-1])
        if not len(free):
            return {}
        signal, n = free @ self._moments[-1], stack.sample.n
        if self.cov == "classical":
            squares = float(stack.inner(self.residual, self.residual))
            name, value = "sargan", (n - stack.absorbed) * float(signal @ signal) / squares
        else:
            tested = free @ self.basis[len(self.roles.exogenous) :]
            root = self._sandwich(tested, self.residual[None], stack.sample.w)
            charged = 0 if stack.absorption is None else stack.absorption.charged
            name, value = "hansen", self._wald(signal, root) * (1 - charged / n)
        return {f"{name}_statistic": value, f"{name}_p_value": joint_p(value, len(free), None)}

    def endogeneity(self) -> Statistics:
        """Wu and Hausman's F, of the first stage's fits beside the real regressors."""
        stack, regressors = self.stack, self.stack.mixes(self.roles.regressors)
        fits = stack.along(self._targets[:-1], self.basis)
        basis, y = stack.orthonormal(np.vstack([regressors, fits])), self._targets[-1:]
        count = len(basis) - len(regressors)
        if not count or stack.sample.n <= len(basis) + stack.absorbed:
            return {}
        value = self._wald(stack.inner(y[0], basis[-count:]), self._root(basis, count, y))
        p = joint_p(value, count, self._df(len(basis)))
        return {"wu_hausman_statistic": value / count, "wu_hausman_p_value": p}
