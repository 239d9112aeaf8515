"""An estimate's standard errors, and the tests that they can bear."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitproof.arrays import EPS, Floats, Mask
from fitproof.errors import InputError
from fitproof.inference.covariance import Root, inflation, lengths, small_sample_factor
from fitproof.inference.dispersion import Excess, Overdispersion
from fitproof.inference.sandwich import Scatter, ScoredRows, WhitenedGram, moments_of, probed
from fitproof.inference.support import Blindness, Probe, References, joint_test
from fitproof.models.regression.families.family import Estimate, Statistics
from fitproof.models.regression.fitting.structure import Structure
from fitproof.operators.design import Design

# The kind of errors that a Poisson fit to overdispersed counts has by default.
OVERDISPERSED = "overdispersed"
# Up to this many parameters, work on their whole covariance takes milliseconds.
_FEW_PARAMETERS = 300

Judgement = tuple[References, Blindness | None]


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

    def hides(self, design: Design, is_centred: bool) -> Mask:
        """For each new row, whether its prediction rests on one or two rows or clusters."""
        if self.blindness is None:
            return np.zeros(design.shape[0], bool)
        is_lacking = len(self.blindness.root) > design.shape[1]
        return self.blindness.hides(design, float(is_lacking and not is_centred))


@dataclass(frozen=True, eq=False)
class Errors:
    """`root` is that of the covariance, and `support` is None where every usual test holds."""

    cov: str
    root: Root | None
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
    if not has_errors or (root := family.covariance(estimate)) is None:
        return Errors("classical", None, df)
    if cov is None and (found := _overdispersed(estimate)) is not None:
        return found
    is_judged = family.has_sandwich and structure.parameters
    root = Root(root.whole()) if structure.parameters <= _FEW_PARAMETERS and not is_judged else root
    return Errors(
        "classical", root, df, _own_support(estimate, structure, df) if is_judged else None
    )


def statistics_with(estimate: Estimate, structure: Structure, errors: Errors) -> Statistics:
    """The measures of fit, with the test of all the terms at once."""
    family, found, count = estimate.family, estimate.statistics(), structure.slope_places.size
    if errors.root is None:
        return found
    found |= family.error_statistics(errors.root.shared)
    if errors.clusters is not None:
        found["n_clusters"] = errors.clusters
    if errors.root.own is not None and np.isnan(errors.root.own).any():
        return found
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
    excess: Excess = estimate.row_totals()(_excess)
    return excess.overdispersion(estimate.df_residual)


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


def _excess(rows: ScoredRows) -> Excess:
    """A Poisson row's weight in the fit is its prior weight times its mean."""
    mean = rows.weights / rows.prior_weights
    return Excess.of(rows.y, mean, rows.prior_weights, rows.copies, rows.leverage)


def _of_counts(rows: ScoredRows) -> tuple[Excess, WhitenedGram, WhitenedGram]:
    """With HC3's meat, and the information with each count's part multiplied by its mean."""
    squares = (rows.score() * inflation("HC3", rows.leverage / rows.copies)) ** 2 / rows.copies
    return _excess(rows), rows.gram(squares), rows.gram(rows.weights**2 / rows.copies)


def _overdispersed(estimate: Estimate) -> Errors | None:
    """HC3's errors, or those of the fitted variance where they are larger."""
    if not _might_be_overdispersed(estimate):
        return None
    excess, meat, by_mean = estimate.row_totals()(_of_counts)
    if (found := excess.overdispersion(estimate.df_residual)) is None:
        return None
    bread = estimate.working_root
    if bread.own is None or len(bread.own) <= _FEW_PARAMETERS:
        root = Root(bread.whole() @ found.floored(meat.whole(), by_mean.whole()))
        return Errors(OVERDISPERSED, root, None, overdispersion=found)
    # Each level's scores are split into what moves with the shared ones, and the rest. That keeps
    # every coefficient's and every prediction's variance, since a row has one level.
    floored, is_level = found.floored(meat.shared, by_mean.shared), bread.own > 0
    along = np.linalg.solve(floored, meat.cross.T).T
    squares = np.maximum(meat.own, 1 + found.excess(by_mean.own))
    shared, own = bread.shared @ floored, bread.own.copy()
    shared[is_level] += own[is_level, None] * along
    own[is_level] *= np.sqrt(np.maximum(squares - np.square(along).sum(axis=1), EPS * squares))
    return Errors(OVERDISPERSED, Root(shared, own), None, overdispersion=found)


def _scatter(cov: str, with_excess: bool, rows: ScoredRows) -> tuple[Scatter, Excess | None]:
    return Scatter.of(cov, rows), _excess(rows) if with_excess else None


def _robust(estimate: Estimate, structure: Structure, cov: str, df: float | None) -> Errors:
    """With G clusters, Student's t has G - 1 degrees of freedom."""
    family, cases, count = estimate.family, estimate.size.cases, len(estimate.parameters)
    if cases <= count:
        raise InputError(
            f"Robust errors are estimated from residuals, and {count} parameters "
            f'leave none in {cases} rows. Use fewer columns, or cov="classical".'
        )
    add_up, bread = estimate.row_totals(), estimate.bread
    scatter, excess = add_up(partial(_scatter, cov, family.may_be_overdispersed))
    meat, clusters = scatter.meat(), scatter.clusters
    factor = small_sample_factor(cov, cases, count, clusters, df is not None)
    meat = np.pad(meat, ((0, 0), (0, len(meat) - meat.shape[1])))
    root = bread.around(meat * np.sqrt(factor))
    df = df if df is None or clusters is None else clusters - 1
    # An error that is zero, as in a level whose rows are all alike, would pass for certainty.
    vanished = lengths(root.shared) < 1e-9 * scatter.typical(len(meat)) * bread.lengths()

    def judge(probe: Probe) -> Judgement:
        if scatter.is_ample:
            return References.usual(len(probe.sizes)), None
        moments = moments_of(probe, add_up(partial(probed, probe, cov)))
        return probe.references(moments, factor, df), moments.blindness(probe.root)

    overdispersion = None if excess is None else excess.overdispersion(estimate.df_residual)
    support = _judged(estimate, structure, judge, vanished)
    return Errors(cov, root, df, support, overdispersion, clusters)


def _judged(
    estimate: Estimate, structure: Structure, judge: Callable[[Probe], Judgement], vanished: Mask
) -> Support | None:
    """Where the levels get no errors, of the other parameters alone."""
    root = estimate.working_root
    if estimate.tests_levels:
        return _support(structure, *judge(_probe(structure, root.whole())), vanished)
    assert root.own is not None
    is_left = np.ones(structure.parameters, bool)
    is_left[structure.slope_places[0]] = root.own[int(estimate.sample.intercept) :] == 0
    tested = structure.without(~is_left)
    found = judge(_probe(tested, root.shared[root.own == 0]))[0]
    if (support := _support(tested, found, None, vanished[is_left])) is None:
        return None
    placed = support.parameters.placed(np.flatnonzero(is_left), len(is_left))
    return replace(support, parameters=placed)


def own_references(estimate: Estimate, probe: Probe, df: float | None) -> Judgement:
    """For the classical errors of an MM or quantile fit, which are a sandwich.

    The usual test stays for a coefficient that draws on all the rows.
    """
    moments = moments_of(probe, estimate.row_totals()(partial(probed, probe, "HC0")))
    moments = moments.thinned(estimate.family.telling_share)
    found = probe.references(moments, 1.0, df)
    stays = moments.draws_on_all(estimate.size.rows) & (probe.sizes == 1)
    found = References(np.where(stays, np.inf, found.df), np.where(stays, 1.0, found.widening))
    return found, moments.blindness(probe.root)


def _own_support(estimate: Estimate, structure: Structure, df: float | None) -> Support | None:
    judge = partial(own_references, estimate, df=df)
    return _judged(estimate, structure, judge, np.zeros(structure.parameters, bool))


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
