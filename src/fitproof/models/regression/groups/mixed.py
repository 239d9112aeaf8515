"""Random effects and smooths: ridges whose weights maximise the marginal likelihood."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.certificate.blocks import block_bound, length_under
from fitproof.certificate.bound import Bound
from fitproof.certificate.verdict import verdict
from fitproof.inference.covariance import Root
from fitproof.inference.dispersion import Excess
from fitproof.inference.support import References
from fitproof.lazy import lazy
from fitproof.models.regression.families.family import Estimate, Statistics
from fitproof.models.regression.families.glm import GLM
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.fitting.aliasing import Aliasing
from fitproof.models.regression.fitting.errors import OVERDISPERSED, Errors, Support
from fitproof.models.regression.fitting.structure import Structure
from fitproof.models.regression.groups.estimate import (
    TOLERANCE,
    GroupedEstimate,
    Outcome,
    explained,
    solution_at,
)
from fitproof.models.regression.groups.marginal import (
    Height,
    LaplaceMarginal,
    LeastSquaresMarginal,
)
from fitproof.models.regression.groups.mixed_refusals import (
    check_terms,
    refuse_with_cause,
    require_residuals,
)
from fitproof.models.regression.groups.record import Doubt, Groups, RandomTerm, Smooth
from fitproof.models.regression.groups.ridged_design import RidgedDesign
from fitproof.models.regression.groups.search import lowest, neighbours
from fitproof.models.regression.groups.smooths import tested
from fitproof.models.regression.groups.spread import variance_shares
from fitproof.operators.grouped.ridged import scaled
from fitproof.operators.levels import lower_root, squares_of
from fitproof.tables.formula.coded_parts import CodedPart

# A search that rounding ends has still found the variances, if to a hundredth of their errors.
_STATIONARY = 2e-4
# Each coefficient's own column of the Hessian costs an evaluation. Past so many, they keep the
# information at the mode, which leaves out the determinant's curvature.
_MOST_DIFFERENCED = 30
# Counts' errors are widened only for an excess that chance would seldom give.
_CLEAR_EXCESS = 1.5


def fit_mixed(
    first: Estimate,
    whole: Sample,
    aliasing: Aliasing,
    terms: Sequence[CodedPart],
    smooths: dict[str, Indices],
    ridged: Indices,
    reml: bool,
) -> Outcome:
    """`first` is the fit of the free columns alone. `smooths` has each one's columns in `whole`."""
    family, sample, kept = first.family, whole.columns(aliasing.kept), np.array(aliasing.kept)
    assert isinstance(family, GLM)
    own = {name: np.flatnonzero(np.isin(kept, each)) for name, each in smooths.items()}
    curved = [each[np.isin(kept[each], ridged)] for each in own.values()]
    eta = first.sample.predictor(first.solution)
    layout = RidgedDesign.of(sample, terms, curved, sample.w * family.information(eta))
    kind = LeastSquaresMarginal if family.is_least_squares else LaplaceMarginal
    is_restricted = reml if family.is_least_squares else not terms
    model = kind(family, sample, layout.design, layout.components, layout.free, is_restricted, eta)
    check_terms(model, terms, first)
    here, fall = lowest(model)
    snapped = here.variances.snapped()
    if any(
        (a == 0).any() and (np.abs(b[a == 0]) > 2e-5).any()
        for a, b in zip(snapped, here.variances.values, strict=True)
    ):
        theta = here.variances.with_values(snapped)
        here = model.at(np.append(theta, here.x[len(theta) :]))
    start = np.zeros(len(kept) + sample.intercept)
    start[np.append([True] * sample.intercept, ~np.isin(kept, ridged)).astype(bool)] = (
        first.parameters
    )
    found = _Mixed(family, sample, terms, own, layout, here, start, fall)
    if smooths and family.is_least_squares:
        require_residuals(sample, found.spent)
    if fall > _STATIONARY or not found.bound.attained:
        refuse_with_cause(here, own)
    estimate = found.estimate.served_by(found)
    return Outcome(estimate, aliasing, partial(found.groups), None, [], found.edf)


@dataclass(frozen=True, eq=False)
class _Mixed:
    """All that follows from the variances. `start` is the parameters that u is measured from."""

    family: GLM
    sample: Sample
    terms: Sequence[CodedPart]
    smooths: dict[str, Indices]
    layout: RidgedDesign
    here: Height
    start: Floats
    fall: float

    @lazy
    def _coefficients(self) -> Floats:
        return scaled(self.here.variances.ridges, self.here.u)

    @lazy
    def _eta(self) -> Floats:
        """As the loss takes it."""
        return self.here.model.eta(self.here.variances, self.here.u)

    @property
    def _count(self) -> int:
        return len(self.start)

    @lazy
    def estimate(self) -> GroupedEstimate:
        here, model, family = self.here, self.here.model, self.family
        parameters = (
            self.start + self.layout.to_user @ self._coefficients[len(here.u) - self._count :]
        )
        proof = self.bound.certificate(TOLERANCE)
        cause = "the search for the variances did not settle"
        status = verdict(
            proof, "The fit", cause, is_finished=self.fall <= _STATIONARY, is_given=True
        )
        solution = solution_at(self.sample, parameters, status, proof, "marginal_likelihood")
        marginal = None
        if self.terms:
            value = here.value - 2 * self.layout.log_volume * model.is_restricted
            count = model.free + here.variances.places[-1].stop + family.has_dispersion
            marginal = family.saturated(self.sample) - value / 2, count
        return GroupedEstimate.of(
            family,
            self.sample,
            solution,
            self._eta + (model.first_eta - model.offset),
            spent=self.spent,
            marginal=marginal,
        )

    @lazy
    def _learnt(self) -> list[Floats]:
        """With the free coefficients estimated too."""
        here = self.here
        if not here.model.held:
            return here.learnt
        roots = [ridge.of(self._moves[:, -here.model.held :]) for ridge in here.variances.ridges]
        return [a - squares_of(b).sum(axis=0) for a, b in zip(here.learnt, roots, strict=True)]

    @property
    def spent(self) -> float:
        return self.here.model.free + float(sum(np.trace(each) for each in self._learnt))

    @property
    def edf(self) -> list[float]:
        return [1 + float(np.trace(each)) for each in self._learnt[len(self.terms) :]]

    @lazy
    def _moves(self) -> Floats:
        """The columns of a root of H⁻¹ that the ordinary coefficients share."""
        sides, count = np.zeros((len(self.here.u), self._count)), self._count
        if count:
            sides[-count:] = self.here.factor.triangle[-count:, -count:].T
        return self.here.factor.solve(sides) if count else sides

    @lazy
    def bound(self) -> Bound:
        here, model, eta = self.here, self.here.model, self._eta
        variances, curvature = here.variances, model.function.curvature(eta)
        tilt = here.tilt if model.held else 0.0
        gradient = (
            model.pull(variances, model.function.slope(eta)) + model.is_ridged * here.u + tilt
        )
        step = -here.curved.solve(gradient)
        move = model.design.whole.apply(scaled(variances.ridges, step))
        norms, free = np.zeros(len(step)), np.flatnonzero(~model.is_ridged)
        norms[free] = np.sqrt(model.design.whole.columns(free).squared_norms(curvature.weights))
        size = length_under(curvature.weights, model.first_eta, model.offset, eta)
        adjoint = partial(model.pull, variances)
        return block_bound(
            model.function,
            eta,
            size,
            here.u,
            model.is_ridged,
            adjoint,
            norms,
            (curvature, move),
            tilt,
        )

    def _root_at(self, here: Height) -> Floats:
        """Of the ordinary coefficients, at fixed variances."""
        first = len(here.u) - self._count
        late = [
            replace(r, start=r.start - first) for r in here.variances.ridges if r.start >= first
        ]
        return scaled(late, here.factor.last_root(self._count)) * math.sqrt(here.dispersion)

    @lazy
    def _root(self) -> Floats:
        """Laplace's coefficients move with the variances, so errors take the whole Hessian."""
        here, root, held = self.here, self._root_at(self.here), self.here.model.held
        if self.family.is_least_squares or not held:
            return root
        count = len(here.x) - held * (held > _MOST_DIFFERENCED)
        hessian, rows = here.curvature(), here.factor.triangle[-held:, -held:]
        hessian[-held:, -held:] = 2 * rows.T @ rows
        hessian[:count] = [
            (h.gradient - here.gradient) / step for step, h in neighbours(here, range(count))
        ]
        hessian[count:, :count] = hessian[:count, count:].T
        hessian = (hessian + hessian.T) / 2
        along = (
            np.linalg.pinv(hessian[:-held, :-held], 1e-8, hermitian=True) @ hessian[:-held, -held:]
        )
        own = root[-held:, -held:]
        left = own.T @ (hessian[-held:, -held:] - hessian[-held:, :-held] @ along) @ own / 2
        values, vectors = np.linalg.eigh(left)
        if values.min() > 0.05:
            root[:, -held:] = root[:, -held:] @ (vectors / np.sqrt(values) @ vectors.T)
        return root

    @lazy
    def _wobbles(self) -> Floats:
        """By the scale, and by the random terms' variances with the scale following."""
        here, model = self.here, self.here.model
        assert isinstance(model, LeastSquaresMarginal)
        count, whitener = here.variances.places[len(self.terms) - 1].stop, np.linalg.inv(self._root)
        hessian, slopes = [], []
        for (step, above), (_, below) in zip(
            *(neighbours(here, range(count), s) for s in (1, -1)), strict=True
        ):
            hessian.append((above.gradient - below.gradient)[:count] / (2 * step))
            upper, lower = (whitener @ self._root_at(each) for each in (above, below))
            slopes.append((upper @ upper.T - lower @ lower.T) / (2 * step))
        scale = np.sqrt(np.maximum(np.abs(np.diagonal(hessian)), 1e-300))
        values, vectors = np.linalg.eigh(
            np.add(hessian, np.transpose(hessian)) / 2 / np.outer(scale, scale)
        )
        roots = (vectors / scale[:, None])[:, values > 1e-6] * np.sqrt(2 / values[values > 1e-6])
        of_scale = np.eye(self._count) * math.sqrt(2 / model.df)
        return np.vstack([of_scale, *np.tensordot(roots.T, slopes, 1)])

    @lazy
    def _excess(self) -> Any:
        family, estimate = self.family, self.estimate
        if not family.may_be_overdispersed:
            return None
        copies = family.copies(self.sample)
        counts = family.counts(self.sample.y, estimate.eta, self.sample.w / copies)
        found = Excess.of(counts, copies, self.leverages()).overdispersion(estimate.df_residual)
        return (
            found
            if found is not None and found.ratio > (_CLEAR_EXCESS if self.terms else 1)
            else None
        )

    def errors(self, structure: Structure, cov: str | None) -> Errors:
        root, excess = self.layout.to_user @ self._root, self._excess
        found = Errors("classical", Root(root), None, has_every_error=True, tests_all=False)
        if cov is None and excess is not None:
            wider = Root(root * math.sqrt(excess.ratio))
            return replace(found, cov=OVERDISPERSED, root=wider, overdispersion=excess)
        if not self.family.is_least_squares:
            return found
        if not self.terms:
            return replace(found, df=self.estimate.df_residual)
        support: Any = partial(self._support, structure, root)
        return replace(found, df=self.sample.n - self.here.model.free, support=support)

    def _support(self, structure: Structure, root: Floats) -> Support:
        groups, places = self.groups(), structure.slope_places[0]
        terms = np.array([groups.joint_df(root[places[each.own]]) for each in structure.hypotheses])
        each = References(groups.df_along(root), np.ones(len(root)))
        return Support(each, References(terms, np.ones(len(terms))), None)

    def leverages(self) -> Floats:
        variances = self.here.factor.inverse.variances()
        return np.asarray(np.minimum(self.estimate.information * variances, 1))

    def statistics(self) -> Statistics:
        estimate, family = self.estimate, self.family
        if not self.terms:
            return explained(family, self.sample, estimate.loss_value, estimate.df_residual)
        fixed = replace(self.sample, offset=None).predictor(estimate.solution)
        return variance_shares(family, self.sample, self.groups(), self.terms, fixed)

    @lazy
    def _smooths(self) -> tuple[Smooth, ...]:
        return tuple(self._smooth(*each) for each in enumerate(self.smooths, len(self.terms)))

    def groups(self) -> Groups:
        """Its parts that wait refer back to this, so to keep it would make a cycle."""
        here, is_exact = self.here, self.family.is_least_squares
        has_wobbles = is_exact and self.terms and self._count
        wobbles: Any = partial(getattr, self, "_wobbles") if has_wobbles else None
        return Groups(
            random=tuple(map(self._random, range(len(self.terms)))),
            smooths=self._smooths,
            reml=here.model.is_restricted,
            residual_sd=math.sqrt(here.dispersion) if is_exact and self.terms else None,
            wobbles=wobbles,
        )

    def _random(self, k: int) -> RandomTerm:
        term, variances = self.terms[k], self.here.variances
        assert term.grouping is not None
        assert term.encoder is not None
        scale = self.layout.bases[k] @ (variances.ridges[k].scale * (variances.snapped()[k] != 0))
        root = scale * math.sqrt(self.here.dispersion)
        doubt: Any = partial(self._doubt, k, root)
        values = variances.ridges[k].of(self.here.u) @ scale.T
        return RandomTerm(term.grouping, term.labels, values, term.encoder, root, doubt)

    def _doubt(self, k: int, root: Floats) -> Doubt:
        ridge = self.here.variances.ridges[k]
        shared = ridge.of(self._moves)
        own = lower_root(self.here.factor.inverse.squares(ridge) - squares_of(shared))
        rows = ridge.count * len(root)
        return Doubt(
            (root @ shared).reshape(rows, self._count), (root @ own).reshape(rows, len(root))
        )

    def _smooth(self, k: int, name: str) -> Smooth:
        ridge, columns = self.here.variances.ridges[k], self.smooths[name]
        places, root = columns + self.sample.intercept, self.layout.to_user @ self._root
        if (excess := self._excess) is not None:
            root = root * math.sqrt(excess.ratio)
        own = self._moves[ridge.span]
        rows = self.sample.columns(columns).rows(slice(None, None, 1 + self.sample.n // 5000))
        gram = rows.matrix.gram(rows.weights, False, np.empty((rows.n, 0)))
        df = self.estimate.df_residual if self.family.is_least_squares else None
        kept = np.eye(len(own)) - own @ own.T
        return tested(name, places, self.estimate.parameters[places], root[places], gram, kept, df)
