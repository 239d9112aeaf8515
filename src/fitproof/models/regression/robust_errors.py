"""Standard errors that allow for unequal variance, for overdispersion or for clusters."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices, Mask, norm
from fitproof.errors import InputError
from fitproof.inference.covariance import (
    clustered,
    inflation,
    lengths,
    small_sample_factor,
    triangle_of,
)
from fitproof.inference.support import Blindness, Moments, Probe, References
from fitproof.models.regression.effects import slope_places
from fitproof.models.regression.estimate import Estimate
from fitproof.models.regression.families import Binomial, Gaussian, Poisson, Quantile
from fitproof.models.regression.families.robust import Robust
from fitproof.models.regression.fit import Fit
from fitproof.models.regression.overdispersion import OVERDISPERSED, overdispersion_of
from fitproof.models.regression.support import Support, design_places, usual
from fitproof.models.regression.term_tests import hypotheses_of, overall_wald
from fitproof.terms.layout import Layout

_CELLS_AT_ONCE = 2**20
# No share exceeds its leverage, so below this every test has hundreds of degrees of freedom.
_SLIGHT_LEVERAGE = 2e-3


@dataclass(frozen=True, eq=False)
class Sandwich:
    """The scores' spread, in the coordinates of the bread.

    Attributes
    ----------
    meat
        A root of the sum of the units' squared scores, before any small-sample factor.
    typical
        The ratio of a usual sandwich error to the bread's own.
    """

    meat: Floats
    typical: float
    clusters: int | None

    @classmethod
    def of(cls, scores: Floats, sums: Floats | None) -> "Sandwich":
        """From the rows' scores or their triangle, and any sums of them by cluster."""
        typical = norm(scores.ravel()) / np.sqrt(scores.shape[1])
        if sums is None:
            return cls(triangle_of(scores).T, typical, None)
        return cls(clustered(sums, typical), typical, len(sums))


@dataclass(frozen=True, eq=False)
class Geometry:
    """A design, each row's weight in the fit, and a root of the inverse of their Gram matrix."""

    design: Floats
    weights: Floats
    copies: Floats
    root: Floats

    @classmethod
    def of(cls, estimate: Estimate) -> "Geometry":
        family, sample = estimate.family, estimate.sample
        if isinstance(family, Gaussian | Binomial | Poisson):
            weights, root = family.working_weights(estimate), estimate.bread
        else:
            weights = sample.w
            if isinstance(family, Robust):  # The floor keeps a level whose rows are all rejected.
                weights = weights * np.maximum(family.robustness_weights(estimate), 1e-6)
            gram = sample.gram(weights)
            root = Layout.of(gram.design).changes_to_user(gram.triangle().inverse_root())
        return cls(sample.design(), weights, family.copies(sample), root)

    def basis(self, rows: slice) -> Floats:
        return np.asarray(self.design[rows] @ self.root * np.sqrt(self.weights[rows])[:, None])

    def is_ample(self, clusters: Indices | None) -> bool:
        """Whether no unit weighs enough to matter to any test."""
        whitened = self.design @ self.root
        leverage = np.einsum("ij,ij->i", whitened, whitened) * self.weights
        units = leverage / self.copies if clusters is None else np.bincount(clusters, leverage)
        return bool(units.max() < _SLIGHT_LEVERAGE)

    def moments(self, probe: Probe, cov: str, clusters: Indices | None) -> Moments:
        step = max(_CELLS_AT_ONCE // probe.directions.shape[1], 1)
        blocks = [slice(at, at + step) for at in range(0, len(self.design), step)]
        if clusters is None:
            return reduce(add, (probe.of_rows(cov, self.basis(b), self.copies[b]) for b in blocks))
        parts = np.zeros((clusters.max() + 1, 1 + len(self.root) + len(probe.widths)))
        for rows in blocks:
            present, codes = np.unique(clusters[rows], return_inverse=True)
            parts[present] += _by_cluster(codes, probe.parts(self.basis(rows), self.weights[rows]))
        return probe.of_clusters(parts)


def with_errors(fit: Fit, estimate: Estimate, cov: str | None, clusters: Indices | None) -> Fit:
    """A classical fit with the errors that were asked for; for None, with errors that hold."""
    if cov != "classical" and fit.root is not None and (found := overdispersion_of(estimate)):
        fit = replace(fit, overdispersion=found)
        if cov is None:
            geometry = Geometry.of(estimate)
            basis, mean = geometry.basis(slice(None)), geometry.weights / geometry.copies
            meat = triangle_of(_scores(estimate, "HC3")).T
            return with_overdispersed_errors(fit, estimate.bread, meat, (basis.T * mean) @ basis)
    if cov is not None and cov != "classical":
        return _with_robust_errors(fit, estimate, cov, clusters)
    if fit.family.has_sandwich and fit.root is not None and len(fit.parameters):
        return _with_own_sandwich_judged(fit, estimate)
    return fit


def _scores(estimate: Estimate, cov: str) -> Floats:
    """In the bread's coordinates, and scaled so that their squares add up as the cases' do."""
    copies = estimate.family.copies(estimate.sample)
    factors = 1 / np.sqrt(copies)
    if cov in ("HC2", "HC3"):
        factors *= inflation(cov, estimate.leverage / copies)
    return np.asarray(estimate.family.scores(estimate) @ estimate.bread * factors[:, None])


def with_overdispersed_errors(fit: Fit, bread: Floats, meat: Floats, by_mean: Floats) -> Fit:
    """HC3's errors, or those of the fitted variance where they are larger."""
    assert fit.overdispersion is not None
    root = bread @ fit.overdispersion.floored(meat, by_mean)
    return _by_wald(replace(fit, cov=OVERDISPERSED, root=root))


def _by_wald(fit: Fit) -> Fit:
    """A likelihood ratio assumes the very variance that robust errors doubt."""
    statistics = {k: v for k, v in fit.statistics.items() if not k.startswith("lr_")}
    return replace(fit, statistics=statistics | overall_wald(fit))


def _with_robust_errors(fit: Fit, estimate: Estimate, cov: str, clusters: Indices | None) -> Fit:
    family = fit.family
    cases = family.cases(estimate.sample)
    require_residuals(cases, len(fit.parameters))
    geometry, scores = Geometry.of(estimate), _scores(estimate, cov)
    sums = None
    if clusters is not None:
        sums = _by_cluster(clusters, scores * np.sqrt(geometry.copies)[:, None])
    probe = probe_of(fit, geometry.root)
    moments = None if geometry.is_ample(clusters) else geometry.moments(probe, cov, clusters)
    return with_sandwich(fit, cov, cases, estimate.bread, Sandwich.of(scores, sums), probe, moments)


def _with_own_sandwich_judged(fit: Fit, estimate: Estimate) -> Fit:
    """The classical errors of an MM or quantile fit.

    Their usual tests stay for a coefficient that draws on all the rows.
    """
    geometry = Geometry.of(estimate)
    probe = probe_of(fit, geometry.root)
    moments = geometry.moments(probe, "HC0", None)
    if isinstance(fit.family, Quantile):  # An outer quantile is known by the few rows beyond it.
        moments = moments.thinned(2 * min(fit.family.quantile, 1 - fit.family.quantile))
    found = probe.references(moments, 1.0, fit.df)
    stays = moments.draws_on_all(estimate.sample.n) & (probe.sizes == 1)
    found = References(np.where(stays, np.inf, found.df), np.where(stays, 1.0, found.widening))
    vanished = np.zeros(len(fit.parameters), bool)
    return replace(fit, support=_support(fit, found, moments.blindness(probe.root), vanished))


def require_residuals(cases: int, parameters: int) -> None:
    if cases <= parameters:
        raise InputError(
            f"Robust errors are estimated from residuals, and {parameters} parameters "
            f'leave none in {cases} rows. Use fewer columns, or cov="classical".'
        )


def probe_of(fit: Fit, root: Floats) -> Probe:
    """Of each column of the design, of each term that has columns, and of all terms at once."""
    columns = np.arange(len(root))[len(root) - len(fit.aliasing.kept) :]
    joint = [
        (root[columns[each.containing + each.own]], len(each.containing))
        for each in hypotheses_of(fit)
        if each.own
    ]
    return Probe.of(root, joint, len(fit.family.left_side("")))


def with_sandwich(
    fit: Fit,
    cov: str,
    cases: int,
    bread: Floats,
    sandwich: Sandwich,
    probe: Probe,
    moments: Moments | None,
) -> Fit:
    """With G clusters, Student's t has G - 1 degrees of freedom. Ample units need no moments."""
    clusters, df = sandwich.clusters, fit.df
    factor = small_sample_factor(cov, cases, len(bread), clusters, fit.family.uses_t)
    root = bread @ sandwich.meat * np.sqrt(factor)
    statistics = dict(fit.statistics)
    if clusters is not None:
        statistics["n_clusters"], df = clusters, None if df is None else clusters - 1
    if "log_scale_std_error" in statistics:
        statistics["log_scale_std_error"] = float(lengths(root[-1]))
    # An error that is zero, as in a level whose rows are all alike, would pass for certainty.
    vanished = lengths(root) < 1e-9 * sandwich.typical * lengths(bread)
    if moments is None:
        support = _support(fit, usual(len(probe.sizes)), None, vanished)
    else:
        found = probe.references(moments, factor, df)
        support = _support(fit, found, moments.blindness(probe.root), vanished)
    return _by_wald(replace(fit, cov=cov, root=root, df=df, statistics=statistics, support=support))


def _support(
    fit: Fit, found: References, blindness: Blindness | None, vanished: Mask
) -> Support | None:
    """From the references of `probe_of`. None where every usual test holds."""
    hypotheses, slopes = hypotheses_of(fit), slope_places(fit)
    tested = np.flatnonzero([bool(each.own) for each in hypotheses])
    width = len(found.df) - len(tested)
    places = design_places(fit) - (width == len(fit.aliasing.kept))
    parameters = _placed(found.at(places), np.arange(len(places)), len(fit.parameters))
    parameters = parameters.without(vanished)
    lacking = np.asarray(np.isnan(parameters.df[slopes]).any(axis=0))
    terms = _placed(found.at(slice(width, None)), tested, len(hypotheses))
    terms = terms.without(np.array([lacking[h.containing + h.own].any() for h in hypotheses]))
    is_usual = np.isinf(parameters.df).all() and np.isinf(terms.df).all() and blindness is None
    return None if is_usual else Support(parameters, terms, blindness)


def _placed(found: References, places: Indices, count: int) -> References:
    whole = usual(count)
    whole.df[places], whole.widening[places] = found.df, found.widening
    return whole


def _by_cluster(clusters: Indices, values: Floats) -> Floats:
    n = len(clusters)
    return np.asarray(sparse.csc_array((np.ones(n), clusters, np.arange(n + 1))) @ values)
