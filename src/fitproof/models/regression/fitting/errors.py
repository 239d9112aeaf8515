"""An estimate's standard errors, and the tests that they can bear."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fitproof.arrays import Floats, Mask
from fitproof.errors import InputError
from fitproof.inference.covariance import lengths, small_sample_factor
from fitproof.inference.dispersion import Excess, Overdispersion
from fitproof.inference.sandwich import Rows, Scatter, moments_of, probed
from fitproof.inference.support import Blindness, Probe, References, joint_test
from fitproof.models.regression.families.family import Estimate, Statistics
from fitproof.models.regression.fitting.structure import Structure

# The kind of errors that a Poisson fit to overdispersed counts has by default.
OVERDISPERSED = "overdispersed"


@dataclass(frozen=True, eq=False)
class Support:
    """What the rows or clusters behind a sandwich can bear.

    Attributes
    ----------
    parameters, terms
        The tests of each parameter; and of each term, followed by that of all terms at once.
    blindness
        Over the design's columns, with the intercept that thresholds or a baseline stand for.
    """

    parameters: References
    terms: References
    blindness: Blindness | None

    def hides(self, design: Floats, is_centred: bool) -> Mask:
        """For each new row, whether its prediction rests on one or two rows or clusters."""
        if self.blindness is None:
            return np.zeros(len(design), bool)
        lacking = ((0, 0), (len(self.blindness.root) - design.shape[1], 0))
        return self.blindness.hides(np.pad(design, lacking, constant_values=float(not is_centred)))


@dataclass(frozen=True, eq=False)
class Errors:
    """`root` is that of the covariance, and `support` is None where every usual test holds."""

    cov: str
    root: Floats | None
    df: float | None
    support: Support | None = None
    overdispersion: Overdispersion | None = None
    clusters: int | None = None


def errors_of(estimate: Estimate, structure: Structure, cov: str | None) -> Errors:
    """The errors that were asked for; for None, errors that hold."""
    family = estimate.family
    df = estimate.df_residual if family.reference == "t" else None
    if cov is not None and cov != "classical":
        return _robust(estimate, structure, cov, df)
    has_errors = not estimate.penalised and (df is None or df > 0)
    if not has_errors or (root := family.covariance_root(estimate)) is None:
        return Errors("classical", None, df)
    if cov is None and (found := _overdispersed(estimate)) is not None:
        return found
    is_judged = family.has_sandwich and len(root)
    return Errors(
        "classical", root, df, _own_support(estimate, structure, df) if is_judged else None
    )


def statistics_with(estimate: Estimate, structure: Structure, errors: Errors) -> Statistics:
    """The measures of fit, with the test of all the terms at once."""
    family, found, count = estimate.family, estimate.statistics(), structure.slope_places.size
    if errors.root is None:
        return found
    found |= family.error_statistics(errors.root)
    if errors.clusters is not None:
        found["n_clusters"] = errors.clusters
    # A likelihood ratio assumes the very variance that robust errors doubt.
    if count and errors.cov != "classical":
        kind = "wald" if errors.df is None else "f"
        value = structure.wald(estimate.parameters, errors.root, structure.hypotheses[-1])
        own = None if errors.support is None else errors.support.terms
        test = joint_test(value, count, errors.df, own)
    elif count and errors.df is None and family.maximises_likelihood:
        kind, test = "lr", joint_test(family.likelihood_ratio(estimate, found), count, None)
    else:
        return found
    return found | {f"{kind}_statistic": test[0], f"{kind}_p_value": test[1]}


def overdispersion_of(estimate: Estimate) -> Overdispersion | None:
    """How far the counts vary beyond Poisson's law, where that is clear."""
    if not _might_be_overdispersed(estimate):
        return None
    return estimate.total_of_rows(_excess).overdispersion(estimate.df_residual)


def _might_be_overdispersed(estimate: Estimate) -> bool:
    """In memory leverages are most of the cost. They weigh most if the greatest count has all."""
    family, sample = estimate.family, estimate.sample
    if not (family.may_be_overdispersed and estimate.in_memory):
        return family.may_be_overdispersed
    copies, mean = family.copies(sample), estimate.working_weights / sample.w
    utmost = np.zeros(sample.n)
    utmost[np.argmax(estimate.working_weights / copies)] = len(estimate.parameters)
    excess = Excess.of(sample.y, mean, sample.w, copies, utmost)
    return excess.overdispersion(estimate.df_residual) is not None


def _excess(rows: Rows) -> Excess:
    """A Poisson row's weight in the fit is its prior weight times its mean."""
    mean = rows.weights / rows.prior_weights
    return Excess.of(rows.y, mean, rows.prior_weights, rows.copies, rows.leverage)


def _of_counts(rows: Rows) -> tuple[Excess, Scatter, Floats]:
    """The last is the information, with each count's part multiplied by its mean."""
    basis = rows.basis()
    return _excess(rows), Scatter.of("HC3", rows), (basis.T * (rows.weights / rows.copies)) @ basis


def _overdispersed(estimate: Estimate) -> Errors | None:
    """HC3's errors, or those of the fitted variance where they are larger."""
    if not _might_be_overdispersed(estimate):
        return None
    excess, scatter, by_mean = estimate.total_of_rows(_of_counts)
    if (found := excess.overdispersion(estimate.df_residual)) is None:
        return None
    root = estimate.bread @ found.floored(scatter.meat(), by_mean)
    return Errors(OVERDISPERSED, root, None, overdispersion=found)


def _scatter(cov: str, with_excess: bool, rows: Rows) -> tuple[Scatter, Excess | None]:
    return Scatter.of(cov, rows), _excess(rows) if with_excess else None


def _robust(estimate: Estimate, structure: Structure, cov: str, df: float | None) -> Errors:
    """With G clusters, Student's t has G - 1 degrees of freedom."""
    family, cases, count = estimate.family, estimate.size.cases, len(estimate.parameters)
    if cases <= count:
        raise InputError(
            f"Robust errors are estimated from residuals, and {count} parameters "
            f'leave none in {cases} rows. Use fewer columns, or cov="classical".'
        )
    scatter, excess = estimate.total_of_rows(partial(_scatter, cov, family.may_be_overdispersed))
    bread, clusters = estimate.bread, scatter.clusters
    factor = small_sample_factor(cov, cases, count, clusters, df is not None)
    root = bread @ scatter.meat() * np.sqrt(factor)
    df = df if df is None or clusters is None else clusters - 1
    # An error that is zero, as in a level whose rows are all alike, would pass for certainty.
    vanished = lengths(root) < 1e-9 * scatter.typical(count) * lengths(bread)
    probe = _probe(structure, estimate.working_root)
    found, blindness = References.usual(len(probe.sizes)), None
    if not scatter.is_ample:
        moments = moments_of(probe, estimate.total_of_rows(partial(probed, probe, cov)))
        found, blindness = probe.references(moments, factor, df), moments.blindness(probe.root)
    overdispersion = None if excess is None else excess.overdispersion(estimate.df_residual)
    support = _support(structure, found, blindness, vanished)
    return Errors(cov, root, df, support, overdispersion, clusters)


def own_references(
    estimate: Estimate, probe: Probe, df: float | None
) -> tuple[References, Blindness | None]:
    """For the classical errors of an MM or quantile fit, which are a sandwich.

    The usual test stays for a coefficient that draws on all the rows.
    """
    moments = moments_of(probe, estimate.total_of_rows(partial(probed, probe, "HC0")))
    moments = moments.thinned(estimate.family.telling_share)
    found = probe.references(moments, 1.0, df)
    stays = moments.draws_on_all(estimate.size.rows) & (probe.sizes == 1)
    found = References(np.where(stays, np.inf, found.df), np.where(stays, 1.0, found.widening))
    return found, moments.blindness(probe.root)


def _own_support(estimate: Estimate, structure: Structure, df: float | None) -> Support | None:
    found, blindness = own_references(estimate, _probe(structure, estimate.working_root), df)
    return _support(structure, found, blindness, np.zeros(structure.parameters, bool))


def _probe(structure: Structure, root: Floats) -> Probe:
    """Of each column of the design, of each term that has columns, and of all terms at once."""
    columns = np.arange(len(root))[len(root) - len(structure.aliasing.kept) :]
    joint = [
        (root[columns[each.containing + each.own]], len(each.containing))
        for each in structure.hypotheses
        if each.own
    ]
    return Probe.of(root, joint, structure.family.equations)


def _support(
    structure: Structure, found: References, blindness: Blindness | None, vanished: Mask
) -> Support | None:
    """From the references of `_probe`."""
    hypotheses = structure.hypotheses
    tested = np.flatnonzero([bool(each.own) for each in hypotheses])
    width = len(found.df) - len(tested)
    places = structure.design_places - (width == len(structure.aliasing.kept))
    parameters = found.at(places).placed(np.arange(len(places)), structure.parameters)
    parameters = parameters.without(vanished)
    lacking = np.asarray(np.isnan(parameters.df[structure.slope_places]).any(axis=0))
    terms = found.at(slice(width, None)).placed(tested, len(hypotheses))
    terms = terms.without(np.array([lacking[h.containing + h.own].any() for h in hypotheses]))
    is_usual = np.isinf(parameters.df).all() and np.isinf(terms.df).all() and blindness is None
    return None if is_usual else Support(parameters, terms, blindness)
